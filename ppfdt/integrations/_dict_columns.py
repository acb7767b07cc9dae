"""Turn the keys and values of dict rows into columns, as they appear."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pandas as pd

from ppfdt._input.categories import Codes as CategoryList
from ppfdt._input.kinds import as_category, check_kinds
from ppfdt._input.names import plain_names
from ppfdt._input.rare import Counts, earns_code
from ppfdt._input.schema import UNLISTED, Schema
from ppfdt._input.times import TIMES, column_seconds, seconds
from ppfdt._kernels.threads import lazy
from ppfdt.noise import Noise, SampledDPNoise

Codes = dict[Any, int]


class EncodedSchema(Schema):
    """Describes rows whose categories are codes already, so that they pass through unchanged."""

    infers_kinds = False

    def _is_ready(self, X: Any) -> bool:
        return True


def rank(value: Any) -> tuple[int, Any]:
    """A sort key for keys and labels of any type: numbers, then text, then the rest."""
    if isinstance(value, Real | np.bool_):
        return 0, value
    return (1, value) if isinstance(value, str) else (2, repr(value))


def is_missing(value: Any) -> bool:
    return pd.isna(value) is True


def is_category(value: Any) -> bool:
    return isinstance(value, str | bool | np.bool_)


def describe(key: Hashable) -> str:
    return f"feature {key!r}"


@dataclass
class DictColumns:
    """The keys that are features, and the code of each category."""

    keys: tuple[Any, ...] = ()  # sorted, since a dict's order means nothing. Late ones follow
    codes: dict[Any, Codes] = field(default_factory=dict)  # of the categorical keys
    public: frozenset[Any] = frozenset()  # keys whose categories the noise fixes
    untyped: frozenset[Any] = frozenset()  # keys that the noise names, and that no row has held
    positional: bool = False  # the noise knows its columns by number
    rare: dict[Any, Counts] = field(default_factory=dict)  # of values that have no code

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"rare": {}} | state)  # which released pickles lack

    @lazy
    def typed(self) -> frozenset[Any]:
        """The keys whose values are learnt."""
        return frozenset(self.keys) - self.untyped

    @classmethod
    def declare(
        cls, noise: Noise | None, categorical_features: Any, first: Mapping[Any, Any]
    ) -> Self:
        """Start with the features that the parameters name, before the `first` row."""
        listed = [] if categorical_features is None else categorical_features
        if isinstance(listed, str) or not np.iterable(listed):
            raise ValueError(f"categorical_features must be a list of keys, not {listed!r}.")
        codes: dict[Any, Codes] = {key: {} for key in listed}
        # A noise from a frame with numbered columns knows which number each position stands for.
        order = noise and noise._order
        key_at = dict(enumerate(order)) if order and set(order) == set(range(len(order))) else {}
        lists = noise.categories if noise else {}
        public = {key_at.get(key, key): values for key, values in lists.items()}  # type: ignore[arg-type]
        for key, values in public.items():
            codes[key] = {value: code for code, value in enumerate(values)}
        named: set[Any] = set(public)
        if noise:
            ends = noise.bounds if isinstance(noise.bounds, tuple) else [noise.bounds]
            # A private noise's variance follows its bounds, and may not be known yet.
            for setting in [noise.variance, *ends] if noise._record_epsilon is None else ends:
                if isinstance(setting, dict | tuple | np.ndarray):
                    named.update(setting if isinstance(setting, dict) else range(len(setting)))
        numbers = [key for key in named if isinstance(key, int)]
        named.update(range(max(numbers, default=0)))
        untyped = named - set(codes)
        if isinstance(noise, SampledDPNoise):  # every key is a number unless the noise lists it
            named, untyped = _sampled_keys(noise, named, first), set()
        keys = tuple(sorted(named | set(codes), key=rank))
        return cls(keys, codes, frozenset(public), frozenset(untyped), bool(numbers))

    def unknown(self, row: Mapping[Any, Any]) -> dict[Any, Any]:
        """Give the values of a row that are not yet learnt."""
        typed = self.typed
        return {key: v for key, v in row.items() if key not in typed and not is_missing(v)}

    def with_keys(self, new: Mapping[Any, Any], is_late: bool) -> Self:
        """Give a copy that learns these keys, each of the kind of the value given."""
        if self.positional:
            for key in new:
                if not isinstance(key, Integral) or int(key) < 0:
                    raise ValueError(
                        "The noise gives its columns by position, so keys must be 0, 1, 2 and so "
                        f"on, not {key!r}. Give the noise by name."
                    )
        codes: dict[Any, Codes] = self.codes | {k: {} for k, v in new.items() if is_category(v)}
        keys = (*self.keys, *sorted(new.keys() - set(self.keys), key=rank))
        keys = keys if is_late else tuple(sorted(keys, key=rank))
        return replace(self, keys=keys, codes=codes, untyped=self.untyped - set(new))

    def plain(self, row: Mapping[Any, Any]) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """Check a row. Give its floats and known categories, and apart from them its new ones."""
        known: dict[Any, Any] = {}
        new = {}
        for key, value in row.items():
            if key not in self.typed or is_missing(value):
                continue
            if (codes := self.codes.get(key)) is None:
                known[key] = number(value, key)
            elif (value := self._as_listed(key, as_category(value, describe(key)))) in codes:
                known[key] = value
            else:
                example = next((each for each in codes if each is not None), value)
                check_kinds([example], [value], describe(key))
                new[key] = value
        return known, new

    def _as_listed(self, key: Any, value: Any) -> Any:
        """Give a category in the form in which it is already known, if it is."""
        codes = self.codes[key]
        if value in codes:
            return value
        if key in self.public:
            code = CategoryList(codes).find(value)
            return value if code is None else list(codes)[code]
        forms = [normalize("NFC", value), normalize("NFD", value)] if type(value) is str else []
        return next((form for form in forms if form in codes), value)

    def encoded(self, known: Mapping[Any, Any], new: Mapping[Any, Any]) -> np.ndarray:
        """Give the results of `plain` as a matrix of one row."""
        row = np.full((1, len(self.padded_keys())), np.nan)
        for j, key in enumerate(self.keys):
            if key in self.public and key in new:
                row[0, j] = UNLISTED
            elif key in self.codes:
                row[0, j] = self.codes[key].get(known.get(key), np.nan)
            else:
                row[0, j] = known.get(key, np.nan)
        return row

    def add(self, categories: Mapping[Any, Any]) -> dict[Any, Any]:
        """Count new categories, and give those that get a code."""
        coded = {}
        for key, value in categories.items():
            if earns_code(self.rare.setdefault(key, {}), value, len(self.codes[key])):
                self.codes[key][value], coded[key] = len(self.codes[key]), value
        return coded

    def padded_keys(self) -> tuple[Any, ...]:
        """The core needs a column even while every row has been empty."""
        return self.keys or (object(),)

    def code_tables(self) -> tuple[Codes | None, ...]:
        """Per column, None for numbers. An empty table makes any value of an untyped key new."""
        return tuple(
            {} if key in self.untyped else self.codes.get(key) for key in self.padded_keys()
        )

    def schema(self) -> EncodedSchema:
        keys = self.padded_keys()
        names = tuple(map(str, keys)) if all(isinstance(key, str) for key in keys) else None
        categories = {j: tuple(self.codes[key]) for j, key in enumerate(keys) if key in self.codes}
        public = frozenset(j for j in categories if keys[j] in self.public)
        others = plain_names(keys) if self.positional and not names else None
        return EncodedSchema(names, len(keys), categories, public, others)

    def matrix(self, X: pd.DataFrame) -> tuple[np.ndarray, bool]:
        """Encode a frame, and tell whether that left out a value, for want of a column or code."""
        out = np.full((len(X), len(self.padded_keys())), np.nan)
        place = {key: j for j, key in enumerate(self.keys) if key not in self.untyped}
        for key in self.public:  # a gap may be a category of its own
            out[:, place[key]] = self.codes[key].get(None, np.nan)
        lossy = False
        for key, column in X.items():
            if key not in place:
                lossy |= bool(column.notna().any())
            elif key not in self.codes and column.dtype.kind in "biuf":
                out[:, place[key]] = column.to_numpy(np.float64, na_value=np.nan)
            elif key not in self.codes and column.dtype.kind in "mM":
                out[:, place[key]] = column_seconds(column)
            else:
                try:
                    indices, values = column.factorize()
                except TypeError:  # a value is unhashable, and `plain` will name it
                    indices, values = np.arange(len(column)), column
                single = type(self)((key,), self.codes, self.public)
                found = [single.plain({key: value}) for value in [*values, None]]
                lossy |= any(new for _, new in found)
                numbers = [known.get(key) for known, _ in found]
                if (codes := self.codes.get(key)) is not None:
                    numbers = [codes.get(value, np.nan) for value in numbers]
                out[:, place[key]] = np.array(numbers, np.float64)[indices]
        return out, lossy


def _sampled_keys(noise: SampledDPNoise, named: set[Any], first: Mapping[Any, Any]) -> set[Any]:
    """Give every feature's key at once, since a row has values for only a few of them."""
    width, keys = noise.n_features, named | set(first)
    if width is not None and len(named) == width:
        return named
    if width is None or len(keys) >= width:
        return keys
    if all(key in range(width) for key in keys):
        return set(range(width))
    raise ValueError(
        f"The noise is for {width} features, but the first row has {len(keys)} keys. Give the "
        "noise its bounds by name, or give that row every key, with None for those not sent."
    )


def number(value: Any, key: Hashable) -> float:
    if isinstance(value, str):
        raise ValueError(
            f"Numbers were expected in {describe(key)}, not {value!r}. If it holds categories, "
            "list it in categorical_features."
        )
    if isinstance(value, TIMES):
        return seconds(value)
    if not isinstance(value, Real | Decimal | np.bool_):
        raise TypeError(
            f"The type of {describe(key)}, {type(value).__name__}, is not supported. Convert it "
            "to a number, text or a date, or drop it."
        )
    if math.isinf(value):
        raise ValueError(f"x holds infinity in {describe(key)}. Use None for a missing value.")
    return float(value)
