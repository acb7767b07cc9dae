"""Threads and processes that share a model."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from sklearn.base import clone
from support import EAGER, assert_same, unseen, waveform

from ppfdt import PPFDTClassifier, PPFDTForestClassifier

pytestmark = pytest.mark.usefixtures("brief_fits")

NOISE, _, W, Y = waveform(40_000)
PROBES = unseen().X[:300]
MODELS = {
    "default": PPFDTClassifier(NOISE, max_memory_mb=4, random_state=0),
    "growing fast": PPFDTClassifier(NOISE, method="threshold", grace_period=50, **EAGER),
    "forest": PPFDTForestClassifier(None, 3, adapt_to_drift=True, n_jobs=2, random_state=0),
}


@pytest.mark.parametrize("name", MODELS)
def test_scorers_beside_a_trainer_see_only_whole_models(name):
    y = (Y + (np.arange(len(Y)) > 20_000)) % 3
    batches = [
        (W[start : start + 2000], y[start : start + 2000], [0, 1, 2])
        for start in range(0, len(y), 2000)
    ]
    twin = clone(MODELS[name])
    model = clone(MODELS[name]).partial_fit(*batches[0])
    whole = {twin.partial_fit(*batch).predict_proba(PROBES).tobytes() for batch in batches}

    def score():
        seen = {model.predict_proba(PROBES).tobytes()}
        while not training.done():
            seen.add(model.predict_proba(PROBES).tobytes())
        return seen

    with ThreadPoolExecutor(4) as pool:
        training = pool.submit(lambda: [model.partial_fit(*batch) for batch in batches[1:]])
        scorers = [pool.submit(score) for _ in range(3)]
    training.result()
    assert set().union(*(scorer.result() for scorer in scorers)) <= whole
    assert_same(model, twin, PROBES)


@pytest.mark.parametrize("name", MODELS)
def test_concurrent_calls_of_partial_fit_run_one_after_the_other(name):
    model = clone(MODELS[name])
    together = Barrier(2)

    def learn(_):
        for start in (0, 6000):  # the first calls race to start the model, the second do not
            together.wait(60)
            model.partial_fit(W[start : start + 6000], Y[start : start + 6000], classes=[0, 1, 2])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(learn, range(2)))
    order = np.r_[:6000, :6000, 6000:12_000, 6000:12_000]
    assert_same(model, clone(model).fit(W[order], Y[order]), PROBES)


@pytest.mark.parametrize("perturbed", [False, True])
def test_scoring_on_threads_gives_the_same_answers(perturbed):
    model = clone(MODELS["default"]).fit(W[:3000], Y[:3000])
    rows = np.tile(W, (5, 1))
    alone = model.predict_proba(W, perturbed=perturbed)
    model.set_params(n_jobs=-1 if perturbed else 3)
    np.testing.assert_array_equal(
        model.predict_proba(rows, perturbed=perturbed), np.tile(alone, (5, 1))
    )


inherited = PPFDTClassifier(NOISE, method="threshold", n_jobs=2)


def work_in_a_child(_):
    return inherited.partial_fit(W[:100], Y[:100]).score(np.tile(W, (5, 1)), np.tile(Y, 5))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_pool_after_threads_does_not_hang():
    inherited.fit(W, Y).predict(np.tile(W, (5, 1)))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert min(pool.map_async(work_in_a_child, range(2)).get(timeout=120)) > 0.7
