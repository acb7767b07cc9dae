"""Turn the row ids of repeatable noise into AES blocks of 16 bytes.

An id has one block in any dtype or file: 7, 7.0 and "7" are the same id, and "007" is another.
"""

import hashlib
import re
from decimal import Decimal
from numbers import Integral
from typing import Any
from unicodedata import normalize
from uuid import UUID

import narwhals.stable.v2 as nw
import numpy as np

from ._labels import as_column

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# A whole number that went through a float on its way to a file. Leading zeros are part of a name.
_FLOAT_TEXT = re.compile(r"-?(0|[1-9][0-9]*)(\.0+|(\.[0-9]+)?e\+[0-9]{2})")


def id_blocks(ids: Any) -> np.ndarray:
    """Give [id][2] of uint64: an integer id and 0, or else a hash of the id's text."""
    values = _as_array(ids)
    if values.dtype.kind == "f" and _is_exact_integer(values).all():
        values = values.astype(np.int64)
    if values.dtype.kind in "iu" and values.max(initial=0) < 2**63:
        return np.stack([values.astype("<u8"), np.zeros(len(values), "<u8")], axis=1)
    # Floats stay NumPy's, whose type says how many digits they hold.
    scalars = values if values.dtype.kind in "fmM" else values.tolist()
    texts = [_canonical_text(value) for value in scalars]
    if "" in texts:
        raise ValueError(
            f"The id of row {texts.index('')} is missing. Repeatable noise needs one for every row."
        )
    return np.frombuffer(b"".join(map(_block, texts)), "<u8").reshape(-1, 2)


def first_repeat(blocks: np.ndarray) -> tuple[int, int] | None:
    """Give the earliest two rows that have the same id, if there are any."""
    folded = np.sort(blocks[:, 0] ^ blocks[:, 1])
    if not (folded[1:] == folded[:-1]).any():  # the usual case, and far quicker to tell
        return None
    order = np.lexsort(blocks.T)
    repeats = np.flatnonzero((blocks[order[1:]] == blocks[order[:-1]]).all(axis=1))
    return min(zip(order[repeats].tolist(), order[repeats + 1].tolist(), strict=True), default=None)


def _as_array(ids: Any) -> np.ndarray:
    """Give the ids as an array, of objects wherever a NumPy dtype would lose digits or nulls."""
    is_typed = isinstance(ids, range) or nw.dependencies.is_pandas_index(ids)
    column = as_column(np.asarray(ids) if is_typed else ids, "ids", "id")
    if isinstance(column, np.ndarray):
        return np.array(column.tolist(), object) if np.ma.is_masked(column) else np.asarray(column)
    is_plain = column.dtype.is_numeric() and column.dtype not in (nw.Int128, nw.UInt128, nw.Decimal)
    if is_plain and not column.null_count():
        return column.to_numpy()
    return np.fromiter(column.to_list(), object, len(column))


def _is_exact_integer(values: Any) -> Any:
    """Mark the whole floats that no other whole number could have been rounded to."""
    digits = min(np.finfo(values.dtype).nmant + 1, 63)
    return (values == np.rint(values)) & (np.abs(values) < 2.0**digits)


def _canonical_text(value: Any) -> str:
    """Spell an id in one way, whatever its type. A missing one is the empty text."""
    if isinstance(value, str):
        text = normalize("NFC", value.strip())
        if _FLOAT_TEXT.fullmatch(text):
            number = Decimal(text)
            if number == int(number):
                return str(int(number))
        return text
    if isinstance(value, int | Integral) and not isinstance(value, bool | np.timedelta64):
        return str(int(value))
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    if isinstance(value, Decimal):
        return _canonical_text(format(value, "f"))
    if isinstance(value, UUID):
        return _canonical_text(str(value))
    if not isinstance(value, float | np.floating):
        raise TypeError(
            f"Ids must be whole numbers or text, not {type(value).__name__}. Convert them to text."
        )
    if not _is_exact_integer(np.asarray(value)):
        raise ValueError(
            f"The id {value} is a float that has a fraction, or is so large that it may have lost "
            "digits. Read the ids from their source as integers or as text."
        )
    return str(int(value))


def _block(text: str) -> bytes:
    """Give an id's 16 bytes: those of an int64 and then zeros, or else half a SHA-256."""
    if _INTEGER.fullmatch(text):
        number = int(text)
        if -(2**63) <= number < 2**63:
            return (number % 2**64).to_bytes(16, "little")
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:16]
