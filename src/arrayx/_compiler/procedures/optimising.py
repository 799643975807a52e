"""The passes that make a procedure quicker, and keep its bits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.procedures.hoisting import hoisted
from arrayx._compiler.procedures.independence import with_independent_loops
from arrayx._compiler.procedures.unrolling import unrolled
from arrayx._procedures.pruning import pruned

if TYPE_CHECKING:
    from arrayx._procedures.statements import Procedure


def optimised(procedure: Procedure) -> Procedure:
    """It suits a procedure both before and after its arrays' rows become loops."""
    return with_independent_loops(hoisted(pruned(unrolled(procedure))))
