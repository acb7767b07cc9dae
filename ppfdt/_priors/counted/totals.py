"""Add up the counts of many owners and periods."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ppfdt._kernels.threads import lazy
from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.tables import Places, Tables, above_zero
from ppfdt.noise._count_plan import CountPlan


class Group(NamedTuple):
    """The sum of some releases of like noise."""

    level: int  # of that noise: log2 of the first table's deviation, in one release
    cells: np.ndarray  # [class][cell], as integers
    variances: np.ndarray  # [table]


@dataclass(frozen=True, eq=False)
class Totals:
    """Releases of unlike noise are kept apart, so that a very noisy one cannot drown the others."""

    plan: CountPlan
    groups: tuple[Group, ...] = ()  # by level
    ids: frozenset[str] = frozenset()  # of the releases

    def plus(self, cells: np.ndarray, variances: np.ndarray, release_id: str) -> Self:
        level = round(np.log2(variances[0]) / 2)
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
        places = Places(self.plan)
        parts = [Tables(places, own.cells.astype(float), own.variances) for own in self.groups]
        if len(parts) == 1:
            return parts[0]
        weights = group_weights(parts)
        cells = np.tensordot(weights, [part.cells for part in parts], 1)
        return Tables(places, cells, weights**2 @ [part.variances for part in parts])

    def memory_bytes(self) -> int:
        return sum(group.cells.nbytes for group in self.groups) + 16 * len(self.ids)


def group_weights(parts: list[Tables]) -> np.ndarray:
    """Weigh groups by a model of random effects (DerSimonian and Laird, 1986).

    If their people are alike, each counts by its precision. The more they plainly differ, the
    nearer every weight is to 1, which is their plain sum.
    """
    counts = np.array([part.margins.counts.ravel() for part in parts])  # [group][class and place]
    variances = np.array([part.margins.variances.mean() for part in parts])
    variances += np.maximum(counts.mean(axis=1), 0)  # of sampling
    totals, errors = zip(*(part.class_totals for part in parts), strict=True)
    errors = np.sqrt(len(totals[0])) * np.array(errors)
    rows = above_zero(np.sum(totals, axis=1) - errors, 0.5)  # a group must show through its noise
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
    return own_part + ((1 - own_part) @ rows) * says / says.sum() / rows
