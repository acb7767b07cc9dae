"""The start of a tree without draws: grow it level by level on the rows of the warm-up.

Each pass over the rows adds one level, until the log loss on rows held out stops falling. Counts
are forgotten between passes, so a split's evidence counts each row once. The leaves' models are
kept, and so get many passes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppfdt._core import Grower
from ppfdt._learning import tuning
from ppfdt._learning.calibration import PULLS, best_pull, pull_scores
from ppfdt._learning.sources.interaction import ANY_FEATURE, TrialSplit, interacting_features
from ppfdt._priors.base import Batch, spread_indices
from ppfdt._scoring.predictor import tree_probabilities
from ppfdt._tree.learn import learn


class GrowthStage(NamedTuple):
    """A tree's size after some level, and how it did then on the rows held out."""

    depth: int
    n_nodes: int
    probabilities: np.ndarray  # [row held out][class]
    losses: np.ndarray  # [row held out]
    trials: tuple[TrialSplit, ...]  # of the first levels, if they were split without evidence


def z_score(first: np.ndarray, second: np.ndarray) -> float:
    """Give the standard errors by which the first losses are lower than the second, row by row."""
    gains = second - first
    return float(gains.sum() / np.sqrt((gains**2).sum() + 1e-9))


def recount(grower: Grower, batch: Batch, n_nodes: int | None = None) -> None:
    """Count the rows afresh, in a tree cut back to so many nodes, without splitting."""
    grower.rewind(n_nodes or grower.tree.n_nodes)
    while len(batch):  # it stops short only if memory runs out
        n_taken = learn(grower, batch.rows, batch.labels, batch.weights, None)
        batch = batch[n_taken:]


def base_rate_of(batch: Batch, classes: int) -> np.ndarray:
    rows = np.bincount(batch.labels, batch.weights, classes) + 1e-3
    return rows / rows.sum()


def evaluate(
    grower: Grower, validation: Batch, depth: int, trials: tuple[TrialSplit, ...]
) -> GrowthStage:
    """Score the tree on rows held out, without class weights, which the labels do not follow."""
    probabilities = tree_probabilities([grower.freeze()], validation.rows, noisy=True)
    class_weights = grower.tree.arrays().class_weights
    probabilities /= np.where(class_weights > 0, class_weights, 1)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return GrowthStage(
        depth, grower.tree.n_nodes, probabilities, log_losses(probabilities, validation), trials
    )


def calibrate(
    grower: Grower, probabilities: np.ndarray, training: Batch, validation: Batch
) -> None:
    """Pull the leaves' models to the base rate, as far as their answers on `validation` call for.

    The answer p becomes p^(1 - pull) * base^pull, which the weights of a logistic model can hold.
    """
    log_base = np.log(base_rate_of(training, grower.tree.classes))
    pulls = PULLS[:, None, None]
    pulled = np.exp((1 - pulls) * np.log(probabilities + 1e-30) + pulls * log_base)
    of_labels = pulled[:, np.arange(len(validation)), validation.labels] / pulled.sum(axis=2)
    pull = best_pull(pull_scores(of_labels, limited_weights(validation)))
    if not pull:
        return
    intercept = grower.tree.features  # its index among a model's weights
    for name in ("weights", "iterates"):
        weights = grower.node_arrays()[name][: grower.tree.n_nodes]
        weights *= 1 - pull
        weights[..., intercept] += pull * log_base


def limited_weights(validation: Batch) -> np.ndarray:
    """Give the weights of rows held out, cut so that no one row decides."""
    if validation.weights is None:
        return np.ones(len(validation))
    return np.minimum(validation.weights, np.sqrt(len(validation)))


def log_losses(probabilities: np.ndarray, validation: Batch) -> np.ndarray:
    of_labels = probabilities[np.arange(len(validation)), validation.labels]
    return -np.log(of_labels + tuning.LEAST_PROBABILITY) * limited_weights(validation)


def shuffler(batch: Batch) -> Callable[[], Batch]:
    """Give a function that shuffles the batch. Its seed is fixed, so a plain tree needs none."""
    random = np.random.default_rng(0)
    return lambda: batch[random.permutation(len(batch))]


def train_root(grower: Grower, batch: Batch, shuffled: Callable[[], Batch]) -> None:
    """Give the root's model enough passes to see about ROOT_ROWS rows."""
    n_passes = min(math.ceil(tuning.ROOT_ROWS / len(batch)), tuning.MAX_ROOT_PASSES)
    for _ in range(n_passes):
        recount(grower, shuffled())


