"""The C that calls a row by its place in the table, for compiled programs."""

from collections.abc import Iterator

from .table import ROWS, Param, Rule


def _field(param: Param) -> str:
    if param.role == "float":
        return "real"
    is_word = param.role == "device" or (param.role in ("int", "bool") and param.default != "None")
    return "integer" if is_word else "pointer"


def switch() -> Iterator[str]:
    """Yield a function over the `argument` union of `native/programs/calls.c`."""
    yield "static ax_results call_row(int64_t row, const argument *a) {"
    yield "    switch (row) {"
    for place, row in enumerate(ROWS.values()):
        if row.kind != "defvalue" and (row.rule is not Rule.VIEW or row.name == "reshape"):
            call = f"arrayx_{row.name}({', '.join(f'a[{i}].{_field(param)}' for i, param in enumerate(row.params))})"
            yield f"    case {place}: return {f'one({call})' if row.returns == 'array' else call};"
    yield '    default: return one(ax_null(AX_RUNTIME_ERROR, "a program cannot call this row"));'
    yield "    }"
    yield "}"
