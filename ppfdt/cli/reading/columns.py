"""The columns of some inputs: their names, their types, and what the options make of them."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ppfdt._input.dates import ISO
from ppfdt._input.notation import PLAIN, Notation
from ppfdt._input.schema import Schema
from ppfdt.cli import _terminal
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.files import blamed
from ppfdt.cli.formats.layout import bare_name
from ppfdt.cli.formats.reader import Reader
from ppfdt.cli.formats.spelling import is_number
from ppfdt.cli.formats.text import Expected
from ppfdt.cli.reading.cells import is_time
from ppfdt.cli.reading.kinds import UNSETTLED, Kind
from ppfdt.cli.reading.survey import Survey

_SURVEY_ROWS = 8192  # at a time, since most columns are settled by their first
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__")


def expecting(
    options: ReadOptions, named: Iterable[str | None], noisy: bool, learnt: Schema | None
) -> Expected:
    """Gather the columns that a command, its options and its model name."""
    listed = [*options.drop_and_kinds(), *filter(None, options.date_formats)]
    names = {name for name in (*named, *listed) if name is not None}
    if learnt is None:
        return Expected(names, noisy)
    return Expected({*names, *map(str, learnt.keys or ())}, noisy, False, learnt.notation.separator)


class Columns:
    """What files and a pipe have in common. `files` pairs each source with its positions."""

    may_grow = False  # so a column with no value yet stays unsettled

    def __init__(
        self, sources: list[Reader], options: ReadOptions, named: Set[str], learnt: Schema | None
    ) -> None:
        self.sources, self.options = sources, options
        self.categories: dict[str, Collection[Any]] = {}  # those of the model or the noise
        self.surveys: dict[str, Survey] = {}  # of the text that may be numbers or dates
        # Whether what cannot be read in a lone row is a gap. A client that sent nothing would tell.
        self.spares_lone_row = False
        self.read_as(learnt)
        self.files = [(source, _positions(source, named)) for source in sources]
        every = list(dict.fromkeys(name for _, at in self.files for name in at))
        for option in ("drop", "categorical", "numeric"):
            _require(getattr(options, option) or (), every, f"--{option}: The input")
        _require(filter(None, options.date_formats), every, "--date-format: The input")
        self.names = [name for name in every if name not in (options.drop or ())]
        self._types = [list(source.types) for source in sources]
        self._index = {
            name
            for source, at in self.files
            for name, j in at.items()
            if (j in source.index or _INDEX_NAME.fullmatch(name)) and name not in named
        }

    def read_as(self, learnt: Schema | None) -> None:
        """Go on reading columns as a model has learnt them, where the options say nothing else."""
        self._learnt = learnt.notation if learnt else PLAIN
        self._given = self.options.notation().with_gaps_of(self._learnt)
        keys = learnt.keys if learnt else None
        self.learnt_dates = (
            {str(keys[j]): f for j, f in learnt.dates.items()} if learnt and keys else {}
        )
        self._notations = {source: self._notation_of(source) for source in self.sources}
        for source, notation in self._notations.items():
            source.decimal_mark = notation.decimal_mark

    def _notation_of(self, source: Reader) -> Notation:
        """The model's marks are for files like its own. Another separator tells another writer."""
        given = self._given
        if not given.decimal and not given.thousands and source.separator == self._learnt.separator:
            return self._learnt.with_gaps_of(given)
        is_usual = not (given.decimal or given.thousands or self.options.separator)
        return given if is_usual else replace(given, separator=source.separator)

    def notation(self, source: Reader) -> Notation:
        return self._notations[source]

    def remembered_in(self, schema: Schema) -> Schema:
        """Give a model's schema with the way in which these inputs are read."""
        notation = next(iter(self._notations.values()))
        if not notation.separator:
            notation = schema.notation.with_gaps_of(notation)
        dates = dict(schema.dates)
        for j, name in enumerate(schema.names or ()):
            if j not in schema.categories and (form := self._date_format(name)):
                dates[j] = dates.get(j, ISO) if form == ISO else form
        return replace(schema, notation=notation, dates=dates)

    def _date_format(self, name: str) -> str | None:
        survey, types = self.surveys.get(name), self.types(name)
        found = [survey.date_formats(source) for source in self.sources] if survey else []
        if settled := [own[0] for own in found if len(own) == 1]:
            return min(settled, key=ISO.__eq__)
        is_dated = any(pa.types.is_date(own) or pa.types.is_timestamp(own) for own in types)
        return ISO if is_dated else None

    def require(self, names: Iterable[str]) -> None:
        """Raise an error that names a column which some file lacks."""
        names = list(names)
        for source, at in self.files:
            _require(names, list(at), source.title)
        for name in set(names) - set(self.names):
            raise ValueError(f"Column {name!r} is needed, but --drop leaves it out.")

    @property
    def has_keys(self) -> bool:
        """Whether some columns are JSON's keys, which have no order."""
        return any(source.format == "json" for source in self.sources)

    def require_order(self, owner: str) -> None:
        """Refuse to match columns by position where they have none."""
        if self.has_keys:
            raise ValueError(
                f"{owner} knows columns by position, and JSON keys have none. Use CSV."
            )

    def features(self, *others: str | None, width: int | None = None) -> list[str]:
        """Give the columns that are not dropped, row names or among `others`, which must exist.

        Row names are kept if they make up the `width` of a model or noise that has no names.
        """
        self.require(name for name in others if name is not None)
        features = [name for name in self.names if name not in others]
        if self._index and len(features) != width:
            features = [name for name in features if name not in self._index]
            _terminal.say(
                f"Left out, as row names: {_terminal.listing(sorted(self._index))}. To use such a "
                "column, name it in --numeric or --categorical."
            )
        if not features:
            raise ValueError("The input has no column that could be a feature.")
        return features

    def types(self, name: str) -> set[pa.DataType]:
        """Give the types in which the files store a column. One of gaps alone has no say."""
        found = {own[at[name]] for own, (_, at) in zip(self._types, self.files, strict=True)}
        return found - {pa.null()} or {pa.null()}

    def resolve(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """Replace AUTO and LENIENT by what the options, the types or the cells call for."""
        self.require(kinds)
        resolved = self.declared(kinds)
        new = self._start_surveys(resolved)
        for types, (source, at) in zip(self._types, self.files, strict=True):
            written = {at[own.name]: own for own in new if own.reads(types[at[own.name]])}
            self._survey(source, written)
        for survey in new:
            self.announce(survey)
        for name, kind in resolved.items():
            if kind in UNSETTLED and (self.surveys[name].has_values or not self.may_grow):
                resolved[name] = self.surveys[name].kind()
        return resolved

    def declared(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """As `resolve`, but without a look at the cells."""
        return {
            name: (kind in UNSETTLED and self._declared_kind(name, kind)) or kind
            for name, kind in kinds.items()
        }

    def _start_surveys(self, kinds: Mapping[str, Kind]) -> list[Survey]:
        formats, new = self.options.date_formats, []
        for name, kind in kinds.items():
            learnt = self.learnt_dates.get(name)
            fixed = formats.get(name, None if learnt == ISO or "" in formats else learnt)
            is_open = kind in (*UNSETTLED, Kind.NUMBER) and name not in self.surveys
            if is_open and (fixed or pa.string() in self.types(name)):
                new.append(Survey(name, kind, fixed, formats.get("")))
        self.surveys |= {survey.name: survey for survey in new}
        return new

    def _survey(self, source: Reader, waiting: dict[int, Survey]) -> None:
        if not waiting:
            return
        with (
            blamed(source.title, self.options),
            closing(source.read(sorted(waiting), _SURVEY_ROWS)) as batches,
        ):
            for count, rows in enumerate(batches):
                for j, survey in waiting.items():
                    # A few rows of a pipe would raise false alarms about what a model has settled.
                    if not count and (survey.asked is Kind.AUTO or not self.may_grow):
                        survey.refuse_grouped(source, rows.cells[j], self.notation(source))
                    survey.add(source, rows.cells[j], self.notation(source))
                if not (waiting := {j: s for j, s in waiting.items() if not s.is_settled(source)}):
                    return

    def announce(self, survey: Survey) -> None:
        """Say that a new column of text is taken for dates, or only resembles them."""
        if survey.asked not in UNSETTLED or not survey.has_values:
            return
        if survey.kind() is Kind.NUMBER and any(map(survey.date_formats, self.sources)):
            _terminal.say(f"Column {survey.name!r} holds dates or times, which count as seconds.")
        elif survey.kind() is Kind.TEXT and survey.resembles_dates:
            _terminal.warn(
                f"Column {survey.name!r} resembles dates, but is read as categories. If it holds "
                "dates, give --date-format COL=FORMAT, and any word for no date to --missing."
            )

    def _declared_kind(self, name: str, asked: Kind) -> Kind | None:
        types, options = self.types(name), self.options
        if name in (options.categorical or ()):
            return Kind.TEXT
        is_listed = name in (options.numeric or ()) or name in options.date_formats
        is_amount = any(at[name] in source.amounts for source, at in self.files)
        if is_listed or is_amount or any(map(is_number, types)) or pa.null() in types:
            return Kind.NUMBER
        if any(map(is_time, types)):
            return Kind.NUMBER
        if pa.bool_() in types:
            return Kind.BOOLEAN
        if (others := types - {pa.string()}) and asked is Kind.AUTO:
            raise ValueError(
                f"Column {name!r} has the type {others.pop()}, which cannot be a feature. Leave it "
                "out with --drop, or read it as categories with --categorical."
            )
        return Kind.TEXT if others or self.is_categorical(name) else None

    def is_categorical(self, name: str) -> bool:
        """Say whether a file declares a column to hold categories."""
        return any(at[name] in source.categorical for source, at in self.files)


def _positions(source: Reader, named: Set[str]) -> dict[str, int]:
    """Give each column's position, under the spelling of its name that is asked for."""
    for name, count in Counter(source.names).items():
        if name is not None and count > 1:
            raise ValueError(
                f"{source.title}: {count} columns are named {name!r}. Rename one, or pass "
                "--no-header if the first row is data."
            )
    asked = {bare_name(name): name for name in sorted(named - {*source.names})}
    return {
        name if name in named or not asked else asked.pop(bare_name(name), name): j
        for j, name in enumerate(source.names)
        if name is not None
    }


def _require(names: Iterable[str], available: list[str], owner: str) -> None:
    known = set(available)
    if absent := [name for name in names if name not in known]:
        folded = {name.casefold(): name for name in available}
        close = difflib.get_close_matches(absent[0].casefold(), folded, n=1, cutoff=0.8)
        raise ValueError(
            f"{owner} has no column {_terminal.listing(absent)}. "
            + (f"Did you mean {folded[close[0]]!r}? " if close else "")
            + f"Its columns are {_terminal.listing(available)}."
        )
