"""What only machine code fuses has eager's values at the ends of the range, and its errors, and stores less."""

import numpy as np
import pytest

import arrayx as xp
from arrayx._compiler.machine.routines import current_emitter

pytestmark = pytest.mark.skipif(current_emitter() is None, reason="programs are interpreted here")


def hard_rows(dtype, length):
    info, rows = xp.finfo(dtype), np.random.default_rng(0).normal(size=(400, length))
    rows[:6] *= np.array([info.max / 8, info.max**0.5, info.smallest_normal, info.smallest_normal**0.5, 0, 1e-3])[
        :, None
    ]
    rows[5] += 1000
    rows[6], rows[7], rows[8, 1:] = info.max, -np.inf, -50
    rows[8:12, 0] = 0, np.inf, -np.inf, np.nan
    return xp.asarray(rows, dtype=dtype)


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64], ids=str)
@pytest.mark.parametrize("length", [3, 16, 100])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("fold", [xp.var, xp.std, xp.mean, xp.special.logsumexp], ids=lambda fold: fold.__name__)
def test_a_fold_at_the_ends_of_the_range(fold, axis, length, dtype):
    def f(x):
        return fold(-(-x if axis else -x.T), axis=axis)

    x = hard_rows(dtype, length)
    got, want = xp.compile(f, fullgraph=True)(x), f(x)
    if fold in (xp.var, xp.std) and axis:
        want[6] = 0
    np.testing.assert_allclose(
        got,
        want,
        1e-6 if dtype is xp.float32 else 1e-12,
        4 * xp.finfo(dtype).eps * xp.finfo(dtype).smallest_normal,
        strict=True,
    )


def peak_of(f, *args):
    compiled = xp.compile(f, fullgraph=True)
    for _ in range(2):
        with xp.profiler.profile() as profile:
            result = compiled(*args)
    xp.testing.assert_close(result, f(*args))
    return profile.peak_bytes


X = xp.random.default_rng(0).normal(size=(600, 400))
ROWS = xp.random.default_rng(1).integers(-600, 600, 600)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: xp.var(x * 2 + 1, axis=-1),
        lambda x: xp.special.logsumexp(x * 2, axis=-1),
        lambda x: xp.max(x * 2, axis=0),
        lambda x: xp.sum(xp.reshape(x, (20, 30, 400)) ** 2, axis=(0, 2)),
        lambda x: xp.sum(xp.astype(x * 9, xp.int32) % 3, axis=1),
        lambda x: xp.sum(x[ROWS] * x, axis=1),
        lambda x: xp.sum(xp.where(x > 0, x, 0.0) ** 2),
    ],
)
def test_a_fold_stores_none_of_its_terms(f):
    assert peak_of(f, X) < X.nbytes / 4


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + xp.roll(x, 1, axis=0) + xp.roll(x, -1, axis=0) + xp.roll(x, 1, axis=1) * xp.roll(x, -1, axis=1),
        lambda x: (x - xp.mean(x, axis=1, keepdims=True)) / xp.std(x, axis=1, keepdims=True),
        lambda x: x[xp.astype(ROWS, xp.int32)] * 2,
    ],
)
def test_the_result_is_the_only_array(f):
    assert peak_of(f, X) < 1.25 * X.nbytes


@pytest.mark.parametrize("wrong", [600, -601, 2**40])
def test_a_fused_gather_checks_its_indices_before_any_write(wrong):
    def f(out, x, rows):
        out[...] = x[rows] + 1

    compiled, out, rows = xp.compile(f), xp.zeros_like(X), ROWS + 0
    compiled(out, X, rows)
    before, rows[417] = out + 0, wrong
    with pytest.raises(IndexError, match=f"index {wrong} is out of bounds for axis 0 with size 600"):
        compiled(out, X * 2, rows)
    assert xp.all(out == before)


def _moment(p, m):
    before = m * 2
    m *= 0.5
    p += before * xp.exp(m)


def _integrator(x, v):
    moved = x + 0.1 * v
    v -= 0.1 * x
    x[...] = moved + xp.sin(v)


def _rolled(x, v):
    before = v * xp.roll(x * 1, 1)
    v += 1
    x[...] = before * xp.tanh(v)


@pytest.mark.parametrize("f", [_moment, _integrator, _rolled])
@pytest.mark.parametrize("size", [10, 100, 50_000])
def test_a_kernel_reads_an_array_before_it_overwrites_that(f, size):
    ours, theirs = ([xp.linspace(0, end, size) for end in (1, 2)] for _ in range(2))
    xp.compile(f, fullgraph=True)(*ours), f(*theirs)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("exponent", [3.0, 0.5, 4.0])
def test_a_constant_exponent_stays_an_array(exponent):
    def f(x):
        constant = xp.broadcast_to(xp.asarray(exponent), (10_000,))
        return (x * 1.5) ** xp.concat([constant, x[10_000:]]), (x[:10_000] + 1) ** constant

    x = xp.linspace(1, 2, 20_000)
    assert all(xp.all(got == want) for got, want in zip(xp.compile(f, fullgraph=True)(x), f(x), strict=True))


def test_kernels_that_differ_in_the_sign_of_a_nan():
    signed = xp.compile(lambda a, b: [xp.copysign(a * 2, np.nan), xp.copysign(b * 2, -np.nan)], fullgraph=True)
    assert [set(y.tolist()) for y in signed(xp.ones(2000), xp.ones(2000))] == [{2}, {-2}]
