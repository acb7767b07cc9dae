import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import ppfdt
from ppfdt import GaussianNoise, PPFDTClassifier
from ppfdt.evaluation import Report, judge, report
from ppfdt.evaluation._histograms import ScoreHistograms
from ppfdt.evaluation._questions import Questions
from ppfdt.evaluation._report import Reporter
from ppfdt.evaluation._shares import Shares
from ppfdt.noise._discrete_gaussian import SCALE_UNIT
from ppfdt.noise._keystream import Keystream, key_from_seed

EXACT = 1e6  # an epsilon under which no answer changes

# Version 1 as it was first written. Later releases must read it, and give it the same meaning.
RELEASED = {
    "format": "ppfdt-report", "version": 1, "id": "0" * 32, "model": "a" * 64,
    "classes": {"dtype": "str", "classes": ["no", "yes"]}, "epsilon": math.log(8), "rows": 2800,
    "positive": 1, "thresholds": [0.2, 0.5, 0.8], "groups": 2,
    "counts": {"scores": [
        [380, 240, 170, 100, 170, 240, 100], [520, 170, 100, 170, 170, 170, 100],
    ]},
}  # fmt: skip

COUNTED = {key: value for key, value in RELEASED.items() if key != "groups"} | {
    "version": 2, "rows": 1000, "counts": {"scores": [[
        150, 0, 0, 150, 100, 0, 0, 0, 0, 0, 101, 0, 0, 0, 0, 0, -1,
        0, 0, 0, 0, 50, 0, 0, 0, 0, 50, 100, 0, 0, 0, 100, 200, 0, 0,
    ]]},
}  # fmt: skip


def rows(n, seed, cuts=(1.0,)):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, np.searchsorted(cuts, 2 * X[:, 0] + rng.logistic(size=n))


@pytest.fixture(scope="module")
def model():
    return PPFDTClassifier(random_state=0).fit(*rows(3000, 0))


@pytest.fixture(scope="module")
def three():
    return PPFDTClassifier(random_state=0).fit(*rows(3000, 0, (-1, 2)))


def holds(figure, truth):
    return figure.low <= truth <= figure.high


@pytest.mark.parametrize("epsilon", [0.001, 0.7, 2, 4.5, 20])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_no_answer_is_likelier_from_one_row_than_epsilon_allows(epsilon, n_classes):
    questions = Questions.choose(epsilon, list(range(n_classes)), 1, None)
    for topic in questions.topics:
        channel = questions.channel(topic)
        assert channel.sum(axis=0) == pytest.approx(1)
        spent = np.log(channel.max(axis=1) / channel.min(axis=1))
        assert spent == pytest.approx(epsilon, rel=1e-6)


@pytest.mark.parametrize(
    ("code", "cells"), [(1, (26, 0, 1)), (0, (8, 1, 0)), (-1, (36, 2, 3)), (3, (36, 2, 3))]
)
def test_answers_follow_the_stated_channel(code, cells):
    """Each case fails by chance once in 10,000 seeds. Missing and unknown labels are one cell."""
    questions, n = Questions.choose(1.5, [0, 1, 2], 1, None), 30_000
    counts = questions.no_counts()
    probabilities = np.tile([0.6, 0.25, 0.15], (n, 1))
    questions.ask(Keystream(key_from_seed(0)), np.full(n, code), probabilities, counts)
    observed = np.concatenate([np.concatenate(answers) for answers in counts.values()])
    chances = [questions.channel(topic)[:, at] for topic, at in zip(counts, cells, strict=True)]
    assert stats.chisquare(observed, np.concatenate(chances) * n / 3).pvalue > 1e-4


