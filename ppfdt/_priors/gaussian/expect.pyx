"""The Gaussian mixture's E step: responsibilities, and the moments that they weight.

With r[i, c] = p(component c | row i, its class), and d = row - the density's mean of c:

    count = sum_i r    shift = sum_i r d / count    covariance = sum_i r d d' / count - shift shift'

and the new mean is the old one plus the shift. Missing values are imputed by draws.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ppfdt._kernels.random cimport mix, uniform
from ppfdt._kernels.rows cimport prefetch
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._kernels.simd cimport WIDEST, kernels, widened
from ppfdt._priors.evaluator cimport Block, new_block, transpose
from ppfdt._priors.gaussian.density cimport Density

# A smaller share of a row is rounded at random to this or to 0, which leaves every sum unbiased.
# So a row is added to a few components, and not to all.
cdef float LEAST_SHARE = 0.2
cdef int AHEAD = 8  # rows, that are fetched before they are read
cdef int BLOCK_ROWS = 31 * WIDEST  # not a power of two, or the columns would collide in the cache


cdef struct Work:
    Block block
    uint32_t* keys  # [row], for the draws that impute missing values
    float* points  # [row], from 0 to 1, that round its shares
    float* shares  # [component of the class][pitch]: the responsibilities
    float* weights  # [row]: its rounded share in one component
    int32_t* kept  # the rows for which that is not 0
    float* scratch


cdef class Expectation:
    """An E step that reads rows of a `Sample`, and writes into the arrays of a `Moments`.

    Threads may work on different classes at once.
    """

    cdef Density density
    cdef const float[:, ::1] values
    cdef const int32_t[:, ::1] codes
    cdef double[::1] count
    cdef double[:, :, ::1] mean
    cdef double[:, :, :, ::1] covariance
    cdef double[:, ::1] categories

    def __init__(self, Density density, sample, moments):
        self.density = density
        self.values = sample.values
        self.codes = sample.categories
        self.count = moments.count
        self.mean = moments.mean
        self.covariance = moments.covariance
        self.categories = moments.categories

    def run(self, int label, const Py_ssize_t[::1] rows, uint64_t key):
        """Replace one class's moments by those of these rows. Give their log likelihood."""
        cdef Density density = self.density
        cdef Scratch memory = Scratch()
        cdef Py_ssize_t c, start = 0
        cdef int first = density.starts[label]
        cdef int stop = density.starts[label + 1]
        cdef double likelihood = 0
        cdef Work work = self.new_work(memory, rows.shape[0])
        with nogil:
            for c in range(first, stop):
                self.clear(c)
            while start < rows.shape[0] and first < stop:
                work.block.count = min(rows.shape[0] - start, work.block.pitch)
                self.read(&rows[start], key, start, &work)
                likelihood += self.add_block(label, &work)
                start += work.block.count
            for c in range(first, stop):
                self.sums_to_moments(c)
        return likelihood

    cdef Work new_work(self, Scratch memory, Py_ssize_t rows) except *:
        cdef Work work
        work.block = new_block(memory, self.density.projection, rows, BLOCK_ROWS)
        cdef Py_ssize_t pitch = work.block.pitch
        work.keys = <uint32_t*>memory.take(pitch)
        work.points = memory.take(pitch)
        work.shares = memory.take(self.density.max_components * pitch)
        work.weights = memory.take(pitch)
        work.kept = <int32_t*>memory.take(pitch)
        work.scratch = memory.take(max(self.density.scratch_size(pitch),
                                       2 * pitch * widened(self.density.size)))
        return work

    cdef void clear(self, Py_ssize_t c) noexcept nogil:
        self.count[c] = 0
        memset(&self.mean[c, 0, 0], 0, self.mean.strides[0])
        memset(&self.covariance[c, 0, 0, 0], 0, self.covariance.strides[0])
        if self.categories.shape[1]:
            memset(&self.categories[c, 0], 0, self.categories.strides[0])

    cdef void read(self, const Py_ssize_t* rows, uint64_t key, Py_ssize_t start,
                   Work* work) noexcept nogil:
        """Gather the listed rows into the block, and give each its random bits."""
        cdef Py_ssize_t i, j, width = work.block.width, coded = self.density.projection.n_coded
        cdef uint64_t bits
        for i in range(work.block.count):
            if i + AHEAD < work.block.count:
                for j in range(width // 16 + 1):  # a cache line has 16 floats
                    prefetch(&self.values[rows[i + AHEAD], 0] + 16 * j)
            for j in range(width // 8):  # copies of a fixed size are inlined
                memcpy(work.block.values + i * width + 8 * j, &self.values[rows[i], 8 * j], 32)
            for j in range(coded):
                work.block.categories[i * coded + j] = self.codes[rows[i], j]
            bits = mix(key, start + i)
            work.keys[i] = <uint32_t>bits
            work.points[i] = uniform(bits)
        transpose(&work.block)

    cdef double add_block(self, int label, Work* work) noexcept nogil:
        """Add the block to the sums about the density's means. Give its log likelihood."""
        cdef Block* block = &work.block
        cdef Py_ssize_t i, j, c, b, row, size = self.density.size
        cdef Py_ssize_t coded = self.density.projection.n_coded
        cdef int first = self.density.starts[label]
        cdef int stop = self.density.starts[label + 1]
        cdef int32_t n_kept
        self.density.class_log_joint(block, label, work.keys, work.scratch, work.shares)
        cdef double likelihood = kernels().to_responsibilities(work.shares, stop - first,
                                                               block.count, block.pitch)
        for c in range(first, stop):
            self.count[c] += kernels().thin_shares(work.shares + (c - first) * block.pitch,
                                                   work.points, LEAST_SHARE, block.count, work.kept,
                                                   work.weights, &n_kept)
            for b in range(self.density.blocks):
                kernels().add_moments(block.values + b * size, block.width, work.kept, work.weights,
                                      n_kept, &self.density.means[c, b * size], size, work.scratch,
                                      &self.mean[c, b, 0], &self.covariance[c, b, 0, 0])
            if not coded:
                continue
            for i in range(n_kept):
                row = work.kept[i]
                for j in range(coded):
                    self.categories[c, block.categories[row * coded + j]] += work.weights[row]
        return likelihood

    cdef void sums_to_moments(self, Py_ssize_t c) noexcept nogil:
        """Turn a component's sums into its mean, covariance and category shares, in place."""
        cdef Py_ssize_t b, i, j, size = self.density.size
        cdef double per_row = 1 / self.count[c] if self.count[c] else 0
        cdef double* shift
        cdef double* squares
        for j in range(self.categories.shape[1]):
            self.categories[c, j] *= per_row
        for b in range(self.density.blocks):
            shift = &self.mean[c, b, 0]
            squares = &self.covariance[c, b, 0, 0]
            for i in range(size):
                shift[i] *= per_row
                # The sums were rounded to float32, which must not leave a negative eigenvalue.
                squares[i * size + i] *= 1 + 1e-5
                for j in range(i + 1):
                    squares[i * size + j] = squares[i * size + j] * per_row - shift[i] * shift[j]
                    squares[j * size + i] = squares[i * size + j]
            for i in range(size):
                shift[i] += self.density.means[c, b * size + i]
