"""Elementwise rows: an operator, a formula, or else the row's own expression in the op table."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from pycparser import c_ast

from arrayx import ops
from arrayx._dtypes import as_dtype, float32, int64, uint64
from arrayx._dtypes import bool as bool_
from arrayx._loops.expressions import expression_of
from arrayx._loops.rows import loop_for, looped_as, takes_bits
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS
from arrayx.devices import META
from arrayx.onnx._writing.builder import Builder, Unexportable, Value
from arrayx.onnx._writing.formulas import ELEMENTWISE
from arrayx.onnx._writing.translating import WRITERS, inline, planned

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

# By the kinds of operand, where "s" is float32 alone: runtimes lack many operators in double precision.
_OPERATORS = {
    "iuf": "add:Add subtract:Sub multiply:Mul negative:Neg abs:Abs",
    "biuf": "maximum:Max minimum:Min equal:Equal less:Less less_equal:LessOrEqual",
    "f": "divide:Div pow:Pow fmod:Mod reciprocal:Reciprocal sqrt:Sqrt exp:Exp log:Log sin:Sin cos:Cos tanh:Tanh "
    "ceil:Ceil floor:Floor round:Round isnan:IsNaN relu:Relu",
    "s": "tan:Tan asin:Asin acos:Acos atan:Atan sinh:Sinh cosh:Cosh asinh:Asinh acosh:Acosh atanh:Atanh erf:Erf "
    "gelu:Gelu sigmoid:Sigmoid",
    "iu": "bitwise_and:BitwiseAnd bitwise_or:BitwiseOr bitwise_xor:BitwiseXor bitwise_invert:BitwiseNot",
    "b": "bitwise_and:And bitwise_or:Or bitwise_xor:Xor logical_not:Not multiply:And",
}
_DIRECT = {
    (row, kind): name
    for kinds, pairs in _OPERATORS.items()
    for row, name in (pair.split(":") for pair in pairs.split())
    for kind in kinds
}
_BINARY = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "&": "bitwise_and",
    "|": "bitwise_or",
    "^": "bitwise_xor",
    "&&": "logical_and",
    "||": "logical_or",
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_UNARY = {"-": "negative", "!": "logical_not", "~": "bitwise_invert"}
_CALLS = {"fabs": "abs", "rint": "round", "chain_product": "chain_multiply"}


def _evaluated(row: str, term: Any, names: dict[str, Any], like: Array) -> Any:
    """Run an expression of the table on arrays. Its numbers take the dtype of the loop."""
    value = partial(_evaluated, row, names=names, like=like)
    match term:
        case c_ast.ID(name=name) if name in names:
            return names[name]
        case c_ast.Constant(value=text, type=kind):
            return ops.full(
                (), int(text) if kind == "int" else float(text.rstrip("f")), dtype=like.dtype, device=like.device
            )
        case c_ast.TernaryOp():
            return ops.where(ops.cast(value(term.cond), bool_), value(term.iftrue), value(term.iffalse))
        case c_ast.BinaryOp(op=symbol) if symbol in _BINARY:
            return getattr(ops, _BINARY[symbol])(value(term.left), value(term.right))
        case c_ast.UnaryOp(op=symbol) if symbol in _UNARY:
            return getattr(ops, _UNARY[symbol])(value(term.expr))
        case c_ast.FuncCall():
            called = term.name.name.removeprefix("ax_")
            function = ELEMENTWISE.get(called) if called not in ROWS and called not in _CALLS else None
            if function or ((called := _CALLS.get(called, called)) in ROWS and called != row):
                return (function or getattr(ops, called))(*map(value, term.args.exprs))
    raise Unexportable(f"uses `{row}`, for which ONNX has no operator")


def _by_expression(row: str, *operands: Array) -> Array:
    names = dict(zip([param.name for param in ROWS[row].params], operands, strict=True)) | {"INFINITY": math.inf}
    y: Array = _evaluated(row, expression_of(row, operands[0].dtype), names, operands[0])
    return y if y.shape or not operands[0].shape else ops.broadcast_to(y, operands[0].shape)  # it is a constant


def _shifted(direction: str, b: Builder, x: Value, count: Value) -> Value:
    """`BitShift` takes unsigned numbers, and fewer bits than they have."""
    unsigned = as_dtype(f"uint{8 * x.dtype.itemsize}")
    fits = b.op("Less", b.cast(count, unsigned), 8 * x.dtype.itemsize)
    signs = b.op("Neg", b.cast(b.op("Less", x, 0), x.dtype)) if direction == "RIGHT" and x.dtype.kind == "i" else None
    bits = b.cast(x if signs is None else b.op("BitwiseXor", x, signs), unsigned)
    y = b.op("BitShift", bits, b.cast(b.op("Where", fits, count, 0), unsigned), direction=direction)
    y = b.op("Where", fits, b.cast(y, x.dtype), 0)
    return y if signs is None else b.op("BitwiseXor", y, signs)


def _truncated(b: Builder, x1: Value, x2: Value) -> Value:
    """A processor traps on a division by 0, and on one by -1 that overflows."""
    is_special = b.op("Equal", x2, 0)
    is_special = b.op("Or", is_special, b.op("Equal", x2, -1)) if x2.dtype.kind == "i" else is_special
    return b.op("Where", is_special, b.op("Mul", x1, x2), b.op("Div", x1, b.op("Where", is_special, 1, x2)))


def _selected(b: Builder, condition: Value, x1: Value, x2: Value) -> Value:
    return b.op("Where", b.cast(condition, bool_), x1, x2)


_SPECIAL: dict[tuple[str, str], Callable[..., Value]] = {
    **{("bitwise_left_shift", kind): partial(_shifted, "LEFT") for kind in "iu"},
    **{("bitwise_right_shift", kind): partial(_shifted, "RIGHT") for kind in "iu"},
    **{("trunc_divide", kind): _truncated for kind in "iu"},
    ("gelu_tanh", "s"): lambda b, x: b.op("Gelu", x, approximate="tanh"),
}


def _common_dtype(row: str, args: tuple[Any, ...]) -> tuple[str, tuple[Any, ...], DType]:
    forms = [ops.empty(x.shape, dtype=x.dtype, device=META) if type(x) is Value else x for x in args]
    if (loop := loop_for(row, forms, META)) is not None:
        return loop.row, args[: loop.inputs], loop.common
    if row == "pow":
        return row, args, ops.pow(*forms).dtype
    if any(x.dtype is uint64 if is_array(x) else abs(x) >= 2**63 for x in forms):
        raise Unexportable("compares integers that no one dtype holds")
    return row, args, int64  # a comparison with a number beyond the array's dtype


def _write(row: str, b: Builder, y: Array, *args: Any) -> Any:
    row, args, common = _common_dtype(row, args)
    if row == "where":
        return _selected(b, b.cast(args[0], bool_), *[b.cast(x, common) for x in args[1:]])
    if takes_bits(row, common):
        raise Unexportable(f"uses `{row}` on {common}, for which ONNX has no operator")
    dtype = looped_as(common)
    operands = [planned(b.cast(b.cast(x, common), dtype), x.shape if type(x) is Value else ()) for x in args]
    for key in [(row, dtype.kind), *[(row, "s")] * (dtype is float32)]:
        if key in _DIRECT:
            return b.op(_DIRECT[key], *operands, **{"fmod": 1} if row == "fmod" else {})
        if key in _SPECIAL:
            return _SPECIAL[key](b, *operands)
    function = ELEMENTWISE.get(f"{row}:{dtype.kind}") or (ELEMENTWISE.get(row) if dtype.kind == "f" else None)
    function = function or ELEMENTWISE.get(f"{row}:any") or partial(_by_expression, row)
    return inline(b, function, *operands)


WRITERS.update({name: partial(_write, name) for name, row in ROWS.items() if row.formula})
