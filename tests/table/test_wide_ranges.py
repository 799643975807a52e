"""Statistics whose sums or squares leave the range of their dtype on the way to a result that fits.

Scaling by a power of two is exact, so NumPy's answer for ordinary values, scaled alike, is the right one.
"""

import math

import numpy as np
import pytest
from on_device import DEVICE, MARKS, tuned
from values import array_of, assert_values

import arrayx as xp

each = pytest.mark.parametrize
on_each_device = each("device", ["cpu", pytest.param(DEVICE, marks=MARKS)])

# Values are below 2, so the largest of these exponents reach the top of the range.
EXPONENTS = {
    "float16": (-10, 15),
    "bfloat16": (-120, 70, 127),
    "float32": (-120, -70, 62, 70, 127),
    "float64": (-1000, -664, 510, 664, 1023),
    "complex64": (-70, 126),
    "complex128": (-664, 1022),
}
SCALES = [(name, exponent) for name, exponents in EXPONENTS.items() for exponent in exponents]


def drawn(shape, name):
    """Return values that every dtype holds exactly. Most are positive, so that their sum is far larger than any."""
    real, imag = np.random.default_rng(0).integers(-60, 128, (2, *shape)) / 64
    return real + 1j * imag if name.startswith("complex") else real


def made(values, name, device="cpu"):
    return xp.astype(xp.asarray(values), getattr(xp, name)).to_device(device)


def assert_scaled(got, want, exponent):
    """Compare beside the largest of `want`."""
    tolerance = xp.finfo(got.dtype).eps * (1 if got.dtype.itemsize == 2 else 16)
    got = np.asarray(xp.astype(got.detach().to_device("cpu"), xp.complex128)) * 2.0**-exponent
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.max(np.abs(want)))


@on_each_device
@each("name, exponent", SCALES)
def test_statistics_scale_with_their_values(name, exponent, device):
    values = drawn((6, 40), name)
    gappy = np.where(np.arange(240).reshape(6, 40) % 7, values, np.nan)
    for axis in (None, 0, 1):
        for function in ("mean", "std", "median", "nanmean", "nanstd"):
            given = gappy if function.startswith("nan") else values
            got = getattr(xp, function)(made(given * 2.0**exponent, name, device), axis=axis)
            assert_scaled(got, getattr(np, function)(given, axis=axis), exponent)


@on_each_device
@each("name, exponent", [("float16", 7), ("float32", 63), ("float64", 511), ("complex128", 510)])
def test_a_variance_whose_sum_of_squares_overflows(name, exponent, device):
    values = drawn((300, 2), name)
    x = made(values * 2.0**exponent, name, device)
    for function in (xp.var, xp.nanvar):
        assert_scaled(function(x, axis=0), np.var(values, axis=0), 2 * exponent)
    about_zero = xp.nanstd(x * 4, axis=0, mean=0.0)
    assert_scaled(about_zero, np.sqrt(np.mean(np.abs(values) ** 2, axis=0)), exponent + 2)


def test_a_norm_whose_squares_overflow_or_underflow():
    # Reported in https://github.com/numpy/numpy/issues/19097
    for dtype, scale in [("float64", 2.0**600), ("float64", 2.0**-600), ("float32", 2.0**80), ("float32", 2.0**-80)]:
        x = array_of([5 * scale, -12 * scale], dtype)
        assert_values(xp.linalg.vector_norm(x), 13 * scale, rtol=1e-6, what=dtype)


@on_each_device
@each("name", ["float32", "float64"])
def test_each_line_is_scaled_on_its_own(name, device):
    top = float(np.finfo(name).max) * 0.9
    lines = [[top] * 6, [top, -top] * 3, [1e4 / top, 3e4 / top] * 3, [0.0] * 6, [1, 3] * 3, [top, math.nan] * 3]
    x = made([*lines, [math.inf, top] * 3], name, device)
    got = [np.asarray(f(x, axis=1).to_device("cpu")) for f in (xp.mean, xp.std, xp.nanstd, xp.var)]
    spreads = [0, top, 1e4 / top, 0, 1]
    wanted = [
        [top, 0, 2e4 / top, 0, 2, math.nan, math.inf],
        [*spreads, math.nan, math.nan],
        [*spreads, 0, math.nan],
        [0, math.inf, 0, 0, 1, math.nan, math.nan],
    ]
    np.testing.assert_allclose(got, wanted, rtol=1e-6)


@on_each_device
@each("name, exponent", [("float32", 127), ("float64", 1023), ("float64", -1020)])
@each("shape, axis", [((70_001,), None), ((9, 50), 1), ((500, 3), 1), ((700, 20), 0), ((3, 20_000), 1)])
def test_a_fused_mean(name, exponent, shape, axis, device):
    values = np.abs(drawn(shape, name))
    mean = xp.compile(lambda x: xp.mean(-x, axis=axis), fullgraph=True)
    assert_scaled(mean(made(values * 2.0**exponent, name, device)), -values.mean(axis), exponent)


@pytest.mark.parametrize("name", [pytest.param("float32", marks=MARKS)])
def test_a_mean_that_a_device_takes_in_parts(name):
    values = drawn((300_000,), name)
    with tuned(least_specialised=1):
        assert_scaled(xp.mean(made(values * 2.0**127, name, DEVICE)), values.mean(), 127)


