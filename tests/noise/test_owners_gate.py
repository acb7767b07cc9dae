"""What `perturb` and `perturb_labels` refuse, and what they let through."""

import itertools
import json
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise, LaplaceNoise, LocalDPNoise, Noise, SampledDPNoise
from ppfdt.noise._runs import Runs, _log_p_value

KEY = bytes(range(32))
PRIVATE = [SampledDPNoise, LocalDPNoise]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    columns = {"age": rng.uniform(18, 90, 500), "pay": rng.uniform(2e4, 1.5e5, 500)}
    return pd.DataFrame(columns | {"job": rng.choice(["vet", "cook", "clerk"], 500)})


def labelled(classes):
    return GaussianNoise(1.0, label_epsilon=1.0, classes=classes)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a@example.org", "b@example.org"]),
        pd.Index([7, 8], name="patient"),
        pd.to_datetime(["1980-01-31", "1975-05-02"]),
        pd.Index([1.5, 2.5]),
        pd.MultiIndex.from_tuples([(1, 2), (3, 4)]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_an_index_that_could_identify_people_is_refused(index):
    noise = labelled([0, 1])
    with pytest.raises(ValueError, match=r"index of X.*reset_index"):
        noise.perturb(pd.DataFrame({"a": [1.0, 2.0]}, index))
    with pytest.raises(ValueError, match=r"index of y.*reset_index"):
        noise.perturb_labels(pd.Series([0, 1], index))


def test_an_index_of_row_numbers_keeps_rows_and_labels_together(table):
    sample = table[["age"]].sample(50, random_state=0)
    assert GaussianNoise(1.0).perturb(sample).index.equals(sample.index)


@pytest.mark.parametrize(
    "column", [["a", "b"], [True, False], pd.Categorical([1, 2])], ids=["text", "bool", "category"]
)
def test_a_column_leaves_as_it_is_only_if_it_is_cleared(column):
    X = pd.DataFrame({"a": [1.0, 2.0], "b": column})
    with pytest.raises(ValueError, match=r"'b' unprotected.*clear="):
        GaussianNoise(1.0).perturb(X)
    W = GaussianNoise(1.0, clear=["b"]).perturb(X)
    pd.testing.assert_series_equal(W["b"], X["b"])
    assert (W["a"] != X["a"]).all()


@pytest.mark.parametrize("kind", PRIVATE)
def test_a_cleared_column_takes_none_of_the_budget(kind, table):
    bounds = {"age": (18, 90), "pay": (2e4, 1.5e5)}
    ids = np.arange(500)
    whole = kind(4.0, bounds, clear=["job"]).perturb(table, key=KEY, ids=ids)
    part = kind(4.0, bounds).perturb(table[["age", "pay"]], key=KEY, ids=ids)
    pd.testing.assert_frame_equal(whole, part.assign(job=table["job"]))


def test_clear_is_stored_in_a_format_that_earlier_releases_refuse():
    noise = GaussianNoise(1.0, clear=["job"])
    assert Noise.from_json(noise.to_json()).clear == ("job",)
    assert noise != GaussianNoise(1.0)
    assert json.loads(noise.to_json())["version"] == 3
    assert json.loads(GaussianNoise(1.0).to_json())["version"] == 1
    with pytest.raises(ValueError, match="in clear, but has bounds"):
        SampledDPNoise(1.0, {"a": (0, 1)}, clear=["a"])


@pytest.mark.parametrize(
    "noise",
    [
        GaussianNoise(1000.0, clear=[0]),
        GaussianNoise(1.0, categories={0: [0, 1]}, category_epsilon=1),
        GaussianNoise([1.0, 1000.0]),
        SampledDPNoise(1.0, (0, 1)),
    ],
    ids=repr,
)
def test_dicts_need_a_noise_that_names_their_columns(noise):
    with pytest.raises(ValueError, match="must name its columns"):
        noise.perturb([{"zone": 1, "salary": 51_234.0}])


@pytest.mark.parametrize("kind", PRIVATE)
@pytest.mark.parametrize("pay", [(20, 150), (2e6, 1.5e7), (-1, 1)])
def test_bounds_in_another_unit_are_refused(kind, pay, table):
    with pytest.raises(ValueError, match="'pay' lie outside its bounds"):
        kind(4.0, {"age": (18, 90), "pay": pay}, clear=["job"]).perturb(table)


def test_bounds_that_squeeze_the_table_into_one_bin_are_refused(table):
    with pytest.raises(ValueError, match="'pay' are tiny beside its bounds"):
        SampledDPNoise(4.0, {"age": (0, 100), "pay": (0, 1.5e7)}, clear=["job"]).perturb(table)


def test_a_stream_goes_on_though_one_column_has_not_yet_reached_its_bounds():
    X = np.random.default_rng(0).random((2000, 3))
    X[:, 0] = np.linspace(0, 0.01, 2000)
    noise = SampledDPNoise(4.0, (0, 1))
    with pytest.warns(UserWarning, match="column 0 are tiny") as caught:
        noisy = [noise.perturb(batch) for batch in np.split(X, 4)]
    assert len(caught) == 1
    assert sum(map(len, noisy)) == 2000


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.lognormal(0, 2, 1000),  # a third is clipped
        lambda rng: np.where(rng.random(1000) < 0.97, 0, rng.uniform(1, 3, 1000)),
        lambda rng: np.full(1000, 7.0),
        lambda rng: np.full(1000, np.nan),
    ],
)
def test_odd_columns_within_right_bounds_pass(make):
    X = make(np.random.default_rng(0))[:, None]
    assert np.isfinite(SampledDPNoise(2.0, (0, 3)).perturb(X)).all()


