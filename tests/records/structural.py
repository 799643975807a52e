"""Records of creation, views, indexing, reductions, sorting and sets."""

import math
from functools import partial

import numpy as np

from .record import EVERY, Call, Record


def one(kinds=EVERY, min_dims=0, special=True, **options):
    """Draw one array, and a keyword argument from each function of the draw and that array."""

    def draw(d):
        x = d.array(kinds, special=special, min_dims=min_dims)
        return Call(x, **{name: option(d, x) for name, option in options.items()})

    return draw


def with_array(make, kinds=EVERY, min_dims=0):
    return lambda d: make(d, d.array(kinds, min_dims=min_dims))


def axes(d, x):
    return d.axes(x.ndim)


def axis(d, x):
    return d.axis(x.ndim)


def maybe_axis(d, x):
    return d.pick(None, d.axis(x.ndim)) if x.ndim else None


def flag(d, x):
    return d.flag()


def offset(d, x):
    return d.integer(-5, 5)


def castable(d, x):
    """A dtype to which the values convert in a way that C defines."""
    return d.dtype({"c": "bc", "f": "bhfc"}.get(x.dtype.kind, EVERY))


def maybe_dtype(d, x=None):
    return d.pick(None, d.dtype())


# Creation


def draw_arange(d):
    step = d.pick(1, 3, -2, 0.25, -0.3)
    start, count = d.pick(0, 5, -7, 1.5), d.integer(-2, 100_000 if d.large else 40)
    return d.pick(Call(count), Call(start, start + step * count, step), Call(start, count, dtype=np.dtype("float64")))


def draw_linspace(d):
    start, stop = d.scalar("iufc"), d.scalar("iuf")
    return Call(start, stop, d.integer(0, 100_000 if d.large else 40), endpoint=d.flag())


def draw_meshgrid(d):
    vectors = [d.array(shape=(d.integer(0, 40 if d.large else 4),)) for _ in range(d.integer(0, 3))]
    return Call(*vectors, indexing=d.pick("xy", "ij"))


def zeroed(x):
    return [np.zeros_like(x)]


CREATION = [
    Record("empty", lambda d: Call(d.shape(), dtype=maybe_dtype(d)), canonical=zeroed),
    Record("empty_like", one(dtype=maybe_dtype), canonical=zeroed),
    *(Record(name, lambda d: Call(d.shape(), dtype=maybe_dtype(d))) for name in ("zeros", "ones")),
    *(Record(name, one(dtype=maybe_dtype)) for name in ("zeros_like", "ones_like")),
    Record(
        "full", lambda d: d.pick(Call(d.shape(), d.scalar()), Call(d.shape(), d.scalar("buf"), dtype=d.dtype("ihfc")))
    ),
    Record("full_like", one(fill_value=lambda d, x: d.scalar("bu"))),
    Record("eye", lambda d: Call(d.integer(0, 6), d.pick(None, 0, 3, 9), k=d.integer(-7, 7), dtype=d.dtype())),
    Record("arange", draw_arange),
    Record("linspace", draw_linspace, ulps=2, normwise=True),
    Record("meshgrid", draw_meshgrid),
    *(Record(name, one(min_dims=2, k=offset)) for name in ("tril", "triu")),
    Record("asarray", one(dtype=castable, copy=lambda d, x: d.pick(None, True)), view=True),
    Record("astype", with_array(lambda d, x: Call(x, castable(d, x)))),
    Record(
        "ops.cast", with_array(lambda d, x: Call(x, castable(d, x), row_major=d.flag())), lambda x, t, **_: x.astype(t)
    ),
    Record("ops.transfer", with_array(lambda d, x: Call(x, "cpu")), lambda x, _: x, needs_values=True),
]

# Views and rearrangement


def draw_key(d, x):
    def bound():
        return d.pick(None, d.integer(-9, 9))

    parts = [
        d.pick(slice(bound(), bound(), d.pick(None, 2, -1, -3)), d.axis(length) if length else slice(None))
        for length in x.shape[: d.integer(0, x.ndim)]
    ]
    parts.insert(d.integer(0, len(parts)), None)
    return Call(x, (*parts, ...))