def test_without_noise_the_figures_are_those_of_scikit_learn(model):
    X, y = rows(20_000, 1)
    judgement, scores = judge(report(model, X, y, epsilon=EXACT)), model.predict_proba(X)[:, 1]
    assert judgement.accuracy.estimate == pytest.approx(model.score(X, y))
    assert judgement.majority.estimate == pytest.approx(1 - y.mean())
    assert judgement.lead.estimate == pytest.approx(model.score(X, y) - 1 + y.mean())
    assert judgement.beats_majority is True
    assert judgement.auc.estimate == pytest.approx(metrics.roc_auc_score(y, scores), abs=2e-3)
    for row in judgement.by_threshold[3:-1]:
        above = scores > row["threshold"]
        assert row["recall"].estimate == pytest.approx(above[y == 1].mean())
        assert row["false_positive_rate"].estimate == pytest.approx(above[y == 0].mean())
        assert row["precision"].estimate == pytest.approx(y[above].mean())
    assert len(judgement.calibration) > 10
    for band in judgement.calibration:
        inside = (band["from"] < scores) & (scores <= band["to"])
        assert band["observed"].estimate == pytest.approx(y[inside].mean(), abs=1e-9)
        assert holds(band["predicted"], scores[inside].mean())
    threshold = judgement.threshold_for(recall=0.8)
    assert threshold.low < threshold.estimate < threshold.high
    assert (scores > threshold.low)[y == 1].mean() > 0.8 > (scores > threshold.high)[y == 1].mean()
    assert threshold.high - threshold.low < 0.21
    assert judge(report(model, X, 1 - y, epsilon=2, random_state=0)).beats_majority is False


@pytest.mark.parametrize("squeeze", [1e-4, 0.02, 0.1, 0.3])
def test_the_auc_allows_for_scores_that_crowd_into_few_bins(model, squeeze):
    X, y = rows(50_000, 1)
    scores = 0.3 + squeeze * (model.predict_proba(X)[:, 1] - 0.2)
    reporter = Reporter(model._fitted(), EXACT, None, None, 0)
    reporter.add(y, np.column_stack([1 - scores, scores]))
    auc, truth = judge(reporter.finish()).auc, metrics.roc_auc_score(y, scores)
    assert auc.estimate + 0.005 < truth <= auc.high


@pytest.mark.filterwarnings("ignore:The label is missing")
@pytest.mark.parametrize("fewest_counted", [16, 5000, 10**6])
def test_intervals_cover_for_unlike_owners_with_missing_labels(model, fewest_counted, monkeypatch):
    """An interval of 95% holds fewer than 51 times in 60 under once in 1,000 seeds.

    Both owners send counts, or one does, or the rows of both send answers.
    """
    monkeypatch.setattr("ppfdt.evaluation._report.MIN_ROWS", fewest_counted)
    X, y = rows(9000, 2)
    order = np.argsort(X[:, 0])  # the first owner has hardly a positive
    probabilities, y = model.predict_proba(X[order]), y[order]
    kept = np.random.default_rng(0).random(9000) > 0.3 * y
    scores, truth = probabilities[kept, 1], y[kept]
    auc, held, widths = metrics.roc_auc_score(truth, scores), [], []
    for trial in range(60):
        reports = []
        for epsilon, part in ((5, slice(3000)), (2, slice(3000, None))):
            reporter = Reporter(model._fitted(), epsilon, None, None, 10 * trial + epsilon)
            reporter.add(np.where(kept, y, -1)[part], probabilities[part])
            reports.append(reporter.finish())
        judgement = judge(reports)
        [row] = (row for row in judgement.by_threshold if row["threshold"] == 0.3)
        pairs = [
            (judgement.accuracy, np.mean((scores > 0.5) == truth)),
            (judgement.majority, 1 - truth.mean()),
            (judgement.unlabelled, 1 - kept.mean()),
            (judgement.auc, auc),
            (row["recall"], np.mean(scores[truth == 1] > 0.3)),
            (row["precision"], truth[scores > 0.3].mean()),
        ]
        held.append([holds(*pair) for pair in pairs])
        widths.append(judgement.accuracy.high - judgement.accuracy.low)
        assert (np.diff([row["recall"].estimate for row in judgement.by_threshold]) <= 0).all()
    assert np.sum(held, axis=0).min() >= 51
    assert max(widths) < 0.06


