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
Location = tuple[str, ...]  # the workers that hold a partition's rows, if any does


@dataclass(frozen=True, repr=False)
class Subgraph:
    """The tasks that only one partition needs."""

    key: Key
    tasks: Graph
    inputs: tuple[Key, ...]  # results that are on the workers, or that the scheduler must make

    def compute(self, inputs: list[Any]) -> Any:
        """Make the partition in this thread, given the values of the `inputs`."""
        ready = {key: DataNode(key, value) for key, value in zip(self.inputs, inputs, strict=True)}
        return dask.get(self.tasks | ready, self.key)


class PinnedGraph:
    """A task graph in which each added task keeps to one worker, for as long as that lives.

    `unpinned` are the tasks that the scheduler places.
    """

    def __init__(self, unpinned: Graph) -> None:
        self.unpinned = unpinned
        self.by_worker: dict[str | None, Graph] = {}

    def add(self, worker: str | None, name: str, action: Any, *arguments: Any) -> TaskRef:
        """Add a task, and give a reference that later tasks can take as an argument."""
        key = f"{name}-{uuid.uuid4().hex}"
        self.by_worker.setdefault(worker, {})[key] = Task(key, action, *arguments)
        return TaskRef(key)

    def compute(self, results: list[TaskRef]) -> list[Any]:
        layers = {"unpinned": MaterializedLayer(self.unpinned)}
        for worker, tasks in self.by_worker.items():
            placement = {"workers": [worker], "allow_other_workers": True} if worker else None
            layers[f"on {worker}"] = MaterializedLayer(tasks, annotations=placement)
        graph = HighLevelGraph(layers, {name: set() for name in layers})
        layer_of = {key: name for name, layer in layers.items() for key in layer}
        wanted = [Delayed(result.key, graph, layer=layer_of[result.key]) for result in results]
        return list(dask.compute(*wanted, optimize_graph=False))


def reachable(
    dependencies: Graph, keys: Iterable[Key], expand: Callable[[Key], bool] = lambda key: True
) -> list[Key]:
    """List the keys and what they depend on, looking only below those that `expand` accepts."""
    visited = dict.fromkeys(keys)  # a set that keeps its order
    stack = list(keys)
    while stack:
        key = stack.pop()
        if key in dependencies and expand(key):
            new = [dependency for dependency in dependencies[key] if dependency not in visited]
            visited.update(dict.fromkeys(new))
            stack += new
    return list(visited)


def split_graph(partitions: list[Delayed]) -> tuple[list[Subgraph], Graph]:
    """Give each partition's subgraph, and the tasks that are left for the scheduler."""
    merged = HighLevelGraph.merge(*(partition.dask for partition in partitions))
    graph = merged.to_dict()
    dependencies = {}
    for key, listed in merged.get_all_dependencies().items():
        node = graph[key]
        is_on_a_worker = isinstance(node, distributed.Future) and node.key == key
        if not is_on_a_worker:
            dependencies[key] = node.dependencies if isinstance(node, GraphNode) else listed
    n_users: Counter[Key] = Counter()  # partitions that need each key, counted up to two at least
    for partition in partitions:  # all that lies below a key with two users has two already
        n_users.update(reachable(dependencies, [partition.key], lambda key: n_users[key] < 2))
    # What several partitions wait for may be a shuffle's barrier. The tasks that follow one must
    # run where the scheduler has chosen to deliver their rows.
    barriers = {key for key in dependencies if dependencies[key] and n_users[key] > 1}

    def is_private(key: Key) -> bool:
        return key in dependencies and n_users[key] == 1 and barriers.isdisjoint(dependencies[key])

    subgraphs = []
    for partition in partitions:
        keys = reachable(dependencies, [partition.key], is_private)
        tasks = {key: graph[key] for key in keys if is_private(key)}
        inputs = tuple(key for key in keys if key not in tasks)
        subgraphs.append(Subgraph(partition.key, tasks, inputs))
    all_inputs = [key for subgraph in subgraphs for key in subgraph.inputs]
    needed = reachable(dependencies, all_inputs)
    return subgraphs, {key: graph[key] for key in needed if key in dependencies}


def assign_to_lanes(
    subgraphs: list[Subgraph], unpinned: Graph, n_lanes: int
) -> list[tuple[str | None, list[Subgraph]]]:
    """Share partitions among at most so many lanes, and give each lane's worker and partitions.

    A partition that is on a worker goes to that worker's lanes. The others are dealt in turn.
    """
    workers: list[str | None] = [None] * n_lanes
    locations: list[Location] = [()] * len(subgraphs)
    try:
        client = distributed.get_client()
    except ValueError:  # there is no client
        pass
    else:
        threads = client.nthreads()
        locations = locate(client, subgraphs, unpinned)
        order = worker_order(threads, holders=set(itertools.chain(*locations)))
        if order:
            workers = [order[lane % len(order)] for lane in range(n_lanes)]
    next_lanes: dict[Location, Iterator[int]] = {}
    for location in set(locations):
        local_lanes = [lane for lane, worker in enumerate(workers) if worker in location]
        next_lanes[location] = itertools.cycle(local_lanes or range(n_lanes))
    by_lane: list[list[Subgraph]] = [[] for _ in workers]
    for subgraph, location in zip(subgraphs, locations, strict=True):
        by_lane[next(next_lanes[location])].append(subgraph)
    return [(worker, share) for worker, share in zip(workers, by_lane, strict=True) if share]


def worker_order(threads: dict[str, int], holders: set[str]) -> list[str]:
    """List the workers once per thread, round by round. In a round, `holders` come first."""
    ranked = [
        (thread, worker not in holders, worker)
        for worker, n_threads in threads.items()
        for thread in range(n_threads)
    ]
    return [worker for _, _, worker in sorted(ranked)]


def locate(client: Any, subgraphs: list[Subgraph], unpinned: Graph) -> list[Location]:
    """Give the workers that hold the largest result which each partition has to itself."""
    inputs = [key for subgraph in subgraphs for key in subgraph.inputs]
    n_users = Counter(key for key in inputs if key not in unpinned)
    keys = [key for key, count in n_users.items() if count == 1]
    if not keys:
        return [()] * len(subgraphs)
    futures: list[Any] = [distributed.Future(key, client) for key in keys]
    distributed.wait(futures)
    sizes = client.nbytes(keys, summary=False)
    holders = client.who_has(futures)
    locations = []
    for subgraph in subgraphs:
        held = [key for key in subgraph.inputs if key in holders]
        locations.append(tuple(sorted(holders[max(held, key=sizes.get)])) if held else ())
    return locations
