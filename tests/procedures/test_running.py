"""A procedure as a step of a program: its operands, its memory, its calls of the core and its failures."""

import ctypes
import gc
import weakref

import pytest
from random_procedures import assert_alike, random_procedure
from written_procedures import assert_as_interpreted, code_of, head, interrupt, procedure_of, row

import arrayx as xp
from arrayx._compiler.machine.routines import current_emitter
from arrayx._compiler.procedures import building
from arrayx._compiler.procedures.routines import code_for
from arrayx._compiler.programs import run_part
from arrayx._ffi import close_watch, lib, open_watch, read_watch
from arrayx._graph.control import perform
from arrayx._procedures.statements import Failed, Value
from arrayx.devices import CPU

pytestmark = pytest.mark.skipif(current_emitter() is None, reason="needs machine code")


def live_bytes():
    gc.collect()
    return xp.memory_stats()["live_bytes"]


def peak_of(function, *args):
    """Return by how much the live bytes rise at most."""
    before, watch = live_bytes(), open_watch()
    try:
        function(*args)
        return read_watch(watch)[1] - before
    finally:
        close_watch(watch)


def running_sums(w, x, n):
    def turn(i, total):
        total = w.compute("add", total, w.load(x, [i := w.index(i, w.length(x, 0))]))
        w.store(x, [i], total)
        return [total]

    return w.loop((0, n, 1), [w.number(0.0, xp.float64)], turn)


def doubling(w, x):
    w.loop((0, x.shape[0], 1), [], lambda i: w.store(x, [i], w.compute("multiply", w.load(x, [i]), 2.0)) or [])
    return []


def fibonacci(w, a, b, n):
    """Each turn makes arrays by both the code and the core, and carries them for two more."""

    def turn(i, a, b):
        total = row(w, "add", (a, b), a.shape)
        return [b, row(w, "sort", (row(w, "remainder", (total, 1000.0), a.shape), 0, True, True), a.shape)]

    return w.loop((0, n, 1), [a, b], turn)


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("is_lowered", [True, False])
def test_random_procedures_give_what_the_interpreter_does(seed, is_lowered, monkeypatch):
    if not is_lowered:
        monkeypatch.setattr(building, "lowered", lambda procedure, *rest: procedure)
    procedure, operands = random_procedure(1000 + seed)
    assert_alike(lambda: perform(procedure, tuple(operands)), procedure, operands)


def test_a_failure_has_written_nothing():
    x, n = xp.arange(5.0), xp.asarray(6)
    procedure = procedure_of(running_sums, [x, n], (0,))

    def update(x, n):
        x[...] = perform(procedure, (x, n))[0]

    for function in (update, xp.compile(xp.make_graph(update, x, n))):
        with pytest.raises(Failed):
            function(x, n)
        assert x.tolist() == [0, 1, 2, 3, 4]


def test_a_scan_can_hold_one():
    x, n = xp.arange(5.0), xp.asarray(3)
    procedure = procedure_of(running_sums, [x, n], (0,))
    graph = xp.make_graph(lambda x, n: xp.scan(lambda x, _: perform(procedure, (x, n)), x, None, length=3), x, n)
    for function in (graph, xp.compile(graph)):
        last, totals = function(x, n)
        assert (last.tolist(), totals.tolist(), x.tolist()) == ([0, 1, 5, 3, 4], [3, 4, 5], [0, 1, 2, 3, 4])


def test_an_input_is_written_in_place_if_nothing_can_fail():
    x = xp.ones(1 << 16)
    procedure = procedure_of(doubling, [x], (0,))

    @xp.compile
    def double(x):
        x[...] = perform(procedure, (x,))[0]

    double(x)
    assert peak_of(double, x) < x.size and xp.all(x == 4)


def counting(w, table, keys):
    def turn(i):
        key = w.index(w.load(keys, [i]), table.shape[0])
        w.store(table, [key], w.cast(w.compute("add", w.load(table, [key]), 1), table.dtype))
        return []

    return w.loop((0, keys.shape[0], 1), [], turn)