@pytest.mark.parametrize("cut", [1.0, 2.5])
def test_the_auc_of_5000_rows_at_epsilon_1_is_narrow_and_covers(model, cut):
    """Each trial has new rows. Fewer than 88 of 100 hold under once in 500 seeds."""
    X, y = rows(200_000, 3, (cut,))
    scores = model.predict_proba(X)
    truth, held, widths = metrics.roc_auc_score(y, scores[:, 1]), 0, []
    for trial in range(100):
        picked = np.random.default_rng(trial).integers(len(y), size=5000)
        reporter = Reporter(model._fitted(), 1, None, None, trial)
        reporter.add(y[picked], scores[picked])
        auc = judge(reporter.finish()).auc
        held += holds(auc, truth)
        widths.append(auc.high - auc.low)
    assert held >= 88
    assert np.median(widths) < 0.05


@pytest.mark.parametrize("epsilon", [0.001, 0.7, 20])
@pytest.mark.parametrize(("n_classes", "positive"), [(2, 1), (5, 1), (5, None)])
def test_changing_a_counted_row_spends_epsilon(epsilon, n_classes, positive):
    histograms = ScoreHistograms(Questions.choose(epsilon, list(range(n_classes)), positive, None))
    before, after = histograms.no_counts(), histograms.no_counts()
    histograms.count(np.array([1]), np.eye(n_classes)[[1]], before)
    histograms.count(np.array([-1]), np.eye(n_classes)[[0]], after)
    moved = {topic: np.abs(after[topic][0] - before[topic][0]).sum() for topic in before}
    spent = sum(moved[topic] * SCALE_UNIT / histograms.scale(topic) for topic in moved)
    assert 0.96 * epsilon < spent <= epsilon


@pytest.mark.filterwarnings("ignore:The label is missing")
def test_no_row_decides_how_the_others_are_scored():
    texts = ["0", "1"] * 200
    model = PPFDTClassifier().fit([{"code": text} for text in texts], texts)
    cells = []
    for first in (1, True):
        values = [first, *[0, 1] * 50]
        made = report(model, [{"code": value} for value in values], values, epsilon=EXACT)
        cells.append(made._counts["scores"][0])
    assert np.abs(cells[0] - cells[1]).sum() <= 2


def test_a_report_has_the_stated_noise(three):
    """Of 2,000 cells, whose mean size is then known to 2%."""
    questions = Questions.choose(0.3, list(range(1000)), 0, None)
    stream, histograms = Keystream(key_from_seed(0)), ScoreHistograms(questions)
    [noise] = histograms.with_noise(stream, histograms.no_counts())["outcomes"]
    assert np.abs(noise).mean() == pytest.approx(2 / 0.1, rel=0.07)
    versions = [
        json.loads(report(three, *rows(n, 1), epsilon=1).to_json())["version"] for n in (15, 16)
    ]
    assert versions == [1, 2]


def test_the_covariance_is_that_of_repeated_reports():
    rng, channel = np.random.default_rng(0), Questions.choose(2, [0, 1], 1, [0.2]).channel("scores")
    truth = np.array([0.5, 0.2, 0.05, 0, 0.05, 0.2, 0])
    estimates = [
        Shares.from_answers(c, channel) for c in rng.multinomial(5000, channel @ truth, 400)
    ]
    means, errors = (
        [shares.mean for shares in estimates],
        np.sqrt(estimates[0].covariance.diagonal()),
    )
    assert np.mean(means, axis=0) == pytest.approx(truth, abs=0.002)
    assert np.std(means, axis=0) == pytest.approx(errors, rel=0.15)


