"""The noise in a report under the Gaussian mixture: draws of it, and its mean."""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from ppfdt._kernels.random cimport mix, pick, uniform
from ppfdt._kernels.simd cimport kernels
from ppfdt._priors.evaluator cimport Block
from ppfdt._priors.gaussian.density cimport Density, Workspace

cdef float NEGLIGIBLE = 1e-6  # a component's share of a mean


cdef class Posterior(Density):
    """The posterior of a report's noise, given its component.

    For numeric columns it is (row - mean) @ gain + standard normals @ scatter. For a categorical
    column, the report is true with a chance in proportion to keep * p(category | component), and
    is a random response with one in proportion to (1 - keep) / categories.
    """

    cdef const float[:, :, :, ::1] gains  # [component][block][value][value], as is the next
    cdef const float[:, :, :, ::1] scatters
    cdef const float[:, ::1] categories  # [component][slot]: its share among the originals

    def __init__(self, gains, scatters, categories, *density):
        Density.__init__(self, *density)
        self.gains = gains
        self.scatters = scatters
        self.categories = categories

    cdef void draw(self, const Block* block, const int32_t* components, const uint32_t* keys,
                   float* scratch, float* noise, int32_t* codes) noexcept nogil:
        cdef float* inputs = self.workspace(scratch).rest
        cdef Py_ssize_t i, j, n = block.count
        cdef Py_ssize_t width = self.width, coded = self.projection.n_coded
        cdef const float* mean
        for i in range(n):
            mean = &self.means[components[i], 0]
            for j in range(width):
                inputs[i * width + j] = block.values[i * width + j] - mean[j]
        memset(noise, 0, n * width * sizeof(float))
        kernels().add_products(&self.table, &self.gains[0, 0, 0, 0], components, inputs, NULL, n,
                               noise)
        kernels().normals(keys, n, width, inputs)
        kernels().add_products(&self.table, &self.scatters[0, 0, 0, 0], components, inputs, NULL, n,
                               noise)
        for j in range(coded):
            if self.projection.keep[j] >= 1:
                continue
            for i in range(n):
                codes[i * coded + j] = self.true_code(components[i], j,
                                                      block.categories[i * coded + j],
                                                      mix(keys[i], 2 + j))

    cdef int32_t true_code(self, int component, int j, int32_t report, uint64_t key) noexcept nogil:
        """Undo randomised response in categorical column j. Give -1 if the report is to stay."""
        cdef int first = self.projection.offsets[j]
        cdef int listed = self.projection.offsets[j + 1] - first - 1
        cdef double keep = self.projection.keep[j]
        cdef double truthful = keep * self.categories[component, report]
        if report == first + listed:  # a missing value
            return -1
        if uniform(key) * (truthful + (1 - keep) / listed) < truthful:
            return -1
        return pick(&self.categories[component, first], listed, uniform(mix(key, 0)))

    cdef void add_mean_noise(self, const Block* block, float* scratch, const float* shares,
                             float* noise) noexcept nogil:
        cdef Workspace work = self.workspace(scratch)
        cdef Py_ssize_t i, j, c, n, width = self.width, pitch = block.pitch
        cdef int32_t* rows = <int32_t*>work.rest  # those in which a component has a share
        cdef int32_t* components = rows + pitch
        cdef float* inputs = work.rest + 2 * pitch
        cdef bint any_missing = kernels().non_finite32(block.values, block.count * width)
        cdef const float* row
        cdef const float* mean
        cdef float share
        for c in range(self.components):
            n = 0
            for i in range(block.count):
                rows[n] = i
                n += shares[c * pitch + i] > NEGLIGIBLE
            mean = &self.means[c, 0]
            for i in range(n):
                components[i] = c
                row = block.values + rows[i] * width
                share = shares[c * pitch + rows[i]]
                if any_missing and self.find_missing(&work, row):
                    self.condition(&work, c, row, True, 0)
                    for j in range(width):
                        inputs[i * width + j] = share * work.residual[j]
                else:
                    for j in range(width):
                        inputs[i * width + j] = share * (row[j] - mean[j])
            kernels().add_products(&self.table, &self.gains[0, 0, 0, 0], components, inputs, rows,
                                   n, noise)
