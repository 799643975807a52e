"""Fused arithmetic has the bits of eager arithmetic, however it is chained, cut into bands or computed twice."""

from itertools import combinations, product

import numpy as np
import pytest
from effort import examples, seeds
from records import Draw

import arrayx as xp
from arrayx._compiler.machine import cells, lowering, routines
from arrayx._compiler.tiles import assembly, bands

SHAPES = [(1,), (37,), (700,), (9000,), (33, 3), (20, 50), (12, 700), (3, 5000), (11, 4, 70), (40, 5, 6)]
BINARY = [xp.add, xp.subtract, xp.multiply, xp.divide, xp.ops.chain_multiply]
BINARY += [lambda x, y: xp.ops.chain_multiply_scaled(x, y, 3), lambda x, y: xp.ops.chain_multiply_scaled(x, y, 0)]
UNARY = [xp.negative, xp.square, xp.abs, xp.zeros_like, lambda x: x**2, lambda x: xp.astype(x, xp.float64)]


@pytest.fixture(autouse=True, params=["machine code", "interpreted"])
def _small_caches(monkeypatch, request):
    monkeypatch.setattr(routines, "_IS_WANTED", request.param == "machine code")
    monkeypatch.setattr(cells, "_LEAST_SIZE", 8)
    monkeypatch.setattr(lowering, "_LEAST_SIZE", 2)
    monkeypatch.setattr(bands, "_BAND_BYTES", 4096)
    monkeypatch.setattr(bands, "_LEAST_BANDS", 2)
    monkeypatch.setattr(assembly, "TARGET", assembly.TARGET._replace(least_recomputed=64, least_part=1))


def inputs_for(seed):
    d = Draw("kernels", seed)
    shape, dtype = d.pick(*SHAPES), d.pick("float32", "float64")
    for each in (shape, shape, d.narrower(shape)):
        values = d.rng.uniform(-2, 2, each)
        special = d.rng.choice([0.0, -0.0, np.inf, np.nan, 1e-30, 1e-44], each)
        values = np.where(d.rng.random(each) < d.pick(0, 0.02), special, values).astype(dtype)
        yield xp.asarray(values if d.integer(0, 3) else d.laid_out(values))


def arithmetic(d, pool, count):
    """Each of `pool` broadcasts to the shape of the first."""
    pool, x = list(pool), pool[0]
    for _ in range(count):
        y = d.pick(*pool, x, 0.75, 0.0, -2)
        if d.integer(0, 9) == 0 and not isinstance(y, int | float) and y.ndim:
            y = d.pick(xp.max, xp.min, xp.argmax, xp.argmin)(y + 0, axis=-1, keepdims=True)
        x = d.pick(*BINARY)(*d.pick((x, y), (y, x))) if d.integer(0, 3) else d.pick(*UNARY)(x)
        pool.append(x)
        x = d.pick(x, x, x, pool[0])
    return pool[-1]


def chains(seed, *inputs):
    d = Draw("chains", seed)
    first = arithmetic(d, inputs, d.pick(2, 6, 12, 90))
    return arithmetic(d, [first, *inputs], d.integer(1, 5)), d.pick(first, xp.flip(first) + first)


def stencil(seed, x, y, _):
    """Add to shifted parts of one array, as the gradient of a stencil does."""
    d = Draw("stencil", seed)
    lengths = [max(1, n - d.integer(0, 2)) for n in x.shape]

    def part():
        starts = [d.integer(0, n - length) for n, length in zip(x.shape, lengths, strict=True)]
        return tuple(slice(start, start + length) for start, length in zip(starts, lengths, strict=True))

    total = d.pick(xp.zeros_like, xp.zeros_like, xp.negative, lambda x: x)(y)
    terms = [x[part()], x[part()]]
    for _ in range(d.integer(2, 5)):
        terms.append(arithmetic(d, [d.pick(*terms), *terms], d.integer(1, 3)))
        if d.integer(0, 3):
            total[part()] += terms[-1]
        else:
            total[part()] = d.pick(terms[-1], terms[-1], total[part()] * 2, 0.5)
    return total, d.pick(None, terms[-1])


