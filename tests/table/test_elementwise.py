"""Elementwise ops at the values and layouts where C's operators, the hardware or a vector loop can go wrong."""

import cmath
import math

import numpy as np
from values import LENGTH, array_of, assert_values

import arrayx as xp


def test_a_stepped_view_is_not_read_as_dense():
    # The standard requires it. Reported in https://github.com/numpy/numpy/issues/13512
    for dtype in ("float32", "float64"):
        src = np.linspace(1.5, 9, 3 * LENGTH).astype(dtype)
        view = xp.asarray(src.copy())[1::3]
        for name in ("exp", "log", "sqrt", "negative"):
            want = getattr(np, name)(src[1::3].astype(float))
            assert_values(getattr(xp, name)(view), want, rtol=2e-6, what=name)


def test_a_remainder_is_exact_when_the_quotient_is_huge():
    # The standard requires it. Reported in https://github.com/pytorch/pytorch/issues/193753
    for dtype, a, b in [
        ("float64", 2.0**70, 7.0),
        ("float64", 2.0**1020, 3 * 2.0**-20),
        ("float32", 2.0**125, 3 * 2.0**-20),
    ]:
        got = xp.remainder(array_of([a] * LENGTH, dtype), array_of([b] * LENGTH, dtype))
        assert_values(got, [a % b] * LENGTH, what=dtype)


def test_integer_division_rounds_down():
    """C's rounds towards zero."""
    # The standard requires it. Reported in https://github.com/ml-explore/mlx/issues/4450
    for dtype in ("int8", "int32", "int64"):
        top = int(np.iinfo(dtype).max)
        pairs = [(a, b) for a in (top, -top, 11, -11, 0) for b in (3, -3, top - 1, 1 - top)]
        x, y = (array_of(column, dtype) for column in zip(*pairs, strict=True))
        assert_values(x // y, [a // b for a, b in pairs], what=f"{dtype} //")
        assert_values(x % y, [a % b for a, b in pairs], what=f"{dtype} %")


def test_the_lowest_integer_modulo_minus_one_is_zero():
    """x86's division traps on it."""
    # The standard requires it. Reported in https://github.com/numpy/numpy/pull/21507
    for dtype in ("int8", "int16", "int32", "int64"):
        lowest = array_of([np.iinfo(dtype).min] * LENGTH, dtype)
        assert_values(lowest % array_of([-1] * LENGTH, dtype), [0] * LENGTH, what=dtype)


def test_a_negative_0d_operand_does_not_wrap_beside_an_unsigned_one():
    # The standard requires it. Reported in https://github.com/pytorch/pytorch/issues/178716
    assert_values(array_of([0, 100, 255], "uint8") > array_of(-3, "int8"), [True] * 3)


def test_subnormal_inputs_are_not_flushed_to_zero():
    # IEEE 754 requires it. Reported in https://github.com/jax-ml/jax/issues/26658
    x = array_of([2.0**-140] * LENGTH, "float32")
    assert_values(x > 0.0, [True] * LENGTH)
    assert_values(xp.sqrt(x), [2.0**-70] * LENGTH)
    assert_values(xp.log(x), [-140 * math.log(2)] * LENGTH, rtol=1e-6)


def test_the_sign_of_a_zero_chooses_the_side_of_a_branch_cut():
    # The standard requires it. Reported in https://github.com/jax-ml/jax/pull/5156
    points = [z for r in (-2.5, 2.5) for s in (0.0, -0.0) for z in (complex(r, s), complex(s, r))]
    points = points * 4 + points[:3]
    for name in ("sqrt", "log", "acos", "asin", "atan", "acosh", "asinh", "atanh"):
        want = [getattr(cmath, name)(z) for z in points]
        assert_values(getattr(xp, name)(array_of(points, "complex128")), want, rtol=1e-12, what=name)


def test_complex_expm1_has_its_values_at_infinity_and_nan():
    # The standard requires it. Reported in https://github.com/numpy/numpy/issues/21746
    z = [complex(np.inf, 0), complex(-np.inf, np.inf), complex(-np.inf, np.nan), complex(np.nan, 0)]
    got = xp.expm1(array_of(z, "complex128"))
    assert_values(xp.real(got), [np.inf, -1, -1, np.nan], what="real")
    assert_values(xp.imag(got), [0, 0, 0, 0], what="imag")
