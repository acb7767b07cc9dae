"""What the schema makes of numbers and dates that are written as text."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier, SampledDPNoise
from ppfdt._input.amounts import as_number
from ppfdt._input.cell_counts import CellCounts, Content
from ppfdt._input.notation import Notation
from ppfdt._input.schema import Schema

MOMENTS = pd.Timestamp("2016-01-01") + pd.to_timedelta(np.arange(40) * 9_973, "min")


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%y", "%d.%m.%Y", "%d-%m-%Y", "%d-%b-%y",
        "%y/%m/%d", "%y.%m.%d", "%d.%m.%y", "%a %b %d %H:%M:%S %Y", "%d/%b/%Y:%H:%M:%S -0330",
        "%Y%m%dT%H%M%SZ", "%B %d, %Y", "%d %b %Y",
        "%d%b%Y", "%m/%d/%Y %H:%M", "%d/%m/%Y %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S GMT", "%Y/%m/%d %H:%M:%S -0330", "%Y-%m-%dT%H:%M:%S+01:00",
    ],
)  # fmt: skip
def test_dates_in_text_are_their_seconds(form):
    X = pd.DataFrame({"at": MOMENTS.strftime(form)})
    reading = form.replace("-0330", "%z").replace("+01:00", "%z")
    moments = (datetime.strptime(text, reading) for text in X["at"])
    expected = [moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments]
    assert Schema.infer(X).encode(X)[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("01:30:00", 5400),
        ("100:00:01.5", 360_001.5),
        ("12:05 AM", 300),
        ("2 days 00:00:09", 172_809),
    ],
)
def test_times_of_day_and_durations(text, seconds):
    X = pd.DataFrame({"wait": [text, *MOMENTS.strftime("%H:%M")]})
    assert Schema.infer(X).encode(X)[0, 0] == seconds


@pytest.mark.parametrize(
    "texts",
    [
        [f"1.{k % 9 + 1}.{k + 10}" for k in range(40)],  # versions
        [f"{k + 40}-{k + 50}-{k + 20}" for k in range(40)],  # sort codes
        [f"{k}:1" for k in range(40)],
        [f"2024-{k:02}" for k in range(1, 13)],
    ],
)
def test_what_only_resembles_dates(texts):
    counts = CellCounts()
    counts.add((text, 1) for text in texts)
    assert counts.by_majority() is not Content.DATES


FRACTIONS = [f"{k}.5" for k in range(99)]
WHOLE = [str(k) for k in range(99)]


@pytest.mark.parametrize(
    ("X", "is_categorical"),
    [
        (pd.DataFrame({"a": FRACTIONS}), False),
        (pd.DataFrame({"a": ["", "NA", *FRACTIONS]}, dtype=object), False),
        ([{"a": text} for text in WHOLE], False),
        (pd.DataFrame({"a": WHOLE}), True),
        (pd.DataFrame({"a": FRACTIONS}, dtype="category"), True),
        (pd.DataFrame({"a": FRACTIONS[:32]}), True),
        (pd.DataFrame({"a": [*FRACTIONS, *"ABCDEFGH"]}), True),
        ([{"a": text, "b": 1.5} for text in WHOLE], True),
        ([{"a": text.zfill(5)} for text in WHOLE], True),
    ],
)
def test_text_is_numbers_only_where_that_is_plain(X, is_categorical):
    assert Schema.infer(X).categorical[0] == is_categorical
    assert Schema.infer(X, ["a"]).categorical[0]


def test_a_typo_and_a_doubt_are_named():
    with pytest.raises(ValueError, match="column 'a', not '#DIV/0!'"):
        PPFDTClassifier().fit([{"a": text} for text in ["#DIV/0!", *FRACTIONS]], [0, 1] * 50)
    firsts = pd.date_range("2020", periods=40, freq="MS").strftime("%d/%m/%Y")
    with pytest.raises(ValueError, match="'a' could be %d/%m/%Y or %m/%d/%Y"):
        PPFDTClassifier().fit(pd.DataFrame({"a": firsts}), [0, 1] * 20)


@pytest.mark.parametrize("form", [list, pd.DataFrame, lambda rows: rows[0]])
def test_a_column_of_dates_takes_seconds_and_refuses_milliseconds(form):
    model = PPFDTClassifier().fit(pd.DataFrame({"at": MOMENTS}), MOMENTS > "2016-05")
    assert model.predict(form([{"at": 1_500_000_000}])) == [True]
    with pytest.raises(ValueError, match="'at' were learnt as dates"):
        model.predict(form([{"at": 1_500_000_000_000}]))


@pytest.mark.parametrize(
    "noise", [SampledDPNoise(2, {"a": (0, 9), "b": (0, 9)}), GaussianNoise({"a": 1, "b": 1})]
)
def test_the_first_dict_may_lack_a_key_that_the_noise_names(noise):
    sent = {key: value for key, value in noise.perturb({"b": 4}).items() if value == value}
    model = PPFDTClassifier(noise).partial_fit(sent, 1)
    assert model.feature_names_in_.tolist() == ["a", "b"]


def test_a_query_is_refused_with_the_remedy():
    duckdb = pytest.importorskip("duckdb")
    with pytest.raises(TypeError, match=r"not a table in memory. Pass pyarrow.table\(X\)"):
        PPFDTClassifier().fit(duckdb.sql("select range as x from range(4)"), [0, 1] * 2)


def test_an_early_typo_in_a_stream_counts_as_missing():
    model = PPFDTClassifier()
    for text in ["-", *FRACTIONS]:
        model.partial_fit({"a": text}, 1 * (text > "5"))
    assert model._learner.schema.categorical == (False,)
    assert model.n_samples_seen_ == 100


def test_sorted_dates_in_text_are_found():
    X = pd.DataFrame({"at": np.repeat(MOMENTS.strftime("%Y-%m-%d"), 1000)})
    assert Schema.infer(X).dates == {0: "ISO 8601"}


def test_a_date_that_stands_for_a_missing_value_is_missing():
    notation = Notation().with_missing(["1900-01-01"])
    assert np.isnan(as_number("1900-01-01", notation, "%Y-%m-%d", "column 'at'"))
    assert as_number("1970-01-02", notation, "%Y-%m-%d", "column 'at'") == 86_400
