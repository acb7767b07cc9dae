import os
from pathlib import Path

import pytest

from ppfdt import _simd, active_kernel


@pytest.fixture(scope="session", autouse=True)
def intended_build():
    """`make test-checked` and `make test-asan` must not pass by testing the release build."""
    if (build := os.environ.get("PPFDT_BUILD", "release")) != "release":
        assert Path(_simd.__file__).parts[-4:-2] == (build, "lib")


@pytest.fixture(params=_simd.available())
def kernel(request):
    """Run a test under each set of kernels that this processor has."""
    before = active_kernel()
    _simd.use(request.param)
    yield request.param
    _simd.use(before)
