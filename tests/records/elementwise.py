"""Records of the elementwise ops. Operands have any dtype, so that refusals and promotion are compared too."""

import numpy as np

from .record import EVERY, Call, Record


def operands(count, kinds=EVERY):
    def draw(d):
        shape, dtype = d.shape(), d.dtype(kinds)
        dtypes = [dtype, *(d.pick(dtype, dtype, d.dtype(kinds)) for _ in range(count - 1))]
        scalars = [d.scalar(kinds) if d.pick(0, 0, 1) else None for _ in range(count - 1)]
        # The standard's special cases for complex numbers are not NumPy's; the official suite checks those.
        special = not any(map(np.iscomplexobj, [*scalars, *(each.type() for each in dtypes)]))
        args = [d.array(dtype, shape, special)]
        for own, scalar in zip(dtypes[1:], scalars, strict=True):
            args.append(d.array(own, d.narrower(shape), special) if scalar is None else scalar)
        return Call(*(args[i] for i in d.rng.permutation(count)))

    return draw


def floor_divide(x1, x2):
    """The standard divides first where an operand is infinite, and NumPy does not."""
    result = np.floor_divide(x1, x2)
    if result.dtype.kind != "f":
        return result
    x1, x2 = (np.asarray(x).astype(result.dtype) for x in (x1, x2))
    return np.where(np.isinf(x1) | np.isinf(x2), x1 / x2, result)


def power(x1, x2):
    """NumPy takes a scalar exponent of 0.5 to be a square root, which is wrong at -0 and at minus infinity."""
    result = np.pow(x1, x2)
    if result.dtype.kind != "f":
        return result
    x1, x2 = (np.asarray(x).astype(result.dtype) for x in (x1, x2))
    return np.where((x2 == 0.5) & ((x1 == 0) | np.isinf(x1)), np.abs(x1), result)


def chain_multiply(x1, x2):
    return np.where((x1 == 0) | (x2 == 0), 0, x1 * x2)


def is_unused(d):
    return (d == 0) & np.signbit(np.real(d))


def chain_row(name, is_zero):
    """A record for a product that is zero where `is_zero(d, p)`. `tests/transforms/test_zeros.py` checks which zero."""
    return Record(
        f"ops.{name}", operands(2, "fc"), lambda d, p: np.where(is_zero(d, p), 0, d * p), ulps=3, signed_zeros=False
    )


def draw_factors(d):
    x = d.array("fc", special=False)
    return Call(x, *(d.array(x.dtype, d.narrower(x.shape), special=False) for _ in range(2)))


def step(x1, x2):
    return np.where(x1 == x2, 0.5, np.greater(x1, x2)).astype(np.result_type(x1, x2, 1.0))


def widened(function):
    """Compute in extended precision, so that the reference's own error does not count."""

    def reference(*args):
        dtype = function(*args).dtype
        wide = np.clongdouble if dtype.kind == "c" else np.longdouble
        return function(*(np.asarray(x).astype(dtype).astype(wide) for x in args)).astype(dtype)

    return reference


def draw_where(d):
    x1, x2 = operands(2)(d).args
    if isinstance(x1, int) or isinstance(x2, int):  # NumPy's `where` alone wraps a scalar that is out of range
        x1, x2 = (abs(x) if type(x) is int else x for x in (x1, x2))
    return Call(d.array(d.pick("b", "b", EVERY), d.narrower(np.broadcast(x1, x2).shape)), x1, x2)


def draw_clip(d):
    x = d.array("iuhf")
    bounds = [d.pick(None, d.scalar("iuf"), d.array(x.dtype, d.narrower(x.shape))) for _ in range(2)]
    return Call(x, *(abs(bound) if type(bound) is int else bound for bound in bounds))


def draw_clamp(d):
    x = d.array("biuhf")
    return Call(x, *(d.array(x.dtype, d.narrower(x.shape)) for _ in range(2)))


def truths(count):
    """Often booleans alone, which is all that the standard allows."""
    return lambda d: operands(count, d.pick("b", EVERY, EVERY))(d)


EXACT_UNARY = """bitwise_invert ceil conj floor isfinite isinf isnan negative positive round signbit
    trunc"""
EXACT_BINARY = """add subtract bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift copysign equal
    not_equal greater greater_equal less less_equal remainder"""
ELEMENTARY = "acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 sin sinh sqrt tan tanh"

RECORDS = [
    *(Record(name, operands(1)) for name in EXACT_UNARY.split()),
    *(Record(name, operands(2)) for name in EXACT_BINARY.split()),
    Record("logical_not", truths(1)),
    *(Record(f"logical_{name}", truths(2)) for name in ("and", "or", "xor")),
    *(Record(name, operands(1), widened(getattr(np, name)), ulps=4) for name in ELEMENTARY.split()),
    *(Record(name, operands(1), ulps=2) for name in ("abs", "sign", "square")),
    *(Record(name, operands(2), ulps=3) for name in ("multiply", "divide")),
    *(Record(name, operands(2), widened(getattr(np, name)), ulps=2) for name in ("atan2", "hypot")),
    *(Record(name, operands(2), signed_zeros=False) for name in ("maximum", "minimum", "nextafter")),
    Record("reciprocal", operands(1, "hfc"), ulps=2),
    Record("floor_divide", operands(2), floor_divide),
    Record("pow", operands(2), power, ulps=40),  # a complex power multiplies the error of its logarithm
    Record(
        "logaddexp", operands(2), widened(np.logaddexp), ulps=2, canonical=lambda y: [np.where(abs(y) < 1, y + 2, y)]
    ),
    Record("ops.chain_multiply", operands(2, "fc"), chain_multiply, ulps=3, signed_zeros=False),
    Record(
        "ops.chain_multiply_scaled", draw_factors, lambda a, b, c: chain_multiply(a, b * c), ulps=6, signed_zeros=False
    ),
    *(chain_row(name, lambda d, p: (d == 0) | (p == 0)) for name in ("chain_carry", "chain_mask")),
    chain_row("chain_used", lambda d, p: (d == 0) | is_unused(p)),
    chain_row("chain_steep", lambda d, p: is_unused(d) | (p == 0)),
    chain_row("chain_forward", lambda d, p: is_unused(d)),
    Record("ops.chain_power", draw_factors, lambda d, p, scale: d * (p * scale), ulps=6, signed_zeros=False),
    Record("ops.marked", operands(2, "fc"), lambda d, unused: d + np.zeros_like(d * unused), signed_zeros=False),
    Record("ops.is_unused", operands(1, "hfc"), is_unused),
    Record("ops.step", operands(2, "fc"), step),
    Record("where", draw_where),
    Record("clip", draw_clip, signed_zeros=False),
    Record("ops.clamp", draw_clamp, lambda x, low, high: np.minimum(np.maximum(x, low), high), signed_zeros=False),
]
