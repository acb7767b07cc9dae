"""`Draws`: the source for additive noise, under which trees learn posterior draws of originals.

The priors are mixtures that model the originals of each class. For a noisy row w with label y, each
tree learns its own draw from P(original | w, y). A few rows are held out from the trees, and decide
how the answers of the trees and the mixtures are blended.
"""

import math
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
from ppfdt._learning.sources.base import CopyPlan, Source, Start, TrainingRows
from ppfdt._learning.sources.blend import current_blend, rows_to_judge, weigh_members
from ppfdt._learning.sources.evidence import Evidence
from ppfdt._learning.sources.originals import Originals
from ppfdt._learning.trees import Trees
from ppfdt._priors.base import Batch, spread_indices
from ppfdt._priors.frozen import CLASS_PSEUDO_COUNT, FrozenPriors
from ppfdt._priors.gaussian.tuning import MAX_COMPONENTS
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
    """Give the priors' units: the trees' centre, and a spread no smaller than the noise."""
    spread = usable_spread(trees.centre, np.maximum(trees.spread, settings.channel.deviation))
    return Layout(settings.channel, settings.categorical, trees.centre, spread, budget.block)


def is_negligible(channel: Channel, spread: np.ndarray) -> bool:
    """Tell whether the noise is too faint to matter, in every column that varies."""
    is_faint = (channel.deviation <= tuning.NEGLIGIBLE_NOISE * spread)[spread > 0]
    return bool(is_faint.size and is_faint.all()) and not channel.responses


