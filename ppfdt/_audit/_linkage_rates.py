"""How often the linkage attack succeeds: overall, by class, and on the rows most at risk."""

from typing import Any

import numpy as np

from ..noise import Noise
from ..noise._owner_table import OwnerTable
from ._linkage import Linker
from ._report import ClassLinkage, Linkage, RiskyRow
from ._trial import Trial, standardised

_EXTREME_ROWS = 100
_SUSPECTS = 100  # by each of two rankings
_REPEATS = 20  # releases of each suspect
_RISKIEST_ROWS = 10


def measure_linkage(
    table: OwnerTable,
    sample: np.ndarray,
    noise: Noise,
    labels: np.ndarray,
    classes: list[Any],
    rng: np.random.Generator,
) -> Linkage:
    """Link within a pool of the rows in `sample` and the whole table's most extreme rows.

    `labels` has the position in `classes` of each row of the table. Both are empty without labels.
    """
    distances = _squared_distances(table, noise)
    n_extreme = min(_EXTREME_ROWS, table.n_rows // 10)
    extreme = np.argsort(-distances, kind="stable")[:n_extreme]
    pool = np.union1d(sample, extreme)

    trial = Trial(table, pool, noise)
    linker = Linker(trial)
    matched, margin = linker.link(trial.release(rng), np.arange(len(pool)))
    matched_in_sample = matched[np.isin(pool, sample)]
    riskiest, risks = _riskiest(trial, linker, margin, distances[pool], rng)
    return Linkage(
        pool_size=len(pool),
        overall=float(matched_in_sample.mean()),
        classes=_by_class(classes, labels[sample], matched_in_sample) if classes else [],
        extreme_rows=len(extreme),
        extreme=float(matched[np.isin(pool, extreme)].mean()),
        riskiest=list(map(RiskyRow, pool[riskiest].tolist(), risks.tolist())),
    )


def _squared_distances(table: OwnerTable, noise: Noise) -> np.ndarray:
    """Give each row's squared distance from the mean, in standard deviations of each column."""
    channel = noise._channel(table.names, table.categorical)
    total = np.zeros(table.n_rows)
    for j, column in zip(table.numeric, table.values.T, strict=True):
        total += standardised(np.clip(column, channel.low[j], channel.high[j])) ** 2
    return total


def _by_class(classes: list[Any], labels: np.ndarray, matched: np.ndarray) -> list[ClassLinkage]:
    n_rows = np.bincount(labels)
    n_matched = np.bincount(labels, weights=matched)
    return [
        ClassLinkage(classes[k], int(n_rows[k]), float(n_matched[k] / n_rows[k]))
        for k in np.flatnonzero(n_rows)
    ]


def _riskiest(
    trial: Trial,
    linker: Linker,
    margin: np.ndarray,
    distances: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Give the trial's rows that are linked most often, and how often.

    One match may be luck. So the rows with the widest margins, and those farthest from the mean,
    are released and linked several more times.
    """
    suspects = np.union1d(np.argsort(-margin)[:_SUSPECTS], np.argsort(-distances)[:_SUSPECTS])
    sources = np.tile(suspects, _REPEATS)
    matched, _ = linker.link(trial.release(rng, sources), sources)
    risks = matched.reshape(_REPEATS, -1).mean(axis=0)
    order = np.lexsort((-distances[suspects], -risks))[:_RISKIEST_ROWS]
    order = order[risks[order] > 0]
    return suspects[order], risks[order]
