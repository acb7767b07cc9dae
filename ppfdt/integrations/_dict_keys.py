"""Which keys of river's dicts are features. What each holds is for the `Schema` to say."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ppfdt._input.names import places, plain_names
from ppfdt._input.schema import MAX_FEATURES, Schema
from ppfdt.noise import Noise, SampledDPNoise
from ppfdt.noise._form import expected_keys

Keys = tuple[Any, ...]


class DictColumns:
    """What a pickle of release 0.1.0 holds beside its model. It is only ever loaded."""

    keys: Keys
    untyped: frozenset[Any]


def sort_key(value: Any) -> tuple[int, Any]:
    """A sort key for keys and labels of any type: numbers, then text, then the rest."""
    if isinstance(value, Real | np.bool_):
        return 0, value
    return (1, value) if isinstance(value, str) else (2, repr(value))


def in_order(keys: Iterable[Any]) -> Keys:
    """Sort keys, since a dict's order means nothing."""
    return tuple(sorted(set(keys), key=sort_key))


def listed_keys(parameters: Mapping[str, Any]) -> list[Any]:
    """Give the keys that `categorical_features` lists."""
    listed = parameters["categorical_features"]
    if listed is not None and (isinstance(listed, str) or not np.iterable(listed)):
        raise ValueError(f"categorical_features must be a list of keys, not {listed!r}.")
    return [] if listed is None else list(listed)


def first_columns(parameters: Mapping[str, Any], first: Keys) -> tuple[Keys, Schema]:
    """Give the `first` row's keys and those that the parameters name. No column has a value yet."""
    noise = parameters["noise"]
    listed = listed_keys(parameters)
    keys = [*first, *listed]
    if noise:
        keys += [key for key in noise.categories if isinstance(key, int) and not noise._order]
        present = places(plain_names(keys))
        keys += [key for key in expected_keys(noise, keys) if str(key) not in present]
        if _is_positional(noise):  # no position may be left out
            keys += range(max((key for key in keys if isinstance(key, int)), default=0))
    ordered = in_order(keys)
    schema = with_keys(Schema(None, 0), (), ordered, noise)
    schema = schema.with_public(noise._response_columns(schema.keys) if noise else {})
    categories = {j: () for j, key in enumerate(ordered) if key in listed} | schema.categories
    empty = schema.empty - categories.keys()
    if isinstance(noise, SampledDPNoise):  # every key is a number unless the noise lists it
        empty = frozenset()
        if len(ordered) < (noise.n_features or 0):
            raise ValueError(
                f"The noise is for {noise.n_features} features, but the first row has "
                f"{len(ordered)} keys. Give the noise its bounds by name, or give that row every "
                "key, with None for those not sent."
            )
    return ordered, replace(schema, categories=dict(sorted(categories.items())), empty=empty)


def with_keys(schema: Schema, old: Keys, new: Keys, noise: Noise | None) -> Schema:
    """Move the columns of the `old` keys to their positions among the `new`."""
    names = plain_names(new)
    if len(new) > MAX_FEATURES:
        raise ValueError(f"The rows have more than {MAX_FEATURES:,} keys, which is the limit.")
    if len(places(names)) < len(new):
        raise ValueError("Two keys have the same name, such as 1 and '1'.")
    if noise and _is_positional(noise):
        bad = [name for name in names if not isinstance(name, int) or name < 0]
        if bad:
            raise ValueError(
                "The noise gives its columns by position, so keys must be 0, 1, 2 and so on, not "
                f"{bad[0]!r}. Give the noise by name."
            )
    position_of = {key: j for j, key in enumerate(new)}
    # The core needs a column even while every row has been empty.
    return schema.moved(names or ("",), [position_of[key] for key in old])


def _is_positional(noise: Noise) -> bool:
    return noise._has_positional_settings() or any(isinstance(key, int) for key in noise.categories)
