import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import SGDClassifier

from ppfdt import GaussianNoise, LocalDPNoise, PPFDTClassifier, PPFDTForestClassifier
from ppfdt.datasets import make_waveform
from ppfdt.evaluation import Prequential, prequential, tradeoff
from ppfdt.evaluation._curve import MAX_POINTS, Curve

NOISE = GaussianNoise(1.0)


def waveform(n):
    X, y = make_waveform(n, random_state=0)
    return X, NOISE.perturb(X, random_state=0), y


def people(n):
    """A table in which new categories keep appearing."""
    rng = np.random.default_rng(0)
    town = rng.integers(2 + np.arange(n) // 60)
    X = pd.DataFrame({"age": rng.normal(size=n), "town": [f"t{k}" for k in town]})
    y = np.where((X.age > 0.5) | (town % 3 == 0), "yes", "no")
    return X.mask(rng.random(X.shape) < 0.1), y


def by_hand(model, noisy, tested, y, step, perturbed):
    """Give per tested row whether the model, the last label and the majority were right."""
    right = []
    for start in range(0, len(y), step):
        rows = slice(start, start + step)
        if start:
            labels, counts = np.unique(y[:start], return_counts=True)
            guesses = model.predict(tested[rows], perturbed=perturbed)
            for i, guess in enumerate(guesses, start):
                right.append([guess == y[i], y[i - 1] == y[i], labels[counts.argmax()] == y[i]])
        model.partial_fit(noisy[rows], y[rows], classes=np.unique(y))
    return np.array(right)


def accuracies(run):
    return [run.accuracy, run.last_label_accuracy, run.majority_accuracy]


@pytest.mark.parametrize("on_originals", [False, True])
@pytest.mark.parametrize(
    ("model", "step"),
    [
        (PPFDTClassifier(NOISE, random_state=0), 300),
        (PPFDTClassifier.paper(NOISE, tau=0.5), 1),
        (PPFDTForestClassifier(NOISE, 2, method="threshold", random_state=0), 70),
    ],
)
def test_prequential_equals_a_plain_loop(model, step, on_originals):
    X, W, y = waveform(1000)
    ours, plain = clone(model), clone(model)
    run = prequential(ours, W, y, original=X if on_originals else None, step=step)
    right = by_hand(plain, W, X if on_originals else W, y, step, not on_originals)
    assert (run.n_rows, run.n_tested) == (1000, 1000 - step)
    assert accuracies(run) == right.mean(axis=0).tolist()
    assert run.to_dict()["tested_on"] == ("original" if on_originals else "noisy")
    np.testing.assert_array_equal(ours.predict_proba(X), plain.predict_proba(X))
    for point in run.curve:
        stretch = right[: point["position"] - step][-point["rows"] :]
        assert point["accuracy"] == stretch[:, 0].mean()


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_pandas, pa.Table.from_pandas])
def test_tables_with_new_categories_equal_a_plain_loop(convert):
    (X, y), ours, plain = people(1500), PPFDTClassifier(), PPFDTClassifier()
    reordered = X[["town", "age"]].assign(town=X.town.shift(-100), id=0)
    run = prequential(ours, convert(X), pd.Series(y), original=convert(reordered), step=150)
    assert accuracies(run) == by_hand(plain, X, reordered, y, 150, False).mean(axis=0).tolist()
    np.testing.assert_array_equal(ours.predict_proba(X), plain.predict_proba(X))


def test_batches_of_whole_steps_change_nothing():
    _, W, y = waveform(3000)
    run = Prequential(PPFDTClassifier(), classes=[2, 1, 0], step=50)
    for rows in np.split(np.arange(3000), [0, 50, 700, 700, 2950]):
        run.update(W[rows], y[rows])
    assert run.to_dict() == prequential(PPFDTClassifier(), W, y, step=50).to_dict()


