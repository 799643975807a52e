"""Rounding errors, measured against extended precision."""

import math

import mpmath
import numpy as np
import pytest
from effort import examples
from exact import ELEMENTARY, ONE_ARGUMENT, largest_error, partners, sample, spread
from values import LENGTH, array_of, assert_values

import arrayx as xp

COUNT = examples(60_000)
UNARY = sorted(ONE_ARGUMENT.keys() - {"rsqrt"})
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def assert_within(ulps, got, exact, *inputs, floor=0.0):
    got = np.asarray(got)
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        unit = np.spacing(np.minimum(np.maximum(np.abs(rounded), floor), np.nextafter(np.finfo(got.dtype).max, 0)))
        errors = np.abs(got - exact) / unit
    errors[(got == rounded) | (np.isnan(got) & np.isnan(exact))] = 0
    worst = np.argmax(errors)
    assert errors[worst] <= ulps, f"{errors[worst]} ULP at {[x[worst] for x in inputs]}: {got[worst]}, {exact[worst]}"


def extended(name, *inputs):
    with np.errstate(all="ignore"):
        return getattr(np, name)(*(x.astype(np.longdouble) for x in inputs))


def test_the_reference_is_wider_than_double():
    with mpmath.workprec(100):
        assert abs(mpmath.mpf(str(extended("exp", np.ones(1))[0])) - mpmath.e) < 2.0**-60


@each_float
@pytest.mark.parametrize("name", UNARY)
def test_elementary_functions_are_within_2_ulp(name, dtype):
    x = spread(np.random.default_rng(0), dtype, COUNT)
    assert_within(2, getattr(xp.ops, name)(xp.asarray(x)), extended(name, x), x)


@each_float
@pytest.mark.parametrize("name", ["atan2", "hypot", "pow", "logaddexp"])
def test_functions_of_two_arguments_are_within_2_ulp(name, dtype):
    rng = np.random.default_rng(1)
    x = spread(rng, dtype, COUNT)
    floor = 0.5 * (name == "logaddexp")  # near its zero it cancels, and is only as exact as its terms
    for y in partners(rng, x):
        assert_within(2, getattr(xp, name)(xp.asarray(x), xp.asarray(y)), extended(name, x, y), x, y, floor=floor)


@pytest.mark.parametrize("name", ELEMENTARY)
def test_double_precision_is_within_2_ulp_of_mpmath(name):
    error, point = largest_error(name, sample(name, examples(3)))
    assert error <= 2, point


@each_float
@pytest.mark.parametrize("exponent", [2, 3, -1, 0.5, 1, 0, -2, 4, -0.5, -1.5, 7, -13, 31, 64])
def test_powers_with_a_scalar_exponent_are_within_2_ulp(exponent, dtype):
    x = spread(np.random.default_rng(2), dtype, COUNT)
    assert_within(2, xp.asarray(x) ** exponent, extended("pow", x, np.full(1, exponent)), x)


def test_sin_and_cos_keep_the_phase_of_a_large_argument():
    # Reported in https://github.com/ml-explore/mlx/pull/4157
    for dtype, top, tol in [("float32", 37, 1e-6), ("float64", 300, 1e-14)]:
        src = np.logspace(3, top, LENGTH).astype(dtype).tolist()
        for name in ("sin", "cos"):
            want = [getattr(math, name)(v) for v in src]
            assert_values(getattr(xp, name)(array_of(src, dtype)), want, atol=tol, what=f"{name} {dtype}")


def test_psi_keeps_its_relative_error_beside_its_negative_zeros():
    with mpmath.workdps(50):
        for whole in (1, 2, 7, 100, 300, 10**6):
            zero = float(mpmath.findroot(mpmath.digamma, (0.01 - whole, 0.6 - whole), solver="anderson"))
            points = [zero + sign * np.spacing(zero) * (4**k - 1) for k in range(12) for sign in (-1, 1)]
            points += [zero + 10.0**-k for k in range(2, 8)]
            for got, x in zip(xp.special.psi(xp.asarray(points)).tolist(), points, strict=True):
                assert abs(got / mpmath.digamma(x) - 1) < 1e-14, x


@each_float
def test_erf_is_within_2_ulp(dtype):
    x = spread(np.random.default_rng(4), dtype, 400)
    with mpmath.workprec(80):
        exact = np.array([np.longdouble(mpmath.nstr(mpmath.erf(float(each)), 22)) for each in x])
    assert_within(2, xp.special.erf(xp.asarray(x)), exact, x)


