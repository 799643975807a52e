"""`pure_callback` and `custom_vmap`."""

import types

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from looping import assert_compiles, assert_same, one_by_one, quietly

import arrayx as xp

X = xp.asarray([[0.3, 0.7, 1.1], [2.0, 0.2, 0.9]])


def test_trees_go_in_as_numpys_arrays_and_come_back_in_the_declared_dtypes():
    def callback(pair, how, scale):
        assert type(pair["a"]) is np.ndarray
        pair["a"] += 1
        return {"total": getattr(np, how)(pair["a"] * pair["b"]) * scale, "order": np.argsort(pair["a"])}

    def f(x):
        forms = {"order": types.SimpleNamespace(shape=(3,), dtype=np.int32), "total": np.float32(0)}
        return xp.pure_callback(callback, forms, {"a": x, "b": 2}, "sum", scale=x[0]), x

    want = {"order": xp.asarray([1, 2, 0], dtype=xp.int32), "total": xp.asarray(24.4, dtype=xp.float32)}, X[1]
    assert_compiles(f, X[1], want=want, has_loops=False)


@pytest.mark.parametrize(
    ("method", "shapes"),
    [(None, [(3,), (3,)]), ("expand_dims", [(2, 3), (1, 3)]), ("broadcast_all", [(2, 3), (2, 3)])],
)
def test_vmap_gives_the_callback_members_or_batches(method, shapes):
    def callback(a, b):
        assert [a.shape, b.shape] == shapes
        return a * b

    f = xp.vmap(lambda x: xp.pure_callback(callback, x, x, X[0], vmap_method=method))
    assert_compiles(f, X, want=X * X[0], has_loops=False)


@pytest.mark.parametrize("method", [None, "broadcast_all"])
def test_only_members_that_run_a_body_reach_the_callback(method):
    def root(a):
        assert np.all(a >= 1)
        return np.sqrt(a) - 0.5

    def f(x):
        return xp.while_loop(lambda y: y >= 1, lambda y: xp.pure_callback(root, y, y, vmap_method=method), x)

    x = xp.asarray([[0.5, 100.0], [3.0, -1.0]])
    assert_compiles(xp.vmap(xp.vmap(f)), x, want=one_by_one(one_by_one(f))(x))


def cubic(x, p):
    return x**3 + p * x - 1


@xp.custom_vjp
def solution(p):
    return xp.pure_callback(lambda p: scipy.optimize.fsolve(cubic, np.ones(3), (p,), xtol=1e-13), p, p)


def solution_backward(residuals, g):
    x, p = residuals
    return (-x * xp.pure_callback(scipy.linalg.solve, g, xp.diag(3 * x**2 + p), g),)


solution.defvjp(lambda p: (x := solution(p), (x, p)), solution_backward)


def by_newton(p):
    return xp.fori_loop(0, 12, lambda i, x: x - cubic(x, p) / (3 * x**2 + p), xp.ones(3))


@pytest.mark.parametrize(
    "use",
    [
        lambda f: lambda p: xp.jacrev(f)(p[0]),
        lambda f: xp.vmap(xp.jacrev(f)),
        lambda f: xp.grad(lambda p: xp.sum(xp.scan(lambda c, q: (f(c + q), c), p[0], p)[0])),
        lambda f: xp.grad(lambda p: xp.sum(xp.vmap(lambda q: xp.cond(q[0] > 1, f, xp.sin, q))(p))),
    ],
)
def test_a_scipy_solver_has_the_derivative_that_it_is_given(use):
    want = use(by_newton)(X)
    for function in (use(solution), compiled := xp.compile(use(solution), fullgraph=True), compiled):
        assert_same(function(X), want, 1e-8)


