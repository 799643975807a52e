"""Calls of every function of `arrayx.numpy`, as text that also runs on NumPy, and the seeded values that they name."""

import contextlib
import functools
import re
import warnings

import numpy as np
from records import Draw

import arrayx.numpy as anp

REAL = ("bool", "int8", "uint8", "int32", "int64", "int64", "float16", "float32", "float64", "float64", "float64")


def _with_gaps(d, values):
    if values.dtype.kind == "f" and not d.smooth:
        values[d.rng.random(values.shape) < 0.2] = np.nan
        values[:, 0], values[0] = 1, 2  # so that every line has a number
    return values


# Each is made from the draw, a real dtype, and two lengths.
VALUES = {
    "a": lambda d, t, r, c: d.array(
        d.pick(t, t, t, np.dtype(complex)), d.pick((), (c,), (r, c), (2, r, c), (0, c)), False
    ),
    "s": lambda d, t, r, c: d.array(t, (), False),
    "v": lambda d, t, r, c: d.array(t, (c,), False),
    "w": lambda d, t, r, c: d.array(d.pick(t, np.dtype(float)), (c,), False),
    "u": lambda d, t, r, c: d.array(t, (r,), False),
    "x": lambda d, t, r, c: d.array(t, (r, c), False),
    "y": lambda d, t, r, c: d.array(d.pick(t, np.dtype(float)), (r, c), False),
    "t": lambda d, t, r, c: d.array(t, (2, r, c), False),
    "e": lambda d, t, r, c: d.array(t, (r, c)),  # with infinities, NaN and extremes
    "g": lambda d, t, r, c: _with_gaps(d, d.array(t, (r, c), False)),
    "z": lambda d, t, r, c: d.array("c", (r, c), False),
    "f": lambda d, t, r, c: d.rng.normal(size=(r, c)),  # with no ties
    "h": lambda d, t, r, c: d.rng.normal(size=40),
    "p": lambda d, t, r, c: d.rng.uniform(0.1, 0.9, c),
    "up": lambda d, t, r, c: np.cumsum(d.rng.uniform(0.2, 1, c)) - 2,
    "q": lambda d, t, r, c: d.array("fc", (c, c), False) / c / 4 + 2 * np.eye(c, dtype="f4"),
    "m": lambda d, t, r, c: d.rng.random((r, c)) < 0.5,
    "i": lambda d, t, r, c: d.rng.integers(0, c, 7),
    "j": lambda d, t, r, c: d.array("iu", (r, c), False),
    "c": lambda d, t, r, c: c,
    "r": lambda d, t, r, c: r,
    "k": lambda d, t, r, c: d.integer(-2, 2),
    "n": lambda d, t, r, c: d.integer(0, 5),
    "ax": lambda d, t, r, c: d.integer(-2, 1),
    "axn": lambda d, t, r, c: d.pick(None, 0, -1),
    "axs": lambda d, t, r, c: d.pick(None, 0, -1, (0, 1)),
    "yes": lambda d, t, r, c: d.flag(),
    "T": lambda d, t, r, c: d.pick("f4", float, complex, "i2"),
}

CREATION = """
array(a); array([v, w]); array([[s, 1], [2.5, s]]); array(x, T, ndmin=3, order="F"); asarray(x, T); asanyarray([1, 2j])
asarray_chkfinite(e); ascontiguousarray(a); asfortranarray(x); require(x, T, "F"); copy(a); astype(x, T)
zeros((n, 2), T); ones(n, T, "F"); full((r, c), v); full(n, 2.5, T); empty((n, 2), T).shape; empty_like(a).shape
zeros_like(a, T); ones_like(a, shape=(2, n)); full_like(x, 2.7); eye(r, c, k, T); identity(n, T)
ndarray((n, 2), T).shape; arange(n); arange(k, 5, 0.75); arange(n, dtype=float); arange(5, k, -2)
linspace(k, 5, n, yes); linspace(p, up, 4, axis=-1); linspace(0, 1, 5, retstep=True); linspace(0, 9, 4, dtype=int)
logspace(0, p, n, base=2); geomspace(p, 9, n + 1, yes); meshgrid(u, v, indexing="ij"); meshgrid(u, v, w, sparse=yes)
tri(r, c, k, T); tril(t, k); triu(x, k); triu(v); diag(x, k); diag(v, k); diagflat(x, k); vander(p, n, yes); vander(i)
frombuffer(bytes(range(16)), "u2", 3, 2); fromiter(range(n), T); fromfunction(lambda i, j: i * j, (r, c))
fromstring("1 2.5 3", sep=" "); from_dlpack(f); indices((r, c), sparse=yes); r_[v, 0, k:3]; r_[0:1:5j]; r_["0,2", v, w]
c_[v, w]; c_[x, u]; mgrid[0:r, 0:1:3j]; ogrid[:r, :c]; f[np.ix_([0, 1], i)]; x[np.s_[1:, ::2]]; x[np.index_exp[1]]
diag_indices(n, 3); diag_indices_from(q); tril_indices(r, k, c); triu_indices(r, k); tril_indices_from(x, k)
triu_indices_from(x, k); mask_indices(r, np.triu, k); unravel_index(i, (3, 4), "F" if yes else "C")
ravel_multi_index((i, i), (3, 2), ("wrap", "clip"))
"""

