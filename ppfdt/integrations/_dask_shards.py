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
from ppfdt.integrations._dask_graph import Plan, Subgraph, deal, take_apart
from ppfdt.integrations._dask_lanes import Part, Portable

# Each task copies its learner, since Dask may run it again, and has all its inputs in memory.
PARTITIONS_PER_TASK = 8


@dataclass(frozen=True)
class Shard(Portable):
    """One lane's model of its own rows."""

    given: dict[str, Any]  # the estimator's parameters
    labels: Labels
    seed: int
    threads: int
    trees: int
    learner: Learner | None = None
    profile: Profile | None = None

    def columns(self, part: Part) -> Schema | None:
        given, X = self.given, part[0]
        return infer_schema(X, given["noise"], given["categorical_features"]) if len(X) else None

    def learnt(self, part: Part, schema: Schema | None) -> Self:
        """Learn one more partition. This changes a learner that is there already."""
        X, y = part
        if not len(X):
            return self
        if not (learner := self.learner):
            schema = schema or self.columns(part)
            assert schema
            learner = Learner.create(copy.deepcopy(self.given), schema, self.labels, self.seed)
            learner = learner.part(tuple(range(self.trees)))
        schema, rows = learner.schema.extend(X)
        codes = self.labels.encode(y, len(rows))
        learner.check(schema, self.labels, rows, codes)
        learner.learn_encoded(schema, rows, codes, self.threads)
        new = Profile.of(rows, codes, len(self.labels.classes))
        profile = Profile.total([self.profile, new]) if self.profile else new
        return replace(self, learner=learner, profile=profile)


def agree(schemas: list[Schema | None]) -> Schema | None:
    """Number the categories of every lane's first partition, for all the lanes to start from."""
    found = [schema for schema in schemas if schema]
    return functools.reduce(lambda a, b: united(a, b)[0], found) if found else None


def study(
    shard: Shard, schema: Schema | None, subgraphs: list[Subgraph], inputs: list[Any], is_last: bool
) -> Any:
    """Give a copy that has learnt these partitions or, in the end, its statistics and trees."""
    shard = replace(shard, learner=shard.learner and shard.learner.copy())
    for subgraph, own in zip(subgraphs, inputs, strict=True):
        shard = shard.learnt(subgraph.compute(own), schema)
    if not is_last:
        return shard
    if not (shard.learner and shard.profile):
        return None, None
    summary, grove = summarise(shard.learner, shard.profile.class_rows, shard.threads)
    return summary, (grove, shard.profile)


def add(first: StreamSums | None, second: StreamSums | None, key: int) -> StreamSums | None:
    return first.plus(second, key) if first and second else first or second


def fit_shards(
    parts: list[Delayed], given: dict[str, Any], labels: Labels, seed: int, threads: int, count: int
) -> Learner:
    """Give a model for scoring only, from at most `count` lanes."""
    subgraphs, left = take_apart(parts)
    lanes, plan = deal(subgraphs, left, min(count, MAX_TREES)), Plan(left)
    trees = min(given.get("n_estimators", 1), MAX_TREES // len(lanes))
    shards = [Shard(given, labels, seed + n, threads, trees) for n in range(len(lanes))]
    firsts, found = [], []
    for shard, (worker, own) in zip(shards, lanes, strict=True):
        firsts.append(plan.task(worker, "read", own[0].compute, inputs_of(own[0])))
        found.append(plan.task(worker, "columns", shard.columns, firsts[-1]))
    schema = plan.task(lanes[0][0], "agree", agree, List(*found))

    sums, grown = [], []
    for shard, first, (worker, own) in zip(shards, firsts, lanes, strict=True):
        state: Shard | TaskRef = shard
        own[0] = Subgraph(first.key, {}, (first.key,))
        for start in range(0, len(own), PARTITIONS_PER_TASK):
            some = own[start : start + PARTITIONS_PER_TASK]
            inputs, is_last = List(*map(inputs_of, some)), some[-1] is own[-1]
            state = plan.task(worker, "study", study, state, schema, some, inputs, is_last)
        # Only the statistics go from worker to worker. The trees go straight to the client.
        sums.append(plan.task(worker, "statistics", operator.getitem, state, 0))
        grown.append(plan.task(worker, "trees", operator.getitem, state, 1))
    for step in (2**level for level in range((len(lanes) - 1).bit_length())):
        for at in range(0, len(lanes) - step, 2 * step):
            sums[at] = plan.task(lanes[at][0], "add", add, sums[at], sums[at + step], seed + at)

    total, *results = plan.compute([sums[0], *grown])
    if not total:
        raise ValueError("X has no rows.")
    groves, profiles = zip(*filter(None, results), strict=True)
    if any(grove.trees for grove in groves) and (what := what_differs(profiles, total.schema)):
        warn_caller(
            f"The lanes' rows differ in {what}, as if the table were sorted. Each tree has seen "
            "only its own lane's rows, so the model may be poor. Shuffle the rows first."
        )
    return summed_learner(given, labels, seed, total, groves, threads)


def inputs_of(subgraph: Subgraph) -> List:
    return List(*map(TaskRef, subgraph.inputs))
