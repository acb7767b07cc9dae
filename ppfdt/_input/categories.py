"""Which category a value is. Models, noises and the command line all decide it here."""

import re
from collections.abc import Iterable
from enum import Enum
from typing import Any
from unicodedata import normalize

import numpy as np

from ppfdt._kernels.threads import lazy

# What a spreadsheet would run. An apostrophe in front stops it.
FORMULA = r"(\s*[=+\-@]|[\t\r])"

_GUARD = re.compile(f"^'+(?={FORMULA})")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.0+|(\.[0-9]+)?e[-+][0-9]{1,2})")


class Unnamed(Enum):
    """Keeps the place of a category whose name is withheld. No value matches it."""

    TEXT = "text"
    NUMBER = "number"  # or a boolean


def named(categories: Iterable[Any]) -> dict[int, Any]:
    """Give the categories that have a name, by their codes."""
    return {code: value for code, value in enumerate(categories) if type(value) is not Unnamed}


def is_text(category: Any) -> bool:
    return isinstance(category, str) or category is Unnamed.TEXT


class Codes:
    """The position of each category in a list."""

    def __init__(self, categories: Iterable[Any]) -> None:
        listed = tuple(categories)
        self.size = len(listed)
        self.exact = {value: code for code, value in named(listed).items()}

    def same(self, value: Any) -> int | None:
        """Find a value, whether its accents are characters of their own or not."""
        code = self.exact.get(value)
        return self._composed.get(composed(value)) if code is None else code

    def find(self, value: Any) -> int | None:
        """Find a value, or else the category that it was before a file or a type changed it."""
        code = self.same(value)
        return self._spelt.get(spelling(value)) if code is None else code

    def plus(self, values: Iterable[Any]) -> "Codes":
        """Give a copy with more categories, none of them `same` as another."""
        new = {value: code for code, value in enumerate(values, self.size)}
        twin = Codes(())
        twin.size = self.size + len(new)
        twin.exact = self.exact | new
        vars(twin)["_composed"] = self._composed | {composed(v): code for v, code in new.items()}
        vars(twin)["first_like"] = first = self.first_like.copy()
        for value in new:
            if isinstance(value, str):
                first.setdefault(resemblance(value), value)
        return twin

    @lazy
    def first_like(self) -> dict[str, str]:
        """The first text category of each resemblance."""
        return {resemblance(v): v for v in reversed(self.exact) if isinstance(v, str)}

    @lazy
    def _composed(self) -> dict[Any, int]:
        return {composed(value): code for value, code in reversed(self.exact.items())}

    @lazy
    def _spelt(self) -> dict[str, int]:
        listed = [pair for pair in reversed(self.exact.items()) if pair[0] is not None]
        return {spelling(form): code for value, code in listed for form in _precisions(value)}


def composed(value: Any) -> Any:
    """Give text with its accents composed, and anything else as it is."""
    return normalize("NFC", value) if isinstance(value, str) else value


def spelling(value: Any) -> str:
    """Give text that is the same for 1, 1.0 and ' 1.0', and for True and 'TRUE'."""
    if isinstance(value, float):
        return str(int(value) if value.is_integer() else value)
    text = composed(_GUARD.sub("", str(value).strip()).strip())
    if _FLOAT.fullmatch(text):
        return spelling(float(text)) if "e" in text else text.partition(".")[0]
    return text.lower() if text.lower() in ("true", "false") else text


def _precisions(value: Any) -> list[Any]:
    """Give a value, and what a fraction becomes on its way into or out of a narrower float."""
    forms = [value]
    if isinstance(value, float) and not value.is_integer():
        for narrow in (np.float32, np.float16):
            near = narrow(value if abs(value) < float(np.finfo(narrow).max) else 0)
            pair = [float(near), float(str(near))]
            forms += pair if value in pair or (narrow is np.float32 and near % 1) else []
    return forms


def resemblance(value: Any) -> str:
    """Give text that is the same for categories which a person would take for one."""
    return " ".join(normalize("NFKC", str(value)).casefold().split()).removesuffix(".0").rstrip(".")


def first_twins(categories: Iterable[Any]) -> tuple[Any, Any] | None:
    """Give the first two categories that differ only in case, spaces or a final point."""
    first: dict[str, Any] = {}
    for value in categories:
        if (twin := first.setdefault(resemblance(value), value)) != value:
            return twin, value
    return None
