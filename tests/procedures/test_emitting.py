"""The machine code of a procedure does what the interpreter does, and touches nothing beyond its arrays."""

import ctypes
from itertools import product

import numpy as np
import pytest
from effort import examples, seeds, some
from emulation import RUNNABLE, emitter_named, run_routine
from guarded_routines import CPU, assert_as_interpreted, emitted
from random_statements import (
    BOOL,
    INT,
    INTEGERS,
    REAL,
    RandomIndependentLoop,
    RandomProcedure,
)

import arrayx as ax
from arrayx._compiler.procedures.emitting.emission import FIRST_FAILURE, Emission
from arrayx._compiler.procedures.optimising import optimised
from arrayx._procedures.statements import EXACT, HIGHEST, LOWEST, Block, Order, Procedure, Value
from arrayx._procedures.writer import Writer
from arrayx._table.codes import Outcome
from arrayx._table.machine import Code

pytestmark = pytest.mark.parametrize("emitter", list(map(emitter_named, RUNNABLE)), ids=RUNNABLE)
EDGES = [*INTEGERS, -2, 5, 62, 65, -(2**31), 3037000499, 3037000500, -(2**62), 1 - 2**63]


def written(function, *arrays):
    """Return the block in which `function(writer, *parameters)` gives the yields. A 0-d array is a number."""
    w = Writer([Value(getattr(ax, x.dtype.name), x.shape or None) for x in arrays])
    w.block.yields = list(function(w, *w.block.params))
    return w.block


def run(routine, *arrays):
    table = np.array([x.ctypes.data for x in arrays])
    return run_routine(routine, table.ctypes.data, 0, 0)


def codes_on_vectors(block, arrays, emitter):
    words = emitted(block, block.yields, arrays, emitter)[0].b.words
    return {head & 0xFF for head in words[::7] if head >> 16 & 0xFF > 1}


@pytest.mark.parametrize("make", [RandomProcedure, RandomIndependentLoop])
@pytest.mark.parametrize("seed", seeds(examples(80, 500)))
def test_a_random_procedure(emitter, make, seed):
    made = make(seed)
    options = {"at_end": seed % 2, "hides_strides": seed % 7 == 0, "optimises": seed % 3 == 0}
    assert_as_interpreted(made.writer.block, made.arrays, emitter, **options)


def test_short_inner_loops_are_written_out_and_the_outer_one_has_vectors(emitter):
    def blur(w, x, y):
        def point(i):
            def row(p, s):
                return w.loop((0, 3, 1), [s], lambda q, t: [w.compute("add", t, w.load(x, [p, w.exact("add", i, q)]))])

            w.store(y, [i], *w.loop((0, 2, 1), [w.number(0, REAL)], row))
            return []

        return w.loop((0, 30, 1), [], point)

    arrays = [np.random.default_rng(0).normal(size=(2, 32)), np.zeros(30)]
    block = written(blur, *arrays)
    quicker = optimised(Procedure(block, (1,), [])).block
    assert assert_as_interpreted(block, arrays, emitter, optimises=True)
    assert Code.ADD in codes_on_vectors(quicker, arrays, emitter)


@pytest.mark.parametrize("name", ["less", "less_equal", "greater", "greater_equal"])
def test_a_choice_between_compared_integers_is_their_extreme(emitter, name):
    def choices(w, x, y):
        return [w.compute("where", w.compute(name, x, y), *arms) for arms in ((x, y), (y, x))]

    x, y, *found = (np.zeros((), np.int64) for _ in range(4))
    block = written(choices, x, y)
    assert {each.source.name for each in block.yields} == {"minimum", "maximum"}
    routine = emitted(block, block.yields, [x, y], emitter)[1]
    for x[()], y[()] in product([-1, 2], repeat=2):
        assert run(routine, x, y, *found) == Outcome.DONE
        assert found == ([x, y] if getattr(np, name)(x, y) else [y, x])


@pytest.mark.parametrize("name", EXACT)
def test_exact_arithmetic_gives_pythons_result_or_fails(emitter, name):
    x, y, result = (np.zeros((), np.int64) for _ in range(3))
    for known in [None, *some(EDGES)]:
        block = written(lambda w, a, b, n=known: [w.number(w.exact(name, a, b if n is None else n), INT)], x, y)
        routine = emitted(block, block.yields, [x, y], emitter)[1]
        for x[()], y[()] in product(some(EDGES), some(EDGES) if known is None else [known]):
            try:
                wanted = EXACT[name](int(x), int(y))
            except (ArithmeticError, ValueError):
                wanted = None
            fits = type(wanted) is int and LOWEST <= wanted <= HIGHEST
            assert run(routine, x, y, result) == (Outcome.DONE if fits else FIRST_FAILURE), (x, y, known)
            assert not fits or result == wanted, (x, y, known)


@pytest.mark.parametrize("order", [Order.SERIAL, Order.INDEPENDENT])
@pytest.mark.parametrize("step", [1, -1, 3, -7, 2**62, -(2**63)])
def test_a_counter_stops_at_the_ends_of_its_range(emitter, order, step):
    def total(w, start, stop):
        return w.loop((start, stop, step), [w.number(0, INT)], lambda i, s: [w.compute("add", s, i)], order)

    ends = [LOWEST, LOWEST + 1, LOWEST + 40, HIGHEST - 40, HIGHEST - 1, HIGHEST]
    for start, stop in product(ends, repeat=2):
        if not range(start, stop, step)[50:]:
            arrays = [np.array(start), np.array(stop)]
            assert assert_as_interpreted(written(total, *arrays), arrays, emitter)


