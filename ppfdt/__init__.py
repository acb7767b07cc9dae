"""Streaming decision trees that learn from rows blurred with noise for privacy."""

from importlib import import_module
from typing import TYPE_CHECKING

from ppfdt import _moved  # noqa: F401
from ppfdt._kernels.simd import active_kernel
from ppfdt.noise import GaussianNoise, LaplaceNoise, LocalDPNoise, Noise, UniformNoise

__version__ = "0.1.0"

__all__ = [
    "AuditReport",
    "GaussianNoise",
    "LaplaceNoise",
    "LocalDPNoise",
    "Noise",
    "PPFDTClassifier",
    "PPFDTForestClassifier",
    "Restorer",
    "UniformNoise",
    "active_kernel",
    "audit",
    "load",
]

if TYPE_CHECKING:
    from ppfdt._audit import AuditReport, audit
    from ppfdt._classifier import PPFDTClassifier
    from ppfdt._forest import PPFDTForestClassifier
    from ppfdt._load import load
    from ppfdt._restore import Restorer
else:
    # These import scikit-learn, which takes a second that perturbing and batch scoring can save.
    _LATE = {
        "AuditReport": "_audit",
        "PPFDTClassifier": "_classifier",
        "PPFDTForestClassifier": "_forest",
        "Restorer": "_restore",
        "audit": "_audit",
        "load": "_load",
    }

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module 'ppfdt' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"ppfdt.{_LATE[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
