"""Writes the Python that mirrors the table: `python -m tools.codegen.wrappers [--check]`."""

import argparse
import ast
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .roles import RESULTS, backend_type, wrapper_type
from .table import ROOT, ROWS, Row

_PACKAGE = ROOT / "src" / "arrayx"
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

# ruff drops the imports that a file does not use.
_HEADER = '''\
# Generated from the op table by `make generate`. Do not edit.
"""{doc}"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

from arrayx import ops
from arrayx._ffi import Handle, backend_for_arithmetic, backend_for_arrays, backend_for_elementwise
from arrayx._ffi import backend_for_operator, backend_for_update, backend_for_write, backend_for_writes
from arrayx._base.loading import loaded
from arrayx._ffi import active, backend_for_layer, backend_on, set_scalar
from arrayx.devices import as_device
import arrayx.profiler._counting as counting

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._base.typing import DeviceLike, DTypeLike, ViewKey
    from arrayx.devices import Device
'''


def _signature(row: Row) -> str:
    groups: dict[str, list[str]] = {"position": [], "either": [], "keyword": []}
    for param in row.params:
        default = f" = {param.default}" if param.default else ""
        groups[param.passed].append(f"{param.name}: {wrapper_type(param)}{default}")
    position, either, keyword = groups.values()
    return ", ".join([*position, *["/"] * bool(position), *either, *["*"] * bool(keyword), *keyword])


def _backend(row: Row) -> str:
    if row.kind == "defdevice":
        return "backend_on(device)"
    stars = {"array": "", "operand": "", "arrays": "*"}
    arrays = ", ".join(stars[param.role] + param.name for param in row.params if param.role in stars)
    if row.targets:
        return f"backend_for_write({arrays})" if row.targets == 1 else f"backend_for_writes({row.targets}, {arrays})"
    required, optional = ([p.name for p in row.params if p.role == role] for role in ("array", "operand"))
    if required and optional and "*" not in arrays:
        return f"backend_for_layer({', '.join([str(len(required)), *required, *optional])})"
    return f"backend_for_elementwise({arrays})" if row.formula else f"backend_for_arrays({arrays})"


def _names(row: Row) -> str:
    return ", ".join(param.name for param in row.params)


def _call(row: Row) -> str:
    """The bridge takes a 0-d result for a scalar. A new array is none, and a copy is one only if its source is."""
    call = f"{_backend(row)}.{row.name}({_names(row)})"
    if row.kind == "defdevice" and row.params[0].name == "shape" and row.name != "philox":
        return f"set_scalar({call}, False)"
    return f"set_scalar({call}, x)" if row.name in ("cast", "transfer") else call


def _casting(row: Row, indent: str, *operands: str) -> Iterator[str]:
    names = ", ".join(operands)
    if row.casting:
        yield f"{indent}if active.casting:"
        cast = f'loaded("casting").cast_operands("{row.name}", {names})'
        yield f"{indent}    {names}{',' * (len(operands) == 1)} = {cast}"


def _wrappers() -> Iterator[str]:
    yield _HEADER.format(doc="One wrapper for each row of the op table.")
    yield f"__all__ = {sorted(ROWS)}"
    for row in ROWS.values():
        yield f"def {row.name}({_signature(row)}) -> {RESULTS[row.returns]}:"
        yield f'    """{row.doc}"""'
        for param in row.params:
            if param.role in ("arrays", "device"):
                yield f"    {param.name} = {'tuple' if param.role == 'arrays' else 'as_device'}({param.name})"
        yield from _casting(row, "    ", *[param.name for param in row.params if param.role in ("array", "operand")])
        yield f"    {'' if row.returns == 'none' else 'return '}{_call(row)}"


def _interface() -> Iterator[str]:
    yield _HEADER.format(doc="The op table as the methods of a backend.")
    yield "class Primitives(ABC):"
    yield '    """One method for each row, taking every argument by position. Each defaults to `run`."""'
    yield "    @abstractmethod"
    yield "    def run(self, name: str, args: tuple[Any, ...]) -> Any:"
    yield '        """Return the result of the row `name`."""'
    for row in ROWS.values():
        params = ", ".join(f"{param.name}: {backend_type(param)}" for param in row.params)
        yield f"    def {row.name}(self, {params}, /) -> {RESULTS[row.returns]}:"
        call = f'self.run("{row.name}", ({_names(row)}{"," * (len(row.params) == 1)}))'
        if row.returns == "none":
            yield f"        {call}"
        else:
            yield f"        result: {RESULTS[row.returns]} = {call}"
            yield "        return result"


