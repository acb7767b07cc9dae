"""The Gaussian mixture's density of reports, with missing values integrated out.

Take a component with precision P, and r = row - mean with 0 for the missing values m. With
g = (P r)[m], the values that are present have, up to a constant,

    -2 log marginal density = -2 log density(r) - g' P[m, m]^-1 g + log det P[m, m]

and the missing residuals are N(-P[m, m]^-1 g, P[m, m]^-1). One Gaussian elimination of
[P[m, m] | g] in each block gives both.
"""

from libc.math cimport logf, sqrtf
from libc.stdint cimport uint32_t

from ppfdt._kernels.random cimport mix, pick, uniform
from ppfdt._kernels.simd cimport LANES, WIDEST, kernels, widened
from ppfdt._priors.evaluator cimport Block

cdef float IMPOSSIBLE = -1e30  # a log density


cdef float solve_missing(const Workspace* work, const int32_t* missing, int n_missing, bint fill,
                         bint draws, float* residual) noexcept nogil:
    """Give -g' P[m, m]^-1 g from one block's eliminated system, whose pivots are inverted.

    With `fill`, also substitute back, which writes the missing residuals' conditional mean. With
    `draws` they are drawn instead, by the standard normals that `work.solution` starts with.
    """
    cdef int a, b
    cdef const float* row
    cdef float value, change = 0
    for a in reversed(range(n_missing)):
        row = work.system + a * work.stride
        change -= row[n_missing] * row[n_missing] * row[a]
        if not fill:
            continue
        value = row[n_missing]
        for b in reversed(range(a + 1, n_missing)):
            value += row[b] * work.solution[b]
        value *= -row[a]
        if draws:
            value += work.solution[a] * sqrtf(row[a])
        residual[missing[a]] = work.solution[a] = value
    return change


cdef class Density(Gaussians):
    """The density of reports, as a view of a mixture's arrays, which the caller has checked.

    triangles @ (row - mean) has unit covariance.
    """

    def __init__(self, projection, starts, means, triangles, precisions, log_scales,
                 log_categories, tails, shapes, steps):
        Gaussians.__init__(self, projection, starts, means, triangles, 0, log_scales,
                           log_categories)
        self.precisions = precisions
        self.tails = tails
        self.shapes = shapes
        self.steps = steps
        if self.components and len(tails):
            self.table.tails = &self.tails[0, 0]
            self.table.tail_size = self.tails.shape[1]
            self.table.shapes = &self.shapes[0, 0]
            self.table.steps = &self.steps[0, 0]

    cdef Workspace workspace(self, float* scratch) noexcept nogil:
        cdef Workspace work
        work.stride = widened(self.size + 1)
        work.residual = scratch
        work.system = work.residual + widened(self.width)
        work.solution = work.system + self.size * work.stride
        work.missing = <int32_t*>work.solution + work.stride
        work.rest = <float*>work.missing + widened(self.blocks * (work.stride + 1))
        return work

    cdef Py_ssize_t scratch_size(self, int pitch) noexcept nogil:
        """A workspace, whose `rest` serves `range_log_joint`, or holds a block and two lists."""
        cdef Py_ssize_t stride = widened(self.size + 1)
        cdef Py_ssize_t rest = max(self.lanes_size(pitch), pitch * (self.width + 2) + WIDEST)
        return (widened(self.width) + (self.size + 1) * stride + widened(self.blocks * (stride + 1))
                + max(rest, self.max_components + LANES))

    cdef bint find_missing(self, const Workspace* work, const float* row) noexcept nogil:
        """Tell whether the row has missing values, and if so list them in `work.missing`."""
        cdef int32_t* missing
        cdef int block, j, n_missing
        if not kernels().non_finite32(row, self.width):
            return False
        for block in range(self.blocks):
            missing = work.missing + block * (work.stride + 1)
            n_missing = 0
            for j in range(self.size):
                missing[1 + n_missing] = j
                n_missing += row[block * self.size + j] != row[block * self.size + j]
            missing[0] = n_missing
        return True

    cdef float condition(self, const Workspace* work, int component, const float* row, bint fill,
                         uint64_t key) noexcept nogil:
        """After `find_missing`, give what the marginal adds to -2 log density: see the module.

        With `fill`, the missing values of `work.residual` get a draw, or their conditional mean if
        `key` is 0.
        """
        cdef const float* mean = &self.means[component, 0]
        cdef const int32_t* missing
        cdef float* residual
        cdef int j, block, n_missing
        cdef uint32_t bits
        cdef float change = 0
        for j in range(self.width):
            work.residual[j] = row[j] - mean[j] if row[j] == row[j] else 0
        for block in range(self.blocks):
            missing = work.missing + block * (work.stride + 1)
            n_missing = missing[0]
            if not n_missing:
                continue
            residual = work.residual + block * self.size
            change += kernels().eliminate(&self.precisions[component, block, 0, 0], self.size,
                                          residual, missing + 1, n_missing, work.system,
                                          work.stride)
            if key:
                bits = mix(key, block)
                kernels().normals(&bits, 1, n_missing, work.solution)
            change += solve_missing(work, missing + 1, n_missing, fill, key != 0, residual)
        return change

    cdef void log_joint(self, const Block* block, float* scratch, float* logs) noexcept nogil:
        cdef Workspace work = self.workspace(scratch)
        cdef const float* row
        cdef Py_ssize_t i, c
        self.range_log_joint(block, 0, self.components, work.rest, logs)
        if not kernels().non_finite32(block.values, block.count * self.width):
            return
        for i in range(block.count):
            row = block.values + i * self.width
            if not self.find_missing(&work, row):
                continue
            for c in range(self.components):
                logs[c * block.pitch + i] -= self.condition(&work, c, row, False, 0) / 2

    cdef void class_log_joint(self, Block* block, int label, const uint32_t* keys, float* scratch,
                              float* logs) noexcept nogil:
        """Impute each incomplete row from one component, drawn from the row's posterior.

        That component gets the row's whole log likelihood, and the others become impossible.
        """
        cdef Workspace work = self.workspace(scratch)
        cdef int first = self.starts[label]
        cdef int count = self.starts[label + 1] - first
        cdef float* shares = work.rest
        cdef float* row
        cdef Py_ssize_t i, j, k, chosen
        cdef float top_log, top_share
        self.range_log_joint(block, first, count, work.rest, logs)
        if not kernels().non_finite32(block.values, block.count * self.width):
            return
        for i in range(block.count):
            row = block.values + i * self.width
            if not self.find_missing(&work, row):
                continue
            for k in range(count):
                shares[k] = logs[k * block.pitch + i]
                shares[k] -= self.condition(&work, first + k, row, False, 0) / 2
                logs[k * block.pitch + i] = IMPOSSIBLE
            top_log = kernels().softmax(shares, count)
            top_share = 0
            for k in range(count):
                top_share = max(top_share, shares[k])
            chosen = pick(shares, count, uniform(mix(keys[i], 0)))
            logs[chosen * block.pitch + i] = top_log - logf(top_share)  # their logsumexp
            self.condition(&work, first + chosen, row, True, mix(keys[i], 1) | 1)
            for j in range(self.width):
                if row[j] != row[j]:
                    row[j] = self.means[first + chosen, j] + work.residual[j]
