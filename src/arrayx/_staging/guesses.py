"""Guessing the forms that a loop's variables will come to, which spares staging its body a second time."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from arrayx._operands.conversion import is_array
from arrayx._recording.numbers import kind_of
from arrayx._staging.forms import Number, Reference, Scalar, Tree, form_of, lasting
from arrayx._staging.frames import contents
from arrayx._staging.mixed import parts_of
from arrayx._staging.scopes import bound_in, own_nodes

if TYPE_CHECKING:
    from arrayx._staging import optional
    from arrayx._staging.forms import Form
    from arrayx._staging.frames import Frame
    from arrayx._staging.scopes import Names

_COUNTING = ast.Name, ast.Load, ast.Constant, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod


def _is_arrays(thing: Any) -> bool:
    if type(thing) is tuple:
        return bool(thing) and all(map(_is_arrays, thing))
    return is_array(thing) and parts_of(thing) is None


def _loosened(form: Form) -> Form:
    """Ops on a 0-d array give scalars."""
    if type(form) is Tree:
        return Tree(form.labels, tuple(map(_loosened, form.children)), form.like)
    return Scalar(form.dtype, True) if type(form) is Reference and not form.shape else form


def is_tight(form: optional.Form) -> bool:
    """Whether it is not loose only because a guess was."""
    return all(map(is_tight, form.children)) if type(form) is Tree else not (type(form) is Scalar and form.is_loose)


def _is_count(frame: Frame, value: ast.expr) -> bool:
    def is_integer(node: ast.AST) -> bool:
        if type(node) is ast.Name:
            return node.id in frame.cells and kind_of(contents(frame.cells[node.id])) is int
        return type(node.value) is int if type(node) is ast.Constant else isinstance(node, _COUNTING)

    return all(map(is_integer, ast.walk(value)))


def guessed(frame: Frame, loop: ast.For | ast.While, live: Names) -> dict[int, optional.Form]:
    """An array gives way to another of its kind, and a count stays an integer."""
    values: dict[str, list[tuple[ast.expr, bool]]] = {}
    for node in own_nodes(loop.body):
        if isinstance(node, ast.Assign | ast.AugAssign):
            is_plain = isinstance(node, ast.Assign)
            for name in bound_in(*node.targets if isinstance(node, ast.Assign) else [node.target]) & live:
                values.setdefault(name, []).append((node.value, is_plain))
    forms: dict[int, optional.Form] = {}
    for place, (own, cell) in enumerate(frame.variables):
        if own not in values:
            continue
        if _is_arrays(thing := contents(cell)):
            if any(is_plain for _, is_plain in values[own]) or getattr(thing, "_is_scalar", False):
                forms[place] = _loosened(lasting(form_of(frame.stage, thing)))
        elif kind_of(thing) is int and parts_of(thing) is None and all(_is_count(frame, x) for x, _ in values[own]):
            forms[place] = Number(int)
    return forms
