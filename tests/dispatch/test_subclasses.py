"""Operands that answer their own ops through `__arrayx_dispatch__`, and the examples of extending arrayx."""

import copy
import gc
import pickle
import runpy
import weakref
from pathlib import Path

import numpy as np
import pytest
from records import RECORDS, Draw, leaves, map_arrays

import arrayx as xp
from arrayx._dispatch.events import Listener
from arrayx.modes import Mode, wrapper

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, run_name=None):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name=run_name)


Traced, Negated = example("wrapper_array")["Traced"], example("negated_view")["Negated"]


def mapped(convert, value):
    if type(value) is tuple:
        return tuple(mapped(convert, item) for item in value)
    return convert(value) if isinstance(value, xp.Array) else value


class Tagged(xp.Array):
    """Keeps its elements in its own memory."""

    def __new__(cls, x, *sources):
        self = x.as_subclass(cls)
        self.sources = frozenset(sources)
        return self

    def __arrayx_dispatch__(self, op, args, kwargs):
        result = op(*mapped(lambda x: x.as_subclass(xp.Array), args), **kwargs)
        return mapped(lambda y: Tagged(y, *self.sources), result)


class Declining(xp.Array):
    def __arrayx_dispatch__(self, op, args, kwargs):
        return NotImplemented


class Ones:
    def __arrayx_dispatch__(self, op, args, kwargs):
        return op(*[xp.ones(2) if arg is self else arg for arg in args], **kwargs)


each_class = pytest.mark.parametrize("cls", [Traced, Tagged])


def outcome(record, seed, convert):
    given = record.draw(Draw(record.name, seed))
    args, kwargs = map_arrays(
        lambda x: convert(xp.asarray(x)), (given.args, given.kwargs), lambda d: getattr(xp, d.name)
    )
    try:
        result = record.function(xp)(*args, **kwargs)
    except (TypeError, OverflowError, IndexError, ValueError, ZeroDivisionError) as refusal:
        return type(refusal)
    found = map(np.asarray, leaves(args[: record.writes] or result))
    return [(x.dtype, x.shape, "empty" in record.name or x.tobytes()) for x in found]


def test_every_record_is_the_same_in_a_mode_and_on_a_subclass():
    for record in RECORDS.values():
        for seed in range(3):
            expected = outcome(record, seed, lambda x: x)
            with Mode():
                assert outcome(record, seed, lambda x: x) == expected, (record.name, seed)
            for cls in (Traced, Tagged):
                assert outcome(record, seed, cls) == expected, (record.name, seed, cls)


def with_views(x):
    return xp.sum(xp.sin(x.T[1:] * 2).reshape(-1)[::2] ** 2) + xp.sum(xp.linalg.diagonal(x)) + x[1, 1]


def with_writes(x):
    y = xp.exp(x)
    row = y[0]
    z = y * y
    y[:, 1] *= x[:, 0]
    y[y > 2] = 1
    y[xp.asarray([1]), 2] = x[0, 0]
    return xp.sum(row * z)


def with_a_plain_buffer(x):
    buffer = xp.zeros(4)
    buffer[1:] = x[0] ** 2
    return xp.sum(buffer * buffer)


def with_several_results(x):
    return xp.sum(xp.linalg.svd(x, full_matrices=False)[1]) + xp.sum(xp.concat([x, x * x]) @ x.T)


PROGRAMS = [with_views, with_writes, with_a_plain_buffer, with_several_results]


def point():
    return xp.asarray([[0.1, 0.5, -0.7], [0.9, -0.2, 0.4]])


def by_tape(f, x):
    f(x.requires_grad_()).backward()
    return x.grad


WAYS = {
    "tape": by_tape,
    "grad": lambda f, x: xp.grad(f)(x),
    "jvp": lambda f, x: xp.jvp(f, (x,), (xp.ones((2, 3)),))[1],
    "twice": lambda f, x: xp.grad(lambda x: xp.sum(xp.grad(f)(x) ** 2))(x),
    "vmap": lambda f, x: xp.vmap(xp.grad(f))(xp.stack([x, -x])),
    "checkpoint": lambda f, x: xp.grad(xp.checkpoint(f))(x),
    "compile": lambda f, x: xp.grad(xp.compile(f))(x),
}


