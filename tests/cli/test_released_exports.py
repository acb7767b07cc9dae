"""What owners stored with earlier releases still opens, and their keyed exports repeat.

In `released/`, the noise files of format 1 are from 28c93eb, and those of format 2, the model and
the first report from 0e935b1. The rest are from 0.2.0. Each NAME.csv is rows.csv under NAME.json
and the key below. None may ever be written again.
"""

import json
import shutil
from pathlib import Path

import pytest

from ppfdt import Noise

RELEASED = Path(__file__).parent / "released"
FINGERPRINTS = {
    "format1_additive": "bb26509d28c8da369006007c804ffeb1e9398736e7a2f5abef3b7195c11e4cf0",
    "format1_local": "c5f3712d3471171379a085398a0dd8aa9e940c474780ab564aea31ff2c75ac82",
    "format2_additive": "2cdc8eac31ca8762cb9350bbf3afbcd18e10b1f44273485633577be6f50a7723",
    "format2_sampled": "fd537cced2df3939f629bb3aba17e2dfa6b133604085e95e0be83d101e21e60b",
    "format3_additive": "0af3ac6561d6d6dc4ab9547c98ff2d959728645a09e9d6f2415dfa6df93b6671",
    "format3_sampled": "945584bcee9a2036e407ba5b06b0f15fa2514b664fbc4048705ace21c8327ce7",
}
OF_COUNTS = {"format3_counts": "69dfccd6bbd8ee6964a56ba704e76de381000a9988fcb6b7e10804495aced0b0"}


@pytest.fixture(autouse=True)
def _files(_in_empty_folder):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)


@pytest.mark.parametrize(("name", "fingerprint"), (FINGERPRINTS | OF_COUNTS).items())
def test_a_noise_file_is_the_same_noise(name, fingerprint):
    text = Path(f"{name}.json").read_text()
    noise = Noise.from_json(text)
    assert noise.fingerprint == fingerprint
    assert noise.to_json() == text


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_a_keyed_export_repeats_and_can_be_learnt(name, ppfdt):
    Path("key").touch(0o600)
    Path("key").write_bytes(bytes(range(32)))
    options = f"--label y --noise-file {name}.json"
    actual = ppfdt(f"perturb rows.csv {options} --key-file key --id id --keep id -o -").out
    assert sorted(actual.splitlines()) == sorted(Path(f"{name}.csv").read_text().splitlines())
    assert "Learnt 60 rows" in ppfdt(f"train {name}.csv {options} --drop id -o new.ppfdt").err


@pytest.mark.parametrize("suffix", ["", "2"])
def test_an_owners_report_is_judged_as_it_was(suffix, ppfdt):
    actual = json.loads(ppfdt(f"judge report{suffix}.json --model model.ppfdt --json").out)
    expected = json.loads(Path(f"judged{suffix}.json").read_text())
    assert leaves(actual) == pytest.approx(leaves(expected))


def leaves(value):
    """Flatten nested JSON, with its keys."""
    if isinstance(value, dict):
        return leaves([list(item) for item in value.items()])
    return [leaf for item in value for leaf in leaves(item)] if type(value) is list else [value]
