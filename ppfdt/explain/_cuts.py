"""A cut as text: as short as it can be while ``value <= cut`` holds for the same values.

If a column holds only multiples of a step (see `_resolution`), any number from the multiple at or
below the cut, up to the next one, splits it alike. Otherwise any float may occur, and only the cut
itself will do.
"""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import ROUND_DOWN, Context, Decimal
from fractions import Fraction

from ppfdt._input.dates import CLOCK
from ppfdt.explain._resolution import DAY, MINUTE

EPOCH = datetime(1970, 1, 1)
ROUNDING_ERROR = 1e-12  # relative, of a decimal that has been computed and not read


@dataclass(frozen=True)
class ColumnFormat:
    """How the cuts and values of one number column are written."""

    resolution: Fraction | None = None  # the step of its values, if it is known
    date_format: str | None = None  # from `Schema.dates`, if the values are dates in seconds

    def shorten(self, cut: float) -> float:
        """Give a short number that splits the multiples of the resolution as `cut` does."""
        step = self.resolution
        if step is None or not math.isfinite(cut):
            return cut
        below = Fraction(cut) // step * step
        if step >= 1:
            return float(below)
        # A float only comes near a decimal, and from either side: 0.1 * 3 is above 0.3. So the cut
        # goes halfway between two, unless it is so near one that it might split its spellings.
        nearest = round(Fraction(cut) / step) * step
        if math.isclose(cut, nearest, rel_tol=ROUNDING_ERROR):
            return cut
        return float(below + step / 2)

    def text(self, value: float) -> str:
        """Write a cut or a value exactly."""
        if self.date_format is None or not math.isfinite(value):
            return number_text(value)
        if self.date_format == CLOCK:
            return clock_text(value)
        return date_text(value, self.resolution)

    def brief_text(self, value: float, spread: float) -> str:
        """Write a cut for a picture. An ellipsis marks digits that have been dropped."""
        text = self.text(value)
        if self.resolution is not None or not math.isfinite(value):
            return text
        if ":" not in text:
            return leading_digits(value, spread)
        to_the_second, _, fraction = text.partition(".")
        return f"{to_the_second}…" if fraction else text


def number_text(number: float) -> str:
    """Give the fewest digits that read back as this float64."""
    return repr(number + 0.0).removesuffix(".0")  # adding 0 turns -0.0 into 0.0


def date_text(seconds: float, resolution: Fraction | None) -> str:
    """Write seconds since 1970 in ISO 8601 and UTC, down to the column's resolution at least."""
    whole, fraction = split_seconds(seconds)
    try:
        moment = EPOCH + timedelta(seconds=whole)
    except OverflowError:  # outside the years 1 to 9999
        return number_text(seconds)
    if resolution is not None and not fraction:
        if resolution >= DAY and whole % DAY == 0:
            return moment.date().isoformat()
        if resolution >= MINUTE and whole % MINUTE == 0:
            return moment.isoformat(" ", "minutes")
    return moment.isoformat(" ", "seconds") + fraction


def clock_text(seconds: float) -> str:
    """Write a time of day or a duration as H:MM:SS."""
    whole, fraction = split_seconds(abs(seconds))
    sign = "-" if seconds < 0 else ""
    return f"{sign}{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}{fraction}"


def split_seconds(seconds: float) -> tuple[int, str]:
    """Give the whole seconds, rounded down, and the digits of the rest, such as ".25" or ""."""
    whole = math.floor(seconds)
    rest = Decimal(repr(seconds)) - whole
    return whole, f"{rest:f}".removeprefix("0") if rest else ""


def leading_digits(number: float, spread: float) -> str:
    """Keep the digits that resolve a thousandth of `spread`, and mark the rest as dropped."""
    exact = Decimal(repr(number))
    digits = max(exact.adjusted() - Decimal(spread).adjusted() + 4, 3)
    if abs(number) < 1e16:  # keep all the digits before the point, and one after it
        digits = max(digits, exact.adjusted() + 2)
    kept = Context(prec=digits, rounding=ROUND_DOWN).plus(exact)
    if kept == exact:
        return number_text(number)
    mantissa, mark, exponent = f"{kept:g}".partition("e")
    return f"{mantissa}…{mark}{exponent}"
