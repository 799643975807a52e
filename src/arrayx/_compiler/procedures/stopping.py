"""Whether a signal may stop a procedure that writes to an input.

Its loops are fused and shared among threads, so halfway through, the input is in no state that Python could leave. A
brief one therefore finishes first, as a write does. Any other keeps what it overwrites, which costs little beside it.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx._compiler.procedures.lowering.terms import size_bounds
from arrayx._compiler.procedures.outlining import most_work
from arrayx._procedures.writer import Writer
from arrayx._table import ROWS

if TYPE_CHECKING:
    from arrayx._procedures.statements import Procedure, Statement, Value

# In statements on numbers: what takes a fraction of a second, and what takes a few passes over the written elements.
_BRIEF_WORK, _WORK_PER_ELEMENT = 1 << 29, 128
_WORK_PER_CALL = 500


def _most_elements(x: Value) -> int:
    return size_bounds(Writer().lengths(x))[1]


def _work_of_call(call: Statement) -> int:
    """No row takes much longer than a product of square matrices."""
    row, size = ROWS[call.name], max(map(_most_elements, (*call.operands, *call.results)))
    return _WORK_PER_CALL + size * (4 if row.formula or row.reduction or row.targets else math.isqrt(size))


def is_brief(procedure: Procedure) -> bool:
    written = sum(_most_elements(procedure.block.params[place]) for place in procedure.written)
    return not written or most_work(procedure.block, _work_of_call) <= max(_BRIEF_WORK, _WORK_PER_ELEMENT * written)
