"""`audit` under additive noise and `LocalDPNoise`, beside closed forms and slow references."""

import io
import json
import math
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

from ppfdt._audit import audit
from ppfdt._audit._information import additive_bits, response_bits
from ppfdt._audit._linkage import Linker
from ppfdt._audit._trial import Trial
from ppfdt.datasets import make_waveform
from ppfdt.noise import GaussianNoise, LaplaceNoise, LocalDPNoise, UniformNoise
from ppfdt.noise._laws import GAUSSIAN, LAPLACE, UNIFORM
from ppfdt.noise._owner_table import OwnerTable

LEVELS = (np.arange(20_000) + 0.5) / 20_000


def people(n=400):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "pay": np.where(rng.random(n) < 0.1, np.nan, rng.normal(50, 10, n)),
            "kids": rng.integers(0, 4, n),
            "town": rng.choice(["a", "b", None], n),
            "job": rng.choice(["x", "y", "z", None], n),
        }
    )


@pytest.mark.parametrize("snr", [0.003, 0.5, 1, 1.7, 100])
def test_information_of_normal_values(snr):
    bits = additive_bits(3 * stats.norm.ppf(LEVELS), GAUSSIAN, 9 / snr)
    assert bits == pytest.approx(math.log2(1 + snr) / 2, rel=0.005)


def test_information_in_other_closed_forms():
    # X uniform on a width a, under wider uniform noise of width b: a / 2b nats.
    assert additive_bits(LEVELS, UNIFORM, 2**2 / 12) == pytest.approx(0.25 / math.log(2), rel=0.03)
    assert additive_bits(np.array([0, 1e6, 1e12, 1e13]), LAPLACE, 1) == pytest.approx(2, abs=1e-3)
    assert additive_bits(np.ones(9), GAUSSIAN, 1) == pytest.approx(0, abs=1e-9)
    flipped = stats.entropy([0.25, 0.75], base=2)
    assert response_bits(np.array([0, 1]), 2, 0.5) == pytest.approx(1 - flipped)
    assert response_bits(np.array([-1, -1]), 2, 0.5) == pytest.approx(0)


def test_waveform_at_snr_1():
    X, y = make_waveform(4000, random_state=0)
    noise = GaussianNoise.from_snr(X)
    report = audit(X, noise, y=y, random_state=0)
    assert (report.epsilon, report.unprotected) == (None, [])
    assert "not differential privacy" in str(report)

    correlation = np.corrcoef(X.T)
    best = np.diag(np.linalg.inv(correlation + np.eye(21)))
    assert best.max() == pytest.approx(0.73, abs=0.01)
    for column, sigma, share in zip(report.columns, noise.sigma, best, strict=True):
        assert column.snr == pytest.approx(1)
        assert column.privacy_loss == pytest.approx(1 - 2**-0.5, abs=0.005)
        assert column.interval_width == pytest.approx(3.92 * sigma, rel=1e-3)
        assert column.linear.noise_removed == pytest.approx(share, abs=0.035)
    bits = np.log2(np.linalg.det(correlation + np.eye(21))) / 2
    assert report.row.information_bits == pytest.approx(bits)
    assert report.row.restoration.noise_removed > report.row.linear.noise_removed - 0.03
    assert report.linkage.extreme > report.linkage.overall + 0.1
    by_class = report.linkage.classes
    assert {c.label: c.rows for c in by_class} == dict(enumerate(np.bincount(y)))
    assert sum(c.rows * c.matched for c in by_class) == pytest.approx(4000 * report.linkage.overall)


def test_unprotected_columns_give_away_the_ones_they_predict():
    table = people().assign(copy=lambda t: t.kids * 2.0, code=lambda t: (t.job == "x") * 5.0)
    report = audit(
        table, GaussianNoise({"pay": 9, "kids": 1, "copy": 0, "code": 2}), random_state=0
    )
    assert report.unprotected == ["town", "job", "copy"]
    removed = {c.name: c.linear.noise_removed for c in report.columns if c.linear}
    assert min(removed["kids"], removed["code"]) > 0.95
    assert removed["pay"] == pytest.approx(81 / 181, abs=0.12)


@pytest.mark.parametrize(
    ("kind", "law"),
    [
        (GaussianNoise, stats.norm()),
        (LaplaceNoise, stats.laplace()),
        (UniformNoise, stats.uniform(-1, 2)),
    ],
)
def test_linkage_picks_the_most_likely_original(kind, law):
    table = people(90)
    everyone = np.arange(90)
    noise = kind(1, categories={"job": ["x", "y", "z"]}, category_epsilon=1)
    trial = Trial(OwnerTable(table, None, noise), everyone, noise)
    released = trial.release(np.random.default_rng(0))
    numbers = table[["pay", "kids"]].to_numpy()
    towns = table["town"].fillna("").to_numpy()
    expected = []
    for i in everyone:
        noisy = released.numbers[i]
        report = "xyz"[released.responses[i, 0]]
        chance = np.nanprod(law.pdf(noisy - numbers), axis=1) * (towns == towns[i])
        chance *= (np.isnan(numbers) == np.isnan(noisy)).all(axis=1)
        chance *= np.where(table.job.isna(), 1 / 3, math.e ** (table.job == report) / (math.e + 2))
        best = np.isclose(chance, chance.max(), rtol=1e-12, atol=0)
        expected.append(best[i] / best.sum())
    np.testing.assert_allclose(Linker(trial).link(released, everyone)[0], expected)


