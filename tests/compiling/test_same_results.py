"""Compiled functions and graphs give what the function gives: on every record, and on random programs."""

from functools import partial

import numpy as np
import pytest
from calling import outcome
from effort import IS_FULL, examples, seeds
from records import RECORDS, Draw, assert_matches, leaves
from scenarios import traces

import arrayx as xp

# These give a Python value, or a shape that depends on the values.
VARYING = (
    "unique_",
    "nonzero",
    "ops.coordinates",
    "ops.repeat_indices",
    "ops.item",
    "ops.compress",
    "repeat",
    "bincount",
    "allclose",
)


@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_an_op_compiles(record):
    function = record.function(xp)
    compiled = xp.compile(function, fullgraph=not record.name.startswith(VARYING))
    for seed in seeds(examples(5)):
        want, got = outcome(record, function, seed), outcome(record, compiled, seed)
        if isinstance(want, type):
            assert got is want, seed
        else:
            assert not isinstance(got, type), seed
            assert_matches(got, want, record, seed)


def view_of(d, x):
    for _ in range(d.integer(0, 2)):
        key = tuple(
            d.pick(slice(None), slice(None), slice(1, None), slice(-1), slice(None, None, d.pick(2, -1)))
            for _ in x.shape
        )
        x = d.pick(
            lambda x: x[(*key, ...)],
            lambda x: x[(*key, ...)],
            lambda x: xp.permute_dims(x, d.rng.permutation(x.ndim).tolist()),
            lambda x: x[d.integer(0, len(x) - 1), ...] if x.ndim and len(x) else x,
            lambda x: xp.reshape(x, -1),
            lambda x: xp.expand_dims(x, d.integer(0, x.ndim)),
        )(x)
    return x


def partner(d, pool, x):
    """Return something that broadcasts to the shape of `x`."""
    fitting = [y for y in [*pool, *(view_of(d, y) for y in pool)] if y.ndim <= x.ndim]
    fitting = [y for y in fitting if all(n in (1, m) for n, m in zip(y.shape[::-1], x.shape[::-1], strict=False))]
    return d.pick(
        *fitting * 2,
        xp.flip(x),
        2,
        0.5,
        xp.asarray(d.rng.uniform(-1, 1, d.narrower(x.shape)).tolist()) if 0 < x.size < 99 else 3,
    )


def reduced(d, x):
    axis = d.pick(-1, -1, 0, None, d.axes(x.ndim), tuple(range(1, x.ndim))) if x.ndim else None
    y = d.pick(xp.sum, xp.mean, *[xp.max, xp.min] * bool(x.size))(x, axis=axis, keepdims=(keeps := d.flag()))
    y = y + d.pick(xp.any, xp.all, xp.count_nonzero)(x > 0.3, axis=axis, keepdims=keeps) if d.flag() else y
    return x - y if keeps and d.flag() else y


def program(seed, *inputs):
    """Values stay moderate, and no step that follows a sum is discontinuous in it by more than rounding."""
    d, pool = Draw("compiled", seed), list(inputs)
    for _ in range(d.integer(3, 14)):
        x = view_of(d, d.pick(*pool, pool[-1], pool[-1])) if d.flag() else pool[-1]
        y, kind = partner(d, pool, x), d.integer(0, 11)
        if kind < 4:
            pool.append(d.pick(xp.add, xp.subtract, xp.multiply, xp.maximum)(x, y))
        elif kind < 6:
            pool.append(
                d.pick(xp.sin, xp.tanh, xp.abs, lambda x: xp.cos(x) ** 2, lambda x: xp.where(x > y, x, y))(x * 1.0)
            )
        elif kind == 6:
            pool.append(xp.astype(x, d.pick(xp.float64, xp.float64, xp.float32)))
        elif kind < 9:
            pool.append(xp.tanh(reduced(d, x * 1.0) / 9))
        elif kind == 9:
            pool.append(d.pick(xp.zeros_like, xp.ones_like, lambda x: x.copy())(x))
        elif x.dtype.kind == "f":
            if d.flag():
                x[...] = y
            elif d.flag():
                x += y
            elif x.ndim and len(x) and d.flag():
                x[xp.asarray([0, -1])] = 0.25
            else:
                x[x > y] = -1
    return [view_of(d, d.pick(*pool)), pool[-1]]


def inputs_for(seed, turn):
    d = Draw("inputs", seed)
    shape = d.pick((3, 4), (2, 3, 5), (7,), (5, 67), (40, 3), (9, 2, 130), (3, 9000), (70, 70))
    kinds = ["float64", d.pick("float64", "float32", "int32"), d.pick("float32", "int8", "float64")]
    values = np.random.default_rng([seed, turn])
    shapes = [shape, shape, d.narrower(shape)]
    return [
        xp.asarray(d.laid_out(np.asarray(values.uniform(-2, 2, s), kind)))
        for s, kind in zip(shapes, kinds, strict=True)
    ]


def assert_same(got, want, what):
    """A float64 value may descend from a float32 sum, whose order differs."""
    for x, y in zip(leaves(got), leaves(want), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype), what
        np.testing.assert_allclose(x.detach(), y.detach(), rtol=2e-5, atol=2e-5, err_msg=str(what))


@pytest.mark.filterwarnings("ignore:compiled .* batch")
@pytest.mark.parametrize("seed", seeds(examples(120)))
def test_a_random_program_compiles(seed):
    xp.set_num_threads(1 + seed % 3)
    f = partial(program, seed)
    compiled, graph = xp.compile(f, fullgraph=True), xp.make_graph(f, *inputs_for(seed, 0))
    for turn in range(2):
        want = program(seed, *(inputs := inputs_for(seed, turn))), inputs
        for function in (compiled, graph):
            assert_same((function(*(inputs := inputs_for(seed, turn))), inputs), want, (function, turn))
    assert traces(compiled) == 1
    if seed % 3 == 0:
        batch = [xp.stack(pair) for pair in zip(inputs_for(seed, 0), inputs_for(seed, 1), strict=True)]
        for mapped in (xp.vmap(xp.compile(f)), xp.compile(xp.vmap(f), fullgraph=True)):
            assert_same(mapped(*batch), xp.vmap(f)(*batch), mapped)


@pytest.mark.parametrize("seed", seeds(examples(50)))
def test_a_random_program_has_the_same_gradient(seed):
    def loss(x, *others):
        return sum(xp.sum(xp.sin(y * 1.0)) for y in program(seed, x * 1, *[y.copy() for y in others]))

    def on_the_tape(function, x, *others):
        leaf = x.copy().requires_grad_()
        if (value := function(leaf, *others)).requires_grad:
            value.backward()
        return xp.zeros_like(x) if leaf.grad is None else leaf.grad

    inner, outer = xp.compile(loss, fullgraph=True), xp.compile(xp.grad(loss), fullgraph=True)
    for turn in range(1 + IS_FULL):
        inputs = inputs_for(seed, turn)
        want = xp.grad(loss)(*inputs)
        for way, got in enumerate((outer(*inputs), xp.grad(inner)(*inputs), on_the_tape(inner, *inputs))):
            assert_same(got, want, (way, turn))
