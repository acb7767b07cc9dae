"""The classifiers with river's interface."""

import copy
import inspect
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

import ppfdt
from ppfdt import GaussianNoise, LocalDPNoise
from ppfdt.datasets import make_waveform

pytest.importorskip("river")
from river import checks, compose, datasets, ensemble, evaluate, metrics, preprocessing

from ppfdt.integrations import _dict_stream
from ppfdt.integrations.river import PPFDTClassifier, PPFDTForestClassifier

pytestmark = pytest.mark.usefixtures("brief_fits")

SMALL = {"max_memory_mb": 1}  # a short warm-up under restoration too


def table(rows, seed=0):
    """Numbers with missing values, and text. The columns are sorted, as the classifier's are."""
    X, y = make_waveform(rows, random_state=seed)
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(X[:, 4:16:3], columns=list("abcd")).mask(rng.random((rows, 4)) < 0.02)
    frame["town"] = np.array(["x", "y", "z", None])[(y + (rng.random(rows) < 0.4)) % 4]
    return frame, pd.Series(np.array(["low", "mid", "top"])[y])


def dicts(frame):
    return [{k: v for k, v in row.items() if not pd.isna(v)} for row in frame.to_dict("records")]


def feed(model, rows, labels):
    for x, y in zip(rows, labels, strict=True):
        model.learn_one(x, y)
    return model


def trained(rows=1500, **parameters):
    X, y = table(rows)
    return feed(PPFDTClassifier(seed=0, **parameters), dicts(X), y)


@pytest.mark.parametrize("parameters", [{}, {"noise": GaussianNoise(0.01)}], ids=["plain", "noise"])
@pytest.mark.filterwarnings("ignore:The variance of")  # river's rows carry no noise
def test_river_checks(parameters):
    model = PPFDTClassifier(**parameters)
    ran = set()
    random.seed(0)
    assert not model._unit_test_skips()
    for check in checks.yield_checks(model):
        if parameters and check.__name__ in ran:  # restoration is slow by the row: one data set
            continue
        check(model.clone())
        ran.add(check.__name__)
    assert "check_emerging_features" in ran
    if hasattr(checks.common, "check_learn_many_matches_learn_one"):  # older rivers lack it
        assert "check_learn_many_matches_learn_one" in ran


def test_parameters_and_defaults_are_the_estimators():
    ours = {p.name: p.default for p in inspect.signature(PPFDTClassifier).parameters.values()}
    ours |= {"random_state": ours.pop("seed"), "n_jobs": None, "shuffle": "auto"}
    assert ours == ppfdt.PPFDTClassifier().get_params()


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"noise": GaussianNoise(0.5, bounds=(-1, 5)), "method": "threshold"},
        {"noise": GaussianNoise(0.3), "method": "threshold", "perturbed": True},
        {"noise": GaussianNoise(0.3), **SMALL},
        {"noise": GaussianNoise(0.3), "perturbed": True, **SMALL},
        {"splitter": "bst", "leaf_prediction": "majority"},
        {"adapt_to_drift": True},
        {"class_weight": {"top": 3}},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
def test_rows_batches_and_the_estimator_give_one_model(parameters):
    X, y = table(6000)
    test = table(200, seed=1)[0]
    reference = ppfdt.PPFDTClassifier(random_state=0, **parameters).fit(X, y)
    assert reference.n_leaves_ > 1
    many = PPFDTClassifier(seed=0, **parameters)
    many.learn_many(X[:700], y[:700])
    many.learn_many(X[700:][list(X)[::-1]], y[700:])
    one = PPFDTClassifier(seed=0, **parameters)
    for i, (x, label) in enumerate(zip(dicts(X), y, strict=True)):
        if i % 1000 > 950:
            one.predict_one(x)
        if i % 2500 == 5:
            one = pickle.loads(pickle.dumps(one))
        one.learn_one(dict(reversed(x.items())) if i % 2 else x, label)

    expected = pd.DataFrame(reference.predict_proba(test), columns=reference.classes_.tolist())
    for model in (one, many):
        pd.testing.assert_frame_equal(model.predict_proba_many(test), expected, check_exact=True)
        singly = pd.DataFrame(map(model.predict_proba_one, dicts(test)))
        pd.testing.assert_frame_equal(singly, expected, check_exact=True)
        assert model.predict_many(test).tolist() == reference.predict(test).tolist()
        assert list(map(model.predict_one, dicts(test))) == reference.predict(test).tolist()


