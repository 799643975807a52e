"""Arrays from literal values, and the comparison of a result with the values that it should have."""

import numpy as np

import arrayx as xp

LENGTH = 67  # several vectors and a tail, at every width


def array_of(values, dtype="float64"):
    return xp.asarray(np.array(values, dtype))


def assert_values(got, want, rtol=0.0, atol=0.0, what=""):
    """The shapes are the same, and the values too unless a tolerance is given. NaN equals NaN."""
    got, want = np.from_dlpack(got, device="cpu"), np.asarray(want)
    assert got.shape == want.shape, f"{what} has shape {got.shape}, not {want.shape}"
    if rtol or atol:
        np.testing.assert_allclose(got, want, rtol, atol, err_msg=what)
    else:
        np.testing.assert_array_equal(got, want, err_msg=what)
