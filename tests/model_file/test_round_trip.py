"""A saved or pickled model is the same model."""

import pickle

import numpy as np
import pytest

from ppfdt import load

from .cases import CASES, ROWS, behaviour, file_bytes, probe, stream, trained


@pytest.mark.parametrize("name", CASES)
def test_training_resumes_bit_for_bit(name, tmp_path):
    whole, (X, y) = trained(name), stream(name)
    model, start = trained(name, 1), 1
    for stop in (70, 700, 1301, 4099, 4700, 6001, ROWS):
        model.predict(probe())
        model.save(tmp_path / "step.ppfdt")
        model = load(tmp_path / "step.ppfdt") if stop % 2 else pickle.loads(pickle.dumps(model))
        model.partial_fit(X[start:stop], y[start:stop])
        start = stop
    np.testing.assert_equal(behaviour(model, probe()), behaviour(whole, probe()))
    assert model.memory_bytes_ == whole.memory_bytes_
    assert file_bytes(model, tmp_path) == file_bytes(whole, tmp_path)


@pytest.mark.parametrize("rows", [1, 100, ROWS])
@pytest.mark.parametrize("name", CASES)
def test_both_forms_behave_as_the_model_did(name, rows, tmp_path):
    model = trained(name, rows)
    for scoring_only in (False, True):
        data = file_bytes(model, tmp_path, scoring_only=scoring_only)
        loaded = load(tmp_path / "model.ppfdt")
        assert type(loaded) is type(model)
        np.testing.assert_equal(behaviour(loaded, probe()), behaviour(model, probe()))
        assert file_bytes(loaded, tmp_path) == data
