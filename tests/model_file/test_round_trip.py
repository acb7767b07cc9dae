"""A saved or pickled model is the same model."""

import copy
import pickle
import threading
from fractions import Fraction

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, Restorer, explain, load
from ppfdt._model_file import to_bytes
from ppfdt._output.container import Container

from .cases import CASES, EAGER, ROWS, behaviour, file_bytes, probe, stream, trained
from .tampering import parse

pytestmark = pytest.mark.usefixtures("brief_fits")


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


@pytest.mark.parametrize("rows", [100, 5500])
@pytest.mark.parametrize("name", CASES)
def test_both_forms_behave_as_the_model_did(name, rows, tmp_path):
    model = trained(name, rows)
    for scoring_only in (False, True):
        data = file_bytes(model, tmp_path, scoring_only=scoring_only)
        loaded = load(tmp_path / "model.ppfdt")
        assert type(loaded) is type(model)
        np.testing.assert_equal(behaviour(loaded, probe()), behaviour(model, probe()))
        assert file_bytes(loaded, tmp_path) == data


def test_the_cases_reach_drift_the_memory_cap_and_free_slots():
    assert trained("drift").drift_events_
    assert trained("restored_drift").drift_events_
    assert trained("sampled").drift_events_
    capped = trained("capped")._learner.engine.growers[0]
    assert capped.n_counting == capped.max_slots < (capped.tree.n_nodes + 1) // 2
    pruned = trained("drift", 5500)._learner.engine.growers[0]
    assert pruned.n_counting < pruned.n_slots


def test_wide_rows_in_several_blocks_resume(tmp_path):
    X = np.random.default_rng(0).normal(size=(1500, 110))
    y = X[:, 0] > X[:, 109]
    model = PPFDTClassifier(GaussianNoise(0.5), max_memory_mb=2, random_state=0)
    twin = copy.deepcopy(model.fit(X[:700], y[:700]))
    assert twin._learner.engine.source.priors.layout.blocks > 1
    for estimator in (model, twin):
        estimator.partial_fit(X[700:], y[700:])
    assert file_bytes(twin, tmp_path) == file_bytes(model, tmp_path)


@pytest.mark.parametrize("splitter", ["histogram", "bst"])
@pytest.mark.parametrize("noise", [None, GaussianNoise([0.1, 0, 0, 0, 0, 0])])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_extreme_values_are_not_mistaken_for_damage(noise, splitter):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 6)) * [1, 1e300, 1e-300, 0, np.nan, 1]
    X[::97, 5], X[3000:, 3] = 1.7e308 * random.choice([-1, 1], 42), 1e200
    y = (X[:, 0] > 0) + (X[:, 1] > 0) * 1 + (X[:, 2] > 0)
    model = PPFDTClassifier(noise, splitter=splitter, max_memory_mb=0.5, **EAGER).fit(X, y)
    np.testing.assert_equal(behaviour(copy.deepcopy(model), X[::9]), behaviour(model, X[::9]))


