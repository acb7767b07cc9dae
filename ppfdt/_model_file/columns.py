"""Write a `Schema` in JSON's types, and read it back with every field checked."""

from typing import Any

from ppfdt._input.categories import Unnamed
from ppfdt._input.kinds import KINDS
from ppfdt._input.names import column_label
from ppfdt._input.notation import PLAIN, Notation
from ppfdt._input.schema import MAX_FEATURES, Categories, Schema, category_list

_OPTIONAL = ("other_names", "empty", "dates", "notation", "weight_column")
_MARKS = ("decimal", "thousands", "separator")


def write(schema: Schema) -> dict[str, Any]:
    """Describe a schema. A field that has its default is left out."""
    optional = {
        "other_names": list(schema.other_names or ()),
        "empty": sorted(schema.empty),
        "dates": [list(pair) for pair in sorted(schema.dates.items())],
        "notation": schema.notation != PLAIN and _write_notation(schema.notation),
        "weight_column": schema.weight_column,
    }
    return {
        "names": None if schema.names is None else list(schema.names),
        "n_features": schema.n_features,
        "categories": [
            {"column": j, "public": j in schema.public, **_write_categories(values)}
            for j, values in sorted(schema.categories.items())
        ],
        **{key: value for key, value in optional.items() if value},
    }


def read(state: Any) -> Schema:
    """Rebuild a schema from what `write` gave. Anything else raises ValueError."""
    extra = [key for key in _OPTIONAL if type(state) is dict and key in state]
    _require(_has_keys(state, "names", "n_features", "categories", *extra), "fields")
    width = state["n_features"]
    _require(type(width) is int and 1 <= width <= MAX_FEATURES, "number of features")
    names = _read_names(state["names"], width, str)
    categories = _read_categories(state["categories"], names, width)
    numbers = set(range(width)) - categories.keys()

    empty = state.get("empty", [])
    _require(_is_list(empty, int) and numbers.issuperset(empty), "empty columns")
    dates = state.get("dates", [])
    _require(_is_list(dates, list), "dates")
    _require(all(list(map(type, pair)) == [int, str] for pair in dates), "dates")
    _require(numbers.issuperset(dict(dates)), "dates")
    _require(type(state.get("weight_column", "")) is str, "weights")
    return Schema(
        names,
        width,
        categories,
        public=frozenset(entry["column"] for entry in state["categories"] if entry["public"]),
        other_names=_read_names(state.get("other_names"), width, str, int),
        empty=frozenset(empty),
        dates=dict(dates),
        notation=_read_notation(state["notation"]) if "notation" in state else PLAIN,
        weight_column=state.get("weight_column"),
    )


def _write_categories(values: tuple[Any, ...]) -> dict[str, Any]:
    """A name that is withheld is written as null, beside the kind of value that it was."""
    unnamed = next((value for value in values if type(value) is Unnamed), None)
    if unnamed is None:
        return {"values": list(values)}
    listed = [None if type(value) is Unnamed else value for value in values]
    return {"values": listed, "unnamed": unnamed.value}


def _read_categories(entries: Any, names: Any, width: int) -> Categories:
    _require(type(entries) is list, "categories")
    categories: Categories = {}
    for entry in entries:
        optional = ["unnamed"] if type(entry) is dict and "unnamed" in entry else []
        _require(_has_keys(entry, "column", "values", "public", *optional), "categories")
        j = entry["column"]
        values = entry["values"]
        public = entry["public"]
        _require(type(j) is int and 0 <= j < width and j not in categories, "column numbers")
        _require(type(public) is bool and _is_list(values, type(None), *KINDS), "categories")
        if optional:
            _require(not public, "categories")
            values = [Unnamed(entry["unnamed"]) if value is None else value for value in values]
        categories[j] = category_list(values, column_label(names, j), public=public)
    return categories


def _write_notation(notation: Notation) -> dict[str, Any]:
    """The codes go as text, since JSON has no infinity."""
    marks = {name: getattr(notation, name) for name in _MARKS}
    return marks | {"missing": sorted(notation.missing), "codes": sorted(map(repr, notation.codes))}


def _read_notation(state: Any) -> Notation:
    _require(_has_keys(state, *_MARKS, "missing", "codes"), "notation")
    marks = [state[name] for name in _MARKS]
    _require(all(mark is None or (type(mark) is str and len(mark) == 1) for mark in marks), "marks")
    _require(_is_list(state["missing"], str) and _is_list(state["codes"], str), "notation")
    codes = frozenset(map(float, state["codes"]))
    decimal, thousands, separator = marks
    return Notation(decimal, thousands, separator, frozenset(state["missing"]), codes)


def _read_names(names: Any, width: int, *types: type) -> Any:
    if names is None:
        return None
    _require(_is_list(names, *types) and len(set(names)) == len(names) == width, "names")
    return tuple(names)


def _is_list(values: Any, *types: type) -> bool:
    return type(values) is list and all(type(value) in types for value in values)


def _has_keys(state: Any, *keys: str) -> bool:
    return type(state) is dict and state.keys() == set(keys)


def _require(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"The description of the columns has invalid {part}.")
