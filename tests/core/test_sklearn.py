"""The estimators behave as scikit-learn expects."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, Restorer

from .support import unseen, waveform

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
    (noise, _, W, y), test = waveform(3000), unseen()
    pipeline = make_pipeline(FunctionTransformer(), PPFDTClassifier(noise, perturbed=True))
    search = GridSearchCV(pipeline, {"ppfdtclassifier__max_depth": [0, 2]}, cv=2).fit(W, y)
    assert search.best_score_ == pytest.approx(search.score(test.W, test.y), abs=0.04)
    assert np.mean(search.best_estimator_.predict(test.X, perturbed=False) == test.y) > 0.78


def test_it_works_inside_other_estimators():
    noise, _, W, y = waveform(3000)
    model = CalibratedClassifierCV(PPFDTClassifier(noise, method="threshold", perturbed=True), cv=2)
    probabilities = cross_val_predict(model, W, y == 0, cv=2, method="predict_proba")
    assert roc_auc_score(y == 0, probabilities[:, 1]) > 0.8
