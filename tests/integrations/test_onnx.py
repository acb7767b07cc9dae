"""Under onnxruntime an exported model gives our labels and our probabilities."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from ppfdt import (
    CountDPNoise,
    GaussianNoise,
    LocalDPNoise,
    PPFDTClassifier,
    PPFDTForestClassifier,
    SampledDPNoise,
    load,
)
from ppfdt.datasets import make_waveform
from ppfdt.integrations.onnx import _export, _graph, to_onnx
from ppfdt.noise._keystream import key_from_seed

pytestmark = pytest.mark.usefixtures("brief_fits")

EAGER = {"delta": 0.2, "tau": 0.3, "grace_period": 50, "random_state": 0}
PAPER = {"method": "threshold", "splitter": "bst", "leaf_prediction": "majority"}


def session_of(model):
    proto = to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def run(session, X):
    """Feed a table as the metadata says to."""
    facts, table = session.get_modelmeta().custom_metadata_map, pd.DataFrame(X)
    feeds = {}
    if "X" in facts:
        feeds["X"] = table[json.loads(facts["X"])].astype(float).to_numpy()
    if "text" in facts:
        text = table[json.loads(facts["text"])].astype(object)
        feeds["text"] = text.where(text.notna(), "").map(str).to_numpy(object)
    return session.run(["label", "probabilities"], feeds)


def assert_agrees(model, X):
    labels, probabilities = run(session_of(model), X)
    expected = model.predict_proba(X, perturbed=False)
    np.testing.assert_allclose(probabilities, expected, rtol=0, atol=1e-5)
    is_tied = (expected > expected.max(axis=1, keepdims=True) - 1e-6).sum(axis=1) > 1
    assert labels[~is_tied].tolist() == model.predict(X, perturbed=False)[~is_tied].tolist()


def predictor(model):
    return model._learner.read(lambda predictor: predictor)


def nodes(model, name="nodes"):
    trees = predictor(model).trees
    return np.concatenate([tree.node_arrays()[name][: tree.n_nodes] for tree in trees])


def nodes_below(tree, top):
    """List a node of one tree and all its descendants."""
    subtree = [top]
    for node in subtree:
        left = tree["left"][node]
        if left != node:
            subtree += [left, left + 1]
    return subtree


def perturb(noise, X, **options):
    return X if noise is None else noise._simulate(X, key_from_seed(0), **options)


def boxes(n, seed=0, missing=0.0):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n, 4))
    y = (np.digitize(X[:, 0], [-0.5, 0.2]) + (X[:, 1] > 0.4)) % 3
    X[random.random(X.shape) < missing] = np.nan
    return X, y


def awkward_rows():
    """Ordinary rows, rows with missing values, and rows far outside what was learnt."""
    X = boxes(300, 1)[0]
    far = [X[:50] * scale for scale in (3, 100, 1e6, 1e300)]
    return np.vstack([X, boxes(300, 2, missing=0.3)[0], np.full((1, 4), np.nan), *far])


def people(n, seed=0, towns=60):
    random = np.random.default_rng(seed)
    town, code = random.integers(0, towns, n), random.choice([-7, 0, 2.5, 1000], n)
    age, owner = random.normal(40, 10, n), random.random(n) < 0.5
    y = ((town % 3 == 0) ^ (code > 1)) + (age > 48) * 1 * owner
    table = pd.DataFrame(
        {"town": [f"tówn {t}" for t in town], "age": age, "code": code, "owner": owner}
    )
    for name in ("town", "age", "code"):
        table.loc[random.random(n) < 0.05, name] = None
    return table, y


@pytest.mark.parametrize("kind", [PPFDTClassifier, PPFDTForestClassifier])
@pytest.mark.parametrize(
    ("noise", "parameters"),
    [
        (None, {}),
        (None, {"leaf_prediction": "majority"}),
        (None, {"class_weight": {0: 5.0, 2: 0}}),
        (None, {"class_weight": "balanced", "leaf_prediction": "majority"}),
        (GaussianNoise(0.1), PAPER),
        (GaussianNoise(0.1), {"perturbed": True}),
        (GaussianNoise(0.1, bounds=(-0.3, 0.8)), {"class_weight": "balanced"}),
        (GaussianNoise([0.1, 0, 0.3, 0]), {"leaf_prediction": "majority"}),
    ],
)
def test_trees_and_forests(kind, noise, parameters):
    X, y = boxes(3000, missing=0.05)
    model = kind(noise, max_memory_mb=2, **EAGER | parameters)
    if kind is PPFDTForestClassifier:
        model.set_params(n_estimators=3)
    assert model.fit(perturb(noise, X), y).n_leaves_ > 3
    assert_agrees(model, awkward_rows())


def test_leaves_that_use_their_model_beside_leaves_that_do_not():
    model = PPFDTClassifier(**EAGER).fit(*boxes(3000))
    predictor(model).trees[0].arrays().nodes["uses_model"][::2] = False
    assert_agrees(model, awkward_rows())


@pytest.mark.parametrize("features", [21, 126])
def test_the_votes_of_the_mixtures(features):
    X, y = make_waveform(4000, random_state=0)
    X = np.tile(X, features // 21)
    X[:, 3] = np.nan  # never seen, so the mixture does not miss it
    noise = GaussianNoise(1.0)
    model = PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X[:3000]), y[:3000])
    weights = np.tile([[0.3, 0.4, 0.3], [0.6, 0, 0.4]], (2, 1, 1))  # so that every member is asked
    predictor(model).blend = predictor(model).blend._replace(
        weights=weights, sharpness=np.full(2, 1.3), doubt=np.array([0.8 * (features > 21)])
    )
    assert (predictor(model).priors.layout.blocks > 1) == (features > 21)
    X[::7, 3], X[::11, 5] = 1.0, np.nan
    assert_agrees(model, X[3000:])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (SampledDPNoise, {"class_weight": {0: 3.0}}),
        (SampledDPNoise, {"leaf_prediction": "majority"}),
        (LocalDPNoise, {"class_weight": "balanced"}),
    ],
)
def test_sampled_rows_and_private_labels(kind, options):
    X, y = boxes(4000, missing=0.05)
    X[:, 3] = np.random.default_rng(0).integers(0, 60, len(X))  # more than a histogram has bins
    noise = kind(9, (-1, 1), categories={3: list(range(60))}, label_epsilon=2, classes=[0, 1, 2])
    with pytest.warns(UserWarning, match="A seed"):
        y = noise.perturb_labels(y, random_state=0)
    model = PPFDTClassifier(noise, categorical_features=[3], random_state=0, **options)
    model.fit(perturb(noise, X, categorical_features=[3]), y)
    X[:33, 0], X[33:40, 1], X[40:50, 3] = np.linspace(-2, 2, 33), 1e30, 99  # each edge of a bin
    assert_agrees(model, X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("splitter", ["bst", "histogram"])
def test_values_at_and_beside_each_split_point(splitter, dtype):
    X, y = boxes(3000)
    model = PPFDTClassifier(splitter=splitter, leaf_prediction="majority", **EAGER)
    model.fit(X.astype(dtype), y)
    leaves_met = model.apply(X.astype(dtype))
    tree = nodes(model)
    splits = np.flatnonzero(tree["left"] != np.arange(len(tree)))
    assert len(splits) > 2
    at_cuts, above_cuts = [], []
    for split in splits:
        # The last value of this type that goes left. A cut may lie between two of float32.
        cut = tree["cuts"][split, 0]
        last_left = dtype(cut) if dtype(cut) <= cut else np.nextafter(dtype(cut), -dtype(np.inf))
        rows = X[np.isin(leaves_met, nodes_below(tree, split))][:40].astype(dtype)
        for probes, value in [(at_cuts, last_left), (above_cuts, np.nextafter(last_left, np.inf))]:
            probes.append(rows.copy())
            probes[-1][:, tree["feature"][split]] = value
        # Each split parts its two probes, so an export whose cut is off by one float gets caught.
        left = tree["left"][split]
        assert len(rows)
        assert np.isin(model.apply(at_cuts[-1]), nodes_below(tree, left)).all()
        assert np.isin(model.apply(above_cuts[-1]), nodes_below(tree, left + 1)).all()
    at_cuts, above_cuts = np.vstack(at_cuts), np.vstack(above_cuts)
    assert (model.predict(at_cuts) != model.predict(above_cuts)).any()
    assert_agrees(model, np.vstack([at_cuts, above_cuts]))


@pytest.mark.parametrize("noise", [None, GaussianNoise(0.3)])
@pytest.mark.parametrize(("origin", "step"), [(1.7e9, 1.0), (0.0, 1e-7)])
def test_timestamps_and_tiny_values_stay_apart(origin, step, noise):
    ticks = np.random.default_rng(0).integers(0, 6, (3000, 1))
    X, y = origin + step * ticks, ticks[:, 0] // 2 % 2
    noise = noise and GaussianNoise(0.3 * step)
    model = PPFDTClassifier(noise, **EAGER).fit(perturb(noise, X), y)
    assert (run(session_of(model), X)[0] == y).all()
    assert_agrees(model, X[:100])


@pytest.mark.parametrize("splitter", ["bst", "histogram"])
def test_a_split_between_missing_and_present(splitter):
    X = boxes(2000, missing=0.4)[0]
    model = PPFDTClassifier(splitter=splitter, leaf_prediction="majority", **EAGER)
    assert model.fit(X, np.isnan(X[:, 2])).score(X, np.isnan(X[:, 2])) == 1
    assert_agrees(model, awkward_rows())


@pytest.mark.parametrize("noise", [None, GaussianNoise({"age": 3.0})])
@pytest.mark.parametrize("parameters", [{}, PAPER])
def test_categories(noise, parameters):
    table, y = people(4000)
    model = PPFDTForestClassifier(noise, 2, categorical_features=["code"], **EAGER | parameters)
    model.fit(perturb(noise, table, categorical_features=["code"]), y)
    assert nodes(model)["categorical"].any()
    rows = people(600, 1, towns=70)[0]
    rows.loc[::9, "code"], rows.loc[::13, "code"] = 99, -0.0
    assert_agrees(model, rows)
    facts = session_of(model).get_modelmeta().custom_metadata_map
    assert {name: json.loads(value) for name, value in facts.items()} == {
        "X": ["age", "code", "owner"],
        "text": ["town"],
        "classes": [0, 1, 2],
    }


@pytest.mark.parametrize("missing", [[], [None]])
def test_only_text_under_randomised_response(missing):
    table, y = people(3000, towns=40)
    table = table[["town"]].fillna("tówn 1")
    towns = [*missing, *(f"tówn {t}" for t in range(40))]
    noise = LocalDPNoise(6, {}, categories={"town": towns})
    model = PPFDTClassifier(noise, **EAGER).fit(perturb(noise, table), y)
    assert predictor(model).mixture_votes
    assert_agrees(model, people(500, 1, towns=45)[0][["town"]])


def test_categories_that_a_double_cannot_hold_go_in_as_text():
    y = np.arange(2000) % 2
    table = pd.DataFrame({"id": 2**60 + y, "empty": pd.Series([None] * 2000, dtype="category")})
    model = PPFDTClassifier(categorical_features=["id"], **EAGER).fit(table, y)
    assert (run(session_of(model), table)[0] == y).all()
    assert_agrees(model, table[:10])


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (np.array(["a\0b", "naïve", "z"]), None),
        (np.array(["a", "b", "c"], object), None),
        (np.array([-5, 0, 100], np.int8), None),
        (np.array([1.0, 2.0, 4.0], np.float32), None),
        (np.array([False, True, True]), None),
        (np.array([b"a", b"b", "é".encode()]), ["a", "b", "é"]),
        (np.array([0, 1, 2**63], np.uint64), ["0", "1", str(2**63)]),
    ],
)
def test_labels_keep_their_type(classes, expected):
    X, y = boxes(1000)
    model = PPFDTClassifier(**EAGER).fit(X, classes[y])
    spelling = dict(zip(classes.tolist(), expected or classes.tolist(), strict=True))
    wanted = [spelling[label] for label in model.predict(X).tolist()]
    labels = run(session_of(model), X)[0].tolist()
    assert (labels, type(labels[0])) == (wanted, type(wanted[0]))


@pytest.mark.parametrize("noise", [None, GaussianNoise(0.1)])
@pytest.mark.parametrize("leaves", ["adaptive", "majority"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_single_leaf_with_a_class_not_yet_seen(noise, leaves, class_weight):
    X, y = boxes(53)
    model = PPFDTClassifier(noise, leaf_prediction=leaves, class_weight=class_weight, max_depth=0)
    model.set_params(random_state=0).partial_fit(perturb(noise, X), y, classes=[0, 1, 2, 3])
    assert_agrees(model, awkward_rows())


def test_a_single_class():
    assert_agrees(PPFDTClassifier().fit(boxes(50)[0], ["only"] * 50), awkward_rows())


def test_a_very_deep_tree():
    X = np.arange(24_000.0)[:, None]
    model = PPFDTClassifier(**PAPER, delta=0.5, tau=10, grace_period=4, shuffle=False)
    model.fit(X, np.arange(len(X)) // 2 % 2)
    assert nodes(model, "history")["depth"].max() > 5000
    assert_agrees(model, X[::47])


def test_any_number_of_rows(monkeypatch):
    monkeypatch.setattr(_export, "CHUNK_VALUES", 200)
    table, y = people(1500)
    noise = GaussianNoise({"age": 3.0, "code": 0})
    model = PPFDTClassifier(noise, **EAGER).fit(perturb(noise, table), y)
    session, expected = session_of(model), model.predict_proba(table)
    for n in [*range(40), 1009]:
        labels, probabilities = run(session, table[:n])
        assert labels.shape == (n,)
        np.testing.assert_allclose(probabilities, expected[:n], rtol=0, atol=1e-5)


def test_infinity_counts_as_the_largest_number():
    model = PPFDTClassifier(GaussianNoise(0.1), **EAGER).fit(*boxes(2000))
    X = np.where(np.eye(4), np.inf, 0.1) * [[1], [-1], [1], [-1]]
    probabilities = run(session_of(model), X)[1]
    np.testing.assert_allclose(
        probabilities, model.predict_proba(np.nan_to_num(X)), rtol=0, atol=1e-5
    )


@pytest.mark.parametrize("rows", [300, 5000])
def test_a_scoring_only_file_gives_the_same_export(rows, tmp_path):
    noise, (table, y) = GaussianNoise({"age": 3.0, "code": 0}), people(rows)
    model = PPFDTForestClassifier(noise, 2, max_memory_mb=1, **EAGER).fit(perturb(noise, table), y)
    model.save(tmp_path / "model.ppfdt", scoring_only=True)
    assert to_onnx(load(tmp_path / "model.ppfdt")) == to_onnx(model)


def test_refusals(monkeypatch):
    X, y = boxes(100)
    with pytest.raises(NotFittedError):
        to_onnx(PPFDTClassifier())
    with pytest.raises(TypeError, match="tree or forest, not str"):
        to_onnx("model.ppfdt")
    with pytest.raises(ValueError, match="UTF-8"):
        to_onnx(PPFDTClassifier().fit(X, np.array([b"a", b"b", b"\xff"])[y]))
    monkeypatch.setattr(_graph, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="2 GiB"):
        to_onnx(PPFDTClassifier().fit(X, y))


@pytest.mark.parametrize("leaves", ["adaptive", "majority"])
def test_a_long_sampled_list_with_none(leaves):
    random, listed = np.random.default_rng(0), [*map(str, range(90)), None]
    X = pd.DataFrame({"x": random.normal(size=6000), "c": random.choice(listed, 6000)})
    y = (X["x"] > 0.8) * 1 + (X["c"].fillna("9") > "7")
    noise = SampledDPNoise(5, {"x": (-3, 3)}, categories={"c": listed}, n_reported=1)
    model = PPFDTClassifier(noise, leaf_prediction=leaves).fit(perturb(noise, X), y)
    assert predictor(model).caution > 1
    assert_agrees(model, X)


@pytest.mark.filterwarnings("ignore:A seed is")
@pytest.mark.parametrize(("epsilon", "has_interaction"), [(4, True), (0.3, False)])
def test_a_model_of_counts(epsilon, has_interaction):
    random = np.random.default_rng(0)
    towns = [f"t{k}" for k in range(60)]
    X = pd.DataFrame({"town": random.choice(towns, 8000), "u": random.normal(size=8000)})
    X["v"] = X.u + random.normal(size=8000)
    y = (X.u > 0) ^ (X.v > 1) if has_interaction else X.u + random.logistic(size=8000) > 1
    X = X.mask(random.random(X.shape) < 0.05)
    noise = CountDPNoise(epsilon, (-3, 3), classes=[False, True], categories={"town": towns})
    model = PPFDTClassifier().fit(noise.perturb_counts(X, y, random_state=0))
    vote = model._fitted().read(lambda predictor: predictor.priors.histogram.vote)
    assert (vote.log_weights.shape[1] > 1) == has_interaction
    labels, probabilities = run(session_of(model), X)
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)
    assert (labels == model.predict(X)).all()
