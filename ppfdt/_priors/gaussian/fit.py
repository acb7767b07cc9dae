"""Fit mixtures by EM, adding components while they pay for themselves."""

from dataclasses import replace

import numpy as np

from ppfdt._priors.base import ClassRows
from ppfdt._priors.gaussian import tuning
from ppfdt._priors.gaussian.expect import Expectation
from ppfdt._priors.gaussian.maximise import TrialDensity
from ppfdt._priors.gaussian.mixture import TAIL_STEP, tail_table
from ppfdt._priors.gaussian.moments import Moments, diagonal, outer
from ppfdt._priors.gaussian.shrink import pooled_covariance
from ppfdt._priors.layout import Layout, Sample, first_components


def iterate(
    layout: Layout, moments: Moments, classes: int, sample: Sample, rows: ClassRows, steps: int
) -> tuple[Moments, np.ndarray]:
    """Run EM on the given classes' rows. Their log likelihoods are from before the last step."""
    moments = moments.copy()
    weights = np.maximum(moments.count, 1e-3)
    covariance = pooled_covariance(layout, weights, moments.covariance + diagonal(layout.floor))
    density = TrialDensity(
        layout,
        first_components(moments.owner, classes),
        moments,
        (np.ascontiguousarray(covariance), weights @ moments.categories / weights.sum()),
        (1 + tuning.TRIAL_PULL * min(layout.values, layout.size), tuning.CATEGORY_PULL),
        tail_table(layout.law),
        TAIL_STEP,
        sample.has_gaps,
    )
    expectation = Expectation(density, sample, moments)
    likelihoods = np.zeros(classes)
    for label, chosen in rows.items():
        for step in range(steps):
            density.maximise(label)
            likelihoods[label] = expectation.run(label, chosen, step)
    return moments, likelihoods


def split_components(layout: Layout, moments: Moments, classes: list[int], most: int) -> Moments:
    """Cut the classes' components in two along their widest directions, the widest first."""
    rows_needed = 2 * tuning.ROWS_TO_SPLIT * (layout.values + len(layout.keep) + 4)
    eligible = np.flatnonzero(np.isin(moments.owner, classes) & (moments.count >= rows_needed))
    parents = moments[eligible]
    variances, directions = np.linalg.eigh(parents.covariance - diagonal(layout.noise))
    block, each = variances[:, :, -1].argmax(axis=1), np.arange(len(eligible))
    widest, direction = variances[each, block, -1], directions[each, block, :, -1]
    noise = (direction**2 * layout.noise[block]).sum(axis=1)
    # Where noise drowns the signal, more components would only model the noise's own shape.
    worth = np.where(widest > np.maximum(noise / 4, 1e-6), widest * parents.count, 0)
    chosen = np.zeros(len(eligible), bool)
    for label in classes:
        own = np.flatnonzero((parents.owner == label) & (worth > 0))
        room = max(0, most - np.count_nonzero(moments.owner == label))
        chosen[own[np.argsort(-worth[own], kind="stable")[:room]]] = True
    offset = np.zeros(parents.mean.shape)
    offset[each, block] = direction * 0.8 * np.sqrt(np.maximum(widest, 0))[:, None]
    parents, offset = parents[chosen], offset[chosen]
    # Rows that vary less than their declared noise may not have that much variance to give.
    inverse = np.linalg.inv(parents.covariance + diagonal(layout.floor))
    taken = np.einsum("cbi,cbij,cbj->cb", offset, inverse, offset)
    offset *= np.sqrt(0.8 / np.maximum(taken, 0.8))[..., None]
    halves = replace(
        parents, count=parents.count / 2, covariance=parents.covariance - outer(offset)
    )
    return Moments.join(
        moments[np.setdiff1d(np.arange(len(moments.count)), eligible[chosen])],
        replace(halves, mean=halves.mean - offset),
        replace(halves, mean=halves.mean + offset),
    )


def fit_classes(
    layout: Layout, others: Moments, classes: int, sample: Sample, rows: ClassRows, most: int
) -> Moments:
    """Fit the classes in `rows` afresh. Those of `others` stay as they are."""
    moments = Moments.join(others, Moments.vague(layout, np.array(list(rows))))
    steps = tuning.GAP_STEPS if sample.has_gaps else 2
    moments, likelihoods = iterate(layout, moments, classes, sample, rows, steps)
    values = layout.real.sum(axis=1)
    category_shares = np.count_nonzero(moments.categories.any(axis=0)) - len(layout.keep)
    parameters = (values * (values + 3) / 2).sum() + category_shares  # of one component
    growing = rows
    while growing:
        trial = split_components(layout, moments, list(growing), most)
        added = trial.components(classes) - moments.components(classes)
        growing = {label: chosen for label, chosen in growing.items() if added[label]}
        if not growing:
            break
        trial, improved = iterate(layout, trial, classes, sample, growing, tuning.TRIAL_STEPS)
        gains = improved - likelihoods - tuning.PENALTY_PER_PARAMETER * parameters * added
        growing = {
            k: own for k, own in growing.items() if gains[k] > tuning.PENALTY_PER_ROW * len(own)
        }
        is_accepted = np.zeros(classes, bool)
        is_accepted[list(growing)] = True
        moments = Moments.join(
            moments[~is_accepted[moments.owner]], trial[is_accepted[trial.owner]]
        )
        likelihoods = improved
    counts = moments.components(classes)
    several = {label: chosen for label, chosen in rows.items() if counts[label] > 1}
    return iterate(layout, moments, classes, sample, several, tuning.FINAL_STEPS)[0]
