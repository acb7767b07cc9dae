import os
from pathlib import Path

import pytest

from ppfdt import active_kernel
from ppfdt._kernels import simd


@pytest.fixture(scope="session", autouse=True)
def intended_build():
    """`make test-checked` and `make test-asan` must not pass by testing the release build."""
    if (build := os.environ.get("PPFDT_BUILD", "release")) != "release":
        assert Path(simd.__file__).parts[-5:-3] == (build, "lib")


@pytest.fixture(params=simd.available())
def kernel(request):
    """Run a test under each set of kernels that this processor has."""
    before = active_kernel()
    simd.use(request.param)
    yield request.param
    simd.use(before)
