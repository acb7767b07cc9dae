"""Repeatable noise: what repeats, what does not, and where the key goes."""

import pickle
import traceback
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

from ppfdt.noise import (
    GaussianNoise,
    LaplaceNoise,
    LocalDPNoise,
    Noise,
    SampledDPNoise,
    UniformNoise,
)
from ppfdt.noise._repeatable import as_secret

ALPHA = 1e-3
KEY = b"0123456789abcdefghijklmnopqrstuv"
LABELS = {"label_epsilon": 1.0, "classes": [0, 1, 2]}
JOBS = {"job": ["café", "vet", None]}
NOISES = [
    GaussianNoise(1.0, bounds=(0, 10), categories=JOBS, category_epsilon=1.0),
    UniformNoise({"a": 2.0, "b": 3.0}, categories=JOBS, category_epsilon=1.0),
    LaplaceNoise(1.0, categories=JOBS, category_epsilon=1.0),
    LocalDPNoise(3.0, (0, 10), categories=JOBS),
    SampledDPNoise(2.0, (0, 10), categories=JOBS, n_reported=1),
    SampledDPNoise(2.0, {"a": (0, 1.6), "b": (0, 9)}, categories=JOBS, n_reported=2),
]

every_noise = pytest.mark.parametrize("noise", NOISES, ids=lambda noise: type(noise).__name__)


def people(n):
    rng = np.random.default_rng(0)
    a = np.where(rng.random(n) < 0.1, np.nan, rng.normal(2, 3, n).round(1))
    return pd.DataFrame({"a": a, "b": rng.integers(0, 10, n), "job": rng.choice(JOBS["job"], n)})


def keyed(noise, X, key=KEY):
    return noise.perturb(X, key=key, ids=X.index if hasattr(X, "index") else range(len(X)))


def assert_same(left, right):
    pd.testing.assert_frame_equal(left, right, check_exact=True, check_like=True)


@every_noise
def test_order_and_batches_change_nothing(noise):
    X = people(20_000)
    shuffled = X.sample(frac=1, random_state=0)[["job", "b", "a"]]
    parts = [shuffled[:1], shuffled[1:1], shuffled[1:9000], shuffled[9000:]]
    copy = Noise.from_json(noise.to_json())
    assert_same(pd.concat([keyed(copy, part) for part in parts]), keyed(noise, X))


@every_noise
def test_libraries_and_types_change_nothing(noise):
    X = people(300)
    expected = keyed(noise, X)
    single = X.astype({"a": "f4", "b": "f4"})
    bits = np.where(X["a"].isna(), np.uint64(0xFFF8_0000_0000_0ABC), X["a"].to_numpy().view("u8"))
    for same in (
        single,
        single.astype({"a": "f8", "b": "Int8", "job": "category"}),
        X.assign(a=bits.view("f8"), b=-(0.0 - X["b"]), job=X["job"].str.normalize("NFD")),
        X.assign(a=X["a"] * (1 + 2**-52)),  # as a careless parser reads it
    ):
        noisy = keyed(noise, same)
        assert_same(noisy, expected)
        assert noisy["a"].to_numpy().tobytes() == expected["a"].to_numpy().tobytes()
    for table in (pl.from_pandas(X), pa.table(X)):
        assert_same(keyed(noise, table).to_pandas(), expected)


def test_columns_are_known_as_the_noise_knows_them():
    X = np.random.default_rng(0).normal(size=(50, 2))
    named = pd.DataFrame(X, columns=["é", "a"])
    numbered = pd.DataFrame(X, columns=[5, 3])
    for listed in (GaussianNoise([1, 2]), LocalDPNoise(1, ([0, 0], [1, 2]))):
        assert (keyed(listed, named) == keyed(listed, X)).all(axis=None)
    remembering = GaussianNoise.from_snr(numbered)
    plain = GaussianNoise(1)
    assert (keyed(remembering, numbered[[3, 5]])[[5, 3]] == keyed(remembering, X)).all(axis=None)
    assert (keyed(plain, pd.DataFrame(X)) == keyed(plain, X)).all(axis=None)
    decomposed = named.set_axis(["e\u0301", "a"], axis=1)
    assert (keyed(plain, decomposed).to_numpy() == keyed(plain, named)).all(axis=None)
    with pytest.raises(ValueError, match="Two columns are named"):
        keyed(plain, named.set_axis(["e\u0301", "é"], axis=1))


