"""Reading and writing tables: formats, layouts and the kinds of columns."""

import datetime
import gzip
import io
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ppfdt import GaussianNoise
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.writing import Output
from ppfdt.cli.reading.inputs import open_inputs
from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.values import Request

CLEAN = "age,pay,job\n30,1.5,head cook\n41,,café\n52,-2000.25,\n"
TABLE = {"age": [30, 41, 52], "pay": [1.5, None, -2000.25], "job": ["head cook", "café", None]}


def read(*paths, kinds=None, noisy=False, **options):
    with (
        open_inputs(paths, ReadOptions(**options), *kinds or (), noisy=noisy) as inputs,
        inputs.stream(Request(kinds or dict.fromkeys(inputs.names, Kind.AUTO)), "") as batches,
    ):
        return pa.Table.from_batches(list(batches)).to_pydict()


def read_text(content, name="in.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read(name, **options)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        *((CLEAN.replace(",", separator), {}) for separator in (";", "\t", "|", ", ")),
        *((CLEAN.replace("\n", end), {}) for end in ("\r\n", "\r", "\n\n", "\n  \n", ",\n")),
        ("\ufeff" + CLEAN.rstrip(), {}),
        ("\n\nStaff list\nMade on Monday\n\n" + CLEAN, {}),
        ("Staff list,,\n,,\n" + CLEAN, {}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}),
        ("a,b,c\n" + CLEAN, {"skip": 1}),
        (CLEAN.replace(",,", ",?,").replace(",\n", ",?\n"), {}),
        (CLEAN.replace(",,", ",N/A,"), {}),
        (CLEAN.replace(",,", ",-999,"), {"missing": ["-999"]}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "in.CSV.GZ"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("\n", "\r\n", 1), {"encoding": "utf-8"}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN.replace("-2000.25", '"-2,000.25"'), {"thousands": ","}),
        (
            CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000"),
            {"decimal": ",", "thousands": "."},
        ),
        (' age  pay job\n30 1.5 "head cook" \n41 ? café\n52 -2000.25 ?', {"separator": "space"}),
    ],
)
def test_forms_of_one_table(content, options):
    assert read_text(content, **options) == TABLE


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a;b\n1,5;x\n2,5;y\n", {}, "'a' holds '1,5' in data row 1.*--decimal ,"),
        ("a;b\n1,5;x\n2.5;y\n", {"decimal": ","}, "'2.5' in data row 2"),
        ('a,b\n"1,000",x\n"1,5",y\n', {"thousands": ","}, "'1,5' in data row 2"),
        ("a,b\n1,x\n1O,y\n3,z\n", {}, "'a' holds '1O' in data row 2.*--missing.*--categorical"),
        ("a,b\n$5,x\n$6,y\n", {}, "currency"),
        ("a,b\n5 kg,x\n6 kg,y\n", {}, "unit"),
        ("a,b\n950,x\n1.200,y\n12.345,z\n", {}, "'a', a point.*--thousands . .*--decimal ."),
        ("#REF!,5,2\n7,1,3\n8,2,4\n", {}, "Line 1 has a number.*--no-header"),
        ("51234.5,n.a.\n7.5,1\n8.5,2\n", {}, "Line 1 has a number.*--no-header"),
        ('a,b\n1,"\n2,x\n3,y\n4,"\n5,z\n', {}, "Line 2 has an open quote"),
        (CLEAN, {"drop": ["AGE"]}, "Did you mean 'age'"),
        ("a b\n1 x\n2 y\n", {}, "--separator space"),
        ("a,b\n1,x\n2\n3,z\n", {}, "Line 3 has only 1 of 2"),
        ("a,b\n1,x\n2,5,y\n3,z\n", {}, "Line 3 has more than 2"),
        ("a,b\n1,5,x\n2,5,y\n", {}, "Line 2 has more than 2 values.*decimal comma"),
        ('a,b\n1,x\n2,"y\n', {}, "Line 3 has an open quote"),
        ('a,b\n1,"x\n2,"y"\n3,"z"\n', {}, "Line 2 has an open quote"),
        ("id,pay\n1,10,5\n2,20,5\n3,9,5\n", {}, "Line 2 has more than 2 values.*decimal comma"),
        ("a,a\n1,2\n", {}, "2 columns are named 'a'"),
        (CLEAN.encode("cp1252"), {}, "--encoding"),
        (b"a,b\n" + b"1,x\n" * 9000 + b"1,\xe9\n", {}, "--encoding"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0), {}, "compressed file.*must end in.* .gz"),
        (CLEAN, {"encoding": "klingon"}, "unknown encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {"name": "in.gz"}, "cut short"),
        (b"PAR1 and no more", {"name": "in.parquet"}, "not a whole Parquet file"),
        ("\n\n", {}, "no table"),
        (CLEAN, {"drop": ["jobs"]}, "no column 'jobs'. Did you mean 'job'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_ambiguous_or_broken_files_name_the_cause(content, options, message):
    with pytest.raises(ValueError, match=message):
        read_text(content, **options)


def test_headers():
    assert read_text("5,?,x\n6,1,y\n") == {
        "column1": [5, 6],
        "column2": [None, 1],
        "column3": ["x", "y"],
    }
    assert read_text("5,,,\n6,1,2,3\n")["column1"] == [5, 6]
    assert len(read_text("01-Jan-2024,10-Feb-2024\n02-Jan-2024,11-Feb-2024\n")["column1"]) == 2
    assert read_text("5.5,-\n6.5,1\n", missing=["-"])["column1"] == [5.5, 6.5]
    assert read_text("a,y\nb,y\n")["column1"] == ["a", "b"]
    assert read_text("job,y\nb,no\n") == {"job": ["b"], "y": ["no"]}
    assert read_text("2020,2021\n1,2\n", header=True) == {"2020": [1], "2021": [2]}
    assert read_text("0,1,y\n5,6,no\n") == {"0": [5], "1": [6], "y": ["no"]}
    assert read_text("n,2020,2021\n5,6,7\n") == {"n": [5], "2020": [6], "2021": [7]}
    for title in ("Staff,,\n", "Staff\n\n", "sep=,\n"):
        assert read_text(title + "5,6,7\n8,9,1\n")["column1"] == [5, 8]
    assert read_text("a,A,'=b\n") == {"a": [], "A": [], "'=b": []}


def test_a_point_before_three_digits():
    text = "a;b\n950;x\n1.200;y\n12.345;z\n"
    assert read_text(text, thousands=".")["a"] == [950, 1200, 12_345]
    assert read_text(text, decimal=".")["a"] == [950, 1.2, 12.345]
    assert read_text(text + "0.125;w\n")["a"] == [950, 1.2, 12.345, 0.125]
    assert list(read_text(text, drop=["a"])) == ["b"]


def test_booleans_in_any_case():
    table = read_text("n,a,b\n1,TRUE,true\n2,False,maybe\n3,,false\n")
    assert (table["a"], table["b"]) == ([True, False, None], ["true", "maybe", "false"])


def test_late_values_decide_as_early_ones_do():
    rows = "a,b\n" + "1,\n" * 130_000
    table = read_text(rows + "0.5,x\n")
    assert (table["a"][-1], table["b"][-1]) == (0.5, "x")
    with pytest.raises(ValueError, match="'a' holds 'l2' in data row 130,001"):
        read_text(rows + "l2,\n")
    with pytest.raises(ValueError, match="'a' holds a number in data row 20,001"):
        read_text("a,b\n" + "unknown,1\n" * 20_000 + "7.5,1\n")


def test_text_that_only_resembles_numbers_or_missing_values():
    table = read_text("band,country,n\n10_19,NA,1\n20-29,FR,2\n")
    assert table == {"band": ["10_19", "20-29"], "country": ["NA", "FR"], "n": [1, 2]}


def test_labels_and_ids_come_back_as_typed():
    kinds = {"id": Kind.VERBATIM, "y": Kind.STORED, "zip": Kind.AUTO}
    table = read_text("y,id,zip\nyes,007,01\n1.0,?,2\n", kinds=kinds, categorical=["zip"])
    assert table == {"id": ["007", "?"], "y": ["yes", "1.0"], "zip": ["01", "2"]}


def test_several_inputs_keep_their_order(monkeypatch):
    pq.write_table(pa.table({"y": [7] * 300_000, "a": range(300_000)}), "1.parquet", 50_000)
    text = "a,y\n" + "".join(f"{i},8\n" for i in range(300_000, 300_100))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    table = read("1.parquet", "-", kinds={"a": Kind.AUTO, "y": Kind.STORED})
    assert table == {"a": list(range(300_100)), "y": ["7"] * 300_000 + ["8"] * 100}


def test_parquet_types():
    columns = {
        "a": [Decimal("1.5")],
        "b": [True],
        "c": pa.array(["x"]).dictionary_encode(),
        "code": [3.0],
        "digits": ["007"],
        "day": [datetime.date(2020, 1, 2)],
        "list": [[1]],
    }
    pq.write_table(pa.table(columns), "in.parquet")
    with pytest.raises(ValueError, match=r"'list' has the type list.*--drop"):
        read("in.parquet")
    with pytest.raises(ValueError, match="'digits' is stored as text but holds numbers"):
        read("in.parquet", drop=["list"])
    table = read("in.parquet", drop=["list"], numeric=["digits"], categorical=["code"])
    assert table.pop("day") == [1_577_923_200]
    assert table == {"a": [1.5], "b": [True], "c": ["x"], "code": ["3"], "digits": [7]}


def test_kinds_can_be_forced():
    kinds = {"a": Kind.NUMBER, "zip": Kind.TEXT, "b": Kind.BOOLEAN, "n": Kind.NUMBER}
    table = read_text("n,b,zip,a,extra\n4,True,01,,x\n", kinds=kinds)
    assert table == {"a": [None], "zip": ["01"], "b": [True], "n": [4]}
    with pytest.raises(ValueError, match="'b' holds 'maybe'"):
        read_text("n,b,zip,a\n4,maybe,01,1\n", kinds=kinds)


def test_arff():
    head = "% note\n@relation r\n@attribute 'a b' real\n@attribute c {'x y',1}\n@attribute y real\n"
    table = read_text(head + "@data\n1.5,'x y',1\n?,1,2\n2,?,1\n", "in.arff")
    assert table == {"a b": [1.5, None, 2], "c": ["x y", "1", None], "y": [1, 2, 1]}
    with pytest.raises(ValueError, match="ARFF"):
        read_text(head, "in.arff")


@pytest.mark.parametrize("name", ["a[1].csv", "a*.csv", "a?.csv", "it's.csv", "~", "c0=9/a.csv"])
def test_a_path_is_one_local_file(name):
    Path("c0=9").mkdir()
    Path("a1.csv").write_text("x,y\n9,9\n")
    assert read_text(CLEAN, name) == TABLE


def test_a_url_is_a_local_path():
    Path("scheme:/folder").mkdir(parents=True)
    assert read_text(CLEAN, "scheme://folder/a.csv") == TABLE


@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz", "tsv.gz", "parquet"])
def test_what_is_written_is_read_back(ending):
    texts = [
        "=1+1",
        "'=1",
        "''@a",
        "-1",
        "'-1",
        "-1+A1",
        "\tx",
        " =1",
        "'=a,b",
        "-1'",
        "",
        "a\r\n \nb",
        "'a",
        'a,"b"\nc',
        "007",
    ]
    table = {'=a"); --': texts, "x'[red]": [0.1 * i for i in range(len(texts))]}
    output = Output(f"o[1].{ending}", [], overwrite=False)
    assert output.write([pa.record_batch(table)], noise=GaussianNoise(1)) == len(texts)
    kinds = dict(zip(table, (Kind.VERBATIM, Kind.NUMBER), strict=True))
    assert read(f"o[1].{ending}", kinds=kinds, noisy=True) == table


def test_formulas_are_neutralised():
    batch = pa.record_batch({"@y": ["=1+1", "-1", "+A1", "-"], "x": [-1.5] * 4})
    Output("o.csv", [], overwrite=False).write([batch])
    assert Path("o.csv").read_text() == "'@y,x\n'=1+1,-1.5\n-1,-1.5\n'+A1,-1.5\n-,-1.5\n"


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file(failure):
    def batches():
        yield pa.record_batch({"a": range(200_000)})
        raise failure("stop")

    Path("o.csv").write_text("old")
    with pytest.raises(failure, match="stop"):
        Output("o.csv", [], overwrite=True).write(batches())
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("o.csv", "old")]


def test_a_file_that_appears_during_a_write_is_kept():
    def batches():
        Path("o.csv").write_text("other")
        yield pa.record_batch({"a": [1]})

    with pytest.raises(FileExistsError):
        Output("o.csv", [], overwrite=False).write(batches())
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("o.csv", "other")]
