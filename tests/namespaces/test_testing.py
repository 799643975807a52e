"""What `testing.assert_close` accepts, and what it says of a mismatch."""

from math import inf, nan

import numpy as np
import pytest

import arrayx as xp
from arrayx.testing import assert_close


def failure(actual, expected, **options):
    with pytest.raises(AssertionError) as caught:
        assert_close(actual, expected, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("dtype", "rtol", "atol"),
    [
        ("float16", 1e-3, 1e-5),
        ("bfloat16", 1.6e-2, 1e-5),
        ("float32", 1.3e-6, 1e-5),
        ("float64", 1e-7, 1e-7),
        ("complex64", 1.3e-6, 1e-5),
        ("complex128", 1e-7, 1e-7),
    ],
)
def test_the_default_tolerances_follow_the_dtype(dtype, rtol, atol):
    for expected, allowed in [(0.0, atol), (1024.0, 1024 * rtol)]:
        assert_close(xp.asarray(expected + 0.8 * allowed, dtype=dtype), xp.asarray(expected, dtype=dtype))
        failure(xp.asarray(expected + 2 * allowed, dtype=dtype), xp.asarray(expected, dtype=dtype))


@pytest.mark.parametrize("equal_nan", [False, True])
def test_it_agrees_with_numpys_isclose(equal_nan):
    values = [0.0, -0.0, 1.0, 1.105, 1.2, 1e308, -1e308, inf, -inf, nan, 1 + 0.05j, complex(inf, 1)]
    for a in values:
        for b in values:
            with np.errstate(all="ignore"):
                close = np.isclose(a, b, rtol=0.1, atol=0, equal_nan=equal_nan)
            (assert_close if close else failure)(xp.asarray(a), b, rtol=0.1, atol=0, equal_nan=equal_nan)


@pytest.mark.parametrize(
    ("dtype", "n"), [("int64", 2**53), ("int64", 2**63 - 2), ("int64", -(2**63)), ("uint64", 2**64 - 2)]
)
def test_large_integers_are_compared_exactly(dtype, n):
    a, b = xp.asarray([n], dtype=dtype), xp.asarray([n + 1], dtype=dtype)
    assert_close(a, [n])
    assert f"actual {n}, expected {n + 1}.\nThe difference is 1," in failure(a, b)
    assert_close(a, b, rtol=0, atol=1)
    failure(b, a, rtol=0, atol=0.5)


def test_integers_do_not_wrap_or_round():
    failure(xp.asarray(-128, dtype=xp.int8), xp.asarray(127, dtype=xp.int8), rtol=0, atol=2)
    failure(xp.asarray(-1), xp.asarray(2**64 - 1, dtype=xp.uint64), check_dtype=False)
    failure(xp.asarray(2**53 + 1), 2.0**53)
    failure(2**100, 2**100 + 1)
    assert_close(xp.asarray(2.0**100), 2**100)
    assert_close(2**100, 2**100 + 1, rtol=0, atol=1)


def test_the_message_locates_the_worst_mismatch_in_the_tree():
    expected = {"a": xp.zeros(2), "b": [1, xp.asarray([[1e9, 1.0, 1.0], [1.0, 1.0, 1.0]])]}
    actual = {"b": (1, xp.asarray([[1e9 + 50, 2.0, 1.0], [1.0, 1.0, 4.0]])), "a": xp.asarray([0.0, 2.0])}
    lines = failure(actual, expected).splitlines()
    assert lines[0] == "Mismatched elements: 3 of 9 (33.3%)."
    assert lines[1] == "Worst mismatch in ['b'][1] at index (1, 2): actual 4.0, expected 1.0."
    assert "index (1,): actual nan" in failure(xp.asarray([9.0, nan]), xp.zeros(2))
    assert "index (0, 1): actual True" in failure(xp.asarray([[False, False], [True, False]]).T, np.zeros((2, 2), bool))


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (xp.ones(1), xp.ones(()), "shapes differ at [0]: actual (1,), expected ()"),
        (xp.ones(1), np.ones(1, "float32"), "dtypes differ"),
        (xp.ones(1), xp.ones(1, device="cpu:1"), "devices differ"),
        (1, 1.0, "dtypes differ"),
        ([1], [1, 2], "lengths differ"),
        ({"a": 1}, {"b": 1}, "actual alone has ['a'], expected alone has ['b']"),
        ({}, [], "types differ"),
        (None, xp.ones(1), "types differ"),
        ("adam", "sgd", "values differ"),
    ],
)
def test_other_differences_are_named(actual, expected, message):
    assert message in failure([actual], [expected])


def test_checks_can_be_waived_and_the_looser_tolerance_applies():
    single = xp.asarray(0.1 + 1e-6, dtype=xp.float32, device="cpu:1")
    assert_close(single, xp.asarray(0.1), check_dtype=False, check_device=False)


def test_python_and_numpy_values_are_accepted_whatever_the_defaults():
    x = xp.asarray([0.1, 2], dtype=xp.float32, device="cpu:1")
    xp.set_default_dtype(xp.float16)
    with xp.default_device("meta"):
        assert_close([x, x, x[0], None, "a"], [[0.1, 2], np.array([0.1, 2], "float32"), np.float32(0.1), None, "a"])
        failure(1.0, 1.0001)
        failure(np.ones(2), np.zeros(2))


def test_tracked_empty_and_meta_arrays_are_accepted():
    x = xp.ones(2).requires_grad_()
    assert_close(x * 2, x + 1)
    xp.grad(lambda y: assert_close(y, x) or xp.sum(y))(xp.ones(2))
    assert_close(xp.ones((0, 2)), xp.zeros((0, 2)))
    assert_close(xp.ones(2, device="meta"), xp.zeros(2, device="meta"))
    with pytest.raises(ValueError, match="under vmap"):
        xp.vmap(lambda y: assert_close(y, y))(xp.ones(2))


def test_msg_replaces_or_wraps_the_message():
    assert failure(1, 2, msg="wrong") == "wrong"
    assert failure(1, 2, msg=lambda text: f"step 3: {text}").startswith("step 3: Mismatched")


def test_bad_arguments_are_not_reported_as_mismatches():
    for options in ({"rtol": 0.1}, {"atol": 0.1}, {"rtol": -1, "atol": 0}, {"rtol": 0, "atol": nan}):
        with pytest.raises(ValueError, match="rtol and atol"):
            assert_close(1, 1, **options)
    with pytest.raises(TypeError, match="object"):
        assert_close(object(), object())