def test_each_prediction_has_learnt_every_earlier_row():
    X, y = make_waveform(1500, random_state=0)
    model = PPFDTClassifier()
    reference = ppfdt.PPFDTClassifier().partial_fit(X[:20], y[:20])
    model.learn_many(pd.DataFrame(X[:20]), y[:20])
    for i in range(20, 1500):  # across the end of the warm-up
        x = dict(enumerate(X[i]))
        if i % 150:
            assert [*model.predict_proba_one(x).values()] == [*reference.predict_proba(X[[i]])[0]]
        if i % 170:
            model.learn_one(x, y[i])
        else:
            model.learn_many(pd.DataFrame([x]), y[[i]])
        reference.partial_fit(X[[i]], y[[i]])


def test_nothing_is_predicted_before_a_row_is_learnt():
    model = PPFDTClassifier()
    X = table(3)[0]
    model.learn_many(X[:0], pd.Series([]))
    assert model.predict_one({"a": 1}) is None
    assert model.predict_proba_one({"a": 1}) == {}
    assert model.predict_many(X).tolist() == [None] * 3
    assert model.predict_proba_many(X).shape == (3, 0)


def test_frames_keep_their_index_and_may_be_empty():
    model = trained(100)
    X = table(3)[0].set_axis([7, 7, 2])
    assert model.predict_many(X).index.tolist() == [7, 7, 2]
    assert model.predict_proba_many(X).index.tolist() == [7, 7, 2]
    assert model.predict_proba_many(X[:0]).shape == (0, 3)
    assert model.predict_many(X[:0]).empty


@pytest.mark.parametrize("labels", [(True, False), (2, "two"), ((1, 2), (0, 1)), (2.0, -1.0)])
def test_labels_come_back_as_given(labels):
    rows = [{"a": i % 2} for i in range(100)]
    model = feed(PPFDTClassifier(), rows, labels * 50)
    for predicted in (
        [*map(model.predict_one, rows[:2])],
        model.predict_many(pd.DataFrame(rows[:2])),
    ):
        assert [(type(y), y) for y in predicted] == [(type(y), y) for y in labels]
    assert set(model.predict_proba_many(pd.DataFrame(rows))) == set(labels)


def test_a_key_of_the_warm_up_is_missing_in_earlier_rows():
    X, y = table(3000)
    X.loc[:400, "b"] = np.nan
    X.loc[:900, "town"] = None
    X.loc[:4] = np.nan
    model = feed(PPFDTClassifier(), dicts(X), y)
    expected = ppfdt.PPFDTClassifier(shuffle=False).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba_many(X), expected)


@pytest.mark.parametrize("parameters", [{}, {"adapt_to_drift": True}], ids=["in", "after"])
def test_late_one_hot_keys_are_learnt_in_the_warm_up_and_after_it(parameters):
    rng = np.random.default_rng(0)
    shops = np.r_[rng.integers(0, 4, 3000), rng.integers(0, 8, 3000)]
    rows = [{f"shop{shop}": 1} for shop in shops]
    y = pd.Series(shops % 2)
    model = feed(PPFDTClassifier(seed=0, **parameters), rows[:3050], y[:3050])
    many = pickle.loads(pickle.dumps(model))
    feed(model, rows[3050:], y[3050:])
    many.learn_many(pd.DataFrame(rows[3050:]), y[3050:])
    assert [model.predict_one({f"shop{shop}": 1}) for shop in range(8)] == [0, 1] * 4
    X = pd.DataFrame(rows[-50:])
    assert many.predict_proba_many(X).equals(model.predict_proba_many(X))


