"""Noisy counts in the shell."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppfdt import Noise, NoisyCounts, PPFDTClassifier, load

BOUNDS = "--bounds pay=0:100 --bounds day=2024-01-01:2024-12-31"
PUBLIC = f"--label y --drop id {BOUNDS} --categories job=vet,cook"
NOISE = f"noise north.csv {PUBLIC} --mechanism counts --classes 0,1"
PERTURB = "perturb --label y --drop id --noise-file noise.json"

pytestmark = pytest.mark.usefixtures("small_batches")


@pytest.fixture
def table(ppfdt):
    random = np.random.default_rng(0)
    n = 4000
    table = pd.DataFrame(
        {
            "id": range(n),
            "pay": np.where(random.random(n) < 0.1, np.nan, random.integers(0, 100, n)),
            "job": random.choice(np.array(["vet", "cook", None]), n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 365, n), "D"),
        }
    )
    table["y"] = 1 * ((table.pay > 50) ^ (table.job == "vet"))
    table[:2000].to_csv("north.csv", index=False)
    table[2000:].iloc[:, ::-1].to_parquet("south.parquet")
    assert (
        "delta is 1e-08 for adding or removing" in ppfdt(f"{NOISE} --epsilon 4 -o noise.json").err
    )
    return table


@pytest.mark.filterwarnings("ignore:A seed is")
def test_two_owners_give_the_model_of_python(ppfdt, table):
    assert "Do not release" in ppfdt(f"{PERTURB} north.csv -o north.counts --seed 1").err
    assert "No row leaves" in ppfdt(f"{PERTURB} south.parquet -o south.counts --id id").err
    noise = Noise.from_json(Path("noise.json").read_text())
    X = table[["pay", "job", "day"]]
    north = noise.perturb_counts(X[:2000], table.y[:2000], random_state=1)
    assert Path("north.counts").read_bytes() == north._to_bytes()

    assert "Learnt counts of about" in ppfdt("train north.counts south.counts -o both.ppfdt").err
    ppfdt("train north.counts -o resumed.ppfdt --noise-file noise.json")
    ppfdt("train south.counts -o resumed.ppfdt --resume")
    expected = PPFDTClassifier().fit([north, NoisyCounts.load("south.counts")])
    for name in ("both.ppfdt", "resumed.ppfdt"):
        np.testing.assert_array_equal(load(name).predict_proba(X), expected.predict_proba(X))
    assert expected.score(X, table.y) > 0.95
    ppfdt("score both.ppfdt north.csv -o scores.csv")
    assert (pd.read_csv("scores.csv").iloc[:, -1] == expected.predict(X[:2000])).all()
    assert "CountDPNoise" in ppfdt("show both.ppfdt").out
    for line, message in [
        ("train south.counts -o both.ppfdt --resume", "already has those in south.counts"),
        ("train north.csv --label y -o both.ppfdt --resume", "takes no rows"),
        ("score both.ppfdt north.csv --perturbed -o -", "has learnt counts"),
    ]:
        assert message in ppfdt(line, status=1).err


def test_a_row_with_another_label_is_left_out(ppfdt, table):
    table.assign(y=["unknown", *table.y[1:]]).to_csv("odd.csv", index=False)
    assert "are not counted" in ppfdt(f"{PERTURB} odd.csv -o a.counts").err
    assert "It holds counts" in ppfdt("show a.counts", status=1).err


def test_counts_that_say_too_little_say_so(ppfdt, table):
    ppfdt(f"{NOISE} --epsilon 0.001 --delta 1e-9 -o small.json")
    ppfdt("perturb north.csv --label y --drop id --noise-file small.json -o a.counts --seed 0")
    assert NoisyCounts.load("a.counts").noise.delta == 1e-9
    assert "counts say too little" in ppfdt("train a.counts -o model.ppfdt").err


def test_tradeoff_sets_counts_beside_other_noises(ppfdt, table):
    line = f"tradeoff north.csv {PUBLIC} --epsilon 4 --mechanism counts --mechanism sampled"
    counts, sampled = json.loads(ppfdt(f"{line} --repeats 1 --json -o a.svg").out)["levels"]
    assert (counts["label"], sampled["label"]) == ("epsilon 4, counts", "epsilon 4, sampled")
    assert (counts["delta"], counts["linked"]) == (1e-8, None)
    assert counts["accuracy"]["mean"] > max(sampled["accuracy"]["mean"], 0.9)


def test_refusals(ppfdt, table):
    ppfdt(f"{PERTURB} north.csv -o a.counts")
    ppfdt(f"{NOISE} --epsilon 2 -o other.json")
    table.assign(id=table.id // 2).to_csv("twice.csv", index=False)
    table.assign(pay=table.pay * 1000).to_csv("cents.csv", index=False)
    Path("cut.counts").write_bytes(Path("a.counts").read_bytes()[:-9])
    for line, message in [
        (f"noise north.csv {PUBLIC} --mechanism counts --epsilon 1 -o b.json", "need --classes"),
        (f"{NOISE} --epsilon 1 --label-epsilon 1 -o b.json", "covers the label"),
        (f"{NOISE} --epsilon 1 --clear job -o b.json", "--clear has no use"),
        (f"{NOISE} --epsilon 1 --mechanism local -o b.json", "one --mechanism"),
        (f"noise north.csv {PUBLIC} --epsilon 1 --delta 1e-6 -o b.json", "--delta goes with"),
        (f"{PERTURB} north.csv -o a.counts", "spends epsilon again"),
        (f"{PERTURB} north.csv -o b.csv", "must end in one of .counts"),
        (f"{PERTURB} north.csv -o b.counts --keep job", "--keep does not go with counts"),
        (f"{PERTURB} north.csv north.csv -o b.counts", "released twice"),
        (f"{PERTURB} twice.csv --id id -o b.counts", "repeats an id"),
        (f"{PERTURB} cents.csv -o b.counts", "lie outside its bounds"),
        ("perturb north.csv --noise-file noise.json -o b.counts", "with --label"),
        ("perturb north.csv --label y --noise-file noise.json -o b.counts", "does not cover 'id'"),
        ("train a.counts a.counts -o b.ppfdt", "already has those in a.counts"),
        ("train a.counts cut.counts -o b.ppfdt", "'cut.counts' is truncated"),
        ("train a.counts north.csv --label y -o b.ppfdt", "north.csv does not"),
        ("train a.counts --holdout 0.2 -o b.ppfdt", "--holdout does not go with counts"),
        ("train a.counts --noise-file other.json -o b.ppfdt", "which is not given"),
        ("train north.csv --label y --noise-file noise.json -o b.ppfdt", "a noise for counts"),
        ("audit north.csv --label y --noise-file noise.json", "a noise for counts"),
        ("prequential a.counts --label y", "only `ppfdt train` takes it"),
    ]:
        assert message in ppfdt(line, status=1).err
    assert "--label" in ppfdt("train north.csv -o b.ppfdt", status=2).err
    assert not list(Path().glob("b.*"))
