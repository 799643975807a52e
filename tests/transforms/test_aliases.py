"""Under `vmap`, a write reaches the arrays that share memory with its target without being views of it."""

import random
from functools import partial

import numpy as np
import pytest
from effort import examples, seeds

import arrayx as xp
from arrayx import nn, optim

each = pytest.mark.parametrize


def program(seed, x, w):
    """Write to arrays that are constant, or follow `x` or `w`, and to their views and aliases."""
    pick, total = random.Random(seed).choice, 0
    pool = [xp.ones((2, 2)), w * 2, x * 1.5, (w * x).T * 1, xp.arange(4.0).reshape(2, 2).T]
    for _ in range(12):
        a, b = pick(pool), pick(pool)
        match pick(range(7)):
            case 0 | 1:
                pool += [a.detach(), a]
            case 2:
                pool.append(pick([a.T, a[::-1]]))
            case 3:
                a += b * 0.5
            case 4:
                a[0] = xp.sin(b[:, 1])
            case 5:
                a *= xp.cos(x)
            case _:
                total = total + xp.sum(a * b)
    return total + sum(xp.sum(xp.sin(a) * xp.asarray([[1, 2], [3, 4]])) * (i + 1) for i, a in enumerate(pool))


@each("seed", seeds(examples(60)))
def test_a_random_program_with_aliases_runs_as_a_loop_does(seed):
    xs, ws = xp.asarray(np.random.default_rng(seed).normal(size=(2, 3, 2, 2)))
    f, w = partial(program, seed), ws[0]
    mapped = xp.vmap(f, in_axes=(0, None))
    values = xp.stack([xp.stack([f(x, w) for x in xs]) for w in ws])
    gradients = xp.stack([xp.grad(f, 1)(x, w) for x in xs])
    xp.testing.assert_close(mapped(xs, w), values[0])
    xp.testing.assert_close(xp.vmap(mapped, in_axes=(None, 0))(xs, ws), values)
    xp.testing.assert_close(xp.vmap(xp.grad(f, 1), in_axes=(0, None))(xs, w), gradients)
    try:
        total = xp.grad(lambda w: xp.sum(mapped(xs, w)))(w)
    except ValueError as refusal:
        assert "differentiated too" in str(refusal)
    else:
        xp.testing.assert_close(total, xp.sum(gradients, axis=0))


def test_a_detached_batch_keeps_the_derivative_that_is_written_to_it():
    def straight_through(x):
        y = xp.round(x).detach()
        y += x - x.detach()
        return y * y

    x = xp.asarray([[0.8, 2.1], [-1.2, 3.0]])
    assert xp.grad(lambda x: xp.vmap(straight_through)(x).sum())(x).tolist() == [[2, 4], [-2, 6]]
    assert xp.jvp(xp.vmap(straight_through), (x,), (xp.ones((2, 2)),))[1].tolist() == [[2, 4], [-2, 6]]


@each("start", [lambda x: xp.zeros(2), lambda x: x * 0])
def test_a_view_as_another_dtype_that_missed_a_write_raises_when_it_is_used(start):
    def outer(x, is_used):
        def inner(y):
            total = start(x)
            bits = total.view("int64")
            total += y
            return bits * 1 if is_used else total.view("int64")

        return xp.vmap(inner)(xp.ones((3, 2)))

    run = xp.vmap(outer, in_axes=(0, None))
    assert xp.all(run(xp.ones((2, 2)), False).view("float64") == 1)
    with pytest.raises(ValueError, match="after the write"):
        run(xp.ones((2, 2)), True)


def test_each_member_initialises_its_own_layer():
    xp.random.seed(0)
    weights = xp.vmap(lambda: nn.Linear(4, 2).weight * 1, axis_size=3)()
    assert xp.all(abs(weights) <= 0.5) and xp.unique_values(weights.detach()).size == 24


@each("dtype", ["float32", "float16"])
@each("kind", [optim.SGD, optim.Adam, optim.RMSprop])
def test_an_optimiser_steps_each_member_by_its_own_gradient(kind, dtype):
    def descend(gradient):
        values = xp.ones(2, dtype=dtype)
        optimizer = kind([p := nn.Parameter(values)], lr=0.1)
        for _ in range(2):
            p.grad = gradient
            optimizer.step()
        return xp.stack([values, p.data])

    gradients = xp.asarray([[1, -2], [-3, 0.5]], dtype=dtype)
    xp.testing.assert_close(xp.vmap(descend)(gradients), xp.stack([descend(g) for g in gradients]))


def test_a_compiled_function_that_returns_a_detached_batch_is_traced():
    assert xp.vmap(xp.compile(lambda x: (x * 2).detach(), fullgraph=True))(xp.arange(2.0)).tolist() == [0, 2]
