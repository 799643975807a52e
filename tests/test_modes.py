"""The stack of modes."""

import threading

import arrayx as xp
from arrayx.modes import Mode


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
    assert log.names == ["ones", "subview", "update", "subview", "assign", "var", "sqrt", "item"]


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
