"""Measure a model: on a stream, across noises, and from the private reports of data owners."""

from importlib import import_module
from typing import TYPE_CHECKING

from ppfdt.evaluation._judge import judge
from ppfdt.evaluation._judgement import Judgement
from ppfdt.evaluation._report import Report, report

__all__ = [
    "Judgement",
    "Prequential",
    "Report",
    "Tradeoff",
    "judge",
    "prequential",
    "report",
    "tradeoff",
]

if TYPE_CHECKING:
    from ppfdt.evaluation._prequential import Prequential, prequential
    from ppfdt.evaluation._tradeoff import tradeoff
    from ppfdt.evaluation._tradeoff_result import Tradeoff
else:
    # These import scikit-learn, which is slow, and which the commands that only score do without.
    _LAZY_MODULES = {
        "Prequential": "_prequential",
        "prequential": "_prequential",
        "tradeoff": "_tradeoff",
        "Tradeoff": "_tradeoff_result",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
