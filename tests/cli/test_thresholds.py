"""A threshold that `evaluate` finds, `export` stores and `score` uses."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_curve

from ppfdt import GaussianNoise, load

EVALUATE = "evaluate model.ppfdt original.csv --label y --positive mid"


@pytest.mark.parametrize(("figure", "least"), [("recall", 0.9), ("recall", 1), ("precision", 0.7)])
def test_the_threshold_found_is_the_best_that_reaches_the_figure(ppfdt, study, figure, least):
    printed = json.loads(ppfdt(f"{EVALUATE} --{figure} {least} --json").out)
    scores = study.model.predict_proba(study.X)[:, 2]
    precision, recall, cuts = precision_recall_curve(study.y == "mid", scores)
    if figure == "recall":
        called = scores >= cuts[recall[:-1] >= least].max()
    else:
        most = recall[precision >= least].max()
        called = scores >= cuts[(recall[:-1] == most) & (precision[:-1] >= least)].max()
    assert printed[figure][2] >= least
    assert 0 <= np.sum(scores > printed["threshold"]) - called.sum() <= 1
    assert f"'mid' above {printed['threshold']:.12g}" in ppfdt(f"{EVALUATE} --{figure} {least}").out


def test_an_exported_threshold_is_used_everywhere(ppfdt, study):
    for output in ("shipped.ppfdt", "shipped.onnx"):
        ppfdt(f"export model.ppfdt --threshold 0.15 --positive high -o {output}")
    expected = load("shipped.ppfdt").predict(study.X)
    assert ((expected == "high") == (study.model.predict_proba(study.X)[:, 0] > 0.15)).all()
    ppfdt("score shipped.ppfdt original.csv -o scores.csv")
    assert pd.read_csv("scores.csv")["prediction"].tolist() == expected.tolist()
    printed = json.loads(ppfdt("evaluate shipped.ppfdt original.csv --label y --json").out)
    assert (printed["positive"], printed["threshold"]) == ("high", 0.15)
    assert printed["accuracy"] == pytest.approx(np.mean(expected == study.y))
    feeds = {"X": study.X[["days", "pay"]].to_numpy(), "text": study.X[["job"]].to_numpy(object)}
    labels = onnxruntime.InferenceSession("shipped.onnx").run(["label"], feeds)[0]
    assert labels.tolist() == expected.tolist()
    ppfdt("score shipped.ppfdt original.csv --threshold 1 -o scores.csv --force")
    assert "high" not in set(pd.read_csv("scores.csv")["prediction"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--recall 0.9", "needs --positive"),
        ("--positive mid --recall 90", "at most 1"),
        ("--positive mid --recall 0.9 --threshold 0.5", "only one of"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(ppfdt, study, options, message):
    assert message in ppfdt(f"evaluate model.ppfdt original.csv --label y {options}", status=1).err


def test_a_precision_out_of_reach_is_refused_with_the_best(ppfdt, study):
    study.X.join(study.y.replace({"mid": "low", "low": "mid"})).to_csv("original.csv", index=False)
    assert "The best is 0." in ppfdt(f"{EVALUATE} --precision 0.99", status=1).err


def test_train_says_when_owners_share_no_class_and_keeps_what_it_learnt(ppfdt, study):
    for label, sigma in (("low", 500), ("high", 4000)):
        noise = GaussianNoise({"days": sigma})
        noisy = noise.perturb(study.X.loc[study.y == label, ["days"]])
        noisy.assign(y=label).to_csv(f"{label}.csv", index=False)
        with open(f"{label}.json", "w") as file:
            file.write(noise.to_json())
    pairs = "--noise-for low.csv=low.json --noise-for high.csv=high.json"
    result = ppfdt(f"train low.csv high.csv --label y {pairs} -o m.ppfdt", status=1)
    assert "learnt apart" in result.err
    assert load("m.ppfdt").n_samples_seen_ == (study.y != "mid").sum()
