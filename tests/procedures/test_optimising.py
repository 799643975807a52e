"""What a writer knows of integers is true, and the passes keep a procedure's meaning and its checks."""

import itertools
import random

import pytest
from support.random_procedures import assert_alike, random_procedure
from support.written_procedures import procedure_of

import arrayx as xp
from arrayx._compiler.procedures.hoisting import hoisted
from arrayx._compiler.procedures.independence import with_independent_loops
from arrayx._compiler.procedures.optimising import optimised
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.bounds import interval
from arrayx._procedures.interpreter import Interpreter, interpret
from arrayx._procedures.pruning import pruned
from arrayx._procedures.statements import EXACT, HIGHEST, LOWEST, Failed, Order, Procedure, Value, walk
from arrayx._procedures.writer import Writer
from arrayx.devices import CPU

WRAPPING = [*(EXACT.keys() - {"pow"}), "minimum", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor"]
COMPARISONS = ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
ENDS = [LOWEST, -(2**32), -7, -1, 0, 1, 2, 5, 64, 2**32, HIGHEST]


def exactly(name, x, y):
    try:
        result = range(y)[x] if name == "index" else EXACT[name](x, y)
    except (ArithmeticError, ValueError, IndexError):
        return None
    return result if type(result) is int and LOWEST <= result <= HIGHEST else None


@pytest.mark.parametrize("seed", range(4))
def test_intervals_hold_and_folding_keeps_results_and_failures(seed):
    rng = random.Random(seed)
    for _ in range(150):
        params, known = [Value(xp.int64) for _ in range(3)], []
        for x in params:
            x.low, x.high = sorted(rng.sample(ENDS, 2))
            known.append((x, rng.choice([x.low, x.high, rng.randint(x.low, x.high)])))
        w, given, fails = Writer(params), [number for _, number in known], False
        while len(known) < 10 and not fails:
            (x, a), (y, b) = rng.choice(known), rng.choice([*known, *[(n, n) for n in (-2, 0, 1, 3)]])
            name = rng.choice([*sorted(EXACT), "add", "subtract", "index", None, None, None])
            if name is None:
                name = rng.choice(sorted(WRAPPING) + COMPARISONS)
                made = w.compute(name, w.number(x, xp.int64), y)
                number = int(getattr(xp, name)(xp.asarray(a), xp.asarray(b)))
                made = int(made) if type(made) is bool else w.cast(made, xp.int64)
            elif name != "index" or interval(y)[0] >= 0:
                made, number = w.index(x, y) if name == "index" else w.exact(name, x, y), exactly(name, a, b)
            else:
                continue
            fails = number is None
            known += [] if fails else [(made, number)]
        if fails:
            with pytest.raises(Failed):
                Interpreter(CPU).block(pruned(Procedure(w.block, (), [])).block, given)
            continue
        w.block.yields = [x for x, _ in known]
        assert list(map(int, Interpreter(CPU).block(w.block, given))) == [number for _, number in known]
        assert all(interval(x)[0] <= number <= interval(x)[1] for x, number in known)


def test_a_counter_lies_in_its_interval():
    for start, stop, step in itertools.product((-3, 0, 4), (-3, 0, 5), (-2, -1, 1, 3)):
        varying = Value(xp.int64)
        varying.low, varying.high = start - 1, start + 1
        for bounds in (start, stop), (varying, stop):
            low, high = interval(Writer.counter(*bounds, step))
            assert all(low <= i <= high for i in range(start, stop, step))


@pytest.mark.parametrize("seed", range(40))
def test_the_passes_keep_a_procedures_meaning(seed):
    procedure, operands = random_procedure(seed)
    assert_alike(lambda: interpret(optimised(procedure), operands, CPU), procedure, operands)


def kinds_in(block):
    return [each.kind for each in walk(block)]


def test_pruning_drops_what_nothing_reads_but_no_check():
    def write(w, x, i):
        w.store(w.new("zeros", (4,), xp.float64, CPU), (0,), w.load(x, (w.index(i, 4),)))
        return []

    assert kinds_in(pruned(procedure_of(write, [xp.zeros(4), xp.asarray(9)])).block) == ["index"]


def test_a_load_leaves_a_loop_unless_that_writes_its_array():
    def write(w, x, y):
        def turn(i):
            w.store(x, (i,), w.compute("add", w.load(x, (0,)), w.load(y, (0,))))
            return []

        return w.loop((0, 4, 1), [], turn)

    block = hoisted(procedure_of(write, [xp.zeros(4), xp.zeros(4)], (0,))).block
    assert kinds_in(block) == ["load", "loop", "load", "row", "store"]


def test_arrays_that_a_loop_swaps_may_be_either():
    w = Writer(params := [Value(xp.float64, (4,)) for _ in range(3)])
    first, _ = w.loop((0, 5, 1), params[:2], lambda i, a, b: [b, a])
    assert Aliasing(w.block).roots(w.view(first, [1], [[1]], [2])) == set(params[:2])


def test_turns_are_independent_only_if_they_never_meet():
    lines = list(itertools.product((-1, 0, 1, 2), (8, 9, 12)))
    found = set()
    for (a, b), (c, d) in itertools.product(lines, lines):

        def write(w, x, stored=(a, b), loaded=(c, d)):
            def turn(i):
                places = [(w.exact("add", w.exact("multiply", i, n), shift),) for n, shift in (stored, loaded)]
                w.store(x, places[0], w.load(x, places[1]))
                return []

            return w.loop((0, 4, 1), [], turn)

        loop = with_independent_loops(procedure_of(write, [xp.zeros(20)], (0,))).block.statements[-1]
        if loop.name == Order.INDEPENDENT:
            found.add((a, b, c, d))
            assert not any(a * i + b in (a * j + b, c * j + d) for i, j in itertools.permutations(range(4), 2))
    assert {(1, 8, 1, 8), (1, 9, 0, 8)} <= found


@pytest.mark.parametrize(
    "read",
    [lambda w: w[0], lambda w: 1 if w else 0, lambda w: (w.reshape(2, 2) * 2).sum(), lambda w: w[:1][len(w) % 2]],
)
def test_nothing_is_read_ahead_of_the_check_of_a_length(read):
    def far_beyond_the_end(x, starts):
        total = 0.0
        for j in range(99):
            total += read(x[int(starts[0]) : int(starts[0]) + j + 1])
        return total

    with pytest.raises((IndexError, ValueError)):
        xp.compile(far_beyond_the_end)(xp.zeros(40), xp.asarray([2 * 10**9], dtype=xp.int32))
