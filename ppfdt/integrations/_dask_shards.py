"""Train in lanes that each take their own partitions, and add up what they have learnt."""

import copy
import functools
import operator
from dataclasses import dataclass, replace
from typing import Any, Self

from dask.delayed import Delayed
from dask.task_spec import List, TaskRef

from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import MAX_TREES, infer_schema
from ppfdt._output.display import warn_caller
from ppfdt._owners.profile import Profile, what_differs
from ppfdt._owners.recode import united
from ppfdt._owners.summary import StreamSums, summarise, summed_learner
from ppfdt.integrations._dask_graph import PinnedGraph, Subgraph, assign_to_lanes, split_graph
from ppfdt.integrations._dask_lanes import Partition, Portable

# Each task copies its learner, since Dask may run it again, and has all its inputs in memory.
PARTITIONS_PER_TASK = 8


@dataclass(frozen=True)
class Shard(Portable):
    """One lane's model of its own rows."""

    given: dict[str, Any]  # the estimator's parameters
    labels: Labels
    seed: int
    threads: int
    n_trees: int
    learner: Learner | None = None
    profile: Profile | None = None  # of its rows, to notice if the lanes' rows are unlike

    def infer_schema(self, partition: Partition) -> Schema | None:
        """Describe a partition's columns, or give None if it has no rows."""
        X, _ = partition
        if not len(X):
            return None
        return infer_schema(X, self.given["noise"], self.given["categorical_features"])

    def learnt(self, partition: Partition, schema: Schema | None) -> Self:
        """Learn one more partition. This changes a learner that is there already."""
        X, y = partition
        if not len(X):
            return self
        learner = self.learner
        if not learner:
            schema = schema or self.infer_schema(partition)
            assert schema
            learner = Learner.create(copy.deepcopy(self.given), schema, self.labels, self.seed)
            learner = learner.part(tuple(range(self.n_trees)))
        schema, rows = learner.schema.extend(X)
        codes = self.labels.encode(y, len(rows))
        learner.check(schema, self.labels, rows, codes)
        learner.learn_encoded(schema, rows, codes, self.threads)
        profile = Profile.of(rows, codes, len(self.labels.classes))
        if self.profile:
            profile = Profile.total([self.profile, profile])
        return replace(self, learner=learner, profile=profile)


def unite_schemas(schemas: list[Schema | None]) -> Schema | None:
    """Number the categories of every lane's first partition, for all the lanes to start from."""
    present = [schema for schema in schemas if schema]
    return functools.reduce(lambda a, b: united(a, b)[0], present) if present else None


def learn_partitions(
    shard: Shard, schema: Schema | None, subgraphs: list[Subgraph], inputs: list[Any], is_last: bool
) -> Any:
    """Give a copy of a shard that has learnt these partitions.

    A lane's last task gives ``(statistics, (trees, profile))`` instead, or two Nones for no rows.
    """
    shard = replace(shard, learner=shard.learner and shard.learner.copy())
    for subgraph, values in zip(subgraphs, inputs, strict=True):
        shard = shard.learnt(subgraph.compute(values), schema)
    if not is_last:
        return shard
    if not (shard.learner and shard.profile):
        return None, None
    sums, stream_trees = summarise(shard.learner, shard.profile.class_rows, shard.threads)
    return sums, (stream_trees, shard.profile)


def add_sums(first: StreamSums | None, second: StreamSums | None, key: int) -> StreamSums | None:
    return first.plus(second, key) if first and second else first or second


def add_lane(
    graph: PinnedGraph, worker: str | None, shard: Shard, schema: TaskRef, subgraphs: list[Subgraph]
) -> TaskRef:
    """Add the chain of tasks that takes a shard through its partitions, and give the last."""
    state: Any = shard
    for start in range(0, len(subgraphs), PARTITIONS_PER_TASK):
        batch = subgraphs[start : start + PARTITIONS_PER_TASK]
        inputs = List(*map(inputs_of, batch))
        is_last = batch[-1] is subgraphs[-1]
        state = graph.add(worker, "learn", learn_partitions, state, schema, batch, inputs, is_last)
    return state


def add_total(
    graph: PinnedGraph, workers: list[str | None], sums: list[TaskRef], seed: int
) -> TaskRef:
    """Add the tasks that sum the lanes' statistics in pairs, and give the one with the total."""
    sums = list(sums)
    step = 1
    while step < len(sums):
        for lane in range(0, len(sums) - step, 2 * step):
            pair = sums[lane], sums[lane + step]
            sums[lane] = graph.add(workers[lane], "add", add_sums, *pair, seed + lane)
        step *= 2
    return sums[0]


def fit_shards(
    partitions: list[Delayed],
    given: dict[str, Any],
    labels: Labels,
    seed: int,
    threads: int,
    n_lanes: int,
) -> Learner:
    """Give a model for scoring only, from at most `n_lanes` lanes."""
    subgraphs, unpinned = split_graph(partitions)
    lanes = assign_to_lanes(subgraphs, unpinned, min(n_lanes, MAX_TREES))
    workers = [worker for worker, _ in lanes]
    graph = PinnedGraph(unpinned)
    n_trees = min(given.get("n_estimators", 1), MAX_TREES // len(lanes))
    shards = [Shard(given, labels, seed + lane, threads, n_trees) for lane in range(len(lanes))]

    schemas = []
    for shard, (worker, share) in zip(shards, lanes, strict=True):
        first = graph.add(worker, "read", share[0].compute, inputs_of(share[0]))
        schemas.append(graph.add(worker, "columns", shard.infer_schema, first))
        share[0] = Subgraph(first.key, {}, (first.key,))  # so that it is not read a second time
    schema = graph.add(workers[0], "unite", unite_schemas, List(*schemas))

    sums = []
    trees = []
    for shard, (worker, share) in zip(shards, lanes, strict=True):
        result = add_lane(graph, worker, shard, schema, share)
        # Only the statistics go from worker to worker. The trees go straight to the client.
        sums.append(graph.add(worker, "statistics", operator.getitem, result, 0))
        trees.append(graph.add(worker, "trees", operator.getitem, result, 1))

    total, *results = graph.compute([add_total(graph, workers, sums, seed), *trees])
    if not total:
        raise ValueError("X has no rows.")
    groves, profiles = zip(*filter(None, results), strict=True)
    has_trees = any(stream_trees.trees for stream_trees in groves)
    what = what_differs(profiles, total.schema) if has_trees else None
    if what:
        warn_caller(
            f"The lanes' rows differ in {what}, as if the table were sorted. Each tree has seen "
            "only its own lane's rows, so the model may be poor. Shuffle the rows first."
        )
    return summed_learner(given, labels, seed, total, groves, threads)


def inputs_of(subgraph: Subgraph) -> List:
    return List(*map(TaskRef, subgraph.inputs))
