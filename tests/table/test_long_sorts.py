"""Sorts at the lengths where they use networks, partitions, counting and the pool."""

import numpy as np
import pytest
from values import LENGTH, array_of, assert_values

import arrayx as xp

DTYPES = [np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64, np.float16, np.float32, np.float64]


def patterns(n, dtype):
    rng = np.random.default_rng(n)
    bits = np.frombuffer(rng.bytes(n * np.dtype(dtype).itemsize), dtype)
    ramp = np.arange(n) % 30_000
    yield bits
    yield rng.choice(bits[:3], n)
    yield np.sort(bits)
    yield np.sort(bits)[::-1]
    yield np.where(rng.random(n) < 0.99, bits[0], bits)
    yield from (x.astype(dtype) for x in (ramp, ramp % 7, np.minimum(ramp, ramp[::-1]), rng.integers(0, 60, n)))
    if np.dtype(dtype).kind == "f":
        yield rng.choice(np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1], dtype), n)
        # Neighbours that differ in their last bits alone, beside a value that widens the range.
        yield np.append(1 + np.finfo(dtype).eps * rng.integers(0, 99, n - 1), -np.finfo(dtype).max).astype(dtype)
    else:
        yield rng.choice(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2], dtype), n)


def assert_sorts(x, axis=-1):
    ascending = np.argsort(x, axis=axis, kind="stable")
    descending = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis=axis, kind="stable"), axis)
    for order, is_descending in ((ascending, False), (descending, True)):
        np.testing.assert_array_equal(xp.argsort(xp.asarray(x), axis=axis, descending=is_descending), order)
        got, want = (
            np.asarray(xp.sort(xp.asarray(x), axis=axis, descending=is_descending)),
            np.take_along_axis(x, order, axis),
        )
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got), np.signbit(want))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n, threads", [(1500, 1), (20_011, 2), (70_001, 5)])
def test_a_long_line_sorts_stably(n, threads, dtype):
    xp.set_num_threads(threads)
    for x in patterns(n, dtype):
        assert_sorts(x)
        ranks = np.array([n // 2, 0, n - 1, n // 2 + 1, n // 3, n // 2])
        got, want = np.asarray(xp.ops.ranked(xp.asarray(x), xp.asarray(ranks))), np.sort(x, kind="stable")[ranks]
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.uint64, np.float64])
def test_lines_of_every_short_length_sort(dtype):
    rng = np.random.default_rng(0)
    for n in range(1, 300):
        assert_sorts(rng.integers(0, 2 * n, (3, n)).astype(dtype))


def test_numbers_are_in_order_among_nans_of_either_sign():
    # The standard requires it. Reported in https://github.com/ml-explore/mlx/issues/2665
    src = np.random.default_rng(1).permutation(LENGTH).astype(float)
    src[3::10], src[7::20] = np.nan, -np.nan
    got = np.asarray(xp.sort(xp.asarray(src.copy())))
    assert got.size == LENGTH and got[got == got].tolist() == sorted(src[src == src])


def test_ties_keep_their_order_in_either_direction():
    # The standard requires it. Reported in https://github.com/numpy/numpy/issues/20778
    # and https://github.com/data-apis/array-api-compat/issues/354
    keys = [(i * 7) % 4 for i in range(LENGTH)]
    for down in (False, True):
        want = sorted(range(LENGTH), key=keys.__getitem__, reverse=down)
        assert_values(xp.argsort(array_of(keys), descending=down), want)


@pytest.mark.parametrize("shape", [(700, 200), (3000, 5), (9, 70, 33), (2, 20_000)])
def test_lines_sort_along_any_axis(shape):
    x = np.round(np.random.default_rng(1).standard_normal(shape), 2).astype(np.float32)
    for axis in range(x.ndim):
        assert_sorts(x, axis)
        assert_sorts(x.T[::-1], axis)


@pytest.mark.parametrize("dtype, threads", [(np.int64, 1), (np.uint64, 3), (np.int32, 2)])
def test_millions_of_evenly_spread_keys_sort(dtype, threads):
    xp.set_num_threads(threads)
    rng, info = np.random.default_rng(2), np.iinfo(dtype)
    count = 9_000_001 // info.dtype.itemsize
    for x in (
        rng.integers(info.min, info.max, count, dtype, True),
        rng.integers(5, 300_000, count, dtype) // 2000 * 2000,
    ):
        ordered, order = np.sort(x), np.asarray(xp.argsort(xp.asarray(x)))
        np.testing.assert_array_equal(xp.sort(xp.asarray(x)), ordered)
        np.testing.assert_array_equal(x[order], ordered)
        assert (np.diff(order)[ordered[1:] == ordered[:-1]] > 0).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float64])
@pytest.mark.parametrize("mode", ["largest", "smallest"])
def test_the_top_few_of_long_lines_are_the_start_of_their_order(mode, dtype):
    for x in map(xp.asarray, patterns(30_003, dtype)):
        for lines, k in ((x, 0), (x, 1), (x, 70), (xp.reshape(x, (-1, 3)), 5)):
            order = xp.argsort(lines, axis=0, descending=mode == "largest")
            np.testing.assert_array_equal(xp.top_k(lines, k, axis=0, mode=mode).indices, order[:k])
