"""`__arrayx_dispatch__`: operands that answer their own ops, after the levels and before the modes."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import VIEWS, WRITES, Level, is_batched
from arrayx._dispatch.modes import as_call
from arrayx._ffi import Handle, active, dressed_as, new_wrapper, set_hook, set_scalar, view_as
from arrayx._generated.primitives import Primitives
from arrayx.backend import BACKENDS
from arrayx.devices import META, as_device

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array, DeviceLike, DTypeLike

_Instance = TypeVar("_Instance", bound="Array")


def has_hook(obj: object) -> bool:
    return obj._is_hooked if isinstance(obj, Handle) else hasattr(type(obj), "__arrayx_dispatch__")


def _check_class(cls: Any, *, needs_hook: bool) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Handle)):
        raise error(TypeError, f"expected Array or a subclass of it, not {shown(cls)}")
    if not hasattr(cls, "__arrayx_dispatch__"):
        if needs_hook:
            raise error(TypeError, f"{cls.__name__} needs an __arrayx_dispatch__ method, as it will have no memory")
    elif any(vars(kind).get("__slots__") for kind in cls.__mro__ if kind.__module__ != "arrayx"):
        raise error(TypeError, f"{cls.__name__} has __slots__, which tracked results would lose; use plain attributes")


def as_subclass(x: Array, cls: type[_Instance]) -> _Instance:
    _check_class(cls, needs_hook=False)
    if hasattr(cls, "__arrayx_dispatch__") and is_batched(x):
        raise error(TypeError, "under vmap an array has no memory for a class with a hook; use modes.wrapper_like()")
    return view_as(x, cls)


def wrapper(
    cls: type[_Instance], shape: int | Sequence[int], dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> _Instance:
    """Return an instance of a subclass of `Array` that has no memory: its `__arrayx_dispatch__` answers every op.

    It counts as row-major. Neither `__new__` nor `__init__` is called.
    """
    _check_class(cls, needs_hook=True)
    return new_wrapper(set_scalar(BACKENDS["meta"].empty(shape, dtype, META), False), cls, as_device(device))


def wrapper_like(cls: type[_Instance], x: Array) -> _Instance:
    """Return a `wrapper` with the shape, dtype, device and layout of `x`, so that it has the views that `x` has."""
    _check_class(cls, needs_hook=True)
    if not isinstance(x, Handle):
        raise error(TypeError, f"expected an array, not {type(x).__name__}")
    return new_wrapper(x, cls, x.device)


def with_memory(x: Array) -> Array:
    """Return an untracked array, or if it is a wrapper, what its hook assigns to a plain one."""
    if not x._is_wrapper:
        return x
    values = ops.zeros(x.shape, dtype=x.dtype, device=x.device)
    ops.assign(values, x)
    return values


def _linked(name: str, args: tuple[Any, ...], result: Any) -> Any:
    """Put a wrapper's view on its parent's base record, so that the levels learn of the writes to either."""
    if not all(isinstance(x, Handle) and x._is_wrapper for x in (args[0], result)):
        return result
    view = getattr(BACKENDS["meta"], name)(*args)
    is_that_view = not view._is_root and (view.shape, view.dtype) == (result.shape, result.dtype)
    return dressed_as(view, result) if is_that_view else result


def _holds(obj: Any, rank: int, depth: int = 4) -> bool:
    """Return whether an instance's attributes, or containers there, have an array that so high a level tracks."""
    if isinstance(obj, Handle):
        if obj._tracker is not None:
            return bool(obj._tracker.level.rank >= rank)
        obj = getattr(obj, "__dict__", None) if obj._is_hooked else None
    items = obj.values() if isinstance(obj, dict) else obj if isinstance(obj, list | tuple) else ()
    return depth > 0 and any(_holds(item, rank, depth - 1) for item in items)


def refuse_tracking_inside(x: Array, rank: int, problem: str) -> None:
    """Raise if an instance is untracked itself, and holds an array that so high a level tracks."""
    if x._is_hooked and x._tracker is None and _holds(x, rank):
        raise error(TypeError, f"{problem} the tracked array that this {type(x).__name__} holds; use that array itself")


def _level_before(name: str, hooked: list[Any], operands: list[Any]) -> Level | None:
    """Return the level that gets an op before the hooks. One that works inside an instance must come after them."""
    levels = [x._tracker.level for x in operands if isinstance(x, Handle) and x._tracker is not None]
    if not levels or not all(isinstance(x, Handle) for x in hooked):  # no level can follow another kind of object
        return None
    level: Level = max(levels, key=attrgetter("rank"))
    if level.batches and name in WRITES and operands[0] is hooked[0] and hooked[0]._tracker is None:
        return None  # the array that the target holds must become the batch
    is_inside = all(x._tracker is None for x in hooked) and any(_holds(x, level.rank) for x in hooked)
    return None if is_inside else level


class _HookBackend(Primitives):
    """Gets each row with such an operand."""

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        operands = [item for arg in args for item in (arg if type(arg) is tuple else (arg,))]
        hooked = list(filter(has_hook, operands))
        if (level := _level_before(name, hooked, operands)) is not None:
            return getattr(level, name)(*args)
        op, positional, keywords = as_call(name, args)
        tried: list[type] = []
        for x in hooked:
            if type(x) in tried:
                continue
            if isinstance(x, Handle) and x._deleted:
                raise error(RuntimeError, "the array was deleted by its delete() method")
            tried.append(type(x))
            if active.modes and not getattr(x, "_is_traceable", False):  # as one of ours is, which only runs ops
                listeners.on_hooked(x)
            result = x.__arrayx_dispatch__(op, positional, dict(keywords))
            if result is not NotImplemented:
                return _linked(name, args, result) if name in VIEWS else result
        kinds = " and ".join(kind.__name__ for kind in tried)
        raise error(TypeError, f"the op {name} is not implemented by the __arrayx_dispatch__ of {kinds}")


HOOKS = _HookBackend()
set_hook("hook_backend", HOOKS)
