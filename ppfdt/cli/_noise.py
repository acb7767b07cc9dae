"""``ppfdt noise``: describe the noise that owners will add."""

import csv
import math
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from typer import Option

from .._atomic import atomic_write
from .._tables import as_table, numeric_matrix
from ..noise import GaussianNoise, LaplaceNoise, LocalDPNoise, Noise, UniformNoise
from ..noise._snr import _warn_of_outliers
from . import _terminal
from ._kinds import Kind
from ._noise_file import require_originals
from ._options import InputPaths, ReadOptions
from ._reading import Inputs, open_inputs

_SAMPLE_VALUES = 2**22

Bounds = dict[str, tuple[float, float]]


class Law(StrEnum):
    """The laws of additive noise."""

    GAUSSIAN = "gaussian"
    UNIFORM = "uniform"
    LAPLACE = "laplace"


_CLASSES: dict[Law, Any] = {
    Law.GAUSSIAN: GaussianNoise,
    Law.UNIFORM: UniformNoise,
    Law.LAPLACE: LaplaceNoise,
}


def noise(
    paths: InputPaths,
    *,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="A new JSON file; - is standard output.")
    ],
    label: Annotated[str, Option(metavar="COL", help="The class column, which gets no noise.")],
    snr: Annotated[
        float | None, Option(help="Additive noise: each column's variance over its noise's.")
    ] = None,
    law: Annotated[Law | None, Option(help="The law for --snr.  [default: gaussian]")] = None,
    epsilon: Annotated[
        float | None, Option(help="Local differential privacy: the budget for a whole row.")
    ] = None,
    bounds: Annotated[
        list[str] | None,
        Option(metavar="[COL=]LOW:HIGH", help="Clip one number column, or all the others."),
    ] = None,
    categories: Annotated[
        list[str] | None,
        Option(
            metavar="COL=A,B,...", help="A column's public categories, for randomised response."
        ),
    ] = None,
    category_epsilon: Annotated[
        float | None, Option(help="With --snr, the budget that the --categories columns share.")
    ] = None,
    reading: ReadOptions,
) -> None:
    """Write the noise file that owners and the analyst share.

    Give --snr for additive noise, which guarantees nothing and reveals each column's variance.
    Give --epsilon for local differential privacy, with public --bounds for every number column and
    public --categories for every other.
    """
    if (snr is None) == (epsilon is None):
        raise ValueError("Give either --snr or --epsilon.")
    if epsilon is not None and (law or category_epsilon is not None):
        raise ValueError("--law and --category-epsilon go with --snr, not with --epsilon.")
    if snr is not None and not 0 < snr < math.inf:
        raise ValueError(f"--snr must be a positive number, got {snr}.")
    if snr is not None and bool(categories) != (category_epsilon is not None):
        raise ValueError("With --snr, give --categories and --category-epsilon together.")
    if output != "-" and Path(output).exists():
        raise ValueError(f"{output} exists, and owners may be using it. Choose another name.")

    with open_inputs(paths, reading) as inputs:
        require_originals(inputs, "Describe the noise from original rows.")
        features = inputs.features(label)
        lists = _parse_categories(categories or (), features)
        kinds = inputs.resolve(
            {name: Kind.TEXT if name in lists else Kind.AUTO for name in features}
        )
        numbers = [name for name in features if kinds[name] is Kind.NUMBER]
        bare = [name for name in features if name not in numbers and name not in lists]
        limits = _parse_bounds(bounds or (), numbers)
        result: Noise
        if snr is not None:
            law_class = _CLASSES[law or Law.GAUSSIAN]
            deviations = _deviations(inputs, numbers, limits) if numbers else {}
            factor = math.sqrt(snr * law_class(1.0).variance)
            result = law_class(
                {name: deviations.get(name, 0.0) / factor for name in features},
                bounds=limits or None,
                categories=lists,
                category_epsilon=category_epsilon,
            )
        elif epsilon is not None:
            _require_public(bare, "--categories COL=A,B,...")
            _require_public([name for name in numbers if name not in limits], "--bounds LOW:HIGH")
            result = LocalDPNoise(epsilon, limits, categories=lists)

    if bare:
        _terminal.warn(
            f"Read as categories, {_terminal.listing(bare, 50)} will leave without noise. "
            "See --categories and --drop."
        )
    if output == "-":
        print(result.to_json())
        return
    with atomic_write(output, overwrite=False) as path:
        path.write_text(result.to_json(), encoding="utf-8")
    _terminal.say(f"Wrote the noise {result.fingerprint[:12]} to {output}.")


