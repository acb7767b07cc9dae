"""`Noise`, the public interface of every noise: perturbing, its distribution, and its file."""

import copy
import hashlib
import warnings
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _description
from ._gate import Gate
from ._mechanism import NoiseMechanism, choose_randomness
from ._repeatable import as_secret

_CLASS_BY_KIND: dict[str, type["Noise"]] = {}
SEED_WARNING = (
    "A seed is for simulation: with random_state there is no privacy guarantee, since "
    "anyone who guesses the seed can reproduce the noise."
)


class Noise(NoiseMechanism):
    """The base class of every noise. It is for type checks and `from_json`, not for subclassing.

    A noise is a public description. It holds no seed and no generator, so it is safe to share,
    and no copy of it can repeat the noise of another. Equal descriptions compare equal.
    """

    def __init_subclass__(cls) -> None:
        if "_kind" in vars(cls):
            _CLASS_BY_KIND[cls._kind] = cls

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
        return self._evaluate_law(self._law.cdf, r)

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
        return self._evaluate_law(self._law.quantile, p)

    def _evaluate_law(self, function: Callable[..., np.ndarray], argument: ArrayLike) -> Any:
        """Give ``function(argument, variance)``, in the form that `variance` has."""
        variance = self.variance
        if isinstance(variance, dict):
            return {name: function(argument, variance[name])[()] for name in variance}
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
        noisy = Gate(self).rows(X, choose_randomness(key, ids, random_state), categorical_features)
        if random_state is not None and self._row_epsilon is not None:
            warnings.warn(SEED_WARNING, stacklevel=2)
        return noisy

    def perturb_labels(
        self, y: Any, *, key: bytes | None = None, ids: Any = None, random_state: Any = None
    ) -> Any:
        """Give labels by randomised response over the public classes, at `label_epsilon`.

        Parameters
        ----------
        y : list or array of shape (n_samples,), or a pandas, Polars or Arrow series
            It is not changed. A label that is missing, or is not among `classes`, is reported as
            a class drawn uniformly. Sorted labels are refused, as a position would give one away.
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
        noisy = Gate(self).labels(y, choose_randomness(key, ids, random_state))
        if random_state is not None:
            warnings.warn(SEED_WARNING, stacklevel=2)
        return noisy

    def _with_class_codes(self) -> Self:
        """Give a copy whose classes are 0, 1, 2 and so on, for a learner that is given codes."""
        coded = copy.copy(self)
        if self._classes:
            coded._classes = tuple(range(len(self._classes)))
        return coded

    @abstractmethod
    def _fields(self) -> dict[str, Any]:
        """Give the fields of the noise file that are particular to this kind of noise."""

    @classmethod
    @abstractmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        """Build a noise from the fields that `_fields` gives, and its bounds and categories."""

    def _all_fields(self) -> dict[str, Any]:
        """Give the fields of the noise file. Optional ones are left out if they are not set."""
        fields = {
            "kind": self._kind,
            **self._fields(),
            "bounds": _description.write_bounds(self._bounds),
            "categories": _description.write_categories(self._categories),
        }
        if self._classes is not None:
            fields["label_epsilon"] = self._label_epsilon
            fields["classes"] = list(self._classes)
        if self._order:
            fields["columns"] = list(self._order)
        if self._clear:
            fields["clear"] = list(self._clear)
        return fields

    @staticmethod
    def _from_all_fields(fields: dict[str, Any]) -> "Noise":
        """Undo `_all_fields`."""
        kind = fields.pop("kind", None)
        if not isinstance(kind, str) or kind not in _CLASS_BY_KIND:
            raise ValueError(f"its kind is {kind!r}, not one of {sorted(_CLASS_BY_KIND)}.")
        noise_class = _CLASS_BY_KIND[kind]
        order = _description.read_columns(fields.pop("columns")) if "columns" in fields else None
        # A noise for counts has no budget for the label, and reads "classes" itself.
        label_privacy = (
            (None, None) if noise_class._is_for_counts else _description.pop_label_privacy(fields)
        )
        clear = fields.pop("clear", None)

        noise = noise_class._from_fields(fields)
        noise._set_clear(clear)
        noise._order = order
        noise._label_epsilon, noise._classes = label_privacy
        return noise

    def to_json(self) -> str:
        """Give the description that owners and the analyst share. It never holds a seed.

        Returns
        -------
        str
        """
        return _description.write(self._all_fields())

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
            noise = cls._from_all_fields(_description.read(text))
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise ValueError(f"Not a valid noise description: {error}") from None
        if not isinstance(noise, cls):
            raise ValueError(f"The description is of a {type(noise).__name__}, not {cls.__name__}.")
        return noise

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the description, in hexadecimal. Equal noises have the same one."""
        text = _description.write(self._all_fields(), canonical=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return self.fingerprint == other.fingerprint if isinstance(other, Noise) else NotImplemented

    def __hash__(self) -> int:
        return hash((self._kind, len(self._categories)))  # which `_bind` does not change

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def _repr(self, **arguments: object) -> str:
        """Spell a constructor call with these arguments and the common ones, but for any None."""
        arguments["label_epsilon"] = self._label_epsilon
        arguments["classes"] = self.classes
        arguments["clear"] = list(self._clear) or None
        given = (f"{name}={value!r}" for name, value in arguments.items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"
