"""Python's statements keep their meaning as loops and branches. With `fullgraph`, a test on values must be staged.

PYTEST_DONT_REWRITE, as a function whose `assert` is rewritten no longer matches its source.
"""

import functools
import itertools
import math

import pytest
from statements import TABLE, VALUES, Clamp, Gate, first_above, outcome, within_a_branch

import arrayx as xp
import arrayx.numpy as xnp

CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def bubble_sort(x):
    for i in range(len(x)):
        swapped = False
        for j in range(len(x) - i - 1):
            if x[j] > x[j + 1]:
                x[j], x[j + 1], swapped = x[j + 1], x[j], True
        if not swapped:
            break
    return i


@case
def short_circuit_guards_an_index(x):
    for i in range(1, len(x)):
        v, j = x[i], i
        while j < len(x) and x[j] >= v:
            j += 1
        x[i - 1] = j


@case
def early_return_from_any_depth(x):
    for i, u in enumerate(x):
        if u < 0:
            continue
        for j in range(i):
            while x[j] + u > 9:
                return i, j
    return -1, -1


@case
def else_clauses(x):
    count = 0
    for i in range(8):
        for j in reversed(range(i)):
            if x[j] > x[i]:
                break
        else:
            count += 1
            continue
        while x[i] > 0:
            x[i] -= 2
            if x[i] == 1:
                break
        else:
            count += 100
    return count


@case
def endless_while(x):
    a = root = abs(x[2])
    while True:
        better = (root + a / root) / 2
        if abs(better - root) < 1e-9:
            break
        root = better
    return root


@case
def steps_and_bounds_that_vary(x):
    total = 0
    for i in range(1, 4):
        for j in range(7, int(x[i]), -i):
            total += j
        for j in reversed(range(i, int(x[0]) + 8, 3)):
            total = 2 * total + j
    return total, i


@case
def zip_enumerate_and_reversed(x):
    total = 0
    for n, (a, b, i) in enumerate(zip(x, reversed(x[2:]), range(9, 0, -2), strict=False), start=3):
        total = total + (a * n if a > b else b * i)
    return total


@case
def items_are_read_when_their_turn_comes(x):
    for i, v in enumerate(x[:-1]):
        if v > 0:
            x[i + 1] += v


@case
def grids(x):
    m = xp.reshape(x, (2, 4))
    for i, j in itertools.product(range(2), range(4)):
        if m[i, j] > 7 and 0 < j <= 2:
            break
        m[i, j] = max(i, j) + math.sqrt(i)
    for i, j in xnp.ndindex(m.shape):
        m[i, j] += i * j


@case
def operators_give_their_operands(x):
    for i in range(8):
        x[i] = (i % 3 and int(x[i])) or (-i if not x[i] > 2 else 7)
        x[i] += (0 <= i < x[i] <= 4) + (i in (2, 5)) + 2 * (i not in range(1, 7, 2)) + (x[i] in x[:2])


@case
def assignment_expressions(x):
    total = x[0]
    for v in x:
        if (double := v * 2) > 3 and (more := double + 1) < 15:
            total = total + more
    return total, double


@case
def generators_are_loops(x):
    y = xp.zeros(8)
    for i in range(8):
        y[i] = sum(x[j] * 2 for j in range(i) if x[j] > 0) + max(x[j] for j in range(i + 1))
        y[i] += any(v > x[i] for v in x) + 2 * all(x[:i] < 5) + sum(x[i:]) + sum([x[j] for j in range(3)])
    return y


@case
def inner_loops_over_lists_are_written_out(x):
    weights = [1.0, 2, 3.0]
    for i in range(5):
        terms = []
        for j in range(3):
            terms.append(weights[j] * x[i + j])
        for term in terms:
            if term > 8:
                break
            x[i] += term


@case
def loops_on_known_numbers_give_known_numbers(x):
    for i in range(8):
        size = 1
        while size < 3:
            size *= 2
        if x[i] > 0:
            x[i] = {4: 7}[size]


@case
def first_turns_of_another_kind(x):
    total, best = 0.0, None
    for row in xp.reshape(x, (4, 2)):
        total = total + row
        if best is None or row[0] > best:
            best = row[0]
    previous = None
    while previous is None or xp.sum(abs(total - previous)) > 0.1:
        previous, total = total, total / 2
    return total, best


