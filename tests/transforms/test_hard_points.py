"""Derivatives at ties, zeros, singular matrices and repeated values."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from values import array_of, assert_values

import arrayx as xp

each_mode = pytest.mark.parametrize("derivative", [xp.grad, xp.jacfwd])
ROTATION = xp.asarray(np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3))).Q)
WEIGHTS = xp.asarray(np.random.default_rng(1).standard_normal((3, 3)))


@each_mode
@pytest.mark.parametrize(
    "f, x, want",
    [
        (xp.max, [4, 1, 4], [0.5, 0, 0.5]),
        (xp.min, [1, math.nan, 4], [0, 1, 0]),
        (xp.prod, [2, 0, 3], [0, 6, 0]),
        (xp.prod, [0, 0, 3], [0, 0, 0]),
        (xp.prod, [1e-200, 1e-200, 3], [3e-200, 3e-200, 0]),
        (lambda x: xp.sum(xp.cumulative_prod(x)), [2, 0, 3], [1, 8, 0]),
        (xp.std, [2, 2, 2], [0, 0, 0]),
        (xp.linalg.vector_norm, [0, 0], [0, 0]),
        (xp.linalg.vector_norm, [3e200, -4e200], [0.6, -0.8]),
        (lambda x: xp.linalg.vector_norm(x, ord=3), [0, 0], [0, 0]),
        (lambda x: xp.hypot(x[0], x[1]), [0, 0], [0, 0]),
        (lambda x: xp.sum(xp.abs(x) + xp.abs(x * 1j)), [0, -1], [0, -2]),
        (lambda x: xp.sum(xp.sqrt(x)), [0, 1], [math.inf, 0.5]),
        (lambda x: xp.sum(xp.where(x > 0, x * xp.log(x), 0)), [-1, 0, 1], [0, 0, 1]),
        (lambda x: xp.sum(xp.where(x < 9, xp.exp(x), x)), [0, 1e3], [1, 1]),
        (lambda x: xp.sum(x**0 + x**1 + 0.0**x), [0.0, 2], [1, 1]),
        (lambda x: xp.sum(xp.clip(x, 0, 1)), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: xp.sum(xp.floor(x)), [0.5], [0]),
        (lambda x: xp.sort(x)[0], [2, 1, 1], [0, 1, 0]),
        (lambda x: xp.sum(xp.ops.strided(x, (2, 2), (1, 1), 0)), [1, 1, 1], [1, 2, 1]),
    ],
)
def test_first_derivatives(derivative, f, x, want):
    assert_allclose(derivative(f)(xp.asarray(x, dtype=xp.float64)), want)


def test_second_derivatives_at_zeros():
    assert xp.hessian(xp.prod)(xp.asarray([0.0, 0.0, 3.0])).tolist() == [[0, 3, 0], [3, 0, 0], [0, 0, 0]]
    assert_allclose(xp.hessian(lambda p: p[0] ** p[1])(xp.asarray([2.0, 0.0])), [[0, 0.5], [0.5, math.log(2) ** 2]])


def test_a_power_of_zero_has_slopes_by_its_base_and_its_exponent():
    # Reported in https://github.com/jax-ml/jax/issues/14397
    # and https://github.com/pytorch/pytorch/issues/27134
    powers, zeros = array_of([0.0, 1.0, 2.0, 3.0]), array_of([0.0] * 4)
    assert_values(xp.grad(lambda x: xp.sum(x**powers))(zeros), [0.0, 1.0, 0.0, 0.0], what="base")
    assert_values(xp.grad(lambda p: xp.sum(zeros**p))(powers + 0.5), [0.0] * 4, what="exponent")


def test_the_shares_of_a_tied_extreme_add_up_to_one():
    # Reported in https://github.com/jax-ml/jax/pull/2195
    # and https://github.com/tensorflow/tensorflow/issues/51681
    tied, t = array_of([4.0, -1.0, 4.0, 4.0]), array_of(0.0)
    forms = [lambda s: xp.max(tied + s), lambda s: xp.min(s - tied), lambda s: xp.maximum(s, s)]
    for i, f in enumerate(forms):
        assert_values(xp.grad(f)(t), 1.0, rtol=1e-12, what=f"form {i}")


def leibniz(a):
    def sign(order):
        return (-1) ** sum(i > j for i, j in itertools.combinations(order, 2))

    orders = itertools.permutations(range(a.shape[0]))
    return sum(sign(order) * math.prod(a[i, j] for i, j in enumerate(order)) for order in orders)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 2, 0), (1, 1, 0), (3, 0, 0), (0, 0, 0), (1, 2, 1e-14)], ids=str)
@pytest.mark.parametrize("rotate", [False, True])
def test_det_has_the_derivatives_of_its_polynomial_at_any_rank(sizes, rotate):
    a = xp.asarray(np.diag(np.array(sizes, float)))
    a = ROTATION @ a @ ROTATION if rotate else a
    for derivative in (xp.grad, xp.jacfwd, xp.hessian, lambda f: xp.jacrev(xp.hessian(f))):
        assert_allclose(derivative(xp.linalg.det)(a), derivative(leibniz)(a), atol=1e-12)
    batch = xp.stack([a, WEIGHTS])
    assert_allclose(xp.vmap(xp.grad(xp.linalg.det))(batch), xp.vmap(xp.grad(leibniz))(batch), atol=1e-12)


def test_the_gradient_of_a_singular_det_is_its_cofactors():
    # Reported in https://github.com/pytorch/pytorch/issues/104675
    a = np.array([[1.0, 2, 0, 1], [0, 1, 3, 1], [2, 4, 0, 2], [1, 0, 1, 5]])  # row 2 = 2 * row 0
    want = [
        [(-1) ** (i + j) * round(np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))) for j in range(4)]
        for i in range(4)
    ]
    assert_values(xp.grad(xp.linalg.det)(xp.asarray(a)), want, atol=1e-9)


def test_a_singular_matrix_spoils_only_its_own_slogdet():
    batch = xp.stack([xp.zeros((2, 2)), 2 * xp.eye(2)])
    assert xp.grad(lambda a: xp.linalg.slogdet(a)[1][1])(batch).tolist() == [[[0, 0], [0, 0]], [[0.5, 0], [0, 0.5]]]
    assert xp.all(xp.isnan(xp.grad(lambda a: xp.linalg.slogdet(a)[1])(batch[0])))


def projector(vectors):
    return vectors @ vectors.T


def polar(a):
    u, _, vh = xp.linalg.svd(a)
    return u @ vh


@pytest.mark.parametrize(
    "f",
    [
        lambda a: projector(xp.linalg.eigh(a + a.T)[1][:, 2:]),
        lambda a: projector(xp.linalg.eigh(a + a.T)[1][:, :2]),
        lambda a: projector(xp.linalg.svd(a)[0][:, :1]),
        lambda a: projector(xp.linalg.svd(a)[2].T[:, 1:]),
        lambda a: xp.sum(xp.linalg.eigvalsh(a) ** 2),
        lambda a: xp.real(xp.sum(xp.linalg.eigvals(a))),
        lambda a: xp.linalg.matrix_norm(a, ord="nuc"),
        lambda a: xp.linalg.pinv(a),
        polar,
    ],
)
@pytest.mark.parametrize("rotate", [False, True])
def test_beside_repeated_values(f, rotate):
    a = xp.asarray(np.diag([1.0, 1.0, 5.0]))
    assert xp.autograd.gradcheck(f, (ROTATION @ a @ ROTATION.T if rotate else a,), check_forward_ad=True)


@pytest.mark.parametrize("transposed", [False, True])
def test_full_matrices_with_one_extra_vector_are_exact(transposed):
    def f(a):
        return xp.linalg.svd(a.T if transposed else a), xp.linalg.qr(a, mode="complete")

    assert xp.autograd.gradcheck(f, (WEIGHTS[:, :2],), check_forward_ad=True)


def test_pinv_of_a_matrix_whose_rank_stays_low():
    assert xp.autograd.gradgradcheck(lambda a, b: xp.linalg.pinv(a @ b, rtol=1e-9), (WEIGHTS[:, :2], ROTATION[:2]))


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16, xp.float32, xp.complex64])
def test_a_gradient_keeps_a_narrow_dtype(dtype):
    def f(a):
        scalars = xp.linalg.det(a), xp.prod(a), xp.max(a), xp.std(a), xp.fft.fft(a)[0, 1], xp.linalg.svdvals(a)[0]
        return xp.real(sum(scalars) + xp.sum(xp.maximum(a, 0)[[0, 0]] ** 3 / 2))

    want = xp.grad(f)(xp.astype(xp.astype(WEIGHTS, dtype), xp.result_type(dtype, xp.float64)))
    for derivative in (xp.grad, xp.jacfwd)[: 1 + (dtype.kind == "f")]:
        got = derivative(f)(xp.astype(WEIGHTS, dtype))
        assert got.dtype == dtype or derivative is xp.jacfwd
        assert_allclose(xp.astype(got, want.dtype), want, atol=30 * xp.finfo(dtype).eps)


def test_logaddexp_curves_at_a_tie():
    assert xp.hessian(lambda x: xp.logaddexp(x, 0.0))(0.0) == 0.25


def test_logaddexp_has_its_slope_at_a_tie_and_beside_minus_infinity():
    # Reported in https://github.com/jax-ml/jax/issues/2107
    # and https://github.com/pytorch/pytorch/issues/49724
    zero, never = array_of(0.0), array_of(-np.inf)
    assert_values(xp.grad(lambda t: xp.logaddexp(t, zero))(zero), 0.5, rtol=1e-12, what="tie")

    def f(t):  # equals t
        return xp.logaddexp(xp.logaddexp(t + never, t + never), t)

    assert_values(xp.grad(f)(array_of(1.5)), 1.0, rtol=1e-12, what="-inf")


@pytest.mark.parametrize(
    "sizes, dtype",
    [
        ([1e3] + [1] * 5, "f4"),
        ([1e6] + [1] * 8, "f8"),
        ([1e8, 1, 0], "f8"),
        ([1e-30, 1e-30, 1], "f4"),
        ([2] * 8 + [0], "f8"),
    ],
)
def test_det_of_a_graded_matrix_beside_a_singular_one(sizes, dtype):
    a, n = xp.asarray(np.diag(np.array(sizes, dtype))), len(sizes)
    batch, off_diagonal = xp.stack([a, xp.zeros_like(a)]), 1 - np.eye(n)
    first = [np.prod(np.delete(sizes, i)) for i in range(n)]
    second = [sum(np.prod(np.delete(sizes, [i, j])) * off_diagonal[i, j] for j in range(n)) for i in range(n)]
    assert_allclose(xp.vmap(xp.grad(xp.linalg.det))(batch)[0], np.diag(first), rtol=1e-5, atol=1e-40)
    gradient, curvature = xp.jvp(xp.grad(xp.linalg.det), (a,), (xp.eye(n),))
    assert_allclose(gradient, np.diag(first), rtol=1e-5, atol=1e-40)
    assert_allclose(curvature, np.diag(second), rtol=1e-5, atol=1e-40)


def test_small_distinct_eigenvalues_are_not_taken_as_repeated():
    a = xp.asarray(np.diag(np.float32([1, 2, 1e6])))
    assert_allclose(xp.grad(lambda a: xp.prod(xp.linalg.eigh(a)[1][:2, 0]))(a)[1, 0], -1)


def test_a_partial_does_not_overflow_in_half_precision():
    assert_allclose(xp.grad(lambda x: xp.mean(xp.log(x)))(xp.full(100, 1e-5, dtype=xp.float16)), 1000, rtol=0.01)


@pytest.mark.parametrize("terms, divisor, want", [([3e38] * 20, 10, -6e37), ([1e-41] * 2, 1e-39, -2e37)])
def test_the_gradient_of_a_broadcast_divisor_does_not_overflow_needlessly(terms, divisor, want):
    slope = xp.grad(lambda x: xp.sum(xp.asarray(terms, dtype=xp.float32) / x))(xp.asarray(divisor, dtype=xp.float32))
    assert float(slope) == pytest.approx(want, rel=1e-3)


def test_a_broadcast_float32_divisor_has_the_derivatives_of_a_float64_one():
    def loss(divisor):
        terms = xp.astype(xp.reshape(xp.arange(12) - 5, (3, 4)), divisor.dtype)
        return xp.sum(xp.sin(terms / divisor[:, None]))

    x = xp.asarray([1.5, -2.0, 0.75])
    for derivative in (xp.grad(loss), xp.hessian(loss)):
        got = derivative(xp.astype(x, xp.float32))
        assert got.dtype == xp.float32
        assert xp.allclose(got, derivative(x), rtol=1e-4)