@pytest.mark.parametrize("values", [("low", "top"), (1000.0, 1001.0)], ids=["text", "numbers"])
def test_a_key_that_comes_after_the_warm_up_is_learnt(values):
    model = trained(adapt_to_drift=True)
    y = ["low", "top"] * 1000
    feed(model, [{"late": value} for value in values] * 1000, y)
    assert [model.predict_one({"late": value}) for value in values] == y[:2]


def test_keys_beyond_the_limit_are_ignored_with_one_warning(monkeypatch):
    monkeypatch.setattr(_dict_stream, "MAX_KEYS", 6)
    model = trained(adapt_to_drift=True)
    with pytest.warns(UserWarning, match="key 'later' is ignored.* up to 6") as caught:
        feed(model, [{"late": 1, "later": 2, "latest": 3}] * 500, ["low"] * 500)
    assert len(caught) == 1
    assert model._stream.keys[5:] == ("late",)


def test_a_category_may_be_new_at_any_time():
    model = trained()
    assert model.predict_proba_one({"town": "new"}) == model.predict_proba_one({})
    X = pd.DataFrame({"town": ["new", "newer"] * 1500})
    y = pd.Series(["low", "top"] * 1500)
    many = copy.deepcopy(model)
    many.learn_many(X, y)
    assert feed(model, dicts(X), y).predict_many(X[:2]).tolist() == ["low", "top"]
    assert (
        pickle.loads(pickle.dumps(many)).predict_proba_many(X).equals(model.predict_proba_many(X))
    )


def test_every_spelling_of_a_value_is_the_same_value():
    model = trained()
    for spellings in (
        [1.0, 1, True, np.float32(1), np.int8(1), np.True_, Decimal(1)],
        [None, np.nan, pd.NA, np.float32("nan")],
    ):
        answers = [model.predict_proba_one({"b": value}) for value in spellings]
        answers += model.predict_proba_many(pd.DataFrame({"b": spellings})).to_dict("records")
        assert all(answer == answers[0] for answer in answers)
    assert model.predict_proba_one({"town": np.nan}) == model.predict_proba_one({})
    row = {"b": 4.0, "town": np.str_("x")}
    assert model.predict_proba_one(MappingProxyType(row)) == model.predict_proba_one(row)


def test_numbers_listed_as_categorical_have_no_order():
    codes = list(range(6)) * 100
    model = PPFDTClassifier(categorical_features=["code"])
    feed(model, [{"code": code} for code in codes], [code % 2 for code in codes])
    assert [model.predict_one({"code": float(code)}) for code in range(6)] == [0, 1] * 3


@pytest.mark.parametrize("rows", [50, 1500])
@pytest.mark.parametrize(
    ("x", "y", "error", "message"),
    [
        ({"a": "text"}, "new", ValueError, "Numbers were expected in column 'a'"),
        ({"a": -np.inf}, "low", ValueError, "infinity in row 0, column 'a'"),
        ({"a": 10**400}, "low", (OverflowError, ValueError), "too large"),
        ({"a": [1]}, "low", TypeError, "type of column 'a', list,"),
        ({"town": [1]}, "low", TypeError, "column 'town' cannot be categories"),
        ({"town": 3}, "low", ValueError, "categories of column 'town' are text"),
        ({}, None, ValueError, "label is missing"),
        ({}, np.nan, ValueError, "label is missing"),
        ({}, 0.5, ValueError, "continuous"),
        ({}, ["low"], TypeError, "unhashable"),
    ],
)
def test_a_refused_row_changes_nothing(rows, x, y, error, message):
    model = trained(rows)
    before = pickle.dumps(model)
    with pytest.raises(error, match=message):
        model.learn_one({"town": "new", "fresh": 1.0} | x, y)
    assert pickle.dumps(model) == before
    if x:
        with pytest.raises(error, match=message):
            model.predict_one(x)
        with pytest.raises(error, match=message):
            model.predict_many(pd.DataFrame([x]))


