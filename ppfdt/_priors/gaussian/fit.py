"""Fit mixtures by EM, adding components while they pay for themselves."""

from dataclasses import replace

import numpy as np

from ppfdt._priors.base import ClassRows
from ppfdt._priors.gaussian import tuning
from ppfdt._priors.gaussian.estimate import Estimate
from ppfdt._priors.gaussian.moments import Moments, diagonal, outer
from ppfdt._priors.layout import Layout, Sample


def iterate(
    mixture: Estimate, sample: Sample, rows: ClassRows, steps: int
) -> tuple[Estimate, np.ndarray]:
    """Run EM on the given classes' rows alone. The likelihoods are from before the last step."""
    for step in range(steps):
        old = mixture.moments
        new, likelihood = mixture.expect(sample, rows, step)
        kept = replace(old, count=old.count * ~np.isin(old.owner, list(rows)))
        mixture = Estimate(mixture.layout, kept + new, mixture.classes)
    return mixture, likelihood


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
) -> Estimate:
    """Fit the classes in `rows` afresh. Those of `others` stay as they are."""
    moments = Moments.join(others, Moments.vague(layout, np.array(list(rows))))
    gaps = any(np.isnan(sample.values[chosen]).any() for chosen in rows.values())
    steps = tuning.GAP_STEPS if gaps else 1
    mixture, _ = iterate(Estimate(layout, moments, classes), sample, rows, steps)
    growing, values = rows, layout.real.sum(axis=1)
    parameters = (values * (values + 3) / 2).sum() + 4 * len(layout.keep)
    likelihood = None
    while growing:
        moments = mixture.moments
        trial = split_components(layout, moments, list(growing), most)
        added = np.bincount(trial.owner, minlength=classes) - np.diff(mixture.starts)
        growing = {label: chosen for label, chosen in growing.items() if added[label]}
        if not growing:
            break
        if likelihood is None:
            likelihood = mixture.expect(sample, growing, 0)[1]
        grown = Estimate(layout, trial, classes)
        grown, improved = iterate(grown, sample, growing, tuning.TRIAL_STEPS)
        growing = {
            label: chosen
            for label, chosen in growing.items()
            if improved[label] - likelihood[label]
            > tuning.PRICE_PER_PARAMETER * parameters * added[label]
            + tuning.PRICE_PER_ROW * len(chosen)
        }
        accepted = grown.moments[np.isin(grown.moments.owner, list(growing))]
        moments = Moments.join(moments[~np.isin(moments.owner, list(growing))], accepted)
        mixture, likelihood = Estimate(layout, moments, classes), improved
    several = {k: chosen for k, chosen in rows.items() if np.diff(mixture.starts)[k] > 1}
    return iterate(mixture, sample, several, tuning.FINAL_STEPS)[0] if several else mixture
