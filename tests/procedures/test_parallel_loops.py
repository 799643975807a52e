"""The turns of a procedure's parallel loop, on the pool."""

import gc

import numpy as np
import pytest
from random_procedures import assert_alike, random_procedure
from written_procedures import assert_as_interpreted, code_of, head, interrupt, procedure_of, row

import arrayx as xp
from arrayx._compiler.machine.routines import current_emitter
from arrayx._compiler.procedures import outlining, sharing
from arrayx._graph.control import perform
from arrayx._procedures.statements import Failed, Order

pytestmark = pytest.mark.skipif(current_emitter() is None, reason="needs machine code")


@pytest.fixture(autouse=True)
def _threads():
    xp.set_num_threads(3)


def folding(w, x, n):
    def turn(i, total, top, count):
        term = w.load(x, [w.exact("remainder", i, x.shape[0])])
        (count,) = w.branch(
            w.compute("greater", term, 0), [count], lambda: [w.compute("add", count, 1)], lambda: [count]
        )
        return [w.compute("add", total, term), w.compute("maximum", top, term), count]

    firsts = [w.number(0.25, xp.float64), w.number(-5.0, xp.float64), w.number(7, xp.int64)]
    return w.loop((n, 0, -3), firsts, turn, Order.PARALLEL)


def spinning(w, flags, n):
    """A turn whose flag is 1 does not end, and one whose flag is 2 fails."""

    def turn(i):
        flag = w.load(flags, [w.index(i, flags.shape[0])])
        w.check(w.compute("not_equal", flag, 2), "has a bad flag")
        own = row(w, "sort", (flags, 0, False, True), flags.shape, xp.int64)
        stop = w.compute("where", w.compute("equal", flag, 1), 2**62, 0)
        (last,) = w.loop(
            (0, stop, 1), [w.load(own, [0])], lambda j, x: [w.compute("multiply", w.compute("add", x, j), 3)]
        )
        w.check(w.compute("not_equal", last, -7), "is unlucky")
        return []

    return w.loop((0, n, 1), [], turn, Order.PARALLEL)


@pytest.mark.parametrize("count", [-4, 0, 1, 2, 1000])
def test_folds_start_from_their_first_values(count):
    operands = [xp.sin(xp.arange(100.0)), xp.asarray(count)]
    assert_as_interpreted(procedure := procedure_of(folding, operands), operands)
    assert code_of(procedure, operands).parallel_loops == 1


def test_totals_have_the_same_bits_for_any_number_of_threads():
    values = np.sin(np.arange(1001.0)) * 1e6
    operands = (xp.asarray(values), xp.asarray(3_000_001))
    procedure, found = procedure_of(folding, operands), set()
    for threads in (1, 2, 3, 7, 1):
        xp.set_num_threads(threads)
        found.add(tuple(y.item() for y in perform(procedure, operands)))
    terms = values[np.arange(3_000_001, 0, -3) % 1001]
    assert list(found) == [(pytest.approx(terms.sum() + 0.25, abs=1e-2), terms.max(), 7 + (terms > 0).sum())]


def test_each_chunk_has_its_own_arrays_and_may_call_the_core():
    def write(w, x, out):
        scaled = row(w, "multiply", (x, 3.0), x.shape)

        def turn(i):
            part = row(w, "sort", (row(w, "sin", (head(w, scaled, i),), (None,)), 0, False, True), (None,))
            terms = lambda j, total: [w.compute("add", total, w.load(part, [j]))]  # noqa: E731
            w.store(out, [i], *w.loop((0, i, 2), [w.number(1.0, xp.float64)], terms, Order.PARALLEL))
            return []

        return w.loop((0, 400, 1), [], turn, Order.PARALLEL)

    values = np.arange(400.0)
    procedure = procedure_of(write, operands := (xp.asarray(values), xp.zeros(400)), (1,))
    expected = [1 + np.sort(np.sin(3 * values[:i]))[::2].sum() for i in range(400)]
    for _ in range(3):
        np.testing.assert_allclose(np.asarray(perform(procedure, operands)[0]), expected, atol=1e-10)


def _rows(a, b):
    for i in range(a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] = a[i, j - 1] * 0.5 + b[j, i]


def _from_the_row_above(a, b):
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = a[i - 1, j] * 0.5 + b[j, i]


def _along_diagonals(a, b):
    for i in range(a.shape[0] // 2):
        for j in range(a.shape[1] // 2):
            a[i + j, 0] = a[i + j, 0] * 0.5 + b[j, i] * b[i, j] - b[i, i] * b[j, j]


def _mirrored(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = a[j, i] * 0.5 + b[j, i]


def _from_both_ends(a, b):
    for i in range(-a.shape[0], a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = a[i, j] * 0.5 + i


def _through_a_scratch_row(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            b[0, j] = b[0, j] * 0.5 + a[i, j]
            a[i, j] = b[0, j]


@pytest.mark.parametrize(
    "function", [_rows, _from_the_row_above, _along_diagonals, _mirrored, _from_both_ends, _through_a_scratch_row]
)
def test_a_plain_loop_is_shared_only_if_its_turns_keep_apart(function, monkeypatch):
    monkeypatch.setattr(sharing, "_WORTH_THREADS", 2000)
    monkeypatch.setattr(outlining, "_WORTH_THREADS", 2000)
    expected = [np.sin(np.arange(1600.0) + shift).reshape(40, 40) for shift in (0, 1)]
    given, compiled = [xp.asarray(x, copy=True) for x in expected], xp.compile(function, fullgraph=True)
    function(*expected), compiled(*given)
    np.testing.assert_array_equal(given, expected)
    assert ("for the pool" in compiled.explain()) == (function is _rows)


def test_a_short_loop_stays_in_its_routine():
    def write(w, x):
        return w.loop((0, 50, 1), [], lambda i: w.store(x, [i], w.cast(i, xp.float64)) or [], Order.PARALLEL)

    operands = [xp.zeros(50)]
    assert code_of(procedure_of(write, operands, (0,)), operands).parallel_loops == 0


@pytest.mark.parametrize("seed", range(25))
def test_random_procedures_with_every_loop_in_chunks(seed, monkeypatch):
    monkeypatch.setattr(outlining, "_WORTH_THREADS", 0)
    monkeypatch.setattr(sharing, "_WORTH_THREADS", 0)
    monkeypatch.setattr(sharing, "_MANY_TURNS", 0)
    procedure, operands = random_procedure(2000 + seed)
    assert_alike(lambda: perform(procedure, tuple(operands)), procedure, operands)


def test_a_failure_stops_a_turn_that_would_not_end():
    """Python would not come to the second turn."""
    operands = (xp.asarray([2, 1, 0]), xp.asarray(3))
    procedure = procedure_of(spinning, operands)
    for _ in range(4):
        with pytest.raises(Failed, match="bad flag"):
            perform(procedure, operands)
    assert perform(procedure, (xp.asarray([0, 0, 0]), operands[1])) == ()


@pytest.mark.parametrize("flags", [[1, 0, 0], [0, 0, 1], [1, 1, 1]])
def test_a_signal_stops_all_threads(flags):
    operands = (xp.asarray(flags), xp.asarray(3))
    code_of(procedure := procedure_of(spinning, operands), operands)
    gc.collect()
    before = xp.memory_stats()["live_bytes"]
    interrupt(perform, procedure, operands)
    assert xp.memory_stats()["live_bytes"] <= before
    assert float(xp.sum(xp.ones(1 << 20))) == 1 << 20
