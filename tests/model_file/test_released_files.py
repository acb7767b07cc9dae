"""Files of every released version open, and predict what they did when they were written."""

import copy
import json
import pickle
from itertools import product

import numpy as np
import pytest

from ppfdt import NoisyCounts, PPFDTClassifier, PPFDTForestClassifier, explain, load
from ppfdt._learning import tuning
from ppfdt._model_file import counters, grower, parameters, tree
from ppfdt._priors.gaussian import estimate, shrink
from ppfdt._priors.histogram import tuning as histogram_tuning

from .cases import CASES, behaviour, file_bytes, original_rows, probe, stream, trained
from .make_fixtures import (
    BUILT_SINCE_2,
    BUILT_SINCE_3,
    COUNT_NOISE,
    FIXTURES,
    MODELS,
    PICKLES,
    PLAIN_PICKLES,
    PLAIN_SINCE_2,
    RIVER_ROWS,
    SINCE_2,
    noisy_counts,
    river_behaviour,
    river_stream,
    untidy_rows,
)
from .tampering import assemble, parse

RELEASED = ["v1", "v2", "v3"]
FILES = [f"{version}/{name}.ppfdt" for version in RELEASED for name in MODELS]
FILES += [f"{version}/{name}.pickle" for version in RELEASED for name in PICKLES]
FILES += [f"{version}/{name}.ppfdt" for version in RELEASED[1:] for name in SINCE_2]
BUILT = [f"{version}/{build.__name__}.ppfdt" for version in RELEASED[1:] for build in BUILT_SINCE_2]
BUILT += [
    f"{version}/{build.__name__}.ppfdt" for version in RELEASED[2:] for build in BUILT_SINCE_3
]


def opened(name):
    path = FIXTURES / name
    return load(path) if path.suffix == ".ppfdt" else pickle.loads(path.read_bytes())


def expectations(name):
    return json.loads((FIXTURES / name).with_suffix(".json").read_text())


@pytest.mark.parametrize("name", FILES + BUILT)
def test_a_released_file_predicts_as_it_did(name, kernel):
    model, expected = opened(name), expectations(name)
    actual = behaviour(model, np.array(expected.pop("rows")), "counted" not in name)
    if name.startswith("v1") and model._learner.n_held:  # it holds only rows, which are learnt anew
        assert model.n_samples_seen_ == expected["sizes"][0]
        assert np.mean(actual["labels"] == expected["labels"]) >= 0.75
        return
    for key, values in expected.items():
        np.testing.assert_allclose(actual[key], values, rtol=0, atol=1e-5, err_msg=key)


@pytest.mark.parametrize("name", [name for name in FILES if "scoring" not in name])
def test_a_released_file_goes_on_learning(name, kernel):
    model, (X, y) = opened(name), stream((MODELS | SINCE_2 | PICKLES)[(FIXTURES / name).stem][0])
    seen = model.n_samples_seen_
    rest = slice(seen if seen < len(y) else 0, -300)
    model.partial_fit(X[rest], y[rest])
    assert model.n_samples_seen_ == seen + len(y[rest])
    noisy = "sampled" not in name
    if not noisy:  # its rows tell too little to judge by, so take the originals after the drift
        X, y = original_rows(300, 1)
        y = 2 - y
    assert model.score(X[-300:], y[-300:], perturbed=noisy) > 0.6  # the majority gets 0.4


@pytest.mark.parametrize("version", RELEASED)
def test_a_released_pickle_is_the_model_in_the_file(version, tmp_path):
    pickled, saved = (opened(f"{version}/warm_up.{suffix}") for suffix in ("pickle", "ppfdt"))
    assert file_bytes(pickled, tmp_path) == file_bytes(saved, tmp_path)


def test_the_files_of_version_1_hold_a_vote_and_one_that_has_ended():
    assert explain.summary(opened("v1/restored.ppfdt")).mixture_votes
    assert not explain.summary(opened("v1/vote_ended.ppfdt")).mixture_votes


def test_the_files_of_version_2_hold_its_new_parts():
    def arrays(name):
        return parse((FIXTURES / f"v2/{name}.ppfdt").read_bytes())[1]

    wanted = {
        "histograms": ["histograms.shares", "prior.cell_counts", "evidence.weights"],
        "sampled": ["sampled.shares", "tally.keys"],
        "private_labels": ["flips.offsets"],
        "untidy": ["tree0.square_weights", "tree0.effects", "growth.late5"],
        "owners": ["member1", "mixing.slopes"],
    }
    for name, parts in wanted.items():
        assert {*parts} <= arrays(name).keys()


@pytest.mark.parametrize("version", RELEASED[1:])
def test_released_models_of_untidy_streams_and_of_owners_go_on_learning(version):
    model, (X, y) = opened(f"{version}/untidy.ppfdt"), untidy_rows(3000, 2)
    assert model.partial_fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.85
    model, (X, y) = opened(f"{version}/owners.ppfdt"), stream("restored")
    model.partial_fit(X[:2000], y[:2000], noise=CASES["restored"].noise)
    assert model.n_samples_seen_ == 8000
    assert model.score(X[2000:], y[2000:]) > 0.6


