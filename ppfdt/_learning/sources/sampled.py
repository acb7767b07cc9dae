"""`Sampled`: the source for reports that each hold a few columns.

A posterior draw for such a row is nearly all prior, so trees would learn nothing from it. Instead
the reports are counted, a mixture is fitted to the counts, and the trees are distilled from that.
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
from ppfdt._learning.sources.mixture import Fitted, grid_for, no_trees
from ppfdt._learning.trees import Trees
from ppfdt._priors.base import Batch
from ppfdt._priors.histogram.grid import CELLS
from ppfdt._priors.sampled.fit import fit_mixture
from ppfdt._priors.sampled.grid import SampledGrid, bins_for
from ppfdt._priors.sampled.mixture import SampledMixture, SampledPriors
from ppfdt._priors.sampled.reports import Reports, Thinned
from ppfdt._priors.sampled.tally import MAX_MARKS, ReportCounter, report_bytes
from ppfdt._priors.sampled.tuning import JOINT_CELLS
from ppfdt._scoring.label_correction import class_shares
from ppfdt._scoring.predictor import DriftEvent, Predictor, StreamStats


class Counts(NamedTuple):
    """A snapshot of the counted reports, to which a mixture can be fitted later."""

    reports: Callable[[], Reports]  # builds them, only if they are fitted
    rows: int  # since the last drift


@dataclass
class Sampled(Source):
    """Counts reports. When the model is read, a mixture is fitted to those of the last checkpoint.

    A fit is slow, so checkpoints thin out as the stream grows. `count_every_row` goes ahead of the
    last one, and the next row returns to it, so that the stream goes on as if nobody had asked.
    """

    feeds_trees = False

    settings: Settings
    budget: Budget
    tally: ReportCounter
    checkpoint: Counts | None = None  # the last. None in a file that did not keep it
    unfitted: Counts | None = None  # what the next `catch_up` fits
    is_ahead: bool = False  # the model has rows from after the checkpoint
    is_erased: bool = False  # the whole reports are gone, and none stands in for them yet
    mixture: SampledMixture | None = None
    class_priors: np.ndarray | None = None

    def __post_init__(self) -> None:
        self._thinning_key = self.settings.key(BAGGING)

    @classmethod
    def budget_within(cls, settings: Settings, cap: int) -> tuple[Budget, int]:
        """Reports and the mixture get up to a quarter each, and the warm-up an eighth."""
        assert settings.channel.sampling
        n_reported = settings.channel.sampling.reported
        bins = bins_for(settings.channel)
        row_bytes = held_row_bytes(settings)
        warm_up = rows_within(cap // 8, row_bytes, tuning.BRIEF_WARM_UP)
        each_report = report_bytes(n_reported)
        n_reports = max(min(cap // 4 // each_report, JOINT_CELLS // n_reported), warm_up)
        histograms, mixture_bytes = histograms_within(settings, cap // 4, 1, bins)
        marginal_bytes = 8 * settings.classes * len(settings.categorical) * max(bins, CELLS)
        n_marginals = 2 + MAX_MARKS if settings.adapt_to_drift else 2
        count_bytes = n_reports * each_report + n_marginals * marginal_bytes
        budget = Budget(warm_up, n_reports, histograms=histograms)
        return budget, warm_up * row_bytes + count_bytes + mixture_bytes

    @classmethod
    def blank(cls, settings: Settings, budget: Budget, grid: SampledGrid | None = None) -> Self:
        """Give a source that has counted no report."""
        grid = grid or grid_for(settings)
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
        self.tally.absorb(batch, position, self._thinning_key)

    def review(self, trees: Trees, position: int, workers: Workers) -> DriftEvent | None:
        is_checkpoint = position == self._next_checkpoint(position - 1)
        onset = self.tally.review(position, self._thinning_key)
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
        settings = self.settings
        reports = self.unfitted.reports()
        class_priors = class_shares(reports.class_rows, settings.label_keep)
        mixture = fit_mixture(
            self.tally.grid,
            reports,
            class_priors,
            settings.label_keep,
            self.budget.histograms,
            settings.key(JUDGING),
        )
        make_rows = partial(synthetic_rows, mixture, class_priors)
        fitted = Fitted(mixture, class_priors)
        fitted.grow_trees(trees, self.budget, make_rows, self.unfitted.rows, threads)
        self.mixture = mixture
        self.class_priors = class_priors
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
        reports = self._counts(position).reports()
        return SampledSums(Thinned(reports, self.tally.halvings), self.tally.room)

    def erase_rows(self, trees: Trees, position: int) -> None:
        self.tally.erase_rows()
        self.checkpoint = None
        self.is_ahead = False
        self.is_erased = True

    def resume(self, trees: Trees, position: int) -> None:
        """Replace the erased reports by synthetic ones from the mixture.

        The counts of single columns were kept, but only whole reports show how columns go together.
        """
        if not self.is_erased:
            return
        assert self.mixture
        assert self.class_priors is not None
        tally = self.tally
        settings = self.settings
        self.is_erased = False
        if tally.grid.sampling.reported == 1:  # so the counts of single columns say all
            self.checkpoint = self._counts(position)
            return
        within_memory = tuning.IMITATED_VALUES // (len(trees.centre) + tally.grid.cell_count)
        n_reports = min(position - tally.oldest, tally.room, within_memory)
        random = np.random.default_rng(settings.key(ORDER))
        cells, labels = self.mixture.synthetic_reports(self.class_priors, n_reports, random)
        is_flipped = random.random(n_reports) >= settings.label_keep
        labels[is_flipped] = random.integers(settings.classes, size=is_flipped.sum())
        tally.stand_in(cells, labels)

    def copy(self, change: CopyPlan, trees: Trees, position: int) -> Self:
        """Only the classes or the budget can change, since the noise fixes the columns."""
        settings, budget, codes, _ = change
        same_codes = np.arange(self.settings.classes, dtype=np.int32)
        copied = replace(self, tally=self.tally.widen(same_codes, len(same_codes)))  # a plain copy
        must_refit = settings.classes > self.settings.classes or budget != self.budget
        if must_refit:
            copied.resume(trees, position)  # while the mixture still has the old classes
        tally = copied.tally.widen(codes, settings.classes)
        copied = replace(copied, settings=settings, budget=budget, tally=tally)
        if must_refit:
            copied._checkpoint(position)
        return copied

    def memory_bytes(self, position: int) -> int:
        assert self.mixture
        return self.tally.memory_bytes(position) + self.mixture.memory_bytes()

    def _next_checkpoint(self, position: int) -> int:
        oldest = self.tally.oldest
        _, next_round_number = rounded_down(position - oldest, tuning.CHECKPOINT_BITS)
        return oldest + next_round_number

    def _checkpoint(self, position: int) -> None:
        self.checkpoint = self._counts(position)
        self.unfitted = self.checkpoint
        self.is_ahead = False

    def _counts(self, position: int) -> Counts:
        return Counts(self.tally.snapshot(), position - self.tally.oldest)


def synthetic_rows(
    mixture: SampledMixture, class_priors: np.ndarray, n_rows: int, key: int, _: np.random.Generator
) -> np.ndarray:
    """Sample rows from the mixture, as posterior draws for reports that hold no value."""
    unsent = np.full((n_rows, mixture.grid.columns), mixture.grid.unsent, np.uint8)
    return mixture.draw_from(unsent, np.tile(class_priors, (n_rows, 1)), key, 0)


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
        trees_alone: Predictor | None,
        threads: int,
    ) -> Predictor:
        source = Sampled.blank(settings, budget)
        rows = int(class_rows.sum())
        source.unfitted = Counts(lambda: self.reports.reports, rows)
        trees = no_trees(settings, source.tally.grid)
        source.catch_up(trees, threads)
        stream_stats = StreamStats(rows, trees.centre, trees.spread, [])
        finished = [grower.freeze() for grower in trees.growers]
        predictor = Predictor(finished, settings.channel.bounds, stream_stats)
        source.add_mixtures(predictor, trees)
        return predictor
