from pathlib import Path

import numpy as np
import pytest

from covary import _kernels

REFERENCE_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(params=_kernels.supported())
def instruction_set(request):
    """Run a test once on each build of the kernels that this machine supports."""
    before = _kernels.instruction_set
    _kernels.use(request.param)
    yield request.param
    _kernels.use(before)


@pytest.fixture(scope="session")
def reference_data():
    if not REFERENCE_DATA.is_dir():
        pytest.skip("the published reference data sets are not beside this checkout")
    return REFERENCE_DATA


@pytest.fixture
def rng():
    return np.random.default_rng(0)
