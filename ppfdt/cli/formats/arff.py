"""Read Weka's ARFF through liac-arff, which takes only the plainest spelling of each line."""

import math
import re
from datetime import date, datetime
from itertools import chain

import arff
import pyarrow as pa

from ppfdt.cli.formats.reader import Line, Rows
from ppfdt.cli.formats.text import HEAD_LINES, NOT_TEXT, Feed, TextReader, has_bad_bytes

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_COMMENT = re.compile(rf"(?<![^\s,{{])({_QUOTED})|(?:(?<!\w)%|%(?!\s*(?:[,}}]|$))).*")  # not 50%
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w*)\s*(.*)", re.I)
# Its groups are a value that may stay as it is, being quoted or a lone ?, and a bare one.
_VALUE = re.compile(rf"({_QUOTED}|\?(?![^\s,]))|([^\s,](?:[^,\t]*[^\s,])?)")
_WEIGHT = re.compile(r"[\s,}]\{\s*[-+.\deE]+\s*\}$")
_MAX_HEADER_LINES = 10**6

# Java's SimpleDateFormat as strptime has it. A run of one letter that is not listed is as one.
_DATE_FIELDS = {
    "y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "H": "%H",
    "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "E": "%a", "EEEE": "%A", "z": "%Z",
    "Z": "%z", "X": "%z",
}  # fmt: skip
_FAULTS = {
    arff.BadDataFormat: "it does not have one value for each attribute",
    arff.BadNominalValue: "it has a value that its attribute does not list",
    arff.BadAttributeType: "an attribute must be numeric, nominal, string or date",
}


class Arff(TextReader):
    """A reader of ARFF, dense or sparse.

    liac-arff is told that every attribute but the nominal ones is a string. So numbers stay text,
    and a label 1 does not become 1.0. Dates are parsed here.
    """

    format = "arff"
    is_typed = True
    names: list[str]
    amounts: set[int]
    categorical: set[int]

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed)
        self.names = []
        self.amounts = set()
        self.categorical = set()
        self._date_formats: dict[int, str] = {}
        self._declarations = ["@relation r"]  # the header as liac-arff gets it
        lines = _header_lines(feed)
        for number, line in enumerate(map(_without_comment, lines), 1):
            try:
                self._declare(line)
            except (KeyError, arff.ArffException) as error:
                raise ValueError(f"Line {number} {_describe_error(error)}") from None
        self.header = "".join(lines)
        self.lines_above = len(lines)

    @property
    def types(self) -> list[pa.DataType]:  # type: ignore[override]
        return [
            pa.timestamp("us") if j in self._date_formats else pa.string()
            for j in range(len(self.names))
        ]

    def _declare(self, line: str) -> None:
        """Read one line of the header, and add the column that it may declare."""
        match = _ATTRIBUTE.fullmatch(line)
        if not match:
            if line and not line.lower().startswith(("@relation", "@data")):
                raise arff.BadLayout
            return
        name, kind, rest = match.groups()
        j = len(self.names)
        if kind.lower() == "date":
            pattern = _unquoted(rest) or "yyyy-MM-dd'T'HH:mm:ss"
            self._date_formats[j] = re.sub(r"'([^']*)'|([A-Za-z])\2*", _strptime_field, pattern)
        elif kind.lower() in ("integer", "numeric", "real"):
            self.amounts.add(j)
        elif kind.startswith("{") or kind.lower() == "string":
            self.categorical.add(j)
        else:
            raise arff.BadAttributeType
        self.names.append(_unquoted(name))
        plain_kind = "{" + _quoted_values(kind[1:-1]) + "}" if kind.startswith("{") else "string"
        self._declarations.append(f"@attribute c{j} {plain_kind}")

    def parse(
        self, text: str, first_number: int, positions: list[int], is_last: bool
    ) -> tuple[Rows, str]:
        lines = [line for line in self.numbered(text, first_number) if _without_comment(line.text)]
        rows = map(self._plain_row, lines)
        n_done = 0
        while n_done < len(lines):  # liac-arff stops at a bad line, and is started again after it
            try:
                decoded = arff.load(
                    chain(self._declarations, ["@data"], rows), return_type=arff.DENSE_GEN
                )
                for values in decoded["data"]:
                    lines[n_done].content = values
                    self._read_dates(lines[n_done], positions)
                    n_done += 1
            except (ValueError, arff.ArffException) as error:
                lines[n_done].fault = lines[n_done].fault or _describe_error(error)
                n_done += 1
        good = [line for line in lines if not line.fault]
        types = self.types
        cells = {j: pa.array([line.content[j] for line in good], types[j]) for j in positions}
        return Rows(cells, lambda: good, [line for line in lines if line.fault]), ""

    def _plain_row(self, line: Line) -> str:
        """Respell a row as liac-arff needs it, and note any fault that liac-arff would miss."""
        text = _without_comment(line.text)
        if has_bad_bytes(text):
            line.fault = NOT_TEXT
        elif text.endswith("}") and _WEIGHT.search(text):
            line.fault = "has an instance weight. Remove the weights."
        if text.startswith("{"):  # a sparse row
            return re.sub(r",\s*\}$", "}", text)
        if "," not in text and len(self.names) > 1:  # Weka takes tabs or spaces for commas
            word = r"[^\t]+" if "\t" in text else r"\S+"
            text = ",".join(re.findall(f"{_QUOTED}|{word}", text))
        needs_quotes = re.search(r"""[\s'"{}]""", text)
        text = _quoted_values(text) if needs_quotes else text.rstrip(",")
        return text or ","  # liac-arff would skip an empty line, and not refuse it

    def _read_dates(self, line: Line, positions: list[int]) -> None:
        for j in self._date_formats.keys() & positions:
            if line.content[j] is None:
                continue
            try:
                moment = datetime.strptime(line.content[j], self._date_formats[j])
            except ValueError:
                line.fault = f"has a date in {self.names[j]!r} that is not of its format."
                return
            if "%y" in self._date_formats[j]:  # Java takes the century from 80 years ago
                first_year = date.today().year - 80
                moment = moment.replace(year=first_year + (moment.year - first_year) % 100)
            line.content[j] = moment


def _header_lines(feed: Feed) -> list[str]:
    """Give the lines up to @data. A pipe may be slow to send them."""
    count = 1
    while count <= _MAX_HEADER_LINES and len(feed.head(count, math.inf)) == count:
        lines = feed.head(2 * count + HEAD_LINES, 0)
        for number, line in enumerate(lines, 1):
            if line.strip().lower().startswith("@data"):
                return lines[:number]
        count = len(lines) + 1
    raise ValueError("It is not valid ARFF: it has no @data line.")


def _describe_error(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"has the date field {error}, which cannot be read. Declare it as a string."
    return f"is not valid ARFF: {_FAULTS.get(type(error), 'it is malformed')}."


def _strptime_field(match: re.Match[str]) -> str:
    """Translate one field of a Java date pattern. An unknown one raises KeyError."""
    if match[2] is None:  # quoted text stands for itself
        return match[1] or "'"
    return _DATE_FIELDS.get(match[0]) or _DATE_FIELDS[match[2]]


def _without_comment(line: str) -> str:
    return (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()


def _quoted_values(text: str) -> str:
    """Rewrite a list of values with commas between them, and quotes where they are needed."""
    return ",".join(quoted or arff.encode_string(bare) for quoted, bare in _VALUE.findall(text))


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text
