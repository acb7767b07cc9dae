"""Learning from noisy counts."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import ppfdt
from ppfdt import CountDPNoise, GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, explain
from ppfdt._model_file import to_bytes
from ppfdt._priors.counted.beliefs import beliefs_about
from ppfdt._priors.counted.fit import CountsMisfit, information_on
from ppfdt._priors.counted.kernels import compare_pairs
from ppfdt._priors.counted.model import indicators, log_likelihoods
from ppfdt.evaluation import prequential

pytestmark = pytest.mark.filterwarnings("ignore:A seed is")

BOUNDS = {"u": (-2.5, 2.5), "v": (-2.5, 2.5)}
LISTS = {"job": ["vet", "cook", "spy"], "pet": [None, "cat"]}


@cache
def people(n=20_000, seed=0):
    """Give rows, labels and the true chances. A gap in v, and a missing pet, tell of the class."""
    random = np.random.default_rng(seed)
    u, v = random.normal(size=(2, n))
    job = random.choice(LISTS["job"], n)
    pet = random.choice(np.array(LISTS["pet"]), n)
    v[random.random(n) < 0.2] = np.nan
    odds = 1.5 * u * np.where(job == "spy", -1, 1) + np.nan_to_num(v, nan=2) - (pet == "cat") - 0.5
    chances = 1 / (1 + np.exp(-odds))
    X = pd.DataFrame({"job": job, "u": u, "pet": pet, "v": v})
    return X, np.where(random.random(n) < chances, "yes", "no"), chances


def counts_of(X, y, epsilon=1.0, **changes):
    given = {"bounds": BOUNDS, "classes": ["no", "yes"], "categories": LISTS} | changes
    return CountDPNoise(epsilon, **given).perturb_counts(X, y, random_state=0)


@cache
def counts():
    return counts_of(*people()[:2])


@cache
def model():
    return PPFDTClassifier().fit(counts())


def error_of(fitted):
    X, _, chances = people(3000, 1)
    return np.abs(fitted.predict_proba(X)[:, 1] - chances).mean()


def on_numbers(X, y, epsilon=1.0, seed=0):
    """Learn two thirds, and give the answers for the rest."""
    cut = 2 * len(y) // 3
    noise = CountDPNoise(epsilon, (-2.5, 2.5), classes=np.unique(y).tolist())
    fitted = PPFDTClassifier().partial_fit(
        noise.perturb_counts(X[:cut], y[:cut], random_state=seed)
    )
    return fitted, y[cut:], fitted.predict_proba(X[cut:])


def totals_of(*releases):
    return PPFDTClassifier().partial_fit(releases)._fitted().engine.source.totals


@pytest.mark.usefixtures("kernel")
def test_pairs_are_compared_as_by_numpy():
    random = np.random.default_rng(0)
    offsets = np.array([0, 17, 19, 275])
    pairs = np.array([[0, 1], [0, 2], [1, 2]], np.int32)
    shares = random.random((3, 275, 8), np.float32)
    sizes = random.random((3, 8), np.float32)
    observed, precisions, expected = random.random((3, 3, 275 + 34 + 19 * 256), np.float32)
    loss, pulls = compare_pairs(shares, sizes, offsets, pairs, observed, precisions, expected)
    slow_loss = 0
    slow_pulls = np.zeros(shares.shape)
    start = 275
    for j, k in pairs:
        a = slice(*offsets[j : j + 2])
        b = slice(*offsets[k : k + 2])
        table = np.einsum("kc,kac,kbc->kab", sizes, shares[:, a], shares[:, b], dtype=float)
        cells = slice(start, start + table[0].size)
        start = cells.stop
        np.testing.assert_allclose(expected[:, cells], table.reshape(3, -1), rtol=1e-5)
        residuals = table - observed[:, cells].reshape(table.shape)
        slopes = residuals * precisions[:, cells].reshape(table.shape)
        slow_loss += (slopes * residuals).sum() / 2
        slow_pulls[:, a] += slopes @ shares[:, b]
        slow_pulls[:, b] += slopes.mT @ shares[:, a]
    assert loss == pytest.approx(slow_loss, rel=1e-5)
    np.testing.assert_allclose(pulls, slow_pulls, rtol=1e-4, atol=1e-4)


def test_the_gradient_is_that_of_the_misfit():
    tables = totals_of(counts()).tables
    random = np.random.default_rng(0)
    beliefs = beliefs_about(tables, np.array([False, True, False, True]))
    posterior = CountsMisfit(tables, tables.cells, beliefs)
    shapes = information_on(tables, beliefs)
    posterior.precisions[:] = 1e-5
    point = 0.2 * random.normal(size=len(shapes.flat()))
    gradient = posterior.misfit(shapes.like(np.float32(point)))[1]
    for name, part in gradient._asdict().items():
        direction = shapes.like(0 * point)._replace(**{name: part / np.linalg.norm(part)}).flat()
        up, down = (
            posterior.misfit(shapes.like(np.float32(point + h * direction)))[0]
            for h in (0.01, -0.01)
        )
        assert (up - down) / 0.02 == pytest.approx(np.linalg.norm(part), rel=0.01), name


@pytest.mark.usefixtures("kernel")
def test_scoring_is_the_sum_of_the_two_models():
    X = people(3000, 1)[0]
    predictor = model()._fitted().read(lambda predictor: predictor)
    counted = predictor.priors.histogram.model
    bin_offsets = totals_of(counts()).tables.index
    assert counted.mixture_weight > 0.5
    numbers = [np.floor((X[name].clip(-2.5, 2.49) + 2.5) * 3.2 + 1e-4).fillna(16) for name in "uv"]
    bins = [X.job.map(LISTS["job"].index), numbers[0], X.pet == "cat", numbers[1]]
    rows = indicators(np.column_stack(bins).astype(int), bin_offsets)
    logs = (
        rows @ counted.additive.effects + counted.additive.intercepts + predictor.blend.log_priors
    )
    logs += counted.mixture_weight * log_likelihoods(counted, rows)
    assert counted.caution == 1
    expected = 1 / (1 + np.exp(logs[:, 0] - logs[:, 1]))
    np.testing.assert_allclose(model().predict_proba(X)[:, 1], expected, atol=1e-4)


def test_it_learns_numbers_categories_gaps_and_an_interaction():
    assert error_of(model()) < 0.07  # the base rate is off by 0.26
    assert model().n_samples_seen_ == pytest.approx(20_000, abs=200)
    assert model().feature_names_in_.tolist() == ["job", "u", "pet", "v"]
    assert model().classes_.tolist() == ["no", "yes"]


def test_a_gap_says_nothing_where_the_counts_have_none():
    X = np.random.default_rng(0).normal(size=(30_000, 2))
    X[:, 1] = X[:, 1] ** 2 - 2.5  # skewed, so that the middle of the bounds is not typical
    y = X[:, 0] + X[:, 1] / 2 + np.random.default_rng(1).logistic(size=30_000) > -1
    fitted = on_numbers(X, y)[0]
    answers = fitted.predict_proba(np.column_stack([X[:, 0], np.full(30_000, np.nan)]))
    assert answers[:, 1].mean() == pytest.approx(y.mean(), abs=0.06)


def test_a_class_that_only_a_pair_shows():
    X = np.random.default_rng(0).normal(size=(15_000, 4))
    fitted, y, answers = on_numbers(X, X[:, 0] * X[:, 1] > 0)
    assert roc_auc_score(y, answers[:, 1]) > 0.98
    assert not explain.summary(fitted).too_short


def test_copies_of_a_column_do_not_make_it_overconfident():
    """The best log loss is 0.50, and the base rate's is 0.69."""
    random = np.random.default_rng(0)
    signal = random.normal(size=(30_000, 1))
    X = signal + 0.05 * random.normal(size=(30_000, 10))
    _, y, answers = on_numbers(X, signal[:, 0] + random.normal(size=30_000) > 0)
    assert log_loss(y, answers) < 0.55
    assert roc_auc_score(y, answers[:, 1]) > 0.81


