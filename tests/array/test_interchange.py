"""Memory shared with other libraries, through buffers and DLPack."""

import array
import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest
from records import Draw
from values import assert_values

import arrayx as xp


class Legacy:
    """A producer or a wrapper from before DLPack 1.0."""

    def __init__(self, x):
        self.x = x

    def __dlpack__(self, stream=None):
        return self.x.__dlpack__()

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()


class Capsule:
    def __init__(self, capsule):
        self.__dlpack__ = lambda **options: capsule


def address(x):
    return np.asarray(x).__array_interface__["data"][0]


IMPORTS = [xp.asarray, xp.from_dlpack, lambda x: xp.from_dlpack(Legacy(x)), lambda x: xp.asarray(Legacy(x))]
EXPORTS = [np.asarray, np.from_dlpack, lambda x: np.from_dlpack(Legacy(x)), lambda x: x.__array__()]


@pytest.mark.parametrize("give", EXPORTS)
@pytest.mark.parametrize("take", IMPORTS)
def test_any_dtype_and_layout_goes_round_without_a_copy(take, give):
    for seed in range(200):
        x = Draw("round", seed).array()
        back = give(take(x))
        np.testing.assert_array_equal(back, x, strict=True)
        assert x.size == 0 or address(back) == address(x)


def test_a_reversed_view_is_imported_with_its_values():
    # The standard requires it. Reported in https://github.com/pytorch/pytorch/issues/188023
    src = np.arange(30.0).reshape(5, 6)[::-2, ::-1]
    assert_values(xp.from_dlpack(src) + 0.0, src)


def test_writes_are_seen_on_both_sides():
    source = np.zeros(3)
    x = xp.asarray(source)
    x[0] = 1
    np.asarray(x)[1] = 2
    np.from_dlpack(x)[2] = 3
    assert source.tolist() == x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("take", IMPORTS[:2])
def test_read_only_memory_stays_read_only(take):
    source = np.arange(3)
    source.flags.writeable = False
    x = take(source)
    with pytest.raises(ValueError, match="read-only"):
        x += 1
    assert not np.asarray(x).flags.writeable
    assert not np.from_dlpack(x).flags.writeable
    assert np.asarray(take(source, copy=True)).flags.writeable


def test_a_read_only_producer_is_imported():
    """It refuses unless DLPack 1.0 is asked for."""
    # The standard requires it. Reported in https://github.com/jax-ml/jax/issues/40789
    src = np.frombuffer(bytes(range(40)), dtype=np.uint8)
    assert_values(xp.from_dlpack(src), np.arange(40))


def test_a_capsule_that_cannot_describe_an_array_holds_a_copy():
    packed = np.zeros(3, [("value", "f8"), ("flag", "u1")])
    packed["value"] = 1, 2, 3
    for x, version in ((xp.asarray(packed["value"]), (1, 0)), (xp.broadcast_to(xp.asarray([1, 2, 3]), (3,)), None)):
        assert xp.from_dlpack(Capsule(x.__dlpack__(max_version=version))).tolist() == [1, 2, 3]
        with pytest.raises(BufferError, match="without a copy"):
            x.__dlpack__(max_version=version, copy=False)


def test_the_version_chooses_the_capsule():
    names = [repr(xp.ones(1).__dlpack__(max_version=v)).split('"')[1] for v in (None, (0, 8), (1, 0), (2, 3))]
    assert names == ["dltensor"] * 2 + ["dltensor_versioned"] * 2


def test_dlpack_refusals():
    x, used = xp.ones(2), Capsule(np.ones(2).__dlpack__())
    xp.from_dlpack(used)
    for kind, attempt in (
        (BufferError, lambda: xp.from_dlpack(used)),
        (BufferError, lambda: xp.from_dlpack(Capsule("no capsule"))),
        (AttributeError, lambda: xp.from_dlpack([1])),
        (BufferError, lambda: x.__dlpack__(dl_device=(2, 0))),
        (ValueError, lambda: x.__dlpack__(stream=1)),
        (BufferError, lambda: x.to_device("meta").__dlpack__()),
        (ValueError, lambda: np.asarray(x.to_device("meta"))),
    ):
        with pytest.raises(kind):
            attempt()


def test_from_dlpack_copies_and_moves_on_request():
    source = np.ones(2)
    assert address(xp.from_dlpack(source, copy=True)) != address(source)
    assert address(np.from_dlpack(xp.asarray(source), copy=True)) != address(source)
    assert xp.from_dlpack(xp.from_dlpack(source, device="cpu:1")).device == "cpu:1"


