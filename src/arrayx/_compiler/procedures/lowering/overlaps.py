"""Whether the elements that one loop writes are among those that it or another touches."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.procedures.lowering.terms import Place, position
from arrayx._dtypes import int64
from arrayx._procedures.bounds import compared, difference
from arrayx._procedures.statements import Value

if TYPE_CHECKING:
    from arrayx._compiler.procedures.lowering.memory import Memory
    from arrayx._compiler.procedures.lowering.terms import Grid, Read
    from arrayx._procedures.statements import Operand


def are_equal(x: Operand, y: Operand) -> bool:
    if type(x) is not Value and type(y) is not Value:
        return bool(x == y)
    return x is y or difference(x, y) == (0, 0)


def _end(w: Memory, place: Place, grid: Grid, sign: int) -> Operand:
    """Return the highest index or, for a sign of -1, the lowest. It means nothing if the grid is empty."""
    corner = [w.exact("subtract", n, 1) if step * sign > 0 else 0 for n, step in zip(grid, place.steps, strict=True)]
    return position(w, place, corner)


def _interleave(first: Place, second: Place) -> bool:
    """As even and odd indices do."""
    low, high = difference(first.start, second.start)
    strides = {abs(step) for step in (*first.steps, *second.steps) if step}
    return low == high and len(strides) == 1 and low % strides.pop() != 0


def are_apart(w: Memory, first: Read, first_grid: Grid, second: Read, second_grid: Grid) -> bool:
    """Whether they are sure to have no element in common."""
    if first.base is not second.base or not (first.is_regular and second.is_regular):
        return not w.may_share(first.base, second.base)
    for a, b in zip(first.operands, second.operands, strict=True):
        if a.start is b.start:
            continue
        if (
            compared("less", _end(w, a, first_grid, 1), _end(w, b, second_grid, -1))
            or compared("less", _end(w, b, second_grid, 1), _end(w, a, first_grid, -1))
            or _interleave(a, b)
        ):
            return True
    return False


def are_in_step(target: Read, other: Read, *, is_same: bool = False) -> bool:
    """Whether they can meet only at one point of their grid, as two rows of a matrix do, or are the same if asked."""
    if target.base is not other.base or not (target.is_regular and other.is_regular):
        return False
    pairs = zip(target.operands, other.operands, strict=True)
    return all(a.steps == b.steps and (not (is_same or any(a.steps)) or are_equal(a.start, b.start)) for a, b in pairs)


def can_fuse(w: Memory, target: Read, other: Read, grid: Grid) -> bool:
    """Whether the points of a loop that writes the one and touches the other may go in any order."""
    return are_in_step(target, other) or are_apart(w, target, grid, other, grid)


def apart_if(w: Memory, first: Read, second: Read, grid: Grid) -> Operand:
    """Return a boolean that is true only if they have no element in common, or False where that is unlikely."""
    if first.base is not second.base:
        return w.compute("equal", w.add("overlap", "", (first.base, second.base), [Value(int64)])[0], 0)
    condition: Operand = False
    for a, b in zip(first.operands, second.operands, strict=True) if first.is_regular and second.is_regular else ():
        low, high = difference(_end(w, a, grid, -1), _end(w, b, grid, -1))
        if low != high:
            for before, after in ((a, b), (b, a)):
                is_before = w.compute("less", _end(w, before, grid, 1), _end(w, after, grid, -1))
                condition = w.compute("logical_or", condition, is_before)
    return condition
