"""The noise that a data owner adds, and that an analyst's learner allows for."""

from ._additive import GaussianNoise, LaplaceNoise, UniformNoise
from ._base import Noise
from ._local_dp import LocalDPNoise
from ._sampled import SampledDPNoise

__all__ = [
    "GaussianNoise",
    "LaplaceNoise",
    "LocalDPNoise",
    "Noise",
    "SampledDPNoise",
    "UniformNoise",
]