@pytest.mark.parametrize("first", [5, HIGHEST - 5])
def test_a_count_is_checked_unless_it_starts_small(emitter, first):
    def count(w, start, turns):
        return w.loop((0, turns, 1), [start], lambda i, n: [w.exact("add", n, 1)])

    arrays = [np.array(first), np.array(9)]
    assert assert_as_interpreted(written(count, *arrays), arrays, emitter) == (first == 5)


@pytest.mark.parametrize("place", [0, 11, 12, 399, None])
def test_a_long_chain_of_flags(emitter, place):
    def all_positive(w, x):
        flag = w.compute("greater", w.load(x, [0]), 0)
        for i in range(1, 400):
            arms = lambda i=i: [w.compute("greater", w.load(x, [i]), 0)], lambda: [w.number(False, BOOL)]
            (flag,) = w.branch(flag, [Value(BOOL)], *arms)
        return [flag]

    x = np.where(np.arange(400) == place, -1.0, 1.0)
    assert assert_as_interpreted(written(all_positive, x), [x], emitter, optimises=True)


def test_the_statement_that_failed_is_named(emitter):
    def checks(w, x):
        for limit in range(3):
            w.check(w.compute("not_equal", x, limit), str(limit))
        return []

    x = np.array(0)
    e, routine = emitted(written(checks, x), [], [x], emitter)
    for x[()] in range(3):
        assert e.failures[run(routine, x) - FIRST_FAILURE].name == str(x)


@pytest.mark.parametrize(("start", "stop"), [(0, 40), (-3, 37), (-40, 0), (1, 41), (-41, -1), (41, 41)])
def test_indices_that_are_checked_before_a_loop_may_be_negative(emitter, start, stop):
    def total(w, x, first, end):
        def body(i, s):
            return [w.compute("add", s, w.load(x, [w.index(i, 40)]))]

        return w.loop((first, end, 1), [w.number(0, REAL)], body, Order.INDEPENDENT)

    arrays = [np.arange(40.0) ** 2, np.array(start), np.array(stop)]
    for at_end in (False, True):
        is_done = assert_as_interpreted(written(total, *arrays), arrays, emitter, at_end=at_end)
        assert is_done == (start == stop or -40 <= start < stop <= 40)


def test_a_sum_has_vectors_and_the_same_bits_at_any_address(emitter):
    def dot(w, x, n):
        def body(i, s):
            return [w.compute("add", s, w.compute("square", w.load(x, [i])))]

        return w.loop((0, n, 1), [w.number(0, REAL)], body, Order.INDEPENDENT)

    memory, terms, n, total = np.zeros(80), np.random.default_rng(0).normal(size=70), np.array(0), np.array(0.0)
    block = written(dot, terms, n)
    assert Code.ADD in codes_on_vectors(block, [terms, n], emitter)
    routine = emitted(block, block.yields, [terms, n], emitter)[1]
    for n[()] in some(range(70)):
        found = set()
        for start in range(8):
            memory[start : start + 70] = terms
            assert run(routine, memory[start:], n, total) == Outcome.DONE
            found.add(total.item())
        assert len(found) == 1 and total == pytest.approx(terms[:n] @ terms[:n], rel=1e-14)


@pytest.mark.parametrize("is_own", [True, False])
def test_a_store_in_a_branch_has_vectors_only_if_its_turn_owns_the_element(emitter, is_own):
    """Another thread may write an element that a turn does not touch."""

    def clear(w, x, y):
        def body(i):
            is_negative = w.compute("less", w.load(x, [i]), 0)
            return w.branch(is_negative, [], lambda: w.store(x if is_own else y, [i], 0.0) or [], list)

        return w.loop((0, 50, 1), [], body, Order.INDEPENDENT)

    arrays = list(np.random.default_rng(0).normal(size=(2, 50)))
    assert assert_as_interpreted(block := written(clear, *arrays), arrays, emitter)
    assert (Code.STORE in codes_on_vectors(block, arrays, emitter)) == is_own


@pytest.mark.parametrize("is_counted", [True, False])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_long_loop_pauses_and_can_be_stopped(emitter, is_counted, depth):
    outcomes = [Outcome.DONE, Outcome.DONE, Outcome.INTERRUPTED]
    pause = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: outcomes.pop(0))

    class Stopped(Emission):
        def pause(self):
            return self.b.call(ctypes.cast(pause, ctypes.c_void_p).value)

    w = Writer()
    with w.inside(Block([w.counter(0, HIGHEST, 1), Value(INT)])) as block:
        i, x = block.params
        x = w.compute("bitwise_xor", x, i if is_counted else 1)
        if depth == 2:
            (x,) = w.loop((0, 1000, 1), [x], lambda j, y: [w.compute("bitwise_xor", y, j)])
        block.yields = [w.compute("greater_equal", x, 0), x]
    w.add("loop", Order.SERIAL, (0, HIGHEST, 1, 0), [Value(INT)], [block])
    (e := Stopped(emitter, CPU)).run(w.block, [])
    assert run_routine(e.finish("endless"), 0, 0, 0) == Outcome.INTERRUPTED and not outcomes
