"""Whatever `noise` accepts, every command does, with the answers of Python and of Dask."""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ppfdt import GaussianNoise, Noise, PPFDTClassifier, audit, load
from ppfdt.integrations import dask as on_dask

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 400
WHOLE = [3, 1, 20, None]
FRACTIONS = [0.1, 2.5, -7.0, None]
FLAGS = [True, False, None]
DECIMALS = [Decimal("0.30"), Decimal("1.10"), None]
WORDS = ["a", " a", "A ", "?", "", "NA", "'=x", "=x", "'-1'", 'q"u,o', "a\r\nb", "Zürich", None]
WIDTHS = (8, 16, 32, 64)

ARROW = [
    *(pa.array(WHOLE, f"{sign}int{bits}") for sign in ("", "u") for bits in WIDTHS),
    *(pa.array(FRACTIONS).cast(f"float{bits}") for bits in WIDTHS[1:]),
    *(pa.array(DECIMALS, make(5, 2)) for make in (pa.decimal128, pa.decimal256)),
    *(pa.array(WORDS, text) for text in (pa.string(), pa.large_string(), pa.string_view())),
    pa.array(WORDS).dictionary_encode(),
    pa.array(["01", "1", "2.0"]).dictionary_encode(),
    pa.array(FLAGS),
    pa.nulls(1),
]
PANDAS = [
    *(pd.Series(WHOLE, dtype=f"{sign}Int{bits}") for sign in ("", "U") for bits in WIDTHS),
    *(pd.Series(FRACTIONS, dtype=name) for name in ("float16", "float32", "Float32", "Float64")),
    *(pd.Series(WORDS, dtype=name) for name in (object, "string", "category")),
    pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string())),
    pd.Series(FRACTIONS, dtype=pd.ArrowDtype(pa.float64())),
    *(pd.Series(FLAGS, dtype=name) for name in (object, "boolean")),
    pd.Series([True, False]),
    pd.Series(DECIMALS),
    pd.Series(["1", "2"], dtype="category"),
]
POLARS = [
    *(pl.Series(WHOLE, dtype=getattr(pl, f"{s}Int{bits}")) for s in ("", "U") for bits in WIDTHS),
    *(pl.Series(FRACTIONS, dtype=dtype) for dtype in (pl.Float32, pl.Float64)),
    *(pl.Series(WORDS, dtype=dtype) for dtype in (pl.String, pl.Categorical, pl.Enum(WORDS[:-1]))),
    pl.Series(FLAGS),
    pl.Series(DECIMALS),
    pl.Series([None]),
]
OTHERS = [
    pa.array([date(2020, 1, 2), date(2021, 3, 4), None]),
    pa.array([datetime(2020, 1, 2, 3), datetime(2020, 1, 2, 4), None]),
    pa.array([datetime(2020, 1, 2, 3), datetime(2020, 1, 2, 4)], pa.timestamp("ms", "UTC")),
    pa.array([time(1), time(2), None]),
    pa.array([timedelta(1), timedelta(2), None]),
    pa.array([b"\xff", b"=a", None]),
    pa.array([[1, 2], [], None]),
    pa.array([{"a": 1}, {"a": 2}, None]),
    pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64())),
]


def draw(values, seed):
    """Give each column's rows as indices into its values, and labels that depend on them all."""
    rng = np.random.default_rng(seed)
    rows = {f"x{j}": rng.integers(len(column), size=ROWS) for j, column in enumerate(values)}
    risk = sum(rng.normal(size=picks.max() + 1)[picks] for picks in rows.values())
    return zip(rows.items(), values, strict=True), np.where(risk > np.median(risk), "-ve", "'+'")


def arrow_table(seed, values=ARROW):
    columns, y = draw(values, seed)
    X = pa.table({n: take(column, rows) for (n, rows), column in columns})
    pq.write_table(X.append_column("y", pa.array(y)), "in.parquet", row_group_size=150)
    return X, y


def take(values, rows):
    return pa.concat_arrays([values[k : k + 1] for k in rows])


def pandas_table(seed):
    columns, y = draw(PANDAS, seed)
    X = pd.DataFrame({n: column.take(rows).reset_index(drop=True) for (n, rows), column in columns})
    X.index = pd.Index(np.arange(ROWS)[::-1] ** 2, name="person")
    X.assign(y=y).to_parquet("in.parquet")
    return X, y


def polars_table(seed):
    columns, y = draw(POLARS, seed)
    X = pl.DataFrame({name: column.gather(rows) for (name, rows), column in columns})
    X.with_columns(y=y).write_parquet("in.parquet")
    return X, y


def polars_as_arrow(seed):
    X, y = polars_table(seed)
    return pa.table(X), y


def scores(ppfdt, line):
    ppfdt(f"score {line} --proba -o scores.parquet --force")
    return pd.read_parquet("scores.parquet").iloc[:, 1:].to_numpy()


