"""import-linter holds the floors for Python. This holds the same ones for Cython."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CONFIGURATION = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
DEPTHS = {
    name: depth
    for depth, layer in enumerate(CONFIGURATION["contracts"][0]["layers"])
    for name in re.findall(r"\w+", layer)
}


def imports_from_above(home, source):
    imported = re.findall(r"^\s*(?:from|c?import) ppfdt\.(\w+)", source, re.MULTILINE)
    return [name for name in imported if DEPTHS[name] < DEPTHS[home]]


@pytest.mark.parametrize("suffix", ["pyx", "pxd"])
def test_compiled_modules_import_downwards(suffix):
    for path in (ROOT / "ppfdt").rglob(f"*.{suffix}"):
        home = Path(path.relative_to(ROOT / "ppfdt").parts[0]).stem
        assert not imports_from_above(home, path.read_text()), path


def test_an_import_from_above_is_caught():
    assert imports_from_above("_tree", "from ppfdt._scoring.leaves cimport score") == ["_scoring"]