@pytest.mark.parametrize("dtype", [xp.uint8, xp.float32, xp.complex128])
@pytest.mark.parametrize("length", [10, 1 << 18])
def test_inputs_are_put_back_whatever_fails(dtype, length):
    table, good, bad = xp.zeros(length, dtype=dtype), xp.asarray([3, 5, 3]), xp.asarray([3, 3, length])
    procedure = procedure_of(counting, [table, good], (0,))

    def update(table, first, second, last):
        table[...] = perform(procedure, (perform(procedure, (table, first))[0], second))[0]
        return xp.take(table, last)

    run = xp.compile(xp.make_graph(update, table, good, good, good))
    for _ in range(2):
        run(table, *(keys := [xp.asarray(good, copy=True) for _ in range(3)]))
    assert peak_of(run, table, *keys) < 1 << 14
    for place in range(3):
        with pytest.raises((Failed, IndexError)):
            run(table, *keys[:place], bad, *keys[place + 1 :])
        assert table[:6].tolist() == [0, 0, 0, 12, 0, 6]


def test_an_operand_that_is_read_later_is_copied():
    x = xp.ones(100)
    procedure = procedure_of(doubling, [x], (0,))

    @xp.compile
    def update(x):
        fresh, (doubled,) = x + 1, perform(procedure, (x,))
        again = perform(procedure, (fresh,))[0] + fresh + x
        x[...] = doubled
        return again

    assert [float(update(x)[0]) for _ in range(3)] == [7, 11, 19]


@pytest.mark.parametrize("length", [3, 5000])
def test_carried_arrays_keep_their_memory_and_it_does_not_grow(length):
    operands = [xp.arange(float(length)), xp.ones(length), xp.asarray(12)]
    procedure = procedure_of(fibonacci, operands)
    assert_as_interpreted(procedure, operands)
    peaks = [peak_of(perform, procedure, (*operands[:2], xp.asarray(turns))) for turns in (12, 120)]
    assert peaks[0] == peaks[1]


@pytest.mark.parametrize("length", [2, 700])
def test_an_array_that_a_branch_keeps_outlives_many_turns(length):
    def write(w, x):
        def turn(i, best, last):
            new = row(w, "add", (last, w.cast(i, xp.float64)), x.shape)
            is_kept = w.compute("equal", w.exact("remainder", i, 7), 2)
            return [*w.branch(is_kept, [x], lambda: [new], lambda: [best]), new]

        return w.loop((0, 20, 1), [x, x], turn)

    assert_as_interpreted(procedure_of(write, [x := xp.arange(float(length))]), [x])


def test_lengths_may_be_known_only_in_the_turn():
    def write(w, x):
        def turn(i, total):
            part = head(w, x, i)
            kept = row(w, "compress", (part, row(w, "greater", (part, 0.0), (None,), xp.bool)), (None,))
            sums = row(w, "cumulative_sum", (row(w, "sort", (kept, 0, False, True), (None,)), 0, None, False), (None,))
            ramp = row(w, "linspace", (total, 1, w.length(sums, 0), True, xp.float64, CPU), (None,))
            return [row(w, "mean", (row(w, "concat", ((sums, ramp, x), 0), (None,)), None, False), None)]

        return w.loop((0, 300, 7), [w.number(0.5, xp.float64)], turn)

    assert_as_interpreted(procedure_of(write, [x := xp.sin(xp.arange(300.0))]), [x])


def test_a_row_with_several_results():
    def write(w, a):
        def turn(i, total):
            corner = w.view(a, [0, 0], [[1, 0], [0, 1]], [i, i])
            values, _ = w.add("row", "eigh", (corner,), [Value(a.dtype, (None,)), Value(a.dtype, (None, None))])
            return [w.compute("add", total, w.load(values, [0]))]

        return w.loop((1, 6, 1), [w.number(0.0, xp.float64)], turn)

    assert_as_interpreted(procedure_of(write, [a := xp.cos(xp.arange(36.0)).reshape(6, 6)]), [a])


@pytest.mark.parametrize("columns", [2, 4])
def test_a_reshape_of_varying_lengths_is_a_view_where_it_can_be(columns):
    def write(w, a, n):
        part = w.view(a, [0, 0], [[1, 0], [0, 1]], [3, w.index(n, 5)])
        (flat,) = w.add("alias", "reshape", (part, (-1,), None), [Value(a.dtype, (None,))])
        w.store(flat, [3], -1.0)
        return [w.load(flat, [4]), *w.add("overlap", "", (flat, a), [Value(xp.int64)])]

    operands = [xp.arange(12.0).reshape(3, 4), xp.asarray(columns)]
    assert int(assert_as_interpreted(procedure_of(write, operands, (0,)), operands)[-1]) == (columns == 4)