SHAPES = """
shape(a); ndim(a); size(a); size(x, ax); isfortran(np.asfortranarray(x)); reshape(x, (c, -1), "F" if yes else "C")
ravel(a); ravel(t, "F"); squeeze(t[:1]); expand_dims(x, (0, -1)); transpose(a); permute_dims(t, (1, 2, 0))
matrix_transpose(t); swapaxes(t, 0, ax); moveaxis(t, 0, ax); rollaxis(t, 2, k); atleast_1d(a); atleast_2d(a, s)
atleast_3d(a); broadcast_to(v, (2, c)); broadcast_arrays(x, v); broadcast_shapes((r, 1), c); broadcast(x, v).shape
flip(t, axs); fliplr(x); flipud(v); rot90(t, k, (1, 2)); roll(x, k, axs); repeat(x, n, axn); repeat(u, np.arange(r))
tile(a, (2, n)); resize(a, (n, 3)); pad(x, (1, n)); pad(f, n, "reflect"); pad(x, 2, "edge"); diagonal(t, k, 1, 2)
trim_zeros(np.pad(v, 2), "f" if yes else "fb"); may_share_memory(x[0], x[1:].copy()); shares_memory(x[::2], x[1::2])
shares_memory(x, x.T); unstack(x, axis=ax); concatenate([x, y], axn); concat((v, w), dtype=complex); stack([x, y], ax)
hstack([v, s]); hstack([x, y]); vstack([v, x]); row_stack([v, w]); dstack([x, y]); column_stack([u, x])
block([[x, y], [v, w]]); block([[[s]], [[1]]]); block([v, 2, s]); block(a); split(t, 2); split(v, [1, n])
array_split(x, n + 1, ax); hsplit(x, [1]); vsplit(t, 2); dsplit(t, [1, 2]); append(x, y, axn); append(v, 1.5)
delete(x, k, axn); delete(v, i); delete(x, slice(None, None, 2), ax); delete(u, m[:, 0]); insert(v, k, 7)
insert(x, 1, u, 1); insert(v, i, 1); insert(x, [0, 2], v, 0); lib.stride_tricks.sliding_window_view(x, 2, ax)
lib.stride_tricks.as_strided(h + 0, (3, 4), (16, 8))
"""

SELECTION = """
nonzero(x); flatnonzero(a); argwhere(a); where(m); where(m, x, v); where(m, 1, 0.5); select([m, x > 1], [x, y], 3)
choose(m * 1, [x, v]); choose(i, [1, 2.5], mode="wrap"); take(x, i, -1); take(x, i * 9, mode="clip")
take_along_axis(x, np.argsort(f, ax), ax); compress(m[0], x, 1); extract(m, x); put(x, i, v); put(v, i * 3, s, "wrap")
put_along_axis(x, np.argmax(f, ax, keepdims=True), 5, ax); place(x, m, v); putmask(x, m, u); copyto(f, v, where=m)
copyto(x, y); fill_diagonal(x, v, yes); sort(a.ravel()); sort(g, axn); argsort(g, axn, "stable"); sort_complex(v)
lexsort((w, np.rint(v))); partition(f, 1, ax).take(1, ax); argpartition(h, [3, 9])[[3, 9]]; searchsorted(up, x, "right")
searchsorted(p, s, sorter=np.argsort(p)); digitize(x, up, yes); digitize(x, up[::-1], yes); unique(g, yes, True, True)
unique(j % 2, True, True, True, ax); unique_all(j); unique_counts(j); unique_inverse(j); sort(np.unique_values(j))
isin(j, i, invert=yes); union1d(j, i); intersect1d(j, i, return_indices=yes); setdiff1d(j, i); setxor1d(j, i)
packbits(m, axn, "big" if yes else "little"); unpackbits(j.astype("u1"), axn, None if yes else 5)
"""

