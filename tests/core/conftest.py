import pytest

from ppfdt import _simd, active_kernel


@pytest.fixture(params=_simd.available())
def kernel(request):
    """Run a test under each set of kernels that this processor has."""
    before = active_kernel()
    _simd.use(request.param)
    yield request.param
    _simd.use(before)
