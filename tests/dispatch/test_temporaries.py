"""A result takes the memory of an operand that dies with the op, and never of one that something can still reach."""

import functools
import operator
import sys
import types
import weakref

import numpy as np
import pytest
from lazy_object_proxy import Proxy

import arrayx as xp

N = 1 << 17

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 14), reason="reference counts do not say who holds an object")


@pytest.mark.parametrize(
    "expression, arrays",
    [("x + x + x + 1", 1), ("2 / -(x * 3)", 1), ("xp.exp(xp.sin(x - 1))", 1), ("(x + 1) * (x + 2) - x", 2)],
)
def test_an_expression_reuses_its_temporaries(expression, arrays, python):
    report = "print(xp.memory_stats()['peak_bytes'], float(y[-1]))"
    code = f"import arrayx as xp; x = xp.ones({N}); y = {expression}; {report}"
    peak, value = map(float, python("-c", code).split())
    assert round(peak / (8 * N)) == 1 + arrays
    assert value == pytest.approx(eval(expression, {"x": 1.0, "xp": np}))


def ones():
    return xp.ones(N)


class Holder:
    def __init__(self):
        self.x = ones()

    def __add__(self, other):
        return self.x + other


def test_an_array_with_one_holder_is_left_alone():
    named, held, listed, keyed = ones(), Holder(), [ones(), 1.0], {"x": ones()}
    named + 1, -named, named.__add__(1), xp.Array.__neg__(named), xp.exp(named)
    held + 1, held.x * 2, xp.exp(held.x)
    listed[0] + 1, operator.add(*listed), xp.add(*listed), sum(listed), list(map(xp.exp, listed[:1])), keyed["x"] + 1
    packed, bound, method = (ones(), 1.0), functools.partial(operator.add, ones()), ones().__add__
    operator.add(*packed), xp.add(*packed), bound(1.0), method(1.0)
    results = []
    results += map(bound, [1.0, 1.0])
    for x in (named, held.x, listed[0], keyed["x"], packed[0], bound.args[0], method.__self__):
        assert xp.all(x == 1)


def test_an_array_behind_a_forwarded_operator_is_left_alone():
    class Forwarding:
        __mul__, __neg__ = ones().__mul__, ones().__neg__

    forwarding, proxy = Forwarding(), types.MappingProxyType(xp.ones(N, dtype=xp.int64))
    for _ in range(2):
        found = (forwarding * 3)[0], (-forwarding)[0], (proxy | 2)[0], proxy[0]
        assert found == (3, -1, 3, 1)


@pytest.mark.parametrize("expression", ["-p", "+p", "~p", "abs(p)", "p + 1", "1 - p", "p * (x + 1)", "-p - -p"])
def test_an_array_behind_a_proxy_is_left_alone(expression):
    p, x = Proxy(lambda: xp.full(N, -3)), xp.ones(N, dtype=xp.int64)
    assert eval(expression, {"p": p, "x": x})[0] == eval(expression, {"p": -3, "x": 1})
    assert xp.all(p.__wrapped__ == -3)


def test_an_array_that_has_left_the_stack_for_a_proxy_is_left_alone():
    proxy = Proxy(None)
    proxy.__wrapped__ = xp.full(N, 3.0)  # the slot that held it still points to it
    assert (-proxy)[0] == -3
    assert xp.all(proxy.__wrapped__ == 3)


def test_temporaries_are_found_under_whatever_else_is_on_the_stack():
    addresses = []

    def made():
        x = ones()
        addresses.append(np.asarray(x).ctypes.data)
        return x

    def results():
        for _ in range(2):
            try:
                raise KeyError
            except KeyError:
                with xp.no_grad():
                    yield [0, (1, -made() if addresses else 2 * made())][1][1]
        yield from [made() + 1 for _ in range(2)]

    assert [np.asarray(y).ctypes.data for y in list(results())] == addresses


def test_an_array_that_numpy_holds_is_left_alone():
    objects = np.empty(1, object)
    objects[0] = ones()
    objects + 1, -objects, 2 * objects
    assert xp.all(objects[0] == 1)


@pytest.mark.parametrize("keep", [lambda x: x[::2], np.asarray, np.from_dlpack, xp.from_dlpack, lambda x: x.detach()])
def test_memory_that_something_shares_is_left_alone(keep):
    kept = []

    def shared():
        x = ones()
        kept.append(keep(x))
        return x

    shared() + 1, xp.exp(shared())
    assert all((np.asarray(x) == 1).all() for x in kept)


def test_imported_memory_and_views_are_left_alone():
    outside, base = np.ones(N), ones()
    xp.asarray(outside) + 1, xp.exp(xp.from_dlpack(outside)), base[:] + 1, xp.exp(xp.reshape(base, (2, -1)))
    assert (outside == 1).all()
    assert xp.all(base == 1)


def test_a_weakly_referenced_array_keeps_its_memory():
    references = []

    def watched():
        x = ones()
        references.append((weakref.ref(x), np.asarray(x).ctypes.data))
        return x

    result = watched() + 1
    assert np.asarray(result).ctypes.data != references[0][1]


def test_a_result_has_the_layout_that_it_would_have_had():
    x = xp.reshape(xp.arange(float(N)), (256, -1))
    y = xp.asarray(x.T, copy=True).T
    for first, second in ((x, y), (y, x), (y, y), (y[:1], y)):
        named = first * 1
        want, got = np.asarray(named - second), np.asarray(first * 1 - second)
        assert got.strides == want.strides
        np.testing.assert_array_equal(got, want)


def test_gradients_keep_the_values_that_they_saved():
    x = xp.linspace(0.0, 1.0, N)
    np.testing.assert_allclose(xp.grad(lambda t: xp.sum(xp.exp(t * (x + 1)) * 2))(x), 2 * (x + 1) * xp.exp(x * (x + 1)))
