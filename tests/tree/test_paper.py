"""The exact splitter grows the trees that the paper's equations describe."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reference import PaperTree
from support import EAGER, NOISES, grower, nodes, outline, perturb, waveform, with_gaps

from ppfdt import GaussianNoise, PPFDTClassifier, UniformNoise

# Streams of a few values vary less than their declared noise.
pytestmark = pytest.mark.filterwarnings("ignore:The variance of")


@st.composite
def problems(draw):
    law = draw(st.sampled_from(list(NOISES)))
    widths = draw(st.lists(st.sampled_from([0.37, 0.0, 1.13, 0.011]), min_size=1, max_size=3))
    classes = draw(st.integers(2, 4))
    n = draw(st.sampled_from([150, 60, 330, 7]))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    X = random.normal(size=(n, len(widths)))
    y = np.digitize(X @ random.normal(size=len(widths)), np.linspace(-1, 1, classes + 1)[1:-1])
    y = np.where(random.random(n) < draw(st.sampled_from([0.1, 0, 1])), random.permutation(y), y)
    W = perturb(NOISES[law](widths), X)
    step = draw(st.sampled_from([0, 0.25, 1]))
    if step:  # equal values, and so equal gains
        W = np.round(W / step) * step
    W = with_gaps(W, draw(st.sampled_from([0, 0.15, 0, 0.9])))
    if draw(st.booleans()):  # a twin column ties with the first at every check
        W = np.column_stack([W, W[:, 0]])
        widths = [*widths, widths[0]]
    if draw(st.booleans()):
        order = np.argsort(W[:, 0], kind="stable")
        W = W[order]
        y = y[order]
    options = {
        "threshold": draw(st.sampled_from([0.3, 0.5, 0.1, 0.85])),
        "criterion": draw(st.sampled_from(["entropy", "gini"])),
        "delta": draw(st.sampled_from([0.3, 0.01, 0.9])),
        "tau": draw(st.sampled_from([0.31, 0.0, 0.12, 5.0])),
        "grace_period": draw(st.sampled_from([10, 3, 25, 140])),
    }
    return law, widths, classes, W.astype(draw(st.sampled_from(["f8", "f4"]))), y, options


def assert_matches(model, literal, W):
    assert outline(model) == literal.outline()
    for noisy in (False, True):
        assert model.predict(W, perturbed=noisy).tolist() == literal.predict(W, noisy)


@settings(
    max_examples=70,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(problems())
def test_same_tree_as_the_literal_equations(kernel, problem):
    law, widths, classes, W, y, options = problem
    model = PPFDTClassifier.paper(NOISES[law](widths), **options)
    model.partial_fit(W, y, classes=range(classes))
    literal = PaperTree(law, widths, classes, **options).fit(W, y)
    assert_matches(model, literal, np.vstack([W, with_gaps(W, 0.4, seed=1)]))


@pytest.mark.parametrize(("law", "threshold"), [("gaussian", 0.3), ("uniform", 0.5)])
def test_same_tree_on_a_longer_stream_with_the_automatic_threshold(law, threshold):
    # Leaves this large are scanned in several chunks and laid out again, past the warm-up.
    _, _, W, y = waveform(3000, law, snr=4.0)
    W = W[:, [6, 10]]
    widths = [0.9, 0.7]
    options = {"criterion": "entropy", "delta": 1e-7, "tau": 0.19, "grace_period": 200}
    model = PPFDTClassifier.paper(NOISES[law](widths), **options).fit(W, y)
    assert model.n_leaves_ > 2
    assert_matches(model, PaperTree(law, widths, 3, threshold=threshold, **options).fit(W, y), W)


@pytest.mark.parametrize("seed", range(8))
def test_same_tree_where_stretches_of_a_long_column_are_skipped(seed):
    random = np.random.default_rng(seed)
    classes = 2 + seed // 4
    widths = [0.0, 0.6, 0.3]
    X = random.normal(size=(2600, 3))
    # Waves give each column several peaks of gain, and near-equal weights a close runner-up.
    signal = (np.sin(3 * X) + 0.3 * X) @ random.uniform(0.8, 1.2, 3)
    y = np.digitize(signal, np.linspace(-1.5, 1.5, classes + 1)[1:-1])
    W = with_gaps(perturb(GaussianNoise(widths), X), 0.1 * (seed % 2))
    options = {"threshold": 0.3, "criterion": ["entropy", "gini"][seed // 2 % 2]}
    options |= {"delta": 0.6, "tau": 0.011, "grace_period": 1300}
    model = PPFDTClassifier.paper(GaussianNoise(widths), **options).fit(W, y)
    literal = PaperTree("gaussian", widths, classes, **options).fit(W, y)
    assert model.n_leaves_ > 1
    assert_matches(model, literal, W)
    gains = sorted(literal.best_cut(literal.root, j)[0] for j in range(3))
    arrays = nodes(model)
    assert [arrays["growth"]["runner_up"][0], arrays["history"]["gain"][0]] == pytest.approx(
        gains[1:], rel=1e-6
    )


def test_an_offset_that_passes_thousands_of_values_at_once():
    random = np.random.default_rng(0)
    W = np.append(random.normal(0, 1e-3, 1100), random.normal(0, 3, 200))[:, None]
    y = (W[:, 0] + random.normal(0, 0.3, len(W)) > 0.5).astype(int)
    options = {"threshold": 0.3, "criterion": "gini", "delta": 0.5, "tau": 9, "grace_period": 1300}
    model = PPFDTClassifier.paper(GaussianNoise(1.0), **options).fit(W, y)
    assert model.n_leaves_ == 2
    assert_matches(model, PaperTree("gaussian", [1.0], 2, **options).fit(W, y), W)


def test_the_preset_holds_the_published_parameters():
    published = {"method": "threshold", "splitter": "bst", "leaf_prediction": "majority"}
    published |= {"delta": 1e-7, "tau": 0.05, "grace_period": 200, "criterion": "entropy"}
    assert PPFDTClassifier.paper(UniformNoise(1.0)).get_params().items() >= published.items()


def test_a_noisy_value_exactly_at_the_shifted_cut_goes_right():
    noise = GaussianNoise(1.0)
    W = np.tile([[0.0], [5.0]], (10, 1))
    model = PPFDTClassifier.paper(noise, grace_period=20, **EAGER).fit(W, np.tile([0, 1], 10))
    edge = 0.0 + noise.quantile(1 - 0.3)
    assert model.predict([[np.nextafter(edge, 0)], [edge]], perturbed=True).tolist() == [0, 1]
    assert model.predict([[0.0], [1e-300]]).tolist() == [0, 1]


@pytest.mark.parametrize("order", ["rising", "falling", "zigzag", "shuffled", "equal"])
def test_the_search_tree_stays_balanced(order):
    n = 20_000
    random = np.random.default_rng(0)
    steps = np.arange(n)
    values = {
        "rising": steps,
        "falling": -steps,
        "zigzag": (n - steps) * (-1) ** steps,
        "shuffled": random.permutation(n),
        "equal": 0 * steps,
    }[order]
    model = PPFDTClassifier.paper(grace_period=10**9).partial_fit(values[:, None], steps % 2)
    distinct = len(set(values))
    search_trees = grower(model).splitter
    assert search_trees.export(1)[0].tolist() == [[[0, distinct]]]
    assert search_trees.depth() <= 1.4405 * np.log2(distinct + 2)  # the AVL bound


@pytest.mark.parametrize("levels", [3, 300, 30_000])
def test_the_search_trees_hold_the_counts_n_ijk(levels):
    random = np.random.default_rng(0)
    X = random.integers(levels, size=(3100, 2)).astype(float)
    y = random.integers(3, size=3100)
    X[::7, 1] = np.nan
    model = PPFDTClassifier.paper(tau=0).partial_fit(X, y, [0, 1, 2])
    assert len(nodes(model)["nodes"]) == 1
    sizes, values, counts = grower(model).splitter.export(1)
    expected_sizes = []
    expected_values = []
    expected_counts = []
    for column in X.T:
        for part in (slice(3000), slice(3000, None)):  # settled at the last check, and recent
            x = column[part]
            distinct = np.unique(x[~np.isnan(x)])
            expected_sizes.append(len(distinct))
            expected_values.extend(distinct)
            for rows in [*(x == value for value in distinct), np.isnan(x)]:
                expected_counts.append(np.bincount(y[part][rows], minlength=3))
    assert sizes.ravel().tolist() == expected_sizes
    np.testing.assert_array_equal(values, expected_values)
    np.testing.assert_array_equal(counts, expected_counts)
