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
_MAX_LAG = 16  # dates, so that a few odd cells at the start decide nothing
_YEAR_SECONDS = 365.25 * 86_400


class Content(Enum):
    """What a column holds."""

    NUMBERS = "numbers"
    DATES = "dates"
    BOOLEANS = "booleans"
    CATEGORIES = "categories"


class CellCounts:
    """Counts of one text column's cells by what they look like, leaving out missing values.

    Three rules turn the counts into a verdict: `by_majority`, `by_unanimity` and `in_typed_table`.
    """

    def __init__(self, notation: Notation = PLAIN, formats: Sequence[str] = FORMATS) -> None:
        self.notation = notation
        self.formats = list(formats)  # those that have read the most dates
        self.has_local_dates = False  # that are not ISO 8601, so that `formats` is narrowed
        self.texts: set[str] = set()  # the first different ones
        self.n_present = 0
        self.n_numbers = 0
        self.n_dates = 0
        self.n_booleans = 0
        # For each format that is still tried, the first dates that it has read.
        self._seconds_by_format: dict[str, list[float]] = {form: [] for form in formats}
        self._n_read = Counter[str]()  # by format
        self._n_fractions = 0  # among the distinct numbers
        self._n_leading_zeros = 0  # likewise. Numbers such as 007 are codes
        self._n_number_like = 0  # cells such as $5, which are not numbers in this notation
        self._number_like_texts: set[str] = set()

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
                self.n_present += count
                self.n_numbers += count
                self._n_fractions += number % 1 > 0
                self._n_leading_zeros += bool(_has_leading_zero(text))
        date_texts = self._dates_among(others)
        for text, count in others.items():
            self.n_present += count
            if text in date_texts:
                self.n_dates += count
            elif text.lower() in ("true", "false"):
                self.n_booleans += count
            elif is_number_like(text):
                self._n_number_like += count
                if len(self._number_like_texts) < 100:
                    self._number_like_texts.add(text)

    def add_numbers(self, count: int) -> None:
        """Count cells that a quicker reader has found to be numbers."""
        self.n_present += count
        self.n_numbers += count

    def _dates_among(self, texts: Iterable[str]) -> set[str]:
        """Find the dates, and narrow the formats to those that read the most of them."""
        has_own_format = not set(FORMATS).issuperset(self._seconds_by_format)
        candidates = [text for text in texts if has_own_format or may_be_date(text)]
        dates = {text for text in candidates if date_seconds(text, ISO) is not None}
        others = [text for text in candidates if text not in dates]
        for start in range(0, len(others), _TRIED_DATES):
            texts_by_format = self._try_formats(others[start : start + _TRIED_DATES])
            if not self._n_read:
                break
            dates.update(texts_by_format[self.formats[0]])
        return dates

    def _try_formats(self, texts: list[str]) -> dict[str, list[str]]:
        """Give the texts that each format reads, and find the best formats so far."""
        texts_by_format: dict[str, list[str]] = {}
        for form, first_seconds in self._seconds_by_format.items():
            texts_by_format[form] = []
            for text in texts:
                seconds = date_seconds(text, form)
                if seconds is not None:
                    texts_by_format[form].append(text)
                    first_seconds.append(seconds)
                    self._n_read[form] += 1
            del first_seconds[_KEPT_TEXTS:]
        if self._n_read:
            self._narrow_formats()
        return texts_by_format

    def _narrow_formats(self) -> None:
        """Give up the formats that lag far behind, and put the leaders in `formats`."""
        most = max(self._n_read.values())
        self._seconds_by_format = {
            form: seconds
            for form, seconds in self._seconds_by_format.items()
            if most - self._n_read[form] <= _MAX_LAG
        }
        # In 24/01/31 either end may be the year. The wrong one scatters the dates over decades.
        n_years = {
            form: len({second // _YEAR_SECONDS for second in seconds})
            for form, seconds in self._seconds_by_format.items()
            if self._n_read[form] == most
        }
        most_years = max(2 * min(n_years.values()), 7)
        self.formats = [form for form in n_years if n_years[form] <= most_years]
        self.has_local_dates = True

    @property
    def resembles_dates(self) -> bool:
        """Whether most of many different texts have a year or a time in them."""
        n_dated = sum(bool(_has_date_shape(text)) for text in self.texts)
        return n_dated >= MANY_VALUES and 2 * n_dated > len(self.texts)

    @property
    def date_formats(self) -> list[str]:
        """The formats that the dates may have."""
        return self.formats if self.has_local_dates else [ISO]

    def by_majority(self) -> Content:
        """The rule for a file in which all is text. Reading it then finds the odd cells."""
        if 2 * self.n_dates >= self.n_present and self.n_dates > self.n_numbers:
            return Content.DATES
        # 5 kg and 6 kg share a unit, which 1. Male and 2. Female do not.
        units = {re.sub("[^A-Za-z]", "", text) for text in self._number_like_texts}
        is_numbered_list = "" not in units and len(units) == len(self._number_like_texts)
        n_amounts = self.n_numbers if is_numbered_list else self.n_numbers + self._n_number_like
        if 2 * n_amounts >= self.n_present:
            return Content.NUMBERS
        return Content.BOOLEANS if self.n_booleans == self.n_present else Content.CATEGORIES

    def by_unanimity(self) -> Content:
        """The rule for a column that may hold anything: categories, unless all its cells agree."""
        if self.n_present in (self.n_numbers, self.n_dates, self.n_booleans):
            return self.by_majority()
        return Content.CATEGORIES

    def in_typed_table(self, is_all_text: bool) -> Content:
        """The rule where columns have types: text is categories, unless it plainly holds amounts.

        Whole numbers may well be codes, unless the whole row is text, as a reader of CSV gives it.
        """
        if len(self.texts) < MANY_VALUES:
            return Content.CATEGORIES
        # A few odd cells are allowed, so that a typo is reported, and does not make categories.
        least = self.n_present - self.n_present // MANY_VALUES
        if least and self.n_dates >= least:
            return Content.DATES
        are_amounts = not self._n_leading_zeros and (self._n_fractions or is_all_text)
        return Content.NUMBERS if self.n_numbers >= least and are_amounts else Content.CATEGORIES
