"""Working memory for kernels, at less cost per call than NumPy's."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uintptr_t
from libc.string cimport memset

cdef Py_ssize_t ARENA_WORDS = 1 << 13  # of four bytes
cdef float* spare_arena = NULL  # left by the last Scratch for the next. The GIL guards it


cdef inline float* aligned(void* start) noexcept:
    """Round an address up to the start of a cache line."""
    return <float*>((<uintptr_t>start + 63) // 64 * 64)


@cython.final
cdef class Scratch:
    """An allocator of one call's working memory, all of which is freed with this object."""
    def __cinit__(self):
        global spare_arena
        self.arena = spare_arena
        spare_arena = NULL

    cdef float* take(self, Py_ssize_t words) except NULL:
        """Give so many zeros of four bytes, from the start of a cache line."""
        cdef void** piece
        cdef float* start
        if self.arena != NULL and self.used + words <= ARENA_WORDS:
            start = aligned(self.arena) + self.used
            self.used += (words + 15) // 16 * 16
        else:
            piece = <void**>PyMem_Malloc(4 * words + 72)  # with the link, and room to align
            if piece == NULL:
                raise MemoryError("no memory to work in")
            piece[0] = self.latest
            self.latest = piece
            start = aligned(piece + 1)
        return <float*>memset(start, 0, 4 * words)

    def __dealloc__(self):
        global spare_arena
        cdef void* piece
        while self.latest != NULL:
            piece = self.latest
            self.latest = (<void**>piece)[0]
            PyMem_Free(piece)
        if spare_arena != NULL:
            PyMem_Free(self.arena)
        elif self.arena != NULL:
            spare_arena = self.arena
        else:
            spare_arena = <float*>PyMem_Malloc(4 * ARENA_WORDS + 64)
