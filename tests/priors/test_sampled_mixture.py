"""The counts, the likelihood and the kernels for sampled rows, against slow and obvious ones."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from support import checkerboard, perturb, predictor

from ppfdt import PPFDTClassifier, SampledDPNoise
from ppfdt._priors.base import Batch
from ppfdt._priors.histogram.grid import CELLS
from ppfdt._priors.sampled import kernels
from ppfdt._priors.sampled.fit import ReportLikelihood
from ppfdt._priors.sampled.tally import MOST_MARKS, ReportCounter, stays
from ppfdt._priors.sampled.tuning import MARK_EVERY

NOISE = SampledDPNoise(5, (-1, 1), categories={2: [0, 1, 2]}, n_reported=2)
X, y = checkerboard(3000, features=4)
X[:, 2] = y
W = perturb(NOISE, X)


@pytest.fixture(scope="module")
def mixture():
    return predictor(PPFDTClassifier(NOISE, random_state=0).fit(W, y)).priors.histogram


def cells_of(grid, rows):
    return grid.cells(grid.layout.project(rows))


def counted(grid, room):
    tally, at = ReportCounter(grid, 3, room, False), 0
    while at < len(y):
        stop = min(tally.next_stop(at), len(y))
        tally.absorb(Batch(W[at:stop], y[at:stop].astype(np.int32), None, None), at, 5)
        tally.review(at := stop, 5)
    return tally.snapshot()()


def test_the_learner_has_the_channel_that_perturb_has(mixture):
    grid, rows = mixture.grid, np.tile([0.3, -1, 1, np.nan], (40_000, 1))
    cells = cells_of(grid, perturb(NOISE, rows))
    for column, true_bin in enumerate([10, 0, -1, 1]):  # numbers come before categories
        sent = cells[cells[:, column] != CELLS - 1, column]
        found = np.bincount(sent, minlength=CELLS - 1) / len(sent)
        np.testing.assert_allclose(found, grid.channel[column, :-1, true_bin], atol=0.012)


def test_the_tally_holds_each_report_until_it_must_thin_them(mixture):
    cells, whole, thin = cells_of(mixture.grid, W), *(counted(mixture.grid, n) for n in (4096, 256))
    width = whole.marginals.shape[2]
    slow = Counter(
        (label, *(j * width + int(cell) for j, cell in enumerate(row) if cell != CELLS - 1))
        for row, label in zip(cells, y, strict=True)
    )
    assert {(k, *own): n for own, k, n in zip(*whole.joint[1:], strict=True)} == slow
    assert not whole.singles().any()
    assert len(thin.joint.keys) <= 2 * 256 < len(whole.joint.keys)
    assert all(n <= slow[k, *own] for own, k, n in zip(*thin.joint[1:], strict=True))
    np.testing.assert_array_equal(thin.marginals, whole.marginals)


@pytest.mark.parametrize("keep", [1, 0.6])
def test_the_likelihood_and_its_gradient(mixture, keep, kernel):
    columns, random = mixture.grid.columns_in_use(), np.random.default_rng(0)
    reports, priors = counted(mixture.grid, 512), np.array([0.5, 0.3, 0.2])
    logs, log_weights = random.normal(size=(*columns.used.shape, 3, 2)), random.normal(size=(3, 2))
    flips, width = keep * np.eye(3) + (1 - keep) / 3, reports.marginals.shape[2]
    rows = [*zip(*reports.joint[1:], strict=True)]
    rows += [([j * width + c], k, n) for (k, j, c), n in np.ndenumerate(reports.singles()) if n]

    def slow(logs, log_weights):
        chances = np.einsum("jcb,jbyk->jcyk", columns.channel, softmax(logs, axis=1))
        chances, both = chances.reshape(-1, 3, 2), priors[:, None] * softmax(log_weights, axis=1)
        return sum(
            n * np.log(flips[k] @ (chances[places].prod(axis=0) * both).sum(axis=1))
            for places, k, n in rows
        )

    fast = ReportLikelihood(columns, reports, priors, keep)
    total, *gradients = fast(softmax(logs, axis=1), softmax(log_weights, axis=1))
    constant = reports.joint.counts.sum() * np.log((1 - keep) / 3) if keep < 1 else 0
    assert total + constant == pytest.approx(slow(logs, log_weights), rel=1e-5)
    step, other = 1e-5 * random.normal(size=logs.shape), 1e-5 * random.normal(size=(3, 2))
    rise = slow(logs + step, log_weights + other) - slow(logs - step, log_weights - other)
    found = (gradients[0] * step).sum() + (gradients[1] * other).sum()
    assert found == pytest.approx(rise / 2, rel=1e-3)


def test_posteriors_of_originals(mixture, kernel):
    assert mixture.per_class > 1
    rows, log_priors = X[:50].copy(), np.log([0.5, 0.3, 0.2])
    rows[::3, 1] = np.nan
    places = np.column_stack([(rows[:, [0, 1, 3]] + 1) * 8, rows[:, 2]])
    slow = np.tile(np.log(mixture.weights.astype(float)), (50, 1))
    for (i, j), place in np.ndenumerate(places):
        slow[i] += 0 if np.isnan(place) else np.log(mixture.present[j, int(place)])
    slow = logsumexp(slow.reshape(50, 3, -1), axis=2) / mixture.temperature + log_priors
    found = mixture.on_originals.posteriors(mixture.grid.layout.project(rows), log_priors)
    np.testing.assert_allclose(found, softmax(slow, axis=1), atol=1e-4)


def test_draws_follow_the_posterior(mixture, kernel):
    cells, channel = cells_of(mixture.grid, W[:1]), mixture.grid.channel
    belongs = np.random.default_rng(0).dirichlet(np.ones(len(mixture.owner))).astype(np.float32)
    many = np.tile(belongs, (20_000, 1)), cells.repeat(20_000, axis=0)
    drawn = kernels.draw_bins(mixture.by_component, channel, *many, 1, 0)
    for j, cell in enumerate(cells[0]):
        slow = mixture.present[j] * channel[j, cell, :, None]
        found = np.bincount(drawn[:, j].astype(int), minlength=len(slow)) / len(drawn)
        np.testing.assert_allclose(found, slow / slow.sum(axis=0) @ belongs, atol=0.015)


def test_marks_for_drift_stay_few_and_cover_every_age():
    marks = []
    for position in range(MARK_EVERY, 5000 * MARK_EVERY, MARK_EVERY):
        marks = [mark for mark in [*marks, position] if stays(mark, position)]
    ages = 1 + (position - np.array(marks)) // MARK_EVERY
    assert len(marks) <= 2 * np.log2(5000) + 2 < MOST_MARKS
    assert (ages[:-1] <= 2 * ages[1:]).all()
