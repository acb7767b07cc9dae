"""One table gives one model, whichever way it comes in."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ppfdt import PPFDTClassifier, load
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.files import File
from ppfdt.cli.formats.opening import open_text
from ppfdt.cli.formats.text import Expected, LineBuffer
from ppfdt.cli.reading.order import interleaved

TRAIN = "train --label y -o m.ppfdt --force"
ROWS = 1200


@pytest.fixture(scope="module")
def table():
    """Its columns are in order of their names, as those of river's dicts come to be."""
    random = np.random.default_rng(25)
    days = random.integers(0, 3000, ROWS)
    X = pd.DataFrame(
        {
            "age": random.integers(18, 90, ROWS),
            "day": pd.Timestamp("2012-01-01") + pd.to_timedelta(days, "D"),
            "job": random.choice(["vet", "head cook", 'a "b", c'], ROWS),
            "pay": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(50, 9, ROWS).round(2)),
        }
    )
    risk = days / 500 + X.age / 20 + 2 * (X.job == "vet") + random.logistic(size=ROWS)
    return X.assign(y=np.where(risk > 6.4, "high", "low"))


@pytest.fixture(scope="module")
def expected(table):
    X = table.drop(columns="y")
    model = PPFDTClassifier(random_state=0).fit(X, table.y)
    assert model.score(X, table.y) > 0.75
    return model.predict_proba(X)


def as_csv(table, **options):
    return table.to_csv(index=False, **options).encode()


def as_json(table):
    return table.to_json(orient="records", lines=True, date_format="iso").encode()


def as_arff(table):
    head = "@relation r\n@attribute age integer\n@attribute day date 'd MMM yyyy'\n"
    head += "@attribute job string\n@attribute pay real\n@attribute y {high,low}\n@data\n"
    rows = (
        f"{age},'{day:%d %b %Y}','{job}',{'?' if pay != pay else pay},{y}\n"
        for age, day, job, pay, y in table.itertuples(index=False)
    )
    return (head + "".join(rows)).encode()


def zipped(data, name="inner/table.csv"):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
        archive.writestr("__MACOSX/._table.csv", b"\0")
    return content.getvalue()


TEXTS = {
    "in.csv": as_csv,
    "in.tsv": lambda table: as_csv(table, sep="\t", date_format="%m/%d/%Y", lineterminator="\r\n"),
    "in.txt": lambda table: (
        b"Staff\n\n" + as_csv(table, sep=";", date_format="%d-%b-%y", na_rep="NA")
    ),
    "in.jsonl": as_json,
    "in.arff": as_arff,
}
FILES = TEXTS | {
    "in.parquet": pd.DataFrame.to_parquet,
    "in.csv.gz": lambda table: gzip.compress(as_csv(table)),
    "in.csv.bz2": lambda table: bz2.compress(as_csv(table)),
    "in.arff.xz": lambda table: lzma.compress(as_arff(table)),
    "in.jsonl.zst": lambda table: pa.compress(as_json(table), "zstd", asbytes=True),
    "in.csv.lz4": lambda table: pa.compress(as_csv(table), "lz4", asbytes=True),
    "in.zip": lambda table: zipped(as_csv(table)),
    "in.parquet.zip": lambda table: zipped(table.to_parquet(), "table.parquet"),
}


def scores(text):
    is_json = text.startswith("{")
    rows = map(json.loads, text.splitlines()) if is_json else csv.DictReader(io.StringIO(text))
    return [[float(row["proba_high"]), float(row["proba_low"])] for row in rows]


def assert_is_the_model(model, table, expected):
    np.testing.assert_array_equal(model.predict_proba(table.drop(columns="y")), expected)


@pytest.mark.parametrize("name", FILES)
def test_every_file_gives_the_model_of_python(ppfdt, table, expected, name):
    Path(name).write_bytes(FILES[name](table))
    ppfdt(f"{TRAIN} {name}")
    assert_is_the_model(load("m.ppfdt"), table, expected)
    assert scores(ppfdt(f"score m.ppfdt {name} --proba -o -").out) == expected.tolist()


