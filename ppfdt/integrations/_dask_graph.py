"""Take the making of each partition out of Dask's graph, so that the task which uses it does it.

Left to the scheduler, a partition is loaded by whichever worker is idle, and must then travel.
"""

import itertools
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import dask
import distributed
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, GraphNode, Task, TaskRef

Key = Any
Graph = dict[Key, Any]


@dataclass(frozen=True, repr=False)
class Subgraph:
    """The tasks that only one partition needs."""

    key: Key
    tasks: Graph
    inputs: tuple[Key, ...]  # results that are on the workers, or that the scheduler must make

    def compute(self, inputs: list[Any]) -> Any:
        ready = {key: DataNode(key, value) for key, value in zip(self.inputs, inputs, strict=True)}
        return dask.get(self.tasks | ready, self.key)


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
        layer_of = {key: name for name, layer in layers.items() for key in layer}
        wanted = [Delayed(result.key, graph, layer=layer_of[result.key]) for result in results]
        return list(dask.compute(*wanted, optimize_graph=False))


def reached(needs: Graph, keys: Iterable[Key], enter: Callable[[Key], bool]) -> list[Key]:
    """List the keys and what they depend on, as far as `enter` allows."""
    found, waiting = dict.fromkeys(keys), list(keys)
    while waiting:
        if (key := waiting.pop()) in needs and enter(key):
            new = [own for own in needs[key] if own not in found]
            found.update(dict.fromkeys(new))
            waiting += new
    return list(found)


def take_apart(parts: list[Delayed]) -> tuple[list[Subgraph], Graph]:
    """Give each partition's subgraph, and the tasks that are left for the scheduler."""
    whole = HighLevelGraph.merge(*(part.dask for part in parts))
    graph = whole.to_dict()
    needs = {
        key: graph[key].dependencies if isinstance(graph[key], GraphNode) else own
        for key, own in whole.get_all_dependencies().items()
        if not isinstance(graph[key], distributed.Future) or graph[key].key != key
    }
    users: Counter[Key] = Counter()
    for part in parts:  # all that lies below a key with two users has two already
        users.update(reached(needs, [part.key], lambda key: users[key] < 2))
    # What several partitions wait for may be a shuffle's barrier. The tasks that follow one must
    # run where the scheduler has chosen to deliver their rows.
    barriers = {key for key, own in needs.items() if own and users[key] > 1}

    def is_private(key: Key) -> bool:
        return key in needs and users[key] == 1 and barriers.isdisjoint(needs[key])

    subgraphs = []
    for part in parts:
        keys = reached(needs, [part.key], is_private)
        tasks = {key: graph[key] for key in keys if is_private(key)}
        subgraphs.append(Subgraph(part.key, tasks, tuple(key for key in keys if key not in tasks)))
    inputs = [key for subgraph in subgraphs for key in subgraph.inputs]
    return subgraphs, {key: graph[key] for key in reached(needs, inputs, bool) if key in needs}


def deal(
    subgraphs: list[Subgraph], left: Graph, count: int
) -> list[tuple[str | None, list[Subgraph]]]:
    """Share partitions among at most so many lanes, and name each lane's worker.

    A partition that is on a worker goes to that worker's lanes. The others are dealt in turn.
    """
    seats: list[str | None] = [None] * count
    homes: list[tuple[str, ...]] = [()] * len(subgraphs)
    try:
        client = distributed.get_client()
    except ValueError:  # there is no client
        pass
    else:
        threads, homes = client.nthreads(), find_homes(client, subgraphs, left)
        used = set(itertools.chain(*homes))
        # One thread of each worker comes first, and workers with rows before those without.
        order = sorted((n, w not in used, w) for w, total in threads.items() for n in range(total))
        seats = [order[lane % len(order)][2] for lane in range(count)] if order else seats
    turns: dict[tuple[str, ...], Iterator[int]] = {}
    for home in set(homes):
        near = [lane for lane, worker in enumerate(seats) if worker in home]
        turns[home] = itertools.cycle(near or range(count))
    shares: list[list[Subgraph]] = [[] for _ in seats]
    for subgraph, home in zip(subgraphs, homes, strict=True):
        shares[next(turns[home])].append(subgraph)
    return [(worker, own) for worker, own in zip(seats, shares, strict=True) if own]


def find_homes(client: Any, subgraphs: list[Subgraph], left: Graph) -> list[tuple[str, ...]]:
    """Give the workers that hold the largest result which each partition has to itself."""
    users = Counter(key for subgraph in subgraphs for key in subgraph.inputs if key not in left)
    if not (keys := [key for key, count in users.items() if count == 1]):
        return [()] * len(subgraphs)
    futures: list[Any] = [distributed.Future(key, client) for key in keys]
    distributed.wait(futures)
    sizes, holders = client.nbytes(keys, summary=False), client.who_has(futures)
    held = [[key for key in subgraph.inputs if key in holders] for subgraph in subgraphs]
    return [tuple(sorted(holders[max(own, key=sizes.get)])) if own else () for own in held]
