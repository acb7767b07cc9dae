"""``ppfdt prequential``: test on each row, then learn it."""

from typing import Annotated

from typer import Option

from ppfdt.cli._options import InputPaths, Label, ReadOptions
from ppfdt.cli.commands._reports import ReportOptions
from ppfdt.cli.formats.sidecar import noise_beside
from ppfdt.cli.reading.classes import survey_labels
from ppfdt.cli.reading.inputs import open_inputs
from ppfdt.cli.reading.kinds import kind_of_values
from ppfdt.cli.reading.noise_file import columns_of_noise, require_noise
from ppfdt.cli.reading.report_check import ReportCheck
from ppfdt.cli.reading.values import Request
from ppfdt.cli.training.options import ModelOptions, new_features, split_batches


def prequential(
    paths: InputPaths,
    *,
    label: Label,
    step: Annotated[
        int, Option(min=1, metavar="N", help="The rows that are tested before they are learnt.")
    ] = 100,
    report: ReportOptions,
    options: ModelOptions,
    reading: ReadOptions,
) -> None:
    """Test, then train, along a stream: the learning curve.

    The rows are tested as they are, noise included. No model is saved.
    """
    from ppfdt.evaluation import Prequential

    noise = options.noise() or next(filter(None, map(noise_beside, paths)), None)
    with open_inputs(paths, reading, label, *columns_of_noise(noise), noisy=bool(noise)) as inputs:
        require_noise(inputs, noise)
        features = new_features(inputs, [label], [noise] if noise else [])
        classes = survey_labels(inputs, label, options.declared_classes(noise)).classes
        model = options.create(noise, classes)
        evaluation = Prequential(model, classes=classes, step=step)
        kinds = features | {label: kind_of_values(classes)}
        checks = [ReportCheck([noise] * len(paths), features)]
        with inputs.stream(Request(kinds, checks=checks), "Learning") as batches:
            for X, y in split_batches(batches, label, classes):
                evaluation.update(X, y)
    report.show(evaluation)
