"""The noise file: a JSON object with a format name and a version. docs/noise.md describes it."""

import json
import math
from collections.abc import Collection
from typing import Any

from ._settings import BoundsSetting, Categories, check_label_privacy, sorted_columns

_FORMAT = "ppfdt-noise"


def _version(fields: dict[str, Any]) -> int:
    """Give the first version that can hold the fields, so that a fingerprint never changes."""
    if "clear" in fields or "delta" in fields or isinstance(fields.get("category_epsilon"), list):
        return 3
    if "n_reported" in fields:
        lists = read_categories(fields.get("categories", [])).values()
        if any(None in categories for categories in lists):
            return 3
    if "columns" in fields or "label_epsilon" in fields or "n_reported" in fields:
        return 2
    return 1


def write(fields: dict[str, Any], *, canonical: bool = False) -> str:
    """Give the text. The canonical form, which is fingerprinted, has sorted keys and no spaces."""
    document = {"format": _FORMAT, "version": _version(fields), **fields}
    if canonical:
        return json.dumps(document, allow_nan=False, sort_keys=True, separators=(",", ":"))
    return json.dumps(document, allow_nan=False, indent=2) + "\n"


def read(text: str | bytes) -> dict[str, Any]:
    """Give the fields of a description whose format and version this release knows."""
    if isinstance(text, str):
        text = text.encode()  # json allows a byte order mark in bytes only
    fields = json.loads(text, object_pairs_hook=_unique_keys, parse_constant=_refuse_constant)
    if not isinstance(fields, dict) or fields.pop("format", None) != _FORMAT:
        raise ValueError(f'it lacks "format": "{_FORMAT}".')
    version = fields.pop("version", None)
    if type(version) is not int or version != _version(fields):
        raise ValueError(
            f"its version is {version!r}, and this release reads such keys as version "
            f"{_version(fields)}. A newer file needs a newer ppfdt."
        )
    return fields


def read_columns(names: Any) -> tuple[str | int, ...]:
    """Check the names that a description's lists refer to."""
    is_list = isinstance(names, list) and all(type(name) in (str, int) for name in names)
    if not is_list or not names or len(set(map(str, names))) < len(names):
        raise ValueError('"columns" must be a list of different names.')
    return tuple(names)


def pop_label_privacy(fields: dict[str, Any]) -> tuple[float | None, tuple | None]:
    """Take the label's budget and the classes out of the fields. Both are None if absent."""
    if "label_epsilon" not in fields and "classes" not in fields:
        return None, None
    label_epsilon = fields.pop("label_epsilon", None)
    classes = fields.pop("classes", None)
    if label_epsilon is None or classes is None:
        raise ValueError('"label_epsilon" and "classes" must both have a value, or both be absent.')
    return check_label_privacy(label_epsilon, classes)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key {key!r} appears twice.")
        fields[key] = value
    return fields


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it holds {name}, which is not a JSON number.")


def check_keys(fields: dict[str, Any], expected: Collection[str]) -> None:
    """Refuse a description with a key too many or too few: a misspelt one must not be ignored."""
    unknown = sorted(set(fields) - set(expected))
    if unknown:
        raise ValueError(f"the key {unknown[0]!r} is unknown.")
    missing = sorted(set(expected) - set(fields))
    if missing:
        raise ValueError(f"the key {missing[0]!r} is missing.")


def write_bounds(bounds: BoundsSetting | float | None) -> Any:
    """Give bounds with None for each open end, as JSON has no infinity."""
    if isinstance(bounds, dict):
        return {name: write_bounds(pair) for name, pair in bounds.items()}
    if isinstance(bounds, tuple):
        return [write_bounds(end) for end in bounds]  # type: ignore[arg-type]
    return None if bounds is None or math.isinf(bounds) else bounds


def write_categories(categories: Categories) -> list[dict[str, Any]]:
    """Give a list, since the keys of a JSON object could not tell position 3 from the name "3"."""
    columns = sorted_columns(categories)
    return [{"column": column, "values": list(categories[column])} for column in columns]


def read_categories(entries: Any) -> Categories:
    """Undo `write_categories`."""
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError('"categories" must be a list of objects.')
    for entry in entries:
        check_keys(entry, ("column", "values"))
    categories = {entry["column"]: entry["values"] for entry in entries}
    if len(categories) < len(entries):
        raise ValueError('a column appears twice in "categories".')
    return categories
