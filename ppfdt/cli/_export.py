"""``ppfdt export``: write a model in a form that only scores."""

from pathlib import Path
from typing import Annotated

from typer import Option

import ppfdt

from .._output.atomic import atomic_write
from . import _terminal
from ._options import ModelPath
from ._writing import check_destination, ending_among


def export(
    model_path: ModelPath,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .onnx or .ppfdt file.")
    ],
) -> None:
    """Write a copy of a model to hand to others.

    A .onnx file scores original rows without Python. A .ppfdt file is for scoring only: unlike the
    model, it holds no training rows.
    """
    ending = ending_among(output, [".onnx", ".ppfdt"])
    check_destination(output, [str(model_path)])
    if ending == ".ppfdt":
        if output.exists():
            raise ValueError(f"{output} exists. Remove it, or choose another name.")
        ppfdt.load(model_path).save(output, scoring_only=True)
    else:
        from ..integrations.onnx import to_onnx

        content = to_onnx(ppfdt.load(model_path)).SerializeToString()
        with atomic_write(output) as path:
            path.write_bytes(content)
    _terminal.say(f"Wrote {output}.")