def test_many_correlated_columns_with_a_weak_signal():
    """The best AUC is 0.707."""
    random = np.random.default_rng(0)
    signal = random.normal(size=(30_000, 1))
    X = signal + 0.3 * random.normal(size=(30_000, 24))
    _, y, answers = on_numbers(X / 1.6, signal[:, 0] + 2 * random.normal(size=30_000) > 0, 8)
    assert roc_auc_score(y, answers[:, 1]) > 0.685


@pytest.mark.parametrize(("n", "epsilon"), [(6000, 1), (1500, 50), (30_000, 0.1)])
def test_labels_that_say_nothing_give_the_base_rate(n, epsilon):
    random = np.random.default_rng(n)
    fitted, y, answers = on_numbers(random.normal(size=(n, 4)), random.random(n) < 0.3, epsilon)
    assert log_loss(y, answers) < log_loss(y, np.full(len(y), y.mean())) + 0.005
    assert "The counts say too little" in str(explain.summary(fitted))


@pytest.mark.parametrize("n", [0, 1, 40])
def test_too_few_rows_say_so(n):
    X, y, _ = people()
    with pytest.warns(UserWarning, match="The counts say too little"):
        fitted = PPFDTClassifier().fit(counts_of(X[:n], y[:n], 0.05))
    answers = fitted.predict_proba(X[:500])
    assert np.ptp(answers, axis=0).max() < 0.02
    assert 0.2 < answers.min() < 0.5


