"""A bad file gets a clear error, or gives a model that works. It never crashes the process."""

import os
import pickle
import struct
import tracemalloc
from contextlib import suppress
from functools import cache

import numpy as np
import pytest

from ppfdt import CountDPNoise, PPFDTClassifier, load
from ppfdt._model_file import to_bytes

from .cases import CASES, file_bytes, probe, stream, trained
from .make_fixtures import FIXTURES, MODELS
from .tampering import MAGIC, assemble, mutant, parse, sealed

pytestmark = pytest.mark.usefixtures("brief_fits")

MUTANTS = int(os.environ.get("PPFDT_MUTANTS", "20"))  # for each model
LEARNT = 3000


@cache
def good(name, rows=LEARNT):
    return to_bytes(trained(name, rows)._learner)


@pytest.fixture
def open_bytes(tmp_path):
    def open_bytes(data):
        (tmp_path / "bad.ppfdt").write_bytes(data)
        return load(tmp_path / "bad.ppfdt")

    return open_bytes


def test_the_documented_format_gives_the_same_bytes():
    assert assemble(*parse(good("forest"))) == good("forest")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"age,label\n31,yes\n" * 9, "is not a ppfdt model file"),
        (lambda data: pickle.dumps(trained("stump", 5)), "is not a ppfdt model file"),
        (lambda data: data.replace(b"\r\n", b"\n"), "is not a ppfdt model file"),
        (lambda data: data[:5], "is truncated"),
        (lambda data: data[:-1], "is truncated"),
        (lambda data: data + b"\n", "is corrupt: it has"),
        (lambda data: data[:-40] + b"?" + data[-39:], "checksum"),
        (lambda data: assemble(*parse(data), version=4), "version 4.*needs a newer ppfdt"),
        (lambda data: assemble(*parse(data), version=0), "no format version 0"),
        (lambda data: MAGIC + struct.pack("<IQQ", 1, 2**63, 2**63) + data[28:], "is truncated"),
        (lambda _: sealed(MAGIC + struct.pack("<IQQ", 1, 10**6, 0) + b"[" * 10**6), "not a valid"),
    ],
)
def test_the_error_names_the_file_and_the_cause(damage, message, open_bytes):
    with pytest.raises(ValueError, match=f"bad.ppfdt'.*{message}"):
        open_bytes(damage(good("plain")))


def test_any_cut_or_flipped_bit_is_noticed(open_bytes):
    data, random = good("restored"), np.random.default_rng(0)
    for at in [*range(40), *random.integers(len(data), size=100), len(data) - 1]:
        flipped = data[:at] + bytes([data[at] ^ 1 << random.integers(8)]) + data[at + 1 :]
        for bad in (data[:at], flipped):
            with pytest.raises(ValueError, match=r"empty|truncated|corrupt|not a ppfdt|newer"):
                open_bytes(bad)


def test_a_pickle_is_checked_too():
    model = trained("plain", LEARNT)
    data = pickle.dumps(model).replace(b'"rows":3000', b'"rows":3001')
    with pytest.raises(ValueError, match="The pickled model is corrupt"):
        pickle.loads(data)


@pytest.mark.parametrize(
    ("name", "array", "index", "value", "message"),
    [
        ("plain", "tree0.left", 0, 10**6, "left is outside"),
        ("plain", "tree0.left", -1, 0, "comes before its parent"),
        ("plain", "tree0.left", 0, 2, "do not form a tree"),
        ("plain", "tree0.left", 0, 0, "do not form a tree"),
        ("plain", "tree0.feature", 0, 4, "feature is outside"),
        ("plain", "tree0.cuts", -1, 0.5, "a leaf has a cut"),
        ("plain", "tree0.cuts", 0, np.nan, "cuts holds NaN"),
        ("plain", "tree0.missing_right", -1, 1, "a leaf has a cut"),
        ("plain", "tree0.missing_right", 0, 2, "missing_right is outside"),
        ("plain", "tree0.depth", -1, 0, "a depth is wrong"),
        ("plain", "tree0.majority", -1, 3, "majority is outside"),
        ("plain", "grower0.slot", 0, 0, "a split has counters"),
        ("plain", "grower0.slot", slice(-2, None), 0, "a slot is shared"),
        ("plain", "grower0.queued", 0, 64, "queued is outside"),
        ("plain", "grower0.queue_labels", 0, -1, "queue_labels is outside"),
        ("plain", "grower0.edges_used", ..., 32, "edges do not match"),
        ("plain", "tree0.weights", 0, np.inf, "weights is outside"),
        ("plain", "tree0.scale", 0, 0, "scale is outside"),
        ("categories", "grower0.class_totals", 0, 1e-308, "sliver"),
        ("paper", "grower0.values", ..., 0, "out of order"),
        ("paper", "grower0.value_counts", 0, -1, "value_counts is outside"),
        ("paper", "grower0.value_counts", 0, 0.5, "not whole"),
        ("paper", "grower0.distinct", ..., 2**30, "free slot|budget"),
        ("drift", "grower0.drift_full", 1, 64, "drift_full is outside"),
        ("drift", "tree0.members", ..., 5, "unknown category"),
        ("drift", "tree0.centre", ..., 1, "rescaled"),
        ("categories", "prior.window_categories", 0, 32, "unknown category"),
        ("restored", "prior.window_labels", 0, 3, "window_labels is outside"),
        ("restored", "mixture.owner", 0, 2, "order of class"),
        ("restored", "mixture.spread", 0, 1e-9, "below the noise"),
        ("restored", "reports.tail_shapes", 0, 64, "tail_shapes is outside"),
        ("restored", "reports.whiteners", 0, np.inf, "whiteners is outside"),
        ("restored", "predictor.weights", 0, 1.5, "weights is outside"),
        ("restored", "predictor.sharpness", 0, 0, "sharpness is outside"),
        ("histograms", "histograms.edges", (0, 0), 1e9, "out of order"),
        ("histograms", "histograms.shares", 0, -1, "shares is outside"),
        ("histograms", "prior.cell_counts", 0, -1, "cell_counts is outside"),
        ("restored", "evidence.weights", 0, np.nan, "weights"),
        ("sampled", "sampled.cooling", 0, 0, "cooling is outside"),
        ("sampled", "tally.places", 0, 10**6, "places is outside"),
        ("sampled", "tally.counts", 0, 10**6, "more reports than"),
        ("private_labels", "flips.softness", 0, 0, "softness is outside"),
        ("paper", "tree0.uses_model", 0, 1, "uses_model is outside"),
        ("plain", "tree0.class_weights", ..., 0, "no class has weight"),
        ("restored", "prior.covariance", ..., -1, "not positive"),
        ("restored", "prior.covariance", (0, 0, 0, 1), 9, "not symmetric"),
    ],
)
def test_each_rule_is_enforced(name, array, index, value, message, open_bytes):
    header, arrays = parse(good(name))
    arrays[array][index] = value
    with pytest.raises(
        ValueError, match=f"not a valid model: in {array.split('.')[0]}.*({message})"
    ):
        open_bytes(assemble(header, arrays))


