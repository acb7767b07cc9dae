"""Working memory for kernels, at less cost per call than NumPy's."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uintptr_t
from libc.string cimport memset


@cython.final
cdef class Scratch:
    cdef float* take(self, Py_ssize_t words) except NULL:
        """Give so many zeros of four bytes, from the start of a cache line."""
        cdef void** piece = <void**>PyMem_Malloc(4 * words + 72)
        if piece == NULL:
            raise MemoryError("no memory to work in")
        memset(piece, 0, 4 * words + 72)
        piece[0], self.latest = self.latest, piece
        return <float*>((<uintptr_t>piece + 71) // 64 * 64)

    def __dealloc__(self):
        cdef void* piece
        while self.latest != NULL:
            piece, self.latest = self.latest, (<void**>self.latest)[0]
            PyMem_Free(piece)
