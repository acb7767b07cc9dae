from libc.stdint cimport uint64_t


cdef inline uint64_t mix(uint64_t key, uint64_t counter) noexcept nogil:
    """Random bits that depend only on a key and a counter: SplitMix64. Not for privacy noise."""
    cdef uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline double uniform(uint64_t bits) noexcept nogil:
    """Turn random bits into a number from 0 up to 1, of 53 bits."""
    return <long long>(bits >> 11) * (1.0 / 9007199254740992.0)


cdef inline void uniforms(uint64_t key, float* out, int n) noexcept nogil:
    """Write n numbers strictly between 0 and 1, of 16 bits each. They are written in fours."""
    cdef int group, i
    cdef uint64_t bits
    for group in range((n + 3) // 4):
        bits = mix(key, group)
        for i in range(4):
            out[4 * group + i] = (<int>(bits >> 16 * i & 0xFFFF) + <float>0.5) * <float>(1. / 65536)


cdef inline int pick(const float* shares, int n, double point) noexcept nogil:
    """Draw an index from n shares that add up to 1, given a uniform `point` from 0 to 1."""
    cdef int k, index = 0
    for k in range(n - 1):
        point -= shares[k]
        index += point >= 0
    return index
