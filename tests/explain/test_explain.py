"""Explanations are checked against the core: the printed rules are parsed back and applied."""

import ast
import io
import itertools
import json
import math
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError

import ppfdt
from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier
from ppfdt._kernels.arrays import resized
from ppfdt.datasets import make_waveform
from ppfdt.explain import decision_path, plot_tree, summary, to_graphviz, to_text
from ppfdt.explain._cuts import leading_digits
from ppfdt.explain._shapley import shapley_values
from ppfdt.noise._keystream import key_from_seed

pytestmark = pytest.mark.usefixtures("brief_fits")

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")

JOBS = ["a", "b", "c, d", "e"]
RULE = re.compile(r"(?:(min|max)\()?(\w+)(?:, (\S+)\))? (<=|>|in|not in|is) (.*?)( or missing)?")


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"age": rng.normal(40, 12, n), "pay": rng.normal(0, 1, n), "job": rng.choice(JOBS, n)}
    )
    missing = rng.random((3, n)) < 0.1
    score = (
        (table.age > 45) * 1 + table.job.isin(JOBS[:2]) + (table.pay > 0) + missing[0] + missing[2]
    )
    labels = np.array(["low", "mid", "high"])[np.clip(score + (rng.random(n) < 0.1) - 1, 0, 2)]
    return table.mask(missing.T), labels


def meets(rule, row):
    clip, name, bound, test, operand, or_missing = RULE.fullmatch(rule).groups()
    value = row[name]
    if test == "is":
        return pd.isna(value) == (operand == "missing")
    if pd.isna(value):
        return bool(or_missing)
    if test.endswith("in"):
        return (value in ast.literal_eval(operand)) == (test == "in")
    value = {"min": min, "max": max}[clip](value, float(bound)) if clip else float(value)
    return (value <= float(operand)) == (test == "<=")


def read_rules(text):
    """Give each leaf's number, its rules from the root down, and what its line says."""
    path, leaves = [], {}
    for line in text.splitlines():
        if not line.startswith("#"):
            rule, _, facts = line.replace("|   ", "").partition(": leaf ")
            path[line.count("|   ") :] = [rule]
            if facts:
                leaves[int(facts.split(",")[0])] = (list(path), facts)
    return leaves


def leaves_by_rules(leaves, table):
    reached = []
    for row in table.to_dict("records"):
        [leaf] = [k for k, (rules, _) in leaves.items() if all(meets(r, row) for r in rules)]
        reached.append(leaf)
    return reached


def probes(text):
    """Ordinary rows, then rows at and beside each printed cut, far out, and of an unseen job."""
    table = people(60, seed=1)[0]
    cuts = re.findall(r"(age|pay)\S*(?: \S+\))? <= (\S+?):?\s", text)[:25]
    edges = [
        table.iloc[[k]].assign(**{name: value})
        for k, (name, cut) in enumerate(cuts)
        for value in (float(cut), np.nextafter(float(cut), np.inf))
    ]
    odd = [table[:12].assign(age=age, pay=-age) for age in (-1e6, 1e6)]
    return pd.concat([table, *edges, *odd, table[:20].assign(job="new")], ignore_index=True)