def test_one_column_and_a_class_with_no_row():
    X = np.random.default_rng(0).normal(size=(5000, 1))
    noise = CountDPNoise(1, (-2, 2), classes=["a", "b", "c"])
    y = np.where(X[:, 0] > 0, "a", "c")
    fitted = PPFDTClassifier(noise).fit(noise.perturb_counts(X, y, random_state=0))
    assert fitted.score(X, y) > 0.99
    assert fitted.predict_proba(X)[:, 1].mean() < 0.02


def test_owners_add_up_whatever_the_order_of_their_columns_and_lists():
    X, y, _ = people()
    parts = (
        counts_of(X[:5000], y[:5000], 1e6),
        counts_of(
            X[5000:][X.columns[::-1]],
            y[5000:],
            1e6,
            categories={"job": ["spy", "vet", "cook"], "pet": ["cat", None]},
        ),
    )
    whole = totals_of(counts_of(X, y, 1e6))
    np.testing.assert_array_equal(
        sum(group.cells for group in totals_of(*parts).groups), whole.groups[0].cells
    )
    np.testing.assert_allclose(totals_of(*parts).tables.cells, whole.tables.cells, rtol=1e-3)


def test_a_far_noisier_owner_does_not_drown_the_others():
    noisy = counts_of(*people(5000, 2)[:2], 0.003)
    assert error_of(PPFDTClassifier().fit([noisy, counts()])) < error_of(model()) + 0.01


def test_unlike_owners_count_by_their_rows_and_not_by_their_epsilons():
    X, y, _ = people()
    parts = [counts_of(X[y == label], y[y == label], e) for label, e in (("no", 8), ("yes", 0.5))]
    shares = totals_of(*parts).tables.class_shares
    assert shares[1] == pytest.approx(np.mean(y == "yes"), abs=0.01)


def test_a_small_precise_owner_does_not_set_the_base_rate():
    X, y, _ = people()
    negatives = X[y == "no"][:600], y[y == "no"][:600]
    shares = totals_of(counts_of(X, y, 0.05), counts_of(*negatives, 8)).tables.class_shares
    assert shares[1] == pytest.approx(np.sum(y == "yes") / 20_600, abs=0.04)


def test_many_tiny_owners_do_not_drown_a_large_one():
    X, y, _ = people(300, 2)
    tiny = [counts_of(X[k : k + 3], y[k : k + 3]) for k in range(0, 300, 3)]
    pooled = totals_of(counts(), *tiny).tables
    assert pooled.variances.max() < 1.2 * totals_of(counts()).tables.variances.max()


def test_lists_from_the_shell_add_to_those_from_python():
    X = pd.DataFrame({"code": [2, 10, 10] * 100})
    y = [10, 2, 2] * 100
    lists = [2, 10], ["10", "2"]
    parts = [CountDPNoise(1e6, {}, classes=listed, categories={"code": listed}) for listed in lists]
    cells = totals_of(*(noise.perturb_counts(X, y) for noise in parts)).tables.cells
    assert cells.tolist() == [[0, 400, 0], [200, 0, 0]]


def test_the_sums_stay_few_for_any_number_of_epsilons():
    X, y, _ = people()
    totals = totals_of(*(counts_of(X[:200], y[:200], 0.002 * 3.0**k) for k in range(14)))
    assert (len(totals.groups), len(totals.ids)) == (8, 14)


def test_periods_saves_and_threads_change_nothing(tmp_path):
    X, y, _ = people()
    parts = [counts_of(X[k::3], y[k::3], epsilon) for k, epsilon in enumerate((1, 4, 1))]
    whole = PPFDTClassifier(n_jobs=2).fit(iter(parts))
    PPFDTClassifier().partial_fit(parts[0]).save(tmp_path / "model")
    resumed = ppfdt.load(tmp_path / "model").partial_fit(parts[1:])
    resumed.save(tmp_path / "shipped", scoring_only=True)
    shipped = ppfdt.load(tmp_path / "shipped")
    for twin in (resumed, shipped, pickle.loads(pickle.dumps(whole))):
        np.testing.assert_array_equal(twin.predict_proba(X[:300]), whole.predict_proba(X[:300]))
        np.testing.assert_array_equal(twin.apply(X[:300]), whole.apply(X[:300]))
    with pytest.raises(ValueError, match="already has these counts"):
        ppfdt.load(tmp_path / "model").partial_fit(parts[0])
    with pytest.raises(ValueError, match="cannot learn more"):
        shipped.partial_fit(counts())


