"""The result of an audit. Shares run from 0 to 1, and None marks a figure that does not apply."""

from dataclasses import asdict, dataclass, field
from typing import Any

from .._output.display import Printed
from . import _render


@dataclass(frozen=True)
class Recovery:
    """How close an attacker's estimate comes, as 1 - its mean squared error over a variance."""

    noise_removed: float  # over the noise's variance: 0 is no better than the noisy value
    variance_explained: float | None  # over the column's: 0 is no better than the column's mean


@dataclass(frozen=True)
class ValueRecovery:
    """How one value fares when an attacker takes the nearest value, or the reported category."""

    value: Any
    rows: int
    recall: float  # of the rows that hold it, the share that are guessed to
    precision: float  # of the rows that are guessed to hold it, the share that do


@dataclass(frozen=True)
class ColumnAudit:
    """The figures of one column."""

    name: str | int
    protection: str  # "noise", "randomised response" or "none"
    snr: float | None = None
    privacy_loss: float | None = None
    interval_width: float | None = None
    linear: Recovery | None = None
    restoration: Recovery | None = None
    values: list[ValueRecovery] = field(default_factory=list)


@dataclass(frozen=True)
class RowAudit:
    """The number columns that have noise, as a whole. Ratios are means over those columns."""

    snr: float
    information_bits: float  # as if rows and noise were normal; under sampling, an upper bound
    privacy_loss: float
    linear: Recovery
    restoration: Recovery


@dataclass(frozen=True)
class ClassLinkage:
    """The share of one class's rows that are linked."""

    label: Any
    rows: int
    matched: float


@dataclass(frozen=True)
class RiskyRow:
    """A row by its position in X, and the share of repeated trials in which it is linked."""

    row: int
    matched: float


@dataclass(frozen=True)
class Linkage:
    """The shares of noisy rows that are matched to their own original within the pool."""

    pool_size: int
    overall: float
    classes: list[ClassLinkage]
    extreme_rows: int
    extreme: float
    riskiest: list[RiskyRow]


@dataclass(frozen=True, repr=False)
class AuditReport(Printed):
    """What `audit` found. Print it for a table. docs/privacy.md defines each figure.

    Attributes
    ----------
    noise : str
        The name of the noise's class.
    n_rows, n_sampled : int
        The rows given, and those that the figures come from.
    epsilon : float or None
        The guarantee for a row, or None if there is none. It is the total over the features
        and, if there is a `label_epsilon`, the label.
    category_epsilon : float or None
        Beside additive noise, the guarantee for the randomised categories alone.
    unprotected : list
        The names, or positions, of the columns that leave without noise, or whose values
        guessing the nearest one gives back at least 9 times in 10.
    columns : list
        Per column: `name`, `protection`, `snr`, `privacy_loss`, `interval_width`, the attacks
        `linear` and `restoration` (each with `noise_removed` and `variance_explained`), and
        `values` (each with `value`, `rows`, `recall` and `precision`).
    row : object or None
        For the noisy number columns together: `snr`, `information_bits`, `privacy_loss`,
        `linear` and `restoration`.
    linkage : object
        `pool_size`, `overall`, `classes`, `extreme_rows`, `extreme` and `riskiest`.
    label_epsilon : float or None
        The label's part of the budget, or None if labels leave in the clear.
    n_reported : int or None
        Under `SampledDPNoise`, the number of columns that a row sends. A column's figures are
        then for the rows that send it.
    """

    noise: str
    n_rows: int
    n_sampled: int
    epsilon: float | None
    category_epsilon: float | None
    unprotected: list[str | int]
    columns: list[ColumnAudit]
    row: RowAudit | None
    linkage: Linkage
    label_epsilon: float | None = None
    n_reported: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Give the attributes as nested dicts and lists that `json.dumps` accepts.

        Returns
        -------
        dict
        """
        return asdict(self)

    def plot(self) -> Any:
        """Draw what the attacks achieve. It needs the ``plot`` extra.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return _render.figure(self.to_dict())

    def __str__(self) -> str:
        return _render.text(self.to_dict())
