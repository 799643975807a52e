"""The interpreter check, and the base record that views share."""

import gc
import threading
import weakref

import numpy as np
import pytest

import arrayx as xp
from arrayx._dispatch import interpreting, run_on_backend


class Log(list):
    def process(self, row, args):
        self.append(row.name)
        return run_on_backend(row, args)


class Doubling:
    def process(self, row, args):
        return xp.multiply(run_on_backend(row, args), 2)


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


def test_tracking_a_base_reaches_views_taken_earlier_and_no_other_array():
    x, other = xp.zeros((2, 2)), xp.zeros(2)
    earlier = x.T[0, :]
    x._base.tracker = log = Log()
    _ = other + other, earlier + other, -earlier[::-1]
    assert log == ["add", "subview", "negative"]
    for export in (np.asarray, np.from_dlpack):
        with pytest.raises(BufferError, match="detach"):
            export(earlier)


def test_a_cycle_through_a_tracker_is_collected():
    x = xp.zeros(2)
    x._base.tracker = Log([x])
    gone = weakref.ref(x)
    del x
    gc.collect()
    assert gone() is None