@pytest.mark.parametrize(
    ("seed", "make"), list(enumerate([arrow_table, pandas_table, polars_table, polars_as_arrow]))
)
def test_every_type_goes_through_every_command(ppfdt, seed, make):
    X, y = make(seed)
    ppfdt("noise in.parquet --label y --snr 9 -o n.json")
    noise = Noise.from_json(Path("n.json").read_text())
    assert noise.variance == pytest.approx(GaussianNoise.from_snr(X, 9).variance)
    assert len(audit(X, noise, max_rows=20).columns) == X.shape[1]

    ppfdt("perturb in.parquet --label y --noise-file n.json -o noisy.parquet")
    ppfdt("train noisy.parquet --label y --noise-file n.json -o m.ppfdt")
    W = pq.read_table("noisy.parquet").drop_columns("y")
    model = PPFDTClassifier(noise, random_state=0).fit(W, y)
    expected = model.predict_proba(X)
    assert model.score(X, y) > 0.6
    np.testing.assert_array_equal(load("m.ppfdt").predict_proba(X), expected)
    np.testing.assert_array_equal(scores(ppfdt, "m.ppfdt in.parquet"), expected)
    report = json.loads(ppfdt("evaluate m.ppfdt in.parquet --label y --json").out)
    assert report["accuracy"] == model.score(X, y)

    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        parts = dd.from_pandas(pd.read_parquet("in.parquet").reset_index(drop=True), 3)
        np.testing.assert_array_equal(on_dask.predict_proba(model, parts).compute(), expected)
        noisy = on_dask.perturb(noise, parts, keep=["y"]).compute()
    assert {name for name, variance in noise.variance.items() if not variance} == set(
        noise.categories
    )
    for name, listed in noise.categories.items():
        assert set(noisy[name].dropna()) <= set(listed)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_other_types_go_through_as_categories(ppfdt, ending):
    X, y = arrow_table(0, OTHERS)
    named = [word for name in X.column_names for word in ("--categorical", name)]
    assert "--categorical" in ppfdt("noise in.parquet --label y --snr 1 -o -", status=1).err
    cleared = [word for name in X.column_names for word in ("--clear", name)]
    ppfdt("noise in.parquet --label y --snr 1 -o n.json", *named, *cleared)
    ppfdt(f"perturb in.parquet --label y --noise-file n.json -o noisy.{ending}")
    ppfdt(f"train noisy.{ending} --label y --noise-file n.json -o m.ppfdt")
    expected = scores(ppfdt, f"m.ppfdt noisy.{ending} --perturbed")
    np.testing.assert_array_equal(scores(ppfdt, "m.ppfdt in.parquet"), expected)
    assert (load("m.ppfdt").classes_[expected.argmax(axis=1)] == y).mean() > 0.7


@pytest.mark.parametrize(
    "values",
    [
        pl.Series(WORDS),
        pl.Series(["1", "01", "1.0", "1e0", "true", "True"]),
        pl.Series([0.1, 0.2, 1 / 3], dtype=pl.Float32),
        pl.Series([2**60, 2**60 + 1, -1, None]),
        pl.Series(FLAGS),
    ],
    ids=["words", "digits", "float32", "large", "flags"],
)
def test_a_model_from_python_knows_its_categories_in_any_file(ppfdt, values):
    codes = np.arange(900) % len(values)
    X = pl.DataFrame({" c": values.gather(codes), "x": np.zeros(900)})
    model = PPFDTClassifier(categorical_features=[" c"]).fit(X, codes % 2)
    assert model.score(X, codes % 2) == 1
    model.save("m.ppfdt")
    X.write_csv("in.csv")
    X.write_parquet("in.parquet")
    for path in ("in.csv", "in.parquet"):
        np.testing.assert_array_equal(scores(ppfdt, f"m.ppfdt {path}"), model.predict_proba(X))


def test_a_model_from_a_file_knows_its_codes_in_python(ppfdt):
    X = pd.DataFrame({"code": [1, 2, 3, None] * 200, "flag": [True, False] * 400})
    X.assign(y=["a", "b", "b", "a"] * 200).to_csv("in.csv", index=False)
    ppfdt("train in.csv --label y --categorical code --categorical flag -o m.ppfdt")
    model = load("m.ppfdt")
    np.testing.assert_array_equal(model.predict_proba(X), scores(ppfdt, "m.ppfdt in.csv"))
    assert model.predict(X[:4]).tolist() == ["a", "b", "b", "a"]


def test_text_in_a_delta_encoding_is_scored(ppfdt, study):
    encodings = {"job": "DELTA_BYTE_ARRAY"}
    pq.write_table(pa.table(study.X), "in.parquet", use_dictionary=False, column_encoding=encodings)
    expected = study.model.predict_proba(study.X)
    np.testing.assert_array_equal(scores(ppfdt, "model.ppfdt in.parquet"), expected)
