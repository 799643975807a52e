"""Python's statements keep their meaning as loops and branches. With `fullgraph`, a test on values must be staged.

PYTEST_DONT_REWRITE, as a function whose `assert` is rewritten no longer matches its source.
"""

import contextlib
import functools
import itertools
import math
import warnings

import numpy as np
import pytest

import arrayx as xp
import arrayx.numpy as xnp

VALUES = [3, -1, 4, 1, -5, 9, 2, 6], [2, 7, 1, 8, -2, 8, 1, 3], [-1, -2, -3, -4, -5, -6, -7, -8]
CASES = []


def case(function):
    CASES.append(function)
    return function


def outcome(function, values):
    x = xp.asarray(values, dtype=xp.float64)
    try:
        return repr((function(x), x))
    except Exception as raised:
        return repr((raised, x))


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


class Clamp:
    def __init__(self, low):
        self.low = low

    def __call__(self, v, *, by=1):
        while v < self.low:
            v = v + by
        return v


class Doubled(Clamp):
    def method(self, v):
        return 2 * super().__call__(v) if v < 5 else v


class Gate(xp.nn.Module):
    def forward(self, v):
        return v if v > 0 else v / 2


def power(v, n):
    return 1.0 if n == 0 else v * power(v, n - 1)


CALLEES = Clamp(2), Doubled(1).method, functools.partial(Clamp(3), by=2), xp.compile(Clamp(0)), xp.nn.Sequential(Gate())


@case
def callees_of_every_kind(x):
    for i in range(8):
        x[i] = sum([callee(x[i]) for callee in CALLEES]) + power(x[i], 3)


TABLE = np.arange(24.0).reshape(8, 3)


@case
def counters_index_an_array_of_numpys(x):
    total = 0.0
    for i, row in enumerate(TABLE):
        total += x[i] * row[1] + TABLE[0, 1]
        for j in range(i % 3):
            x[i] += xp.sum(x[:j] * TABLE[i, :j]) + TABLE[i][j]
    return total


def first_above(x, limit):
    for i in range(len(x)):
        if x[i] > limit:
            return i
    return None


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


def within_a_branch(function, x):
    """All that the function does is then staged, however short its loops are."""
    if x[0] > 1000:
        raise AssertionError
    else:  # noqa: RET506
        return function(x)


@pytest.mark.parametrize("function", CASES)
def test_a_staged_function_equals_the_eager_one(function):
    compiled = xp.compile(functools.partial(within_a_branch, function), fullgraph=True)
    for values in VALUES:
        assert outcome(compiled, values) == outcome(function, values)
        assert "Error" not in outcome(function, values)


def raises_when_reached(x):
    for i in range(8):
        x[i] += 1
        if x[i] > 9:
            raise KeyError(i)
        assert x[i] != -3, "three"


def unbound_on_some_paths(x):
    for i in range(int(x[0]) - 2):
        last = x[i]
    return last


def handles_an_error(x):
    total = 0.0
    for i in range(8):
        try:
            total += x[int(x[i])]
        except IndexError:
            total -= 1
    return total


def handler_reads_a_variable(x):
    try:
        for i in range(8):
            seen = i
            x[i] = x[int(x[i])]
        seen = x[9]
    except IndexError:
        return seen


def swallows_an_error(x):
    total = 0
    with contextlib.suppress(IndexError):
        for i in range(8):
            total += int(x[i])
        total = x[8]
    return total


def appends(x):
    kept = []
    for v in x:
        if v > 0:
            kept.append(v)
    return kept


def sets_an_attribute(x):
    state = Clamp(0)
    for v in x:
        state.low = state.low + v if v > 0 else 0
    return state.low


def keeps_functions(x):
    for i in range(8):
        if x[i] < 5:
            get = lambda: x[i]  # noqa: E731
    return get()


def returns_an_instance(x):
    for v in x:
        if v > 100:
            return None
    return Clamp(v).low


def consumes_an_iterator(x):
    items = iter(range(20))
    for v in x:
        if v > 0:
            next(items)
    return next(items)


def looks_at_its_variables(x):
    for i in range(8):
        hidden = x[i] if x[i] > 0 else i
    return locals()["hidden"]