@dataclass
class Draws(Source):
    """The priors that all the trees share, and the evidence from which their blend is chosen."""

    settings: Settings
    priors: Priors
    evidence: Evidence

    def __post_init__(self) -> None:
        self._draw_keys = [self.settings.key(DRAWS, tree) for tree in self.settings.tree_ids]

    @classmethod
    def budget_within(cls, settings: Settings, cap: int) -> tuple[Budget, int]:
        """Rows and Gaussians get up to a quarter of the cap each, and histograms an eighth."""
        # Only the layout's sizes are read, so any centre and spread will do.
        units = np.maximum(settings.channel.deviation, 1)
        # Take the largest covariance blocks under which each class can have a component.
        for largest in (FULL_COVARIANCE, 32, 16, 8):
            block = block_size(settings.categorical, largest)
            layout = Layout(settings.channel, settings.categorical, units, units, block)
            components = cap // 4 // (settings.classes * layout.component_bytes())
            if components:
                break
        components = min(max(components, 1), MAX_COMPONENTS)
        gaussian_bytes = settings.classes * (components * layout.component_bytes() + 16)
        histograms, histogram_bytes = histograms_within(settings, cap // 8, 0, BINS)
        row_bytes = held_row_bytes(settings) + layout.row_bytes()
        window = rows_within(cap // 4, row_bytes, WINDOW_ROWS)
        warm_up = min(window, tuning.BRIEF_WARM_UP) if settings.adapt_to_drift else window
        budget = Budget(warm_up, window, block, components, histograms)
        return budget, window * row_bytes + gaussian_bytes + histogram_bytes

    @classmethod
    def start(cls, settings: Settings, budget: Budget, batch: Batch, threads: int) -> Start:
        """Fit the priors, and give the trees several passes of fresh draws.

        Some rows are held out for the first half of the passes, and give the first evidence on the
        blend. The priors and the trees then learn those too.
        """
        centre, spread = centre_and_spread(batch.rows)
        if is_negligible(batch.channel, spread):
            return Originals.start(replace(settings, restored=False), budget, batch, threads)
        centre[settings.categorical] = 0
        trees = Trees.planted(settings, budget, centre, spread)
        priors = make_priors(settings, budget, layout_for(settings, budget, trees))
        has_missing = bool(np.isnan(batch.rows).any())
        source = cls(settings, priors, Evidence.initial(priors, has_missing, settings.linear))

        n_rows = len(batch)
        held_out = spread_indices(rows_to_judge(n_rows, len(centre), settings.classes), n_rows)
        training = batch[np.delete(np.arange(n_rows), held_out)]
        # Evidence takes no weights, so a heavy row is repeated instead.
        repeated = held_out.repeat(batch.repeats(0)[held_out])
        validation = replace(batch, weights=None)[repeated]
        n_passes = min(math.ceil(tuning.REPLAYED_ROWS / n_rows), tuning.MAX_REPLAYS)

        priors.start(batch, held_out, threads)
        source._replay(trees, training, range(n_passes // 2), n_rows, threads)
        source._add_evidence(trees, priors.freeze(), priors.fitted_rows, validation, n_rows)
        priors.add_held_out(held_out, threads)
        source._replay(trees, batch, range(n_passes // 2, n_passes), n_rows, threads)
        return Start(source, trees, n_rows)

    def next_stop(self, position: int) -> int:
        return self.priors.next_stop(position)

    def training_rows(self, trees: Trees) -> TrainingRows:
        """Bag each tree's rows, give those held out a weight of 0, and draw the originals."""
        frozen = self.priors.freeze()

        def draw_originals(tree: int, batch: Batch, position: int) -> Batch:
            batch = trees.bagged(tree, batch, position)
            weights = batch.weights
            if position >= 0:  # replays are at positions below 0, and hold nothing out
                weights = np.ones(len(batch), np.float32) if weights is None else weights.copy()
                first_held_out = -position % tuning.HOLD_OUT_EVERY
                weights[first_held_out :: tuning.HOLD_OUT_EVERY] = 0
            drawn = Batch(batch.rows, batch.labels, weights, batch.channel)
            drawn.rows = frozen.draw(drawn, self._draw_keys[tree], position)
            return drawn

        return draw_originals

    def absorb(self, batch: Batch, position: int) -> None:
        self.priors.absorb(batch, position)

    def review(self, trees: Trees, position: int, workers: Workers) -> None:
        """Whenever the priors change, test the outgoing model on rows that no member has seen."""
        priors = self.priors
        if not priors.is_due(position):
            priors.review(position, workers.threads)
            return
        in_window = priors.remembered(position)  # the positions of its rows
        n_at_hand = round(len(in_window) / tuning.JUDGED_SHARE)  # these are held out already
        most = rows_to_judge(n_at_hand, len(trees.centre), self.settings.classes)
        not_in_priors = in_window[in_window >= priors.summed]
        held_out = not_in_priors[not_in_priors % tuning.HOLD_OUT_EVERY == 0]
        validation = priors.reports(held_out[-most:])
        outgoing = priors.freeze()
        class_rows = priors.fitted_rows
        priors.review(position, workers.threads)
        workers.finish()
        self._add_evidence(trees, outgoing, class_rows, validation, position)

    def forget(self, onset: int, position: int) -> None:
        self.priors.forget(onset, position)
        self.evidence = self.evidence.without_pulls()

    def discount(self, factor: float, position: int) -> None:
        self.priors.discount(factor)

    def row_learner(self, trees: Trees, position: int, rows: int) -> RowLearner | None:
        if self.settings.class_weight == "balanced" or self.priors.gaussian.frozen.absent:
            return None
        rows = min(rows, self.next_stop(position) - position - 1)  # the engine must reach the stop
        drawer = self.priors.freeze().drawer
        return RowLearner(
            trees.growers[0], rows, drawer, self._draw_keys[0], position, tuning.HOLD_OUT_EVERY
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

    def erase_rows(self, trees: Trees, position: int) -> None:
        self.priors.erase_rows(position)

    def copy(self, change: CopyPlan, trees: Trees, position: int) -> Source:
        settings, budget, codes, has_new_units = change
        if not settings.restored:
            return Originals()
        old = self.priors
        is_same_shape = old.layout.size == budget.block and len(old.labels) == budget.window
        is_same_noise = np.array_equal(settings.channel.variance, self.settings.channel.variance)
        gains_histograms = budget.histograms and not old.histogram
        if is_same_shape and is_same_noise and not gains_histograms and not has_new_units:
            priors = old.widen(codes, settings.classes, (budget.components, budget.histograms))
        else:  # the old statistics do not suit the new layout
            priors = make_priors(settings, budget, layout_for(settings, budget, trees))
            old.widen_into(priors, codes, position)
        return Draws(settings, priors, replace(self.evidence, has_histogram=bool(priors.histogram)))

    def memory_bytes(self, position: int) -> int:
        return self.priors.memory_bytes(position)

    def _replay(self, trees: Trees, batch: Batch, passes: range, n_rows: int, threads: int) -> None:
        """Give the trees fresh draws of the batch, shuffled anew for each pass.

        Random draws are keyed by position. So each pass has its own `n_rows` positions below 0.
        """
        if not len(trees):
            return
        training_rows = self.training_rows(trees)
        with HeldSignals() as signals, Workers(threads, len(trees)) as workers:
            for number in passes:
                random = np.random.default_rng(self.settings.key(ORDER, number))
                order = random.permutation(len(batch))
                for tree, grower in enumerate(trees.growers):
                    workers.add(tree, grower.forget_effects)
                for start in range(0, len(batch), REPLAYED_PIECE):
                    signals.deliver()
                    piece = batch[order[start : start + REPLAYED_PIECE]]
                    position = start - (number + 1) * n_rows
                    for tree in range(len(trees)):
                        make_rows = partial(training_rows, tree, piece, position)
                        trees.submit(tree, make_rows, None, workers)

    def _add_evidence(
        self,
        trees: Trees,
        priors: FrozenPriors,
        class_rows: np.ndarray,
        validation: Batch,
        position: int,
    ) -> None:
        """Score the blends on rows held out, under priors that were fitted to `class_rows`."""
        if len(trees) and len(validation):
            key = self.settings.key(JUDGING, position)
            self.evidence = weigh_members(self.evidence, priors, class_rows, trees, validation, key)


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
        trees_alone: Predictor | None,
        threads: int,
    ) -> Predictor:
        assert trees_alone
        rows = class_rows.sum()
        # Where most rows found the noise negligible, priors would speak for the few that did not.
        if 2 * self.priors.class_rows.sum() < rows:
            return trees_alone
        if settings.class_weight == "balanced":
            factors = rows / settings.classes / np.where(class_rows > 0, class_rows, rows)
        else:
            factors = np.array(settings.class_weight or [1.0] * settings.classes)
        # The mixtures vote only if every class that has rows has a component.
        is_covered = np.isin(np.flatnonzero(class_rows), self.priors.moments.owner).all()
        weights = self.evidence.best_weights if is_covered else TREES_ALONE.weights
        blend = Blend(weights, class_rows + CLASS_PSEUDO_COUNT, factors, self.evidence.best_doubt)
        return replace(trees_alone, priors=self.priors.freeze(), blend=blend)
