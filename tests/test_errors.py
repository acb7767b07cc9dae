"""Bad input is refused by name, and neither that nor Ctrl-C harms the model."""

import pickle
import signal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from support import (
    assert_probabilities,
    assert_same,
    assert_whole,
    checkerboard,
    perturb,
    unseen,
    waveform,
)

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, Restorer

NOISE = GaussianNoise(0.1)
X, Y = checkerboard(20_000)
W = perturb(NOISE, X)


def spoilt(array, index, value):
    """Give a copy with one value replaced."""
    array = array.copy()
    array[index] = value
    return array


BAD_BATCHES = [
    (spoilt(W, (19_876, 2), np.inf), Y, "infinity in row 19876, column 2"),
    (np.asfortranarray(spoilt(W, (5, 1), -np.inf), "f4"), Y, "infinity in row 5, column 1"),
    (W, spoilt(Y, 19_999, 9), "label 9 in row 19999"),
    (W, spoilt(Y.astype(float), 7, np.nan), "row 7"),
    (W[:, :2], Y, "X has 2 features, but .* expecting 3"),
    (W, Y[1:], "20000 rows and y has 19999"),
    (W[:, 0], Y, "2D|2-D"),
    (W[..., None], Y, "dim|2D|2-D"),
    (W, np.column_stack([Y, Y]), "y "),
    (W, None, "y "),
    (W + 1j, Y, "[Cc]omplex"),
    # Not "n/a", which among numbers is a missing value.
    (spoilt(W.astype(object), (11, 1), "lots"), Y, "column 1"),
    (sparse.csr_array(spoilt(W, (19_876, 2), np.inf)), Y, "infinity in row 19876, column 2"),
]


@pytest.mark.parametrize("seen", [100, 20_000], ids=["warming up", "under way"])
@pytest.mark.parametrize("estimator", [PPFDTClassifier, PPFDTForestClassifier])
def test_a_refused_batch_leaves_the_model_as_it_was(estimator, seen):
    model = estimator(NOISE).partial_fit(W[:seen], Y[:seen], classes=[0, 1, 2])
    before = pickle.dumps(model)
    for rows, labels, message in BAD_BATCHES:
        with pytest.raises((ValueError, TypeError), match=message):
            model.partial_fit(rows, labels)
        assert pickle.dumps(model) == before, message
    with pytest.raises(ValueError, match="infinity"):
        model.fit(*BAD_BATCHES[0][:2])
    assert pickle.dumps(model) == before
    assert pickle.dumps(model.partial_fit(W[:0], Y[:0])) == before


def test_text_for_a_missing_number_is_learnt_as_nan():
    models = [
        PPFDTClassifier(NOISE, random_state=0).partial_fit(W[:100], Y[:100]) for _ in range(2)
    ]
    for model, missing in zip(models, ("n/a", np.nan), strict=True):
        model.partial_fit(spoilt(W[100:300].astype(object), (11, 1), missing), Y[100:300])
    assert_same(*models, X)


def test_a_refused_first_batch_leaves_the_model_unfitted():
    model = PPFDTClassifier(NOISE)
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(*BAD_BATCHES[0][:2])
    with pytest.raises(ValueError, match="not among the declared classes"):
        model.partial_fit(W, Y, classes=[0, 1])
    with pytest.raises(ValueError, match=r"row|sample"):
        model.partial_fit(W[:0], Y[:0], classes=[0, 1])
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    "model",
    [
        PPFDTClassifier(),
        PPFDTClassifier(NOISE, n_jobs=2),
        PPFDTClassifier(GaussianNoise(0.1, bounds=(-1, 1))),
    ],
    ids=["plain", "restored", "bounded"],
)
@pytest.mark.parametrize("perturbed", [False, True])
def test_infinity_is_located_when_scoring(model, perturbed):
    names = ["age", "pay", "debt"]
    model.fit(pd.DataFrame(W[:300], columns=names), Y[:300])
    rows = spoilt(np.tile(X, (16, 1)), (310_000, 1), np.inf)
    with pytest.raises(ValueError, match="infinity in row 310000, column 'pay'"):
        model.predict(pd.DataFrame(rows, columns=names), perturbed=perturbed)
    for method in (model.predict_proba, model.apply):
        with pytest.raises(ValueError, match="infinity in row 1, column 'pay'"):
            method(rows[309_999:], perturbed=perturbed)


BAD_PARAMETERS = {
    "noise": [1.0, "gaussian", GaussianNoise],
    "method": ["Restore", None],
    "threshold": [0, 1, "half", np.nan],
    "splitter": ["exact"],
    "leaf_prediction": ["nb"],
    "criterion": ["info_gain", ["gini"]],
    "delta": [0, 1, "1e-7"],
    "tau": [-1, np.inf, None],
    "grace_period": [0, 2.5, True, 10**30],
    "max_depth": [-1, 1.5],
    "max_memory_mb": [0, -1, np.nan, "1GB", 1e-6],
    "categorical_features": [[3], ["age"], [True]],
    "class_weight": ["auto", [1, 2, 3], {9: 1}, {0: -1}, {0: 0, 1: 0, 2: 0}, {0: np.inf}],
    "adapt_to_drift": ["yes", None],
    "perturbed": ["no", None],
    "n_jobs": [0, 1.5],
    "random_state": [-1, "seed", 0.5],
    "n_estimators": [0, 1001, 2.0],
    "max_features": [0, 1.5, "sqrt"],
}


