"""The owner's side of noisy counts: the tables, their noise, the gate and the file."""

import copy
import itertools
import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from model_file.tampering import assemble, mutant, parse, sealed
from scipy import sparse

import ppfdt
from ppfdt import CountDPNoise, Noise, NoisyCounts
from ppfdt.noise._count_plan import CountPlan
from ppfdt.noise._discrete_gaussian import largest_rho

EXACT = 1e6  # an epsilon under which no count changes
BOUNDS = {"age": (20, 84), "day": (date(2024, 1, 1), date(2024, 1, 17))}
LISTS = {"job": ["vet", "cook"], "pet": ["cat", None, "dog"]}
MAGIC = b"\x89PPFDC\r\n"

pytestmark = pytest.mark.filterwarnings("ignore:A seed is|Values of column")


def people(n=600):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "job": random.choice(np.array(["vet", "cook", None]), n),
            "age": np.where(random.random(n) < 0.1, np.nan, random.integers(10, 95, n)),
            "pet": random.choice(np.array(["cat", "dog", None]), n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 16, n), "D"),
        }
    )
    return X, random.choice(["ill", "well"], n)


def noise_at(epsilon, **changes):
    given = {"bounds": BOUNDS, "classes": ["well", "ill"], "categories": LISTS}
    return CountDPNoise(epsilon, **given | changes)


def flat(counts):
    """Every cell of every table."""
    return np.concatenate([table.ravel() for table in counts.tables.values()])


def test_the_tables_are_those_of_counting_by_hand(monkeypatch):
    monkeypatch.setattr("ppfdt._input.blocks.BLOCK_VALUES", 9000)
    X, y = people(5000)
    X.loc[:2, "job"] = "spy"
    X.loc[:2, "pet"] = "eel"
    X.loc[3:4, "age"] = [np.inf, -np.inf]
    bins = {
        "job": X.job.map({"vet": 0, "cook": 1}).fillna(2),
        "age": np.floor((X.age.clip(20, 83) - 20) / 4).fillna(16),
        "pet": X.pet.map({"cat": 0, "dog": 2}).fillna(1),
        "day": X.day.dt.day - 1,
    }
    sizes = {"job": 3, "age": 17, "pet": 3, "day": 17}
    tables = noise_at(EXACT).perturb_counts(X, y).tables
    assert list(tables) == [*zip(X), *itertools.combinations(X, 2)]
    for columns, table in tables.items():
        expected = np.zeros((2, *map(sizes.get, columns)), np.int64)
        np.add.at(expected, (1 * (y == "well"), *(bins[name].astype(int) for name in columns)), 1)
        np.testing.assert_array_equal(table, expected, strict=True)


def test_a_value_on_an_edge_is_in_the_upper_bin():
    counts = CountDPNoise(EXACT, (0, 1.6), classes=[0, 1]).perturb_counts(
        np.arange(16)[:, None] / 10, [0] * 16
    )
    assert counts.tables[0,][0].tolist() == [1] * 16 + [0]


def test_every_kind_of_table_gives_the_same_counts():
    X, y = people()
    expected = noise_at(1).perturb_counts(X, y, random_state=0)
    named = X.set_axis([f"P{i}" for i in range(len(X))])  # no index leaves
    for table in (pl.from_pandas(X), pa.Table.from_pandas(X), named):
        assert (
            flat(noise_at(1).perturb_counts(table, list(y), random_state=0)) == flat(expected)
        ).all()
    exact = noise_at(EXACT).perturb_counts(X, y).tables
    dicts = [
        {key: value for key, value in row.items() if pd.notna(value)}
        for row in X.to_dict("records")
    ]
    for columns, table in noise_at(EXACT).perturb_counts(dicts, y).tables.items():
        assert (table == (exact[columns] if columns in exact else exact[columns[::-1]].mT)).all()
    values = np.random.default_rng(0).integers(0, 3, (600, 3))
    noise = CountDPNoise(EXACT, (0, 2), classes=["ill", "well"])
    from_dense = noise.perturb_counts(values, y)
    from_sparse = noise.perturb_counts(sparse.csr_array(values), y)
    assert (flat(from_dense) == flat(from_sparse)).all()


@pytest.mark.parametrize("row", [[0.0, 1.0], [np.nan, 1e308], [-np.inf, np.inf], [-1e308, 7.0]])
def test_a_row_adds_1_to_one_cell_of_each_table(row):
    noise = CountDPNoise(EXACT, (0, 1), classes=[0, 1])
    empty = noise.perturb_counts(np.zeros((0, 2)), [])
    assert not flat(empty).any()
    for table in noise.perturb_counts([row], [1]).tables.values():
        assert (np.abs(table).sum(), table[1].sum()) == (1, 1)