STATISTICS = """
sum(x, axs); sum(x, ax, float, None, yes, 2, m); prod(f, axs); mean(x, axs); mean(x, 0, where=m | (f == f.max(0)))
std(x, ax); var(f, axs, ddof=1, keepdims=yes); var(z, ax); max(e, axs); min(x, ax, initial=1, where=m); amax(x)
amin(x, ax); ptp(f, axs); all(x, axs); any(x, ax, keepdims=yes); argmax(e, axn); argmin(x, axn, keepdims=yes)
count_nonzero(x, axs); cumsum(x, axn); cumprod(f, axn); cumulative_sum(x, axis=ax, include_initial=yes)
cumulative_prod(p); nansum(g, axs); nanprod(g, ax); nanmean(g, axs); nanvar(g, axs); nanstd(g, ax); nanmax(g, axs)
nanmin(g, axs); nanargmax(g, axn); nanargmin(g, axn); nancumsum(g, axn); nancumprod(g, ax); median(g, axs)
nanmedian(g, axs, keepdims=yes); quantile(f, p, axs); percentile(f, 30, ax, method="hazen")
nanquantile(g * 1.0, 0.3, axn); nanpercentile(g * 1.0, [25, 60], ax); average(x, axs); average(x, 1, p, yes)
average(x, weights=f**2); cov(x); cov(f, y, False, yes); cov(x, aweights=p); cov(v, w, fweights=np.arange(c) + 1)
cov(z); corrcoef(f, rowvar=yes); corrcoef(p, up); bincount(i, h[:7], n); histogram(h, n + 1); histogram(x, up)
histogram(f, 3, (-1, 1.5), yes, f**2); histogram(j); histogram(h, "auto")
histogram_bin_edges(h, ("fd", "doane", "scott", "stone", "rice", "sturges")[n]); histogram_bin_edges(x, "sqrt")
histogram2d(h[:20], h[20:], (3, up)); histogramdd(h.reshape(-1, 2), 3, density=yes)
"""

NUMBERS = """
real(a); imag(a); angle(z, yes); angle(x); iscomplex(a); isreal(a); iscomplexobj(a); isrealobj(a)
real_if_close(f + 1e-20j); isposinf(e); isneginf(e); fix(x); round(f, k); around(j, -1); clip(x, 1, 2.5)
clip(x, v, None); clip(f, min=up); sinc(x); i0(x); nan_to_num(e); nan_to_num(e, False, 1, 2, -2); isclose(x, y, 0.5)
allclose(x, x + 1e-9); array_equal(e, e, yes); array_equiv(v, [v, v]); emath.sqrt(f); emath.log(f); emath.log2(p)
emath.log10(f); emath.logn(3, f); emath.power(f, 0.5); emath.arccos(f); emath.arcsin(f); emath.arctanh(p)
diff(x, n % 3, ax); diff(v, prepend=s); ediff1d(f, 1, [2, 3]); gradient(f); gradient(f, up, axis=1, edge_order=2)
gradient(j, 0.5, 2); trapezoid(x, up); trapezoid(f, dx=0.5, axis=ax); unwrap(f * 4, axis=ax); unwrap(i, period=4)
interp(x, up, w); interp(f, up, p, -1, 2); interp(h, up, z[0], period=7); convolve(u, w); convolve(h, v, "same")
convolve(v, h, "valid"); correlate(z[0], z[:, 0], "full"); correlate(u, v, "same"); bartlett(n); blackman(n); hamming(n)
hanning(n); kaiser(n, 3.5); binary_repr(k, 4); base_repr(99 * k, 16, n)
piecewise(f, [f < -1, f > 0], [np.sin, 2, lambda t: t * t]); apply_along_axis(np.diff, ax, f)
apply_over_axes(np.sum, t, [0, 2]); vectorize(lambda one, two: one if one > two else two * 2)(f, p)
vectorize(np.dot, signature="(n),(n)->()")(f, p); frompyfunc(lambda one: one * 2, 1, 1)(f).astype(float)
"""

