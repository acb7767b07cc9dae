"""Dates, dicts and sparse matrices as rows, and the order in which `fit` takes them."""

import pickle
import tracemalloc
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import assert_same, checkerboard

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, explain
from ppfdt._input import blocks
from ppfdt._input.schema import Schema
from ppfdt.evaluation import Prequential

X, Y = checkerboard(1500)
ORDER = np.argsort(Y, kind="stable")


@pytest.mark.parametrize(
    "value",
    [
        date(1970, 1, 3),
        datetime(1970, 1, 3),
        datetime(1970, 1, 3, tzinfo=UTC),
        datetime(1970, 1, 3, 2, tzinfo=timezone(timedelta(hours=2))),
        timedelta(days=2),
        np.datetime64("1970-01-03"),
        np.timedelta64(48, "h"),
        pd.Timestamp("1970-01-03 01:00", tz="Europe/Paris"),
        pd.Timedelta(days=2),
    ],
    ids=repr,
)
def test_every_kind_of_time_counts_in_seconds(value):
    schema = Schema(("t",), 1)
    for rows in ({"t": value}, [{"t": value}], [[value]], pd.DataFrame({"t": [value]})):
        assert schema.encode(rows).tolist() == [[172_800]]
    assert np.isnan(schema.encode({"t": pd.NaT})).all()


def test_a_second_matters_decades_after_1970():
    seconds = np.random.default_rng(0).integers(0, 20, 1000)
    rows = pd.DataFrame({"when": pd.Timestamp("2026-05-01") + pd.to_timedelta(seconds, "s")})
    model = pickle.loads(pickle.dumps(PPFDTClassifier().fit(rows, seconds > 7)))
    assert model.score(rows, seconds > 7) == 1
    assert "when" in str(explain.decision_path(model, {"when": datetime(2026, 5, 1)}))


def test_dicts_give_the_model_of_their_table():
    table = pd.DataFrame(X[:300]).add_prefix("x").assign(town=np.where(Y[:300], "York", "Hull"))
    table.loc[5::7, "x1"] = np.nan
    rows = [{k: v for k, v in row.items() if v == v} for row in table.to_dict("records")]
    expected = PPFDTClassifier().fit(table, Y[:300])
    singly = PPFDTClassifier()
    for row, label in zip(rows, Y, strict=False):
        singly.partial_fit(row, label)
    assert_same(PPFDTClassifier().fit(rows, Y[:300]), expected, rows)
    np.testing.assert_array_equal(singly.predict_proba(rows[5]), singly.predict_proba(table[5:6]))
    declared = PPFDTClassifier().partial_fit(table, Y[:300])
    assert_same(singly, declared, table)


def test_a_key_that_is_no_feature_is_named():
    model = PPFDTClassifier().fit([{"income": 1, "age": 2}, {"income": 3}], [0, 1])
    with pytest.warns(UserWarning, match="'incme' is ignored, and 'income' is missing"):
        model.predict({"incme": 1, "age": 2})
    with pytest.warns(UserWarning, match="'town' is ignored, since the first batch lacked it"):
        model.partial_fit({"income": 1, "town": "York"}, 0)
    with pytest.raises(ValueError, match="No key of X is a feature"):
        model.predict({"town": "York"})
    with pytest.raises(TypeError, match="row 1 is a list"):
        model.predict([{"age": 1}, [1, 2]])


def test_a_dict_of_columns_is_not_taken_for_a_row():
    with pytest.raises(TypeError, match="A dict is one row"):
        PPFDTClassifier().fit({"a": [1, 2], "b": [3, 4]}, [0, 1])


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.dok_array])
def test_sparse_rows_give_the_model_of_dense_ones(form, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 999)
    dense = X * (X > -0.5)
    model = PPFDTClassifier().fit(form(dense), Y)
    assert_same(model, PPFDTClassifier().fit(dense, Y), form(dense[:50]))
    np.testing.assert_array_equal(model.predict(form(dense)), model.predict(dense))
    before = pickle.dumps(model)
    dense[1400, 1] = np.inf
    for learner in (model, PPFDTClassifier(shuffle=True)):
        with pytest.raises(ValueError, match="infinity in row 1400, column 1"):
            learner.partial_fit(form(dense), Y)
    assert pickle.dumps(model) == before


def test_a_sparse_matrix_is_never_made_dense(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**15)
    y = np.arange(40_000) % 2
    rows = sparse.csr_array((y + 1.0, (np.arange(len(y)), np.full(len(y), 7))), (len(y), 200))
    model = PPFDTClassifier(max_memory_mb=2, leaf_prediction="majority")
    tracemalloc.start()
    accuracy = model.fit(rows, y).score(rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy == 1
    assert peak < 8 * np.prod(rows.shape) / 3


def test_test_then_train_takes_a_late_class():
    y = np.where((np.arange(len(Y)) < 700) & (Y == 0), 1, Y)
    run = Prequential(model := PPFDTClassifier(), step=100)
    for rows in np.split(np.arange(len(y)), 3):
        run.update(X[rows], y[rows])
    assert_same(model, PPFDTClassifier().partial_fit(X, y), X)
    assert run.last_label_accuracy == np.mean(y[100:] == y[99:-1])


@pytest.mark.usefixtures("brief_fits")
def test_the_seed_alone_decides_the_shuffle_and_partial_fit_ignores_it():
    def forest(seed, shuffle=True):
        return PPFDTForestClassifier(GaussianNoise(0.1), 2, shuffle=shuffle, random_state=seed)

    rows = X[:300]
    y = Y[:300]
    first = forest(1).fit(rows, y)
    assert_same(first, forest(1).fit(pd.DataFrame(rows), y), rows)
    assert (first.predict_proba(rows) != forest(1, False).fit(rows, y).predict_proba(rows)).any()
    assert_same(forest(1).partial_fit(rows, y), forest(1, False).partial_fit(rows, y), rows)
    with pytest.raises(ValueError, match="shuffle"):
        forest(1, "yes").fit(rows, y)
