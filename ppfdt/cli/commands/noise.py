"""``ppfdt noise``: describe the noise that owners will add."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ppfdt._output.atomic import atomic_write
from ppfdt.cli import _terminal
from ppfdt.cli._options import InputPaths, Label, ReadOptions
from ppfdt.cli._outputs import check_destination
from ppfdt.cli.reading.inputs import open_inputs
from ppfdt.cli.reading.values import Request
from ppfdt.cli.releasing.design import Design, Mechanism, NoiseOptions
from ppfdt.noise._snr import MIN_ROWS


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
        float | None, Option(help="Differential privacy: the budget for a row.")
    ] = None,
    options: NoiseOptions,
    reading: ReadOptions,
) -> None:
    """Write the noise file that owners and the analyst share.

    Give --epsilon for differential privacy, with public --bounds for every number column and public
    --categories for every other. An owner who holds a whole table adds --mechanism counts and
    public --classes. Other mechanisms need a choice about the label: --label-epsilon with public
    --classes, or --clear. Give --snr for additive noise, which guarantees nothing and reveals each
    column's variance and frequent categories.
    """
    if (snr is None) == (epsilon is None):
        raise ValueError("Give either --snr or --epsilon.")
    options.check([] if snr is None else [snr], [] if epsilon is None else [epsilon])
    mechanism, *others = options.mechanisms
    if others:
        raise ValueError("A noise has one --mechanism.")
    is_label_settled = options.label_epsilon is not None or label in (options.clear or ())
    if epsilon is not None and mechanism is not Mechanism.COUNTS and not is_label_settled:
        raise ValueError(
            "--epsilon does not cover the label. Hide it with --label-epsilon E --classes A,B,... "
            f"or let it leave with --clear {_terminal.quoted(label)}"
        )
    if output != "-":
        check_destination(Path(output), paths, overwrite=True)
        if Path(output).exists():
            raise ValueError(f"{output} exists, and owners may be using it. Choose another name.")

    with open_inputs(paths, reading, label, *options.clear or ()) as inputs:
        design = Design(inputs, label, options)
        result = design.additive(snr) if snr else design.private(epsilon or 0.0, mechanism)
        if not snr:  # no value is needed, but one that `perturb` would refuse is best found now
            inputs.check(Request(design.kinds, finite=False))
    withheld = [name for name, values in result.categories.items() if values == (None,)]
    if withheld:
        _terminal.say(
            f"No value of {_terminal.listing(withheld)} is in {MIN_ROWS} rows, so each will "
            "leave as a missing value. Use --drop for an identifier."
        )
    _terminal.say(result._guarantee(design.cleared))
    if output == "-":
        print(result.to_json(), end="")
        return
    with atomic_write(output, overwrite=False) as file:
        file.write(result.to_json().encode())
    _terminal.say(f"Wrote the noise {result.fingerprint[:12]} to {output}.")