def test_many_classes(three):
    X, y = rows(30_000, 1, (-1, 2))
    judgement = judge(report(three, X, y, epsilon=3, random_state=0), confidence=0.999)
    assert holds(judgement.accuracy, three.score(X, y))
    assert holds(judgement.majority, np.bincount(y).max() / len(y))
    assert (judgement.beats_majority, judgement.auc, judgement.by_threshold) == (True, None, [])
    for refused in (judgement.plot, lambda: judgement.threshold_for(recall=0.5)):
        with pytest.raises(ValueError, match="made with a positive class"):
            refused()
    with pytest.raises(ValueError, match="thresholds need a positive class"):
        report(three, X, y, epsilon=3, thresholds=[0.1])
    text = report(three, X, y, epsilon=3, positive=2, random_state=0).to_json()
    judgement = judge(Report.from_json(text), confidence=0.999)
    assert holds(judgement.auc, metrics.roc_auc_score(y == 2, three.predict_proba(X)[:, 2]))
    assert holds(judgement.prevalence, np.mean(y == 2))
    assert judgement.auc.low > 0.75


@pytest.mark.parametrize("positive", [0, 1])
def test_a_tie_counts_as_predict_decides_it(positive):
    X = np.zeros((400, 1))
    even = PPFDTClassifier(leaf_prediction="majority").fit(X, np.arange(400) % 2)
    assert even.predict_proba(X[:1]).tolist() == [[0.5, 0.5]]
    y = np.arange(400) < 100
    judgement = judge(report(even, X, 1 * y, epsilon=EXACT, positive=positive))
    assert judgement.accuracy.estimate == pytest.approx(even.score(X, y))


def test_missing_and_unknown_labels_leave_the_same_report(model):
    X, y = rows(500, 1)
    texts = []
    for other in (None, np.nan, 7, "seven"):
        with pytest.warns(UserWarning, match="in 100 of 500 rows"):
            made = report(
                model, X, pd.Series([other] * 100 + [*y[100:]]), epsilon=1, random_state=0
            )
        texts.append(made.to_json())
    assert len(set(texts)) == 1
    whole = json.loads(report(model, X, y, epsilon=1, random_state=0).to_json())
    assert json.loads(texts[0]) | {"counts": None} == whole | {"counts": None}


@pytest.mark.parametrize(("n", "epsilon"), [(1, 1), (3, EXACT), (200, 0.001)])
def test_too_little_evidence_says_so(model, three, n, epsilon):
    for judged in (model, three):
        judgement = judge(report(judged, *rows(n, 1), epsilon=epsilon, positive=1, random_state=0))
        assert (judgement.auc.low, judgement.auc.high, judgement.beats_majority) == (0, 1, None)
        assert judgement.threshold_for(recall=0.8)[1:] == (0, 1)
        assert "cannot tell" in str(judgement)
        assert (
            json.loads(json.dumps(judgement.to_dict(), allow_nan=False))["auc"]["estimate"] is None
        )


def test_a_judgement_of_nothing_can_be_drawn(model):
    roc = judge(report(model, *rows(5, 1), epsilon=1, random_state=0)).plot().axes[0]
    assert np.isnan(roc.lines[0].get_ydata()[1:-1]).all()


def test_reports_are_fresh_and_hold_no_key(model):
    first, second = (report(model, *rows(500, 1), epsilon=1) for _ in range(2))
    assert json.loads(first.to_json())["counts"] != json.loads(second.to_json())["counts"]
    assert pickle.loads(pickle.dumps(first)).to_json() == first.to_json()  # a cipher would refuse


def test_a_model_is_recognised_after_saving(tmp_path):
    X, y = rows(600, 1)
    model = PPFDTClassifier(GaussianNoise(0.3), perturbed=True, random_state=0).fit(X, y)
    reports = [report(model, X, y, epsilon=EXACT)]
    assert judge(reports).accuracy.estimate == pytest.approx(model.score(X, y, perturbed=False))
    for scoring_only in (False, True):
        model.save(tmp_path / "model", scoring_only=scoring_only)
        reports.append(report(ppfdt.load(tmp_path / "model"), X, y, epsilon=2))
    assert judge(reports, model=model).n_rows == 1800
    model.partial_fit(X[:5], y[:5])
    with pytest.raises(ValueError, match="is about the model"):
        judge(reports, model=model)
    with pytest.raises(ValueError, match=r"reports\[3\] are about different models"):
        judge([*reports, report(model, X, y, epsilon=2)])


