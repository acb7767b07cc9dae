"""Stand in for the modules that released pickles name, and that have moved since."""

import sys
from importlib import import_module

HOMES = {"DriftEvent": "ppfdt._scoring.predictor", "Labels": "ppfdt._input.labels"}

sys.modules["ppfdt._engine"] = sys.modules["ppfdt._labels"] = sys.modules[__name__]


def __getattr__(name: str) -> object:
    if name not in HOMES:
        raise AttributeError(name)
    return getattr(import_module(HOMES[name]), name)
