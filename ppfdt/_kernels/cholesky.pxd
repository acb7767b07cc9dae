cdef double whiten(double* matrix, int n, int stride, const double* least_variances,
                   double* scratch) noexcept nogil