@pytest.mark.parametrize("name", BAD_PARAMETERS)
def test_a_bad_parameter_is_named(name):
    for value in BAD_PARAMETERS[name]:
        with pytest.raises((ValueError, TypeError), match=name):
            PPFDTForestClassifier(**{name: value}).fit(W[:50], Y[:50])


def test_parameters_may_be_numpy_scalars():
    options = {"grace_period": np.int16(50), "max_depth": np.uint8(3), "tau": np.float32(0.25)}
    options |= {"max_memory_mb": np.int16(64), "random_state": np.int64(1), "n_jobs": np.int8(1)}
    model = PPFDTClassifier(NOISE, **options).fit(W[:2000], Y[:2000])
    plain = PPFDTClassifier(NOISE, **{name: value.item() for name, value in options.items()})
    assert_same(model, plain.fit(W[:2000], Y[:2000]), X)


def test_a_noise_of_another_width_is_refused():
    for fit in (
        PPFDTClassifier(GaussianNoise([1, 1])).fit,
        Restorer(GaussianNoise([1, 1])).fit_resample,
    ):
        with pytest.raises(ValueError, match=r"2 .*3|3 .*2"):
            fit(W, Y)


def test_a_stream_keeps_its_parameters_and_classes():
    model = PPFDTClassifier(NOISE).partial_fit(W[:50], Y[:50], classes=[0, 1, 2])
    with pytest.raises(ValueError, match="not the same as on the first call"):
        model.partial_fit(W[:50], Y[:50], classes=[0, 1, 2, 3])
    with pytest.raises(ValueError, match=r"noise was .* cannot change"):
        model.set_params(noise=GaussianNoise(0.2)).partial_fit(W[:50], Y[:50])
    model.set_params(noise=GaussianNoise(0.1), n_jobs=2, perturbed=True)
    assert model.partial_fit(W[:50], Y[:50], classes=(2, 1, 0)).n_samples_seen_ == 100


@pytest.mark.parametrize(
    ("features", "classes", "limit"),
    [(100_001, 2, "100,000"), (2, 10_001, "10,000"), (5000, 5000, "2,000,000")],
)
def test_a_stream_beyond_the_limits_is_refused(features, classes, limit):
    with pytest.raises(ValueError, match=limit):
        PPFDTClassifier().partial_fit(np.zeros((1, features)), [0], classes=range(classes))


@pytest.mark.parametrize(("features", "classes"), [(20_000, 2), (2, 2000)])
@pytest.mark.parametrize("noise", [None, NOISE], ids=["plain", "restored"])
def test_very_many_features_or_classes_work(features, classes, noise):
    y = np.arange(12) % 2 * (classes - 1)
    rows = np.random.default_rng(0).normal(size=(12, features)) + 9 * (y > 0)[:, None]
    assert PPFDTClassifier(noise).partial_fit(rows, y, classes=range(classes)).score(rows, y) == 1


@pytest.fixture(scope="module")
def long_stream():
    _, _, noisy, y = waveform(20_000)
    return np.tile(noisy.astype(np.float32), (100, 1)), np.tile(y, 100)


def interrupt(model, rows, labels, seconds):
    """Learn until Python's handler for Ctrl-C fires, after that much CPU time."""
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        model.partial_fit(rows, labels, classes=[0, 1, 2])
    except KeyboardInterrupt:
        return True
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    return False


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (PPFDTClassifier, {}),
        (PPFDTClassifier, {"n_jobs": 2, "adapt_to_drift": True}),
        (PPFDTClassifier.paper, {}),
        (PPFDTForestClassifier, {"n_estimators": 3, "n_jobs": 2}),
        (PPFDTForestClassifier, {"n_estimators": 3, "method": "threshold"}),
    ],
)
def test_ctrl_c_leaves_a_model_that_scores_saves_and_learns(estimator, options, long_stream):
    noise, _, noisy, y = waveform(20_000)
    rows, labels = long_stream
    model = estimator(noise, **options).fit(noisy, y)
    for seconds in (0.03, 0.011, 0.047):
        seen = model.n_samples_seen_
        assert interrupt(model, rows, labels, seconds)
        assert seen <= model.n_samples_seen_ < seen + len(labels)
        assert_whole(model)
        assert_probabilities(model.predict_proba(noisy[:100], perturbed=True))
        model = pickle.loads(pickle.dumps(model))
    assert model.partial_fit(noisy[:5000], y[:5000]).score(unseen().X, unseen().y) > 0.55


def test_ctrl_c_in_the_first_call_keeps_what_was_learnt(long_stream):
    model = PPFDTClassifier(unseen().noise)
    seconds = 0.02
    while not hasattr(model, "classes_"):  # the first signals may come while the rows are checked
        assert interrupt(model, *long_stream, seconds)
        seconds *= 1.5
    assert model.score(unseen().X, unseen().y) > 0.8
