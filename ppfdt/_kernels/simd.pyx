"""Choose the vector kernels for this processor."""

import os


cdef extern from "simd.h":
    const Kernels baseline_kernels
    const Kernels* avx2_kernels()


cdef const Kernels* chosen = &baseline_kernels


cdef const Kernels* kernels() noexcept nogil:
    return chosen


def available():
    """Name the kernels that this processor can run, fastest first."""
    return ("avx2", "baseline") if avx2_kernels() != NULL else ("baseline",)


def use(name):
    """Switch every model in this process to the named kernels."""
    global chosen
    if name not in available():
        raise ValueError(
            f"PPFDT_KERNEL must be {' or '.join(available())} on this processor, not {name!r}"
        )
    chosen = avx2_kernels() if name == "avx2" else &baseline_kernels


def active_kernel():
    """Name the vector kernels in use.

    Set the environment variable ``PPFDT_KERNEL=baseline`` before the import to force the
    portable ones.

    Returns
    -------
    {"avx2", "baseline"}
    """
    return "baseline" if chosen == &baseline_kernels else "avx2"


use(os.environ.get("PPFDT_KERNEL") or available()[0])