BOUNDED = GaussianNoise({"age": 8, "pay": 0.5}, bounds={"age": (30, 50), "pay": (-0.3, 0.3)})
RESPONSES = GaussianNoise(
    {"age": 3, "pay": 0.2}, categories={"job": [*JOBS, None]}, category_epsilon=3
)
MODELS = {
    "plain": PPFDTClassifier(),
    "paper": PPFDTClassifier.paper(BOUNDED, tau=0.3),
    "threshold": PPFDTClassifier(BOUNDED, method="threshold", class_weight={"high": 5}),
    "restore": PPFDTClassifier(BOUNDED),
    "responses": PPFDTClassifier(RESPONSES, leaf_prediction="majority"),
    "forest": PPFDTForestClassifier(RESPONSES, 2),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    model, (table, y) = MODELS[request.param], people(4000)
    noisy = model.noise._simulate(table, key_from_seed(0)) if model.noise else table
    return model.set_params(random_state=0).fit(noisy, y)


def last_tree(model):
    return getattr(model, "n_estimators", 1) - 1


def applied(model, table, perturbed):
    return model.apply(table, perturbed=perturbed).reshape(len(table), -1)[:, -1].tolist()


def test_the_printed_rules_send_each_row_to_its_leaf(model):
    for perturbed in [False, True] if model.method == "threshold" else [False]:
        text = to_text(model, max_depth=None, tree=last_tree(model), perturbed=perturbed)
        leaves, table = read_rules(text), probes(text)
        assert len(leaves) > 2
        assert leaves_by_rules(leaves, table) == applied(model, table, perturbed)


@pytest.mark.parametrize("perturbed", [False, True])
def test_a_path_agrees_with_the_model(model, perturbed):
    table = probes(to_text(model))[::4]
    expected = zip(
        table.to_dict("records"),
        applied(model, table, perturbed),
        model.predict(table, perturbed=perturbed),
        model.predict_proba(table, perturbed=perturbed),
        strict=True,
    )
    for row, leaf, label, probabilities in expected:
        path = decision_path(model, row, tree=last_tree(model), perturbed=perturbed)
        assert (path.leaf, path.prediction) == (leaf, label)
        np.testing.assert_allclose(path.probabilities, probabilities, atol=1e-6)
        assert all(meets(step.rule, {step.feature: step.value}) for step in path.steps)
        if not path.mixture_votes and not last_tree(model):
            np.testing.assert_allclose(path.leaf_probabilities, probabilities, atol=1e-6)
        assert bool(path.terms) == (path.leaf_kind == "linear model")
        if path.terms:
            second, first = np.sort(path.leaf_probabilities)[-2:]
            total = sum(term.log_odds for term in path.terms)
            assert total == pytest.approx(math.log(first / second), abs=0.01)
    assert f"Leaf {leaf} answers by its {path.leaf_kind}" in str(path)
    assert json.loads(json.dumps(path.to_dict(), allow_nan=False))["prediction"] == label


@pytest.mark.parametrize("perturbed", [False, True])
def test_contributions_add_up_to_the_probability_given(model, perturbed):
    for row in people(5, seed=3)[0].to_dict("records"):
        path = decision_path(model, row, perturbed=perturbed)
        parts = [part.probability for part in path.contributions]
        assert path.baseline + sum(parts) == pytest.approx(max(path.probabilities), abs=1e-5)
        assert parts == sorted(parts, key=abs, reverse=True)
        assert f"Why {path.prediction!r}" in str(path)


def test_contributions_explain_an_answer_that_overrules_the_leaf():
    X = np.random.default_rng(0).normal(size=(6000, 3))
    noise, y = GaussianNoise(0.1), X[:, 0] * X[:, 2] > 0.5
    model = PPFDTClassifier(noise, max_depth=0, random_state=0)
    path = decision_path(model.fit(noise.perturb(X, random_state=0), y), [1.5, 1.5, 1.5])
    assert path.prediction
    assert path.leaf_probabilities[1] < 0.5
    parts = {part.feature: part.probability for part in path.contributions}
    assert min(parts[0], parts[2]) > 0.2 > 4 * abs(parts[1])


def test_sampled_shapley_values_are_near_those_of_every_order():
    def answer(X):
        return X[:, 0] * X[:, 1] * X[:, 2] + np.maximum(X[:, 1], X[:, 3])

    random, row = np.random.default_rng(0), np.array([1.0, 0.9, 0.8, 0.1])
    background, exact = random.random((2000, 4)), np.zeros(4)
    for order in itertools.permutations(range(4)):
        mixed = background.copy()
        for j in order:
            before, mixed[:, j] = answer(mixed).mean(), row[j]
            exact[j] += (answer(mixed).mean() - before) / 24
    np.testing.assert_allclose(shapley_values(answer, row, background, random)[1], exact, atol=0.01)


def test_the_text_says_what_answers(model):
    table, text = people(300, seed=2)[0], to_text(model, max_depth=None, tree=last_tree(model))
    assert ("linear model answers" in text) == ("by linear model" in text)
    assert ("averaged" in text) == bool(last_tree(model))
    assert ("mixture" in text) == summary(model).mixture_votes
    assert ("mixture" in to_text(model, perturbed=True)) == (summary(model).method == "restore")
    if "mixture" not in text and "averaged" not in text:
        leaves, answers = read_rules(text), model.predict_proba(table)
        reached = np.array(applied(model, table, False))
        for leaf in set(reached):
            at_leaf, facts = answers[reached == leaf], leaves[leaf][1]
            if "by majority" in facts:
                assert (at_leaf == at_leaf[0]).all()
                assert f"class {str(model.classes_[at_leaf[0].argmax()])!r}" in facts
            elif len(at_leaf) > 5:
                assert (at_leaf != at_leaf[0]).any()


def test_a_scoring_only_model_explains_itself_as_before(model, tmp_path):
    model.save(tmp_path / "m", scoring_only=True)
    loaded, row = ppfdt.load(tmp_path / "m"), people(1)[0]
    assert to_graphviz(loaded) == to_graphviz(model)
    assert decision_path(loaded, row) == decision_path(model, row)
    assert (summary(loaded).stalls, summary(loaded).warm_up) == ([], None)
    assert "scoring only" in str(summary(loaded))


def test_the_summary_agrees_with_the_attributes(model):
    result = summary(model)
    assert (result.n_rows, result.n_leaves) == (4000, model.n_leaves_)
    assert result.memory_bytes == model.memory_bytes_
    assert sum(stall.leaves for stall in result.stalls) == model.n_leaves_
    assert sum(stall.share for stall in result.stalls) == pytest.approx(1)
    importances = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    assert [(entry.feature, entry.importance) for entry in result.importances] == sorted(
        [pair for pair in importances.items() if pair[1]], key=lambda pair: -pair[1]
    )
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()
    assert ("Priors: " in str(result)) == bool(result.votes) == (result.method == "restore")
    for shares in [result.priors, *result.votes.values()] if result.votes else ():
        assert sum(shares.values()) == pytest.approx(1)


def test_shares_are_those_of_the_stream():
    X, y = make_waveform(30_000, random_state=0)
    model, table = PPFDTClassifier().fit(X, y), pd.DataFrame(X).add_prefix("x")
    lines = [line for line in to_text(model, max_depth=1).splitlines() if line[0] != "#"]
    hidden = 0
    for line in lines:
        pattern = r"(.*): … (\d+) leaves; (\d+)% class (\d); (.*)% of rows"
        rule, leaves, purity, label, share = re.fullmatch(pattern, line).groups()
        inside = table.eval(re.sub(r"[\[\]]| or missing", "", rule))
        assert float(share) == pytest.approx(100 * inside.mean(), abs=3)
        assert float(purity) == pytest.approx(100 * np.mean(y[inside] == int(label)), abs=3)
        hidden += int(leaves)
    assert (len(lines), hidden) == (2, model.n_leaves_)


@pytest.mark.parametrize("splitter", ["histogram", "bst"])
@pytest.mark.parametrize(
    "values", [(0, 1e-7), (1.7e9, 1.7e9 + 1), np.float32([0.1, 0.1000001]), (3, np.nan)]
)
def test_close_values_and_missing_ones_stay_apart(splitter, values):
    table = pd.DataFrame({"v": np.tile(values, 1000)})
    model = PPFDTClassifier(splitter=splitter).fit(table, [0, 1] * 1000)
    leaves = leaves_by_rules(read_rules(to_text(model)), table[:2])
    assert (
        leaves
        == model.apply(table[:2]).tolist()
        == [decision_path(model, [v]).leaf for v in values]
    )
    assert leaves[0] != leaves[1]


@pytest.mark.parametrize(
    ("number", "spread", "written"),
    [
        (2.5, 1, "2.5"),
        (-1.23999, 1, "-1.239…"),
        (1700000000.5123456, 1, "1700000000.512…"),
        (1700000000.5123456, 1e8, "1700000000.5…"),
        (5.123456e-8, 2e-7, "5.12…e-8"),
        (1.23456e300, 1e300, "1.234…e+300"),
    ],
)
def test_a_picture_drops_digits_and_says_so(number, spread, written):
    assert leading_digits(number, spread) == written
    assert abs(Decimal(written.replace("…", ""))) <= abs(Decimal(repr(number)))


def test_terms_credit_the_feature_that_decides_within_the_leaf():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(5000, 2)), columns=["idle", "pay"])
    table["job"] = rng.choice(["a", "b"], 5000)
    model = PPFDTClassifier(max_depth=1).fit(table, (table.job == "a") & (table.pay > -1))
    path = decision_path(model, [2.0, -2.5, "a"])
    assert ([step.feature for step in path.steps], path.prediction) == (["job"], False)
    terms = {term.feature: term.log_odds for term in path.terms}
    assert list(terms) == ["pay", "idle", "job", None]
    assert terms["pay"] > 5 * abs(terms["idle"])
    assert terms["job"] == 0


