"""Levels: the tape, and each running transform.

A level tracks some arrays. Each of those stands in front of an inner array, which lower levels may track in turn. An
op goes to the highest level among its operands, which runs it on the inner arrays and wraps the result.
"""

from __future__ import annotations

import itertools
import threading
from abc import abstractmethod
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.sizes import with_examples
from arrayx._dispatch.events import listeners
from arrayx._dtypes import supported_on
from arrayx._ffi import Handle, Scope, active, backend_among, dressed_as, hollow, list_saved, separate, set_tracker
from arrayx._generated.primitives import Primitives
from arrayx._table import ROWS
from arrayx._table.rows import Rule
from arrayx.backend import BACKENDS

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.typing import Array
    from arrayx.devices import Device

_Result = TypeVar("_Result")

VIEWS = frozenset(name for name, row in ROWS.items() if row.rule is Rule.VIEW)
WRITES = frozenset(name for name, row in ROWS.items() if row.returns == "none")
_OPERANDS = {
    name: [place for place, param in enumerate(row.params) if param.role in ("array", "operand", "arrays")]
    for name, row in ROWS.items()
}

# Later levels are higher. The tape has rank 0.
new_rank = itertools.count(1).__next__


class Fence(Protocol):
    """Stands around the body of a loop or a branch, and takes the ops of the levels that began before it."""

    rank: int
    is_mask: bool  # the body runs eagerly, for some members of a batch

    def run(self, name: str, args: tuple[Any, ...]) -> Any: ...

    def local(self, x: Array) -> Array:
        """Return the array that takes the place of one within the body."""

    def outside(self, function: Callable[..., _Result], *args: Any) -> _Result:
        """Call a function as if the body had not begun."""


class State:
    """One thread's modes."""

    __slots__ = ("anomaly", "batches", "checkpoint", "conversions", "cutoff", "fence", "innermost", "losses", "refused")

    def __init__(self) -> None:
        self.cutoff = 0  # levels of a lower rank compute no derivatives
        self.innermost = 0  # the rank of the latest running level that computes derivatives
        self.anomaly = False
        self.checkpoint: Any = None
        self.fence: Fence | None = None
        self.batches: tuple[Any, ...] = ()  # the running levels whose members draw their own random numbers
        # For `_transforms/escapes.py`: the numbers that left the tape, its latest losses, and one that was refused.
        self.conversions: list[Any] = []
        self.losses: deque[float] = deque(maxlen=16)
        self.refused: tuple[float, tuple[str, int]] | None = None


class _Local(threading.local):
    def __init__(self) -> None:
        self.state = State()


local = _Local()


def differentiably(function: Callable[..., _Result], *args: Any, **kwargs: Any) -> _Result:
    """Call a function whose result takes the place of an array, and so must not be cut off by `no_grad`."""
    state = local.state
    cutoff, state.cutoff = state.cutoff, 0
    try:
        return function(*args, **kwargs)
    finally:
        state.cutoff = cutoff


def run_row(name: str, args: Sequence[Any]) -> Any:
    """Run a row on checked arguments, from the highest level that tracks one."""
    return getattr(backend_among(tuple(args)), name)(*args)


def plan_row(name: str, args: Sequence[Any]) -> Any:
    """Check a row's arguments, and return its result on `meta`."""
    forms = list(args)
    for place in _OPERANDS[name]:
        if isinstance(arg := forms[place], Handle):
            forms[place] = hollow(arg)
        elif type(arg) is tuple or type(arg) is list:
            forms[place] = tuple([hollow(x) if isinstance(x, Handle) else x for x in arg])
    return getattr(BACKENDS["meta"], name)(*forms)


def plan_on(device: Device, form: Any) -> Any:
    """Return a plan in the dtypes that its device has."""
    if type(form) is tuple:
        return tuple([plan_on(device, each) for each in form])
    dtype = supported_on(form.dtype, device)
    return form if dtype is form.dtype else BACKENDS["meta"].cast(form, dtype, False)


