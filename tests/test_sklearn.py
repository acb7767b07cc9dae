"""The estimators behave as scikit-learn expects."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import nodes, unseen, waveform

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, Restorer, load

pytestmark = pytest.mark.usefixtures("brief_fits")

SMALL = GaussianNoise(0.01)
UNLIKE_REPEATS = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")],
    "A stream learner depends on the order and number of rows, so a weight is not a repeat.",
)


@pytest.mark.filterwarnings(
    "ignore:The variance of", "always::sklearn.exceptions.DataConversionWarning"
)
@parametrize_with_checks(
    [
        PPFDTClassifier(),
        PPFDTClassifier(SMALL),
        PPFDTForestClassifier(n_estimators=3),
        PPFDTForestClassifier(SMALL, n_estimators=3),
    ],
    expected_failed_checks=lambda estimator: UNLIKE_REPEATS,
)
def test_estimator_checks(estimator, check):
    assert not get_tags(estimator).classifier_tags.poor_score
    check(estimator)


@pytest.mark.parametrize("make", [PPFDTClassifier, PPFDTClassifier.paper, PPFDTForestClassifier])
def test_a_clone_has_the_parameters_and_not_the_model(make):
    noise, _, W, y = waveform(3000)
    model = make(noise, class_weight={0: 2}, max_depth=2).fit(W[:100], y[:100])
    assert clone(model).get_params() == model.get_params()
    assert not hasattr(clone(model), "classes_")
    assert "GaussianNoise" in repr(model)
    assert "max_depth" in model._repr_html_()


def test_a_restorer_can_be_cloned():
    assert clone(Restorer(SMALL, random_state=1)).get_params()["noise"] == SMALL


def test_a_grid_search_on_noisy_rows_estimates_the_accuracy_on_noisy_rows():
    noise, _, W, y = waveform(3000)
    test = unseen()
    pipeline = make_pipeline(FunctionTransformer(), PPFDTClassifier(noise, perturbed=True))
    search = GridSearchCV(pipeline, {"ppfdtclassifier__max_depth": [0, 2]}, cv=2).fit(W, y)
    assert search.best_score_ == pytest.approx(search.score(test.W, test.y), abs=0.04)
    assert np.mean(search.best_estimator_.predict(test.X, perturbed=False) == test.y) > 0.78


def test_it_works_inside_other_estimators():
    noise, _, W, y = waveform(3000)
    model = CalibratedClassifierCV(PPFDTClassifier(noise, method="threshold", perturbed=True), cv=2)
    probabilities = cross_val_predict(model, W, y == 0, cv=2, method="predict_proba")
    assert roc_auc_score(y == 0, probabilities[:, 1]) > 0.8


def test_a_subclass_may_have_its_own_signature(tmp_path):
    class Mine(PPFDTForestClassifier):
        def __init__(self, trees=2, extra=1):
            super().__init__(n_estimators=trees)
            self.trees = trees
            self.extra = extra

    _, X, _, y = waveform(500)
    model = clone(Mine(3)).fit(X, y).partial_fit(X, y)
    model.save(tmp_path / "model.ppfdt")
    assert load(tmp_path / "model.ppfdt").apply(X).shape == (500, 3)


def test_an_array_after_a_frame_is_warned_of():
    _, X, _, y = waveform(500)
    model = PPFDTClassifier().fit(pd.DataFrame(X).add_prefix("x"), y)
    for action in (model.predict, model.predict_proba, lambda X: model.partial_fit(X, y)):
        with pytest.warns(UserWarning, match="X does not have valid feature names") as caught:
            action(X)
        assert caught[0].filename == __file__


def test_tags_and_log_probabilities():
    _, X, _, y = waveform(500)
    model = PPFDTClassifier().fit(X, y)
    tags = get_tags(Restorer(None))
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    assert get_tags(model).input_tags.dict
    assert tags.input_tags.allow_nan
    assert tags.target_tags.required


def test_a_whole_max_features_counts_features():
    X = np.random.default_rng(0).normal(size=(600, 4))

    def roots_on_the_best(max_features):
        options = {"max_depth": 1, "tau": 0.01, "leaf_prediction": "majority", "random_state": 0}
        forest = PPFDTForestClassifier(None, 60, max_features=max_features, **options)
        forest.fit(X, X @ [6, 2, 2, 2] > 0)
        roots = [nodes(forest, tree)["nodes"][0] for tree in range(60)]
        return np.mean([root["left"] and root["feature"] == 0 for root in roots])

    assert roots_on_the_best(1) == roots_on_the_best(0.25) < 0.6
    assert roots_on_the_best(1.0) == roots_on_the_best(4) == roots_on_the_best(9) == 1