def test_a_row_may_come_in_any_form():
    table, y = people(2000)
    model, one = PPFDTClassifier().fit(table, y), table.dropna()[:1]
    forms = [one.iloc[0], one.iloc[0].tolist(), one.to_numpy()[0], dict(one.iloc[0, ::-1], id=7)]
    forms += [pl.from_pandas(one), pa.Table.from_pandas(one)]
    assert [decision_path(model, form) for form in forms] == [decision_path(model, one)] * 6
    unnamed = PPFDTClassifier().fit(table[["age", "pay"]].to_numpy(), y)
    assert decision_path(unnamed, {1: 0.5, 0: 60}) == decision_path(unnamed, [60, 0.5])


TWINS = np.repeat(np.tile([[0.0], [1.0]], (500, 1)), 2, axis=1), [0, 1] * 500


@pytest.mark.parametrize(
    ("reason", "options", "X", "y", "words"),
    [
        ("grace_period", {}, TWINS[0][:150], TWINS[1][:150], "150 rows, and is checked at 200"),
        ("pure", {}, TWINS[0], [1] * 1000, "1,000 rows"),
        ("no_gain", {}, np.ones((1000, 2)), TWINS[1], "No split"),
        ("close_gains", {"tau": 0, "leaf_prediction": "majority"}, *TWINS, "1 and 1"),
        ("close_gains", {"splitter": "bst", "delta": 1e-7, "tau": 0.05}, *TWINS, "0.0898 after"),
        ("weak_gain", {}, TWINS[0], [0] + [0, 0, 1, 1] * 249 + [0, 1, 1], "Chance"),
        ("max_depth", {"max_depth": 0}, *TWINS, "max_depth=0"),
    ],
)
def test_the_summary_says_why_there_is_no_split(reason, options, X, y, words):
    model = PPFDTClassifier(**options).partial_fit(X, y, classes=[0, 1])
    [stall] = summary(model).stalls
    assert (model.n_leaves_, stall.reason, stall.leaves) == (1, reason, 1)
    assert words in stall.detail
    assert "Why there is no split yet" in str(summary(model))


