"""What a procedure cannot do, Python does, with the same results and effects.

PYTEST_DONT_REWRITE, as a function whose `assert` is rewritten no longer matches its source.
"""

import contextlib
import functools
import warnings

import numpy as np
import pytest
from statements import TABLE, VALUES, Clamp, Gate, first_above, outcome, within_a_branch

import arrayx as xp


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
