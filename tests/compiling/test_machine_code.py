"""Machine code against the interpreter on random programs, with every length of tail, and arrays at a guard page."""

import ctypes
import mmap

import numpy as np
import pytest
from effort import examples, seeds
from records import Draw

import arrayx as xp
from arrayx._compiler.machine import assembly, cells, lowering
from arrayx._compiler.machine.builder import current_emitter

pytestmark = pytest.mark.skipif(current_emitter() is None, reason="programs are interpreted here")

DTYPES = ["float32", "float64"] * 3 + [
    "int32",
    "int64",
    "uint8",
    "uint8",
    "int8",
    "int16",
    "uint16",
    "uint32",
    "uint64",
]
DTYPES += ["bool", "complex64", "complex128", "float16"]
LONGEST_TAIL = 6 * 16 + 16


@pytest.fixture(autouse=True)
def _small_arrays_count_as_large(monkeypatch):
    monkeypatch.setattr(cells, "_LEAST_SIZE", 8)
    monkeypatch.setattr(lowering, "_LEAST_SIZE", 2)


def guarded(values, at_end):
    """Return a copy that touches a page which cannot be read."""
    page, size = mmap.PAGESIZE, -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in (0, page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    copy = memory[page + (size - values.nbytes) * at_end :][: values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return xp.asarray(copy)


def operand(d, shape, dtype):
    """Small whole numbers have the same sum in any order."""
    step, order = d.pick(1, 1, 1, 1, 2, -1, 3), d.pick(*[range(len(shape))] * 3, d.rng.permutation(len(shape)))
    stored = [shape[axis] for axis in order]
    stored[-1] = (stored[-1] - 1) * abs(step) + 1
    values = d.rng.integers(-4, 5, stored) + (1j * d.rng.integers(-2, 3, stored) if "complex" in dtype else 0)
    return xp.permute_dims(guarded(values.astype(dtype), d.integer(0, 3) > 0)[..., ::step], np.argsort(order).tolist())


def inputs_for(seed):
    d = Draw("machine code", seed)
    tail = 1 + seed % LONGEST_TAIL
    shape = d.pick(
        (tail,), (tail,), (8192 + tail,), (d.integer(2, 40), tail), (tail, d.integer(2, 9)), (3, 1100 + tail)
    )
    shape = d.pick(shape, shape, shape, (d.integer(2, 5), *shape), (600 + tail, 5 + tail % 16))
    dtypes = [d.pick(*DTYPES)] * 2 + [d.pick(*DTYPES)] * d.integer(0, 1)
    others = [tuple(d.pick(n, n, 1) for n in shape) for _ in range(2)]
    return [operand(d, each, d.pick(*dtypes)) for each in (shape, shape, *others)]


def tamed(x):
    """Return whole numbers that are small enough to add exactly."""
    x = xp.real(x) if x.dtype.kind == "c" else xp.astype(x, xp.float32) if x.dtype is xp.float16 else x
    return xp.where(xp.abs(x) < 50, xp.round(x), 1) if x.dtype.kind == "f" else x


def elementwise(d, x, y):
    number = d.pick(1, 2, 3, 7)
    choices = [lambda: x + y, lambda: x * y, lambda: x * number, lambda: xp.where(x == y, x, y), lambda: xp.abs(x)]
    choices += [lambda: xp.where(x != 0, y, x), lambda: xp.astype(tamed(x), d.pick(*DTYPES))]
    if "b" not in (x.dtype.kind, y.dtype.kind):
        choices += [lambda: x - y, lambda: -x, lambda: number - x]
    if "c" not in (x.dtype.kind, y.dtype.kind):
        choices += [lambda: xp.maximum(x, y), lambda: xp.minimum(x, number), lambda: x < y, lambda: x >= number]
        choices += [lambda: x // number, lambda: x % number]
    if x.dtype.kind in "iub" and xp.result_type(x, y).kind in "iub":
        choices += [lambda: x & y, lambda: x ^ y, lambda: ~x, lambda: x >> number, lambda: x << number] * 2
    if x.dtype.kind in "fc":
        choices += [lambda: x / y, lambda: x / number, lambda: xp.exp(x), lambda: xp.sin(x) * y, lambda: xp.sqrt(x)]
    return d.pick(*choices)()


def folded(d, x, keepdims):
    axis = d.pick(-1, -1, 0, None, tuple(np.flatnonzero(d.rng.random(x.ndim) < 0.6).tolist()))
    fold = d.pick(xp.sum, xp.sum, xp.mean, xp.max, xp.min, xp.argmax, xp.argmin, xp.any, xp.all, xp.count_nonzero)
    axis = -1 if fold in (xp.argmax, xp.argmin) else axis
    x = x != 1 if fold in (xp.any, xp.all, xp.count_nonzero) else tamed(x)
    y = fold(xp.astype(x, xp.int8) if fold is xp.mean and x.dtype.kind != "f" else x, axis=axis, keepdims=keepdims)
    return y + 0 if y.dtype.kind == "f" else y  # which has one zero


def moved(d, x, y):
    axis = d.integer(0, x.ndim - 1)
    length, kind = x.shape[axis], d.integer(0, 3)
    if kind == 0:
        return xp.roll(x, d.pick(1, -1, 2), axis=axis)
    if kind == 1:
        return xp.take(x, xp.asarray(d.rng.integers(-length, length, length, d.pick("int32", "int64"))), axis=axis)
    if kind == 2:
        places = xp.astype(tamed(y), xp.int32) % length - d.pick(0, length)
        return xp.take_along_axis(x, xp.broadcast_to(places, x.shape), axis=axis) if places.size <= x.size else x
    total = d.pick(xp.zeros_like, lambda x: xp.astype(x, x.dtype))(x)
    for _ in range(d.integer(2, 3)):
        parts = [[d.pick(slice(None), slice(1, None), slice(-1)) for _ in x.shape]] * 2
        parts[1] = [part if part == slice(None) else d.pick(slice(1, None), slice(-1)) for part in parts[0]]
        total[tuple(parts[0])] += x[tuple(parts[1])] * x[tuple(parts[0])]
    return total


def program(seed, *inputs):
    d, pool = Draw("machine program", seed), list(inputs)
    x = pool[0]
    for _ in range(d.pick(1, 3, 6, 12, 40)):
        y, kind = d.pick(*pool), d.integer(0, 11)
        if kind == 0:
            y = folded(d, d.pick(x, y), True)
        elif kind == 1:
            x = moved(d, xp.broadcast_to(x, inputs[0].shape), y)
        pool.append(x := elementwise(d, *d.pick((x, y), (y, x))))
    for target, value in ((inputs[0], d.pick(*pool[4:])), (inputs[1], x))[:: d.pick(1, -1)]:
        if d.integer(0, 1) and xp.can_cast(value.dtype, target.dtype):
            target[...] = value
    return x * 1, d.pick(None, d.pick(*pool) * 1), folded(d, elementwise(d, pool[-2], pool[-1]), False)


@pytest.mark.parametrize("seed", seeds(examples(2 * LONGEST_TAIL)))
def test_machine_code_agrees_with_the_interpreter(seed, monkeypatch):
    xp.set_num_threads(1 + seed % 3)
    ours, theirs = inputs_for(seed), inputs_for(seed)
    got = xp.compile(program, fullgraph=True)(seed, *ours)
    monkeypatch.setattr(assembly, "current_emitter", lambda: None)
    want = xp.compile(program, fullgraph=True)(seed, *theirs)
    for x, y in zip([*got, *ours], [*want, *theirs], strict=True):
        np.testing.assert_array_equal(x, y, strict=True)


@pytest.mark.parametrize("shape", [(5,), (32,), (700,), (9, 40), (3, 3000)])
@pytest.mark.parametrize("dtype", [xp.float32, xp.complex128], ids=str)
def test_the_passes_of_an_unrolled_loop_and_its_gradient(shape, dtype):
    def steps(y):
        for _ in range(6):
            y = y / 3 + xp.sin(y) * xp.abs(xp.max(xp.abs(y), axis=-1, keepdims=True) - y) * 0.3
        return y

    x = xp.astype(xp.asarray(np.random.default_rng(0).normal(size=shape)), dtype)
    assert xp.all(xp.compile(steps, fullgraph=True)(x) == steps(x))
    gradient = xp.grad(lambda x: xp.sum(xp.real(steps(x))))
    xp.testing.assert_close(xp.compile(gradient, fullgraph=True)(x), gradient(x), rtol=1e-4, atol=1e-5)
