"""The strides that the core would give each array of a procedure, or a guess where they cannot be known."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from arrayx._procedures.statements import Value
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Block, Lengths, Operand, Statement

_LONG = 1009  # stands for a length that varies
_ROW_MAJOR = frozenset(("empty", "zeros", "ones", "full", "eye", "concat", "stack", "gather", "matmul"))


class Layout(NamedTuple):
    strides: tuple[int, ...]  # in elements
    is_sure: bool  # of the order of the axes, and of the strides too as far as they follow from known lengths

    @property
    def order(self) -> list[int]:
        """The axes of a dense array, from the outermost."""
        return sorted(range(len(self.strides)), key=lambda axis: -abs(self.strides[axis]))


def dense(shape: Lengths, order: Sequence[int] | None = None, is_sure: bool = True) -> Layout:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        length = shape[axis]
        strides[axis], stride = stride, stride * (_LONG if length is None else max(length, 1))
    return Layout(tuple(strides), is_sure)


def _long_axes(shape: Lengths, order: Sequence[int]) -> list[int]:
    return [axis for axis in order if shape[axis] != 1]


class Layouts(dict[Value, Layout]):
    """`observers` are the aliases of which a guess might decide whether they are views, or fail."""

    def __init__(self, block: Block, given: dict[Value, Layout]) -> None:
        super().__init__(given)
        self.observers: list[Statement] = []
        self._follow(block)

    def is_row_major(self, x: Value) -> bool:
        if x.shape is None:
            return False
        pairs = zip(x.shape, self[x].strides, dense(x.shape).strides, strict=True)
        return self[x].is_sure and None not in x.shape[1:] and all(n == 1 or own == usual for n, own, usual in pairs)

    def _follow(self, block: Block) -> None:
        for statement in block.statements:
            if statement.kind == "loop":
                self._loop(statement)
            elif statement.kind == "branch":
                first, second = statement.blocks
                self._follow(first)
                self._follow(second)
                self._join(statement.results, first.yields, second.yields)
            else:
                self.update({x: self._made(statement, x.shape) for x in statement.results if x.shape is not None})

    def _join(self, values: Sequence[Value], *ways: Sequence[Operand]) -> bool:
        """Return whether any layout has changed."""
        has_changed = False
        for value, *given in zip(values, *ways, strict=True):
            if value.shape is not None:
                first = self[given[0]]
                is_sure = all(self[x] == first and x.shape == value.shape for x in given) and first.is_sure
                has_changed |= self.get(value) != (layout := Layout(first.strides, is_sure))
                self[value] = layout
        return has_changed

    def _loop(self, loop: Statement) -> None:
        block = loop.blocks[0]
        carried = block.params[1:]
        self._join(carried, loop.args[3:])
        self._follow(block)
        while self._join(carried, carried, block.yields[1:]):
            self._follow(block)
        self._join(loop.results, carried)

    def _made(self, statement: Statement, shape: Lengths) -> Layout:
        name, args = statement.name, statement.args
        if statement.kind == "view":
            base = self[args[0]]
            return Layout(tuple([sum(map(int.__mul__, row, base.strides)) for row in args[2]]), base.is_sure)
        if statement.kind == "alias":
            return self._aliased(statement, shape)
        if name in _ROW_MAJOR or ROWS[name].reduction or len(shape) < 2 or (name == "cast" and args[2]):
            return dense(shape)
        if name != "cast" and not ROWS[name].formula:
            return dense(shape, is_sure=False)
        return self._following([x for x in statement.operands if x.shape is not None], shape)

    def _aliased(self, statement: Statement, shape: Lengths) -> Layout:
        x = statement.args[0]
        if x.shape is None:
            return dense(shape)
        if statement.name == "detach":
            return self[x]
        if statement.name in ("real", "imag"):
            return Layout(tuple([2 * stride for stride in self[x].strides]), False)
        if not self[x].is_sure:
            self.observers.append(statement)
        return dense(shape, is_sure=statement.name == "reshape" and self.is_row_major(x))

    def _following(self, operands: Sequence[Value], shape: Lengths) -> Layout:
        """As `follow_operands` in `native/runtime/array.c`."""
        usual, orders, is_sure = _long_axes(shape, range(len(shape))), [], True
        for x in operands:
            assert x.shape is not None
            if len(x.shape) != len(shape) or any(a == 1 != b for a, b in zip(x.shape, shape, strict=True)):
                is_sure &= None not in shape or len(_long_axes(x.shape, range(len(x.shape)))) < 2
                continue
            layout = self[x]
            own = _long_axes(shape, layout.order)
            is_sure &= layout.is_sure and len({abs(layout.strides[axis]) for axis in own}) == len(own)
            if all(layout.strides[axis] for axis in own):
                orders.append(own)
        if all(order == usual for order in orders):
            return dense(shape, is_sure=is_sure)
        is_sure &= None not in shape  # an axis that has one element at run time has no place in the order
        if any(order != orders[0] for order in orders):
            return dense(shape, is_sure=is_sure)
        return dense(shape, [axis for axis, n in enumerate(shape) if n == 1] + orders[0], is_sure)
