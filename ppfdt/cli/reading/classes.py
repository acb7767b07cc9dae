"""The label column: its classes, and each row's code."""

import csv
import hashlib
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ppfdt._input.categories import Codes, composed, first_twins
from ppfdt._input.labels import MAX_CLASSES
from ppfdt._input.notation import GAPS
from ppfdt._input.tables import as_table, factorize, get_columns
from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import file_of
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.kinds import Kind, kind_of_values

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")  # as a float holds it exactly, and as it is printed


class LabelCodes:
    """Numbers labels: the `known` classes first, then others in order of appearance."""

    def __init__(self, name: str, known: Iterable[Any] = ()) -> None:
        self._name, self.labels = name, list(known)
        self._known, self._others = Codes(self.labels), dict[Any, int]()

    def encode(self, batch: pa.RecordBatch) -> np.ndarray:
        """Give each row's code, or -1 where it has no label."""
        rows, labels = factorize(get_columns(as_table(batch.select([self._name])))[0])
        return np.array([*map(self._code, labels), -1], np.int32)[rows]

    def _code(self, label: Any) -> int:
        if (code := self._known.find(label)) is not None:
            return code
        if self._known.exact and str(label).strip() in GAPS:
            return -1
        code = self._others.setdefault(composed(label), len(self.labels))
        if code == MAX_CLASSES:
            raise ValueError(
                f"The label {self._name!r} has more than {MAX_CLASSES:,} different values. Is it "
                "an identifier or a measurement?"
            )
        if code == len(self.labels):
            self.labels.append(int(label) if isinstance(label, float) and label % 1 == 0 else label)
        return code


@dataclass(frozen=True)
class LabelSurvey:
    """What one pass over the label column found."""

    classes: list[Any]
    n_labelled: int
    digest: str  # of the sequence of labels
    lengths: list[int]  # of the files, in rows


def survey(
    inputs: Inputs,
    label: str,
    known: list[Any] | None,
    *,
    fixed: bool = True,
    others: Mapping[str, Kind] | None = None,
    observe: Callable[[pa.RecordBatch, np.ndarray], None] | None = None,
) -> LabelSurvey:
    """Find the classes, or check the labels against those `known`, and warn of trouble.

    Unless they are `fixed`, new classes join those. `observe` is shown each batch, with the
    `others` of its columns, and its class codes.
    """
    coder, digest = LabelCodes(label, known or ()), hashlib.sha256()
    lengths, n_labelled = [0] * len(inputs.sources), 0
    kinds = {**(others or {}), label: label_kind(inputs, label, known)}
    with inputs.stream(kinds, "Reading labels") as batches:
        for batch in batches:
            codes = coder.encode(batch)
            spellings = [zlib.crc32(ascii(str(each)).encode()) for each in (*coder.labels, "")]
            digest.update(np.array(spellings, "<u4")[codes].tobytes())
            n_labelled += int((codes >= 0).sum())
            lengths[file_of(batch)] += len(batch)
            if observe:
                observe(batch, codes)
    labels = coder.labels
    if not n_labelled:
        raise ValueError(f"The input has no row with a value in {label!r}.")
    if known and (new := labels[len(known) :]):
        mismatch = (
            f"Column {label!r} holds {_terminal.listing(new)}, but the classes are "
            f"{_terminal.listing(known)}."
        )
        if fixed:
            raise ValueError(
                f"{mismatch} They are fixed, as by --classes or a noise file with a label epsilon."
            )
        if any(isinstance(each, float) for each in new):
            raise ValueError(f"{mismatch} A new one must be a whole number too.")
        _terminal.say(f"New classes: {_terminal.listing(new)}.")
    warn_of_unlabelled(sum(lengths) - n_labelled, label)
    if twins := first_twins(labels):
        _terminal.warn(f"{twins[0]!r} and {twins[1]!r} are taken as two classes.")
    if len(labels) == 1:
        _terminal.warn(f"Every row has the class {labels[0]!r}.")
    classes = sorted(labels if known else as_classes(labels))
    return LabelSurvey(
        known if known and fixed else classes, n_labelled, digest.hexdigest(), lengths
    )


def label_kind(inputs: Columns, label: str, known: list[Any] | None) -> Kind:
    """Give the kind whose values equal the `known` classes, or else the one to find classes in."""
    inputs.require([label])
    if known:
        inputs.categories[label] = known
        return kind_of_values(known)
    return Kind.BOOLEAN if inputs.types(label) == {pa.bool_()} else Kind.TEXT


def as_classes(labels: list[Any]) -> list[Any]:
    """Turn text into integers if all of it will be written back as it was typed."""
    whole = all(isinstance(label, str) and _WHOLE.fullmatch(label) for label in labels)
    return list(map(int, labels)) if whole else labels


def parse_classes(setting: str) -> list[Any]:
    """Give the classes of --classes, sorted."""
    names = {name.strip() for name in next(csv.reader([setting], skipinitialspace=True))}
    if len(names) < 2 or "" in names:
        raise ValueError(f"--classes takes two or more classes, got {setting!r}.")
    return sorted(as_classes(list(names)))


def with_labels(table: pa.Table, label: str) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """Give the features and labels of the rows that have one, and the mask of those rows."""
    kept = table[label].is_valid().to_numpy()
    if not kept.any():
        raise ValueError(f"The input has no row with a value in {label!r}.")
    warn_of_unlabelled(len(kept) - kept.sum(), label)
    table = table.filter(kept)
    return table.drop_columns([label]), table[label].cast(pa.string()).to_numpy(), kept


def warn_of_unlabelled(count: int, label: str) -> None:
    """Say how many rows are left out, if any are."""
    if count:
        _terminal.warn(f"Rows with no value in {label!r} are left out: {count:,}.")
