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
from ppfdt.cli.reading.values import Request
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
from ppfdt.noise._rounding import exposed_by_rounding, rounding_warning
from ppfdt.noise._snr import CategoryCounts, category_arguments, robust_deviations, warn_of_outliers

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


_NOISE_TYPES: dict[LawName, Any] = {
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
    """A maker of noises, of any strength, for the features of some original rows."""

    def __init__(self, inputs: Inputs, label: str, options: NoiseOptions) -> None:
        require_originals(inputs, "Use the original rows.")
        self._inputs = inputs
        self._options = options
        features = inputs.features(label)
        clear = options.clear or []
        inputs.require(clear)
        if label in clear and options.label_epsilon is not None:
            raise ValueError(f"Give --clear {label} or --label-epsilon, not both.")
        self._public_categories = _parse_categories(options.categories or (), features, label)
        self.cleared = [name for name in features if name in clear]
        asked = dict.fromkeys(features, Kind.AUTO) | dict.fromkeys(self.cleared, Kind.LENIENT)
        self.kinds = inputs.resolve(asked | dict.fromkeys(self._public_categories, Kind.TEXT))
        self._covered = [name for name in features if name not in clear]
        self._numbers = [name for name in self._covered if self.kinds[name] is Kind.NUMBER]
        self._bounds = _parse_bounds(options.bounds or (), self._numbers)
        settled = {*self._numbers, *self._public_categories}
        self._unlisted = [name for name in self._covered if name not in settled]
        self._classes = _public_classes(options.classes, inputs.types(label))
        self._shared_arguments: dict[str, Any] = {
            "categories": self._public_categories,
            "label_epsilon": options.label_epsilon,
            "classes": None if options.label_epsilon is None else self._classes,
            "clear": clear,
        }

    def additive(self, snr: float) -> Noise:
        """Give what `from_snr` would, had it all the rows in memory."""
        law = _NOISE_TYPES[self._options.law or LawName.GAUSSIAN]
        # The noise's variance is scale**2 times that at scale 1, and must be deviation**2 / snr.
        factor = math.sqrt(snr * law(1.0).variance)
        deviations, sample = self._number_statistics
        warn_of_outliers(sample, self._numbers, deviations)
        recoverable = exposed_by_rounding(sample, law._law, deviations**2 / snr)
        if recoverable:
            _terminal.warn(f"SNR {snr:g}: {rounding_warning(self._numbers, recoverable)}")
        scales = dict.fromkeys(self._covered, 0.0)
        scales |= zip(self._numbers, deviations / factor, strict=True)
        arguments = self._shared_arguments | {"bounds": self._bounds or None}
        arguments["category_epsilon"] = self._options.category_epsilon
        arguments |= category_arguments(law(0.0, **arguments), self._frequent_categories, snr)
        noise = law(scales, **arguments)
        refuse_unlearnable(noise)
        return noise

    def private(self, epsilon: float, mechanism: Mechanism, classes: Any = None) -> Noise:
        """Give differential privacy. Nothing in it comes from the values of the rows.

        `classes` stand in for --classes, in a trial of counts.
        """
        unbounded = [name for name in self._numbers if name not in self._bounds]
        _require_public(self._unlisted, "--categories COL=A,B,...")
        _require_public(unbounded, "--bounds LOW:HIGH")
        if mechanism is Mechanism.COUNTS:
            arguments: dict[str, Any] = {
                "classes": self._classes or classes,
                "categories": self._public_categories,
            }
            if arguments["classes"] is None:
                raise ValueError(
                    "Counts need --classes A,B,... from public knowledge, never from these rows."
                )
            if self._options.delta is not None:
                arguments["delta"] = self._options.delta
            return CountDPNoise(epsilon, self._bounds, **arguments)
        noise_type = LocalDPNoise if mechanism is Mechanism.LOCAL else SampledDPNoise
        noise = noise_type(epsilon, self._bounds, **self._shared_arguments)
        refuse_unlearnable(noise)
        return noise

    @lazy
    def _number_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The standard deviations of the clipped numbers, and a uniform sample of them."""
        names = self._numbers
        if not names:
            return np.empty(0), np.empty((0, 0))
        low, high = np.transpose([self._bounds.get(name, (-np.inf, np.inf)) for name in names])
        request = Request(dict.fromkeys(names, Kind.NUMBER))
        samples = []  # one for each pass that `robust_deviations` makes

        def read() -> Iterator[np.ndarray]:
            samples.append(RowSample(_SAMPLE_VALUES // len(names)))
            with self._inputs.stream(request, "Measuring") as batches:
                for batch in batches:
                    samples[-1].add(batch)
                    yield numeric_matrix(as_table(batch)).clip(low, high)

        deviations = robust_deviations(read, len(names))
        sample = samples[-1]
        if sample.n_seen < 2:
            raise ValueError(f"--snr needs at least 2 rows, but the input has {sample.n_seen}.")
        table, _ = sample.rows()
        return deviations, numeric_matrix(as_table(table)).clip(low, high)

    @lazy
    def _frequent_categories(self) -> dict[str, tuple]:
        """The categories of enough rows, for each column that the options give no list."""
        if not self._unlisted:
            return {}
        counters = {name: CategoryCounts(f"column {name!r}") for name in self._unlisted}
        request = Request({name: self.kinds[name] for name in counters})
        with self._inputs.stream(request, "Counting") as batches:
            for batch in batches:
                for counter, column in zip(
                    counters.values(), get_columns(as_table(batch)), strict=True
                ):
                    counter.add(column)
        return {name: counter.frequent() for name, counter in counters.items()}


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
    """Give the bounds of each number column that has any. Those with no name are the default."""
    given: Bounds = {}
    for setting in settings:
        name, _, ends = setting.rpartition("=")
        try:
            low_text, high_text = ends.split(":")
            low = _bound(low_text or "-inf")
            high = _bound(high_text or "inf")
        except ValueError:
            raise ValueError(f"--bounds takes LOW:HIGH or COL=LOW:HIGH, got {setting!r}.") from None
        if not low < high:
            raise ValueError(f"--bounds {setting}: LOW must be below HIGH.")
        if name and name not in numbers:
            raise ValueError(f"--bounds names {name!r}, which is not a feature that holds numbers.")
        if given.setdefault(name, (low, high)) != (low, high):
            raise ValueError(f"--bounds {setting} contradicts an earlier --bounds.")
    if "" in given:
        given = dict.fromkeys(numbers, given[""]) | given
    return {name: given[name] for name in numbers if name in given}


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
        name = max(names, key=len, default=None)
        if name is None or name in lists:
            raise ValueError(
                f"--categories takes COL=A,B,... once per feature, got {setting!r}. "
                f"The features are {_terminal.listing(features)}."
            )
        values = map(str.strip, next(csv.reader([setting[len(name) + 1 :]], skipinitialspace=True)))
        lists[name] = [None if value in ("", "?") else value for value in values]
    return lists
