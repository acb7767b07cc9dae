"""Owners whose classes differ, and batches that are refused."""

import pickle
import re

import numpy as np
import pytest
from support import assert_same, perturb

from ppfdt import GaussianNoise, LaplaceNoise, PPFDTClassifier, SampledDPNoise, merge

pytestmark = pytest.mark.usefixtures("brief_fits")

NOISES = [GaussianNoise(0.3), GaussianNoise(0.8), LaplaceNoise(1.5)]
SAMPLED = SampledDPNoise(4, (-3, 8))


def rows_of(classes, n=1500, seed=0):
    random = np.random.default_rng(seed)
    y = random.choice(classes, n)
    return 5 * np.eye(4)[y % 4] + random.normal(size=(n, 4)), y


def learnt_from(lists, declared=None, **options):
    model = PPFDTClassifier(random_state=0, **options)
    for noise, classes in zip(NOISES, lists, strict=False):
        X, y = rows_of(classes)
        model.partial_fit(perturb(noise, X), y, declared, noise=noise)
    return model


@pytest.mark.parametrize("declared", [None, range(4)])
@pytest.mark.parametrize("lists", [[[0], [1]], [[0, 1], [2, 3]], [[0, 1], [1, 2], [3]]])
def test_classes_that_nothing_links_are_refused_until_some_rows_do(lists, declared):
    model = learnt_from(lists, declared)
    X, y = rows_of(np.unique(np.concatenate(lists)))
    model = pickle.loads(pickle.dumps(model))  # nothing is lost meanwhile
    with pytest.raises(ValueError, match=r"classes \[.*\] and \[.*\] were learnt apart"):
        model.predict(X)
    assert model.partial_fit(X, y).score(X, y) > 0.95


def test_classes_that_no_one_owner_has_compared_are_told_apart():
    X, y = rows_of(range(4), seed=1)
    assert learnt_from([[0, 1], [1, 2], [2, 3]]).score(X, y) > 0.9


def test_merge_refuses_classes_that_are_shared_only_in_name():
    models = [PPFDTClassifier().partial_fit(*rows_of([k]), classes=[0, 1]) for k in (0, 1)]
    with pytest.raises(ValueError, match="learnt apart"):
        merge(models)


@pytest.mark.parametrize("respelt", [["0.0", "1.0"], ["0", "1"], [0.0, 1.0]])
def test_merge_matches_whole_numbers_however_they_are_spelt(respelt):
    X, y = rows_of([0, 1])
    merged = merge(PPFDTClassifier().fit(X, labels) for labels in (np.array(respelt)[y], y))
    assert pickle.loads(pickle.dumps(merged)).classes_.tolist() == [0, 1]
    assert merged.score(X, y) > 0.99


@pytest.mark.filterwarnings("ignore:This noise is unlike")
def test_a_refused_batch_changes_nothing():
    models = [learnt_from([[0, 1]], max_memory_mb=1) for _ in range(2)]
    X, y = rows_of([0, 1])
    with pytest.raises(ValueError, match="max_memory_mb=1 is too small"):
        models[0].partial_fit(perturb(NOISES[2], X), y, np.arange(5000), noise=NOISES[2])
    for model in models:
        model.partial_fit(perturb(SAMPLED, X), y, noise=SAMPLED)
        model.partial_fit(perturb(NOISES[2], X), y, noise=NOISES[2])
    assert_same(*models, X)


def test_the_cap_that_a_refusal_names_is_enough():
    def learn(cap):
        X, y = rows_of(range(60))
        model = learnt_from([[0, 1]] * 3, max_memory_mb=cap)
        model.partial_fit(perturb(NOISES[1], X), y, noise=NOISES[1])

    with pytest.raises(ValueError, match="max_memory_mb=1 is too small") as refusal:
        learn(1)
    learn(float(re.search(r"at least ([\d.]+) MB", str(refusal.value))[1]))


def test_private_labels_with_other_classes_blame_the_lists():
    first, second = (
        GaussianNoise(0.3, label_epsilon=2, classes=listed) for listed in ([0, 1], [0, 1, 2])
    )
    X, y = rows_of([0, 1], 200)
    model = PPFDTClassifier(first).partial_fit(perturb(first, X), y)
    with pytest.raises(ValueError, match=r"lists the classes \[0, 1, 2\].*one list"):
        model.partial_fit(perturb(second, X), y, noise=second)
