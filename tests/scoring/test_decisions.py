"""`decision_threshold` wherever a class is predicted, and the reasons given for one."""

import pickle

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, audit, load, merge
from ppfdt._scoring.decision import decide
from ppfdt._scoring.typical import strata_of
from ppfdt.evaluation import prequential
from ppfdt.explain import decision_path, summary
from ppfdt.integrations import river

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "debt": RANDOM.normal(size=20_000),
        "gain": np.where(RANDOM.random(20_000) < 0.95, 0, RANDOM.uniform(5, 10, 20_000)),
        "land": np.where(RANDOM.random(20_000) < 0.98, "home", RANDOM.choice([*"abcdef"], 20_000)),
    }
)
RISK = X["debt"] - 1 - 0.4 * X["gain"] + 3 * (X["land"] != "home")
Y = np.where(RANDOM.logistic(size=len(X)) < RISK, "risk", "good")


@pytest.fixture
def model():
    return PPFDTClassifier().fit(X, Y)


@pytest.mark.parametrize("setting", [0.2, {"risk": 0.2}, {"good": 0.8}])
def test_the_threshold_decides_and_ships(model, setting, tmp_path):
    expected = np.where(model.predict_proba(X)[:, 1] > 0.2, "risk", "good")
    assert (expected != model.predict(X)).mean() > 0.2
    model.set_params(decision_threshold=setting).save(tmp_path / "m.ppfdt", scoring_only=True)
    for shipped in (model, load(tmp_path / "m.ppfdt"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(shipped.predict(X), expected)
    assert model.score(X, expected) == 1
    np.testing.assert_array_equal(merge([model, model]).predict(X), expected)
    model.partial_fit(X[:10], Y[:10])  # it may change in the middle of a stream


def test_merge_keeps_a_threshold_that_means_the_same_in_all():
    def owner(other, setting):
        labels = np.where(Y[:2000] == "risk", "risk", other)
        return PPFDTClassifier(decision_threshold=setting).fit(X[:2000], labels)

    assert merge([owner("good", 0.2), owner("fine", {"risk": 0.2})]).decision_threshold == {
        "risk": 0.2
    }
    assert merge([owner("good", 0.2), owner("safe", 0.2)]).decision_threshold is None


def test_typical_values_show_no_single_row():
    rows = np.zeros((2000, 2))
    rows[[10, 11], 0] = 48213.77, -731.5
    rows[:, 1] = np.r_[np.zeros(1004), 0.37, np.ones(995)]
    assert set(strata_of(rows, np.zeros(2, bool), False).ravel()) == {0, 1}


def test_the_rule_is_as_a_slow_one():
    probabilities = RANDOM.dirichlet(np.ones(4), 500)
    for thresholds in ([np.nan, 0.3, np.nan, 0.1], [0.6, 0.5, 0.7, 0.9], [np.nan, 1, np.nan, 0.5]):
        for row, decided in zip(
            probabilities, decide(probabilities, np.array(thresholds)), strict=True
        ):
            above = [k for k in range(4) if row[k] > thresholds[k]]
            free = [k for k in range(4) if np.isnan(thresholds[k])]
            scores = row if free and not above else row / thresholds
            assert decided == max(above or free or range(4), key=scores.__getitem__)


@pytest.mark.parametrize(
    ("setting", "message"),
    [(1.5, "a probability"), ("low", "a probability"), ({}, "mapping"), ({"rsik": 0.2}, "'risk'")],
)
def test_a_bad_threshold_is_refused_before_and_after_training(model, setting, message):
    with pytest.raises(ValueError, match=f"decision_threshold.*{message}"):
        PPFDTClassifier(decision_threshold=setting).fit(X, Y)
    with pytest.raises(ValueError, match=f"decision_threshold.*{message}"):
        model.set_params(decision_threshold=setting).predict(X)


def test_a_bare_threshold_needs_two_classes():
    with pytest.raises(ValueError, match=r"there are 7. Name the class, as in \{'home': 0.2\}"):
        PPFDTClassifier(decision_threshold=0.2).fit(X[["debt"]], X["land"])


@pytest.mark.parametrize(
    "make",
    [
        lambda: PPFDTClassifier(threshold=0.2).fit(X, Y),
        lambda: PPFDTClassifier.paper(threshold=0.2).partial_fit(X, Y),
        lambda: PPFDTForestClassifier(GaussianNoise(1), threshold=0.2).fit(X[["debt"]], Y),
        lambda: river.PPFDTClassifier(threshold=0.2),
    ],
)
def test_a_threshold_with_no_effect_is_refused(make):
    with pytest.raises(ValueError, match=r"no effect.*decision_threshold"):
        make()


def test_streams_predict_by_the_threshold():
    stream = river.PPFDTClassifier(decision_threshold=0.2)
    assert stream.predict_one({"debt": 0.0}) is None
    stream.learn_many(X[:3000], pd.Series(Y[:3000]))
    expected = np.where(stream.predict_proba_many(X[:200])["risk"] > 0.2, "risk", "good").tolist()
    assert stream.predict_many(X[:200]).tolist() == expected
    assert list(map(stream.predict_one, X[:200].to_dict("records"))) == expected
    run = prequential(PPFDTClassifier(decision_threshold=0.0), X[:1100], Y[:1100])
    assert run.accuracy == np.mean(Y[100:1100] == "risk")


def test_reasons_are_for_the_class_that_is_asked_about_or_decided(model):
    row = {"debt": 0.2, "gain": 0.0, "land": "home"}
    plain = decision_path(model, row)
    asked = decision_path(model, row, target="risk")
    assert (plain.prediction, plain.target, asked.prediction) == ("good", "good", "good")
    assert "Why 'risk'" in str(asked)
    total = asked.baseline + sum(part.probability for part in asked.contributions)
    assert total == pytest.approx(asked.probabilities[1])
    assert sum(term.log_odds for term in asked.terms) < 0
    decided = decision_path(model.set_params(decision_threshold=0.2), row)
    assert (decided.prediction, decided.contributions) == ("risk", asked.contributions)
    assert "above 0.2" in str(decided)
    assert summary(model).decision_thresholds == [None, 0.2]
    assert "'risk' is predicted when its probability is above 0.2" in str(summary(model))
    with pytest.raises(ValueError, match="target must be one of"):
        decision_path(model, row, target="bad")


def test_what_nearly_all_rows_share_explains_next_to_nothing(model, tmp_path):
    model.save(tmp_path / "m.ppfdt", scoring_only=True)
    row = {"debt": 1.5, "gain": 0.0, "land": "home"}
    path = decision_path(load(tmp_path / "m.ppfdt"), row, target="risk")
    parts = {part.feature: part.probability for part in path.contributions}
    assert path.baseline == pytest.approx(np.mean(Y == "risk"), abs=0.02)
    assert abs(parts["land"]) < 0.025
    assert abs(parts["gain"]) < 0.035
    assert parts["debt"] > 0.25


def test_results_show_their_tables_in_a_notebook(model):
    report = audit(X[["debt"]][:200], GaussianNoise(1.0))
    run = prequential(PPFDTClassifier(), X[:500], Y[:500])
    for result in (summary(model), decision_path(model, X[:1]), report, run):
        assert repr(result) == str(result)
        assert repr(result).count("\n") > 3
