"""What a mode may learn of, beside ops. A trace must know of each thing that its graph would leave out."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from arrayx._ffi import active, set_hook

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


class Listener:
    """A base for modes that hear events. An answer other than None keeps the event from the outer modes."""

    def hear(self, method: Callable[..., Any], *details: Any) -> Any:
        """Surrounds each of the methods below."""
        return method(*details)

    def on_literal(self, x: Array, source: Any = None) -> None:
        """An array is made of Python data."""

    def on_import(self, x: Array, source: Any) -> Array | None:
        """An array is made over another library's memory. The answer takes its place."""

    def on_read(self, x: Array) -> None: ...
    def on_export(self, x: Array) -> None: ...
    def on_base(self, x: Array) -> None: ...

    def on_truth(self, x: Array) -> bool | None:
        """The answer is that of `bool(x)`."""

    def on_branch(self, condition: Array) -> bool | None:
        """The answer is the way that one of arrayx's own functions takes."""

    def on_is_traced(self, x: Array) -> bool | None:
        """The answer says whether the array has no values yet."""

    def on_number(self, x: Array) -> float | None:
        """An optimiser reads a count or a setting from an array of one element. The answer is that number."""

    def on_change(self, x: Array, what: str) -> None:
        """An array is deleted, or starts or stops being tracked."""

    def on_rebinding(self) -> None:
        """An array is given other memory, or another layout."""

    def on_outside_pick(self) -> None:
        """A pick that was made under other modes is written, or its source is."""

    def on_hooked(self, x: object) -> None:
        """An op goes to an operand's `__arrayx_dispatch__`."""

    def on_plan(self, name: str, args: tuple[Any, ...]) -> tuple[Any] | None:
        """A level checks a row that it then carries out by others. The answer holds the row's result on `meta`."""

    def on_symbols(self, name: str, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """A row has symbols among its arguments. The answer has arrays in place of those that are operands."""

    def on_extreme(self, name: str, first: Any, second: Any) -> Any:
        """The "minimum" or the "maximum" of two integers is wanted, one of which is a symbol. The answer is that."""

    def on_effect(self, what: str) -> None:
        """The code does something that a loop must do anew in each turn, and that is no op."""

    def on_warning(self) -> None: ...
    def on_communicate(self) -> None: ...

    # Derivatives

    def on_gradient(self, x: Array) -> None:
        """An array's `grad` is read."""

    def on_new_gradient(self, x: Array, gradient: Array | None) -> None:
        """An array's `grad` is about to be set."""
        self.on_gradient(x)

    def on_tracking(self, x: Array) -> None:
        """An array is about to start or stop requiring a gradient."""
        self.on_change(x, "starts or stops tracking")

    def on_requires_grad(self, x: Array) -> None:
        """The function asks whether reverse mode tracks an array."""

    def on_detach(self, x: Array) -> Array | None:
        """Within a body, an untracked array is detached. The answer is the result."""

    def on_custom_rules(self, name: str) -> None:
        """Within a body, a function that has rules of its own is called."""

    def on_tracked_view(self, name: str, args: tuple[Any, ...], inner: Array) -> Array | None:
        """Within a body, a level has taken a view of an inner array. The answer takes the place of its own view."""

    def on_tracked_write(self, x: Array) -> None: ...
    def on_backward_from(self, root: Any) -> None: ...
    def on_hook(self, level: Any) -> None: ...

    def on_callback(self) -> None:
        """A graph gets a node whose backward pass runs the user's Python."""

    def on_saving(self, saved: Any) -> bool | None:
        """A graph saves shared memory. A true answer spares it the watch for changes."""

    def on_protection(self, saved: Array) -> Array | None:
        """A saved value is about to be overwritten. The answer is the copy to keep."""

    # Random streams

    def on_seed(self, stream: Any) -> None: ...
    def on_reserve(self, stream: Any, first: int, count: int) -> None: ...
    def on_draw(self, stream: Any, key: int, number: int) -> None: ...
    def on_generator_state(self, stream: Any) -> None: ...

    def on_take(self, stream: Any, count: int) -> int | None:
        """Draws are wanted. The answer numbers the first, where an array holds the stream's position."""

    def on_position(self, stream: Any, number: int, device: Any) -> Array | None:
        """One of those is made. The answer is its position, for `philox_at`."""


def _to_all(name: str) -> Any:
    def tell(*details: Any) -> Any:
        modes = active.modes
        try:
            for place in reversed(range(len(modes))):
                active.modes, mode = modes[:place], modes[place]
                if isinstance(mode, Listener) and (answer := mode.hear(getattr(mode, name), *details)) is not None:
                    return answer
            return None
        finally:
            active.modes = modes

    return tell


# Its methods pass an event to this thread's modes, from the innermost, and return the first answer.
listeners = cast("Listener", SimpleNamespace(**{name: _to_all(name) for name in vars(Listener) if name[:3] == "on_"}))
set_hook("listeners", listeners)
