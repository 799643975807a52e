"""The operators, conversions and protocols of `Array`."""

import copy
import gc
import operator
import weakref

import numpy as np
import pytest

import arrayx as xp

BINARY = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "matmul",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
]
A, B = np.array([[5, 2], [7, 3]]), np.array([[1, 2], [3, 2]])


@pytest.mark.parametrize("name", BINARY)
def test_operators_take_arrays_scalars_lists_and_numpy_on_either_side(name):
    function = getattr(operator, name)
    others = [(xp.asarray(B), B), (B, B), (B.tolist(), B)] + [(2, 2), (np.int8(2), np.int8(2))] * (name != "matmul")
    for other, plain in others:
        for got, want in (
            (function(xp.asarray(A), other), function(A, plain)),
            (function(other, xp.asarray(A)), function(plain, A)),
        ):
            assert type(got) is xp.Array
            np.testing.assert_array_equal(np.asarray(got), want, strict=True)


@pytest.mark.parametrize("name", [name.rstrip("_") for name in BINARY[:13]])
def test_in_place_operators_write_through_views(name):
    function, want = getattr(operator, f"i{name}"), A.astype(float if name == "truediv" else np.int32)
    base = xp.asarray(want, copy=True)
    view = base[...]
    assert function(view, xp.asarray(B)) is view
    np.testing.assert_array_equal(np.asarray(base), function(want, B), strict=True)


@pytest.mark.parametrize(
    "name, other, kind",
    [
        ("iadd", 0.5, TypeError),
        ("itruediv", 2, TypeError),
        ("iadd", xp.ones((3, 2, 2), dtype=xp.int8), ValueError),
        ("ipow", xp.asarray([1, -1]), ValueError),
        ("imatmul", xp.ones((2, 3), dtype=xp.int8), ValueError),
        ("imatmul", xp.ones((2, 2)), TypeError),
        ("imul", "2", TypeError),
    ],
)
def test_a_failed_in_place_operator_changes_nothing(name, other, kind):
    x = xp.asarray(A, copy=True)
    with pytest.raises(kind):
        getattr(operator, name)(x, other)
    assert x.tolist() == A.tolist()


def test_unary_operators_and_divmod():
    x = xp.asarray([-3, 4])
    results = (-x, +x, abs(x), ~x, *divmod(x, 2), *divmod(7, x))
    assert [y.tolist() for y in results] == [[3, -4], [-3, 4], [3, 4], [2, -5], [-2, 2], [1, 0], [-3, 1], [-2, 3]]


def test_an_unknown_operand_gets_its_own_turn():
    class Other:
        def __radd__(self, x):
            return "mine"

    assert xp.ones(2) + Other() == "mine"
    assert operator.eq(xp.ones(2), None) is False
    with pytest.raises(TypeError, match="unsupported operand"):
        xp.ones(2) * None


def test_python_scalars_are_weak_and_numpy_scalars_are_not():
    x = xp.ones(2, dtype=xp.float32)
    assert [(x * y).dtype for y in (2, 2.5, 2j, np.float64(2))] == [xp.float32, xp.float32, xp.complex64, xp.float64]
    with pytest.raises(OverflowError, match=r"add: 300 .* int8"):
        xp.ones(2, dtype=xp.int8) + 300


def test_integers_compare_exactly_beyond_their_range():
    assert (xp.asarray([0, 255], dtype=xp.uint8) > -1).tolist() == [True, True]
    assert (xp.asarray([2**63 - 1]) < 10**40).tolist() == [True]
    assert (xp.asarray([2**63 - 1, -1]) < xp.asarray([2**63, 0], dtype=xp.uint64)).tolist() == [True, True]
    assert xp.isin(xp.asarray([2**62 + 1, -1]), xp.asarray([2**62, 2**62 + 1, 2**64 - 1])).tolist() == [True, False]


def test_conversions_to_python():
    assert (int(xp.asarray(-2.7)), float(xp.asarray(3)), complex(xp.asarray(1.5))) == (-2, 3.0, 1.5 + 0j)
    assert [10, 20][xp.asarray(1, dtype=xp.uint8)] == 20
    assert int(xp.asarray(2**64 - 1)) == 2**64 - 1
    assert not xp.zeros((1, 1))
    assert f"{xp.asarray(0.25):.1%} {xp.arange(2)}" == "25.0% [0 1]"
    assert xp.ones((2, 0)).tolist() == [[], []]


@pytest.mark.parametrize(
    "convert, x, kind",
    [
        (bool, xp.ones(2), ValueError),
        (bool, xp.ones(0), ValueError),
        (float, xp.ones(2), TypeError),
        (float, xp.asarray(1j), TypeError),
        (int, xp.asarray(xp.nan), ValueError),
        (int, xp.asarray(xp.inf), OverflowError),
        (operator.index, xp.asarray(1.0), TypeError),
        (operator.index, xp.asarray(True), TypeError),
        (len, xp.asarray(1), TypeError),
        (iter, xp.asarray(1), TypeError),
        (hash, xp.asarray(1), TypeError),
        (float, xp.ones((), device="meta"), ValueError),
        (xp.Array.tolist, xp.ones(2, device="meta"), ValueError),
        (xp.Array, (2,), TypeError),
        (object.__new__, xp.Array, TypeError),
        (operator.attrgetter("mT"), xp.ones(3), ValueError),
    ],
)
def test_conversions_that_have_no_answer_are_refused(convert, x, kind):
    with pytest.raises(kind):
        convert(x)


def test_an_array_is_a_sequence_of_its_rows():
    x = xp.asarray(A)
    assert len(x) == 2
    assert [row.tolist() for row in reversed(x)] == A.tolist()[::-1]
    assert 7 in x
    assert 8 not in x


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_independent(duplicate):
    x = xp.ones(2, dtype=xp.float32, device="cpu:1")
    y = duplicate(x)
    y[0] = 5
    assert (x.tolist(), y.tolist(), y.dtype, y.device) == ([1, 1], [5, 1], xp.float32, "cpu:1")


@pytest.mark.parametrize("version", [None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"])
def test_the_namespace_serves_every_version(version):
    assert xp.ones(1).__array_namespace__(api_version=version) is xp


def test_an_unknown_version_is_refused():
    with pytest.raises(ValueError, match=r"2020\.10.*2025\.12"):
        xp.ones(1).__array_namespace__(api_version="2020.10")


def test_a_view_outlives_its_parent_without_keeping_it():
    parent = xp.arange(5000.0)
    view, gone = parent[-2:], weakref.ref(parent)
    gc.disable()
    try:
        del parent
        assert gone() is None
    finally:
        gc.enable()
    xp.full(5000, -1.0)
    assert view.tolist() == [4998, 4999]
