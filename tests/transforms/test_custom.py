"""`custom_jvp` and `custom_vjp`. Each rule here gives ten times the true derivative, so its use shows."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import arrayx as xp

X, Y = xp.asarray([0.5, 1.0, 2.0]), xp.asarray(3.0)


@xp.custom_jvp
def by_jvp(x, y):
    return xp.sin(x) * y


by_jvp.defjvp(lambda p, t: (by_jvp(*p), 10 * (xp.cos(p[0]) * p[1] * t[0] + xp.sin(p[0]) * t[1])))


@xp.custom_jvp
def by_shares(x, y):
    return xp.sin(x) * y


by_shares.defjvps(lambda t, _, x, y: 10 * xp.cos(x) * y * t, lambda t, _, x, y: 10 * xp.sin(x) * t)


@xp.custom_vjp
def by_vjp(x, y):
    return xp.sin(x) * y


by_vjp.defvjp(
    lambda x, y: (by_vjp(x, y), {"cos": xp.cos(x), "sin": xp.sin(x), "y": y, "factor": 10}),
    lambda r, g: (r["factor"] * g * r["cos"] * r["y"], r["factor"] * g * r["sin"]),
)
each_function = pytest.mark.parametrize("f", [by_jvp, by_shares, by_vjp])


@each_function
def test_the_rule_is_used_by_every_transform(f):
    want = 30 * np.cos(np.asarray(X))
    mapped = xp.vmap(f, (0, None))
    assert_allclose(mapped(X, Y), 3 * np.sin(np.asarray(X)))
    for got in (
        xp.vmap(xp.grad(f), (0, None))(X, Y),
        xp.vmap(xp.jacfwd(lambda x: f(x, y=3.0)))(X),
        xp.grad(lambda x: xp.sum(mapped(x, Y)))(X),
        xp.grad(lambda x: xp.sum(xp.checkpoint(mapped)(x, Y)))(X),
        xp.jvp(mapped, (X, Y), (xp.ones(3), 0.0))[1],
        xp.linalg.diagonal(xp.jacrev(mapped)(X, Y)),
        xp.linalg.diagonal(xp.jacfwd(mapped)(X, Y)),
    ):
        assert_allclose(got, want)
    assert_allclose(xp.grad(lambda y: xp.sum(mapped(X, y)))(Y), 10 * xp.sum(xp.sin(X)))


@each_function
def test_the_rule_is_itself_differentiated(f):
    want = -30 * math.sin(0.5)
    assert_allclose([xp.grad(xp.grad(f))(0.5, Y), xp.hessian(f)(0.5, Y), xp.jacrev(xp.jacfwd(f))(0.5, Y)], want)
    x = xp.asarray(0.5).requires_grad_()
    f(x, Y).backward(create_graph=True)
    first, x.grad = x.grad, None
    first.backward()
    assert_allclose([first.item(), x.grad.item()], [30 * math.cos(0.5), want])


@each_function
def test_its_saved_values_survive_writes(f):
    x, y = xp.asarray(0.5).requires_grad_(), xp.asarray(3.0)
    result = f(x, y)
    y[...] = 0
    result.backward()
    assert_allclose(x.grad, 30 * math.cos(0.5))


@pytest.mark.on_the_host
def test_a_backward_rule_may_leave_arrayx():
    f = xp.custom_vjp(lambda x: xp.asarray(np.cbrt(np.asarray(x))))
    f.defvjp(lambda x: (y := f(x), y), lambda y, g: (np.asarray(g) / (3 * np.asarray(y) ** 2),))
    assert xp.autograd.gradcheck(f, (X,))


def test_fixed_arguments_integers_and_trees():
    def power(n, tree, index):
        return {"y": tree["x"][index] ** n, "index": index}

    forward, backward = xp.custom_jvp(power, nondiff_argnums=(0,)), xp.custom_vjp(power, nondiff_argnums=(0,))
    forward.defjvp(lambda n, p, t: (forward(n, *p), {"y": n * t[0]["x"][p[1]], "index": None}))
    backward.defvjp(lambda *args: (backward(*args), None), lambda n, _, g: ({"x": xp.full(3, n * g["y"])}, None))
    for derivative in (xp.grad, xp.jacfwd):
        got = [derivative(lambda x: f(5, {"x": x}, xp.asarray(1))["y"])(X).tolist() for f in (forward, backward)]
        assert got == [[0, 5, 0], [5, 5, 5]]


def test_a_result_that_is_its_input_can_be_written_to():
    same = xp.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, g: (-g,))

    def f(x):
        y = same(x)
        y[0] = 0
        return xp.sum(y) + xp.sum(x * x)

    assert xp.grad(f)(X).tolist() == [1, 1, 3]


def with_backward(rule, fun=xp.sin):
    f = xp.custom_vjp(fun)
    f.defvjp(lambda x: (fun(x), None), rule)
    return f


@pytest.mark.parametrize(
    "f, kind, message",
    [
        (xp.custom_vjp(xp.sin), NotImplementedError, "sin has no derivative rule.*defvjp"),
        (xp.custom_jvp(xp.sin), NotImplementedError, "sin has no derivative rule.*defjvp"),
        (with_backward(lambda _, g: g), TypeError, "must be a tuple"),
        (with_backward(lambda _, g: (g, g)), ValueError, "tuple of 2 where a tuple of 1"),
        (with_backward(lambda _, g: (X,)), ValueError, r"shape \(3,\) where shape \(\)"),
        (lambda x: with_backward(lambda _, g: (g,), lambda y: y * x)(x), TypeError, "closes over"),
        (with_backward(lambda _, g: (g,), lambda x: x.__setitem__((), 1)), ValueError, "read-only"),
    ],
)
def test_misuse_is_explained(f, kind, message):
    with pytest.raises(kind, match=message):
        xp.grad(f)(1.0)


@pytest.mark.parametrize("derivative", [xp.grad, xp.jacfwd])
def test_a_rule_may_order_its_keys_otherwise(derivative):
    f, g = (xp.custom_jvp(lambda x: {"a": 2 * x, "b": 10 * x}) for _ in range(2))
    f.defjvp(lambda p, t: ({"b": 10 * p[0], "a": 2 * p[0]}, {"a": 2 * t[0], "b": 10 * t[0]}))
    g.defjvps(lambda t, result, x: {"b": 10 * t, "a": 2 * t})
    assert derivative(lambda x: f(x)["a"])(1.0) == derivative(lambda x: g(x)["a"])(1.0) == 2


def test_a_rule_sees_the_state_of_its_call():
    scaled = xp.custom_vjp(lambda s, x: s * x, nondiff_argnums=(0,))
    scaled.defvjp(lambda s, x: (s * x, None), lambda s, _, g: (s * g,))

    def f(x):
        for k in (2.0, 3.0):
            step = xp.custom_jvp(lambda x: k * x)
            step.defjvp(lambda p, t: (k * p[0], k * t[0]))
            x = step(x)
        scale = xp.asarray(5.0)
        y = scaled(scale, x)
        scale[...] = 100
        return y

    assert xp.grad(f)(1.0) == xp.grad(lambda x: xp.sum(xp.vmap(f)(x)))(X)[0] == 30


def test_random_residuals_survive_create_graph():
    dropout = xp.custom_vjp(lambda x: x)
    dropout.defvjp(lambda x: (x * (mask := xp.random.random(x.shape)), mask), lambda mask, g: (g * mask,))
    x = xp.ones(9).requires_grad_()
    y = dropout(x)
    xp.sum(y).backward(create_graph=True)
    assert x.grad.tolist() == y.tolist()


@pytest.mark.parametrize(
    "rule", [xp.no_grad(lambda g: g * 2), float, xp.Array.detach, lambda g: g * g, lambda g: g + 1]
)
def test_a_rule_that_cannot_be_transposed_is_refused(rule):
    forward = xp.custom_jvp(xp.sin)
    forward.defjvp(lambda p, t: (xp.sin(p[0]), rule(t[0])))
    for attempt in (xp.grad(forward), xp.jacfwd(with_backward(lambda _, g: (rule(g),)))):
        with pytest.raises(TypeError, match="linear"):
            attempt(1.0)
