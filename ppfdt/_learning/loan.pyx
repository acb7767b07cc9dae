"""Let one tree learn single rows ahead of its engine, which takes note of them later."""

cimport cython
from libc.string cimport memcpy

from ppfdt._tree.learn import learn

import numpy as np


@cython.final
cdef class Loan:
    """The tree learns what the engine would have given it: a row, or its draw."""

    def __init__(self, grower, allowance, drawer=None, key=0, position=0, hold_out_every=1):
        cdef double[:, ::1] draw = np.empty((1, grower.tree.features))
        cdef float[::1] no_weight = np.zeros(1, np.float32)
        self.grower, self.allowance, self.drawer, self.key = grower, allowance, drawer, key
        self.position, self.hold_out_every = position, hold_out_every
        self.row, self.label = np.empty_like(draw), np.empty(1, np.int32)
        self.row_view, self.label_view = self.row[:1], self.label[:1]
        self.draw_view, self.no_weight = draw[:1], no_weight[:1]

    cdef int teach(self, const double* row, int label) except -1:
        memcpy(&self.row[0, 0], row, self.row.strides[0])
        self.label[0], rows, weights = label, self.row_view, None
        if self.drawer is not None:
            if (self.position + self.learnt) % self.hold_out_every == 0:
                weights = self.no_weight
            self.drawer.draw(rows, self.label_view, weights, self.key, self.position + self.learnt,
                             self.draw_view)
            rows = self.draw_view
        before = self.grower.tree.clock
        try:
            learn(self.grower, rows, self.label_view, weights)
        finally:
            self.learnt += self.grower.freeze().clock != before
        return 0
