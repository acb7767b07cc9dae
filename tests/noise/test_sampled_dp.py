"""`SampledDPNoise`. Statistical tests are seeded, at a significance level of ALPHA."""

import itertools
import math
from collections import Counter
from decimal import Context
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

from ppfdt.noise import Noise, SampledDPNoise, _discrete
from ppfdt.noise._keystream import Keystream

ALPHA = 1e-3
pytestmark = pytest.mark.filterwarnings(
    "ignore:A seed is for simulation", "ignore:.*not among (its|the) public"
)


class Scripted(Keystream):
    """Gives the listed words in order."""

    def __init__(self, *words):
        self._script = list(words)

    def words(self, count, bits):
        drawn = self._script[:count]
        self._script = self._script[count:]
        return np.array(drawn, dtype=f"u{bits // 8}")


class Forced(Keystream):
    """Gives every coin one 53-bit integer, and the listed arrays as uniform draws."""

    def __init__(self, coin, *draws):
        self._coin = coin
        self._draws = list(draws)
        self._prefixed = False

    def words(self, count, bits):
        word = self._coin >> 37 if bits == 16 else self._coin << (27 if self._prefixed else 11)
        self._prefixed = bits == 16
        return np.full(count, word % 2**64, dtype=f"u{bits // 8}")

    def below(self, count, limit):
        draws, expected_limit = self._draws.pop(0)
        assert (len(draws), limit) == (count, expected_limit)
        return draws

    below_small = below


def every_draw(*limits):
    """Each combination of uniform draws once, as arguments for `Forced`."""
    combinations = np.array(list(itertools.product(*map(range, limits))))
    return len(combinations), list(zip(combinations.T, limits, strict=True))


def exact_law(sample, *limits):
    """The law of ``sample(stream, n)``, from its real threshold and every uniform draw."""
    n, draws = every_draw(*limits)

    def counts(coin):
        return Counter(sample(Forced(coin, *draws), n).tolist())

    heads = counts(0)
    tails = counts(2**53 - 1)
    low = 0
    high = 2**53 - 1
    while high - low > 1:  # to the first coin that is tails
        middle = (low + high) // 2
        low, high = (middle, high) if counts(middle) == heads else (low, middle)
    keep = Fraction(high, 2**53)
    return {out: (keep * heads[out] + (1 - keep) * tails[out]) / n for out in tails}


def wave_law(sampling, true_bin):
    def sample(stream, n):
        return _discrete.square_wave(stream, np.full(n, true_bin), sampling)

    return exact_law(sample, *[sampling.window] * bool(sampling.reach), sampling.cells)


def response_law(values, keep, code):
    def sample(stream, n):
        return _discrete.respond(stream, np.full(n, code), len(values), keep)

    return exact_law(sample, len(values))


def pick_law(width, count):
    n, draws = every_draw(*range(width - min(count, width - count) + 1, width + 1))
    marks = _discrete.pick_columns(Forced(0, *draws), n, width, count)
    return {picked: Fraction(k, n) for picked, k in Counter(map(tuple, marks.tolist())).items()}


def row_laws(noise):
    """Give P(output | row) for (number, number, category, label). -1 is missing, None unsent."""
    channel = noise._channel(None, [False, False, True])
    sampling = channel.sampling
    picks = pick_law(3, channel.sampling.reported)
    numbers = {k: wave_law(sampling, k) for k in range(-1, sampling.bins)}
    categories, labels = (
        {k: response_law(*response, k) for k in range(-1, len(response[0]))}
        for response in (channel.responses[2], channel.labels)
    )
    laws = {}
    for encoded in itertools.product(numbers, numbers, categories, labels):
        cell_laws = [
            numbers[encoded[0]],
            numbers[encoded[1]],
            categories[encoded[2]],
            labels[encoded[3]],
        ]
        row_law = {}
        for picked, chance in picks.items():
            is_sent = (*picked, True)  # the label always is
            parts = [
                law if sent else {None: 1} for law, sent in zip(cell_laws, is_sent, strict=True)
            ]
            for output in itertools.product(*parts):
                row_law[output] = chance * math.prod(map(dict.get, parts, output))
        laws[encoded] = row_law
    return laws


