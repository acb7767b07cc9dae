"""The reader of ARFF."""

from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from ppfdt.cli._options import ReadOptions
from ppfdt.cli.reading.inputs import open_inputs
from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.values import Request

HEAD = "@relation r\n@attribute n numeric\n@attribute c {low,'very high',Zürich}\n@data\n"
ROWS = "0,low\n2.5,'very high'\n?,Zürich\n"
TABLE = {"n": [0, 2.5, None], "c": ["low", "very high", "Zürich"]}
YEAR = datetime.now().year


def read(text, kind=Kind.AUTO, **options):
    Path("in.arff").write_text(text, encoding="utf-8", newline="")
    with (
        open_inputs(["in.arff"], ReadOptions(**options)) as inputs,
        inputs.stream(Request(dict.fromkeys(inputs.names, kind)), "") as batches,
    ):
        return pa.Table.from_batches(list(batches)).to_pydict()


@pytest.mark.parametrize(
    "text",
    [
        HEAD + ROWS,
        "\ufeff% it's a note\n" + (HEAD + ROWS).replace("\n", " % don't, {1}\r\n"),
        (HEAD + ROWS).replace("\n", "%c\n"),
        HEAD + "{}\n{0 2.5, 1 'very high'}\n{0 ?,1 Zürich,}\n",
        HEAD + "0,low\n{0 2.5, 1 'very high'}\n\n?,Zürich",
        HEAD + ROWS.replace("\n", ",\n"),
        *(HEAD + ROWS.replace(",", mark) for mark in (" , ", "\t", " ")),
        (HEAD + ROWS).replace("'", '"'),
        (HEAD + ROWS).replace("'", ""),
        HEAD.replace("numeric", "INTEGER [0, 9]").replace(" c {", "\t'c'{ ") + ROWS,
        HEAD.replace("@relation r", "@RELATION a b").replace("@attribute ", " @Attribute\t") + ROWS,
    ],
)
def test_forms_of_one_file(text):
    assert read(text) == TABLE


def test_odd_values_are_as_weka_reads_them():
    values = r"'it\'s','50% off','?',10%,'a,b','{1}',1"
    text = f"@relation r\n@attribute 'a \\'b' {{{values}}}\n@data\n"
    rows = "\n".join([r"'it\'s'", "'50% off'", "'?'", "?", "10%", "'a,b'", "'{1}'", "1"])
    assert read(text + rows) == {"a 'b": ["it's", "50% off", "?", None, "10%", "a,b", "{1}", "1"]}


def test_strings_and_dates():
    text = (
        "@relation r\n@attribute id string\n@attribute day date 'yyyy-MM-dd HH:mm'\n"
        "@attribute n real\n@data\n'a b','2020-01-02 03:04',1\n"
    )
    assert read(text, drop=["id", "day"]) == {"n": [1]}
    assert read(text, Kind.VERBATIM)["day"] == [datetime(2020, 1, 2, 3, 4)]
    assert read(text)["day"] == [1_577_934_240]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,low,low", "one value for each attribute"),
        ("1", "one value for each attribute"),
        ("{2 1}", "one value for each attribute"),
        ("1,50%", "does not list"),
        ("1,low,{5}", "instance weight"),
        ("{0 1}, {0.5}", "instance weight"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(row, message):
    with pytest.raises(ValueError, match=f"in.arff: Line 8 .*{message}"):
        read(HEAD + ROWS + row)


def test_whole_labels_and_nominal_codes_survive_perturb(ppfdt):
    head = "@relation r\n@attribute n real\n@attribute c {1,2}\n@attribute y real\n@data\n"
    Path("in.arff").write_text(head + "0.5,1,1\n1.7,2,0\n")
    ppfdt("noise in.arff --label y --snr 1 --clear c -o n.json")
    ppfdt("perturb in.arff --label y --noise-file n.json -o out.parquet")
    noisy = pd.read_parquet("out.parquet")
    assert (noisy["y"].tolist(), noisy["c"].dtype) == (["1", "0"], "category")


def test_text_in_a_numeric_attribute_is_named():
    with pytest.raises(ValueError, match="'n' holds 'x' in data row 4"):
        read(HEAD + ROWS + "x,low")


@pytest.mark.parametrize(
    ("pattern", "cell", "moment"),
    [
        ("M/d/yyyy", "1/31/2024", datetime(2024, 1, 31)),
        ("dd-MMM-yyyy", "31-Jan-2024", datetime(2024, 1, 31)),
        ("EEE, d MMMM yyyy h:mm a", "Wed, 31 January 2024 1:05 PM", datetime(2024, 1, 31, 13, 5)),
        (
            "yyyy-MM-dd'T'HH:mm:ss.SSSZ",
            "2024-01-31T10:00:00.250+0100",
            datetime(2024, 1, 31, 9, 0, 0, 250_000),
        ),
        ("yyyy 'day' D", "2024 day 32", datetime(2024, 2, 1)),
        ("dd/MM/yy", f"31/01/{(YEAR - 79) % 100:02}", datetime(YEAR - 79, 1, 31)),
        ("dd/MM/yy", f"31/01/{(YEAR + 19) % 100:02}", datetime(YEAR + 19, 1, 31)),
    ],
)
def test_dates_are_read_as_java_reads_them(pattern, cell, moment):
    text = f'@relation r\n@attribute k date "{pattern}"\n@data\n"{cell}"\n?\n'
    assert read(text, Kind.VERBATIM) == {"k": [moment, None]}
