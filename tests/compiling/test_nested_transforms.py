"""Transforms go through a compiled function at any depth, and the work stays in programs."""

import time

import numpy as np
import pytest
from scenarios import assert_compiles, plain

import arrayx as xp
from arrayx import nn

X = xp.asarray([1.0, -2.0, 3.0, 0.5])
WEIGHT = nn.Parameter(xp.asarray([0.5, 0.25, -1.0, 2.0]))


@xp.custom_jvp
def steeper(x):
    return x * x


steeper.defjvp(lambda primals, tangents: (steeper(*primals), 3 * primals[0] ** 2 * tangents[0]))


def written(x):
    y = xp.sin(x)
    y[1:] *= x[:-1]
    return y[::-1]


def total(f):
    return lambda x: xp.sum(xp.sin(f(x)))


def pushed(f):
    return lambda x: xp.jvp(f, (x,), (xp.cos(x),))[1]


def twice_backward(f):
    def run(x):
        total(f)(x := x.copy().requires_grad_()).backward(create_graph=True)
        first, x.grad = x.grad, None
        xp.sum(first * first).backward()
        return x.grad

    return run


FUNCTIONS = {
    "detached": lambda x: xp.tanh(x) * x.detach() * x[::-1],
    "written": written,
    "custom": steeper,
    "parameter": lambda x: nn.functional.layer_norm(x * WEIGHT, (4,)) + x,
    "steep": lambda x: xp.where(x > 0, xp.sqrt(xp.maximum(x, 0)), x),
}
TRANSFORMS = {
    "jvp": pushed,
    "jvp of a view": lambda f: pushed(lambda x: f(x[::-1])),
    "jvp of jvp": lambda f: pushed(pushed(f)),
    "jvp of vmap": lambda f: lambda x: pushed(xp.vmap(f))(xp.stack([x, x + 1])),
    "jacfwd": xp.jacfwd,
    "jacrev": xp.jacrev,
    "hessian": lambda f: xp.hessian(total(f)),
    "hessian of a view": lambda f: xp.hessian(total(lambda x: f(x[::-1]))),
    "grad of grad": lambda f: xp.grad(total(xp.grad(total(f)))),
    "grad of jvp": lambda f: xp.grad(total(pushed(f))),
    "vmap": lambda f: lambda x: xp.vmap(f, 1)(xp.stack([x, x + 1], axis=1)),
    "vmap of grad": lambda f: lambda x: xp.vmap(xp.grad(total(lambda y: f(y[::-1]))))(xp.stack([x, x + 1])),
    "create_graph": twice_backward,
}


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_transform_gives_what_it_gives_for_the_function(transform, function):
    def run(f):
        found = []
        for x in (X, X + 0.25):
            WEIGHT.grad = None
            if (y := TRANSFORMS[transform](f)(x)).requires_grad:
                xp.sum(y * y).backward()
            found += [y.detach(), 0 if WEIGHT.grad is None else WEIGHT.grad]
        return found

    compiled = xp.compile(FUNCTIONS[function], fullgraph=True)
    for got, want in zip(run(compiled), run(FUNCTIONS[function]), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-10, atol=1e-12)
    assert "traced again" not in compiled.explain()


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_trace_that_is_given_up_leaves_the_levels_whole(transform):
    def f(x):
        y, part = xp.sin(x) * x * WEIGHT, x[1:]
        time.time()
        return y * xp.sum(part * x[:3])

    with pytest.warns(UserWarning, match="runs eagerly"):
        got = TRANSFORMS[transform](xp.compile(f))(X)
    np.testing.assert_allclose(got.detach(), TRANSFORMS[transform](f)(X).detach(), rtol=1e-10)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_no_op_of_the_function_runs_alone(transform):
    run = TRANSFORMS[transform](xp.compile(lambda x: xp.asinh(x * WEIGHT) * xp.cosh(x), fullgraph=True))
    for _ in range(2):
        with xp.profiler.profile() as profile:
            run(X)
    assert not {"asinh", "cosh", "sinh"} & {event.name for event in profile.events}


@pytest.mark.parametrize("transform", [xp.hessian, lambda f: xp.jacfwd(xp.jacfwd(f)), lambda f: xp.jacrev(xp.grad(f))])
@pytest.mark.parametrize("inside", [0, 1])
def test_the_square_of_a_size_has_its_curvature_at_zero(transform, inside):
    parts = [xp.abs, xp.square]
    parts[inside] = xp.compile(parts[inside], fullgraph=True)
    for _ in range(2):
        assert transform(lambda x: xp.sum(parts[1](parts[0](x))))(xp.asarray([0.0, 1.0])).tolist() == [[2, 0], [0, 2]]


def test_a_recorded_pass_goes_past_a_size_that_was_given():
    def scenario(wrap):
        return [twice_backward(lambda x: wrap(lambda y: y * y)(xp.abs(x)))(xp.asarray([0.0, 2.0])) for _ in range(2)]

    assert_compiles(scenario)


def test_results_share_their_tangents_as_they_do_eagerly():
    def scenario(wrap):
        f = wrap(lambda x: (y := x * x, y[1:], x[:2], x + 1))

        def g(x):
            x[0] *= 2
            whole, part, view, shifted = f(x)
            part *= x[1:]
            view *= view
            return whole, x, shifted

        return [plain(xp.jvp(g, (X,), (X,))) for _ in range(2)]

    assert_compiles(scenario)
