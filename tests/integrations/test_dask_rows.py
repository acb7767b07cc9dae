"""`fit(..., split="rows")` on the synchronous scheduler. test_dask_cluster.py has the cluster."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import ppfdt
from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, SampledDPNoise
from ppfdt.datasets import make_waveform
from ppfdt.explain import decision_path, summary
from ppfdt.integrations.onnx import to_onnx

pytest.importorskip("distributed")
import dask
import dask.array as da
import dask.dataframe as dd

from ppfdt.integrations import _dask_shards
from ppfdt.integrations.dask import fit, predict_proba

pytestmark = pytest.mark.filterwarnings("ignore:A seed is for simulation")

NOISE = GaussianNoise(0.5)
SMALL = {"max_memory_mb": 0.5, "random_state": 0}  # a short warm-up
X, y = make_waveform(6000, random_state=0)
X = X[:, 4:16:3]
W = NOISE.perturb(X, random_state=0)


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="sync"):
        yield


def as_row_indexable(model, rows=W, labels=y, chunks=3000, lanes=2, **options):
    lazy = da.from_array(rows, chunks=(chunks, -1)), da.from_array(labels, chunks=(chunks,))
    return fit(model, *lazy, split="rows", n_lanes=lanes, **options)


def n_trees(model):
    return model._learner.members[0].read(lambda predictor: len(predictor.trees))


def test_the_model_scores_saves_explains_and_exports_but_learns_no_more(tmp_path):
    model = PPFDTClassifier(NOISE, **SMALL)
    parameters = model.get_params()
    as_row_indexable(model, chunks=250)  # more partitions than one task takes
    assert (model.get_params(), model.n_samples_seen_, n_trees(model)) == (parameters, len(y), 2)
    local = PPFDTClassifier(NOISE, **SMALL).fit(W, y)
    assert model.score(X, y) > local.score(X, y) - 0.01
    assert model.score(W, y, perturbed=True) > local.score(W, y, perturbed=True) - 0.01

    expected = model.predict_proba(X)
    model.save(tmp_path / "model")
    for twin in (ppfdt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert type(twin) is PPFDTClassifier
        np.testing.assert_array_equal(twin.predict_proba(X), expected)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    np.testing.assert_allclose(session.run(["probabilities"], {"X": X})[0], expected, atol=1e-4)
    assert "6,000" in str(summary(model))
    assert str(decision_path(model, X[0], tree=1))
    other = GaussianNoise(2.0)
    lazy = predict_proba(model, da.from_array(W, chunks=(4000, -1)), perturbed=other)
    np.testing.assert_allclose(lazy, model.predict_proba(W, perturbed=other), atol=1e-6)
    with pytest.raises(ValueError, match="cannot learn more"):
        model.partial_fit(W, y)


PRIVATE = GaussianNoise(0.5, label_epsilon=2, classes=[0, 1, 2])


@pytest.mark.parametrize(
    "model",
    [
        PPFDTForestClassifier(None, 3, **SMALL),
        PPFDTClassifier(NOISE, method="threshold", splitter="bst", **SMALL),
        PPFDTClassifier(GaussianNoise(1e-9), **SMALL),
        PPFDTClassifier(GaussianNoise([0.5, 0.5, 0.5, 0]), class_weight={0: 5}, **SMALL),
        PPFDTClassifier(NOISE, class_weight="balanced", **SMALL),
        PPFDTClassifier(PRIVATE, class_weight="balanced", **SMALL),
    ],
    ids=[
        "forest",
        "threshold",
        "negligible",
        "weights and a clean column",
        "balanced",
        "private labels",
    ],
)
def test_answers_are_near_those_of_one_machine(model):
    kept = (y > 0) | (np.arange(len(y)) % 4 == 0)  # so that balancing matters
    labels = PRIVATE.perturb_labels(y, random_state=0) if model.noise is PRIVATE else y
    local = type(model)(**model.get_params()).fit(W[kept], labels[kept])
    as_row_indexable(model, W[kept], labels[kept], chunks=1000)
    ours, theirs = (
        pickle.loads(pickle.dumps(estimator)).predict_proba(X) for estimator in (model, local)
    )
    tolerance = 0.08 if model.noise is PRIVATE else 0.03  # there, seeds alone move it by 0.07
    assert np.abs(ours.mean(axis=0) - theirs.mean(axis=0)).max() < tolerance
    assert model.score(X, y) > local.score(X, y) - 0.02
    assert n_trees(model) == 2 * getattr(model, "n_estimators", 1)


def test_sampled_counts_add_up_to_the_model_of_one_machine():
    noise = SampledDPNoise(4, (-3, 9), n_reported=1)
    rows = noise.perturb(X[:4096], random_state=0)  # which ends on a checkpoint
    local = PPFDTClassifier(noise, random_state=0).fit(rows, y[:4096])
    model = as_row_indexable(
        PPFDTClassifier(noise, random_state=0), rows, y[:4096], (3000, 96, 1000), 3
    )
    np.testing.assert_array_equal(model.predict_proba(X), local.predict_proba(X))


@pytest.mark.parametrize("noise", [None, GaussianNoise({"a": 0.5})], ids=["clean", "noisy"])
def test_categories_that_lanes_meet_in_different_orders(noise):
    towns = np.array(["u", "v", "w"])[y]
    rows = pd.DataFrame({"a": np.random.default_rng(0).normal(size=len(y)), "town": towns, "y": y})
    # Both lanes begin with the first town alone, and then meet the others in opposite orders.
    starts = [np.flatnonzero(y == label)[:5] for label in (0, 0, 1, 2)]
    parts = [rows.iloc[span] for span in (*starts, slice(3000), slice(3000, None))]
    lazy = dd.from_map(lambda part: parts[part], range(len(parts)), meta=rows[:0])
    model = fit(PPFDTClassifier(noise, **SMALL), lazy, "y", split="rows", n_lanes=2)
    assert model.predict_proba(rows)[np.arange(len(y)), y].min() > 0.9


def test_each_partition_is_read_once_and_lanes_may_be_empty_or_short():
    reads = []

    def read(block, block_id=None):
        reads.append(block_id[0])
        return block

    chunks = (0, 3, 0, 2997, 0, 0, 0, 3000)  # the lanes get 0, 3, 0 and 5,997 rows
    rows = da.from_array(W, chunks=(chunks, -1)).map_blocks(read, meta=W[:0])
    model = fit(PPFDTClassifier(NOISE, **SMALL), rows, da.from_array(y), split="rows", n_lanes=4)
    assert sorted(reads) == list(range(8))
    assert (model.n_samples_seen_, n_trees(model)) == (len(y), 1)
    assert model.score(X, y) > 0.7


def test_lanes_grow_fewer_trees_where_there_would_be_too_many(monkeypatch):
    monkeypatch.setattr(_dask_shards, "MAX_TREES", 7)
    for lanes, trees in [(3, 6), (12, 7)]:
        model = as_row_indexable(PPFDTForestClassifier(None, 4), X[:840], y[:840], 10, lanes)
        assert n_trees(model) == trees


def test_sorted_rows_are_warned_of_and_the_priors_still_cover_every_class():
    order = np.argsort(y, kind="stable")
    with pytest.warns(UserWarning, match="differ in their classes"):
        model = as_row_indexable(PPFDTClassifier(NOISE, **SMALL), W[order], y[order])
    assert model.score(X, y) > 0.7
    with pytest.warns(UserWarning, match="differ in column 4"):
        as_row_indexable(PPFDTClassifier(), np.column_stack([X, 1e9 + np.arange(len(y))]))


def test_a_task_leaves_its_shard_as_it_was():
    learner = PPFDTClassifier(NOISE, **SMALL).fit(W[:10], y[:10])._learner
    shard = _dask_shards.Shard(learner.given, learner.labels, 0, 1, 1).learnt((W, y), None)
    before, subgraph = pickle.dumps(shard), _dask_shards.Subgraph("part", {}, ("part",))
    for is_last in (False, True):
        _dask_shards.learn_partitions(shard, None, [subgraph], [[(W, y)]], is_last)
        assert pickle.dumps(shard) == before


def test_what_cannot_be_split_is_refused():
    rows, labels, model = da.from_array(W), da.from_array(y), PPFDTClassifier()
    parts = [pd.DataFrame({"a": values, "y": [0, 1]}) for values in ([1.0, 2.0], ["p", "q"])]
    with dask.config.set({"dataframe.convert-string": False}):
        mixed = dd.from_map(lambda part: parts[part], [0, 1], meta=parts[0], enforce_metadata=False)
    for message, call in [
        ("split must be", lambda: fit(model, rows, labels, split="columns")),
        ("adapt_to_drift follows", lambda: as_row_indexable(PPFDTClassifier(adapt_to_drift=True))),
        ("no rows", lambda: fit(model, rows[:0], labels[:0], classes=[0], split="rows")),
        ("not among the declared", lambda: as_row_indexable(model, classes=[0, 1])),
        ("categories in column 'a'", lambda: fit(model, mixed, "y", split="rows", n_lanes=2)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
