"""The noise that a data owner adds, and that an analyst's learner allows for."""

from ._additive import GaussianNoise, LaplaceNoise, UniformNoise
from ._base import Noise
from ._count_dp import CountDPNoise
from ._local_dp import LocalDPNoise
from ._noisy_counts import NoisyCounts
from ._sampled import SampledDPNoise

__all__ = [
    "CountDPNoise",
    "GaussianNoise",
    "LaplaceNoise",
    "LocalDPNoise",
    "Noise",
    "NoisyCounts",
    "SampledDPNoise",
    "UniformNoise",
]
