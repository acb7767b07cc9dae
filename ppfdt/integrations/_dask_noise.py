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
from ppfdt.noise._counter import RowCounter
from ppfdt.noise._gate import Gate
from ppfdt.noise._keystream import KEY_BYTES
from ppfdt.noise._labels import as_column
from ppfdt.noise._owner_table import match_list
from ppfdt.noise._runs import Runs, refuse_sorted


class PartitionPerturber:
    """One call's noise and secret. Dask names and prints it by a token unrelated to either."""

    def __init__(self, noise: Noise, categorical_features: Any, announced: set[str]) -> None:
        self.noise = copy.copy(noise)
        self.categorical_features = copy.copy(categorical_features)
        self.announced = set(announced)
        self.token = uuid.uuid4().hex
        self._secret = os.urandom(KEY_BYTES)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __repr__(self) -> str:
        return f"<PartitionPerturber {self.token}>"

    def perturb(self, rows: Any, partition: int) -> Any:
        """Add noise under a key from the secret and the partition's number.

        The noise mixes in the rows themselves, so other rows never get the same noise.
        """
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
        pairs = zip(counters[::2], counters[1::2], strict=False)
        unpaired = counters[-1:] if len(counters) % 2 else []
        counters = [delayed(RowCounter.merge)(*pair) for pair in pairs] + unpaired
    counts = counters[0].compute().release(None)
    noise._bind(len(counts._plan.bins))
    return counts


def count_partition(
    noise: CountDPNoise, part: Any, columns: list[Any] | None, categorical_features: Any
) -> RowCounter:
    """Count one partition. `columns` sets a frame's order, in which its files may differ."""
    X, y = part
    counter = RowCounter(copy.copy(noise))
    counter.add(X if columns is None else X[columns], y, categorical_features)
    return counter


def perturb_array(noise: Noise, X: da.Array, categorical_features: Any) -> da.Array:
    blank = np.empty((0, X.shape[1]), X.dtype)
    meta = noise.perturb(blank, categorical_features=categorical_features)
    perturber = PartitionPerturber(noise, categorical_features, noise._announced)
    return X.map_blocks(perturb_block, perturber, meta=meta)


def perturb_block(
    rows: np.ndarray, perturber: PartitionPerturber, block_id: tuple[int, int]
) -> np.ndarray:
    return perturber.perturb(rows, block_id[0])


def perturb_labels(noise: Noise, y: da.Array) -> da.Array:
    meta = noise.perturb_labels(np.empty(0, y.dtype))
    refuse_sorted_partitions(noise, y)
    return y.map_blocks(perturb_label_block, PartitionPerturber(noise, None, set()), meta=meta)


def refuse_sorted_partitions(noise: Noise, y: da.Array | dd.Series) -> None:
    """Read all the labels now. Each partition of a sorted table may hold just one class."""
    tasks = (delayed(runs_of)(part, noise.classes) for part in y.to_delayed())
    by_position, by_index = zip(*dask.compute(*tasks), strict=True)
    remedy = "sort by a column of random numbers, and call reset_index(drop=True)"
    refuse_sorted(reduce(Runs.plus, by_position), reduce(Runs.plus, by_index), remedy=remedy)


def runs_of(y: Any, classes: tuple) -> tuple[Runs, Runs]:
    """Count the runs of equal labels in a partition: in its order, and in that of its index."""
    codes = match_list(as_column(y), classes).codes
    return Runs.of(codes, len(classes)), Runs.along_index(y, codes, len(classes))


def perturb_label_block(
    y: np.ndarray, perturber: PartitionPerturber, block_id: tuple[int]
) -> np.ndarray:
    return perturber.perturb_labels(y, block_id[0])


def perturb_frame(
    noise: Noise, X: dd.DataFrame, keep: list[Any], label: Any, categorical_features: Any
) -> dd.DataFrame:
    """Give a lazy noisy frame. `keep` lists the non-features, of which only `label` changes."""
    dtypes = changed_dtypes(noise, make_meta(X).drop(columns=keep), categorical_features)
    if label is not None:
        dtypes[label] = noise.perturb_labels(make_meta(X)[label]).dtype
        refuse_sorted_partitions(noise, X[label])
    perturber = PartitionPerturber(noise, categorical_features, noise._announced)

    # Dask's optimiser regroups files, and renumbers partitions, to suit what is asked of a frame.
    # Either would give a row a second noisy copy. It cannot see into delayed partitions.
    X = X.optimize()
    parts = [
        delayed(perturb_partition)(rows, number, perturber, keep, label, dtypes)
        for number, rows in enumerate(X.to_delayed(optimize_graph=False))
    ]
    divisions = X.divisions if X.known_divisions else None
    meta = make_meta(X).astype(dtypes)
    meta.attrs = {}  # they describe the original rows
    with dask.config.set({"dataframe.convert-string": False}):  # or every object would be text
        return dd.from_delayed(parts, meta, divisions, "perturb", verify_meta=False)


def changed_dtypes(noise: Noise, blank: pd.DataFrame, categorical_features: Any) -> dict[Any, Any]:
    """Give the new type of each column whose type the noise changes, from a frame of no rows."""
    # With no rows to look at, objects are taken for text unless the noise has a width for them.
    widths = noise.variance if noise._row_epsilon is None else noise.bounds
    objects = [name for name in blank if blank[name].dtype == np.dtype("O")]
    numbers = {name for name in objects if isinstance(widths, dict) and widths.get(str(name))}
    blank = blank.astype({name: float if name in numbers else "string" for name in objects})
    noisy = noise.perturb(blank, categorical_features=categorical_features)
    return {
        name: dtype
        for name, dtype in noisy.dtypes.items()
        if dtype != blank[name].dtype or name in numbers
    }


def perturb_partition(
    rows: pd.DataFrame,
    number: int,
    perturber: PartitionPerturber,
    keep: list[Any],
    label: Any,
    dtypes: dict[Any, Any],
) -> pd.DataFrame:
    """Perturb the rows in the order of their hashes, and give them back in their first order.

    A shuffle that runs again may give the same rows in another order, and they need the same noise.
    """
    features = rows.drop(columns=keep)
    tie_breakers = [rows[name].astype(str) for name in keep]  # as text, any type can be hashed
    hashes = [hash_pandas_object(values, index=False) for values in (*tie_breakers, features)]
    order = np.lexsort(hashes)
    inverse = np.argsort(order)
    result = perturber.perturb(features.take(order), number).take(inverse)
    for name in keep:
        if label is None:
            perturber.gate().refuse_true_labels(name, rows[name])
        result[name] = rows[name].array
    if label is not None:
        result[label] = perturber.perturb_labels(rows[label].take(order), number).array[inverse]
    return result[rows.columns].astype(dtypes)
