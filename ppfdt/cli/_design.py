"""Design a noise for a table's columns, for `noise` and `tradeoff`."""

import csv
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from typer import Option

from .._input.categories import spelling
from .._input.tables import as_table, numeric_matrix
from .._kernels.threads import lazy
from ..noise import GaussianNoise, LaplaceNoise, LocalDPNoise, Noise, SampledDPNoise, UniformNoise
from ..noise._rounding import given_back, rounding_warning
from ..noise._snr import warn_of_odd_columns
from . import _terminal
from ._classes import parse_classes
from ._kinds import Kind
from ._noise_file import require_originals
from ._reading import Inputs
from ._sample import RowSample
from ._times import iso_seconds

_SAMPLE_VALUES = 2**22

Bounds = dict[str, tuple[float, float]]


class Law(StrEnum):
    """The laws of additive noise."""

    GAUSSIAN = "gaussian"
    UNIFORM = "uniform"
    LAPLACE = "laplace"


class Mechanism(StrEnum):
    """The mechanisms of local differential privacy, named after their classes."""

    LOCAL = "local"
    SAMPLED = "sampled"


_CLASSES: dict[Law, Any] = {
    Law.GAUSSIAN: GaussianNoise,
    Law.UNIFORM: UniformNoise,
    Law.LAPLACE: LaplaceNoise,
}


@dataclass(frozen=True)
class NoiseOptions:
    """Everything about a noise but its strength."""

    law: Annotated[Law | None, Option(help="The law for --snr.  [default: gaussian]")] = None
    mechanism: Annotated[
        Mechanism | None,
        Option(
            help="For --epsilon: local sends every column, and sampled a few of each row's, "
            "which a model usually learns more from.  [default: local]"
        ),
    ] = None
    bounds: Annotated[
        list[str] | None,
        Option(metavar="[COL=]LOW:HIGH", help="Clip one number column, or all the others."),
    ] = None
    categories: Annotated[
        list[str] | None,
        Option(
            metavar="COL=A,B,...", help="A column's public categories, for randomised response."
        ),
    ] = None
    category_epsilon: Annotated[
        float | None,
        Option(metavar="EPSILON", help="With --snr, the budget that --categories columns share."),
    ] = None
    label_epsilon: Annotated[
        float | None,
        Option(metavar="EPSILON", help="Randomise the label too. This adds to --epsilon."),
    ] = None
    classes: Annotated[
        str | None, Option(metavar="A,B,...", help="The public classes, for --label-epsilon.")
    ] = None

    def check(self, snrs: Sequence[float], epsilons: Sequence[float]) -> None:
        """Refuse options that do not suit these levels of --snr and --epsilon."""
        if self.mechanism and not epsilons:
            raise ValueError("--mechanism goes with --epsilon, not with --snr.")
        if self.label_epsilon is not None and self.classes is None:
            raise ValueError(
                "--label-epsilon needs --classes A,B,... from public knowledge, never from these "
                "rows."
            )
        if self.label_epsilon is None and self.classes is not None:
            raise ValueError("--classes goes with --label-epsilon.")
        if not snrs and (self.law or self.category_epsilon is not None):
            raise ValueError("--law and --category-epsilon go with --snr, not with --epsilon.")
        for snr in snrs:
            if not 0 < snr < math.inf:
                raise ValueError(f"--snr must be a positive number, got {snr}.")
        if snrs and bool(self.categories) != (self.category_epsilon is not None):
            raise ValueError("With --snr, give --categories and --category-epsilon together.")

    def advise(self, epsilons: Sequence[float]) -> None:
        """Point to the better mechanism, unless one was chosen."""
        if epsilons and not self.mechanism:
            _terminal.say(
                "This splits epsilon over every column. At the same epsilon, a model usually "
                "learns far more with --mechanism sampled."
            )


