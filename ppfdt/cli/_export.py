"""``ppfdt export``: write a model as ONNX."""

from pathlib import Path
from typing import Annotated

from typer import Option

import ppfdt

from .._atomic import atomic_write
from . import _terminal
from ._options import ModelPath
from ._writing import check_destination, ending_among


def export(
    model_path: ModelPath,
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .onnx file.")],
) -> None:
    """Write a model as ONNX, to score original rows without Python."""
    from ..integrations.onnx import to_onnx

    ending_among(output, [".onnx"])
    check_destination(output, [str(model_path)])
    content = to_onnx(ppfdt.load(model_path)).SerializeToString()
    with atomic_write(output) as path:
        path.write_bytes(content)
    _terminal.say(f"Wrote {output}.")
