"""`audit`: sample the owner's rows, simulate a release, attack it, and gather the figures."""

import copy
from multiprocessing.pool import ThreadPool
from numbers import Integral
from typing import Any

import numpy as np

from .._input.checks import draw_seed
from .._input.labels import Labels
from ..noise import Noise
from ..noise._keystream import KEY_BYTES
from ..noise._owner_table import OwnerTable
from ._estimates import linear_estimate, restored_estimate
from ._linkage_rates import measure_linkage
from ._measures import measure_columns, measure_row, privacy_losses, unprotected
from ._report import AuditReport
from ._trial import Trial

NOTHING_TO_ATTACK = (
    "An audit attacks noisy rows, and CountDPNoise releases none: its epsilon and delta bound what "
    "any attack can learn. For its accuracy, use tradeoff."
)
_MIN_ROWS = 20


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
    if not isinstance(max_rows, Integral) or max_rows < _MIN_ROWS:
        raise ValueError(f"max_rows must be an integer of {_MIN_ROWS} or more, got {max_rows!r}.")
    noise = copy.copy(noise)  # a trial may bind its width
    table = OwnerTable(X, categorical_features, noise)
    if table.n_rows < _MIN_ROWS:
        raise ValueError(f"An audit needs at least {_MIN_ROWS} rows, got {table.n_rows}.")
    noise._check_values(table, noise._channel(table.names, table.categorical))
    labels, classes = (np.empty(0), []) if y is None else _encode_labels(y, table.n_rows)

    rng = np.random.default_rng(draw_seed(random_state))
    sample = np.sort(rng.choice(table.n_rows, min(max_rows, table.n_rows), replace=False))
    trial = Trial(table, sample, noise)
    released = trial.release(rng)
    released_labels = labels[sample] if classes else None
    restoration_seed = 0
    if trial.noisy_columns.size:
        restoration_seed = int(rng.integers(2**31))
        if released_labels is not None and noise.classes:
            true_labels = np.array(classes, object)[released_labels]
            released_labels = noise._simulate_labels(true_labels, rng.bytes(KEY_BYTES))

    # From here on only the linkage draws from `rng`, so the thread does not change the result.
    with ThreadPool(1) as thread:  # which Ctrl-C does not wait for
        losses_task = thread.apply_async(privacy_losses, (trial,))
        linkage_task = thread.apply_async(
            measure_linkage, (table, sample, noise, labels, classes, rng)
        )
        estimates = {}
        if trial.noisy_columns.size:
            estimates["linear"] = linear_estimate(trial, released)
            estimates["restoration"] = restored_estimate(
                trial, released, released_labels, restoration_seed
            )
        columns = measure_columns(trial, released, estimates, losses_task.get())
        linkage = linkage_task.get()
    return AuditReport(
        noise=type(noise).__name__,
        n_rows=table.n_rows,
        n_sampled=len(sample),
        epsilon=noise._row_epsilon,
        category_epsilon=noise._categories_epsilon,
        unprotected=unprotected(trial, released, columns),
        columns=columns,
        row=measure_row(trial, columns),
        linkage=linkage,
        label_epsilon=noise.label_epsilon,
        n_reported=trial.channel.sampling.reported if trial.channel.sampling else None,
    )


def _encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, list[Any]]:
    """Give each row's class code, and the classes in types that JSON can hold."""
    labels = Labels.infer(y)
    classes = [
        value if isinstance(value, str | int | float) else str(value)
        for value in labels.classes.tolist()
    ]
    return labels.encode(y, n_rows), classes