@pytest.mark.parametrize("divisor", [1, 2, 7, 1000, 2**31 + 1, 2**50 - 1, 2**50, 2**62, 0, -1, -7])
def test_division_by_one_integer_is_exact(divisor):
    rng = np.random.default_rng(5)
    with np.errstate(all="ignore"):
        for reach in (2**10, 2**50, 2**63):
            x = rng.integers(-reach, reach, 1000)
            x = np.concatenate([x, *(x // divisor * divisor + step for step in (-1, 0, 1))])
            np.testing.assert_array_equal(xp.asarray(x) // divisor, x // divisor)
            np.testing.assert_array_equal(xp.asarray(x) % divisor, x % divisor)


ELEMENTWISE = [row for row in xp.ops.table() if row.formula and "f" in row.formula.category.kinds]


@pytest.mark.parametrize("row", ELEMENTWISE, ids=lambda row: row.name)
def test_a_result_does_not_depend_on_its_position(row):
    rng = np.random.default_rng(3)
    dtypes = ["float16", "float32", "float64"] + ["complex64", "complex128"] * ("c" in row.formula.category.kinds)
    for dtype in dtypes:
        parts = rng.uniform(-3, 3, (len(row.params), 2, 333))
        inputs = [xp.asarray((re + 1j * im if "complex" in dtype else re).astype(dtype)) for re, im in parts]
        whole = getattr(xp.ops, row.name)(*inputs)
        alone = xp.stack([getattr(xp.ops, row.name)(*each) for each in zip(*inputs, strict=True)])
        np.testing.assert_array_equal(whole, alone)


def test_equal_inputs_give_equal_bits_in_a_vector_and_in_the_tail():
    # Reported in https://github.com/pytorch/pytorch/pull/197018
    rng = np.random.default_rng(5)
    for dtype in ("float32", "float64"):
        for a, b in rng.uniform(0.1, 7.0, (40, 2)):
            x, y = array_of([a] * LENGTH, dtype), array_of([b] * LENGTH, dtype)
            outs = {name: getattr(xp, name)(x) for name in ("exp", "log", "sin", "tanh")}
            outs |= {name: getattr(xp, name)(x, y) for name in ("pow", "atan2", "logaddexp")}
            for name, out in outs.items():
                seen = np.unique(np.asarray(out))
                assert seen.size == 1, f"{name} {dtype} gave {seen.tolist()} for one input"


@pytest.mark.parametrize("shape, axis", [((1 << 22,), 0), ((1 << 20, 3), 0), ((3, 1 << 20), 1), ((1 << 16, 40), 0)])
@each_float
def test_long_sums_do_not_drift(shape, axis, dtype):
    x, term = xp.full(shape, 0.1, dtype=dtype), float(dtype(0.1))
    rtol = 40 * np.finfo(dtype).eps
    np.testing.assert_allclose(xp.sum(x, axis=axis), term * shape[axis], rtol=rtol)
    np.testing.assert_allclose(xp.mean(x, axis=axis), term, rtol=rtol)
    np.testing.assert_allclose(xp.linalg.vector_norm(x, axis=axis), term * shape[axis] ** 0.5, rtol=rtol)
    np.testing.assert_allclose(xp.vecdot(x, xp.ones_like(x), axis=axis - x.ndim), term * shape[axis], rtol=rtol)


def test_float32_sums_down_columns_do_not_drift():
    # Reported in https://github.com/numpy/numpy/issues/8869
    row, n = np.float32([0.7, 291.3, -5.9]), 1 << 19
    x = xp.asarray(np.tile(row, (n, 1)))
    assert_values(xp.mean(x, axis=0), row.astype(float), rtol=1e-5, what="mean")
    assert_values(xp.sum(x, axis=0), row.astype(float) * n, rtol=1e-5, what="sum")


def test_a_float32_running_sum_does_not_drift():
    # Reported in https://github.com/numpy/numpy/issues/14909
    n, step = 1 << 20, float(np.float32(0.3))
    got = xp.cumulative_sum(xp.full((n,), step, dtype=xp.float32))
    assert_values(got[1023::1024], step * np.arange(1024, n + 1, 1024), rtol=1e-5)


def test_variance_survives_a_large_mean():
    assert xp.var(1e9 + xp.asarray([4.0, 7.0, 13.0, 16.0]), correction=1) == 30


@pytest.mark.parametrize("n", [*range(1, 131), 997, 1000, 4096, 10_007, 2 * 10_007, 97 * 101, 3**9, 1 << 17])
def test_fft_of_any_length_is_accurate(n):
    rng = np.random.default_rng(n)
    for lines in (1, 19) if n < 20_000 else (1,):
        x = rng.standard_normal((lines, n)) + 1j * rng.standard_normal((lines, n))
        for name, given in (("fft", x), ("ifft", x), ("rfft", x.real), ("irfft", x)):
            exact = getattr(np.fft, name)(given.astype(np.result_type(given, np.longdouble)), n=n)
            got = np.asarray(getattr(xp.fft, name)(xp.asarray(given), n=n))
            assert np.linalg.norm(got - exact) <= 1.5e-15 * np.linalg.norm(exact), name


def test_half_precision_casts_round_to_nearest_even():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves[1:] + halves[:-1]) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), [65519.9, 65520, np.inf, np.nan]])
    for source in (x, -x, x.astype(np.float32)):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(xp.astype(xp.asarray(source), xp.float16), source.astype(np.float16))


def test_bfloat16_casts_round_to_nearest_even():
    exact = (np.arange(0x7F80, dtype=np.uint32) << 16).view(np.float32).astype(np.float64)
    lower, upper = exact[:-1], exact[1:]
    ties, even = (lower + upper) / 2, np.where(np.arange(lower.size) % 2, upper, lower)
    for source, want in (
        (exact, exact),
        (ties, even),
        (np.nextafter(ties, 0), lower),
        (np.nextafter(ties, 1e99), upper),
    ):
        np.testing.assert_array_equal(xp.astype(xp.astype(xp.asarray(source), xp.bfloat16), xp.float64), want)
