"""The arrays from which one tree predicts. `predictor.pxd` gives their shapes."""

cimport cython

from ppfdt._kernels.simd cimport padded

from collections import namedtuple

import numpy as np

NODE = np.dtype([
    ("cuts", "f8", 2), ("feature", "i4"), ("left", "i4"), ("majority", "i4"),
    ("categorical", "u1"), ("missing_right", "u1"), ("uses_model", "u2"),
])
HISTORY = np.dtype([("since", "i8"), ("gain", "f8"), ("depth", "i4"), ("verdict", "i4")])

TreeArrays = namedtuple(
    "TreeArrays", "nodes history members counts scalings weights limits class_weights bias effects")


@cython.final
cdef class TreePredictor:
    """One tree's nodes and leaf models, without the state that only learning needs.

    A grower writes the arrays in place. There is no node until `bind`.
    """

    def __init__(self, categorical, int classes, bint linear, bint quadratic=False):
        self.features = len(categorical)
        self.classes = classes
        self.linear = linear
        self.coded = np.flatnonzero(categorical).astype(np.int32)
        self.width = padded(self.features + 1)
        self.quadratic = quadratic
        self.stride = 0
        if linear:
            self.stride = self.width * (2 if quadratic else 1) + BINS * len(self.coded)
        self.effects = np.zeros((0, len(self.coded), classes), np.float32)
        self.limits = np.zeros(self.width, np.float32)
        self.bias = np.zeros(classes, np.float32)
        self.limits[self.features] = 1
        self.class_weights = np.ones(classes)
        self.bind({
            "nodes": np.zeros(0, NODE),
            "history": np.zeros(0, HISTORY),
            "members": np.zeros((0, BINS if len(self.coded) else 0), np.int32),
            "counts": np.zeros((0, classes)),
            "scalings": np.zeros((0, 2, self.features)),
            "weights": np.zeros((0, classes, self.stride), np.float32),
        })

    def node_arrays(self):
        """The arrays with a row per node, at their full capacity."""
        return {"nodes": self.nodes.base, "history": self.history.base,
                "members": self.members.base, "counts": self.counts.base,
                "scalings": self.scalings.base, "weights": self.weights.base}

    def bind(self, arrays):
        """Use these arrays, named as by `node_arrays`, without copying them."""
        self.nodes = arrays["nodes"]
        self.history = arrays["history"]
        self.members = arrays["members"]
        self.counts = arrays["counts"]
        self.scalings = arrays["scalings"]
        self.weights = arrays["weights"]

    def bind_effects(self, effects, Py_ssize_t n_effect_rows):
        self.effects = effects
        self.n_effect_rows = n_effect_rows

    def arrays(self):
        """Give views of the parts of the arrays that are in use."""
        return TreeArrays(*[array[:self.n_nodes] for array in self.node_arrays().values()],
                          self.limits.base, self.class_weights.base, self.bias.base,
                          self.effects.base[:self.n_effect_rows])

    cdef Walk walk(self, bint noisy) noexcept nogil:
        """Give a walk by the cuts for noisy or for original rows. It is valid until `bind`."""
        cdef const int32_t* members = &self.members[0, 0] if self.coded.shape[0] else NULL
        return Walk(nodes=&self.nodes[0], members=members, noisy=noisy, table=NULL, table_nodes=0)