def joining(seed, *inputs):
    d = Draw("joining", seed)
    parts = [xp.broadcast_to(arithmetic(d, inputs, d.integer(0, 3)), inputs[0].shape) for _ in range(d.integer(1, 3))]
    axis = d.integer(-inputs[0].ndim, inputs[0].ndim - 1)
    rolled = xp.roll(parts[0], d.integer(0, 2), axis=axis)
    return d.pick(xp.concat, xp.stack)([*parts, rolled], axis=axis) * 2, d.pick(None, rolled + parts[-1])


@pytest.mark.parametrize("program", [chains, stencil, joining])
@pytest.mark.parametrize("seed", seeds(examples(100)))
def test_fused_arithmetic_has_the_same_bits(program, seed):
    xp.set_num_threads(1 + seed % 3)
    ours, theirs = list(inputs_for(seed)), list(inputs_for(seed))
    got = xp.compile(program, fullgraph=True)(seed, *ours)
    for x, y in zip([*got, *ours], [*program(seed, *theirs), *theirs], strict=True):
        np.testing.assert_array_equal(x, y, strict=True)
        assert x is None or xp.all(xp.isnan(x) | (xp.signbit(x * 1.0) == xp.signbit(y * 1.0)))


def test_the_gradient_of_a_stencil_is_the_only_array_that_it_makes():
    gradient = xp.grad(lambda x: xp.sum(3 * (x[1:] - x[:-1] ** 2) ** 2))
    compiled, x = xp.compile(gradient), xp.linspace(0, 1, 10**5)
    compiled(x)
    with xp.profiler.profile() as profile:
        result = compiled(x)
    assert xp.all(result == gradient(x))
    assert profile.peak_bytes < 1.5 * x.nbytes


@pytest.mark.parametrize("width", [3, 50, 700])
def test_a_value_of_each_row_outlasts_the_chain_that_reads_it(width):
    def f(x):
        shifted = x - xp.max(x, axis=-1, keepdims=True)
        return shifted / xp.max(shifted * shifted + 1, axis=-1, keepdims=True)

    x = xp.random.default_rng(0).normal(size=(9, width))
    assert xp.all(xp.compile(f)(x) == f(x))


def test_an_argument_is_stored_after_its_old_values_have_died():
    def f(x):
        x[...] = xp.flip(x)
        x += 1
        return xp.cumulative_sum(x)

    x = xp.arange(4.0)
    assert (xp.compile(f)(x).tolist(), x.tolist()) == ([4, 7, 9, 10], [4, 3, 2, 1])


@pytest.mark.parametrize("shape", [(300, 3), (5, 70, 2), (2, 3, 40, 4, 9), (33, 128), (3, 2, 9000), (40, 2, 700)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fused_sum_over_any_axes(shape, dtype):
    """The terms are small integers, so every order gives the same sum."""
    d, ranges = Draw("sums", 0), combinations(range(len(shape) + 1), 2)
    x, y = (d.rng.integers(-9, 9, each).astype(dtype) for each in (shape, shape[-1:]))
    swapped = np.ascontiguousarray(x.swapaxes(0, 1)).swapaxes(0, 1)
    for axis, values in product([tuple(range(*ends)) for ends in ranges], (x, swapped)):
        for reduce in (xp.sum, xp.mean):

            def f(x, y, reduce=reduce, axis=axis):
                return reduce((x - xp.max(x, axis=-1, keepdims=True)) * y, axis=axis), reduce(x * y, axis=axis)

            for got, want in zip(xp.compile(f)(values, y), f(xp.asarray(values), xp.asarray(y)), strict=True):
                np.testing.assert_array_equal(got, want, err_msg=str(axis), strict=True)


def _recurrence(x):
    for i in range(1, 20):
        x[i] = x[i - 1] * 0.5 + x[i]
        x[:, i] = x[:, i - 1]


def _swaps(x):
    for i in range(1, 20):
        held = x[i] * 1
        x[i] = x[0] - xp.sum(x[i + 1])
        x[0] = held


@pytest.mark.parametrize("f", [_recurrence, _swaps])
def test_a_write_to_a_row_copies_none_of_the_others(f):
    x, expected = (xp.reshape(xp.arange(40_000.0), (200, 200)) for _ in range(2))
    compiled = xp.compile(f, fullgraph=True)
    compiled(x), f(expected), f(expected)
    with xp.profiler.profile() as profile:
        compiled(x)
    assert profile.peak_bytes < x.nbytes // 4
    np.testing.assert_allclose(x, expected, rtol=1e-12)
