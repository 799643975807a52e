"""The tape: the lowest level of reverse mode, which is always running. And grad mode, which applies to every level."""

from __future__ import annotations

import os
import threading
import weakref
from contextlib import nullcontext
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.reaching import reached
from arrayx._dispatch.events import listeners
from arrayx._dispatch.layouts import frame_of, locate, structure
from arrayx._dispatch.levels import Level, copy_of, local, new_rank, protect_saved, trackers
from arrayx._ffi import Scope, active, make_root, separate, set_tracker
from arrayx._operands.conversion import adapt, is_array
from arrayx._transforms.accumulation import accumulated
from arrayx._transforms.arguments import as_directions
from arrayx._transforms.escapes import require_whole
from arrayx._transforms.graph import Leaf
from arrayx._transforms.recording import ReverseTracker
from arrayx._transforms.reverse import Reverse, lineage_of
from arrayx._transforms.trees import flatten

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, Changes
    from arrayx._transforms.graph import Hooks, Node

_P = ParamSpec("_P")
_R = TypeVar("_R")

TAPE = Reverse("the tape", rank=0)
# Set by `arrayx.distributed`. For a graph and `create_graph`, it gives None, or a `Taker` to enter around the pass.
exchange_for: Callable[[Node, bool], Any] | None = None
_NO_EXCHANGE = nullcontext()
_accumulating = threading.RLock()
os.register_at_fork(after_in_child=lambda: globals().update(_accumulating=threading.RLock()))


def is_grad_enabled() -> bool:
    """Return whether this thread's ops are being differentiated."""
    state = local.state
    return state.innermost >= state.cutoff


