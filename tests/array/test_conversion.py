"""`asarray` of Python data."""

import enum
from fractions import Fraction

import numpy as np
import pytest

import arrayx as xp


class Colour(enum.IntEnum):
    RED = 3


@pytest.mark.parametrize(
    "data",
    [
        True,
        2**63,
        [],
        [[], []],
        [True, 2],
        [1, 2.5],
        [[1, 2j], (3, 4)],
        [2**63, -1],
        [Colour.RED],
        range(4),
        [range(2), [3, 4]],
        np.float32(1.5),
        [np.float32(1), np.float32(2)],
        [np.int8(1), 2.5],
        [np.arange(2), np.ones(2, np.float32)],
        [[1, 2], np.arange(2)],
    ],
    ids=repr,
)
def test_infers_what_numpy_does(data):
    np.testing.assert_array_equal(np.asarray(xp.asarray(data)), np.asarray(data), strict=True)


def test_other_numbers_convert_by_value():
    assert xp.asarray([2**63 + 1, 1]).tolist() == [2**63 + 1, 1]
    assert xp.asarray([Fraction(1, 4), 10**30, 1.0], dtype=xp.float64).tolist() == [0.25, 1e30, 1]
    assert xp.asarray([1.9, -1.9], dtype=xp.int8).tolist() == [1, -1]


def test_a_list_of_arrays_stays_on_their_device():
    x = xp.ones(2, device="cpu:1")
    joined = xp.asarray([[0, 0], x, [x[0], 2]], dtype=xp.float32)
    assert (joined.device, joined.dtype, joined.tolist()) == ("cpu:1", xp.float32, [[0, 0], [1, 1], [1, 2]])
    assert xp.asarray([x], device="cpu").device == "cpu"


def holding_itself(*items):
    data = [*items]
    data += [data, data]
    return data


@pytest.mark.parametrize(
    "data, dtype, kind",
    [
        ([[1, 2], [3]], None, ValueError),
        ([1, [2]], None, ValueError),
        ([[1], 2], None, ValueError),
        ([np.ones(2), np.ones(3)], None, ValueError),
        (holding_itself(), None, ValueError),
        (holding_itself(np.float32(1)), None, ValueError),
        ([[[[0] * 100_000] * 100_000] * 100_000], None, MemoryError),
        (2**64, None, OverflowError),
        ([10**400], "float64", OverflowError),
        ([256], "uint8", OverflowError),
        ([1j], "float64", TypeError),
        ("12", None, TypeError),
        (None, None, TypeError),
        ([1, None], None, TypeError),
        ({1, 2}, None, TypeError),
        (np.array(["a"]), None, TypeError),
        (np.array([1], object), None, TypeError),
        (np.array([1], "datetime64[s]"), None, TypeError),
    ],
    ids=lambda value: getattr(value, "__name__", type(value).__name__),
)
def test_refuses_what_is_no_array(data, dtype, kind):
    with pytest.raises(kind, match=r"^asarray: "):
        xp.asarray(data, dtype=dtype)


def test_copy_says_whether_memory_is_shared():
    x = xp.ones(2)
    assert xp.asarray(x) is xp.asarray(x, dtype=xp.float64, device="cpu", copy=False) is x
    assert not np.shares_memory(xp.asarray(x, copy=True), x)
    swapped = np.ones(2, np.dtype("f4").newbyteorder())
    for data, options in ((x, {"dtype": xp.int8}), (x, {"device": "cpu:1"}), ([1], {}), (1, {}), (swapped, {})):
        with pytest.raises(ValueError, match="copy=False"):
            xp.asarray(data, copy=False, **options)


def test_functions_convert_their_array_arguments():
    assert xp.sum([1, 2]) == 3
    assert xp.sqrt(4.0) == 2
    assert xp.concat([[1], np.array([2]), xp.asarray([3])]).tolist() == [1, 2, 3]
    assert xp.stack([xp.asarray(1.0), 2]).tolist() == [1, 2]
    assert xp.zeros([np.int8(2), xp.asarray(3)]).shape == xp.zeros(xp.asarray([2, 3])).shape == (2, 3)
    assert xp.arange(xp.asarray(3)).tolist() == [0, 1, 2]
    assert xp.full(2, xp.asarray(1, dtype=xp.int8)).dtype == xp.int8
