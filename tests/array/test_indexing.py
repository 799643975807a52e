"""Reads and writes through every kind of key do what NumPy's do."""

import numpy as np
import pytest
from effort import examples, seeds
from records import Draw, map_arrays
from values import assert_values

import arrayx as xp


def draw_key(d, shape):
    """A key that is mostly valid."""
    parts, axis, index_shape = [], 0, tuple(d.integer(0, 3) or d.integer(0, 3) for _ in range(d.integer(0, 2)))
    for _ in range(d.integer(0, len(shape) + 1)):
        length = shape[axis] if axis < len(shape) else 2
        kind = d.pick("int", "slice", "slice", "array", "array", "list", "mask", "new", "ellipsis", "flag")
        axis += kind in ("int", "slice", "array", "list")
        if kind == "int":
            parts.append(d.pick(int, np.int16)(d.integer(-length - d.pick(0, 0, 0, 1), max(length - 1, 0))))
        elif kind == "slice":
            parts.append(slice(*(d.pick(None, d.integer(-6, 6)) for _ in range(2)), d.pick(None, None, 2, -1, -2)))
        elif kind in ("array", "list"):
            indices = d.indices(length + d.pick(*[0] * 9, 1), d.narrower(index_shape))
            parts.append(indices if kind == "array" else indices.tolist())
        elif kind == "mask":
            width = d.integer(1, 2)
            mask = d.array("b", shape[axis : axis + width] if d.integer(0, 15) else (2,))
            parts.append(mask.tolist() if mask.size and d.pick(0, 0, 1) else mask)
            axis += mask.ndim
        elif kind == "ellipsis":
            parts.append(...)
            axis += d.integer(0, max(len(shape) - axis, 0))
        else:
            parts.append(None if kind == "new" else d.pick(True, True, False, np.array(True), np.True_))
    return parts[0] if len(parts) == 1 and d.flag() else tuple(parts)


def cases(name):
    for seed in seeds(examples(6000)):
        d = Draw(name, seed)
        shape = tuple(d.pick(1, 2, 3, 4, 4, 5, 5, d.integer(0, 1)) for _ in range(d.integer(0, 4)))
        x = d.laid_out(np.arange(np.prod(shape)).reshape(shape).astype(d.pick("int16", "float64", "complex128")))
        key = draw_key(d, shape)
        yield d, x, key, map_arrays(xp.asarray, key) if d.flag() else key


def test_reads_match_numpy():
    read = 0
    for _, x, key, own_key in cases("read"):
        try:
            want = x[key]
        except (IndexError, DeprecationWarning):
            with pytest.raises(IndexError):
                xp.asarray(x)[own_key]
            continue
        got = np.asarray(xp.asarray(x)[own_key])
        np.testing.assert_array_equal(got, want, strict=True, err_msg=f"{x.shape} {key}")
        assert np.shares_memory(got, x) == np.shares_memory(want, x), (x.shape, key)
        read += 1
    assert read > examples(2000)


def test_writes_match_numpy():
    for d, x, key, own_key in cases("write"):
        try:
            shape = np.shape(x[key])
        except (IndexError, DeprecationWarning):
            before = x.copy()
            with pytest.raises(IndexError):
                xp.asarray(x)[own_key] = -1
            np.testing.assert_array_equal(x, before)
            continue
        value = d.pick(-7, d.array("i", d.narrower(shape), special=False), np.array(-3.0))
        want = x.copy()
        # NumPy writes repeated indices in the memory order of its arguments.
        dense_key, dense_value = map_arrays(np.ndarray.copy, (key, value))
        want[dense_key] = dense_value
        xp.asarray(x)[own_key] = map_arrays(xp.asarray, value) if d.flag() else value
        np.testing.assert_array_equal(x, want, err_msg=f"{x.shape} {key}")


