from types import SimpleNamespace

import pytest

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
