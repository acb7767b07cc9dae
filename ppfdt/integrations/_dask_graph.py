"""Take the making of each partition out of Dask's graph, so that the task which uses it does it.

Left to the scheduler, a partition is loaded by whichever worker is idle, and must then travel.
"""

import itertools
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import dask.core
import distributed
from dask._task_spec import convert_legacy_graph
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import ensure_dict

Key = Any
Graph = dict[Key, Any]


@dataclass(frozen=True, repr=False)
class Recipe:
    """The tasks that only one partition needs."""

    key: Key
    tasks: Graph
    inputs: tuple[Key, ...]  # results that are on the workers, or that the scheduler must make

    def cook(self, inputs: list[Any]) -> Any:
        ready = {key: DataNode(key, value) for key, value in zip(self.inputs, inputs, strict=True)}
        return dask.core.get(self.tasks | ready, self.key)


class Plan:
    """Tasks that each keep to one worker while it lives, beside those left for the scheduler."""

    def __init__(self, left: Graph) -> None:
        self.left = left
        self.tasks: dict[str | None, Graph] = {}

    def task(self, worker: str | None, name: str, action: Any, *arguments: Any) -> TaskRef:
        key = f"{name}-{uuid.uuid4().hex}"
        self.tasks.setdefault(worker, {})[key] = Task(key, action, *arguments)
        return TaskRef(key)

    def compute(self, results: list[TaskRef]) -> list[Any]:
        layers = {"left": MaterializedLayer(self.left)}
        for worker, tasks in self.tasks.items():
            wish = {"workers": [worker], "allow_other_workers": True} if worker else None
            layers[f"on {worker}"] = MaterializedLayer(tasks, annotations=wish)
        graph = HighLevelGraph(layers, {name: set() for name in layers})
        return list(get_scheduler(cls=Delayed)(graph, [result.key for result in results]))


def reached(graph: Graph, keys: Iterable[Key], enter: Callable[[Key], bool]) -> list[Key]:
    """List the keys and what they depend on, as far as `enter` allows."""
    found, waiting = dict.fromkeys(keys), list(keys)
    while waiting:
        if (key := waiting.pop()) in graph and enter(key):
            new = [own for own in graph[key].dependencies if own not in found]
            found.update(dict.fromkeys(new))
            waiting += new
    return list(found)


def take_apart(parts: list[Delayed]) -> tuple[list[Recipe], Graph]:
    """Give each partition's recipe, and the tasks that are left for the scheduler."""
    graph = convert_legacy_graph(ensure_dict(HighLevelGraph.merge(*(p.dask for p in parts))))
    users: Counter[Key] = Counter()
    for part in parts:  # all that lies below a key with two users has two already
        users.update(reached(graph, [part.key], lambda key: users[key] < 2))
    # A peer-to-peer shuffle delivers each result to a worker that the scheduler has chosen.
    barriers = {key for key, task in graph.items() if type(task).__name__ == "P2PBarrierTask"}

    def is_private(key: Key) -> bool:
        return key in graph and users[key] == 1 and barriers.isdisjoint(graph[key].dependencies)

    recipes = []
    for part in parts:
        keys = reached(graph, [part.key], is_private)
        tasks = {key: graph[key] for key in keys if is_private(key)}
        recipes.append(Recipe(part.key, tasks, tuple(key for key in keys if key not in tasks)))
    inputs = [key for recipe in recipes for key in recipe.inputs]
    return recipes, {key: graph[key] for key in reached(graph, inputs, bool) if key in graph}


def deal(recipes: list[Recipe], left: Graph, count: int) -> list[tuple[str | None, list[Recipe]]]:
    """Share partitions among at most so many lanes, and name each lane's worker.

    A partition that is on a worker goes to that worker's lanes. The others are dealt in turn.
    """
    seats: list[str | None] = [None] * count
    homes: list[tuple[str, ...]] = [()] * len(recipes)
    try:
        client = distributed.get_client()
    except ValueError:  # there is no client
        pass
    else:
        threads, homes = client.nthreads(), find_homes(client, recipes, left)
        used = set(itertools.chain(*homes))
        # One thread of each worker comes first, and workers with rows before those without.
        order = sorted((n, w not in used, w) for w, total in threads.items() for n in range(total))
        seats = [order[lane % len(order)][2] for lane in range(count)] if order else seats
    turns: dict[tuple[str, ...], Iterator[int]] = {}
    for home in set(homes):
        near = [lane for lane, worker in enumerate(seats) if worker in home]
        turns[home] = itertools.cycle(near or range(count))
    shares: list[list[Recipe]] = [[] for _ in seats]
    for recipe, home in zip(recipes, homes, strict=True):
        shares[next(turns[home])].append(recipe)
    return [(worker, own) for worker, own in zip(seats, shares, strict=True) if own]


def find_homes(client: Any, recipes: list[Recipe], left: Graph) -> list[tuple[str, ...]]:
    """Give the workers that hold the largest result which each partition has to itself."""
    users = Counter(key for recipe in recipes for key in recipe.inputs if key not in left)
    if not (keys := [key for key, count in users.items() if count == 1]):
        return [()] * len(recipes)
    futures: list[Any] = [distributed.Future(key, client) for key in keys]
    distributed.wait(futures)
    sizes, holders = client.nbytes(keys, summary=False), client.who_has(futures)
    held = [[key for key in recipe.inputs if key in holders] for recipe in recipes]
    return [tuple(sorted(holders[max(own, key=sizes.get)])) if own else () for own in held]
