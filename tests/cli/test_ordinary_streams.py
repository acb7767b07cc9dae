"""Sorted files, weights, dates, and the classes, columns and categories that come late."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier, load
from ppfdt._model_file import to_bytes
from ppfdt.cli.formats.reader import file_index, tag_with_file
from ppfdt.cli.reading.order import shuffled

TRAIN = "train --label y -o m.ppfdt"


def state():
    return to_bytes(load("m.ppfdt")._learner)


def predictions(ppfdt, path):
    return np.array(ppfdt(f"score m.ppfdt {path} -o -").out.split()[1:])


def numbered(size, n_files=1):
    for start in range(0, 6000, size):
        numbers = np.arange(start, start + size)
        text = pa.array(numbers.astype(str)).dictionary_encode()
        yield tag_with_file(pa.record_batch({"n": numbers, "text": text}), start * n_files // 6000)


def test_the_shuffle_is_uniform_and_the_same_in_any_memory(monkeypatch):
    def order(size, seed=0):
        table = pa.Table.from_batches(shuffled(numbered(size), seed, [0], 6000))
        assert table["text"].cast(pa.int64()) == table["n"]
        return table["n"].to_pylist()

    expected = order(6000)
    assert sorted(expected) == list(range(6000))
    assert abs(np.corrcoef(expected, range(6000))[0, 1]) < 0.05  # 4 standard errors
    assert order(6000, seed=1) != expected
    monkeypatch.setattr("ppfdt.cli.reading.order._MEMORY_BYTES", 20_000)
    monkeypatch.setattr("ppfdt.cli.reading.order._PILES", 3)  # so that piles are divided again
    assert order(500) == expected


def test_shuffled_rows_keep_their_noise():
    batches = list(shuffled(numbered(1000, 3), 0, [0, 1, 0], 6000))
    assert sum(map(len, batches)) == 6000
    assert 6 <= len(batches) <= 20
    for batch in batches:
        assert set(batch["n"].to_numpy() // 2000) == [{0, 2}, {1}][file_index(batch)]


def test_shuffling_mends_a_sorted_file(ppfdt, study):
    table = study.X.join(study.y).sort_values("y")
    table.to_csv("all.csv", index=False)
    assert "shuffled first" in ppfdt(f"{TRAIN} all.csv").err
    unasked = state()
    assert "sorted" not in ppfdt(f"{TRAIN} all.csv --shuffle --force").err
    assert load("m.ppfdt").score(study.X, study.y) > 0.7
    expected = state()
    assert unasked == expected
    table[:600].to_csv("a.csv", index=False)
    table[600:].to_parquet("b.parquet", index=False)
    ppfdt(f"{TRAIN} a.csv b.parquet --shuffle --force")
    assert state() == expected


@pytest.mark.parametrize("noisy", [False, True])
def test_weights_are_the_librarys(ppfdt, study, noisy):
    weights = np.random.default_rng(0).integers(0, 4, 1500) * np.where(study.y == "mid", 5, 0.5)
    study.W.assign(w=weights, y=study.y).to_csv("in.csv", index=False)
    ppfdt(f"{TRAIN} in.csv --weight w" + " --noise-file noise.json" * noisy)
    model = PPFDTClassifier(study.noise if noisy else None, random_state=0)
    expected = model.fit(study.W, study.y, sample_weight=weights).predict_proba(study.X)
    np.testing.assert_array_equal(load("m.ppfdt").predict_proba(study.X), expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (["1", "-1"], "a negative number in data row 2"),
        (["1", ""], "no value in data row 2"),
        (["1", "inf"], "infinity in data row 2"),
        (["1", "heavy"], "'heavy' in data row 2"),
        (["0", "0"], "--weight leaves no row"),
    ],
)
def test_bad_weights_are_refused(ppfdt, weights, message):
    Path("in.csv").write_text("a,w,y\n1,{},n\n2,{},y\n".format(*weights))
    assert message in ppfdt(f"{TRAIN} in.csv --weight w", status=1).err
    assert not Path("m.ppfdt").exists()


@pytest.fixture
def visits():
    hours = np.random.default_rng(0).integers(0, 9000, (2, 1000))
    seen = pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(hours[0], "h")
    table = pd.DataFrame({"seen": seen, "day": seen.date, "stay": pd.to_timedelta(hours[1], "min")})
    table.loc[3, ["seen", "stay"]] = None
    return table.assign(y=np.where(hours[0] > 4000, "late", "early"))


def test_dates_and_durations_are_the_librarys_seconds(ppfdt, visits):
    X = visits.drop(columns="y")
    expected = PPFDTClassifier(random_state=0).fit(X, visits["y"]).predict_proba(X)
    visits.to_parquet("in.parquet")
    visits.assign(stay=visits["stay"].dt.total_seconds()).to_csv("in.csv", index=False)
    for path in ("in.parquet", "in.csv"):
        ppfdt(f"{TRAIN} {path} --force")
        np.testing.assert_array_equal(load("m.ppfdt").predict_proba(X), expected)
        assert (predictions(ppfdt, path) == visits["y"]).mean() > 0.95


def test_dates_get_noise(ppfdt, visits):
    visits[["day", "y"]].to_csv("in.csv", index=False)
    level = "--epsilon 8 --mechanism local --clear y"
    ppfdt(f"noise in.csv --label y {level} --bounds day=2024-01-01:2025-02-01 -o n.json")
    ppfdt("perturb in.csv --label y --noise-file n.json --seed 0 -o out.csv")
    days = (pd.read_csv("out.csv")["day"] - 1_704_067_200) / 86_400
    assert 170 < days.mean() < 205
    assert days.std() > 115  # that of the originals is 108
    ppfdt(f"{TRAIN} out.csv --noise-file n.json")
    assert (predictions(ppfdt, "in.csv") == visits["y"]).mean() > 0.9


def test_a_typo_among_dates_is_named(ppfdt):
    Path("in.csv").write_text("day,y\n2024-01-31,a\n2024-02-01,b\n2024-02-30,a\n")
    message = ppfdt(f"{TRAIN} in.csv", status=1).err
    assert "'2024-02-30' in data row 3, which is not a date" in message


@pytest.mark.parametrize("values", [["left", "right"], [-1.5, 1.5]])
@pytest.mark.parametrize("noise", ["", "--noise-file n.json"])
def test_a_later_file_fills_an_empty_column_and_brings_a_class(ppfdt, values, noise):
    Path("n.json").write_text(GaussianNoise({"a": 0.1, "b": 0.0}).to_json())
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=4000)
    table = pd.DataFrame({"a": rng.normal(size=4000), "b": np.take(values, side), "y": side * 7})
    table[:300].assign(b=None, y=side[:300]).to_csv("first.csv", index=False)
    table[300:].to_csv("second.csv", index=False)
    ppfdt(f"{TRAIN} first.csv second.csv {noise} --no-shuffle")
    expected = state()
    ppfdt(f"{TRAIN} first.csv {noise} --force")
    assert set(predictions(ppfdt, "second.csv")) <= {"0", "1"}
    assert "New classes: 7." in ppfdt(f"{TRAIN} second.csv --resume").err
    assert (predictions(ppfdt, "second.csv") == table["y"][300:].astype(str)).mean() > 0.99
    assert state() == expected


def test_a_new_class_among_whole_numbers_must_be_one(ppfdt):
    Path("a.csv").write_text("a,y\n1,0\n2,1\n")
    Path("b.csv").write_text("a,y\n1,0\n2,1.5\n")
    ppfdt(f"{TRAIN} a.csv")
    assert "must be a whole number" in ppfdt(f"{TRAIN} b.csv --resume", status=1).err


def test_a_class_that_is_all_held_out_counts_as_missed(ppfdt):
    Path("in.csv").write_text("a,y\n" + "1,y\n2,z\n" * 100 + "".join(f"3,{c}\n" for c in "abcdef"))
    printed = ppfdt(f"{TRAIN} in.csv --holdout 0.5").out
    absent = set("abcdef") - set(load("m.ppfdt").classes_)
    assert absent
    assert absent <= {line.split()[0] for line in printed.splitlines() if line.strip()}


def test_frequent_categories_are_learnt_after_many_rare_ones(ppfdt):
    side = np.random.default_rng(0).integers(2, size=16_000)
    shops = [f"once{k}" if k < 11_000 else f"often{side[k]}" for k in range(16_000)]
    pd.DataFrame({"shop": shops, "y": side}).to_csv("in.csv", index=False)
    ppfdt(f"{TRAIN} in.csv")
    assert (predictions(ppfdt, "in.csv") == side.astype(str))[11_000:].all()
