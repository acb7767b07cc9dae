"""Add noise to partitions, so that running a task again releases nothing new."""

import copy
import hmac
import os
import uuid
from functools import reduce
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed, delayed
from pandas.util import hash_pandas_object

from ppfdt.noise import CountDPNoise, Noise, NoisyCounts
from ppfdt.noise._batch import match_list
from ppfdt.noise._counter import RowCounter
from ppfdt.noise._gate import Gate
from ppfdt.noise._keystream import KEY_BYTES
from ppfdt.noise._labels import as_column
from ppfdt.noise._runs import Runs, refuse_sorted


class PartitionPerturber:
    """One call's noise and secret. Dask names and prints it by a token unrelated to either."""

    def __init__(self, noise: Noise, categorical_features: Any, announced: set[str]) -> None:
        self.noise, self.categorical_features = copy.copy(noise), copy.copy(categorical_features)
        self.announced = set(announced)
        self.token, self._secret = uuid.uuid4().hex, os.urandom(KEY_BYTES)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __repr__(self) -> str:
        return f"<PartitionPerturber {self.token}>"

    def perturb(self, rows: Any, partition: int) -> Any:
        """Key the noise from the secret and the partition's number. The noise adds the content."""
        self.noise._announced |= self.announced  # the caller has had these warnings
        return self.gate().rows(rows, self._key(partition), self.categorical_features)

    def perturb_labels(self, y: Any, partition: int) -> Any:
        """Do likewise for labels. The noise keeps their bits apart from the features'."""
        return self.gate().labels(y, self._key(partition))

    def gate(self) -> Gate:
        return Gate(self.noise, checks_order=False)  # no one partition shows the order

    def _key(self, partition: int) -> bytes:
        return hmac.digest(self._secret, b"partition %d" % partition, "sha256")


def perturb_counts(
    noise: CountDPNoise, parts: list[Delayed], columns: list[Any] | None, categorical_features: Any
) -> NoisyCounts:
    """Add the partitions' counters two at a time, so that few are in memory together."""
    counters = [
        delayed(count_partition)(noise, part, columns, categorical_features) for part in parts
    ]
    while len(counters) > 1:
        halves = zip(counters[::2], counters[1::2], strict=False)
        odd_one = counters[len(counters) // 2 * 2 :]
        counters = [delayed(RowCounter.merge)(*pair) for pair in halves] + odd_one
    counts = counters[0].compute().release(None)
    noise._bind(len(counts._plan.bins))
    return counts


def count_partition(
    noise: CountDPNoise, part: Any, columns: list[Any] | None, categorical_features: Any
) -> RowCounter:
    """A frame's partitions may have its `columns` in orders of their own, as their files do."""
    X, y = part
    counter = RowCounter(copy.copy(noise))
    counter.add(X if columns is None else X[columns], y, categorical_features)
    return counter


def perturb_array(noise: Noise, X: da.Array, categorical_features: Any) -> da.Array:
    blank = np.empty((0, X.shape[1]), X.dtype)
    meta = noise.perturb(blank, categorical_features=categorical_features)
    release = PartitionPerturber(noise, categorical_features, noise._announced)
    return X.map_blocks(perturb_block, release, meta=meta)


def perturb_block(
    rows: np.ndarray, release: PartitionPerturber, block_id: tuple[int, int]
) -> np.ndarray:
    return release.perturb(rows, block_id[0])


def perturb_labels(noise: Noise, y: da.Array) -> da.Array:
    meta = noise.perturb_labels(np.empty(0, y.dtype))
    refuse_sorted_partitions(noise, y)
    return y.map_blocks(perturb_label_block, PartitionPerturber(noise, None, set()), meta=meta)


def refuse_sorted_partitions(noise: Noise, y: da.Array | dd.Series) -> None:
    """Read all the labels now. Each partition of a sorted table may hold just one class."""
    tasks = (delayed(runs_of)(part, noise.classes) for part in y.to_delayed())
    by_place, by_index = zip(*dask.compute(*tasks), strict=True)
    remedy = "sort by a column of random numbers, and call reset_index(drop=True)"
    refuse_sorted(reduce(Runs.plus, by_place), reduce(Runs.plus, by_index), remedy=remedy)


def runs_of(y: Any, classes: tuple) -> tuple[Runs, Runs]:
    codes = match_list(as_column(y), classes).codes
    return Runs.of(codes, len(classes)), Runs.along_index(y, codes, len(classes))


def perturb_label_block(
    y: np.ndarray, release: PartitionPerturber, block_id: tuple[int]
) -> np.ndarray:
    return release.perturb_labels(y, block_id[0])


def perturb_frame(
    noise: Noise, X: dd.DataFrame, keep: list[Any], label: Any, categorical_features: Any
) -> dd.DataFrame:
    """`keep` lists what is not a feature. Of those columns only `label`, if given, changes."""
    blank = make_meta(X).drop(columns=keep)
    # With no rows to look at, objects are taken for text unless the noise has a width for them.
    widths = noise.variance if noise._record_epsilon is None else noise.bounds
    objects = [name for name in blank if blank[name].dtype == np.dtype("O")]
    numbers = {name for name in objects if isinstance(widths, dict) and widths.get(str(name))}
    blank = blank.astype({name: float if name in numbers else "string" for name in objects})
    noisy = noise.perturb(blank, categorical_features=categorical_features).dtypes
    types = {
        name: dtype
        for name, dtype in noisy.items()
        if dtype != blank[name].dtype or name in numbers
    }
    if label is not None:
        types[label] = noise.perturb_labels(make_meta(X)[label]).dtype
        refuse_sorted_partitions(noise, X[label])
    release = PartitionPerturber(noise, categorical_features, noise._announced)

    # Dask's optimiser regroups files, and renumbers partitions, to suit what is asked of a frame.
    # Either would give a row a second noisy copy. It cannot see into delayed partitions.
    X = X.optimize()
    parts = [
        delayed(perturb_partition)(rows, number, release, keep, label, types)
        for number, rows in enumerate(X.to_delayed(optimize_graph=False))
    ]
    divisions = X.divisions if X.known_divisions else None
    meta = make_meta(X).astype(types)
    meta.attrs = {}  # they describe the original rows
    with dask.config.set({"dataframe.convert-string": False}):  # or every object would be text
        return dd.from_delayed(parts, meta, divisions, "perturb", verify_meta=False)


def perturb_partition(
    rows: pd.DataFrame,
    number: int,
    release: PartitionPerturber,
    keep: list[Any],
    label: Any,
    types: dict[Any, Any],
) -> pd.DataFrame:
    # A shuffle that runs again may give the same rows in another order.
    features = rows.drop(columns=keep)
    ties = [rows[name].astype(str) for name in keep]  # of any type
    order = np.lexsort([hash_pandas_object(each, index=False) for each in (*ties, features)])
    back = np.argsort(order)
    result = release.perturb(features.take(order), number).take(back)
    for name in keep:
        if label is None:
            release.gate().refuse_true_labels(name, rows[name])
        result[name] = rows[name].array
    if label is not None:
        result[label] = release.perturb_labels(rows[label].take(order), number).array[back]
    return result[rows.columns].astype(types)
