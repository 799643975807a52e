"""Running a procedure an op at a time, under the running levels.

This is for a backward procedure that one of them refuses, as no Python of the user's can take its place.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import float64
from arrayx._procedures.interpreter import Interpreter
from arrayx._transforms.tape import no_grad

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Statement


class Stepper(Interpreter):
    def statement(self, statement: Statement, args: tuple[Any, ...]) -> Sequence[Any]:
        with no_grad() if statement.is_cut and not statement.blocks else nullcontext():
            if statement.kind == "math":
                return [getattr(ops, statement.name)(self.held(args[0], float64), *args[1:])]
            return super().statement(statement, args)
