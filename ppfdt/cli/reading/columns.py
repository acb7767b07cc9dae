"""The columns of some inputs: their names, their types, and what the options make of them."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ppfdt._input.dates import ISO
from ppfdt._input.notation import PLAIN, Notation
from ppfdt._input.schema import Schema
from ppfdt.cli import _terminal
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.files import explaining_read_errors
from ppfdt.cli.formats.layout import bare_name
from ppfdt.cli.formats.reader import Reader
from ppfdt.cli.formats.spelling import is_number
from ppfdt.cli.formats.text import Expected
from ppfdt.cli.reading.cells import is_time
from ppfdt.cli.reading.kinds import UNSETTLED, Kind
from ppfdt.cli.reading.survey import ColumnSurvey

_SURVEY_ROWS = 8192  # at a time, since most columns are settled by their first
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__")


def expected_input(
    options: ReadOptions, named: Iterable[str | None], noisy: bool, learnt: Schema | None
) -> Expected:
    """Gather the columns that a command, its options and its model name."""
    listed = [*options.named_columns(), *filter(None, options.date_formats)]
    names = {name for name in (*named, *listed) if name is not None}
    if learnt is None:
        return Expected(names, noisy)
    names.update(map(str, learnt.keys or ()))
    return Expected(names, noisy, takes_all=False, separator=learnt.notation.separator)


class Columns:
    """The columns of some open inputs, and how each is to be read.

    This is the base of `Inputs` and `Pipe`. `files` pairs each reader with the position of each
    column in it, by name. `names` lists the columns that are not dropped.
    """

    is_live = False  # more rows may come, so a column with no value yet stays unsettled

    def __init__(
        self, readers: list[Reader], options: ReadOptions, named: Set[str], learnt: Schema | None
    ) -> None:
        self.readers = readers
        self.options = options
        self.categories: dict[str, Collection[Any]] = {}  # those of the model or the noise
        self.surveys: dict[str, ColumnSurvey] = {}  # of the text that may be numbers or dates
        self.read_as(learnt)
        self.files = [(reader, _positions(reader, named)) for reader in readers]
        all_names = list(
            dict.fromkeys(name for _, position_of in self.files for name in position_of)
        )
        for option in ("drop", "categorical", "numeric"):
            _require(getattr(options, option) or (), all_names, f"--{option}: The input")
        _require(filter(None, options.date_formats), all_names, "--date-format: The input")
        self.names = [name for name in all_names if name not in (options.drop or ())]
        self._stored_types = [list(reader.types) for reader in readers]
        self._row_names = {
            name
            for reader, position_of in self.files
            for name, j in position_of.items()
            if (j in reader.index or _INDEX_NAME.fullmatch(name)) and name not in named
        }

    def read_as(self, learnt: Schema | None) -> None:
        """Go on reading columns as a model has learnt them, where the options say nothing else."""
        self._learnt_notation = learnt.notation if learnt else PLAIN
        self._given_notation = self.options.notation().with_missing_of(self._learnt_notation)
        self.learnt_dates: dict[str, str] = {}  # the format of each of the model's date columns
        if learnt and learnt.keys:
            self.learnt_dates = {str(learnt.keys[j]): form for j, form in learnt.dates.items()}
        self._notations = {reader: self._notation_of(reader) for reader in self.readers}
        for reader, notation in self._notations.items():
            reader.decimal_mark = notation.decimal_mark

    def _notation_of(self, reader: Reader) -> Notation:
        """Choose the marks in a file's numbers: those of the options, or else the model's.

        The model's are only for files with its separator, since another shows another writer.
        """
        given = self._given_notation
        has_marks = given.decimal or given.thousands
        if not has_marks and reader.separator == self._learnt_notation.separator:
            return self._learnt_notation.with_missing_of(given)
        if has_marks or self.options.separator:
            return replace(given, separator=reader.separator)
        return given

    def notation(self, reader: Reader) -> Notation:
        return self._notations[reader]

    def date_formats(self, name: str, reader: Reader) -> Sequence[str]:
        """Give the formats that a column's text may have in a file, or none if it is not dates."""
        return self.surveys[name].date_formats(reader) if name in self.surveys else ()

    def record_reading_in(self, schema: Schema) -> Schema:
        """Give a model's schema with the notation and the date formats of these inputs."""
        notation = self.notation(self.readers[0])
        if not notation.separator:  # no option has set any marks
            notation = schema.notation.with_missing_of(notation)
        dates = dict(schema.dates)
        for j, name in enumerate(schema.names or ()):
            form = None if j in schema.categories else self._format_to_record(name)
            if form == ISO:  # it is read under any format, so it replaces none
                dates.setdefault(j, ISO)
            elif form:
                dates[j] = form
        return replace(schema, notation=notation, dates=dates)

    def _format_to_record(self, name: str) -> str | None:
        """Give the format of a column's dates, if it has any. Any other goes before ISO."""
        candidates = (self.date_formats(name, reader) for reader in self.readers)
        settled = [formats[0] for formats in candidates if len(formats) == 1]
        if settled:
            return next((form for form in settled if form != ISO), ISO)
        is_dated = (pa.types.is_date(t) or pa.types.is_timestamp(t) for t in self.types(name))
        return ISO if any(is_dated) else None

    def require(self, names: Iterable[str]) -> None:
        """Raise an error that names a column which some file lacks."""
        names = list(names)
        for reader, position_of in self.files:
            _require(names, list(position_of), reader.title)
        dropped = set(names) - set(self.names)
        if dropped:
            raise ValueError(f"Column {min(dropped)!r} is needed, but --drop leaves it out.")

    @property
    def has_json_keys(self) -> bool:
        """Whether some columns are JSON's keys, which have no order."""
        return any(reader.format == "json" for reader in self.readers)

    def require_order(self, subject: str) -> None:
        """Refuse to match columns by position where they have none."""
        if self.has_json_keys:
            raise ValueError(
                f"{subject} knows columns by position, and JSON keys have none. Use CSV."
            )

    def features(self, *others: str | None, width: int | None = None) -> list[str]:
        """Give every column but the dropped ones, row names and `others`, which must exist.

        Row names are kept if they make up the `width` of a model or noise that has no names.
        """
        self.require(name for name in others if name is not None)
        features = [name for name in self.names if name not in others]
        if self._row_names and len(features) != width:
            features = [name for name in features if name not in self._row_names]
            _terminal.say(
                f"Left out, as row names: {_terminal.listing(sorted(self._row_names))}. To use "
                "such a column, name it in --numeric or --categorical."
            )
        if not features:
            raise ValueError("The input has no column that could be a feature.")
        return features

    def types(self, name: str) -> set[pa.DataType]:
        """Give the types in which the files store a column. Null counts only if it is alone."""
        pairs = zip(self._stored_types, self.files, strict=True)
        types = {stored[position_of[name]] for stored, (_, position_of) in pairs}
        return types - {pa.null()} or {pa.null()}

    def resolve(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """Replace AUTO and LENIENT by what the options, the types or the cells call for."""
        self.require(kinds)
        resolved = self.declared(kinds)
        new_surveys = self._start_surveys(resolved)
        for stored, (reader, position_of) in zip(self._stored_types, self.files, strict=True):
            surveys = {position_of[survey.name]: survey for survey in new_surveys}
            self._run_surveys(
                reader, {j: surveys[j] for j in surveys if surveys[j].reads(stored[j])}
            )
        for survey in new_surveys:
            self.announce_dates(survey)
        for name, kind in resolved.items():
            if kind in UNSETTLED and (self.surveys[name].has_values or not self.is_live):
                resolved[name] = self.surveys[name].kind()
        return resolved

    def declared(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """As `resolve`, but without a look at the cells."""
        return {
            name: self._declared_kind(name, kind) if kind in UNSETTLED else kind
            for name, kind in kinds.items()
        }

    def _start_surveys(self, kinds: Mapping[str, Kind]) -> list[ColumnSurvey]:
        """Give a survey to each column that has none, and whose text may be numbers or dates."""
        formats = self.options.date_formats
        preferred = formats.get("")
        new_surveys = []
        for name, kind in kinds.items():
            if name in self.surveys or kind not in (*UNSETTLED, Kind.NUMBER):
                continue
            fixed = formats.get(name)
            if not fixed and not preferred and self.learnt_dates.get(name) != ISO:
                fixed = self.learnt_dates.get(name)
            if fixed or pa.string() in self.types(name):
                self.surveys[name] = ColumnSurvey(name, kind, fixed, preferred)
                new_surveys.append(self.surveys[name])
        return new_surveys

    def _run_surveys(self, reader: Reader, surveys: dict[int, ColumnSurvey]) -> None:
        """Show a file's cells to some surveys, by position, until each is settled."""
        if not surveys:
            return
        notation = self.notation(reader)
        with (
            explaining_read_errors(reader.title, self.options),
            closing(reader.read(sorted(surveys), _SURVEY_ROWS)) as batches,
        ):
            for n_batches, rows in enumerate(batches):
                for j, survey in surveys.items():
                    # A few rows of a pipe would raise false alarms about what a model has settled.
                    if n_batches == 0 and (survey.asked is Kind.AUTO or not self.is_live):
                        survey.refuse_ambiguous_points(reader, rows.cells[j], notation)
                    survey.add(reader, rows.cells[j], notation)
                surveys = {
                    j: survey for j, survey in surveys.items() if not survey.is_settled(reader)
                }
                if not surveys:
                    return

    def announce_dates(self, survey: ColumnSurvey) -> None:
        """Say that a new column of text is taken for dates, or only resembles them."""
        if survey.asked not in UNSETTLED or not survey.has_values:
            return
        if survey.kind() is Kind.NUMBER and any(map(survey.date_formats, self.readers)):
            _terminal.say(f"Column {survey.name!r} holds dates or times, which count as seconds.")
        elif survey.kind() is Kind.TEXT and survey.resembles_dates:
            _terminal.warn(
                f"Column {survey.name!r} resembles dates, but is read as categories. If it holds "
                "dates, give --date-format COL=FORMAT, and any word for no date to --missing."
            )

    def _declared_kind(self, name: str, asked: Kind) -> Kind:
        """Give the kind that the options or the files' types declare, or else the one `asked`."""
        if name in (self.options.categorical or ()):
            return Kind.TEXT
        types = self.types(name)
        is_listed = name in (self.options.numeric or ()) or name in self.options.date_formats
        is_declared = any(position_of[name] in reader.amounts for reader, position_of in self.files)
        is_stored = any(map(is_number, types)) or any(map(is_time, types)) or pa.null() in types
        if is_listed or is_declared or is_stored:
            return Kind.NUMBER
        if pa.bool_() in types:
            return Kind.BOOLEAN
        other_types = types - {pa.string()}
        if other_types and asked is Kind.AUTO:
            raise ValueError(
                f"Column {name!r} has the type {other_types.pop()}, which cannot be a feature. "
                "Leave it out with --drop, or read it as categories with --categorical."
            )
        return Kind.TEXT if other_types or self.is_categorical(name) else asked

    def is_categorical(self, name: str) -> bool:
        """Say whether a file declares a column to hold categories."""
        return any(position_of[name] in reader.categorical for reader, position_of in self.files)


def _positions(reader: Reader, named: Set[str]) -> dict[str, int]:
    """Give each column's position, under the spelling of its name that is asked for."""
    for name, count in Counter(reader.names).items():
        if name is not None and count > 1:
            raise ValueError(
                f"{reader.title}: {count} columns are named {name!r}. Rename one, or pass "
                "--no-header if the first row is data."
            )
    unmatched = {bare_name(name): name for name in sorted(named - set(reader.names))}
    position_of = {}
    for j, name in enumerate(reader.names):
        if name is None:
            continue
        if unmatched and name not in named:
            name = unmatched.pop(bare_name(name), name)
        position_of[name] = j
    return position_of


def _require(names: Iterable[str], available: list[str], subject: str) -> None:
    """Refuse names that are not `available`, and suggest the nearest."""
    known = set(available)
    absent = [name for name in names if name not in known]
    if not absent:
        return
    folded = {name.casefold(): name for name in available}
    close = difflib.get_close_matches(absent[0].casefold(), folded, n=1, cutoff=0.8)
    suggestion = f"Did you mean {folded[close[0]]!r}? " if close else ""
    raise ValueError(
        f"{subject} has no column {_terminal.listing(absent)}. {suggestion}"
        f"Its columns are {_terminal.listing(available)}."
    )