def draw_reshape(d, x):
    shape = list(d.pick(x.shape, x.shape[::-1], (x.size,)))
    if len(shape) > 1 and d.flag():
        place = d.integer(0, len(shape) - 2)
        shape[place : place + 2] = [shape[place] * shape[place + 1]]
    if shape and shape[0] % 2 == 0:
        shape[:1] = [2, 1, shape[0] // 2]
    if shape and x.size and d.flag():
        shape[d.axis(len(shape))] = -1
    return Call(x, tuple(shape), copy=d.pick(None, True, False))


def draw_join(d, same_shape):
    shape, dtype = d.shape(1), d.dtype()
    along, other = d.axis(len(shape)), d.pick(dtype, d.dtype())

    def part_shape():
        own = list(shape)
        own[along] = own[along] if same_shape else d.integer(0, own[along])
        return tuple(own)

    parts = [d.array(d.pick(dtype, other), part_shape()) for _ in range(d.integer(1, 4))]
    return Call(parts, axis=along if same_shape else d.pick(along, along, None))


def draw_moveaxis(d, x):
    count = d.integer(0, x.ndim)
    return Call(x, *(tuple(int(i) - x.ndim * d.flag() for i in d.rng.permutation(x.ndim)[:count]) for _ in range(2)))


def draw_repeat(d, x):
    along = maybe_axis(d, x)
    length = x.size if along is None else x.shape[along]
    return Call(x, d.pick(d.integer(0, 3), d.rng.integers(0, 3, d.pick(1, length))), axis=along)


def draw_roll(d, x):
    along = d.axes(x.ndim)
    shifts = tuple(d.integer(-9, 9) for _ in along) if isinstance(along, tuple) and d.flag() else d.integer(-9, 9)
    return Call(x, shifts, axis=along)


def draw_diff(d, x):
    along = d.axis(x.ndim)
    edges = {name: x.take([0] * d.integer(1, 2), along) for name in ("prepend", "append") if x.size and d.flag()}
    return Call(x, axis=along, n=d.integer(1, 3), **edges)


def draw_squeeze(d, x):
    return Call(x, d.pick(None, tuple(i for i in range(x.ndim) if x.shape[i] == 1 and d.flag())))


def draw_strided(d):
    shape = d.shape()[:3]
    strides = tuple(d.integer(-9, 9) for _ in shape)
    reaches = [max(length - 1, 0) * stride for length, stride in zip(shape, strides, strict=True)]
    x = d.array(shape=(*d.pick((), (2,)), sum(map(abs, reaches)) + 3))
    return Call(x, shape, strides, 1 - sum(reach for reach in reaches if reach < 0))


def strided(x, shape, strides, offset):
    return x[..., sum((index * stride for index, stride in zip(np.indices(shape), strides, strict=True)), offset)]


REARRANGEMENT = [
    Record("ops.strided", draw_strided, strided, view=True),
    Record("ops.subview", with_array(draw_key), lambda x, key: x[key], view=True),
    Record("reshape", with_array(draw_reshape), view=True),
    Record("permute_dims", with_array(lambda d, x: Call(x, tuple(d.rng.permutation(x.ndim).tolist()))), view=True),
    Record("matrix_transpose", one(), view=True),
    Record("broadcast_to", lambda d: Call(d.array(shape=d.narrower(shape := d.shape())), shape), view=True),
    Record("broadcast_arrays", with_array(lambda d, x: Call(x, d.array(shape=d.narrower(x.shape)))), view=True),
    Record("broadcast_shapes", lambda d: Call(d.narrower(shape := d.shape()), d.pick(d.narrower(shape), (2, 1)))),
    Record("expand_dims", one(axis=lambda d, x: d.pick(d.axis(x.ndim + 2), (0, -1), (1, 0))), view=True),
    Record("squeeze", with_array(draw_squeeze), view=True),
    Record("flip", one(axis=axes), view=True),
    Record("linalg.diagonal", one(min_dims=2, offset=offset), view=True),
    Record("real", one(), view=True),
    Record("imag", one(), view=True),
    Record("ops.bitcast", with_array(lambda d, x: Call(x, d.dtype("iu"))), np.ndarray.view, view=True),
    Record("moveaxis", with_array(draw_moveaxis), view=True),
    Record("unstack", lambda d: Call(d.array(shape=(3, 0, 2)[: d.integer(1, 3)]), axis=d.pick(0, -1)), view=True),
    Record("concat", lambda d: draw_join(d, False)),
    Record("stack", lambda d: draw_join(d, True)),
    Record("repeat", with_array(draw_repeat), needs_values=True),
    Record("roll", with_array(draw_roll, min_dims=1)),
    Record("tile", with_array(lambda d, x: Call(x, tuple(d.integer(0, 2) for _ in range(d.integer(0, 3)))))),
    Record("diff", with_array(draw_diff, min_dims=1)),
    Record("ops.item", lambda d: Call(d.array(shape=d.pick((), (1, 1), (2,)))), np.ndarray.item, needs_values=True),
    Record("ops.is_contiguous", one(), lambda x: x.flags.c_contiguous, needs_values=True),
]

# Indexing and writes


def draw_take(d, x):
    along = d.axis(x.ndim)
    length = x.shape[along]
    return Call(x, d.indices(length, (d.integer(0, 2 * length),)).astype(np.int64), axis=along)


def draw_take_along_axis(d, x):
    along = d.axis(x.ndim)
    shape = [d.pick(length, length, 1) for length in x.shape]
    shape[along] = d.integer(0, x.shape[along])
    return Call(x, d.indices(x.shape[along], shape), axis=along)


def draw_gather(d):
    x = d.array(shape=d.shape(1, empty=False))
    first = d.integer(0, x.ndim - 1)
    lengths = x.shape[first : d.integer(first + 1, x.ndim)]
    shape = (math.prod(lengths),) if d.large else d.shape()[:2]
    return Call(x, [d.indices(length, d.narrower(shape)) for length in lengths], first)


def gather_key(indices, first):
    return (*[slice(None)] * first, *indices)


def draw_place(d):
    x, indices, first = draw_gather(d).args
    indices = [np.ascontiguousarray(index).ravel()[:1] if i else index.ravel() for i, index in enumerate(indices)]
    indices[0] = d.rng.permutation(np.unique(indices[0].astype(np.int64) % x.shape[first]))
    if any(index.size == 0 for index in indices):
        indices = indices[:1]
    return Call(x, indices, first, value_for(d, x, x[gather_key(indices, first)].shape))


def value_for(d, x, shape):
    return d.pick(d.scalar("bu"), d.array(d.pick(x.dtype, "biu"), d.narrower(shape)))


def draw_update(d, x):
    value = d.pick(d.scalar(), d.array(d.pick(x.dtype, EVERY), d.narrower(x.shape), special=False))
    return Call(x, d.pick("add", "subtract", "bitwise_xor"), value)


def place(x, indices, first, value):
    x[gather_key(indices, first)] = value


def draw_accumulate(d):
    x, indices, first = draw_gather(d).args
    shape = d.narrower(x[gather_key(indices, first)].shape)
    return Call(x, indices, first, d.pick(True, d.array(x.dtype, shape, special=False)))


def accumulate(x, indices, first, value):
    sums = x.astype(np.float32) if x.dtype == np.float16 else x
    # NumPy's own broadcasting of the value goes wrong for a vector target.
    np.add.at(sums, key := gather_key(indices, first), np.broadcast_to(value, x[key].shape))
    x[...] = sums


def draw_masked_fill(d, x):
    return Call(x, d.array("b", d.narrower(x.shape)), value_for(d, x, x.shape))


def masked_fill(x, mask, value):
    np.copyto(x, value, "unsafe", mask)


INDEXING = [
    Record("take", with_array(draw_take, min_dims=1)),
    Record("take_along_axis", with_array(draw_take_along_axis, min_dims=1)),
    Record("ops.gather", draw_gather, lambda x, indices, first: x[gather_key(indices, first)]),
    Record(
        "ops.compress", with_array(lambda d, x: Call(x, d.array("b", x.shape))), lambda x, m: x[m], needs_values=True
    ),
    Record("ops.coordinates", one(), lambda x: np.stack(np.nonzero(x)), needs_values=True),
    Record("nonzero", one(), needs_values=True),
    Record(
        "ops.repeat_indices",
        lambda d: Call(d.rng.integers(0, 4, math.prod(d.shape()))),
        lambda counts: np.repeat(np.arange(counts.size), counts),
        needs_values=True,
    ),
    Record("ops.accumulate", draw_accumulate, accumulate, writes=1),
    Record("ops.place", draw_place, place, writes=1),
    Record(
        "ops.assign",
        with_array(lambda d, x: Call(x, value_for(d, x, x.shape))),
        lambda x, value: np.copyto(x, value, "unsafe"),
        writes=1,
    ),
    Record("ops.update", with_array(draw_update), lambda x, op, value: getattr(np, op)(x, value, out=x), writes=1),
    Record("ops.masked_fill", with_array(draw_masked_fill), masked_fill, writes=1),
]

# Reductions


def accurately(function):
    """Reduce in extended precision, and round once."""

    def reference(x, **options):
        dtype = np.asarray(function(x, **options)).dtype
        if dtype.kind not in "fc":
            return function(x, **options)
        return np.asarray(function(x.astype(np.result_type(x, np.longdouble)), **options)).astype(dtype)

    return reference


def spread(function):
    """The standard gives NaN where no degree of freedom is left, and NumPy infinity."""

    def reference(x, **options):
        result = accurately(function)(x, **options)
        count = x.size / max(result.size, 1)
        return result * np.nan if count <= options["correction"] else result

    return reference


def near_one(**options):
    """Draw factors whose product stays in range."""

    def draw(d):
        call = one(special=False, **options)(d)
        x = call.args[0]
        if x.dtype.kind in "fc":
            x[...] = 1 + x * (0.25 / max(x.size, 1))
        return call

    return draw


def correction(d, x):
    return d.pick(0, 1, 1.5)


REDUCE = {"axis": axes, "keepdims": flag}
SCAN = {"min_dims": 1, "axis": axis, "include_initial": flag}
SUMS = {"ulps": 100, "normwise": True}

REDUCTIONS = [
    *(Record(name, one(special=False, **REDUCE), accurately(getattr(np, name)), **SUMS) for name in ("sum", "mean")),
    *(
        Record(name, one(special=False, correction=correction, **REDUCE), spread(getattr(np, name)), **SUMS)
        for name in ("var", "std")
    ),
    Record("prod", near_one(**REDUCE), accurately(np.prod), ulps=1000, normwise=True),
    Record("cumulative_sum", one(special=False, **SCAN), accurately(np.cumulative_sum), ulps=300, normwise=True),
    Record("cumulative_prod", near_one(**SCAN), accurately(np.cumulative_prod), ulps=1000, normwise=True),
    Record("ops.euclidean_norm", one("hfc", **REDUCE), accurately(np.linalg.vector_norm), ulps=20),
    Record("ops.logsumexp", one(**REDUCE), accurately(partial(np.logaddexp.reduce, initial=-np.inf)), **SUMS),
    *(Record(name, one(**REDUCE), signed_zeros=False) for name in ("max", "min")),
    *(Record(name, one(**REDUCE)) for name in ("all", "any", "count_nonzero")),
    *(Record(name, one(axis=maybe_axis, keepdims=flag)) for name in ("argmax", "argmin")),
]

# Order and sets


def argsort(x, axis, descending):
    if not descending:
        return np.argsort(x, axis, stable=True)
    return np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, stable=True), axis)


