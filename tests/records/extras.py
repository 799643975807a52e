"""Records of the names beyond the standard."""

import math

import numpy as np
import scipy.linalg

from .elementwise import operands, widened
from .linalg import FOURIER, batch, factorization, matrices
from .record import Call, Record
from .structural import SUMS, argsort, axes, axis, flag, maybe_axis, offset, one, with_array

# Elementwise


def trunc_divide(x1, x2):
    dtype = np.floor_divide(x1, x2).dtype
    x1, x2 = (np.asarray(x).astype(dtype) for x in (x1, x2))
    return np.trunc(x1 / x2) if dtype.kind == "f" else (x1 - np.fmod(x1, x2)) // x2


def rsqrt(x):
    return 1 / np.sqrt(x)


def draw_isclose(d):
    x = d.array("ifc", special=False)
    return Call(x, np.asarray(x * d.pick(1, 1 + 1e-6, 1.01)), d.pick(1e-5, 0.1), equal_nan=d.flag())


def draw_fraction(d):
    shape = d.shape()
    return Call(*(d.array(np.dtype("uint64"), d.narrower(shape)) for _ in range(3)))


def scale_fraction(*words):
    exact = np.frompyfunc(lambda high, low, count: (high << 64 | low) * (count or 2**64) >> 128, 3, 1)
    return np.asarray(exact(*(word.astype(object) for word in words)), np.uint64)