@pytest.mark.parametrize(
    ("version", "name"),
    [*product(RELEASED, PLAIN_PICKLES), *product(RELEASED[1:], PLAIN_SINCE_2)],
)
def test_a_released_noise_or_restorer_unpickles(version, name):
    actual, expected = opened(f"{version}/{name}.pickle"), (PLAIN_PICKLES | PLAIN_SINCE_2)[name]
    assert type(actual) is type(expected)
    if name == "restorer":
        actual, expected = (
            sampler.fit_resample(*stream("restored"))[0] for sampler in (actual, expected)
        )
    elif name in PLAIN_SINCE_2:  # as when it was pickled, the noise must have met its table
        stream({"sampled_dp": "sampled", "label_noise": "private_labels"}[name])
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("version", RELEASED)
def test_a_released_river_classifier_predicts_as_it_did_and_goes_on_learning(version):
    model, (rows, labels) = opened(f"{version}/river.pickle"), river_stream()
    actual = river_behaviour(model)
    for key, values in expectations(f"{version}/river").items():
        np.testing.assert_allclose(actual[key], values, rtol=0, atol=1e-5, err_msg=key)
    for x, y in zip(rows[RIVER_ROWS:-300], labels[RIVER_ROWS:], strict=False):
        model.learn_one(x, y)
    model.learn_one(rows[0], "a late class")
    assert np.mean(np.equal([model.predict_one(x, True) for x in rows[-300:]], labels[-300:])) > 0.6


@pytest.mark.parametrize("version", RELEASED)
def test_a_released_prequential_run_goes_on(version):
    run, (X, y) = opened(f"{version}/prequential.pickle"), stream("drift")
    assert 4500 < run.drift_events[0].position < 7000
    assert run.update(X[7000:], y[7000:]).n_rows == len(y)


@pytest.mark.parametrize("name", ["v1/restored.ppfdt", "v1/restored_drift.ppfdt", 100, 3000])
def test_a_later_tuning_changes_no_saved_prediction(name, monkeypatch, tmp_path):
    old = isinstance(name, str)
    model, rows = opened(name) if old else trained("histograms", name), probe()
    data = (FIXTURES / name).read_bytes() if old else file_bytes(model, tmp_path)
    expected = behaviour(model, rows)
    for module, constant, value in [
        (estimate, "DRAW_RIDGE", 9), (estimate, "VOTE_RIDGE", 9), (estimate, "CATEGORY_PULL", 500),
        (shrink, "SIGNIFICANT_Z", 30), (tuning, "MEMBER_PENALTY", 90), (tuning, "FIRST_ROWS", 900),
        (histogram_tuning, "SMOOTHING", 0.5), (histogram_tuning, "EVEN_SHARE", 0.9),
    ]:  # fmt: skip
        monkeypatch.setattr(module, constant, value)
    (tmp_path / "saved").write_bytes(data)
    np.testing.assert_equal(behaviour(load(tmp_path / "saved"), rows), expected)
    if not old:  # the tuning does reach a new model
        retrained = trained("histograms", name)
        assert (retrained.predict_proba(rows) != model.predict_proba(rows)).any()


def test_a_parameter_that_a_file_or_pickle_lacks_keeps_the_old_behaviour(tmp_path):
    model = trained("plain", 2000)
    header, arrays = parse(file_bytes(model, tmp_path))
    del header["parameters"]["adapt_to_drift"], header["trained_with"]["adapt_to_drift"]
    (tmp_path / "older").write_bytes(assemble(header, arrays))
    older = trained("plain", 2000)
    del older.adapt_to_drift
    older = copy.copy(older)  # by way of its state
    for loaded in (load(tmp_path / "older"), older):
        assert loaded.get_params() == model.get_params()
        assert loaded.partial_fit(*stream("plain")).drift_events_ == []


@pytest.mark.parametrize(
    ("kind", "estimator"), [("tree", PPFDTClassifier), ("forest", PPFDTForestClassifier)]
)
def test_every_parameter_is_in_the_format(kind, estimator):
    assert {*parameters.FIXED[kind], *parameters.FREE} == estimator().get_params().keys()


def test_every_array_of_a_tree_is_in_the_format():
    live = trained("drift", 2000)._learner.engine.growers[0]
    views = [field.view(live.tree.arrays()) for field in tree.NODE_FIELDS]
    views += [field.view(grower.parts(live)) for field in grower.NODE_FIELDS + grower.STREAM_FIELDS]
    views += [field.view(counters.histogram_parts(live)) for field in counters.HISTOGRAM_FIELDS]
    unsaved = {
        part or name
        for name, array in (live.node_arrays() | live.slot_arrays() | live.stream_arrays()).items()
        for part in array.dtype.names or [None]
        if not any(np.shares_memory(array[part] if part else array, view) for view in views)
    }
    assert unsaved <= {"categorical", "owners", "unused"}  # derived on loading, or padding


@pytest.mark.parametrize("version", RELEASED[2:])
def test_released_counts_are_the_same_release_and_can_be_joined_by_later_ones(version):
    saved = NoisyCounts.load(FIXTURES / version / "owner.counts")
    rows = original_rows(2000, 5)
    for counts in (saved, opened(f"{version}/counts.pickle")):
        assert counts.noise.epsilon == COUNT_NOISE.epsilon
        assert PPFDTClassifier().fit(counts).score(*rows) > 0.6  # the majority gets 0.4
    model = opened(f"{version}/counted.ppfdt")
    with pytest.raises(ValueError, match=r"already|twice"):
        model.partial_fit(saved)
    assert model.partial_fit(noisy_counts(1)).n_samples_seen_ == pytest.approx(12_000, abs=200)