@each_class
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
def test_autograd_works_outside(cls, way):
    for f in PROGRAMS:
        np.testing.assert_allclose(way(f, cls(point(), "x")), way(f, point()))


@pytest.mark.parametrize("cls", [Traced, Negated])
@pytest.mark.parametrize("f", PROGRAMS)
def test_autograd_works_inside(cls, f):
    def through(x):
        y = f(cls(x))
        return y.inner if isinstance(y, Traced) else y

    np.testing.assert_allclose(xp.grad(through)(point()), xp.grad(lambda x: f(x if cls is Traced else -x))(point()))


def test_a_tracked_array_joins_the_graph_inside_a_wrapper():
    x, weight = xp.asarray([2.0]).requires_grad_(), xp.asarray([3.0]).requires_grad_()
    (weight * Traced(x)).inner.backward()
    assert (x.grad.tolist(), weight.grad.tolist()) == ([3], [2])
    assert xp.grad(lambda w: xp.sum(w * Traced(x)))(weight.detach()).tolist() == [2]


@pytest.mark.parametrize("f", PROGRAMS)
def test_autograd_works_outside_a_hook_that_returns_plain_arrays(f):
    np.testing.assert_allclose(xp.grad(f)(Negated(-point())), xp.grad(f)(point()))


@each_class
def test_tracked_results_keep_their_class_and_attributes(cls):
    x = cls(point(), "x").requires_grad_()
    y = xp.sum(xp.sin(x[0]))
    y.backward()
    xp.sum(x * x).backward()
    for result in (x.T[1], x * 2, y, y.detach(), x.grad, copy.deepcopy(x), xp.grad(lambda x: xp.sum(x * x))(x)):
        assert (type(result), result.sources) == (cls, {"x"})
    assert y.requires_grad


@each_class
def test_an_earlier_view_follows_its_root_onto_the_tape(cls):
    root, x = cls(xp.zeros(4), "root"), xp.asarray([2.0, 3.0]).requires_grad_()
    low, middle = root[:2], root[1:3]
    low[...] = x
    xp.sum(middle * middle + root[0]).backward()
    assert x.grad.tolist() == [2, 6]


def test_a_wrapper_can_be_made_and_written_under_vmap():
    def f(row):
        buffer = Traced(xp.zeros(4))
        buffer[1:] = row
        return (buffer[1:] * Traced(row)).inner

    assert xp.vmap(f)(point()).tolist() == (point() ** 2).tolist()


def test_as_subclass_is_a_view():
    class Plain(xp.Array):
        pass

    x = xp.ones(2).requires_grad_()
    y = x * 1
    view = y.as_subclass(Plain)
    view[0] = 5
    xp.sum(Tagged(view).as_subclass(xp.Array) * 3).backward()
    assert (type(view), type(view + 1), y.tolist(), x.grad.tolist()) == (Plain, xp.Array, [5, 1], [0, 3])


def test_the_next_operand_tries_after_not_implemented():
    declining = wrapper(Declining, 2)

    class Answering(xp.Array):
        def __arrayx_dispatch__(self, op, args, kwargs):
            return op.__name__, len(args), kwargs

    assert declining + wrapper(Answering, 2) == ("add", 2, {})
    assert xp.concat([declining, wrapper(Answering, 2)]) == ("concat", 1, {"axis": 0})
    with pytest.raises(TypeError, match=r"add is not implemented by .* Declining"):
        declining + 1


def test_an_object_that_is_no_array_gets_ops_and_operators():
    x = xp.asarray([2.0, 3.0])
    assert [y.tolist() for y in (x - Ones(), Ones() - x, xp.ops.sum(Ones()))] == [[1, 2], [-1, -2], 2]
    assert xp.grad(lambda x: x @ Ones())(x).tolist() == [1, 1]
    x[...] = Ones()
    x += Ones()
    assert x.tolist() == [2, 2]


def test_modes_see_the_ops_of_a_hook():
    x = Negated(xp.ones(2))
    with xp.profiler.profile() as profile:
        xp.exp(x)
    assert list(profile.ops) == ["negative", "exp"]


def test_a_hook_tells_the_modes_that_it_runs():
    class Listening(Mode, Listener):
        def on_hooked(self, x):
            heard.append(x)

    x, heard = Negated(xp.ones(2)), []
    with Listening():
        xp.exp(x)
    assert [given is x for given in heard] == [True]


