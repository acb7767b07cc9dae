"""Sampled noise and private labels, from the noise file to the scores."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppfdt import Noise, SampledDPNoise, load
from ppfdt.evaluation._metrics import Metrics

PUBLIC = "--label y --bounds days=0:32000 --bounds 0:100 --categories job=vet,cook,clerk"
LABELS = "--label-epsilon 2 --classes low,mid,high"
PERTURB = "perturb original.csv --label y --noise-file n.json"


def saved_noise():
    return Noise.from_json(Path("n.json").read_text())


@pytest.fixture
def described(ppfdt, study):
    return ppfdt(f"noise original.csv {PUBLIC} --epsilon 3 --mechanism sampled {LABELS} -o n.json")


def test_noise_states_the_total(described):
    assert saved_noise() == SampledDPNoise(
        3,
        {"days": (0, 32000), "pay": (0, 100)},
        categories={"job": ["vet", "cook", "clerk"]},
        label_epsilon=2,
        classes=["high", "low", "mid"],
    )
    assert "Epsilon is 5 for a whole row: 3 for its features and 2" in described.err
    assert "--mechanism" not in described.err


def test_epsilon_samples_by_default_and_needs_a_choice_about_the_label(ppfdt, study):
    line = f"noise original.csv {PUBLIC} --epsilon 3 -o -"
    assert "--label-epsilon E --classes A,B,... or" in ppfdt(line, status=1).err
    assert "not both" in ppfdt(f"{line} --clear y {LABELS}", status=1).err
    alone = ppfdt(f"{line} --clear y")
    chosen = ppfdt(f"{line} --clear y --mechanism sampled")
    assert (json.loads(alone.out)["kind"], alone.out) == ("sampled_dp", chosen.out)
    assert json.loads(alone.out)["clear"] == ["y"]
    assert "The label is in the clear" in alone.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--snr 1 --mechanism sampled", "--mechanism goes with --epsilon"),
        ("--snr 1 --label-epsilon 1", "needs --classes"),
        ("--snr 1 --classes a,b", "goes with --label-epsilon"),
        ("--snr 1 --label-epsilon 0 --classes a,b", "--label-epsilon must lie"),
        ("--snr 1 --label-epsilon 1 --classes a,a", "two or more"),
        ("--epsilon 1 --clear y --categories y=a,b", "--label-epsilon and --classes"),
        ("--epsilon 1 --clear y --drop job", "must have --bounds"),
    ],
)
def test_noise_refuses(ppfdt, study, options, message):
    assert message in ppfdt(f"noise original.csv --label y {options} -o -", status=1).err


def test_perturb_gives_a_row_for_each_row_whatever_its_label(ppfdt, study, described):
    y = study.y.mask(study.y.index < 50).mask(study.y.index == 50, "secret")
    study.X.join(y).rename_axis("id").to_csv("original.csv")
    result = ppfdt(f"{PERTURB} --keep id --seed 0 -o out.csv")
    noisy = pd.read_csv("out.csv", index_col="id").sort_index()
    assert list(noisy) == [*study.X, "y"]
    assert noisy.notna().sum(axis=1).tolist() == [saved_noise().n_reported + 1] * len(y)
    assert set(noisy["y"]) == {"low", "mid", "high"}
    assert (noisy["y"] == y)[51:].mean() == pytest.approx(1 / (1 + 2 / math.e**2), abs=0.04)
    assert "drawn uniformly" in result.err
    assert "Epsilon is" not in result.err  # a seed leaves no guarantee


def test_a_private_label_is_not_let_out_unnoticed(ppfdt, described):
    assert "Epsilon is 5" in ppfdt(f"{PERTURB} -o -").err
    assert "--keep cannot copy 'y'" in ppfdt(f"{PERTURB} --keep y -o -", status=1).err
    refused = ppfdt("perturb original.csv --keep y --noise-file n.json -o -", status=1)
    assert ("private classes" in refused.err, refused.out) == (True, "")


@pytest.mark.parametrize(
    ("y", "classes"), [([True, False], "true,false"), ([-1, 1], "1,-1"), (["01", "1"], "01,1")]
)
def test_additive_noise_takes_labels_of_any_type(ppfdt, y, classes):
    pd.DataFrame({"x": [0.3, 7.1], "y": y}).to_parquet("in.parquet")
    ppfdt(f"noise in.parquet --label y --snr 1 --label-epsilon 99 --classes {classes} -o n.json")
    ppfdt("perturb in.parquet --label y --noise-file n.json -o out.parquet")
    actual = pd.read_parquet("out.parquet")["y"].sort_values(ignore_index=True)
    pd.testing.assert_series_equal(actual, pd.Series(sorted(y), name="y"))


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet"])
def test_columns_that_are_empty_in_whole_batches_are_read(ppfdt, monkeypatch, ending):
    monkeypatch.setattr("ppfdt.cli.reading.values._BATCH_ROWS", 12)
    table = pd.DataFrame(np.random.default_rng(0).random((36, 20))).add_prefix("x")
    lists = {"a": ["u", "v"], "b": [False, True], "c": [1, 2]}
    table.assign(a="u", b=True, c=2, y=[0, 1] * 18).to_csv("original.csv", index=False)
    noise = SampledDPNoise(1, dict.fromkeys(table, (0, 4)), categories=lists, n_reported=1)
    Path("n.json").write_text(noise.to_json())
    ppfdt(f"{PERTURB} --seed 0 -o out.{ending}")
    ppfdt(f"train out.{ending} --label y --noise-file n.json -o m.ppfdt")
    scored = ppfdt(f"score m.ppfdt out.{ending} --perturbed -o -")
    assert (len(scored.out.splitlines()), load("m.ppfdt").n_features_in_) == (37, 23)
    assert "warning" not in scored.err


def test_figures_on_randomised_labels_say_so(ppfdt, study, described):
    study.X.join(study.y).rename_axis("id").to_csv("numbered.csv")
    ppfdt("perturb numbered.csv --label y --keep id --noise-file n.json --seed 0 -o mixed.csv")
    pd.read_csv("mixed.csv", index_col="id").sort_index().to_csv("out.csv", index=False)
    train = "train out.csv --label y --noise-file n.json -o m.ppfdt"
    assert "--classes differs" in ppfdt(f"{train} --classes low,mid", status=1).err
    assert "randomised labels" in ppfdt(f"{train} --holdout 0.5 --classes mid,low,high").out
    curve = ppfdt("prequential out.csv --label y --noise-file n.json --step 750")
    assert "randomised labels" in curve.out

    original = ppfdt("evaluate m.ppfdt original.csv --label y")
    assert ("randomised" in original.out, original.err) == (False, "")
    actual = json.loads(ppfdt("evaluate m.ppfdt out.csv --label y --perturbed --json").out)
    model = load("m.ppfdt")
    noisy = pd.read_csv("out.csv")
    reported = noisy.pop("y")
    true = actual["true_label_accuracy"]
    accuracy = model.score(noisy, study.y, perturbed=True)
    assert abs(true["estimate"] - accuracy) < 3 * true["standard_error"]
    flips = (np.eye(3) * math.expm1(2) + 1) / (math.e**2 + 2)
    chances = model.predict_proba(noisy, perturbed=True) @ flips
    label_chances = chances[reported.to_numpy()[:, None] == model.classes_]
    assert actual["log_loss"] == pytest.approx(-np.log(label_chances).mean())


def test_the_accuracy_against_true_labels_is_unbiased_and_has_its_stated_error():
    noise = SampledDPNoise(1, (0, 1), label_epsilon=1, classes=[0, 1, 2])
    truth = np.repeat([0, 1], [800, 200])
    actual = []
    for seed in range(60):
        tally = Metrics(3, noise)
        tally.add(noise._simulate_labels(truth, bytes([seed] * 32)), np.eye(3)[truth * 0])
        actual.append(tally._for_true_labels(tally._pairs[0] / 1000)["true_label_accuracy"])
    actual = pd.DataFrame(actual)
    assert actual["estimate"].mean() == pytest.approx(0.8, abs=0.02)
    assert actual["estimate"].std() == pytest.approx(actual["standard_error"].mean(), rel=0.3)


def test_audit_and_tradeoff_state_the_total(ppfdt, study, described):
    study.X.join(study.y)[:200].to_csv("few.csv", index=False)
    assert "Epsilon is 5" in ppfdt("audit few.csv --label y --noise-file n.json").out
    options = f"{PUBLIC} --epsilon 3 --mechanism sampled {LABELS} --repeats 1 --json"
    (level,) = json.loads(ppfdt(f"tradeoff few.csv {options}").out)["levels"]
    assert (level["label"], level["epsilon"], level["label_epsilon"]) == ("epsilon 5", 5, 2)
    assert level["n_reported"] == saved_noise().n_reported


def test_train_says_when_the_stream_is_too_short(ppfdt, study):
    for epsilon, is_short in [(0.01, True), (8, False)]:
        Path("n.json").unlink(missing_ok=True)
        ppfdt(f"noise original.csv {PUBLIC} --epsilon {epsilon} --clear y -o n.json")
        ppfdt(f"{PERTURB} --seed 0 -o out.csv --force")
        said = ppfdt("train out.csv --label y --noise-file n.json -o m.ppfdt --force").err
        assert ("too short for its epsilon" in " ".join(said.split())) == is_short
