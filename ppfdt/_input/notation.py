"""How numbers and missing values are written in text."""

import math
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._kernels.threads import lazy

MISSING_TEXTS = ("", "?")
# These are missing among numbers only: among categories, NA is a country and None is an answer.
MISSING_NUMBER_TEXTS = frozenset({*MISSING_TEXTS, "na", "n/a", "#n/a", "nan", "null", "none"})

_GROUP_MARKS = {".": "[.]", ",": ",", " ": "[ \u00a0\u202f]", "'": "['\u2019]"}


@dataclass(frozen=True)
class Notation:
    """The marks in numbers, and the spellings of a missing value.

    The default is a program's way: a decimal point, and no mark between the thousands.
    """

    decimal: str | None = None
    thousands: str | None = None
    separator: str | None = None  # of the file that had these marks
    missing: frozenset[str] = frozenset()  # further spellings of a missing value
    codes: frozenset[float] = frozenset()  # the numbers among those

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.thousands not in {None, *_GROUP_MARKS} - {self.decimal or ""}:
            raise ValueError(
                "The mark for thousands must be a point, a comma, an apostrophe or a space, and "
                f"differ from the decimal mark, not {self.thousands!r}."
            )

    def with_missing(self, texts: list[str]) -> Self:
        """Add spellings of a missing value. A number stands for every spelling of its value."""
        numbers = {_parse_number(self, text) for text in texts}
        numbers |= {
            _parse_number(PLAIN, text) for text in texts if _parse_number(self, text) is None
        }
        codes = {number for number in numbers if number is not None and not math.isnan(number)}
        return replace(self, missing=self.missing.union(texts), codes=self.codes | codes)

    def with_missing_of(self, other: "Notation") -> Self:
        """Add another notation's spellings of a missing value."""
        return replace(self, missing=self.missing | other.missing, codes=self.codes | other.codes)

    @property
    def decimal_mark(self) -> str:
        return self.decimal or ("," if self.thousands == "." else ".")

    @property
    def group_mark(self) -> str | None:
        """A pattern for what stands between the thousands."""
        return _GROUP_MARKS.get(self.thousands or "")

    @property
    def has_marks(self) -> bool:
        return self.decimal == "," or self.thousands is not None

    @lazy
    def pattern(self) -> re.Pattern[str]:
        """What a number looks like. Arrow reads it as Python does."""
        point = f"[{self.decimal_mark}]"
        forms = [f"([0-9]+({point}[0-9]*)?|{point}[0-9]+)(e[-+]?[0-9]+)?", "inf(inity)?", "nan"]
        if self.group_mark:
            forms.append(f"[0-9]{{1,3}}({self.group_mark}[0-9]{{3}})+({point}[0-9]*)?")
        return re.compile(f"(?i)^[-+]?({'|'.join(forms)})$")

    def number(self, text: str) -> float | None:
        """Read a cell of a number column: NaN if it is missing, and None if it is no number."""
        text = text.strip()
        if text in self.missing or text.lower() in MISSING_NUMBER_TEXTS:
            return math.nan
        number = _parse_number(self, text)
        return math.nan if number in self.codes else number

    def is_missing(self, text: str) -> bool:
        """Tell whether a cell of any column is one of the further spellings of a missing value."""
        text = text.strip()
        return text in self.missing or (
            bool(self.codes) and _parse_number(self, text) in self.codes
        )

    def are_codes(self, numbers: np.ndarray) -> np.ndarray:
        """Mark the numbers that mean a missing value, at the precision at which they are stored."""
        with np.errstate(over="ignore"):
            codes = np.array([*self.codes], numbers.dtype if numbers.dtype.kind == "f" else float)
        return np.isin(numbers, codes)


PLAIN = Notation()


def _parse_number(notation: Notation, text: str) -> float | None:
    if not notation.pattern.fullmatch(text):
        return None
    if notation.group_mark:
        text = re.sub(notation.group_mark, "", text)
    return float(text.replace(",", "."))
