"""Print a report as a table or as JSON, and draw it."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ppfdt.cli import _terminal
from ppfdt.cli._options import Force, Json
from ppfdt.cli._outputs import check_destination, ending_among, write_file

PICTURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class ReportOptions:
    """The options of the commands that print a result: as a table or JSON, and as a plot."""

    json: Json = False
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="PLOT", help="Also draw it, as .png, .svg or .pdf."),
    ] = None
    force: Force = False

    def __post_init__(self) -> None:
        if self.output:
            ending_among(self.output, PICTURES)
            check_destination(self.output, overwrite=self.force)

    def show(self, report: Any) -> None:
        """Show a result that has `to_dict`, `plot` and a text."""
        self.show_parts(report.to_dict(), str(report), report.plot)

    def show_parts(self, result: dict[str, Any], text: str, plot: Callable[[], Any]) -> None:
        """Print the result or the text, and draw the figure if it is wanted."""
        if self.json:
            _terminal.show_json(result)
        else:
            _terminal.show(text)
        if self.output:
            write_file(self.output, picture(plot(), self.output), overwrite=self.force)


def picture(figure: Any, output: Path) -> bytes:
    """Draw a Matplotlib figure in the format that a file's name asks for."""
    content = io.BytesIO()
    figure.savefig(content, format=ending_among(output, PICTURES)[1:])
    return content.getvalue()
