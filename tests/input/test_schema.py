"""Inferring a schema from each kind of table, and encoding rows with it."""

import datetime
import json
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from ppfdt._input.schema import Schema
from ppfdt._model_file import columns

NAN = np.nan
LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas-object": lambda data: pd.DataFrame(data, dtype=object),
    "pandas-nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas-arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow-batch": pa.record_batch,
}
DATA = {
    "age": [30, None, 50, 60],
    "job": ["vet", "cook", None, "vet"],
    "owner": [True, None, False, True],
    "pay": [Decimal("0.30"), Decimal("1.10"), None, Decimal("2.00")],
}
ENCODED = [[30, 0, 0, 0.3], [NAN, 1, NAN, 1.1], [50, NAN, 1, NAN], [60, 0, 0, 2]]


@pytest.fixture(params=LIBRARIES)
def table(request):
    return LIBRARIES[request.param]


def test_every_library_gives_the_same_schema_and_matrix(table):
    schema = Schema.infer(table(DATA))
    assert schema == Schema(tuple(DATA), 4, {1: ("vet", "cook"), 2: (True, False)})
    assert schema.categorical == (False, True, True, False)
    assert_array_equal(schema.encode(table(DATA)), ENCODED)
    assert schema.extend(table(DATA))[0] is schema
    assert schema.encode(table(DATA)[:0]).shape == (0, 4)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"c": pd.Categorical(["b", None, "a"], ["z", "a", "b"])}),
        pl.DataFrame({"c": pl.Series(["b", None, "a"], dtype=pl.Enum(["z", "a", "b"]))}),
        pl.DataFrame({"c": pl.Series(["b", None, "a"], dtype=pl.Categorical)}),
        pa.table({"c": pa.DictionaryArray.from_arrays([2, None, 1], ["z", "a", "b"])}),
        pa.table({"c": pa.array(["b", None, "a"], pa.string_view())}),
        pa.table({"c": pa.chunked_array([["b"], [None, "a"]], pa.large_string())}),
    ],
)
def test_codes_follow_the_rows_and_not_the_type(X):
    schema = Schema.infer(X)
    assert schema.categories == {0: ("b", "a")}
    assert_array_equal(schema.encode(X)[:, 0], [0, NAN, 1])


def test_columns_are_matched_by_name(table):
    schema = Schema.infer(table(DATA))
    extra = {"when": [datetime.date(2020, 1, 1)] * 4}
    assert_array_equal(schema.encode(table(extra | dict(reversed(DATA.items())))), ENCODED)
    with pytest.raises(ValueError, match=r"lacks columns .*: 'job', 'pay'"):
        schema.encode(table({"age": [1], "owner": [True]}))


@pytest.mark.parametrize(
    ("name", "value"), [("age", "thirty"), ("job", 1), ("owner", "yes"), ("owner", 0.5)]
)
def test_a_changed_kind_is_refused(table, name, value):
    with pytest.raises(ValueError, match=f"column '{name}'"):
        Schema.infer(table(DATA)).encode(table(DATA | {name: [value] * 4}))


def test_a_batch_of_missing_values_has_no_kind(table):
    schema = Schema.infer(table(DATA))
    for missing in (None, NAN):
        assert np.isnan(schema.encode(table({name: [missing] for name in DATA}))).all()


def test_dates_and_durations_are_seconds(table):
    zone = datetime.timezone(datetime.timedelta(hours=1))
    X = table(
        {
            "day": [datetime.date(1970, 1, 2), None],
            "moment": [datetime.datetime(1970, 1, 1, 0, 1, 0, 500_000), None],
            "zoned": [datetime.datetime(1970, 1, 1, 3, tzinfo=zone), None],
            "wait": [datetime.timedelta(minutes=-2), None],
        }
    )
    assert_array_equal(Schema.infer(X).encode(X), [[86_400, 60.5, 7200, -120], [NAN] * 4])


def test_a_time_of_day_is_seconds(table):
    X = table({"when": [datetime.time(1, 30), None]})
    assert_array_equal(Schema.infer(X).encode(X), [[5400], [NAN]])


@pytest.mark.parametrize(("value", "number"), [(" 30", 30), ("NA", NAN), (True, 1)])
def test_a_number_column_reads_text_and_booleans(table, value, number):
    rows = Schema.infer(table(DATA)).encode(table(DATA | {"age": [value] * 4}))
    assert_array_equal(rows[:, list(DATA).index("age")], [number] * 4)


def test_codes_do_not_depend_on_batches():
    X = np.random.default_rng(0).integers(-20, 20, (300, 2)) * 3
    order = list(dict.fromkeys(X[:, 1].tolist()))
    schema = Schema.infer(X[:7], [1])
    parts = []
    for start in range(0, 300, 7):
        schema, part = schema.extend(X[start : start + 7].astype(float))
        parts.append(part)
    assert columns.write(schema) == columns.write(Schema.infer(X, [False, True]))
    assert np.vstack(parts).tolist() == [[a, order.index(b)] for a, b in X.tolist()]
    assert_array_equal(schema.encode([[1, 1000]]), [[1, NAN]])


