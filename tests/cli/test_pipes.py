"""--follow: the same results as from a file, bad lines, and a live pipeline."""

import json
import os
import select
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier, load
from ppfdt._model_file import to_bytes
from ppfdt.cli.scoring.reload import Reloader

PERTURB = "perturb --label y --noise-file noise.json -o -"
TRAIN = "train --label y -o m.ppfdt --force"
SCORE = "score model.ppfdt -o -"
HEADER = b"days,pay,job,y\n"
GOOD = b"9000,50,vet,low\n"
OBJECT = b'{"days": 9000, "pay": 50, "job": "vet", "y": "low"}\n'

pytestmark = pytest.mark.usefixtures("study")


def state(path="m.ppfdt"):
    return to_bytes(load(path)._learner)


def as_json(table):
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return "".join(json.dumps(row) + "\n" for row in rows)


def objects(text):
    return pd.DataFrame(map(json.loads, text.splitlines()))


def test_scores_equal_those_of_a_file(ppfdt, follow, study):
    line = f"{SCORE} --proba --keep y"
    expected = ppfdt(f"{line} original.csv").out
    assert follow(line, Path("original.csv").read_bytes(), 9001).out == expected
    scores = objects(follow(line, as_json(study.X.join(study.y)), 30_001).out)
    assert scores.to_csv(index=False).partition("\n")[0] == expected.partition("\n")[0]
    assert scores["y"].tolist() == study.y.tolist()
    np.testing.assert_array_equal(scores.iloc[:, 2:], study.model.predict_proba(study.X))


def test_repeatable_noise_equals_that_of_a_file(ppfdt, follow, study):
    table = study.X.join(study.y).assign(id=range(1500))
    table.to_csv("in.csv", index=False)
    ppfdt("key -o key")
    line = f"{PERTURB} --key-file key --id id"
    Path("out.csv").write_text(expected := ppfdt(f"{line} in.csv").out)
    assert follow(line, table.to_csv(index=False), 9001).out == expected
    noisy = objects(follow(line, as_json(table), 30_001).out)
    pd.testing.assert_frame_equal(noisy, pd.read_csv("out.csv"), rtol=1e-12, check_like=True)
    assert not np.isin(noisy["days"], table["days"]).any()


@pytest.mark.parametrize("options", ["", "--noise-file noise.json --save-every 0"])
def test_the_model_equals_that_of_a_file(ppfdt, follow, study, options):
    table = study.W.join(study.y)
    table.loc[1400:1450, "y"] = "late"
    table.loc[:700, "job"] = None
    table.to_csv("in.csv", index=False)
    ppfdt(f"{TRAIN} in.csv --no-shuffle {options.removesuffix('--save-every 0')}")
    expected = state()
    assert "late" in load("m.ppfdt").classes_
    for text in (table.to_csv(index=False), as_json(table)):
        follow(f"{TRAIN} {options}", text, len(text) // 4)
        assert state() == expected


def test_a_pipe_goes_on_with_its_model(follow, study):
    table = study.X.join(study.y)
    follow(TRAIN, table.to_csv(index=False))
    expected = state()
    follow(TRAIN, table[:700].to_csv(index=False))
    follow(TRAIN.replace("--force", "--resume"), as_json(table[700:].iloc[:, ::-1]))
    assert state() == expected


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffdays;pay;job\r\n9000;;"v\r\n\r\net"\r\n\r\n;;\r\n25000;1;"a;""b"""\r\n',
        "days,pay,job\n",
        "days,pay,job,\r9000,NA,vet,\r  \r25000,50, cook ,",
    ],
)
def test_awkward_text_is_read_as_in_a_file(ppfdt, follow, text):
    Path("in.csv").write_bytes(text.encode())
    line = f"{SCORE} --proba --keep job"
    expected = ppfdt(f"{line} in.csv").out
    assert follow(line, text, 1).out == follow(line, text).out == expected


def test_a_last_line_with_no_end_is_used_with_a_warning(follow):
    result = follow(SCORE, HEADER + GOOD[:-1])
    assert len(result.out.split()) == 2
    assert "Line 2 has no line end" in result.err


def test_rows_with_no_header_are_not_quoted_as_names(follow):
    result = follow(PERTURB, b"31337,50,secret,low\n", status=1)
    assert "seems to have no header" in result.err
    assert "secret" not in result.err
    result = follow(PERTURB, b'cret", "job": "secret", "y": "low"}\n' + OBJECT, status=1)
    assert "Line 1: It is not JSON" in result.err
    assert "secret" not in result.err
    Path("one.json").write_text(GaussianNoise(1.0).to_json())
    line = PERTURB.replace("noise.json", "one.json")
    assert "secret" not in follow(line, "secret,n.a.\nother,1\n", status=1).err
    result = follow(PERTURB, b'cret", "job": "secret", "y": "low"}\n', status=1)
    assert "Line 1 is neither a JSON object nor a header" in result.err
    assert "secret" not in result.err


