"""The result of `tradeoff`, as numbers, a table and a picture. Shares run from 0 to 1."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

from ppfdt._output.display import LITERAL, Printed, counted, new_figure, printable, shortened, table

ACCURACIES = {"accuracy": "original rows", "noisy_accuracy": "noisy rows"}
EXPOSURES = {"explained": "explained", "linked": "linked", "extreme_linked": "extremes linked"}


@dataclass(frozen=True)
class Spread:
    """One figure over the repeats."""

    mean: float
    std: float | None  # None from a single repeat
    values: list[float]

    @classmethod
    def of(cls, values: Iterable[float]) -> Self:
        floats = [float(value) for value in values]
        std = statistics.stdev(floats) if len(floats) > 1 else None
        return cls(statistics.fmean(floats), std, floats)

    def __str__(self) -> str:
        return f"{100 * self.mean:z.1f}" + ("" if self.std is None else f" ±{100 * self.std:.1f}")


@dataclass(frozen=True)
class Level:
    """One noise's accuracy and exposure. `Tradeoff` describes the fields."""

    label: str
    epsilon: float | None
    unprotected: list[str | int]
    accuracy: Spread
    noisy_accuracy: Spread | None
    explained: Spread | None
    linked: Spread | None
    extreme_linked: Spread | None
    label_epsilon: float | None = None
    n_reported: int | None = None
    delta: float | None = None


@dataclass(frozen=True, repr=False)
class Tradeoff(Printed):
    """Accuracy and exposure at each noise. Print it for a table.

    Each figure has a `mean`, a standard deviation `std` and its `values`, one per repeat.

    Attributes
    ----------
    levels : list
        Per noise: `label`, `epsilon`, the `unprotected` columns, `accuracy` on original rows,
        `noisy_accuracy`, and from `audit`: `explained` (the share of a noisy number column's
        variance that the better attack recovers, averaged over them, or None if there is no such
        column), `linked` and `extreme_linked`. `epsilon`, `label_epsilon` and `n_reported` are
        as in `AuditReport`. Counts have a `delta`, and None for the figures of noisy rows.
    no_noise, majority
        The accuracy of the model learnt from the originals, and of their commonest class.
    n_train, n_test, pool_size : int
        The rows learnt, the rows tested, and the rows that linkage chose among, if any left.
    """

    levels: list[Level]
    no_noise: Spread
    majority: Spread
    n_train: int
    n_test: int
    pool_size: int

    def to_dict(self) -> dict[str, Any]:
        """Give the attributes as nested dicts and lists that `json.dumps` accepts.

        Returns
        -------
        dict
        """
        return asdict(self)

    def __str__(self) -> str:
        figures = ACCURACIES | EXPOSURES
        rows = [["noise", *figures.values()]]
        for level in self.levels:
            cells = [str(getattr(level, name) or "-") for name in figures]
            rows.append([printable(level.label), *cells])
        repeats = counted(len(self.majority.values), "repeat")
        lines = [
            f"Learnt from {self.n_train:,} rows and tested on {self.n_test:,}. "
            f"In %, mean ± standard deviation of {repeats}.",
            "",
            *table(rows),
            "",
            f"Accuracy with no noise: {self.no_noise}. Of the commonest class: {self.majority}.",
            *self._notes(),
        ]
        return "\n".join(lines)

    def _notes(self) -> list[str]:
        """Say what the figures of exposure mean, and what the noises leave unprotected."""
        row_levels = [level for level in self.levels if level.delta is None]
        has_counts = len(row_levels) < len(self.levels)
        notes = []
        if row_levels:
            is_sampled = any(level.n_reported for level in self.levels)
            which_rows = ", in the rows that send it" if is_sampled else ""
            notes += [
                f"Explained: of a noisy column's variance, by an attack{which_rows}.",
                f"Linked: rows matched to their originals in a pool of {self.pool_size:,}.",
            ]
        if any(level.epsilon or level.label_epsilon for level in row_levels):
            opening = "Where rows leave: " if has_counts else ""
            notes.append(opening + _label_privacy(row_levels))
        if has_counts:
            notes.append(
                "With counts no row leaves. Epsilon and delta cover a row and its label, against "
                "all but the owner."
            )
        unprotected = dict.fromkeys(name for level in self.levels for name in level.unprotected)
        if unprotected:
            names = ", ".join(map(printable, unprotected))
            notes.append(f"At one level or more, these columns leave unprotected: {names}.")
        return notes

    def plot(self) -> Any:
        """Draw accuracy beside exposure, with one standard deviation. It needs ``plot``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        picture = new_figure(10, 3.8)
        left, right = picture.subplots(1, 2)
        left.axhline(100 * self.no_noise.mean, color="0.3", linestyle="--", label="no noise")
        left.axhline(100 * self.majority.mean, color="0.6", linestyle=":", label="commonest class")
        self._draw(left, ACCURACIES, f"Accuracy after {self.n_train:,} rows, %", 0)
        self._draw(right, EXPOSURES, f"Exposure in a pool of {self.pool_size:,}, %", 2)
        picture.legend(loc="outside right center", frameon=False, fontsize=8)
        return picture

    def _draw(self, axes: Any, figures: dict[str, str], title: str, first_colour: int) -> None:
        positions = range(len(self.levels))
        for colour, (name, label) in enumerate(figures.items(), first_colour):
            spreads = [getattr(level, name) for level in self.levels]
            means = [100 * spread.mean if spread else math.nan for spread in spreads]
            errors = [100 * ((spread and spread.std) or 0) for spread in spreads]
            axes.errorbar(positions, means, errors, fmt=f"o-C{colour}", capsize=3, label=label)
        names = [shortened(printable(level.label), 20) for level in self.levels]
        slant = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 40 else {}
        axes.set_xticks(positions, names, **slant, **LITERAL)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)


def _label_privacy(levels: list[Level]) -> str:
    """Say at which levels the class labels are randomised."""
    clear = [printable(level.label) for level in levels if level.label_epsilon is None]
    if len(clear) == len(levels):
        return "Epsilon covers the features. Labels are in the clear."
    note = "Labels are randomised, and a record's epsilon includes its label's."
    return f"{note} They are in the clear at: {'; '.join(clear)}." if clear else note
