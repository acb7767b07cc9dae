"""Rows per second beside the peers, as ratios within one run: ``make bench``.

Every job takes noisy Waveform rows at SNR 1 through its library's public API. A peer gets its input
ready-made, in the type that it computes in. The last test prints the tables and draws the chart.

A shared machine has slow spells that outlast a job, so jobs take turns and the best time counts.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, active_kernel
from ppfdt.datasets import make_waveform

ROWS, EXACT_ROWS, TEST_ROWS = 2_000_000, 100_000, 20_000
TURNS = 5
FOREST_ROWS = {"forest of 10": 1_000_000, "forest of 10, short stream": 30_000}
PICTURE = Path(__file__).parents[1] / "docs/img/throughput.png"
MODELS = {
    "majority leaves": {"method": "threshold", "leaf_prediction": "majority"},
    "adaptive leaves": {"method": "threshold"},
    "defaults": {},
    "defaults, two threads": {"n_jobs": 2},
    "defaults, adapting to drift": {"adapt_to_drift": True},
}
TARGETS = [  # a job, what it is compared with, and the least ratio, or 0 for none
    ("train: majority leaves", "train: mlpack, domingos", 10),
    ("train: adaptive leaves", "train: mlpack, domingos", 5),
    ("train: defaults", "train: mlpack, domingos", 1.5),
    ("train: paper", "train: mlpack, binary", 25),
    ("train: defaults, two threads", "train: defaults", 1.4),
    ("train: defaults, batches of 1,000", "train: defaults", 0.7),
    ("train: defaults, adapting to drift", "train: defaults", 0.7),
    ("train: forest of 10", "train: river's forest of 10", 20),
    ("train: forest of 10, short stream", "train: river's forest of 10, short stream", 0),
    ("score: majority leaves", "score: scikit-learn, size of majority leaves", 5),
    ("score: defaults", "score: scikit-learn, size of defaults", 2.5),
    ("score: defaults, two threads", "score: defaults", 1.6),
]


@dataclass
class Result:
    rows: int
    rate: float
    accuracy: float | None
    leaves: int | None


RESULTS: dict[str, Result] = {}


@pytest.fixture(autouse=True)
def one_thread_for_libraries(benchmark):
    if benchmark.disabled:
        pytest.skip("timing is off")
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module", params=range(TURNS))
def turn(request):
    return request.param


in_turns = pytest.mark.usefixtures("turn")


@cache
def stream():
    X, y = make_waveform(ROWS, random_state=0)
    noise = GaussianNoise.from_snr(X, snr=1.0)
    return noise, noise.perturb(X, random_state=0).astype(np.float32), y


@cache
def originals():
    X, y = make_waveform(ROWS, random_state=1)
    return X.astype(np.float32), y


def train(name):
    noise, W, y = stream()
    return PPFDTClassifier(noise, random_state=0, **MODELS[name]).fit(W, y)


trained = cache(train)


def record(benchmark, job, rows, predict=None, leaves=None, seconds="min"):
    """Keep a job's rate, and the accuracy of its model on original rows."""
    X, y = (array[:TEST_ROWS] for array in originals())
    accuracy = predict and 100 * float(np.mean(np.ravel(predict(X)) == y))
    result = Result(rows, rows / benchmark.stats[seconds], accuracy, leaves)
    benchmark.extra_info.update(vars(result))
    if job not in RESULTS or result.rate > RESULTS[job].rate:
        RESULTS[job] = result
    assert accuracy is None or accuracy > 40, "a model that has learnt nothing proves no speed"


def as_dicts(X):
    return [dict(enumerate(row)) for row in X.tolist()]


def time_river(benchmark, job, model, rows, leaves):
    """Time `learn_one` over a stream in parts, since all of its dictionaries would not fit."""
    _, W, y = stream()
    parts = iter(np.split(np.arange(rows), 20))

    def prepare():
        part = next(parts)
        return (as_dicts(W[part]), y[part].tolist()), {}

    def learn(dicts, labels):
        for x, label in zip(dicts, labels, strict=True):
            model.learn_one(x, label)

    def predict(X):
        return [model.predict_one(x) for x in as_dicts(X)]

    benchmark.pedantic(learn, setup=prepare, rounds=20)
    record(benchmark, job, rows, predict, leaves(), "total")


@pytest.mark.parametrize(("strategy", "rows"), [("binary", EXACT_ROWS), ("domingos", ROWS)])
@in_turns
def test_train_mlpack(benchmark, strategy, rows):
    mlpack = pytest.importorskip("mlpack")
    _, W, y = stream()
    W, y = W[:rows].astype(np.float64), y[:rows].astype(np.uint64)
    options = {"info_gain": True, "confidence": 1 - 1e-7, "min_samples": 200}

    def fit():
        return mlpack.hoeffding_tree(
            training=W, labels=y, numeric_split_strategy=strategy, **options
        )["output_model"]

    def predict(X):
        return mlpack.hoeffding_tree(input_model=model, test=X.astype(np.float64))["predictions"]

    model = benchmark.pedantic(fit, rounds=2 if strategy == "domingos" else 1)
    # In its saved form, a leaf has the largest size_t for a split dimension.
    leaves = model._get_cpp_params().count(f'"splitDimension": {2**64 - 1}'.encode())
    record(benchmark, f"train: mlpack, {strategy}", rows, predict, leaves)


@pytest.mark.parametrize("name", MODELS)
@in_turns
def test_train(benchmark, name):
    model = benchmark.pedantic(train, (name,), rounds=3)
    record(benchmark, f"train: {name}", ROWS, model.predict, model.n_leaves_)
    if "threads" in name:
        X = originals()[0][:TEST_ROWS]
        assert np.array_equal(model.predict_proba(X), trained("defaults").predict_proba(X))


