"""The op table's scalar expressions as functions of a kernel.

The table writes type-generic C, with complex operators. A dialect has neither, so each becomes a call of a helper.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from pycparser import c_ast

from arrayx._accelerator.sources import helper_names
from arrayx._accelerator.types import INFINITY_BITS, c_type
from arrayx._dtypes import real_of
from arrayx._loops.expressions import expression_of
from arrayx._loops.rows import formula_of, looped_as, result_of, takes_bits
from arrayx._table import ROWS

if TYPE_CHECKING:
    from arrayx._dtypes import DType

# The functions that every dialect has for reals. The first take one instruction.
_QUICK = {"fabs", "sqrt", "ceil", "floor", "trunc", "rint", "copysign", "isfinite", "isinf"}
_BUILT_IN = _QUICK | {
    *("exp", "expm1", "log", "log1p", "log2", "log10", "pow", "cbrt", "hypot", "fmod", "nextafter"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "tgamma", "exp2", "fdim", "fma", "fmax", "fmin", "round"),
}
_QUICK_HELPERS = {"maximum", "minimum", "less", "signbit", "select", "conj", "creal", "cimag", "multiply", "divide"}
_REAL_OF_COMPLEX = {"creal", "cimag", "fabs", "less"}
_OPERATORS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "==": "equal", "!=": "not_equal"}
_CONSTANTS = {"M_LN2": "LN_2", "M_LN10": "LN_10"}

_Term = tuple[str, bool]  # an expression, and whether it is complex


class _Unsupported(Exception):
    """The kernels lack a function that the expression calls."""


class _Translation:
    def __init__(self, name: str, dtype: DType, type_name: str) -> None:
        self.dtype, self.type_name, self.real = dtype, type_name, c_type(real_of(dtype))
        self.parameters = [param.name for param in ROWS[name].params]
        self.is_slow = False
        self.text, self.is_complex = self._term(expression_of(name, dtype))

    def as_complex(self, term: _Term) -> str:
        return term[0] if term[1] else f"make_{self.type_name}({term[0]}, 0)"

    def _helper(self, name: str, *terms: _Term) -> _Term:
        is_complex = self.dtype.kind == "c"
        args = map(self.as_complex, terms) if is_complex else (text for text, _ in terms)
        is_real = name in _REAL_OF_COMPLEX or name.endswith("equal")
        return f"{name}_{self.type_name}({', '.join(args)})", is_complex and not is_real

    def _call(self, given: str, terms: list[_Term]) -> _Term:
        name = given.removeprefix("ax_").removeprefix("complex_")
        if name == "CMPLX":
            return f"make_{self.type_name}({terms[0][0]}, {terms[1][0]})", True
        is_on_parts = self.dtype.kind == "c" and not any(is_complex for _, is_complex in terms)
        if name in helper_names(self.dtype.kind) and not is_on_parts:
            self.is_slow |= name not in _QUICK_HELPERS and self.dtype.kind in "fc"
            return self._helper(name, *terms)
        name = name if name in _BUILT_IN else name.removesuffix("l")  # there is no long double
        if name not in _BUILT_IN or any(is_complex for _, is_complex in terms):
            raise _Unsupported
        self.is_slow |= name not in _QUICK
        return f"{name}({', '.join(text for text, _ in terms)})", False

    def _operator(self, symbol: str, left: _Term, right: _Term) -> _Term:
        if symbol == "/" and left[1] and not right[1]:
            return f"over_real_{self.type_name}({left[0]}, {right[0]})", True
        if left[1] or right[1] or (self.dtype.kind == "i" and symbol in "+-*"):  # signed overflow must wrap
            return self._helper(_OPERATORS[symbol], left, right)
        return f"({left[0]} {symbol} {right[0]})", False

    def _term(self, node: Any) -> _Term:
        match node:
            case c_ast.ID(name=name) if name in _CONSTANTS:
                return f"({self.real}){_CONSTANTS[name]}", False
            case c_ast.ID(name=name):
                return name, self.dtype.kind == "c" and name in self.parameters
            case c_ast.Constant(type=kind, value=value):
                return value if kind == "int" else f"({self.real}){value}", False
            case c_ast.Cast(expr=inner):  # to a wider float, which the device may lack, or to uint64
                return self._term(inner) if self.dtype.kind in "fc" else (f"(U64){self._term(inner)[0]}", False)
            case c_ast.UnaryOp(op=symbol, expr=inner):
                term = self._term(inner)
                is_helped = symbol == "-" and (term[1] or self.dtype.kind == "i")
                return self._helper("negative", term) if is_helped else (f"({symbol}{term[0]})", False)
            case c_ast.BinaryOp(op=symbol, left=left, right=right):
                return self._operator(symbol, self._term(left), self._term(right))
            case c_ast.TernaryOp(cond=condition, iftrue=first, iffalse=second):
                choices = self._term(first), self._term(second)
                is_complex = any(choice[1] for choice in choices)
                yes, no = (self.as_complex(choice) if is_complex else choice[0] for choice in choices)
                return f"({self._term(condition)[0]} != 0 ? {yes} : {no})", is_complex
        return self._call(node.name.name, [self._term(arg) for arg in node.args.exprs])


@cache
def _translated(name: str, dtype: DType, type_name: str) -> _Translation | None:
    try:
        return _Translation(name, dtype, type_name)
    except _Unsupported:
        return None


def has_kernel(name: str, dtype: DType) -> bool:
    """Return whether an elementwise row can run on the device, on operands that promote to a dtype."""
    dtype = looped_as(dtype)
    return dtype.kind in formula_of(name).category.kinds and _translated(name, dtype, c_type(dtype)) is not None


def is_slow(name: str, dtype: DType) -> bool:
    """Return whether it calls the mathematical library, whose code takes long to build."""
    translation = _translated(name, dtype, c_type(dtype))
    return translation is not None and translation.is_slow


def takes_vectors(name: str, dtype: DType) -> bool:
    is_unsound = name == "pow" and dtype.itemsize == 8  # in PoCL 3.1, for very large and very small bases
    return dtype.kind == "f" and bool(formula_of(name).vectorised) and not is_unsound


def function(name: str, dtype: DType, *, on_vectors: bool = False) -> tuple[str, str]:
    """Return the name and the definition of the function of a row. All its parameters have the dtype."""
    given = f"VECTOR_{c_type(dtype)}" if on_vectors else c_type(dtype)
    if takes_bits(name, dtype):
        body = formula_of(name).overrides["h"].removeprefix("ax_").replace("infinity", str(INFINITY_BITS[dtype.name]))
    else:
        translation = _translated(name, dtype, given)
        assert translation is not None
        is_widened = result_of(name, dtype).kind == "c"
        body = translation.as_complex((translation.text, translation.is_complex)) if is_widened else translation.text
    returned = given if on_vectors else c_type(result_of(name, dtype))
    body = f"{body} != 0" if returned == "BOOL" else body
    parameters = ", ".join(f"{given} {param.name}" for param in ROWS[name].params)
    return f"row_{name}_{given}", f"FUNCTION {returned} row_{name}_{given}({parameters}) {{ return {body}; }}\n"