@pytest.mark.parametrize(
    "key", [1.0, "a", [0.5], {1}, (0, 0, 0), (..., ...), 10**30, [[0], [0, 1]], xp.ones(2)], ids=repr
)
def test_a_bad_key_is_refused(key):
    with pytest.raises((IndexError, ValueError) if isinstance(key, list) else IndexError):
        xp.zeros((2, 2))[key]


def test_a_slice_writes_through_and_an_element_is_a_copy():
    x = xp.arange(4)
    x[1:3][...] = 9
    x[0], x[3] = x[3], x[0]
    assert x.tolist() == [3, 9, 9, 0]


def test_a_reversed_slice_is_an_operand_like_any_other():
    # The standard requires it. Reported in https://github.com/pytorch/pytorch/issues/59786
    src = np.arange(35.0).reshape(5, 7)
    got, want = xp.asarray(src.copy())[::-1, 5:0:-2], src[::-1, 5:0:-2]
    assert_values(got + 0.0, want)
    assert_values(xp.argmax(got, axis=0), [0, 0, 0])
    assert_values(got.T @ got, np.einsum("ki,kj->ij", want, want))


def test_the_last_of_repeated_indices_wins():
    x = xp.zeros(3)
    x[[1, 1, 1]] = [4, 5, 6]
    x[[0, 0]] += 1
    assert x.tolist() == [1, 6, 0]


@pytest.mark.parametrize("size", [10, 300_000])
def test_overlapping_writes_act_as_if_copied_first(size):
    def shuffle(x, reverse):
        x[1:] = x[:-1]
        x[::-1] = x
        x[:-2] += x[2:]
        x[reverse] = x
        x[x % 3 == 0] = x[1]
        x -= x[0:1]
        return x

    want = shuffle(np.arange(size), np.arange(size)[::-1].copy())
    np.testing.assert_array_equal(shuffle(xp.arange(size), xp.flip(xp.arange(size))), want)


def test_an_update_by_its_own_transpose_reads_the_old_values():
    # The standard requires it. Reported in https://github.com/pytorch/pytorch/issues/48401
    src = np.arange(81.0).reshape(9, 9) ** 2
    x = xp.asarray(src.copy())
    x -= x.T
    assert_values(x, src - src.T)


def test_an_index_array_may_be_its_own_target():
    x = xp.asarray([1, 2, 0])
    x[x] = xp.asarray([7, 8, 9])
    assert x.tolist() == [9, 7, 8]


@pytest.mark.parametrize(
    "key, value, kind",
    [
        ([0, 1, 5], 9, IndexError),
        (slice(None), [1, 2], ValueError),
        (slice(None), [1, 2, 300], OverflowError),
        (0, 300, OverflowError),
        (0, float("nan"), ValueError),
        (..., 1j, TypeError),
        (..., xp.ones(3, dtype=xp.complex64), TypeError),
        ([True, True, False], [1, 2, 3], ValueError),
        (0, None, TypeError),
    ],
)
def test_a_failed_write_changes_nothing(key, value, kind):
    x = xp.zeros(3, dtype=xp.int8)
    with pytest.raises(kind):
        x[key] = value
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize("key", [0, ..., [0], xp.asarray([True, False])], ids=repr)
def test_read_only_views_refuse_writes(key):
    for view in (xp.broadcast_to(xp.ones(1), (2,)), xp.linalg.diagonal(xp.eye(2)), xp.asarray(b"ab")):
        with pytest.raises(ValueError, match="read-only"):
            view[key] = 0


def test_meta_allows_what_needs_no_values():
    x = xp.empty((4, 5), device="meta")
    assert x[[0, 1], 1:].shape == (2, 4)
    assert x[True].shape == xp.repeat(x[None, ...], np.int64(1), axis=0).shape == (1, 4, 5)
    x[x > 0] = 1
    x[x[:, 0] > 0] = 1
    with pytest.raises(ValueError, match="meta"):
        x[x > 0]
