"""`ppfdt noise` and `ppfdt perturb`."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from ppfdt.noise import GaussianNoise, LaplaceNoise, LocalDPNoise, Noise, UniformNoise

NOISE = "noise in.csv --label y --drop id --categorical zip -o n.json"
LISTS = {"job": ("cook", "vet"), "zip": ("007", "100")}
PERTURB = "perturb in.csv --label y --drop id --noise-file n.json"


@pytest.fixture(autouse=True)
def rows(_in_empty_folder):
    rng = np.random.default_rng(0)
    n = 5000
    table = pd.DataFrame(
        {
            "id": [f"{i:05}" for i in range(n)],
            "age": rng.integers(18, 90, n),
            "y": rng.choice(["yes", "no"], n),
            "pay": np.where(rng.random(n) < 0.1, np.nan, rng.normal(1e9, 3, n)),
            "job": rng.choice(["vet", "cook"], n),
            "zip": rng.choice(["007", "100"], n),
        }
    )
    table.to_csv("in.csv", index=False)
    return table


def saved_noise():
    return Noise.from_json(Path("n.json").read_text())


@pytest.mark.parametrize(
    ("name", "law"),
    [("gaussian", GaussianNoise), ("uniform", UniformNoise), ("laplace", LaplaceNoise)],
)
def test_streamed_noise_equals_the_library(ppfdt, rows, monkeypatch, name, law):
    monkeypatch.setattr("ppfdt.cli.reading.values._BATCH_ROWS", 700)
    monkeypatch.setattr("ppfdt.cli.releasing.design._SAMPLE_VALUES", 1000)
    result = ppfdt(f"{NOISE} --snr 2 --law {name} --bounds age=30:")
    expected = law.from_snr(
        rows.drop(columns=["id", "y"]), 2, bounds={"age": (30, None)}, categorical_features=["zip"]
    )
    assert type(saved_noise()) is law
    assert saved_noise().variance == pytest.approx(expected.variance, rel=1e-9)
    assert saved_noise().bounds == expected.bounds
    assert saved_noise().categories == expected.categories == LISTS
    assert saved_noise().category_epsilon == expected.category_epsilon
    assert "No noise protects" not in result.err


def test_noise_warns_of_a_heavy_tail(ppfdt):
    Path("in.csv").write_text("a,y\n" + "1e6,n\n" * 20 + "".join(f"{i},n\n" for i in range(999)))
    messages = ppfdt("noise in.csv --label y --snr 1 -o -").err
    assert "Outliers inflate the standard deviation of column 'a'" in messages


@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet"])
def test_perturb(ppfdt, rows, output):
    assert "No noise protects 'job', 'zip'" in ppfdt(f"{NOISE} --snr 4 --clear job --clear zip").err
    result = ppfdt(f"perturb in.csv --label y --keep id --noise-file n.json --seed 0 -o {output}")
    assert result.out == ""
    if output.endswith("parquet"):
        noisy = pd.read_parquet(output)
        mark = pq.read_metadata(output).metadata[b"ppfdt.noise_fingerprint"]
        assert mark.decode() == saved_noise().fingerprint
    else:
        noisy = pd.read_csv(output, dtype={"id": str, "zip": str})
    assert list(noisy) == list(rows)
    for name in ("id", "y", "job", "zip"):
        assert noisy[name].tolist() == rows[name].tolist()
    for name in ("age", "pay"):
        assert (noisy[name] - rows[name]).var() == pytest.approx(rows[name].var() / 4, rel=0.1)
        assert noisy[name].isna().equals(rows[name].isna())


def test_noise_is_fresh_unless_seeded_and_never_repeats_across_batches(ppfdt, monkeypatch):
    monkeypatch.setattr("ppfdt.cli.reading.values._BATCH_ROWS", 2048)
    Path("in.csv").write_text("a,id,y\n" + "1,1,n\n" * 4096)
    Path("n.json").write_text(GaussianNoise(1.0).to_json())
    assert ppfdt(f"{PERTURB} -o -").out != ppfdt(f"{PERTURB} -o -").out
    seeded = ppfdt(f"{PERTURB} -o - --seed 1").out
    assert seeded == ppfdt(f"{PERTURB} -o - --seed 1").out
    assert len(set(seeded.splitlines())) == 4097


def test_local_privacy(ppfdt, rows):
    lists = "--categories job=vet,cook, --categories zip=007,100"
    ppfdt(
        f"{NOISE} --epsilon 4 --clear y --mechanism local --bounds 0:2e9 --bounds age=18:90 {lists}"
    )
    assert saved_noise() == LocalDPNoise(
        4,
        {"age": (18, 90), "pay": (0, 2e9)},
        categories={"job": ["vet", "cook", None], "zip": ["007", "100"]},
        clear=["y"],
    )
    ppfdt(f"{PERTURB} -o out.parquet --seed 0")
    noisy = pd.read_parquet("out.parquet")
    assert noisy["pay"].notna().all()
    assert (noisy["zip"] == rows["zip"]).mean() == pytest.approx(np.e / (np.e + 1), abs=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "either --snr or --epsilon"),
        ("--snr nan", "positive number"),
        ("--snr 1 --bounds job=0:1", "'job', which is not a feature that holds numbers"),
        ("--snr 1 --bounds 5:5", "LOW must be below HIGH"),
        ("--snr 1 --bounds 5", "LOW:HIGH"),
        ("--snr 1 --categories job=a,b", "--category-epsilon"),
        ("--snr 1 --label [red]\x1b", r"no column '[red]\x1b'"),
        ("--snr 1 absent.csv", "absent.csv: No such file"),
        ("--snr 1 -o absent/n.json", "there is no folder absent"),
        ("--epsilon 1 --clear y --bounds 0:1", "'job', 'zip' must have --categories"),
        ("--epsilon 1 --clear y --drop job --drop zip", "'age', 'pay' must have --bounds"),
    ],
)
def test_noise_refuses(ppfdt, options, message):
    assert message in ppfdt(f"{NOISE} {options}", status=1).err
    assert os.listdir() == ["in.csv"]


def test_nothing_is_overwritten_or_released_unasked(ppfdt):
    ppfdt(f"{NOISE} --snr 1")
    ppfdt(f"{PERTURB} -o out.parquet")
    Path("typo.csv").write_text("id,age,y,pay,job,zip\n1,3O,no,1,vet,1\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line, message in [
        (f"{NOISE} --snr 2", "n.json exists"),
        (f"{PERTURB} -o out.parquet", "--force"),
        (f"{PERTURB} -o in.csv --force", "also an input"),
        (f"{PERTURB} -o out.xlsx", "must end in"),
        (f"{PERTURB} -o - --drop age", "covers 'age'"),
        (f"{PERTURB} -o - --categorical age", "adds noise"),
        (f"{PERTURB} -o - typo.csv", "typo.csv: Column 'age' holds '3O' in data row 1"),
        (f"{PERTURB} -o - --noise-file in.csv", "Not a valid noise description"),
        ("perturb in.csv --label y --noise-file n.json -o -", "does not cover 'id'"),
        ("perturb out.parquet --label y --noise-file n.json -o -", "already have noise"),
    ]:
        result = ppfdt(line, status=1)
        assert message in result.err
        assert result.out == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    ppfdt(f"{PERTURB} -o out.parquet --force")
    assert Path("out.parquet").read_bytes() != before[Path("out.parquet")]