def test_public_categories_are_fixed():
    X = pl.DataFrame({"a": [7, None, 5, 9], "b": ["y", None, "x", "z"]})
    schema = Schema.infer(X, public_categories=lambda names: {0: (5, 7), 1: ("x", None, "y")})
    extended, matrix = schema.extend(X)
    assert extended is schema
    assert_array_equal(matrix, [[1, 2], [NAN, 1], [0, 0], [-1, -1]])  # which the gate refuses
    assert_array_equal(schema.encode(X), [[1, 2], [NAN, 1], [0, 0], [NAN, 1]])
    assert columns.read(json.loads(json.dumps(columns.write(schema)))) == schema


def test_float_arrays_are_not_copied(tmp_path):
    X = np.arange(12.0).reshape(4, 3)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    schema = Schema.infer(X)
    for array in (X, X[::-2], np.asfortranarray(X, np.float32), mapped):
        assert schema.encode(array) is array


def test_other_arrays_become_aligned_native_floats():
    X = np.arange(12.0).reshape(4, 3)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(4, 3)
    others = [X.astype(dtype) for dtype in (">f8", "f2", "u1", object)]
    for array in (*others, unaligned, X.tolist(), pd.DataFrame(X)):
        matrix = Schema.infer(array).encode(array)
        assert matrix.dtype == np.float64
        assert matrix.flags.aligned
        assert_array_equal(matrix, X)
    assert Schema.infer(pd.DataFrame(X)).names is None


def test_masked_values_and_none_are_missing():
    X = np.ma.array([[1, 2], [3, 4]], mask=[[1, 0], [0, 1]])
    assert_array_equal(Schema.infer(X, [1]).encode(X), [[NAN, 0], [3, NAN]])
    rows = [[1.5, "a"], [None, "b"], [pd.NA, NAN]]
    assert_array_equal(Schema.infer(rows, [1]).encode(rows), [[1.5, 0], [NAN, 1], [NAN, NAN]])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.zeros(2), ValueError, "Reshape your data"),
        (np.zeros((2, 2, 2)), ValueError, "got 3D"),
        (np.zeros((2, 0)), ValueError, r"0 feature\(s\)"),
        (np.zeros((2, 3)), ValueError, "X has 3 features, but ppfdt is expecting 2"),
        (np.zeros((2, 2), complex), ValueError, "Complex data"),
        (scipy.sparse.eye(3), ValueError, "X has 3 features"),
        ([[1, "a"]], ValueError, "column 1.*categorical_features"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "'a' appears 2 times"),
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
    ],
)
def test_bad_input(X, error, message):
    with pytest.raises(error, match=message):
        Schema(None, 2).encode(X)


@pytest.mark.parametrize("listed", ["job", ["jab"], [4], [-1], [True], [1.0]])
def test_bad_categorical_features(listed):
    with pytest.raises(ValueError, match="categorical_features"):
        Schema.infer(pl.DataFrame(DATA), listed)


def test_limits():
    schema = Schema.infer(pl.DataFrame({"id": range(10_000)}), ["id"])
    codes = schema.extend(pl.DataFrame({"id": [-1, -1, -2, -1, -1, 7]}))[1]
    assert_array_equal(codes[:, 0], [NAN, NAN, NAN, 10_000, 10_000, 7])
    with pytest.raises(ValueError, match="limit is 100,000"):
        Schema.infer(np.zeros((1, 100_001)))


def test_chunks_from_threads(table):
    X = table({name: values * 10 for name, values in DATA.items()})
    n_rows, get = Schema.infer(X).chunks(X, 3)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda start: get(start, start + 3), range(0, n_rows, 3)))
    assert_array_equal(np.vstack(parts), ENCODED * 10)


def test_chunks_convert_only_their_rows():
    X = np.broadcast_to(np.int8(3), (10**7, 4))
    tracemalloc.start()
    n_rows, get = Schema(None, 4).chunks(X, 100)
    part = get(n_rows - 100, n_rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(part, np.full((100, 4), 3.0))
    assert peak < 10**6


@pytest.mark.parametrize(
    "change",
    [
        {"n_features": 0},
        {"n_features": 2.0},
        {"names": ["a", "a"]},
        {"names": "ab"},
        {"extra": 1},
        {"categories": [None]},
        {"categories": [{"column": 2, "values": [], "public": False}]},
        {"categories": [{"column": 0, "values": [], "public": False}] * 2},
        *(
            {"categories": [{"column": 0, "values": values, "public": False}]}
            for values in ([1, 1.0], [None], [[1]], [NAN], "ab")
        ),
    ],
)
def test_invalid_state(change):
    with pytest.raises(ValueError, match="column"):
        columns.read(columns.write(Schema(("a", "b"), 2)) | change)


def test_polars_needs_neither_pandas_nor_arrow():
    code = """
import sys
sys.modules["pandas"] = sys.modules["pyarrow"] = None
import polars as pl
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
X = pl.DataFrame({"a": [1, None], "b": ["x", "y"]})
print(Schema.infer(X).encode(X).tolist(), Labels.infer(X["b"]).encode(X["b"], 2))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "[[1.0, 0.0], [nan, 1.0]] [0 1]\n", result.stderr
