"""Dates in any ordinary format, and a model that remembers how its columns were read."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier, load, merge
from ppfdt._input.dates import ISO, date_seconds
from ppfdt._input.notation import Notation
from ppfdt._model_file import to_bytes
from ppfdt.cli.reading import cells

TRAIN = "train in.csv --label y -o m.ppfdt --force"


def accuracy(ppfdt, path="in.csv"):
    return json.loads(ppfdt(f"evaluate m.ppfdt {path} --label y --json").out)["accuracy"]


def write_days(days, form, path="in.csv"):
    pd.DataFrame({"day": days.strftime(form), "y": 1 * (days > "2016-06-15")}).to_csv(
        path, index=False
    )


DAYS = pd.Timestamp("2014") + pd.to_timedelta(np.random.default_rng(0).integers(0, 1800, 600), "D")
EARLY_DAYS = DAYS[DAYS.day <= 12]


def test_dates_that_could_be_either_are_refused_with_the_option(ppfdt, follow):
    write_days(EARLY_DAYS, "%m/%d/%Y")
    for result in (
        ppfdt(TRAIN, status=1),
        follow(TRAIN.replace("in.csv", ""), Path("in.csv").read_text(), status=1),
    ):
        assert "day first or month first" in result.err
        assert "--date-format day=%d/%m/%Y or --date-format day=%m/%d/%Y" in result.err
    for setting in ("day=%m/%d/%Y", "%m/%d/%Y"):
        ppfdt(f"{TRAIN} --date-format {setting}")
        model = load("m.ppfdt")
        assert model.score(pd.DataFrame({"day": DAYS}), 1 * (DAYS > "2016-06-15")) > 0.95
        assert accuracy(ppfdt) > 0.95


def test_one_late_date_settles_the_order(ppfdt):
    write_days(pd.DatetimeIndex([*np.resize(EARLY_DAYS, 20_000), "2015-03-25"]), "%d/%m/%Y")
    ppfdt(TRAIN)
    assert load("m.ppfdt")._learner.schema.dates == {0: "%d/%m/%Y"}


def test_later_dates_are_read_in_the_models_format(ppfdt, follow):
    write_days(DAYS, "%d/%m/%Y")
    ppfdt(TRAIN)
    assert follow("score m.ppfdt -o -", "day\n01/12/2016\n").out.split()[1:] == ["1"]
    assert load("m.ppfdt").predict([{"day": "01/12/2016"}, {"day": "12/01/2016"}]).tolist() == [
        1,
        0,
    ]
    write_days(DAYS, "%Y-%m-%d")
    assert accuracy(ppfdt) > 0.95
    write_days(DAYS, "%m/%d/%Y")
    line = "evaluate m.ppfdt in.csv --label y --json"
    assert "--date-format" in ppfdt(line, status=1).err
    assert json.loads(ppfdt(f"{line} --date-format %m/%d/%Y").out)["accuracy"] > 0.95


def test_a_format_of_the_users_own(ppfdt):
    write_days(DAYS, "%Y%m%d")
    ppfdt(f"{TRAIN} --date-format day=%Y%m%d")
    assert load("m.ppfdt").score(pd.DataFrame({"day": DAYS}), 1 * (DAYS > "2016-06-15")) > 0.95
    assert accuracy(ppfdt) > 0.95


def test_local_dates_get_noise_and_are_scored(ppfdt):
    write_days(DAYS, "%d %B %Y")
    ppfdt("noise in.csv --label y --snr 16 -o n.json")
    ppfdt("perturb in.csv --label y --noise-file n.json -o noisy.csv")
    ppfdt(TRAIN.replace("in.csv", "noisy.csv"))
    assert accuracy(ppfdt) > 0.9


def test_milliseconds_in_a_column_of_dates_are_refused(ppfdt):
    write_days(DAYS, "%Y-%m-%d")
    ppfdt(TRAIN)
    Path("in.jsonl").write_text('{"day": 1500000000}\n{"day": 1500000000000}\n')
    assert (
        "'day' in data row 2 were learnt as dates"
        in ppfdt("score m.ppfdt in.jsonl -o -", status=1).err
    )


@pytest.fixture
def coded():
    """The class is 1 where x is large or missing, so a code that is taken for a number shows."""
    random = np.random.default_rng(0)
    x = random.uniform(0, 2000, 2000).round(1)
    is_missing = random.random(2000) < 0.2
    return pd.DataFrame({"x": np.where(is_missing, -999, x), "y": 1 * (is_missing | (x > 1000))})


def test_a_code_for_missing_values_is_remembered_everywhere(ppfdt, follow, coded):
    coded.to_csv("in.csv", index=False)
    coded.to_parquet("in.parquet")
    ppfdt(f"{TRAIN} --missing -999")
    assert min(accuracy(ppfdt), accuracy(ppfdt, "in.parquet")) > 0.98
    assert follow("score m.ppfdt -o -", "x\n-999.0\n").out.split()[1:] == ["1"]
    model = load("m.ppfdt")
    for scorer in (model, merge([PPFDTClassifier().fit(coded[["x"]][:9], coded.y[:9]), model])):
        assert scorer.score(coded[["x"]], coded.y) > 0.98
    runtime = pytest.importorskip("onnxruntime")
    ppfdt("export m.ppfdt -o m.onnx")
    assert runtime.InferenceSession("m.onnx").run(None, {"X": np.array([[-999.0]])})[0] == [1]


def test_resume_needs_no_option_again(ppfdt, coded):
    table = coded.assign(w=np.resize([0.5, 3, 0], 2000))
    for name, part in {"in": table, "a": table[:900], "b": table[900:]}.items():
        part.to_csv(f"{name}.csv", index=False, sep=";", decimal=",")
    options = "--missing -999 --decimal , --weight w"
    ppfdt(f"{TRAIN} {options}")
    expected = to_bytes(load("m.ppfdt")._learner)
    ppfdt(f"{TRAIN.replace('in.csv', 'a.csv')} {options}")
    ppfdt("train b.csv --label y -o m.ppfdt --resume")
    assert to_bytes(load("m.ppfdt")._learner) == expected
    coded.to_csv("plain.csv", index=False)
    assert accuracy(ppfdt) == accuracy(ppfdt, "plain.csv") > 0.98
    assert "rows weigh 1" in ppfdt("train plain.csv --label y -o m.ppfdt --resume").err


def test_spaces_as_separators_are_remembered(ppfdt, coded):
    coded.to_csv("in.csv", index=False, sep=" ")
    ppfdt(f"{TRAIN} --separator space --missing -999")
    assert accuracy(ppfdt) > 0.98


@pytest.mark.parametrize("first", ["#DIV/0!", "2024-01-31", "true"])
def test_a_pipes_first_cell_does_not_decide_its_column(follow, first):
    rows = f"x,y\n{first},0\n" + "1.5,0\n7.5,1\n" * 600
    follow("train --label y -o m.ppfdt --rejects bad", rows, 12)
    assert Path("bad").read_text() == f"x,y\n{first},0\n"
    assert len(follow("score m.ppfdt -o - --rejects bad", rows).out.split()) == 1201


def test_a_quote_in_the_first_name_does_not_change_the_labels(ppfdt):
    pd.DataFrame({'15"': [1.0, 9.0] * 50, "y": ["+ve", "-ve"] * 50}).to_csv("a.csv", index=False)
    Path("n.json").write_text(GaussianNoise(1.0).to_json())
    ppfdt("perturb a.csv --label y --noise-file n.json -o in.csv")
    ppfdt(TRAIN)
    assert load("m.ppfdt").classes_.tolist() == ["+ve", "-ve"]


@pytest.mark.parametrize("marks", [(None, None), (",", None), (None, ","), (",", "."), (".", " ")])
def test_arrow_reads_a_number_as_the_schema_does(marks):
    notation = Notation(*marks).with_missing(["-9", "x"])
    random = np.random.default_rng(0)
    parts = ["1", "234", "9", ".", ",", " ", "-", "+", "e", "x", "_", "NA", "inf", "nan", "0x"]
    texts = {"".join(random.choice(parts, size)) for size in random.integers(0, 5, 700)}
    for text in sorted(texts):
        values, unread = cells.numbers(pa.array([text]), notation)
        number = notation.number(text)
        assert bool(unread) == (number is None), text
        np.testing.assert_equal(np.asarray(values)[0], np.nan if number is None else number, text)


@pytest.mark.parametrize(
    "text",
    ["2024-01-31", "2024-02-29T10:00", "2024-01-31 10:00:00.5+02:00", "1900-01-01T00:00Z",
     "20240131", "2024-05", "2023-02-29", "2024-W05-3", "2024-01-31x10", "2024-01-31T24:30"],
)  # fmt: skip
def test_arrow_reads_a_date_as_the_schema_does(text):
    values, unread = cells.dates(pa.array([text]), Notation(), [ISO])
    assert values.to_pylist() == [date_seconds(text, ISO)]
    assert bool(unread) == (values.null_count == 1)


def test_a_format_of_digits_is_remembered_for_numbers(ppfdt):
    write_days(DAYS, "%Y%m%d")
    ppfdt(f"{TRAIN} --date-format day=%Y%m%d")
    table = pd.read_csv("in.csv").astype({"day": float})
    assert load("m.ppfdt").score(table[["day"]], table.y) > 0.95
    table.to_csv("floats.csv", index=False)
    table.to_parquet("floats.parquet")
    assert min(accuracy(ppfdt, "floats.csv"), accuracy(ppfdt, "floats.parquet")) > 0.95


def test_one_odd_date_does_not_decide_for_a_pipe(ppfdt, follow, monkeypatch):
    write_days(DAYS, "%Y-%m-%d")
    ppfdt(TRAIN)
    monkeypatch.setattr("ppfdt.cli.formats.standard_input._HEAD_CHARACTERS", 12)
    rows = "day\n13/01/2016\n" + "".join(DAYS[DAYS.day > 12][:60].strftime("%m/%d/%Y\n"))
    assert len(follow("score m.ppfdt -o - --rejects bad", rows, 15).out.split()) >= 60


def test_dates_of_an_unknown_format_draw_a_warning(ppfdt):
    write_days(DAYS, "%Y-%m-%d %H:%M CET")
    assert "resembles dates" in ppfdt(TRAIN).err


def test_sorted_dates_in_parquet_text(ppfdt):
    days = np.repeat(pd.date_range("2020", periods=40).strftime("%Y-%m-%d"), 400)
    pd.DataFrame({"day": days, "y": 1 * (days > "2020-01-20")}).to_parquet("in.parquet")
    assert "holds dates" in ppfdt(TRAIN.replace("csv", "parquet")).err


def test_a_pipe_scores_decimals_and_a_last_missing_value(ppfdt, follow, coded):
    coded[["y", "x"]].to_csv("in.csv", index=False, header=False)
    ppfdt(TRAIN.replace("label y", "label column1"))
    for rows in ("0,1.125\n0,2.375\n0,3\n", "0,\n0,\n0,\n"):
        assert len(follow("score m.ppfdt -o -", rows).out.split()) == 4


def test_marks_for_text_leave_the_numbers_of_json_alone(ppfdt):
    Path("in.jsonl").write_text('{"x": 1.125, "y": 0}\n{"x": "3,125", "y": 1}\n')
    assert json.loads(ppfdt("noise in.jsonl --label y --thousands . --snr 1 -o -").out)[
        "sigma"
    ] == {"x": 1}


@pytest.mark.parametrize(
    "form", ["%Y%m%d", "%d%m%Y", "%y%m%d", "%Y%m%d%H", "%Y%m%d%H%M%S", "%y%m%d%H%M", "%y%m%d%H%M%S"]
)
def test_dates_of_digits_are_converted_exactly_once(ppfdt, form):
    """Their seconds may spell another date, and as numbers they lose their leading zeros."""
    days = pd.date_range("1976", "2040", freq="11D", unit="s")
    seconds = days.astype(int).to_numpy(float)
    table = pd.DataFrame({"day": days.strftime(form), "y": days.year // 8 % 2})
    table = table.sample(frac=1, random_state=0)
    table.to_csv("in.csv", index=False)
    ppfdt(f"{TRAIN} --date-format day={form}")
    schema = load("m.ppfdt")._learner.schema

    text = days.strftime(form)
    for column in (days, text, text.astype(int), text.astype(float)):
        frame = pd.DataFrame({"day": column})
        arrow = pa.table(frame)
        for X in (frame, arrow, pl.from_arrow(arrow), frame.to_numpy(), frame.to_dict("records")):
            np.testing.assert_array_equal(schema.encode(X)[:, 0], seconds)
        assert [schema.encode({"day": day}).item() for day in column[::9]] == list(seconds[::9])
    cells = [days[0].as_unit("ns").to_datetime64(), None, int(text[1]), text[2]]
    mixed = schema.encode([{"day": cell} for cell in cells])[:, 0]
    np.testing.assert_array_equal(mixed, [seconds[0], np.nan, *seconds[1:3]])

    expected = load("m.ppfdt").predict_proba(table[["day"]])[:, 1]
    table.astype({"day": int}).to_parquet("in.parquet")
    for path in ("in.csv", "in.parquet"):
        scored = pd.read_csv(io.StringIO(ppfdt(f"score m.ppfdt {path} --proba -o -").out))
        np.testing.assert_allclose(scored.proba_1, expected, atol=1e-5)

    # A resumed model knows the format while it learns.
    in_python = load("m.ppfdt").partial_fit(table[["day"]], table.y)
    ppfdt("train in.csv --label y --resume --no-shuffle -o m.ppfdt")
    np.testing.assert_array_equal(
        load("m.ppfdt").predict_proba(table[["day"]]), in_python.predict_proba(table[["day"]])
    )
