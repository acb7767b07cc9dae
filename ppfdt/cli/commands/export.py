"""``ppfdt export``: write a model in a form that only scores."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ppfdt._model_file import read_file
from ppfdt.cli import _terminal
from ppfdt.cli._options import Force, ModelPath
from ppfdt.cli._outputs import check_destination, check_state, ending_among, write_file, write_model
from ppfdt.cli.scoring.threshold import Positive, Threshold, read_rule, refuse_lone_positive


def export(
    model_path: ModelPath,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .onnx or .ppfdt file.")
    ],
    threshold: Threshold = None,
    positive: Positive = None,
    force: Force = False,
) -> None:
    """Write a copy of a model that only scores.

    A .onnx file scores original rows without Python. A .ppfdt file has no state beside it.
    With --threshold, the copy predicts by that threshold wherever it is used.
    """
    ending = ending_among(output, [".onnx", ".ppfdt"])
    check_destination(output, [str(model_path)], overwrite=force)
    refuse_lone_positive(positive, threshold)
    saved = read_file(model_path)
    if threshold is not None:
        classes = saved.learner.labels.classes.tolist()
        rule = read_rule(classes, positive, threshold, saved.parameters["decision_threshold"])
        saved.parameters["decision_threshold"] = rule.setting(classes)
    if ending == ".ppfdt":
        check_state(output, [str(model_path)], overwrite=force)
        write_model(output, saved, scoring_only=True, overwrite=force)
        _terminal.say(f"Wrote {output}.")
        return
    from ppfdt._load import estimator_of  # it imports scikit-learn
    from ppfdt.integrations.onnx import to_onnx

    write_file(output, to_onnx(estimator_of(saved)).SerializeToString(), overwrite=force)
