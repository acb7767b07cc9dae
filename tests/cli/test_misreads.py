"""Small files that a reader could get wrong without a word."""

import csv
import gzip
import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ppfdt import GaussianNoise, LocalDPNoise, PPFDTClassifier, load

pytestmark = pytest.mark.usefixtures("brief_fits")

NOISE = "noise in.csv --label y --snr 1 -o -"
PERTURB = "perturb in.csv --noise-file n.json -o -"


def write(text, name="in.csv"):
    Path(name).write_bytes(text.encode())


def cells(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def widths(ppfdt, line=NOISE, *words):
    return json.loads(ppfdt(line, *words).out)["sigma"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a,b\n2,0\n,\n-2,0\n", "ab"),
        ('a,b\r\n2,0\r\n\r\n"",""\r\n  \r\n-2,0', "ab"),
        ("a\tb\n2\t0\n\t\n-2\t0\n", "ab"),
        ("a,b\n,\n2,0\n,\n", "ab"),
        ('a\n2\n""\n-2\n', "a"),
        ("a\n2\n\n-2\n", "a"),
        (",\n2,0\n-2,0\n", ["column1", "column2"]),
    ],
)
def test_one_row_comes_out_for_each_that_goes_in(ppfdt, text, names):
    write(text)
    X = pd.DataFrame(dict.fromkeys(names, np.linspace(-3, 3, 50)))
    PPFDTClassifier().fit(X, X.iloc[:, 0] > 0).save("m.ppfdt")
    assert len(pd.read_csv(io.StringIO(ppfdt("score m.ppfdt in.csv -o -").out))) == 3
    for noise in (GaussianNoise(1.0), LocalDPNoise(1, dict.fromkeys(names, (-3, 3)))):
        write(noise.to_json(), "n.json")
        assert len(pd.read_csv(io.StringIO(ppfdt(PERTURB).out))) == 3


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("-999.0", "--missing -999"),
        ("-9.99e2", "--missing -999.0"),
        ("-999,0", "--missing -999 --decimal ,"),
        ("-999", "--missing -999,0 --decimal ,"),
        ("-0.0", "--missing 0"),
    ],
)
def test_a_missing_code_is_compared_as_a_number(ppfdt, code, options):
    write(f"a;y\n1;n\n{code};n\n3;n\n")
    assert widths(ppfdt, f"{NOISE} {options}") == {"a": 1}


def test_a_missing_code_in_float32_and_among_categories(ppfdt):
    table = {"a": np.float32([1, -999.9, 3]), "c": ["x", "-999.90", "x"], "y": [0, 1, 0]}
    pq.write_table(pa.table(table), "in.parquet")
    write(GaussianNoise({"a": 1, "c": 0}).to_json(), "n.json")
    line = "perturb in.parquet --label y --noise-file n.json --missing -999.9 -o -"
    assert cells(ppfdt(line).out)[2] == ["", "", "1"]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("labels", [["'-1'", "'1'"], ["'=a", "=a"], ["'+a,b", "+a,b", "-ve"]])
def test_labels_keep_their_apostrophes(ppfdt, labels, quoting):
    table = pd.DataFrame({"a": np.arange(60.0), "y": np.resize(labels, 60)})
    table.to_csv("in.csv", index=False, quoting=quoting)
    write(GaussianNoise(1.0).to_json(), "n.json")
    noisy = ppfdt(f"{PERTURB} --label y").out
    write(noisy, "noisy.csv")
    assert not any(label.startswith(tuple("=+-")) for _, label in cells(noisy))
    assert labels[0] in ppfdt(f"{PERTURB} --keep y").out
    for rows in ("in.csv", "noisy.csv --noise-file n.json"):
        ppfdt(f"train {rows} --label y -o m.ppfdt --force")
        assert load("m.ppfdt").classes_.tolist() == labels
    kept = [label for label, _ in cells(ppfdt("score m.ppfdt in.csv --keep y -o -").out)]
    assert kept[1] == labels[0]


