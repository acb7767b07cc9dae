"""What the learners make of sampled rows and of private labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from support import assert_probabilities, assert_same, assert_whole, checkerboard, feed, predictor

from ppfdt import (
    GaussianNoise,
    LocalDPNoise,
    PPFDTClassifier,
    PPFDTForestClassifier,
    Restorer,
    SampledDPNoise,
)
from ppfdt.datasets import make_waveform
from ppfdt.explain import decision_path, summary

pytestmark = pytest.mark.filterwarnings("ignore:A seed is for simulation")

WAVES = (-1.5, 5.5)
LABELS = {"label_epsilon": 1.5, "classes": [0, 1]}


def release(noise, X, y):
    y = noise.perturb_labels(y, random_state=0) if noise.classes else y
    return noise.perturb(X, random_state=0), y


def fitted(noise, X, y, kind=PPFDTClassifier, **options):
    return kind(noise, random_state=0, **options).fit(*release(noise, X, y))


def logistic(n, seed=0):
    """Rows, their labels, and each one's true chance of the rarer class."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n, 3))
    chance = 1 / (1 + np.exp(2 - 3 * X[:, 0]))
    return X, (random.random(n) < chance).astype(int), chance


@pytest.mark.parametrize(
    ("epsilon", "least_accuracy", "most_loss"),
    [
        # Each report holds one column, so nothing shows how far the columns repeat each other. The
        # model then divides its evidence by 4, in case they are copies, and its loss is 0.79.
        (1, 0.77, 0.85),
        (4, 0.83, 0.55),
    ],
)
def test_waveform_is_learnt_and_a_pair_gets_past_naive_bayes(epsilon, least_accuracy, most_loss):
    noise = SampledDPNoise(epsilon, WAVES)
    model = fitted(noise, *make_waveform(60_000, random_state=0))
    X, y = make_waveform(5000, random_state=1)
    assert model.score(X, y) > least_accuracy
    assert log_loss(y, model.predict_proba(X)) < most_loss
    at_full_strength = np.empty((len(X), 3))
    predictor(model).voter(noisy=False).probabilities(X, at_full_strength)
    assert log_loss(y, at_full_strength) < 0.55
    assert not summary(model).too_short
    noisy = model.predict_proba(noise.perturb(X, random_state=1), perturbed=True)
    assert log_loss(y, noisy) < np.log(3)


@pytest.mark.parametrize("sent", [1, 2])
def test_sharp_evidence_does_not_derail_the_fit(sent):
    X, y = checkerboard(600_000, features=2)
    y = (X[:, 0] > 0.5) & (X[:, 1] > -0.5) if sent == 2 else X[:, 0] > 0.5
    model = fitted(SampledDPNoise(2 * sent, (-1, 1), n_reported=sent), X, y)
    assert model.score(X[:5000], y[:5000]) > 0.99


@pytest.mark.parametrize(
    ("epsilon", "rows", "is_chance"), [(0.1, 2000, False), (1, 60, False), (4, 4000, True)]
)
def test_without_evidence_answers_stay_near_the_base_rate_and_say_so(epsilon, rows, is_chance):
    X, y = make_waveform(rows + 3000, random_state=0)
    y = (np.random.default_rng(0).permutation(y) if is_chance else y) == 0
    model = fitted(SampledDPNoise(epsilon, WAVES), X[:rows], y[:rows])
    base = log_loss(y[rows:], np.full(3000, y[:rows].mean()))
    assert log_loss(y[rows:], model.predict_proba(X[rows:])) < base + 0.02
    assert summary(model).too_short
    assert "too short for its epsilon" in str(summary(model))


@pytest.mark.parametrize(
    ("noise", "options", "most_error"),
    [
        (SampledDPNoise(2, (-1, 1), **LABELS), {}, 0.06),
        (SampledDPNoise(5, (-1, 1), **LABELS), {"leaf_prediction": "majority", "tau": 0.3}, 0.06),
        # This noise alone leaves an error of 0.03. Private labels double it, to 0.0605 here and
        # from 0.05 to 0.07 under other seeds, and leave the probabilities 0.03 too high.
        (LocalDPNoise(20, (-1, 1), **LABELS), {}, 0.07),
        (GaussianNoise(0.1, **LABELS), {"kind": PPFDTForestClassifier, "n_estimators": 2}, 0.06),
        (GaussianNoise(0.01, **LABELS), {"method": "threshold"}, 0.06),
    ],
)
def test_probabilities_are_of_the_true_classes(noise, options, most_error):
    model = fitted(noise, *logistic(30_000)[:2], **options)
    X, _, chance = logistic(3000, 1)
    reported = 0.635 * chance + 0.182  # the chance of a reported 1, under randomised response
    assert np.abs(reported - chance).mean() > 0.11
    assert np.abs(model.predict_proba(X)[:, 1] - chance).mean() < most_error
    noisy = model.predict_proba(noise.perturb(X, random_state=1), perturbed=True)
    assert noisy[:, 1].mean() == pytest.approx(chance.mean(), abs=0.03)
    assert (model.predict(X) == model.predict_proba(X).argmax(axis=1)).all()


