"""Streaming decision trees that learn from rows blurred with noise for privacy."""

from ppfdt._audit import AuditReport, audit
from ppfdt._classifier import PPFDTClassifier
from ppfdt._forest import PPFDTForestClassifier
from ppfdt._load import load
from ppfdt._restore import Restorer
from ppfdt._simd import active_kernel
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
