"""`ppfdt key`, and the repeatable noise of `perturb --key-file`."""

import os
import secrets
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise
from ppfdt.cli.commands.key import load_key

NOISE = GaussianNoise({"pay": 5.0}, label_epsilon=1.0, classes=["no", "yes"])
KEY = bytes(range(200, 232))
PERTURB = "perturb --noise-file noise.json --label y"
KEYED = f"{PERTURB} --key-file owner.key --id id"


@pytest.fixture(autouse=True)
def rows(_in_empty_folder):
    rng = np.random.default_rng(0)
    pay = rng.normal(50, 10, 900).round(2)
    y = rng.choice(["no", "yes"], 900)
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
    ppfdt("key -o owner.key")
    first = ppfdt(f"{KEYED} in.parquet --drop id -o a.parquet")
    second = ppfdt(f"{KEYED} in.csv --keep id -o b.parquet")
    assert "'id' is left out" in first.err

    key = Path("owner.key").read_bytes()
    expected = NOISE.perturb(rows[["pay"]], key=key, ids=rows["id"])
    expected["y"] = NOISE.perturb_labels(rows["y"], key=key, ids=rows["id"])
    assert pd.read_parquet("a.parquet").equals(pd.read_parquet("b.parquet")[["pay", "y"]])
    assert (
        pd.read_parquet("b.parquet")
        .sort_values("id", ignore_index=True)[["pay", "y"]]
        .equals(expected)
    )
    seen = Path("a.parquet").read_bytes() + "".join([*vars(first).values(), second.err]).encode()
    assert not any(form in seen for form in (key, key.hex().encode(), repr(key).encode()))


def test_a_new_key_is_private_and_random_whatever_the_umask(ppfdt):
    umask = os.umask(0)
    try:
        said = [ppfdt(f"key -o {name}") for name in "ab"]
    finally:
        os.umask(umask)
    keys = {load_key(Path(name)) for name in "ab"}
    assert list(map(len, keys)) == [32, 32]
    assert said[0].out == ""
    assert stat.S_IMODE(os.stat("a").st_mode) == 0o600
    assert sorted(os.listdir()) == ["a", "b", "in.parquet", "noise.json"]


def test_no_key_is_replaced_even_by_a_run_that_began_first(ppfdt, monkeypatch):
    monkeypatch.setattr(secrets, "token_bytes", lambda n: write_key() or bytes(n))
    monkeypatch.setattr(secrets, "token_hex", str)  # it would call token_bytes too
    for _ in range(2):
        assert "exists" in ppfdt("key -o owner.key", status=1).err
        assert Path("owner.key").read_bytes() == KEY


@pytest.mark.parametrize("mode", [0o640, 0o604])
def test_a_key_that_others_can_read_is_refused(ppfdt, mode):
    write_key(mode=mode)
    assert "chmod 600 owner.key" in ppfdt(f"{KEYED} in.parquet -o out.csv", status=1).err


@pytest.mark.parametrize(
    ("content", "mode", "key", "warning"),
    [
        (KEY, 0o400, KEY, ""),
        (KEY.hex().encode() + b"\r\n", 0o600, KEY, ""),
        (b"password" * 4, 0o600, b"password" * 4, "holds text"),
    ],
)
def test_an_existing_key(capsys, content, mode, key, warning):
    write_key(content, mode)
    assert load_key(Path("owner.key")) == key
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
        ("--key-file typo --id id", "run: ppfdt key -o typo"),
        ("--key-file in.parquet --id id", "cannot be an input"),
        ("--key-file noise.json --id id", "cannot be an input"),
        ("--key-file - --id id", "not standard input"),
        ("--key-file absent/k --id id", "no key file absent/k"),
        ("--key-file link --id id", "no key file link"),
        (f"--key-file {KEY.hex()} --id id", "not the key itself"),
    ],
)
def test_a_refusal_makes_no_file(ppfdt, options, message):
    os.symlink("unmounted", "link")
    write_key()
    os.rename("owner.key", "k")
    said = ppfdt(f"{PERTURB} in.parquet -o out.csv {options}", status=1).err
    assert message in said
    assert KEY.hex() not in said
    assert sorted(os.listdir()) == ["in.parquet", "k", "link", "noise.json"]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_the_key_is_not_overwritten_through_a_link(ppfdt, link):
    write_key()
    link("owner.key", "out.csv")
    assert "is the key file" in ppfdt(f"{KEYED} in.parquet -o out.csv --force", status=1).err
    assert Path("out.csv").read_bytes() == KEY


@pytest.mark.parametrize("missing", [None, " ", "?", "-999"])
def test_a_missing_id_is_refused_by_its_row(ppfdt, rows, small_batches, missing):
    write_key()
    rows = rows.astype({"id": str})
    rows.loc[700, "id"] = missing
    rows.to_parquet("in.parquet")
    said = ppfdt(f"{KEYED} in.parquet --missing -999 -o out.csv", status=1).err
    assert "'id' has no id in data row 701" in said
    assert not Path("out.csv").exists()
