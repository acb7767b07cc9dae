"""Decide what a column of text holds, by counting what its cells look like."""

import math
import re
from collections import Counter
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
_has_date_shape = re.compile(r"\d:\d\d|\b(19|20)\d\d\b\W+\w|\w\W+(19|20)\d\d\b").search
_KEPT_TEXTS = 256
_TRIED_DATES = 64  # at a time, after which a format that lags behind is given up
_MOST_LAG = 16  # dates, so that a few odd cells at the start decide nothing
_YEAR_SECONDS = 365.25 * 86_400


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
        self.texts: set[str] = set()  # the first different ones
        self.present = self.numbers = self.dates = self.booleans = 0
        self._days: dict[str, list[float]] = {form: [] for form in formats}  # the first it reads
        self._hits = Counter[str]()  # by format
        self._fractions = self._codes = self._amounts = 0
        self._amount_texts: set[str] = set()

    def add(self, cells: Iterable[tuple[str, int]]) -> None:
        """Count some different texts, each with its number of cells."""
        others: dict[str, int] = {}
        for text, count in cells:
            text = text.strip()
            number = self.notation.number(text)
            if len(self.texts) < _KEPT_TEXTS:
                self.texts.add(text)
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
        has_own_format = not set(FORMATS).issuperset(self._days)
        candidates = [text for text in texts if has_own_format or may_be_date(text)]
        found = {text for text in candidates if date_seconds(text, ISO) is not None}
        others = [text for text in candidates if text not in found]
        for start in range(0, len(others), _TRIED_DATES):
            read = self._try_formats(others[start : start + _TRIED_DATES])
            if not self._hits:
                break
            found.update(read[self.formats[0]])
        return found

    def _try_formats(self, texts: list[str]) -> dict[str, list[str]]:
        """Give the texts that each format reads, and find the best formats so far."""
        read: dict[str, list[str]] = {}
        for form, days in self._days.items():
            moments = {text: date_seconds(text, form) for text in texts}
            read[form] = [text for text in texts if moments[text] is not None]
            days += [moment for moment in moments.values() if moment is not None]
            del days[_KEPT_TEXTS:]
        self._hits += Counter({form: len(read[form]) for form in read})
        if not self._hits:
            return read
        most = max(self._hits.values())
        self._days = {
            f: days for f, days in self._days.items() if most - self._hits[f] <= _MOST_LAG
        }
        best = [form for form in self._days if self._hits[form] == most]
        # In 24/01/31 either end may be the year. The wrong one scatters the dates over decades.
        years = {form: len({day // _YEAR_SECONDS for day in self._days[form]}) for form in best}
        self.formats = [form for form in best if years[form] <= max(2 * min(years.values()), 7)]
        self.has_local_dates = True
        return read

    @property
    def resembles_dates(self) -> bool:
        """Whether most of many different texts have a year or a time in them."""
        n_dated = sum(bool(_has_date_shape(text)) for text in self.texts)
        return n_dated >= MANY_VALUES and 2 * n_dated > len(self.texts)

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
        if len(self.texts) < MANY_VALUES:
            return Content.CATEGORIES
        least = self.present - self.present // MANY_VALUES  # so that a typo is found, not learnt
        if self.dates >= least > 0:
            return Content.DATES
        are_amounts = not self._codes and (self._fractions or is_all_text)
        return Content.NUMBERS if self.numbers >= least and are_amounts else Content.CATEGORIES
