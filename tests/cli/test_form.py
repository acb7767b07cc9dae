"""Two tables that differ in one row leave in the same form, whichever way they go out."""

import csv
import io
import json
import math
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ppfdt import GaussianNoise, LocalDPNoise, SampledDPNoise
from ppfdt.integrations import dask as ppfdt_dask

pytestmark = pytest.mark.filterwarnings("ignore:Values of", "ignore:Labels that are")

BOUNDS = {"pay": (0, 100), "age": (18, 90)}
LISTS = {"job": ["vet", "cook"], "smokes": [False, True], "zone": [1, 2, 3]}
PUBLIC = {"categories": LISTS, "label_epsilon": 1.0, "classes": [0, 1]}
NOISES = {
    "sampled": SampledDPNoise(4.0, BOUNDS, **PUBLIC),
    "local": LocalDPNoise(4.0, BOUNDS, **PUBLIC),
    "additive": GaussianNoise(dict.fromkeys(BOUNDS, 9.0), category_epsilon=1.0, **PUBLIC),
}
COLUMNS = ["zone", "age", "job", "pay", "smokes", "y"]
ABSENT = object()
# Each of these changes the type that a reader infers for its column, or the keys of a dict.
ODD = {
    "age": [None, ABSENT, 40.5, 10**6],
    "pay": [None, ABSENT, 0.25, -3],
    "job": [None, ABSENT, "astronaut"],
    "smokes": [None, ABSENT],
    "zone": [None, ABSENT, 70_000],
    "y": [None, 7],
}


def neighbours(seed):
    """Give a table of dicts, and one in which a row is odd and has its keys in another order."""
    rng = np.random.default_rng(seed)
    n_rows = [1, 2, 12][seed % 3]
    rows = [
        {name: rng.integers(low, high).item() for name, (low, high) in BOUNDS.items()}
        | {name: rng.choice(values).item() for name, values in (LISTS | {"y": [0, 1]}).items()}
        for _ in range(n_rows)
    ]
    rows = [{name: row[name] for name in COLUMNS} for row in rows]
    odd = {
        name: ODD[name][rng.integers(len(ODD[name]))] for name in rng.permutation(COLUMNS).tolist()
    }
    other = list(rows)
    other[0 if seed % 2 else -1] = {name: cell for name, cell in odd.items() if cell is not ABSENT}
    return rows, other


def as_columns(rows):
    return {name: [row.get(name) for row in rows] for name in COLUMNS}


def frame(rows):
    table = pd.DataFrame(as_columns(rows))
    table.attrs = {"first": repr(rows)}
    return table


def arrow(rows):
    return pa.table(as_columns(rows), metadata={"first": repr(rows)})


def pandas_form(table):
    return list(table.dtypes.items()), table.attrs, table.index.tolist(), table.index.names


def keys_and_kinds(rows):
    """Which cells are missing is the noise's choice, so only the others' types are compared."""
    kinds = {"age": float, "pay": float, "job": str, "smokes": bool, "zone": int, "y": int}
    for name, cell in (item for row in rows for item in row.items()):
        assert cell is None or type(cell) is kinds[name] or math.isnan(cell)
    return [list(row) for row in rows]


def by_dicts(noise, rows):
    features = [{name: cell for name, cell in row.items() if name != "y"} for row in rows]
    labels = noise.perturb_labels([row["y"] for row in rows])
    return keys_and_kinds(noise.perturb(features)), list(map(type, labels))


def by_pandas(noise, rows):
    X = frame(rows)
    y = noise.perturb_labels(X.pop("y"))
    return pandas_form(noise.perturb(X)), pandas_form(y.to_frame())


def by_polars(noise, rows):
    X = pl.DataFrame(as_columns(rows), strict=False)
    return list(noise.perturb(X.drop("y")).schema.items()), noise.perturb_labels(X["y"]).dtype


def by_arrow(noise, rows):
    X = arrow(rows)
    schema = noise.perturb(X.drop_columns("y")).schema
    return schema.serialize(), noise.perturb_labels(X["y"]).type


def by_dask(noise, rows):
    with dask.config.set(
        {"dataframe.convert-string": False}
    ):  # or a column of missing values is text
        table = dd.from_pandas(frame(rows), npartitions=2)
    lazy = ppfdt_dask.perturb(noise, table, label="y")
    parts = [part.compute(scheduler="sync") for part in lazy.to_delayed()]
    return list(map(pandas_form, [lazy._meta, *parts]))


@pytest.mark.parametrize("way", [by_dicts, by_pandas, by_polars, by_arrow, by_dask])
@pytest.mark.parametrize("name", NOISES)
def test_from_python(name, way):
    for seed in range(6 if way is by_dask else 18):
        rows, other = neighbours(seed)
        assert way(NOISES[name], rows) == way(NOISES[name], other), seed


@pytest.mark.parametrize("kind", [list, np.array])
@pytest.mark.parametrize(
    "noise",
    [
        SampledDPNoise(4.0, (0, 100), categories={2: [1, 2, 3]}, label_epsilon=1, classes=[0, 1]),
        GaussianNoise(
            9.0, categories={2: [1, 2]}, category_epsilon=1, label_epsilon=1, classes=[0, 1]
        ),
    ],
    ids=type,
)
def test_from_arrays_and_lists(noise, kind):
    def form(rows):
        W = noise.perturb(
            kind([[row.get(name) for name in ("age", "pay", "zone")] for row in rows])
        )
        y = noise.perturb_labels(kind([row["y"] for row in rows]))
        return W.dtype, W.shape, W.strides, type(y), np.asarray(y).dtype

    for seed in range(18):
        rows, other = neighbours(seed)
        assert form(rows) == form(other), seed


@pytest.mark.parametrize("name", NOISES)
def test_from_the_command_line(name, ppfdt, follow):
    Path("noise.json").write_text(NOISES[name].to_json())
    line = "perturb --noise-file noise.json --label y --force -o"

    def stored(source):
        ppfdt(f"{line} out.parquet {source}")
        file = pq.ParquetFile("out.parquet")
        return file.schema_arrow.serialize(), file.metadata.metadata, file.num_row_groups

    def cells(text):
        header, *rows = csv.reader(io.StringIO(text))
        zones = {row[header.index("zone")] for row in rows}
        assert zones <= {"", "1", "2", "3"}
        return header, list(map(len, rows))

    def forms(rows):
        pq.write_table(arrow(rows), "in.parquet")
        Path("in.csv").write_text(text := frame(rows).to_csv(index=False))
        objects = follow(f"{line} -", "".join(json.dumps(row) + "\n" for row in rows)).out
        return [
            stored("in.parquet"),
            stored("in.csv"),
            cells(ppfdt(f"{line} - in.csv").out),
            cells(follow(f"{line} -", text).out),
            keys_and_kinds(list(map(json.loads, objects.splitlines()))),
        ]

    for seed in range(6):
        rows, other = neighbours(seed)
        assert forms(rows) == forms(other), seed
