"""Staged numbers, and the built-in functions on them, give Python's results, and fail where Python raises."""

import cmath
import itertools
import math
import operator

import pytest

import arrayx as xp
from arrayx._graph.control import perform
from arrayx._procedures.statements import HIGHEST, LOWEST, Failed
from arrayx._recording.numbers import COMPARISONS, DTYPES, ROWS_OF, kind_of
from arrayx._recording.stage import record
from arrayx._staging.functions import _IN_C, replacement

INF = math.inf
EDGES = {
    bool: [False, True],
    int: [0, 1, -1, 2, -7, 63, 64, 3_037_000_500, 2**53 + 1, HIGHEST, LOWEST],
    float: [0.0, -0.0, 0.1, -1.0, 2.5, -3.5, 5e-324, 2.0**53, 2.0**63, -1e308, INF, -INF, math.nan],
    complex: [0j, 1 - 2j, complex(-0.0, 3.0), 0.1 + 0.7j, -4 + 0j, 1e200 + 1e200j],
}


def is_extreme(x):
    """Whether a procedure may leave it to Python."""
    return type(x) is not bool and max(abs(x.real), abs(x.imag)) >= 2**53 and (type(x) is not float or x in (2.0**63,))


def staged(function, kinds):
    """Return a function that runs it as machine code."""
    kind, cells = [], [xp.zeros(1, dtype=DTYPES[each]) for each in kinds]

    def write(stage):
        numbers = [stage.numbers.wrap(stage.writer.load(stage.value_of(x), (0,))) for x in cells]
        result = (replacement(function) or function)(*numbers)
        kind.append(kind_of(result))
        return [stage.numbers.weak(result, DTYPES[kind[0]])]

    found = record(write, [])

    def call(*numbers):
        for x, number in zip(cells, numbers, strict=True):
            x[0] = number
        return perform(found.procedure, tuple(found.operands))[0].item()

    return call


def expected(function, numbers):
    is_whole = function in (operator.pow, operator.lshift) and float not in map(type, numbers)
    if is_whole and abs(numbers[1]) > 64 and abs(numbers[0]) > (function is operator.pow):
        return None
    try:
        return function(*numbers)
    except (ArithmeticError, ValueError):
        return None


def assert_pythons(function, *kinds, may_fail=lambda *numbers: False, tolerance=0):
    call, wrong = staged(function, kinds), []
    for numbers in itertools.product(*[EDGES[kind] for kind in kinds]):
        want = expected(function, numbers)
        try:
            got = call(*numbers)
        except Failed:
            if want is not None and not (any(map(is_extreme, (want, *numbers))) or may_fail(*numbers)):
                wrong.append((numbers, "failed", want))
            continue
        if repr(got) != repr(want) and not (tolerance and want and cmath.isclose(got, want, rel_tol=tolerance)):
            wrong.append((numbers, got, want))
    assert not wrong


def leaves_the_reals(x, y):
    return y < 0 if float not in (type(x), type(y)) else x < 0 and y % 1 != 0


@pytest.mark.parametrize("function", [*ROWS_OF, *COMPARISONS], ids=lambda function: function.__name__)
def test_operators(function):
    for kinds in (
        (int, int),
        (float, float),
        (int, float),
        (bool, bool),
        (float, bool),
        (complex, complex),
        (int, complex),
    ):
        try:
            function(*[kind(1) for kind in kinds])
        except TypeError:
            continue
        if function is not operator.pow:
            assert_pythons(function, *kinds)
        elif complex not in kinds:
            assert_pythons(function, *kinds, may_fail=leaves_the_reals)


@pytest.mark.parametrize("constant", [0, 1, -1, 2, 3, -8, 0.5, 2.0])
def test_operators_with_a_constant(constant):
    for function in operator.mul, operator.truediv, operator.floordiv, operator.mod, operator.pow:
        for kind in int, float:
            assert_pythons(lambda x, f=function: f(x, constant), kind, may_fail=lambda x: constant == 0.5 and x < 0)


@pytest.mark.parametrize(
    "function",
    [
        *(operator.neg, operator.pos, abs, bool, int, float, round, complex, operator.not_),
        *(math.floor, math.ceil, math.trunc, math.sqrt, math.log, math.fabs, math.isnan, math.radians, math.degrees),
        *[getattr(math, name) for name, count in _IN_C.items() if count == 1],
    ],
    ids=lambda function: function.__name__,
)
def test_functions_of_one_number(function):
    for kind in (float,) if function.__name__ in _IN_C else (bool, int, float):
        assert_pythons(function, kind)


@pytest.mark.parametrize(
    "function", [min, max, math.atan2, math.fmod, math.pow, math.copysign, math.log, math.isclose, complex]
)
def test_functions_of_two_floats(function):
    assert_pythons(function, float, float)


def test_functions_that_may_round_the_other_way():
    assert_pythons(math.hypot, float, float, tolerance=3e-16)
    assert_pythons(math.gamma, float, tolerance=1e-14)
    assert_pythons(math.lgamma, float, tolerance=1e-14)


def test_functions_of_integers():
    for function in operator.invert, math.isqrt:
        assert_pythons(function, int)
    for function in min, max, math.gcd:
        assert_pythons(function, int, int)


def test_complex_numbers():
    for function in abs, operator.neg, lambda z: z.conjugate(), lambda z: z.imag, lambda z: z**2, lambda z: z**5:
        assert_pythons(function, complex)
    assert_pythons(cmath.exp, complex)


def test_a_power_that_is_an_integer_only_at_first():
    def halves(x):
        for i in range(len(x)):
            x[i] = 2**-i + (-1) ** i
        return x

    assert xp.compile(halves, fullgraph=True)(xp.zeros(99)).tolist() == halves(xp.zeros(99)).tolist()
