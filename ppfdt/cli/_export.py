"""``ppfdt export``: write a model in a form that only scores."""

from pathlib import Path
from typing import Annotated

from typer import Option

import ppfdt

from .._model_file import read_file
from . import _terminal
from ._options import Force, ModelPath
from ._writing import check_destination, check_state, ending_among, write_file, write_model


def export(
    model_path: ModelPath,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .onnx or .ppfdt file.")
    ],
    force: Force = False,
) -> None:
    """Write a copy of a model that only scores.

    A .onnx file scores original rows without Python. A .ppfdt file has no state beside it.
    """
    ending = ending_among(output, [".onnx", ".ppfdt"])
    check_destination(output, [str(model_path)], overwrite=force)
    if ending == ".ppfdt":
        check_state(output, [str(model_path)], overwrite=force)
        write_model(output, read_file(model_path), scoring_only=True, overwrite=force)
        _terminal.say(f"Wrote {output}.")
        return
    from ..integrations.onnx import to_onnx

    write_file(output, to_onnx(ppfdt.load(model_path)).SerializeToString(), overwrite=force)