def test_the_summary_names_the_memory_cap_and_the_warm_up():
    X, y = make_waveform(40_000, random_state=0)
    capped = summary(PPFDTClassifier(max_memory_mb=0.05).fit(X, y))
    assert "memory" in [stall.reason for stall in capped.stalls]
    assert "memory" not in [stall.reason for stall in summary(PPFDTClassifier().fit(X, y)).stalls]
    model = PPFDTClassifier().partial_fit(X[:50], y[:50])
    end = summary(model).warm_up
    assert f"rebuilt at row {end:,}" in str(
        summary(model.partial_fit(X[50 : end - 1], y[50 : end - 1]))
    )
    assert summary(model.partial_fit(X[:1], y[:1])).warm_up is None


def drawn_texts(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    return [text.get_text() for text in figure.axes[0].texts]


def svg_texts(source):
    svg = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True)
    assert not svg.stderr
    return [text.text for text in ET.fromstring(svg.stdout).findall(".//{*}text")]


@pytest.mark.parametrize("y", [["a"], ["a", "b", "b"]])
def test_a_single_leaf(y):
    model = PPFDTClassifier().fit([[1.0]] * len(y), y)
    assert to_text(model).splitlines()[-1].startswith("all rows: leaf 0")
    assert "->" not in to_graphviz(model)
    assert len(drawn_texts(plot_tree(model))) == 1
    assert (decision_path(model, [5]).steps, summary(model).depth) == ([], 0)
    assert str(decision_path(model, [5])).startswith("Prediction: '")


NAMES = ['a"];x[label="', "$\\oops{$", "<b>&amp;\\N\\", "\x1b[2J\n\ud800"]


@pytest.fixture(scope="module", params=NAMES, ids=range(len(NAMES)))
def named(request):
    name = request.param
    table = pd.DataFrame(np.array([[name], ["z"], ["z"]] * 200, object), dtype=object)
    table.columns = pd.Index([name], dtype=object)
    model = PPFDTClassifier().fit(table, [name, "z", "z"] * 200)
    return model, name if name.isprintable() else repr(name), repr(name)


def test_names_stay_text(named):
    model, shown, quoted = named
    for text in (to_text(model), str(summary(model)), str(decision_path(model, ["z"]))):
        assert shown in text
        assert text.replace("\n", "").isprintable()
    assert any(shown in text and quoted in text for text in drawn_texts(plot_tree(model)))


