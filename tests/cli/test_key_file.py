import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise
from ppfdt.cli import _key_file

NOISE = GaussianNoise({"pay": 5.0}, label_epsilon=1.0, classes=["no", "yes"])
KEY = bytes(range(200, 232))
PERTURB = "perturb --noise-file noise.json --label y"
KEYED = f"{PERTURB} --key-file owner.key --id id"


@pytest.fixture(autouse=True)
def rows(_in_empty_folder):
    rng = np.random.default_rng(0)
    pay, y = rng.normal(50, 10, 900).round(2), rng.choice(["no", "yes"], 900)
    table = pd.DataFrame({"id": np.arange(900) + 1000, "pay": pay, "y": y})
    table.to_parquet("in.parquet")
    Path("noise.json").write_text(NOISE.to_json())
    return table


def write_key(content=KEY, mode=0o600):
    Path("owner.key").write_bytes(content)
    Path("owner.key").chmod(mode)


def test_exports_repeat_and_agree_with_the_library(ppfdt, rows, small_batches):
    rows.sample(frac=1, random_state=0)[["y", "pay", "id"]].to_csv("in.csv", index=False)
    rows.astype({"id": float, "pay": "f4"}).to_parquet("in.parquet")
    first = ppfdt(f"{KEYED} in.parquet --drop id -o a.parquet")
    second = ppfdt(f"{KEYED} in.csv --keep id -o b.parquet")
    assert f"Made a new key in {Path('owner.key').absolute()}" in first.err
    assert "'id' is left out" in first.err
    assert "new key" not in second.err

    key = Path("owner.key").read_bytes()
    expected = NOISE.perturb(rows[["pay"]], key=key, ids=rows["id"])
    expected["y"] = NOISE.perturb_labels(rows["y"], key=key, ids=rows["id"])
    assert pd.read_parquet("a.parquet").equals(expected)
    assert (
        pd.read_parquet("b.parquet")
        .sort_values("id", ignore_index=True)[["pay", "y"]]
        .equals(expected)
    )
    seen = Path("a.parquet").read_bytes() + "".join([*vars(first).values(), second.err]).encode()
    assert not any(form in seen for form in (key, key.hex().encode(), repr(key).encode()))


def test_a_new_key_is_private_and_random_whatever_the_umask():
    umask = os.umask(0)
    try:
        keys = {_key_file.load_key(Path(name)) for name in "ab"}
    finally:
        os.umask(umask)
    assert list(map(len, keys)) == [32, 32]
    assert stat.S_IMODE(os.stat("a").st_mode) == 0o600
    assert sorted(os.listdir()) == ["a", "b", "in.parquet", "noise.json"]


def test_of_two_runs_that_make_a_key_the_first_wins(monkeypatch, capsys):
    monkeypatch.setattr(_key_file.secrets, "token_bytes", lambda n: write_key() or bytes(n))
    monkeypatch.setattr(_key_file.secrets, "token_hex", str)  # it would call token_bytes too
    assert _key_file.load_key(Path("owner.key")) == KEY
    assert "new key" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "mode", "key", "warning"),
    [
        (KEY, 0o400, KEY, ""),
        (KEY.hex().encode() + b"\r\n", 0o600, KEY, ""),
        (KEY, 0o640, KEY, "chmod 600 owner.key"),
        (b"password" * 4, 0o600, b"password" * 4, "holds text"),
    ],
)
def test_an_existing_key(capsys, content, mode, key, warning):
    write_key(content, mode)
    assert _key_file.load_key(Path("owner.key")) == key
    said = capsys.readouterr().err
    assert warning in said if warning else not said


@pytest.mark.parametrize("content", [b"", KEY[:31], KEY + b"\n", KEY.hex()[1:].encode()])
def test_a_damaged_key_is_neither_replaced_nor_quoted(ppfdt, content):
    write_key(content)
    said = ppfdt(f"{KEYED} in.parquet -o out.csv", status=1).err
    assert "not a key file" in said
    assert KEY.hex()[2:10] not in said
    assert Path("owner.key").read_bytes() == content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--key-file k", "given together"),
        ("--id id", "given together"),
        ("--key-file k --id id --seed 1", "not both"),
        ("--key-file k --id y", "both --id and --label"),
        ("--key-file k --id pay", "an id is not a feature"),
        ("--key-file k --id ID", "Did you mean 'id'"),
        ("--key-file k --id id --keep id --drop id", "--drop leaves it out"),
        ("--key-file ./out.csv --id id --force", "out.csv is the key file"),
        ("--key-file in.parquet --id id", "cannot be an input"),
        ("--key-file noise.json --id id", "cannot be an input"),
        ("--key-file - --id id", "not standard input"),
        ("--key-file absent/k --id id", "no folder absent"),
        ("--key-file link --id id", "link to a file that is not there"),
        (f"--key-file {KEY.hex()} --id id", "not the key itself"),
    ],
)
def test_a_refusal_makes_no_file(ppfdt, options, message):
    os.symlink("unmounted", "link")
    said = ppfdt(f"{PERTURB} in.parquet -o out.csv {options}", status=1).err
    assert message in said
    assert KEY.hex() not in said
    assert sorted(os.listdir()) == ["in.parquet", "link", "noise.json"]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_the_key_is_not_overwritten_through_a_link(ppfdt, link):
    write_key()
    link("owner.key", "out.csv")
    assert "is the key file" in ppfdt(f"{KEYED} in.parquet -o out.csv --force", status=1).err
    assert Path("out.csv").read_bytes() == KEY


@pytest.mark.parametrize("gap", [None, " ", "?", "-999"])
def test_a_missing_id_is_refused_by_its_row(ppfdt, rows, small_batches, gap):
    rows = rows.astype({"id": str})
    rows.loc[700, "id"] = gap
    rows.to_parquet("in.parquet")
    said = ppfdt(f"{KEYED} in.parquet --missing -999 -o out.csv", status=1).err
    assert "'id' has no id in data row 701" in said
    assert not Path("out.csv").exists()
