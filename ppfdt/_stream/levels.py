"""Start a tree on rows that are all at hand: a level per pass, for as long as that helps.

Counts are forgotten between passes, so a split's evidence counts each row once. The leaves' models
are kept, and so get many passes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppfdt._core import Grower
from ppfdt._priors.base import Batch, spaced
from ppfdt._scoring.leaves import add_probabilities
from ppfdt._stream import tuning
from ppfdt._stream.interaction import interacting_features
from ppfdt._tree.learn import learn

ANY_FEATURE = -1


class Level(NamedTuple):
    """A tree as it stood after some level."""

    depth: int
    n_nodes: int
    losses: np.ndarray  # on the rows held out
    trials: tuple[int, ...]  # the feature of each level that was split without evidence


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
    return losses_under(shares, unseen)


def losses_under(shares: np.ndarray, unseen: Batch) -> np.ndarray:
    losses = -np.log(shares[np.arange(len(unseen)), unseen.labels] + tuning.LEAST_CHANCE)
    return losses if unseen.weights is None else losses * unseen.weights


def shuffler(batch: Batch) -> Callable[[], Batch]:
    """It takes no seed, so that a plain tree needs none."""
    random = np.random.default_rng(0)
    return lambda: batch[random.permutation(len(batch))]


def train_root(grower: Grower, batch: Batch, mixed: Callable[[], Batch]) -> None:
    for _ in range(min(-(-tuning.ROOT_ROWS // len(batch)), tuning.MOST_ROOT_PASSES)):
        go_over(grower, mixed())


def split_level(grower: Grower, trial: int | None) -> int:
    """A `trial` needs no evidence, and names its feature or is `ANY_FEATURE`."""
    settings = grower.settings
    least = np.log(tuning.LEVEL_DELTA / settings.delta)
    least += tuning.ROOT_EVIDENCE * (grower.tree.n_nodes == 1)
    rows = int(settings.grace_period * tuning.LEVEL_GRACE)
    if trial is None:
        return grower.split_level(least, rows, ANY_FEATURE)
    return grower.split_level(-np.inf, rows, trial)


def find_depth(grower: Grower, known: Batch, unseen: Batch) -> Level:
    """Grow until the rows held out stop gaining, and give the level to go back to.

    Some patterns, such as parity, show no gain until after a split. So a root without evidence is
    split on trial, and must then prove itself. If its model has learnt nothing, the first trials
    are of features that interact.
    """
    mixed = shuffler(known)
    train_root(grower, known, mixed)
    root = best = chosen = last = Level(0, 1, losses_of(grower, unseen), ())
    if len(known) + len(unseen) < grower.settings.grace_period:
        return root
    rows = np.bincount(known.labels, known.weights, grower.tree.classes)
    base_rate = losses_under(np.tile(rows / rows.sum(), (len(unseen), 1)), unseen)
    is_blind = lead(root.losses, base_rate) < tuning.PROOF
    suspects = interacting_features(mixed())[:-1] if is_blind else []
    while last.depth < min(best.depth + tuning.LEVEL_PATIENCE, tuning.MOST_LEVELS):
        trials = last.trials
        if suspects or not split_level(grower, None):
            trials += (suspects.pop() if suspects else ANY_FEATURE,)
            if len(trials) <= last.depth or not split_level(grower, trials[-1]):
                break
        go_over(grower, mixed())
        losses = losses_of(grower, unseen)
        last = Level(last.depth + 1, grower.tree.n_nodes, losses, trials)
        if last.trials and lead(losses, root.losses) < tuning.PROOF:
            continue
        best = last if losses.sum() < best.losses.sum() else best
        chosen = last if lead(best.losses, losses) < tuning.TOLERATED_LOSS else chosen
    return chosen


def pilot_tree(plant: Callable[[bool], Grower], batch: Batch) -> tuple[Grower, Level]:
    """Find the depth, and whether leaves should have squares. `plant` is told the latter."""
    held_out = spaced(int(len(batch) * tuning.HELD_OUT_SHARE), len(batch))
    known, unseen = batch[np.delete(np.arange(len(batch)), held_out)], batch[held_out]
    level = find_depth(pilot := plant(False), known, unseen)
    if len(unseen):
        few = known[: tuning.SQUARES_ROWS]
        train_root(rival := plant(True), few, shuffler(few))
        if lead(losses_of(rival, unseen), level.losses) > tuning.SQUARES_LEAD:
            return rival, find_depth(rival, known, unseen)
    return pilot, level


def grow_to(grower: Grower, batch: Batch, level: Level) -> None:
    """Grow a tree as deep as another has proved useful."""
    mixed = shuffler(batch)
    train_root(grower, batch, mixed)
    for depth in range(level.depth):
        split_level(grower, level.trials[depth] if depth < len(level.trials) else None)
        go_over(grower, mixed())


def finish(grower: Grower, batch: Batch, n_nodes: int | None) -> None:
    """Count every row once, and leave the rest to the stream."""
    go_over(grower, shuffler(batch)(), n_nodes)
    grower.resume()
