"""Streaming decision trees that learn from rows blurred with noise for privacy."""

from importlib import import_module
from typing import TYPE_CHECKING

from ppfdt import _moved  # noqa: F401

__version__ = "0.2.0"

__all__ = [
    "AuditReport",
    "CountDPNoise",
    "GaussianNoise",
    "LaplaceNoise",
    "LocalDPNoise",
    "Noise",
    "NoisyCounts",
    "PPFDTClassifier",
    "PPFDTForestClassifier",
    "Restorer",
    "SampledDPNoise",
    "UniformNoise",
    "active_kernel",
    "audit",
    "load",
    "merge",
]

if TYPE_CHECKING:
    from ppfdt._audit import AuditReport, audit
    from ppfdt._classifier import PPFDTClassifier
    from ppfdt._forest import PPFDTForestClassifier
    from ppfdt._kernels.simd import active_kernel
    from ppfdt._load import load
    from ppfdt._merge import merge
    from ppfdt._restore import Restorer
    from ppfdt.noise import (
        CountDPNoise,
        GaussianNoise,
        LaplaceNoise,
        LocalDPNoise,
        Noise,
        NoisyCounts,
        SampledDPNoise,
        UniformNoise,
    )
else:
    # Nothing slow is imported before it is used: scoring needs no scikit-learn, and the command
    # line must be ready for Ctrl-C at once.
    _LATE = {name: "noise" for name in __all__ if name.endswith("Noise")} | {
        "AuditReport": "_audit",
        "NoisyCounts": "noise",
        "PPFDTClassifier": "_classifier",
        "PPFDTForestClassifier": "_forest",
        "Restorer": "_restore",
        "active_kernel": "_kernels.simd",
        "audit": "_audit",
        "load": "_load",
        "merge": "_merge",
    }

    def __getattr__(name: str) -> object:
        if name == "noise":
            return import_module("ppfdt.noise")
        if name not in _LATE:
            raise AttributeError(f"module 'ppfdt' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"ppfdt.{_LATE[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