@pytest.mark.parametrize("turns", range(4))
def test_overlap_follows_arrays_through_loops(turns):
    def write(w, x, n):
        own = w.new("zeros", [4], xp.float64, CPU)
        a, b = w.loop((0, n, 1), [x, own], lambda i, a, b: [b, a])
        pairs = (a, x), (a, b), (head(w, a, 2), own), (head(w, b, 4), x)
        return [w.add("overlap", "", pair, [Value(xp.int64)])[0] for pair in pairs]

    operands = [xp.ones(4), xp.asarray(turns)]
    assert_as_interpreted(procedure_of(write, operands), operands)


def test_results_share_no_memory():
    def write(w, x):
        y = row(w, "exp", (x,), x.shape)
        return [y, y, x]

    x = xp.zeros(1000)
    results = assert_as_interpreted(procedure_of(write, [x]), [x])
    assert len({y._storage for y in (x, *results)}) == 4


@pytest.mark.parametrize(("length", "raised"), [(-1, Failed), (2**32, Failed), (2**27, MemoryError)])
def test_impossible_lengths(length, raised):
    def write(w, n):
        x = w.new("zeros", [n, n], xp.float64, CPU)
        return [row(w, "sum", (row(w, "cumulative_sum", (x, 0, None, False), x.shape), None, None, False), None)]

    with pytest.raises(raised):
        perform(procedure_of(write, [n := xp.asarray(length)]), (n,))


def test_an_error_of_the_core_is_a_failure_that_leaks_nothing():
    def write(w, a):
        def turn(i, x):
            return [row(w, "inv", (row(w, "multiply", (x, w.cast(i, xp.float64)), a.shape),), a.shape)]

        return w.loop((3, -2, -1), [a], turn)

    procedure, before = procedure_of(write, [a := xp.eye(40)]), live_bytes()
    with pytest.raises(Failed, match="inv"):
        perform(procedure, (a,))
    assert live_bytes() == before


def test_a_lack_of_memory_at_any_point_leaks_nothing():
    operands = (xp.arange(900.0), xp.ones(900), xp.asarray(4))
    procedure = procedure_of(fibonacci, operands)
    run = xp.compile(xp.make_graph(lambda *given: perform(procedure, given), *operands))
    expected, before, refused = [y.tolist() for y in run(*operands)], live_bytes(), 1
    for allowed in range(1000):
        lib.ax_refuse_allocations(allowed, 2)
        try:
            found = run(*operands)
        except MemoryError:
            found = None
        finally:
            refused = lib.ax_refuse_allocations(0, 0)
        assert found is None or [y.tolist() for y in found] == expected
        del found
        assert xp.memory_stats()["live_bytes"] == before
        if not refused:
            break
    assert 10 < allowed < 999


def test_a_signal_stops_it_and_leaks_nothing():
    operands = (xp.arange(900.0), xp.ones(900), xp.asarray(2**60))
    procedure = procedure_of(fibonacci, operands)
    code_of(procedure, operands)
    before = live_bytes()
    interrupt(perform, procedure, operands)
    assert live_bytes() == before


@pytest.mark.parametrize("second", [1.0, 2.0])
def test_a_long_trial_serves_only_the_next_run_and_only_with_its_operands(second):
    def write(w, x):
        def turn(i):
            w.store(x, [0], w.compute("add", w.load(x, [0]), w.load(x, [1])))
            return []

        w.loop((0, 20_000_000, 1), [], turn)
        return [w.load(x, [0])]

    def is_remembered():
        return bool(ctypes.c_void_p.from_address(code_of(procedure, [x]).memo).value)

    procedure = procedure_of(write, [x := xp.asarray([0.0, 1.0])], (0,))
    graph = xp.make_graph(lambda x: perform(procedure, (x,)), x)
    run_part(graph.nodes, {graph.inputs[0]: x}, graph.outputs)
    assert is_remembered()
    written, total = perform(procedure, (xp.asarray([0.0, second]),))
    assert (written.tolist(), float(total), is_remembered()) == ([2e7 * second, second], 2e7 * second, False)


def test_code_is_made_once_and_freed_with_its_procedure(monkeypatch):
    made = []

    def noting(*args):
        made.append(weakref.ref((code := code_for(*args)).routine))
        return code

    monkeypatch.setattr(building, "code_for", noting)
    operands = (xp.arange(77.0), xp.asarray(3))
    procedure = procedure_of(running_sums, operands, (0,))
    for _ in range(2):
        perform(procedure, operands)
    del procedure
    gc.collect()
    assert [routine() for routine in made] == [None]
