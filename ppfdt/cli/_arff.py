"""Read Weka's ARFF through liac-arff, which takes only the plainest spelling of each line."""

import itertools
import re
from collections.abc import Generator, Iterable, Iterator

import arff
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ._sources import File, Source

_BATCH_VALUES = 2**18
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_COMMENT = re.compile(rf"(?<![^\s,{{])({_QUOTED})|(?:(?<!\w)%|%(?!\s*(?:[,}}]|$))).*")  # not 50%
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w*)\s*(.*)", re.I)
_VALUE = re.compile(rf"({_QUOTED}|\?(?![^\s,]))|([^\s,](?:[^,\t]*[^\s,])?)")
_DATE_FIELDS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
}
_FAULTS = {
    arff.BadDataFormat: "it does not have one value for each attribute",
    arff.BadNominalValue: "it has a value that its attribute does not list",
    arff.BadNumericalValue: "it has text for a numeric attribute",
    arff.BadAttributeType: "an attribute must be numeric, nominal, string or date",
}


def open_arff(file: File) -> Source:
    """Parse a file once, in bounded memory, into a copy that is fast to read."""
    spool, path = file.scratch()
    with file.text() as text:
        lines = _Lines(text)
        try:
            parsed = arff.load(lines, return_type=arff.DENSE_GEN)
            declared = [kind for _, kind in parsed["attributes"]]
            stored = [pa.float64() if kind == "REAL" else pa.string() for kind in declared]
            whole, n_rows = {j for j, kind in enumerate(declared) if kind == "REAL"}, 0
            schema = pa.schema(zip(lines.names, stored, strict=True))
            with pa.ipc.new_stream(spool, schema) as writer:
                while rows := list(
                    itertools.islice(parsed["data"], 1 + _BATCH_VALUES // len(stored))
                ):
                    batch = pa.record_batch(list(zip(*rows, strict=True)), schema=schema)
                    whole = {j for j in whole if _is_whole(batch[j])}
                    n_rows += len(rows)
                    writer.write_batch(batch)
        except arff.ArffException as error:
            fault = _FAULTS.get(type(error), "it is malformed, or no @data line follows")
            raise ValueError(f"Line {lines.number or 1} is not valid ARFF: {fault}.") from None
    spool.flush()
    # Whole numbers are given as integers, so that a label 1 is not written 1.0.
    types = [pa.int64() if j in whole else each for j, each in enumerate(stored)]
    types = [pa.timestamp("s") if j in lines.dates else each for j, each in enumerate(types)]

    def typed(column: pa.Array, j: int) -> pa.Array:
        if j in lines.dates:
            return pc.strptime(column, lines.dates[j], "s")
        return column.cast(types[j])

    def read(positions: list[int], rows: int) -> Generator[pa.RecordBatch, None, None]:
        with path.open("rb") as content:
            content.seek(0)
            for batch in pa.ipc.open_stream(content):
                columns = {str(j): typed(batch[j], j) for j in positions}
                yield from pa.table(columns).to_batches(rows)

    nominal = {j for j, kind in enumerate(declared) if kind != "REAL"}
    return Source(
        file.title, lines.names, types, read, categorical=nominal, format="arff", n_rows=n_rows
    )


def _is_whole(column: pa.Array) -> bool:
    values = column.drop_null().to_numpy()
    return bool(((values == np.floor(values)) & (np.abs(values) < 2**53)).all())


class _Lines:
    """A file's lines without what Weka and MOA allow and liac-arff refuses or misreads."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines, self.number = lines, 0
        self.names: list[str] = []
        self.dates: dict[int, str] = {}  # formats for strptime

    def __iter__(self) -> Iterator[str]:
        yield "@relation r"
        plain = self._declaration
        for line in self._lines:
            self.number += 1
            line = (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()
            yield plain(line)
            if line.lower().startswith("@data"):
                plain = self._row

    def _declaration(self, line: str) -> str:
        if not (found := _ATTRIBUTE.fullmatch(line)):
            return "" if line.lower().startswith("@relation") else line
        name, kind, rest = found.groups()
        if kind.lower() == "date":
            pattern = _unquoted(rest) or "yyyy-MM-dd'T'HH:mm:ss"
            fields = re.sub("|".join(_DATE_FIELDS), lambda field: _DATE_FIELDS[field[0]], pattern)
            self.dates[len(self.names)], kind = fields.replace("'", ""), "string"
        elif kind.lower() in ("integer", "numeric"):  # liac-arff would cut an integer's fraction
            kind = "real"
        elif kind.startswith("{"):
            kind = f"{{{_values(kind[1:-1])}}}"
        self.names.append(_unquoted(name))
        return f"@attribute c{len(self.names)} {kind}"

    def _row(self, line: str) -> str:
        if line.endswith("}") and re.search(r"[\s,}]\{\s*[-+.\deE]+\s*\}$", line):
            raise ValueError(f"Line {self.number} has an instance weight. Remove the weights.")
        if line.startswith("{"):
            return re.sub(r",\s*\}$", "}", line)
        if "," not in line and len(self.names) > 1:
            line = ",".join(
                re.findall(rf"{_QUOTED}|[^\t]+" if "\t" in line else rf"{_QUOTED}|\S+", line)
            )
        return _values(line) if re.search(r"""[\s'"{}]""", line) else line.rstrip(",")


def _values(text: str) -> str:
    return ",".join(quoted or arff.encode_string(bare) for quoted, bare in _VALUE.findall(text))


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text
