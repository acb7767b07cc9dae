cimport cython


@cython.final
cdef class Scratch:
    # One call's working memory, which is freed with this object.
    cdef void* latest  # each piece begins with a pointer to the one before
    cdef float* arena  # for small pieces. It may outlive this object, to serve the next
    cdef Py_ssize_t used

    cdef float* take(self, Py_ssize_t words) except NULL
