"""What a record is, the seeded source of its arguments, and the comparison of results."""

import math
import random
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

DTYPES = {
    "b": ["bool"],
    "i": ["int8", "int16", "int32", "int64"],
    "u": ["uint8", "uint16", "uint32", "uint64"],
    "h": ["float16"],
    "f": ["float32", "float64"],
    "c": ["complex64", "complex128"],
}
EVERY = "biuhfc"


class Call:
    """Arguments, with NumPy arrays and dtypes in the place of the library's own."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs

    def __repr__(self):
        def brief(x):
            return f"<{x.dtype} {x.shape} strides {x.strides}: {np.array2string(x, threshold=30)}>"

        return str(map_arrays(brief, [self.args, self.kwargs]))


@dataclass(frozen=True)
class Record:
    name: str  # an attribute path from `arrayx`
    draw: Callable  # Draw -> Call
    reference: Callable | None = None  # NumPy's function of the same name if None
    ulps: float = 0  # the error allowed, in units of the result's last place
    normwise: bool = False  # the unit is that of the largest element, and at least that of 1
    signed_zeros: bool = True
    canonical: Callable | None = None  # takes a result to one that is free of arbitrary choices
    phases: Callable | None = None  # like `canonical`, but smooth and in arrayx ops, for derivatives
    view: bool = False  # the result may share memory with an argument
    writes: int = 0  # so many of the first arguments are the result
    needs_values: bool = False  # so it may raise on `meta`

    def function(self, namespace):
        return reduce(getattr, self.name.split("."), namespace)


def map_arrays(convert, value, convert_dtype=lambda dtype: dtype):
    if isinstance(value, np.ndarray):
        return convert(value)
    if isinstance(value, np.dtype):
        return convert_dtype(value)
    if isinstance(value, dict):
        return {name: map_arrays(convert, item, convert_dtype) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_arrays(convert, item, convert_dtype) for item in value)
    return value


def leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


class Draw:
    """Random arguments. A `large` draw has enough elements for the thread pool.

    A `smooth` draw suits finite differences: mostly floats, in double precision, with no ties or special values.
    """

    def __init__(self, name, seed, large=False, smooth=False):
        self.rng = np.random.default_rng([zlib.crc32(name.encode()), seed, large])
        self.choices = random.Random(int(self.rng.integers(2**63)))  # which is quicker for one number at a time
        self.large, self.smooth = large, smooth

    def pick(self, *choices):
        return self.choices.choice(choices)

    def flag(self):
        return self.pick(False, True)

    def integer(self, low, high):
        return self.choices.randint(low, high)

    def dtype(self, kinds=EVERY):
        if self.smooth and (doubles := [DTYPES[kind][-1] for kind in kinds if kind in "fc"]):
            return np.dtype(self.pick(*doubles * 4, *["int64"] * ("i" in kinds)))
        return np.dtype(self.pick(*(name for kind in kinds for name in DTYPES[kind])))

    def shape(self, min_dims=0, empty=True):
        ndim = self.integer(max(min_dims, self.large), max(min_dims, 4 - self.large))
        shape = [
            self.pick(1, 2, 2, 3, 3, 4, 5, 7, *[0] * (empty and not self.large and self.flag())) for _ in range(ndim)
        ]
        if ndim and (self.large or self.flag()):
            shape[self.integer(0, ndim - 1)] = self.pick(9, 16, 33, 67, 130, 300 if self.large else 8)
        if self.large:
            axis = self.integer(0, ndim - 1)
            shape[axis] *= self.integer(70_000, 200_000) // math.prod(shape)
        return tuple(shape)

    def narrower(self, shape):
        """Return a shape that broadcasts to the given one."""
        if self.flag():
            return shape
        return tuple(self.pick(length, length, 1) for length in shape[self.integer(0, len(shape)) :])

    def axis(self, ndim):
        return self.integer(-ndim, ndim - 1)

    def axes(self, ndim):
        """Return None, one axis, or a tuple of distinct ones."""
        chosen = tuple(int(i) - ndim * self.flag() for i in self.rng.permutation(ndim)[: self.integer(0, ndim)])
        return self.pick(None, chosen, self.axis(ndim) if ndim else None)

    def values(self, shape, dtype, special):
        """Small values with ties, and if `special`, some from all over the dtype's range."""
        rng = self.rng
        if dtype.kind == "b":
            return np.asarray(rng.random(shape) < self.pick(0.02, 0.5, 0.5, 0.98))
        if self.smooth and dtype.kind in "fc":
            real, imag = rng.uniform(0.2, 2.5, (2, *shape)) * rng.choice([-1, 1], (2, *shape))
            return np.asarray(real + 1j * imag if dtype.kind == "c" else real, dtype)
        if dtype.kind == "c":
            return np.asarray(rng.uniform(-3, 3, shape).round(self.pick(0, 9)) + 1j * rng.uniform(0.1, 3, shape), dtype)
        if dtype.kind == "f":
            plain = rng.uniform(-4, 4, shape) * self.pick(0.25, 1)
            plain = np.where(rng.random(shape) < 0.2, np.round(plain), plain)
        else:
            plain = rng.integers(-9 * (dtype.kind == "i"), 10, shape, dtype)
        values = np.array(plain, dtype)
        if special and not self.smooth and (share := self.pick(0, 0.05, 0.5)):
            is_rare = rng.random(shape) < share
            values[is_rare] = self._rare_values(np.count_nonzero(is_rare), dtype)
        return values

    def _rare_values(self, count, dtype):
        rng = self.rng
        if dtype.kind == "f":
            info = np.finfo(dtype)
            edges = [0.0, np.inf, np.nan, 1.0, 0.5, info.max, info.tiny, info.smallest_subnormal, info.eps]
            wide = np.exp2(rng.uniform(info.minexp, info.maxexp - 1, count))
        else:
            info = np.iinfo(dtype)
            edges = [info.min, info.max, info.max - 1, info.bits, info.bits - 1]
            wide = rng.integers(info.min, info.max, count, dtype, endpoint=True)
        rare = np.where(rng.random(count) < 0.5, np.array(edges, dtype)[rng.integers(len(edges), size=count)], wide)
        return np.where(rng.random(count) < 0.5, rare, -rare) if dtype.kind == "f" else rare

    def laid_out(self, values):
        """Return the same values, perhaps transposed, stepped, reversed or unaligned in memory."""
        if self.flag():
            return np.array(values, order="C")
        order = self.rng.permutation(values.ndim) if self.flag() else np.arange(values.ndim)
        steps = [self.pick(1, 1, 1, -1, 2, -3 if not self.large else -1) for _ in order]
        room = [values.shape[axis] * abs(step) + self.flag() for axis, step in zip(order, steps, strict=True)]
        misalignment = self.pick(0, 0, 0, 0, 1)
        raw = np.full(math.prod(room) * values.itemsize + misalignment, 0x7F, np.uint8)
        whole = raw[misalignment:].view(values.dtype).reshape(room)
        stepped = whole[(*(slice(None, None, step) for step in steps), ...)]
        view = stepped[(*(slice(values.shape[axis]) for axis in order), ...)].transpose(np.argsort(order))
        view[...] = values
        return view

    def array(self, kinds=EVERY, shape=None, special=True, min_dims=0):
        dtype = kinds if isinstance(kinds, np.dtype) else self.dtype(kinds)
        return self.laid_out(self.values(self.shape(min_dims) if shape is None else shape, dtype, special))

    def indices(self, length, shape):
        dtype = self.dtype("iu") if length < 100 else np.dtype("int64")
        return self.laid_out(np.asarray(self.rng.integers(-length * (dtype.kind == "i"), max(length, 1), shape), dtype))

    def scalar(self, kinds=EVERY):
        choices = {
            "b": [True, False],
            "i": [-3, -1],
            "u": [0, 1, 2, 3, 7],
            "f": [0.5, -1.5, 2.0, 3.0, -1.0],
            "c": [2 - 1j],
        }
        return self.pick(*(value for kind in kinds for value in choices.get(kind, [])))


