"""The source for additive noise: trees learn posterior draws of the rows' originals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ppfdt._kernels.signals import HeldSignals
from ppfdt._kernels.threads import Workers
from ppfdt._learning import tuning
from ppfdt._learning.budget import Budget, held_row_bytes, histograms_within, rows_within
from ppfdt._learning.row_learner import RowLearner
from ppfdt._learning.settings import DRAWS, JUDGING, ORDER, Settings
from ppfdt._learning.sources.base import CopyPlan, Source, Start, Teacher
from ppfdt._learning.sources.blend import current_blend, rows_to_judge, weigh_members
from ppfdt._learning.sources.evidence import Evidence
from ppfdt._learning.sources.originals import Originals
from ppfdt._learning.trees import Trees
from ppfdt._priors.base import Batch, spaced
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.gaussian.tuning import MOST_COMPONENTS
from ppfdt._priors.histogram.grid import BINS
from ppfdt._priors.layout import (
    FULL_COVARIANCE,
    Layout,
    block_size,
    centre_and_spread,
    usable_spread,
)
from ppfdt._priors.sums import PriorSums
from ppfdt._priors.tuning import WINDOW_ROWS
from ppfdt._priors.window import Priors
from ppfdt._scoring.predictor import TREES_ALONE, Blend, Predictor
from ppfdt.noise._channel import Channel

REPLAYED_PIECE = 4096  # rows, so that one thread can draw while another learns


def make_priors(settings: Settings, budget: Budget, layout: Layout) -> Priors:
    components = budget.components, budget.histograms
    return Priors(layout, settings.classes, budget.window, components, settings.adapt_to_drift)


def layout_for(settings: Settings, budget: Budget, trees: Trees) -> Layout:
    spread = usable_spread(trees.centre, np.maximum(trees.spread, settings.channel.deviation))
    return Layout(settings.channel, settings.categorical, trees.centre, spread, budget.block)


def is_negligible(channel: Channel, spread: np.ndarray) -> bool:
    faint = (channel.deviation <= tuning.NEGLIGIBLE_NOISE * spread)[spread > 0]
    return bool(faint.size and faint.all()) and not channel.responses


@dataclass
class Draws(Source):
    """The priors that all the trees share, and the evidence from which their blend is chosen."""

    settings: Settings
    priors: Priors
    evidence: Evidence

    def __post_init__(self) -> None:
        self._keys = [self.settings.key(DRAWS, tree) for tree in self.settings.tree_ids]

    @classmethod
    def budget_within(cls, settings: Settings, cap: int) -> tuple[Budget, int]:
        """Rows and Gaussians get up to a quarter each, and histograms an eighth."""
        units = np.maximum(settings.channel.deviation, 1)  # any will do, to learn the sizes
        for largest in (FULL_COVARIANCE, 32, 16, 8):
            block = block_size(settings.categorical, largest)
            layout = Layout(settings.channel, settings.categorical, units, units, block)
            if components := cap // 4 // (settings.classes * layout.component_bytes()):
                break
        components = min(max(components, 1), MOST_COMPONENTS)
        histograms, tables = histograms_within(settings, cap // 8, 0, BINS)
        mixtures = settings.classes * (components * layout.component_bytes() + 16) + tables
        row = held_row_bytes(settings) + layout.row_bytes()
        window = rows_within(cap // 4, row, WINDOW_ROWS)
        warm_up = min(window, tuning.BRIEF_WARM_UP) if settings.adapt_to_drift else window
        return Budget(warm_up, window, block, components, histograms), window * row + mixtures

    @classmethod
    def start(cls, settings: Settings, budget: Budget, batch: Batch, threads: int) -> Start:
        """Learn the blend from some of the rows, which are held out, and then learn those too."""
        centre, spread = centre_and_spread(batch.rows)
        if is_negligible(batch.channel, spread):
            return Originals.start(replace(settings, restored=False), budget, batch, threads)
        centre[settings.categorical] = 0
        trees = Trees.planted(settings, budget, centre, spread)
        priors = make_priors(settings, budget, layout_for(settings, budget, trees))
        evidence = Evidence.believed(priors, bool(np.isnan(batch.rows).any()), settings.linear)
        source, n = cls(settings, priors, evidence), len(batch)

        held_out = spaced(rows_to_judge(n, len(centre), settings.classes), n)
        known = batch[np.delete(np.arange(n), held_out)]
        unseen = replace(batch, weights=None)[held_out.repeat(batch.repeats(0)[held_out])]
        passes = replays(n)
        priors.start(batch, held_out, threads)
        source._replay(trees, known, range(passes // 2), n, threads)
        source._judge(trees, priors.freeze(), priors.fitted_rows, unseen, n)
        priors.add_held_out(held_out, threads)
        source._replay(trees, batch, range(passes // 2, passes), n, threads)
        return Start(source, trees, n)

    def next_stop(self, position: int) -> int:
        return self.priors.next_stop(position)

    def teacher(self, trees: Trees) -> Teacher:
        frozen = self.priors.freeze()

        def draws(tree: int, batch: Batch, position: int) -> Batch:
            batch = trees.bagged(tree, batch, position)
            weights = batch.weights
            if position >= 0:  # replays are at positions below 0
                weights = np.ones(len(batch), np.float32) if weights is None else weights.copy()
                weights[-position % tuning.HOLD_OUT_EVERY :: tuning.HOLD_OUT_EVERY] = 0
            own = Batch(batch.rows, batch.labels, weights, batch.channel)
            own.rows = frozen.draw(own, self._keys[tree], position)
            return own

        return draws

    def absorb(self, batch: Batch, position: int) -> None:
        self.priors.absorb(batch, position)

    def review(self, trees: Trees, position: int, workers: Workers) -> None:
        """Whenever the priors change, test the outgoing model on rows that no member has seen."""
        priors = self.priors
        if not priors.is_due(position):
            priors.review(position, workers.threads)
            return
        positions = priors.remembered(position)
        most = rows_to_judge(4 * len(positions), len(trees.centre), self.settings.classes)
        new = positions[positions >= priors.summed]
        unseen = priors.reports(new[new % tuning.HOLD_OUT_EVERY == 0][-most:])
        outgoing = priors.freeze(), priors.fitted_rows
        priors.review(position, workers.threads)
        workers.finish()
        self._judge(trees, *outgoing, unseen, position)

    def forget(self, onset: int, position: int) -> None:
        self.priors.forget(onset, position)
        self.evidence = self.evidence.without_pulls()

    def discount(self, factor: float, position: int) -> None:
        self.priors.discount(factor)

    def row_learner(self, trees: Trees, position: int, rows: int) -> RowLearner | None:
        if self.settings.class_weight == "balanced" or self.priors.gaussian.frozen.absent:
            return None
        rows = min(rows, self.next_stop(position) - position - 1)
        drawer = self.priors.freeze().drawer
        return RowLearner(
            trees.growers[0], rows, drawer, self._keys[0], position, tuning.HOLD_OUT_EVERY
        )

    def class_rows(self, trees: Trees) -> np.ndarray:
        return self.priors.class_rows

    def add_mixtures(self, predictor: Predictor, trees: Trees) -> None:
        predictor.priors = self.priors.freeze()
        predictor.blend = current_blend(self.priors, trees.growers, self.evidence)

    def final_priors(self, trees: Trees, position: int) -> FrozenPriors:
        self.priors.finish(position)
        return self.priors.freeze()

    def final_sums(self, position: int) -> "DrawSums":
        self.priors.finish(position)
        return DrawSums(PriorSums.of(self.priors, self.settings.categorical), self.evidence)

    def forget_rows(self, trees: Trees, position: int) -> None:
        self.priors.forget_rows(position)

    def copy(self, change: CopyPlan, trees: Trees, position: int) -> Source:
        settings, budget, codes, has_new_units = change
        if not settings.restored:
            return Originals()
        old = self.priors
        is_same_shape = (old.layout.size, len(old.labels)) == (budget.block, budget.window)
        is_same_noise = np.array_equal(settings.channel.variance, self.settings.channel.variance)
        gains_histograms = budget.histograms and not old.histogram
        if is_same_shape and is_same_noise and not gains_histograms and not has_new_units:
            priors = old.widen(codes, settings.classes, (budget.components, budget.histograms))
        else:
            priors = make_priors(settings, budget, layout_for(settings, budget, trees))
            old.widen_into(priors, codes, position)
        return Draws(settings, priors, replace(self.evidence, has_histogram=bool(priors.histogram)))

    def memory_bytes(self, position: int) -> int:
        return self.priors.memory_bytes(position)

    def _replay(self, trees: Trees, batch: Batch, passes: range, rows: int, threads: int) -> None:
        """Learn fresh draws of some of a stream's first `rows`, once for each pass."""
        teacher = self.teacher(trees)
        with HeldSignals() as signals, Workers(threads, len(trees)) as workers:
            for count in passes if len(trees) else ():
                random = np.random.default_rng(self.settings.key(ORDER, count))
                order = random.permutation(len(batch))
                for tree, grower in enumerate(trees.growers):
                    workers.add(tree, grower.forget_effects)
                for start in range(0, len(batch), REPLAYED_PIECE):
                    signals.deliver()
                    piece = batch[order[start : start + REPLAYED_PIECE]]
                    position = start - (count + 1) * rows
                    for tree in range(len(trees)):
                        trees.teach(tree, partial(teacher, tree, piece, position), None, workers)

    def _judge(
        self, trees: Trees, priors: FrozenPriors, rows: np.ndarray, unseen: Batch, position: int
    ) -> None:
        """Add to the evidence, for priors that were fitted on so many `rows` of each class."""
        if len(trees) and len(unseen):
            key = self.settings.key(JUDGING, position)
            self.evidence = weigh_members(self.evidence, priors, rows, trees, unseen, key)


