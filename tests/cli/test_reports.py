"""The commands that print a result, such as `audit`, `tradeoff` and `show`."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from ppfdt import GaussianNoise, PPFDTClassifier, SampledDPNoise, audit, evaluation, explain, load

AUDIT = "audit original.csv --label y --noise-file noise.json"

pytestmark = pytest.mark.usefixtures("study")


def as_json(report):
    return json.loads(json.dumps(report.to_dict()))


def test_audit(ppfdt, study):
    expected = audit(study.X, study.noise, y=study.y, random_state=3)
    assert json.loads(ppfdt(f"{AUDIT} --seed 3 --json -o a.png").out) == as_json(expected)
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert ppfdt(f"{AUDIT} --seed 3").out == f"{expected}\n"


def test_a_sampled_audit_numbers_rows_as_the_file_does(ppfdt, study, monkeypatch):
    monkeypatch.setattr("ppfdt.cli.commands.audit._MAX_VALUES", 2000)
    table = study.X.join(study.y)
    odd = range(1000, 1500, 10)
    table.loc[odd, "pay"] = [1000 * i for i in odd]
    table.loc[:99, "y"] = None
    table.to_csv("original.csv", index=False)
    result = ppfdt(f"{AUDIT} --json")
    assert "of the 1,500 rows" in result.err
    assert json.loads(result.out)["linkage"]["riskiest"][0]["row"] in odd


def test_tradeoff(ppfdt, study):
    X = study.X[["days"]][:300]
    y = study.y[:300]
    X.join(y).to_csv("in.csv", index=False)
    line = "tradeoff in.csv --label y --snr 2 --epsilon 3 --bounds 0:40000 --repeats 1"
    printed = json.loads(ppfdt(f"{line} --json -o t.svg").out)
    bounds = {"days": (0, 40_000)}
    noises = {"SNR 2": GaussianNoise.from_snr(X, 2, bounds=bounds)}
    noises["epsilon 3"] = SampledDPNoise(3, bounds)
    expected = as_json(evaluation.tradeoff(X, y, noises, repeats=1, random_state=0))
    assert [level["label"] for level in printed["levels"]] == list(noises)
    assert (
        printed["levels"][1] == expected["levels"][1]
    )  # the SNR's scale may differ in its last bit
    assert printed["no_noise"] == expected["no_noise"]
    assert "<svg" in Path("t.svg").read_text()


def test_tradeoff_has_usual_levels_and_keeps_codes_as_categories(ppfdt, study):
    study.X[:60].assign(job=[1, 2] * 30).join(study.y).to_csv("in.csv", index=False)
    text = ppfdt("tradeoff in.csv --label y --categorical job --repeats 1").out
    assert re.findall(r"^SNR (\S+)", text, re.MULTILINE) == ["16", "4", "1", "0.25"]
    assert "job" in text


def test_prequential(ppfdt, study):
    line = "prequential noisy.csv --label y --noise-file noise.json --adapt-to-drift --step 500"
    model = PPFDTClassifier(study.noise, adapt_to_drift=True, random_state=0)
    expected = evaluation.prequential(model, study.W, study.y, step=500)
    assert json.loads(ppfdt(f"{line} --json -o p.pdf").out) == as_json(expected)
    assert Path("p.pdf").read_bytes().startswith(b"%PDF")


def test_show(ppfdt, study):
    summary = explain.summary(study.model)
    rules = explain.to_text(study.model, max_depth=1)
    assert ppfdt("show model.ppfdt --max-depth 1").out == f"{summary}\n\n{rules}\n"
    assert json.loads(ppfdt("show model.ppfdt --json").out) == as_json(summary)
    for name in ("t.txt", "t.dot", "t.png"):
        assert ppfdt(f"show model.ppfdt --max-depth 1 -o {name}").out == ""
    assert Path("t.txt").read_text().strip() == rules.strip()
    assert Path("t.dot").read_text().startswith("digraph")
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")


def test_export(ppfdt, study):
    from ppfdt.integrations.onnx import to_onnx

    ppfdt("export model.ppfdt -o model.onnx")
    assert Path("model.onnx").read_bytes() == to_onnx(study.model).SerializeToString()


def test_export_for_scoring_only(ppfdt):
    ppfdt("export model.ppfdt -o shared.ppfdt")
    full, shared = (f"score {name}.ppfdt noisy.csv --proba -o -" for name in ("model", "shared"))
    assert ppfdt(shared).out == ppfdt(full).out
    assert load("shared.ppfdt")._learner.scoring_only
    assert "exists" in ppfdt("export shared.ppfdt -o model.ppfdt", status=1).err


def test_a_missing_extra_gives_one_line(ppfdt, monkeypatch):
    for name in list(sys.modules):
        if name.startswith("ppfdt.integrations."):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    for line, extra in [("export -o m.onnx", "onnx"), ("show -o t.png", "plot")]:
        (message,) = ppfdt(f"{line} model.ppfdt", status=1).err.splitlines()
        assert f"ppfdt[{extra}]" in message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{AUDIT} -o original.csv", "must end in one of .png"),
        (f"{AUDIT} -o absent/a.png", "no folder"),
        ("audit original.csv --noise-file noise.json", "does not cover 'y'"),
        ("tradeoff original.csv --label y --epsilon 1", "must have --categories"),
        ("tradeoff original.csv --label y --snr 0", "positive"),
        ("show model.ppfdt -o t.gif", "must end in"),
        ("show model.ppfdt --tree 1", "tree"),
        ("show original.csv", "original.csv"),
        ("export model.ppfdt -o model.ppfdt", "also an input"),
        ("export model.ppfdt -o noise.json", "must end in"),
    ],
)
def test_refusals(ppfdt, line, message):
    before = os.listdir()
    assert message in ppfdt(line, status=1).err
    assert os.listdir() == before


def test_demo(ppfdt, monkeypatch):
    monkeypatch.setattr("ppfdt.cli.commands.demo._TRAINING_ROWS", 20_000)
    before = os.listdir()
    text = ppfdt("demo").out
    ours, blind, _, _ = map(float, re.findall(r"  (\d+\.\d)%  ", text))
    assert ours > blind
    assert "not differential privacy" in text
    assert os.listdir() == before
