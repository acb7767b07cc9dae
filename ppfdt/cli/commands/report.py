"""``ppfdt report``: tell privately how a model does on rows that stay with their owner."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ppfdt._model_file import read_file
from ppfdt._output.atomic import atomic_write
from ppfdt.cli import _terminal
from ppfdt.cli._options import Force, InputPaths, Jobs, Label, ModelPath, ReadOptions
from ppfdt.cli._outputs import check_destination
from ppfdt.cli.reading.inputs import open_inputs
from ppfdt.cli.reading.noise_file import require_originals
from ppfdt.cli.releasing.ledger import refuse_repeated_files
from ppfdt.cli.releasing.release import warn_of_seed
from ppfdt.cli.scoring.labelled import score_labelled
from ppfdt.cli.scoring.threshold import Positive, read_rule
from ppfdt.evaluation._report import Reporter


def report(
    model_path: ModelPath,
    paths: InputPaths,
    *,
    label: Label,
    epsilon: Annotated[float, Option(metavar="E", help="What the report spends of each row.")],
    output: Annotated[Path, Option("--output", "-o", metavar="REPORT", help="A JSON file.")],
    positive: Positive = None,
    thresholds: Annotated[
        str | None,
        Option(metavar="A,B,...", help="Public thresholds.  [default: 17, from 0.001 to 0.99]"),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="For simulation, and never for a release.")
    ] = None,
    force: Force = False,
    jobs: Jobs = None,
    reading: ReadOptions,
) -> None:
    """Tell the analyst, privately, how a model does on your rows.

    Give original rows that the model has not learnt. The report holds their number, and counts of
    their labels and scores, with noise for differential privacy.
    """
    risk = "Each report that is sent spends its epsilon again."
    check_destination(output, [*paths, str(model_path)], overwrite=force, risk=risk)
    learner = read_file(model_path).learner
    read_rule(learner.labels.classes.tolist(), positive)  # its error names the option
    reporter = Reporter(learner, epsilon, positive, _parse_thresholds(thresholds), seed)
    with open_inputs(paths, reading, label, learnt=learner.schema) as inputs:
        require_originals(inputs, "A report is made from the original rows.")
        refuse_repeated_files(inputs)
        _, shift_check = score_labelled(learner, inputs, label, reporter.add, None, jobs)
        shift_check.warn()
    made = reporter.finish()
    with atomic_write(output, overwrite=force) as file:
        file.write(made.to_json().encode())
    _terminal.say(f"Wrote {output}. It shows the number of rows, {made.n_rows:,}, in the clear.")
    if seed is None:
        _terminal.say(f"It spends epsilon {epsilon:g} of each, on top of any other release of it.")
    else:
        warn_of_seed()


def _parse_thresholds(setting: str | None) -> list[float] | None:
    try:
        return None if setting is None else list(map(float, setting.split(",")))
    except ValueError:
        raise ValueError(f"--thresholds takes numbers such as 0.1,0.25, got {setting!r}.") from None