@pytest.mark.parametrize(
    ("listed", "message"),
    [(["1", "2", "3"], "not on the noise's public list"), (["Vet", "cook", "clerk"], "Spell")],
)
def test_a_list_that_does_not_fit_is_refused(listed, message, table):
    with pytest.raises(ValueError, match=message):
        SampledDPNoise(2.0, {}, categories={"job": listed}).perturb(table[["job"]])
    with pytest.raises(ValueError, match=message):
        labelled(listed).perturb_labels(table["job"])


def test_a_list_that_no_model_takes_is_refused_before_anything_leaves():
    noise = SampledDPNoise(2.0, {}, categories={"code": list(range(20_001))})
    with pytest.raises(ValueError, match="20,001 public categories"):
        noise.perturb(pd.DataFrame({"code": [1, 2]}))


@pytest.mark.filterwarnings("ignore:Values of")
@pytest.mark.parametrize("kind", PRIVATE)
@pytest.mark.parametrize("odd", [None, "n/a", math.inf, -1e300, 10**400, True, b"x"], ids=type)
def test_a_lone_row_is_never_refused_for_its_values(kind, odd):
    noise = kind(4.0, {"age": (18, 90)}, categories={"job": ["vet", "cook"]})
    sent = noise.perturb({"job": odd, "age": odd})
    assert list(sent) == ["age", "job"]
    assert sent["job"] in ("vet", "cook", None)


@pytest.mark.parametrize("ids", [[1, 2, 1], ["a", "b", "a"], np.array([1.0, 2.0, 1.0])])
def test_a_repeated_id_is_refused(ids):
    noise = labelled([0, 1])
    with pytest.raises(ValueError, match="Rows 0 and 2 have the same id"):
        noise.perturb([[1.0], [2.0], [3.0]], key=KEY, ids=ids)
    with pytest.raises(ValueError, match="Rows 0 and 2 have the same id"):
        noise.perturb_labels([0, 1, 1], key=KEY, ids=ids)


