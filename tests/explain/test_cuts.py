"""Printed cuts are short, and still send the rows that were learnt where the model sends them."""

import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

import ppfdt
from ppfdt import CountDPNoise, GaussianNoise, PPFDTClassifier, PPFDTForestClassifier
from ppfdt._input.dates import CLOCK, ISO, date_seconds
from ppfdt._scoring.typical import strata_of
from ppfdt.explain import decision_path, plot_tree, to_graphviz, to_text
from ppfdt.explain._cuts import ColumnFormat
from ppfdt.explain._resolution import strata_fit
from ppfdt.noise._keystream import key_from_seed

pytestmark = pytest.mark.usefixtures("brief_fits")

N_ROWS = 6000
EAGER = {"delta": 0.2, "tau": 0.3, "grace_period": 50, "random_state": 0}
RULE = re.compile(r"(?:(min|max)\()?(\w+)(?:, (\S+)\))? (<=|>) (.*?)( or missing)?")
WHOLE = r"-?\d+"


def passes(rule, table):
    """Mark the rows that meet a printed rule."""
    clip, name, bound, test, cut, or_missing = RULE.fullmatch(rule).groups()
    values = table[name]
    if clip:
        values = values.clip(**{"upper" if clip == "min" else "lower": float(bound)})
    if values.dtype.kind == "M":
        cut = pd.Timestamp(cut)
    else:
        values = values.astype(np.float64)
        cut = float(cut)
    meets = values <= cut if test == "<=" else values > cut
    return (meets | (values.isna() & bool(or_missing))).to_numpy()


def assert_rules_hold(model, table):
    """Apply the first tree's printed rules to a table, and give the cuts as they are written."""
    leaves = model.apply(table).reshape(len(table), -1)[:, 0]
    reaching = [np.ones(len(table), bool)]  # [depth][row]
    cuts = []
    for line in to_text(model, max_depth=None).splitlines():
        if line.startswith("#"):
            continue
        depth = line.count("|   ")
        rule, _, facts = line.replace("|   ", "").partition(": leaf ")
        reaching[depth + 1 :] = [reaching[depth] & passes(rule, table)]
        cuts.append(RULE.fullmatch(rule)[5])
        if facts:
            np.testing.assert_array_equal(reaching[-1], leaves == int(facts.split(",")[0]))
    assert cuts
    return cuts


def stripes(values):
    """Give a table of one column, and labels that change several times along it."""
    table = pd.DataFrame({"v": values})
    return table, (table.v.rank(pct=True).fillna(0) * 7).astype(int) % 2


def whole_numbers(low=0, high=1000, n_rows=N_ROWS):
    return np.random.default_rng(0).integers(low, high, n_rows)


COLUMNS = {
    "whole": (whole_numbers(), WHOLE),
    "few rows": (whole_numbers(n_rows=900), WHOLE),
    "negative": (whole_numbers(-40, 10), WHOLE),
    "large": (whole_numbers(10**9, 2 * 10**9), WHOLE),
    "flag": (whole_numbers(0, 200) == 0, "0"),
    "float32": (whole_numbers().astype(np.float32), WHOLE),
    "some missing": (np.where(whole_numbers() % 7, whole_numbers(), np.nan), WHOLE),
    "halves": (whole_numbers() / 2, r"\d+\.\d{1,2}"),
    "cents": (whole_numbers(-5000, 5000) / 100, r"-?\d+(\.\d{1,3})?"),
    "computed tenths": (whole_numbers(0, 40) * 0.1, r"\d+(\.\d{1,2})?"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_cuts_have_the_digits_that_the_column_needs(name):
    values, pattern = COLUMNS[name]
    table, y = stripes(values + 0)
    if name == "flag":
        y = table.v
    cuts = assert_rules_hold(PPFDTClassifier(**EAGER).fit(table, y), table)
    assert [cut for cut in cuts if not re.fullmatch(pattern, cut)] == []


@pytest.mark.parametrize(
    "model",
    [
        PPFDTClassifier(splitter="bst", **EAGER),
        PPFDTClassifier(adapt_to_drift=True, **EAGER),
        PPFDTForestClassifier(n_estimators=2, **EAGER),
    ],
    ids=["bst", "drift", "forest"],
)
def test_other_models_of_whole_numbers(model):
    table, y = stripes(whole_numbers(18, 90))
    cuts = assert_rules_hold(model.fit(table, y), table)
    assert all(re.fullmatch(WHOLE, cut) for cut in cuts)


FINER = {
    "continuous": np.random.default_rng(0).normal(size=N_ROWS),
    "tiny": whole_numbers() * 1e-9,
    "huge": whole_numbers() * 1e300,
    "thirds": whole_numbers(0, 60) / 3,
    "float32 tenths": (whole_numbers(0, 40) / 10).astype(np.float32),
    "a few decimals": whole_numbers(0, 12) + 0.3 * (np.arange(N_ROWS) % 199 == 1),
    "decimals come late": np.r_[whole_numbers(0, 9, 20_000), whole_numbers(0, 900, 20_000) / 100],
}


@pytest.mark.parametrize("name", FINER)
def test_a_column_is_not_taken_for_coarser_than_it_is(name):
    table, y = stripes(FINER[name])
    assert_rules_hold(PPFDTClassifier(shuffle=False, **EAGER).fit(table, y), table)


@pytest.mark.parametrize("method", ["restore", "threshold"])
def test_only_the_columns_without_noise_are_shortened(method):
    table, y = stripes(whole_numbers(0, 50))
    table["noisy"] = np.random.default_rng(1).integers(0, 50, N_ROWS)
    noise = GaussianNoise({"v": 0, "noisy": 3})
    model = PPFDTClassifier(noise, method=method, **EAGER)
    model.fit(noise._simulate(table, key_from_seed(0)), y & (table.noisy > 20))
    assert_rules_hold(model, table)
    # Noise hides whether the original rows were whole, so the rules hold for any value.
    assert_rules_hold(model, table.assign(noisy=np.random.default_rng(2).uniform(0, 50, N_ROWS)))
    text = to_text(model, max_depth=None)
    assert re.search(r"v <= \d+[ :\n]", text)
    assert not re.search(r"v <= \d+\.", text)
    assert re.search(r"noisy <= \d+\.\d{6}", text)


@pytest.mark.filterwarnings("ignore:A seed is")
def test_a_model_of_counts_has_seen_no_value():
    table, _ = stripes(np.random.default_rng(0).uniform(0, 12, N_ROWS))
    noise = CountDPNoise(4, (0, 12), classes=[False, True])
    model = PPFDTClassifier().fit(noise.perturb_counts(table, table.v > 4.4, random_state=0))
    assert_rules_hold(model, table)
    assert "shortened" not in to_text(model)


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits, load_wine])
def test_real_tables(load):
    X, y = load(return_X_y=True)
    table = pd.DataFrame(X).add_prefix("x")
    cuts = assert_rules_hold(PPFDTClassifier(**EAGER).fit(table, y), table)
    assert np.median([len(cut) for cut in cuts]) < 9