@pytest.mark.parametrize(
    "inflate",
    [
        lambda header: header["predictor"]["trees"][0].update(nodes=2**31 - 3),
        lambda header: header["engine"].update(slots=[2**31 - 3] * 2),
        lambda header: header["predictor"].update(events=2**40),
        lambda header: header["predictor"].update(rows=2**50),
        lambda header: header["predictor"]["mixture"].update(components=2**40),
        lambda header: header["budget"].update(window=2**20),
        lambda header: header["budget"].update(window=2**40),
        lambda header: header["columns"].update(n_features=2**40),
        lambda header: header["trained_with"].update(n_estimators=2**30),
        lambda header: header.update(arrays=[["x", "float64", [2**40, 2**40]]]),
    ],
)
def test_a_huge_declared_size_allocates_nothing(inflate, open_bytes):
    header, arrays = parse(good("forest"))
    header["budget"].update(nodes=2**31 - 2, slots=2**31 - 2)
    inflate(header)
    data = assemble(header, arrays)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="not a valid model"):
            open_bytes(data)
        assert tracemalloc.get_traced_memory()[1] < 10 * len(data)
    finally:
        tracemalloc.stop()


def exercise(model, X, y):
    """Score, train and save. A changed header may describe a model that refuses these rows."""
    model.set_params(**model._learner.given, perturbed=False, n_jobs=None)
    for _ in range(2):
        for perturbed in (False, True):
            probabilities = model.predict_proba(probe(), perturbed=perturbed)
            np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
            model.predict(probe(), perturbed=perturbed)
        assert np.isfinite(model.feature_importances_).all()
        if not model._learner.scoring_only:
            model.partial_fit(X, model.classes_[y % len(model.classes_)])
    to_bytes(model._learner)


@pytest.mark.filterwarnings("ignore:The variance of")
@pytest.mark.parametrize(
    ("name", "rows", "scoring_only"),
    [
        *((name, LEARNT, False) for name in CASES),
        ("categories", 40, False),
        ("local_dp", LEARNT, True),
        ("categories_bst", LEARNT, True),
    ],
)
def test_mutants_with_a_right_checksum(name, rows, scoring_only, open_bytes, tmp_path):
    open_bytes(good(name, rows)).save(tmp_path / "good.ppfdt", scoring_only=scoring_only)
    try_mutants((tmp_path / "good.ppfdt").read_bytes(), name, rows, open_bytes)


@pytest.mark.filterwarnings("ignore:The variance of")
@pytest.mark.parametrize("name", MODELS)
def test_mutants_of_version_1(name, open_bytes):
    try_mutants((FIXTURES / f"v1/{name}.ppfdt").read_bytes(), MODELS[name][0], 1, open_bytes)


@pytest.mark.filterwarnings("ignore:A seed is|Values of column")
def test_mutants_of_a_model_of_counts(open_bytes, tmp_path):
    X, y = stream("categories_bst")
    noise = CountDPNoise(2, (-1, 1), classes=[0, 1, 2], categories={3: range(5)})
    first, second = (noise.perturb_counts(X[k::2], y[k::2], random_state=0) for k in (0, 1))
    data, errors = file_bytes(PPFDTClassifier(max_depth=1).fit(first), tmp_path), []
    for seed in range(MUTANTS):
        try:
            model = open_bytes(mutant(data, np.random.default_rng(seed)))
        except ValueError as error:
            errors.append(str(error))
            continue
        model.set_params(**model._learner.given, n_jobs=None)
        probabilities = model.predict_proba(probe(), perturbed=False)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
        with suppress(ValueError):  # a changed header may describe other counts
            model.partial_fit(second)
    assert 0 < len(errors) < MUTANTS
    assert all("bad.ppfdt' " in error for error in errors)


def try_mutants(data, name, rows, open_bytes):
    (X, y), errors = stream(name), []
    for seed in range(MUTANTS):
        bad = mutant(data, np.random.default_rng([seed, rows, *name.encode()]))
        try:
            model = open_bytes(bad)
        except ValueError as error:
            errors.append(str(error))
        else:
            exercise(model, X[4000:4700], y[4000:4700])
    assert 0 < len(errors) < MUTANTS  # both outcomes were tried
    assert all("bad.ppfdt' " in error for error in errors)