def exact_log(ratio):
    context = Context(prec=90)
    return Fraction(context.ln(context.divide(ratio.numerator, ratio.denominator)))


def exact_epsilon(laws):
    """The log of the largest ratio between two inputs' probabilities of one output."""
    laws = list(laws.values())
    assert all(law.keys() == laws[0].keys() and sum(law.values()) == 1 for law in laws)
    chances = ([law[output] for law in laws] for output in laws[0])
    return exact_log(max(max(by_input) / min(by_input) for by_input in chances))


def small_noise(n_reported):
    """Three bins keep the whole channel small enough to list."""
    noise = SampledDPNoise(
        1.5,
        ([0, -3, 0], [3, 3, 1]),
        categories={2: [0, 1]},
        n_reported=n_reported,
        label_epsilon=0.75,
        classes=[0, 1],
    )
    noise._grid = 3, 1
    return noise


@pytest.mark.parametrize("n_reported", [1, 2, 3])
def test_the_whole_channel_spends_the_total_and_no_more(n_reported):
    epsilon = exact_epsilon(row_laws(small_noise(n_reported)))
    assert Fraction(9, 4) - Fraction(1, 10**12) < epsilon < 2.25


def test_the_enumeration_catches_a_budget_that_is_a_billionth_too_large(monkeypatch):
    keep = _discrete.keep_probability
    wrong = Fraction(10**9 + 1, 10**9)
    monkeypatch.setattr(_discrete, "keep_probability", lambda e, *rest: keep(e * wrong, *rest))
    assert exact_epsilon(row_laws(small_noise(1))) > 2.25


@pytest.mark.parametrize("epsilon", [0.001, 1, 8 / 3, 7, 1e6])
def test_the_default_wave_is_the_published_table_and_spends_its_share(epsilon):
    sampling = SampledDPNoise(epsilon, (0, 1))._channel(None, [False]).sampling
    laws = {k: wave_law(sampling, k) for k in (-1, 0, 1, sampling.bins - 1)}
    assert min(epsilon, 30) * 0.99 < exact_epsilon(laws) < epsilon
    assert set(laws.pop(-1).values()) == {Fraction(1, sampling.cells)}
    for k, law in laws.items():
        assert [float(law[cell]) for cell in sorted(law)] == pytest.approx(
            sampling.table()[:, k], rel=1e-12
        )


@pytest.mark.parametrize(("width", "count"), [(2, 1), (5, 2), (6, 3), (6, 4), (8, 4)])
def test_every_set_of_columns_is_exactly_as_likely(width, count):
    law = pick_law(width, count)
    assert set(map(sum, law)) == {count}
    assert set(law.values()) == {Fraction(1, math.comb(width, count))}


