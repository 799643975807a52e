"""Making the loop of a `prange` one whose turns may run at once.

Each carried value must be a fold: all that a turn does with it, in any branch or inner loop, is to combine it with
terms by one row. Then the turn can start from that row's identity, and its result is the one term of the loop's fold.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._dtypes import bool as bool_
from arrayx._procedures.aliasing import Aliasing, targets_of
from arrayx._procedures.statements import HIGHEST, Order, Value, values_in, walk
from arrayx._procedures.writer import is_on_numbers

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Block, Operand, Statement
    from arrayx._procedures.writer import Writer

_FOLDS = {name: name for name in ("add", "multiply", "maximum", "minimum", "logical_and", "logical_or")}
_FOLDS |= {"subtract": "add"}
_ON_BOOLEANS = {"bitwise_and": "logical_and", "bitwise_or": "logical_or"}
# These give many turns the same number.
_MERGING = frozenset("remainder floor_divide divide bitwise_and bitwise_right_shift minimum maximum where abs".split())  # noqa: SIM905
_ORDERS = {"greater": True, "greater_equal": True, "less": False, "less_equal": False}


class Dependent(Exception):
    """Its text says why the turns must keep their order."""


def _constant(x: Operand) -> Any:
    return x.source.args[0] if type(x) is Value and x.source and x.source.kind == "constant" else x


def _are_equal(x: Any, y: Any) -> bool:
    """Whether two arguments are computed in the same way, though from memory as it is at different times."""
    if type(x) is tuple and type(y) is tuple:
        return len(x) == len(y) and all(map(_are_equal, x, y))
    if x is y or type(x) is not Value or type(y) is not Value:
        return bool(x == y)
    a, b = x.source, y.source
    if a is None or b is None or a.blocks or len(a.results) > 1 or (a.kind, a.name) != (b.kind, b.name):
        return False
    return x.dtype is y.dtype and _are_equal(a.args, b.args)


class _Chain:
    """The values that are a carried one combined with some terms."""

    def __init__(self, block: Block, place: int) -> None:
        self.members, self.folds = {block.params[place]}, set[str]()
        self.is_exact = False
        self._dtype, self._is_cut = block.params[place].dtype, set[bool]()
        self._tests: dict[Value, tuple[Operand, bool]] = {}  # each with its term, and whether that is the greater
        self._loop(block, place)
        if len(self.folds) > 1 or len(self._is_cut) > 1:
            raise Dependent("combines a variable in more than one way")

    def _has(self, x: Operand) -> bool:
        return type(x) is Value and x in self.members

    def _loop(self, block: Block, place: int) -> None:
        self._follow(block)
        if not self._is_kept(block.yields[place]) or any(
            map(self._uses, block.yields[:place] + block.yields[place + 1 :])
        ):
            raise Dependent("has a variable that passes from turn to turn")

    def _uses(self, x: Any) -> bool:
        return any(each in self.members or each in self._tests for each in values_in(x))

    def _is_kept(self, x: Operand) -> bool:
        """A flag may also be set."""
        if self._dtype is bool_ and type(_constant(x)) is bool:
            self.folds.add("logical_or" if _constant(x) else "logical_and")
            return True
        return self._has(x)

    def _follow(self, block: Block) -> None:
        for statement in block.statements:
            if statement.kind == "branch":
                for arm in statement.blocks:
                    self._follow(arm)
                self._choice(statement, [arm.yields for arm in statement.blocks])
            elif statement.kind == "loop":
                self._inner(statement)
            elif statement.name == "where" and is_on_numbers(statement):
                self._choice(statement, [[x] for x in statement.args[1:]])
            elif self._uses(statement.args):
                self._combine(statement)

    def _inner(self, loop: Statement) -> None:
        (block,), places = loop.blocks, [i for i, x in enumerate(loop.args) if self._uses(x)]
        if not places:
            self._follow(block)
            places = [0] * self._uses(block.yields)
        if places and (len(places) > 1 or places[0] < 3 or not self._has(loop.args[places[0]])):
            raise Dependent("reads a variable that other turns change")
        for place in places:
            self.members |= {block.params[place - 2], loop.results[place - 3]}
            self._loop(block, place - 2)

    def _combine(self, statement: Statement) -> None:
        name, args = statement.name, statement.args
        own = list(map(self._has, args))
        if len(args) == 2 and sum(own) == 1 and (statement.kind == "exact" or is_on_numbers(statement)):
            if name in _ORDERS:
                self._tests[statement.results[0]] = args[own[0]], _ORDERS[name] == own[1]
                return
            fold = _FOLDS.get(name) or (_ON_BOOLEANS.get(name) if self._dtype is bool_ else None)
            self.is_exact |= statement.kind == "exact"
            is_wide = statement.results[0].dtype is not self._dtype or (self.is_exact and fold != "add")
            if fold and not is_wide and (own[0] or name != "subtract"):
                self.members.add(statement.results[0])
                self.folds.add(fold)
                self._is_cut.add(statement.is_cut)
                return
        raise Dependent("reads a variable that other turns change")

    def _choice(self, statement: Statement, arms: Sequence[Sequence[Operand]]) -> None:
        condition = statement.args[0]
        test = self._tests.get(condition) if type(condition) is Value else None
        within = [each for block in statement.blocks for each in walk(block)]
        if self._has(condition) or (test and any(each.kind in ("store", "write") or each.blocks for each in within)):
            raise Dependent("reads a variable that other turns change")
        for result, first, second in zip(statement.results, *arms, strict=True):
            if test and self._has(second) and _are_equal(first, test[0]):
                self.folds.add("maximum" if test[1] else "minimum")
            elif (test and result.dtype is bool_ and type(_constant(first)) is bool) or (
                not test and not self._uses((first, second))
            ):  # whether any term was beyond it
                continue
            elif test or not (self._is_kept(first) and self._is_kept(second)):
                raise Dependent("has a variable that passes from turn to turn")
            self.members.add(result)


def _require_own_places(block: Block) -> None:
    """The user vouches for places that go with the counter. Any other write is plainly one that turns share."""
    aliasing, own = Aliasing(block), {x for each in walk(block) if each.kind == "row" for x in each.results}
    moving, loaded, read = {block.params[0]}, set[Value](), aliasing.read_in(block)
    for statement in walk(block):
        places = values_in(statement.args[:2] if statement.kind in ("view", "store") else statement.args)
        is_plain = statement.kind in ("exact", "index", "view", "alias", "loop") or is_on_numbers(statement)
        is_plain &= statement.name not in _MERGING
        made = [*statement.results, *[x for inner in statement.blocks for x in inner.params]]
        if is_plain and not moving.isdisjoint(places):
            moving.update(made)
        elif not (moving.isdisjoint(places) and loaded.isdisjoint(places)):
            loaded.update(made)
        for target in targets_of(statement):
            roots, where = aliasing.roots(target), places if statement.kind == "store" else [target]
            is_scattered = not loaded.isdisjoint(where) and roots.isdisjoint(read)
            if not (roots <= own or is_scattered or not moving.isdisjoint(where)):
                raise Dependent("may write to one element in several turns")


def _identity(fold: str, like: Value) -> Any:
    if fold.startswith("logical") or like.dtype is bool_:
        return fold in ("logical_and", "multiply")
    one, zero = {"f": (1.0, -0.0), "c": (1 + 0j, complex(-0.0, -0.0))}.get(like.dtype.kind, (1, 0))
    return one if fold == "multiply" else zero


def as_parallel(writer: Writer, bounds: tuple[Operand, Operand, int], first: list[Value], block: Block) -> list[Value]:
    """Write the loop and return its results, or raise `Dependent` having changed nothing."""
    if block.yields[0] is not True:
        raise Dependent("may end early")
    counter, *carried = block.params
    if any(x.shape is not None for x in carried):
        raise Dependent("has an array that passes from turn to turn")
    chains = [_Chain(block, place) for place in range(1, len(block.params))]
    _require_own_places(block)
    if any(chain.is_exact for chain in chains):  # for which each term must be so small that no sum of them wraps
        span = writer.exact("subtract", *(bounds[1::-1] if bounds[2] > 0 else bounds[:2]))
        most = writer.exact("floor_divide", HIGHEST, writer.compute("maximum", span, 1))
    starts, folds = list[Value](), dict[int, str]()
    for place, chain in enumerate(chains):
        if chain.folds:
            (folds[place],) = chain.folds
            starts.append(writer.number(0, carried[place].dtype) if chain.is_exact else first[place])
    statements, terms = block.statements, block.yields[1:]
    block.params, block.statements, block.yields = [counter], [], [True]
    with writer.inside(block):
        for place, x in enumerate(carried):  # an extreme may start from any of its terms
            if (fold := folds.get(place, "maximum")) in ("maximum", "minimum"):
                writer.add("row", "cast", (first[place], x.dtype, False), [x])
            else:
                writer.add("constant", "", (_identity(fold, x),), [x])
        block.statements += statements
        for place, fold in folds.items():
            total, term = carried[place].like(), terms[place]
            if chains[place].is_exact:
                for row, limit in (("less_equal", most), ("greater_equal", writer.exact("subtract", 0, most))):
                    writer.check(writer.compute(row, term, limit), "has an integer out of range")
            block.params.append(total)
            block.yields += writer.add("row", fold, (total, term), [total.like()])
    ends = writer.add("loop", Order.PARALLEL, (*bounds, *starts), [x.like() for x in starts], [block])
    results = list(first)
    for place, end in zip(folds, ends, strict=True):
        results[place] = writer.exact("add", first[place], end) if chains[place].is_exact else end
    return results
