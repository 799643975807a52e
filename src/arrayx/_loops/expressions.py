"""The op table's scalar expressions, parsed."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from pycparser import CParser

from arrayx._loops.rows import formula_of

if TYPE_CHECKING:
    from arrayx._dtypes import DType


@cache
def parsed(expression: str) -> Any:
    return CParser().parse(f"typedef int uint64_t; int y = {expression};").ext[1].init


def expression_of(name: str, dtype: DType) -> Any:
    formula = formula_of(name)
    return parsed(next((text for kinds, text in formula.overrides.items() if dtype.kind in kinds), formula.expression))