SHUFFLED = np.random.default_rng(0).integers(0, 2, 1000)
ORDERS = {
    "ascending": np.repeat([0, 1, 2], 100),
    "in blocks": np.tile(np.repeat([1, 0], 50), 10),
    "a rare class last": np.r_[np.zeros(5000, int), [1] * 8],
    "one class appended": np.r_[SHUFFLED, [2] * 1000],
    "by the index": pd.Series(np.repeat([0, 1], 200)).sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("name", ORDERS)
def test_sorted_labels_are_refused_until_they_are_shuffled(name):
    noise = labelled([0, 1, 2])
    y = ORDERS[name]
    with pytest.raises(ValueError, match=r"sorted.*sample\(frac=1, ignore_index=True\)"):
        noise.perturb_labels(y)
    shuffled = pd.Series(y).sample(frac=1, ignore_index=True, random_state=1)
    assert len(noise.perturb_labels(shuffled)) == len(y)


def test_shuffled_labels_are_never_taken_for_sorted_ones():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        shares = rng.dirichlet(np.full(rng.integers(2, 30), rng.choice([0.05, 1])))
        codes = rng.choice(len(shares), int(2 ** rng.uniform(0, 11)), p=shares)
        assert not Runs.of(codes, len(shares)).is_sorted


def test_the_runs_of_parts_add_up_to_those_of_the_whole():
    rng = np.random.default_rng(0)
    codes = rng.integers(-1, 3, 60).repeat(rng.integers(1, 5, 60))
    total = Runs.of(codes[:0], 3)
    for part in np.split(codes, [0, 7, 7, 8, 50]):
        total = total.plus(Runs.of(part, 3))
    expected = Counter(code for code, _ in itertools.groupby(codes))
    assert total.n_runs.tolist() == [expected[code] for code in range(-1, 3)]


def test_the_chance_of_few_runs_bounds_the_exact_one():
    orders = list(itertools.combinations(range(16), 7))
    runs = np.array([1 + (np.diff(positions) > 1).sum() for positions in orders])
    assert math.exp(_log_p_value(16, 7, 1)) == pytest.approx((runs == 1).mean())
    assert (runs <= 2).mean() <= math.exp(_log_p_value(16, 7, 2)) <= 2 * (runs <= 2).mean()


def deviation(column, kind=GaussianNoise):
    return math.sqrt(kind.from_snr(np.reshape(column, (-1, 1))).variance[0])


@pytest.mark.parametrize("kind", [GaussianNoise, LaplaceNoise])
def test_from_snr_gives_an_ordinary_column_its_own_variance(kind, table):
    assert deviation(table["pay"].to_numpy(), kind) == pytest.approx(table["pay"].std(ddof=0))


@pytest.mark.parametrize("outliers", [[2.5e7], [-1e9], [1e7, 3e8, 5e12]])
def test_from_snr_does_not_show_outliers(outliers, table):
    pay = table["pay"].to_numpy()
    measured = deviation(np.r_[pay, outliers])
    assert measured == deviation(np.r_[pay, np.multiply(outliers, 3)])
    assert measured < 1.1 * pay.std()


@pytest.mark.parametrize(("common", "rare"), [(0, 1), (1, 2), (0, 100), (99, 1)])
@pytest.mark.parametrize("n_rare", [1, 9, 10, 50])
def test_from_snr_gives_a_rare_flag_the_noise_of_a_balanced_one(common, rare, n_rare):
    assert deviation([common] * 2000 + [rare] * n_rare) >= abs(rare - common) / 2


@pytest.mark.filterwarnings("ignore:Outliers inflate")
@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([0] * 991 + [16_690, 93_415] * 4, 1e5),
        ([98_765, np.nan], 1e5),
        ([0, 47_123] + [np.nan] * 50, 1e5),
        ([50_000, 51_000, 9_876_543] + [np.nan] * 50, 1e7),
        ([0] * 50, 1),
        ([np.nan] * 50, 1),
    ],
)
def test_from_snr_shows_only_the_magnitude_of_a_few_rows(column, expected):
    assert deviation(column) == pytest.approx(expected)


@pytest.mark.parametrize("snr", [0.25, 1, 9])
def test_from_snr_keeps_text_with_the_stated_chance(snr):
    X = pd.DataFrame({"job": ["vet", "cook", "clerk", "judge"] * 5000})
    W = GaussianNoise.from_snr(X, snr).perturb(X, random_state=0)
    keep = math.sqrt(snr / (1 + snr))
    assert (W["job"] == X["job"]).mean() == pytest.approx(keep + (1 - keep) / 4, abs=0.012)


def test_from_snr_neither_lists_nor_sends_rare_text():
    jobs = ["vet", "cook"] * 50 + ["astronaut"] * 9 + ["queen"]
    X = pd.DataFrame({"job": jobs, "mail": [f"{k}@example.org" for k in range(110)]})
    noise = GaussianNoise.from_snr(X)
    assert noise.categories == {"job": ("cook", "vet", None), "mail": (None,)}
    W = noise.perturb(X)
    assert set(W["job"].dropna()) == {"vet", "cook"}
    assert W["mail"].isna().all()
