"""The two gates, where the command line adds to them: files, their order, ids and pipes."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise, Noise, SampledDPNoise, load

NOISE = SampledDPNoise(
    2.0, {"hours": (0, 80)}, categories={"job": ["vet", "cook"]}, label_epsilon=3, classes=[0, 1]
)
PERTURB = "perturb --noise-file noise.json --label y"
KEYED = f"{PERTURB} --key-file key --id id"
TRAIN = "train --noise-file noise.json --label y -o m.ppfdt"

pytestmark = pytest.mark.usefixtures("brief_fits")


@pytest.fixture(autouse=True)
def rows(_in_empty_folder, ppfdt):
    """Sorted by their class."""
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 450)
    hours = (rng.uniform(0, 40, 900) + 40 * y).round(1)
    table = pd.DataFrame({"hours": hours, "job": rng.choice(["vet", "cook"], 900), "y": y})
    table.to_csv("rows.csv", index=False)
    table.assign(id=range(900)).to_csv("ids.csv", index=False)
    Path("noise.json").write_text(NOISE.to_json())
    ppfdt("key -o key")
    return table


@pytest.fixture
def reports(ppfdt):
    return ppfdt(f"{PERTURB} rows.csv -o -").out.splitlines(keepends=True)


def test_epsilon_is_sampled_and_needs_a_choice_about_the_label(ppfdt):
    line = "noise rows.csv --label y --epsilon 2 --bounds 0:80 --categories job=vet,cook -o -"
    assert "--clear y" in ppfdt(line, status=1).err
    assert Noise.from_json(ppfdt(f"{line} --label-epsilon 3 --classes 0,1").out).classes == (0, 1)
    assert type(Noise.from_json(ppfdt(f"{line} --clear y").out)) is SampledDPNoise


def test_snr_gives_the_noise_that_python_does(ppfdt, rows, small_batches):
    rows.loc[700, "hours"] = 1e9
    rows["flag"] = (rows.index < 20).astype(int)
    rows.to_csv("odd.csv", index=False)
    actual = Noise.from_json(ppfdt("noise odd.csv --label y --snr 2 -o -").out)
    expected = GaussianNoise.from_snr(rows.drop(columns="y"), 2)
    assert actual.variance == pytest.approx(expected.variance)
    assert actual.categories == {"job": ("cook", "vet")}
    assert actual.category_epsilon == expected.category_epsilon
    cleared = Noise.from_json(ppfdt("noise odd.csv --label y --snr 2 --clear job -o -").out)
    assert (cleared.clear, cleared.categories) == (("job",), {})


@pytest.mark.parametrize("line", [PERTURB, KEYED])
def test_a_private_label_cannot_be_read_from_a_rows_place(ppfdt, line, small_batches):
    ppfdt(f"{line} ids.csv --keep id -o out.csv")
    noisy = pd.read_csv("out.csv")
    assert sorted(noisy["id"]) == list(range(900))
    assert abs(np.corrcoef(noisy["id"], noisy.index)[0, 1]) < 0.2  # 6 standard errors
    assert (noisy["y"] == (noisy["id"] >= 450)).mean() > 0.88  # rows stay whole


def test_a_pipe_cannot_shuffle_so_it_refuses_sorted_labels(follow):
    done = follow(f"{PERTURB} -o -", Path("rows.csv").read_text(), status=1)
    assert "labels are sorted" in done.err
    assert not done.out


@pytest.mark.parametrize("options", ["--keep y", "--label y --keep y"])
def test_a_private_label_cannot_be_kept(ppfdt, options):
    assert (
        "'y'" in ppfdt(f"perturb rows.csv --noise-file noise.json {options} -o a.csv", status=1).err
    )
    assert not Path("a.csv").exists()


def test_an_id_is_released_once_across_batches_and_files(ppfdt, rows, small_batches):
    rows.assign(id=[*range(899), 3]).to_csv("twice.csv", index=False)
    rows[:1].assign(id=3.0).to_parquet("more.parquet")
    for inputs in ("twice.csv", "ids.csv more.parquet"):
        assert "repeats an id" in ppfdt(f"{KEYED} {inputs} -o out.csv", status=1).err
    assert not Path("out.csv").exists()


def test_a_pipe_repeats_a_copy_and_rejects_another_version(follow):
    lines = "id,hours,job,y\n1,30,vet,0\n2,50,vet,1\n1,30,vet,0\n1,31,vet,0\n"
    _, first, _, copy = follow(f"{KEYED} -o - --rejects bad", lines, 12).out.splitlines()
    assert copy == first
    assert "1,31,vet,0" in Path("bad").read_text()


def test_the_same_rows_are_refused_however_they_are_stored(ppfdt, rows):
    Path("rows.csv.gz").write_bytes(gzip.compress(Path("rows.csv").read_bytes()))
    rows[["y", "job", "hours"]].to_parquet("rows.parquet")
    for twin in ("rows.csv", "./rows.csv", "rows.csv.gz", "rows.parquet"):
        assert "hold the same rows" in ppfdt(f"{PERTURB} rows.csv {twin} -o -", status=1).err
    rows.assign(hours=rows["hours"].mask(rows.index == 899, 1.0)).to_csv("other.csv", index=False)
    assert "1,800 noisy rows" in ppfdt(f"{PERTURB} rows.csv other.csv -o -").err


def test_an_id_is_spelt_alike_in_every_time_zone(ppfdt, rows):
    times = pd.date_range("2024-03-01", periods=900, freq="h", tz="UTC")
    rows.assign(id=times).to_parquet("timed.parquet")
    line = f"{KEYED} timed.parquet --keep id -o -"
    command = [sys.executable, "-m", "ppfdt", *line.split()]
    abroad = os.environ | {"TZ": "Asia/Bangkok", "LC_ALL": "th_TH.UTF-8"}
    actual = subprocess.run(command, env=abroad, check=True, capture_output=True, text=True)
    assert actual.stdout == ppfdt(line).out


def test_a_lone_row_is_sent_whatever_it_holds(ppfdt, follow):
    Path("one.csv").write_text(text := "hours,job,y\nsecret,vet,unsure\n")
    line = f"{PERTURB} -o -"
    row = json.dumps({"hours": "secret", "job": "vet", "y": 1}) + "\n"
    for done in (ppfdt(f"{line} one.csv"), follow(line, text), follow(line, row)):
        assert "Wrote 1 noisy" in done.err
        assert "secret" not in done.out + done.err
    Path("two.csv").write_text(f"{text}3,vet,1\n")
    assert "not a number" in ppfdt(f"{line} two.csv", status=1).err


def test_json_needs_a_noise_that_names_its_columns(follow):
    noise = SampledDPNoise(4.0, (0, 1))
    noise.perturb(np.zeros((1, 2)))
    Path("noise.json").write_text(noise.to_json())
    done = follow("perturb --noise-file noise.json -o -", '{"a": 0.5, "hiv": 1}\n', status=1)
    assert "must name its columns" in done.err


@pytest.mark.parametrize("name", ["noisy.csv", "noisy.tsv.gz"])
def test_noisy_text_is_learnt_with_the_noise_beside_it(ppfdt, name):
    ppfdt(f"{PERTURB} rows.csv -o {name}")
    ppfdt(f"train {name} --label y -o m.ppfdt")
    assert load("m.ppfdt").noise == Noise.from_json(Path("noise.json").read_text())
    assert "already have noise" in ppfdt(f"{PERTURB} {name} -o -", status=1).err
    assert "--perturbed" in ppfdt(f"score m.ppfdt {name} -o -", status=1).err
    ppfdt(f"score m.ppfdt rows.csv -o {name} --force")
    assert not Path(f"{name}.noise.json").exists()


def test_originals_are_not_learnt_or_scored_as_reports(ppfdt, follow, reports):
    assert "cannot have sent" in ppfdt(f"{TRAIN} rows.csv", status=1).err
    follow(TRAIN, "".join(reports))
    assert "cannot have sent" in ppfdt("score m.ppfdt rows.csv --perturbed -o -", status=1).err


def test_sampled_reports_are_not_scored_as_originals(ppfdt, follow, reports):
    Path("unmarked.csv").write_text("".join(reports))
    ppfdt(f"{TRAIN} unmarked.csv")
    line = "score m.ppfdt -o -"
    assert "pass --perturbed" in ppfdt(f"{line} unmarked.csv", status=1).err
    assert "pass --perturbed" in follow(line, "".join(reports), 8, status=1).err
    originals = "hours,job\n37.5,\n12,vet\n,cook\n37.5,\n"  # 37.5 is the centre of a cell
    assert len(follow(line, originals, 6).out.splitlines()) == 5


@pytest.mark.parametrize("forged", ["1e9,,0", "33.3,,0", "37.5,vet,0", ",spy,0", ",vet,7"])
def test_a_bad_report_is_set_aside_or_ends_a_stream_whose_rows_are_saved(follow, reports, forged):
    text = "".join([*reports[:601], forged + "\n", *reports[601:]])
    assert "Line 602" in follow(TRAIN, text, status=1).err
    assert load("m.ppfdt").n_samples_seen_ == 600
    follow(f"{TRAIN} --force --rejects bad", text)
    assert load("m.ppfdt").n_samples_seen_ == 900
    assert forged in Path("bad").read_text()
