"""Data frames: columns matched by name, and real categorical splits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reference import gain
from support import EAGER, assert_same, nodes, perturb, slow_leaves

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, Restorer

pytestmark = pytest.mark.usefixtures("brief_fits")

NOISE = GaussianNoise({"pay": 300.0, "age": 4.0})
KINDS = {"pandas": lambda table: table, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}
EVERY_SPLITTER = pytest.mark.parametrize("splitter", ["histogram", "bst"])


def people(n, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.uniform(20, 70, n),
            "job": random.choice(["clerk", "smith", "nurse", "cook", "pilot"], n),
            "pay": random.normal(3000, 800, n),
            "owner": random.random(n) < 0.5,
            "town": pd.Categorical(random.choice(["north", "south"], n)),
        }
    )
    table.loc[random.random(n) < 0.1, "job"] = None
    table.loc[random.random(n) < 0.05, "pay"] = np.nan
    chosen = (table.job.isin(["smith", "cook"]) | table.job.isna()) ^ (
        table.owner & (table.age > 40)
    )
    return table, pd.Series(np.where(chosen, "yes", "no"))


X, Y = people(8000)
W = perturb(NOISE, X)
TEST, TEST_Y = people(2000, seed=1)


@pytest.fixture(scope="module")
def model():
    return PPFDTClassifier(NOISE, random_state=0).fit(W, Y)


@pytest.mark.parametrize("estimator", [PPFDTClassifier, PPFDTForestClassifier])
@pytest.mark.parametrize("method", ["restore", "threshold"])
def test_a_mixed_table_is_learnt(estimator, method):
    model = estimator(NOISE, method=method, random_state=0).fit(W, Y)
    assert model.feature_names_in_.tolist() == list(X)
    assert model.score(TEST, TEST_Y) > 0.92
    assert model.score(perturb(NOISE, TEST), TEST_Y, perturbed=True) > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_in_any_batches_gives_the_same_model(kind):
    other = PPFDTClassifier(NOISE, random_state=0)
    for rows in (slice(2), slice(2, 9), slice(9, None)):
        table = KINDS[kind](W.assign(label=Y)[rows].reset_index(drop=True))
        features = table[list(X)] if kind == "pandas" else table.select(list(X))
        other.partial_fit(features, table["label"], classes=["no", "yes"])
    whole = PPFDTClassifier(NOISE, random_state=0).partial_fit(W, Y, classes=["no", "yes"])
    assert_same(whole, other, KINDS[kind](TEST))


@pytest.mark.parametrize("kind", KINDS)
def test_columns_are_matched_by_name(model, kind):
    shuffled = TEST[list(X)[::-1]].assign(note="unused")
    np.testing.assert_array_equal(
        model.predict_proba(KINDS[kind](shuffled)), model.predict_proba(TEST)
    )
    with pytest.raises(ValueError, match="'pay'"):
        model.predict(KINDS[kind](TEST.drop(columns="pay")))


def test_the_noise_is_matched_by_name():
    with pytest.raises(ValueError, match="'pay'"):
        PPFDTClassifier(GaussianNoise({"age": 4.0})).fit(W, Y)
    with pytest.raises(ValueError, match="name"):
        PPFDTClassifier(NOISE).fit(W[["age", "pay"]].to_numpy(), Y)


@pytest.mark.parametrize("perturbed", [False, True])
def test_an_unseen_category_is_treated_as_missing(model, perturbed):
    unseen, missing = (
        model.predict_proba(TEST.assign(job=job), perturbed=perturbed) for job in ("poet", None)
    )
    np.testing.assert_array_equal(unseen, missing)
    assert np.mean(missing.argmax(axis=1) != (TEST.owner & (TEST.age > 40))) > 0.9


def test_a_refused_batch_adds_no_category():
    model, twin = (PPFDTClassifier(NOISE, random_state=0).fit(W[:200], Y[:200]) for _ in range(2))
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(W[:5].assign(job="poet", age=np.inf), Y[:5])
    for learner in (model, twin):
        learner.partial_fit(W[:300].assign(job="judge"), Y[:300])
    assert_same(model, twin, TEST.assign(job="poet"))


@EVERY_SPLITTER
@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize("missing", [False, True])
def test_with_two_classes_a_split_is_the_best_of_all_subsets(splitter, criterion, missing):
    random = np.random.default_rng(1)
    codes = np.array([-5, 1000, 3, 0, 77, 2**40, np.nan])
    which = random.integers(6 + missing, size=3000)
    X = codes[which, None]
    y = (random.random(3000) < random.random(7)[which]).astype(int)
    options = {"splitter": splitter, "criterion": criterion, "grace_period": 3000, **EAGER}
    model = PPFDTClassifier(categorical_features=[0], **options).fit(X, y)

    def gain_of(left):
        return gain(*(np.bincount(y[side], minlength=2) for side in (left, ~left)), criterion)

    best = max(gain_of(subset >> which & 1 == 1) for subset in range(2**7))
    assert nodes(model)["history"]["gain"][0] == pytest.approx(best)
    assert gain_of(model.apply(X) == 1) == pytest.approx(best)
    assert model.apply([[12345]]) == model.apply([[np.nan]])


@EVERY_SPLITTER
@pytest.mark.parametrize("noise", [None, GaussianNoise([0, 0.5])], ids=["plain", "restored"])
@pytest.mark.parametrize(("categories", "classes"), [(12, 6), (200, 2)])
def test_many_categories_or_classes_are_told_apart(splitter, noise, categories, classes):
    random = np.random.default_rng(0)
    codes = np.append(np.arange(categories), random.integers(categories, size=40_000))
    X = np.column_stack([codes, random.normal(size=len(codes))])
    y = random.permutation(categories)[codes] % classes
    model = PPFDTClassifier(noise, splitter=splitter, categorical_features=[0], random_state=0)
    assert model.fit(X, y).score(X, y) > 0.95
    np.testing.assert_array_equal(model.apply(X[:300]), slow_leaves(model, X[:300]))


def test_a_table_of_categories_alone():
    table = X[["job", "owner"]]
    y = table.job.isin(["smith", "cook"]) & table.owner
    assert PPFDTClassifier(GaussianNoise(1.0)).fit(table, y).score(table, y) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_restorer_gives_back_the_kind_of_table_it_was_given(kind):
    table = KINDS[kind](W[:2000])
    restored, _ = Restorer(NOISE, random_state=0).fit_resample(table, Y[:2000])
    assert type(restored) is type(table)
    for name in ("job", "owner", "town"):
        assert restored[name].equals(table[name])
    assert np.var(np.asarray(restored["age"])) == pytest.approx(X.age[:2000].var(), rel=0.04)


@pytest.mark.parametrize("dtype", [object, "category", pd.ArrowDtype(pa.null())])
def test_a_category_column_that_is_all_missing_values_is_missing(dtype):
    known = pd.DataFrame({"region": ["north", "south", None] * 400})
    model = PPFDTClassifier(random_state=0).fit(known, [0, 1, 2] * 400)
    missing = pd.DataFrame({"region": pd.Series([None] * 3, dtype=dtype)})
    assert model.predict(missing).tolist() == [2, 2, 2]
