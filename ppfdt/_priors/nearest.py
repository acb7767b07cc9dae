"""Bring a pool of components down in number, by joining those that are most alike."""

import itertools
from collections.abc import Callable
from typing import Any


def join_nearest(components: list[Any], most: int, loss: Callable[[Any], float]) -> list[Any]:
    """Add up, again and again, the two whose sum explains their rows least worse than they do.

    `loss` is minus the log likelihood of a component's own rows (Runnalls, 2007).
    """
    if len(components) <= most:
        return components
    left, losses = dict(enumerate(components)), list(map(loss, components))

    def cost(a: int, b: int) -> float:
        return loss(left[a] + left[b]) - losses[a] - losses[b]

    costs = {pair: cost(*pair) for pair in itertools.combinations(left, 2)}
    while len(left) > most:
        a, b = min(costs, key=costs.__getitem__)
        left[a] = left[a] + left.pop(b)
        losses[a] = loss(left[a])
        costs = {
            pair: cost(*pair) if a in pair else own for pair, own in costs.items() if b not in pair
        }
    return list(left.values())