def test_a_refused_frame_says_where_it_stopped():
    X, y = table(3000, seed=2)
    model = trained()
    reference = feed(trained(), dicts(X[:2500]), y[:2500])
    bad = X.copy()
    bad.loc[2500, "c"] = np.inf
    with pytest.raises(ValueError, match=r"row 2500 of X. The rows before it have been learnt"):
        model.learn_many(bad, y)
    assert model.predict_proba_many(X).equals(reference.predict_proba_many(X))


def test_bad_arguments_are_named():
    model = trained(10)
    X, y = table(10)
    with pytest.raises(TypeError, match="x must be a dict of features, not a list"):
        model.learn_one([1.0], "low")
    with pytest.raises(TypeError, match="Arrow table, not a ndarray"):
        model.learn_many(X.to_numpy(), y)
    with pytest.raises(ValueError, match="X has 10 rows and y has 9"):
        model.learn_many(X, y[1:])
    with pytest.raises(ValueError, match="'a' 2 times"):
        model.predict_many(X[["a", "a"]])
    with pytest.raises(ValueError, match="perturbed must be"):
        model.predict_one({}, perturbed="yes")
    with pytest.raises(ValueError, match="delta must be"):
        PPFDTClassifier(delta=2)
    with pytest.raises(ValueError, match="list of keys"):
        PPFDTClassifier(categorical_features="town").learn_one({"a": 1}, 0)
    with pytest.raises(ValueError, match=r"by position.* not 'a'"):
        PPFDTClassifier(GaussianNoise([1.0, 2.0])).learn_one({"a": 1, "b": 2}, 0)
    with pytest.raises(ValueError, match="does not cover column 'b'"):
        PPFDTClassifier(GaussianNoise({"a": 1.0})).learn_one({"a": 1, "b": 2}, 0)


@pytest.mark.parametrize("kind", ["by name", "by position", "local"])
@pytest.mark.filterwarnings("ignore:A seed is for simulation")
def test_each_column_gets_its_own_noise_even_if_the_first_row_lacks_it(kind):
    X, y = table(2000)
    if kind == "local":
        bounds = dict.fromkeys("abcd", (-2, 8))
        noise = LocalDPNoise(40, bounds, categories={"town": ["z", None, "y", "x"]})
    else:
        X = X if kind == "by name" else X.iloc[:, :4].set_axis(range(4), axis=1)
        noise = GaussianNoise.from_snr(X, snr=4, clear=["town"])
    W = noise.perturb(X, random_state=0)
    if kind != "local":  # whose reports have no missing values
        W.iloc[0, 1:] = np.nan
    model = feed(PPFDTClassifier(noise, seed=0), dicts(W), y)
    reference = ppfdt.PPFDTClassifier(noise, random_state=0).fit(W, y)
    for noisy in (False, True):
        expected = reference.predict_proba(X, perturbed=noisy)
        np.testing.assert_array_equal(model.predict_proba_many(X, perturbed=noisy), expected)
        singly = [[*model.predict_proba_one(x, perturbed=noisy).values()] for x in dicts(X[:50])]
        np.testing.assert_array_equal(singly, expected[:50])
    assert model.predict_proba_many(X.iloc[:1, :0]).iloc[0].to_dict() == model.predict_proba_one({})


def test_pipelines_ensembles_and_progressive_validation():
    def score(model, metric, stream):
        return evaluate.progressive_val_score(stream, model, metric).get()

    scaled = preprocessing.StandardScaler() | PPFDTClassifier()
    assert score(scaled, metrics.Accuracy(), datasets.Phishing()) > 0.85
    assert score(PPFDTClassifier(), metrics.ROCAUC(), datasets.Phishing()) > 0.9
    bagged = ensemble.BaggingClassifier(PPFDTClassifier(), n_models=2, seed=0)
    assert score(bagged, metrics.Accuracy(), datasets.ImageSegments().take(400)) > 0.6

    X, y = table(3000)
    pipeline = compose.Select("a", "b", "c", "town") | PPFDTClassifier()
    pipeline.learn_many(X, y)
    assert (pipeline.predict_many(X) == y).mean() > 0.7