@pytest.mark.parametrize(
    "text",
    [
        '"","x","y"\n"1",5,"a"\n"2",7,"b"\n',
        '"x","y"\n"Ann",5,"a"\n"Bo",7,"b"\n',
        ",x,y\n0,5,a\n0,7,b\n",
        ",,x,y\n0,p,5,a\n1,q,7,b\n",
        ",Unnamed: 0,x,y\n0,0,5,a\n1,1,7,b\n",
    ],
)
def test_row_names_are_left_out(ppfdt, text):
    write(text)
    result = ppfdt(NOISE)
    assert "Left out, as row names: " in result.err
    write(result.out, "n.json")
    assert json.loads(result.out)["sigma"] == {"x": 1}
    assert cells(ppfdt(f"{PERTURB} --label y").out)[0] == ["x", "y"]
    assert cells(ppfdt(f"{PERTURB} --label y --keep column1").out)[0] == ["column1", "x", "y"]
    assert widths(ppfdt, f"{NOISE} --drop column1") == {"x": 1}
    assert "column1" in widths(ppfdt, f"{NOISE} --categorical column1")


@pytest.mark.parametrize("name", [None, "__null_dask_index__", "person"])
def test_a_parquet_index_is_left_out(ppfdt, name):
    pd.DataFrame({"x": [5, 7], "y": [0, 1]}, pd.Index([9, 4], name=name)).to_parquet("in.parquet")
    assert widths(ppfdt, NOISE.replace("csv", "parquet")) == {"x": 1}


@pytest.mark.parametrize("name", ["column1", "Unnamed: 0", None])
def test_what_was_made_with_row_numbers_still_gets_them(ppfdt, name):
    X = pd.DataFrame({name: np.arange(90), "x": 1})
    y = np.arange(90) // 45
    X[["x"]].assign(y=y).to_csv("in.csv")
    rows = X if name else X.to_numpy()
    PPFDTClassifier().fit(rows, y).save("m.ppfdt")
    assert json.loads(ppfdt("evaluate m.ppfdt in.csv --label y --json").out)["accuracy"] > 0.9
    write(GaussianNoise({name: 1, "x": 1} if name else [1, 1]).to_json(), "n.json")
    assert cells(ppfdt(f"{PERTURB} --label y").out)[0] == [name or "column1", "x", "y"]


@pytest.mark.parametrize("index", [False, True])
def test_numbered_columns_are_found_in_a_file(ppfdt, index):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)) * [1000, 1, 1])
    model = PPFDTClassifier().fit(X, X[0] > 0)
    model.save("m.ppfdt")
    write(GaussianNoise.from_snr(X).to_json(), "n.json")
    X[[2, 1, 0]].to_csv("in.csv", index=index)
    predicted = ppfdt("score m.ppfdt in.csv -o -").out.split()[1:]
    assert predicted == [str(label).lower() for label in model.predict(X)]
    assert (pd.read_csv(io.StringIO(ppfdt(PERTURB).out))["0"] - X[0]).std() > 500


def test_damage_that_only_a_checksum_shows(ppfdt):
    text = "a,y\n" + "".join(f"{i},n\n" for i in range(5000))
    Path("in.csv.gz").write_bytes(gzip.compress(text.encode(), 0).replace(b"4321", b"4320"))
    assert "damaged" in ppfdt(NOISE.replace("csv", "csv.gz"), status=1).err
    table = pa.table({"a": [1, 0x41414141], "y": [0, 1]})
    pq.write_table(table, "in.parquet", compression="none", write_page_checksum=True)
    Path("in.parquet").write_bytes(Path("in.parquet").read_bytes().replace(b"AAAA", b"AAAB", 1))
    assert "checksum" in ppfdt(NOISE.replace("csv", "parquet"), status=1).err


def test_accents_are_one_class_and_case_draws_a_warning(ppfdt):
    towns = ["Z\u00fcrich", "Zu\u0308rich", "bern", "Bern"]
    write("t,y\n" + "".join(f"{town},{towns[k % 2]}\n" for k, town in enumerate(towns * 5)))
    messages = ppfdt("train in.csv --label y -o m.ppfdt --header").err
    assert "'bern' and 'Bern' are taken as two categories" in messages
    assert load("m.ppfdt").classes_.tolist() == towns[:1]
    write("t\nbern\nbern\nBERN\n")
    assert "'BERN', which counts as missing" in ppfdt("score m.ppfdt in.csv -o -").err


def test_nothing_is_repeated_or_overridden_in_silence(ppfdt, study):
    write(GaussianNoise(1.0).to_json(), "other.json")
    both = "--label y --noise-file noise.json --noise-file other.json"
    assert "--noise-for" in ppfdt(f"train noisy.csv noisy.csv {both} -o m.ppfdt", status=1).err
    Path("link.csv").symlink_to("original.csv")
    line = "perturb original.csv link.csv --label job --label y --noise-file noise.json -o -"
    messages = ppfdt(line, status=1).err
    assert "original.csv and link.csv hold the same rows" in messages
    assert "--label takes one value" in messages


