cimport cython


@cython.final
cdef class Scratch:
    cdef void* latest  # the last piece from the heap. Each begins with a pointer to the one before
    cdef float* arena  # for small pieces, or NULL. It may outlive this object, to serve the next
    cdef Py_ssize_t used  # words of the arena

    cdef float* take(self, Py_ssize_t words) except NULL
