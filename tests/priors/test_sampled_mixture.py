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
from ppfdt._priors.sampled.drift import keeps_mark
from ppfdt._priors.sampled.likelihood import ReportLikelihood
from ppfdt._priors.sampled.tally import MAX_MARKS, ReportCounter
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
    """Count all the reports, with room for so many distinct ones."""
    counter = ReportCounter(grid, classes=3, room=room, forgetful=False)
    position = 0
    while position < len(y):
        stop = min(counter.next_stop(position), len(y))
        batch = Batch(W[position:stop], y[position:stop].astype(np.int32), None, None)
        counter.absorb(batch, position, key=5)
        counter.review(stop, key=5)
        position = stop
    return counter.snapshot()()


def entries(joint):
    """Give each distinct report's flat cells, label and count."""
    return list(zip(joint.places, joint.labels, joint.counts, strict=True))


def test_the_learner_has_the_channel_that_perturb_has(mixture):
    grid = mixture.grid
    rows = np.tile([0.3, -1, 1, np.nan], (40_000, 1))
    cells = cells_of(grid, perturb(NOISE, rows))
    for column, true_bin in enumerate([10, 0, -1, 1]):  # numbers come before categories
        sent = cells[cells[:, column] != CELLS - 1, column]
        actual = np.bincount(sent, minlength=CELLS - 1) / len(sent)
        np.testing.assert_allclose(actual, grid.channel[column, :-1, true_bin], atol=0.012)


def test_the_tally_holds_each_report_until_it_must_thin_them(mixture):
    cells = cells_of(mixture.grid, W)
    whole = counted(mixture.grid, room=4096)
    thin = counted(mixture.grid, room=256)
    width = whole.marginals.shape[2]
    slow = Counter(
        (label, *(j * width + int(cell) for j, cell in enumerate(row) if cell != CELLS - 1))
        for row, label in zip(cells, y, strict=True)
    )
    assert {(label, *sent): count for sent, label, count in entries(whole.joint)} == slow
    assert not whole.singles().any()
    assert len(thin.joint.keys) <= 2 * 256 < len(whole.joint.keys)
    assert all(count <= slow[label, *sent] for sent, label, count in entries(thin.joint))
    np.testing.assert_array_equal(thin.marginals, whole.marginals)


@pytest.mark.parametrize("keep", [1, 0.6])
def test_the_likelihood_and_its_gradient(mixture, keep, kernel):
    columns = mixture.grid.columns_in_use()
    random = np.random.default_rng(0)
    reports = counted(mixture.grid, 512)
    priors = np.array([0.5, 0.3, 0.2])
    logs = random.normal(size=(*columns.used.shape, 3, 2))
    log_weights = random.normal(size=(3, 2))
    flips = keep * np.eye(3) + (1 - keep) / 3
    width = reports.marginals.shape[2]
    rows = entries(reports.joint)
    rows += [([j * width + c], k, n) for (k, j, c), n in np.ndenumerate(reports.singles()) if n]

    def slow(logs, log_weights):
        chances = np.einsum("jcb,jbyk->jcyk", columns.channel, softmax(logs, axis=1))
        chances = chances.reshape(-1, 3, 2)
        mixing = priors[:, None] * softmax(log_weights, axis=1)
        return sum(
            n * np.log(flips[k] @ (chances[sent].prod(axis=0) * mixing).sum(axis=1))
            for sent, k, n in rows
        )

    fast = ReportLikelihood(columns, reports, priors, keep)
    total, *gradients = fast(softmax(logs, axis=1), softmax(log_weights, axis=1))
    constant = reports.joint.counts.sum() * np.log((1 - keep) / 3) if keep < 1 else 0
    assert total + constant == pytest.approx(slow(logs, log_weights), rel=1e-5)
    step = 1e-5 * random.normal(size=logs.shape)
    weight_step = 1e-5 * random.normal(size=(3, 2))
    rise = slow(logs + step, log_weights + weight_step) - slow(
        logs - step, log_weights - weight_step
    )
    actual = (gradients[0] * step).sum() + (gradients[1] * weight_step).sum()
    assert actual == pytest.approx(rise / 2, rel=1e-3)


def test_posteriors_of_originals(mixture, kernel):
    assert mixture.per_class > 1
    rows = X[:50].copy()
    log_priors = np.log([0.5, 0.3, 0.2])
    rows[::3, 1] = np.nan
    bins = np.column_stack([(rows[:, [0, 1, 3]] + 1) * 8, rows[:, 2]])
    slow = np.tile(np.log(mixture.weights.astype(float)), (50, 1))
    for (i, j), in_bins in np.ndenumerate(bins):
        if not np.isnan(in_bins):
            slow[i] += np.log(mixture.present[j, int(in_bins)])
    slow = logsumexp(slow.reshape(50, 3, -1), axis=2) / mixture.temperature + log_priors
    actual = mixture.on_originals.posteriors(mixture.grid.layout.project(rows), log_priors)
    np.testing.assert_allclose(actual, softmax(slow, axis=1), atol=1e-4)


def test_draws_follow_the_posterior(mixture, kernel):
    cells = cells_of(mixture.grid, W[:1])
    channel = mixture.grid.channel
    posteriors = np.random.default_rng(0).dirichlet(np.ones(len(mixture.owner))).astype(np.float32)
    many = np.tile(posteriors, (20_000, 1)), cells.repeat(20_000, axis=0)
    drawn = kernels.draw_bins(mixture.by_component, channel, *many, 1, 0)
    for j, cell in enumerate(cells[0]):
        slow = mixture.present[j] * channel[j, cell, :, None]
        actual = np.bincount(drawn[:, j].astype(int), minlength=len(slow)) / len(drawn)
        np.testing.assert_allclose(actual, slow / slow.sum(axis=0) @ posteriors, atol=0.015)


def test_marks_for_drift_stay_few_and_cover_every_age():
    marks = []
    for position in range(MARK_EVERY, 5000 * MARK_EVERY, MARK_EVERY):
        marks = [mark for mark in [*marks, position] if keeps_mark(mark, position)]
    ages = 1 + (position - np.array(marks)) // MARK_EVERY
    assert len(marks) <= 2 * np.log2(5000) + 2 < MAX_MARKS
    assert (ages[:-1] <= 2 * ages[1:]).all()
