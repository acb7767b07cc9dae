"""What every noise has in common: its description, its law, and how it fits a table's columns."""

import copy
import hashlib
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._input.names import Names
from .._input.tables import Coded
from .._output.display import warn_caller
from . import _description, _discrete, _labels, _settings
from ._batch import OwnerTable, match_list
from ._channel import Channel, Sampling
from ._gate import Gate, refuse_repeated_ids
from ._guarantee import guarantee
from ._keystream import Keystream, key_from_seed
from ._laws import Law
from ._mechanism import Randomness, admit, noisy_labels, noisy_rows
from ._repeatable import KeyedRows, Secret, as_secret
from ._settings import Bounds, Categories, Placement

_KINDS: dict[str, type["Noise"]] = {}
SEEDED = (
    "A seed is for simulation: with random_state there is no privacy guarantee, since "
    "anyone who guesses the seed can reproduce the noise."
)
NOT_FOR_ROWS = (
    "CountDPNoise blurs a table's counts, and no row carries it. The owner calls "
    "counts = noise.perturb_counts(X, y), and the analyst calls fit(counts)."
)


class Noise(ABC):
    """The base class of every noise. It is for type checks and `from_json`, not for subclassing.

    A noise is a public description. It holds no seed and no generator, so it is safe to share,
    and no copy of it can repeat the noise of another. Equal descriptions compare equal.
    """

    _kind: ClassVar[str]
    _law: ClassVar[Law]
    _is_for_counts: ClassVar[bool] = False  # and not for rows

    def __init_subclass__(cls) -> None:
        if "_kind" in vars(cls):
            _KINDS[cls._kind] = cls

    def __init__(
        self,
        bounds: Any,
        categories: Any,
        label_epsilon: Any,
        classes: Any,
        clear: Any,
        scales: Any = None,
    ) -> None:
        self._label_epsilon, self._classes = _labels.check(label_epsilon, classes)
        self._bounds = _settings.check_bounds(bounds)
        self._categories = _settings.check_categories(categories)
        # The names of the columns that sequences and positions refer to, where they are known.
        self._order = _settings.series_order(scales, bounds)
        self._announced: set[str] = set()
        self._set_clear(clear)

    def _set_clear(self, clear: Any) -> None:
        self._clear = _settings.check_clear(clear)
        protected = {*self._categories, *(self._bounds if isinstance(self._bounds, dict) else ())}
        for column in protected.intersection(self._clear):
            raise ValueError(f"Column {column!r} is in clear, but has bounds or categories too.")

    @property
    def bounds(self) -> Bounds | None:
        """The bounds that values are clipped to before the noise, and again at scoring."""
        return copy.copy(self._bounds)

    @property
    def categories(self) -> Categories:
        """The public categories of each column that gets randomised response."""
        return dict(self._categories)

    @property
    def clear(self) -> tuple[str | int, ...]:
        """The columns that may leave unprotected. A table need not have them."""
        return self._clear

    @property
    def label_epsilon(self) -> float | None:
        """The label's budget, which adds to the features'. None leaves labels in the clear."""
        return self._label_epsilon

    @property
    def classes(self) -> tuple | None:
        """The public classes, sorted, if labels get randomised response."""
        return self._classes

    @property
    def _record_epsilon(self) -> float | None:
        """The total over the features and a private label, if every feature is covered."""
        return None

    @property
    def _categories_epsilon(self) -> float | None:
        """The total over the listed columns, where they have a budget of their own."""
        return None

    def _guarantee(self, cleared: Sequence[object] = (), has_label: bool = True) -> str:
        """Say in words what a record is guaranteed, if these features leave without noise."""
        budgets = self._record_epsilon, self._label_epsilon, self._categories_epsilon
        return guarantee(*budgets, cleared, has_label)

    @property
    @abstractmethod
    def variance(self) -> Any:
        """The noise's variance: a float, an array with one per column, or a dict by name."""

    def cdf(self, r: ArrayLike) -> Any:
        """Give the probability that the noise added to a value is at most `r`.

        Parameters
        ----------
        r : array-like
            With one width per column, its last axis is broadcast against the columns.

        Returns
        -------
        float, ndarray or dict
            A dict by column name if the noise is given by name.
        """
        return self._per_column(self._law.cdf, r)

    def quantile(self, p: ArrayLike) -> Any:
        """Give the inverse of `cdf`.

        Parameters
        ----------
        p : array-like
            Probabilities, broadcast as in `cdf`.

        Returns
        -------
        float, ndarray or dict
            A dict by column name if the noise is given by name.
        """
        return self._per_column(self._law.quantile, p)

    def _per_column(self, function: Callable[..., np.ndarray], argument: ArrayLike) -> Any:
        variance = self.variance
        if isinstance(variance, dict):
            return {name: function(argument, v)[()] for name, v in variance.items()}
        return function(argument, variance)[()]

    def perturb(
        self,
        X: Any,
        *,
        key: bytes | None = None,
        ids: Any = None,
        random_state: Any = None,
        categorical_features: Any = None,
    ) -> Any:
        """Give a noisy copy of some rows. Leave the label out of `X`, and see `perturb_labels`.

        Every column must be protected by the noise, or be named in its `clear`. A table that the
        noise plainly does not fit is refused, as is a pandas index that could identify people.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
            It is not changed. NaN means missing.
        key : bytes, default=None
            32 secret bytes, which make the noise repeatable. An unchanged cell then gets the same
            report in every export, so exports cannot be averaged. A changed cell gets unrelated
            noise, which shows that it changed. Whoever holds the key can undo the noise.
        ids : list, array or series of shape (n_samples,), default=None
            Required with `key`. A whole number or a text for each row, in the order of the rows,
            that is the same in every export. No two rows may share one. Leave it out of `X`.
        random_state : int, Generator, RandomState or None, default=None
            A seed is for simulation, never for a release. It is mixed with the rows, so other rows
            get other noise. With neither a seed nor a `key`, the noise is fresh.
        categorical_features : list of names or positions, or a mask, default=None
            Columns to treat as categorical, beside those of a text, category or boolean type.

        Returns
        -------
        ndarray or table
            The kind of table given. Noisy columns are float64.

        Examples
        --------
        >>> import secrets
        >>> from ppfdt.noise import GaussianNoise
        >>> noise, key = GaussianNoise(5.0), secrets.token_bytes(32)
        >>> may = noise.perturb([[34.0], [71.0]], key=key, ids=["ann", "bo"])
        >>> june = noise.perturb([[71.0]], key=key, ids=["bo"])
        >>> bool(june[0, 0] == may[1, 0])
        True
        """
        key = as_secret(key)  # so that no traceback can show it
        noisy = Gate(self).rows(X, _randomness(key, ids, random_state), categorical_features)
        if random_state is not None and self._record_epsilon is not None:
            warnings.warn(SEEDED, stacklevel=2)
        return noisy

    def perturb_labels(
        self, y: Any, *, key: bytes | None = None, ids: Any = None, random_state: Any = None
    ) -> Any:
        """Give labels by randomised response over the public classes, at `label_epsilon`.

        Parameters
        ----------
        y : list or array of shape (n_samples,), or a pandas, Polars or Arrow series
            It is not changed. A label that is missing, or is not among `classes`, is reported as
            a class drawn uniformly. Sorted labels are refused, since their places give them away.
        key, ids, random_state
            As for `perturb`. One key or seed gives the features and the labels unrelated noise.

        Returns
        -------
        list, ndarray or series
            The kind given, with its name and index. Its type follows from `classes`.

        Examples
        --------
        >>> from ppfdt.noise import GaussianNoise
        >>> noise = GaussianNoise(1.0, label_epsilon=2.0, classes=["ill", "well"])
        >>> set(noise.perturb_labels(["well"] * 1000)) == {"ill", "well"}
        True
        """
        key = as_secret(key)
        noisy = Gate(self).labels(y, _randomness(key, ids, random_state))
        if random_state is not None:
            warnings.warn(SEEDED, stacklevel=2)
        return noisy

    def _require_rows(self) -> None:
        """Refuse to stand for the noise of some rows, if this one is for counts."""
        if self._is_for_counts:
            raise TypeError(NOT_FOR_ROWS)

    def _simulate(self, X: Any, seed: bytes, *, categorical_features: Any = None) -> Any:
        """Perturb rows for a trial whose output is never released, so without the gate."""
        batch = OwnerTable(X, categorical_features, self)
        return noisy_rows(self, batch, admit(self, batch), seed)

    def _simulate_labels(self, y: Any, seed: bytes) -> Any:
        """Do likewise for labels."""
        assert self._classes
        codes = match_list(_labels.as_column(y), self._classes).codes
        return _labels.like(y, self._classes, noisy_labels(self, codes, seed))

    def _label_response(self) -> tuple[tuple, float] | None:
        if self._label_epsilon is None or self._classes is None:
            return None
        epsilon = Fraction(self._label_epsilon)
        return self._classes, _discrete.keep_probability(epsilon, len(self._classes))

    def _with_class_codes(self) -> Self:
        """Give a copy whose classes are 0, 1, 2 and so on, for a learner that is given codes."""
        twin = copy.copy(self)
        twin._classes = self._classes and tuple(range(len(self._classes)))
        return twin

    def _lists_columns(self) -> bool:
        """Say whether a setting is a sequence in column order."""
        return isinstance(self._bounds, tuple) and tuple in map(type, self._bounds)

    def _listed_width(self) -> int | None:
        """Give the number of columns, where the noise knows that and may not know their names."""
        return None

    def _column_names(self) -> list[str | int]:
        """Give the columns that the noise knows by name, in its own order, but for `clear`."""
        names = [*(self._order or ()), *(self._bounds if isinstance(self._bounds, dict) else ())]
        names += [key for key in _description.column_order(self._categories) if type(key) is str]
        return list({str(name): name for name in reversed(names)}.values())[::-1]

    def _cleared_columns(self, names: Names, width: int) -> set[int]:
        return self._placement(names, width).present(self._clear) if self._clear else set()

    def _allowed_bare(self, names: Names, width: int) -> set[int]:
        """Give the columns that the owner has chosen to leave without noise."""
        return self._cleared_columns(names, width)

    def _say_once(self, message: str) -> None:
        if message not in self._announced:
            warn_caller(message)
            self._announced.add(message)

    def _finest_detail(self, channel: Channel) -> np.ndarray:
        """Give, per column, the distance that rounding to the output's type must not blur."""
        return channel.deviation

    def _bind(self, width: int) -> None:  # noqa: B027
        """Record the number of columns, if the noise depends on it."""

    @abstractmethod
    def _accept(self, batch: OwnerTable, channel: Channel) -> None:
        """Refuse rows that this noise cannot protect."""

    @abstractmethod
    def _magnitudes(self, batch: OwnerTable, channel: Channel) -> np.ndarray:
        """Give, per number column, the largest absolute value that noise is added to."""

    @abstractmethod
    def _randomise(
        self, batch: OwnerTable, channel: Channel, stream: Keystream
    ) -> dict[int, Coded]:
        """Turn the batch's numbers into their reports, and give those of its categories."""

    @abstractmethod
    def _repeat(
        self, batch: OwnerTable, channel: Channel, keyed: KeyedRows, columns: list[str]
    ) -> dict[int, Coded]:
        """Do as `_randomise`, by the same laws, from each cell's own bits."""

    @abstractmethod
    def _variances(
        self, placement: Placement, categorical: np.ndarray, cleared: np.ndarray
    ) -> np.ndarray:
        """Give the variance per column. Entries for categorical or cleared ones are ignored."""

    @abstractmethod
    def _response_epsilon(self, width: int, column: str | int | None = None) -> Fraction:
        """Give what a column's randomised response spends, among so many covered columns."""

    @abstractmethod
    def _fields(self) -> dict[str, Any]:
        """Give the entries of the JSON description that are particular to this kind."""

    @classmethod
    @abstractmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        """Build a noise from all the entries of a description but its kind."""

    def _placement(self, names: Names, width: int) -> Placement:
        return Placement(names, width, self._order)

    def _response_columns(self, names: Names) -> dict[int, tuple]:
        """Give the public categories by position. Such columns are categorical in any dtype."""
        position = self._placement(names, len(names or ())).position
        found = {position(name, "categories"): values for name, values in self._categories.items()}
        if len(found) < len(self._categories):
            raise ValueError("categories lists one column twice, by name and by position.")
        return found

    def _channel(self, names: Names, categorical: Sequence[bool]) -> Channel:
        """Match the noise to a table's columns, or say why it does not fit them."""
        width, is_categorical = len(categorical), np.array(categorical, dtype=bool)
        placement = self._placement(names, width)
        is_cleared = np.isin(np.arange(width), list(self._cleared_columns(names, width)))
        covered = width - int(is_cleared.sum())
        responses = {}
        lists = self._response_columns(names).items()
        for column, (j, values) in zip(self._categories, lists, strict=True):
            if j >= width:
                raise ValueError(
                    f"The noise gives categories for column {j}, but X has {width} columns."
                )
            is_categorical[j] = True
            epsilon = self._response_epsilon(covered, column)
            responses[j] = (values, _discrete.keep_probability(epsilon, len(values)))
        variance = self._variances(placement, is_categorical, is_cleared)
        low, high = placement.bounds(self._bounds)
        unmoved = is_categorical | is_cleared
        variance[unmoved], low[unmoved], high[unmoved] = 0, -np.inf, np.inf
        sampling, labels = self._sampling(covered), self._label_response()
        steps = self._grid_steps(covered)
        return Channel(self._law, variance, low, high, responses, sampling, labels, steps)

    def _grid_steps(self, width: int) -> int | None:
        """Give the steps between a column's bounds, if additive noise keeps to a grid."""
        return None

    def _sampling(self, width: int) -> Sampling | None:
        """Give the rules of a noise that sends only some of a row's columns."""
        return None

    def _describe(self) -> dict[str, Any]:
        optional = {"columns": self._order, "clear": self._clear}
        return {
            "kind": self._kind,
            **self._fields(),
            "bounds": _description.write_bounds(self._bounds),
            "categories": _description.write_categories(self._categories),
            **_labels.describe(self._label_epsilon, self._classes),
        } | {key: list(columns) for key, columns in optional.items() if columns}

    def to_json(self) -> str:
        """Give the description that owners and the analyst share. It never holds a seed.

        Returns
        -------
        str
        """
        return _description.write(self._describe())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a description written by `to_json`.

        Parameters
        ----------
        text : str or bytes

        Returns
        -------
        Noise
            An instance of the class that the description names.

        Raises
        ------
        ValueError
            If the text is malformed, foreign or newer, or has an unknown key or a bad value.

        Examples
        --------
        >>> from ppfdt.noise import GaussianNoise
        >>> Noise.from_json(GaussianNoise(2.0).to_json())
        GaussianNoise(sigma=2.0)
        """
        try:
            fields = _description.read(text)
            kind = fields.pop("kind", None)
            if not isinstance(kind, str) or kind not in _KINDS:
                raise ValueError(f"its kind is {kind!r}, not one of {sorted(_KINDS)}.")
            order = (
                _description.read_columns(fields.pop("columns")) if "columns" in fields else None
            )
            private_labels = (None, None) if _KINDS[kind]._is_for_counts else _labels.read(fields)
            clear = fields.pop("clear", None)
            noise = _KINDS[kind]._from_fields(fields)
            noise._set_clear(clear)
            noise._order, (noise._label_epsilon, noise._classes) = order, private_labels
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise ValueError(f"Not a valid noise description: {error}") from None
        if not isinstance(noise, cls):
            raise ValueError(f"The description is of a {type(noise).__name__}, not {cls.__name__}.")
        return noise

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the description, in hexadecimal. Equal noises have the same one."""
        text = _description.write(self._describe(), canonical=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return self.fingerprint == other.fingerprint if isinstance(other, Noise) else NotImplemented

    def __hash__(self) -> int:
        return hash((self._kind, len(self._categories)))  # unchanged when a width is bound

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def _repr(self, **arguments: object) -> str:
        arguments |= {"label_epsilon": self._label_epsilon, "classes": self.classes}
        arguments["clear"] = list(self._clear) or None
        given = (f"{name}={value!r}" for name, value in arguments.items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"


def _randomness(key: Secret | None, ids: Any, random_state: Any) -> Randomness:
    """Check the arguments of `perturb` that say where its bits come from."""
    if key is None and ids is None:
        return None if random_state is None else key_from_seed(random_state)
    if key is None or ids is None:
        raise ValueError(
            "key and ids must be given together: repeatable noise needs a secret, and an id for "
            "each row that stays the same in every export."
        )
    if random_state is not None:
        raise ValueError("Give key or random_state, not both. The key settles all the noise.")
    keyed = KeyedRows(key, ids)
    refuse_repeated_ids(keyed)
    return keyed
