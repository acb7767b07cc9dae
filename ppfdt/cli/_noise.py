"""``ppfdt noise``: describe the noise that owners will add."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .._output.atomic import atomic_write
from . import _terminal
from ._design import Design, NoiseOptions
from ._options import InputPaths, Label, ReadOptions
from ._reading import open_inputs
from ._writing import check_destination


def noise(
    paths: InputPaths,
    *,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="A new JSON file; - is standard output.")
    ],
    label: Label,
    snr: Annotated[
        float | None, Option(help="Additive noise: each column's variance over its noise's.")
    ] = None,
    epsilon: Annotated[
        float | None, Option(help="Local differential privacy: the budget for a row's features.")
    ] = None,
    options: NoiseOptions,
    reading: ReadOptions,
) -> None:
    """Write the noise file that owners and the analyst share.

    Give --snr for additive noise, which guarantees nothing and reveals each column's variance.
    Give --epsilon for local differential privacy, with public --bounds for every number column and
    public --categories for every other, and prefer --mechanism sampled. The label leaves in the
    clear unless you give --label-epsilon and public --classes.
    """
    if (snr is None) == (epsilon is None):
        raise ValueError("Give either --snr or --epsilon.")
    epsilons = [] if epsilon is None else [epsilon]
    options.check([] if snr is None else [snr], epsilons)
    if output != "-":
        check_destination(Path(output), paths)
        if Path(output).exists():
            raise ValueError(f"{output} exists, and owners may be using it. Choose another name.")

    with open_inputs(paths, reading, label) as inputs:
        design = Design(inputs, label, options)
        if not snr:  # no value is needed, but one that `perturb` would refuse is best found now
            with inputs.stream(design.kinds, "Checking", finite=False) as batches:
                sum(map(len, batches))
        result = design.additive(snr) if snr else design.private(epsilon or 0.0)
    if design.bare:
        _terminal.warn(
            f"Read as categories, {_terminal.listing(design.bare, 50)} will leave without noise. "
            "See --categories and --drop."
        )
    _terminal.say(result._guarantee())
    options.advise(epsilons)
    if output == "-":
        print(result.to_json(), end="")
        return
    with atomic_write(output, overwrite=False) as path:
        path.write_text(result.to_json(), encoding="utf-8")
    _terminal.say(f"Wrote the noise {result.fingerprint[:12]} to {output}.")