@pytest.mark.parametrize("kind", [LocalDPNoise, SampledDPNoise])
def test_binding_the_width_changes_nothing(kind):
    noise = kind(1.0, (0, 1), **LABELS)
    X = np.zeros((200, 3))
    y = [0] * 200
    labels = noise.perturb_labels(y, key=KEY, ids=range(200))
    first = keyed(noise, X)
    for later in (noise, pickle.loads(pickle.dumps(noise))):
        assert later.n_features == 3
        np.testing.assert_array_equal(keyed(later, X), first)
        assert later.perturb_labels(y[::-1], key=KEY, ids=range(199, -1, -1))[::-1] == labels


def test_another_columns_noise_changes_nothing():
    X = people(50)
    alone = keyed(GaussianNoise({"a": 2.0}), X[["a"]])
    assert_same(keyed(GaussianNoise({"a": 2.0, "b": 5.0}), X[["a", "b"]])[["a"]], alone)


def noise_of(ids):
    """The noise that each id gets on a value of 0."""
    return GaussianNoise(1.0).perturb(np.zeros((len(ids), 1)), key=KEY, ids=ids).ravel().tolist()


def test_an_id_is_the_same_in_any_type():
    plain = [7, -3, 100_000]
    for ids in (
        ["7", " -3 ", "1e+05"],
        ["7.0", Decimal("-3.00"), Decimal("1E+5")],
        [7.0, np.int8(-3), np.float32(1e5)],
        np.array(plain, "f4"),
        np.ma.array(plain),
        pd.Series(plain, dtype="Int32"),
        pd.Series(plain, dtype="category"),
        pd.Index(map(str, plain)),
        pl.Series(plain, dtype=pl.Int128),
        pa.array(map(str, plain)).dictionary_encode(),
    ):
        assert noise_of(ids) == noise_of(plain), ids
    large = [2**63 - 1, 2**63, 2**64 - 1]
    assert noise_of(np.array(large, "u8")) == noise_of(list(map(str, large)))
    assert noise_of(np.array([2**63 - 1, -(2**63)])) == noise_of([str(2**63 - 1), -(2**63)])
    assert noise_of(["Zürich", UUID(int=5)]) == noise_of(["Zu\u0308rich", str(UUID(int=5))])


def test_different_ids_stay_different():
    ids = [7, "007", -7, 2**64 - 7, 2**64 + 7, 2**53, 2**53 + 1, 10**40, "ann", "Ann", "7e0", "7.5"]
    ids += ["7.1e+00", f"{2**53 + 3}.0", 2**53 + 4]
    assert len(set(noise_of(ids))) == len(ids)


def test_repeated_ids_are_refused():
    with pytest.raises(ValueError, match="Rows 0 and 2 have the same id"):
        noise_of([7, 8, "7"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": None}, "given together"),
        ({"key": None}, "given together"),
        ({"random_state": 0}, "not both"),
        ({"key": KEY + b"\n"}, "32 secret bytes.*has 33"),
        ({"key": KEY.decode()}, "32 secret bytes.*type is str"),
        ({"ids": [1]}, "1 ids for 2 rows"),
        ({"ids": "id"}, "one id per row"),
        ({"ids": [1, None]}, "row 1 is missing"),
        ({"ids": ["a", " "]}, "row 1 is missing"),
        ({"ids": [pd.NA, 1]}, "row 0 is missing"),
        ({"ids": np.array([1, np.nan])}, "row 1 is missing"),
        ({"ids": np.ma.array([1, 2], mask=[0, 1])}, "row 1 is missing"),
        ({"ids": pa.array([2**60, None])}, "row 1 is missing"),
        ({"ids": [1, 2.0**53]}, "lost digits"),
        ({"ids": pl.Series([1, 2**24], dtype=pl.Float32)}, "lost digits"),
        ({"ids": [1, 1.5]}, "fraction"),
        ({"ids": [True, False]}, "not bool"),
        ({"ids": np.array([1, 2], "M8[ns]")}, "not datetime64"),
    ],
)
def test_refusals(arguments, message):
    noise = GaussianNoise(1.0, **LABELS)
    for method, rows in (noise.perturb, [[0.0], [1.0]]), (noise.perturb_labels, [0, 1]):
        with pytest.raises((ValueError, TypeError), match=message) as caught:
            method(rows, **{"key": KEY, "ids": [1, 2]} | arguments)
        assert KEY.decode() not in str(caught.value)