def test_ragged_batches_test_every_row_and_give_the_same_model():
    _, W, y = waveform(1500)
    run = Prequential(model := PPFDTClassifier(), classes=[0, 1, 2])
    for rows in np.split(np.arange(1500), [7, 8, 333]):
        run.update(W[rows], y[rows])
    assert (run.n_tested, run.last_label_accuracy) == (1493, np.mean(y[7:] == y[6:-1]))
    whole = PPFDTClassifier().fit(W, y)
    np.testing.assert_array_equal(model.predict_proba(W), whole.predict_proba(W))


def test_no_row_is_learnt_before_it_is_tested():
    X, W, y = waveform(3000)
    shuffled = np.random.default_rng(0).permutation(y)
    run = prequential(PPFDTClassifier(NOISE, random_state=0), W, shuffled, original=X, step=500)
    assert run.accuracy == pytest.approx(1 / 3, abs=0.03)


def test_drift_is_placed_in_the_stream_of_a_model_that_carries_on():
    _, W, y = waveform(30_000)
    y = (y + np.arange(30_000) // 10_000) % 3
    model = PPFDTClassifier(adapt_to_drift=True).fit(W[:15_000], y[:15_000])
    earlier = len(model.drift_events_)
    run = prequential(model, W[15_000:], y[15_000:])
    assert earlier
    assert run.drift_events == model.drift_events_[earlier:]
    assert 20_000 < run.drift_events[0].position < 22_000
    assert 20_000 < min(run.curve, key=lambda point: point["accuracy"])["position"] < 21_000
    assert (run.n_tested, run.curve[-1]["position"]) == (15_000, 30_000)
    assert f"at row {run.drift_events[0].position}" in str(run)
    assert json.loads(json.dumps(run.to_dict(), allow_nan=False)) == run.to_dict()
    figure = run.plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert figure.axes[0].lines[0].get_ydata()[3] == 100 * run.curve[3]["accuracy"]
    assert len(figure.axes[0].collections[0].get_segments()) == len(run.drift_events)


def test_the_curve_stays_small_and_exact():
    rng, curve = np.random.default_rng(0), Curve()
    right = rng.random((3, 500_000)) < 0.5
    cuts = np.sort(rng.integers(17, 500_000, 40))
    for start, stop in zip([17, *cuts], [*cuts, 500_000], strict=True):
        curve.add(start, right[:, start:stop])
    for most in (12, MAX_POINTS):
        points, start = curve.points(0, 500_000, most), 17
        assert most // 2 <= len(points) <= most
        for point in points:
            assert point["rows"] == point["position"] - start
            assert point["majority_accuracy"] == right[2, start : point["position"]].mean()
            start = point["position"]
        assert start == 500_000


def test_a_run_with_nothing_tested():
    run = prequential(PPFDTClassifier(), [[1.0], [2.0]], ["a", "b"])
    assert (run.n_rows, run.accuracy, run.curve) == (2, None, [])
    assert "No row has been tested" in str(run)
    assert run.plot().axes


def test_a_refused_batch_leaves_the_run_and_the_model_as_they_were():
    X, W, y = waveform(600)
    run = prequential(model := PPFDTClassifier(), W, y, original=X, classes=[0, 1, 2])
    before, broken = run.to_dict(), np.where(np.arange(600)[:, None] == 450, np.inf, X)
    for call, message in [
        (lambda: run.update(W, y), "every batch or with none"),
        (lambda: run.update(W, y, original=X[:5]), "original has 5 rows"),
        (lambda: run.update(W, y, original=X[:, :3]), "3 features"),
        (lambda: run.update(W, y[:9], original=X), "inconsistent"),
        (lambda: run.update(W, np.r_[y[:-1], 7], original=X), "7 in row 599"),
        (lambda: run.update(broken, y, original=X), "row 450"),
        (lambda: run.update(W, y, original=broken), "row 450"),
        (lambda: Prequential(model, classes=[0, 1]), "not the same"),
        (lambda: Prequential(model, step=0), "step"),
        (lambda: prequential(SGDClassifier(), W, y), "not a SGDClassifier"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert (run.to_dict(), model.n_samples_seen_) == (before, 600)
    model.fit(W, y + 5)
    with pytest.raises(ValueError, match="classes"):
        run.update(W, y, original=X)


def test_a_refused_first_batch_leaves_the_model_unfitted():
    run = Prequential(model := PPFDTClassifier(), classes=[0, 1], step=1)
    with pytest.raises(ValueError, match="infinity in row 2"):
        run.update([[0.0], [1.0], [np.inf]], [0, 1, 0])
    assert (run.n_rows, hasattr(model, "classes_")) == (0, False)


def test_tradeoff_has_the_closed_forms_of_one_normal_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 1))
    noises = [GaussianNoise(sigma) for sigma in (0.5, 2)]
    result = tradeoff(X, X[:, 0] > 0, noises, repeats=2, audit_rows=1500, random_state=0)
    assert (result.n_train, result.n_test) == (4000, 2000)
    assert (result.no_noise.mean, result.majority.mean) == pytest.approx((1, 0.5), abs=0.03)
    for level, snr in zip(result.levels, (4, 0.25), strict=True):
        assert float(level.label.removeprefix("SNR ")) == pytest.approx(snr, rel=0.1)
        best = 0.5 + np.arctan(snr**0.5) / np.pi
        assert level.noisy_accuracy.mean == pytest.approx(best, abs=0.025)
        assert level.accuracy.mean > 0.93
        # The label alone, which travels in the clear, explains 2 / pi of the variance.
        assert max(snr / (1 + snr), 2 / np.pi) - 0.03 < level.explained.mean < 0.92
        assert level.noisy_accuracy.std == pytest.approx(
            np.std(level.noisy_accuracy.values, ddof=1)
        )
        assert level.explained.std > 0
    assert result.levels[0].extreme_linked.mean > result.levels[1].extreme_linked.mean


def test_tradeoff_tests_on_rows_that_it_has_not_learnt():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 40)), rng.integers(2, size=600)
    result = tradeoff(X, y, [GaussianNoise(0.1)], repeats=1, audit_rows=50, random_state=0)
    assert max(result.no_noise.mean, result.levels[0].accuracy.mean) < 0.58
    assert result.majority.std is None


