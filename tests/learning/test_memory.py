"""The memory cap, failed allocations, and streams longer than 2^31 rows."""

import gc
import os
import pickle
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone
from support import (
    EAGER,
    assert_probabilities,
    assert_whole,
    checkerboard,
    engine,
    feed,
    grower,
    nodes,
    outline,
    perturb,
    unseen,
    waveform,
)

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, _core

MB = 2**20
NOISE = waveform(3000).noise
GREEDY = {"delta": 0.5, "tau": 1.0, "random_state": 0}
MODELS = {
    "default": PPFDTClassifier(NOISE, **GREEDY),
    "threshold": PPFDTClassifier(NOISE, method="threshold", **EAGER),
    "drift": PPFDTClassifier(NOISE, adapt_to_drift=True, **GREEDY),
    "exact": PPFDTClassifier.paper(NOISE, threshold=0.5, tau=0.2),
    "forest": PPFDTForestClassifier(NOISE, 3, **GREEDY),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_cap_holds_and_learning_goes_on(name):
    _, _, W, y = waveform(60_000)
    test = unseen()
    sizes = []

    def measure(model):
        sizes.append(model.memory_bytes_)
        return model

    model = feed(clone(MODELS[name]).set_params(max_memory_mb=1), W, y, [900, 4100], measure)
    assert MB / 2 < max(sizes) <= MB
    assert grower(model).n_counting < (grower(model).tree.n_nodes + 1) // 2
    assert_whole(model)
    assert model.score(test.X, test.y) > (0.8 if model.leaf_prediction == "adaptive" else 0.62)


@pytest.mark.parametrize("name", ["default", "threshold", "drift", "forest"])
@pytest.mark.parametrize("cap", [1, 1024])
def test_the_reported_size_is_what_the_allocator_sees(name, cap):
    _, _, W, y = waveform(20_000)
    model = clone(MODELS[name]).set_params(max_memory_mb=cap)
    tracemalloc.start()
    model.fit(W, y).predict(W[:10])
    model.predict(W[:10], perturbed=True)
    reported = model.memory_bytes_
    held = tracemalloc.get_traced_memory()[0]
    del model
    gc.collect()
    held -= tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    objects = 150_000  # Python's own, and scratch space
    assert 0.9 * reported < held < min(3 * reported, cap * MB) + objects  # arrays have spare room


@pytest.mark.parametrize("splitter", ["histogram", "bst"])
def test_the_reported_size_is_the_sum_of_the_arrays_in_use(splitter):
    model = PPFDTClassifier(splitter=splitter, **GREEDY).fit(*checkerboard(20_000))
    tree_grower = grower(model)
    arrays = [array[: tree_grower.n_slots] for array in tree_grower.slot_arrays().values()]
    arrays += [*nodes(model).values(), *tree_grower.stream_arrays().values()]
    expected = sum(array.nbytes for array in arrays)
    if splitter == "bst":
        sizes, values, counts = tree_grower.splitter.export(tree_grower.n_slots)
        links = 16 * sizes[..., 1].sum()
        headers = 80 * sizes[..., 0].size
        expected += values.nbytes + counts.nbytes + links + headers
    assert 0 <= model.memory_bytes_ - expected < 16_000  # scratch space


def test_the_paper_s_tree_is_exact_below_the_cap():
    noise, _, W, y = waveform(20_000)
    sizes = []

    def measure(model):
        sizes.append(model.memory_bytes_)
        return model

    free = feed(PPFDTClassifier.paper(noise, tau=0.1, max_memory_mb=None), W, y, [199], measure)
    capped = clone(free).set_params(max_memory_mb=1.15 * max(sizes) / MB).fit(W, y)
    assert free.n_leaves_ > 3
    assert outline(capped) == outline(free)


@pytest.mark.parametrize("splitter", ["histogram", "bst"])
def test_a_leaf_gets_its_counters_back_when_rows_come_its_way(splitter):
    random = np.random.default_rng(0)
    X = random.random((20_000, 2))
    y = (X[:, 0] * 8).astype(int) % 4
    model = PPFDTClassifier(splitter=splitter, max_memory_mb=0.08, **EAGER).fit(X, y)

    # Send every further row to a leaf without counters, with a concept that it has to split for.
    idle = np.flatnonzero(nodes(model)["growth"]["slot"][model.apply(X)] < 0)
    rows = np.column_stack([np.full(60_000, X[idle[0], 0]), random.random(60_000)])
    labels = (rows[:, 1] > 0.5).astype(int)
    assert model.partial_fit(rows, labels).score(rows, labels) > 0.95
    assert model.memory_bytes_ <= 0.08 * MB


@pytest.mark.parametrize("name", MODELS)
def test_too_small_a_cap_is_refused_with_the_size_needed(name):
    _, _, W, y = waveform(3000)
    model = clone(MODELS[name]).set_params(max_memory_mb=0.01)
    with pytest.raises(ValueError, match="too small for 21 features") as refusal:
        model.fit(W, y)
    needed = float(re.search(r"at least ([\d.]+) MB", str(refusal.value))[1])
    assert model.set_params(max_memory_mb=needed).fit(W, y).memory_bytes_ <= needed * MB
    with pytest.raises(ValueError, match="too small"):
        model.set_params(max_memory_mb=0.9 * needed - 0.01).fit(W, y)


@pytest.mark.parametrize("name", ["default", "threshold", "exact", "forest"])
def test_a_failed_array_allocation_leaves_a_usable_model(name, monkeypatch):
    _, _, W, y = waveform(60_000)
    resized = _core.resized

    def fail_after(calls):
        allowed = iter(range(calls))

        def allocate(*arguments):
            if next(allowed, None) is None:
                raise MemoryError
            return resized(*arguments)

        return allocate

    for calls in (0, 3, 9):
        model = clone(MODELS[name]).set_params(max_memory_mb=64).fit(W[:500], y[:500])
        with monkeypatch.context() as patch:
            patch.setattr(_core, "resized", fail_after(calls))
            with pytest.raises(MemoryError):
                model.partial_fit(W, y)
        assert_whole(model)
        assert_probabilities(model.predict_proba(W[:100]))
    model = pickle.loads(pickle.dumps(model))
    assert model.partial_fit(W[:5000], y[:5000]).score(unseen().X, unseen().y) > 0.62


OUT_OF_MEMORY = """
import resource
import numpy as np
from ppfdt import PPFDTClassifier

X, y = np.random.default_rng(0).normal(size=(40_000, 20)), np.arange(40_000) % 50
model = PPFDTClassifier.paper(max_memory_mb=None, grace_period=10**6)
model.partial_fit(X[:2000], y[:2000], classes=range(50))
limits = resource.getrlimit(resource.RLIMIT_AS)
with open("/proc/self/statm") as status:
    used = int(status.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 30 * 2**20, limits[1]))
try:
    model.partial_fit(X[2000:], y[2000:])
except MemoryError:
    resource.setrlimit(resource.RLIMIT_AS, limits)
    seen = model.n_samples_seen_
    model.partial_fit(X[seen : seen + 500], y[seen : seen + 500])
    whole = PPFDTClassifier(**model.get_params())
    whole.partial_fit(X[: seen + 500], y[: seen + 500], classes=range(50))
    assert whole.memory_bytes_ == model.memory_bytes_
    assert (whole.predict_proba(X[:5]) == model.predict_proba(X[:5])).all()
    print("recovered")
"""


@pytest.mark.skipif(
    sys.platform != "linux" or os.environ.get("PPFDT_BUILD") == "asan",
    reason="needs an allocator that a limit on the address space stops",
)
def test_search_trees_that_run_out_of_memory_resume_exactly():
    assert (
        subprocess.check_output([sys.executable, "-c", OUT_OF_MEMORY], text=True) == "recovered\n"
    )


def age(model, factor):
    """Make a model look as if each of its rows had come `factor` times."""
    tree_grower = grower(model)
    arrays = nodes(model)
    tree_grower.tree.clock *= factor
    engine(model).position *= factor
    arrays["counts"] *= factor
    tree_grower.stream_arrays()["class_totals"] *= factor
    arrays["history"]["since"] *= factor
    arrays["growth"]["opened"] *= factor
    prior = getattr(engine(model).source, "priors", None)
    if prior:
        prior.class_rows = prior.class_rows * factor
        prior.fitted_rows = prior.fitted_rows * factor
        prior.summed = engine(model).position


@pytest.mark.parametrize("name", ["default", "threshold", "drift", "exact"])
@pytest.mark.parametrize("bits", [31, 32])
def test_a_stream_passes_2_to_the_31_rows(name, bits):
    _, _, W, y = waveform(60_000)
    test = unseen()
    model = clone(MODELS[name]).set_params(max_memory_mb=8).fit(W[:16_384], y[:16_384])
    before = model.score(test.X, test.y)
    age(model, 2 ** (bits - 14) - 1)
    model = pickle.loads(pickle.dumps(model.partial_fit(W[16_384:40_000], y[16_384:40_000])))
    assert model.n_samples_seen_ == 2**bits + 40_000 - 2 * 16_384
    assert model.score(test.X, test.y) > before - 0.02
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert all(event.position > 2**30 for event in model.drift_events_)
    assert_whole(model)


def test_a_histogram_is_halved_before_its_counters_overflow(kernel):
    X = np.tile([[0.0], [1.0]], (1024, 1))
    y = np.tile([0, 1], 1024)
    model = PPFDTClassifier(grace_period=2**31 + 1024, **EAGER).partial_fit(X, y)
    counts = grower(model).slot_arrays()["bin_counts"]
    counts *= 3 * 2**19  # what a leaf of twice 2^30 rows holds, having been halved once, and more
    nodes(model)["growth"]["rows"] = 2**31 - 1024
    assert model.partial_fit(X, y).n_leaves_ == 2
    np.testing.assert_allclose(nodes(model)["counts"][1:], np.eye(2) * 3 * 2**28, rtol=1e-4)
    assert nodes(model)["history"]["gain"][0] == pytest.approx(1)


def test_a_small_cap_with_wide_rows_and_many_classes():
    random = np.random.default_rng(0)
    noise = GaussianNoise(0.5)
    y = random.integers(10, size=6000)
    X = random.normal(size=(10, 60))[y] + random.normal(size=(len(y), 60))
    model = PPFDTClassifier(noise, max_memory_mb=1).fit(perturb(noise, X), y)
    assert model.memory_bytes_ <= MB
    assert model.score(X, y) > 0.95


def test_the_cap_covers_the_scratch_space_of_many_classes_in_a_forest():
    X = np.random.default_rng(0).normal(size=(10, 2))
    classes = np.arange(1000)
    model = PPFDTForestClassifier(None, 20, max_memory_mb=32)
    tracemalloc.start()
    model.partial_fit(X, classes[:10], classes).predict(X)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 32 * MB
