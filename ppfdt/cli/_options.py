"""The options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ppfdt._input.notation import Notation

InputPaths = Annotated[
    list[str],
    Argument(metavar="IN", help="CSV, JSON Lines, Parquet or ARFF; - is standard input."),
]
OutputPath = Annotated[
    str,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A .csv, .tsv, .csv.gz, .tsv.gz or .parquet file; - is standard output.",
    ),
]
Keep = Annotated[
    list[str] | None, Option(metavar="COL", help="Copy a column, such as an id, as it is typed.")
]
Label = Annotated[str, Option(metavar="COL", help="The class column.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file from `ppfdt train`.")]
Perturbed = Annotated[bool, Option("--perturbed", help="The rows carry the model's noise.")]
Jobs = Annotated[
    int | None, Option(min=1, metavar="N", help="The number of threads.  [default: the cores]")
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="Seeds the sample and the simulated noise.")]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]


@dataclass(frozen=True)
class ReadOptions:
    """How to read the input files. Each field is an option of every command that reads some."""

    drop: Annotated[list[str] | None, Option(metavar="COL", help="Leave a column out.")] = None
    categorical: Annotated[
        list[str] | None, Option(metavar="COL", help="Read a column as categories.")
    ] = None
    numeric: Annotated[
        list[str] | None, Option(metavar="COL", help="Read a text column as numbers.")
    ] = None
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="One more spelling of a missing value.")
    ] = None
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="The separator: a character, 'tab' or 'space'.")
    ] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row holds names.")
    ] = None
    skip: Annotated[
        int | None, Option(min=0, metavar="N", help="The number of lines above the table.")
    ] = None
    decimal: Annotated[
        str | None, Option(metavar="CHAR", help="The decimal mark: ',' or, by default, '.'")
    ] = None
    thousands: Annotated[
        str | None, Option(metavar="CHAR", help="The mark between groups of three digits.")
    ] = None
    date_format: Annotated[
        list[str] | None,
        Option(metavar="[COL=]FORMAT", help="How dates are written, such as %d/%m/%Y."),
    ] = None
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="The text encoding, if it is not UTF-8.")
    ] = None

    def notation(self) -> Notation:
        return Notation(self.decimal, self.thousands).with_missing(self.missing or [])

    def named_columns(self) -> list[str]:
        """Give the columns that --drop, --categorical and --numeric name."""
        return [*(self.drop or ()), *(self.categorical or ()), *(self.numeric or ())]

    @functools.cached_property
    def date_formats(self) -> dict[str, str]:
        """Each column's format, and under "" the one that is for any."""
        settings = (setting.rpartition("=") for setting in self.date_format or ())
        return {name: form for name, _, form in settings}

    @property
    def separator_mark(self) -> str | None:
        """The character that --separator stands for."""
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)

    def __post_init__(self) -> None:
        mark = self.separator_mark
        if mark is not None and (len(mark) != 1 or mark in '"\r\n'):
            raise ValueError(f"--separator must be one character, tab or space, got {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', got {self.decimal!r}.")
        if self.thousands not in {None, ".", ",", "'", " "} - {self.decimal or ""}:
            raise ValueError(
                "--thousands must be a point, a comma, an apostrophe or a space, and differ from "
                f"--decimal, got {self.thousands!r}."
            )
        for form in self.date_formats.values():
            if not re.fullmatch(r"[^%]*(%[aAbBdfHIjmMpSyYzZ][^%]*)+", form):
                raise ValueError(f"--date-format takes fields such as %d/%m/%Y, got {form!r}.")
        both = set(self.categorical or ()) & set(self.numeric or ())
        if both:
            raise ValueError(f"Column {min(both)!r} is given to both --categorical and --numeric.")


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each parameter that is a dataclass, such as `ReadOptions`, into an option a field."""
    declared = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in declared if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def spread(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    parameters = [parameter for parameter in declared if parameter.name not in groups]
    for group_fields in fields.values():
        parameters += group_fields.values()
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread


def refuse_beside_counts(reason: str, **options: object) -> None:
    """Refuse the first of some options that has a value."""
    for name, value in options.items():
        if value:
            raise ValueError(f"--{name.replace('_', '-')} does not go with counts: {reason}.")
