"""Which category a value is. Models, noises and the command line all decide it here.

There are three degrees of likeness. Values with one `composed` form are the same category. A value
that is no category is looked up by its `spelling`, so that 1 finds '1'. Categories with one
`resemblance`, such as 'Red' and 'red ', stay apart, but get a warning.
"""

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
    """A placeholder for a category whose name is withheld. No value matches it."""

    TEXT = "text"
    NUMBER = "number"  # or a boolean


def named(categories: Iterable[Any]) -> dict[int, Any]:
    """Give the categories that have a name, by their codes."""
    return {code: value for code, value in enumerate(categories) if type(value) is not Unnamed}


def is_text(category: Any) -> bool:
    return isinstance(category, str) or category is Unnamed.TEXT


class Codes:
    """A look-up table from a value to its code, which is its position in a list of categories."""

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
        extended = Codes(())
        extended.size = self.size + len(new)
        extended.exact = self.exact | new
        vars(extended)["_composed"] = self._composed | {
            composed(value): code for value, code in new.items()
        }
        first_like = self.first_like.copy()
        for value in new:
            if isinstance(value, str):
                first_like.setdefault(resemblance(value), value)
        vars(extended)["first_like"] = first_like
        return extended

    @lazy
    def first_like(self) -> dict[str, str]:
        """The first text category of each resemblance."""
        return {resemblance(v): v for v in reversed(self.exact) if isinstance(v, str)}

    @lazy
    def _composed(self) -> dict[Any, int]:
        return {composed(value): code for value, code in reversed(self.exact.items())}

    @lazy
    def _spelt(self) -> dict[str, int]:
        """The first code of each spelling."""
        return {
            spelling(form): code
            for value, code in reversed(self.exact.items())
            if value is not None
            for form in _precisions(value)
        }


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
            widened = [float(near), float(str(near))]  # exactly, and by way of its printed form
            if value in widened or (narrow is np.float32 and near % 1):
                forms += widened
    return forms


def resemblance(value: Any) -> str:
    """Give text that is the same for categories which a person would take for one."""
    words = normalize("NFKC", str(value)).casefold().split()
    return " ".join(words).removesuffix(".0").rstrip(".")


def first_twins(categories: Iterable[Any]) -> tuple[Any, Any] | None:
    """Give the first two categories that differ only in case, spaces or a final point."""
    first: dict[str, Any] = {}
    for value in categories:
        twin = first.setdefault(resemblance(value), value)
        if twin != value:
            return twin, value
    return None
