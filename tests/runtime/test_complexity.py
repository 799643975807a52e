"""Calls that read little of a large argument, or read it without a Python loop, and are right."""

import sys

import numpy as np
import pytest

import arrayx as xp
from arrayx.testing import assert_close

N = 600_000
RNG = np.random.default_rng(0)


def python_calls(function):
    events = []
    sys.setprofile(lambda frame, event, arg: events.append(event))
    try:
        function()
    finally:
        sys.setprofile(None)
    return events.count("call")


@pytest.mark.parametrize(
    "items",
    [list(range(5000)), [0.5] * 5000, list(np.arange(5000)), list(np.ones((5000, 2), np.float32))],
    ids=range(4),
)
def test_a_long_list_is_converted_at_once(items):
    x = xp.asarray(items)
    np.testing.assert_array_equal(x, np.asarray(items), strict=True)
    for use in (lambda: xp.asarray(tuple(items)), lambda: x + items, lambda: xp.isin(x, items)):
        assert python_calls(use) < 500


def test_long_lists_are_compared_at_once():
    floats = [i / 7 for i in range(5000)]
    assert python_calls(lambda: assert_close(floats, floats)) < 1000
    with pytest.raises(AssertionError, match=r"(?s)1 of 5000.*4999"):
        assert_close([*range(4999), 0], list(range(5000)))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", [np.float16, np.int32, np.complex64])
def test_a_few_searches_of_a_long_vector(dtype, side):
    x = RNG.integers(-500, 500, N).astype(dtype)
    x[:9] = 0 if dtype is np.int32 else np.nan
    order, sought = (
        np.argsort(x.astype(np.result_type(x, 1.0, np.float32))),
        np.array([[-501, -500, 0.5], [7, 499, np.nan]]),
    )
    want = np.searchsorted(x[order], sought, side)
    np.testing.assert_array_equal(xp.searchsorted(x[order], sought, side=side), want)
    np.testing.assert_array_equal(xp.searchsorted(x, sought, side=side, sorter=order), want)


def test_a_few_elements_of_an_array_too_large_to_copy():
    huge = xp.broadcast_to(xp.arange(2**20, dtype=xp.int32)[:, None], (2**20, 2**20))
    assert (huge.item(5 * 2**20 + 3), huge.item(-1)) == (5, 2**20 - 1)
    assert xp.einsum("ii", huge, dtype=xp.float64) == 2**19 * (2**20 - 1)
    assert xp.searchsorted(xp.broadcast_to(xp.asarray(True), 2**40), True, side="right") == 2**40


@pytest.mark.parametrize("place", [0, 1023, 1024, 16_384, N - 1, None])
def test_the_first_true_element_of_a_long_mask(place):
    mask = xp.zeros(N, dtype=xp.bool)
    if place is not None:
        mask[place::7] = True
    assert xp.argmax(mask, axis=0) == xp.argmin(~mask) == (place or 0)
    assert xp.argmax(xp.reshape(mask, (3, -1)), keepdims=True).tolist() == [[place or 0]]