def test_a_merged_model_is_recognised_after_saving(model, tmp_path):
    merged = ppfdt.merge([model, PPFDTClassifier().fit(*rows(500, 2))])
    merged.save(tmp_path / "model", scoring_only=True)
    made = report(ppfdt.load(tmp_path / "model"), *rows(500, 1), epsilon=EXACT)
    assert judge(made, model=merged).accuracy.estimate == pytest.approx(merged.score(*rows(500, 1)))


def test_refusals(model):
    X, y = rows(50, 1)
    first = report(model, X, y, epsilon=1, random_state=0)
    for second, message in [
        (Report.from_json(first.to_json()), "the same report"),
        (report(model, X[:9], y[:9], epsilon=2, random_state=0), "one seed"),
        (report(model, X, y, epsilon=1, positive=0), "different positive"),
        (report(model, X, y, epsilon=1, thresholds=0.3), "different thresholds"),
    ]:
        with pytest.raises(ValueError, match=message):
            judge([first, second])
    for call, message in [
        (lambda: judge([]), "no report"),
        (lambda: judge(first.to_json()), "Report.from_json"),
        (lambda: judge(first, confidence=95), "confidence must"),
        (lambda: judge(first).threshold_for(recall=80), "recall must"),
        (lambda: report(object(), X, y, epsilon=1), "ppfdt's classifiers"),
        (lambda: report(model, X, y, epsilon=math.inf), "epsilon must"),
        (lambda: report(model, X, y[:9], epsilon=1), "y has 9"),
        (lambda: report(model, X[:0], y[:0], epsilon=1), "no rows"),
        (lambda: report(model, X, y, epsilon=1, positive=2), r"classes \(0, 1\)"),
        (lambda: report(model, X, y, epsilon=1, thresholds=[0.2, 1]), "strictly between"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_version_1_keeps_its_meaning():
    made = Report.from_json(json.dumps(RELEASED))
    assert json.loads(made.to_json()) == RELEASED
    judgement = judge(made)
    assert (judgement.positive, judgement.accuracy.estimate) == ("yes", pytest.approx(0.8))
    assert [row["recall"].estimate for row in judgement.by_threshold] == pytest.approx(
        [1, 2 / 3, 1 / 3]
    )
    assert judgement.threshold_for(recall=0.5).estimate == pytest.approx(0.65)


def test_version_2_keeps_its_meaning():
    made = Report.from_json(json.dumps(COUNTED))
    assert json.loads(made.to_json()) == COUNTED
    judgement = judge(made)
    assert (judgement.n_rows, judgement.accuracy.estimate) == (1000, pytest.approx(0.8))
    assert [row["recall"].estimate for row in judgement.by_threshold] == pytest.approx(
        [1, 0.8, 0.4]
    )


@pytest.mark.parametrize(
    ("good", "name"), [(good, name) for good in (RELEASED, COUNTED) for name in good]
)
def test_a_damaged_report_is_refused(good, name):
    texts = [json.dumps(good | {name: bad}) for bad in (None, -1, "x", [], {}, True, 10**400)]
    for text in [*texts, json.dumps({k: v for k, v in good.items() if k != name})]:
        with pytest.raises(ValueError, match="report"):
            Report.from_json(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "newer ppfdt"),
        ("380", "381", "sum of the counts"),
        ("380, 240", "621, -1", "at least 0"),
        ("380, 240", "620", "do not fit"),
        ("0.2, 0.5", "0.5, 0.2", "in order"),
        ("]]}}", "", "not JSON"),
    ],
)
def test_the_damage_is_named(old, new, message):
    with pytest.raises(ValueError, match=message):
        Report.from_json(json.dumps(RELEASED).replace(old, new))
