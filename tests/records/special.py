"""Records of the special functions, with SciPy as the reference. `test_special.py` has the tails and the edges."""

import numpy as np
import scipy.special as sc

from .record import Call, Record

REAL = "biuhf"
ULPS = 64  # SciPy's own error, on the moderate arguments that are drawn here


def argument(d, dtype, shape, low, high):
    """Whole numbers and fractions, on both sides of the domain's edges. A smooth draw is from `low` to `high`."""
    if d.smooth and dtype.kind == "f":
        return d.laid_out(np.asarray(d.rng.uniform(low, high, shape)))
    return d.array(dtype, shape, special=False)


def arguments(*ranges, fixed=0, kinds=REAL):
    """The first `fixed` arguments have no derivative, so a smooth draw makes them Python numbers."""

    def draw(d):
        shape, dtype = d.shape(), d.dtype(kinds)
        args = []
        for place, (low, high) in enumerate(ranges, 1):
            is_last = place == len(ranges)
            if (d.smooth and place <= fixed) or (not is_last and d.pick(0, 0, 1)):
                args.append(d.pick(high, float(d.rng.uniform(low, high)) // 0.125 / 8))
            else:
                own = d.pick(dtype, dtype, d.dtype(kinds))
                args.append(argument(d, own, shape if is_last else d.narrower(shape), low, high))
        return Call(*args)

    return draw


def in_double(function, dtype_of=None):
    """Keep the function's dtype, but not the error of its single-precision loops."""

    def reference(*args, **kwargs):
        dtype = (dtype_of or function)(*args, **kwargs).dtype
        wide = (x.astype(np.result_type(x, np.float64)) if isinstance(x, np.ndarray) else x for x in args)
        return np.asarray(function(*wide, **kwargs)).astype(dtype)

    return reference


def away_from_zero(*results):
    """Near a zero of the function, SciPy's error is small only in absolute terms."""
    return [np.where(abs(y) < 1, y + 2, y) for y in results]


def psi(x):
    """SciPy multiplies a negative argument by pi before reducing it, which loses digits beside the poles."""
    fraction = x - np.round(x)
    return np.where((x < 0) & (fraction != 0), sc.psi(1 - x) - np.pi / np.tan(np.pi * fraction), sc.psi(x))


def gammaincc(a, x):
    """SciPy is hundreds of ULP off near (0.5, 1), so the power series serves there."""
    a, x = (np.asarray(each, np.float64) for each in np.broadcast_arrays(a, x))
    result, is_near = np.array(sc.gammaincc(a, x)), (a > 0.3) & (a < 1.5) & (x > 0.5) & (x < 1.5)
    a, x = a[is_near], x[is_near].astype(np.longdouble)
    series = np.cumprod(x[:, None] / (a[:, None] + np.arange(1, 40)), axis=1).sum(axis=1) + 1
    result[is_near] = 1 - x**a * np.exp(-x) * series / sc.gamma(a + 1)
    return result


def special(name, draw, reference=None, ulps=ULPS, **options):
    reference = reference or in_double(getattr(sc, name))
    return Record(f"special.{name}", draw, reference, ulps=ulps, signed_zeros=False, **options)


def row(name, draw, function, **options):
    reference = in_double(function, lambda *args: np.empty(0, np.result_type(*args)))
    return Record(f"ops.{name}", draw, reference, ulps=ULPS, signed_zeros=False, **options)


def inside(*ranges, orders=None):
    """Float arrays within the ranges, after a Python number from `orders`."""

    def draw(d):
        shape, dtype = d.shape(), d.dtype("f")
        arrays = [d.laid_out(np.asarray(d.rng.uniform(low, high, shape), dtype)) for low, high in ranges]
        return Call(*(d.pick(*each) for each in orders or ()), *arrays)

    return draw


def draw_polygamma(d):
    x = argument(d, d.dtype(REAL), d.shape(), 1, 3)
    orders = d.laid_out(np.asarray(d.rng.integers(0, 4, d.narrower(x.shape))))
    # At negative x, SciPy's odd powers cancel.
    return Call(d.pick(0, 1, 2, 3, orders), np.asarray(abs(x)) if x.dtype.kind == "f" else x)


def draw_zeta(d):
    if d.flag():
        return arguments((1.5, 4))(d)
    x, q = arguments((1.5, 4), (0.8, 3))(d).args
    return Call(x, np.asarray(abs(q)))


def draw_multigammaln(d):
    return Call(inside((d.pick(2.5, 2.5, 2.5, 1), 6))(d).args[0], d.integer(1, 4))


def draw_softmax(d):
    x = d.array("f", d.shape(1, empty=False), special=False)
    return Call(x, axis=d.axes(x.ndim))


def draw_logsumexp(d):
    x = d.array("if", d.shape(1, empty=False), special=False)
    weights = np.asarray(d.rng.uniform(0.1, 2, d.narrower(x.shape)), x.dtype if x.dtype.kind == "f" else float)
    signed = d.flag()
    b = d.pick(None, None, 0.5, np.asarray(-weights) if signed else weights)
    return Call(x, axis=d.axes(x.ndim) or None, b=b, keepdims=d.flag(), return_sign=signed)


def summed_in_double(function):
    """NumPy's float32 sums along a strided axis are not pairwise."""

    def reference(x, **kwargs):
        narrow, wide = function(x, **kwargs), function(x.astype(np.longdouble), **kwargs)
        if isinstance(narrow, tuple):
            return tuple(np.asarray(y).astype(narrow[0].dtype) for y in wide)
        return np.asarray(wide).astype(narrow.dtype)

    return reference


def zeta_derivative(order, x, q=1.0):
    """The defining series, which converges quickly for large `x`."""
    bases = np.add.outer(q, np.arange(12.0))
    return np.sum((-np.log(bases)) ** order * bases ** -x[..., None], axis=-1)


def beta_density(a, b, x):
    return x ** (a - 1) * (1 - x) ** (b - 1) / sc.beta(a, b)


ANYWHERE, POSITIVE, UNIT = (-2.5, 2.5), (0.5, 3), (0.1, 0.9)
SHAPES = (0.5, 1, 2, 3.5)

RECORDS = [
    *(special(name, arguments(ANYWHERE)) for name in ("erf", "erfc", "expit", "log_expit", "ndtr", "log_ndtr")),
    *(special(name, arguments(ANYWHERE)) for name in ("i0", "i0e", "i1", "i1e")),
    *(special(name, arguments(UNIT)) for name in ("erfinv", "logit", "ndtri")),
    *(special(name, arguments(POSITIVE)) for name in ("gamma", "entr")),
    *(
        special(name, arguments(POSITIVE), in_double(psi, sc.psi), canonical=away_from_zero)
        for name in ("psi", "digamma")
    ),
    special("gammaln", arguments(POSITIVE), canonical=away_from_zero),
    *(special(name, arguments(POSITIVE, POSITIVE)) for name in ("xlogy", "rel_entr")),
    special("gammainc", arguments(POSITIVE, POSITIVE, fixed=1)),
    special("gammaincc", arguments(POSITIVE, POSITIVE, fixed=1), in_double(gammaincc, sc.gammaincc), ulps=256),
    special("betainc", arguments(POSITIVE, POSITIVE, UNIT, fixed=2)),
    special("polygamma", draw_polygamma, canonical=away_from_zero),
    special("zeta", draw_zeta, canonical=away_from_zero),
    special("multigammaln", draw_multigammaln, canonical=away_from_zero),
    special("softmax", draw_softmax, summed_in_double(sc.softmax)),
    special("log_softmax", draw_softmax, summed_in_double(sc.log_softmax), canonical=away_from_zero),
    special("logsumexp", draw_logsumexp, summed_in_double(sc.logsumexp), canonical=away_from_zero),
    row("inverse_mills", inside(ANYWHERE), lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi) / sc.ndtr(x)),
    row("riemann_zeta", inside((24, 26), orders=[range(4)]), zeta_derivative),
    row("hurwitz_zeta", inside((24, 26), (1.1, 1.2), orders=[range(4)]), zeta_derivative),
    row("bessel_i", inside(ANYWHERE, orders=[range(-2, 5)]), sc.iv),
    row("bessel_ie", inside(ANYWHERE, orders=[range(-2, 5)]), lambda n, x: sc.iv(n, x) * np.exp(-abs(x))),
    row("gamma_density", inside(POSITIVE, orders=[SHAPES]), lambda a, x: x ** (a - 1) * np.exp(-x) / sc.gamma(a)),
    row("beta_density", inside(UNIT, orders=[SHAPES, SHAPES]), beta_density),
]
