"""Decide what a column of text holds, by counting what its cells look like."""

import math
import re
from collections.abc import Iterable, Sequence
from enum import Enum

from ppfdt._input.dates import FORMATS, ISO, date_seconds, may_be_date
from ppfdt._input.notation import PLAIN, Notation

MANY_VALUES = 33  # more than the categories that a leaf tells apart

# A number as people write it: with any marks, a sign, a currency, or a short unit.
is_number_like = re.compile(
    "[-+(\u2212\u2013 ]*(?:[$€£¥₹] ?|[A-Z]{3} )?-?[.,]?[0-9][0-9.,'\u2019 \u00a0\u202f]*"
    "(?:[eE][-+]?[0-9]+)?(?:[-%$€£¥₹)]|[ \u00a0][A-Za-z°]{1,5}|[kKmM]|[kcm][gm])?"
).fullmatch

_has_leading_zero = re.compile("0[0-9]").match
_TRIED_DATES = 256  # different ones, on which every format is tried


class Content(Enum):
    """What a column holds."""

    NUMBERS = "numbers"
    DATES = "dates"
    BOOLEANS = "booleans"
    CATEGORIES = "categories"


class CellCounts:
    """The cells of one column, apart from its gaps."""

    def __init__(self, notation: Notation = PLAIN, formats: Sequence[str] = FORMATS) -> None:
        self.notation = notation
        self.formats = list(formats)  # those that have read the most dates
        self.has_local_dates = False  # that are not ISO 8601, so that `formats` is narrowed
        self.different = self.present = self.numbers = self.dates = self.booleans = 0
        self._fractions = self._codes = self._amounts = 0
        self._amount_texts: set[str] = set()

    def add(self, cells: Iterable[tuple[str, int]]) -> None:
        """Count some different texts, each with its number of cells."""
        others: dict[str, int] = {}
        for text, count in cells:
            text = text.strip()
            number = self.notation.number(text)
            self.different += 1
            if number is None:
                others[text] = others.get(text, 0) + count
            elif not math.isnan(number):
                self.present += count
                self.numbers += count
                self._fractions += number % 1 > 0
                self._codes += bool(_has_leading_zero(text))
        dates = self._dates_among(others)
        for text, count in others.items():
            self.present += count
            if text in dates:
                self.dates += count
            elif text.lower() in ("true", "false"):
                self.booleans += count
            elif is_number_like(text):
                self._amounts += count
                if len(self._amount_texts) < 100:
                    self._amount_texts.add(text)

    def add_numbers(self, count: int) -> None:
        """Count cells that a quicker reader has found to be numbers."""
        self.present += count
        self.numbers += count

    def _dates_among(self, texts: Iterable[str]) -> set[str]:
        """Find the dates, and narrow the formats to those that read the most of them."""
        candidates = list(filter(may_be_date, texts))
        iso = {text for text in candidates if date_seconds(text, ISO) is not None}
        others = [text for text in candidates if text not in iso]
        found: list[str] = []
        for some in (others[:_TRIED_DATES], others[_TRIED_DATES:]):
            read = {
                form: [text for text in some if date_seconds(text, form) is not None]
                for form in self.formats
            }
            if not (most := max(read.values(), key=len)):
                break
            self.formats = [form for form in read if len(read[form]) == len(most)]
            self.has_local_dates = True
            found += most
        return iso.union(found)

    @property
    def date_formats(self) -> list[str]:
        """The formats that the dates may have."""
        return self.formats if self.has_local_dates else [ISO]

    def in_a_file(self) -> Content:
        """Where every value is text, the majority decides. Reading then finds the odd cells."""
        if 2 * self.dates >= self.present and self.dates > self.numbers:
            return Content.DATES
        # 5 kg and 6 kg share a unit, which 1. Male and 2. Female do not.
        units = {re.sub("[^A-Za-z]", "", text) for text in self._amount_texts}
        is_numbered = "" not in units and len(units) == len(self._amount_texts)
        if 2 * (self.numbers + self._amounts * (not is_numbered)) >= self.present:
            return Content.NUMBERS
        return Content.BOOLEANS if self.booleans == self.present else Content.CATEGORIES

    def if_unanimous(self) -> Content:
        """For a column that may hold anything: it is categories unless all its cells agree."""
        if self.present in (self.numbers, self.dates, self.booleans):
            return self.in_a_file()
        return Content.CATEGORIES

    def among_types(self, is_all_text: bool) -> Content:
        """Where values have types, text means categories unless it plainly holds amounts.

        Whole numbers may well be codes, unless the whole row is text, as a reader of CSV gives it.
        """
        if self.different < MANY_VALUES:
            return Content.CATEGORIES
        least = self.present - self.present // MANY_VALUES  # so that a typo is found, not learnt
        if self.dates >= least > 0:
            return Content.DATES
        are_amounts = not self._codes and (self._fractions or is_all_text)
        return Content.NUMBERS if self.numbers >= least and are_amounts else Content.CATEGORIES
