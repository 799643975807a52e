"""The interpreter stack."""

import threading

import arrayx as xp
from arrayx._dispatch import interpreting, run_below


class Log(list):
    def process(self, row, args):
        self.append(row.name)
        return run_below(row, args)


class Doubling:
    def process(self, row, args):
        return xp.multiply(run_below(row, args), 2)


def test_an_active_interpreter_sees_every_row():
    with interpreting(log := Log()):
        x = xp.ones(3)
        x[1:] += 2
        float(xp.std(x))
    xp.exp(x)
    assert log == ["ones", "subview", "update", "subview", "assign", "var", "sqrt", "item"]


def test_an_interpreters_own_ops_go_to_the_one_below():
    with interpreting(log := Log()), interpreting(Doubling()):
        x = xp.ones(1)
    assert (x.tolist(), log) == ([2], ["multiply"])


def test_an_interpreter_does_not_see_other_threads():
    with interpreting(log := Log()):
        thread = threading.Thread(target=xp.ones, args=[1])
        thread.start()
        thread.join()
    assert log == []


def test_an_interpreter_sees_tracked_ops_and_the_backward_pass():
    x = xp.ones(1).requires_grad_()
    with interpreting(log := Log()):
        xp.sin(x).backward()
    assert log == ["sin", "ones", "cos", "chain_multiply"]
