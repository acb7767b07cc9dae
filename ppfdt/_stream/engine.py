"""Train trees on a stream: straight from its rows, or from posterior draws of their originals."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from ppfdt._core import Tree
from ppfdt._kernels.threads import Backlog, mapper
from ppfdt._priors.gaussian import draw as _draw
from ppfdt._priors.gaussian.layout import Sample, centre_and_spread, usable_spread
from ppfdt._priors.gaussian.stream import Restoration
from ppfdt._scoring.importance import importances
from ppfdt._scoring.predictor import Scorer
from ppfdt._stream.budget import Budget, component_bytes, window_row_bytes
from ppfdt._stream.settings import Settings
from ppfdt._tree import learn as _learn
from ppfdt._tree.prune import replace_subtree

# The rows held back are replayed, with fresh draws, until the trees have seen about this many.
REPLAYED_ROWS, MOST_REPLAYS = 65536, 32
REHEARSED_ROWS, MOST_REHEARSALS = 4096, 8  # without draws, only the root's model sees them again
# Trees on a shared mixture's draws are as accurate with half the rows each. That is measured on
# steady streams only, so a forest that adapts to drift keeps the full rate.
BAGGING_MEAN, BAGGING_MEAN_ON_DRAWS = 1.0, 0.5
HOLD_OUT_EVERY = 32  # rows, for each that trees skip so that it can judge them
EVENTS_KEPT = 1000
PIECES_AHEAD = 8  # that one thread may restore before the other has learnt them
TREE, DRAWS, BAGGING, ORDER = range(4)  # purposes of random keys

Map = Callable[..., Iterable[Any]]


class DriftEvent(NamedTuple):
    """One replaced subtree. Positions count rows from the start of the stream."""

    position: int  # where the change was detected
    onset: int  # where it is thought to have begun
    depth: int  # of the subtree's root: 0 is the whole tree
    leaves: int  # that were dropped


@dataclass
class Member:
    """One tree, and the keys of its own draws and bagging."""

    tree: Tree
    draws: int
    bagging: int

    @classmethod
    def create(cls, settings: Settings, budget: Budget, index: int) -> Self:
        tree = Tree(settings, settings.key(TREE, index))
        tree.max_nodes, tree.max_slots = budget.nodes, budget.slots
        tree.pool_bytes = budget.pool_bytes
        return cls(tree, settings.key(DRAWS, index), settings.key(BAGGING, index))


@dataclass
class Engine:
    """The trees of one model, and the restoration that they share."""

    settings: Settings
    members: list[Member]
    restoration: Restoration | None
    centre: np.ndarray  # of each column, in the rows held back
    spread: np.ndarray
    position: int = 0
    events: list[DriftEvent] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.scorer = Scorer(self.settings, [m.tree for m in self.members], self.restoration)

    @classmethod
    def start(
        cls, settings: Settings, budget: Budget, X: np.ndarray, y: np.ndarray, threads: int
    ) -> Self:
        """Build from the first rows of a stream, which are all at hand and can be used again."""
        members = [Member.create(settings, budget, index) for index in range(settings.trees)]
        centre, spread = centre_and_spread(X)
        scale = 1 / usable_spread(centre, spread)
        centre[settings.categorical], scale[settings.categorical] = 0, 1
        for member in members:
            member.tree.plant(centre, scale)
        random = np.random.default_rng(settings.key(ORDER))
        if not settings.restored:
            engine = cls(settings, members, None, centre, spread)
            for _ in range(min(MOST_REHEARSALS, REHEARSED_ROWS // len(y)) * settings.linear):
                # The order is not random, so that a plain tree needs no seed to be repeatable.
                order = np.argsort(np.arange(len(y)) * 0.6180339887 % 1, kind="stable")
                for member in members:
                    _learn.rehearse(member.tree, X[order], y[order])
            engine.learn(X, y, threads)
            return engine

        restoration = Restoration.start(settings, budget, centre, spread, X, y)
        sample = restoration.window[: len(y)]
        engine = cls(settings, members, restoration, centre, spread, len(y))
        passes = min(-(-REPLAYED_ROWS // len(y)), MOST_REPLAYS)
        with mapper(min(threads, len(members))) as run:
            for replay in range(passes):
                order = random.permutation(len(y))
                rows = X[order], sample[order], y[order], -(replay + 1) * len(y)
                list(run(partial(engine._replay, *rows), members))
        return engine

    def n_leaves(self) -> int:
        return sum((member.tree.n_nodes + 1) // 2 for member in self.members)

    def importances(self) -> np.ndarray:
        return importances([member.tree for member in self.members])

    def memory_bytes(self) -> int:
        total = sum(member.tree.memory_bytes() for member in self.members)
        if restoration := self.restoration:
            size = restoration.layout.size
            rows = min(self.position, len(restoration.labels))
            total += rows * window_row_bytes(self.settings, size) + 16 * self.settings.classes
            total += len(restoration.moments.count) * component_bytes(self.settings, size)
        return total

    def _replay(
        self, X: np.ndarray, sample: Sample, y: np.ndarray, at: int, member: Member
    ) -> None:
        assert self.restoration
        repeats = self._repeats(member, at, len(y), hold_out=False)
        rows = self.restoration.draw(X, sample, y, member.draws, at, repeats)
        _learn.learn(member.tree, rows, y, repeats)

    def _repeats(self, member: Member, at: int, n: int, hold_out: bool) -> np.ndarray:
        """How often the tree counts each of n rows from position `at`."""
        if self.settings.bagged:
            sparing = self.settings.restored and not self.settings.adapt_to_drift
            mean = BAGGING_MEAN_ON_DRAWS if sparing else BAGGING_MEAN
            repeats = _draw.poisson(member.bagging, at, n, mean)
            repeats[0] |= not (repeats[0] or member.tree.clock)  # so that no tree is empty
        else:
            repeats = np.ones(n, np.uint8)
        if hold_out:
            repeats[-at % HOLD_OUT_EVERY :: HOLD_OUT_EVERY] = 0
        return repeats

    def learn(self, X: np.ndarray, y: np.ndarray, threads: int) -> None:
        """Learn checked rows. The result depends on neither the batches nor the threads."""
        if self.restoration is None and not self.settings.bagged:
            self._learn_directly(X, y)
            return
        alone = len(self.members) == 1 and not self.settings.adapt_to_drift
        if self.restoration and alone and threads > 1 and len(y) > 4096:
            self._learn_pipelined(X, y, self.restoration)
            return
        with mapper(min(threads, len(self.members))) as run:
            first = self.position
            while (done := self.position - first) < len(y):
                self._learn_piece(X[done:], y[done:], run)

    def _learn_directly(self, X: np.ndarray, y: np.ndarray) -> None:
        tree = self.members[0].tree
        first = tree.clock
        try:
            while (done := tree.clock - first) < len(y):
                _learn.learn(tree, X[done:], y[done:], None, X[done:])
                self.position = tree.clock
                self._respond(tree)
        finally:
            self.position = tree.clock  # true after an interrupt too

    def _learn_piece(self, X: np.ndarray, y: np.ndarray, run: Map) -> None:
        """Learn rows up to the next stop, or until the first tree detects drift."""
        at, restoration = self.position, self.restoration
        n = restoration.next_stop(at) - at if restoration else 1 << 15
        X, y = X[:n], y[:n]
        sample = restoration.project(X) if restoration else None
        followers = self.members
        if self.settings.adapt_to_drift or len(followers) == 1:
            leader, *followers = followers
            rows, repeats = self._rows_for(leader, X, sample, y, at)
            n = _learn.learn(leader.tree, rows, y, repeats, X)
            X, y = X[:n], y[:n]

        def follow(member: Member) -> None:
            (rows, repeats), done = self._rows_for(member, X, sample, y, at), 0
            while done < len(y):
                done += _learn.learn(member.tree, rows[done:], y[done:], repeats[done:], X[done:])
                if alarm := _learn.alarm(member.tree):
                    replace_subtree(member.tree, alarm[0])

        list(run(follow, followers))
        self._advance(sample, y)

    def _learn_pipelined(self, X: np.ndarray, y: np.ndarray, restoration: Restoration) -> None:
        """Keep the mixture on this thread, while the tree learns a little later on another."""
        member, first = self.members[0], self.position

        def grow(rows: Callable[[], np.ndarray], labels: np.ndarray, repeats: np.ndarray) -> None:
            _learn.learn(member.tree, rows(), labels, repeats)

        with Backlog(PIECES_AHEAD) as backlog:
            while (at := self.position) - first < len(y):
                piece = slice(at - first, restoration.next_stop(at) - first)
                sample = restoration.project(X[piece])
                repeats = self._repeats(member, at, len(y[piece]), hold_out=True)
                draw = copy(restoration).draw  # from this mixture, whenever it runs
                rows = cache(partial(draw, X[piece], sample, y[piece], member.draws, at, repeats))
                if backlog.is_busy():  # otherwise the other thread has time to draw them
                    rows()
                backlog.add(grow, rows, y[piece], repeats)
                restoration.admit(sample, y[piece], at)
                self.position += len(repeats)
                self._review(at, backlog.finish)

    def _rows_for(
        self, member: Member, X: np.ndarray, sample: Sample | None, y: np.ndarray, at: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows that one tree learns, and how often it counts each."""
        repeats = self._repeats(member, at, len(y), hold_out=self.settings.restored)
        if self.restoration and sample:
            return self.restoration.draw(X, sample, y, member.draws, at, repeats), repeats
        return X, repeats

    def _advance(self, sample: Sample | None, y: np.ndarray) -> None:
        """Move past rows that every tree has learnt, and do what falls due there."""
        restoration, at = self.restoration, self.position
        if restoration and sample:
            restoration.admit(sample[: len(y)], y, at)
        self.position += len(y)
        if not self._respond(self.members[0].tree):
            self._review(at)

    def _review(self, start: int, wait_for_trees: Callable[[], None] = lambda: None) -> None:
        """Let the restoration act, if the piece that began at `start` has reached a stop."""
        restoration, forgetful = self.restoration, self.settings.adapt_to_drift
        if not restoration or self.position != restoration.next_stop(start):
            return
        if restoration.is_due(self.position, forgetful):
            wait_for_trees()
            first = restoration.absorbed + -restoration.absorbed % HOLD_OUT_EVERY
            places = restoration.places(first, self.position, HOLD_OUT_EVERY)
            self.scorer.judge(restoration.window[places], restoration.labels[places])
        restoration.review(self.position, forgetful)

    def _respond(self, tree: Tree) -> bool:
        """Act on the first tree's drift alarm, if it has one."""
        if not (alarm := _learn.alarm(tree)):
            return False
        onset = self.position - (tree.clock - alarm[1])
        event = DriftEvent(self.position, onset, *replace_subtree(tree, alarm[0]))
        self.events = [*self.events[1 - EVENTS_KEPT :], event]
        if self.restoration:
            self.restoration.forget(onset, self.position)
        return True