@pytest.mark.parametrize(
    "form", [list, pd.DataFrame, lambda rows: [dict(enumerate(r)) for r in rows]]
)
@pytest.mark.parametrize(
    ("listed", "values", "added"),
    [
        (["false", "true"], [False, True], [1, 0.5]),
        (["false", "true"], [False, True], [True, 0.5]),
        (["0", "1"], [0, 1], [True, 1]),
        (["1.5", "2"], [1.5, 2], [Decimal("1.50"), 1]),
        (["2", str(2**53 + 1)], [2, 2**53 + 1], [2, 0.5]),
    ],
)
@pytest.mark.filterwarnings("ignore:Rows whose label")
def test_no_row_decides_how_the_others_are_read(form, listed, values, added):
    noise = CountDPNoise(EXACT, {}, classes=listed, categories={0: listed, 1: [0, 1]})
    rows = [[value, True] for value in values] * 20

    def tables_of(rows):
        labels = [row[0] for row in rows]
        return noise.perturb_counts(form(rows), labels).tables

    before = tables_of(rows)
    after = tables_of([added, *rows])
    assert before[0,].trace() == 40
    assert all(np.abs(after[key] - before[key]).sum() <= 1 for key in before)


def test_the_noise_in_the_tables_spends_the_budget():
    """Each deviation is known to about 1%."""
    noise = CountDPNoise(0.5, (0, 1), classes=range(40), delta=1e-6)
    tables = noise.perturb_counts(np.zeros((0, 6)), [], random_state=0).tables
    singles = [table for columns, table in tables.items() if len(columns) == 1]
    pairs = [table for columns, table in tables.items() if len(columns) == 2]
    rho = sum(len(group) / (2 * np.mean(np.square(group))) for group in (singles, pairs))
    assert rho == pytest.approx(largest_rho(0.5, 1e-6), rel=0.02)


def test_noise_is_fresh_and_a_seed_is_mixed_with_the_rows():
    X, y = people()
    first, second = (noise_at(1).perturb_counts(X, y) for _ in range(2))
    assert np.mean(flat(first) == flat(second)) < 0.05
    with pytest.warns(UserWarning, match="A seed is for simulation"):
        whole, less = (noise_at(1).perturb_counts(X[k:], y[k:], random_state=0) for k in (0, 1))
    assert np.mean(flat(whole) == flat(less)) < 0.05


def test_only_the_cells_and_the_id_depend_on_the_rows():
    X, y = people()
    files = [parse(noise_at(1).perturb_counts(X[:n], y[:n])._to_bytes()) for n in (0, 1, 600)]
    for header, arrays in files:
        assert header | {"id": 0} == files[0][0] | {"id": 0}
        assert arrays.keys() == {"pairs", "scales", "cells"}
        assert arrays["cells"].shape == files[0][1]["cells"].shape
        assert (arrays["scales"] == files[0][1]["scales"]).all()


def test_rows_without_a_listed_label_are_not_counted():
    X, y = people()
    labels = [None, "other", np.nan, *y[3:]]
    with pytest.warns(UserWarning, match="are not counted"):
        counts = noise_at(EXACT).perturb_counts(X, labels)
    assert (flat(counts) == flat(noise_at(EXACT).perturb_counts(X[3:], y[3:]))).all()


@pytest.mark.parametrize(
    ("width", "n_classes", "n_pairs"), [(1, 2, 0), (60, 2, 1770), (300, 2, 1814), (30, 26, 139)]
)
def test_a_wide_table_gets_a_public_choice_of_pairs(width, n_classes, n_pairs):
    names = [f"x{j}" for j in range(width)]
    noise = CountDPNoise(EXACT, dict.fromkeys(names, (0, 1)), classes=range(n_classes))
    chosen = []
    for order in (names, names[::-1]):
        plan = CountPlan.choose(noise._channel(order, [False] * width), order, n_classes)
        chosen.append({frozenset(order[j] for j in pair) for pair in plan.pairs})
        assert np.ptp(np.bincount(plan.pairs.ravel(), minlength=width)) <= 2
    assert chosen[0] == chosen[1]
    assert len(chosen[0]) == n_pairs


