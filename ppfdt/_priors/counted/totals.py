"""Add up the counts of many owners and periods."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ppfdt._kernels.threads import lazy
from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.tables import Places, Tables
from ppfdt.noise._count_plan import CountPlan


class Group(NamedTuple):
    """The sum of some releases that deserve about the same weight."""

    level: int  # as from `level_of`
    cells: np.ndarray  # [class][cell], as integers
    variances: np.ndarray  # [table]


@dataclass(frozen=True, eq=False)
class Totals:
    """Unlike releases are kept apart, so that very noisy or very small ones drown no others."""

    plan: CountPlan
    groups: tuple[Group, ...] = ()  # by level
    ids: frozenset[str] = frozenset()  # of the releases

    @lazy
    def places(self) -> Places:
        return Places(self.plan)

    def plus(self, cells: np.ndarray, variances: np.ndarray, release_id: str) -> Self:
        level = level_of(Tables(self.places, cells, variances))
        groups = {group.level: group for group in self.groups}
        if len(groups) == tuning.MOST_GROUPS:
            level = min(groups, key=lambda other: abs(other - level))
        if level in groups:
            cells = cells + groups[level].cells
            variances = variances + groups[level].variances
        groups[level] = Group(level, cells, variances)
        ordered = tuple(groups[level] for level in sorted(groups))
        return replace(self, groups=ordered, ids=self.ids | {release_id})

    @lazy
    def tables(self) -> Tables:
        """The estimate of the counts of all the groups' rows."""
        places = self.places
        parts = [Tables(places, own.cells.astype(float), own.variances) for own in self.groups]
        if len(parts) == 1:
            return parts[0]
        # A class's size is the plain sum, but for groups whose noise hides even their rows.
        shown = [part for part in parts if part.n_rows > part.hidden_rows]
        if not shown:
            return min(parts, key=lambda part: part.hidden_rows)
        class_rows = np.sum([part.class_totals[0] for part in shown], axis=0)
        weights = np.array([group_weights(parts, *own) for own in enumerate(class_rows)])
        cells = sum(own[:, None] * part.cells for own, part in zip(weights.T, parts, strict=True))
        variances = weights**2 @ [part.variances for part in parts]  # [class][table]
        return Tables(places, np.asarray(cells), variances.max(axis=0))

    def memory_bytes(self) -> int:
        return sum(group.cells.nbytes for group in self.groups) + 16 * len(self.ids)


def level_of(release: Tables) -> int:
    """The best weight for a release goes as its rows over its noise's variance. Give log4 of that.

    Rows that the noise hides are taken as the most that it could hide.
    """
    return round(np.log2(max(release.n_rows, release.hidden_rows) / release.variances[0]) / 2)


def group_weights(parts: list[Tables], k: int, class_rows: float) -> np.ndarray:
    """Weigh the groups' tables of class k, so that they add up to its rows in all of them.

    This is a model of random effects (DerSimonian and Laird, 1986). Groups of like people count by
    their precision. The more they plainly differ, the nearer every weight is to 1.
    """
    counts = np.array([part.margins.counts[k] for part in parts])  # [group][place]
    variances = np.array([part.margins.variances.mean() for part in parts])
    variances += np.maximum(counts.mean(axis=1), 0)  # of sampling
    rows = np.array([max(part.class_totals[0][k], part.class_totals[1]) for part in parts])
    shares = counts / rows[:, None]
    precisions = rows**2 / variances

    mean = precisions @ shares / precisions.sum()
    misfit = precisions @ ((shares - mean) ** 2).sum(axis=1)  # chi-squared, if they are alike
    freedom = (len(parts) - 1) * len(mean)
    excess = max(misfit - freedom - tuning.UNLIKE_ERRORS * np.sqrt(2 * freedom), 0)
    others = (precisions[None] * (1 - np.eye(len(parts)))).sum(axis=1)
    between = excess / len(mean) / (precisions @ others / precisions.sum())  # variance of a share

    # A group's rows are taken from its own tables in part, and otherwise from everyone's.
    own_part = between / (between + 1 / precisions)
    says = 1 / (between + 1 / precisions)
    pooled_rows = max(max(class_rows, rows.min()) - own_part @ rows, 0)
    return own_part + pooled_rows * says / says.sum() / rows
