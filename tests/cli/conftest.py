"""Fixtures that run commands in this process, and a small study to run them on."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier
from ppfdt.cli import main


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ppfdt(capsys):
    """Run a command in this process, check its status, and give what it printed."""

    def run(line, *words, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *words])
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def follow(ppfdt, monkeypatch):
    """Run a command on some bytes, which arrive `size` at a time."""

    def run(line, data, size=2**16, status=0):
        Path("fed").write_bytes(data.encode() if isinstance(data, str) else data)
        with open("fed") as fed, monkeypatch.context() as patch:
            patch.setattr("sys.stdin", fed)
            patch.setattr("ppfdt.cli.formats.standard_input._READ_BYTES", size)
            patch.setattr("ppfdt.cli.formats.standard_input._BLOCK_BYTES", size)
            return ppfdt(f"{line} - --follow", status=status)

    return run


@pytest.fixture(scope="session")
def _study():
    rng = np.random.default_rng(0)
    n = 1500
    X = pd.DataFrame(
        {
            "days": rng.integers(18 * 365, 80 * 365, n).astype(float),
            "pay": np.where(rng.random(n) < 0.05, np.nan, rng.normal(50, 10, n).round(2)),
            "job": rng.choice(["vet", "cook", "clerk"], n),
        }
    )
    risk = (X["days"] - 18_000) / 2000 + 3 * (X["job"] == "vet") + rng.logistic(size=n)
    y = pd.Series(np.select([risk < -1, risk < 3], ["low", "mid"], "high"), name="y")
    noise = GaussianNoise.from_snr(X, 4.0, clear=["job"])
    W = noise.perturb(X, random_state=0).round(3)
    model = PPFDTClassifier(noise, random_state=0).fit(W, y)
    return SimpleNamespace(X=X, W=W, y=y, noise=noise, model=model)


@pytest.fixture
def study(_study, _in_empty_folder):
    """Original and noisy rows, their noise and a model, both as objects and as files."""
    _study.X.join(_study.y).to_csv("original.csv", index=False)
    _study.W.join(_study.y).to_csv("noisy.csv", index=False)
    Path("noise.json").write_text(_study.noise.to_json())
    _study.model.save("model.ppfdt")
    return _study


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("ppfdt.cli.reading.values._BATCH_ROWS", 400)
