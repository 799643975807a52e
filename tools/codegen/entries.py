"""The C of the entry points: their prototypes, their checks and calls, and calling one by its place in the table."""

from collections.abc import Iterator

from .roles import c_type
from .table import ROWS, Param, Row, Rule

# For each kind of result: its type, the macro of `native/arrayx.c` that converts to that, and its value on failure.
_ARRAYS, _SCALAR = ("ax_results ", "AS_RESULTS", "AX_FAILED"), ("ax_scalar ", "", "(ax_scalar){.failed = true}")
_RESULTS = {"array": ("ax_array *", "AS_ARRAY", "NULL"), "arrays": _ARRAYS, "none": _ARRAYS}
_FIELDS = {"double ": "real", "int ": "integer", "int64_t ": "integer", "bool ": "integer"}


def enumerations(groups: dict[type[object], tuple[str, str]]) -> Iterator[str]:
    yield "#pragma once"
    for group, (name, pattern) in groups.items():
        members = [f"{pattern.format(key)} = {code}" for key, code in vars(group).items() if key.isupper()]
        yield f"typedef enum {{ {', '.join(members)} }} {name};"


def _head(row: Row) -> str:
    params = ", ".join(c_type(param) + param.name for param in row.params)
    return f"{_RESULTS.get(row.returns, _SCALAR)[0]}arrayx_{row.name}({params})"


def prototypes() -> Iterator[str]:
    return (f"{_head(row)};" for row in ROWS.values())


def _array_of(param: Param) -> str:
    return param.name + "->array" * (param.role == "operand")


def _checks(row: Row) -> Iterator[str]:
    arrays = [_array_of(p) for p in row.params if p.role in ("array", "operand")]
    if len(arrays) > 1:
        yield f"TOGETHER({', '.join(arrays)})"
    for param in row.params:
        if param.role == "arrays":
            yield f"all_with({arrays[0] if arrays else 'NULL'}, {param.name})"
        elif param.role in ("ints", "dtype", "scalar") and param.default != "None":
            yield f"GIVEN({param.name})"


def _rows(names: tuple[str, ...]) -> str:
    return f"(const ax_op[]){{{''.join(f'AX_OP_{name}, ' for name in names)}AX_OP_COUNT}}"


def _number(value: float | None) -> str:
    if value is None:
        return "NULL"
    text = repr(value).replace("inf", "INFINITY").replace("nan", "NAN")
    return f"(const ax_scalar[]){{ax_{'integer' if isinstance(value, int) else 'real'}_scalar({text})}}"


def _call(row: Row) -> str:
    names = ", ".join(param.name for param in row.params)
    if row.formula:
        return f"ax_elementwise(AX_OP_{row.name}, (const ax_operand *[3]){{{names}}})"
    if row.core or not (stated := row.reduction):
        return row.core or f"ax_{row.name}({names})"
    if stated.of_truths or stated.locates or any(len(ROWS[name].params) > 1 for name in stated.terms):
        raise ValueError(f"{row.name} needs a `core`, as it reads truths, locates, or has a term of two operands")
    fold = "BY_LOOP" if stated.fold == stated.combine else stated.fold.upper().replace("MEAN", "SUM")
    stages = f"{_rows(stated.terms)}, {_rows(stated.after_fold)}"
    fields = f"AX_FOLD_{fold}, AX_OP_{stated.combine}, {int(stated.fold == 'mean')}, {_number(stated.identity)}"
    return f"ax_reduce(&(ax_reduction){{{fields}, {stages}}}, {names})"


def definitions() -> Iterator[str]:
    for row in ROWS.values():
        _, conversion, failure = _RESULTS.get(row.returns, _SCALAR)
        yield f"{_head(row)} {{"
        yield f"    {' '.join(f'(void){param.name};' for param in row.params)}"
        call, targets = f"{conversion}(({_call(row)}))", map(_array_of, row.params[: row.targets])
        call = f"NOTED({call}, {', '.join(targets)})" if row.targets else call
        yield f"    return {' && '.join(_checks(row)) or 'true'} ? {call} : {failure};"
        yield "}"


def switch() -> Iterator[str]:
    """Yield a function over the `argument` union of `native/programs/calls.c`."""
    yield "static ax_results call_row(int64_t row, const argument *a) {"
    yield "    switch (row) {"
    for place, row in enumerate(ROWS.values()):
        if row.kind != "defvalue" and (row.rule is not Rule.VIEW or row.name == "reshape"):
            arguments = [f"a[{i}].{_FIELDS.get(c_type(param), 'pointer')}" for i, param in enumerate(row.params)]
            call = f"arrayx_{row.name}({', '.join(arguments)})"
            yield f"    case {place}: return {f'one({call})' if row.returns == 'array' else call};"
    yield '    default: return one(ax_null(AX_RUNTIME_ERROR, "a program cannot call this row"));'
    yield "    }"
    yield "}"