def split_level(grower: Grower, trial: TrialSplit | None) -> int:
    """Split each leaf that has the evidence, or under a trial each that can. Count the splits."""
    settings = grower.settings
    least_rows = int(settings.grace_period * tuning.LEVEL_GRACE)
    if trial is None:
        least_evidence = np.log(tuning.LEVEL_DELTA / settings.delta)
        if grower.tree.n_nodes == 1:
            least_evidence += tuning.ROOT_EVIDENCE
        return grower.split_level(least_evidence, least_rows, ANY_FEATURE)
    n_old_nodes = grower.tree.n_nodes
    n_splits = grower.split_level(-np.inf, least_rows, trial.feature)
    if not np.isnan(trial.cut):  # no gain shows where to cut, so the trial's cut replaces it
        nodes = grower.tree.arrays().nodes[:n_old_nodes]
        is_new_cut = (nodes["left"] >= n_old_nodes) & (nodes["categorical"] == 0)
        noisy_cut = trial.cut + settings.offsets[trial.feature]
        nodes["cuts"][is_new_cut] = trial.cut, noisy_cut
    return n_splits


def find_depth(grower: Grower, training: Batch, validation: Batch) -> GrowthStage:
    """Grow until the rows held out stop gaining, and give the deepest level near the best.

    Some patterns, such as parity, show no gain until after a split. So a root without evidence is
    split on trial, and must then prove itself. If its model has learnt nothing, the first trials
    are of features that interact.
    """
    shuffled = shuffler(training)
    train_root(grower, training, shuffled)
    root = evaluate(grower, validation, 0, ())
    if len(training) + len(validation) < grower.settings.grace_period:
        return root

    base_rate = base_rate_of(training, grower.tree.classes)
    can_prove = (validation.labels != base_rate.argmax()).sum() >= tuning.MIN_OTHERS
    base_losses = log_losses(np.tile(base_rate, (len(validation), 1)), validation)
    has_learnt_nothing = can_prove and z_score(root.losses, base_losses) < tuning.PROOF
    suspects: list[TrialSplit] = []
    least_levels = 0
    if has_learnt_nothing:
        # The last of the features needs no trial: below the others, it shows its gain.
        suspects = interacting_features(shuffled())[:-1]
        least_levels = tuning.BLIND_LEVELS

    best = root  # has the lowest loss
    chosen = root
    last = root
    while last.depth < tuning.MAX_LEVELS:
        if last.depth >= max(best.depth + tuning.LEVEL_PATIENCE, least_levels):
            break
        trials = last.trials
        if suspects or not split_level(grower, None):
            trial = suspects.pop() if suspects else TrialSplit()
            are_all_trials = len(trials) == last.depth  # none may follow a split on evidence
            if not can_prove or not are_all_trials or not split_level(grower, trial):
                break
            trials += (trial,)
        recount(grower, shuffled())
        last = evaluate(grower, validation, last.depth + 1, trials)
        if trials and z_score(last.losses, root.losses) < tuning.PROOF:
            continue
        if last.losses.sum() < best.losses.sum():
            best = last
        if z_score(best.losses, last.losses) < tuning.TOLERATED_LOSS:
            chosen = last
    return chosen


def grow_and_choose_depth(grower: Grower, batch: Batch) -> GrowthStage:
    """Grow a tree as deep as some of the rows, which are held out meanwhile, show to be useful."""
    held_out = spread_indices(int(len(batch) * tuning.HELD_OUT_SHARE), len(batch))
    training = batch[np.delete(np.arange(len(batch)), held_out)]
    validation = batch[held_out]
    class_weights = grower.freeze().arrays().class_weights
    validation = validation[class_weights[validation.labels] > 0]
    level = find_depth(grower, training, validation)
    finish(grower, batch, level.n_nodes)
    calibrate(grower, level.probabilities, training, validation)
    return level


def grow_to(grower: Grower, batch: Batch, level: GrowthStage) -> None:
    """Grow a tree to the depth, and with the trials, of a level that another tree has chosen."""
    shuffled = shuffler(batch)
    train_root(grower, batch, shuffled)
    for depth in range(level.depth):
        split_level(grower, level.trials[depth] if depth < len(level.trials) else None)
        recount(grower, shuffled())
    finish(grower, batch)


def finish(grower: Grower, batch: Batch, n_nodes: int | None = None) -> None:
    """Count every row once, and leave the rest to the stream."""
    shuffled = shuffler(batch)
    recount(grower, shuffled(), n_nodes)
    grower.resume()
