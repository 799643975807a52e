"""Reductions, masks and gathers at every length around those of their vectors and blocks."""

import numpy as np
import pytest
from values import LENGTH, assert_values

import arrayx as xp

LENGTHS = [*range(1, 70), 127, 128, 129, 200, 4097]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_an_extreme_is_found_at_every_place(name, dtype):
    for n in LENGTHS:
        places = np.arange(n)[:: 1 + n // 100]
        for special in (9 if "max" in name else -9, np.nan):
            x = np.full((2 * places.size + 16, n), -1 if "max" in name else 1, dtype)
            x[np.arange(places.size), places] = x[np.arange(places.size) + places.size, places] = special
            x[places.size : 2 * places.size, -1] = special
            np.testing.assert_array_equal(getattr(xp, name)(xp.asarray(x), axis=1), getattr(np, name)(x, axis=1))


def test_a_nan_is_the_extreme_at_every_place_of_either_axis():
    # The standard requires it. Reported in https://github.com/ml-explore/mlx/issues/4274
    # It follows for argmax and argmin, which locate the extreme.
    src = np.tile(np.linspace(-3, 3, LENGTH, dtype=np.float32), (LENGTH, 1))
    np.fill_diagonal(src, np.nan)
    x = xp.asarray(src)
    for axis in (0, 1):
        for value, place in [(xp.max, xp.argmax), (xp.min, xp.argmin)]:
            assert_values(value(x, axis=axis), [np.nan] * LENGTH)
            assert_values(place(x, axis=axis), np.arange(LENGTH))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_take_each_element_once(dtype):
    for n in LENGTHS:
        wider = np.full((20, n + 3), np.nan, dtype)
        x = wider[:, 1 : n + 1]
        x[...] = np.random.default_rng(n).integers(5, 99, x.shape)
        np.testing.assert_array_equal(xp.sum(xp.asarray(x), axis=1), x.sum(axis=1))
        np.testing.assert_allclose(xp.var(xp.asarray(x), axis=1), x.var(axis=1, dtype=float), rtol=1e-6)
        np.testing.assert_array_equal(xp.cumulative_sum(xp.asarray(x), axis=1), x.cumsum(axis=1))


@pytest.mark.parametrize("place", [0, 1023, 1024, 17_407, 17_408, 299_999, None])
def test_any_and_all_see_a_lone_element(place):
    x = np.zeros(300_000, np.float32)
    x[place or slice(place == 0)] = np.nan
    for shaped in (xp.asarray(x), xp.reshape(xp.asarray(x), (300, -1))):
        assert bool(xp.any(shaped)) == (place is not None)
        assert bool(xp.all(shaped == 0)) == (place is None)
        assert xp.any(shaped, keepdims=True).shape == (1,) * shaped.ndim


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
def test_a_long_mask_selects_its_places(share):
    rng = np.random.default_rng(0)
    given = ((rng.random((7, 101, 53)) < share) * rng.integers(1, 256, (7, 101, 53))).astype(np.uint8)
    mask = xp.asarray(given.view(bool))  # any nonzero byte is true
    assert xp.count_nonzero(mask) == np.count_nonzero(given)
    np.testing.assert_array_equal(xp.stack(xp.nonzero(mask)), np.nonzero(given))
    for dtype in (np.uint8, np.float32, np.int64, np.complex128):
        x = rng.integers(0, 99, given.shape).astype(dtype)
        np.testing.assert_array_equal(xp.asarray(x)[mask], x[given != 0])


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float32, np.float64])
def test_a_column_or_a_row_broadcasts_over_rows_of_any_length(dtype):
    rng = np.random.default_rng(1)
    for n in LENGTHS:
        x, column = rng.integers(0, 9, (75, n)).astype(dtype), rng.integers(0, 9, (75, 1)).astype(dtype)
        for first, second in ((x, column), (column, x), (column, x[0]), (x[:, None], x[:11])):
            np.testing.assert_array_equal(xp.asarray(first) - xp.asarray(second), first - second)


@pytest.mark.parametrize("bad", [500, -501, 2**62, -(2**63)])
def test_a_long_gather_checks_every_index(bad):
    x, index = xp.ones((500, 500)), np.random.default_rng(2).integers(-500, 500, (500, 90))
    index[499, 77] = bad
    for gather in (lambda i: x[i], lambda i: x[0, i], lambda i: x[:9, i], lambda i: xp.take_along_axis(x, i)):
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
            gather(xp.asarray(index))


def test_the_first_bad_index_is_the_one_reported():
    with pytest.raises(IndexError, match="index 5 is out of bounds for axis 0"):
        xp.ones((3, 3))[xp.asarray([5, 0]), xp.asarray([0, 9])]


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float32, np.float64])
def test_running_extremes_keep_a_nan_and_are_exact(dtype):
    x = np.frombuffer(np.random.default_rng(6).bytes(9000 * np.dtype(dtype).itemsize), dtype)
    np.testing.assert_array_equal(xp.cumulative_max(xp.asarray(x)), np.maximum.accumulate(x))
    np.testing.assert_array_equal(xp.cumulative_min(xp.asarray(x)), np.minimum.accumulate(x))
