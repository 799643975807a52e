"""The device under test, and the ways in which it can be tuned."""

import contextlib
import os

import numpy as np
import pytest

import arrayx as xp
from arrayx._accelerator.services import forget_recordings
from arrayx._operands.export import on_host
from arrayx.backend import driver_of

DEVICE = os.environ.get("ARRAYX_TEST_DEVICE") or "opencl:0"
KIND = DEVICE.partition(":")[0]
IS_MISSING = not (os.environ.get("ARRAYX_TEST_DEVICE") or xp.device_available(DEVICE))
MARKS = [pytest.mark.unsanitized, pytest.mark.skipif(IS_MISSING, reason="there is no OpenCL device")]


class Foreign:
    """Another library's array, which offers only DLPack."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


def put(values, dtype=None):
    return xp.asarray(values, dtype=dtype, device=DEVICE)


def fetch(x):
    assert x.device == DEVICE
    return np.asarray(x.detach().to_device("cpu"))


def let_numpy_read():
    """Let tests that were written for the CPU compare their results, when the default device is an accelerator."""
    real = xp.Array.__array__
    xp.Array.__array__ = lambda x, *args, **options: real(on_host(x) if x._tracker is None else x, *args, **options)


def agrees(function, *given, rtol=1e-5, atol=1e-5):
    got, want = function(*map(put, given)), function(*[xp.asarray(x.copy()) for x in given])
    for mine, theirs in zip(*[y if isinstance(y, tuple) else (y,) for y in (got, want)], strict=True):
        assert mine.dtype == theirs.dtype
        np.testing.assert_allclose(fetch(mine), np.asarray(theirs), rtol=rtol, atol=atol)


@contextlib.contextmanager
def tuned(**changes):
    driver = driver_of(xp.Device(DEVICE))
    before, driver.tuning = driver.tuning, driver.tuning._replace(**changes)
    forget_recordings()
    try:
        yield
    finally:
        driver.tuning = before
        forget_recordings()


# Whatever an OpenCL device is, these run the shapes of work that each kind gets.
GPU = {"group": 256, "team": 256, "vector_bytes": 16, "is_serial": False, "units": 8, "local_bytes": 32768}
CPU = {"group": 256, "team": 8, "vector_bytes": 64, "is_serial": True, "units": 2}
TUNINGS = {"gpu": GPU, "cpu": CPU} if KIND == "opencl" else {"gpu": {}}