def test_a_table_of_no_rows_keeps_its_header(follow):
    assert follow(PERTURB, HEADER).out == HEADER.decode()


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        (
            HEADER,
            GOOD,
            [
                b"secret,50,vet,low\n",
                b'"31337,5",50,vet,low\n',
                b"inf,31337,secret,low\n",
                b"31337,secret\n",
                b"1,2,vet,low,secret\n",
                b"1,2,secret\xff,low\n",
                HEADER,
                b'1,2,"secret,low\n',
            ],
        ),
        (
            b"",
            OBJECT,
            [
                b'{"days": "secret", "y": "low"}\n',
                b'{"days": 31337, "secret": 1}\n',
                b'{"days": 1, "job": ["secret"]}\n',
                b'{"days": 1, "job": "secret\\ud800"}\n',
                b'{"days": secret\n',
                b'["secret"]\n',
            ],
        ),
    ],
    ids=["csv", "json"],
)
def test_bad_lines_are_set_aside_in_private(follow, header, good, bad):
    Path("bad").touch()
    Path("bad").chmod(0o644)
    result = follow(f"{PERTURB} --rejects bad", header + good + good.join(bad) + good)
    assert result.out.count("low") == len(bad) + 1
    assert Path("bad").read_bytes() == header + b"".join(bad)
    assert stat.S_IMODE(os.stat("bad").st_mode) == 0o600
    numbers = [int(line.split()[2][:-1]) for line in result.err.splitlines() if ": Line " in line]
    assert numbers == [2 * k + 2 + bool(header) for k in range(len(bad))]
    assert "secret" not in result.out + result.err
    assert "31337" not in result.err


def test_later_runs_add_whole_lines_to_the_rejects(follow):
    for _ in range(2):
        follow(f"{SCORE} --rejects bad", HEADER + GOOD + b"1,2")
    assert Path("bad").read_bytes() == HEADER + b"1,2\n1,2\n"
    assert stat.S_IMODE(os.stat("bad").st_mode) == 0o600


def test_an_overlong_line_is_one_bad_line(follow, monkeypatch):
    monkeypatch.setattr("ppfdt.cli.formats.text.LONGEST_LINE", 100)
    monkeypatch.setattr("ppfdt.cli.formats.standard_input._HEAD_CHARACTERS", 100)
    long = b"1,2," + b"x" * 500 + b",low\n"
    result = follow(f"{SCORE} --rejects bad", HEADER + long + GOOD + b"1\n", 64)
    assert [line[:16] for line in result.err.splitlines()[:2]] == [
        "warning: Line 2:",
        "warning: Line 4:",
    ]
    assert Path("bad").read_bytes() == HEADER + long + b"1\n"
    assert len(result.out.split()) == 2


def test_a_bad_line_stops_the_command_after_the_rows_before_it(follow):
    data = HEADER + GOOD * 2 + b"secret,50,vet,low\n" + GOOD
    results = [follow(line, data, status=1) for line in (PERTURB, SCORE, TRAIN)]
    for result in results:
        assert "error: Line 4: Column 'days' does not hold a number." in result.err
        assert "secret" not in result.err
    assert [len(result.out.split()) for result in results] == [3, 3, 0]
    assert load("m.ppfdt").n_samples_seen_ == 2


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ("--classes a,b", "1,1,a\n2,1,c\n", "classes are fixed as 'a', 'b'"),
        ("", "1,1,0\n2,1,c\n", "began as whole numbers"),
        ("", "x,1,a\n2,1,b\nx,1,a\n", "'v' holds a number, but is mostly text"),
        ("", "2024-01-31,1,a\n2,1,b\n2024-01-31,1,a\n", "does not hold a date"),
        ("", "1,1,a\n31/01/2024,1,b\n", "does not hold a number"),
        ("--weight w", "1,1,a\n2,-1,b\n", "A weight is 0 or more"),
    ],
)
def test_rows_that_train_cannot_use(follow, options, rows, message):
    messages = follow(f"{TRAIN} {options} --rejects bad", "v,w,y\n" + rows).err
    assert message in messages.partition("Line 3: ")[2]
    assert load("m.ppfdt").n_samples_seen_ == rows.count("\n") - 1


def test_a_column_does_not_escape_noise_by_starting_with_text(follow):
    Path("noise.json").write_text(GaussianNoise(1.0).to_json())
    result = follow(f"{PERTURB} --rejects bad", "a,y\noops,n\n31337,n\n")
    assert Path("bad").read_text() == "a,y\noops,n\n"
    assert 0 < abs(float(result.out.split()[1][:-2]) - 31337) < 10


