"""`sum`, `any`, `all`, `min` and `max` of a generator or an array, as functions with a loop."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from arrayx._staging.pieces import assignment
from arrayx._staging.scopes import Scope, bound_in, reads_in

if TYPE_CHECKING:
    from collections.abc import Sequence

_EXTREME = "if not started or item {} total:\n total = item\nstarted = True"
# What comes before the loop, in each turn, and after it. With no items an extreme is unbound, which is a failure.
_TEXTS: dict[Any, tuple[str, str, str]] = {
    sum: ("pass", "total = total + item", "return total"),
    any: ("pass", "if item: return True", "return False"),
    all: ("pass", "if not item: return False", "return True"),
    min: ("started = False", _EXTREME.format("<"), "return total"),
    max: ("started = False", _EXTREME.format(">"), "return total"),
}
TOTAL, ITEMS = ".total", ".items"


def is_fold(function: Any) -> bool:
    return any(function is each for each in _TEXTS)


def _parsed(text: str) -> list[Any]:
    """Its names are none that a user can have, and it has no lines of its own."""
    module = ast.parse(text)
    for node in ast.walk(module):
        if type(node) is ast.Name:
            node.id = f".{node.id}"
        for name in node._attributes:
            delattr(node, name)
    return module.body


def scope_of_fold(
    function: Any, generator: ast.GeneratorExp | None, free: Sequence[str], place: ast.AST
) -> Scope | None:
    """With no generator it runs over `ITEMS`. There is none if the generator's scope is unlike a function's."""
    generator = generator or _parsed("(each for each in items)")[0].value
    targets = bound_in(*[clause.target for clause in generator.generators])
    is_odd = any(isinstance(node, ast.NamedExpr | ast.Lambda) for node in ast.walk(generator))
    if is_odd or targets & (reads_in(generator.generators[0].iter) | set(free)):
        return None
    before, turn, after = map(_parsed, _TEXTS[function])
    body = [assignment(".item", generator.elt), *turn]
    for clause in reversed(generator.generators):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        body = [ast.For(clause.target, clause.iter, body, [])]
    tree = ast.parse("def fold(total, items): pass").body[0]
    assert isinstance(tree, ast.FunctionDef)
    tree.args.args[0].arg, tree.args.args[1].arg, tree.body = TOTAL, ITEMS, [*before, *body, *after]
    return Scope(ast.fix_missing_locations(ast.copy_location(tree, place)), free)
