"""`perturb` on pandas, Polars and Arrow tables: their columns, dtypes and metadata."""

import pickle

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ppfdt.noise import GaussianNoise, LocalDPNoise, UniformNoise

COLUMNS = {
    "age": [31, 45, None, 60],
    "pay": [1.5, 2.5, 4.0, 9.0],
    "town": ["a", None, "b", "a"],
    "owner": [True, False, True, True],
}
every_library = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
pytestmark = pytest.mark.filterwarnings("ignore:A seed is for")


def columns_of(table):
    return nw.from_native(table).to_arrow().to_pydict()


@every_library
def test_a_table_comes_back_as_its_own_kind(make):
    table = make(COLUMNS)
    noise = UniformNoise.from_snr(table, snr=100, clear=["town", "owner"])
    assert noise.variance == pytest.approx(
        {"age": np.var([31, 45, 60]) / 100, "pay": np.var(COLUMNS["pay"]) / 100}
    )
    noisy = noise.perturb(table, random_state=0)
    assert type(noisy) is type(table)
    assert columns_of(table) == COLUMNS
    noisy_columns = columns_of(noisy)
    assert noisy_columns == columns_of(noise.perturb(pl.DataFrame(COLUMNS), random_state=0))
    assert (noisy_columns["town"], noisy_columns["owner"]) == (COLUMNS["town"], COLUMNS["owner"])
    assert noisy_columns["age"][2] is None
    moved = np.abs(np.subtract(noisy_columns["pay"], COLUMNS["pay"]))
    assert ((moved > 0) & (moved <= noise.half_width["pay"])).all()


def test_pandas_keeps_its_index_and_what_has_no_noise():
    table = pd.DataFrame(
        {"id": [2**60 + 1, 3], "x": np.float32([1, 2]), "c": pd.Categorical(["1", "2"])},
        index=[7, 7],
    )
    noisy = GaussianNoise({"id": 0, "x": 1}, clear=["c"]).perturb(table)
    pd.testing.assert_frame_equal(noisy[["id", "c"]], table[["id", "c"]])
    assert noisy["x"].dtype == np.float64
    assert (noisy["x"] != table["x"]).all()


def test_pandas_attrs_stay_behind():
    table = pd.DataFrame({"pay": [1.0, 9.0]})
    table.attrs["highest"] = 9.0
    assert (GaussianNoise(1).perturb(table).attrs, table.attrs) == ({}, {"highest": 9.0})


def test_an_arrow_table_from_pandas_goes_back_to_pandas():
    table = pa.Table.from_pandas(pd.DataFrame({"n": pd.array([1, None], dtype="Int64")}))
    assert UniformNoise(0.1).perturb(table).to_pandas()["n"][0] == pytest.approx(1, abs=0.1)


@every_library
def test_columns_are_matched_by_name(make):
    noise = UniformNoise({"a": 1e-3, "b": 1e3}, bounds={"a": (0, 1)})
    noisy_columns = columns_of(noise.perturb(make({"b": [0] * 50, "a": [5] * 50})))
    assert list(noisy_columns) == ["b", "a"]
    assert noisy_columns["a"] == pytest.approx([1] * 50, abs=1e-3)
    assert np.std(noisy_columns["b"]) > 100
    with pytest.raises(ValueError, match="column 'b', which X lacks"):
        noise.perturb(make({"a": [1]}))
    with pytest.raises(ValueError, match="does not cover column 'c'"):
        noise.perturb(make({"a": [1], "b": [1], "c": [1]}))


def test_unprotected_columns_are_refused_until_they_are_cleared():
    table = pd.DataFrame(COLUMNS)
    with pytest.raises(ValueError, match=r"columns 'pay', 'town', 'owner' unprotected.*clear="):
        GaussianNoise(1).perturb(table, categorical_features=["pay"])
    noisy = GaussianNoise(1, clear=["pay", "town", "owner"]).perturb(table)
    pd.testing.assert_frame_equal(noisy.drop(columns="age"), table.drop(columns="age"))


@every_library
@pytest.mark.parametrize(
    "text", [["1", "2", "3"], ["1.5", "?", "2e3"], ["1,5", "2,5", None], ["$1,200", "7%", " 3 "]]
)
def test_numbers_held_as_text_are_refused(make, text):
    table = make({"x": [1.0, 2.0, 3.0], "t": text})
    for call in (GaussianNoise.from_snr, GaussianNoise(1).perturb, GaussianNoise({"x": 1}).perturb):
        with pytest.raises(ValueError, match="column 't' look like numbers"):
            call(table)
    with pytest.raises(ValueError, match="column 't' a sigma of 1"):
        GaussianNoise({"x": 1, "t": 1}).perturb(table)
    declared = GaussianNoise.from_snr(table, clear=["t"])
    assert columns_of(declared.perturb(table))["t"] == text


def test_numbers_held_as_objects_get_noise():
    noisy = GaussianNoise(1).perturb(pd.DataFrame({"x": [1, 2.5, None]}, dtype=object))
    assert not noisy["x"].isin([1, 2.5]).any()
    assert noisy["x"].isna().tolist() == [False, False, True]


def test_an_array_can_hold_categories():
    rows = [[1.0, "a"], [2.0, "b"]]
    noisy = GaussianNoise(1, clear=[1]).perturb(rows)
    assert noisy[:, 1].tolist() == ["a", "b"]
    assert noisy[0, 0] != 1
    with pytest.raises(ValueError, match="column 1"):
        GaussianNoise(1).perturb(rows)


@every_library
def test_reports_keep_the_types_of_the_public_lists(make):
    lists = {"town": ["a", "b", None], "owner": [False, True], "age": [31, 45, 60, None]}
    noisy = columns_of(LocalDPNoise(1e3, {"pay": (0, 9)}, categories=lists).perturb(make(COLUMNS)))
    assert noisy["pay"] == pytest.approx(COLUMNS["pay"], abs=1)
    assert all(noisy[name] == COLUMNS[name] for name in lists)
    assert (type(noisy["owner"][0]), type(noisy["age"][0])) == (bool, int)


def test_a_pandas_category_type_does_not_carry_private_values_out():
    table = pd.DataFrame({"c": pd.Categorical(["a", "secret"])})
    with pytest.warns(UserWarning, match="column 'c' that are not among its public"):
        noisy = LocalDPNoise(1, {}, categories={"c": ["a", "b"]}).perturb(table)
    assert b"secret" not in pickle.dumps(noisy)