def _operator(row: Row) -> Iterator[str]:
    is_arithmetic = row.formula and row.operator not in _COMPARISONS
    chooser = "backend_for_arithmetic" if is_arithmetic else "backend_for_operator"
    if len(row.params) == 1:
        yield f"    def __{row.operator}__(self, /) -> Array:"
        yield f"        return {chooser}(self).{row.name}(self)"
        return
    other = "Array | complex" if row.formula else "Array"
    overrides = "  # type: ignore[override]" * (row.operator in ("eq", "ne"))
    yield f"    def __{row.operator}__(self, other: {other}, /) -> Array:{overrides}"
    yield from _casting(row, " " * 8, "self", "other")
    yield f"        return {chooser}(self, other).{row.name}(self, other)"
    if row.operator in _COMPARISONS:
        return
    yield f"    def __r{row.operator}__(self, other: {other}, /) -> Array:"
    yield from _casting(row, " " * 8, "self", "other")
    yield f"        return {chooser}(other, self).{row.name}(other, self)"
    if row.formula:
        yield f"    def __i{row.operator}__(self, other: {other}, /) -> Self:"
        yield "        if (backend := backend_for_update(self, other)) is None:"
        rebound = f"backend_for_operator(self, other).{row.name}(self, other)"
        yield f"            return {rebound}  # type: ignore[return-value]"
        yield f'        backend.update(self, "{row.name}", other)'
        yield "        return self"


def _operators() -> Iterator[str]:
    yield _HEADER.format(doc="The operators that rows of the op table name.")
    yield "class Operators(Handle):"
    yield '    """The arithmetic, bitwise and comparison operators of `Array`."""'
    yield "    __slots__ = ()"
    for row in ROWS.values():
        if row.operator:
            yield from _operator(row)


def _function(formula: str, params: list[str], module: str) -> str:
    """Return a formula as a lambda, in which the names that it does not bind are those of a module."""
    tree = ast.parse(formula, mode="eval")
    bound = {*params, *(node.arg for node in ast.walk(tree) if isinstance(node, ast.arg))}
    bound |= {node.target.id for node in ast.walk(tree) if isinstance(node, ast.NamedExpr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in bound:
            node.id = f"{module}.{node.id}"
    return f"lambda {', '.join(params)}: {ast.unparse(tree)}"


def _partial(row: Row, formula: str) -> str:
    if formula == "None":
        return "((), None)"
    names = {node.id for node in ast.walk(ast.parse(formula)) if isinstance(node, ast.Name)}
    values = ["y", *(param.name for param in row.params)]
    places = {"t": -1} | {value: place for place, value in enumerate(values)}
    used = [value for value in places if value in names]
    if formula in values:
        return f"({(values.index(formula),)}, None)"
    return f"({tuple(map(places.get, used))}, {_function(formula, used, 'ops')})"


def _partials() -> Iterator[str]:
    yield _HEADER.format(doc="The partial derivatives that the elementwise rows state.")
    yield "# For each operand: the places, in `(result, *operands)`, of the values that its formula takes;"
    yield "# and that formula, or None if it is just the one value. An operand with neither has no rule."
    yield "# A formula whose first place is -1 takes the tangent there, and gives its whole product with the partial."
    yield "PARTIALS: dict[str, tuple[tuple[tuple[int, ...], Callable[..., Any] | None], ...]] = {"
    for row in ROWS.values():
        if row.formula and row.formula.partials:
            yield f'"{row.name}": ({"".join(_partial(row, formula) + ", " for formula in row.formula.partials)}),'
    yield "}"
    yield "# For a reduction: its formula, and whether that can be infinite."
    yield "REDUCTION_PARTIALS: dict[str, tuple[Callable[..., Any], bool]] = {"
    for name, row in ROWS.items():
        if row.reduction and row.reduction.partial:
            function = _function(row.reduction.partial, ["y", "x", "n", "sum"], "ops")
            yield f'"{name}": ({function}, {row.reduction.steep}),'
    yield "}"


def _flops() -> Iterator[str]:
    yield _HEADER.format(doc="The arithmetic of each row that has any, from its first result and its arguments.")
    yield "# ruff: noqa: E501"
    yield "FORMULAS: dict[str, Callable[..., float]] = {"
    for name, row in ROWS.items():
        if row.flops:
            params = ["out", *(param.name for param in row.params if param.passed != "keyword")]
            yield f'"{name}": {_function(row.flops, params, "counting")},'
    yield "}"


def _exports() -> Iterator[str]:
    yield _HEADER.format(doc="The rows that are functions of `arrayx`, under each of their names.").partition("\nfrom")[
        0
    ]
    for row in ROWS.values():
        yield from (f"from arrayx.ops._wrappers import {row.name} as {name}" for name in row.names if name != row.name)
    yield f"from arrayx.ops._wrappers import {', '.join(row.name for row in ROWS.values() if row.name in row.names)}"
    yield f"__all__ = {sorted(name for row in ROWS.values() for name in row.names)}"


def _formatted(path: Path, source: str) -> str:
    for command in (["check", "--select", "F401,I,RUF022", "--fix-only"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", str(path)]
        source = subprocess.run(ruff, input=source, stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT).stdout
    return source


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")
    check = parser.parse_args().check
    files = {
        "ops/_wrappers.py": _wrappers(),
        "_generated/primitives.py": _interface(),
        "_generated/operators.py": _operators(),
        "ops/_exports.py": _exports(),
        "_rules/partials.py": _partials(),
        "profiler/_formulas.py": _flops(),
    }
    stale = []
    for name, lines in files.items():
        path = _PACKAGE / name
        source = _formatted(path, "\n".join(lines) + "\n")
        if not check:
            path.write_text(source)
        elif not path.exists() or path.read_text() != source:
            stale.append(name)
    if stale:
        print(f"Out of date: {', '.join(stale)}. Run `make generate`.", file=sys.stderr)
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
