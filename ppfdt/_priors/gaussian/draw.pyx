"""The noise in a report under the Gaussian mixture: draws of it, and its mean."""

from libc.stdint cimport int32_t, uint64_t

from ppfdt._kernels.random cimport mix, pick, uniform
from ppfdt._kernels.simd cimport kernels
from ppfdt._priors.evaluator cimport Block
from ppfdt._priors.gaussian.density cimport Density, Workspace, normals

cdef float NEGLIGIBLE = 1e-6  # a component's share of a mean


cdef class Posterior(Density):
    """Given the whitened row t, the noise is (pull * t + jitter * standard normals) @ colourer."""

    cdef const float[:, :, :, ::1] colourers
    cdef const float[:, ::1] pull  # [component][value]
    cdef const float[:, ::1] jitter
    cdef const float[:, ::1] categories  # [component][category]: its share among the originals

    def __init__(self, projection, starts, tails, reports, denoiser):
        Density.__init__(self, projection, starts, tails, reports)
        self.colourers, self.pull, self.jitter, self.categories = denoiser

    cdef void draw(self, const Block* block, const int32_t* labels, const uint64_t* keys,
                   float* scratch, float* noise, int32_t* codes) noexcept nogil:
        cdef Workspace work = self.workspace(scratch)
        cdef Py_ssize_t i, j, k, first, width = self.width, coded = self.projection.n_coded
        cdef float* mixed = work.rest
        cdef const float* pull
        cdef const float* jitter
        cdef const int32_t* reports
        for i in range(block.count):
            first, reports = self.starts[labels[i]], block.categories + i * coded
            normals(keys[i], mixed, width)
            self.evaluate(&work, labels[i], block.values + i * width, reports, ~keys[i] | 1)
            k = pick(work.shares, self.starts[labels[i] + 1] - first, uniform(keys[i]))
            pull, jitter = &self.pull[first + k, 0], &self.jitter[first + k, 0]
            for j in range(width):
                mixed[j] = pull[j] * work.whitened[k * width + j] + jitter[j] * mixed[j]
            kernels().transform(&self.colourers[first + k, 0, 0, 0], mixed, noise + i * width,
                                self.blocks, self.size)
            if coded:
                self.redraw_categories(first + k, reports, mix(~keys[i], 0), codes + i * coded)

    cdef void redraw_categories(self, int component, const int32_t* reports, uint64_t key,
                                int32_t* codes) noexcept nogil:
        """Undo randomised response: keep a report as often as it is true, else draw one."""
        cdef int j, first, listed
        cdef double keep, true
        for j in range(self.projection.n_coded):
            keep, first = self.projection.keep[j], self.projection.offsets[j]
            listed = self.projection.offsets[j + 1] - first - 1
            if keep == 1 or reports[j] == first + listed:
                continue
            true = keep * self.categories[component, reports[j]]
            if uniform(mix(key, 2 * j)) * (true + (1 - keep) / listed) >= true:
                codes[j] = pick(&self.categories[component, first], listed,
                                uniform(mix(key, 2 * j + 1)))

    cdef void add_mean_noise(self, const Block* block, float* scratch, const float* shares,
                             float* noise) noexcept nogil:
        cdef Workspace work = self.workspace(scratch)
        cdef Py_ssize_t i, j, c, width = self.width
        cdef const float* row
        cdef const float* pull
        cdef float share
        cdef bint has_gaps
        for i in range(block.count):
            row = block.values + i * width
            has_gaps = self.find_gaps(&work, row)
            for c in range(self.components):
                share, pull = shares[c * block.pitch + i], &self.pull[c, 0]
                if not share > NEGLIGIBLE:
                    continue
                self.whiten(&work, c, 0, row, has_gaps, 0)
                for j in range(width):
                    work.whitened[j] *= pull[j]
                kernels().transform(&self.colourers[c, 0, 0, 0], work.whitened, work.rest,
                                    self.blocks, self.size)
                for j in range(width):
                    noise[i * width + j] += share * work.rest[j]
