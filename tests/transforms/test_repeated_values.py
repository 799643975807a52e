"""Derivatives through `eigh`, `eig` and `svd` where values repeat."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from values import array_of, assert_values

import arrayx as xp
from arrayx import linalg

RNG = np.random.default_rng(0)
ROTATION = np.linalg.qr(RNG.standard_normal((3, 3))).Q
WEIGHTS = xp.asarray(RNG.standard_normal((3, 3)))
STEP = xp.asarray(RNG.standard_normal((3, 3)))
MATRICES = {
    "identity": np.eye(3),
    "pair": np.diag([1.0, 1.0, 5.0]),
    "rotated": ROTATION @ np.diag([2.0, 2.0, 0.5]) @ ROTATION.T,
    "near": ROTATION @ np.diag([2.0, 2.0 + 1e-13, 0.5]) @ ROTATION.T,
}
each_matrix = pytest.mark.parametrize("a", [*map(xp.asarray, MATRICES.values())], ids=MATRICES)


def applied(f, a):
    w, v = linalg.eigh((a + a.mT) / 2)
    return (v * f(w)[..., None, :]) @ v.mT


def in_two_calls(a):
    scales = xp.exp(linalg.eigvalsh((a + a.T) / 2))
    v = linalg.eigh((a + a.T) / 2)[1]
    return v @ xp.diag(scales) @ v.T


def by_svd(f, a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return (u * f(s)) @ vh


def by_eig(a):
    w, v = linalg.eig(a)
    return xp.real((v * xp.exp(w)) @ linalg.inv(v))


def written(a):
    w, v = linalg.eigh(a)
    out = xp.zeros((3, 3))
    for i in range(3):
        out += xp.sin(w[i]) * linalg.outer(v[:, i], v[:, i])
    return out


@xp.custom_jvp
def root(w):
    return xp.sqrt(w)


root.defjvps(lambda t, y, w: t / (2 * y))

FUNCTIONS = {
    "exp": lambda a: applied(xp.exp, a),
    "log": lambda a: applied(xp.log, a),
    "custom": lambda a: applied(root, a),
    "two calls": in_two_calls,
    "written": written,
    "svd": lambda a: by_svd(xp.tanh, a),
    "eig": by_eig,
    "checkpoint": xp.checkpoint(lambda a: applied(xp.exp, a)),
    "product": lambda a: applied(xp.exp, a) @ applied(xp.sqrt, 2 * a),
}


def differences(f, a, step=1e-5):
    basis = xp.reshape(xp.eye(a.size), (-1, *a.shape))
    columns = xp.stack([(f(a + step * e) - f(a - step * e)) / (2 * step) for e in basis], axis=-1)
    return xp.reshape(columns, (*columns.shape[:-1], *a.shape))


@each_matrix
@pytest.mark.parametrize("f", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_matrix_function_is_exact(f, a):
    want = differences(linalg.expm if f is by_eig else f, a)  # a step can make a matrix defective
    for jacobian in (xp.jacrev, xp.jacfwd):
        assert_allclose(jacobian(f)(a), want, atol=1e-6)
    leaf = xp.asarray(a, copy=True).requires_grad_()
    xp.sum(f(leaf) * WEIGHTS).backward()
    assert_allclose(leaf.grad, xp.tensordot(WEIGHTS, want), atol=1e-6)


@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4)])
@pytest.mark.parametrize("rank", [0, 1])
def test_a_function_of_singular_values_at_a_low_rank(shape, rank):
    a = xp.asarray(rank * np.outer(np.arange(1.0, shape[0] + 1), np.cos(np.arange(shape[1]))))
    for jacobian in (xp.jacrev, xp.jacfwd):
        assert_allclose(
            jacobian(lambda a: by_svd(xp.tanh, a))(a), differences(lambda a: by_svd(xp.tanh, a), a), atol=1e-6
        )


def test_a_hermitian_matrix_function():
    def f(a):
        w, v = linalg.eigh(a + a.T + 1j * (a - a.T))
        return xp.view_as_real((v * xp.exp(w)) @ xp.conj(v).T)

    for jacobian in (xp.jacrev, xp.jacfwd):
        assert_allclose(jacobian(f)(xp.eye(3)), differences(f, xp.eye(3)), atol=1e-5)


def test_batches_and_compiled_functions():
    def loss(a):
        return xp.sum(applied(xp.exp, a) * WEIGHTS)

    batch = xp.stack([xp.eye(3), STEP, xp.asarray(MATRICES["rotated"])])
    want = xp.stack([differences(loss, a) for a in batch])
    for gradient in (xp.grad(loss), xp.vmap(xp.grad(loss)), xp.compile(xp.grad(loss)), xp.grad(xp.compile(loss))):
        gradient(batch + 0.1 * STEP)
        assert_allclose(gradient(batch), want, atol=1e-6)
    assert_allclose(xp.grad(loss)(xp.astype(batch, xp.float32)), want, atol=1e-4)


def test_one_matrix_function_of_another():
    def f(a):
        return applied(xp.log, applied(xp.exp, a) * 2)

    want = differences(f, xp.eye(3))
    assert_allclose(xp.jacrev(f)(xp.eye(3)), want, atol=1e-6)
    forward = xp.jacfwd(f)(xp.eye(3))
    assert_allclose(xp.where(xp.isnan(forward), want, forward), want, atol=1e-6)


def test_hooks_run_once_and_do_not_give_a_wrong_term():
    def gradient(hook):
        a = xp.eye(3).requires_grad_()
        y = applied(xp.exp, a)
        y.register_hook(hook)
        xp.sum(y * WEIGHTS).backward()
        return a.grad

    seen = []
    assert_allclose(gradient(seen.append), np.e * (WEIGHTS + WEIGHTS.T) / 2)
    assert len(seen) == 1
    assert xp.all(xp.isnan(gradient(lambda g: 2 * g)))


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64])
def test_whitening_of_fewer_samples_than_features(dtype):
    x, step, weights = (xp.asarray(a) for a in np.random.default_rng(1).standard_normal((3, 3, 8)))

    def whitened(s):
        moved = xp.astype(x, s.dtype) + s * xp.astype(step, s.dtype)
        return xp.sum(moved @ applied(lambda w: (w + 0.1) ** -0.5, moved.T @ moved) * weights)

    def leading(s):
        moved = xp.astype(x, s.dtype) + s * xp.astype(step, s.dtype)
        return xp.sum(linalg.eigh(moved.T @ moved)[1][:, -3:] ** 2 * weights.T)

    for f, derivative in [(whitened, xp.grad), (whitened, xp.jacfwd), (xp.grad(leading), xp.jacfwd)]:
        assert_allclose(derivative(f)(xp.zeros((), dtype=dtype)), differences(f, xp.zeros(())), rtol=2e-3)


@pytest.mark.parametrize("function", [applied, by_svd])
def test_a_spectrum_that_decays_into_the_noise(function):
    basis, weights = np.random.default_rng(2).standard_normal((2, 40, 40))
    basis = np.linalg.qr(basis).Q
    a = xp.asarray((basis * np.logspace(0, -9, 40)) @ basis.T + np.eye(40) * (function is by_svd))
    gradient = xp.grad(lambda a: xp.sum(function(xp.exp, a) * xp.asarray(weights, dtype=a.dtype)))
    want = gradient(a)
    assert linalg.matrix_norm(gradient(xp.astype(a, xp.float32)) - want) < 5e-3 * linalg.matrix_norm(want)


@pytest.mark.parametrize("derivative", [xp.grad, xp.jacfwd])
@pytest.mark.parametrize("dtype", [xp.float32, xp.complex64])
def test_vectors_that_are_used_in_a_lower_precision(derivative, dtype):
    def f(s, dtype):
        a = xp.asarray(MATRICES["rotated"]) + s * STEP * (1 + 1j if dtype.kind == "c" else 1)
        v = xp.astype(linalg.eigh(a)[1][:, 1:], dtype) * (0.6 + 0.8j if dtype.kind == "c" else 1)
        return xp.sum(xp.real(xp.astype(WEIGHTS, dtype) @ v @ xp.conj(v).T))

    want = differences(lambda s: f(s, xp.result_type(dtype, xp.float64)), xp.zeros(()))
    assert_allclose(derivative(lambda s: f(s, dtype))(0.0), want, rtol=1e-4)


def test_small_values_beside_a_huge_one_stay_apart():
    a = xp.diag(xp.asarray([1.0, 2.0, 1e8], dtype=xp.float32))
    got = xp.grad(lambda a: xp.sum(applied(xp.reciprocal, a)))(a)
    assert_allclose(got[:2, :2], [[-1, -0.5], [-0.5, -0.25]], rtol=1e-5)


def test_a_gradient_that_is_tracked_in_turn_is_exact_and_has_no_wrong_slope():
    def loss(a, scale):
        return xp.sum(applied(lambda w: xp.exp(scale * w), a) * WEIGHTS)

    want, scale = np.e * (WEIGHTS + WEIGHTS.T) / 2, xp.ones(()).requires_grad_()
    assert_allclose(xp.grad(loss)(xp.eye(3), scale).detach(), want)
    gradient, slope = xp.jvp(lambda a: xp.grad(loss)(a, 1.0), (xp.eye(3),), (1 - xp.eye(3),))
    assert_allclose(gradient, want)
    assert xp.all(xp.isnan(slope))
    a = xp.eye(3).requires_grad_()
    loss(a, 1.0).backward(create_graph=True)
    assert_allclose(a.grad.detach(), want)
    a.grad[0, 1].backward()
    assert xp.all(xp.isnan(a.grad))


def projector(v):
    return v @ v.T


def mixed(a):
    w, v = linalg.eigh(a)
    return projector(v[:, :2]) * xp.sum(w**2) + w[2] * projector(v[:, 2:])


@pytest.mark.parametrize("jacobian", [xp.jacrev, xp.jacfwd])
def test_functions_of_the_space_and_of_the_other_vectors(jacobian):
    a = xp.asarray(ROTATION @ MATRICES["pair"] @ ROTATION.T)
    assert_allclose(jacobian(mixed)(a), differences(mixed, a), atol=1e-6)


def test_repeated_values_do_not_spoil_the_vector_of_a_simple_one():
    # Reported in https://github.com/jax-ml/jax/issues/2311
    base = array_of(np.diag([1.0, 1.0, 5.0]))
    push = array_of([[0, 0, 1], [0, 0, 0], [1, 0, 0]])
    for name, top in [
        ("eigh", lambda a: xp.linalg.eigh(a)[1][:, 2]),
        ("svd", lambda a: xp.linalg.svd(a, full_matrices=False)[0][:, 0]),
    ]:

        def f(t):  # does not depend on the vector's sign; slope is 1 / (5 - 1)
            v = top(base + t * push)
            return v[0] * v[2]

        assert_values(xp.grad(f)(array_of(0.0)), 0.25, rtol=1e-9, what=name)


@pytest.mark.parametrize("derivative", [xp.grad, xp.jacfwd])
def test_one_of_the_repeated_vectors_has_no_slope(derivative):
    assert not xp.all(
        xp.isfinite(derivative(lambda a: xp.sum(projector(linalg.eigh(a)[1][:, :1]) * WEIGHTS))(xp.eye(3)))
    )
    assert xp.all(xp.isfinite(derivative(lambda a: linalg.matrix_norm(a, ord=2))(xp.eye(3))))


SCALARS = {
    "svdvals": lambda a: xp.sum(linalg.svdvals(a) ** 2),
    "eigvalsh": lambda a: xp.sum(xp.log(linalg.eigvalsh(a + a.T))),
    "eigh": lambda a: xp.sum(xp.exp(linalg.eigh(a + a.T)[0])),
    "eigvals": lambda a: xp.real(xp.sum(linalg.eigvals(a) ** 3)),
    "nuclear": lambda a: linalg.matrix_norm(a, ord="nuc"),
    "projector": lambda a: xp.sum(projector(linalg.eigh(a + a.T)[1][:, :2]) * WEIGHTS),
    "function": lambda a: xp.sum(applied(xp.exp, a) * WEIGHTS),
}


@pytest.mark.parametrize("outer", [xp.grad, xp.jacfwd])
@pytest.mark.parametrize("inner", [xp.grad, xp.jacfwd])
@pytest.mark.parametrize("name", SCALARS)
def test_second_derivatives(name, inner, outer):
    def along(s):
        return SCALARS[name](xp.asarray(MATRICES["pair"]) + s * STEP)

    got, want = float(outer(inner(along))(0.0)), float(along(1e-4) - 2 * along(0.0) + along(-1e-4)) / 1e-8
    assert np.isnan(got) if name == "function" else got == pytest.approx(want, rel=1e-4)


def test_a_gradient_that_depends_on_a_free_choice_is_nan():
    hermitian, tall = STEP + 1j * WEIGHTS, xp.concat([STEP, WEIGHTS])[:, :2]
    assert xp.all(xp.isnan(xp.grad(lambda a: xp.sum(xp.imag(linalg.eigh(a)[1])))(hermitian)))
    assert xp.all(xp.isnan(xp.grad(lambda a: xp.sum(linalg.svd(a)[0][:, 3] ** 3))(tall)))
    assert xp.all(xp.isnan(xp.grad(lambda a: xp.sum(linalg.qr(a, mode="complete")[0][:, 3] ** 3))(tall)))
    assert xp.autograd.gradcheck(lambda a: projector(linalg.svd(a)[0][:, 2:]), (tall,))


def test_a_result_may_be_on_another_device_than_the_repeated_values():
    def f(a):
        return xp.sum(xp.linalg.eigh(a)[1][:, 2] ** 4).to_device("cpu:1")

    _, slope = xp.jvp(f, (array_of(np.diag([1.0, 1.0, 5.0])),), (xp.ones((3, 3)),))
    assert (slope.device, float(slope)) == ("cpu:1", 0)
