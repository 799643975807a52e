"""The registers of the values that a loop carries, or a branch gives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import KINDS, WORD
from arrayx._compiler.procedures.emitting.conditions import Flag
from arrayx._compiler.procedures.emitting.memory import Strided
from arrayx._compiler.procedures.emitting.words import Sum

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.procedures.emitting.scopes import ScopedBuilder
    from arrayx._compiler.procedures.emitting.statements import Statements
    from arrayx._procedures.statements import Value

Move = tuple[int, int, int]  # a kind, the register to set, and the one to read


def move_at_once(b: ScopedBuilder, moves: Sequence[Move]) -> None:
    moves = [move for move in moves if move[1] != move[2]]
    changing, copies = {out for _, out, _ in moves}, dict[int, int]()
    for kind, _, source in moves:
        if source in changing and source not in copies:
            b.move(kind, copies.setdefault(source, b.new_register()), source)
    for kind, out, source in moves:
        b.move(kind, out, copies.get(source, source))


class Variables:
    """An array's length, stride or owner is taken to stay the number that it is first given.

    Where that proves wrong, it is added to the emission's `varying`, and the instructions must be written again.
    """

    def __init__(self, e: Statements, values: Sequence[Value]) -> None:
        self._e, self.values = e, values
        self._parts: dict[Value, list[Any]] = {}  # a register of each, or for an array a `Whole`
        self.registers: list[int] = []

    def _new(self) -> int:
        self.registers.append(register := self._e.b.new_register())
        return register

    def _for_array(self, value: Value, x: Strided) -> list[Move]:
        e, given = self._e, [x.address, *x.lengths, *x.strides, x.owner]
        if value not in self._parts:
            is_known = [k and not isinstance(n, Sum) and (value, k) not in e.varying for k, n in enumerate(given)]
            self._parts[value] = [n if sure else e.w.of(self._new()) for n, sure in zip(given, is_known, strict=True)]
            for axis, length in enumerate(value.shape or (), 1):
                self._parts[value][axis] = self._parts[value][axis] if length is None else length
        moves = list[Move]()
        for k, (part, n) in enumerate(zip(self._parts[value], given, strict=True)):
            if isinstance(part, Sum):
                moves.append((WORD, e.w.register(part), e.w.register(n)))
            elif part != n and not (k <= len(x.lengths) and (value.shape or ())[k - 1] is not None):
                e.varying.add((value, k))
        return moves

    def _for_number(self, value: Value, x: Any) -> list[Move]:
        e, sort = self._e, value.dtype.kind
        given = list(x) if sort == "c" else [x if sort == "f" else e.c.word(x) if sort == "b" else e.w.register(x)]
        if value not in self._parts:
            self._parts[value] = [self._new() for _ in given]
        kind = KINDS[value.dtype.name] if sort in "fc" else WORD
        return [(kind, out, source) for out, source in zip(self._parts[value], given, strict=True)]

    def moves(self, xs: Sequence[Any]) -> list[Move]:
        """Return what would set them."""
        pairs = zip(self.values, xs, strict=True)
        return [move for v, x in pairs for move in (self._for_number if v.shape is None else self._for_array)(v, x)]

    def assign(self, xs: Sequence[Any]) -> None:
        move_at_once(self._e.b, self.moves(xs))

    def _held(self, value: Value) -> Any:
        parts, sort = self._parts[value], value.dtype.kind
        if value.shape is not None:
            end = 1 + len(value.shape)
            return Strided(parts[0], tuple(parts[1:end]), tuple(parts[end:-1]), None, parts[-1])
        if sort in "fc":
            return tuple(parts) if sort == "c" else parts[0]
        return Flag(parts[0]) if sort == "b" else self._e.w.of(parts[0])

    def held(self) -> list[Any]:
        """Return what they hold, once they have been set."""
        return list(map(self._held, self.values))
