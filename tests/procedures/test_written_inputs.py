"""An argument that a loop writes in place is never left in a state that Python could not leave."""

import numpy as np
import pytest
from written_procedures import interrupt

import arrayx as xp
from arrayx._compiler.machine.routines import current_emitter
from arrayx._compiler.procedures import stopping

pytestmark = pytest.mark.skipif(current_emitter() is None, reason="needs machine code")


def scatter(table, keys):
    for i in xp.prange(keys.shape[0]):
        table[keys[i]] = i


@pytest.mark.parametrize("count", range(2000, 6000, 300))
def test_a_parallel_loop_that_is_nearly_worth_threads_keeps_its_journal(count):
    run, table, keys = xp.compile(scatter, fullgraph=True), xp.zeros(1 << 20), xp.arange(count) * 7
    run(table, keys)
    assert xp.all(table[keys] == xp.arange(count))


def powers(x, exponents):
    for i in range(x.shape[0]):
        x[i] **= exponents[i]


@pytest.mark.parametrize("width", [3, 40, 70_000])
def test_a_negative_power_raises_after_the_earlier_turns_ran_once(width):
    run, exponents = xp.compile(powers), xp.full((70, width), 2, dtype=xp.int8)
    run(xp.full((70, width), 3, dtype=xp.int8), exponents)
    x, exponents[60, 1] = xp.full((70, width), 3, dtype=xp.int8), -1
    with pytest.raises(ValueError, match="negative"):
        run(x, exponents)
    assert x[:, 0].tolist() == [9] * 60 + [3] * 10


def sweeps(x, y, turns):
    for _ in range(turns):
        x += 1
        y += x


def calls(x, y, turns):
    for _ in range(turns):
        x += 1
        y += xp.sort(x, axis=0)


def after_a_journal(x, y, keys):
    for i in range(keys.shape[0]):
        x[keys[i], 0] += 1
    for _ in range(keys[0]):
        x += 1
        y += x


@pytest.mark.parametrize("f", [sweeps, calls, after_a_journal])
def test_a_long_loop_that_is_stopped_has_written_nothing(f):
    def counted(x, y, keys):
        return f(x, y, keys if f is after_a_journal else keys[0])

    run, keys = xp.compile(counted, fullgraph=True), xp.zeros(100, dtype=xp.int64)
    x, y = (xp.zeros((50_000, 41)) for _ in range(2))
    run(x, y, keys)
    before, keys[0] = np.array(x), 49_999
    interrupt(run, x, y, keys)
    added = np.abs(np.asarray(x) - before).sum()
    assert not xp.any(y) and added in (0, 100 * (f is after_a_journal))


def test_a_brief_loop_finishes_first(monkeypatch):
    monkeypatch.setattr(stopping, "_BRIEF_WORK", 1 << 40)
    run, x, y = xp.compile(sweeps, fullgraph=True), xp.zeros((500, 401)), xp.zeros((500, 401))
    run(x, y, 2000)
    interrupt(run, x, y, 2000)
    turns = float(x[0, 0])
    assert turns in (2000, 4000) and xp.all(x == turns) and xp.all(y == turns * (turns + 1) / 2)
