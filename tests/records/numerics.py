"""Records of the rows behind `arrayx.numpy` and `arrayx.random`."""

import numpy as np

from .elementwise import operands, widened
from .record import Call, Record


def draw_scaling(d):
    x = d.array("f")
    return Call(
        x, np.asarray(d.rng.integers(-9, 9, d.narrower(x.shape)) * d.pick(1, 1, 1 if d.smooth else 200), x.dtype)
    )


def binary_exponent(x):
    return np.where(np.isfinite(x), np.frexp(x)[1], 0).astype(x.dtype)


def variates(name, is_possible, *ranges):
    """Any possible value will do here. `tests/ported/test_distributions.py` checks how often each comes."""

    def draw(d):
        shape, dtype = d.shape(), d.dtype("f")
        given = [d.rng.uniform(*each, d.narrower(shape)).round() for each in ranges]
        return Call(*(np.asarray(x, dtype) for x in (*given, d.rng.uniform(0, 0.99, shape))))

    return Record(
        f"ops.{name}_variate", draw, lambda *args: np.ones_like(args[-1]), canonical=lambda y: [is_possible(y)]
    )


def is_count(y):
    return (y >= 0) & (y == np.floor(y)) & np.isfinite(y)


def draw_urn(d):
    """All its items are good, so there is one answer."""
    shape = d.shape()
    return Call(*(np.asarray(d.rng.integers(1, 99, shape, np.uint64) << np.uint64(by)) for by in (32, 0, 9)))


def draw_ranks(d):
    x = d.array(shape=d.shape(1, empty=False))
    return Call(x, first := d.integer(0, x.shape[-1] - 1), d.integer(first, x.shape[-1] - 1))


def draw_bits(dtype, each):
    def draw(d):
        *lead, length = d.shape(1)
        return Call(d.array(np.dtype(dtype), (*lead, length * each)), d.flag())

    return draw


def draw_vectors(d):
    x = d.array("c", (d.pick(0, 1, 3, 9, 70) * (999 if d.large else 1),))
    return Call(x, d.pick(x, d.array(x.dtype, x.shape)))


def draw_broken_line(d):
    knots = np.cumsum(d.rng.uniform(0.1, 1, d.pick(1, 2, 5, 40))) - 2
    return Call(d.array(knots.dtype, special=False), d.laid_out(knots), d.array(knots.dtype, knots.shape, False))


def draw_signal(d):
    x = d.array("bifc", (d.pick(1, 5, 40, 300) * (500 if d.large else 1),), special=False)
    return Call(x, d.array(x.dtype, (d.integer(1, min(x.size, 40)),), special=False))


def correlate(x, weights):
    wide = np.result_type(x, np.float64) if x.dtype.kind in "fc" else x.dtype
    return np.correlate(x.astype(wide), weights.conj().astype(wide)).astype(x.dtype)


RECORDS = [
    *(Record(f"ops.{name}", operands(2), getattr(np, name), signed_zeros=False) for name in ("fmax", "fmin")),
    Record("ops.exp2", operands(1), widened(np.exp2), ulps=8),
    Record("ops.scale_by_power", draw_scaling, lambda x, exponent: np.ldexp(x, exponent.astype(int))),
    Record("ops.binary_exponent", operands(1, "hf"), binary_exponent),
    Record("ops.gcd", operands(2, "iu"), np.gcd),
    Record("ops.count_bits", operands(1, "iu"), lambda x: np.bitwise_count(x).astype(x.dtype)),
    Record("ops.swap_bytes", operands(1, "u"), lambda x: x.byteswap()),
    Record("ops.pack_bits", draw_bits("bool", 8), lambda x, big: np.packbits(x, -1, "big" if big else "little")),
    Record(
        "ops.unpack_bits", draw_bits("uint8", 1), lambda x, big: np.unpackbits(x, -1, None, "big" if big else "little")
    ),
    Record(
        "ops.conjugate_dot",
        draw_vectors,
        lambda a, b: np.vdot(a.astype(complex), b).astype(a.dtype),
        ulps=200,
        normwise=True,
    ),
    variates("gamma", lambda y: (y > 0) & np.isfinite(y), (1, 9), (-2, 2)),
    variates("poisson", is_count, (0, 40)),
    variates("binomial", lambda y: is_count(y) & (y <= 90), (0, 90), (0, 1)),
    variates("zipf", lambda y: is_count(y - 1), (2, 5)),
    variates("vonmises", lambda y: abs(y) < 3.1416, (0, 9)),
    Record("ops.hypergeometric_variate", draw_urn, lambda urn, n, bits: np.minimum(urn >> np.uint64(32), n)),
    # Here it need only be a permutation. `tests/ported/test_kernels_behind.py` checks that it partitions.
    Record("ops.argpartition", draw_ranks, lambda x, *ranks: np.argsort(x), canonical=lambda y: [np.sort(y)]),
    Record(
        "ops.partition", draw_ranks, lambda x, *ranks: np.sort(x), signed_zeros=False, canonical=lambda y: [np.sort(y)]
    ),
    Record("ops.interpolate", draw_broken_line, np.interp, ulps=50, normwise=True),
    Record("ops.correlate", draw_signal, correlate, ulps=50, normwise=True),
]