@pytest.mark.parametrize("name", TEXTS)
def test_every_pipe_gives_the_model_of_python(follow, table, expected, name):
    follow(TRAIN, TEXTS[name](table), 5003)
    assert_is_the_model(load("m.ppfdt"), table, expected)
    actual = follow("score m.ppfdt --proba -o -", TEXTS[name](table), 5003)
    assert scores(actual.out) == expected.tolist()


def test_a_folder_gives_the_model_of_python(ppfdt, table, expected):
    for k, part in enumerate(np.array_split(np.arange(ROWS), 12)):
        Path(f"in/batch={k}").mkdir(parents=True)
        table.iloc[part].to_parquet(f"in/batch={k}/part.parquet", index=False)
    Path("in/_SUCCESS").touch()
    ppfdt(f"{TRAIN} in --drop batch")
    assert_is_the_model(load("m.ppfdt"), table, expected)
    kept = pd.read_csv(io.StringIO(ppfdt("score m.ppfdt in --keep batch -o -").out))
    assert kept["batch"].tolist() == (np.arange(ROWS) // 100).tolist()
    assert "part of the input" in ppfdt("score m.ppfdt in -o in/out.parquet", status=1).err


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas,
        pa.table,
        lambda X: X.to_dict("records"),
        lambda X: pd.read_csv(io.BytesIO(as_csv(X))),
        lambda X: X.astype({"pay": pd.SparseDtype(float)}),
        lambda X: list(csv.DictReader(io.StringIO(X.to_csv(index=False, date_format="%d.%m.%Y")))),
    ],
    ids=["polars", "arrow", "dicts", "dates as text", "sparse", "all as text"],
)
def test_every_table_gives_one_model(table, expected, form):
    X = form(table.drop(columns="y"))
    model = PPFDTClassifier(random_state=0).fit(X, table.y)
    assert_is_the_model(model, table, expected)
    np.testing.assert_array_equal(model.predict_proba(X), expected)


def test_text_a_row_at_a_time_gives_one_model(table, expected):
    river = pytest.importorskip("ppfdt.integrations.river")
    rows = list(csv.DictReader(io.StringIO(table.to_csv(index=False))))
    model = PPFDTClassifier(random_state=0)
    adapter = river.PPFDTClassifier(seed=0)
    for row in rows:
        label = row.pop("y")
        model.partial_fit(row, label)
        adapter.learn_one(row, label)
    assert_is_the_model(model, table, expected)
    assert [[*adapter.predict_proba_one(row).values()] for row in rows] == expected.tolist()


def test_spark_timestamps_reach_the_year_9999(ppfdt, study):
    end = pa.array([np.datetime64("9999-12-31", "us")] * len(study.X))
    pq.write_table(
        pa.table(study.X).append_column("end", end),
        "in.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    assert "\n9999-12-31" in ppfdt("score model.ppfdt in.parquet --keep end -o -").out


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (pa.array([123456789], pa.duration("ns")), "00:00:00.123456789"),
        (pa.array([1], pa.decimal256(50, 2)), "1.00"),
    ],
)
def test_kept_values_lose_no_digit(ppfdt, study, values, text):
    pq.write_table(pa.table(study.X[:1]).append_column("k", values), "in.parquet")
    assert f"\n{text}," in ppfdt("score model.ppfdt in.parquet --keep k -o -").out


