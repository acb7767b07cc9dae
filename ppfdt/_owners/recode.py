"""Give streams that met their categories in different orders the same codes."""

from typing import NamedTuple, Self

import numpy as np

from ppfdt._input.rare import MAX_CATEGORIES
from ppfdt._input.schema import Schema
from ppfdt._tree.predictor import TreeArrays, TreePredictor

Recoding = dict[int, np.ndarray]  # for some columns, the new code of each old one


def united(first: Schema, second: Schema) -> tuple[Schema, Recoding]:
    """Append the categories that only `second` has. Give its new codes too."""
    if (first.keys, first.n_features) != (second.keys, second.n_features):
        raise ValueError("The partitions do not all have the same columns, in the same order.")
    if mixed := first.categories.keys() ^ second.categories.keys():
        raise ValueError(
            f"Some partitions hold categories in {first.column_label(min(mixed))}, and others "
            "numbers or nothing. Give it one type, or list it in categorical_features."
        )
    differing = {j: own for j, own in second.categories.items() if own != first.categories[j]}
    if not (longest := max(map(len, differing.values()), default=0)):
        return first, {}
    table = np.full((longest, first.n_features), None)  # so that the schema's own rules decide
    for j, values in differing.items():
        table[: len(values), j] = values
    schema, codes = first.extend(table)
    return schema, {j: codes[: len(own), j].astype(np.int32) for j, own in differing.items()}


class LooseTree(NamedTuple):
    """A finished tree as arrays alone, which can be pickled."""

    arrays: list[np.ndarray]  # as in TreeArrays
    clock: int
    most_places: int

    @classmethod
    def of(cls, tree: TreePredictor) -> Self:
        return cls([array.copy() for array in tree.arrays()], tree.clock, tree.most_places)

    def built(self, schema: Schema, linear: bool, codes: Recoding) -> TreePredictor:
        """Give the tree for a schema in which its categories have these codes.

        Splits stay exact. A leaf's model has a weight for each of a column's first codes and one
        for all the rest, so a category that moves from the first to the rest loses its own.
        """
        old = TreeArrays(*self.arrays)
        tree = TreePredictor(np.array(schema.categorical), len(old.bias), linear)
        tree.bind({name: getattr(old, name).copy() for name in tree.node_arrays()})
        tree.n_nodes, tree.clock = len(old.nodes), self.clock
        new, size = tree.arrays(), old.members.shape[1]
        new.limits[:], new.class_weights[:], new.bias[:] = old.limits, old.class_weights, old.bias
        for j, own in codes.items():
            splits = (old.nodes["categorical"] > 0) & (old.nodes["feature"] == j)
            new.members[splits] = np.append(own, -1)[old.members[splits]]
            if linear:
                start = len(old.limits) + size * sum(schema.categorical[:j])
                sources, kept = np.full(size, size - 1), np.flatnonzero(own[: size - 1] < size - 1)
                sources[own[kept]] = kept
                new.weights[..., start : start + size] = old.weights[..., start + sources]
        if len(old.effects):
            effects = self._effects(schema, codes)
            tree.bind_effects(effects, len(effects))
        tree.most_places = MAX_CATEGORIES
        return tree

    def _effects(self, schema: Schema, codes: Recoding) -> np.ndarray:
        """Give every rare category a place of its own."""
        old = TreeArrays(*self.arrays)
        first = old.members.shape[1] - 1  # the code that has the first place
        places = max(map(len, schema.categories.values())) - first
        new = np.zeros((places, *old.effects.shape[1:]), np.float32)
        for which, (j, values) in enumerate(sorted(schema.categories.items())):
            targets = codes.get(j, np.arange(len(values)))[first:] - first
            sources = np.arange(len(targets)) % self.most_places
            kept = (targets >= 0) & (sources < len(old.effects))
            new[targets[kept], which] = old.effects[sources[kept], which]
        return new
