"""Which zeros stop an infinite slope, and the curvature of squared sizes."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from values import array_of, assert_values

import arrayx as xp
from arrayx.nn import functional as F

A = xp.asarray


def on_the_tape(f):
    def gradient(x):
        leaf = A(x, copy=True).requires_grad_()
        f(leaf).backward()
        return leaf.grad

    return gradient


def tape_hessian(f):
    def row(x, i):
        leaf = A(x, copy=True).requires_grad_()
        f(leaf).backward(create_graph=True)
        gradient, leaf.grad = leaf.grad, None
        gradient[i].backward()
        return leaf.grad

    return lambda x: xp.stack([row(x, i) for i in range(len(x))])


FIRST = {
    "grad": xp.grad,
    "jacfwd": xp.jacfwd,
    "jacrev": xp.jacrev,
    "tape": on_the_tape,
    "checkpoint": lambda f: xp.grad(xp.checkpoint(f)),
    "compiled": lambda f: xp.compile(xp.grad(f)),
    "of compiled": lambda f: xp.grad(xp.compile(f)),
    "float32": lambda f: lambda x: xp.grad(f)(xp.astype(x, xp.float32)),
}
SECOND = {
    "hessian": xp.hessian,
    "reverse twice": lambda f: xp.jacrev(xp.jacrev(f)),
    "forward twice": lambda f: xp.jacfwd(xp.jacfwd(f)),
    "reverse of forward": lambda f: xp.jacrev(xp.jacfwd(f)),
    "tape": tape_hessian,
}
first_order = pytest.mark.parametrize("derivative", FIRST.values(), ids=FIRST)
second_order = pytest.mark.parametrize("derivative", SECOND.values(), ids=SECOND)


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


@xp.custom_vjp
def custom_cos(x):
    return xp.cos(x)


custom_cos.defvjp(lambda x: (xp.cos(x), x), lambda x, g: (-g * xp.sin(x),))
custom_root = xp.custom_jvp(xp.sqrt)
custom_root.defjvps(lambda t, y, x: t / (2 * y))

# Each has a slope at 0 that is not 0.
HIDDEN = {
    "cos": lambda k: xp.cos(xp.sqrt(k)),
    "negated": lambda k: -xp.cosh(-(k**0.5)),
    "square": lambda k: xp.sqrt(k) ** 2,
    "product": lambda k: xp.sqrt(k) * -xp.sqrt(k),
    "abs": lambda k: xp.abs(xp.sqrt(k)) * xp.sqrt(k),
    "cube of a root": lambda k: xp.cbrt(k) ** 3,
    "root of a cube": lambda k: xp.cbrt(k**3),
    "powers": lambda k: (k**1.5) ** (2 / 3),
    "exp of log": lambda k: xp.exp(xp.log(k)),
    "sigmoid of log": lambda k: F.sigmoid(xp.log(k)),
    "reciprocals": lambda k: 1 / (1 / k),
    "acos": lambda k: xp.cos(xp.acos(1 - k)),
    "cancelling": lambda k: xp.exp(s := xp.sqrt(k)) - s,
    "quadrature": lambda k: xp.exp(A([-1.0, 1.0]) * xp.sqrt(k)[:, None]),
    "dot": lambda k: xp.sqrt(k) @ xp.sqrt(k),
    "matrix": lambda k: xp.cos(xp.ones((3, 2)) @ xp.sqrt(k)),
    "matrices": lambda k: xp.cos(xp.ones((3, 2)) @ (xp.sqrt(k)[:, None] * xp.ones(2))),
    "sum": lambda k: xp.cos(xp.sum(xp.sqrt(k))),
    "scan": lambda k: xp.cos(xp.cumulative_sum(xp.sqrt(k))[1]),
    "fft": lambda k: xp.abs(xp.fft.fft(xp.sqrt(k))[0]) ** 2,
    "var": lambda k: xp.var(xp.sqrt(k) * A([1.0, -1.0])),
    "complex": lambda k: xp.real(xp.exp(1j * xp.sqrt(k))),
    "imaginary": lambda k: xp.imag(xp.exp(1j * xp.sqrt(k))) ** 2,
    "imaginary, gathered": lambda k: xp.imag(1j * xp.sqrt(k))[A([0])] ** 2,
    "imaginary, cancelling": lambda k: xp.exp(s := xp.imag(1j * xp.sqrt(k))) - s,
    "pairs": lambda k: xp.view_as_real(1j * xp.sqrt(k))[A([0]), A([1])] ** 2,
    "custom": lambda k: custom_cos(xp.sqrt(k)),
    "custom root": lambda k: xp.cos(custom_root(k)),
    "compiled root": lambda k: xp.cos(xp.compile(xp.sqrt)(k)),
    "compiled cos": lambda k: xp.compile(xp.cos)(xp.sqrt(k)),
}


@first_order
@each(HIDDEN)
@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
def test_a_computed_zero_does_not_hide_an_infinite_slope(derivative, case):
    got = derivative(lambda k: xp.sum(case(k)))(xp.zeros(2))
    want = (float(xp.sum(case(A([1e-9, 0.0])))) - float(xp.sum(case(xp.zeros(2))))) / 1e-9
    assert abs(want) > 0.1
    assert not math.isfinite(got[0]) or float(got[0]) == pytest.approx(want, rel=1e-3)


@pytest.mark.parametrize("derivative", [xp.grad, xp.jacfwd])
def test_the_determinant_by_its_logarithm_is_not_flat_where_it_is_zero(derivative):
    assert xp.isnan(derivative(lambda k: xp.exp(xp.linalg.slogdet(xp.diag(k + A([0.0, 1.0])))[1]))(0.0))


@pytest.mark.parametrize("derivative", [xp.grad, xp.jacrev, lambda f: lambda x: xp.vmap(xp.grad(f))(x[None])[0]])
def test_an_unused_path_stops_the_infinite_slope_of_a_custom_rule(derivative):
    assert derivative(lambda x: custom_root(x)[1])(A([0.0, 4.0])).tolist() == [0, 0.25]


def overwritten(y, key):
    y[key] = 1.0
    return y


def hooked(y):
    if y.requires_grad:
        y.register_hook(lambda g: None)
    return y[1]


# Each ignores the first of two values, and passes the second on.
UNUSED = {
    "where": lambda y: xp.where(A([False, True]), y, 0),
    "element": lambda y: y[1],
    "slice": lambda y: y[1:],
    "mask": lambda y: y[A([False, True])],
    "indices": lambda y: y[A([1])],
    "clip": lambda y: xp.clip(y, 0.5, 9),
    "maximum": lambda y: xp.maximum(y, 0.5),
    "max": xp.max,
    "sort": lambda y: xp.sort(y)[1],
    "relu": lambda y: F.relu(y - 0.5),
    "factor": lambda y: A([0.0, 1.0]) * y,
    "boolean factor": lambda y: y * A([False, True]),
    "number": lambda y: 0 * y[0] + y[1],
    "negated": lambda y: -(-y)[1],
    "subtracted": lambda y: (1 - (1 - y))[1],
    "scaled": lambda y: (y * -2 / -2)[1],
    "smooth": lambda y: xp.asinh(xp.sinh(y))[1],
    "broadcast": lambda y: xp.mean(y[:, None] + xp.zeros(3), axis=1)[1],
    "broadcast view": lambda y: xp.broadcast_to(y, (3, 2))[:, 1] / 3,
    "joined": lambda y: xp.concat([xp.ones(1), y])[2],
    "written": lambda y: overwritten(y * 1, 0),
    "written by mask": lambda y: overwritten(y * 1, A([True, False])),
    "written by index": lambda y: overwritten(y * 1, A([0, 0])),
    "scan": lambda y: xp.cumulative_sum(xp.flip(y))[0],
    "running max": lambda y: xp.cumulative_max(y)[1],
    "pool": lambda y: F.max_pool1d(y[None, None], 2),
    "cast": lambda y: xp.real(xp.astype(y, xp.complex128))[1],
    "imaginary": lambda y: (xp.imag(z := 1j * y) + xp.abs(z))[1] / 2,
    "pairs": lambda y: xp.sum(xp.view_as_real(1j * y), axis=1)[1],
    "floor": lambda y: xp.floor(y[0]) + y[1],
    "hook": lambda y: hooked(y * 1),
    "custom": lambda y: custom_cos(y)[1] * 0 + y[1],
}
# A product spreads an infinite tangent, so these hold in reverse mode, where the slope comes last.
UNUSED_IN_PRODUCTS = {
    "vector": lambda y: A([0.0, 1.0]) @ y,
    "entry": lambda y: (xp.eye(2) @ y)[1],
    "row": lambda y: (y[:, None] * xp.ones(3) @ xp.ones((3, 2)))[1] / 6,
    "column": lambda y: A([[0.0, 1.0], [0.0, 1.0]]) @ (y[:, None] * xp.ones(2)) / 4,
    "linear": lambda y: F.linear(y[:, None], xp.ones((2, 1)))[1] / 2,
    "softmax": lambda y: F.softmax(y[:, None] * A([1.0, 2.0]), -1)[1] + y[1] / 2,
    "fft": lambda y: xp.real(xp.fft.fft(y[:, None] * xp.ones(2))[1, 0]) / 2,
}


@pytest.mark.filterwarnings("ignore:.*what a mask selects")
@first_order
@each(UNUSED)
@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
def test_an_unused_path_stops_an_infinite_slope(derivative, case):
    got = derivative(lambda x: xp.sum(case(xp.sqrt(x))))(A([0.0, 4.0]))
    assert_allclose(got, [0, 0.25], rtol=1e-6)
    assert not xp.any(xp.signbit(got))


@pytest.mark.parametrize("derivative", [xp.grad, xp.jacrev, on_the_tape])
@each(UNUSED_IN_PRODUCTS)
def test_an_unused_line_stops_an_infinite_slope(derivative, case):
    assert_allclose(derivative(lambda x: xp.sum(case(xp.sqrt(x))))(A([0.0, 4.0])), [0, 0.25], atol=1e-15)


@pytest.mark.parametrize("jacobian", [xp.jacfwd, xp.jacrev])
@pytest.mark.parametrize(
    "f", [xp.sqrt, lambda x: xp.sqrt(xp.eye(2) @ x), lambda x: xp.sqrt(xp.sum(xp.diag(x), axis=0))]
)
def test_a_jacobian_is_infinite_only_where_it_should_be(jacobian, f):
    assert jacobian(f)(A([0.0, 4.0]))[1].tolist() == [0, 0.25]
    assert xp.jacfwd(f)(A([0.0, 4.0]))[0, 1] == 0


@second_order
def test_an_unused_branch_has_no_curvature(derivative):
    got = derivative(lambda x: xp.sum(xp.where(x > 0, x * xp.log(x) + xp.sqrt(x), x * x)))(A([0.0, 4.0]))
    assert_allclose(got, np.diag([2, 1 / 4 - 1 / 32]))


def test_the_branch_that_where_leaves_out_gives_no_nan():
    # Reported in https://github.com/pytorch/pytorch/issues/156212
    # and https://github.com/tinygrad/tinygrad/issues/12409
    def f(x):
        return xp.sum(xp.where(x > 1.0, xp.sqrt(x) + xp.log(x), 3.0 * x))

    assert_values(xp.grad(f)(array_of([-2.0, 0.0, 4.0])), [3.0, 3.0, 0.5], rtol=1e-12)


def test_a_factor_of_zero_keeps_its_own_derivative():
    def gradient(a):
        return xp.grad(lambda x: xp.sum(a * (xp.ones((2, 2)) @ xp.sqrt(x))))(A([1.0, 4.0]))

    for jacobian in (xp.jacfwd, xp.jacrev):
        assert_allclose(jacobian(gradient)(0.0), [1, 0.5])


def test_a_cotangent_of_zero_keeps_the_second_derivative():
    """sin(x)**2 = x**2 + O(x**4)"""
    assert_values(xp.grad(xp.grad(lambda x: xp.sin(x) ** 2))(array_of(0.0)), 2.0, rtol=1e-12)


@pytest.mark.parametrize("outer", [xp.grad, xp.jacfwd])
def test_a_slope_that_is_infinite_only_for_the_outer_transform(outer):
    assert xp.isnan(outer(lambda k: xp.grad(lambda x: (xp.sqrt(k) * x) ** 2)(1.0))(0.0))
    assert outer(lambda k: xp.grad(lambda x: xp.where(k > 0, xp.sqrt(k) * x, k * x))(1.0))(0.0) == 1


@second_order
def test_missing_data_that_is_masked_gives_no_nan(derivative):
    data = A([math.nan, 1.0])
    assert_allclose(
        derivative(lambda x: xp.sum(xp.where(data == data, xp.exp(x * data), 0)))(xp.zeros(2)), np.diag([0, 1])
    )


def test_an_overflow_that_the_result_does_not_feel_gives_no_nan():
    assert xp.grad(lambda x: 1 / (1 + xp.exp(-x)))(-1000.0) == 0


@pytest.mark.parametrize("name", [name for name in FIRST if name != "jacfwd"])
def test_an_infinite_edge_of_a_bin_does_not_depend_on_the_scale(name):
    def mass(scale):
        return xp.sum(xp.diff(xp.tanh(A([1.0, math.inf], dtype=scale.dtype) / scale)))

    assert_allclose(FIRST[name](mass)(A(2.0)), 1 / (2 * math.cosh(0.5)) ** 2, rtol=1e-6)
    assert xp.all(xp.isnan(FIRST[name](lambda k: xp.sum(xp.atan(xp.ones((3, 1), dtype=k.dtype) / k)))(xp.zeros(2))))


DISTANCES = {
    "square": lambda d: xp.sqrt(xp.sum(d**2, axis=-1)),
    "product": lambda d: xp.sum(d * d, axis=-1) ** 0.5,
    "weighted": lambda d: xp.sqrt(xp.sum(A([1.0, 2.0]) * d * d, axis=-1)),
    "norm": lambda d: xp.linalg.vector_norm(d, axis=-1),
    "hypot": lambda d: xp.hypot(d[..., 0], d[..., 1]),
    "parts": lambda d: xp.sqrt(xp.square(d[..., 0]) + xp.square(d[..., 1])),
    "cubic": lambda d: xp.sum(xp.abs(d) ** 3, axis=-1) ** (1 / 3),
    "scaled": lambda d: xp.sqrt(xp.sum(d**2, axis=-1) / (1 + d[0, 1, 0] ** 2)),
}
KERNELS = {
    "plain": lambda r: r,
    "matern": lambda r: (1 + r) * xp.exp(-r),
    "stress": lambda r: (r - 1 + xp.eye(3)) ** 2,
    "gaussian": lambda r: xp.exp(-((r / 2) ** 2)),
}


def pairwise(distance, kernel, is_masked):
    def f(flat):
        x = xp.reshape(flat, (3, 2))
        d = x[:, None] - x
        return xp.sum(kernel(distance(d + xp.eye(3)[..., None] if is_masked else d)) * (1 - is_masked * xp.eye(3)))

    return f


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
@each(DISTANCES)
def test_pairwise_distances_have_finite_derivatives(case, kernel):
    x = A([0.1, 0.5, 1.0, -0.7, 2.0, 0.9])
    for name, derivative in ({"grad": xp.grad, "jacfwd": xp.jacfwd} | SECOND).items():
        got, want = (derivative(pairwise(case, kernel, is_masked))(x) for is_masked in (False, True))
        assert_allclose(got, want, atol=1e-12, equal_nan=False, err_msg=name)


PRODUCT_DISTANCES = {
    "vecdot": lambda d: xp.sqrt(xp.vecdot(d, d)),
    "einsum": lambda d: (2 * xp.einsum("ijk,ijk->ij", d, d)) ** 0.5,
    "learnt scales": lambda d: xp.sqrt(d**2 @ xp.exp(d[0, 1])),
    "linear": lambda d: xp.sqrt(F.linear(d**2, xp.exp(d[0, 1:2]))[..., 0]),
}


@each(PRODUCT_DISTANCES)
def test_pairwise_distances_by_a_matrix_product(case):
    x = A([0.1, 0.5, 1.0, -0.7, 2.0, 0.9])
    for name, derivative in (FIRST | {"hessian": xp.hessian}).items():
        got, want = (derivative(pairwise(case, lambda r: xp.exp(-r), is_masked))(x) for is_masked in (False, True))
        assert_allclose(got, want, atol=1e-6, equal_nan=False, err_msg=name)


def self_product(r):
    return 0.5 * r * (2 * r)


SQUARES = {
    "norm": lambda x: xp.linalg.vector_norm(x) ** 2,
    "square": lambda x: xp.square(xp.linalg.norm(x)),
    "rows": lambda x: xp.sum(xp.linalg.vector_norm(x[:, None], axis=1) ** 2.0),
    "matrix": lambda x: xp.linalg.matrix_norm(x[None]) ** 2,
    "abs": lambda x: xp.sum(xp.abs(x) ** 2),
    "complex": lambda x: xp.abs(x[0] + 1j * x[1]) ** 2,
    "hypot": lambda x: xp.hypot(x[0], x[1]) ** 2,
    "root": lambda x: xp.sqrt(xp.sum(x * x)) ** 2,
    "std": lambda x: 2 * xp.std(xp.concat([x, -x])) ** 2,
    "product": lambda x: self_product(xp.linalg.vector_norm(x)),
    "abs twice": lambda x: xp.sum(xp.abs(x) * xp.abs(x)),
    "norm twice": lambda x: xp.linalg.vector_norm(x) * xp.linalg.vector_norm(x),
    "negated": lambda x: xp.sum((-xp.abs(x)) ** 2),
    "copied": lambda x: xp.sum(xp.astype(xp.abs(x), xp.float64) ** 2),
    "dot": lambda x: xp.sqrt(x @ x) ** 2,
    "gaussian": lambda x: -4 * xp.exp(-((xp.linalg.vector_norm(x) / 2) ** 2)),
    "higher": lambda x: xp.sum(xp.abs(x) ** 3 + xp.abs(x) ** 4 + x**2),
    "checkpoint": xp.checkpoint(lambda x: xp.linalg.vector_norm(x) ** 2),
}


@second_order
@each(SQUARES)
def test_the_square_of_a_size_is_exact_at_zero(derivative, case):
    assert_allclose(derivative(case)(xp.zeros(2)), 2 * np.eye(2), equal_nan=False)
    x, steps = A([0.3, -0.4]), 1e-6 * xp.eye(2)
    differences = [(xp.grad(case)(x + h) - xp.grad(case)(x - h)) / 2e-6 for h in steps]
    assert_allclose(derivative(case)(x), xp.stack(differences), atol=1e-7)


@second_order
@pytest.mark.parametrize(
    "f",
    [
        lambda x: -2 * xp.cos(xp.linalg.vector_norm(x)),
        lambda x: -2 * xp.cos(xp.sqrt(x @ x)),
        lambda x: -2 * xp.cos(xp.sqrt(xp.sum(x * x))),
        lambda x: -4 * xp.cos(xp.std(xp.concat([x, -x]))),
        lambda x: xp.sum(xp.abs(x) * xp.abs(-x)),
        lambda x: xp.sum(xp.abs(x)[::-1] ** 2),
        lambda x: xp.sum(xp.sqrt(x**4)),
        lambda x: xp.linalg.vector_norm(xp.abs(x)) ** 2,
    ],
)
def test_a_kink_hides_no_curvature(derivative, f):
    got = xp.linalg.diagonal(derivative(f)(xp.zeros(2)))
    assert xp.all(xp.isnan(got) | (got == 2))


def test_sizes_of_one_array_before_and_after_it_is_set_stay_apart():
    w = A(1.0).requires_grad_()
    before = xp.abs(w)
    with xp.no_grad():
        w[...] = 3
    (before * xp.abs(w)).backward(create_graph=True)
    assert w.grad == 4


def test_a_real_kink_has_no_curvature():
    assert xp.hessian(lambda x: xp.sum(xp.abs(x) + x**2))(xp.zeros(2)).tolist() == [[2, 0], [0, 2]]
