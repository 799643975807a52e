"""A truth that a staged statement leaves, and that the compiled function only returns.

No object can stand for a `bool`, so a trace checks each one that depends on values. It need not if the function's text
shows where that one goes.
"""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from arrayx._operands.conversion import is_array
from arrayx._staging.flows import Exit
from arrayx._staging.source import scope_of

if TYPE_CHECKING:
    from types import FunctionType

    from arrayx._staging.flows import Outcome

WHOLE = -1  # in place of a place in the tuple that is returned


def _only_truth(things: dict[Any, Any]) -> Any:
    """Return the key of the one `bool` among some things, none of which can hold another; or else None."""
    if not all(x is None or type(x) in (bool, int, float, str) or is_array(x) for x in things.values()):
        return None
    keys = [key for key, x in things.items() if type(x) is bool]
    return keys[0] if len(keys) == 1 else None


def place_in_result(function: FunctionType, statement: ast.stmt, outcome: Outcome) -> int | None:
    """Return where the result will have the only truth that a statement has left, if that has no other use."""
    scope = scope_of(function)
    assert scope is not None
    if (rest := scope.rest_after(statement)) is None:
        return None
    if outcome.exit is Exit.RETURN:
        items = dict(enumerate(outcome.value)) if type(outcome.value) is tuple else {WHOLE: outcome.value}
        return None if outcome.assigned else _only_truth(items)
    nodes = [node for each in rest[:-1] for node in ast.walk(each)]  # the last is the end of the function
    returns = [node for node in nodes if type(node) is ast.Return]
    if (name := _only_truth(outcome.assigned)) is None or not returns or returns != rest[-2:-1]:
        return None
    value = returns[0].value
    parts = dict(enumerate(value.elts)) if type(value) is ast.Tuple else {WHOLE: value}
    uses = [node for node in nodes if name in (getattr(node, "id", None), getattr(node, "name", None))]
    if len(uses) != 1 or name in scope.always or any(type(part) is ast.Starred for part in parts.values()):
        return None
    return next((place for place, part in parts.items() if part is uses[0]), None)