class Tracker:
    """What a level knows of one root array and its views."""

    __slots__ = ("frame", "level", "lifted_from")
    level: Level
    frame: Any  # the root's, once a view has needed it
    lifted_from: Array | None  # the root as it was, if a write brought it to this level

    @property
    def is_steep(self) -> bool:
        """Whether the level's derivative of the root may be infinite; see `_rules/zeros.py`."""
        return False

    def inner(self, x: Array) -> Array:
        """Return the array that `x`, the root or a view of it, stands in front of."""
        raise NotImplementedError


class Level(Primitives, Scope):
    """Receives the ops on the arrays that it tracks. It is entered while its transform's function runs."""

    batches: ClassVar[bool] = False

    def __init__(self, transform: str, rank: int | None = None) -> None:
        self.transform = transform
        self.rank = new_rank() if rank is None else rank
        self.alive = True

    def detach(self, x: Array) -> Array:
        """Return an array that this level tracks as a constant for it and for those below."""
        return detach(self.unwrap(x))

    def element(self, x: Array, key: Any) -> Array | None:
        """Return `x[key]` for a key of integers alone, if this level has a quicker way than a view and a copy."""
        return None

    def owns(self, x: object) -> bool:
        return isinstance(x, Handle) and x._tracker is not None and x._tracker.level is self

    def unwrap(self, arg: Any, depth: int = 2) -> Any:
        """Return an argument, or a tuple of arrays, as the levels below see it."""
        if type(arg) is tuple and depth:
            return tuple([self.unwrap(item, depth - 1) for item in arg])
        return arg._tracker.inner(arg) if self.owns(arg) else arg

    def escaped(self) -> Exception:
        keep = "as a result" if self.batches else "through has_aux, or keep its detach()"
        return error(
            RuntimeError,
            f"this array was tracked by {self.transform}(), which has returned; get it out of the function {keep}",
        )

    def run_view(self, name: str, args: tuple[Any, ...]) -> Array:
        """A view shares its parent's base record, and so needs no rule."""
        x, given = args[0], args
        is_heard = active.modes and not self.batches and not x._is_hooked
        core = BACKENDS["meta"]  # which makes the views of every device
        if name == "imag" and x.dtype.kind != "c":
            return ops.broadcast_to(ops.zeros((), dtype=x.dtype, device=x.device), x.shape)
        if name == "reshape" and (args[2] is None or args[2]):
            heard = listeners.on_plan(name, (self.unwrap(x), *args[1:])) if is_heard else None
            planned = heard[0] if heard else core.reshape(hollow(x), *args[1:])
            shape = args[1] if heard else planned.shape
            if args[2] or planned._is_root:
                return ops.reshape(ops.cast(x, x.dtype, row_major=True), shape, copy=False)
            args = x, shape, None if heard and local.state.fence is not None else False
        if is_heard:  # modes see the same view of the inner array
            inner = run_row(name, (self.unwrap(x), *args[1:]))
            if local.state.fence is not None and (moving := listeners.on_tracked_view(name, args, inner)) is not None:
                return moving
            args = with_examples(args)
        view: Array = getattr(core, name)(*args)
        return self._hooked_view(name, given, view) if x._is_hooked else view

    def _hooked_view(self, name: str, args: tuple[Any, ...], view: Array) -> Array:
        """Give a view the class and the attributes that the hook gives the same view of the inner array."""
        x = args[0]
        if self.batches:  # the class of a batch says nothing of its members
            return view
        inner = run_row(name, (self.unwrap(x), *args[1:]))
        if inner._is_wrapper or (not x._is_wrapper and inner._storage == x._storage):
            return dressed_as(view, inner)
        values = copy_of(x)  # the hook answers with plain values, so the derivative passes through a copy of them
        if values._is_hooked:
            raise error(TypeError, f"for a tracked {type(x).__name__}, the hook must answer {name} with a wrapper")
        copied: Array = run_row(name, (values, *args[1:]))
        return copied

    def run_after_end(self, name: str, args: tuple[Any, ...]) -> Any:
        """Refuse an op, but let a buffer that the transform wrote to be written again."""
        if name in VIEWS:
            return self.run_view(name, args)
        if name == "item" and not self.batches:
            return run_row(name, self.unwrap(args))
        if name in WRITES and not any(map(self.owns, args[1:])) and reclaim(name, args[0]):
            return run_row(name, args)
        raise self.escaped()

    @abstractmethod
    def call(self, function: Any, inputs: tuple[Array, ...]) -> list[Array]:
        """Apply a function that has derivative rules of its own."""


