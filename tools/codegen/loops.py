"""The C of the elementwise rows: their properties, and a loop for each dtype."""

import re
from collections.abc import Iterator

from .table import ROWS, Formula, Row

_DTYPES = {
    "b": ("BOOL",),
    "i": ("I8", "I16", "I32", "I64"),
    "u": ("U8", "U16", "U32", "U64"),
    "h": ("F16", "BF16"),
    "f": ("F32", "F64"),
    "c": ("C64", "C128"),
}
_KIND_BITS = {"b": 1, "i": 2, "u": 2, "f": 4, "c": 8}  # by `ax_kind`
_REAL_PART = {"C64": "F32", "C128": "F64"}
# These also get loops in which one operand is a single number, as a scalar or a column of a long row is.
_OFTEN_BROADCAST = (
    "add",
    "subtract",
    "multiply",
    "divide",
    "chain_multiply",
    "chain_carry",
    "chain_mask",
    "chain_steep",
    "marked",
)
_SLOW = re.compile(r"/|\b(sqrt|nextafter|ax_floor_divide|ax_remainder)\(")


def _elementwise() -> Iterator[tuple[Row, Formula]]:
    return ((row, row.formula) for row in ROWS.values() if row.formula)


def properties() -> Iterator[str]:
    """Yield the enumeration of the rows, and a macro that lists what planning needs of each."""
    yield "#pragma once"
    yield f"typedef enum {{ {' '.join(f'AX_OP_{row.name},' for row, _ in _elementwise())} AX_OP_COUNT }} ax_op;"
    yield "#define AX_EACH_ELEMENTWISE(X) \\"
    for row, formula in _elementwise():
        kinds, lift, result = formula.category
        bits = sum({_KIND_BITS[kind] for kind in kinds})
        weight = formula.weight or (8 if formula.vectorised else 2 if _SLOW.search(formula.expression) else 0)
        yield f"    X({row.name}, {len(row.params)}, {bits}, {lift}, {result}, {weight}) \\"
    yield ""


def _scalar_loop(row: Row, formula: Formula, dtype: str, expression: str, held: int | None = None) -> Iterator[str]:
    """Yield a loop. The operand at place `held` has one element, for all."""
    result = {"same": dtype, "bool": "BOOL", "real": _REAL_PART.get(dtype, dtype)}[formula.category.result]
    yield f"AX_LOOP(loop_{row.name}_{dtype}{'' if held is None else f'_{held}'}) {{"
    if dtype in _DTYPES["h"]:
        yield f"    const uint16_t infinity = AX_INFINITY_BITS_{dtype};"
    # Renamed, as a row's parameters may shadow the loop's.
    yield f"    const void {', '.join(f'*input{k} = {source}' for k, source in enumerate('abc'[: len(row.params)]))};"
    if held is not None:
        yield f"    const ax_{dtype} {row.params[held].name} = *(const ax_{dtype} *)input{held};"
    yield "    AX_INDEPENDENT"
    yield "    for (int64_t i = 0; i < n; i++) {"
    for k, param in enumerate(row.params):
        own = "BOOL" if param.name == "condition" else dtype
        element = f"((const ax_{own} *)input{k})[i]" + " != 0" * (own == "BOOL")
        if k != held:
            yield f"        __attribute__((unused)) const ax_{own} {param.name} = {element};"
    yield f"        ((ax_{result} *)out)[i] = {expression};"
    yield "    }"
    yield "}"


def _vector_loops(row: Row, formula: Formula) -> Iterator[str]:
    # The rare lanes of single precision go through double, which leaves them all but correctly rounded.
    params = ", ".join(f"double {param.name}" for param in row.params)
    arguments = ", ".join(f"x{place + 1}" for place in range(len(row.params)))
    yield f"static double exact_{row.name}({params}) {{ return {formula.expression}; }}"
    yield f"AX_VECTOR_LOOP({row.name}, F64, {arguments})"
    widened = formula.vectorised == "double"
    yield f"AX_WIDENED_LOOP({row.name})" if widened else f"AX_VECTOR_LOOP({row.name}, F32, {arguments})"


def loops(*, vectorised: bool) -> Iterator[str]:
    """Yield the loops that have a vector form, or those that have none, and a function that installs them."""
    installed = []
    for row, formula in _elementwise():
        overrides = {kind: expression for kinds, expression in formula.overrides.items() for kind in kinds}
        for kind in formula.category.kinds + "h" * ("h" in overrides):
            if (kind == "f" and bool(formula.vectorised)) != vectorised:
                continue
            if vectorised:
                yield from _vector_loops(row, formula)
            for dtype in _DTYPES[kind]:
                if not vectorised:
                    yield from _scalar_loop(row, formula, dtype, overrides.get(kind, formula.expression))
                place, name = f"[AX_OP_{row.name}][AX_{dtype}]", f"loop_{row.name}_{dtype}"
                installed.append(f"    table->elementwise{place} = {name};")
                if vectorised and (dtype == "F64" or formula.vectorised != "double"):
                    installed.append(f"    table->single{place} = AX_SINGLE({row.name}, {dtype});")
                for held in range(2 * (kind == "f" and row.name in _OFTEN_BROADCAST)):
                    yield from _scalar_loop(row, formula, dtype, formula.expression, held)
                    installed.append(f"    table->holding{place}[{held}] = {name}_{held};")
    yield "static void install_loops(ax_kernel_table *table) {"
    yield from installed
    yield "}"