def test_resume_never_adds_to_a_model_that_was_being_replaced(ppfdt, study, monkeypatch):
    line = "train noisy.csv --label y --noise-file noise.json -o model.ppfdt"

    def fail(*_, **__):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr("ppfdt.cli.training.files.survey_labels", fail)
        ppfdt(f"{line} --force", status=1)
    assert "Repeat it with --force" in ppfdt(f"{line} --resume", status=1).err
    ppfdt(f"{line} --force")
    ppfdt(f"{line} --force --label absent", status=1)
    assert "(3,000 in all)" in ppfdt(f"{line} --resume").err


def test_line_ends_and_long_cells_in_blocks_of_any_size(ppfdt, monkeypatch):
    notes = ["x" * 200 * 1024, "a\r\n  \r\nb", '5" pipe', "c\rd"]
    rows = [f'{k},"{note}"' if '"' not in note else f"{k},{note}" for k, note in enumerate(notes)]
    write(f"a,note\r\n{rows[0]}\n \t \r\n{rows[1]}\r{rows[2]}\r\n{rows[3]}")
    write(GaussianNoise(1.0).to_json(), "n.json")
    for size in (1, 7, 2**20):
        monkeypatch.setattr("ppfdt.cli.formats.text._CHUNK", size)
        assert [row[1] for row in cells(ppfdt(f"{PERTURB} --keep note").out)[1:]] == notes


@pytest.mark.parametrize("form", ["{}. {}", "{} {}", "{}) {}", "{} - {}"])
def test_numbered_answers_are_categories(ppfdt, form):
    answers = [form.format(*pair) for pair in enumerate(["Male", "Other", "Male", "Female"], 1)]
    write("a,q,y\n" + "".join(f"{k},{answers[k]},n\n" for k in (0, 1, 0, 3)))
    assert widths(ppfdt)["q"] == 0


@pytest.mark.parametrize("options", ["", "--separator space"])
def test_libsvm_is_refused_as_what_it_is(ppfdt, options):
    write("+1 1:0.5 2:1\n-1 1:-2e-3 2:4 # note\n")
    assert "LIBSVM" in ppfdt(f"{NOISE} {options}", status=1).err


@pytest.mark.parametrize(
    "numbers",
    [("1,5", "3,5"), ("1.000,5", "1.002,5"), ("1,000.5", "1,002.5"), ("1 000,5", "1 002,5")],
)
def test_advice_on_numbers_works_when_followed(ppfdt, numbers):
    write("a;y\n{};n\n{};n\n".format(*numbers))
    advice = re.search("Pass (.*?) if it means", ppfdt(NOISE, status=1).err)[1]
    assert widths(ppfdt, NOISE, *shlex.split(advice)) == {"a": 1}


def test_a_flag_that_rounding_gives_back_is_named_with_a_remedy(ppfdt):
    rng = np.random.default_rng(0)
    flag = np.where(np.arange(999) % 30, 0.0, 1.0)
    pd.DataFrame({"x": rng.normal(size=999), "flag": flag, "y": 0}).to_csv("in.csv", index=False)
    made = ppfdt(f"{NOISE} --snr 4")
    write(made.out, "n.json")
    for messages in (made.err, ppfdt(f"{PERTURB} --label y").err):
        assert re.search("column 'flag' at least.*--categories and set --category-eps", messages)
    made = ppfdt(f"{NOISE} --categories flag=0,1 --category-epsilon 1")
    write(made.out, "n.json")
    assert "warning" not in made.err + ppfdt(f"{PERTURB} --label y").err
    assert (
        "the label 'y'" in ppfdt(f"{NOISE} --categories y=0,1 --category-epsilon 1", status=1).err
    )


def test_a_row_of_flags_is_not_taken_for_numbered_names(ppfdt):
    X = pd.DataFrame([[0, 1], [1, 0], [0, 1]])
    PPFDTClassifier().fit(X, [0, 1, 0]).save("m.ppfdt")
    X.to_csv("in.csv", index=False, header=False)
    assert len(ppfdt("score m.ppfdt in.csv -o -").out.split()) == 4


def test_noise_for_local_privacy_refuses_what_perturb_would(ppfdt):
    write("a,y\n" + "1,n\n" * 20_000 + "l,n\n")
    line = "noise in.csv --label y --epsilon 1 --clear y --bounds 0:1 -o -"
    assert "'l' in data row 20,001" in ppfdt(line, status=1).err