def reclaim(write: str, target: Array) -> bool:
    """Release a buffer from ended transforms that wrote to it, if it is being overwritten. Returns whether it was."""
    first = target._tracker
    while write in ("assign", "place", "masked_fill") and (tracker := target._tracker) is not None:
        if tracker.level.alive or tracker.lifted_from is None:
            break
        set_tracker(target, tracker.lifted_from._tracker)
    return target._tracker is not first


def trackers(x: Array) -> Iterator[Tracker]:
    """Yield the trackers of an array, from the highest level down."""
    while (tracker := x._tracker) is not None:
        yield tracker
        x = tracker.inner(x)


def detach(x: Array) -> Array:
    """Return the same memory as a constant for every level that differentiates. A batch stays a batch."""
    if (fence := local.state.fence) is not None:
        x = fence.local(x)
        if x._tracker is None and (answer := listeners.on_detach(x)) is not None:
            return answer
    detached: Array = separate(x, False) if x._tracker is None else x._tracker.level.detach(x)
    return detached


def concrete(x: Array) -> Array:
    """Return the untracked array that holds the values. Each `vmap` adds a leading axis."""
    while (tracker := x._tracker) is not None:
        x = tracker.inner(x)
    return x


def among_running(condition: Array) -> Array:
    """Return a condition that is false for the members of a batch that a loop or a branch has masked."""
    if (fence := local.state.fence) is not None:
        condition = fence.local(condition)
    levels: list[Any] = [tracker.level for tracker in trackers(condition) if tracker.level.batches]
    for level in levels:
        if level.mask is not None:
            condition = ops.logical_and(condition, level.track(level.mask, owned=False))
    return condition


def unmasked(function: Callable[..., _Result], *args: Any) -> _Result:
    """Call a rule that works on whole batches, and so must not be masked as a member's ops are."""
    fence = local.state.fence
    return fence.outside(unmasked, function, *args) if fence is not None and fence.is_mask else function(*args)


def holds_anywhere(condition: Array) -> bool:
    """Return whether some element is true, in any member of a batch. On `meta` none is."""
    if condition.device.type == "meta":
        return False
    found = ops.any(concrete(among_running(condition)))
    assumed: bool | None = listeners.on_branch(found) if active.modes else None
    return bool(found) if assumed is None else assumed


def may_hold(condition: Array) -> bool:
    """Like `holds_anywhere`, for work that is right either way. A loop's body does it, as its values change."""
    return local.state.fence is not None or holds_anywhere(condition)


def is_batched(x: Array) -> bool:
    return any(tracker.level.batches for tracker in trackers(x))


def is_differentiated(x: Array) -> bool:
    return any(not tracker.level.batches for tracker in trackers(x))


def is_steep(x: Array) -> bool:
    return any(tracker.is_steep for tracker in trackers(x))


def copy_of(x: Array) -> Array:
    return ops.cast(x, x.dtype)


def protect_saved(x: Array) -> None:
    """Give copies to the graphs that saved any array over the storage of `x`, which is about to change."""
    listed = []
    for saved in list_saved(x):
        with suppress(RuntimeError):  # another library changed it, which is for the backward pass to report
            listed.append((saved, saved.value))
    copies: dict[int, Array] = {}
    for saved, value in listed:
        if id(value) not in copies:
            usable = all(tracker.level.alive for tracker in trackers(value))
            made = listeners.on_protection(value) if usable else separate(value, False)
            copies[id(value)] = differentiably(copy_of, value) if made is None else made
        saved.value = copies[id(value)]
