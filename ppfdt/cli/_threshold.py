"""Decisions about one class against the rest."""

from typing import Annotated

from typer import Option

Positive = Annotated[
    str | None,
    Option(
        metavar="CLASS", help="The class to set against the rest.  [default: the second of two]"
    ),
]
