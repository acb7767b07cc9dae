"""What the default method promises to an analyst."""

import warnings

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import (
    NOISES,
    assert_probabilities,
    checkerboard,
    engine,
    feed,
    perturb,
    unseen,
    waveform,
    with_gaps,
)

from ppfdt import GaussianNoise, LocalDPNoise, PPFDTClassifier, PPFDTForestClassifier, Restorer
from ppfdt.datasets import make_agrawal


def fitted(noise, W, y, **options):
    return PPFDTClassifier(noise, random_state=0, **options).fit(W, y)


@pytest.mark.parametrize("law", NOISES)
def test_waveform_comes_close_to_its_limit_under_every_noise(law):
    noise, _, W, y = waveform(40_000, law)
    test = unseen(law)
    model = fitted(noise, W, y)
    assert model.score(test.X, test.y) > 0.84  # the limit is 0.867
    assert model.score(test.W, test.y, perturbed=True) > 0.735  # and 0.753 under Gaussian noise


@pytest.mark.parametrize("law", NOISES)
def test_restoration_finds_a_band_that_the_noise_has_blurred(law):
    X, y = make_agrawal(45_000, function=1, random_state=0)
    noise = NOISES[law].from_snr(X, snr=1.0)
    W = perturb(noise, X[5000:])
    aware, blind = (
        fitted(declared, W, y[5000:]).score(X[:5000], y[:5000]) for declared in (noise, None)
    )
    assert aware > min(blind + 0.05, 0.9)


def test_under_very_strong_noise_accuracy_keeps_rising():
    noise = LocalDPNoise(8.0, (-1.5, 5.5))
    _, X, _, y = waveform(40_000)
    test = unseen()
    model = PPFDTClassifier(noise, random_state=0)
    scores = []
    for seed in range(12):
        model.partial_fit(perturb(noise, X, seed), y, classes=[0, 1, 2])
        scores.append(model.score(test.X, test.y))
    assert scores[-1] > max(0.77, scores[0])


@pytest.mark.parametrize(("n", "least"), [(10, 0.4), (50, 0.6), (300, 0.76), (2000, 0.82)])
def test_it_predicts_sensibly_from_the_first_rows(n, least):
    noise, _, W, y = waveform(3000)
    test = unseen()
    assert fitted(noise, W[:n], y[:n]).score(test.X, test.y) > least


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columns_without_noise_and_gaps_stay_exactly_as_they_are(dtype):
    X, y = checkerboard(3000, features=4)
    X[:, 3] = np.where(y == 0, 1e30, 1.7e9 + X[:, 3])
    noise = GaussianNoise([0.3, 0, 0.3, 0])
    W = with_gaps(perturb(noise, X), 0.1).astype(dtype)
    draws, labels = Restorer(noise).fit_resample(W, y)
    np.testing.assert_array_equal(labels, y)
    np.testing.assert_array_equal(draws[:, 1::2], W[:, 1::2])
    np.testing.assert_array_equal(np.isnan(draws), np.isnan(W))
    assert (draws[:, ::2] != W[:, ::2]).mean() > 0.5  # a report may stay in its own bin


def test_draws_stay_within_the_reach_of_uniform_noise():
    noise = NOISES["uniform"](0.4)
    X, y = checkerboard(5000)
    W = perturb(noise, X)
    draws, _ = Restorer(noise).fit_resample(W, y)
    assert np.abs(draws - W).max() <= 0.4 + 1e-9


@pytest.mark.parametrize(("share", "least"), [(0.1, 0.8), (0.5, 0.7)])
def test_gaps_in_training_and_scoring(share, least):
    noise, _, W, y = waveform(20_000)
    test = unseen()
    model = fitted(noise, with_gaps(W, share), y)
    assert model.score(test.X, test.y) > 0.8
    assert model.score(with_gaps(test.X, share), test.y) > least
    assert model.score(with_gaps(test.W, share), test.y, perturbed=True) > least - 0.12


