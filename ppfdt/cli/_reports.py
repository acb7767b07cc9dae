"""Print a report as a table or as JSON, and draw it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .._output.atomic import atomic_write
from . import _terminal
from ._options import Json
from ._writing import check_destination, ending_among

PICTURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class ReportOptions:
    """The forms in which to give a report."""

    json: Json = False
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="PLOT", help="Also draw it, as .png, .svg or .pdf."),
    ] = None

    def __post_init__(self) -> None:
        if self.output:
            ending_among(self.output, PICTURES)
            check_destination(self.output)

    def give(self, report: Any) -> None:
        """Give a report that has `to_dict`, `plot` and a text."""
        self.give_parts(report.to_dict(), str(report), report.plot)

    def give_parts(self, result: dict[str, Any], text: str, plot: Callable[[], Any]) -> None:
        """Print the result or the text, and draw the figure if it is wanted."""
        if self.json:
            _terminal.show_json(result)
        else:
            _terminal.show(text)
        if self.output:
            save_picture(plot(), self.output)


def save_picture(figure: Any, output: Path) -> None:
    """Write a Matplotlib figure in the format that the file's name asks for."""
    with atomic_write(output) as path:
        figure.savefig(path, format=ending_among(output, PICTURES)[1:])
    _terminal.say(f"Wrote {output}.")
