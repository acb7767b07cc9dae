"""Design a noise for a table's columns, for `noise` and `tradeoff`."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from typer import Option

from ppfdt._input.categories import spelling
from ppfdt._input.dates import ISO, date_seconds
from ppfdt._input.tables import as_table, get_columns, numeric_matrix
from ppfdt._kernels.threads import lazy
from ppfdt.cli import _terminal
from ppfdt.cli.reading.classes import parse_classes
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.noise_file import require_originals
from ppfdt.cli.reading.sample import RowSample
from ppfdt.noise import (
    CountDPNoise,
    GaussianNoise,
    LaplaceNoise,
    LocalDPNoise,
    Noise,
    SampledDPNoise,
    UniformNoise,
)
from ppfdt.noise._gate import refuse_unlearnable
from ppfdt.noise._rounding import given_back, rounding_warning
from ppfdt.noise._snr import CategoryCounts, robust_deviations, warn_of_outliers, with_lists

_SAMPLE_VALUES = 2**22

Bounds = dict[str, tuple[float, float]]


class LawName(StrEnum):
    """The laws of additive noise."""

    GAUSSIAN = "gaussian"
    UNIFORM = "uniform"
    LAPLACE = "laplace"


class Mechanism(StrEnum):
    """The mechanisms of differential privacy, named after their classes."""

    COUNTS = "counts"
    LOCAL = "local"
    SAMPLED = "sampled"


_CLASSES: dict[LawName, Any] = {
    LawName.GAUSSIAN: GaussianNoise,
    LawName.UNIFORM: UniformNoise,
    LawName.LAPLACE: LaplaceNoise,
}


@dataclass(frozen=True)
class NoiseOptions:
    """Everything about a noise but its strength."""

    law: Annotated[LawName | None, Option(help="The law for --snr.  [default: gaussian]")] = None
    mechanism: Annotated[
        list[Mechanism] | None,
        Option(
            help="For --epsilon: counts sends noisy counts of a whole table, sampled a few columns "
            "of each row, and local every column, which teaches far less.  [default: sampled]"
        ),
    ] = None
    delta: Annotated[
        float | None, Option(help="For --mechanism counts, the slack.  [default: 1e-8]")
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
        str | None,
        Option(metavar="A,B,...", help="The public classes, for --label-epsilon or counts."),
    ] = None
    clear: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Let a column, or the label, leave without noise."),
    ] = None

    @property
    def mechanisms(self) -> list[Mechanism]:
        return list(dict.fromkeys(self.mechanism or [Mechanism.SAMPLED]))

    def check(self, snrs: Sequence[float], epsilons: Sequence[float]) -> None:
        """Refuse options that do not suit these levels of --snr and --epsilon."""
        if self.mechanism and not epsilons:
            raise ValueError("--mechanism goes with --epsilon, not with --snr.")
        if self.label_epsilon is not None and self.classes is None:
            raise ValueError(
                "--label-epsilon needs --classes A,B,... from public knowledge, never from these "
                "rows."
            )
        has_counts = Mechanism.COUNTS in self.mechanisms
        if self.label_epsilon is None and self.classes is not None and not has_counts:
            raise ValueError("--classes goes with --label-epsilon or --mechanism counts.")
        if self.delta is not None and not has_counts:
            raise ValueError("--delta goes with --mechanism counts.")
        if has_counts and self.clear:
            raise ValueError(
                "No column leaves beside counts, so --clear has no use. Leave one out with --drop."
            )
        if self.mechanisms == [Mechanism.COUNTS] and self.label_epsilon is not None and not snrs:
            raise ValueError("For counts, --epsilon covers the label. Leave out --label-epsilon.")
        if not snrs and (self.law or self.category_epsilon is not None):
            raise ValueError("--law and --category-epsilon go with --snr, not with --epsilon.")
        for snr in snrs:
            if not 0 < snr < math.inf:
                raise ValueError(f"--snr must be a positive number, got {snr}.")
        if snrs and bool(self.categories) != (self.category_epsilon is not None):
            raise ValueError("With --snr, give --categories and --category-epsilon together.")


class Design:
    """Makes noises of any strength for the features of some original rows."""

    def __init__(self, inputs: Inputs, label: str, options: NoiseOptions) -> None:
        require_originals(inputs, "Use the original rows.")
        self._inputs, self._options = inputs, options
        features, clear = inputs.features(label), options.clear or []
        inputs.require(clear)
        if label in clear and options.label_epsilon is not None:
            raise ValueError(f"Give --clear {label} or --label-epsilon, not both.")
        self._lists = _parse_categories(options.categories or (), features, label)
        self.cleared = [name for name in features if name in clear]
        asked = dict.fromkeys(features, Kind.AUTO) | dict.fromkeys(self.cleared, Kind.LENIENT)
        self.kinds = inputs.resolve(asked | dict.fromkeys(self._lists, Kind.TEXT))
        self._covered = [name for name in features if name not in clear]
        self._numbers = [name for name in self._covered if self.kinds[name] is Kind.NUMBER]
        self._limits = _parse_bounds(options.bounds or (), self._numbers)
        settled = {*self._numbers, *self._lists}
        self._unlisted = [name for name in self._covered if name not in settled]
        self._classes = _public_classes(options.classes, inputs.types(label))
        self._common: dict[str, Any] = {
            "categories": self._lists,
            "label_epsilon": options.label_epsilon,
            "classes": None if options.label_epsilon is None else self._classes,
            "clear": clear,
        }

    def additive(self, snr: float) -> Noise:
        """Give what `from_snr` would, had it all the rows in memory."""
        law = _CLASSES[self._options.law or LawName.GAUSSIAN]
        factor = math.sqrt(snr * law(1.0).variance)
        deviations, sample = self._signal
        warn_of_outliers(sample, self._numbers, deviations)
        if found := given_back(sample, law._law, deviations**2 / snr):
            _terminal.warn(f"SNR {snr:g}: {rounding_warning(self._numbers, found)}")
        scales = dict.fromkeys(self._covered, 0.0)
        scales |= zip(self._numbers, deviations / factor, strict=True)
        given = self._common | {"bounds": self._limits or None}
        given["category_epsilon"] = self._options.category_epsilon
        noise = law(scales, **given | with_lists(law(0.0, **given), self._frequent, snr))
        refuse_unlearnable(noise)
        return noise

    def private(self, epsilon: float, mechanism: Mechanism, classes: Any = None) -> Noise:
        """Give differential privacy. Nothing in it comes from the values of the rows.

        `classes` stand in for --classes, in a trial of counts.
        """
        unbounded = [name for name in self._numbers if name not in self._limits]
        _require_public(self._unlisted, "--categories COL=A,B,...")
        _require_public(unbounded, "--bounds LOW:HIGH")
        if mechanism is Mechanism.COUNTS:
            given: dict[str, Any] = {"classes": self._classes or classes, "categories": self._lists}
            if given["classes"] is None:
                raise ValueError(
                    "Counts need --classes A,B,... from public knowledge, never from these rows."
                )
            given |= {} if self._options.delta is None else {"delta": self._options.delta}
            return CountDPNoise(epsilon, self._limits, **given)
        kind = LocalDPNoise if mechanism is Mechanism.LOCAL else SampledDPNoise
        noise = kind(epsilon, self._limits, **self._common)
        refuse_unlearnable(noise)
        return noise

    @lazy
    def _signal(self) -> tuple[np.ndarray, np.ndarray]:
        """The standard deviations of the clipped numbers, and a uniform sample of them."""
        if not (names := self._numbers):
            return np.empty(0), np.empty((0, 0))
        ends = np.transpose([self._limits.get(name, (-np.inf, np.inf)) for name in names])
        samples = []

        def read() -> Iterator[np.ndarray]:
            samples.append(RowSample(_SAMPLE_VALUES // len(names)))
            with self._inputs.stream(dict.fromkeys(names, Kind.NUMBER), "Measuring") as batches:
                for batch in batches:
                    samples[-1].add(batch)
                    yield numeric_matrix(as_table(batch)).clip(*ends)

        deviations = robust_deviations(read, len(names))
        if samples[-1].n_seen < 2:
            raise ValueError(
                f"--snr needs at least 2 rows, but the input has {samples[-1].n_seen}."
            )
        return deviations, numeric_matrix(as_table(samples[-1].rows()[0])).clip(*ends)

    @lazy
    def _frequent(self) -> dict[str, tuple]:
        """The categories of enough rows, for each column that the options give no list."""
        if not self._unlisted:
            return {}
        counts = {name: CategoryCounts(f"column {name!r}") for name in self._unlisted}
        with self._inputs.stream({n: self.kinds[n] for n in counts}, "Counting") as batches:
            for batch in batches:
                for own, column in zip(counts.values(), get_columns(as_table(batch)), strict=True):
                    own.add(column)
        return {name: own.frequent() for name, own in counts.items()}


def _require_public(names: list[str], option: str) -> None:
    if names:
        raise ValueError(
            f"--epsilon covers the whole row, so {_terminal.listing(names)} must have {option} "
            "from public knowledge, never from these rows. Or use --drop or --clear."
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
    seconds = date_seconds(text, ISO)
    return float(text) if seconds is None else seconds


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