@pytest.mark.parametrize("first", [0, 20_000], ids=["rare", "late"])
@pytest.mark.parametrize("every", [10, 1000])
def test_a_rare_or_late_class_is_learnt(first, every):
    random = np.random.default_rng(0)
    noise = GaussianNoise(1.0)
    centres = np.array([[0, 0, 0, 0], [2, 0, 0, 0], [0, 7, -7, 0]])
    y = random.integers(2, size=50_000)
    y[first::every] = 2
    W = perturb(noise, centres[y] + random.normal(size=(len(y), 4)))
    model = feed(PPFDTClassifier(noise, random_state=0), W, y, [7000])
    rows = centres[2] + random.normal(size=(500, 4))
    assert model.score(rows, [2] * 500) > 0.9
    assert model.score(perturb(noise, rows), [2] * 500, perturbed=True) > 0.9
    assert (model.predict(random.normal(size=(5000, 4))) == 2).mean() < 0.005


@pytest.mark.parametrize("span", [30, 400])
def test_rescaling_columns_changes_nothing(span):
    noise, _, W, y = waveform(20_000)
    X = unseen().X
    units = 2.0 ** np.linspace(-span, span, 21).round()  # powers of two round nothing
    scaled = fitted(GaussianNoise(noise.sigma * units), W * units, y)
    np.testing.assert_allclose(
        scaled.predict_proba(X * units), fitted(noise, W, y).predict_proba(X), atol=1e-6
    )


def test_a_far_origin_and_a_few_wild_rows_cost_nothing():
    noise, _, W, y = waveform(20_000)
    test = unseen()
    W = W + 1.7e9
    W[::1500, 6] = 0
    W[5::4000] = 1e20
    model = fitted(noise, W, y)
    assert model.score(test.X + 1.7e9, test.y) > 0.83
    assert model.score(test.W + 1.7e9, test.y, perturbed=True) > 0.72


def test_copies_of_a_column_do_no_harm():
    X, y = checkerboard(5000)
    X = np.column_stack([X, X[:, 1], X[:, 1], -X[:, 1], X[:, 0]])
    noise = GaussianNoise([1e-6, 0, 0.2, 0, 0, 1e-9, 1e-6])
    assert fitted(noise, perturb(noise, X), y).score(X, y) > 0.95


@pytest.mark.parametrize("sigma", [[0.01, 0.9], [0.1, 1, 1.05]])
def test_rows_with_a_little_less_noise_than_declared_are_still_learnt(sigma):
    u = np.random.default_rng(0).normal(size=2000)
    X = np.repeat(u[:, None], len(sigma), axis=1)
    assert_probabilities(fitted(GaussianNoise(sigma), X, np.arange(2000) % 2).predict_proba(X))
    assert fitted(GaussianNoise(sigma), X, u > 0).score(X, u > 0) > 0.9


def test_past_a_hundred_features_memory_grows_linearly():
    random = np.random.default_rng(0)
    noise = GaussianNoise(1.0)
    sizes = []
    y = random.integers(2, size=1000)
    for features in (120, 480):
        X = random.normal(size=(len(y), features))
        X[:, ::12] += 1.5 * y[:, None]
        model = fitted(noise, perturb(noise, X[:600]), y[:600], max_depth=0)
        assert model.score(X[600:], y[600:]) > 0.9
        sizes.append(model.memory_bytes_)
    assert sizes[1] < 4.5 * sizes[0]


@pytest.mark.parametrize("estimator", [PPFDTClassifier, PPFDTForestClassifier])
def test_labels_that_are_chance_make_no_model_confident(estimator):
    # Draws have seen their labels. What leaked from them would be believed, and would be wrong.
    noise, X, W, y = waveform(6000, snr=0.25)
    shuffled = np.random.default_rng(0).permutation(y)
    model = estimator(noise, random_state=0).fit(W[:3000], shuffled[:3000])
    for rows, perturbed in [(X, False), (W, True)]:
        shares = model.predict_proba(rows[3000:], perturbed=perturbed)
        assert log_loss(shuffled[3000:], shares) < np.log(3) + 0.03