@pytest.mark.parametrize("limit", [1, 2, 21, 1000, 1024])
def test_small_uniform_integers_are_exact(limit):
    rejected = 2**16 % limit  # these are given a word that is rejected again, and then a 0
    stream = Scripted(*range(2**16), *[2**16 - 1] * rejected, *[0] * rejected)
    counts = np.bincount(stream.below_small(2**16, limit)).tolist()
    assert counts == [2**16 // limit + rejected] + [2**16 // limit] * (limit - 1)


@pytest.mark.parametrize("n_reported", [1, 2])  # few numbers are gathered, and many are not
@pytest.mark.parametrize(
    ("row", "label", "encoded"),
    [([0.2, 2.9, 1], 0, (0, 2, 1, 0)), ([np.nan, -np.inf, 7], None, (-1, 0, -1, -1))],
)
def test_perturb_has_the_enumerated_law(n_reported, row, label, encoded):
    noise = small_noise(n_reported)
    n = 40_000
    law = row_laws(noise)[encoded]
    noisy = noise.perturb(np.tile(row, (n, 1)), random_state=0)
    cells = (noisy - [0, -3, 0]) / [1, 2, 1] + [0.5, 0.5, 0]
    cells = np.where(np.isnan(cells), None, cells)
    seen = Counter(zip(*cells.T, noise.perturb_labels([label] * n, random_state=0), strict=True))
    assert seen.keys() == law.keys()
    expected = [float(n * chance) for chance in law.values()]
    assert stats.chisquare([seen[output] for output in law], expected).pvalue > ALPHA


@pytest.mark.parametrize("n_reported", [2, 5])
def test_the_values_have_no_say_in_which_columns_are_sent(n_reported, monkeypatch):
    monkeypatch.setattr("os.urandom", bytes)
    noise = SampledDPNoise(4, (2, 4), categories={5: [0, 1]}, n_reported=n_reported)
    sent = [
        ~np.isnan(noise.perturb(np.full((20_000, 6), value)))
        for value in (1, 3, np.nan, np.inf, -1.7e308)
    ]
    assert (np.array(sent) == sent[0]).all()
    assert (sent[0].sum(axis=1) == n_reported).all()
    assert stats.chisquare(np.unique(sent[0], axis=0, return_counts=True)[1]).pvalue > ALPHA


def test_odd_numbers_are_indistinguishable_from_their_stand_ins(monkeypatch):
    monkeypatch.setattr("os.urandom", bytes)
    noise = SampledDPNoise(10, (2, 2.5), n_reported=5)
    odd = [np.inf, -np.inf, 1.7e308, -5, 2 + 1e-9]
    plain = [2.5, 2, 2.499, 2.001, 2]
    np.testing.assert_array_equal(noise.perturb([odd] * 50), noise.perturb([plain] * 50))


def test_the_variance_is_that_of_values_spread_evenly():
    X = np.random.default_rng(0).uniform(-1, 5, (100_000, 1))
    noise = SampledDPNoise(2, (-1, 5))
    squared_errors = (noise.perturb(X, random_state=0) - X) ** 2
    assert stats.ttest_1samp(squared_errors, noise.variance).pvalue > ALPHA


LISTS = {"text": ["a", "b"], "flag": [False, True], "code": [1, 2], "half": [0.5, 2]}
FULL = {"x": [1.5], "k": [3], "text": ["a"], "flag": [True], "code": [2], "half": [0.5]}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_keeps_its_kind_and_shape_and_its_types_tell_nothing(make):
    noise = SampledDPNoise(200, {"x": (0, 4), "k": (0, 4)}, categories=LISTS, n_reported=2)
    schemas = []
    for values, n in [(FULL, 200), (FULL, 1), (dict.fromkeys(FULL, (None,)), 200), (FULL, 0)]:
        table = make({name: list(value) * n for name, value in values.items()})
        noisy = noise.perturb(table, random_state=0)
        assert (type(noisy), noisy.shape) == (type(table), table.shape)
        schemas.append(dict(noisy.dtypes) if make is pd.DataFrame else noisy.schema)
        for row in pa.table(noisy).to_pylist():
            sent = {name: value for name, value in row.items() if value is not None}
            assert (list(row), len(sent)) == (list(FULL), 2)
            if values is FULL:
                assert sent == pytest.approx({name: FULL[name][0] for name in sent}, abs=0.3)
    assert all(schema == schemas[0] for schema in schemas)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_nothing_lies_under_a_missing_value(make, monkeypatch):
    monkeypatch.setattr("os.urandom", bytes)
    noise = SampledDPNoise(1, {"x": (0, 4)}, categories={"code": [1, 2]}, n_reported=1)
    hidden = []
    for x, code in ((0.0, 1), (4.0, 2)):
        noisy = noise.perturb(make({"x": [x] * 64, "code": [code] * 64}))
        for column in pa.table(noisy).columns:
            values = np.frombuffer(column.chunk(0).buffers()[1], "u8")[:64]
            hidden.append(values[column.is_null().to_numpy()].tolist())
    assert all(hidden)
    assert hidden[:2] == hidden[2:]


@pytest.mark.parametrize(
    ("X", "listed", "dtype"),
    [
        ([[1, 1]] * 50, [0, 1], "f8"),
        (np.ones((50, 2), "f4", order="F"), [0, 1], "f8"),
        (np.ones((50, 2), bool), [False, True], "f8"),
        (np.ma.array(np.ones((50, 2)), mask=True, hard_mask=True), [0, 1], "f8"),
        ([[1.5, "a"]] * 50, ["a", "b"], "O"),
    ],
)
def test_an_array_comes_back_plain_with_one_value_in_each_row(X, listed, dtype):
    before = repr(X)
    noisy = SampledDPNoise(1, (0, 2), categories={1: listed}, n_reported=1).perturb(
        X, random_state=0
    )
    assert (type(noisy), noisy.dtype, repr(X)) == (np.ndarray, dtype, before)
    assert pd.isna(noisy).sum(axis=1).tolist() == [1] * 50
    assert set(noisy[~pd.isna(noisy[:, 1]), 1]) == set(listed)


def test_a_table_of_categories_alone_and_a_listed_none():
    noise = SampledDPNoise(1, {}, categories={"a": ["x", "y", None], "b": [0, 1]}, n_reported=1)
    noisy = noise.perturb(pd.DataFrame({"a": None, "b": 0}, index=range(5, 99)), random_state=0)
    assert noisy.index.tolist() == list(range(5, 99))
    assert set(noisy.notna().sum(axis=1)) == {0, 1}
    assert noise.categories["a"] == ("x", "y", None)
    assert Noise.from_json(noise.to_json()) == noise


@pytest.mark.parametrize("truth", ["x", None, "y"])
def test_a_listed_none_is_one_more_category_to_randomised_response(truth):
    noise = SampledDPNoise(1, {}, categories={"a": ["x", None, "y"]})
    noisy = noise.perturb(pd.DataFrame({"a": [truth] * 30_000}, dtype=object), random_state=0)
    shares = noisy["a"].fillna("missing").value_counts(normalize=True)
    for value in ("x", None, "y"):
        expected = (np.e if value == truth else 1) / (np.e + 2)
        assert shares[value or "missing"] == pytest.approx(expected, abs=0.012)  # 4 standard errors


def test_the_file_fixes_what_a_later_tuning_would_choose_otherwise(monkeypatch):
    noise = SampledDPNoise(8, (0, 1))
    X = np.zeros((9, 21))
    assert (noise.n_features, noise.n_reported) == (None, None)
    noisy = noise.perturb(X, random_state=0)
    text = noise.to_json()
    for name, value in (("reported_columns", 20), ("wave_reach", 2)):
        monkeypatch.setattr(f"ppfdt.noise._tuning.{name}", lambda *_, value=value: value)
    monkeypatch.setattr("ppfdt.noise._tuning.BINS", 5)
    assert SampledDPNoise(8, ([0] * 21, 1)).n_reported == 20
    np.testing.assert_array_equal(Noise.from_json(text).perturb(X, random_state=0), noisy)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SampledDPNoise(1, None), "bounds are required"),
        (lambda: SampledDPNoise(1, (0, np.inf)), "finite"),
        (lambda: SampledDPNoise(1, (0, 1), n_reported=0), "n_reported must lie"),
        (lambda: SampledDPNoise(1, (0, 1), n_reported=True), "whole number"),
        (lambda: SampledDPNoise(1, (0, 1), n_reported="all"), '"auto" or'),
        (lambda: SampledDPNoise(1, (0, 1), n_reported=2).perturb([[0]]), "a row has 1 col"),
        (lambda: SampledDPNoise(1, ([0, 0], 1)).perturb([[0]]), "for 2 columns"),
        (lambda: SampledDPNoise(1, {}, categories={"c": ["a", None]}), "two or more beside"),
        (lambda: SampledDPNoise(1, (0, 1)).perturb(pd.DataFrame({"c": ["a"]})), "no public cat"),
        (lambda: SampledDPNoise(1, (1e16, 1e16 + 2)).perturb([[0]]), "lost in rounding"),
        (lambda: SampledDPNoise(1, ([0], 1)).cdf(0), "no cdf"),
    ],
)
def test_what_would_weaken_the_guarantee_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
