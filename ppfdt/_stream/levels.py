"""Start a tree on rows that are all at hand: a level per pass, for as long as that helps.

Counts are forgotten between passes, so a split's evidence counts each row once. The leaves' models
are kept, and so get many passes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppfdt._core import Grower
from ppfdt._priors.base import Batch
from ppfdt._scoring.leaves import add_probabilities
from ppfdt._stream import tuning
from ppfdt._tree.learn import learn


class Level(NamedTuple):
    """A tree as it stood after some level."""

    depth: int
    n_nodes: int
    losses: np.ndarray  # on the rows held out
    trials: int  # of the levels, those that were split without evidence


def lead(first: np.ndarray, second: np.ndarray) -> float:
    """Give the standard errors by which the first losses are the lower."""
    gains = second - first
    return float(gains.sum() / np.sqrt((gains**2).sum() + 1e-9))


def go_over(grower: Grower, batch: Batch, n_nodes: int | None = None) -> None:
    """Count the rows afresh, in a tree cut back to so many nodes, without splitting."""
    grower.rewind(n_nodes or grower.tree.n_nodes)
    while len(batch):  # it stops short only if memory runs out
        batch = batch[learn(grower, batch.rows, batch.labels, batch.weights, None) :]


def losses_of(grower: Grower, unseen: Batch) -> np.ndarray:
    shares = np.zeros((len(unseen), grower.tree.classes))
    add_probabilities(grower.freeze(), unseen.rows, None, True, shares)
    losses = -np.log(shares[np.arange(len(unseen)), unseen.labels] + tuning.LEAST_CHANCE)
    return losses if unseen.weights is None else losses * unseen.weights


def shuffler(batch: Batch) -> Callable[[], Batch]:
    """It takes no seed, so that a plain tree needs none."""
    random = np.random.default_rng(0)
    return lambda: batch[random.permutation(len(batch))]


def train_root(grower: Grower, batch: Batch, mixed: Callable[[], Batch]) -> None:
    for _ in range(min(-(-tuning.ROOT_ROWS // len(batch)), tuning.MOST_ROOT_PASSES)):
        go_over(grower, mixed())


def split_level(grower: Grower, on_trial: bool) -> int:
    settings = grower.settings
    least = np.log(tuning.LEVEL_DELTA / settings.delta)
    least += tuning.ROOT_EVIDENCE * (grower.tree.n_nodes == 1)
    rows = settings.grace_period * tuning.LEVEL_GRACE
    return grower.split_level(-np.inf if on_trial else least, int(rows))


def find_depth(grower: Grower, known: Batch, unseen: Batch) -> Level:
    """Grow until the rows held out stop gaining, and give the level to go back to.

    Some patterns, such as parity, show no gain until after a split. So a root without evidence is
    split on trial, and must then prove itself.
    """
    mixed = shuffler(known)
    train_root(grower, known, mixed)
    root = best = chosen = last = Level(0, 1, losses_of(grower, unseen), 0)
    may_split = len(known) + len(unseen) >= grower.settings.grace_period
    while may_split and last.depth < min(best.depth + tuning.LEVEL_PATIENCE, tuning.MOST_LEVELS):
        on_trial = not split_level(grower, False)
        if on_trial and not (last.trials == last.depth and split_level(grower, True)):
            break
        go_over(grower, mixed())
        losses = losses_of(grower, unseen)
        last = Level(last.depth + 1, grower.tree.n_nodes, losses, last.trials + on_trial)
        if last.trials and lead(losses, root.losses) < tuning.PROOF:
            continue
        best = last if losses.sum() < best.losses.sum() else best
        chosen = last if lead(best.losses, losses) < tuning.TOLERATED_LOSS else chosen
    return chosen


def grow_to(grower: Grower, batch: Batch, level: Level) -> None:
    """Grow a tree as deep as another has proved useful."""
    mixed = shuffler(batch)
    train_root(grower, batch, mixed)
    for depth in range(level.depth):
        split_level(grower, depth < level.trials)
        go_over(grower, mixed())


def finish(grower: Grower, batch: Batch, n_nodes: int | None) -> None:
    """Count every row once, and leave the rest to the stream."""
    go_over(grower, shuffler(batch)(), n_nodes)
    grower.resume()
