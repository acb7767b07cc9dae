"""Measure a model: test-then-train on a stream, and accuracy against exposure across noises."""

from ppfdt.evaluation._prequential import Prequential, prequential
from ppfdt.evaluation._tradeoff import tradeoff
from ppfdt.evaluation._tradeoff_result import Tradeoff

__all__ = ["Prequential", "Tradeoff", "prequential", "tradeoff"]
