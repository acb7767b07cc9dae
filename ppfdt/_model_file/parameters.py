"""An estimator's parameters in JSON's types."""

import json
from collections.abc import Iterable, Mapping, Set
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from ppfdt._output.container import require
from ppfdt.noise import Noise

# What each parameter is in a file or pickle that lacks it: the value under which a model from
# before that parameter behaves as it did. Unlike the defaults, these never change.
WHEN_ABSENT = {
    "noise": None, "method": "restore", "threshold": "auto", "splitter": "histogram",
    "leaf_prediction": "adaptive", "criterion": "entropy", "delta": 1e-3, "tau": 0.1,
    "grace_period": 200, "max_depth": None, "max_memory_mb": 1024, "categorical_features": None,
    "class_weight": None, "adapt_to_drift": False, "random_state": None, "perturbed": False,
    "n_jobs": None, "n_estimators": 10, "max_features": 0.7, "shuffle": False,
    "decision_threshold": None,
}  # fmt: skip
# These may change in the middle of a stream.
FREE = ("perturbed", "n_jobs", "shuffle", "decision_threshold")
# The others may not. `FIXED` lists them for each kind of estimator.
FOREST = tuple(name for name in WHEN_ABSENT if name not in FREE)
FIXED = {
    "tree": tuple(name for name in FOREST if name not in ("n_estimators", "max_features")),
    "forest": FOREST,
}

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
        pairs = [[encode(key), encode(item)] for key, item in value.items()]
        return {"mapping": sorted(pairs, key=repr)}
    if isinstance(value, Set):
        return {"set": sorted(map(encode, value), key=repr)}
    items = [encode(item) for item in value]
    return {"tuple": items} if isinstance(value, tuple) else items


def decode(value: Any) -> Any:
    """Undo `encode`."""
    if type(value) is list:
        return [decode(item) for item in value]
    if type(value) is not dict:
        return value
    require(len(value) == 1 and value.keys() <= READERS.keys(), "a parameter has an unknown type")
    [(kind, content)] = value.items()
    return READERS[kind](content)


def write(parameters: Mapping[str, Any], names: tuple[str, ...], seeded: bool) -> dict[str, Any]:
    """Encode the named parameters. Unless `seeded`, `random_state` is withheld."""
    encoded = {}
    for name in names:
        value = parameters.get(name, WHEN_ABSENT[name])
        if name == "random_state" and not seeded:
            value = None
        if name == "decision_threshold" and value is None:
            continue  # so that an older model keeps the digest that reports name it by
        try:
            encoded[name] = encode(value)
        except TypeError:
            raise ValueError(f"{name}={value!r} is not valid, so it cannot be saved.") from None
    return encoded


def read(encoded: Any, names: tuple[str, ...]) -> dict[str, Any]:
    valid = type(encoded) is dict and encoded.keys() <= set(names)
    require(valid, "its parameters are not those of its estimator")
    return completed({name: decode(value) for name, value in encoded.items()}, sorted(names))


def completed(saved: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Add those of the named parameters that are newer than what was saved."""
    return {name: WHEN_ABSENT[name] for name in names if name in WHEN_ABSENT} | saved