class _GradMode(Scope):
    """A context manager and a decorator."""

    _enabled: bool

    def _changes(self) -> Changes | None:
        state = local.state
        return ((state, "cutoff", 0 if self._enabled else new_rank(), state.cutoff),)

    def __call__(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        return run_within(enable_grad() if self._enabled else no_grad(), function)


def run_within(mode: Scope, function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Return a function that enters a scope for each call, or for each step of a generator."""
    from inspect import isgeneratorfunction  # slow to import

    def each_step(*args: Any, **kwargs: Any) -> Any:
        generator: Any = function(*args, **kwargs)
        step, given = generator.send, None
        while True:
            try:
                with mode:
                    item = step(given)
            except StopIteration as stop:
                return stop.value
            try:
                step, given = generator.send, (yield item)
            except BaseException as thrown:
                step, given = generator.throw, thrown

    def whole(*args: Any, **kwargs: Any) -> Any:
        with mode:
            return reached(function)(*args, **kwargs)

    return wraps(function)(each_step if isgeneratorfunction(function) else whole)


class _BareDecorator(_GradMode):
    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if function is None else cls()(function)


class no_grad(_BareDecorator):
    """Treat results as constants, on this thread, within a `with` block or a decorated function.

    This stops the tape and the transforms that are running. One that starts inside still differentiates.
    """

    _enabled = False


class enable_grad(_BareDecorator):
    """Undo `no_grad`, within a `with` block or a decorated function."""

    _enabled = True


class set_grad_enabled(_GradMode):
    """Set this thread's grad mode at once. As a context manager or a decorator, it restores the mode afterwards."""

    def __init__(self, mode: bool) -> None:
        self._enabled = bool(mode)
        self.__enter__()

    def _changes(self) -> Changes | None:
        return None if self._is_entered() else super()._changes()

    def __call__(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        self.__exit__()
        return super().__call__(function)


def accumulation_lock() -> threading.RLock:
    """Return what a thread holds from reading a leaf's `grad` until it has stored the sum."""
    return _accumulating


def requires_grad(x: Array) -> bool:
    if active.modes:
        listeners.on_requires_grad(x)
    return any(isinstance(tracker.level, Reverse) for tracker in trackers(x))


def leaf_of(x: Array) -> Leaf | None:
    leaf: Leaf | None = x._tracker.leaf if TAPE.owns(x) and x._is_root else None
    return leaf


def _refuse_in_transform(x: Array) -> None:
    level: Level | None = x._tracker and x._tracker.level
    if level is not None and level is not TAPE:
        if not level.alive:
            raise level.escaped()
        raise error(
            RuntimeError, f"the tape cannot work on an array inside {level.transform}(); use grad() or vjp() there"
        )


def set_requires_grad(x: Array, wanted: bool) -> None:
    if wanted == requires_grad(x):
        return
    if active.modes:
        listeners.on_tracking(x)
    _refuse_in_transform(x)
    if not wanted:
        if (frozen := leaf_of(x)) is None:
            raise error(RuntimeError, "only a leaf can stop requiring a gradient; use detach()")
        x._frozen_hooks = frozen.hooks
        set_tracker(x, None)
        return
    if x.dtype.kind not in "fc":
        raise error(TypeError, f"only floating arrays can have gradients, not {x.dtype}; convert with astype()")
    frame_of(x)
    protect_saved(x)
    if not x._is_root:
        make_root(x)
    tracker = ReverseTracker(TAPE, separate(x, True), leaf := Leaf(x))
    tracker.leaf, leaf.owner = leaf, weakref.ref(x)
    leaf.hooks = getattr(x, "_frozen_hooks", None)
    set_tracker(x, tracker)


def check_gradient(x: Array, gradient: Array | None) -> None:
    if gradient is not None and not is_array(gradient):
        raise error(TypeError, f"a gradient must be an array or None, not {type(gradient).__name__}")
    if gradient is not None and (gradient.shape, gradient.dtype, gradient.device) != (x.shape, x.dtype, x.device):
        given, needed = (f"{y.dtype} of shape {y.shape} on '{y.device}'" for y in (gradient, x))
        raise error(ValueError, f"the gradient is {given}, and the array is {needed}")


def backward(y: Array, gradient: Any, retain_graph: bool | None, create_graph: bool) -> None:
    _refuse_in_transform(y)
    if not TAPE.owns(y):
        raise error(RuntimeError, "this array does not depend on any that requires a gradient; see requires_grad_()")
    if gradient is not None:
        (seed,) = as_directions(
            gradient if is_array(gradient) else ops.cast(gradient, y.dtype), flatten(0)[1], [y], "gradient"
        )
    elif y.size == 1 and y.dtype.kind == "f":
        seed = ops.ones(y.shape, dtype=y.dtype, device=y.device)
    else:
        raise error(RuntimeError, f"{y.dtype} of shape {y.shape} is not a real scalar; sum it, or give a gradient")
    _refuse_in_transform(seed)
    require_whole(y._tracker.node)
    if active.modes:
        listeners.on_backward_from(y._tracker.node)
    retain = create_graph if retain_graph is None else retain_graph
    with enable_grad() if create_graph else no_grad():
        rewrap = TAPE.rewrap if create_graph else None
        root = TAPE.node_of(y)
        taker = None if exchange_for is None else exchange_for(root, create_graph)
        with taker or _NO_EXCHANGE:
            found = TAPE.backpropagate([(root, seed)], retain=retain, rewrap=rewrap, taker=taker)
        with _accumulating:
            for leaf, g in found.items():
                if (x := leaf.owner()) is not None and (now := leaf_of(x)) is not None:
                    if now is not leaf:  # a parameter was given new contents after the forward pass
                        g = adapt(g, x.dtype, x.device, None)
                    x.grad = g if x.grad is None else accumulated(x.grad, g)


def deep_copy(x: Array) -> Array:
    """A leaf's copy is a leaf. Any other copy stays in its graph."""
    if leaf_of(x) is None:
        return copy_of(x)
    duplicate = copy_of(x.detach()).requires_grad_()
    duplicate.grad = None if x.grad is None else copy_of(x.grad.detach())
    return duplicate


class RemovableHandle:
    """Undoes `register_hook`, by `remove()` or at the end of a `with` block."""

    # Pickles of modules that keep a handle name this class, so it stays here in every release.

    def __init__(self, hooks: Hooks, hook: Callable[[Array], Array | None]) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def register_hook(x: Array, hook: Callable[[Array], Array | None]) -> RemovableHandle:
    if not callable(hook):
        raise error(TypeError, f"expected a function, not {type(hook).__name__}")
    if active.modes and x._tracker is not None:
        listeners.on_hook(x._tracker.level)
    tracker = x._tracker
    if tracker is None or not isinstance(tracker.level, Reverse):
        raise error(RuntimeError, "a hook needs an array that the tape or a reverse-mode transform tracks directly")
    if x._is_root:
        if tracker.node.hooks is None:
            tracker.node.hooks = {}
        return RemovableHandle(tracker.node.hooks, hook)
    lineage, layout = lineage_of(x), locate(x)[1]
    if not structure(layout.shape, layout.strides).is_injective:
        raise error(ValueError, "a broadcast view has no gradient of its own; copy it first")
    lineage.layout, tracker.level.has_view_hooks = layout, True
    return RemovableHandle(lineage.hooks.setdefault(tracker.node.order, {}), hook)
