"""Random programs of views, writes and arithmetic, against finite differences and against NumPy."""

import operator

import numpy as np
import pytest
from effort import examples, seeds
from records import Draw

import arrayx as xp

PROGRAMS = examples(300)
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


# Writes whose operands overlap their targets, on arrays of any layout

CUBE = (3, 3, 3)  # so that every view of a plane or a line fits any other
UPDATES = [operator.iadd, operator.isub, operator.imul, operator.itruediv, operator.ipow, operator.imod]


def reordered(d, ns, x):
    x = ns.permute_dims(x, tuple(d.rng.permutation(x.ndim).tolist()))
    return x[(*[slice(None, None, d.pick(1, 1, -1)) for _ in x.shape], ...)]


def part_of(d, ns, x, ndim):
    x = reordered(d, ns, x)
    return x[(*[d.axis(3) for _ in range(x.ndim - ndim)], ...)]


def overlapping_write(d, ns, target, value, through_reshape):
    kind = d.integer(0, 8 if target.ndim else 2)
    if kind == 0:
        target[...] = value
    elif kind == 1:
        d.pick(*UPDATES[:3])(target, value)
    elif kind == 2:
        target[...] = 1.5 + ns.cos(target) / 3
        value[...] = 1.5 + ns.sin(value) / 3
        d.pick(*UPDATES[3:5])(target, value) if d.flag() else UPDATES[5](target, 0.37)
    elif kind == 3:
        target[ns.asarray(d.rng.permutation(3))] = value
    elif kind == 4:
        target[ns.asarray(d.rng.random(target.shape) < 0.5)] = value[(0,) * value.ndim + (...,)]
    elif kind == 5:
        target[ns.sin(100 * target) > 0.1234] = value[(-1,) * value.ndim + (...,)]
    elif kind == 6:
        target[ns.argmax(ns.sin(100 * value) + ns.reshape(ns.arange(value.size * 1.0), value.shape)) % 3] -= 0.25
    elif kind == 7 and target.ndim > 1:
        target @= ns.sin(ns.broadcast_to(value, target.shape)) if value.ndim < 2 else value
    elif through_reshape:  # which reaches the target only in some layouts
        ns.reshape(target, (-1,))[::2] *= 0.5
    else:
        target[::2] += ns.broadcast_to(value, target.shape)[1:]


def run_overlapping(seed, ns, x):
    d = Draw("overlapping", seed)
    pool = [x, reordered(d, ns, x) * 0.5, reordered(d, ns, ns.reshape(ns.arange(27.0) / 27, CUBE) + 0)]
    for _ in range(d.integer(1, 4)):
        root = d.pick(*pool)
        target = root if d.flag() else part_of(d, ns, root, d.integer(0, 3))
        source = d.pick(root, root, *pool)
        value = source if target.ndim == 3 and d.flag() else part_of(d, ns, source, d.integer(0, target.ndim))
        overlapping_write(d, ns, target, value, seed % 2)
        if d.flag():
            pool.append(ns.sin(reordered(d, ns, root)))
    return sum(ns.sum(ns.sin(y) * ns.asarray(d.rng.standard_normal(CUBE))) for y in pool)


@pytest.mark.parametrize("seed", seeds(PROGRAMS))
def test_a_random_program_of_overlapping_writes(seed):
    d = Draw("batch", seed)
    batch = reordered(d, xp, xp.asarray(d.rng.uniform(-1, 1, (3, 3, *CUBE))))
    outer, inner = d.integer(0, 4), d.integer(0, 3)
    rows = xp.unstack(batch, axis=outer)

    def f(x):
        return run_overlapping(seed, xp, x)

    def looped(function, x):
        return xp.stack([function(xp.asarray(member, copy=True)) for member in xp.unstack(x, axis=inner)])

    def close(got, want, tolerance=1e-9):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)

    x, before, mapped = rows[0], batch.tolist(), xp.vmap(f, in_axes=inner)
    values, gradients = looped(f, x), looped(xp.grad(f), x)
    if not seed % 2:
        close(values, [run_overlapping(seed, np, np.array(member)) for member in xp.unstack(x, axis=inner)])
    close(mapped(x), values)
    close(xp.vmap(mapped, in_axes=outer)(batch), xp.stack([looped(f, row) for row in rows]))
    close(xp.vmap(xp.grad(f), in_axes=inner)(x), gradients)
    close(xp.moveaxis(xp.grad(lambda x: xp.sum(mapped(x)))(x), inner, 0), gradients)

    slopes = xp.sum(gradients * xp.moveaxis(x, inner, 0), axis=(1, 2, 3))
    close((looped(f, x * (1 + 1e-7)) - looped(f, x * (1 - 1e-7))) / 2e-7, slopes, 1e-5)
    close(xp.jvp(mapped, (x,), (x,))[1], slopes)
    close(xp.vmap(lambda x: xp.jvp(f, (x,), (x,))[1], in_axes=inner)(x), slopes)
    member = xp.unstack(x, axis=inner)[0]
    close(xp.jacfwd(f)(member), gradients[0])
    close(xp.jacrev(f)(member), gradients[0])
    assert batch.tolist() == before


def subtract_a_row(x):
    y = x.T * 2
    y -= y[0]
    return y


def index_by_its_own_row(x):
    y = (x.T > 0) * 1
    y[y[0]] = 5
    return y


def write_through_a_reshape(x):
    y = x.T * 2
    y.T.reshape(-1)[0] = 7  # a view
    y.reshape(-1)[1] = 8  # a copy
    return y


def write_through_another_dtype(x):
    y = x * 2
    bits = y.view("int64")
    bits[0] &= 2**63 - 1
    y[1] = 0.0
    return y + (bits == 0)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    "f", [subtract_a_row, index_by_its_own_row, write_through_a_reshape, write_through_another_dtype]
)
def test_vmap_writes_as_a_loop_does(f, axis):
    x = np.random.default_rng(0).normal(size=(3, 3, 3))
    want = np.stack([f(member) for member in np.moveaxis(x, axis, 0)])
    np.testing.assert_array_equal(xp.vmap(f, in_axes=axis)(xp.asarray(x)), want)