@needs_dot
def test_names_stay_text_in_graphviz(named):
    model, shown, quoted = named
    assert {f"{shown} in {{{quoted}}}", f"100% class {quoted}"} <= set(
        svg_texts(to_graphviz(model))
    )


@needs_dot
def test_graphviz_holds_the_same_rules_as_the_text(model):
    leaves = read_rules(to_text(model, max_depth=None))
    drawn = svg_texts(to_graphviz(model, max_depth=None))
    assert {rule for rules, _ in leaves.values() for rule in rules} <= set(drawn)
    assert sum(text.startswith("leaf ") for text in drawn) == len(leaves)


def test_boxes_do_not_overlap_and_fit_the_figure():
    table, y = people(20_000)
    long = {"age": "age of the person, in years, at last birthday"}
    figure = plot_tree(PPFDTClassifier().fit(table.rename(columns=long), y))
    figure.savefig(io.BytesIO(), format="png")
    boxes = [text.get_bbox_patch().get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) > 7
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
    axes = figure.add_subplot()
    assert plot_tree(PPFDTClassifier().fit(table, y), max_depth=1, ax=axes) is figure
    assert len(axes.texts) == 3


def test_a_leaf_that_waits_on_a_tie_is_not_put_down_to_chance():
    # One busy, pure leaf makes the stream long. At the other, two columns tell the class equally.
    y = np.tile([1, 2], 500)
    rare, model = np.column_stack([y * 0 + 1.0, y, y]), PPFDTClassifier(tau=0.2)
    model.fit(np.tile([[0.0, 1, 1], [1.0, 1, 1]], (600, 1)), [0, 1] * 599 + [0, 2])
    model.partial_fit(np.tile([0.0, 1, 1], (800_000, 1)), np.zeros(800_000, int))
    stalls = {stall.reason: stall for stall in summary(model.partial_fit(rare, y)).stalls}
    assert stalls.keys() == {"pure", "tie"}
    assert "waits for 3,134" in stalls["tie"].detail  # a 256th of the stream
    assert model.partial_fit(np.tile(rare, (3, 1)), np.tile(y, 3)).n_leaves_ == 3


def test_a_very_deep_tree():
    depth, model = 3000, PPFDTClassifier().fit([[0.0], [1.0]], [0, 1])
    tree, n = model._learner.engine.growers[0], 2 * depth + 1
    arrays = {name: resized(array, n) for name, array in tree.node_arrays().items()}
    for array in arrays.values():
        array[1:] = array[0]
    nodes = arrays["nodes"]  # a chain: node 2k sends x <= k to a leaf, and the rest to 2k + 2
    nodes["left"] = np.arange(n)
    nodes["left"][:-1:2] += 1
    nodes["cuts"][:-1:2] = np.arange(depth)[:, None]
    arrays["history"]["depth"] = (np.arange(n) + 1) // 2
    tree.bind_nodes(arrays)
    tree.tree.n_nodes = n

    text = to_text(model, max_depth=None)
    assert f"[depth {depth}] x[0] > 2999: leaf {n - 1}" in text
    assert len(text) < 250 * n
    assert "… 2,991 leaves" in to_text(model)
    assert to_graphviz(model, max_depth=None).count("->") == n - 1
    assert len(decision_path(model, [1e9]).steps) == summary(model).depth == depth
    with pytest.raises(ValueError, match="Lower max_depth"):
        plot_tree(model, max_depth=None)


def test_bad_input_names_its_cause():
    table, y = people(50)
    model = PPFDTClassifier().fit(table, y)
    for call, error, message in [
        (lambda: summary("model.ppfdt"), TypeError, "not a str"),
        (lambda: to_text(PPFDTClassifier()), NotFittedError, "not fitted"),
        (lambda: to_text(model, tree=1), ValueError, "tree must be 0"),
        (lambda: to_graphviz(model, max_depth=-1), ValueError, "max_depth"),
        (lambda: plot_tree(model, perturbed="yes"), ValueError, "perturbed"),
        (lambda: decision_path(model, table), ValueError, "one row, but was given 50"),
        (lambda: decision_path(model, {"age": 1, "job": "a"}), ValueError, "'pay'"),
        (lambda: decision_path(model, [np.inf, 1, "a"]), ValueError, "column 'age'"),
        (lambda: decision_path(model, [1, 2]), ValueError, "2 features"),
    ]:
        with pytest.raises(error, match=message):
            call()
