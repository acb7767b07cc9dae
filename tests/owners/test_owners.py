"""A noise per batch, in learning and in scoring."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support import assert_probabilities, checkerboard, perturb, predictor, waveform

from ppfdt import (
    GaussianNoise,
    LaplaceNoise,
    PPFDTClassifier,
    PPFDTForestClassifier,
    SampledDPNoise,
)
from ppfdt._model_file import to_bytes
from ppfdt.explain import summary

CLEAN = GaussianNoise(0)
LIGHT = GaussianNoise(0.05)
HEAVY = LaplaceNoise(0.6)
SAMPLED = SampledDPNoise(3, ([-1] * 3, [1] * 3))
CLASSES = [0, 1, 2]
X, Y = checkerboard(6000)
TEST, TRUTH = checkerboard(2000, seed=1)


def owners(*pairs):
    """Give (noise, rows, labels) for consecutive stretches, from pairs of a noise and a length."""
    batches = []
    start = 0
    for noise, n_rows in pairs:
        rows = slice(start, start + n_rows)
        batches.append((noise, perturb(noise, X[rows]), Y[rows]))
        start += n_rows
    return batches


def learn(model, batches, size=10**6, between=lambda model: model):
    for noise, W, y in batches:
        for start in range(0, len(y), size):
            model = between(
                model.partial_fit(
                    W[start : start + size], y[start : start + size], CLASSES, noise=noise
                )
            )
    return model


def parts(model):
    return sorted(part.n_rows for part in summary(model).parts)


@pytest.mark.parametrize("order", [1, -1])
def test_few_precise_rows_are_not_drowned_by_many_blurred_ones(order):
    batches = owners((LIGHT, 600), (LaplaceNoise(0.8), 2400), (SAMPLED, 1000))[::order]
    joint = learn(PPFDTClassifier(random_state=0), batches)
    precise, blurred = (
        learn(PPFDTClassifier(random_state=0), [batch]).score(TEST, TRUTH)
        for batch in batches[::order][:2]
    )
    assert joint.score(TEST, TRUTH) > precise - 0.015 > blurred + 0.1
    assert joint.n_samples_seen_ == 4000
    assert joint.apply(TEST).shape == (len(TEST),)


def test_like_noises_are_one_stream_and_the_estimators_own_changes_nothing():
    batches = owners((LIGHT, 300), (GaussianNoise(0.053), 300), (GaussianNoise(0.045), 300))
    W = np.vstack([batch[1] for batch in batches])
    plain = PPFDTClassifier(LIGHT, random_state=0).fit(W, Y[:900])
    for model in (PPFDTClassifier(LIGHT, random_state=0), PPFDTClassifier(random_state=0)):
        learn(model, batches)
        assert parts(model) == []
        np.testing.assert_array_equal(model.predict_proba(TEST), plain.predict_proba(TEST))
    same = GaussianNoise.from_json(LIGHT.to_json())
    np.testing.assert_array_equal(
        plain.predict_proba(W, perturbed=same), plain.predict_proba(W, perturbed=True)
    )


def test_batches_saves_and_predictions_in_between_change_nothing():
    # The first owner is past its warm-up when it has to share the cap.
    batches = owners((CLEAN, 1200), (SAMPLED, 1100), (LIGHT, 200), (CLEAN, 300), (SAMPLED, 100))

    def new():
        return PPFDTClassifier(random_state=0, max_memory_mb=2, adapt_to_drift=True)

    whole = learn(new(), batches)
    cut = learn(new(), batches, 700, lambda model: pickle.loads(pickle.dumps(model)))
    assert parts(whole) == [200, 1200, 1500]
    assert to_bytes(cut._learner) == to_bytes(whole._learner)
    np.testing.assert_array_equal(cut.predict_proba(TEST), whole.predict_proba(TEST))


def test_a_thousand_noises_fit_in_the_cap():
    model = PPFDTClassifier(max_memory_mb=8, random_state=0)
    for owner, sigma in enumerate(np.linspace(0.05, 0.12, 1200)):
        noise = GaussianNoise(sigma)
        rows = slice(3 * owner, 3 * owner + 3)
        model.partial_fit(X[rows] + sigma * np.sin(1e6 * X[rows]), Y[rows], CLASSES, noise=noise)
    assert 2 < len(parts(model)) < 10
    assert sum(member.settings.max_memory_mb for member in model._learner.members) <= 8 + 1e-9
    assert model.memory_bytes_ <= 8 * 2**20
    assert model.score(TEST, TRUTH) > 0.85


def test_without_room_a_noise_joins_the_nearest_group_or_is_refused():
    light, heavy, sampled = owners((LIGHT, 100), (HEAVY, 100), (SAMPLED, 100))
    model = learn(PPFDTClassifier(max_memory_mb=0.03), [light])
    with pytest.warns(UserWarning, match="max_memory_mb=0.03 has no room.*nearest group"):
        learn(model, [heavy])
    with pytest.raises(ValueError, match="model of their own, and merge"):
        learn(model, [sampled])
    assert model.n_samples_seen_ == 200


def test_a_refused_batch_leaves_the_model_as_it_was():
    model = learn(PPFDTClassifier(LIGHT, random_state=0), owners((LIGHT, 100), (HEAVY, 100)))
    before = pickle.dumps(model)
    for W, y, noise, message in [
        (X[:5], Y[:5], SAMPLED, "cannot be a report"),
        (X[:5], Y[:5] + 7, CLEAN, "not among the declared"),
        (X[:5, :2], Y[:5], CLEAN, "2 features"),
        (X[:5], Y[:5], GaussianNoise([1, 2]), "2"),
        (X[:5], Y[:5], 0.5, "noise must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(W, y, noise=noise)
    assert pickle.dumps(model) == before


def test_a_silent_owner_fades_only_under_drift(monkeypatch):
    monkeypatch.setattr("ppfdt._owners.tuning.SILENT_ROWS", 100)
    old, new = owners((CLEAN, 1500), (LIGHT, 500))
    batches = [old, (*new[:2], (new[2] + 1) % 3)]
    scores = []
    for adapts in (False, True):
        model = PPFDTClassifier(adapt_to_drift=adapts, random_state=0)
        scores.append(learn(model, batches).score(TEST, (TRUTH + 1) % 3))
    assert scores[0] < 0.5 < 0.8 < scores[1]


def test_owners_may_treat_a_column_differently_and_order_columns_as_they_like():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.normal(size=1500), "flag": random.integers(2, size=1500)})
    table["town"] = random.choice(["x", "y", "z"], 1500)
    y = ((table["a"] + 2 * table["flag"] - 2 * (table["town"] == "z")) > 0.5).to_numpy()
    lists = {"flag": [0, 1], "town": ["z", "y", "x"]}
    noises = [
        GaussianNoise(
            {"a": 0.2}, categories=lists, category_epsilon=6, label_epsilon=3, classes=[False, True]
        ),
        GaussianNoise({"a": 0.2, "flag": 0.2, "town": 0}),
        SampledDPNoise(6, {"a": (-2, 2)}, categories=lists),
    ]
    model = PPFDTForestClassifier(n_estimators=2, random_state=0)
    for k, noise in enumerate(noises):
        share = table[k::3].iloc[:, np.roll(range(3), k)]
        model.partial_fit(perturb(noise, share), y[k::3], [False, True], noise=noise)
    assert model.feature_names_in_.tolist() == ["a", "flag", "town"]
    assert model.apply(table).shape == (1500, 6)
    assert model.score(table, y) > 0.93
    for noise, least in zip(noises, (0.85, 0.85, 0.7), strict=True):
        assert model.score(perturb(noise, table), y, perturbed=noise) > least
    with pytest.warns(UserWarning, match="no one noise"):
        model.predict(table, perturbed=True)


def test_rows_with_another_noise_are_scored_as_well_as_by_a_model_of_that_noise():
    stream = waveform(2000, snr=4.0)
    test = waveform(3000, seed=1)
    noises = [stream.noise, LaplaceNoise(2.0), SampledDPNoise(8, ([-2] * 21, [6] * 21))]
    models = [
        PPFDTClassifier(noise, random_state=0).fit(perturb(noise, stream.X), stream.y)
        for noise in noises
    ]
    losses = np.zeros((3, 3))  # [model][rows]
    for k, noise in enumerate(noises):
        W = perturb(noise, test.X)
        losses[:, k] = [
            log_loss(test.y, fitted.predict_proba(W, perturbed=noise)) for fitted in models
        ]
        assert_probabilities(models[k - 1].predict_proba(W, perturbed=noise))
        assert models[k - 1].apply(W, perturbed=noise).shape == (3000,)
        if k:
            assert (
                losses[0, k] < log_loss(test.y, models[0].predict_proba(W, perturbed=True)) - 0.03
            )
    assert (losses[0] < np.diag(losses) + 0.01).all()
    assert (losses < np.log(3)).all()


@pytest.mark.parametrize(
    "noise",
    [
        LaplaceNoise(0.3, bounds=(-0.5, 2)),
        GaussianNoise([0.01, 0, 2]),
        SampledDPNoise(9, (-0.7, 1.5), n_reported=3),
    ],
    ids=repr,
)
def test_another_channels_table_is_what_simulation_gives(noise):
    model = learn(PPFDTClassifier(LIGHT, random_state=0), owners((LIGHT, 200)))
    grid = model._learner.for_noise(predictor(model), noise).priors.histogram.grid
    for bin_index in (5, 20, 40):
        values = np.linspace(*grid.edges[:, bin_index : bin_index + 2].T, 20_002)[1:-1]
        rows = values * grid.layout.spread + grid.layout.centre
        cells = grid.cells(grid.layout.project(perturb(noise, rows)))
        frequencies = np.array([np.bincount(column, minlength=64) for column in cells.T]) / len(
            rows
        )
        assert np.abs(frequencies - grid.channel[:, :, bin_index])[:, :-1].sum(axis=1).max() < 0.15


def test_the_threshold_rule_shifts_each_cut_by_the_rows_own_noise():
    learnt = GaussianNoise(0.1)
    other = GaussianNoise([0.3, 0, 0.2])
    model = PPFDTClassifier.paper(learnt, tau=0.5).fit(perturb(learnt, X), Y)
    assert model.n_leaves_ > 3
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        leaves = model.apply(TEST + other.quantile(0.7), perturbed=other)
    np.testing.assert_array_equal(leaves, model.apply(TEST))
    assert (leaves != model.apply(TEST + other.quantile(0.7), perturbed=True)).any()
