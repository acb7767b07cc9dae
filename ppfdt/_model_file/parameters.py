"""An estimator's parameters in JSON's types."""

import json
from collections.abc import Mapping, Set
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from ppfdt._model_file.container import require
from ppfdt.noise import Noise

FREE = ("perturbed", "n_jobs")
TREE = (
    "noise", "method", "threshold", "splitter", "leaf_prediction", "criterion", "delta", "tau",
    "grace_period", "max_depth", "max_memory_mb", "categorical_features", "class_weight",
    "adapt_to_drift", "random_state",
)  # fmt: skip
FIXED = {"tree": TREE, "forest": (*TREE, "n_estimators", "max_features")}

READERS: dict[str, Any] = {
    "noise": lambda description: Noise.from_json(json.dumps(description)),
    "mapping": lambda pairs: {decode(key): decode(value) for key, value in pairs},
    "set": lambda items: set(map(decode, items)),
    "tuple": lambda items: tuple(map(decode, items)),
    "bytes": lambda text: str.encode(text, "latin-1"),
    "fraction": lambda pair: Fraction(pair[0], pair[1]),
}


def encode(value: Any) -> Any:
    """Give a plain value, a list, or an object whose one key names a type that JSON lacks."""
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # its state would give away any noise that it has drawn
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Fraction):
        return {"fraction": [value.numerator, value.denominator]}
    if isinstance(value, Real) and np.isfinite(float(value)):
        return float(value)
    if isinstance(value, Noise):
        return {"noise": json.loads(value.to_json())}
    if isinstance(value, bytes):
        return {"bytes": value.decode("latin-1")}
    if isinstance(value, Mapping):
        return {"mapping": sorted(([encode(k), encode(v)] for k, v in value.items()), key=repr)}
    if isinstance(value, Set):
        return {"set": sorted(map(encode, value), key=repr)}
    items = [encode(item) for item in value]
    return {"tuple": items} if isinstance(value, tuple) else items


def decode(value: Any) -> Any:
    if type(value) is list:
        return [decode(item) for item in value]
    if type(value) is not dict:
        return value
    require(len(value) == 1 and value.keys() <= READERS.keys(), "a parameter has an unknown type")
    [(kind, content)] = value.items()
    return READERS[kind](content)


def write(parameters: Mapping[str, Any], names: tuple[str, ...], seeded: bool) -> dict[str, Any]:
    encoded = {}
    for name in names:
        value = parameters[name] if seeded or name != "random_state" else None
        try:
            encoded[name] = encode(value)
        except TypeError:
            raise ValueError(f"{name}={value!r} is not valid, so it cannot be saved.") from None
    return encoded


def read(encoded: Any, names: tuple[str, ...]) -> dict[str, Any]:
    valid = type(encoded) is dict and encoded.keys() == set(names)
    require(valid, "its parameters are not those of its estimator")
    return {name: decode(encoded[name]) for name in sorted(names)}