def compares_identities(x):
    a, b, count = x * 1, x * 2, 0
    first = a
    for i in range(8):
        if x[i] > 2:
            a, b = b, a
        count += a is first
    return count


def recurses_on_values(x):
    def halvings(v):
        return 0 if v < 1 else 1 + halvings(v / 2)

    for i in range(8):
        x[i] = halvings(x[i])


def has_a_loop_within_grad(x):
    def cubed(v):
        y = xp.stack([v, v])
        for _ in range(2):
            y[0] *= y[1]
        return y[0]

    for i in range(8):
        x[i] = xp.grad(cubed)(x[i])


def computes_with_numpy_alone(x):
    total = 0.0
    for i in range(24):
        total += TABLE[i % 8, 1]
        x[i % 8] += 1
    return total


def writes_to_numpys_row(x):
    table = np.zeros((20, 2))
    for i in range(20):
        table[i][0] = i
    return table


def grows_the_list_that_it_loops_over(x):
    queue = list(range(20))
    for n in queue:
        x[n % 8] += 1
        queue += [1] * (len(queue) < 25)


def passes_on_what_may_be_none(x):
    def is_missing(limit):
        return first_above(x, limit) is None

    found = None
    for i in range(8):
        if x[i] > 7:
            found = i
        x[i] = is_missing(i) + (found in (None, 5))


def outgrows_64_bits(x):
    n = 1
    for i in range(8):
        n = n * 1000 + int(x[i])
    return n


@pytest.mark.parametrize(
    "function",
    [
        *(raises_when_reached, unbound_on_some_paths, handles_an_error, handler_reads_a_variable, swallows_an_error),
        *(appends, sets_an_attribute, keeps_functions, returns_an_instance, consumes_an_iterator),
        *(looks_at_its_variables, compares_identities, recurses_on_values, has_a_loop_within_grad, outgrows_64_bits),
        *(
            computes_with_numpy_alone,
            writes_to_numpys_row,
            grows_the_list_that_it_loops_over,
            passes_on_what_may_be_none,
        ),
    ],
)
@pytest.mark.parametrize("is_within", [False, True])
def test_what_cannot_be_staged_is_left_to_python(function, is_within):
    compiled = xp.compile(functools.partial(within_a_branch, function) if is_within else function)
    for values in VALUES[:: -1 if is_within else 1]:
        with warnings.catch_warnings(action="ignore"):
            assert outcome(compiled, values) == outcome(function, values)


def test_a_continue_on_values_takes_the_rest_of_a_turn_that_python_runs():
    def function(x):
        total = x[0]
        for v in [x[1], x[2], x[4]]:
            if v < 0:
                continue
            total = total + v
        return total

    compiled = xp.compile(function, fullgraph=True)
    for values in VALUES:
        assert outcome(compiled, values) == outcome(function, values)


def test_what_a_callee_reads_is_guarded():
    settings = {"limits": [2.0, 5.0], "clamp": Clamp(0)}

    def scaled(v, by=2):
        return v * by if v > min(settings["limits"]) else v + len(settings["limits"])

    def function(x):
        for i in range(8):
            for limit in settings["limits"]:
                x[i] = settings["clamp"](scaled(x[i]) - limit) + settings["limits"][i % 2]

    compiled = xp.compile(functools.partial(within_a_branch, function), fullgraph=True)
    for change in (
        lambda: None,
        lambda: settings["limits"].append(1.0),
        lambda: settings["limits"].__setitem__(0, -3.0),
        lambda: settings["limits"].__setitem__(0, -4.0),
        lambda: setattr(settings["clamp"], "low", 4),
        lambda: setattr(scaled, "__defaults__", (3,)),
        lambda: settings.update(clamp=Gate()),
    ):
        change()
        assert outcome(compiled, VALUES[0]) == outcome(function, VALUES[0])


def test_a_change_to_an_outside_object_happens_once_in_each_turn():
    log = []

    @xp.compile
    def function(x):
        for i in range(4):
            x[i] += 1
            log.append(i)

    function(x := xp.zeros(4))
    function(x)
    assert log == [0, 1, 2, 3] * 2
    np.testing.assert_array_equal(x, 2)
