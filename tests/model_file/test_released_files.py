"""Files of every released version open, and predict what they did when they were written."""

import json
import pickle

import numpy as np
import pytest

from ppfdt import PPFDTClassifier, PPFDTForestClassifier, _simd, active_kernel, load
from ppfdt._mixture.layout import block_shape
from ppfdt._model_file import counters, parameters, tree
from ppfdt._model_file.container import VERSION

from .cases import behaviour, file_bytes, stream, trained
from .make_fixtures import FIXTURES, MODELS

FILES = [f"v{version}/{name}" for version in range(1, VERSION + 1) for name in MODELS]


@pytest.fixture(params=_simd.available())
def kernel(request):
    before = active_kernel()
    _simd.use(request.param)
    yield
    _simd.use(before)


@pytest.mark.parametrize("name", FILES)
def test_a_released_file_predicts_as_it_did(name, kernel):
    model = load(FIXTURES / f"{name}.ppfdt")
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    found = behaviour(model, np.array(expected.pop("rows")))
    if model._learner.n_held:  # such a file holds rows, from which each release learns afresh
        assert model.n_samples_seen_ == expected["sizes"][0]
        assert np.mean(found["labels"] == expected["labels"]) >= 0.75
        return
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, rtol=0, atol=1e-4, err_msg=key)


@pytest.mark.parametrize("name", [name for name in FILES if not name.endswith("scoring")])
def test_a_released_file_goes_on_learning(name, kernel):
    model = load(FIXTURES / f"{name}.ppfdt")
    (X, y), seen = stream(MODELS[name.split("/")[1]][0]), model.n_samples_seen_
    model.partial_fit(X[seen:-300], y[seen:-300])
    assert model.n_samples_seen_ == len(y) - 300
    assert model.score(X[-300:], y[-300:], perturbed=True) > 0.6  # the majority gets 0.4


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_released_pickle_is_the_model_in_the_file(version, tmp_path):
    pickled = pickle.loads((FIXTURES / f"v{version}/warm_up.pickle").read_bytes())
    saved = load(FIXTURES / f"v{version}/warm_up.ppfdt")
    assert file_bytes(pickled, tmp_path) == file_bytes(saved, tmp_path)


def test_the_mixture_keeps_the_blocks_of_version_1():
    shapes = [
        block_shape(*pair) for pair in [(0, 104), (21, 104), (104, 104), (105, 104), (50, 16)]
    ]
    assert shapes == [(1, 8), (1, 24), (1, 104), (4, 32), (4, 16)]


@pytest.mark.parametrize(
    ("kind", "estimator"), [("tree", PPFDTClassifier), ("forest", PPFDTForestClassifier)]
)
def test_every_parameter_is_in_the_format(kind, estimator):
    assert {*parameters.FIXED[kind], *parameters.FREE} == estimator().get_params().keys()


def test_every_array_of_a_tree_is_in_the_format():
    own = trained("drift", 2000)._learner.engine.members[0].tree
    views = [field.view(tree.Parts(own)) for field in tree.NODE_FIELDS + tree.STREAM_FIELDS]
    views += [field.view(counters.histogram_parts(own)) for field in counters.HISTOGRAM_FIELDS]
    unsaved = {
        part or name
        for name, array in (own.node_arrays() | own.slot_arrays() | own.stream_arrays()).items()
        for part in array.dtype.names or [None]
        if not any(np.shares_memory(array[part] if part else array, view) for view in views)
    }
    assert unsaved <= {"categorical", "owners", "unused"}  # derived on loading, or padding