def test_tradeoff_of_a_table_is_repeatable_and_changes_nothing():
    (X, y), name = people(300), "$\\oops{$"
    private = LocalDPNoise(3, (-3, 3), categories={"town": [f"t{k}" for k in range(6)]})
    model = PPFDTClassifier(method="threshold", class_weight={"yes": 2})
    first, second = (
        tradeoff(table, y, {name: NOISE, 3: private}, model=model, repeats=2, random_state=1)
        for table in (X, pl.from_pandas(X))
    )
    assert first == second
    assert (private.n_features, model.noise, hasattr(model, "classes_")) == (None, None, False)
    assert [(level.label, level.epsilon, level.unprotected) for level in first.levels] == [
        (name, None, ["town"]),
        ("3", 3, []),
    ]
    assert "leave unprotected: town" in str(first)
    assert json.loads(json.dumps(first.to_dict(), allow_nan=False)) == first.to_dict()
    figure = first.plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert figure.axes[0].get_xticklabels()[0].get_text() == name


def test_tradeoff_without_number_columns():
    y = np.arange(200) % 2
    noise = LocalDPNoise(2, {}, categories={0: [0, 1]})
    result = tradeoff(y[:, None], y, [noise], repeats=1, random_state=0)
    assert (result.levels[0].label, result.levels[0].explained) == ("epsilon 2", None)
    assert "nan" not in str(result)
    result.plot().savefig(io.BytesIO(), dpi=30)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noises": NOISE}, "list of noises"),
        ({"noises": [4, 1]}, "list of noises"),
        ({"noises": []}, "list of noises"),
        ({"repeats": 0}, "repeats"),
        ({"test_size": 1}, "test_size"),
        ({"audit_rows": 5}, "audit_rows"),
        ({"y": [0, 1]}, "inconsistent"),
        ({"X": [[1.0]], "y": [0]}, "at least 20 rows"),
    ],
)
def test_tradeoff_names_the_cause_of_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        tradeoff(**{"X": np.ones((30, 1)), "y": [0, 1] * 15, "noises": [NOISE]} | options)