def test_a_custom_jvp_may_call_back():
    @xp.custom_jvp
    def bessel(x):
        return xp.pure_callback(scipy.special.j0, x, x)

    bessel.defjvp(lambda x, t: (bessel(*x), -t[0] * xp.pure_callback(scipy.special.j1, x[0], x[0])))
    for jacobian in (xp.jacfwd, xp.jacrev):
        assert_compiles(jacobian(bessel), X[0], want=np.diag(-scipy.special.j1(np.asarray(X[0]))), has_loops=False)


def test_a_compiled_callback_has_the_values_that_it_closed_over():
    def f(x, scale, settings):
        for power in range(3):
            x = xp.pure_callback(lambda a: a * scale**power + settings.shift, x, x)
        return x

    def closes_over_an_array(x, scale, settings):
        return xp.pure_callback(lambda: np.asarray(x * scale), x)

    for function in (f, closes_over_an_array):
        compiled = xp.compile(function, fullgraph=function is f)
        for scale in (1.0, 2.0, 3.0, 4.0):
            args = X * scale, scale, types.SimpleNamespace(shift=scale)
            assert_same(quietly(compiled, *args), function(*args))


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda x: xp.pure_callback(np.sum, x, x), TypeError, r"returned float64\[\] where float64\[2, 3\] was"),
        (lambda x: xp.pure_callback(np.sin, x > 0, x), TypeError, r"where bool\[2, 3\] was"),
        (lambda x: xp.pure_callback(np.sin, (x, x), x), TypeError, "structure"),
        (lambda x: xp.pure_callback(np.sin, (2, 3), x), TypeError, "a shape and a dtype"),
        (lambda x: xp.pure_callback(np.sin, x, x, vmap_method="all"), ValueError, "vmap_method"),
        (lambda x: xp.pure_callback(lambda a: {}[a.ndim], x, x), KeyError, "2"),
        (xp.grad(lambda x: xp.pure_callback(np.sum, x[0, 0], x)), NotImplementedError, "custom_jvp or custom_vjp"),
        (xp.jacfwd(lambda x: xp.pure_callback(np.sin, x, x)), NotImplementedError, "no derivative"),
        (xp.vmap(xp.custom_vmap(lambda x: x)), NotImplementedError, "def_vmap"),
    ],
)
def test_mistakes_are_named(call, kind, text):
    for function in (call, xp.compile(call)):
        with pytest.raises(kind, match=text):
            function(X)


@xp.custom_vmap
def marked(x, pair, scale=1.0):
    return {"product": x * pair[0] * scale, "same": pair[1]}


@marked.def_vmap
def _(axis_size, in_batched, x, pair, scale):
    assert in_batched == [True, (False, False), False]
    return {"product": x * pair[0] * scale * axis_size, "same": pair[1]}, {"product": True, "same": False}


def test_vmap_uses_the_rule_wherever_the_function_is_called():
    def f(x):
        return marked(x, (X[0], X[1]), scale=3.0)

    def looped(x):
        return xp.fori_loop(0, 2, lambda i, y: f(y)["product"], x)

    assert_compiles(xp.vmap(f, out_axes={"product": 0, "same": None}), X, want=(X * X[0] * 6, X[1]), has_loops=False)
    assert_compiles(looped, X[1], want=X[1] * (X[0] * 3) ** 2)
    assert_compiles(xp.vmap(looped), X, want=X * (X[0] * 6) ** 2)
    assert_compiles(xp.grad(lambda x: xp.sum(looped(x))), X[1], want=(X[0] * 3) ** 2)
    assert_compiles(xp.grad(lambda x: xp.sum(xp.vmap(looped)(x))), X, want=xp.ones((2, 1)) * (X[0] * 6) ** 2)
    assert_compiles(xp.vmap(xp.vmap(looped)), xp.stack([X] * 3), want=xp.stack([X * (X[0] * 6) ** 2] * 3))


def test_a_rule_must_give_the_whole_batch():
    f = xp.custom_vmap(lambda x: x)
    f.def_vmap(lambda axis_size, in_batched, x: (x[0], True))
    with pytest.raises(ValueError, match=r"shape \(3,\) for 2 members"):
        xp.vmap(f)(X)
