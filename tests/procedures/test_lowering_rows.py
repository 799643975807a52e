"""Each row that lowering writes as a loop gives the core's result, for every dtype and for special values."""

import random

import numpy as np
import pytest
from support.random_procedures import outcome

import arrayx as xp
from arrayx._compiler.procedures.performing import perform
from arrayx._dispatch.modes import as_call
from arrayx._dtypes import ALL
from arrayx._procedures.interpreter import interpret
from arrayx._procedures.statements import Procedure, Value
from arrayx._procedures.writer import Writer
from arrayx._table import ROWS
from arrayx.devices import CPU

DTYPES = [dtype for dtype in ALL if dtype is not xp.bfloat16]
NUMBERS = [0, 1, 2, 3, -1, 7, 200, 0.5, -0.5, -0.0, 2.0, 1e300, True, 1j]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 2.5, -3.5, 1e10]
FOLDS = [name for name, row in ROWS.items() if row.reduction] + ["var", "std", "euclidean_norm"]
ELEMENTWISE = [name for name, row in ROWS.items() if row.formula and row.names]


def drawn(rng, shape, dtype, special=SPECIAL):
    choices = [*range(-4, 9), *special * (dtype.kind in "fc"), *[2**62, -(2**31), 127] * (dtype.kind in "iu")]
    parts = [np.array(rng.choices(choices, k=int(np.prod(shape)))).reshape(shape) for _ in range(2)]
    with np.errstate(all="ignore"):
        x = np.array(parts[0].astype(dtype.name))
        if dtype.kind == "c":
            x.imag = parts[1]
    return xp.asarray(x)


def both_ways(name, args):
    """Return the results of machine code and of the interpreter, or None if the core refuses such a call."""
    operands = [x for x in args if isinstance(x, xp.Array)]
    op, positional, keywords = as_call(
        name, tuple(xp.asarray(x, copy=True) if isinstance(x, xp.Array) else x for x in args)
    )
    try:
        y = op(*positional, **keywords)
    except (TypeError, ValueError, OverflowError):
        return None
    w = Writer([Value(x.dtype, x.shape) for x in operands])
    params = iter(w.block.params)
    given = [next(params) if isinstance(x, xp.Array) else x for x in args]
    results = [] if y is None else [Value(y.dtype, y.shape or None)]
    w.block.yields = w.add("row" if results else "write", name, given, results)
    procedure = Procedure(w.block, () if results else (0,), [x.like() for x in results])
    return [outcome(lambda: run(procedure, tuple(operands), CPU))[0] for run in (perform, interpret)]


def assert_same(name, args, rtol=0):
    if (found := both_ways(name, args)) is not None:
        message = f"{name}{[x.dtype if isinstance(x, xp.Array) else x for x in args]}"
        np.testing.assert_allclose(*found, rtol=rtol, atol=rtol, err_msg=message, strict=True)
        if found[0].dtype.kind in "iu":
            assert np.array_equal(*found), message
        if not rtol and found[0].dtype.kind == "f":
            assert np.array_equal(*[np.signbit(y) & (y == 0) for y in found]), message


@pytest.mark.parametrize("seed", range(2))
def test_elementwise_rows_have_the_cores_bits(seed):
    rng = random.Random(seed)
    for name in ELEMENTWISE:
        shape = rng.choice([(3,), (37,)])
        args = [drawn(rng, shape, rng.choice(DTYPES)) for _ in ROWS[name].params]
        if len(args) > 1 and rng.random() < 0.5:
            args[rng.choice([0, -1, -1])] = rng.choice([*NUMBERS, drawn(rng, (), rng.choice(DTYPES))])
        assert_same(name, args)


@pytest.mark.parametrize("seed", range(2))
def test_writes_cast_as_the_core_does(seed):
    rng = random.Random(seed)
    for dtype in DTYPES * 2:
        x, mask = drawn(rng, (21,), dtype), drawn(rng, (21,), xp.bool)
        value = rng.choice(NUMBERS) if rng.random() < 0.4 else drawn(rng, (21,), rng.choice(DTYPES))
        op = rng.choice(["add", "multiply", "divide", "pow", "floor_divide", "bitwise_and"])
        assert_same(
            *rng.choice([("assign", (x, value)), ("update", (x, op, value)), ("masked_fill", (x, mask, value))])
        )


@pytest.mark.parametrize("seed", range(2))
def test_folds_and_products_agree_with_the_core(seed):
    rng = random.Random(seed)
    for name in FOLDS * 3:
        shape = rng.choice([(0,), (3,), (19,), (2, 3), (19, 3), (3, 19), (9, 0), (12, 10)])
        x, axis = drawn(rng, shape, rng.choice(DTYPES), rng.choice([[], SPECIAL])), rng.choice([None, 0, -1])
        if x.dtype.kind == "c":
            x = drawn(rng, shape, x.dtype, [])  # the order decides between inf and NaN
        settings = {"sum": [rng.choice([None, None, *DTYPES])], "prod": [None], "var": [0.0], "std": [1.0]}
        assert_same(name, (x, axis, *settings.get(name, []), rng.random() < 0.3), rtol=1e-6)
    for dtype in DTYPES:
        shapes = rng.choice([[(19,), (19,)], [(3, 3), (3, 2)], [(9, 7), (7,)], [(7,), (2, 7, 9)], [(2, 0), (0, 5)]])
        pair = [xp.astype(drawn(rng, shape, xp.int8) % 5, rng.choice([dtype, xp.int8])) for shape in shapes]
        assert_same("matmul", pair)
