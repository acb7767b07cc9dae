"""Scoring a tile at a time, against asking each member about every row."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import NOISES, checkerboard, member_answers, perturb, predictor, with_gaps

from ppfdt import PPFDTForestClassifier

WEIGHTS = {
    "all": ((0.5, 0.3, 0.2), (0.2, 0, 0.8)),
    "mostly Gaussians": ((0.1, 0.8, 0.1), (0.1, 0.8, 0.1)),
    "trees unless values are missing": ((1, 0, 0), (0.5, 0, 0.5)),
    "no trees": ((0, 0.6, 0.4), (0, 0, 1)),
}


@cache
def fitted(law):
    X, y = checkerboard(3000)
    X = np.column_stack([X, (y + (X[:, 2] > 0)) % 4])
    noise = NOISES[law]([0.2, 0.4, 0, 0], categories={3: [0, 1, 2, 3]}, category_epsilon=2)
    W = perturb(noise, X)
    model = PPFDTForestClassifier(noise, 2, random_state=0).fit(W, y)
    return predictor(model), with_gaps(model._learner.schema.encode(W[:700]), 0.05)


@pytest.mark.parametrize("law", ["gaussian", "laplace"])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("noisy", [False, True])
def test_the_blend_is_a_power_of_the_weighted_mean(kernel, law, weights, noisy):
    scorer, rows = fitted(law)
    blend = scorer.blend._replace(
        weights=np.array([WEIGHTS[weights]] * 2, float),
        sharpness=np.array([1.3, 0.8]),
        class_factors=np.array([1, 2, 0.5]),
        doubt=np.array([0.1 * (weights == "all")]),
    )
    scorer = replace(scorer, blend=blend, priors=replace(scorer.priors, shares=(0.5, 0.4, 0.1)))
    is_incomplete = np.isnan(rows[:, :3]).any(axis=1)
    row_weights = blend.weights[0, is_incomplete.astype(int)]  # [row][member]
    answers = member_answers(scorer, rows, noisy)
    mean = sum(row_weights[:, [m]] * answer for m, answer in enumerate(answers))
    expected = (mean + blend.doubt * (blend.base_rate - mean)) ** blend.sharpness[int(noisy)]
    probabilities = scorer.probabilities(rows, noisy)
    np.testing.assert_allclose(
        probabilities, expected / expected.sum(axis=1, keepdims=True), atol=2e-4
    )

    classes = np.empty(len(rows), np.int32)
    scorer.classes(rows, noisy, classes)  # which stops asking once a row's class is certain
    np.testing.assert_array_equal(classes, probabilities.argmax(axis=1))
    for part in np.s_[:1], np.s_[5:22], np.s_[::-3]:
        np.testing.assert_array_equal(scorer.probabilities(rows[part], noisy), probabilities[part])


@pytest.mark.parametrize("noisy", [False, True])
def test_a_watched_array_is_scored_afresh_each_time(kernel, noisy):
    scorer, rows = fitted("gaussian")
    voter = scorer.voter(noisy)
    row = rows[:1].copy()
    probabilities = np.empty((1, 3))
    voter.watch(row)
    for values, expected in zip(rows[:60], scorer.probabilities(rows, noisy), strict=False):
        row[0] = values
        voter.probabilities(row, probabilities)
        np.testing.assert_array_equal(probabilities[0], expected)
