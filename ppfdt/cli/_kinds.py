"""The ways to read a column, and the one that a noise or a model calls for."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from ..noise import Noise
from ._terminal import listing


class Kind(Enum):
    """How a column's cells become values. The last two are settled by looking at the cells."""

    NUMBER = "a number"
    TEXT = "text"  # as a dictionary
    BOOLEAN = "true or false"
    STORED = "stored"  # the file's own type, and TEXT for text: for labels
    VERBATIM = "verbatim"  # the file's own type, and text untouched: for ids
    AUTO = "auto"  # numbers or text, and an error for anything between
    LENIENT = "lenient"  # numbers if every value is one, else text


def kind_of_values(values: Iterable[Any]) -> Kind:
    """Give the kind whose values will equal these categories or classes."""
    first = next((value for value in values if value is not None), "")
    if isinstance(first, str | bytes):
        return Kind.TEXT
    return Kind.BOOLEAN if isinstance(first, bool) else Kind.NUMBER


def kinds_of_noise(noise: Noise, names: Iterable[str], *, bare: Kind) -> dict[str, Kind]:
    """Give the kinds of the features `names`, with `bare` for those that are left without noise.

    A noise that names its columns must name exactly these.
    """
    names = list(names)
    responses = noise._response_columns(names)
    kinds = dict.fromkeys(names, Kind.AUTO)
    listed = {names[j]: kind_of_values(values) for j, values in responses.items() if j < len(names)}
    by_name = noise.variance
    if isinstance(by_name, dict):
        clipped = noise.bounds if isinstance(noise.bounds, dict) else {}
        known = {
            name: Kind.NUMBER if variance > 0 or name in clipped else bare
            for name, variance in by_name.items()
        }
        if absent := [name for name in known if name not in kinds]:
            raise ValueError(
                f"The noise file covers {listing(absent)}, which the input's features lack."
            )
        if uncovered := [name for name in names if name not in known and name not in listed]:
            raise ValueError(
                f"The noise file does not cover {listing(uncovered)}. Name the label with --label, "
                "and leave out with --drop what is not a feature."
            )
        kinds |= known
    return kinds | listed


def categorical_names(kinds: Mapping[str, Kind]) -> list[str]:
    """Name the columns that are read as categories."""
    return [name for name, kind in kinds.items() if kind in (Kind.TEXT, Kind.BOOLEAN)]
