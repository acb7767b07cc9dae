import gc
import os
from importlib import import_module
from pathlib import Path

import pytest

from ppfdt import active_kernel
from ppfdt._kernels import simd

BRIEF = {
    "_priors.gaussian": {"TRIAL_STEPS": 2, "FINAL_STEPS": 2, "IMPUTATION_STEPS": 2},
    "_priors.histogram": {
        "POOL_DECONVOLUTIONS": 10,
        "EM_STEPS": 2,
        "DECONVOLUTIONS": 2,
        "REFRESH_DECONVOLUTIONS": 2,
        "MAX_SLOWNESS": 1,
    },
}


@pytest.fixture(scope="module")
def brief_fits():
    """Cut short the loops that fit the priors, which take most of a small model's time.

    Every step still runs. This is for files that test what holds however well the priors fit:
    never accuracy, stored answers, or a model that another process or file has fitted.
    """
    with pytest.MonkeyPatch.context() as patch:
        for package, constants in BRIEF.items():
            for name, value in constants.items():
                patch.setattr(import_module(f"ppfdt.{package}.tuning"), name, value)
        yield


@pytest.fixture(scope="session", autouse=True)
def intended_build():
    """A target that builds a copy of the package must not pass by testing the one in place."""
    if copy := os.environ.get("PPFDT_COPY"):
        assert Path(simd.__file__).parts[-5:-3] == (copy, "lib")


@pytest.fixture(params=simd.available())
def kernel(request):
    """Run a test under each set of kernels that this processor has."""
    before = active_kernel()
    simd.use(request.param)
    yield request.param
    simd.use(before)


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all that the tests have imported
