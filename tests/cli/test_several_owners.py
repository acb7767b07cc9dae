"""`train` on files with different noises, `merge`, and scoring rows of another noise."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ppfdt import GaussianNoise, load
from ppfdt.cli.reading.order import interleaved
from ppfdt.explain import summary


@pytest.fixture
def owners(study, ppfdt):
    """a.parquet is marked, b=1.csv is not, and c.csv holds originals."""
    table = study.X.join(study.y)
    table[:300].to_csv("c.csv", index=False)
    for name, rows, snr, output in [("a", 300, 8, "a.parquet"), ("b", 600, 1, "b=1.csv")]:
        table[rows : 2 * rows].to_csv("private.csv", index=False)
        Path(f"{name}.json").write_text(GaussianNoise.from_snr(study.X, snr).to_json())
        ppfdt(f"perturb private.csv --label y --noise-file {name}.json --seed 0 -o {output}")
    return "train a.parquet b=1.csv c.csv --label y -o joint.ppfdt --noise-file a.json "


PAIRS = "--noise-for b=1.csv=b.json --noise-for ./c.csv=none"


def test_each_file_is_learnt_with_its_own_noise(owners, study, ppfdt):
    ppfdt(owners + PAIRS)
    expected = type(study.model)(random_state=0)
    for read, name, noise in [
        (pd.read_parquet, "a.parquet", GaussianNoise.from_snr(study.X, 8)),
        (pd.read_csv, "b=1.csv", GaussianNoise.from_snr(study.X, 1)),
        (pd.read_csv, "c.csv", None),
    ]:
        table = read(name)
        expected.partial_fit(table.drop(columns="y"), table["y"], study.model.classes_, noise=noise)
    actual = load("joint.ppfdt").predict_proba(study.X)
    np.testing.assert_allclose(actual, expected.predict_proba(study.X), atol=1e-4)

    assert "--noise-file" in ppfdt("score joint.ppfdt a.parquet -o -", status=1).err
    assert "several" in ppfdt("score joint.ppfdt b=1.csv --perturbed -o -", status=1).err
    ppfdt("score joint.ppfdt b=1.csv --noise-file b.json --proba -o scores.csv")
    noisy = expected.predict_proba(
        pd.read_csv("b=1.csv"), perturbed=GaussianNoise.from_snr(study.X)
    )
    np.testing.assert_allclose(pd.read_csv("scores.csv").iloc[:, 1:], noisy, atol=1e-4)
    assert "noisy rows" in ppfdt("evaluate joint.ppfdt a.parquet --label y --noise-file a.json").out
    assert "no mark" in ppfdt("train c.csv --label y -o joint.ppfdt --resume", status=1).err


def test_no_file_is_given_a_noise_by_guessing(owners, ppfdt):
    Path("b=1.csv.noise.json").unlink()
    for options, message in [
        ("--noise-file b.json", "b=1.csv has no mark"),
        (f"{PAIRS} --noise-for a.parquet=b.json", "a.parquet was perturbed with the noise"),
        (f"{PAIRS} --noise-for c.csv=b.json", "gives c.csv two noises"),
        ("--noise-for d.csv=b.json", "takes one of the inputs"),
    ]:
        assert message in ppfdt(owners + options, status=1).err
    line = "train b=1.csv c.csv --label y -o joint.ppfdt --noise-for b=1.csv=b.json"
    assert "c.csv has no mark" in ppfdt(line, status=1).err
    assert not Path("joint.ppfdt").exists()


def test_interleaving_does_not_depend_on_the_batches(owners, ppfdt, monkeypatch):
    line = f"{owners}{PAIRS} --interleave --holdout 0.1 --force"
    assert "held-out" in ppfdt(line).out
    first = Path("joint.ppfdt").read_bytes()
    monkeypatch.setattr("ppfdt.cli.reading.values._BATCH_ROWS", 70)
    ppfdt(line)
    assert Path("joint.ppfdt").read_bytes() == first


def test_interleaved_files_keep_their_order_and_end_together():
    lengths = [5000, 0, 1, 700, 12_000]
    files = [
        iter(pa.table({"file": [k] * n, "row": range(n)}).to_batches(333))
        for k, n in enumerate(lengths)
    ]
    rows = pa.Table.from_batches(interleaved(files, lengths)).to_pandas()
    for k, file_rows in rows.groupby("file"):
        assert file_rows["row"].tolist() == list(range(lengths[k]))
        assert (
            lengths[k] < 2
            or np.abs(file_rows.index / len(rows) - file_rows["row"] / len(file_rows)).max() < 0.03
        )
    assert len(rows) == sum(lengths)


def test_another_owner_is_added_by_resuming_or_by_merging(owners, study, ppfdt):
    ppfdt("train a.parquet --label y --noise-file a.json -o a.ppfdt")
    assert "more than once" in ppfdt("merge a.ppfdt ./a.ppfdt -o m.ppfdt", status=1).err
    assert "--force" in ppfdt("merge a.ppfdt -o model.ppfdt", status=1).err
    ppfdt("merge a.ppfdt model.ppfdt -o merged.ppfdt")
    assert sorted(part.n_rows for part in summary(load("merged.ppfdt")).parts) == [300, 1500]
    assert "2 parts" in ppfdt("show merged.ppfdt").out
    ppfdt("train b=1.csv --label y --noise-file b.json -o a.ppfdt --resume")
    assert sorted(part.n_rows for part in summary(load("a.ppfdt")).parts) == [300, 600]