@pytest.mark.parametrize(
    "noise", [SampledDPNoise(3, (-1, 1), **LABELS), GaussianNoise(0.1, **LABELS)]
)
def test_class_weights_are_for_the_true_classes(noise):
    X, y, chance = logistic(20_000)
    predicted = fitted(noise, X, y, class_weight="balanced").predict(X)
    assert recall_score(y, predicted) == pytest.approx(recall_score(y, chance > y.mean()), abs=0.06)


@pytest.mark.parametrize(
    "noise", [SampledDPNoise(5, (-1, 1), **LABELS), GaussianNoise(0.3, **LABELS)]
)
def test_restored_rows_and_labels_teach_another_learner_the_truth(noise):
    X, y, chance = logistic(20_000)
    W, reported = release(noise, pd.DataFrame(X, columns=list("abc")), pd.Series(y, name="y"))
    rows, labels = Restorer(noise, random_state=0).fit_resample(W, reported)
    assert (labels.name, list(rows), rows.isna().sum().sum()) == ("y", list("abc"), 0)
    probabilities = LogisticRegression().fit(rows.to_numpy(), labels).predict_proba(X)[:, 1]
    assert np.abs(probabilities - chance).mean() < 0.03


@pytest.mark.parametrize("drift", [False, True])
def test_batches_threads_and_reading_change_nothing(drift):
    noise = SampledDPNoise(6, (-1, 1), n_reported=2, **LABELS)
    X, y, _ = logistic(6000)
    W, y = release(noise, X, y)
    options = {"random_state": 0, "max_memory_mb": 0.7, "adapt_to_drift": drift}
    whole, parts = (PPFDTForestClassifier(noise, 2, n_jobs=jobs, **options) for jobs in (1, 2))

    def read(model):
        model.predict(X[:2])
        return model

    # Not `fit`, which also counts the rows since the last checkpoint, and then erases its rows.
    assert_same(whole.partial_fit(W, y), feed(parts, W, y, [1, 700, 2900], read), X[:200])
    assert_whole(whole)
    assert whole.memory_bytes_ <= 0.7 * 2**20


def test_a_change_is_found_and_forgotten_and_a_steady_stream_raises_no_alarm():
    noise = SampledDPNoise(2, WAVES)
    X, y = make_waveform(120_000, random_state=0)
    assert not fitted(noise, X, y, adapt_to_drift=True).drift_events_
    y[80_000:] = (y[80_000:] + 1) % 3
    model = fitted(noise, X, y, adapt_to_drift=True)
    assert 80_000 < model.drift_events_[0].position < 90_000
    assert model.score(X[-5000:], y[-5000:]) > 0.75


def test_categories_gaps_and_explanations():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"town": random.choice(list("abcd"), 9000), "age": random.uniform(0, 90, 9000)}
    )
    y = np.where(X["town"].isin(["a", "c"]), "yes", "no")
    X.loc[::5, "age"] = np.nan
    model = fitted(SampledDPNoise(2, {"age": (0, 90)}, categories={"town": list("abcd")}), X, y)
    assert model.score(X, y) == 1
    assert model.feature_importances_[0] > 0.9
    assert "imitates" in str(decision_path(model, X[:1]))
    strange = pd.DataFrame({"town": [None, "new"], "age": [np.nan, 1e300]})
    probabilities = model.predict_proba(strange)
    assert_probabilities(probabilities)
    assert probabilities[0, 1] == pytest.approx(np.mean(y == "yes"), abs=0.02)


def test_a_public_class_that_no_row_has_is_a_class():
    noise = SampledDPNoise(1, (0, 1), label_epsilon=50, classes=["a", "b", "c"])
    model = fitted(noise, np.zeros((1, 2)), ["b"])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert_probabilities(model.predict_proba([[0, 1]]))


def test_refusals_name_the_cause():
    X, y, _ = logistic(50)
    noise = SampledDPNoise(1, (-1, 1), **LABELS)
    W = noise.perturb(X)
    for call, message in [
        (lambda: PPFDTClassifier(noise).fit(X, y), "Row 0 cannot be a report"),
        (lambda: Restorer(noise).fit_resample(np.nan_to_num(W), y), "as perturb left"),
        (lambda: PPFDTClassifier(noise, method="threshold").fit(W, y), "adds none"),
        (lambda: PPFDTClassifier(noise).fit(W, np.arange(50) % 3), "among 2 classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_flips_are_not_taken_for_differences_between_many_classes():
    y = np.arange(4000) % 20
    noise = SampledDPNoise(1, (0, 1), label_epsilon=1, classes=list(range(20)))
    shares = fitted(noise, np.zeros((4000, 2)), y).predict_proba(np.zeros((20, 2)))
    assert log_loss(y[:20], shares) < np.log(20) + 0.02