class Design:
    """Makes noises of any strength for the features of some original rows."""

    def __init__(self, inputs: Inputs, label: str, options: NoiseOptions) -> None:
        require_originals(inputs, "Use the original rows.")
        self._inputs, self._options = inputs, options
        features = inputs.features(label)
        self._lists = _parse_categories(options.categories or (), features, label)
        self.kinds = inputs.resolve(
            {name: Kind.TEXT if name in self._lists else Kind.AUTO for name in features}
        )
        self._numbers = [name for name in features if self.kinds[name] is Kind.NUMBER]
        self._limits = _parse_bounds(options.bounds or (), self._numbers)
        covered = {*self._numbers, *self._lists}
        self.bare = [name for name in features if name not in covered]
        self._labels: dict[str, Any] = {
            "label_epsilon": options.label_epsilon,
            "classes": _public_classes(options.classes, inputs.types(label)),
        }

    def additive(self, snr: float) -> Noise:
        """Give what `from_snr` would, had it all the rows in memory."""
        law = _CLASSES[self._options.law or Law.GAUSSIAN]
        factor = math.sqrt(snr * law(1.0).variance)
        deviations, sample = self._signal
        warn_of_odd_columns(sample, self._numbers, deviations)
        if found := given_back(sample, law._law, deviations**2 / snr):
            _terminal.warn(f"SNR {snr:g}: {rounding_warning(self._numbers, found)}")
        scales = dict(zip(self._numbers, deviations / factor, strict=True))
        return law(
            dict.fromkeys(self.kinds, 0.0) | scales,
            bounds=self._limits or None,
            categories=self._lists,
            category_epsilon=self._options.category_epsilon,
            **self._labels,
        )

    def private(self, epsilon: float) -> Noise:
        """Give local differential privacy. Nothing in it comes from the values of the rows."""
        unbounded = [name for name in self._numbers if name not in self._limits]
        _require_public(self.bare, "--categories COL=A,B,...")
        _require_public(unbounded, "--bounds LOW:HIGH")
        kind = SampledDPNoise if self._options.mechanism is Mechanism.SAMPLED else LocalDPNoise
        return kind(epsilon, self._limits, categories=self._lists, **self._labels)

    @lazy
    def _signal(self) -> tuple[np.ndarray, np.ndarray]:
        """The standard deviations of the clipped numbers, and a uniform sample of them."""
        if not (names := self._numbers):
            return np.empty(0), np.empty((0, 0))
        ends = np.transpose([self._limits.get(name, (-np.inf, np.inf)) for name in names])
        moments, sample = _Moments(len(names)), RowSample(_SAMPLE_VALUES // len(names))
        with self._inputs.stream(dict.fromkeys(names, Kind.NUMBER), "Measuring") as batches:
            for batch in batches:
                moments.add(numeric_matrix(as_table(batch)).clip(*ends))
                sample.add(batch)
        if sample.n_seen < 2:
            raise ValueError(f"--snr needs at least 2 rows, but the input has {sample.n_seen}.")
        return moments.deviations(), numeric_matrix(as_table(sample.rows()[0])).clip(*ends)


def _require_public(names: list[str], option: str) -> None:
    if names:
        raise ValueError(
            f"--epsilon covers the whole row, so {_terminal.listing(names)} must have {option} "
            "from public knowledge, never from these rows. Or use --drop."
        )


def _public_classes(setting: str | None, stored: set[pa.DataType]) -> list[Any] | None:
    """Read --classes. A label that is stored as booleans stays so."""
    if setting is None:
        return None
    classes = parse_classes(setting)
    is_flag = stored == {pa.bool_()} and sorted(map(spelling, classes)) == ["false", "true"]
    return [False, True] if is_flag else classes


def _parse_bounds(settings: Iterable[str], numbers: list[str]) -> Bounds:
    given: Bounds = {}
    for setting in settings:
        name, _, ends = setting.rpartition("=")
        try:
            low_text, high_text = ends.split(":")
            low, high = _bound(low_text or "-inf"), _bound(high_text or "inf")
        except ValueError:
            raise ValueError(f"--bounds takes LOW:HIGH or COL=LOW:HIGH, got {setting!r}.") from None
        if not low < high:
            raise ValueError(f"--bounds {setting}: LOW must be below HIGH.")
        if name and name not in numbers:
            raise ValueError(f"--bounds names {name!r}, which is not a feature that holds numbers.")
        if given.setdefault(name, (low, high)) != (low, high):
            raise ValueError(f"--bounds {setting} contradicts an earlier --bounds.")
    return {name: pair for name in numbers if (pair := given.get(name, given.get("")))}


def _bound(text: str) -> float:
    """Read a number, or a date such as 2024-01-31."""
    date = iso_seconds(pa.array([text]))[0]
    return date.as_py() if date.is_valid else float(text)


def _parse_categories(
    settings: Iterable[str], features: list[str], label: str
) -> dict[str, list[str | None]]:
    lists: dict[str, list[str | None]] = {}
    for setting in settings:
        # Both a name and a category may hold an equals sign.
        names = [name for name in features if setting.startswith(f"{name}=")]
        if not names and setting.startswith(f"{label}="):
            raise ValueError(
                f"--categories names the label {label!r}. To randomise it, give --label-epsilon "
                "and --classes."
            )
        if not names or (name := max(names, key=len)) in lists:
            raise ValueError(
                f"--categories takes COL=A,B,... once per feature, got {setting!r}. "
                f"The features are {_terminal.listing(features)}."
            )
        values = map(str.strip, next(csv.reader([setting[len(name) + 1 :]], skipinitialspace=True)))
        lists[name] = [None if value in ("", "?") else value for value in values]
    return lists


class _Moments:
    """Running moments per column, skipping NaN."""

    def __init__(self, width: int) -> None:
        self._count, self._mean, self._squares = np.zeros((3, width))
        self._origin = np.full(width, np.nan)

    def add(self, rows: np.ndarray) -> None:
        # Measured from one of its own values, a constant column gives exactly zero.
        largest = np.fmax.reduce(rows, axis=0, initial=np.nan)
        self._origin = np.where(np.isnan(self._origin), largest, self._origin)
        rows = rows - self._origin
        count = np.count_nonzero(~np.isnan(rows), axis=0)
        mean = np.nansum(rows, axis=0) / np.maximum(count, 1)
        step, weight = mean - self._mean, count / np.maximum(self._count + count, 1)
        self._squares += np.nansum((rows - mean) ** 2, axis=0) + step**2 * self._count * weight
        self._mean += step * weight
        self._count += count

    def deviations(self) -> np.ndarray:
        return np.sqrt(self._squares / np.maximum(self._count, 1))
