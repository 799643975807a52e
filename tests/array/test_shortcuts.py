"""An operator on small, plain arrays skips its method, and must do just what that does."""

import itertools
import operator
import sys

import numpy as np
import pytest

import arrayx as xp

BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul lt le eq ne gt ge"
IN_PLACE = "iadd isub imul itruediv ifloordiv imod iand ior ixor ilshift irshift"


def operands():
    ints = xp.asarray([[3, -2], [1, 5]])
    arrays = [
        ints,
        ints[:, 0],
        ints[0, 0],
        ints[1, 1, ...],
        ints / 2,
        ints > 1,
        xp.ones(3),
        xp.broadcast_to(ints, (2, 2)),
    ]
    return [*arrays, xp.ones(2, device="cpu:1"), 2, -1.5, True, 2**70, np.float32(2), None]


def outcome(function, *args):
    try:
        y = function(*args)
    except (TypeError, ValueError, IndexError, OverflowError) as refusal:
        return type(refusal), str(refusal)
    return repr(y), getattr(y, "_is_scalar", None), y is args[0], repr(args)


@pytest.mark.parametrize("name", [*BINARY.split(), *IN_PLACE.split(), "getitem"])
def test_a_binary_operator_is_its_method(name):
    for i, k in itertools.product(range(9), range(len(operands()) - 1)):
        (a, b), (c, d) = ((values[i], values[k]) for values in (operands(), operands()))
        assert outcome(getattr(operator, f"__{name}__"), a, b) == outcome(getattr(xp.Array, f"__{name}__"), c, d)


@pytest.mark.parametrize("function", [operator.neg, abs, operator.invert, bool, float, operator.index])
def test_a_unary_operator_is_its_method(function):
    for x in operands()[:9]:
        assert outcome(function, x) == outcome(getattr(xp.Array, f"__{function.__name__}__"), x)


@pytest.mark.parametrize("key", [0, -1, 2, (1, 1), (0, -3), (slice(None), 1), (), ..., (0, 0, 0)])
def test_a_write_by_index_is_its_method(key):
    for i, k in itertools.product(range(9), range(len(operands()))):
        (a, b), (c, d) = ((values[i], values[k]) for values in (operands(), operands()))
        assert outcome(operator.setitem, a, key, b) == outcome(xp.Array.__setitem__, c, key, d)


def test_a_subclass_keeps_its_own_operators():
    class Loud(xp.Array):
        def __radd__(self, other):
            return "radd"

        def __getitem__(self, key):
            return "item"

    x = xp.ones(2)
    loud = x.as_subclass(Loud)
    assert (x + loud, 1 + loud, loud[0]) == ("radd", "radd", "item")
    assert (loud + x).tolist() == (3 - loud).tolist() == (x + x * loud).tolist() == [2, 2]


def test_an_error_from_python_code_is_raised_once():
    class Bound:
        calls = 0

        def __index__(self):
            Bound.calls += 1
            raise KeyError

    with pytest.raises(KeyError):
        xp.ones(3)[: Bound()]
    assert Bound.calls == 1


def test_the_shortcuts_run_no_python_and_keep_no_reference():
    x, frames = xp.ones((3, 3)), []
    before = sys.getrefcount(x)
    sys.setprofile(lambda frame, event, arg: frames.append(frame.f_code.co_name) if event == "call" else None)
    for _ in range(99):
        x[0, :2] += -x[1, 1] * x[:2, 0] @ x[:2, :2] if x[2, 2] > 0 else 0
    sys.setprofile(None)
    assert (frames, sys.getrefcount(x)) == ([], before)