def draw_search(d):
    ordered = np.sort(d.array(shape=(math.prod(d.shape()),)))
    return d.laid_out(ordered), d.array(d.pick(ordered.dtype, EVERY), special=ordered.dtype.kind != "c")


def draw_searchsorted(d):
    ordered, values = draw_search(d)
    if ordered.dtype.kind != "c" and values.dtype.kind == "c":
        values = values.real
    order = d.rng.permutation(ordered.size)
    side = d.pick("left", "right")
    return d.pick(Call(ordered, values, side=side), Call(ordered[order], values, side=side, sorter=np.argsort(order)))


def draw_ranked(d):
    x = d.array("bihf", d.shape(1, empty=False))
    return Call(x, d.laid_out(d.rng.integers(0, x.shape[-1], (*x.shape[:-1], d.pick(0, 1, 2, 9)))))


def draw_bisect(d):
    ordered, _ = draw_search(d)
    return Call(ordered, d.array(ordered.dtype), d.flag())


def unique(*extras):
    def reference(x):
        values, *rest = np.unique(x, return_index=True, return_inverse=True, return_counts=True, equal_nan=False)
        return (values, *(rest[i] for i in extras)) if extras else values

    return reference


def draw_isin(d, x):
    return Call(x, d.array(d.pick(x.dtype, EVERY), (d.integer(0, 30),), special=d.flag()), invert=d.flag())


SORT = {"min_dims": 1, "axis": axis, "descending": flag}
UNIQUE = {"needs_values": True, "signed_zeros": False}

ORDER = [
    Record("argsort", one(**SORT), argsort),
    Record("sort", one(**SORT), lambda x, **how: np.take_along_axis(x, argsort(x, **how), how["axis"])),
    Record("searchsorted", draw_searchsorted),
    Record("ops.ranked", draw_ranked, lambda x, ranks: np.take_along_axis(np.sort(x, kind="stable"), ranks, -1)),
    Record("ops.bisect", draw_bisect, lambda x, v, right: np.searchsorted(x, v, "right" if right else "left")),
    Record("unique_values", one(), unique(), **UNIQUE),
    Record("unique_counts", one(), unique(2), **UNIQUE),
    Record("unique_inverse", one(), unique(1), **UNIQUE),
    Record("unique_all", one(), unique(0, 1, 2), **UNIQUE),
    Record("isin", with_array(draw_isin), lambda x, y, invert: np.any(x[..., None] == y, axis=-1) ^ invert),
]

RECORDS = [*CREATION, *REARRANGEMENT, *INDEXING, *REDUCTIONS, *ORDER]
