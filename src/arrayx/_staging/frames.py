"""One call of a function that is interpreted: its variables, and running pieces of it on them."""

from __future__ import annotations

import ast
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NoReturn

from arrayx._control.effects import Snapshot
from arrayx._dispatch.levels import local
from arrayx._graph.hosts import Unrolled
from arrayx._operands.conversion import is_array
from arrayx._recording.numbers import Staged
from arrayx._staging import functions, observed
from arrayx._staging.flows import CHOICE, RESULT, Raises
from arrayx._staging.forms import UNBOUND, Perhaps
from arrayx._staging.optional import OrNone, unwrapped
from arrayx._staging.passing import choose, settled
from arrayx._staging.pieces import GIVEN, TRUTH, VALUE, assignment, load, piece_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

    from arrayx._base.callers import Origin
    from arrayx._procedures.statements import Operand, Value
    from arrayx._recording.stage import Stage
    from arrayx._staging.optional import Form
    from arrayx._staging.pieces import Piece
    from arrayx._staging.scopes import Names, Scope

_MOST_PIECES = 30_000  # that one statement runs, beyond which compiling would take seconds
# A stand-in that is put to a use which only values have gives other errors than these.
_GENUINE = ArithmeticError, AssertionError, LookupError, NameError, ValueError


@dataclass
class Session:
    """What the frames of one offered statement share."""

    stage: Stage
    frames: list[Any] = field(default_factory=list)  # those that are running
    ndarrays: set[Value] = field(default_factory=set)  # those that a counter has indexed
    tables: list[tuple[tuple[Any, ...], Any]] = field(default_factory=list)  # and Python's numbers, with their arrays
    made: list[Frame] = field(default_factory=list)  # and all of them
    pieces: int = 0
    handlers: int = 0  # the `try` statements that are open
    forms: dict[Any, dict[int, Form]] = field(default_factory=dict)  # what each loop's variables came to
    unrolled: dict[Any, Unrolled] = field(default_factory=dict)  # the loops that could not stay loops
    parallel: Any = None  # the open loop that is to run on the pool
    serial: dict[Origin, str] = field(default_factory=dict)  # the `prange` loops that cannot, and why
    scopes: dict[int, Scope] = field(default_factory=dict)  # of the functions that pieces define, by their code

    def __post_init__(self) -> None:
        self.stage.numbers.choose = partial(choose, self.stage)

    def close(self) -> None:
        """A frame and its hooks point to each other, and it holds the function's arrays."""
        for frame in self.made:
            vars(frame).clear()
        self.made.clear()
        self.frames.clear()


def is_staged(thing: object) -> bool:
    return is_array(thing) or isinstance(thing, Staged)


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def fill(cell: CellType, thing: Any) -> None:
    if thing is UNBOUND:
        del cell.cell_contents
    else:
        cell.cell_contents = thing


