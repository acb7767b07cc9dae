"""The source for rows that each send a few columns: count them, and fit a mixture to the counts.

A draw for such a row is nearly all prior, so trees would learn nothing from the stream itself.
They are grown on rows that the mixture makes up.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ppfdt._kernels.threads import Workers
from ppfdt._learning import tuning
from ppfdt._learning.budget import Budget, held_row_bytes, histograms_within, rows_within
from ppfdt._learning.settings import BAGGING, JUDGING, ORDER, Settings
from ppfdt._learning.sources.base import CopyPlan, Source, Start, rounded_down
from ppfdt._learning.sources.mixture import Fitted, no_trees
from ppfdt._learning.trees import Trees
from ppfdt._priors.base import Batch
from ppfdt._priors.histogram.grid import CELLS
from ppfdt._priors.sampled.fit import fit_mixture
from ppfdt._priors.sampled.grid import SampledGrid, bins_for
from ppfdt._priors.sampled.mixture import SampledMixture, SampledPriors
from ppfdt._priors.sampled.reports import Reports, Thinned
from ppfdt._priors.sampled.tally import MOST_MARKS, ReportCounter, report_bytes
from ppfdt._priors.sampled.tuning import JOINT_PLACES
from ppfdt._scoring.label_correction import class_shares
from ppfdt._scoring.predictor import DriftEvent, Predictor, StreamStats


class Counts(NamedTuple):
    """The tally at one moment."""

    reports: Callable[[], Reports]
    rows: int  # that are not forgotten


@dataclass
class Sampled(Source):
    """The model is that of the counts at the last checkpoint. It is made when someone asks.

    A fit is slow, so checkpoints thin out as the stream grows. `count_every_row` goes ahead of the
    last one, and the next row returns to it, so that the stream goes on as if nobody had asked.
    """

    feeds_trees = False

    settings: Settings
    budget: Budget
    tally: ReportCounter
    checkpoint: Counts | None = None  # the last. None in a file that did not keep it
    unfitted: Counts | None = None  # what the next `catch_up` fits
    is_ahead: bool = False  # of the checkpoint
    is_erased: bool = False  # the whole reports are gone, and none stands in for them yet
    mixture: SampledMixture | None = None
    class_priors: np.ndarray | None = None

    def __post_init__(self) -> None:
        self._thinning = self.settings.key(BAGGING)

    @classmethod
    def budget_within(cls, settings: Settings, cap: int) -> tuple[Budget, int]:
        """Reports get up to a quarter, and the mixture as much."""
        assert settings.channel.sampling
        reported, bins = settings.channel.sampling.reported, bins_for(settings.channel)
        row, report = held_row_bytes(settings), report_bytes(reported)
        warm_up = rows_within(cap // 8, row, tuning.BRIEF_WARM_UP)
        reports = max(min(cap // 4 // report, JOINT_PLACES // reported), warm_up)
        histograms, tables = histograms_within(settings, cap // 4, 1, bins)
        marginals = 8 * settings.classes * len(settings.categorical) * max(bins, CELLS)
        counts = reports * report + marginals * (2 + MOST_MARKS * settings.adapt_to_drift)
        return Budget(warm_up, reports, histograms=histograms), warm_up * row + counts + tables

    @classmethod
    def blank(cls, settings: Settings, budget: Budget, grid: SampledGrid | None = None) -> Self:
        channel = settings.channel
        grid = grid or SampledGrid(channel, settings.categorical, bins_for(channel))
        tally = ReportCounter(grid, settings.classes, budget.window, settings.adapt_to_drift)
        return cls(settings, budget, tally)

    @classmethod
    def start(cls, settings: Settings, budget: Budget, batch: Batch, threads: int) -> Start:
        source = cls.blank(settings, budget)
        return Start(source, no_trees(settings, source.tally.grid), 0)

    def next_stop(self, position: int) -> int:
        return min(self.tally.next_stop(position), self._next_checkpoint(position))

    def absorb(self, batch: Batch, position: int) -> None:
        if self.is_ahead:
            self.unfitted = self.checkpoint or self.unfitted
            self.is_ahead = False
        self.tally.absorb(batch, position, self._thinning)

    def review(self, trees: Trees, position: int, workers: Workers) -> DriftEvent | None:
        is_checkpoint = position == self._next_checkpoint(position - 1)
        onset = self.tally.review(position, self._thinning)
        if is_checkpoint or onset is not None:
            self._checkpoint(position)
        return None if onset is None else DriftEvent(position, onset, 0, 0)

    def discount(self, factor: float, position: int) -> None:
        self.tally.discount(factor, self.settings.key(BAGGING, position))

    @property
    def is_behind(self) -> bool:
        return self.unfitted is not None

    def catch_up(self, trees: Trees, threads: int) -> None:
        if not self.unfitted:
            return
        settings, reports, rows = self.settings, self.unfitted.reports(), self.unfitted.rows
        priors = class_shares(reports.class_rows, settings.label_keep)
        known = self.tally.grid, reports, priors, settings.label_keep, self.budget.histograms
        mixture = fit_mixture(*known, settings.key(JUDGING))
        make_rows = partial(made_up_rows, mixture, priors)
        Fitted(mixture, priors).grow_trees(trees, self.budget, make_rows, rows, threads)
        self.mixture = mixture
        self.class_priors = priors
        self.unfitted = None

    def count_every_row(self, position: int) -> bool:
        if self.is_ahead or self.is_erased:
            return False
        now = self._counts(position)
        if self.checkpoint is not None and self.checkpoint.rows == now.rows:
            return False
        self.unfitted = now
        self.is_ahead = True
        return True

    def add_mixtures(self, predictor: Predictor, trees: Trees) -> None:
        assert self.mixture
        assert self.class_priors is not None
        Fitted(self.mixture, self.class_priors).add_to(predictor, self.settings)

    def final_priors(self, trees: Trees, position: int) -> SampledPriors:
        self._checkpoint(position)
        self.catch_up(trees, 1)
        assert self.mixture
        return SampledPriors.of(self.mixture)

    def final_sums(self, position: int) -> "SampledSums":
        return SampledSums(Thinned(self.tally.snapshot()(), self.tally.halvings), self.tally.room)

    def forget_rows(self, trees: Trees, position: int) -> None:
        self.tally.forget_rows()
        self.checkpoint = None
        self.is_ahead = False
        self.is_erased = True

    def resume(self, trees: Trees, position: int) -> None:
        """Only whole reports show how columns go together, so the mixture makes up some."""
        if not self.is_erased:
            return
        assert self.mixture
        assert self.class_priors is not None
        tally, settings = self.tally, self.settings
        self.is_erased = False
        if tally.grid.sampling.reported == 1:
            self.checkpoint = self._counts(position)
            return
        most = min(
            tally.room, tuning.IMITATED_VALUES // (len(trees.centre) + tally.grid.cell_count)
        )
        count = min(position - tally.oldest, most)
        random = np.random.default_rng(settings.key(ORDER))
        cells, labels = self.mixture.made_up_reports(self.class_priors, count, random)
        is_flipped = random.random(count) >= settings.label_keep
        labels[is_flipped] = random.integers(settings.classes, size=is_flipped.sum())
        tally.stand_in(cells, labels)

    def copy(self, change: CopyPlan, trees: Trees, position: int) -> Self:
        """The noise fixes the columns."""
        settings, budget, codes, _ = change
        same = np.arange(self.settings.classes, dtype=np.int32)
        twin = replace(self, tally=self.tally.widen(same, len(same)))
        must_refit = settings.classes > self.settings.classes or budget != self.budget
        if must_refit:
            twin.resume(trees, position)  # while the mixture still has the old classes
        tally = twin.tally.widen(codes, settings.classes)
        twin = replace(twin, settings=settings, budget=budget, tally=tally)
        if must_refit:
            twin._checkpoint(position)
        return twin

    def memory_bytes(self, position: int) -> int:
        assert self.mixture
        return self.tally.memory_bytes(position) + self.mixture.memory_bytes()

    def _next_checkpoint(self, position: int) -> int:
        oldest = self.tally.oldest
        return oldest + rounded_down(position - oldest, tuning.CHECKPOINT_BITS)[1]

    def _checkpoint(self, position: int) -> None:
        self.unfitted = self.checkpoint = self._counts(position)
        self.is_ahead = False

    def _counts(self, position: int) -> Counts:
        return Counts(self.tally.snapshot(), position - self.tally.oldest)


def made_up_rows(
    mixture: SampledMixture, priors: np.ndarray, count: int, key: int, _: np.random.Generator
) -> np.ndarray:
    """Draw the originals of rows that have sent nothing."""
    unsent = np.full((count, mixture.grid.columns), mixture.grid.unsent, np.uint8)
    return mixture.draw_from(unsent, np.tile(priors, (count, 1)), key, 0)


@dataclass(frozen=True)
class SampledSums:
    """The `Sums` of streams of sampled rows. Nothing is fitted until they have been added up."""

    reports: Thinned
    room: int  # for distinct reports

    def recoded(self, codes: Mapping[int, np.ndarray]) -> Self:
        return self  # the noise lists every category

    def plus(self, other: Self, key: int) -> Self:
        return replace(self, reports=self.reports.plus(other.reports, self.room, key))

    def predictor(
        self,
        settings: Settings,
        budget: Budget,
        class_rows: np.ndarray,
        of_trees: Predictor | None,
        threads: int,
    ) -> Predictor:
        source, rows = Sampled.blank(settings, budget), int(class_rows.sum())
        source.unfitted = Counts(lambda: self.reports.reports, rows)
        trees = no_trees(settings, source.tally.grid)
        source.catch_up(trees, threads)
        record = StreamStats(rows, trees.centre, trees.spread, [])
        finished = [grower.freeze() for grower in trees.growers]
        predictor = Predictor(finished, settings.channel.bounds, record)
        source.add_mixtures(predictor, trees)
        return predictor
