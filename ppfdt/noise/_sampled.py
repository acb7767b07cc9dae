"""Epsilon-local differential privacy that spends a row's budget on a few of its columns."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._input.schema import MAX_FEATURES
from .._input.tables import Coded
from . import _description, _discrete, _settings, _tuning
from ._batch import OwnerTable, public_array_with_gap
from ._channel import Channel, Sampling
from ._keystream import Keystream
from ._laws import GAUSSIAN
from ._private import _PrivateNoise
from ._repeatable import KeyedRows, settled

_MAX_BINS = 31  # so that every cell has a place in the histogram mixture
_BLOCK_REPORTS = 1 << 14  # the temporaries of this many reports stay in cache
_FEWEST_BLOCK_ROWS = 256  # picking takes a NumPy call for each column that a row sends


class SampledDPNoise(_PrivateNoise):
    """Epsilon-local differential privacy for a row, which sends only a few of its columns.

    Each row reports `n_reported` columns, picked at random whatever it holds, and the others leave
    as missing. The picked columns share the budget. A number is clipped, put in one of some equal
    bins and reported as the centre of a cell, which is likelier near its bin and can lie outside
    the bounds. A category gets randomised response. A picked value that is missing is reported
    uniformly. Each release of a row spends epsilon again, unless it is unchanged and `perturb` has
    the same `key`.

    Parameters
    ----------
    epsilon : float
        The budget for all the features of one row, from 0.001 to 1e6. Lower hides more.
    bounds : (low, high) or mapping from column name to such a pair
        Finite public bounds for every number column. Never take them from the private rows. In
        the first form each end is a number or has one per column. With two plain numbers, the
        first `perturb` fixes the number of columns and records it in the description.
    categories : mapping from column name or position to a list, default=None
        The public categories of every categorical column. A missing or unlisted value counts as
        None if that is listed, and otherwise as a category drawn uniformly. Under a `key` it is
        always the latter.
    n_reported : int or "auto", default="auto"
        The number of columns that a row sends. "auto" follows from epsilon and the number of
        columns.
    label_epsilon : float, default=None
        The budget of `perturb_labels`. A record then spends ``epsilon + label_epsilon`` in all.
        None leaves labels in the clear.
    classes : list, default=None
        The public classes. Required with `label_epsilon`.
    clear : list of column names, default=None
        Columns that may leave as they are. Epsilon does not cover them. A model leaves them out.

    Notes
    -----
    The noise is not additive, so it has no `cdf` or `quantile`. Its `variance` is the mean squared
    distance from a value to its report, for values spread evenly between the bounds.

    Examples
    --------
    >>> noise = SampledDPNoise(1.0, (0, 100), n_reported=1)
    >>> np.isnan(noise.perturb([[34, 80, 12], [71, 65, 3]])).sum(axis=1)
    array([2, 2])
    """

    _kind, _law = "sampled_dp", GAUSSIAN

    def __init__(
        self,
        epsilon: float,
        bounds: Any,
        *,
        categories: Any = None,
        n_reported: int | str = "auto",
        label_epsilon: float | None = None,
        classes: Any = None,
        clear: Any = None,
    ) -> None:
        self._reported = _check_reported(n_reported)
        self._grid: tuple[int, int] | None = None  # bins and reach
        super().__init__(epsilon, bounds, _check_lists(categories), label_epsilon, classes, clear)

    @property
    def n_reported(self) -> int | None:
        """The number of columns that a row sends. For "auto", None until `n_features` is known."""
        return self._reported

    def _sent(self, width: int) -> int:
        if self._reported is None:
            return _tuning.reported_columns(self._epsilon, width)
        if self._reported > width:
            raise ValueError(f"n_reported is {self._reported}, but a row has {width} columns.")
        return self._reported

    def _sampling(self, width: int) -> Sampling:
        share = self._response_epsilon(width)
        bins, reach = self._grid or _default_grid(share)
        keep = _discrete.keep_probability(share, bins + 2 * reach, 2 * reach + 1)
        return Sampling(self._sent(width), bins, reach, keep)

    def _bind(self, width: int) -> None:
        super()._bind(width)
        sampling = self._sampling(width)
        self._reported, self._grid = sampling.reported, (sampling.bins, sampling.reach)

    def _unit_variance(self, width: int) -> float:
        return self._sampling(width).variance

    def _per_column(self, function: Callable[..., np.ndarray], argument: ArrayLike) -> Any:
        raise TypeError("SampledDPNoise is not added to a value, so it has no cdf or quantile.")

    def _finest_detail(self, channel: Channel) -> np.ndarray:
        assert channel.sampling
        return (channel.high - channel.low) / channel.sampling.bins

    def _randomise(
        self, batch: OwnerTable, channel: Channel, stream: Keystream
    ) -> dict[int, Coded]:
        width = len(batch.covered)
        sampling, numbers = self._sampling(width), channel.of_numbers(batch.numeric)
        picked = np.empty((batch.n_rows, width), dtype=bool)  # [row][covered column]
        place = {j: at for at, j in enumerate(batch.covered)}
        numeric = [place[j] for j in batch.numeric.tolist()]
        step = max(_FEWEST_BLOCK_ROWS, _BLOCK_REPORTS // sampling.reported)
        for start in range(0, batch.n_rows, step):
            block, marks = batch.values[start : start + step], picked[start : start + step]
            marks[:] = _discrete.pick_columns(stream, len(marks), width, sampling.reported)
            sent = marks[:, numeric] if channel.responses else marks
            _report_numbers(block, sent, numbers, sampling, stream)
        reports = {}
        for j, (categories, keep) in sorted(channel.responses.items()):
            rows = np.flatnonzero(picked[:, place[j]])
            codes = np.full(batch.n_rows, len(categories))
            true = batch.matched(j, categories).codes[rows]
            codes[rows] = _discrete.respond(stream, true, len(categories), keep)
            reports[j] = public_array_with_gap(_named(categories)), _without_none(codes, categories)
        return reports

    def _repeat(
        self, batch: OwnerTable, channel: Channel, keyed: KeyedRows, columns: list[str]
    ) -> dict[int, Coded]:
        ordered = sorted(columns[j] for j in batch.covered)
        sampling = self._sampling(len(ordered))

        def pick(streams: Keystream, rows: np.ndarray) -> np.ndarray:
            return _discrete.pick_columns(streams, len(rows), len(ordered), sampling.reported)

        # No value keys the choice, or a change would show it and send further columns.
        context = [ordered, "columns", self._epsilon, sampling.reported]
        picked = dict(
            zip(ordered, keyed.draw(pick, context, np.zeros(batch.n_rows)).T, strict=True)
        )
        wave = partial(_discrete.square_wave, sampling=sampling)
        for j, values in zip(batch.numeric.tolist(), batch.values.T, strict=True):
            rows, low, high = np.flatnonzero(picked[columns[j]]), channel.low[j], channel.high[j]
            sent = settled(values[rows], (high - low) / sampling.bins, low, high)
            context = [columns[j], self._kind, low, high]
            context += [sampling.bins, sampling.reach, sampling.keep]
            cells = keyed.draw(wave, context, bins_of(sent, low, high, sampling.bins), rows)
            values[:] = np.nan
            values[rows] = _centres(cells, low, high, sampling)
        reports = {}
        for j, (listed, _) in channel.responses.items():
            # A keyed export repeats in every release, and so it never sends None.
            categories = _named(listed)
            keep = _discrete.keep_probability(self._response_epsilon(len(ordered)), len(categories))
            rows, codes = np.flatnonzero(picked[columns[j]]), np.full(batch.n_rows, len(categories))
            true = _without_none(batch.matched(j, listed).codes[rows], listed)
            if (is_gap := true == len(categories)).any():
                true[is_gap] = -1
                self._say_once(
                    f"Under a key, a gap in {batch.label(j)} is sent as a category drawn "
                    "uniformly, so that exports repeat. To have gaps learnt, fill them with a "
                    "category of their own."
                )
            codes[rows] = keyed.respond(columns[j], true, (categories, keep), rows)
            reports[j] = public_array_with_gap(categories), codes
        return reports

    def _fields(self) -> dict[str, Any]:
        bins, reach = self._grid or (None, None)
        return {
            "epsilon": self._epsilon,
            "n_features": self._width,
            "n_reported": self._reported,
            "bins": bins,
            "reach": reach,
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        keys = ("epsilon", "n_features", "n_reported", "bins", "reach", "bounds", "categories")
        _description.check_keys(fields, keys)
        reported, categories = fields["n_reported"], fields["categories"]
        noise = cls(
            fields["epsilon"],
            fields["bounds"],
            categories=_description.read_categories(categories),
            n_reported="auto" if reported is None else reported,
        )
        if fields["n_features"] is not None:
            width = _settings.whole(fields["n_features"], "n_features", 1, MAX_FEATURES)
            bins = _settings.whole(fields["bins"], "bins", 2, _MAX_BINS)
            noise._grid = bins, _settings.whole(fields["reach"], "reach", 0, bins // 2)
            noise._bind(noise._width or width)
        noise._check_derived(fields)
        return noise

    def __repr__(self) -> str:
        return self._repr(
            epsilon=self._epsilon,
            bounds=self._bounds,
            categories=self._categories or None,
            n_reported=self._reported,
        )


def _check_reported(n_reported: Any) -> int | None:
    if not isinstance(n_reported, str):
        return _settings.whole(n_reported, "n_reported", 1, MAX_FEATURES)
    if n_reported != "auto":
        raise ValueError(f'n_reported must be "auto" or a whole number, got {n_reported!r}.')
    return None


def _check_lists(categories: Any) -> _settings.Categories:
    checked = _settings.check_categories(categories)
    for column, values in checked.items():
        if len(_named(values)) < 2:
            raise ValueError(
                f"The categories of column {column!r} must be two or more beside None. Fill the "
                "gaps with a category of their own."
            )
    return checked


def _named(categories: tuple) -> tuple:
    return tuple(value for value in categories if value is not None)


def _without_none(codes: np.ndarray, categories: tuple) -> np.ndarray:
    """Give places among the `_named` categories. None takes the place after them, a gap's."""
    if None not in categories:
        return codes
    none = categories.index(None)
    return np.where(codes == none, len(categories) - 1, codes - (codes > none))


