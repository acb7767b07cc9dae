"""``ppfdt tradeoff``: accuracy against exposure, to choose a level of noise by."""

from itertools import product
from typing import Annotated

from typer import Option

import ppfdt
from ppfdt.cli import _terminal
from ppfdt.cli._options import InputPaths, Label, ReadOptions, Seed
from ppfdt.cli.commands._reports import ReportOptions
from ppfdt.cli.reading.classes import split_labels
from ppfdt.cli.reading.inputs import open_inputs
from ppfdt.cli.reading.kinds import Kind, categorical_names
from ppfdt.cli.reading.sample import sample_table
from ppfdt.cli.releasing.design import Design, Mechanism, NoiseOptions

_USUAL_SNRS = [16.0, 4.0, 1.0, 0.25]
_MAX_VALUES = 2**24


def tradeoff(
    paths: InputPaths,
    *,
    label: Label,
    snr: Annotated[
        list[float] | None, Option(help="A level of additive noise.  [default: 16, 4, 1, 0.25]")
    ] = None,
    epsilon: Annotated[list[float] | None, Option(help="A level of differential privacy.")] = None,
    repeats: Annotated[int, Option(min=1, metavar="N", help="The trials at each level.")] = 3,
    seed: Seed = 0,
    report: ReportOptions,
    options: NoiseOptions,
    reading: ReadOptions,
) -> None:
    """Compare levels of noise by accuracy and exposure.

    Each level is simulated on these original rows. Repeat --snr, --epsilon or --mechanism for each
    one to try.
    """
    from ppfdt import evaluation

    epsilons = epsilon or []
    snrs = snr or ([] if epsilons else _USUAL_SNRS)
    options.check(snrs, epsilons)
    with open_inputs(paths, reading, label) as inputs:
        design = Design(inputs, label, options)
        kinds = design.kinds | {label: Kind.TEXT}
        noises = {f"SNR {level:g}": design.additive(level) for level in snrs}
        table, _ = sample_table(inputs, kinds, _MAX_VALUES, seed, finite=True)
    X, y, _ = split_labels(table, label)
    for mechanism, level in product(options.mechanisms, epsilons):
        noise = design.private(level, mechanism, sorted(set(y.tolist())))
        name = f"epsilon {noise._row_epsilon:g}"
        if mechanism is Mechanism.COUNTS or len(options.mechanisms) > 1:
            name += f", {mechanism}"
        noises[name] = noise
    model = ppfdt.PPFDTClassifier(categorical_features=categorical_names(design.kinds))
    with _terminal.waiting("Trying each level"):
        result = evaluation.tradeoff(X, y, noises, model=model, repeats=repeats, random_state=seed)
    report.show(result)
