"""Modes: what stands between the levels and the backend while it is active on a thread."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import local
from arrayx._ffi import Scope, active, set_hook
from arrayx._generated.primitives import Primitives
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Changes

_Result = TypeVar("_Result")
# For each row, the names of its keyword-only parameters, which come last.
KEYWORDS = {name: [p.name for p in row.params if p.passed == "keyword"] for name, row in ROWS.items()}


def as_call(name: str, args: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:
    """Return a row's wrapper, and its arguments as that takes them."""
    if not KEYWORDS[name]:
        return getattr(ops, name), args, {}
    count = len(args) - len(KEYWORDS[name])
    return getattr(ops, name), args[:count], dict(zip(KEYWORDS[name], args[count:], strict=True))


class Mode(Scope):
    """A context manager whose `dispatch` gets every op of the table that this thread runs within it.

    >>> class Halving(arrayx.modes.Mode):
    ...     def dispatch(self, op, args, kwargs):
    ...         result = op(*args, **kwargs)
    ...         return result / 2 if op is arrayx.ops.sum else result
    >>> with Halving():
    ...     arrayx.sum(arrayx.ones(4))
    Array(2.)
    """

    __module__ = "arrayx.modes"
    # Whether a compiled program may reach it as one op. If not, compiled functions run eagerly within it.
    _sees_programs: ClassVar[bool] = False
    # Whether it now passes everything on, and so may leave the stack early.
    _is_over: ClassVar[bool] = False
    # Whether a checkpoint's second forward pass can do without it, as it leaves results as they are.
    _only_observes: ClassVar[bool] = False
    # Whether indexing asks its `read` and `write` first, as it is the stage of a loop's body.
    _takes_keys: ClassVar[bool] = False

    def dispatch(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return the result of `op(*args, **kwargs)`, where `op` is a function of `arrayx.ops`.

        The ops that this makes go to the mode that was entered before, and at last to the backend.
        """
        return op(*args, **kwargs)

    def __enter__(self) -> Self:  # type: ignore[override]
        super().__enter__()
        return self

    def _changes(self) -> Changes:
        return ((active, "membership", (self, True), (self, False)),)

    def _run_row(self, name: str, args: tuple[Any, ...]) -> Any:
        result = self.dispatch(*as_call(name, args))
        if (result is None or result is NotImplemented) and ROWS[name].returns != "none":
            fix = "return op(*args, **kwargs) to pass it on"
            raise error(TypeError, f"{type(self).__name__}.dispatch returned {result} for the op {name}; {fix}")
        return result

    def _around_walk(self, walk: Callable[[], _Result]) -> _Result:
        """Run a backward pass, as the innermost mode."""
        return walk()


def within(modes: list[Mode], function: Callable[..., Any], *args: Any) -> Any:
    """Call a function with these modes active too."""
    before = active.modes
    try:
        active.modes = (*before, *[mode for mode in modes if not any(mode is other for other in before)])
        return function(*args)
    finally:
        active.modes = before


def is_exporting() -> bool:
    """Return whether a trace is for a file, which keeps no state and must hold for other lengths and values."""
    return any(getattr(mode, "is_exporting", False) for mode in active.modes)


def apart_from_modes(function: Callable[..., _Result], *args: Any) -> _Result:
    """Call a function whose ops are bookkeeping, which no mode should see or change."""
    state = local.state
    before = active.modes, state.fence
    try:
        active.modes, state.fence = (), None
        return function(*args)
    finally:
        active.modes, state.fence = before


class _ModeBackend(Primitives):
    """Takes the backend's place while there are modes."""

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        modes = active.modes
        try:
            active.modes = modes[:-1]
            return modes[-1]._run_row(name, args)
        finally:
            active.modes = modes[:-1] if modes[-1]._is_over else modes


set_hook("mode_backend", _ModeBackend())
