"""The mixture's density of reports, which may have gaps."""

from libc.math cimport logf, sqrtf
from libc.stdint cimport uint32_t

from ppfdt._kernels.random cimport mix, pick, uniform
from ppfdt._kernels.simd cimport LANES, WIDEST, kernels, widened
from ppfdt._priors.evaluator cimport Block

cdef float IMPOSSIBLE = -1e30  # a log density


cdef float solve_gaps(const Workspace* work, const int32_t* missing, int gaps, bint fill,
                      bint draws, float* residual) noexcept nogil:
    """Substitute back in one block's eliminated system. `solution` starts with any normals."""
    cdef int a, b
    cdef const float* row
    cdef float value, change = 0
    for a in reversed(range(gaps)):
        row = work.system + a * work.stride
        change -= row[gaps] * row[gaps] * row[a]
        if not fill:
            continue
        value = row[gaps]
        for b in reversed(range(a + 1, gaps)):
            value += row[b] * work.solution[b]
        value *= -row[a]
        if draws:
            value += work.solution[a] * sqrtf(row[a])
        residual[missing[a]] = work.solution[a] = value
    return change


cdef class Density(Gaussians):
    """A view of a mixture's arrays, which the caller has checked.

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
        """A workspace, whose `rest` serves `some_logs`, or else holds a block and two lists."""
        cdef Py_ssize_t stride = widened(self.size + 1)
        cdef Py_ssize_t rest = max(self.lanes_size(pitch), pitch * (self.width + 2) + WIDEST)
        return (widened(self.width) + (self.size + 1) * stride + widened(self.blocks * (stride + 1))
                + max(rest, self.most + LANES))

    cdef bint find_gaps(self, const Workspace* work, const float* row) noexcept nogil:
        cdef int32_t* missing
        cdef int block, j, gaps
        if not kernels().non_finite32(row, self.width):
            return False
        for block in range(self.blocks):
            missing = work.missing + block * (work.stride + 1)
            gaps = 0
            for j in range(self.size):
                missing[1 + gaps] = j
                gaps += row[block * self.size + j] != row[block * self.size + j]
            missing[0] = gaps
        return True

    cdef float condition(self, const Workspace* work, int component, const float* row, bint fill,
                         uint64_t key) noexcept nogil:
        """After `find_gaps`: what turns -2 log density with gaps at the mean into the marginal.

        With `fill`, the gaps in `residual` get a draw if there is a key, and otherwise their
        conditional mean.
        """
        cdef const float* mean = &self.means[component, 0]
        cdef const int32_t* missing
        cdef float* residual
        cdef int j, block, gaps
        cdef uint32_t bits
        cdef float change = 0
        for j in range(self.width):
            work.residual[j] = row[j] - mean[j] if row[j] == row[j] else 0
        for block in range(self.blocks):
            missing = work.missing + block * (work.stride + 1)
            gaps = missing[0]
            if not gaps:
                continue
            residual = work.residual + block * self.size
            change += kernels().eliminate(&self.precisions[component, block, 0, 0], self.size,
                                          residual, missing + 1, gaps, work.system, work.stride)
            if key:
                bits = mix(key, block)
                kernels().normals(&bits, 1, gaps, work.solution)
            change += solve_gaps(work, missing + 1, gaps, fill, key != 0, residual)
        return change

    cdef void find_logs(self, const Block* block, float* scratch, float* logs) noexcept nogil:
        cdef Workspace work = self.workspace(scratch)
        cdef const float* row
        cdef Py_ssize_t i, c
        self.some_logs(block, 0, self.components, work.rest, logs)
        if not kernels().non_finite32(block.values, block.count * self.width):
            return
        for i in range(block.count):
            row = block.values + i * self.width
            for c in range(self.components if self.find_gaps(&work, row) else 0):
                logs[c * block.pitch + i] -= self.condition(&work, c, row, False, 0) / 2

    cdef void find_class_logs(self, Block* block, int label, const uint32_t* keys, float* scratch,
                              float* logs) noexcept nogil:
        """A row with gaps draws one component, which fills them and gets the row's whole density.
        """
        cdef Workspace work = self.workspace(scratch)
        cdef int first = self.starts[label], count = self.starts[label + 1] - first
        cdef float* shares = work.rest
        cdef float* row
        cdef Py_ssize_t i, j, k, chosen
        cdef float total, largest
        self.some_logs(block, first, count, work.rest, logs)
        if not kernels().non_finite32(block.values, block.count * self.width):
            return
        for i in range(block.count):
            row = block.values + i * self.width
            if not self.find_gaps(&work, row):
                continue
            for k in range(count):
                shares[k] = logs[k * block.pitch + i]
                shares[k] -= self.condition(&work, first + k, row, False, 0) / 2
                logs[k * block.pitch + i] = IMPOSSIBLE
            total = kernels().softmax(shares, count)
            largest = 0
            for k in range(count):
                largest = max(largest, shares[k])
            chosen = pick(shares, count, uniform(mix(keys[i], 0)))
            logs[chosen * block.pitch + i] = total - logf(largest)
            self.condition(&work, first + chosen, row, True, mix(keys[i], 1) | 1)
            for j in range(self.width):
                if row[j] != row[j]:
                    row[j] = self.means[first + chosen, j] + work.residual[j]