def test_identical_rows_hide_among_each_other():
    X = np.repeat([[0.0], [100.0]], 20, axis=0)
    assert audit(X, GaussianNoise(1), random_state=0).linkage.overall == pytest.approx(1 / 20)


def test_outliers_are_found_even_outside_the_sample():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    X[[17, 15_000]] = [[30, 0], [0, -40]]
    report = audit(X, GaussianNoise(1), max_rows=500, random_state=0)
    assert (report.n_rows, report.n_sampled) == (20_000, 500)
    assert 590 <= report.linkage.pool_size <= 600
    assert [(r.row, r.matched) for r in report.linkage.riskiest[:2]] == [(15_000, 1), (17, 1)]
    assert report.linkage.overall < 0.03


def test_rounding_finds_the_rare_ones_of_a_flag():
    X = (np.arange(3000) % 10 == 0)[:, None] * 1.0
    zero, one = audit(X, GaussianNoise(0.3), random_state=0).columns[0].values
    recall = stats.norm.cdf(0.5 / 0.3)
    assert (zero.value, zero.rows, one.value, one.rows) == (0, 2700, 1, 300)
    assert one.recall == pytest.approx(recall, abs=0.04)
    assert one.precision == pytest.approx(recall / (recall + 9 * (1 - recall)), abs=0.06)


def test_local_dp_reports_its_epsilon_for_any_kind_of_table():
    lists = {"town": ["a", "b", None], "job": ["x", "y", "z"]}
    noise = LocalDPNoise(2, (0, 100), categories=lists)
    table = people()
    first, *others = (
        audit(form, noise, y=table["kids"] > 1, random_state=0)
        for form in (table, pl.from_pandas(table), pa.Table.from_pandas(table))
    )
    assert others == [first, first]
    assert (first.epsilon, first.unprotected, noise.n_features) == (2, [], None)
    assert first.linkage.overall < math.exp(2) / 400
    assert [value.value for value in first.columns[2].values] == lists["town"]
    assert json.loads(json.dumps(first.to_dict(), allow_nan=False)) == first.to_dict()


@pytest.mark.parametrize(
    "table",
    [
        people(50).assign(empty=np.nan, constant=0.1),
        people(50)[["town", "job"]],
        pd.DataFrame(np.eye(30)),
    ],
)
def test_odd_tables_give_a_finite_report(table):
    report = audit(table, GaussianNoise(1), random_state=0)
    as_json = json.dumps(report.to_dict(), allow_nan=False)
    assert len(json.loads(as_json)["columns"]) == table.shape[1]
    assert "nan" not in str(report)
    assert len(report.plot().axes) == 2


def test_many_classes_are_cut_to_the_most_exposed_in_the_text():
    X = np.r_[np.zeros(99), 50][:, None]
    report = audit(X, GaussianNoise(1), y=np.arange(100) // 2, random_state=0)
    listed = [line.split()[1] for line in str(report).splitlines() if line.startswith("class ")]
    assert (len(report.linkage.classes), len(listed), listed[0]) == (50, 28, "49")
    assert "22 less exposed classes" in str(report)


def test_names_stay_text():
    name = r"$\nonsense{$"
    table = people(50).rename(columns={"pay": name, "town": "\x1b[2J"})
    report = audit(table, GaussianNoise(1), y=[name] * 50, random_state=0)
    assert "\x1b" not in str(report)
    figure = report.plot()
    figure.savefig(io.BytesIO())
    assert name in [label.get_text() for label in figure.axes[0].get_yticklabels()]


def test_bad_input_names_its_cause():
    X = np.ones((30, 2))
    noise = GaussianNoise(1)
    for call, message in [
        (lambda: audit(X[:5], noise), "at least 20 rows"),
        (lambda: audit(X, 1.0), "must be a Noise"),
        (lambda: audit(X, noise, y=[1, 2]), "30 rows and y has 2"),
        (lambda: audit(X, noise, y=np.arange(30) / 7), "continuous"),
        (lambda: audit(X, noise, y=[1] * 29 + [None]), "row 29 of y is missing"),
        (lambda: audit(X, noise, max_rows=0), "max_rows"),
        (lambda: audit(X * [1, np.inf], noise), "row 0, column 1"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_the_headline_names_what_the_body_shows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["pay", "sharp"])
    X["flag"] = (rng.random(2000) < 0.02) * 1.0
    report = audit(X, GaussianNoise({"pay": 1, "sharp": 0.01, "flag": 0.14}), random_state=0)
    pay, _, flag = report.columns
    assert report.unprotected == ["flag"]
    assert flag.privacy_loss > 0.95 > 0.3 > pay.privacy_loss
    headline = str(report).partition("\n\n")[0]
    assert "unprotected: flag." in headline
    assert "nearly all of: sharp." in headline
    assert "randomised response" in headline


def test_an_attack_that_fails_is_put_in_words():
    X = np.random.default_rng(0).random((300, 2))
    report = audit(X, LocalDPNoise(0.1, (0, 1)), random_state=0)
    assert report.columns[0].linear.variance_explained < 0
    assert "recovers nothing" in str(report)
    assert not re.search(r"-\d+%| / ", str(report))
