"""What every noise has in common: its description, its law, and the steps of `perturb`."""

import copy
import hashlib
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._input.names import Names, find_columns
from .._input.tables import Coded
from .._output.display import warn_caller
from . import _description, _discrete, _labels, _settings
from ._batch import Batch, public_array, public_codes
from ._channel import Channel, Sampling
from ._guarantee import guarantee
from ._keystream import KEY_BYTES, Keystream, key_from_seed
from ._laws import Law
from ._precision import stays_single
from ._repeatable import KeyedRows, as_secret, column_identities
from ._settings import Bounds, Categories, Placement

_KINDS: dict[str, type["Noise"]] = {}
_SEEDED = (
    "A seed is for simulation: with random_state there is no privacy guarantee, since "
    "anyone who guesses the seed can reproduce the noise."
)


class Noise(ABC):
    """The base class of every noise. It is for type checks and `from_json`, not for subclassing.

    A noise is a public description. It holds no seed and no generator, so it is safe to share,
    and no copy of it can repeat the noise of another. Equal descriptions compare equal.
    """

    _kind: ClassVar[str]
    _law: ClassVar[Law]

    def __init_subclass__(cls) -> None:
        if "_kind" in vars(cls):
            _KINDS[cls._kind] = cls

    def __init__(
        self, bounds: Any, categories: Any, label_epsilon: Any, classes: Any, scales: Any = None
    ) -> None:
        self._label_epsilon, self._classes = _labels.check(label_epsilon, classes)
        self._bounds = _settings.check_bounds(bounds)
        self._categories = _settings.check_categories(categories)
        # The names of the columns that sequences and positions refer to, where they are known.
        self._order = _settings.series_order(scales, bounds)
        self._announced: set[str] = set()
        self._quiet = False

    @property
    def bounds(self) -> Bounds | None:
        """The bounds that values are clipped to before the noise, and again at scoring."""
        return copy.copy(self._bounds)

    @property
    def categories(self) -> Categories:
        """The public categories of each column that gets randomised response."""
        return dict(self._categories)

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

    def _guarantee(self) -> str:
        """Say in words what a record is guaranteed."""
        category_epsilon = getattr(self, "category_epsilon", None)
        return guarantee(self._record_epsilon, self._label_epsilon, category_epsilon)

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

        Columns that leave without noise are named in a warning, once for each noise object.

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
            that is the same in every export. Leave it out of `X`.
        random_state : int, Generator, RandomState or None, default=None
            A seed is for simulation, never for a release. It is mixed with the rows, so other rows
            get other noise. With neither a seed nor a `key`, the noise is fresh.
        categorical_features : list of names or positions, or a mask, default=None
            Columns to treat as categorical, beside those of a text, category or boolean type.

        Returns
        -------
        ndarray or table
            The kind of table given. Noisy columns are float64, or float32 if they came as
            float32, that type is fine enough to hold the noise, and there is no `key`.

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
        key = as_secret(key)
        keyed = KeyedRows.of(key, ids, random_state)
        seed = None if random_state is None else key_from_seed(random_state)
        noisy = self._perturb(X, keyed or seed, categorical_features)
        if seed is not None and self._record_epsilon is not None:
            warnings.warn(_SEEDED, stacklevel=2)
        return noisy

    def perturb_labels(
        self, y: Any, *, key: bytes | None = None, ids: Any = None, random_state: Any = None
    ) -> Any:
        """Give labels by randomised response over the public classes, at `label_epsilon`.

        Parameters
        ----------
        y : list or array of shape (n_samples,), or a pandas, Polars or Arrow series
            It is not changed. A label that is missing, or is not among `classes`, is reported as
            a class drawn uniformly.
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
        keyed = KeyedRows.of(key, ids, random_state)
        seed = None if random_state is None else key_from_seed(random_state)
        noisy = self._perturb_labels(y, keyed or seed)
        if seed is not None:
            warnings.warn(_SEEDED, stacklevel=2)
        return noisy

    def _perturb_labels(self, y: Any, source: KeyedRows | bytes | None) -> Any:
        """Do as `perturb_labels`, with a `source` of randomness as for `_perturb`."""
        if (response := self._label_response()) is None:
            raise ValueError(
                "This noise leaves labels in the clear. Give it label_epsilon and classes."
            )
        classes, keep = response
        codes = public_codes(_labels.as_column(y), classes)[0]
        if (codes < 0).any():
            self._say_once(
                "Labels that are missing, or not among the public classes, are reported as a "
                "class drawn uniformly."
            )
        if isinstance(source, KeyedRows):
            source.check(len(codes), self._say_once)
            reports = source.respond(None, codes, response)
        else:
            seed = source and _labels.digest(source, self.fingerprint, codes)
            stream = Keystream(seed or os.urandom(KEY_BYTES))
            reports = _discrete.respond(stream, codes, len(classes), keep)
        return _labels.like(y, public_array(classes), reports)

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

    def _perturb_with_key(self, X: Any, key: bytes, *, categorical_features: Any = None) -> Any:
        """Perturb repeatably from a secret key, for a task that a scheduler may run twice.

        Equal rows under one key get equal noise, so give each partition a key of its own.
        """
        if not isinstance(key, bytes) or len(key) != KEY_BYTES:
            raise ValueError(f"The key must be {KEY_BYTES} secret bytes.")
        return self._perturb(X, key, categorical_features)

    def _perturb(self, X: Any, source: KeyedRows | bytes | None, categorical_features: Any) -> Any:
        """Do as `perturb`. Bytes are a seed, which repeats the noise only for an equal table."""
        batch = Batch(X, categorical_features, self)
        channel = self._channel(batch.names, batch.categorical)
        batch.refuse_text_reports(channel.responses)
        self._accept(batch, channel)
        # float32 might hold one export's noise but not the next's, so keyed reports are float64.
        single = batch.single_precision() & (not isinstance(source, KeyedRows))
        single = stays_single(
            batch,
            single,
            deviation=channel.deviation[batch.numeric],
            detail=self._finest_detail(channel)[batch.numeric],
            size=self._magnitudes(batch, channel),
            warn=self._say_once,
        )
        if isinstance(source, KeyedRows):
            source.check(batch.n_rows, self._say_once)
            columns = self._keyed_columns(batch)
            self._bind(batch.width)
            reports = self._repeat(batch, channel, source, columns)
        else:
            self._bind(batch.width)
            seed = source and batch.keyed_digest(source, self.fingerprint)
            reports = self._randomise(batch, channel, Keystream(seed or os.urandom(KEY_BYTES)))

        bare = [
            j for j in np.flatnonzero(channel.variance == 0).tolist() if j not in channel.responses
        ]
        if bare:
            self._say_once(
                f"No noise is added to {_settings.list_columns(batch.names, bare)}: those values "
                "leave unprotected. Categorical columns get randomised response from categories=."
            )
        changed = (channel.variance > 0) | np.isfinite(channel.low) | np.isfinite(channel.high)
        return batch.result(changed[batch.numeric], single, reports)

    def _respond(self, batch: Batch, channel: Channel, stream: Keystream) -> dict[int, Coded]:
        """Give every row's randomised response, for each column with public categories."""
        reports = {}
        for j, (categories, keep) in sorted(channel.responses.items()):
            codes = _discrete.respond(
                stream, self._codes(batch, j, categories), len(categories), keep
            )
            reports[j] = public_array(categories), codes
        return reports

    def _repeat_responses(
        self, batch: Batch, channel: Channel, keyed: KeyedRows, columns: list[str]
    ) -> dict[int, Coded]:
        """Do as `_respond`, repeatably."""
        reports = {}
        for j, response in channel.responses.items():
            codes = keyed.respond(columns[j], self._codes(batch, j, response[0]), response)
            reports[j] = public_array(response[0]), codes
        return reports

    def _keyed_columns(self, batch: Batch) -> list[str]:
        """Give what keys each column: its name, or its position if the noise goes by that."""
        names: Names = batch.names
        if self._order is None:
            names = None if self._lists_columns() else names
        elif not find_columns(self._order, names, "the noise was made for"):
            names = self._order if len(self._order) == batch.width else names
        return column_identities(names or range(batch.width))

    def _lists_columns(self) -> bool:
        """Say whether a setting is a sequence in column order."""
        return isinstance(self._bounds, tuple) and tuple in map(type, self._bounds)

    def _codes(self, batch: Batch, j: int, categories: tuple) -> np.ndarray:
        codes, unlisted = batch.codes(j, categories)
        if unlisted:
            self._say_once(
                f"Values of {batch.label(j)} that are not among its public "
                "categories are treated as missing."
            )
        return codes

    def _say_once(self, message: str) -> None:
        if not self._quiet and message not in self._announced:
            warn_caller(message)
            self._announced.add(message)

    def _for_simulation(self) -> Self:
        """Give a copy that does not warn, for trials whose output is never released."""
        twin = copy.copy(self)
        twin._quiet = True
        return twin

    def _finest_detail(self, channel: Channel) -> np.ndarray:
        """Give, per column, the distance that rounding to the output's type must not blur."""
        return channel.deviation

    def _bind(self, width: int) -> None:  # noqa: B027
        """Record the number of columns, if the noise depends on it."""

    @abstractmethod
    def _accept(self, batch: Batch, channel: Channel) -> None:
        """Refuse rows that this noise cannot protect."""

    @abstractmethod
    def _magnitudes(self, batch: Batch, channel: Channel) -> np.ndarray:
        """Give, per number column, the largest absolute value that noise is added to."""

    @abstractmethod
    def _randomise(self, batch: Batch, channel: Channel, stream: Keystream) -> dict[int, Coded]:
        """Turn the batch's numbers into their reports, and give those of its categories."""

    @abstractmethod
    def _repeat(
        self, batch: Batch, channel: Channel, keyed: KeyedRows, columns: list[str]
    ) -> dict[int, Coded]:
        """Do as `_randomise`, by the same laws, from each cell's own bits."""

    @abstractmethod
    def _variances(self, placement: Placement, categorical: np.ndarray) -> np.ndarray:
        """Give the variance per column. Entries for categorical columns are ignored."""

    @abstractmethod
    def _response_epsilon(self, width: int) -> Fraction:
        """Give the share of the budget that each randomised response spends."""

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
        responses = {}
        for j, values in self._response_columns(names).items():
            if j >= width:
                raise ValueError(
                    f"The noise gives categories for column {j}, but X has {width} columns."
                )
            is_categorical[j] = True
            keep = _discrete.keep_probability(self._response_epsilon(width), len(values))
            responses[j] = (values, keep)
        placement = self._placement(names, width)
        variance = self._variances(placement, is_categorical)
        low, high = placement.bounds(self._bounds)
        variance[is_categorical], low[is_categorical], high[is_categorical] = 0, -np.inf, np.inf
        sampling, labels = self._sampling(width), self._label_response()
        return Channel(self._law, variance, low, high, responses, sampling, labels)

    def _sampling(self, width: int) -> Sampling | None:
        """Give the rules of a noise that sends only some of a row's columns."""
        return None

    def _describe(self) -> dict[str, Any]:
        return {
            "kind": self._kind,
            **self._fields(),
            "bounds": _description.write_bounds(self._bounds),
            "categories": _description.write_categories(self._categories),
            **_labels.describe(self._label_epsilon, self._classes),
        } | ({"columns": list(self._order)} if self._order else {})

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
            private_labels = _labels.read(fields)
            noise = _KINDS[kind]._from_fields(fields)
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
        arguments |= {"label_epsilon": self._label_epsilon, "classes": self._classes}
        given = (f"{name}={value!r}" for name, value in arguments.items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"
