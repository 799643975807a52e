"""The stack of modes."""

import dataclasses
import math
import threading

import pytest

import arrayx as xp
from arrayx.modes import Mode, stop_at_nan


class Log(Mode):
    def __init__(self):
        self.names = []

    def dispatch(self, op, args, kwargs):
        self.names.append(op.__name__)
        return op(*args, **kwargs)


class Doubling(Mode):
    def dispatch(self, op, args, kwargs):
        return xp.multiply(op(*args, **kwargs), 2)


def test_a_mode_sees_every_row():
    with Log() as log:
        x = xp.ones(3)
        x[1:] += 2
        float(xp.std(x))
    xp.exp(x)
    assert log.names == ["ones", "subview", "update", "subview", "assign", "std", "item"]


def test_a_modes_own_ops_go_to_the_one_below():
    with Log() as log, Doubling():
        x = xp.ones(1)
    assert (x.tolist(), log.names) == ([2], ["ones", "multiply"])


def test_a_mode_does_not_see_other_threads():
    with Log() as log:
        thread = threading.Thread(target=xp.ones, args=[1])
        thread.start()
        thread.join()
    assert log.names == []


def test_a_mode_sees_tracked_ops_and_the_backward_pass():
    x = xp.ones(1).requires_grad_()
    with Log() as log:
        xp.sin(x).backward()
    assert log.names == ["sin", "ones", "cos", "chain_multiply"]


def test_a_mode_is_left_after_an_exception_and_can_be_entered_again():
    log = Log()
    with pytest.raises(ValueError, match="reshape"), log:
        xp.reshape(xp.ones(3), 2)
    xp.zeros(1)
    with log, log:
        xp.eye(1)
    xp.zeros(1)
    assert log.names == ["ones", "reshape", "eye", "eye"]


def test_modes_can_be_left_out_of_order():
    first, second = Log().__enter__(), Log().__enter__()
    first.__exit__()
    xp.ones(1)
    second.__exit__()
    xp.zeros(1)
    assert (first.names, second.names) == ([], ["ones"])
    with pytest.raises(RuntimeError, match="has not entered"):
        first.__exit__()


def test_one_mode_serves_several_threads():
    def work():
        with log:
            xp.ones(1)
        xp.zeros(1)

    with Log() as log:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        xp.eye(1)
    assert log.names == ["ones", "eye"]


def test_the_tape_differentiates_at_the_value_that_replaced_an_op():
    class Rounding(Mode):
        def dispatch(self, op, args, kwargs):
            return xp.round(op(*args)) if op is xp.ops.exp else op(*args, **kwargs)

    x = xp.asarray([1.0, 2.0]).requires_grad_()
    with Rounding():
        y = xp.exp(x)
    xp.sum(y * y).backward()
    assert (y.tolist(), x.grad.tolist()) == ([3, 7], [18, 98])


def accumulate(x):
    xp.ops.accumulate(x, (xp.asarray([2]),), 0, -xp.inf)


def subtract_in_place(x):
    x -= xp.inf


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: xp.log(x - 1), "log made"),
        (lambda x: xp.log(xp.asarray([xp.nan, -1])), "log made"),
        (lambda x: xp.sum(xp.concat([x, -x])), "sum made"),
        (lambda x: x @ xp.zeros(3), "matmul made"),
        (lambda x: xp.astype(x, xp.complex128) * 0, "multiply made"),
        (accumulate, "accumulate made"),
        (subtract_in_place, "subtract in place made"),
        (lambda x: xp.grad(lambda x: xp.sqrt(x) - xp.sqrt(x))(x[0]), "add made a NaN, in the backward pass"),
    ],
)
def test_stop_at_nan_names_the_op_and_the_line(function, message):
    with pytest.raises(FloatingPointError, match=message) as raised, stop_at_nan(), Log():
        function(xp.asarray([0, 1, xp.inf]))
    assert f'file "{__file__}", line {function.__code__.co_firstlineno + (function.__name__ != "<lambda>")}:' in str(
        raised.value
    )


def test_stop_at_nan_lets_a_nan_be_passed_on():
    with stop_at_nan():
        xp.full(100, xp.nan)  # whose memory `empty` may get
        x = xp.empty(100)
        x[...] = 1
        x[0] = xp.nan
        x += 1
        xp.log(-xp.ones(1, device="meta"))
        assert xp.isnan(xp.sum(xp.exp(x[::-1]) * xp.nan))


def test_a_subclass_may_name_and_freeze_its_attributes_as_it_likes():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Mode):
        _entries: str = "its own"

    with Frozen() as mode, mode:
        assert xp.ones(1).tolist() == [1]
    assert vars(mode) == {"_entries": "its own"}


@pytest.mark.parametrize("answer", [None, NotImplemented])
def test_a_mode_that_gives_no_result_is_named(answer):
    class Forgetful(Mode):
        def dispatch(self, op, args, kwargs):
            return answer

    with Forgetful(), pytest.raises(TypeError, match=r"Forgetful\.dispatch returned .* for the op ones"):
        xp.ones(1)


def test_a_checkpoint_repeats_its_ops_within_their_modes():
    class Shifted(Mode):
        def dispatch(self, op, args, kwargs):
            return op(*args, **kwargs) + (op is xp.ops.sin)

    def f(x, wrap):
        with Shifted():
            return wrap(lambda x: xp.sin(x) ** 2)(x)

    assert float(xp.grad(f)(0.5, xp.checkpoint)) == pytest.approx(2 * (math.sin(0.5) + 1) * math.cos(0.5))


def test_library_functions_make_no_nan_of_their_own():
    x = xp.asarray([math.inf, -math.inf, 1.0])
    with stop_at_nan():
        assert xp.allclose(x, x, rtol=0)
        assert xp.all(xp.random.default_rng(0).gamma(0.1, size=2000) >= 0)
