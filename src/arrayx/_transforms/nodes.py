"""The nodes that reverse mode records for elementwise rows, writes and custom rules, and how they keep values."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.layouts import Frame, Layout, Mirror
from arrayx._dispatch.levels import copy_of
from arrayx._ffi import Handle, Saved, backend_for_operator, save
from arrayx._rules import Derivative
from arrayx._rules.rule import Shaped, zeros_for
from arrayx._rules.writes import TRANSPOSES
from arrayx._rules.zeros import mark_of, marked_by_guess, unused_for
from arrayx._transforms.cotangents import as_array, as_buffer
from arrayx._transforms.graph import Node
from arrayx._transforms.kinks import POWERS, past_kink
from arrayx._transforms.replay import Constant

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._transforms.graph import Rewrap


class SavedTuple:
    __slots__ = ("_items",)

    def __init__(self, items: Sequence[Any]) -> None:
        self._items = [keep(item) for item in items]

    @property
    def value(self) -> tuple[Any, ...]:
        return tuple([item.value for item in self._items])


def keep(value: Any, is_sampled: bool = False) -> Any:
    """Return something whose `value` stays as this is now, whatever is written later."""
    if isinstance(value, Handle):
        return save(value, is_sampled)
    return SavedTuple(value) if type(value) is tuple else Constant(value)


class Pointwise(Node):
    """The result of an elementwise row of one or two operands. Each of its values is saved, a number, or None."""

    __slots__ = ("first", "left", "result", "right", "rule", "second")
    rule: Derivative
    result: Any
    first: Any
    second: Any
    left: Any  # the parents, with no tuple for the cycle collector to visit; False once freed
    right: Any

    @property
    def parents(self) -> Sequence[Node | None] | None:  # type: ignore[override]
        return None if self.left is False else (self.left, self.right)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.rule.name

    def saved(self, rewrap: Rewrap) -> tuple[Any, Any, Any]:
        y, x1, x2, parents = self.result, self.first, self.second, self.parents or ()
        if type(y) is Saved:
            y = y.value if rewrap is None else rewrap(y.value, self)
        if type(x1) is Saved:
            x1 = x1.value if rewrap is None or parents[0] is None else rewrap(x1.value, parents[0])
        if type(x2) is Saved:
            x2 = x2.value if rewrap is None or parents[1] is None else rewrap(x2.value, parents[1])
        return y, x1, x2

    def backward(self, total: Any, rewrap: Rewrap) -> Sequence[Any]:
        if rewrap is not None:
            y, x1, x2 = self.saved(rewrap)
        else:
            y, x1, x2 = self.result, self.first, self.second
            y = y.value if type(y) is Saved else y
            x1 = x1.value if type(x1) is Saved else x1
            x2 = x2.value if type(x2) is Saved else x2
        g = total.value if type(total) is Mirror else total
        if self.is_steep and self.rule.name in POWERS and (detour := past_kink(self, g, (y, x1, x2), rewrap)):
            return (detour,)
        return self.rule.transpose(g, self.parents, y, x1, x2)  # type: ignore[misc]

    def free(self) -> None:
        self.left = False
        self.right = self.result = self.first = self.second = None


class Vector(Node):
    """A stack of single numbers, as the right-hand side of a differential equation makes."""

    __slots__ = ()
    name = "stack"

    def backward(self, total: Any, rewrap: Rewrap) -> Sequence[Any]:
        g = as_array(total)
        return [g[i] for i in range(len(g))]

    def free(self) -> None:
        self.parents = None


class Sum(Pointwise):
    """The commonest rows have nodes of their own, which skip the general rule."""

    __slots__ = ()
    is_simple = True

    def pass_on(self, total: Any, send: Callable[[Node, Any], None], retain: bool) -> bool:
        first, second = self.left, self.right
        if first is False or self.dtype.itemsize == 2:
            return False
        if not retain:
            self.left, self.right = False, None
        g = total.value if type(total) is Mirror else total
        if first is not None:
            send(first, g)
        if second is not None:
            send(second, g)
        return True


class Product(Pointwise):
    """A real product. It keeps a single tracked number as a float, which leaves the cycle collector less to visit."""

    __slots__ = ()
    is_simple = True

    def saved(self, rewrap: Rewrap) -> tuple[Any, Any, Any]:
        y, *factors = super().saved(rewrap)
        for i, parent in enumerate(self.parents or ()):
            if parent is not None and type(factors[i]) is float:
                factors[i] = ops.full((), factors[i], dtype=parent.dtype, device=parent.device)
                factors[i] = factors[i] if rewrap is None else rewrap(factors[i], parent)
        return y, factors[0], factors[1]

    def pass_on(self, total: Any, send: Callable[[Node, Any], None], retain: bool) -> bool:
        first, second, x1, x2 = self.left, self.right, self.first, self.second
        if (
            first is False
            or self.is_steep
            or self.dtype.itemsize == 2
            or (first and first.is_steep)
            or (second and second.is_steep)
        ):
            return False
        g = total.value if type(total) is Mirror else total
        x1, x2 = x1.value if type(x1) is Saved else x1, x2.value if type(x2) is Saved else x2
        to_first = first and backend_for_operator(g, x2).chain_multiply(g, x2)
        to_second = second and backend_for_operator(g, x1).chain_multiply(g, x1)
        if not retain:
            self.left = False
            self.right = self.first = self.second = None
        if first is not None:
            send(first, to_first)
        if second is not None:
            send(second, to_second)
        return True


class Write(Node):
    """A root after a write. Its parents are the root before, and the value."""

    __slots__ = ("name", "place", "where")
    takes_wide_sums = True
    place: tuple[Frame, Layout] | None  # None for the whole root
    where: SavedTuple

    def backward(self, total: Any, rewrap: Rewrap) -> Sequence[Any]:
        if self.place is None and self.name == "assign":
            return None, as_array(total)
        buffer = as_buffer(total, self)
        g = buffer.value if self.place is None else buffer.view(*self.place)
        return buffer, TRANSPOSES[self.name](g, mark_of(g.dtype) if self.is_steep else 0, *self.where.value)

    def free(self) -> None:
        self.parents = None
        del self.where


class Custom(Node):
    """The results of a function with rules of its own."""

    __slots__ = ("forms", "function", "inputs", "residuals")
    function: Any
    forms: Sequence[Shaped]
    inputs: SavedTuple  # only where its backward pass may be recorded: on the tape, and after repeated values
    residuals: SavedTuple

    @property
    def name(self) -> str:  # type: ignore[override]
        return str(self.function.name)

    def backward(self, total: Any, rewrap: Rewrap) -> Sequence[Any]:
        residuals: Sequence[Array] = self.residuals.value
        function = self.function if rewrap is None else copy.copy(self.function)  # a run leaves its state there
        if rewrap is not None:
            pairs = zip(self.inputs.value, self.parents or (), strict=True)
            again = function.forward([x if parent is None else rewrap(x, parent) for x, parent in pairs])[1]
            # The second run is only to track the residuals. Any that differ, such as random ones, stay as they were.
            residuals = [ops.where(new == old, new, old) for new, old in zip(again, residuals, strict=True)]
        results = zip(total, self.forms, strict=True)
        if function.reads_marks:
            cotangents = [unused_for(y) if g is None else copy_of(g) for g, y in results]
        else:
            cotangents = [zeros_for(y) if g is None else ops.marked(g, False) for g, y in results]
        parts = function.backward(residuals, cotangents)
        given = [g for g in total if g is not None]
        return [
            None if g is None or parent is None else marked_by_guess(g, given) if parent.is_steep else copy_of(g)
            for g, parent in zip(parts, self.parents or (), strict=True)
        ]

    def free(self) -> None:
        self.parents = None
        del self.function, self.inputs, self.residuals