def test_json_keys_may_come_late_and_hold_returns(ppfdt):
    Path("a.jsonl").write_bytes(b'{"a":\r1, "y": 0}\r\n' * 3000 + b'{"b": 2, "y": 1}')
    Path("b.jsonl").write_bytes(b'{"c": 1, "y": 0}')
    ppfdt(f"{TRAIN} a.jsonl b.jsonl")
    model = load("m.ppfdt")
    assert (model.feature_names_in_.tolist(), model.n_samples_seen_) == (["a", "b", "c"], 3002)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.json", b'[{"a": 1, "y": 0}]', "JSON array"),
        ("in.json", b'{\n  "a": 1\n}', "not JSON Lines"),
        ("in.jsonl", b'{"a": 1, "y": 0}\n{"a": [1], "y": 0}\n', "Line 2 has an object or a list"),
        ("in.xlsx", b"PK", "save it as CSV"),
        ("in.tar.gz", b"", "Unpack it"),
        ("in.zip", b"a,y\n", "damaged or cut short"),
        ("in.csv.xz", lzma.compress(b"a,y\n1,0\n")[:-9], "damaged or cut short"),
        ("in.csv.zst", pa.compress(b"a,y\n1,0\n", "zstd", asbytes=True)[:-2], "Truncated"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_other_containers_are_named(ppfdt, name, content, message):
    Path(name).write_bytes(content)
    assert message in ppfdt(f"{TRAIN} {name}", status=1).err


@pytest.mark.parametrize("header", ['"y","x",', "y,x,,", "y,x"])
@pytest.mark.parametrize("end", ["", ","])
def test_separators_at_the_ends_of_lines_make_no_column(ppfdt, header, end):
    Path("in.csv").write_text(f"{header}\n" + f"a,1{end}\nb,2{end}\n" * 9)
    ppfdt(f"{TRAIN} in.csv")
    assert load("m.ppfdt").feature_names_in_.tolist() == ["x"]


@pytest.mark.parametrize("seed", range(30))
def test_rows_are_those_of_the_csv_module_however_the_text_is_cut(seed):
    random = np.random.default_rng(seed)
    cells = ["", "1", "a b", " a", 'q"', "x,y", "é"] + ["two\nlines", "\r\n"] * (seed % 2)
    rows = random.choice(cells, (40, 3)).tolist()
    with open("in.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\r\n").writerows([["a", "b", "c"], *rows])
    text = Path("in.csv").read_bytes().decode()
    options = ReadOptions()
    reader = open_text(File("in.csv", options, None), options, Expected({"a"}), False)
    cuts = [0, *sorted(random.integers(len(text), size=seed)), len(text)]
    buffer = LineBuffer(reader)
    actual = []
    for k in range(1, len(cuts)):
        part = buffer.rows(text[cuts[k - 1] : cuts[k]], k == len(cuts) - 1, [0, 1, 2])
        assert not part.bad
        actual += zip(
            *(piece.fill_null("").to_pylist() for piece in part.cells.values()), strict=True
        )
    assert actual == list(map(tuple, rows))


def test_files_that_wait_on_disk_are_interleaved_as_open_ones(monkeypatch):
    def file(k):
        numbers = np.arange(1000 * k, 1000 * k + 700)
        text = pa.array(numbers.astype(str)).dictionary_encode()
        return iter(pa.table({"n": numbers, "text": text}, metadata={"k": str(k)}).to_batches(300))

    def rows():
        turns = list(interleaved([*map(file, range(6))], [700] * 6))
        assert all(
            piece["n"][0].as_py() // 1000 == int(piece.schema.metadata[b"k"]) for piece in turns
        )
        return pa.Table.from_batches(turns).to_pydict()

    monkeypatch.setattr("ppfdt.cli.reading.order._WAITING_BYTES", 6000)
    spooled = rows()
    monkeypatch.setattr("ppfdt.cli.reading.order._OPEN_FILES", 6)
    assert spooled == rows()


def test_a_folders_codes_keep_their_zeros(ppfdt, study):
    study.X.assign(zip=np.resize(["01067", "10 115"], len(study.X))).to_parquet(
        "in", partition_cols=["zip"]
    )
    lines = ppfdt("score model.ppfdt in --keep zip -o -").out.splitlines()[1:]
    assert {line.partition(",")[0] for line in lines} == {"01067", "10 115"}


def test_a_linked_part_of_a_folder_is_read_or_refused(ppfdt, study):
    for folder in ("in/a", "elsewhere"):
        Path(folder).mkdir(parents=True)
        study.X[:50].to_parquet(f"{folder}/part.parquet")
    Path("in/b").symlink_to(Path("elsewhere").resolve())
    line = "score model.ppfdt in -o -"
    assert len(ppfdt(line).out.splitlines()) == 1 + 100
    for target in ("nowhere", "."):  # a broken link, and a loop
        Path("in/c").symlink_to(target)
        assert "in/c" in ppfdt(line, status=1).err
        Path("in/c").unlink()


def test_a_repeated_header_is_refused_whatever_its_indent(ppfdt):
    Path("in.csv").write_text("town,y\n" + "Rome,a\nOslo,b\n" * 200 + " town,y\nRome,a\n")
    assert "repeats the header" in ppfdt("train in.csv --label y -o m.ppfdt", status=1).err
