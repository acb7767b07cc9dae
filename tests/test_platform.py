"""What differs between systems and processors, tried as a user would.

`make test-arm` and `make test-windows` run this under emulators, and `make test-install` on
installed copies.
"""

import hashlib
import os
import platform
import re
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from support import is_private

import ppfdt
from ppfdt._kernels import simd
from ppfdt._output.atomic import atomic_write
from ppfdt.datasets import make_waveform

COMMAND = [sys.executable, "-m", "ppfdt"]
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


def ppfdt_run(folder, line, given=b"", status=0):
    result = subprocess.run([*COMMAND, *line.split()], cwd=folder, input=given, capture_output=True)
    assert result.returncode == status, result.stderr.decode()
    return result


def share(path):
    """Let everyone read a file."""
    if sys.platform != "win32":
        return path.chmod(0o644)
    import win32security as security

    descriptor = security.ConvertStringSecurityDescriptorToSecurityDescriptor(
        "D:P(A;;FA;;;OW)(A;;FA;;;WD)", security.SDDL_REVISION_1
    )
    security.SetFileSecurity(str(path), security.DACL_SECURITY_INFORMATION, descriptor)


def test_the_readme_example_learns_and_its_model_can_be_saved(tmp_path):
    readme = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    script = tmp_path / "example.py"
    script.write_text("".join(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)), "utf-8")
    runpy.run_path(str(script))["model"].save(tmp_path / "model.ppfdt")
    model = ppfdt.load(tmp_path / "model.ppfdt")
    assert model.score(*make_waveform(20_000, random_state=2)) > 0.84


def test_only_arm_has_neon():
    is_arm = platform.machine().lower() in ("aarch64", "arm64")
    assert (simd.available() == ("neon", "baseline")) == is_arm


@pytest.mark.parametrize(
    ("noise", "digest"),
    [
        (ppfdt.GaussianNoise(2.0), "75aad52c2869d7b3"),
        (ppfdt.UniformNoise(2.0), "c6773ddb9f717c41"),
        (ppfdt.LaplaceNoise(2.0), "77a49d21246e696b"),
        (ppfdt.LocalDPNoise(2.0, (0, 8)), "53554a086b28e3df"),
        (ppfdt.SampledDPNoise(2.0, (0, 8)), "e5b9765cca6bafd3"),
    ],
)
def test_keyed_noise_is_the_same_everywhere(noise, digest):
    """Never update these. Two exports that differ would be two releases."""
    X = (np.arange(40_000) % 797 / 100).reshape(-1, 2)
    reports = noise.perturb(X, key=bytes(range(32)), ids=range(len(X)))
    if isinstance(noise, ppfdt.GaussianNoise | ppfdt.LaplaceNoise):
        reports = reports.round(8)  # these take a logarithm, whose last bit is the system's own
    content = np.nan_to_num(reports, nan=-1).astype("<f8").tobytes()
    assert hashlib.sha256(content).hexdigest()[:16] == digest


def test_a_private_file_is_private_from_its_first_byte_and_stays_so_when_replaced(tmp_path):
    path = tmp_path / "state"
    path.touch()
    share(path)
    for private, expected in [(False, False), (True, True), (False, True)]:
        with atomic_write(path, private=private) as file:
            assert is_private(file.name)
            file.write(b"a\nb")
        assert is_private(path) == expected
        assert path.read_bytes() == b"a\nb"
    with pytest.raises(FileNotFoundError, match="absent"):
        atomic_write(tmp_path / "absent" / "key", private=True).__enter__()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder in which an owner has perturbed two files, and an analyst has trained on them."""
    folder = tmp_path_factory.mktemp("données")
    sizes = np.random.default_rng(0).uniform(0, 100, (2, 1500))
    for part in range(2):
        lines = [
            f"{1500 * part + i},{x:.2f},{'大' if x > 50 else 'ł'}"
            for i, x in enumerate(sizes[part])
        ]
        text = "\r\n".join(["id,größe,class", *lines, ""])
        (folder / f"rows{part}.csv").write_bytes(text.encode())
    # Unix's shells expand a wildcard. On Windows the command does.
    rows = "rows?.csv" if sys.platform == "win32" else "rows0.csv rows1.csv"
    ppfdt_run(folder, "key -o key")
    ppfdt_run(folder, f"noise {rows} --label class --drop id --snr 4 -o noise.json")
    options = "--label class --noise-file noise.json"
    ppfdt_run(folder, f"perturb {rows} {options} --key-file key --id id -o noisy.parquet")
    ppfdt_run(folder, f"train noisy.parquet {options} -o model.ppfdt")
    return folder


def test_the_commands_learn_score_and_print_any_letter(folder):
    assert ppfdt.load(folder / "model.ppfdt").n_samples_seen_ == 3000
    scores = ppfdt_run(folder, "score model.ppfdt - -o -", "größe\n10\n90\n".encode()).stdout
    assert scores.decode().split()[1:] == ["ł", "大"]
    assert "大" in ppfdt_run(folder, "show model.ppfdt").stdout.decode()


def test_secrets_are_private_and_a_shared_key_is_refused(folder):
    assert is_private(folder / "key")
    assert is_private(folder / "model.ppfdt.state")
    (folder / "shared").write_bytes(os.urandom(32))
    share(folder / "shared")
    line = (
        "perturb rows0.csv --label class --noise-file noise.json --key-file shared --id id -o x.csv"
    )
    assert b"Other users have access" in ppfdt_run(folder, line, status=1).stderr


def test_a_live_pipe_answers_each_row_before_the_next_and_keeps_bad_ones_private(folder):
    line = "score model.ppfdt - --follow --rejects bad.csv -o -"
    with subprocess.Popen([*COMMAND, *line.split()], cwd=folder, **PIPES) as process:

        def answer(text):
            process.stdin.write(text.encode())
            process.stdin.flush()
            return process.stdout.readline().decode().strip()

        assert answer("größe\n10\n") == "prediction"
        assert process.stdout.readline().decode().strip() == "ł"
        assert answer("1,2,3\n90\n") == "大"
        process.communicate()
    assert (folder / "bad.csv").read_bytes() == "größe\n1,2,3\n".encode()
    assert is_private(folder / "bad.csv")


def test_ctrl_c_ends_a_command_cleanly(folder):
    script = (
        "import signal, ppfdt.cli, ppfdt.cli.formats.standard_input as stdin\n"
        "stdin.wait_for_input = lambda *_: signal.raise_signal(signal.SIGINT)\n"
        "ppfdt.cli.main('score model.ppfdt - --follow -o -'.split())"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=folder, **PIPES)
    assert result.returncode == 128 + signal.SIGINT
    assert b"Traceback" not in result.stderr


def test_a_closed_output_ends_a_command_quietly(folder):
    reading, writing = os.pipe()
    os.close(reading)
    line = [*COMMAND, "score", "model.ppfdt", "rows0.csv", "-o", "-"]
    result = subprocess.run(line, cwd=folder, **PIPES | {"stdout": writing})
    os.close(writing)
    assert result.returncode == 141
    assert b"rror" not in result.stderr


def test_a_file_is_replaced_though_another_program_has_it_open_for_a_moment(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    closer = threading.Timer(0.3, path.open("rb").close)
    closer.start()
    with atomic_write(path) as file:
        file.write(b"new")
    closer.join()
    assert path.read_bytes() == b"new"
