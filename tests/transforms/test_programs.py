"""Random programs of views, writes and arithmetic, against finite differences and against NumPy."""

import numpy as np
import pytest
from effort import examples, seeds
from records import Draw

import arrayx as xp

PROGRAMS = examples(80)
SHAPE = (3, 4)


def view(d, ns, x):
    def part(length):
        return d.pick(
            slice(None), slice(d.integer(0, length - 1), None), slice(None, None, d.pick(-1, 2, -2)), d.axis(length)
        )

    return d.pick(
        lambda: x[(*map(part, x.shape), ...)],
        lambda: x[(*map(part, x.shape), ...)],
        lambda: ns.permute_dims(x, tuple(d.rng.permutation(x.ndim).tolist())),
        lambda: ns.flip(x)[...] if x.ndim else x[...],
        lambda: x[..., None] if x.ndim < 3 else x[...],
        lambda: d.pick(ns.real, ns.imag if x.dtype == ns.complex128 else ns.real)(x),
    )()


def shaped(d, ns, source, target):
    """Return something from `source` that can be written to `target`."""
    value = source if target.dtype == ns.complex128 else ns.real(source)
    if value.shape == target.shape and d.integer(0, 3):
        return value
    flat = ns.reshape(value, (-1,))
    picked = ns.take(flat, ns.asarray(d.rng.integers(0, flat.size, target.size)), axis=0)
    return d.pick(ns.reshape(picked, target.shape), ns.reshape(picked, target.shape), ns.mean(value), 0.5)


def write(d, ns, target, source):
    value, kind = shaped(d, ns, source, target), d.integer(0, 7 if target.ndim else 3)
    if kind == 0:
        target[...] = value
    elif kind == 1:
        target += value
    elif kind == 2:
        target *= ns.cos(ns.real(ns.asarray(value)))
    elif kind == 3:
        target -= 0.3 * target
    elif kind == 4:
        mask = ns.asarray(d.rng.random(target.shape) < 0.5)
        target[mask] = (
            ns.broadcast_to(ns.asarray(value), target.shape)[mask] if d.flag() else ns.mean(ns.asarray(value))
        )
    elif kind == 5:
        rows = ns.asarray(d.rng.integers(0, target.shape[0], target.shape[0]))  # with repeats
        target[rows] = ns.reshape(
            ns.reshape(ns.broadcast_to(ns.asarray(value), target.shape), (-1,), copy=True), target.shape
        )
    elif kind == 6:
        target[d.axis(target.shape[0])] += ns.sum(ns.real(source)) * 0.1
    else:
        target[ns.real(target) > 0.1234] = 0.7


def run(seed, ns, x, block=lambda step: step):
    d = Draw("program", seed)
    wide = ns.asarray(np.ones((5, 9))[::-2, 1::2])  # a buffer with gaps in its memory
    pool = [
        x,
        ns.zeros(SHAPE),
        wide,
        ns.ones(SHAPE[::-1], dtype=ns.complex128).T,
        ns.reshape(ns.arange(12.0) / 9, SHAPE),
    ]

    def step():
        a, b = d.pick(*pool), d.pick(*pool, x)
        kind = d.integer(0, 5)
        if kind < 2:
            pool.append(view(d, ns, a))
        elif kind < 4:
            write(d, ns, a, b)
        else:
            pool.append(ns.asarray(d.pick(ns.multiply, ns.add)(a / (2 + ns.abs(a + 9)), shaped(d, ns, b, a))))

    def steps(depth):
        for _ in range(d.integer(1, 4)):
            block(steps)(depth - 1) if depth else step()

    steps(2)
    return sum(ns.sum(ns.real(y * y * ns.asarray(d.rng.standard_normal(y.shape)))) for y in pool)


@pytest.mark.parametrize("seed", seeds(PROGRAMS))
def test_a_random_program(seed):
    rng = np.random.default_rng(seed)
    points, direction = rng.standard_normal((3, *SHAPE)), rng.standard_normal(SHAPE)
    x, v = xp.asarray(points[0], copy=True), xp.asarray(direction)

    def f(x):
        return run(seed, xp, x)

    def close(got, want, tolerance=1e-9):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)

    value, gradient = xp.value_and_grad(f)(x)
    assert x.tolist() == points[0].tolist()
    close(value, run(seed, np, points[0].copy()))
    slope = (run(seed, np, points[0] + 1e-6 * direction) - run(seed, np, points[0] - 1e-6 * direction)) / 2e-6
    close(xp.sum(gradient * v), slope, 1e-5)
    close(xp.jvp(f, (x,), (v,))[1], xp.sum(gradient * v))
    close(xp.grad(lambda x: run(seed, xp, x, xp.checkpoint))(x), gradient)

    curvature = xp.hvp(f, x, v)
    close(curvature, (xp.grad(f)(x + 1e-6 * v) - xp.grad(f)(x - 1e-6 * v)) / 2e-6, 1e-5)
    close(xp.grad(lambda x: xp.sum(xp.grad(lambda x: run(seed, xp, x, xp.checkpoint))(x) * v))(x), curvature)
    leaf = xp.asarray(x, copy=True).requires_grad_()
    run(seed, xp, leaf, xp.checkpoint if seed % 2 else lambda step: step).backward(create_graph=True)
    first, leaf.grad = leaf.grad, None
    close(first.detach(), gradient)
    xp.sum(first * v).backward()
    close(leaf.grad, curvature)

    batch = xp.asarray(points)
    gradients = xp.stack([xp.grad(f)(point) for point in batch])
    close(xp.vmap(f)(batch), [run(seed, np, point.copy()) for point in points])
    close(xp.vmap(xp.grad(f))(batch), gradients)
    close(xp.grad(lambda xs: xp.sum(xp.vmap(f, in_axes=2)(xs)))(xp.moveaxis(batch, 0, 2)), xp.moveaxis(gradients, 0, 2))
    close(xp.jvp(xp.vmap(f), (batch,), (batch,))[1], xp.sum(gradients * batch, axis=(1, 2)))
    close(xp.jacfwd(f)(x), gradient)
    close(xp.sum(xp.jacrev(xp.grad(f))(x) * v, axis=(2, 3)), curvature)
