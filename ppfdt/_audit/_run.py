"""The steps of an audit."""

import copy
from multiprocessing.pool import ThreadPool
from numbers import Integral
from typing import Any

import numpy as np

from .._input.checks import draw_seed
from .._input.labels import Labels
from ..noise import Noise
from ..noise._batch import OwnerTable
from ..noise._keystream import KEY_BYTES
from ._estimates import linear_estimate, restored_estimate
from ._linkage import Linker
from ._measures import measure_columns, measure_row, privacy_losses, unprotected
from ._report import AuditReport, ClassLinkage, Linkage, RiskyRow
from ._trial import Trial, standardised

NOTHING_TO_ATTACK = (
    "An audit attacks noisy rows, and CountDPNoise releases none: its epsilon and delta bound what "
    "any attack can learn. For its accuracy, use tradeoff."
)
_LEAST_ROWS = 20
_EXTREME_ROWS = 100
_SUSPECTS, _RETRIALS, _RISKIEST = 100, 20, 10


def audit(
    X: Any,
    noise: Noise,
    *,
    y: Any = None,
    categorical_features: Any = None,
    max_rows: int = 10_000,
    random_state: Any = None,
) -> AuditReport:
    """Measure what a noise protects, by perturbing some rows and attacking the result.

    The attacks show what at least can be learnt from one release: a cleverer attacker may learn
    more. The report is computed from the original rows, so it is for their owner alone.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
        Original rows, without the label. At least 20.
    noise : Noise
        It is not changed.
    y : array-like of shape (n_samples,), default=None
        Labels. Restoration uses them as they would leave, randomised if the noise has a
        `label_epsilon`. Linkage is also reported for each class.
    categorical_features : list of names or positions, or a mask, default=None
        As for `Noise.perturb`.
    max_rows : int, default=10_000
        A larger table is sampled down to this, and its 100 most extreme rows are added to the
        pool for linkage. Time grows with the square of this number.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the sample and the simulated noise.

    Returns
    -------
    AuditReport

    Examples
    --------
    >>> from ppfdt.datasets import make_waveform
    >>> from ppfdt.noise import GaussianNoise
    >>> X, _ = make_waveform(2000, random_state=0)
    >>> report = audit(X, GaussianNoise.from_snr(X, snr=1.0), random_state=0)
    >>> report.epsilon is None
    True
    >>> round(max(column.linear.noise_removed for column in report.columns), 1)
    0.7
    """
    if not isinstance(noise, Noise):
        raise TypeError(f"noise must be a Noise, such as GaussianNoise(1.0), got {noise!r}.")
    if noise._is_for_counts:
        raise TypeError(NOTHING_TO_ATTACK)
    if not isinstance(max_rows, Integral) or max_rows < _LEAST_ROWS:
        raise ValueError(f"max_rows must be an integer of {_LEAST_ROWS} or more, got {max_rows!r}.")
    noise = copy.copy(noise)  # a trial may bind its width
    whole = OwnerTable(X, categorical_features, noise)
    if whole.n_rows < _LEAST_ROWS:
        raise ValueError(f"An audit needs at least {_LEAST_ROWS} rows, got {whole.n_rows}.")
    noise._accept(whole, noise._channel(whole.names, whole.categorical))
    labels, classes = (np.empty(0), []) if y is None else _encode_labels(y, whole.n_rows)

    rng = np.random.default_rng(draw_seed(random_state))
    drawn = np.sort(rng.choice(whole.n_rows, min(max_rows, whole.n_rows), replace=False))
    trial = Trial(whole, drawn, noise)
    released = trial.release(rng)
    seed, known = 0, labels[drawn] if classes else None
    if trial.noisy.size:
        seed = int(rng.integers(2**31))
        if known is not None and noise.classes:
            known = noise._simulate_labels(np.array(classes, object)[known], rng.bytes(KEY_BYTES))
    with ThreadPool(1) as pool:  # which Ctrl-C does not wait for
        losses = pool.apply_async(privacy_losses, (trial,))
        linking = pool.apply_async(_linkage, (whole, drawn, noise, labels, classes, rng))
        estimates = {}
        if trial.noisy.size:
            estimates["linear"] = linear_estimate(trial, released)
            estimates["restoration"] = restored_estimate(trial, released, known, seed)
        columns = measure_columns(trial, released, estimates, losses.get())
        linkage = linking.get()
    return AuditReport(
        noise=type(noise).__name__,
        n_rows=whole.n_rows,
        n_sampled=len(drawn),
        epsilon=noise._record_epsilon,
        category_epsilon=noise._categories_epsilon,
        unprotected=unprotected(trial, released, columns),
        columns=columns,
        row=measure_row(trial, columns),
        linkage=linkage,
        label_epsilon=noise.label_epsilon,
        n_reported=trial.channel.sampling.reported if trial.channel.sampling else None,
    )


def _linkage(
    whole: OwnerTable,
    drawn: np.ndarray,
    noise: Noise,
    labels: np.ndarray,
    classes: list[Any],
    rng: np.random.Generator,
) -> Linkage:
    """Link within a pool of the rows `drawn` and the whole table's most extreme ones."""
    oddness = _oddness(whole, noise)
    extreme = np.argsort(-oddness, kind="stable")[: min(_EXTREME_ROWS, whole.n_rows // 10)]
    pool = np.union1d(drawn, extreme)
    trial = Trial(whole, pool, noise)
    linker = Linker(trial)
    matched, margin = linker.link(trial.release(rng), np.arange(len(pool)))
    typical = matched[np.isin(pool, drawn)]
    risky, risks = _riskiest(trial, linker, margin, oddness[pool], rng)
    return Linkage(
        pool_size=len(pool),
        overall=float(typical.mean()),
        classes=_by_class(classes, labels[drawn], typical) if classes else [],
        extreme_rows=len(extreme),
        extreme=float(matched[np.isin(pool, extreme)].mean()),
        riskiest=list(map(RiskyRow, pool[risky].tolist(), risks.tolist())),
    )


def _encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, list[Any]]:
    labels = Labels.infer(y)
    classes = [c if isinstance(c, str | int | float) else str(c) for c in labels.classes.tolist()]
    return labels.encode(y, n_rows), classes


def _oddness(batch: OwnerTable, noise: Noise) -> np.ndarray:
    """Give each row's squared distance from the mean, in standard deviations of each column."""
    channel = noise._channel(batch.names, batch.categorical)
    total = np.zeros(batch.n_rows)
    for j, column in zip(batch.numeric, batch.values.T, strict=True):
        total += standardised(np.clip(column, channel.low[j], channel.high[j])) ** 2
    return total


def _by_class(classes: list[Any], labels: np.ndarray, matched: np.ndarray) -> list[ClassLinkage]:
    counts, hits = np.bincount(labels), np.bincount(labels, matched)
    return [
        ClassLinkage(classes[k], int(counts[k]), float(hits[k] / counts[k]))
        for k in np.flatnonzero(counts)
    ]


def _riskiest(
    trial: Trial, linker: Linker, margin: np.ndarray, oddness: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Release the likeliest suspects again and again, since one match may be luck."""
    suspects = np.union1d(np.argsort(-margin)[:_SUSPECTS], np.argsort(-oddness)[:_SUSPECTS])
    sources = np.tile(suspects, _RETRIALS)
    retried = trial.release(rng, sources)
    risks = linker.link(retried, sources)[0].reshape(_RETRIALS, -1).mean(axis=0)
    order = np.lexsort((-oddness[suspects], -risks))[:_RISKIEST]
    order = order[risks[order] > 0]
    return suspects[order], risks[order]
