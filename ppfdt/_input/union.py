"""The columns and classes of several models together, and the way back to each one's own."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from ppfdt._input.categories import Codes, Unnamed, is_text, named, spelling
from ppfdt._input.labels import Labels
from ppfdt._input.names import find_columns
from ppfdt._input.notation import Notation
from ppfdt._input.schema import Schema

_WHOLE = re.compile(r"0|-?[1-9][0-9]*")


class Lookup(NamedTuple):
    """From the values of one column of the union to a model's category codes."""

    keys: np.ndarray  # ascending
    codes: np.ndarray  # for each key, and then for a gap or any other value


class Recoding(NamedTuple):
    """Turns rows that the union has encoded into rows as one model encodes them."""

    columns: list[int]  # [the model's feature]: its place in the union
    lookups: dict[int, Lookup]  # by the model's feature

    @classmethod
    def between(cls, union: Schema, own: Schema) -> Self:
        columns, lookups = places_in(union, own), {}
        for j, values in own.categories.items():
            codes, listed = Codes(values), union.categories.get(columns[j])
            if listed is None:  # another model takes this column for a number
                pairs = sorted((v, k) for k, v in enumerate(values) if isinstance(v, int | float))
            else:
                pairs = [(at, k) for at, v in enumerate(listed) if (k := codes.find(v)) is not None]
            keys, found = np.array(pairs, float).reshape(-1, 2).T
            lookups[j] = Lookup(keys, np.append(found, codes.exact.get(None, np.nan)))
        for j in own.empty:
            if columns[j] in union.categories:
                lookups[j] = Lookup(np.zeros(0), np.array([np.nan]))
        return cls(columns, lookups)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        if not self.lookups and self.columns == sorted(self.columns):
            return rows
        own = rows[:, self.columns]
        for j, (keys, codes) in self.lookups.items():
            at = keys.astype(own.dtype).searchsorted(own[:, j])
            is_listed = np.append(keys, np.nan).astype(own.dtype)[at] == own[:, j]
            own[:, j] = codes[np.where(is_listed, at, -1)]
        return own

    def undo(self, own: np.ndarray) -> np.ndarray:
        rows = np.empty_like(own)
        rows[:, self.columns] = own
        for j, (keys, codes) in self.lookups.items():
            key_of = dict(zip(codes[:-1].tolist(), keys.tolist(), strict=True))
            rows[:, self.columns[j]] = [key_of.get(code, np.nan) for code in own[:, j].tolist()]
        return rows


def places_in(union: Schema, own: Schema) -> list[int]:
    """Match columns by name where both have names, and otherwise by their order."""
    if own.n_features != union.n_features:
        raise ValueError(
            f"One model has {union.n_features:,} features and another has {own.n_features:,}."
        )
    if own.names and union.names and (odd := sorted(set(own.names) ^ set(union.names))):
        raise ValueError(f"The models differ in their columns: not all of them have {odd[0]!r}.")
    return find_columns(own.keys, union.keys, "a model has") or list(range(own.n_features))


def unite_columns(schemas: Sequence[Schema]) -> Schema:
    """A column is categorical if it is so in every model that has met it, with all their values."""
    union = next((schema for schema in schemas if schema.keys), schemas[0])
    lists: dict[int, list[tuple[Any, ...]]] = {}
    met = np.full(union.n_features, len(schemas))
    for schema in schemas:
        columns = places_in(union, schema)
        met[[columns[j] for j in schema.empty]] -= 1
        for j, values in schema.categories.items():
            lists.setdefault(columns[j], []).append(values)
    categories = {
        j: unite_categories(own) for j, own in sorted(lists.items()) if len(own) == met[j]
    }
    empty = frozenset(np.flatnonzero(met == 0).tolist())
    dates = {j: form for j, form in union.dates.items() if j not in categories}
    notation = reduce(Notation.with_gaps_of, (own.notation for own in schemas), union.notation)
    union = replace(union, categories=categories, public=frozenset(), empty=empty, rare={})
    return replace(union, dates=dates, notation=notation)


def unite_categories(lists: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    """A file's '1' and a table's 1 are one category."""
    united: list[Any] = []
    for values in dict.fromkeys(lists):
        codes = Codes(united)
        for value in named(values).values():
            twin = codes.find(value)
            is_new = twin is None or (
                type(united[twin]) is type(value) and codes.same(value) is None
            )
            united += [value] * (is_new and value is not None)
    kinds = (kind for kind in Unnamed if any(kind in values for values in lists))
    return (*united, *kinds)  # one of each still shows the column's kind


def refuse_text_beside_numbers(schemas: Sequence[Schema]) -> None:
    union = unite_columns(schemas)
    for schema in schemas:
        columns = places_in(union, schema)
        for j, values in schema.categories.items():
            if any(map(is_text, values)) and columns[j] not in union.categories:
                raise ValueError(
                    f"For one model or noise {union.column_label(columns[j])} holds text, and for "
                    "another it holds numbers. Give it one type everywhere."
                )


def _spelt_alike(all_labels: Sequence[Labels]) -> Sequence[Labels]:
    """A file's '1.0' and another's 1 are one class, if that makes every class a whole number."""
    lists = [labels.classes.tolist() for labels in all_labels]
    spelt = [{spelling(label) for label in own} for own in lists]
    is_respelt = len(set().union(*spelt)) < len(set().union(*lists))
    are_distinct = list(map(len, spelt)) == list(map(len, lists))
    if is_respelt and are_distinct and all(map(_WHOLE.fullmatch, set().union(*spelt))):
        return [Labels.declare([int(text) for text in own]) for own in spelt]
    return all_labels


def unite_classes(all_labels: Sequence[Labels]) -> Labels:
    lists = [labels.classes.tolist() for labels in all_labels]
    if all(own == lists[0] for own in lists):
        return all_labels[0]
    all_labels = _spelt_alike(all_labels)
    lists = [labels.classes.tolist() for labels in all_labels]
    linked = set(lists[0])
    while unlinked := [own for own in lists if not linked.issuperset(own)]:
        if not (touching := [own for own in unlinked if not linked.isdisjoint(own)]):
            raise ValueError(
                f"One model has the classes {lists[0][:10]} and another has {unlinked[0][:10]}. "
                "With none in common, their answers cannot be compared."
            )
        linked.update(*touching)
    whole = (labels for labels in all_labels if len(labels.classes) == len(linked))
    return next(whole, None) or Labels.declare(list(linked))