def test_restored_rows_help_another_learner():
    X, y = make_agrawal(25_000, function=1, random_state=0)
    noise = GaussianNoise.from_snr(X, snr=1.0)
    W = perturb(noise, X[5000:])
    restorer = Restorer(noise, random_state=0)
    blind, aware = (
        HistGradientBoostingClassifier(max_iter=20, random_state=0)
        .fit(*rows)
        .score(X[:5000], y[:5000])
        for rows in [(W, y[5000:]), restorer.fit_resample(W, y[5000:])]
    )
    assert aware > blind + 0.05
    assert not hasattr(restorer, "transform")


@pytest.mark.parametrize(
    "options",
    [{}, {"leaf_prediction": "majority"}, {"method": "threshold", "threshold": 0.5}],
    ids=str,
)
def test_class_weights_trade_accuracy_for_recall(options):
    random = np.random.default_rng(0)
    noise = GaussianNoise(0.7)
    y = np.where(random.random(40_000) < 0.03, "rare", "common")
    X = random.normal(size=(len(y), 3)) + (y == "rare")[:, None]
    W = perturb(noise, X)
    models = [
        fitted(noise, W, y, class_weight=weight, **options)
        for weight in (None, "balanced", {"rare": 32}, {"rare": 0})
    ]
    for rows, perturbed in [(X, False), (W, True)]:
        plain, balanced, mapped, never = (
            recall_score(y, model.predict(rows, perturbed=perturbed), average=None)
            for model in models
        )
        assert plain[1] < 0.35
        assert min(*balanced, *mapped) > 0.6
        assert never[1] == 0
        for model in models:
            assert_probabilities(model.predict_proba(rows[:500], perturbed=perturbed))


class TestTheRefusalOfNarrowColumns:
    def test_a_scaler_in_between_sets_it_off(self):
        noise, _, W, y = waveform(3000)
        with pytest.raises(ValueError, match=r"less than .* its noise alone"):
            make_pipeline(StandardScaler(), PPFDTClassifier(noise)).fit(W, y)

    @pytest.mark.parametrize("call", ["fit", "shuffled", "partial_fit", "fit_resample"])
    def test_it_names_the_column(self, call):
        noise, _, W, y = waveform(3000)
        W = W * np.where(np.arange(21) == 4, 0.1, 1)
        calls = {
            "fit": PPFDTClassifier(noise).fit,
            "shuffled": PPFDTClassifier(noise, shuffle=True).fit,
            "partial_fit": lambda W, y: feed(PPFDTClassifier(noise), W, y, [10]),
            "fit_resample": Restorer(noise).fit_resample,
        }
        with pytest.raises(ValueError, match="column 4"):
            calls[call](W, y)

    def test_a_stream_that_is_sorted_by_a_noisy_column_does_not(self):
        noise, _, W, y = waveform(3000)
        order = np.argsort(W[:, 4])
        model = feed(PPFDTClassifier(noise, method="threshold"), W[order], y[order], [100])
        assert model.n_samples_seen_ == 3000

    @pytest.mark.parametrize("law", NOISES)
    def test_noise_on_constant_columns_does_not(self, law):
        noise = NOISES[law](1.0)
        W = perturb(noise, np.zeros((1000, 500)))
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            feed(PPFDTClassifier(noise, method="threshold"), W, np.arange(1000) % 2, [16])


def test_every_row_counts_where_categories_are_seldom_kept():
    random = np.random.default_rng(0)
    noise = GaussianNoise([1, 0], categories={1: [*range(100)]}, category_epsilon=2)
    X = np.column_stack([random.normal(size=60_000), np.zeros(60_000)])
    model = PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X), X[:, 0] > -9)
    priors = engine(model).source.priors
    assert priors.gaussian.moments.count.sum() == pytest.approx(priors.summed)
