"""`ppfdt train` on files, with its checkpoints and --resume."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, load
from ppfdt._model_file import to_bytes

TRAIN = "train --label y --noise-file noise.json -o m.ppfdt"
PLAIN = "train in.csv --label y -o m.ppfdt"

pytestmark = pytest.mark.usefixtures("study", "small_batches")


def state(path="m.ppfdt"):
    return to_bytes(load(path)._learner)


def write_labels(labels):
    rows = (f"{i % 7},{label}\n" for i, label in enumerate(labels))
    Path("in.csv").write_text("a,y\n" + "".join(rows))


@pytest.mark.parametrize(
    ("options", "make", "parameters"),
    [
        ("", PPFDTClassifier, {}),
        ("--paper --jobs 1", PPFDTClassifier.paper, {}),
        ("--trees 2 --seed 5", PPFDTForestClassifier, {"n_estimators": 2, "random_state": 5}),
        ("--adapt-to-drift", PPFDTClassifier, {"adapt_to_drift": True}),
        ("--max-memory-mb 8", PPFDTClassifier, {"max_memory_mb": 8}),
        ("--class-weight balanced", PPFDTClassifier, {"class_weight": "balanced"}),
        ("--class-weight low=3", PPFDTClassifier, {"class_weight": {"low": 3}}),
    ],
)
def test_training_equals_the_library(ppfdt, study, options, make, parameters):
    result = ppfdt(f"{TRAIN} noisy.csv {options}")
    assert result.out == ""
    assert result.err.startswith("Learnt 1,500 rows.")
    expected = make(study.noise, **{"random_state": 0} | parameters).fit(study.W, study.y)
    model = load("m.ppfdt")
    assert model.get_params() == expected.get_params()
    np.testing.assert_array_equal(model.predict_proba(study.X), expected.predict_proba(study.X))


def test_resume_adds_rows_as_one_run_would(ppfdt, study):
    table = study.W.join(study.y)
    table[:700].to_csv("first.csv", index=False)
    table[700:].iloc[:, ::-1].to_parquet("second.parquet")
    ppfdt(f"{TRAIN} first.csv second.parquet")
    whole = state()
    ppfdt(f"{TRAIN} first.csv --force")
    result = ppfdt("train second.parquet --label y -o m.ppfdt --resume")
    assert "800 rows (1,500 in all)" in result.err
    assert state() == whole


@pytest.mark.parametrize(("earlier_runs", "order"), [(0, ""), (1, ""), (0, "--shuffle")])
def test_a_stopped_run_goes_on_from_its_checkpoint(ppfdt, monkeypatch, earlier_runs, order):
    monkeypatch.setattr("ppfdt.cli.reading.order._BATCH_ROWS", 350)

    def start(line):
        Path("m.ppfdt").unlink(missing_ok=True)
        for _ in range(earlier_runs):
            ppfdt(f"{TRAIN} noisy.csv")
        return line + " --resume" * earlier_runs

    line = f"{TRAIN} noisy.csv --holdout 0.1 {order}"
    expected = ppfdt(start(line)).out, state()
    first = start(line)
    before = {path: path.read_bytes() for path in Path().iterdir()}

    calls = iter(range(2))
    learn = PPFDTClassifier.partial_fit

    def fail_on_the_third_batch(*arguments, **keywords):
        if next(calls, None) is None:
            raise MemoryError
        return learn(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr("ppfdt.cli.training.checkpoint._SECONDS_BETWEEN", 0)
        patch.setattr(PPFDTClassifier, "partial_fit", fail_on_the_third_batch)
        assert "repeat the command with --resume" in ppfdt(first, status=1).err
    (checkpoint,) = set(Path().iterdir()) - set(before)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert 600 < load(checkpoint).n_samples_seen_ - 1500 * earlier_runs < 800

    assert "--resume to go on" in ppfdt(line, status=1).err
    assert "other rows" in ppfdt(f"{line} noisy.csv --resume", status=1).err
    assert "another --holdout" in ppfdt(f"{line} --holdout 0.2 --resume", status=1).err
    assert (ppfdt(f"{line} --resume").out, state()) == expected
    assert not checkpoint.exists()


def test_rows_held_out_are_not_learnt(ppfdt, monkeypatch):
    result = ppfdt(f"{TRAIN} noisy.csv --holdout 0.2")
    held = 1500 - load("m.ppfdt").n_samples_seen_
    assert 250 < held < 350
    assert result.out.startswith(f"On {held} held-out noisy rows")
    monkeypatch.setattr("ppfdt.cli.reading.values._BATCH_ROWS", 999)
    assert ppfdt(f"{TRAIN} noisy.csv --holdout 0.2 --force").out == result.out


def test_a_holdout_cannot_be_memorised(ppfdt):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": [f"k{i}" for i in range(2000)], "y": rng.integers(2, size=2000)})
    table.to_csv("in.csv", index=False)
    printed = ppfdt(f"{PLAIN} --holdout 0.5").out
    model = load("m.ppfdt")
    assert len(model._learner.schema.categories[0]) == model.n_samples_seen_
    assert printed.startswith(f"On {2000 - model.n_samples_seen_:,} held-out original rows")


def test_scoring_only(ppfdt, study):
    ppfdt(f"{TRAIN} noisy.csv --scoring-only")
    assert load("m.ppfdt").predict(study.X).tolist() == study.model.predict(study.X).tolist()
    assert "'m.ppfdt.state' is missing" in ppfdt(f"{TRAIN} noisy.csv --resume", status=1).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TRAIN} noisy.csv --resume", "no m.ppfdt"),
        (f"{TRAIN} noisy.csv --resume --force", "not both"),
        (f"{TRAIN} noisy.csv --holdout 20", "below 1"),
        (f"{TRAIN} noisy.csv --holdout 0.9999999", "no row to learn"),
        (f"{TRAIN} noisy.csv --paper --trees 2", "single tree"),
        (f"{TRAIN} noisy.csv --max-memory-mb 0.001", "--max-memory-mb"),
        (f"{TRAIN} noisy.csv --class-weight top=2", "'high', 'low', 'mid'"),
        (f"{TRAIN} noisy.csv --classes low,mid", "holds 'high'"),
        (f"{TRAIN} noisy.csv --categorical pay", "adds noise"),
        (f"{TRAIN} noisy.csv -o noisy.csv --force", "also an input"),
        (f"{TRAIN} noisy.csv -o absent/m.ppfdt", "no folder"),
        (f"{TRAIN} noisy.csv -o -", "must be a file"),
        (f"{TRAIN} noisy.csv -o model.ppfdt", "model.ppfdt exists"),
        (f"{TRAIN} noisy.csv -o model.ppfdt --resume --noise-file other.json", "--noise-for"),
        (f"{TRAIN} noisy.csv -o model.ppfdt --resume --paper --seed 1", "--paper, --seed cannot"),
        (f"{TRAIN} noisy.csv -o model.ppfdt --resume --classes a,b", "--classes cannot"),
        (f"{TRAIN} noisy.csv -o model.ppfdt --resume --label job", "one of the model's features"),
        (f"{TRAIN} noisy.csv in.csv", "in.csv: Column 'pay' holds infinity in data row 2"),
        (f"{TRAIN} noisy.csv -o model.ppfdt --resume --scoring-only", "ppfdt export"),
        (f"{TRAIN} noisy.csv --shuffle --interleave", "Leave out --interleave"),
        (f"{TRAIN} noisy.csv --weight y", "both --weight and --label"),
        (f"{TRAIN} noisy.csv -o model.ppfdt --resume --weight pay", "cannot be the weight"),
        (f"{TRAIN} empty.csv", "no row with a value in 'y'"),
    ],
)
def test_train_refuses(ppfdt, line, message):
    Path("other.json").write_text(GaussianNoise(1.0).to_json())
    Path("in.csv").write_text("days,pay,job,y\n1,2,vet,\n1,-inf,vet,low\n")
    Path("empty.csv").write_text("days,pay,job,y\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in ppfdt(line, status=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_mark_on_a_parquet_file_is_checked(ppfdt, study):
    ppfdt("perturb original.csv --label y --noise-file noise.json -o marked.parquet")
    Path("other.json").write_text(GaussianNoise.from_snr(study.X, 2.0).to_json())
    for noise in ("", "--noise-file other.json"):
        result = ppfdt(f"train marked.parquet --label y -o m.ppfdt {noise}", status=1)
        assert f"perturbed with the noise {study.noise.fingerprint[:12]}" in result.err
    assert "lacks the mark" not in ppfdt(f"{TRAIN} marked.parquet").err
    study.X.join(study.y).to_parquet("original.parquet")
    assert "lacks the mark" in ppfdt(f"{TRAIN} original.parquet --force").err


@pytest.mark.parametrize(
    ("labels", "is_sorted"),
    [
        (np.repeat(["a", "b", "c"], 50), True),
        (np.repeat(["a", "b"], [1400, 100]), True),
        (np.random.default_rng(0).choice(["a", "b"], 120).repeat(8), True),
        (np.random.default_rng(0).choice(["a", "b"], 960), False),
        (np.repeat(["a", "b", "a"], [900, 2, 600]), False),
    ],
)
def test_rows_sorted_by_class(ppfdt, labels, is_sorted):
    write_labels(labels)
    assert ("shuffled first" in ppfdt(PLAIN).err) is is_sorted


@pytest.mark.parametrize("option", ["--no-shuffle", "--paper", "--adapt-to-drift"])
def test_some_options_keep_the_order(ppfdt, option):
    write_labels(np.repeat(["a", "b"], 200))
    assert "shuffled" not in ppfdt(f"{PLAIN} {option}").err


def test_a_file_sorted_by_a_feature_is_shuffled_as_a_table_is(ppfdt, study, small_batches):
    study.X.join(study.y).sort_values("job").to_csv("in.csv", index=False)
    assert "shuffled first" in ppfdt(PLAIN).err
    assert "shuffled first" in ppfdt(f"{PLAIN} original.csv --interleave --force").err
    study.X.join(study.y).to_csv("in.csv", index=False)
    assert "shuffled" not in ppfdt(f"{PLAIN} --force").err


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["10", "2", "-1"], [-1, 2, 10]),
        (["01", "2"], ["01", "2"]),
        (["1.5", "2.0"], ["1.5", "2.0"]),
        (["TRUE", "FALSE"], ["FALSE", "TRUE"]),
        (["NA", "None", "=1+1"], ["=1+1", "NA", "None"]),
    ],
)
def test_classes_are_as_typed(ppfdt, labels, classes):
    write_labels(labels * 5)
    ppfdt(PLAIN)
    assert load("m.ppfdt").classes_.tolist() == classes
    assert "On " in ppfdt("evaluate m.ppfdt in.csv --label y").out


def test_trouble_in_the_labels_is_reported(ppfdt):
    write_labels(["yes", "", "Yes", "no", "?"])
    messages = ppfdt(PLAIN).err
    assert "left out: 2" in messages
    assert "'yes' and 'Yes' are taken as two classes" in messages
    assert load("m.ppfdt").n_samples_seen_ == 3
    os.remove("m.ppfdt")
    write_labels(range(10_001))
    assert "identifier or a measurement" in ppfdt(PLAIN, status=1).err


def test_declared_classes_are_fixed(ppfdt):
    write_labels([1, 2])
    ppfdt(f"{PLAIN} --classes 3,2,1")
    write_labels([3, 1])
    ppfdt(f"{PLAIN} --resume")
    write_labels([4, 1])
    assert "holds 4, but the classes are 1, 2, 3" in ppfdt(f"{PLAIN} --resume", status=1).err


def test_codes_without_noise(ppfdt):
    Path("in.csv").write_text("a,zip,y\n" + "1,007,n\n2,100,y\n" * 10)
    ppfdt("noise in.csv --label y --clear zip --snr 1 -o n.json")
    assert "read as amounts: 'zip'" in ppfdt(f"{PLAIN} --noise-file n.json").err
    ppfdt(f"{PLAIN} --noise-file n.json --categorical zip --force")
    assert load("m.ppfdt")._learner.schema.categories == {1: ("007", "100")}


def test_local_privacy_from_end_to_end(ppfdt, study):
    public = "--bounds days=6000:30000 --categories job=vet,cook,clerk --drop pay"
    ppfdt(
        f"noise original.csv --label y --epsilon 16 --mechanism local --clear y {public} -o dp.json"
    )
    ppfdt("perturb original.csv --label y --drop pay --noise-file dp.json --seed 0 -o dp.csv")
    ppfdt("train dp.csv --label y --noise-file dp.json -o m.ppfdt")
    assert load("m.ppfdt").score(study.X, study.y) > study.y.value_counts().max() / 1500 + 0.25
