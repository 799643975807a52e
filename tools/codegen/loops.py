"""The C of the elementwise rows: their declarations, their properties, and a loop for each dtype."""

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
_SLOW = re.compile(r"/|\b(sqrt|nextafter|ax_floor_divide|ax_remainder)\(")


def _elementwise() -> Iterator[tuple[Row, Formula]]:
    return ((row, row.formula) for row in ROWS.values() if row.formula)


def entries() -> Iterator[str]:
    """Yield the prototypes of the entry points."""
    for row, _ in _elementwise():
        yield f"ax_array *arrayx_{row.name}({', '.join(f'const ax_operand *{p.name}' for p in row.params)});"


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


def _scalar_loop(row: Row, formula: Formula, dtype: str, expression: str) -> Iterator[str]:
    result = {"same": dtype, "bool": "BOOL", "real": _REAL_PART.get(dtype, dtype)}[formula.category.result]
    yield f"AX_LOOP(loop_{row.name}_{dtype}) {{"
    if dtype in _DTYPES["h"]:
        yield f"    const uint16_t infinity = AX_INFINITY_BITS_{dtype};"
    # Renamed, as a row's parameters may shadow the loop's.
    yield f"    const void {', '.join(f'*input{k} = {source}' for k, source in enumerate('abc'[: len(row.params)]))};"
    yield "    AX_INDEPENDENT"
    yield "    for (int64_t i = 0; i < n; i++) {"
    for k, param in enumerate(row.params):
        own = "BOOL" if param.name == "condition" else dtype
        element = f"((const ax_{own} *)input{k})[i]" + " != 0" * (own == "BOOL")
        yield f"        __attribute__((unused)) const ax_{own} {param.name} = {element};"
    yield f"        ((ax_{result} *)out)[i] = {expression};"
    yield "    }"
    yield "}"


def _vector_loop(row: Row, dtype: str, expression: str) -> Iterator[str]:
    # Single precision goes through double, which leaves it all but correctly rounded.
    params = ", ".join(f"double {param.name}" for param in row.params)
    elements = ", ".join(f"x{place + 1}[i]" for place in range(len(row.params)))
    yield f"static ax_{dtype} exact_{row.name}_{dtype}({params}) {{ return {expression}; }}"
    yield f"AX_LOOP(loop_{row.name}_{dtype}) {{"
    yield f"    AX_VECTOR_BODY({row.name}, {dtype}, exact_{row.name}_{dtype}, {elements})"
    yield "}"


def loops() -> Iterator[str]:
    """Yield every loop, and the table of them."""
    table = []
    for row, formula in _elementwise():
        overrides = {kind: expression for kinds, expression in formula.overrides.items() for kind in kinds}
        for kind in formula.category.kinds + "h" * ("h" in overrides):
            expression = overrides.get(kind, formula.expression)
            for dtype in _DTYPES[kind]:
                if kind == "f" and formula.vectorised:
                    yield from _vector_loop(row, dtype, expression)
                else:
                    yield from _scalar_loop(row, formula, dtype, expression)
                table.append(f"    [AX_OP_{row.name}][AX_{dtype}] = loop_{row.name}_{dtype},")
    yield "static const ax_loop loops[AX_OP_COUNT][AX_DTYPE_COUNT] = {"
    yield from table
    yield "};"