def test_refusals():
    X, y = people()
    noise = noise_at(1)
    for call, message in [
        (lambda: noise.perturb(X), "perturb_counts"),
        (lambda: noise.perturb_labels(y), "perturb_counts"),
        (lambda: noise.cdf(0), "no cdf"),
        (lambda: ppfdt.audit(X, noise), "releases none"),
        (lambda: ppfdt.Restorer(noise).fit_resample(X, y), "perturb_counts"),
        (lambda: noise.perturb_counts(X, y[:9]), "y has 9"),
        (lambda: noise.perturb_counts(X.assign(pay=1.0), y), "no bounds for column 'pay'"),
        (lambda: noise.perturb_counts(X.assign(town="a"), y), "no public categories for"),
        (lambda: noise.perturb_counts(X.drop(columns="age"), y), "'age', which X lacks"),
        (lambda: noise.perturb_counts(X.assign(age=X.age * 365), y), "lie outside its bounds"),
        (lambda: noise.perturb_counts(X.assign(job=X.job.str.title()), y), "Spell them alike"),
        (lambda: noise.perturb_counts(X, 1 * (y == "ill")), "values of the labels are not on"),
        (lambda: noise_at(1, delta=0), "delta must lie"),
        (lambda: noise_at(0), "epsilon must lie"),
        (lambda: noise_at(1, classes=["ill"]), "two or more"),
        (lambda: noise_at(1, bounds=None), "bounds are required"),
        (lambda: noise_at(1, categories={"zip": range(256)}), "from 1 to 255"),
        (lambda: CountDPNoise(1, ([0] * 1001, 1), classes=[0, 1]), "at most 1,000 columns"),
        (lambda: CountDPNoise(1, ([0] * 50, 1), classes=range(100)), "limit of 65,536"),
        (
            lambda: CountDPNoise(1, (0, 1), classes=[0, 1]).perturb_counts(
                np.zeros((1, 1001)), [0]
            ),
            "1,000",
        ),
        (NoisyCounts, "come from perturb_counts"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_the_noise_file():
    noise = noise_at(0.5, delta=1e-7)
    assert Noise.from_json(noise.to_json()) == pickle.loads(pickle.dumps(noise)) == noise
    assert noise != noise_at(0.5)
    assert (noise.classes, noise.label_epsilon, noise.n_features) == (("ill", "well"), None, 4)
    assert eval(repr(noise)) == noise
    for key in ('"clear": ["a"]', '"label_epsilon": 1'):
        with pytest.raises(ValueError, match="Not a valid noise"):
            Noise.from_json(noise.to_json().replace("{", f"{{{key},", 1))


def test_a_file_and_a_pickle_hold_it_all(tmp_path):
    counts = noise_at(1).perturb_counts(*people())
    counts.save(tmp_path / "a.counts")
    loaded = NoisyCounts.load(tmp_path / "a.counts")
    for restored in (loaded, pickle.loads(pickle.dumps(counts)), copy.deepcopy(counts)):
        assert restored._to_bytes() == (tmp_path / "a.counts").read_bytes()
        assert restored.noise == counts.noise
        assert list(restored.tables) == list(counts.tables)
        assert not restored.tables["age",].flags.writeable


def as_counts(model_bytes):
    """Give a model file's bytes the magic prefix and the checksum of a counts file."""
    return sealed(MAGIC + model_bytes[8:-32])


def test_a_damaged_file_is_refused_by_name(tmp_path):
    good = noise_at(1).perturb_counts(*people())._to_bytes()
    header, arrays = parse(good)
    assert as_counts(assemble(header, arrays, 1)) == good  # the format is the documented one
    path = tmp_path / "bad.counts"
    for data, message in [
        (b"", "is empty"),
        (good[:-1], "is truncated"),
        (good[:-40] + b"x" + good[-39:], "is corrupt"),
        (assemble(header, arrays), "is not a ppfdt counts file"),
        (as_counts(assemble(header, arrays, 2)), "needs a newer ppfdt"),
        (
            as_counts(assemble(header, arrays | {"scales": arrays["scales"] // 2}, 1)),
            "too small for its",
        ),
        (as_counts(assemble(header, arrays | {"pairs": arrays["pairs"][::-1]}, 1)), "in order"),
        (
            as_counts(assemble(header, arrays | {"cells": arrays["cells"][1:]}, 1)),
            "cells should be",
        ),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=f"bad.counts' .*{message}"):
            NoisyCounts.load(path)
    errors = []
    for seed in range(300):
        path.write_bytes(as_counts(mutant(good, np.random.default_rng(seed))))
        try:
            ppfdt.PPFDTClassifier().partial_fit(NoisyCounts.load(path))
        except ValueError as error:
            errors.append(str(error))
    assert 100 < len(errors) < 300
    assert all("bad.counts' " in error for error in errors)
