"""Score labelled rows, for `evaluate` and `report`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ppfdt._owners.committee import Model
from ppfdt.cli.reading.classes import LabelCodes, label_kind
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.report_check import scoring_check
from ppfdt.cli.reading.values import Request
from ppfdt.cli.scoring.models import in_parallel, learnt_features, predict
from ppfdt.cli.scoring.shift import ShiftCheck
from ppfdt.noise import Noise


def score_labelled(
    learner: Model,
    inputs: Inputs,
    label: str,
    add: Callable[[np.ndarray, np.ndarray], None],
    noise: Noise | None,
    jobs: int | None,
) -> tuple[list[Any], ShiftCheck]:
    """Pass each batch's class codes, with -1 for no label, and its probabilities to `add`.

    Give each code's label, and a check that has seen every row.
    """
    classes = learner.labels.classes.tolist()
    coder = LabelCodes(label, classes)
    shift_check = ShiftCheck(learner, noise)
    features = learnt_features(learner, inputs, label=label)
    request = Request(
        features | {label: label_kind(inputs, label, classes)},
        checks=[scoring_check(learner, noise, features, len(inputs.readers))],
        extra_width=len(classes),
    )
    predict_proba = partial(predict, learner, noise=noise, proba=True)
    with inputs.stream(request, "Evaluating") as batches:
        for batch, probabilities in in_parallel(predict_proba, batches, jobs):
            add(coder.encode(batch), probabilities)
            shift_check.add(batch)
    return coder.labels, shift_check