def philox(shape, key, draw, dtype, member=0):
    count = math.prod(shape)
    first, skipped = divmod(member * count % 2**64, 16 // dtype.itemsize)
    block = np.arange(count // 2 + 2, dtype=np.uint64) + np.uint64(first)
    low, key = np.uint64(0xFFFFFFFF), [key % 2**32, key % 2**64 >> 32]
    c = [block & low, block >> 32, block * 0 + draw % 2**32, block * 0 + (draw % 2**64 >> 32)]
    for _ in range(10):
        first, second = c[0] * 0xD2511F53, c[2] * 0xCD9E8D57
        c = [second >> 32 ^ c[1] ^ key[0], second & low, first >> 32 ^ c[3] ^ key[1], first & low]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    bits = np.stack(c, axis=1).astype("<u4").view(f"<u{dtype.itemsize}").ravel()[skipped:][:count].reshape(shape)
    precision = np.finfo(dtype).nmant + 1 if dtype.kind == "f" else 0
    return np.asarray((bits >> 8 * dtype.itemsize - precision) * 2.0**-precision if precision else bits, dtype)


def draw_philox(d):
    key, draw = (d.integer(-(2**63), 2**63 - 2) for _ in range(2))
    return Call(d.shape(), key, draw, dtype=np.dtype(d.pick("u4", "u8", "f4", "f8")))


def philox_position(key, draw):
    return np.asarray([key, draw, 0], np.int64)


def philox_at(positions, shape, dtype):
    parts = [philox(shape, key, draw, dtype, member) for key, draw, member in positions.reshape(-1, 3).tolist()]
    return np.asarray(parts, dtype).reshape((*positions.shape[:-1], *shape))


def draw_philox_at(d):
    lead = d.pick((), (1,), (3,), (2, 2), (0,))
    rows = [
        [d.integer(-(2**63), 2**63 - 2), d.integer(-(2**63), 2**63 - 2), d.integer(0, 5)]
        for _ in range(math.prod(lead))
    ]
    positions = np.asarray(rows, np.int64).reshape((*lead, 3))
    return Call(positions, d.shape(), np.dtype(d.pick("u4", "u8", "f4", "f8")))


ELEMENTWISE = [
    Record("fmod", operands(2)),
    Record("trunc_divide", operands(2), trunc_divide, ulps=1000, normwise=True),
    Record("cbrt", operands(1), widened(np.cbrt), ulps=1),
    Record("rsqrt", operands(1), widened(rsqrt), ulps=4),
    Record("isclose", draw_isclose),
    Record("allclose", draw_isclose, needs_values=True),
    Record("ops.scale_fraction", draw_fraction, scale_fraction),
    Record("ops.philox", draw_philox, philox),
    Record("ops.philox_position", lambda d: Call(*draw_philox(d).args[1:]), philox_position),
    Record("ops.philox_at", draw_philox_at, philox_at),
]

# Rearrangement


def draw_narrow(d, x):
    dim = d.axis(x.ndim)
    start = d.integer(0, x.shape[dim])
    return Call(x, dim, start, d.integer(0, x.shape[dim] - start))


def draw_unfold(d, x):
    dim = d.axis(x.ndim)
    return Call(x, dim, d.integer(0, min(x.shape[dim], 5)), d.integer(1, 3))


def unfold(x, dim, size, step):
    return np.lib.stride_tricks.sliding_window_view(x, size, dim)[
        (*[slice(None)] * (dim % x.ndim), slice(None, None, step))
    ]


def draw_as_strided(d):
    x = np.array(d.array(shape=(4, 9)), order="C")
    return Call(x, (d.integer(0, 3), d.integer(1, 3)), (d.integer(0, 9), d.integer(0, 3)), d.pick(None, 0, 5))


def as_strided(x, size, stride, start):
    return np.lib.stride_tricks.as_strided(x.ravel()[start:], size, [step * x.itemsize for step in stride])


def draw_split(d, x):
    return Call(x, d.pick(1, 2, 3, [1], [1, 3, 2], [-1, 99]), d.axis(x.ndim))


def draw_pad(d):
    x = d.array("ifc", d.shape(1, empty=False)[:2], special=False)
    widths = d.pick(d.integer(0, 4), (1, 9), [(d.integer(0, 6), d.integer(0, 6)) for _ in x.shape])
    mode, options = d.pick(
        ("constant", {}),
        ("constant", {"constant_values": d.pick(3, (1, 2))}),
        *((mode, {}) for mode in ("edge", "wrap", "reflect", "symmetric")),
        *((mode, {"reflect_type": "odd"}) for mode in ("reflect", "symmetric") if min(x.shape) > 1),
        *((mode, {"stat_length": d.pick(None, 2, (1, 3))}) for mode in ("maximum", "minimum", "mean", "median")),
        *[("linear_ramp", {"end_values": d.pick(0, (1, 2))})] * (x.dtype.kind != "i"),
    )
    return Call(x, widths, mode, **options)


def draw_logspace(d):
    return Call(
        d.pick(0.5, d.array("f", (2,), special=False)),
        2,
        d.integer(0, 9),
        d.flag(),
        d.pick(10.0, 2),
        axis=d.pick(0, -1),
    )


def draw_windows(d, x):
    along = d.axis(x.ndim)
    return d.pick(Call(x, d.integer(1, 3), along), Call(x, (2, 2), (along, 0)), Call(x, (1,) * x.ndim))


REARRANGEMENT = [
    Record("narrow", with_array(draw_narrow, min_dims=1), lambda x, dim, i, n: x.take(range(i, i + n), dim), view=True),
    Record("unfold", with_array(draw_unfold, min_dims=1), unfold, view=True),
    Record("as_strided", draw_as_strided, as_strided, view=True),
    Record("lib.stride_tricks.sliding_window_view", with_array(draw_windows, min_dims=1), view=True),
    Record("view_as_real", one("c"), lambda z: np.stack([z.real, z.imag], axis=-1), view=True),
    Record("transpose", one(axes=lambda d, x: d.pick(None, d.rng.permutation(x.ndim).tolist())), view=True),
    Record("swapaxes", one(min_dims=1, axis1=axis, axis2=axis), view=True),
    Record("split", with_array(draw_split, min_dims=1), view=True),
    Record("diag", lambda d: Call(d.array(shape=d.pick((3,), (0,), (3, 4), ())), k=offset(d, None)), view=True),
    Record("pad", draw_pad, ulps=50, normwise=True),
    Record("logspace", draw_logspace, ulps=50),
]

# Selection and placement


def draw_scatter(d, repeats):
    x = d.array(shape=d.shape(1, empty=False), special=False)
    along = d.axis(x.ndim)
    order = d.rng.random(x.shape).argsort(along).take(range(d.integer(0, x.shape[along])), along)
    indices = order // 2 if repeats else order
    return Call(x, indices, d.pick(True, d.array(x.dtype, d.narrower(indices.shape), special=False)), axis=along)


def scatter(x, indices, updates, axis):
    np.put_along_axis(out := x.copy(), indices, updates, axis)
    return out


def scatter_add(x, indices, updates, axis):
    key = list(np.indices(indices.shape))
    key[axis] = indices
    np.add.at(out := x.astype(np.float32 if x.dtype == np.float16 else x.dtype), tuple(key), updates)
    return out.astype(x.dtype)


def draw_put(d):
    x = d.array(shape=d.shape(empty=False))
    positions = d.rng.integers(-x.size - d.pick(0, 0, 3), x.size + d.pick(0, 0, 3), d.integer(0, 6))
    return Call(x, positions, d.array(x.dtype, (d.integer(1, 4),)), d.pick("raise", "wrap", "clip"))


def draw_bincount(d):
    x = d.rng.integers(0, 20, math.prod(d.shape()))
    return Call(x, d.pick(None, d.array("if", x.shape, special=False)), d.pick(0, 30))


def top_k(x, k, axis, mode):
    indices = argsort(x, axis, mode == "largest").take(range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def draw_top_k(d, x):
    along = d.axis(x.ndim)
    return Call(x, d.integer(0, x.shape[along]), axis=along, mode=d.pick("largest", "smallest"))


PLACEMENT = [
    Record("scatter", lambda d: draw_scatter(d, False), scatter),
    Record("scatter_add", lambda d: draw_scatter(d, True), scatter_add),
    Record("put_along_axis", lambda d: draw_scatter(d, False), writes=True),
    Record("put", draw_put, writes=True),
    Record(
        "bincount",
        draw_bincount,
        lambda x, w, n: np.bincount(x, w, n).astype(int if w is None else float),
        needs_values=True,
    ),
    Record("top_k", with_array(draw_top_k, min_dims=1), top_k),
]

# Reductions


def with_gaps(kinds="if", **options):
    """Draw an array in which some floats are NaN."""

    def draw(d):
        call = one(kinds, special=False, axis=axes, keepdims=flag, **options)(d)
        x = call.args[0]
        if x.dtype.kind in "fc" and not d.smooth:
            x[d.rng.random(x.shape) < d.pick(0, 0.1, 0.7)] = np.nan
        return call

    return draw


def in_double(function):
    def reference(x, *args, **options):
        wide = x.astype(np.result_type(x, np.float64)) if x.dtype.kind in "fc" else x
        return np.asarray(function(wide, *args, **options)).astype(np.asarray(function(x, *args, **options)).dtype)

    return reference


def nan_spread(function):
    def reference(x, **options):
        result = in_double(function)(x, **options)
        return np.where(np.isinf(result), np.nan, result)

    return reference


METHODS = [
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "linear",
    "median_unbiased",
    "normal_unbiased",
    "lower",
    "higher",
    "midpoint",
    "nearest",
]


def draw_quantile(d):
    x = d.array(d.pick(np.dtype("int64"), np.dtype("float64")), d.shape(1, empty=False), special=False)
    if x.dtype.kind == "f" and not d.smooth:
        x[d.rng.random(x.shape) < d.pick(0, 0.1)] = np.nan
    along, method = d.pick(None, d.axis(x.ndim)), d.pick(*METHODS)
    options = {"weights": d.rng.integers(1, 4, x.shape)} if method == "inverted_cdf" and d.flag() else {}
    q = d.pick(0.25, 0.5, 1.0, 0.0, [0.125, 0.75], np.array([0.3125, 0.625]) + 0.001 * d.smooth)
    return Call(x, q, axis=along, method=method, keepdims=d.flag(), **options)


def draw_median(d):
    x = d.array("ifc", d.shape(1, empty=False), special=False)
    return Call(x, axis=d.pick(None, d.axis(x.ndim), (0, -1)[: x.ndim]), keepdims=d.flag())


def small_factors(d):
    x = d.array("ifc", (3, 4)[: d.integer(1, 2)], special=False)
    return Call(x, axis=maybe_axis(d, x))


REDUCTIONS = [
    *(Record(name, with_gaps("ifc"), in_double(getattr(np, name)), **SUMS) for name in ("nansum", "nanmean")),
    *(Record(name, with_gaps(), signed_zeros=False) for name in ("nanmin", "nanmax")),
    *(
        Record(name, with_gaps("ifc", ddof=lambda d, x: d.pick(0, 1)), nan_spread(getattr(np, name)), **SUMS)
        for name in ("nanvar", "nanstd")
    ),
    *(Record(name, small_factors, ulps=20, normwise=True) for name in ("cumsum", "cumprod")),
    Record("cumulative_max", one(min_dims=1, axis=axis), np.maximum.accumulate, signed_zeros=False),
    Record("cumulative_min", one(min_dims=1, axis=axis), np.minimum.accumulate, signed_zeros=False),
    Record("median", draw_median, ulps=2, normwise=True),
    *(Record(name, draw_quantile, ulps=200, normwise=True) for name in ("quantile", "nanquantile")),
]

# Linear algebra


def draw_einsum(d):
    sizes = {letter: d.pick(1, 2, 3, 4, 40 if d.large else d.integer(0, 2)) for letter in "aBcde"}
    lead, dtype = d.pick((), (), (2,), (3, 1)), d.dtype("bifc")
    terms = ["".join(d.pick(*sizes) for _ in range(d.integer(0, 3))) for _ in range(d.integer(1, 4))]
    arrays = [d.array(dtype, (*d.narrower(lead), *map(sizes.get, term)), special=False) for term in terms]
    output = "".join(letter for letter in d.rng.permutation(sorted(set("".join(terms)))) if d.flag())
    dots = "..." * bool(lead)
    return Call(",".join(dots + term for term in terms) + d.pick("", f" -> {output}{dots}"), *arrays)


def einsum(subscripts, *arrays):
    wide = [x.astype(np.result_type(x, np.float64)) if x.dtype.kind in "fc" else x for x in arrays]
    return np.asarray(np.einsum(subscripts, *wide)).astype(arrays[0].dtype)


def some_matrices(d, square=False):
    while (x := matrices(d, square, least=1)).size == 0:
        pass
    return x


def dominant(d):
    x = some_matrices(d, square=True)
    return d.laid_out(x / x.shape[-1] + np.eye(x.shape[-1], dtype=x.dtype))


def sides_for(d, a):
    return d.array(a.dtype, d.pick((*a.shape[:-1], 2), a.shape[-1:]), special=False)


def draw_triangular(d):
    return Call(a := dominant(d), sides_for(d, a), trans=d.pick(0, 1, "C"), lower=d.flag(), unit_diagonal=d.flag())


def draw_triangular_row(d):
    return Call(a := dominant(d), sides_for(d, a), d.flag(), d.flag())


def triangular_solve(a, b, lower, unit):
    return scipy.linalg.solve_triangular(a, b, lower=lower, unit_diagonal=unit)


def draw_lu_solve(d):
    a = some_matrices(d, square=True)
    return Call(scipy.linalg.lu_factor(a), sides_for(d, a), trans=d.integer(0, 2))


def lu_solve(factors, b, trans):
    both, pivots = factors
    sides = np.broadcast_to(b, (*both.shape[:-2], *b.shape[-2:]))
    solved = [scipy.linalg.lu_solve((both[i], pivots[i]), sides[i], trans) for i in np.ndindex(both.shape[:-2])]
    return np.reshape(solved, sides.shape)


def row_order(pivots, rows):
    order = np.broadcast_to(np.arange(rows), (*pivots.shape[:-1], rows)).copy()
    for *line, i in np.ndindex(pivots.shape):
        order[(*line, [i, pivots[(*line, i)]])] = order[(*line, [pivots[(*line, i)], i])]
    return order


def draw_lstsq(d):
    while (a := some_matrices(d)).ndim > 2:
        pass
    return Call(a, d.array(a.dtype, d.pick(a.shape[:1], (a.shape[0], 2)), special=False))


def draw_norm(d):
    x = d.array("fc", (3, 4, 2), special=False)
    options = d.pick(
        {}, {"axis": 1, "ord": d.pick(None, 1, 3, np.inf)}, {"axis": (2, 0), "ord": d.pick(None, "nuc", -1, 2)}
    )
    return Call(x, keepdims=d.flag(), **options)


def expm(a):
    """Taylor's series in extended precision, as SciPy's own error is larger than ours."""
    scaled = a.astype(np.result_type(a, np.longdouble)) / 64
    result = identity = np.eye(a.shape[-1])
    for k in range(16, 0, -1):
        result = identity + scaled @ result / k
    return np.linalg.matrix_power(result, 64).astype(a.dtype)


def lu(a, **options):
    """SciPy gives `P` other dtypes for matrices of one element."""
    first, *rest = scipy.linalg.lu(a, **options)
    return first if "permute_l" in options else first.real.astype("int32" if options else a.real.dtype), *rest


def draw_lu(d):
    return Call(some_matrices(d), **d.pick({}, {"permute_l": True}, {"p_indices": True}))


def planes(kinds):
    def draw(d):
        x = d.array(kinds, d.shape(2, empty=False), special=False)
        return Call(
            x, None if d.large and x.shape[-1] > 1 else (d.integer(1, 9), d.integer(2, 9)), norm=d.pick(None, "ortho")
        )

    return draw


LINALG = [
    Record("einsum", draw_einsum, einsum, ulps=300, normwise=True, view=True),
    factorization("solve_triangular", draw_triangular, scipy.linalg.solve_triangular),
    Record("ops.triangular_solve", draw_triangular_row, triangular_solve, ulps=1000, normwise=True),
    Record(
        "ops.pivoted_lu",
        lambda d: Call(some_matrices(d)),
        scipy.linalg.lu_factor,
        ulps=1000,
        normwise=True,
    ),
    Record("ops.row_order", lambda d: Call(d.rng.integers(0, 5, (*batch(d), d.integer(0, 5))), 5), row_order),
    factorization("lu_factor", lambda d: Call(some_matrices(d)), scipy.linalg.lu_factor),
    factorization("lu", draw_lu, lu),
    factorization("lu_solve", draw_lu_solve, lu_solve),
    factorization("lstsq", draw_lstsq),
    factorization("norm", draw_norm),
    factorization("expm", lambda d: Call(some_matrices(d, square=True)[..., :40, :40] * d.pick(0.01, 1, 9)), expm),
    *(Record(f"fft.{name}", planes("fc"), **FOURIER) for name in ("fft2", "ifft2", "irfft2")),
    Record("fft.rfft2", planes("f"), **FOURIER),
]

RECORDS = [*ELEMENTWISE, *REARRANGEMENT, *PLACEMENT, *REDUCTIONS, *LINALG]