def test_threads_take_turns():
    X, y = table(4000)
    rows = dicts(X)
    model = trained(10)

    def work(start):
        for x, label in zip(rows[start::4], y[start::4], strict=True):
            assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)
            model.learn_one(x, label)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    model.predict_one({})
    model._stream.drain()
    assert model._stream.learner.n_seen == 4010


def learn_steps(model, start, stop):
    for i in range(start, stop):
        x = {"a": i * 7 % 100, "b": i * 7 % 100}  # a tie, which only tau can break
        model.learn_one(x, x["a"] // 25)
    return model


def test_predict_one_ignores_extra_arguments():
    model = learn_steps(PPFDTClassifier(), 0, 100)
    assert model.predict_one({"a": 99, "b": 99}, t=3) == model.predict_one({"a": 99, "b": 99})


@pytest.mark.parametrize("rows", [0, 50, 6000])
def test_a_clone_with_attributes_takes_its_new_parameters(rows):
    model = learn_steps(PPFDTClassifier(tau=0.0, seed=0), 0, rows)
    twin = model.clone({"tau": 0.3}, include_attributes=True)
    assert twin.predict_proba_one({"a": 3}) == pytest.approx(model.predict_proba_one({"a": 3}))
    for classifier, tau in ((model, 0.0), (twin, 0.3)):
        learner = pickle.loads(
            pickle.dumps(learn_steps(classifier, rows, rows + 10))
        )._stream.learner
        assert (learner.given["tau"], learner.n_seen) == (tau, rows + 10)
    with pytest.raises(ValueError, match="splitter cannot change"):
        model.clone({"splitter": "bst"}, include_attributes=True)


def test_the_constructor_under_a_debugger():
    def trace(frame, event, argument):
        frame.f_locals["__return__"] = argument  # debuggers keep their own notes there
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        model = PPFDTClassifier(tau=0.3)
    finally:
        sys.settrace(previous)
    assert vars(model).keys() == vars(PPFDTClassifier()).keys()
    assert model._stream.given == PPFDTClassifier(tau=0.3)._stream.given


def test_accents_are_one_category():
    model = PPFDTClassifier()
    for _ in range(50):
        model.learn_one({"town": "Z\u00fcrich"}, 1)
        model.learn_one({"town": "Bern"}, 0)
    assert model.predict_proba_one({"town": "Zu\u0308rich"})[1] > 0.8


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_any_frame_is_learnt_and_answered_in_kind(library):
    X, y = table(3000)
    module = pytest.importorskip(library)
    convert = module.from_pandas if library == "polars" else module.table
    model = PPFDTClassifier(seed=0)
    reference = trained(3000)
    model.learn_many(convert(X), convert(y.to_frame("y"))["y"])
    shares = model.predict_proba_many(convert(X))
    assert type(shares) is type(convert(X))
    pd.testing.assert_frame_equal(shares.to_pandas(), reference.predict_proba_many(X))
    assert model.predict_many(convert(X)).to_pandas().tolist() == reference.predict_many(X).tolist()


def test_the_forest_is_the_estimators():
    X, y = table(2500)
    reference = ppfdt.PPFDTForestClassifier(None, 3, random_state=0).partial_fit(X, y)
    model = feed(PPFDTForestClassifier(None, 3, seed=0).clone(), dicts(X[:1200]), y[:1200])
    model.predict_one({})
    model = pickle.loads(pickle.dumps(model))
    model.learn_many(X[1200:], y[1200:])
    np.testing.assert_array_equal(model.predict_proba_many(X), reference.predict_proba(X))
    ours = {p.name: p.default for p in inspect.signature(PPFDTForestClassifier).parameters.values()}
    ours |= {"random_state": ours.pop("seed"), "n_jobs": None, "shuffle": "auto"}
    assert ours == ppfdt.PPFDTForestClassifier().get_params()


def test_a_category_type_keeps_codes_as_categories():
    X = pd.DataFrame({"code": pd.Categorical([f"{k}.5" for k in range(50)] + ["V0"])})
    model = PPFDTClassifier()
    model.learn_many(X, np.arange(51) % 2)
    assert model._stream.learner.schema.categorical == (True,)
