"""Add up the counts of many owners and periods."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ppfdt._kernels.threads import lazy
from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.tables import TableIndex, Tables
from ppfdt.noise._count_plan import CountPlan


class Group(NamedTuple):
    """The sum of some releases that deserve about the same weight."""

    level: int  # as from `level_of`
    cells: np.ndarray  # [class][cell], as integers
    variances: np.ndarray  # [table]


@dataclass(frozen=True, eq=False)
class Totals:
    """The running sums of releases of noisy counts, in a few groups of like precision.

    Unlike releases are kept apart, so that very noisy or very small ones drown no others.
    """

    plan: CountPlan
    groups: tuple[Group, ...] = ()  # by level
    ids: frozenset[str] = frozenset()  # of the releases

    @lazy
    def index(self) -> TableIndex:
        return TableIndex(self.plan)

    def plus(self, cells: np.ndarray, variances: np.ndarray, release_id: str) -> Self:
        """Add a release, of cells[class][cell] and variances[table], to its level's group."""
        level = level_of(Tables(self.index, cells, variances))
        groups = {group.level: group for group in self.groups}
        if len(groups) == tuning.MAX_GROUPS:
            level = min(groups, key=lambda other: abs(other - level))
        if level in groups:
            cells = cells + groups[level].cells
            variances = variances + groups[level].variances
        groups[level] = Group(level, cells, variances)
        ordered = tuple(groups[level] for level in sorted(groups))
        return replace(self, groups=ordered, ids=self.ids | {release_id})

    @lazy
    def tables(self) -> Tables:
        """An estimate of the counts of all the groups' rows, as a weighted sum of the groups."""
        parts = [
            Tables(self.index, group.cells.astype(float), group.variances) for group in self.groups
        ]
        if len(parts) == 1:
            return parts[0]
        # A class's size is the plain sum, but for groups whose noise hides even their rows.
        visible = [part for part in parts if part.n_rows > part.hidden_rows]
        if not visible:
            return min(parts, key=lambda part: part.hidden_rows)
        class_rows = np.sum([part.class_totals for part in visible], axis=0)
        weights = np.array([group_weights(parts, k, rows) for k, rows in enumerate(class_rows)])
        cells = sum(weights[:, [group]] * part.cells for group, part in enumerate(parts))
        variances = weights**2 @ [part.variances for part in parts]  # [class][table]
        return Tables(self.index, np.asarray(cells), variances.max(axis=0))

    def memory_bytes(self) -> int:
        return sum(group.cells.nbytes for group in self.groups) + 16 * len(self.ids)


def level_of(release: Tables) -> int:
    """Give log4(rows / the noise's variance), rounded. A release's best weight goes as that ratio.

    Rows that the noise hides are taken as the most that it could hide.
    """
    rows = max(release.n_rows, release.hidden_rows)
    return round(np.log2(rows / release.variances[0]) / 2)


def group_weights(parts: list[Tables], k: int, class_rows: float) -> np.ndarray:
    """Weigh the groups' tables of class k, so that they add up to its rows in all of them.

    This is a model of random effects (DerSimonian and Laird, 1986). Groups of like people count by
    their precision. The more they plainly differ, the nearer every weight is to 1.
    """
    counts = np.array([part.margins.counts[k] for part in parts])  # [group][bin]
    variances = np.array([part.margins.variances.mean() for part in parts])
    variances += np.maximum(counts.mean(axis=1), 0)  # of sampling
    rows = np.array([max(part.class_totals[k], part.total_error) for part in parts])
    shares = counts / rows[:, None]
    precisions = rows**2 / variances  # [group]: of one share

    # The variance of a share between the groups, from Cochran's Q, which is chi-squared without it.
    mean = precisions @ shares / precisions.sum()
    cochran_q = precisions @ ((shares - mean) ** 2).sum(axis=1)
    freedom = (len(parts) - 1) * len(mean)
    excess = max(cochran_q - freedom - tuning.UNLIKE_ERRORS * np.sqrt(2 * freedom), 0)
    other_precisions = (precisions[None] * (1 - np.eye(len(parts)))).sum(axis=1)
    between = excess / len(mean) / (precisions @ other_precisions / precisions.sum())

    # A group's rows follow its own tables by its reliability, and otherwise all the groups' mean.
    total_variances = between + 1 / precisions
    reliability = between / total_variances
    mean_weights = 1 / total_variances
    pooled_rows = max(max(class_rows, rows.min()) - reliability @ rows, 0)
    return reliability + pooled_rows * mean_weights / mean_weights.sum() / rows