def test_more_float16_elements_than_it_can_count():
    values = drawn((70_000,), "float16") * 256
    for function in ("mean", "std", "nanmean", "nanstd", "median"):
        assert_scaled(getattr(xp, function)(made(values, "float16")), getattr(np, function)(values), 0)


def test_rescaled_results_are_the_same_for_any_number_of_threads():
    x, results = xp.asarray(np.random.default_rng(0).uniform(-1, 1.7, (3, 200_000)) * 1e308), set()
    for threads in (1, 3):
        xp.set_num_threads(threads)
        results.add(xp.concat([f(x, axis=axis) for f in (xp.mean, xp.std) for axis in (0, 1)]).tobytes())
    assert len(results) == 1


@each("function", [xp.std, xp.nanstd])
@each("name, exponent", [scale for scale in SCALES if scale[0].startswith("float") and scale[0] != "float16"])
def test_the_transforms_of_std(function, name, exponent):
    values = drawn((3, 8), name)
    x, slopes = made(values * 2.0**exponent, name), (values - values.mean()) / values.std() / values.size
    assert_scaled(xp.grad(lambda x: function(x))(x), slopes, 0)
    assert_scaled(xp.compile(xp.grad(function), fullgraph=True)(x), slopes, 0)
    assert_scaled(xp.jvp(function, (x,), (made(values, name),))[1], values.std(), 0)
    assert_scaled(xp.vmap(function)(x), values.std(axis=1), exponent)


@each("method", ["linear", "midpoint", "hazen", "weibull", "median_unbiased", "averaged_inverted_cdf", "nearest"])
@each("name, exponent", [("bfloat16", 127), ("float32", 127), ("float64", 1023)])
def test_quantiles_between_ends_that_are_too_far_apart_to_subtract(name, exponent, method):
    values = np.array([-1.75, -1.5, 1.25, 1.875])
    for q in (0, 1 / 3, 0.4, 0.5, 0.6, 1):
        got = xp.quantile(made(values * 2.0**exponent, name), q, method=method)
        assert_scaled(xp.stack([got, made(2.0**exponent, name)]), [np.quantile(values, q, method=method), 1], exponent)


def test_quantiles_with_weights_whose_sum_overflows():
    weights = xp.asarray([1e308, 1e308, 1.5e308])
    assert xp.quantile(xp.arange(3), [0.1, 0.5, 0.9], method="inverted_cdf", weights=weights).tolist() == [0, 1, 2]


def test_the_median_of_the_largest_integers():
    assert xp.median(xp.asarray([2**63 - 1, 2**63 - 3])).item() == 2.0**63
    assert xp.quantile(xp.asarray([-(2**63), 2**63 - 1]), 0.75).item() == 2.0**62


def test_a_range_of_integers_that_a_double_cannot_hold():
    # The standard requires it. Reported in https://github.com/numpy/numpy/issues/27985
    for args in [(0, 3 * 2**58 + 1, 2**58), (2**60 + 1, 2**60 + 6, 2)]:
        assert_values(xp.arange(*args, dtype=xp.int64), list(range(*args)))


MATRIX = np.array([[1.5, 1, -1, 0.5], [1, -1.75, 0.25, 1], [-1, 0.25, 1.75, 1], [0.5, 1, 1, -1.5]])
# Each has the power to which it scales.
HOMOGENEOUS = {
    "linspace": (lambda xp, x: xp.linspace(x[0], -x[0], 5), 1),
    "complex_quotient": (lambda xp, x: (x + x * 1j) / (x.T - x * 1j), 0),
    "qr": (lambda xp, x: abs(xp.linalg.qr(x / 2)[1]), 1),
    "matrix_rank": (lambda xp, x: xp.astype(xp.linalg.matrix_rank(x), x.dtype), 0),
}


@pytest.mark.filterwarnings("ignore::arrayx.HostFallbackWarning")
@on_each_device
@each("name, exponent", [("float32", 127), ("float64", 1023)])
@each("function, power", HOMOGENEOUS.values(), ids=HOMOGENEOUS)
def test_other_functions_at_the_top_of_the_range(function, power, name, exponent, device):
    got = function(xp, made(MATRIX * 2.0**exponent, name, device))
    assert_scaled(got, function(np, MATRIX), power * exponent)


@each("batch", [(), (40,)])
@each("order", [2, 20])
def test_an_elimination_that_overflows_gives_nan(order, batch):
    matrix = np.eye(order)
    matrix[:2, :2] = [[1, 1], [-1, 1]]
    x = xp.broadcast_to(xp.asarray(matrix * 1.5e308), (*batch, order, order))
    assert xp.all(xp.isnan(xp.linalg.solve(x, xp.full(order, 1e308))))
    assert xp.all(xp.isnan(xp.linalg.inv(x)))


def test_rounding_to_places_that_overflow():
    assert xp.round(xp.asarray([1.5e308, 1.26]), decimals=1).tolist() == [1.5e308, 1.3]
    halves = made([1000.5, 0, 0.25], "float16")
    assert xp.round(halves, decimals=2).tolist() == xp.round(halves, decimals=6).tolist() == [1000.5, 0, 0.25]
    assert xp.round(halves, decimals=-5).tolist() == [0, 0, 0]
