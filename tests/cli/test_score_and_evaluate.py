"""`ppfdt score` and `ppfdt evaluate`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics

from ppfdt import GaussianNoise, LocalDPNoise, PPFDTClassifier
from ppfdt.cli.reading.sample import RowSample
from ppfdt.evaluation._metrics import Metrics, describe
from ppfdt.evaluation._ranking import Ranking

SCORE = "score model.ppfdt -o -"
EVALUATE = "evaluate model.ppfdt --label y"

pytestmark = pytest.mark.usefixtures("study", "small_batches")


def assert_calibration(bands, scores, hits):
    assert sum(band["share"]["estimate"] for band in bands) == pytest.approx(1)
    for band in bands:
        inside = ((band["from"] or -1) < scores) & (scores <= band["to"])
        actual = [band[name]["estimate"] for name in ("share", "predicted", "observed")]
        assert actual == pytest.approx([inside.mean(), scores[inside].mean(), hits[inside].mean()])


@pytest.mark.parametrize("perturbed", [False, True])
def test_evaluate_agrees_with_scikit_learn(ppfdt, study, perturbed):
    line = f"{EVALUATE} " + ("noisy.csv --perturbed" if perturbed else "original.csv")
    result = ppfdt(f"{line} --json")
    shares = study.model.predict_proba(study.W if perturbed else study.X, perturbed=perturbed)
    y = study.y
    predicted = study.model.classes_[shares.argmax(axis=1)]
    assert result.err == ""
    actual = json.loads(result.out)
    one_hot = y.to_numpy()[:, None] == study.model.classes_
    intervals = actual.pop("intervals")
    bands = actual.pop("calibration")
    assert actual == {
        "positive": None,
        "threshold": None,
        "precision": metrics.precision_score(y, predicted, average=None).tolist(),
        "average_precision": pytest.approx(
            metrics.average_precision_score(one_hot, shares, average=None), abs=1e-3
        ),
        "class_auc": pytest.approx(metrics.roc_auc_score(one_hot, shares, average=None), abs=1e-4),
        "rows": 1500,
        "perturbed": perturbed,
        "accuracy": metrics.accuracy_score(y, predicted),
        "majority_baseline": y.value_counts().max() / 1500,
        "log_loss": pytest.approx(metrics.log_loss(y, shares)),
        "auc": pytest.approx(metrics.roc_auc_score(y, shares, multi_class="ovr"), abs=1e-4),
        "classes": ["high", "low", "mid"],
        "recall": metrics.recall_score(y, predicted, average=None).tolist(),
        "confusion_matrix": metrics.confusion_matrix(y, predicted).tolist(),
    }
    wilson = stats.binomtest(sum(y == predicted), 1500).proportion_ci(method="wilson")
    assert [intervals["accuracy"][end] for end in ("low", "high")] == pytest.approx(wilson)
    assert_calibration(bands, shares.max(axis=1), y == predicted)
    text = ppfdt(line).out
    assert text.startswith(f"On 1,500 {'noisy' if perturbed else 'original'} rows")
    assert f"{metrics.accuracy_score(y, predicted):.2%}" in text


def test_auc_with_ties_and_certainty():
    rng = np.random.default_rng(0)
    share = rng.choice([0, 1e-9, 0.3, 0.31, 1], 1000)
    truth = (rng.random(1000) < 0.1 + 0.8 * share).astype(np.int32)
    tally = Metrics(2)
    tally.add(truth, np.column_stack([1 - share, share]))
    result = tally.result([0, 1], False)
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(truth, share))
    average = metrics.average_precision_score(truth, share)
    assert result["average_precision"][1] == pytest.approx(average)
    assert_calibration(result["calibration"], share, truth)
    roc, trade, _ = tally.plot(result).axes
    alarms, recalls, _ = metrics.roc_curve(truth, share, drop_intermediate=False)
    np.testing.assert_allclose(roc.lines[0].get_data(), [[1, *alarms[::-1]], [1, *recalls[::-1]]])
    precisions, recalls, _ = metrics.precision_recall_curve(truth, share)
    np.testing.assert_allclose(trade.lines[0].get_data(), [recalls[:-1], precisions[:-1]])


@pytest.mark.parametrize("figure", [Ranking.auc, Ranking.average_precision])
def test_an_interval_is_as_wide_as_the_spread_of_samples(figure):
    scores = np.linspace(0.01, 0.9, 40) ** 3
    chances = np.array([1 - scores, scores]) / 40
    samples = np.random.default_rng(0).multinomial(2000, chances.ravel(), 500)
    estimates, lows, highs = np.transpose([figure(Ranking(s.reshape(2, -1))) for s in samples])
    assert np.mean(highs - lows) == pytest.approx(2 * 1.96 * estimates.std(), rel=0.1)
    assert figure(Ranking(np.array([[3, 0], [0, 3]]))).low < 0.6


@pytest.mark.filterwarnings("ignore:A seed is for simulation")
def test_calibration_and_advice_on_noisy_rows():
    noise = GaussianNoise(1.0, label_epsilon=1, classes=[0, 1])
    truth = (np.arange(20_000) % 10 == 0).astype(int)
    tally = Metrics(2, noise)
    tally.add(noise.perturb_labels(truth, random_state=0), np.tile([0.9, 0.1], (20_000, 1)))
    result = tally.result([0, 1], True)
    [band] = result["calibration"]
    assert band["predicted"]["estimate"] == pytest.approx(band["observed"]["estimate"], abs=0.015)
    assert "cannot tell whether the model beats" in describe(result)
    assert "cannot tell" not in describe(tally.result([0, 1], False))


def test_a_threshold_among_many_classes(ppfdt, study):
    shares = study.model.predict_proba(study.X)
    options = "--threshold 0.2 --positive high"
    others = study.model.classes_[1 + shares[:, 1:].argmax(axis=1)]
    expected = np.where(shares[:, 0] > 0.2, "high", others)
    assert (expected != study.model.predict(study.X)).any()
    scored = pd.read_csv(io.StringIO(ppfdt(f"{SCORE} original.csv {options} --proba").out))
    assert scored["prediction"].tolist() == expected.tolist()
    np.testing.assert_allclose(scored.iloc[:, 1:], shares)
    actual = json.loads(ppfdt(f"{EVALUATE} original.csv {options} --json").out)
    assert actual["confusion_matrix"] == metrics.confusion_matrix(study.y, expected).tolist()
    assert (actual["positive"], actual["threshold"]) == ("high", 0.2)
    assert_calibration(actual["calibration"], shares[:, 0], study.y == "high")
    for line, message in [
        (f"{SCORE} original.csv --threshold 0.2", "needs --positive"),
        (f"{SCORE} original.csv --positive high", "without --threshold"),
        (f"{EVALUATE} original.csv --positive high --threshold nan", "from 0 to 1"),
        (f"{EVALUATE} original.csv --positive top", "one of the model's classes"),
        (f"{EVALUATE} original.csv -o curves.txt", ".png"),
    ]:
        assert message in ppfdt(line, status=1).err


def test_the_curves_of_many_classes(ppfdt):
    ppfdt(f"{EVALUATE} original.csv -o curves.svg")
    assert all(f"<!-- {name} -->" in Path("curves.svg").read_text() for name in ("ROC", "mid"))


def test_labels_that_the_model_lacks(ppfdt, study):
    rows = study.X[:4].assign(y=["\x1b[red]new", None, *study.model.predict(study.X[2:3]), "?"])
    rows.to_csv("in.csv", index=False)
    result = ppfdt(f"{EVALUATE} in.csv --json")
    assert [json.loads(result.out)[key] for key in ("rows", "accuracy")] == [2, 0.5]
    assert "count as errors" in result.err
    assert "left out: 2" in result.err
    assert r"\x1b[red]new" in ppfdt(f"{EVALUATE} in.csv").out
    rows[:1].to_csv("in.csv", index=False)
    assert "the model's classes are 'high'" in ppfdt(f"{EVALUATE} in.csv", status=1).err
    rows[2:3].to_csv("in.csv", index=False)
    assert json.loads(ppfdt(f"{EVALUATE} in.csv --json").out)["auc"] is None


@pytest.mark.parametrize(("perturbed", "jobs"), [(False, 3), (True, 1)])
def test_score_equals_the_library(ppfdt, study, perturbed, jobs):
    X = study.W if perturbed else study.X
    ids = [f"{i:05}" for i in range(1500)]
    X.iloc[:, ::-1].assign(id=ids, unused="x").to_csv("in.csv", index=False)
    line = f"score model.ppfdt in.csv --jobs {jobs}" + " --perturbed" * perturbed
    ppfdt(f"{line} --proba --keep id --keep days -o out.parquet")
    actual = pd.read_parquet("out.parquet")
    predicted = study.model.predict(X, perturbed=perturbed)
    assert list(actual) == ["id", "days", "prediction", "proba_high", "proba_low", "proba_mid"]
    assert actual["id"].tolist() == ids
    assert actual["days"].tolist() == list(map(str, X["days"]))
    assert actual["prediction"].tolist() == predicted.tolist()
    shares = study.model.predict_proba(X, perturbed=perturbed)
    np.testing.assert_array_equal(actual.iloc[:, 3:], shares)
    assert ppfdt(f"{line} -o -").out.split() == ["prediction", *predicted]


def test_no_rows_give_a_header(ppfdt):
    Path("in.csv").write_text("days,pay,job\n")
    assert ppfdt(f"{SCORE} in.csv --keep job").out == "job,prediction\n"


@pytest.mark.parametrize("classes", [[False, True], [-5, 7], [1.0, 2.0], ["=1", "é"]])
def test_a_model_from_an_array(ppfdt, classes):
    X = np.arange(600.0).reshape(-1, 2) % 7
    y = np.array(classes)[(X[:, 0] > 3).astype(int)]
    model = PPFDTClassifier().fit(X, y)
    model.save("model.ppfdt")
    pd.DataFrame({"a": X[:, 0], "y": y, "b": X[:, 1]}).to_csv("in.csv", index=False)
    assert json.loads(ppfdt(f"{EVALUATE} in.csv --json").out)["accuracy"] == model.score(X, y)
    assert "2 unnamed features" in ppfdt(f"{SCORE} in.csv", status=1).err
    assert "no meaning" in ppfdt(f"{SCORE} in.csv --drop y --perturbed", status=1).err
    ppfdt("score model.ppfdt in.csv --drop y -o out.parquet")
    assert pd.read_parquet("out.parquet")["prediction"].tolist() == model.predict(X).tolist()
    for named, never in (([], classes[0]), ([f"--positive={classes[0]}"], classes[1])):
        ppfdt("score model.ppfdt in.csv --drop y -o out.parquet --force --threshold 1", *named)
        assert pd.read_parquet("out.parquet")["prediction"].unique().tolist() == [never]


@pytest.mark.parametrize("command", [SCORE, EVALUATE])
def test_refusals(ppfdt, study, command):
    Path("other.json").write_text(GaussianNoise.from_snr(study.X, 2.0).to_json())
    for noise in ("noise", "other"):
        ppfdt(f"perturb original.csv --label y --noise-file {noise}.json -o {noise}.parquet")
    table = study.X.join(study.y)
    table.drop(columns="pay").to_csv("narrow.csv", index=False)
    table.loc[1234, "pay"] = np.inf
    table.to_parquet("infinite.parquet")
    for rest, message in [
        ("noise.parquet", "pass --perturbed"),
        ("other.parquet --perturbed", "was perturbed with the noise"),
        ("narrow.csv", "narrow.csv has no column 'pay'"),
        ("original.csv infinite.parquet", "'pay' holds infinity in data row 1,235"),
    ]:
        result = ppfdt(f"{command} {rest}", status=1)
        assert message in result.err
        assert result.out == ""
    ppfdt(f"{command} noise.parquet --perturbed")
    ppfdt(f"{command} other.parquet --noise-file other.json")
    Path("model.ppfdt").write_bytes(Path("model.ppfdt").read_bytes()[:-9])
    assert "model.ppfdt" in ppfdt(f"{command} original.csv", status=1).err


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda X: X.assign(days=X["days"] / 365), "'days' lies far outside"),
        (lambda X: X.assign(pay=X["pay"] / 12), "'pay' lies far outside"),
        (lambda X: X.assign(pay=X["pay"] * 12)[:1], "'pay' lies far outside"),
        (lambda X: X.assign(job=X["job"].str.upper()), "'job' mostly holds categories"),
        (lambda X: X.assign(pay=np.nan), "'pay' is empty"),
        (lambda X: X.assign(pay=X["pay"].where(X.index != 5, 1e9)), None),
        (lambda X: X[X["days"] < 8000], None),
        (lambda X: X.sort_values("days"), None),
    ],
)
def test_columns_unlike_those_learnt(ppfdt, study, change, warning):
    change(study.X).to_csv("in.csv", index=False)
    messages = ppfdt(f"{SCORE} in.csv").err
    assert messages.count("warning") == bool(warning)
    assert (warning or "Wrote") in messages


def test_strong_noise_does_not_make_originals_look_strange(ppfdt, study):
    X = study.X[["days", "pay"]]
    noise = LocalDPNoise(0.05, {"days": (0, 4e4), "pay": (0, 99)})
    PPFDTClassifier(noise).fit(noise.perturb(X), study.y).save("model.ppfdt")
    result = ppfdt(f"{SCORE} original.csv")
    assert "warning" not in result.err
    assert len(pd.read_csv(io.StringIO(result.out))) == 1500


def test_the_sample_is_bounded_and_uniform():
    sample = RowSample(2000)
    for start in range(0, 100_000, 500):
        sample.add(pa.record_batch({"i": np.arange(start, start + 500)}))
    rows, positions = sample.rows()
    assert rows["i"].to_pylist() == positions.tolist() == sorted(set(positions.tolist()))
    assert 900 < len(rows) <= 2000
    assert np.bincount(positions // 25_000) / len(rows) == pytest.approx([0.25] * 4, abs=0.05)


@pytest.mark.parametrize("options", ["--missing clerk", "--keep job", "--missing 50.0"])
def test_parquet_read_without_sql_gives_what_text_gives(ppfdt, study, options):
    spaces = [chr(code) for code in range(0x3001) if chr(code).isspace() and code > 13]
    jobs = ["vet", " vet ", "?", "", None, "cook", "clerk", "new", *(f"{s}vet" for s in spaces)]
    table = study.X.join(study.y).assign(
        job=np.resize(np.array(jobs, object), 1500),
        days=study.X["days"].astype("Int32").where(study.X.index % 9 > 0),
        pay=study.X["pay"].round().astype("float32"),
        id=[f" {i}" for i in range(1500)],
    )
    table.to_csv("in.csv", index=False)
    table[:700].to_parquet("1.parquet", row_group_size=250)
    table[700:].astype({"job": "category"}).to_parquet("2.parquet")
    line = f"{SCORE} --proba --keep id {options}"
    quoted_empty = '""'  # CSV cannot tell empty text from a missing value
    actual = ppfdt(f"{line} 1.parquet 2.parquet").out.replace(quoted_empty, "")
    assert actual.splitlines() == ppfdt(f"{line} in.csv").out.splitlines()
    assert ppfdt(f"{EVALUATE} 1.parquet 2.parquet").out == ppfdt(f"{EVALUATE} in.csv").out


def test_a_damaged_parquet_file_is_named(ppfdt, study):
    study.X.to_parquet("in.parquet")
    content = Path("in.parquet").read_bytes()
    Path("in.parquet").write_bytes(content[:4] + bytes(200) + content[204:])
    assert "in.parquet: It cannot be read" in ppfdt(f"{SCORE} in.parquet", status=1).err
