"""Mixture reduction: merge the most similar components until few enough are left."""

import itertools
from collections.abc import Callable
from typing import Any


def join_nearest(components: list[Any], most: int, loss: Callable[[Any], float]) -> list[Any]:
    """Greedily merge the pair that loses the least likelihood, until `most` components are left.

    Components are sufficient statistics, which `+` merges. `loss` is minus the log likelihood of
    a component's own rows (Runnalls, 2007).
    """
    if len(components) <= most:
        return components
    remaining = dict(enumerate(components))
    losses = [loss(component) for component in components]

    def cost(a: int, b: int) -> float:
        return loss(remaining[a] + remaining[b]) - losses[a] - losses[b]

    costs = {pair: cost(*pair) for pair in itertools.combinations(remaining, 2)}
    while len(remaining) > most:
        kept, removed = min(costs, key=costs.__getitem__)
        remaining[kept] = remaining[kept] + remaining.pop(removed)
        losses[kept] = loss(remaining[kept])
        for pair in list(costs):
            if removed in pair:
                del costs[pair]
            elif kept in pair:
                costs[pair] = cost(*pair)
    return list(remaining.values())