def _assert_values(got, want, record, what):
    wrong = (got != want) & ~((got != got) & (want != want))
    if record.ulps and want.dtype.kind in "fc" and wrong.any():
        wider = np.result_type(want, np.longdouble if np.finfo(want.dtype).bits == 64 else np.float64)
        info, exact = np.finfo(want.dtype), want.astype(wider)
        sizes = np.abs(exact)
        scale = np.max(sizes, initial=1, where=np.isfinite(sizes)) if record.normwise else sizes
        wrong &= ~(np.abs(got - exact) <= record.ulps * (info.eps * scale + info.smallest_subnormal)) | np.isinf(sizes)
    if record.signed_zeros and not record.normwise and want.dtype.kind == "f":
        wrong |= (got == 0) & (want == 0) & (np.signbit(got) != np.signbit(want))
    if wrong.any():
        place = np.unravel_index(np.argmax(wrong), wrong.shape)
        raise AssertionError(f"{wrong.sum()} wrong; at {place} got {got[place]!r}, want {want[place]!r}: {what}")


def assert_matches(got, want, record, what):
    """Compare two results, each an array, a Python value or a tuple of them."""
    got, want = ([np.asarray(leaf) for leaf in leaves(result)] for result in (got, want))
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want], what
    with np.errstate(all="ignore"):
        if record.canonical:
            got, want = record.canonical(*got), record.canonical(*want)
        for mine, theirs in zip(got, want, strict=True):
            _assert_values(np.asarray(mine), np.asarray(theirs), record, what)
