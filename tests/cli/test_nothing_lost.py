"""No command replaces what it was not told to, or ends well after writing only a part."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from ppfdt import GaussianNoise, load
from ppfdt.cli.training.run import Run

TRAIN = "train original.csv --label y"

pytestmark = pytest.mark.usefixtures("study")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("show model.ppfdt", "rules.txt"),
        ("show model.ppfdt", "tree.svg"),
        ("export model.ppfdt", "copy.onnx"),
        ("export model.ppfdt", "copy.ppfdt"),
        ("score model.ppfdt original.csv", "scores.csv"),
        ("prequential noisy.csv --label y", "curve.svg"),
        (TRAIN, "new.ppfdt"),
    ],
)
def test_a_file_is_replaced_only_by_force(ppfdt, line, name):
    Path(name).write_text("mine")
    assert "--force" in ppfdt(f"{line} -o {name}", status=1).err
    assert Path(name).read_text() == "mine"
    ppfdt(f"{line} -o {name} --force")
    assert Path(name).read_bytes() != b"mine"


def test_an_input_is_never_replaced(ppfdt):
    content = Path("model.ppfdt").read_bytes()
    Path("model.txt").write_bytes(content)
    assert "also an input" in ppfdt("show model.txt -o model.txt --force", status=1).err
    assert Path("model.txt").read_bytes() == content


def test_a_model_that_another_run_wrote_meanwhile_is_kept(ppfdt, study, monkeypatch):
    save = Run.save

    def save_second(run, model):
        study.model.save("m.ppfdt")
        save(run, model)

    monkeypatch.setattr(Run, "save", save_second)
    assert "Another run has written m.ppfdt" in ppfdt(f"{TRAIN} -o m.ppfdt", status=1).err
    (second,) = Path().glob("m-*.ppfdt")
    assert load("m.ppfdt").noise == study.noise
    assert load(second).partial_fit(study.X, study.y).n_samples_seen_ == 3000


@pytest.mark.parametrize("line", [TRAIN, "export other.ppfdt"])
def test_the_state_of_a_model_that_has_moved_is_kept(ppfdt, study, line):
    study.model.save("other.ppfdt")
    Path("model.ppfdt").rename("deployed.ppfdt")
    said = ppfdt(f"{line} -o model.ppfdt").err
    (state,) = Path().glob("model.ppfdt-*.state")
    assert str(state) in said
    state.rename("deployed.ppfdt.state")
    assert load("deployed.ppfdt").partial_fit(study.W, study.y).n_samples_seen_ == 3000


def test_the_noise_of_a_table_that_has_moved_is_kept(ppfdt):
    Path("out.csv.noise.json").write_text(earlier := GaussianNoise(1.0).to_json())
    ppfdt("perturb original.csv --label y --noise-file noise.json -o out.csv")
    assert [path.read_text() for path in Path().glob("out.csv.noise-*.json")] == [earlier]
    assert Path("out.csv.noise.json").read_text() == Path("noise.json").read_text()


@pytest.mark.parametrize("line", ["score model.ppfdt - --follow -o -", "show model.ppfdt"])
def test_a_short_unbuffered_write_is_an_error(line):
    with open("original.csv") as rows, open("out", "w") as out:
        done = subprocess.run(
            [sys.executable, "-m", "ppfdt", *line.split()],
            stdin=rows,
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
    assert Path("out").stat().st_size == 100
    assert done.returncode == 1
    assert "File too large" in done.stderr