def test_json_keys_that_come_late_and_types_that_are_kept(follow):
    early = '{"a": 1, "y": 0}\n'
    late = '{"a": 2, "b": "x", "y": 1}\n'
    assert "Line 2,001: It has a key" in follow(TRAIN, early * 2000 + late, 999, status=1).err
    for options, n_early in (("--categorical b", 2000), ("", 999)):
        follow(f"{TRAIN} {options}", early * n_early + late, 999)
        assert load("m.ppfdt").feature_names_in_.tolist() == ["a", "b"]
    ids = ["12345678901234567890123", '"007"', "true", "null"]
    rows = "".join(f'{{"a": 1, "id": {spelt_id}, "other": [1]}}\n' for spelt_id in ids)
    lines = follow("score m.ppfdt -o - --keep id", rows).out.splitlines()
    assert [line.partition(",")[0] for line in lines] == [f'{{"id":{spelt_id}' for spelt_id in ids]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{SCORE} original.csv --follow", "Give - as the only input"),
        (f"{SCORE} - --follow -o out.csv", "Give -o -"),
        (f"{SCORE} original.csv --rejects bad", "--rejects goes with --follow"),
        (f"{SCORE} original.csv --reload", "--reload goes with --follow"),
        (f"{TRAIN} original.csv --save-every 0", "--save-every goes with --follow"),
        (f"{SCORE} - --follow --rejects model.ppfdt", "needs another file"),
        (f"{PERTURB} - --follow --seed 1", "--key-file"),
        (f"{TRAIN} - --follow --shuffle", "needs all the rows"),
        (f"{TRAIN} - --follow --class-weight low=2", "needs --classes"),
    ],
)
def test_what_does_not_go_together(ppfdt, line, message):
    before = sorted(os.listdir())
    assert message in ppfdt(line, status=1).err
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(("data", "message"), [(b"\n", "no table"), (HEADER, "no row to learn")])
def test_a_pipe_with_no_rows_makes_no_model(follow, data, message):
    assert message in follow(TRAIN, data, status=1).err
    assert not Path("m.ppfdt").exists()


def test_a_damaged_model_is_tried_once_and_not_taken_up(capsys):
    path = Path("model.ppfdt")
    reloader = Reloader(path, lambda: load(path))
    taken = []
    whole = path.read_bytes()
    reloader.first()
    path.write_bytes(whole[:-9])
    assert [reloader.offer(taken.append) for _ in range(2)] == [False, False]
    assert capsys.readouterr().err.count("The last one stays in use") == 1
    path.write_bytes(whole)
    assert reloader.offer(taken.append)
    assert [type(model) for model in taken] == [PPFDTClassifier]


def read_line(stream):
    assert select.select([stream], [], [], 60)[0], "no line came"
    return stream.readline()


def test_a_live_pipeline(study):
    """No input is closed, so whatever comes out did not wait for an end."""

    def start(line, **streams):
        command = [sys.executable, "-m", "ppfdt", *line.split(), "-", "--follow"]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        return subprocess.Popen(command, bufsize=0, env=os.environ | {"TMPDIR": "tmp"}, **streams)

    def learn_one(rows, total):
        perturb.stdin.write(rows)
        while f"Saved {total} rows" not in (line := read_line(train.stderr).decode()):
            assert line

    def ask():
        score.stdin.write(OBJECT)
        return json.loads(read_line(score.stdout))["prediction"]

    os.mkdir("tmp")
    with (
        start(PERTURB) as perturb,
        start(f"{TRAIN} --noise-file noise.json --save-every 0.5", stdin=perturb.stdout) as train,
        start("score m.ppfdt -o - --reload") as score,
    ):
        try:
            learn_one(HEADER + GOOD * 5, 5)
            assert ask() == "low"
            learn_one(GOOD.replace(b"low", b"new") * 95, 100)
            assert ask() == "new"
            for process in (perturb, train):
                process.send_signal(signal.SIGTERM)
            assert [process.wait(60) for process in (perturb, train)] == [143, 143]
            score.stdin.close()
            assert score.wait(60) == 0
        finally:
            for process in (perturb, train, score):
                process.kill()
    assert os.listdir("tmp") == []


def test_sigterm_saves_the_rows_so_far(ppfdt, monkeypatch):
    outlet, inlet = os.pipe()
    os.write(inlet, HEADER + GOOD * 7 + GOOD[:-2])
    learn = PPFDTClassifier.partial_fit

    def learn_and_be_stopped(*arguments, **keywords):
        signal.raise_signal(signal.SIGTERM)
        return learn(*arguments, **keywords)

    with open(outlet) as pipe, open(inlet, "wb"):
        monkeypatch.setattr("sys.stdin", pipe)
        monkeypatch.setattr("ppfdt.cli.formats.standard_input._DRAIN_SECONDS", 0.01)
        monkeypatch.setattr(PPFDTClassifier, "partial_fit", learn_and_be_stopped)
        messages = ppfdt(f"{TRAIN} - --follow --rejects bad", status=143).err
    assert "Saved 7 rows, up to line 8." in messages
    assert "Line 9: It was cut short" in messages
    assert load("m.ppfdt").classes_.tolist() == ["low"]


def test_a_model_that_is_locked_for_a_while_is_loaded_later_with_one_warning(capsys):
    def load_when_free():
        if next(polls) < 3:
            raise PermissionError(13, "Permission denied")
        return "model"

    polls = iter(range(9))
    Path("locked").touch()
    assert Reloader(Path("locked"), load_when_free).first() == "model"
    assert capsys.readouterr().err.count("warning") == 1