def test_nothing_keeps_or_shows_the_key():
    noise = LocalDPNoise(1.0, (0, 1), **LABELS)
    keyed(noise, np.zeros((2, 1)))
    assert KEY not in pickle.dumps(vars(noise))
    with pytest.raises(ValueError, match="missing") as caught:
        noise.perturb([[0.0]], key=KEY, ids=[None])
    frames = traceback.StackSummary.extract(
        traceback.walk_tb(caught.tb.tb_next), capture_locals=True
    )
    assert KEY.decode() not in "".join(frames.format())
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(as_secret(KEY))


def test_another_key_column_value_or_noise_gives_unrelated_noise():
    X = np.zeros((5000, 2))
    unit = GaussianNoise(1.0)
    draws = [
        *keyed(unit, X).T,
        keyed(unit, X, KEY[::-1])[:, 0],
        keyed(unit, X + 1e-9)[:, 0],
        keyed(unit, X + 1.7e9)[:, 0],
        keyed(unit, X + 1.7e9 + 1)[:, 0],  # float32 would take it for the last
        keyed(GaussianNoise(2.0), X)[:, 0],
        keyed(GaussianNoise(1.0, bounds=(-1, 1)), X)[:, 0],
        keyed(LaplaceNoise(1.0), X)[:, 0],
        np.roll(keyed(unit, X)[:, 0], 1),
    ]
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 0.06  # 4.2 standard errors


def test_equal_noise_never_shows_a_small_change():
    X = np.random.default_rng(0).uniform(1, 1e6, (5000, 1))
    noise = UniformNoise(1.0)
    before = keyed(noise, X)
    moved = keyed(noise, X + 1e-4) - before
    assert 0 < (moved == 0).mean() < 0.1
    assert not np.isclose(moved, 1e-4, rtol=1e-3).any()
    assert np.abs(before - X).max() < 1 + 1 / 256


@pytest.mark.parametrize("noise", NOISES[3:5], ids=["local", "sampled"])
def test_a_change_touches_its_own_cell_and_never_the_columns_sent(noise):
    X = people(2000).assign(b=1.0)
    before = keyed(noise, X)
    after = keyed(noise, X.assign(b=8.0))
    assert_same(before.drop(columns="b"), after.drop(columns="b"))
    assert_same(before.isna(), after.isna())
    assert (before["b"].dropna() != after["b"].dropna()).mean() > 0.9
    assert_same(keyed(noise, X.assign(b=11.0)), keyed(noise, X.assign(b=np.inf)))


@pytest.mark.filterwarnings("ignore:A seed is for simulation")
@every_noise
def test_the_law_is_that_of_fresh_noise(noise):
    n = 20_000
    X = pd.DataFrame({"a": np.full(n, 0.7), "b": 12, "job": "vet"})
    fresh = noise
    if isinstance(noise, SampledDPNoise):  # which under a key never sends None
        options = {"categories": {"job": JOBS["job"][:-1]}, "n_reported": noise.n_reported}
        fresh = SampledDPNoise(noise.epsilon, noise.bounds, **options)
        pd.testing.assert_frame_equal(keyed(noise, people(200)), keyed(fresh, people(200)))
    both = pd.concat([keyed(noise, X), fresh.perturb(X, random_state=0)], ignore_index=True)
    a, b = (pd.qcut(both[name], 5, labels=False, duplicates="drop").fillna(-1) for name in "ab")
    outcome = (a * 10 + b) * 10 + both["job"].factorize()[0]
    counts = stats.contingency.crosstab(both.index < n, outcome).count
    assert stats.chi2_contingency(counts).pvalue > ALPHA / len(NOISES)


def test_a_label_and_a_feature_with_the_same_list_get_unrelated_noise():
    noise = GaussianNoise(0, categories={0: [0, 1, 2]}, category_epsilon=1.0, **LABELS)
    y = np.zeros(5000, int)
    labels = noise.perturb_labels(y, key=KEY, ids=range(5000))
    counts = stats.contingency.crosstab(labels, keyed(noise, y[:, None])[:, 0]).count
    assert stats.chi2_contingency(counts).pvalue > ALPHA