PRODUCTS = """
dot(a, v); dot(x, y.T); dot(t, t.mT); dot(x, 2); vdot(z, x); inner(x, v); outer(u, x); tensordot(t, y)
tensordot(x, y, (0, 0)); kron(x, v); cross(x[:, :3], w[:3]); cross(f[:3], f[:3] ** 2, axis=0); trace(t, k, 1, 2)
einsum("ij,kj->ik", x, y); einsum("ii", q); matmul(t, w); matvec(t, w); vecmat(z[:, 0], y); vecdot(z, y, axis=ax)
poly(p); poly(q); sort(np.roots(np.poly(up))); polyval(p, x); polyadd(u, w); polysub(p, u); polymul(p, h[:3])
polydiv(h[:7], p + 1); polyder(w, n % 3); polymul(np.pad(p, (n, 0)), [0, 0]); polyint(w, 2, [1, 2])
polyfit(h, np.sin(h), 3); polyfit(up, f.T, 1, w=p, cov=True); polyfit(h, h**3, 2, full=True)
(np.poly1d(p) ** 2 - np.poly1d(up).deriv() * 2).integ()(f); linalg.inv(q); linalg.det(q); linalg.slogdet(q)
linalg.solve(q, p); linalg.cholesky(q @ q.T.conj(), upper=yes); linalg.matrix_power(q, k); linalg.eigvalsh(q, "U")
linalg.eigh(q)[0]; abs(np.linalg.eigh(q + np.diag(np.arange(c)), "U")[1]); sort(abs(np.linalg.eigvals(q)))
linalg.eig(np.diag(up))[0]; abs(np.linalg.qr(f, "r")); abs(np.linalg.qr(f).Q); linalg.svd(f, compute_uv=False)
abs(np.linalg.svd(f, False).Vh); linalg.svdvals(z); linalg.pinv(f); linalg.lstsq(f.T, p)
linalg.matrix_rank(np.outer(p, up)); linalg.matrix_rank(f, 0.9); linalg.norm(a)
linalg.norm(f, (1, 2, "fro", "nuc", np.inf, -1)[n]); linalg.norm(z, n, ax, yes); linalg.vector_norm(f, axis=axs)
linalg.matrix_norm(f, ord=1); linalg.cond(q, (None, 1, "fro", -2, 2, np.inf)[n]); linalg.multi_dot([u, f, f.T, y, w])
linalg.tensorinv(np.kron(q, q).reshape(c, c, -1)); linalg.tensorsolve(np.kron(q, q).reshape(c, c, -1), q)
linalg.matmul(x, w); linalg.outer(u, v); linalg.cross(f[0, :3], p[:3]); linalg.diagonal(t, offset=k); linalg.trace(t)
linalg.vecdot(x, y); linalg.tensordot(x, y); linalg.matrix_transpose(x); fft.fft(f, n + 1, ax, "ortho"); fft.ifft(z)
fft.rfft(f, None, ax); fft.irfft(z, n + 2); fft.hfft(z); fft.ihfft(f); fft.fft2(z); fft.ifft2(z, (3, 4)); fft.rfft2(f)
fft.irfft2(z); fft.fftn(z); fft.ifftn(z, None, (1, 0)); fft.rfftn(f); fft.irfftn(z); fft.fftfreq(n + 1, 0.1)
fft.rfftfreq(c); fft.fftshift(x, axs); fft.ifftshift(x)
"""