@in_turns
def test_train_in_batches(benchmark):
    noise, W, y = stream()

    def fit():
        model = PPFDTClassifier(noise, random_state=0)
        for at in range(0, ROWS, 1000):
            model.partial_fit(W[at : at + 1000], y[at : at + 1000], classes=[0, 1, 2])
        return model

    model = benchmark.pedantic(fit, rounds=3)
    record(benchmark, "train: defaults, batches of 1,000", ROWS, model.predict, model.n_leaves_)


@in_turns
def test_train_paper(benchmark):
    noise, W, y = stream()
    model = PPFDTClassifier.paper(noise)
    benchmark.pedantic(model.fit, (W[:EXACT_ROWS], y[:EXACT_ROWS]), rounds=3)
    record(benchmark, "train: paper", EXACT_ROWS, model.predict, model.n_leaves_)


def test_train_river(benchmark):
    model = pytest.importorskip("river.tree").HoeffdingTreeClassifier()
    time_river(benchmark, "train: river", model, ROWS, lambda: model.n_leaves)


@pytest.mark.parametrize(("name", "rows"), FOREST_ROWS.items())
def test_train_forest(benchmark, name, rows):
    noise, W, y = stream()
    model = PPFDTForestClassifier(noise, 10, random_state=0)
    benchmark.pedantic(model.fit, (W[:rows], y[:rows]), rounds=3)
    record(benchmark, f"train: {name}", rows, model.predict, model.n_leaves_)


@pytest.mark.parametrize(("name", "rows"), FOREST_ROWS.items())
def test_train_river_forest(benchmark, name, rows):
    model = pytest.importorskip("river.forest").ARFClassifier(n_models=10, seed=0)
    job = f"train: river's {name}"
    time_river(benchmark, job, model, rows, lambda: sum(tree.n_leaves for tree in model))


@cache
def scikit_learn_tree(leaves):
    _, W, y = stream()
    model = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0)
    return model.fit(W[:200_000], y[:200_000])


@pytest.mark.parametrize("name", ["majority leaves", "defaults"])
@in_turns
def test_score_scikit_learn(benchmark, name):
    model = scikit_learn_tree(trained(name).n_leaves_)
    benchmark.pedantic(model.predict, (originals()[0],), rounds=15, warmup_rounds=1)
    job = f"score: scikit-learn, size of {name}"
    record(benchmark, job, ROWS, model.predict, int(model.get_n_leaves()))


@pytest.mark.parametrize("name", ["majority leaves", "defaults", "defaults, two threads"])
@in_turns
def test_score(benchmark, name):
    model = trained(name)
    benchmark.pedantic(model.predict, (originals()[0],), rounds=15, warmup_rounds=1)
    record(benchmark, f"score: {name}", ROWS, model.predict, model.n_leaves_)


@in_turns
def test_score_after_a_shorter_stream(benchmark):
    noise, W, y = stream()
    model = PPFDTClassifier(noise, random_state=0).fit(W[:200_000], y[:200_000])
    benchmark.pedantic(model.predict, (originals()[0],), rounds=5)
    record(benchmark, "score: defaults, after 200,000 rows", ROWS, model.predict, model.n_leaves_)


@in_turns
def test_score_noisy_rows(benchmark):
    model = trained("defaults")
    benchmark.pedantic(model.predict, (stream()[1],), {"perturbed": True}, rounds=5)
    record(benchmark, "score: defaults, noisy rows", ROWS, leaves=model.n_leaves_)


@in_turns
def test_read(benchmark):
    benchmark.pedantic(originals()[0].max, rounds=15)
    record(benchmark, "the limit: reading the array", ROWS)


def in_order():
    return sorted(RESULTS.items(), key=lambda item: not item[0].startswith("train"))


def tables():
    yield f"Kernels: {active_kernel()}\n"
    yield "| job | rows | rows/s | accuracy | leaves |\n|---|--:|--:|--:|--:|"
    for job, r in in_order():
        rate = f"{float(f'{r.rate:.3g}'):,.0f}"
        accuracy, leaves = r.accuracy and f"{r.accuracy:.1f}", r.leaves and f"{r.leaves:,}"
        yield f"| {job} | {r.rows:,} | {rate} | {accuracy or ''} | {leaves or ''} |"
    yield "\n| job | against | ratio |\n|---|---|--:|"
    for job, peer, ratio, _ in ratios():
        yield f"| {job} | {peer.split(': ')[1]} | {ratio:.3g} |"


def ratios():
    for job, peer, least in TARGETS:
        if job in RESULTS and peer in RESULTS:
            yield job, peer, RESULTS[job].rate / RESULTS[peer].rate, least


def draw():
    figure = Figure(figsize=(8, 6), layout="constrained")
    axes = figure.subplots()
    for job, result in reversed(in_order()):
        ours = not any(peer in job for peer in ("mlpack", "river", "scikit", "limit"))
        bars = axes.barh(job, result.rate, color="C0" if ours else "0.65")
        axes.bar_label(bars, [f"{float(f'{result.rate:.2g}'):,.0f}"], padding=3, fontsize=8)
    axes.set(xscale="log", xlabel="rows per second (ppfdt in blue)", xlim=(100, 5e9))
    axes.margins(y=0.01)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE, dpi=90)


def test_report(benchmark, capsys):
    lines = benchmark.pedantic(lambda: list(tables()))  # so that --benchmark-only keeps this test
    with capsys.disabled():
        print("", *lines, sep="\n")
    if len(list(ratios())) == len(TARGETS):
        draw()
    assert not [(job, ratio) for job, _, ratio, least in ratios() if ratio < least]