def replays(rows: int) -> int:
    return min(-(-tuning.REPLAYED_ROWS // rows), tuning.MOST_REPLAYS)


@dataclass(frozen=True)
class DrawSums:
    """The `Sums` of streams of draws."""

    priors: PriorSums
    evidence: Evidence

    def recoded(self, codes: Mapping[int, np.ndarray]) -> Self:
        return replace(self, priors=self.priors.recoded(codes))

    def plus(self, other: Self, key: int) -> Self:
        return type(self)(self.priors.plus(other.priors), self.evidence + other.evidence)

    def predictor(
        self,
        settings: Settings,
        budget: Budget,
        class_rows: np.ndarray,
        of_trees: Predictor | None,
        threads: int,
    ) -> Predictor:
        assert of_trees
        rows = class_rows.sum()
        # Where most rows found the noise negligible, priors would speak for the few that did not.
        if 2 * self.priors.class_rows.sum() < rows:
            return of_trees
        if settings.class_weight == "balanced":
            factors = rows / settings.classes / np.where(class_rows > 0, class_rows, rows)
        else:
            factors = np.array(settings.class_weight or [1.0] * settings.classes)
        is_covered = np.isin(np.flatnonzero(class_rows), self.priors.moments.owner).all()
        weights = self.evidence.best_weights if is_covered else TREES_ALONE.weights
        blend = Blend(weights, class_rows + 0.1, factors, self.evidence.best_doubt)
        return replace(of_trees, priors=self.priors.freeze(), blend=blend)