def test_bfloat16_crosses_dlpack_but_not_into_numpy(monkeypatch):
    monkeypatch.delitem(sys.modules, "ml_dtypes", raising=False)  # which onnx imports
    x = xp.asarray([1.5, -2.0], dtype=xp.bfloat16)
    back = xp.from_dlpack(Capsule(x.__dlpack__()))
    assert (back.dtype, back.tolist()) == (xp.bfloat16, [1.5, -2])
    assert np.asarray(x, dtype=np.float32).tolist() == [1.5, -2]
    with pytest.raises(TypeError, match="astype"):
        np.asarray(x)


def test_buffers_of_the_standard_library():
    doubles, grid = array.array("d", [1, 2]), (ctypes.c_int16 * 2 * 3)()
    xp.asarray(doubles)[0] = 5
    xp.asarray(grid)[2, 1] = 7
    assert (doubles[0], grid[2][1]) == (5, 7)
    assert xp.asarray(b"\x01\x02").dtype == xp.uint8


@pytest.mark.parametrize("dtype", ["i2", "u4", "f2", "f8", "c8", "c16"])
def test_foreign_byte_order_is_converted(dtype):
    assert xp.asarray(np.arange(6).astype(np.dtype(dtype).newbyteorder())[::-2]).tolist() == [5, 3, 1]


def test_arithmetic_on_swapped_bytes_has_their_values():
    # Reported in https://github.com/pytorch/pytorch/issues/3671
    src = np.array([1.5, -20.25, 300.0], dtype=np.dtype("f4").newbyteorder())
    assert_values(xp.asarray(src) * 2.0, [3.0, -40.5, 600.0])


def test_an_object_with_array_is_converted():
    class Series:
        def __array__(self, dtype=None, copy=None):
            return np.arange(3)

    assert xp.asarray(Series()).tolist() == [0, 1, 2]


@pytest.mark.parametrize("give", EXPORTS)
@pytest.mark.parametrize("take", IMPORTS)
def test_memory_lives_as_long_as_its_last_user(take, give):
    owner = np.arange(5000.0)
    alive, user = weakref.ref(owner), give(take(owner)[10:])
    del owner
    gc.collect()
    assert alive() is not None
    assert user[0] == 10
    del user
    assert alive() is None


def test_an_import_keeps_its_producer_and_an_unused_capsule_releases_it():
    # The standard requires it. Reported in https://github.com/pytorch/pytorch/pull/9297
    owner = np.arange(4096.0)
    alive = weakref.ref(owner)
    x = xp.from_dlpack(owner)
    del owner
    np.full(4096, -1.0)  # would land on the same block had it been freed
    assert_values(x, np.arange(4096.0))
    capsule = x.__dlpack__(max_version=(1, 0))
    del x, capsule
    gc.collect()
    assert alive() is None, "producer never released"


def test_bytes_that_are_not_0_or_1_count_as_true():
    x = xp.asarray(np.array([2, 0, 255], np.uint8).view(bool))
    assert xp.sum(x) == 2
    assert (x == xp.asarray([True, False, True])).tolist() == [True] * 3
    assert xp.unique_counts(x).counts.tolist() == [1, 2]


def test_bfloat16_is_shared_with_ml_dtypes(python):
    code = """
import arrayx as xp, ml_dtypes, numpy as np
source = np.array([1.5, -2], ml_dtypes.bfloat16)
x = xp.asarray(source)
print(x.dtype, x.tolist(), np.asarray(x).dtype, np.shares_memory(np.asarray(x), source))
"""
    assert python("-c", code) == "bfloat16 [1.5, -2.0] bfloat16 True"


def test_a_legacy_producer_with_a_read_only_buffer_is_not_written():
    class Immutable(bytes):
        def __dlpack__(self, stream=None):
            return np.zeros(2).__dlpack__()

    with pytest.raises(ValueError, match="read-only"):
        xp.from_dlpack(Immutable())[0] = 1


def test_numpy_updates_its_own_array_in_place():
    target = alias = np.ones(2)
    target += xp.asarray([1.0, 2.0])
    assert target is alias
    assert alias.tolist() == [2, 3]


def test_a_ufunc_runs_in_arrayx_where_it_has_a_counterpart():
    x = xp.asarray([0.0, 8.0])
    results = np.arctan(x), np.spacing(x), np.add.accumulate(x), np.frompyfunc(abs, 1, 1)(x)
    assert [type(y) for y in results] == [xp.Array, xp.Array, xp.Array, np.ndarray]
    assert np.power(x, 2).tolist() == [0, 64]


def test_another_librarys_array_is_an_index():
    class Tensor(Legacy):
        shape = (2,)

        def __index__(self):
            raise TypeError

    x = xp.asarray([5, 6], device="cpu:1")
    assert x[Tensor(np.array([1, 0]))].tolist() == xp.take(x, np.array([1, 0])).tolist() == [6, 5]


@pytest.mark.parametrize("dtype", [np.longdouble, object])
def test_numpys_other_dtypes_convert_on_request(dtype):
    assert xp.asarray(np.array([1.5, 2], dtype), dtype=xp.float32).tolist() == [1.5, 2]