def _require_public(names: list[str], option: str) -> None:
    if names:
        raise ValueError(
            f"--epsilon covers the whole row, so {_terminal.listing(names)} must have {option} "
            "from public knowledge, never from these rows. Or use --drop."
        )


def _parse_bounds(settings: Iterable[str], numbers: list[str]) -> Bounds:
    given: Bounds = {}
    for setting in settings:
        name, _, ends = setting.rpartition("=")
        try:
            low_text, high_text = ends.split(":")
            low, high = float(low_text or "-inf"), float(high_text or "inf")
        except ValueError:
            raise ValueError(f"--bounds takes LOW:HIGH or COL=LOW:HIGH, got {setting!r}.") from None
        if not low < high:
            raise ValueError(f"--bounds {setting}: LOW must be below HIGH.")
        if name and name not in numbers:
            raise ValueError(f"--bounds names {name!r}, which is not a feature that holds numbers.")
        if given.setdefault(name, (low, high)) != (low, high):
            raise ValueError(f"--bounds {setting} contradicts an earlier --bounds.")
    return {name: pair for name in numbers if (pair := given.get(name, given.get("")))}


def _parse_categories(settings: Iterable[str], features: list[str]) -> dict[str, list[str | None]]:
    lists: dict[str, list[str | None]] = {}
    for setting in settings:
        # Both a name and a category may hold an equals sign.
        names = [name for name in features if setting.startswith(f"{name}=")]
        if not names or (name := max(names, key=len)) in lists:
            raise ValueError(f"--categories takes COL=A,B,... once per feature, got {setting!r}.")
        values = map(str.strip, next(csv.reader([setting[len(name) + 1 :]], skipinitialspace=True)))
        lists[name] = [None if value in ("", "?") else value for value in values]
    return lists


def _deviations(inputs: Inputs, names: list[str], bounds: Bounds) -> dict[str, float]:
    """Measure standard deviations over all rows, and look for outliers in a uniform sample."""
    low, high = np.transpose([bounds.get(name, (-np.inf, np.inf)) for name in names])
    spread = _Spread(len(names))
    with inputs.stream(dict.fromkeys(names, Kind.NUMBER), "Measuring") as batches:
        for batch in batches:
            spread.add(np.clip(_finite_matrix(batch, spread.n_rows), low, high))
    if spread.n_rows < 2:
        raise ValueError(f"--snr needs at least 2 rows, but the input has {spread.n_rows}.")
    deviations = dict(zip(names, spread.deviations().tolist(), strict=True))
    for name, values in zip(names, spread.sample.T, strict=True):
        if deviations[name] and not np.isnan(values).all():
            _warn_of_outliers(values[~np.isnan(values)], deviations[name], f"column {name!r}")
    if flat := [name for name in names if not deviations[name]]:
        _terminal.warn(
            f"These rows do not vary in {_terminal.listing(flat)}, so no noise is set there. "
            "Other values that turn up later would leave unprotected."
        )
    return deviations


def _finite_matrix(batch: pa.RecordBatch, done: int) -> np.ndarray:
    matrix = numeric_matrix(as_table(batch))
    for row, j in np.argwhere(np.isinf(matrix))[:1]:
        name = batch.schema.names[j]
        raise ValueError(f"Column {name!r} holds infinity in data row {done + row + 1:,}.")
    return matrix


class _Spread:
    """Running moments per column, skipping NaN, and a uniform sample of bounded size."""

    def __init__(self, width: int) -> None:
        self.n_rows = 0
        self.sample = np.empty((0, width))
        self._count, self._mean, self._squares = np.zeros((3, width))
        self._origin = np.full(width, np.nan)
        self._share = 1.0
        self._generator = np.random.default_rng(0)

    def add(self, rows: np.ndarray) -> None:
        self.n_rows += len(rows)
        chosen = self._generator.random(len(rows)) < self._share
        self.sample = np.vstack([self.sample, rows[chosen]])
        while self.sample.size > _SAMPLE_VALUES:
            self._share /= 2
            self.sample = self.sample[self._generator.random(len(self.sample)) < 0.5]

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
