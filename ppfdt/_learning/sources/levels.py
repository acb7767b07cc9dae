"""Start a tree on rows that are all at hand: a level per pass, for as long as that helps.

Counts are forgotten between passes, so a split's evidence counts each row once. The leaves' models
are kept, and so get many passes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppfdt._core import Grower
from ppfdt._learning import tuning
from ppfdt._learning.calibration import PULLS, best_pull, pull_scores
from ppfdt._learning.sources.interaction import TrialSplit, interacting_features
from ppfdt._priors.base import Batch, spaced
from ppfdt._scoring.predictor import tree_probabilities
from ppfdt._tree.learn import learn


class Level(NamedTuple):
    """A tree as it stood after some level."""

    depth: int
    n_nodes: int
    shares: np.ndarray  # [row held out][class]
    losses: np.ndarray  # [row held out]
    trials: tuple[TrialSplit, ...]  # of the first levels, if they were split without evidence


def lead(first: np.ndarray, second: np.ndarray) -> float:
    """Give the standard errors by which the first losses are the lower."""
    gains = second - first
    return float(gains.sum() / np.sqrt((gains**2).sum() + 1e-9))


def go_over(grower: Grower, batch: Batch, n_nodes: int | None = None) -> None:
    """Count the rows afresh, in a tree cut back to so many nodes, without splitting."""
    grower.rewind(n_nodes or grower.tree.n_nodes)
    while len(batch):  # it stops short only if memory runs out
        batch = batch[learn(grower, batch.rows, batch.labels, batch.weights, None) :]


def base_rate_of(batch: Batch, classes: int) -> np.ndarray:
    rows = np.bincount(batch.labels, batch.weights, classes) + 1e-3
    return rows / rows.sum()


def tested(grower: Grower, unseen: Batch, depth: int, trials: tuple[TrialSplit, ...]) -> Level:
    """Class weights are undone, since labels know none."""
    shares = tree_probabilities([grower.freeze()], unseen.rows, noisy=True)
    class_weights = grower.tree.arrays().class_weights
    shares /= np.where(class_weights > 0, class_weights, 1)
    shares /= shares.sum(axis=1, keepdims=True)
    return Level(depth, grower.tree.n_nodes, shares, losses_under(shares, unseen), trials)


def soften(grower: Grower, shares: np.ndarray, batch: Batch, unseen: Batch) -> None:
    """Pull the models to the base rate, as far as their `shares` on rows held out ask for.

    The answer p becomes p^(1 - pull) * base^pull, which the leaves' weights can hold.
    """
    log_base = np.log(base_rate_of(batch, grower.tree.classes))
    pulls = PULLS[:, None, None]
    pulled = np.exp((1 - pulls) * np.log(shares + 1e-30) + pulls * log_base)
    chances = pulled[:, np.arange(len(unseen)), unseen.labels] / pulled.sum(axis=2)
    pull = best_pull(pull_scores(chances, limited_weights(unseen)))
    for name in ("weights", "iterates") if pull else ():
        weights = grower.node_arrays()[name][: grower.tree.n_nodes]
        weights *= 1 - pull
        weights[..., grower.tree.features] += pull * log_base


def limited_weights(unseen: Batch) -> np.ndarray:
    """Give the weights of rows held out, cut so that no one row decides."""
    if unseen.weights is None:
        return np.ones(len(unseen))
    return np.minimum(unseen.weights, np.sqrt(len(unseen)))


def losses_under(shares: np.ndarray, unseen: Batch) -> np.ndarray:
    chances = shares[np.arange(len(unseen)), unseen.labels]
    return -np.log(chances + tuning.LEAST_CHANCE) * limited_weights(unseen)


def shuffler(batch: Batch) -> Callable[[], Batch]:
    """It takes no seed, so that a plain tree needs none."""
    random = np.random.default_rng(0)
    return lambda: batch[random.permutation(len(batch))]


def train_root(grower: Grower, batch: Batch, mixed: Callable[[], Batch]) -> None:
    for _ in range(min(-(-tuning.ROOT_ROWS // len(batch)), tuning.MOST_ROOT_PASSES)):
        go_over(grower, mixed())


def split_level(grower: Grower, trial: TrialSplit | None) -> int:
    settings = grower.settings
    least = np.log(tuning.LEVEL_DELTA / settings.delta)
    least += tuning.ROOT_EVIDENCE * (grower.tree.n_nodes == 1)
    rows = int(settings.grace_period * tuning.LEVEL_GRACE)
    if trial is None:
        return grower.split_level(least, rows, -1)
    before, count = grower.tree.n_nodes, grower.split_level(-np.inf, rows, trial.feature)
    if not np.isnan(trial.cut):  # no gain shows where to cut
        nodes = grower.tree.arrays().nodes[:before]
        moved = (nodes["left"] >= before) & (nodes["categorical"] == 0)
        nodes["cuts"][moved] = trial.cut, trial.cut + settings.offsets[trial.feature]
    return count


def find_depth(grower: Grower, known: Batch, unseen: Batch) -> Level:
    """Grow until the rows held out stop gaining, and give the level to go back to.

    Some patterns, such as parity, show no gain until after a split. So a root without evidence is
    split on trial, and must then prove itself. If its model has learnt nothing, the first trials
    are of features that interact.
    """
    mixed = shuffler(known)
    train_root(grower, known, mixed)
    root = best = chosen = last = tested(grower, unseen, 0, ())
    if len(known) + len(unseen) < grower.settings.grace_period:
        return root
    base_rate = base_rate_of(known, grower.tree.classes)
    can_prove = (unseen.labels != base_rate.argmax()).sum() >= tuning.FEWEST_OTHERS
    blind = losses_under(np.tile(base_rate, (len(unseen), 1)), unseen)
    is_blind = can_prove and lead(root.losses, blind) < tuning.PROOF
    suspects = interacting_features(mixed())[:-1] if is_blind else []
    least_levels = tuning.BLIND_LEVELS if is_blind else 0
    while last.depth < np.clip(
        best.depth + tuning.LEVEL_PATIENCE, least_levels, tuning.MOST_LEVELS
    ):
        trials = last.trials
        if suspects or not split_level(grower, None):
            trials += (suspects.pop() if suspects else TrialSplit(),)
            if not can_prove or len(trials) <= last.depth or not split_level(grower, trials[-1]):
                break
        go_over(grower, mixed())
        last = tested(grower, unseen, last.depth + 1, trials)
        losses = last.losses
        if last.trials and lead(losses, root.losses) < tuning.PROOF:
            continue
        best = last if losses.sum() < best.losses.sum() else best
        chosen = last if lead(best.losses, losses) < tuning.TOLERATED_LOSS else chosen
    return chosen


def grow_and_choose_depth(grower: Grower, batch: Batch) -> Level:
    """Grow a tree as deep as some of the rows, which are held out meanwhile, show to be useful."""
    held_out = spaced(int(len(batch) * tuning.HELD_OUT_SHARE), len(batch))
    known = batch[np.delete(np.arange(len(batch)), held_out)]
    unseen = batch[held_out]
    unseen = unseen[grower.freeze().arrays().class_weights[unseen.labels] > 0]
    level = find_depth(grower, known, unseen)
    finish(grower, batch, level.n_nodes)
    soften(grower, level.shares, known, unseen)
    return level


def grow_to(grower: Grower, batch: Batch, level: Level) -> None:
    """Grow a bagged tree as deep as another has proved useful."""
    mixed = shuffler(batch)
    train_root(grower, batch, mixed)
    for depth in range(level.depth):
        split_level(grower, level.trials[depth] if depth < len(level.trials) else None)
        go_over(grower, mixed())
    finish(grower, batch)


def finish(grower: Grower, batch: Batch, n_nodes: int | None = None) -> None:
    """Count every row once, and leave the rest to the stream."""
    go_over(grower, shuffler(batch)(), n_nodes)
    grower.resume()
