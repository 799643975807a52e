"""Records of products, factorizations, norms and Fourier transforms."""

import numpy as np

import arrayx as xp

from .record import EVERY, Call, Record
from .structural import accurately


def side(d, least=0):
    return d.pick(40, 97, 150) if d.large else d.pick(least, 1, 2, 3, 3, 4, 5, 8, 17)


def batch(d):
    return d.pick((), (), (3,)) if d.large else d.pick((), (), (1,), (3,), (2, 1, 3), (0,), (2 if d.smooth else 200,))


def matrices(d, square=False, least=0):
    """Well-conditioned matrices with distinct singular values."""
    m = side(d, least)
    n, dtype, lead = m if square else side(d, least), d.dtype("fc"), batch(d)

    def orthonormal(rows):
        parts = d.rng.standard_normal((2, *lead, rows, min(m, n)))
        return np.linalg.qr(parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).Q

    return d.laid_out(((orthonormal(m) * np.geomspace(0.6, 1 / 0.6, min(m, n))) @ orthonormal(n).mT).astype(dtype))


def positive_definite(d):
    x = matrices(d, square=True)
    return d.laid_out((x @ x.conj().mT + (x @ x.conj().mT).conj().mT) / 2)


def factors(d, first, second, kinds=EVERY):
    dtype = d.dtype(kinds)
    return d.array(dtype, first, special=False), d.array(d.pick(dtype, dtype, kinds), second, special=False)


def draw_matmul(d):
    sides = (1, 3, 70, 140, 333) if d.large else (0, 1, 1, 2, 3, 4, 7, 8, 13, 16, 33)
    m, n, k = (d.pick(*sides) for _ in range(3))
    if d.large and m * n < 5000:
        k = d.pick(k, 9001)
    lead = batch(d)
    first, second = (*d.narrower(lead), m, k), (*d.narrower(lead), k, n)
    x1, x2 = factors(d, d.pick(first, first, (k,)), d.pick(second, second, (k,)), d.pick(EVERY, "f"))
    return Call(x1, x1.mT) if x1.ndim > 1 and d.pick(0, 0, 1) else Call(x1, x2)


def product(function):
    """Multiply floats in double precision, and round once."""

    def reference(x1, x2, **options):
        dtype = np.result_type(x1, x2)
        wide = np.result_type(dtype, np.float64) if dtype.kind in "fc" else dtype
        return np.asarray(function(x1.astype(dtype).astype(wide), x2.astype(dtype).astype(wide), **options), dtype)

    return reference


def draw_tensordot(d):
    x1, x2 = factors(d, (side(d), 3, 2), (3, 2, side(d)))
    return Call(x1, x2, axes=d.pick(2, ((1,), (0,)), ((-1, 1), (1, 0)), *[0] * (not d.large)))


def draw_along_axis(d, length=None, kinds=EVERY):
    shape = list(d.shape(1))
    axis = d.integer(-len(shape), -1)
    shape[axis] = length or shape[axis]
    other = [d.pick(each, 1) for each in shape]
    other[axis] = shape[axis]
    return Call(*factors(d, tuple(shape), tuple(other), kinds), axis=axis)


def draw_solve(d):
    a = matrices(d, square=True)
    shape = d.pick(a.shape[-1:], (*d.narrower(a.shape[:-2]), a.shape[-1], side(d)))
    return Call(a, d.array(d.pick(a.dtype, "fc"), shape, special=False))


def draw_rank(d):
    x = matrices(d, least=1)
    if not d.smooth:
        x[..., d.integer(0, x.shape[-2]) :, :] = 0
    return Call(x, rtol=d.pick(1e-4, np.full(x.shape[:-2], 1e-4, x.real.dtype)))


def qr_invariants(q, r):
    return q @ r, q.conj().mT @ q, np.tril(r, -1)


def svd_invariants(u, s, vh):
    k = s.shape[-1]
    return s, (u[..., :k] * s[..., None, :]) @ vh[..., :k, :], u.conj().mT @ u, vh @ vh.conj().mT


def eigh_invariants(w, v):
    return w, (v * w[..., None, :]) @ v.conj().mT, v.conj().mT @ v


def spectrum(w):
    return np.sort(w.real), np.sort(w.imag)


def eig_invariants(w, v):
    return *spectrum(w), (v * w[..., None, :]) @ np.linalg.inv(v), np.linalg.vector_norm(v, axis=-2)


def projectors(vectors, count):
    """Return what does not depend on the first columns' phases, nor on the basis that the others form."""
    first, others = vectors[..., :count], vectors[..., count:]
    return first * xp.conj(xp.sum(first, axis=-2, keepdims=True)), others @ xp.conj(others).mT


def qr_phases(q, r):
    count = min(r.shape[-2:])
    return q[..., :count], r, projectors(q, count)[1]


def svd_phases(u, s, vh):
    k = s.shape[-1]
    return s, *projectors(u, k), *projectors(vh.mT, k), u[..., :k] @ vh[..., :k, :]


def eig_signs(w, v):
    """LAPACK makes each vector's largest element real, but its sign may flip between nearby matrices."""
    return w, v * xp.sign(xp.real(xp.sum(v, axis=-2, keepdims=True)))


def as_complex(function):
    return lambda x: function(x.astype(np.result_type(x, np.complex64)))


def draw_vector_norm(d):
    x = d.array("ifc", d.shape(empty=False), special=False)
    return Call(x, axis=d.axes(x.ndim), keepdims=d.flag(), ord=d.pick(2, 1, 0, np.inf, -np.inf, 3, -1, 1.5))