@case
def closures_share_variables(x):
    count = 0

    def size(v):
        nonlocal count
        if v > 0:
            count += 1
            return v
        return -v

    def seen():
        return count

    for i in range(8):
        x[i] = size(x[i]) + seen()
    return seen()


@case
def functions_made_in_a_turn(x):
    for i in range(8):

        def limited(v, most=2):
            if v > i:
                return v - most
            return v

        x[i] = limited(x[i]) + (lambda v: v if v > 0 else max(v, -i))(x[i])


class Doubled(Clamp):
    def method(self, v):
        return 2 * super().__call__(v) if v < 5 else v


def power(v, n):
    return 1.0 if n == 0 else v * power(v, n - 1)


CALLEES = Clamp(2), Doubled(1).method, functools.partial(Clamp(3), by=2), xp.compile(Clamp(0)), xp.nn.Sequential(Gate())


@case
def callees_of_every_kind(x):
    for i in range(8):
        x[i] = sum([callee(x[i]) for callee in CALLEES]) + power(x[i], 3)


@case
def counters_index_an_array_of_numpys(x):
    total = 0.0
    for i, row in enumerate(TABLE):
        total += x[i] * row[1] + TABLE[0, 1]
        for j in range(i % 3):
            x[i] += xp.sum(x[:j] * TABLE[i, :j]) + TABLE[i][j]
    return total


@case
def variables_that_may_be_none(x):
    last = None
    for i in range(8):
        place = first_above(x, i + 1)
        if place is not None and place > 1:
            x[place] -= 1
        if place is None:
            continue
        if last is None or x[place] > last:
            last = x[place]
    return last


WEIGHTS = [3, 1, 2] * 6


@case
def counters_index_sequences_of_numbers(x):
    total = 0
    for i in range(8):
        x[i] = x[WEIGHTS[i - 9]] + (0.5, 1.5)[int(x[i]) % 2] + b"abcdefgh"[i] + max([x[j] for j in range(i + 1)])
        for weight in WEIGHTS:
            total += weight * i
    return total


@case
def elements_of_a_matrix(x):
    m, total = xp.reshape(x, (2, 4)).T, 0
    for v in m.flat:
        total = 2 * total + v
    for (i, j), v in xnp.ndenumerate(m):
        m[i, j] = v + i if v > 0 else j
    return total


@case
def other_statements(x):
    mode = "twice"
    for i in range(8):
        with xp.no_grad():
            if x[i] < 0:
                continue
        try:
            step: float = x[i] + isinstance(i, int) + (type(i) is int)
        except IndexError:
            step = 0
        match mode:
            case "once":
                x[i] = step
            case _:
                x[i] = 2 * step
        del step


@case
def errors_that_are_not_reached(x):
    for i in range(8):
        assert x[i] < 100, f"{x[i]} is large"
        if x[i] > 50:
            raise ValueError(f"{x[i]} at {i}")
        if x[i] < -50:
            x[8] = 1 // 0
        if x[i] != 77:
            found = x[i]
        x[i] = found + 1


@case
def explicit_control_flow(x):
    for i in range(3):
        if x[i] != 4:
            total, sums = xp.scan(lambda c, v: (c + v, c), 0.0, x, reverse=True)
            x[i] = total + sums[3] + xp.while_loop(lambda v: v < 100, lambda v: v * 2, abs(x[i]) + 1)
            x[i] += xp.switch(i - 1, [xp.negative, xp.square], x[i]) + xp.fori_loop(0, i, lambda j, v: v + j, x[0])


@case
def loops_within_a_scan(x):
    def step(total, v):
        while v > 1:
            v = v / 2
        return total + v, v

    return xp.scan(step, 0.0, x)


@pytest.mark.parametrize("function", CASES)
def test_a_staged_function_equals_the_eager_one(function):
    compiled = xp.compile(functools.partial(within_a_branch, function), fullgraph=True)
    for values in VALUES:
        assert outcome(compiled, values) == outcome(function, values)
        assert "Error" not in outcome(function, values)
