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
from ppfdt._input.notation import MISSING_TEXTS
from ppfdt._input.tables import as_table, factorize, get_columns
from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import file_index
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.kinds import Kind, kind_of_values
from ppfdt.cli.reading.values import Request

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")  # as a float holds it exactly, and as it is printed


class LabelCodes:
    """A numbering of labels: the `known` classes first, then others in order of appearance."""

    def __init__(self, name: str, known: Iterable[Any] = ()) -> None:
        self.labels = list(known)  # by code
        self._name = name
        self._known = Codes(self.labels)
        self._others: dict[Any, int] = {}

    def encode(self, batch: pa.RecordBatch) -> np.ndarray:
        """Give each row's code, or -1 where it has no label."""
        (column,) = get_columns(as_table(batch.select([self._name])))
        indices, labels = factorize(column)
        return np.array([*map(self._code, labels), -1], np.int32)[indices]

    def _code(self, label: Any) -> int:
        code = self._known.find(label)
        if code is not None:
            return code
        if self._known.exact and str(label).strip() in MISSING_TEXTS:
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


def survey_labels(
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
    coder = LabelCodes(label, known or ())
    digest = hashlib.sha256()
    lengths = [0] * len(inputs.readers)
    n_labelled = 0
    kinds = {**(others or {}), label: label_kind(inputs, label, known)}
    with inputs.stream(Request(kinds), "Reading labels") as batches:
        for batch in batches:
            codes = coder.encode(batch)
            hashes = [zlib.crc32(ascii(str(name)).encode()) for name in (*coder.labels, "")]
            digest.update(np.array(hashes, "<u4")[codes].tobytes())
            n_labelled += int((codes >= 0).sum())
            lengths[file_index(batch)] += len(batch)
            if observe:
                observe(batch, codes)
    labels = coder.labels
    require_labelled(n_labelled, label)
    if known and len(labels) > len(known):
        _check_new_classes(label, known, labels[len(known) :], fixed)
    warn_of_unlabelled(sum(lengths) - n_labelled, label)
    twins = first_twins(labels)
    if twins:
        _terminal.warn(f"{twins[0]!r} and {twins[1]!r} are taken as two classes.")
    if len(labels) == 1:
        _terminal.warn(f"Every row has the class {labels[0]!r}.")
    classes = known if known and fixed else sorted(labels if known else as_classes(labels))
    return LabelSurvey(classes, n_labelled, digest.hexdigest(), lengths)


def _check_new_classes(label: str, known: list[Any], new: list[Any], fixed: bool) -> None:
    mismatch = (
        f"Column {label!r} holds {_terminal.listing(new)}, but the classes are "
        f"{_terminal.listing(known)}."
    )
    if fixed:
        raise ValueError(
            f"{mismatch} They are fixed, as by --classes or a noise file with a label epsilon."
        )
    if any(isinstance(value, float) for value in new):
        raise ValueError(f"{mismatch} A new one must be a whole number too.")
    _terminal.say(f"New classes: {_terminal.listing(new)}.")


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


def split_labels(table: pa.Table, label: str) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """Give the features and labels of the rows that have one, and the mask of those rows."""
    kept = table[label].is_valid().to_numpy()
    require_labelled(kept.sum(), label)
    warn_of_unlabelled(len(kept) - kept.sum(), label)
    table = table.filter(kept)
    return table.drop_columns([label]), table[label].cast(pa.string()).to_numpy(), kept


def require_labelled(count: int, label: str) -> None:
    """Refuse an input whose `count` of labelled rows is 0."""
    if not count:
        raise ValueError(f"The input has no row with a value in {label!r}.")


def warn_of_unlabelled(count: int, label: str) -> None:
    """Say how many rows are left out, if any are."""
    if count:
        _terminal.warn(f"Rows with no value in {label!r} are left out: {count:,}.")
