"""The columns and classes of several models together, and the way back to each one's own."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from ppfdt._input.categories import Codes, Unnamed, is_text, named, spelling
from ppfdt._input.labels import Labels
from ppfdt._input.names import find_columns
from ppfdt._input.schema import Schema

_WHOLE = re.compile(r"0|-?[1-9][0-9]*")


class Lookup(NamedTuple):
    """From the values of one column of the union to a model's category codes."""

    keys: np.ndarray  # ascending
    codes: np.ndarray  # for each key, and then for a missing or any other value


class Recoding(NamedTuple):
    """A map from rows that the union has encoded to rows as one model encodes them."""

    columns: list[int]  # [the model's feature]: its position in the union
    lookups: dict[int, Lookup]  # by the model's feature

    @classmethod
    def between(cls, union: Schema, schema: Schema) -> Self:
        columns = union_positions(union, schema)
        lookups = {}
        for j, values in schema.categories.items():
            codes = Codes(values)
            united = union.categories.get(columns[j])
            if united is None:  # another model takes this column for a number
                pairs = sorted(
                    (value, code)
                    for code, value in enumerate(values)
                    if isinstance(value, int | float)
                )
            else:
                matches = enumerate(map(codes.find, united))
                pairs = [(union_code, code) for union_code, code in matches if code is not None]
            keys, model_codes = np.array(pairs, float).reshape(-1, 2).T
            lookups[j] = Lookup(keys, np.append(model_codes, [codes.exact.get(None, np.nan)]))
        for j in schema.empty:
            if columns[j] in union.categories:
                lookups[j] = Lookup(np.zeros(0), np.array([np.nan]))
        return cls(columns, lookups)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        if not self.lookups and self.columns == sorted(self.columns):
            return rows
        recoded = rows[:, self.columns]
        for j, (keys, codes) in self.lookups.items():
            nearest = keys.astype(recoded.dtype).searchsorted(recoded[:, j])
            is_listed = np.append(keys, [np.nan]).astype(recoded.dtype)[nearest] == recoded[:, j]
            recoded[:, j] = codes[np.where(is_listed, nearest, -1)]
        return recoded

    def undo(self, recoded: np.ndarray) -> np.ndarray:
        """Turn a model's rows into the union's."""
        rows = np.empty_like(recoded)
        rows[:, self.columns] = recoded
        for j, (keys, codes) in self.lookups.items():
            key_of = dict(zip(codes[:-1].tolist(), keys.tolist(), strict=True))
            rows[:, self.columns[j]] = [key_of.get(code, np.nan) for code in recoded[:, j].tolist()]
        return rows


def union_positions(union: Schema, schema: Schema) -> list[int]:
    """Match columns by name where both have names, and otherwise by their order."""
    if schema.n_features != union.n_features:
        raise ValueError(
            f"One model has {union.n_features:,} features and another has {schema.n_features:,}."
        )
    unshared = set(schema.names) ^ set(union.names) if schema.names and union.names else None
    if unshared:
        raise ValueError(
            f"The models differ in their columns: not all of them have {min(unshared)!r}."
        )
    return find_columns(schema.keys, union.keys, "a model has") or list(range(schema.n_features))


def unite_columns(schemas: Sequence[Schema]) -> Schema:
    """Give one schema for several models' rows.

    A column is categorical if it is so in every model that has had a value in it. It then has all
    their categories.
    """
    union = next((schema for schema in schemas if schema.keys), schemas[0])
    lists: dict[int, list[tuple[Any, ...]]] = {}  # by column: each model's categories
    n_models = np.full(union.n_features, len(schemas))  # [column]: those that have had a value
    notation = union.notation
    for schema in schemas:
        columns = union_positions(union, schema)
        n_models[[columns[j] for j in schema.empty]] -= 1
        for j, values in schema.categories.items():
            lists.setdefault(columns[j], []).append(values)
        notation = notation.with_missing_of(schema.notation)
    categories = {
        j: unite_categories(lists[j]) for j in sorted(lists) if len(lists[j]) == n_models[j]
    }
    return replace(
        union,
        categories=categories,
        public=frozenset(),
        empty=frozenset(np.flatnonzero(n_models == 0).tolist()),
        rare={},
        dates={j: form for j, form in union.dates.items() if j not in categories},
        notation=notation,
    )


def unite_categories(lists: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Join lists of categories. A file's '1' and a table's 1 become one, but not '1' and '1.0'."""
    united: list[Any] = []
    for values in dict.fromkeys(lists):
        codes = Codes(united)
        for value in named(values).values():
            twin = codes.find(value)
            is_new = twin is None or (
                type(united[twin]) is type(value) and codes.same(value) is None
            )
            if is_new and value is not None:
                united.append(value)
    kinds = (kind for kind in Unnamed if any(kind in values for values in lists))
    return (*united, *kinds)  # one of each still shows the column's kind


def refuse_text_beside_numbers(schemas: Sequence[Schema]) -> None:
    """Refuse a column that holds text categories for one model and numbers for another."""
    union = unite_columns(schemas)
    for schema in schemas:
        columns = union_positions(union, schema)
        for j, values in schema.categories.items():
            if any(map(is_text, values)) and columns[j] not in union.categories:
                raise ValueError(
                    f"For one model or noise {union.column_label(columns[j])} holds text, and for "
                    "another it holds numbers. Give it one type everywhere."
                )


def _spelt_alike(all_labels: Sequence[Labels]) -> Sequence[Labels]:
    """Make a file's '1.0' and another's 1 one class, if every class is then a whole number."""
    lists = [labels.classes.tolist() for labels in all_labels]
    spelt = [{spelling(label) for label in classes} for classes in lists]
    is_respelt = len(set().union(*spelt)) < len(set().union(*lists))
    are_distinct = list(map(len, spelt)) == list(map(len, lists))
    if is_respelt and are_distinct and all(map(_WHOLE.fullmatch, set().union(*spelt))):
        return [Labels.declare([int(text) for text in classes]) for classes in spelt]
    return all_labels


def unite_classes(all_labels: Sequence[Labels]) -> Labels:
    """Give the classes of all the models, which shared classes must link into one group."""
    lists = [labels.classes.tolist() for labels in all_labels]
    if all(classes == lists[0] for classes in lists):
        return all_labels[0]
    all_labels = _spelt_alike(all_labels)
    lists = [labels.classes.tolist() for labels in all_labels]
    linked = set(lists[0])
    while unlinked := [classes for classes in lists if not linked.issuperset(classes)]:
        touching = [classes for classes in unlinked if not linked.isdisjoint(classes)]
        if not touching:
            raise ValueError(
                f"One model has the classes {lists[0][:10]} and another has {unlinked[0][:10]}. "
                "With none in common, their answers cannot be compared."
            )
        linked.update(*touching)
    complete = (labels for labels in all_labels if len(labels.classes) == len(linked))
    return next(complete, None) or Labels.declare(list(linked))