def test_it_is_an_ordinary_model():
    X, y, _ = people(3000, 1)
    assert "job" in explain.to_text(model())
    assert model().feature_importances_.min() > 0
    path = explain.decision_path(model(), X.iloc[0])
    total = path.baseline + sum(part.probability for part in path.contributions)
    assert total == pytest.approx(max(path.probabilities))
    assert model().memory_bytes_ < 2**21
    tree = PPFDTClassifier(leaf_prediction="majority").fit(counts())
    assert np.mean(tree.predict(X) == model().predict(X)) > 0.8  # a stump agrees on 0.6
    forest = PPFDTForestClassifier(n_estimators=2, class_weight={"yes": 4}).fit(counts())
    assert np.mean(forest.predict(X) == "yes") > np.mean(model().predict(X) == "yes") + 0.15
    noise = GaussianNoise({"u": 0.5, "v": 0.5}, clear=["job", "pet"])
    assert model().score(noise.perturb(X, random_state=0), y, perturbed=noise) > 0.7


def test_a_merge_with_rows_and_with_counts_that_say_nothing():
    X, y, _ = people(5000, 2)
    idle = PPFDTClassifier().partial_fit(counts_of(X, y, 0.002))
    assert error_of(ppfdt.merge([model(), idle])) < error_of(model()) + 0.005
    of_rows = PPFDTClassifier().fit(X, y)
    assert error_of(ppfdt.merge([model(), of_rows])) < (error_of(model()) + error_of(of_rows)) / 2


def test_refusals_leave_the_model_as_it_was():
    X, y, _ = people(300, 2)
    fitted = pickle.loads(pickle.dumps(model()))
    fresh = counts_of(X, y)
    other_bounds = counts_of(X, y, bounds=BOUNDS | {"v": (-3, 3)})
    other_list = counts_of(X, y, categories=LISTS | {"job": ["cook", "vet", "nun"]})
    fewer = counts_of(X.drop(columns="u"), y, bounds={"v": BOUNDS["v"]})
    for call, message in [
        (lambda: fitted.partial_fit([fresh, fresh]), "already has the counts at 1"),
        (lambda: fitted.fit([fresh, other_bounds]), "bounds of column 'v' differ"),
        (lambda: fitted.partial_fit([fresh, other_list]), "categories of column 'job' differ"),
        (lambda: fitted.partial_fit(fewer), "other columns"),
        (lambda: fitted.partial_fit(counts_of(X, y, classes=["no", "yes", "?"])), "one list of"),
        (lambda: fitted.partial_fit([fresh, "b.counts"]), "Item 1 of X should be NoisyCounts"),
        (lambda: fitted.partial_fit(X, y), "takes no rows"),
        (lambda: fitted.partial_fit(X, y, noise=GaussianNoise(0)), "takes no rows"),
        (lambda: prequential(fitted, X, y), "takes no rows"),
        (lambda: fitted.fit(["a.counts"]), "NoisyCounts.load"),
        (lambda: fitted.fit({"a": fresh, "b": fresh}.values()), "already has"),
        (lambda: PPFDTClassifier(categorical_features=["u"]).fit(fresh), "counted as numbers"),
        (lambda: fitted.fit(fresh, y), "Leave out y"),
        (lambda: fitted.fit(iter([])), "no counts"),
        (lambda: fitted.partial_fit(fresh, sample_weight=[1]), "Leave out sample_weight"),
        (lambda: fitted.predict(X, perturbed=True), "no row carries"),
        (lambda: fitted.predict(X, perturbed=fresh.noise), "no row carries"),
        (lambda: PPFDTClassifier().fit(X, y).partial_fit(fresh), "takes no counts"),
        (lambda: PPFDTClassifier().partial_fit(X, y, noise=fresh.noise), "perturb_counts"),
        (lambda: PPFDTClassifier(fresh.noise).fit(X, y), "perturb_counts"),
        (lambda: PPFDTClassifier(other_bounds.noise).fit(fresh), "and the model's noise"),
        (lambda: PPFDTClassifier(GaussianNoise(1)).fit(fresh), "makes no counts"),
        (lambda: PPFDTClassifier(adapt_to_drift=True).fit(fresh), "have no order"),
        (lambda: PPFDTClassifier.paper().fit(fresh), "counts have none"),
        (lambda: PPFDTClassifier(max_memory_mb=0.1).fit(fresh), "needs at least"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert to_bytes(fitted._fitted()) == to_bytes(model()._fitted())
