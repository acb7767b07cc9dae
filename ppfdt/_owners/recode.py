"""Common codes for the categories of streams that met them in different orders."""

from typing import NamedTuple, Self

import numpy as np

from ppfdt._input.rare import MAX_CATEGORIES
from ppfdt._input.schema import Schema
from ppfdt._tree.predictor import TreeArrays, TreePredictor

NewCodes = dict[int, np.ndarray]  # for some columns, the new code of each old one


def united(first: Schema, second: Schema) -> tuple[Schema, NewCodes]:
    """Append the categories that only `second` has to `first`. Give their new codes too."""
    if first.keys != second.keys or first.n_features != second.n_features:
        raise ValueError("The partitions do not all have the same columns, in the same order.")
    mixed = first.categories.keys() ^ second.categories.keys()
    if mixed:
        raise ValueError(
            f"Some partitions hold categories in {first.column_label(min(mixed))}, and others "
            "numbers or nothing. Give it one type, or list it in categorical_features."
        )
    differing = {
        j: values for j, values in second.categories.items() if values != first.categories[j]
    }
    longest = max(map(len, differing.values()), default=0)
    if not longest:
        return first, {}
    # The categories are encoded as the rows of a table, so that the schema's own rules decide.
    table = np.full((longest, first.n_features), None)
    for j, values in differing.items():
        table[: len(values), j] = values
    schema, encoded = first.extend(table)
    new_codes = {j: encoded[: len(values), j].astype(np.int32) for j, values in differing.items()}
    return schema, new_codes


class PicklableTree(NamedTuple):
    """A finished tree as arrays alone, which can be pickled."""

    arrays: list[np.ndarray]  # as in TreeArrays
    clock: int
    max_effect_rows: int

    @classmethod
    def of(cls, tree: TreePredictor) -> Self:
        return cls([array.copy() for array in tree.arrays()], tree.clock, tree.max_effect_rows)

    def built(self, schema: Schema, linear: bool, codes: NewCodes) -> TreePredictor:
        """Rebuild the tree for a schema in which its categories have these codes.

        Splits stay exact. A leaf's model has a weight for each of a column's first codes and one
        for all the rest, so a category that moves from the first to the rest loses its own.
        """
        old = TreeArrays(*self.arrays)
        tree = TreePredictor(np.array(schema.categorical), len(old.bias), linear)
        tree.bind({name: getattr(old, name).copy() for name in tree.node_arrays()})
        tree.n_nodes = len(old.nodes)
        tree.clock = self.clock
        new = tree.arrays()
        new.limits[:] = old.limits
        new.class_weights[:] = old.class_weights
        new.bias[:] = old.bias

        width = old.members.shape[1]  # a categorical column's weights, in a leaf's model
        shared = width - 1  # the index of the weight for all the rest
        for j, new_codes in codes.items():
            splits = (old.nodes["categorical"] > 0) & (old.nodes["feature"] == j)
            # A split lists the codes that go left. Its padding of -1 must map to itself.
            new.members[splits] = np.append(new_codes, [-1])[old.members[splits]]
            if linear:
                start = len(old.limits) + width * sum(schema.categorical[:j])
                kept = np.flatnonzero(new_codes[:shared] < shared)
                old_indices = np.full(width, shared)
                old_indices[new_codes[kept]] = kept
                new.weights[..., start : start + width] = old.weights[..., start + old_indices]
        if len(old.effects):
            effects = self._effects(schema, codes)
            tree.bind_effects(effects, len(effects))
        tree.max_effect_rows = MAX_CATEGORIES
        return tree

    def _effects(self, schema: Schema, codes: NewCodes) -> np.ndarray:
        """Give the rarer categories' effects under the new codes, with a row for every one.

        They are [rare code][categorical column][...]. In the old tree, codes past `max_effect_rows`
        wrapped around and shared rows.
        """
        old = TreeArrays(*self.arrays)
        first_rare = old.members.shape[1] - 1  # the code whose effect is in row 0
        n_rare = max(map(len, schema.categories.values())) - first_rare
        effects = np.zeros((n_rare, *old.effects.shape[1:]), np.float32)
        for column, (j, values) in enumerate(sorted(schema.categories.items())):
            new_codes = codes.get(j, np.arange(len(values)))
            new_rows = new_codes[first_rare:] - first_rare
            old_rows = np.arange(len(new_rows)) % self.max_effect_rows
            kept = (new_rows >= 0) & (old_rows < len(old.effects))
            effects[new_rows[kept], column] = old.effects[old_rows[kept], column]
        return effects