@pytest.mark.parametrize(
    ("unit", "pattern"),
    [("D", ""), ("h", r" \d\d:00"), ("s", r" \d\d:\d\d:\d\d"), ("ms", r" [\d:]{8}(\.\d+)?")],
)
def test_dates(unit, pattern):
    offsets = pd.to_timedelta(whole_numbers(-2000, 9000), unit=unit)
    table, y = stripes(pd.Timestamp("2024-03-01") + offsets)
    model = PPFDTClassifier(**EAGER).fit(table, y)
    cuts = assert_rules_hold(model, table)
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\d" + pattern, cut) for cut in cuts)
    assert f"(it is {table.v[0].date()}" in str(decision_path(model, table[:1]))


@pytest.mark.parametrize(
    ("date_format", "seconds", "text"),
    [
        (ISO, -0.25, "1969-12-31 23:59:59.75"),
        (ISO, 1709251200.0, "2024-03-01 00:00:00"),
        (CLOCK, 34215.5, "9:30:15.5"),
        (CLOCK, 180_000.0, "50:00:00"),
    ],
)
def test_a_time_reads_back_as_it_was(date_format, seconds, text):
    assert ColumnFormat(None, date_format).text(seconds) == text
    assert date_seconds(text, date_format) == seconds


def test_a_time_beyond_the_calendar_stays_a_number():
    assert ColumnFormat(None, ISO).text(1e20) == "1e+20"


@pytest.mark.parametrize(
    ("step", "cut", "text"),
    [
        ("1", 395.9999785459583, "395"),
        ("1", 396.00001, "396"),
        ("1", -0.5, "-1"),
        ("1", -0.0, "0"),
        ("0.1", 0.39999998, "0.35"),
        ("0.1", 0.3, "0.3"),
        ("0.1", 0.1 * 3, "0.30000000000000004"),
    ],
)
def test_known_cuts(step, cut, text):
    column = ColumnFormat(Fraction(step))
    assert column.text(column.shorten(cut)) == text


@pytest.mark.parametrize("n_rows", [25, 49, 130, 1599, 1600, 2047, 2048, 16384])
def test_strata_show_whole_numbers_however_many_rows_they_hold(n_rows):
    rows = whole_numbers(n_rows=n_rows)[:, None]
    strata = strata_of(rows, np.array([False]), may_drift=False)[:, 0]
    assert strata_fit(strata)
    assert not strata_fit(strata / 7.3)


def test_every_output_has_the_short_cut(tmp_path):
    table = pd.DataFrame({"v": np.tile([391, 395, 398, 404], 500)})
    model = PPFDTClassifier().fit(table, table.v > 396)
    model.save(tmp_path / "model", scoring_only=True)
    drawn = "\n".join(text.get_text() for text in plot_tree(model).axes[0].texts)
    path = str(decision_path(model, [395]))
    loaded = to_text(ppfdt.load(tmp_path / "model"))
    for output in (to_text(model), to_graphviz(model), drawn, path, loaded):
        assert re.search(r"v <= 396(?![.\d…])", output)
    assert "(it is 395)" in path
    assert "Cuts are shortened" in loaded


def test_a_path_gives_the_exact_cut_to_a_value_that_needs_it():
    table = pd.DataFrame({"v": np.tile([391, 395, 398, 404], 500)})
    model = PPFDTClassifier().fit(table, table.v > 396)
    [step] = decision_path(model, [396.25]).steps
    assert step.rule.startswith("v <= 396.")
    assert passes(step.rule, pd.DataFrame({"v": [396.25]}))
