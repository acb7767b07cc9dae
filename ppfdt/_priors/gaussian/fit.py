"""Fit Gaussian mixtures by batch EM, splitting components while a penalised likelihood rises."""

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


def run_em(
    layout: Layout, moments: Moments, classes: int, sample: Sample, rows: ClassRows, steps: int
) -> tuple[Moments, np.ndarray]:
    """Run EM on the classes in `rows`. Give new moments, and each class's log likelihood.

    Each step is an M step and then an E step, which measures the likelihood and leaves the moments.
    """
    moments = moments.copy()
    weights = np.maximum(moments.count, 1e-3)
    covariance = pooled_covariance(layout, weights, moments.covariance + diagonal(layout.floor))
    categories = weights @ moments.categories / weights.sum()
    covariance_pull = 1 + tuning.TRIAL_PULL * min(layout.values, layout.size)
    density = TrialDensity(
        layout,
        first_components(moments.owner, classes),
        moments,
        (np.ascontiguousarray(covariance), categories),
        (covariance_pull, tuning.CATEGORY_PULL),
        tail_table(layout.law),
        TAIL_STEP,
        sample.has_missing,
    )
    expectation = Expectation(density, sample, moments)  # both work on these moments, in place
    log_likelihoods = np.zeros(classes)
    for label, indices in rows.items():
        for step in range(steps):
            density.maximise(label)
            log_likelihoods[label] = expectation.run(label, indices, step)
    return moments, log_likelihoods


def split_components(
    layout: Layout, moments: Moments, labels: list[int], max_components: int
) -> Moments:
    """Split these classes' components along their originals' first principal axes.

    Those with the most variance times rows go first, until a class has `max_components`. The two
    halves together keep their parent's mean and covariance.
    """
    rows_needed = 2 * tuning.ROWS_TO_SPLIT * (layout.values + len(layout.keep) + 4)
    eligible = np.flatnonzero(np.isin(moments.owner, labels) & (moments.count >= rows_needed))
    parents = moments[eligible]
    variances, axes = np.linalg.eigh(parents.covariance - diagonal(layout.noise))
    parent = np.arange(len(eligible))
    block = variances[:, :, -1].argmax(axis=1)  # [parent]: the block of its widest axis
    variance = variances[parent, block, -1]
    axis = axes[parent, block, :, -1]  # [parent][value of that block]
    noise = (axis**2 * layout.noise[block]).sum(axis=1)

    # Where noise drowns the signal, more components would only model the noise's own shape.
    priority = np.where(variance > np.maximum(noise / 4, 1e-6), variance * parents.count, 0)
    is_split = np.zeros(len(eligible), bool)
    for label in labels:
        candidates = np.flatnonzero((parents.owner == label) & (priority > 0))
        room = max(0, max_components - np.count_nonzero(moments.owner == label))
        best_first = np.argsort(-priority[candidates], kind="stable")
        is_split[candidates[best_first[:room]]] = True

    offset = np.zeros(parents.mean.shape)  # of each half's mean: 0.8 deviations along the axis
    offset[parent, block] = axis * 0.8 * np.sqrt(np.maximum(variance, 0))[:, None]
    parents = parents[is_split]
    offset = offset[is_split]
    # Rows that vary less than their declared noise may not have that much variance to give.
    precision = np.linalg.inv(parents.covariance + diagonal(layout.floor))
    squared_distance = np.einsum("cbi,cbij,cbj->cb", offset, precision, offset)
    offset *= np.sqrt(0.8 / np.maximum(squared_distance, 0.8))[..., None]

    halves = replace(
        parents, count=parents.count / 2, covariance=parents.covariance - outer(offset)
    )
    unsplit = np.setdiff1d(np.arange(len(moments.count)), eligible[is_split])
    return Moments.join(
        moments[unsplit],
        replace(halves, mean=halves.mean - offset),
        replace(halves, mean=halves.mean + offset),
    )


def fit_classes(
    layout: Layout,
    others: Moments,
    classes: int,
    sample: Sample,
    rows: ClassRows,
    max_components: int,
) -> Moments:
    """Fit the classes in `rows` from scratch. The components in `others` stay as they are.

    A class starts with one component. Each round splits its components and runs EM, and the class
    stops growing at the first round whose gain in log likelihood does not cover the penalties.
    """
    moments = Moments.join(others, Moments.vague(layout, np.array(list(rows))))
    steps = tuning.IMPUTATION_STEPS if sample.has_missing else 2
    moments, log_likelihoods = run_em(layout, moments, classes, sample, rows, steps)

    values = layout.real.sum(axis=1)  # in each block
    free_shares = np.count_nonzero(moments.categories.any(axis=0)) - len(layout.keep)
    parameters = (values * (values + 3) / 2).sum() + free_shares  # of one component
    growing = rows
    while growing:
        trial = split_components(layout, moments, list(growing), max_components)
        added = trial.class_components(classes) - moments.class_components(classes)
        growing = {k: indices for k, indices in growing.items() if added[k]}
        if not growing:
            break
        trial, improved = run_em(layout, trial, classes, sample, growing, tuning.TRIAL_STEPS)
        gains = improved - log_likelihoods - tuning.PENALTY_PER_PARAMETER * parameters * added
        growing = {
            k: indices
            for k, indices in growing.items()
            if gains[k] > tuning.PENALTY_PER_ROW * len(indices)
        }
        is_accepted = np.zeros(classes, bool)
        is_accepted[list(growing)] = True
        moments = Moments.join(
            moments[~is_accepted[moments.owner]], trial[is_accepted[trial.owner]]
        )
        log_likelihoods = improved

    components = moments.class_components(classes)
    mixed = {k: indices for k, indices in rows.items() if components[k] > 1}
    moments, _ = run_em(layout, moments, classes, sample, mixed, tuning.FINAL_STEPS)
    return moments
