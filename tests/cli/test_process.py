"""What only a real process shows: pipes, signals, a terminal, and what it imports."""

import os
import pty
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROGRAM = [sys.executable, "-m", "ppfdt"]
PERTURB = [*PROGRAM, "perturb", "--label", "y", "--noise-file", "noise.json"]
SCORE = [*PROGRAM, "score", "model.ppfdt", "--proba"]

pytestmark = pytest.mark.usefixtures("study")


def run_python(code, *words, **streams):
    command = [sys.executable, "-c", code, *words]
    return subprocess.run(command, capture_output=True, text=True, **streams)


def test_score_in_a_pipeline_without_slow_imports(study):
    slow = "dict.fromkeys(['sklearn', 'scipy.special', 'scipy.optimize'])"
    code = f"import sys; sys.modules |= {slow}; from ppfdt.cli import main; main()"
    result = run_python(code, "score", "model.ppfdt", "-", "-o", "-", input=study.X.to_csv())
    assert result.stderr == "Wrote 1,500 predictions to standard output.\n"
    assert result.stdout.split() == ["prediction", *study.model.predict(study.X)]
    assert result.returncode == 0


def test_a_closed_pipe_is_quiet():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SCORE, *["original.csv"] * 9, "-o", "-"], **pipes) as process:
        assert process.stdout.readline() == "prediction,proba_high,proba_low,proba_mid\n"
        process.stdout.close()
        assert "error" not in process.stderr.read().lower()
    assert process.returncode == 141


@pytest.mark.parametrize(
    ("command", "number"),
    [(PERTURB, signal.SIGINT), (SCORE, signal.SIGTERM)],
)
def test_a_signal_leaves_no_output(command, number):
    header, rows = Path("original.csv").read_text().split("\n", 1)
    Path("long.csv").write_text(f"{header}\n{rows * 600}")
    before = sorted(os.listdir())
    command = [*command, "long.csv", "-o", "out.csv"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(p.stat().st_size for p in Path().glob(".*.tmp")):
            time.sleep(0.01)
        process.send_signal(number)
        assert process.stderr.read().endswith("error: Interrupted.\n")
    assert process.returncode == 128 + number
    assert sorted(os.listdir()) == before


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    command = [*SCORE, "original.csv", "-o", "-"]
    printed = subprocess.check_output(command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.write(terminal, b"end")  # so that reading cannot block
    assert b"Scoring" in os.read(screen, 65_536)
    assert b"Scoring" not in printed
    os.close(screen), os.close(terminal)


def test_a_missing_extra_is_named():
    result = run_python("import sys; sys.modules['duckdb'] = None; from ppfdt.cli import *; main()")
    assert result.stderr == 'error: The command line needs duckdb. Run: pip install "ppfdt[cli]"\n'
    assert result.returncode == 1


def test_usage_errors_have_status_2(ppfdt):
    assert "--label" in ppfdt("train noisy.csv -o m.ppfdt", status=2).err
    assert ppfdt("--version").out.startswith("ppfdt ")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_original_rows_are_never_left_on_disk(number):
    before = sorted(Path().rglob("*"))
    rows = Path("original.csv").read_bytes()
    command = [*PERTURB, "-", "--encoding", "cp1252", "-o", "out.csv"]
    environment = os.environ | {"TMPDIR": os.getcwd()}
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    process = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
    signal.signal(signal.SIGHUP, inherited)
    with process:
        process.stdin.write(rows * 20)  # more than a pipe holds, so the copy has begun
        process.stdin.flush()
        process.send_signal(number)
    assert process.returncode in (128 + signal.SIGHUP, -signal.SIGKILL)
    assert sorted(Path().rglob("*")) == before


def test_ctrl_c_during_the_first_slow_import():
    code = """
import signal, sys
stop = "import", "numpy"
sys.addaudithook(lambda event, of: (event, *of[:1]) == stop and signal.raise_signal(2))
from ppfdt.cli import main
main()
"""
    result = run_python(code, "demo")
    assert (result.stderr, result.returncode) == ("error: Interrupted.\n", 130)


@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet"])
def test_a_failed_write_names_its_cause_and_path(ppfdt, output):
    before = sorted(os.listdir())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        result = ppfdt(f"score model.ppfdt original.csv --proba -o {output}", status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.err == f"error: {output}: File too large.\n"
    assert sorted(os.listdir()) == before
