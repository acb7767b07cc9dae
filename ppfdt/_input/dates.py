"""Read dates, times of day and durations that are written as text. A format is strptime's."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

from ppfdt._input.times import seconds

ISO = "ISO 8601"  # with or without a time and a zone
CLOCK = "H:MM:SS"  # a time of day, or a duration

_BY_NUMBER = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%m/%Y")
_BY_NAME = (
    "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %b %y", "%d/%b/%Y", "%d%b%Y", "%b %d, %Y", "%b %d %Y",
    "%b-%d-%Y", "%Y-%b-%d", "%a, %d %b %Y", "%A, %b %d, %Y", "%a %b %d %Y",
    "%a %b %d %H:%M:%S %Y", "%b %Y", "%b-%Y", "%b-%y",
)  # fmt: skip
# Those that are tried. A time of day may follow any of the dates.
FORMATS = (
    ISO,
    CLOCK,
    *_BY_NUMBER,
    *(form.replace("/", "-") for form in _BY_NUMBER),
    *("%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%y.%m.%d"),
    *_BY_NAME,
    *(form.replace("%b", "%B") for form in _BY_NAME),
)

# A quick test that all of those pass.
may_be_date = re.compile(r"\d[-/.:T]\w+|\d\W*[A-Za-z]{3,9}\W*\d|[A-Za-z]{3}\W\d\d?\W?\W?\d").search

# Whether a format, such as %Y%m%d, writes dates that are numbers too.
is_all_digits = re.compile("(%[YymdjHMS])+").fullmatch

# Stricter than the standard, since 20240131 and 2024-05 may well be something else.
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d|$)|\d{8}T\d")
# The groups are days, hours, minutes, seconds, and AM or PM.
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([AaPp][Mm])?"
)
# The groups are the day, the time, and the sign, hours and minutes of the offset from UTC.
_DAY_AND_TIME = re.compile(r"(.*?\d)[ T,:]+(\d\d?:.*?) ?(?:([-+])(\d\d):?(\d\d)?)? ?(?:Z|UTC|GMT)?")


def date_candidates(text: str, formats: Iterable[str]) -> set[float]:
    """Give the seconds that a cell stands for: none if it is no date, several if it is ambiguous.

    ISO 8601 is understood whatever the formats.
    """
    candidates = {date_seconds(text, form) for form in formats} - {None}
    candidates = candidates or {date_seconds(text, ISO)}
    return {candidate for candidate in candidates if candidate is not None}


def date_seconds(text: str, form: str) -> float | None:
    """Read a cell in one format, or give None. A format with no hour lets any time follow."""
    if form == ISO:
        return _iso_seconds(text)
    if form == CLOCK:
        return _clock_seconds(text)
    match = None if re.search("%[HIX]", form) else _DAY_AND_TIME.fullmatch(text)
    if not match:
        return _strptime_seconds(text, form)
    day_text, time_text, offset_sign, offset_hours, offset_minutes = match.groups()
    day = _strptime_seconds(day_text, form)
    time = _clock_seconds(time_text)
    if day is None or time is None:
        return None
    offset = 3600 * int(offset_hours or 0) + 60 * int(offset_minutes or 0)
    return day + time + (offset if offset_sign == "-" else -offset)


def _iso_seconds(text: str) -> float | None:
    try:
        return seconds(datetime.fromisoformat(text)) if _ISO.match(text) else None
    except ValueError:
        return None


def _clock_seconds(text: str) -> float | None:
    match = _CLOCK.fullmatch(text)
    if not match:
        return None
    *fields, am_or_pm = match.groups()
    days, hours, minutes, rest = (float((field or "0").replace(",", ".")) for field in fields)
    if am_or_pm:
        hours = hours % 12 + (12 if am_or_pm.lower() == "pm" else 0)
    return 86_400 * days + 3600 * hours + 60 * minutes + rest


@lru_cache(maxsize=2**16)  # strptime is slow, and a column has few different days
def _strptime_seconds(text: str, form: str) -> float | None:
    if is_all_digits(form):
        text = text.removesuffix(".0")  # a column with missing values is often stored as floats
        width = len(datetime(2000, 1, 1).strftime(form))
        if not form.startswith("%Y"):  # a number has lost its leading zeros
            text = text.zfill(width)
        if len(text) != width:  # strptime would guess which field has one digit
            return None
    if form in ("%d.%m.%y", "%y.%m.%d") and len(text) < len("01.02.24"):  # 1.2.24 is a version
        return None
    try:
        return seconds(datetime.strptime(text, form))
    except (ValueError, re.error):
        return None
