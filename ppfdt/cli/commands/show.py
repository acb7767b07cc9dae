"""``ppfdt show``: a model as a summary, as rules or as a picture."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import ppfdt
from ppfdt.cli import _terminal
from ppfdt.cli._options import Force, Json, ModelPath
from ppfdt.cli._outputs import check_destination, ending_among, write_file
from ppfdt.cli.commands._reports import PICTURES, picture


def show(
    model_path: ModelPath,
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the tree: .png .svg .pdf .dot .txt"),
    ] = None,
    max_depth: Annotated[
        int | None,
        Option(min=0, metavar="N", help="The levels to show.  [default: 3 in a picture, else 10]"),
    ] = None,
    tree: Annotated[int, Option(min=0, metavar="N", help="Which of a forest's trees.")] = 0,
    json: Json = False,
    force: Force = False,
) -> None:
    """Print a model's summary and rules, or draw its tree."""
    from ppfdt import explain

    if output:
        ending = ending_among(output, (*PICTURES, ".dot", ".txt"))
        check_destination(output, [str(model_path)], overwrite=force)
    model = ppfdt.load(model_path)
    part: dict[str, Any] = {"tree": tree}
    if max_depth is not None:  # each function has its own default
        part["max_depth"] = max_depth
    if output and ending in PICTURES:
        write_file(output, picture(explain.plot_tree(model, **part), output), overwrite=force)
    elif output:
        text = (explain.to_graphviz if ending == ".dot" else explain.to_text)(model, **part)
        write_file(output, text.rstrip("\n").encode() + b"\n", overwrite=force)
    if json:
        _terminal.show_json(explain.summary(model).to_dict())
    elif not output:
        _terminal.show(f"{explain.summary(model)}\n\n{explain.to_text(model, **part)}")