def observe(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function as the user's code would."""
    results: list[Any] = []
    observed.call(results, function, args, kwargs)
    return results[0]


class Frame:
    """`variables` are the cells that its statements may change. Other frames' have no name, and are all live."""

    def __init__(
        self, session: Session, function: Any, scope: Scope, cells: Mapping[str, CellType], caller: Frame | None
    ) -> None:
        self.session, self.stage, self.writer = session, session.stage, session.stage.writer
        self.function, self.scope = function, scope
        session.made.append(self)
        self.path: tuple[ast.AST, ...] = () if caller is None else (*caller.path, caller.node)  # the calls to here
        self.node: ast.AST = scope.tree  # the statement that is running
        self.cells = {name: cells.get(name) or CellType() for name in (*sorted(scope.names), RESULT, CHOICE)}
        is_outside = self.stage.root.is_outside
        own = {id(cell): (name, cell) for name, cell in self.cells.items() if not is_outside(cell)}
        self.variables: list[tuple[str | None, CellType]] = list(own.values())
        for name, cell in caller.variables if caller else ():
            if id(cell) not in own and caller and (name is None or name in caller.scope.shared):
                self.variables.append((None, cell))

    @property
    def origin(self) -> Origin:
        return self.function.__code__.co_filename, getattr(self.node, "lineno", 0)

    def at(self, node: ast.AST) -> None:
        self.node = node
        self.writer.origin = self.origin

    def refuse(self, reason: str) -> Unrolled:
        return Unrolled(reason, self.origin)

    def fail(self, what: str = "an exception") -> NoReturn:
        raise self.refuse(f"raises {what} within a `try`") if self.session.handlers else Raises(what, self.origin)

    # Variables

    def things(self) -> list[Any]:
        return [contents(cell) for _, cell in self.variables]

    def put(self, things: Sequence[Any]) -> None:
        for (_, cell), thing in zip(self.variables, things, strict=True):
            fill(cell, thing)

    def is_live(self, place: int, live: Names) -> bool:
        name = self.variables[place][0]
        return name is None or name in live

    def _is_end(self, thing: object) -> bool:
        is_hook = type(thing) is MethodType and isinstance(thing.__self__, Frame)
        return is_hook or isinstance(thing, Staged) or self.stage.root.is_outside(thing)

    @contextmanager
    def undone(self, live: Names, others: Iterable[Any] = ()) -> Iterator[None]:
        """Put the variables back afterwards, and refuse a change to any other object that was there before."""
        root, before = self.stage.root, self.things()
        if local.state.innermost > self.stage.rank or local.state.batches:
            raise self.refuse("has a loop or a branch within a transform that it calls")
        held = [thing for place, thing in enumerate(before) if self.is_live(place, live)]
        held = [thing.thing if type(thing) is Perhaps else thing for thing in map(unwrapped, held)]
        snapshot = Snapshot([*held, *others, *root.kept()], self._is_end, False)
        if snapshot.hidden is not None:
            raise self.refuse(f"can come to a {snapshot.hidden.__name__}, whose state is hidden")
        try:
            yield
        finally:
            self.put(before)
            has_changed = snapshot.restore()
        if has_changed:
            raise self.refuse("changes a Python object")

    # Pieces

    def piece(self, key: Any, make: Callable[[], ast.stmt | ast.expr], wanted: int = VALUE) -> Piece:
        if (key, wanted) not in self.scope.cache:
            self.scope.cache[key, wanted] = piece_of(self.scope, self.function.__code__, make(), wanted)
        return self.scope.cache[key, wanted]  # type: ignore[no-any-return]

    def as_function(self, code: CodeType, closure: tuple[CellType, ...] = ()) -> FunctionType:
        self.stage.root.enter(self.function, code)
        return FunctionType(code, self.function.__globals__, None, None, closure)

    def _cell(self, name: str) -> CellType:
        if name not in self.cells:
            self.cells[name] = CellType(getattr(self, f"hook_{name[1:-1]}"))
        return self.cells[name]

    def hook_read(self, thing: Any) -> Any:
        return settled(self.stage, thing.held if type(thing) is OrNone else thing)

    def run(self, piece: Piece, given: Any = None) -> Any:
        self.session.pieces += 1
        if self.session.pieces > _MOST_PIECES:
            raise self.refuse("is too long once its calls and its short loops are written out")
        for name in piece.reads:
            if type(thing := contents(self.cells[name])) in (Perhaps, OrNone):
                fill(self.cells[name], self.hook_read(thing))
        passing, node = CellType(given), self.node
        closure = [passing if name == GIVEN else self._cell(name) for name in piece.code.co_freevars]
        self.attempt(self.as_function(piece.code, tuple(closure)))
        self.at(node)
        return passing.cell_contents

    def attempt(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call what runs the user's code."""
        try:
            return function(*args)
        except _GENUINE as raised:
            self.fail(repr(raised))
        except Exception as raised:
            raise self.refuse(f"raises {raised!r}") from None

    def evaluate(self, node: ast.expr, wanted: int = VALUE, given: Any = None) -> Any:
        return self.run(self.piece(node, lambda: node, wanted), given)

    def assign(self, target: ast.expr, thing: Any) -> None:
        def statement() -> ast.stmt:
            made = assignment(GIVEN, load(GIVEN))
            made.targets = [target]
            return ast.copy_location(made, target)

        if type(target) is ast.Name and not self.stage.root.is_outside(cell := self.cells.get(target.id)) and cell:
            fill(cell, thing)
        else:
            self.run(self.piece(target, statement), thing)

    def truth(self, thing: Any) -> Operand:
        if type(thing) is bool:
            return thing
        return self.attempt(*(functions.truth, self.stage) if is_staged(thing) else (observe, bool), thing)

    def test(self, node: ast.expr) -> Operand:
        return bool(node.value) if type(node) is ast.Constant else self.truth(self.evaluate(node, TRUTH))