def test_a_very_deep_tree():
    X = np.arange(24_000.0)[:, None]
    model = PPFDTClassifier.paper(delta=0.5, tau=10, grace_period=4).fit(X, X[:, 0] // 2 % 2)
    assert model._learner.engine.growers[0].node_arrays()["history"]["depth"].max() > 5000
    np.testing.assert_equal(copy.deepcopy(model).apply(X[::47]), model.apply(X[::47]))


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["nein", "sí\udc80"]),
        np.array(["a", "b"], object),
        np.array([b"\xff", b"z"]),
        np.array([False, True]),
        np.array([3, 2**63], np.uint64),
        np.array([-1, 1], np.float32),
    ],
)
def test_tables_and_labels_keep_their_names_and_types(classes, tmp_path):
    table = pd.DataFrame({"âge": np.arange(60.0), 'to"wn': list("xyz") * 20})
    y, weights = classes[np.arange(60) % 3 // 2], {classes[0]: 2}
    model = PPFDTClassifier(class_weight=weights).fit(table[:2], y[1:3])
    model.save(str(tmp_path / "model"))
    loaded = load(str(tmp_path / "model")).partial_fit(table, y)
    assert loaded.feature_names_in_.tolist() == list(table)
    assert loaded.class_weight == weights
    expected = model.partial_fit(table, y).predict(table)
    np.testing.assert_array_equal(loaded.predict(table[table.columns[::-1]]), expected, strict=True)


@pytest.mark.parametrize("listed", [[3], (3,), {3}, np.array([3]), range(3, 4), np.arange(4) == 3])
def test_parameters_come_back_and_do_not_count_as_changed(listed, tmp_path):
    odd = {"categorical_features": listed, "tau": Fraction(1, 3), "delta": np.float32(0.1)}
    model = trained("restored", 50, **odd).set_params(perturbed=True, n_jobs=2)
    model.save(tmp_path / "model.ppfdt")
    for twin in (load(tmp_path / "model.ppfdt"), copy.deepcopy(model)):
        for name, value in model.get_params().items():
            assert np.array_equal(twin.get_params()[name], value)
        assert twin.partial_fit(*(part[50:60] for part in stream("restored"))).n_samples_seen_ == 60


def test_a_parameter_changed_in_mid_stream_is_still_refused(tmp_path):
    model = trained("plain", 50).set_params(tau=0.5)
    model.save(tmp_path / "model.ppfdt")
    with pytest.raises(ValueError, match=r"tau was 0\.3"):
        load(tmp_path / "model.ppfdt").partial_fit(*stream("plain"))
    with pytest.raises(ValueError, match=r"tau=nan is not valid"):
        model.set_params(tau=float("nan")).save(tmp_path / "model.ppfdt")


def test_a_generator_is_not_saved_and_is_not_needed(tmp_path):
    model = trained("restored", 50, random_state=np.random.default_rng(0))
    model.save(tmp_path / "model.ppfdt")
    loaded = load(tmp_path / "model.ppfdt")
    assert loaded.random_state is None
    for estimator in (model, loaded):
        estimator.partial_fit(*stream("restored"))
    assert file_bytes(loaded, tmp_path) == file_bytes(model, tmp_path)


@pytest.mark.parametrize("rows", [100, 3000])
@pytest.mark.parametrize("name", ["restored_drift", "restored_bst"])
def test_the_scoring_only_form_has_no_rows_counters_or_seed(name, rows, tmp_path):
    model = trained(name, rows, random_state=987654321)
    data = file_bytes(model, tmp_path, scoring_only=True)
    assert b"987654321" not in data
    dropped = ("held", "prior.", "grower", "engine")
    assert not [array for array in parse(data)[1] if any(word in array for word in dropped)]
    loaded = pickle.loads(pickle.dumps(load(tmp_path / "model.ppfdt")))
    with pytest.raises(ValueError, match="scoring only"):
        loaded.partial_fit(*stream(name))
    assert loaded.fit(*(part[:70] for part in stream(name))).n_samples_seen_ == 70


@pytest.mark.parametrize("name", ["paper", "categories", "capped", "forest_drift", "sampled"])
def test_the_scoring_only_form_gives_the_same_explanations(name, tmp_path):
    def explanations(model):
        path = explain.decision_path(model, probe()[0])
        return explain.to_text(model), explain.to_graphviz(model), str(path)

    model = trained(name, 5500)
    model.save(tmp_path / "model.ppfdt", scoring_only=True)
    assert explanations(load(tmp_path / "model.ppfdt")) == explanations(model)


@pytest.mark.parametrize("kind", [PPFDTClassifier, PPFDTForestClassifier, Restorer])
def test_unfitted_estimators_pickle(kind):
    estimator = kind(GaussianNoise(1.0), random_state="not checked yet")
    assert pickle.loads(pickle.dumps(estimator)).get_params() == estimator.get_params()


def test_joblib_and_copies_share_nothing_with_the_model(tmp_path):
    model = trained("plain", 2000)
    model.note = "a user's own attribute"
    before = to_bytes(model._learner)
    joblib.dump(model, tmp_path / "model.joblib")
    mapped = joblib.load(tmp_path / "model.joblib", mmap_mode="r")
    for twin in (mapped, copy.copy(model), copy.deepcopy(model)):
        assert (twin.note, to_bytes(twin._learner)) == (model.note, before)
        twin.partial_fit(*stream("plain"))
    assert to_bytes(model._learner) == before


def test_saving_while_another_thread_trains(tmp_path):
    (X, y), model, saved = stream("forest"), trained("forest", 100), {}

    def train():
        for start in range(100, 4000, 100):
            model.partial_fit(X[start : start + 100], y[start : start + 100])

    thread = threading.Thread(target=train)
    thread.start()
    while thread.is_alive():
        data = file_bytes(model, tmp_path)
        saved[load(tmp_path / "model.ppfdt").n_samples_seen_] = data
    assert saved
    again = trained("forest", 1)
    for rows, data in saved.items():
        batch = slice(again.n_samples_seen_, rows)
        assert file_bytes(again.partial_fit(X[batch], y[batch]), tmp_path) == data


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(container, file, *contents):
        file.write(b"half")
        raise OSError("No space left on device")

    trained("plain", 10).save(tmp_path / "model.ppfdt")
    old = {file: file.read_bytes() for file in tmp_path.iterdir()}
    monkeypatch.setattr(Container, "write", fail)
    with pytest.raises(OSError, match="No space"):
        trained("plain", 20).save(tmp_path / "model.ppfdt")
    with pytest.raises(NotFittedError):
        PPFDTClassifier().save(tmp_path / "model.ppfdt")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == old