UFUNC_METHODS = """
add(x, y, f); multiply(x, 2, out=f, where=m); add(x, v, dtype=complex); sqrt(p, out=p)
subtract(f, 0.5, j, casting="unsafe"); divmod(f, 0.7, out=(f, None)); greater(x, v, out=m); add(f[:-1], f[1:], f[1:])
exp(p, f); less(j, 999, m); power(2, x, f); add(j, j, f); add.outer(u, x); subtract.outer(p, i)
add.reduce(t, axs); multiply.reduce(f, ax, initial=2); maximum.reduce(x, axs, keepdims=yes); fmin.reduce(g, axs)
logical_or.reduce(x, axs); logical_xor.reduce(m, ax); bitwise_and.reduce(j, axs); gcd.reduce(j, ax)
hypot.reduce(f, ax, where=m); logaddexp.reduce(f, axs); subtract.reduce(f, ax); divide.reduce(f, ax)
power.reduce(np.stack([p, p[::-1], p]))
add.accumulate(x, ax); maximum.accumulate(g, ax); fmax.accumulate(g, ax); bitwise_xor.accumulate(j, ax)
logaddexp.accumulate(h); subtract.accumulate(f, ax); divide.accumulate(p); logical_and.accumulate(x, ax)
add.reduceat(x, i, 1); maximum.reduceat(h, np.sort(i) * 3); multiply.reduceat(f, [0, 2, 1], ax)
bitwise_or.reduceat(j, i, 1); subtract.reduceat(h, [0, 5, 9]); add.at(p, i, h[:7]); add.at(f, (i % r, i), 1)
subtract.at(p, i, 2); maximum.at(p, i, h[:7]); multiply.at(f, (slice(None), i), h[:7]); minimum.at(j, (0, i), 1)
negative.at(p, i); divide.at(p, i, 2); logaddexp.at(f, i % r, p); add.at(f, m, 1)
"""

METHODS = """
a.T; t.mT; x.argsort(axn, "stable"); h.argpartition(4)[4]; (m * 1).choose([x, y]); x.clip(1, 3); x.compress(m[0], 1)
z.conjugate(); t.diagonal(k); x.dot(w); x.fill(3); x.flat[1::2]; x.flat.__setitem__(slice(3), 1); list(x.flat)
x.nonzero(); x.put(i, v); h.partition(5) or h.__setitem__(np.arange(40) != 5, 0); x.repeat(2, axn); f.round(1)
up.searchsorted(f); g.sort(ax); t.swapaxes(0, ax); x.take(i, 1); x.trace(k); (f + 0).strides; (a.nbytes, a.itemsize)
x.copy("F").flags.f_contiguous; j.byteswap(); x.tobytes("F"); x.item(1, 2); x.tolist()
(o := x.copy(), setattr(o, "shape", (c, r)))[0]; (o := x.copy()).resize(n, 2) or o
[(index, value) for index, value in np.ndenumerate(x)]; list(np.ndindex(r, 2))
[1 * each for each in np.nditer(x, order="C")]
"""

_OPERANDS = {"gcd": "j, j[0]", "lcm": "j, j[0]", "ldexp": "e, j.astype(int)", "reciprocal": "f"}
_OPERANDS |= dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"), "j, j[0]")
_OPERANDS |= dict.fromkeys(("bitwise_count", "invert"), "j")
UFUNCS = [
    f"{name}({_OPERANDS.get(name, 'x, w' if each.nin == 2 else 'x')})"
    for name in anp.__all__
    if isinstance(each := getattr(anp, name), anp.ufunc) and not each.signature and name == each.__name__
]
UFUNCS += [f"{name}(e)" for name in ("frexp", "modf", "spacing", "rint", "fabs", "exp2")]
UFUNCS += [f"{name}(e, e[0])" for name in ("fmax", "fmin", "heaviside", "logaddexp2")]


def _calls(text):
    """A call that starts with a function of the namespace leaves out `np.`."""
    for call in filter(None, map(str.strip, re.split("[;\n]", text))):
        first = re.match(r"\w*", call)[0]
        yield f"np.{call}" if first in anp.__all__ and first not in VALUES else call


CALLS = list(
    _calls("\n".join([CREATION, SHAPES, SELECTION, STATISTICS, NUMBERS, PRODUCTS, UFUNC_METHODS, METHODS, *UFUNCS]))
)


@functools.cache
def compiled(call):
    """Return the call as a function of the namespace and of its values, and their names."""
    names = [name for name in VALUES if name in re.findall(r"(?<![\w.\"])\w+(?![\w\"=])|\w+(?= ==)", call)]
    return eval(f"lambda np, {', '.join(names)}: {call}"), names


def drawn(call, seed, smooth=False):
    d = Draw(call, seed, smooth=smooth)
    facts = np.dtype("float64" if smooth else d.pick(*REAL)), d.integer(3, 5), d.integer(3, 6)
    return {name: VALUES[name](d, *facts) for name in compiled(call)[1]}


@contextlib.contextmanager
def quietly():
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def outcome(call, namespace, values):
    """Return the result, and the arrays as the call leaves them."""
    return compiled(call)[0](namespace, **values), [x for x in values.values() if hasattr(x, "shape")]
