"""Lowering keeps a procedure's meaning, and leaves few temporaries and calls."""

import numpy as np
import pytest
from support.random_procedures import assert_alike, random_procedure

import arrayx as xp
import arrayx.numpy as xnp
from arrayx._compiler.procedures import building
from arrayx._compiler.procedures.lowering import elementwise, nests, products, reductions
from arrayx._compiler.procedures.lowering.pipeline import lowered
from arrayx._compiler.procedures.performing import perform
from arrayx._procedures.interpreter import interpret
from arrayx._procedures.statements import walk
from arrayx._procedures.writer import is_on_numbers
from arrayx.devices import CPU


@pytest.mark.parametrize("seed", range(24))
def test_a_random_procedure_keeps_its_meaning(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(elementwise, "_FEW", 4)
        monkeypatch.setattr(nests, "_BLOCK", 4)
        monkeypatch.setattr(nests, "_WORTH_THREADS", 20)
        monkeypatch.setattr(products, "_SMALL_PRODUCT", 2)
        monkeypatch.setattr(reductions, "TUNED", 8)
    procedure, operands = random_procedure(seed)
    made = lowered(procedure, [x._strides for x in operands], CPU)
    assert_alike(lambda: interpret(made, operands, CPU), procedure, operands)
    assert_alike(lambda: perform(procedure, tuple(operands), CPU), procedure, operands)


@pytest.fixture
def left(monkeypatch):
    """A function that compares a compiled function with itself, and gives the rows on arrays that lowering left."""
    made = []

    def noting(*args):
        made.append(lowered(*args))
        return made[-1]

    def run(function, *args, rtol=0):
        eager, compiled = ([xp.asarray(x, copy=True) for x in args] for _ in range(2))
        function(*eager)
        xp.compile(function, fullgraph=True)(*compiled)
        for found, wanted in zip(compiled, eager, strict=True):
            np.testing.assert_allclose(np.asarray(found), np.asarray(wanted), rtol=rtol)
        assert made
        statements = [each for procedure in made for each in walk(procedure.block) if not is_on_numbers(each)]
        return sorted(each.name for each in statements if each.kind in ("row", "write"))

    monkeypatch.setattr(building, "lowered", noting)
    return run


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(float)


def rows_above(a, b):
    for i in range(1, len(a)):
        a[i, 1:-1] += a[i - 1, :-2] * b[i, 2:]


def shared_terms(a, b):
    for j in range(1, len(a)):
        ratio = 1 / (9 + abs(a[1:-1, j - 1]))
        a[1:-1, j] = ratio * 2
        b[1:-1, j] -= ratio * b[1:-1, j - 1]


def any_two_rows(a, b):
    for i in range(len(a)):
        a[i] -= 2 * a[int(b[i, 0])]


def dots(a, b):
    for i in range(len(a)):
        a[i, i] = b[i, :i] @ b[:i, i] + (b[i] * b[0]).sum() + abs(b[:, i]).max()


def gathered(a, b):
    for i in range(len(a)):
        a[i, 0] = b[i, :i] @ b[0][b[i, :i].astype(xp.int32)]


def selected(a, b):
    for i in range(len(a)):
        a[a > i - 9] = a[a > i - 9] * 2 - b[a > i - 9]
        a[b < i] += 1


def selected_folds(a, b):
    for i in range(len(a)):
        a[i, 0] = b[b > i - 6].mean()
        a[i, 1] = b[b < i].any() + (b[b < i] ** 2).sum()


def rolled(a, b):
    for i in range(len(a)):
        a += xnp.roll(b, 1, 0) + xnp.roll(b, -3, 1)
        b[i] = 1


def copied(a, b):
    for i in range(1, len(a)):
        before = a[i - 1].copy()
        b[i, 1:-1] = before[2:] - before[:-2]
        a[i] = b[i]


def tiny(a, b):
    state = b[0, :3] * 1
    for i in range(len(a)):
        state = b[i : i + 1, :3][0] - b[:3, :3] @ state / 8
        a[i, 0] = xnp.linalg.norm(state)


@pytest.mark.parametrize(
    "function", [rows_above, shared_terms, any_two_rows, dots, gathered, selected, selected_folds, rolled, copied, tiny]
)
def test_no_temporary_or_call_is_left(function, left):
    assert left(function, whole_numbers(20, 20), whole_numbers(20, 21)[:, 1:].copy(), rtol=1e-14) == []


def shifted(a, b):
    for i in range(len(a)):
        a[i, 1:] += a[i, :-1]


def reversed_into_itself(a, b):
    for i in range(len(a)):
        a[i, :i] += 2 * xnp.flip(a[i, :i])


def through_own_row(a, b):
    for k in range(len(a)):
        a[:] = xnp.minimum(a, a[:, k, None] + a[k])


def read_before_a_write(a, b):
    for i in range(len(a)):
        doubled = a[i] * 2
        a[i, 3] = i
        b[i] = doubled


def copied_twice(a, b):
    for i in range(len(a)):
        row = a[i].copy().copy()
        a[i, 3] = 9
        b[i, 1:] = row[1:] - row[:-1]


def sliding(a, b):
    for i in range(len(a)):
        a[i, i // 2 : i // 2 + 10] = a[i, 10:] + 1


def swapped(a, b):
    for i in range(len(a)):
        b[1:-1] = (a[2:] - a[:-2]) / 2
        a, b = b, (b if i == 17 else a)


@pytest.mark.parametrize(
    "function", [shifted, reversed_into_itself, through_own_row, read_before_a_write, copied_twice, sliding, swapped]
)
def test_operands_that_overlap_the_target_are_read_first(function, left):
    assert set(left(function, whole_numbers(20, 20), whole_numbers(20, 21)[:, 1:].copy())) == {"empty"}


def test_the_size_at_run_time_chooses_between_loops_and_the_core(left):
    def leading_blocks(a, x):
        for i in range(len(a)):
            x[:i] = a[:i, :i] @ x[:i] > 0

    assert set(left(leading_blocks, whole_numbers(150, 150), whole_numbers(150))) == {"empty", "matmul"}


def folds_of_rows(out, x):
    for i in range(len(x)):
        y = x[i] * 1
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = y.mean(), y.max(), y.argmin(), xnp.linalg.norm(y)
        out[i, 4], out[i, 5] = y.var(), y.std(ddof=1)


@pytest.mark.parametrize("length", [3, 23])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_folds_meet_the_ends_of_the_range_as_the_core_does(dtype, length, left):
    limits = np.finfo(dtype)
    ends = [limits.max / 8, limits.max, limits.tiny, 0, -np.inf, 3]
    x = np.outer(ends * 4, np.linspace(0.5, 1, length)).astype(dtype)
    x[6:12, 1] = np.nan
    assert set(left(folds_of_rows, np.zeros((24, 6), dtype), x, rtol=4 * limits.eps)) <= {"empty", "var", "std"}


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-7), ("float64", 1e-13)])
def test_a_long_sum_stays_accurate(dtype, rtol, left):
    def totals(out, x):
        for i in range(len(out)):
            out[i] = (x[i:] * 0.1).sum()

    assert left(totals, np.zeros(20, dtype), np.ones(2**20, dtype), rtol=rtol) == []


@pytest.mark.parametrize(
    ("term", "kind"),
    [
        (lambda x, i: x[i:].max(), ValueError),
        (lambda x, i: x[x > i].argmax(), ValueError),
        (lambda x, i: x[x > i].min(), ValueError),
        (lambda x, i: x[xnp.arange(12) + i][0], IndexError),
        (lambda x, i: x[xnp.arange(12) + i][:2].sum(), IndexError),
    ],
)
def test_an_error_in_a_fused_statement_is_still_raised(term, kind):
    def run(out, x):
        for i in range(len(out)):
            out[i] = term(x, i)

    with pytest.raises(kind):
        xp.compile(run)(xp.zeros(21), xp.arange(20.0))


def test_a_temporary_keeps_the_order_that_makes_a_reshape_a_view(left):
    def run(a, b):
        for i in range(len(a)):
            y = b.T + 1
            y.T.reshape(-1)[i] = 50
            a[i] = y.sum(axis=0)

    assert set(left(run, whole_numbers(20, 20), whole_numbers(20, 21))) == {"empty"}
