"""`RowLearner`: a fast path by which one tree learns single rows, without the engine's loop."""

cimport cython
from libc.string cimport memcpy

from ppfdt._kernels.rows cimport Tile
from ppfdt._tree.learn cimport learn_tiles

import numpy as np


@cython.final
cdef class RowLearner:
    """Gives a tree what the engine would have: each row, or a posterior draw of its original.

    The engine must be told of those rows afterwards, by `Learner.note_learnt_rows`.
    """

    def __init__(self, grower, allowance, drawer=None, key=0, position=0, hold_out_every=1):
        self.grower = grower
        self.allowance = allowance
        self.drawer = drawer
        self.key = key
        self.position = position
        self.hold_out_every = hold_out_every
        self.row = np.zeros((1, self.grower.tree.features))
        self.tiles = Tiles(self.row.base)
        if drawer is not None:
            self.memory = Scratch()
            self.work = self.drawer.new_work(self.memory, 1)

    cdef int learn_one(self, const double* row, int32_t label) except -1:
        """Learn one encoded row, and leave the tree ready to predict."""
        cdef int64_t position = self.position + self.learnt
        cdef int64_t clock_before = self.grower.tree.clock
        cdef Tile tile = Tile(<const char*>row, self.row.strides[0], 1, False)
        cdef float weight = 1
        if self.drawer is None:
            memcpy(&self.row[0, 0], row, tile.stride)
        elif position % self.hold_out_every == 0:
            weight = 0
        else:
            self.drawer.draw_tile(&tile, &label, NULL, self.key, position, &self.work,
                                  &self.row[0, 0])
        try:
            learn_tiles(self.grower, self.tiles, &label, &weight, None)
        finally:
            if self.grower.tree.clock != clock_before:  # it stands still if memory ran out
                self.learnt += 1
            self.grower.freeze()
        return 0
