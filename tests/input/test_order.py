"""`shuffle="auto"`: rows in any order give about the model of shuffled ones."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from support import assert_same

from ppfdt import PPFDTClassifier
from ppfdt._input.order import OrderTest
from ppfdt._input.selection import RowSelection
from ppfdt.datasets import make_agrawal

X, Y = make_agrawal(45_000, function=2, random_state=0)
ORDERS = {
    "by class": np.argsort(Y[:40_000], kind="stable"),
    "by a telling column": np.argsort(X[:40_000, 0]),
    "by class within long blocks": np.lexsort((Y[:40_000], np.arange(40_000) // 20_000)),
}


def finds_order(table, codes, weights=None, batch_rows=10**9):
    test = OrderTest()
    for start in range(0, len(codes), batch_rows):
        test.add(
            table,
            codes,
            RowSelection(np.arange(start, min(start + batch_rows, len(codes))), weights),
        )
    return test.finds_order()


def untidy(random, n):
    columns = [random.normal(size=n), random.random(n) < 0.002, random.zipf(1.5, n), np.zeros(n)]
    table = np.column_stack([*columns, np.where(random.random(n) < 0.9, np.nan, 1)])
    return table, random.zipf(random.uniform(1.1, 4), n) % 500, random.lognormal(0, 3, n)


@pytest.mark.parametrize("order", ORDERS)
def test_any_order_scores_as_a_shuffled_table_does(order):
    def accuracy(rows, **options):
        return PPFDTClassifier(**options).fit(X[rows], Y[rows]).score(X[40_000:], Y[40_000:])

    assert accuracy(ORDERS[order]) > accuracy(np.arange(40_000)) - 0.01
    assert accuracy(ORDERS[order]) > accuracy(ORDERS[order], shuffle=False) + 0.005


def test_rows_in_a_random_order_are_left_alone():
    random = np.random.default_rng(0)
    sizes = np.geomspace(1, 30_000, 150).astype(int)
    assert not any(finds_order(*untidy(random, n)) for n in sizes)
    fitted = PPFDTClassifier().fit(X, Y)
    streamed = PPFDTClassifier().partial_fit(X, Y)
    np.testing.assert_array_equal(fitted.predict_proba(X), streamed.predict_proba(X))


@pytest.mark.parametrize("batch_rows", [777, 10**9])
@pytest.mark.parametrize(
    "kind", ["late class", "late weights", "missing", "spread", "runs", "flag"]
)
def test_what_a_position_tells_is_found(kind, batch_rows):
    random = np.random.default_rng(0)
    table = random.normal(size=(20_000, 3))
    codes = random.integers(2, size=20_000)
    weights = None
    if kind == "late class":
        codes[-100:] = 2
    elif kind == "late weights":
        weights = np.ones(20_000)
        weights[10_000::100] = 50
    elif kind == "missing":
        table[:2000, 1] = np.nan
    elif kind == "spread":
        table[10_000:, 2] *= 2
    elif kind == "runs":
        table[:, 0] = random.normal(size=1000).repeat(20)
    else:
        table[:, 0] = np.arange(20_000) < 19_000
    assert finds_order(table, codes, weights, batch_rows)


@pytest.mark.parametrize("form", ["text", "text views", "sparse", "dicts"])
def test_every_form_of_table_is_tested(form):
    group = np.arange(600) // 200
    table = pd.DataFrame({"x": X[:600, 0], "group": group})
    table = {
        "text": table.assign(group=np.array(list("abc"))[group]),
        "text views": pa.table({"group": pa.array(group.astype(str).tolist(), pa.string_view())}),
        "sparse": sparse.csr_array(table.to_numpy()),
        "dicts": table.to_dict("records"),
    }[form]
    auto, shuffled = (
        PPFDTClassifier(shuffle=setting, random_state=1) for setting in ("auto", True)
    )
    assert_same(auto.fit(table, Y[:600]), shuffled.fit(table, Y[:600]), table)


def test_a_plain_tree_on_sorted_rows_needs_no_seed_to_repeat():
    rows = ORDERS["by class"][::10]
    assert_same(*(PPFDTClassifier().fit(X[rows], Y[rows]) for _ in range(2)), X[:100])


@pytest.mark.parametrize("model", [PPFDTClassifier.paper(), PPFDTClassifier(adapt_to_drift=True)])
def test_the_paper_and_a_model_of_change_keep_the_order(model):
    rows = ORDERS["by class"][::10]
    actual = model.fit(X[rows], Y[rows]).predict_proba(X[:500])
    kept = model.set_params(shuffle=False).fit(X[rows], Y[rows]).predict_proba(X[:500])
    np.testing.assert_array_equal(actual, kept)
