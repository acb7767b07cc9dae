"""The run-time choice of vector kernels for this processor. `simd.pxd` lists the kernels."""

import os


cdef extern from "simd.h":
    const Kernels* kernels_named(const char* name)


NAMES = ("avx512", "avx2", "neon", "baseline")  # fastest first

cdef const Kernels* chosen = NULL


cdef const Kernels* kernels() noexcept nogil:
    return chosen


def available():
    """Name the kernels that this processor can run, fastest first."""
    return tuple([name for name in NAMES if kernels_named(name.encode()) != NULL])


def use(name):
    """Switch every model in this process to the named kernels."""
    global chosen
    if name not in available():
        raise ValueError(
            f"PPFDT_KERNEL must be {' or '.join(available())} on this processor, not {name!r}"
        )
    chosen = kernels_named(name.encode())


def active_kernel():
    """Name the vector kernels in use.

    Set the environment variable ``PPFDT_KERNEL`` to one of these before the import to force
    it. ``baseline`` is portable.

    Returns
    -------
    {"avx512", "avx2", "neon", "baseline"}
    """
    return [name for name in NAMES if kernels_named(name.encode()) == chosen][0]


use(os.environ.get("PPFDT_KERNEL") or available()[0])