def test_a_wrapper_is_read_through_its_hook():
    x = Negated(xp.asarray([1.0, 2.0]))
    assert repr(x) == str(x) == "Negated(..., shape=(2,), dtype=float64)"
    assert x.tolist() == np.asarray(x).tolist() == np.from_dlpack(x).tolist() == [-1, -2]
    assert float(x[1]) == -2


@pytest.mark.parametrize(
    ("use", "kind", "message"),
    [
        (lambda x: x.as_subclass(xp.Array), TypeError, "no memory"),
        (xp.nn.Parameter, TypeError, "no memory"),
        (pickle.dumps, TypeError, "no memory"),
        (lambda x: np.asarray(x, copy=False), ValueError, "no memory"),
        (lambda x: x.__dlpack__(copy=False), BufferError, "no memory"),
        (lambda x: (x.delete(), x + 1), RuntimeError, "deleted"),
        (lambda x: wrapper(Declining, 2).tolist(), TypeError, "assign is not implemented"),
        (lambda x: wrapper(Declining, -1), ValueError, "negative"),
        (lambda x: wrapper(xp.Array, 2), TypeError, "needs an __arrayx_dispatch__"),
        (lambda x: wrapper(type("Slotted", (Declining,), {"__slots__": ("a",)}), 2), TypeError, "__slots__"),
        (lambda x: xp.vmap(Tagged)(xp.ones(2)), TypeError, "wrapper_like"),
        (lambda x: xp.ones(1).as_subclass(int), TypeError, "subclass"),
        (lambda x: x + xp.ones(2, device="cpu:1"), ValueError, "cpu:1"),
    ],
)
def test_refusals(use, kind, message):
    with pytest.raises(kind, match=message):
        use(Traced(xp.ones(2)))


def test_a_wrapper_that_holds_its_own_view_is_collected():
    x = Traced(xp.ones(2))
    x.first, inner = x[:1], weakref.ref(x.inner)
    del x
    gc.collect()
    assert inner() is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("logging_mode", "cos(float64[3]) -> float64[3]"),
        ("wrapper_array", "[5.0, 7.0] ['amount']\n[5. 7.] ['amount', 'price']"),
        ("negated_view", "[ 7.  8.  9. 10.] ['subview', 'subtract']\n[-5. -5.  2.  3.]"),
        ("verify_with_numpy", "matmul"),
        ("sparse_gradient", "rows [3, 99999, 3]"),
    ],
)
def test_the_examples_run(name, expected, capsys):
    example(name, "__main__")
    assert expected in capsys.readouterr().out


def test_the_verifying_mode_finds_a_wrong_op():
    class Wrong(Mode):
        def dispatch(self, op, args, kwargs):
            return xp.cos(*args) if op is xp.ops.sin else op(*args, **kwargs)

    with pytest.raises(AssertionError, match="sin"), Wrong(), example("verify_with_numpy")["Verifying"]():
        xp.sin(xp.ones(2))


def test_the_sparse_gradient_equals_the_dense_one():
    def loss(table):
        return xp.sum(xp.nn.functional.embedding(xp.asarray([[3, 1], [3, 0]]), table) ** 2)

    table = xp.reshape(xp.arange(10.0), (5, 2))
    with example("sparse_gradient")["SparseGradient"](table):
        sparse = xp.grad(loss)(table)
    assert sparse.dense is None
    assert sparse.tolist() == xp.grad(loss)(table).tolist()


@pytest.mark.parametrize(
    "use",
    [
        lambda x: xp.grad(lambda x: xp.sum(Traced(x)))(x),
        lambda x: xp.jvp(lambda x: Traced(x) * 2, (x,), (x,)),
        lambda x: xp.vmap(Traced)(x),
        lambda x: Traced(x.requires_grad_()).detach(),
        lambda x: xp.custom_jvp(xp.sin)(Traced(x.requires_grad_())),
    ],
)
def test_what_would_miss_an_array_that_is_tracked_inside_raises(use):
    with pytest.raises(TypeError, match="the tracked array that this Traced holds"):
        use(xp.ones(2))


def test_instantiating_a_subclass_names_the_way_to_do_it():
    with pytest.raises(TypeError, match=r"x\.as_subclass\(Plain\)"):
        type("Plain", (xp.Array,), {})([1, 2])
