"""Every elementwise row and every cast has eager's bits in machine code, in vectors and in their tails."""

from itertools import product

import numpy as np
import pytest

import arrayx as xp
from arrayx._compiler.machine.builder import current_emitter
from arrayx._compiler.placement import Placement
from arrayx._dtypes import ALL
from arrayx._table import ROWS

pytestmark = pytest.mark.skipif(current_emitter() is None, reason="programs are interpreted here")

REALS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-44, 1e-310, -7e37, 1e300, 2.0**31, -(2.0**31) - 1, 2.0**53 + 2, 300.7]
REALS += [np.inf, -np.inf, np.nan, 2.0**63, -(2.0**63), -(2.0**40) - 0.5]
INTEGERS = [0, 1, -1, 2, 3, 7, -8, 31, 32, 63, 64, 127, 128, 255, 2**15, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**63]
INTEGERS += [2**53 + 1, -(2**24) - 1, 0x9E3779B97F4A7C15]
NUMBERS = {"b": [True, False], "f": [0.0, -0.0, 3, 0.5, -0.5, 0.1, np.inf], "c": [2, 0.5 - 1j]}
NUMBERS["i"] = NUMBERS["u"] = [0, 1, 3, 7, 8, 70, 127]
MAPS = [name for name, row in ROWS.items() if row.formula and not name.endswith("_variate")]


@pytest.fixture(autouse=True)
def _single_ops_are_generated(monkeypatch):
    monkeypatch.setattr(Placement, "_is_plain", staticmethod(lambda step: False))


def edge_values(dtype):
    if dtype.kind in "iub":
        return xp.astype(xp.asarray([n % 2**64 for n in INTEGERS], dtype=xp.uint64), dtype)
    pairs = [complex(x, y) for x, y in zip(REALS, REALS[3:] + REALS[:3], strict=True)] + [0j, 1 + 0j]
    return xp.astype(xp.asarray(pairs if dtype.kind == "c" else REALS), dtype)


def operands_for(name, dtype):
    """Every pair of edge values, in a length that leaves a tail."""
    x = edge_values(dtype)
    first, second = xp.repeat(x, len(x)), xp.tile(x, (len(x),))
    operands = [first, second, xp.roll(second, 5)][: len(ROWS[name].params)]
    return [xp.roll(first != second, 1), first, second] if name == "where" else operands


def assert_same_bits(got, want, context):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), context
    if got.dtype.kind == "c":
        got, want = xp.view_as_real(got), xp.view_as_real(want)
    same = got == want
    if got.dtype.kind == "f":
        same = (same & (xp.signbit(got) == xp.signbit(want))) | (xp.isnan(got) & xp.isnan(want))
    assert xp.all(same), (context, xp.nonzero(~same), got[~same], want[~same])


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_rows(dtype):
    calls = []
    for name in MAPS:
        operands = operands_for(name, dtype)
        has_numbers = len(operands) > 1 and (name == "pow" or not ROWS[name].formula.vectorised)
        for number in [None, *NUMBERS[dtype.kind] * has_numbers]:
            given = operands if number is None else [*operands[:-1], number]
            try:
                calls.append((name, given, getattr(xp.ops, name)(*given)))
            except (TypeError, ValueError):
                continue
    graph = xp.make_graph(lambda: [getattr(xp.ops, name)(*given) for name, given, _ in calls])
    for (name, given, want), got in zip(calls, xp.compile(graph, fullgraph=True)(), strict=True):
        assert_same_bits(got, want, (name, given[-1] if type(given[-1]) is not xp.Array else None))


@pytest.mark.parametrize("source", ALL, ids=str)
def test_casts(source):
    x = xp.tile(edge_values(source), (3,))
    dtypes = [dtype for dtype in ALL if source.kind != "c" or dtype.kind in "bc"]

    def casts(x):
        return [xp.astype(view, dtype) for dtype in dtypes for view in (x, x[::-2], x[::2])]

    for got, want in zip(xp.compile(casts, fullgraph=True)(x), casts(x), strict=True):
        assert_same_bits(got, want, want.dtype)


@pytest.mark.parametrize("dtype", [dtype for dtype in ALL if dtype.kind in "iu"], ids=str)
def test_division_by_a_number(dtype):
    info, rng = xp.iinfo(dtype), np.random.default_rng(0)
    divisors = [n for n in (3, 5, 7, 10, 641, 2**15 + 1, 2**31 - 1, 10**9 + 7, 2**61 - 1, info.max) if n <= info.max]
    near = [n for d, k in product(divisors, (-1, 0, 1)) for n in (info.max // d * d + k, -(-info.min // d) * d + k)]
    values = [n for n in near if info.min <= n <= info.max] + rng.integers(info.min, info.max, 99, dtype.name).tolist()

    def divide(x):
        return [(x // divisor, x % divisor) for divisor in divisors]

    results = xp.compile(divide, fullgraph=True)(xp.asarray(values, dtype=dtype))
    for divisor, (quotients, rests) in zip(divisors, results, strict=True):
        assert list(zip(quotients.tolist(), rests.tolist(), strict=True)) == [divmod(n, divisor) for n in values]


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64], ids=str)
def test_a_float_divided_by_a_number_is_rounded_once(dtype):
    """Divisors with all their bits set, and quotients near a tie, are the hardest."""
    rng, info = np.random.default_rng(0), xp.finfo(dtype)
    divisors = [
        3,
        -7,
        0.1,
        1e-5,
        255,
        2 - info.eps,
        1 + info.eps,
        2 - 4 * info.eps,
        1 + 4 * info.eps,
        1.1e-6,
        -9.9e5,
        *rng.uniform(1, 2, 5).tolist(),
    ]
    near_ties = (1 + (np.arange(2000) + 0.5) * np.longdouble(info.eps)) * np.asarray(divisors, dtype.name)[:, None]
    exponents = np.sort(rng.uniform(np.log2(info.smallest_normal) - 20, np.log2(info.max) - 1, 50_000))
    values = [near_ties.ravel().astype(float), rng.uniform(-2, 2, 50_000) * 2**exponents, [info.max] * 64, REALS]
    x = xp.astype(xp.asarray(np.concatenate(values)), dtype)
    for divisor in divisors:
        assert_same_bits(xp.compile(lambda x: x / divisor, fullgraph=True)(x), x / divisor, divisor)


@pytest.mark.parametrize("dtype", [xp.uint8, xp.int8, xp.int16, xp.uint16], ids=str)
@pytest.mark.parametrize("wide", [xp.int16, xp.int32, xp.uint32], ids=str)
def test_narrow_integers_that_are_widened_for_a_while(dtype, wide):
    def filters(x):
        a, b, c = (xp.astype(x[i : i - 3], wide) for i in range(3))
        totals = (a + 2 * b + c) // 9, xp.abs(a - c) >> 1, xp.clip(5 * b - a - c, 0, 255), a * b // 255, (a - b) % 7
        return [*[xp.astype(total, dtype) for total in totals], a + b > 2 * c]

    info = xp.iinfo(dtype)
    x = xp.asarray(np.random.default_rng(0).choice([info.min, info.max, *range(0, 127, 9)], 999), dtype=dtype)
    for i, want in enumerate(filters(x)):
        assert_same_bits(xp.compile(lambda x: filters(x)[i], fullgraph=True)(x), want, i)