def draw_matrix_norm(d):
    return Call(matrices(d, least=1), keepdims=d.flag(), ord=d.pick("fro", "nuc", 1, 2, np.inf, -1, -2, -np.inf))


def factorization(name, draw, reference=None, ulps=1000, **options):
    return Record(f"linalg.{name}", draw, reference, ulps=ulps, normwise=True, **options)


def square(d):
    return Call(matrices(d, square=True))


PRODUCTS = {"ulps": 100, "normwise": True}

LINALG = [
    Record("matmul", draw_matmul, product(np.matmul), **PRODUCTS),
    Record("tensordot", draw_tensordot, product(np.tensordot), **PRODUCTS),
    Record("vecdot", draw_along_axis, product(np.vecdot), ulps=1000, normwise=True),
    Record("linalg.cross", lambda d: draw_along_axis(d, 3, "iufc"), ulps=20, normwise=True),
    Record("linalg.outer", lambda d: Call(*factors(d, (side(d),), (side(d),))), ulps=2),
    Record("linalg.trace", lambda d: Call(matrices(d), offset=d.integer(-3, 3)), ulps=20, normwise=True),
    Record("linalg.vector_norm", draw_vector_norm, accurately(np.linalg.vector_norm), ulps=30),
    factorization("matrix_norm", draw_matrix_norm),
    factorization("cholesky", lambda d: Call(positive_definite(d), upper=d.flag())),
    factorization("solve", draw_solve),
    *(factorization(name, square) for name in ("inv", "det", "slogdet")),
    factorization("matrix_power", lambda d: Call(matrices(d, square=True), d.integer(-3, 6))),
    factorization("matrix_rank", draw_rank),
    factorization("pinv", draw_rank),
    factorization(
        "qr", lambda d: Call(matrices(d), mode=d.pick("reduced", "complete")), canonical=qr_invariants, phases=qr_phases
    ),
    factorization(
        "svd", lambda d: Call(matrices(d), full_matrices=d.flag()), canonical=svd_invariants, phases=svd_phases
    ),
    factorization("svdvals", lambda d: Call(matrices(d))),
    factorization(
        "eigh",
        lambda d: Call(positive_definite(d)),
        canonical=eigh_invariants,
        phases=lambda w, v: (w, *projectors(v, w.shape[-1])),
    ),
    factorization("eigvalsh", lambda d: Call(positive_definite(d))),
    factorization("eig", square, as_complex(np.linalg.eig), ulps=5000, canonical=eig_invariants, phases=eig_signs),
    factorization("eigvals", square, as_complex(np.linalg.eigvals), canonical=spectrum),
]

NORMS = ("backward", "ortho", "forward")


def length(d):
    return d.pick(d.integer(1, 40), d.integer(1, 40), 64, 97, 101, 128, 210, 509, 1024)


def signal(d, kinds):
    return d.array(kinds, d.shape(1, empty=False), special=False)


def along_one_axis(kinds):
    def draw(d):
        x = signal(d, kinds)
        return Call(x, n=None if d.large else d.pick(None, length(d)), axis=d.axis(x.ndim), norm=d.pick(*NORMS))

    return draw


def along_axes(kinds):
    def draw(d):
        x = signal(d, kinds)
        axes = tuple(int(i) - x.ndim * d.flag() for i in d.rng.permutation(x.ndim)[: d.integer(1, x.ndim)])
        s = None if d.large else d.pick(None, tuple(d.integer(2, 12) for _ in axes))
        return Call(x, s=s, axes=axes if s else d.pick(None, axes), norm=d.pick(*NORMS))

    return draw


def fourier_row(name, kinds, forward, backward):
    def draw(d):
        x = signal(d, kinds)
        axis = d.axis(x.ndim)
        return Call(x, x.shape[axis] if d.large else length(d), axis, d.flag(), d.pick(1.0, 0.25))

    def reference(x, n, axis, inverse, scale):
        return scale * (backward(x, n, axis, "forward") if inverse else forward(x, n, axis))

    return Record(f"ops.fft_{name}", draw, reference, **FOURIER)


def draw_shift(d):
    x = d.array(min_dims=1)
    return Call(x, axes=d.pick(None, d.axis(x.ndim), (0, -1)[: x.ndim]))


FOURIER = {"ulps": 30, "normwise": True}

FFT = [
    *(Record(f"fft.{name}", along_one_axis("ifc"), **FOURIER) for name in ("fft", "ifft", "irfft", "hfft")),
    *(Record(f"fft.{name}", along_one_axis("if"), **FOURIER) for name in ("rfft", "ihfft")),
    *(Record(f"fft.{name}", along_axes("fc"), **FOURIER) for name in ("fftn", "ifftn", "irfftn")),
    Record("fft.rfftn", along_axes("f"), **FOURIER),
    *(Record(f"fft.{name}", lambda d: Call(length(d), d=d.pick(1.0, 0.3)), ulps=1) for name in ("fftfreq", "rfftfreq")),
    *(Record(f"fft.{name}", draw_shift) for name in ("fftshift", "ifftshift")),
    fourier_row("c2c", "c", np.fft.fft, np.fft.ifft),
    fourier_row("r2c", "f", np.fft.rfft, np.fft.ihfft),
    fourier_row("c2r", "c", np.fft.hfft, np.fft.irfft),
]

RECORDS = [*LINALG, *FFT]