def _default_grid(column_epsilon: Fraction) -> tuple[int, int]:
    bins = _tuning.bin_count(float(column_epsilon))
    return bins, _tuning.wave_reach(float(column_epsilon), bins)


def bins_of(values: np.ndarray, low: Any, high: Any, bins: int) -> np.ndarray:
    """Give each value's bin between its bounds, or -1 for NaN."""
    with np.errstate(over="ignore"):
        places = (values - low) / ((high - low) / bins)
    # Privacy rests on this clip alone, and not on the floating point above it.
    return np.fmax(places.clip(0, bins - 1), -1).astype(np.int32)


def _centres(cells: np.ndarray, low: Any, high: Any, sampling: Sampling) -> np.ndarray:
    return low + (cells + (0.5 - sampling.reach)) * ((high - low) / sampling.bins)


def _report_numbers(
    block: np.ndarray, sent: np.ndarray, numbers: Channel, sampling: Sampling, stream: Keystream
) -> None:
    """Replace the values that are `sent` by their reports, and all the others by NaN."""

    def report(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        bins = bins_of(values, low, high, sampling.bins)
        cells = _discrete.square_wave(stream, bins.ravel(), sampling).reshape(bins.shape)
        return _centres(cells, low, high, sampling)

    if 2 * np.count_nonzero(sent) > sent.size:  # then it is quicker to discard the spare reports
        block[:] = report(block, numbers.low, numbers.high)
        block.flat[np.flatnonzero(~sent)] = np.nan
        return
    places = np.flatnonzero(sent)
    rows = places // max(1, block.shape[1])
    columns = places - rows * block.shape[1]
    reports = report(block[rows, columns], numbers.low[columns], numbers.high[columns])
    block[:] = np.nan
    block[rows, columns] = reports
