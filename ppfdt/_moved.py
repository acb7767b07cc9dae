"""Aliases for the modules that released pickles name, and that have moved since.

Importing this module registers it under each of their names. When `pickle` asks it for a class,
`__getattr__` fetches that from its present module.
"""

import sys
from importlib import import_module

GONE = (
    "ppfdt._engine",
    "ppfdt._labels",
    "ppfdt._stream",
    "ppfdt._stream.late",
    "ppfdt.integrations._dict_columns",
)
HOMES = {
    "DictColumns": "ppfdt.integrations._dict_keys",
    "DriftEvent": "ppfdt._scoring.predictor",
    "Labels": "ppfdt._input.labels",
    "Waiting": "ppfdt._learning.late",
}

sys.modules.update(dict.fromkeys(GONE, sys.modules[__name__]))


def __getattr__(name: str) -> object:
    if name not in HOMES:
        raise AttributeError(name)
    return getattr(import_module(HOMES[name]), name)
