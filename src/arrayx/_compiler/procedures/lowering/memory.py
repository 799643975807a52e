"""A writer that knows which of its arrays may share memory, and what it has last seen in their elements."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from arrayx._compiler.procedures.lowering.layouts import dense
from arrayx._compiler.procedures.lowering.terms import along
from arrayx._procedures.bounds import compared
from arrayx._procedures.statements import Value
from arrayx._procedures.writer import Copier, known

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._compiler.procedures.lowering.layouts import Layouts
    from arrayx._dtypes import DType
    from arrayx._procedures.aliasing import Aliasing, Roots
    from arrayx._procedures.statements import Block, Operand
    from arrayx.devices import Device

_Elements = dict[tuple[Any, ...], Value]  # by their indices


def owner_of(x: Value) -> Value:
    while x.source is not None and x.source.kind in ("view", "alias") and x.source.args[0].shape is not None:
        x = x.source.args[0]
    return x


def _is_new(x: Value) -> bool:
    return x.source is not None and x.source.kind == "row"


def _differ(first: Sequence[Operand], second: Sequence[Operand]) -> bool:
    for a, b in zip(first, second, strict=True):
        if a is not b and (compared("not_equal", a, b) if Value in (type(a), type(b)) else a != b):
            return True
    return False


class Memory(Copier):
    """`aliasing` is of the procedure that is copied, and `layouts` of both."""

    def __init__(self, params: Sequence[Value], aliasing: Aliasing, layouts: Layouts, device: Device) -> None:
        super().__init__(params)
        self.aliasing, self.layouts, self.device = aliasing, layouts, device
        self.is_shared = False  # whether other turns of a loop around here may run at the same time
        self._roots: dict[Value, Roots] = {}
        self._ages: dict[Value, int] = {}
        self._held: list[dict[Value, _Elements]] = [{}]  # for each open block

    def bind(self, old: Value, new: Operand) -> None:
        self.copies[old] = new
        if old.shape is not None:
            if new not in self.layouts:
                self.layouts[new] = self.layouts[old]
            owner = owner_of(new)
            self._ages.setdefault(owner, len(self._ages))
            self._roots[owner] = self._roots.get(owner, frozenset()) | self.aliasing.roots(old)

    def roots(self, x: Value) -> Roots:
        return self._roots[owner_of(x)]

    def may_share(self, x: Value, y: Value) -> bool:
        x, y = owner_of(x), owner_of(y)
        if x is y or self._roots[x].isdisjoint(self._roots[y]):
            return x is y
        return not _is_new(max(x, y, key=self._ages.__getitem__))

    def allocate(self, lengths: Sequence[Operand], dtype: DType, order: Sequence[int] | None = None) -> Value:
        """Return new memory, whose axes lie in this order from the outermost."""
        shape, usual = known(lengths), list(range(len(lengths)))
        if order is None or [i for i in order if shape[i] != 1] == [i for i in usual if shape[i] != 1]:
            order = usual
        base = self.new("empty", [lengths[axis] for axis in order], dtype, self.device)
        assert base.shape is not None
        self._roots[base], self._ages[base], self.layouts[base] = frozenset((base,)), len(self._ages), dense(base.shape)
        if order == usual:
            return base
        return self.view(base, [0] * len(order), along([order.index(axis) for axis in usual], len(order)), lengths)

    def strides(self, x: Value) -> tuple[int, ...]:
        if x.source is None or x.source.kind != "view":
            return self.layouts[x].strides
        base = self.layouts[x.source.args[0]].strides
        return tuple([sum(map(int.__mul__, row, base)) for row in x.source.args[2]])

    # Elements. A temporary that is only read back in this way is never loaded, and so can be dropped.

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Before a loop, `forget` what it writes."""
        self._held.append({})
        try:
            with super().inside(block):
                yield block
        finally:
            self._held.pop()

    def forget(self, is_changed: Callable[[Value], bool]) -> None:
        for held in self._held:
            for base in [base for base in held if is_changed(base)]:
                del held[base]

    def load(self, x: Value, indices: Sequence[Operand]) -> Value:
        base, key = self._through(x, indices)
        for held in self._held:
            if base in held and key in held[base]:
                return held[base][key]
        number = self._held[-1].setdefault(base, {})[key] = super().load(base, key)
        return number

    def store(self, x: Value, indices: Sequence[Operand], number: Operand) -> None:
        base, key = self._through(x, indices)
        super().store(base, key, number)
        self.forget(lambda other: other is not base and self.may_share(base, other))
        for held in self._held:
            if base in held:
                held[base] = {other: each for other, each in held[base].items() if _differ(key, other)}
        self._held[-1].setdefault(base, {})[key] = self.number(number, base.dtype)
