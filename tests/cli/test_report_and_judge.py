"""`ppfdt report` and `ppfdt judge`."""

import json
from pathlib import Path

import pytest

from ppfdt.evaluation import Report, judge

REPORT = "report model.ppfdt --label y"

pytestmark = pytest.mark.usefixtures("study", "small_batches")


def test_two_owners(ppfdt, study):
    table = study.X.join(study.y)
    table[:900].to_csv("a.csv", index=False)
    table[900:].assign(y=study.y.mask(study.y.index >= 1400, "new")).to_parquet("b.parquet")
    line = f"{REPORT} --positive high --thresholds 0.1,0.3"
    assert "spends epsilon 30" in ppfdt(f"{line} a.csv --epsilon 30 -o a.json").err
    said = ppfdt(f"{line} b.parquet --epsilon 40 -o b.json --seed 1").err
    assert "in 100 of 600 rows" in said
    assert "Do not release" in said
    assert "new" not in Path("b.json").read_text()

    line = "judge a.json b.json --model model.ppfdt --recall 0.8 --confidence 0.9999"
    printed = json.loads(ppfdt(f"{line} --json").out)
    reports = [Report.from_json(Path(name).read_text()) for name in ("a.json", "b.json")]
    expected = judge(reports, model=study.model, confidence=0.9999)
    threshold = {"recall": 0.8} | expected.threshold_for(recall=0.8)._asdict()
    assert printed == expected.to_dict() | {"threshold_for": threshold}
    assert (printed["n_rows"], printed["positive"]) == (1500, "high")
    accuracy = study.model.score(study.X[:1400], study.y[:1400])
    assert printed["accuracy"]["estimate"] == pytest.approx(accuracy, abs=0.1)
    assert "threshold for a recall of 80%" in ppfdt(f"{line} -o curves.svg").out
    assert "Reliability" in Path("curves.svg").read_text()


def test_refusals(ppfdt):
    ppfdt("perturb original.csv --label y --noise-file noise.json -o noisy.parquet")
    ppfdt(f"{REPORT} original.csv --epsilon 1 -o a.json")
    for line, message in [
        (f"{REPORT} original.csv --epsilon 1 -o a.json", "spends its epsilon again"),
        (f"{REPORT} original.csv --epsilon 1 -o model.ppfdt --force", "also an input"),
        (f"{REPORT} noisy.parquet --epsilon 1 -o b.json", "from the original rows"),
        (f"{REPORT} original.csv --epsilon 0 -o b.json", "epsilon must lie"),
        (f"{REPORT} original.csv --epsilon 1 -o b.json --positive top", "--positive must be"),
        (f"{REPORT} original.csv --epsilon 1 -o b.json --thresholds a", "--thresholds takes"),
        ("judge a.json a.json", "a.json and a.json are the same report"),
        ("judge a.json noise.json", "noise.json: This is not a report"),
        ("judge model.ppfdt", "model.ppfdt: This is not a report"),
        ("judge a.json --recall 0.8", "positive class"),
    ]:
        assert message in ppfdt(line, status=1).err
    assert not Path("b.json").exists()
