"""Let one tree learn single rows ahead of its engine, which takes note of them later."""

cimport cython
from libc.string cimport memcpy

from ppfdt._kernels.rows cimport Tile
from ppfdt._tree.learn cimport learn_tiles

import numpy as np


@cython.final
cdef class RowLearner:
    """The tree learns what the engine would have given it: a row, or its draw."""

    def __init__(self, grower, allowance, drawer=None, key=0, position=0, hold_out_every=1):
        self.grower, self.allowance, self.drawer, self.key = grower, allowance, drawer, key
        self.position, self.hold_out_every = position, hold_out_every
        self.row = np.zeros((1, self.grower.tree.features))
        self.tiles = Tiles(self.row.base)
        if drawer is not None:
            self.memory = Scratch()
            self.work = self.drawer.new_work(self.memory, 1)

    cdef int teach(self, const double* row, int32_t label) except -1:
        cdef int64_t position = self.position + self.learnt, before = self.grower.tree.clock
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
            self.learnt += self.grower.tree.clock != before
            self.grower.freeze()
        return 0
