"""Finding the classes in y, and encoding it."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import DataConversionWarning

from ppfdt._input.labels import Labels

CLASS_SETS = [
    np.array([0, 1, 2]),
    np.array([0, 2, 7], np.uint8),
    np.array([5, 6, 9], np.uint64),
    np.array([-1, 0, 1], np.int16),
    np.array([-128, -1, 127], np.int8),
    np.array([1, 2, 3], ">i4"),
    np.array([-(2**63), 0, 2**63 - 1]),
    np.array([2**63 - 3, 2**63 - 1]),
    np.array([2**64 - 2, 2**64 - 1], np.uint64),
    np.array([-(10**30), 5, 10**30], object),
    np.array([False, True]),
    np.array([True]),
    np.array([-1.0, 0.0, 1e20]),
    np.array([1, 3], np.float32),
    np.array(["", "007", "yes", "été"]),
    np.array(["no", "yes"], object),
    np.array([b"a", b"\xff\x01"]),
    np.array([b"a", b"a\x00"], object),
]


@pytest.mark.parametrize("n_rows", [50, 70_000])
@pytest.mark.parametrize("classes", CLASS_SETS, ids=str)
def test_agrees_with_numpy_unique(classes, n_rows):
    y = np.random.default_rng(0).choice(classes[1:] if len(classes) > 1 else classes, n_rows)
    y[-7] = classes[0]  # so rare that no sample sees it
    expected, codes = np.unique(y, return_inverse=True)
    labels = Labels.infer(y)
    assert labels.classes.tolist() == expected.tolist()
    assert labels.classes.dtype.kind == expected.dtype.kind
    encoded = labels.encode(y[::-1], n_rows)
    assert encoded.dtype == np.int32
    assert encoded.flags.c_contiguous
    np.testing.assert_array_equal(encoded, codes[::-1])


@pytest.mark.parametrize("classes", CLASS_SETS, ids=str)
def test_state_and_pickle_restore_values_and_type(classes):
    labels = Labels.declare(classes)
    state = json.loads(json.dumps(labels.to_state(), allow_nan=False))
    for copy in (Labels.from_state(state), pickle.loads(pickle.dumps(labels))):
        assert copy.classes.dtype == labels.classes.dtype
        assert copy.classes.tolist() == classes.tolist()


CONTAINERS = [
    list,
    tuple,
    pd.Series,
    pd.Categorical,
    lambda values: pd.Series(values, dtype="category"),
    lambda values: pd.Series(values).convert_dtypes(),
    pl.Series,
    pa.array,
    lambda values: pa.array(values).dictionary_encode(),
    lambda values: pa.chunked_array([values[:1], values[1:]]),
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("values", [["b", "a", "b"], [5, -2, 5], [True, False, True]], ids=str)
def test_containers(container, values):
    labels = Labels.infer(container(values))
    assert repr(labels.classes.tolist()) == repr([values[1], values[0]])
    assert labels.encode(container(values), 3).tolist() == [1, 0, 1]
    with pytest.raises(ValueError, match="row 2 of y is missing"):
        labels.encode(container([*values[:2], None]), 3)


def test_a_list_of_huge_integers_is_not_rounded():
    assert Labels.infer([2**63 + 1, -1, 2**63]).classes.tolist() == [-1, 2**63, 2**63 + 1]


def test_labels_may_have_another_type_than_the_classes():
    labels = Labels.declare({3, 1})
    for y in ([3.0, 1.0], np.array([3, 1], np.uint64), np.array([3, 1], object)):
        assert labels.encode(y, 2).tolist() == [1, 0]
    assert labels.encode([], 0).tolist() == []


@pytest.mark.parametrize(
    ("classes", "y"),
    [
        ([0, 1], [0, 2]),
        ([0, 1], [0, -1]),
        ([0, 1], [0, 2**32]),
        (range(300), np.array([0, -1], np.int8)),
        ([1, 3], [1, 2]),
        ([1, 3], [1, -(2**63)]),
        ([-5, 3], [3, 2**63 - 1]),
        ([1, 2**53 + 1], np.array([1, 2.0**53])),
        (["a", "b"], np.array(["a", "bb"])),
    ],
)
def test_undeclared_class_is_named_with_its_row(classes, y):
    with pytest.raises(ValueError, match="in row 1 of y is not among the declared classes"):
        Labels.declare(classes).encode(y, 2)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed"),
        ([], "y is empty"),
        (np.array([1, 0.5]), "Unknown label type: continuous.*row 1"),
        (np.array([1, np.inf]), "row 1 of y is inf"),
        (np.array([1, np.nan]), "row 1 of y is missing"),
        (np.ma.array([1, 2], mask=[0, 1]), "row 1 of y is missing"),
        ([1, "a"], "mixed.*row 1"),
        ([1j, 2j], "Complex data"),
        (np.array([{}, {}]), "Unknown label type"),
        (np.array(["2020-01-01"], "M8[D]"), "Unknown label type"),
        (np.zeros((3, 2)), r"1d array.*\(3, 2\)"),
        ("abc", "1d array"),
        (np.arange(10_001), "more than 10,000 classes"),
        (np.arange(200_000).astype(str), "more than 10,000 classes"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        Labels.infer(y)


def test_wrong_length():
    with pytest.raises(ValueError, match="X has 3 rows and y has 2"):
        Labels.declare([0, 1]).encode([0, 1], 3)


@pytest.mark.parametrize("y", [np.array([[1], [0]]), pl.DataFrame({"y": [1, 0]})])
def test_column_vector_warns(y):
    with pytest.warns(DataConversionWarning, match="column-vector"):
        assert Labels.declare([0, 1]).encode(y, 2).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("dtype", "classes"),
    [
        ("int64", [2, 1]),
        ("int64", [1, 1]),
        ("int64", []),
        ("int64", ["1"]),
        ("int64", [[1]]),
        ("int64", None),
        ("int8", [300]),
        ("float16", [1e20]),
        ("float64", [0.5]),
        ("bool", [2]),
        ("str", [1]),
        ("str", "ab"),
        ("bytes", ["€"]),
        ("object", [1, "a"]),
        ("V999999999", [1]),
        (["int64"], [1]),
    ],
)
def test_invalid_state(dtype, classes):
    with pytest.raises(ValueError, match="description of the classes"):
        Labels.from_state({"dtype": dtype, "classes": classes})
