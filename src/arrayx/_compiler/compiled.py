"""`compile`: finding a trace that is still right for a call, making one, or calling the function as it is."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from contextlib import suppress
from functools import partial, update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from arrayx._array import Array
from arrayx._compiler.assumptions import Assumptions, is_module
from arrayx._compiler.backward import Backward, Untraceable
from arrayx._compiler.programs import Unreplayable
from arrayx._compiler.replays import Replay
from arrayx._compiler.signatures import signature
from arrayx._compiler.traces import Run
from arrayx._compiler.tracing import NeedsValue, Tracer
from arrayx._conversion import is_array
from arrayx._errors import error, reporting_as
from arrayx._ffi import active, lib, plain_signature
from arrayx._layouts import can_be_root
from arrayx._levels import is_batched, local
from arrayx._transforms.anomaly import caller
from arrayx._transforms.arguments import require_callable
from arrayx._transforms.batch import Batch
from arrayx._transforms.graph import next_order
from arrayx._transforms.reverse import Reverse
from arrayx._transforms.tape import TAPE
from arrayx._transforms.trees import flatten
from arrayx.devices import META, as_device

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable

    from arrayx._transforms.anomaly import Origin

_MOST_SIGNATURES, _MOST_VARIANTS = 64, 16


class _Variant(NamedTuple):
    assumptions: Assumptions
    replay: Replay | None  # None if such calls are made eagerly


def _variant(tracer: Tracer, replay: Replay | None) -> _Variant:
    tracer.assumptions.settle()
    return _Variant(tracer.assumptions, replay)


class _Eagerly(Exception):
    """No trace can stand for a call with these arguments."""


def _layout(x: Array) -> Hashable:
    tracker = x._tracker
    if x.device is META or x._deleted or type(x).__module__ not in ("arrayx", "arrayx.nn"):
        raise _Eagerly
    if tracker is None:
        return x.shape, x._strides, x.dtype.name, x.device._number, x._read_only, x._is_scalar
    level = tracker.level
    if not level.alive or type(level) not in (Reverse, Batch) or (inner := tracker.inner(x))._tracker is not None:
        raise _Eagerly
    if not (level.batches or can_be_root(x)):
        raise _Eagerly
    is_steep = not level.batches and tracker.node.is_steep
    return (
        _layout(inner),
        level.batches,
        is_steep,
        x._read_only,
        x._is_scalar,
        level is TAPE,
        level.rank < local.state.cutoff,
    )


def _modules_near(fun: Any, depth: int = 3) -> list[Any]:
    """Return the modules that a function closes over or names, as it may use one without calling it."""
    near = [fun, getattr(fun, "__self__", None)]
    for cell in getattr(fun, "__closure__", None) or ():
        with suppress(ValueError):
            near.append(cell.cell_contents)
    if hasattr(fun, "__code__") and hasattr(fun, "__globals__"):
        near += [fun.__globals__.get(name) for name in fun.__code__.co_names]
    if isinstance(fun, partial):
        near += [*fun.args, *fun.keywords.values()]
    inner = fun.func if isinstance(fun, partial) else vars(fun).get("__wrapped__") if hasattr(fun, "__dict__") else None
    return [*filter(is_module, near), *(_modules_near(inner, depth - 1) if inner and depth else ())]


class _Compiled:
    def __init__(self, fun: Callable[..., Any], fullgraph: bool) -> None:
        update_wrapper(self, fun, updated=())
        self._fun, self._fullgraph = fun, fullgraph
        self._name = f"compiled {getattr(fun, '__name__', type(fun).__name__)}"
        self._cache: OrderedDict[Hashable, list[_Variant]] = OrderedDict()
        self._first_uses = 0
        self._warned: set[tuple[str, Origin]] = set()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None or not hasattr(self._fun, "__get__") else MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = vars(self).get("__qualname__", "")
        is_decorator = getattr(self._fun, "__globals__", {}).get(name) is self
        return name if is_decorator else (partial(compile, fullgraph=self._fullgraph), (self._fun,))

    def __repr__(self) -> str:
        return f"compile({self._fun!r})"

    @reporting_as("compile")
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state, arrays, modes = local.state, list[Array](), active.modes
        if state.checkpoint or state.anomaly or (modes and not all(m._sees_programs for m in modes)):
            return self._fun(*args, **kwargs)
        context = state.cutoff > 0, len(state.batches), lib.ax_default_float(), as_device(None)._number
        plain = None if state.batches else plain_signature(args, kwargs, arrays)
        if plain is not None and (variants := self._cache.get(key := (plain, context))):
            self._keep(key)
        else:
            arrays.clear()
            variants = self._variants_for(args, kwargs, arrays, plain, context)
        outcome = None if variants is None else self._through(variants, arrays, args, kwargs)
        return self._fun(*args, **kwargs) if outcome is None else outcome[0]

    def _keep(self, key: Hashable) -> None:
        try:  # noqa: SIM105, as `suppress` is slow
            self._cache.move_to_end(key)
        except KeyError:  # another thread has dropped it
            pass

    def _variants_for(
        self, args: Any, kwargs: Any, arrays: list[Array], plain: bytes | None, context: Hashable
    ) -> list[_Variant] | None:
        """List the arrays, and return the traces for such arguments, or None if there can be none."""
        try:
            described = signature(args, _layout, arrays), (kwargs and signature(kwargs, _layout, arrays)) or None
        except _Eagerly:
            return None
        levels = {x._tracker.level for x in arrays if x._tracker is not None}
        if len(levels) > 1 or not levels.issuperset(local.state.batches):
            return None
        try:
            variants = self._cache.setdefault(key := (plain or described, context), [])
        except TypeError as unhashable:
            self._fall_back(
                NeedsValue(f"is given an argument that is neither an array nor hashable ({unhashable})", caller())
            )
            return None
        self._keep(key)
        if len(self._cache) > _MOST_SIGNATURES:
            self._cache.popitem(last=False)
        return variants

    def _through(self, variants: list[_Variant], arrays: list[Array], args: Any, kwargs: Any) -> tuple[Any] | None:
        """Return the result in a tuple, or None if the function is yet to be called. A failed guard leads to the trace
        that takes the other branch there."""
        known: list[bool] = []
        for _ in range(_MOST_VARIANTS):
            for variant in variants:
                assumptions, replay = variant
                if (
                    (not known or assumptions.outcomes[: len(known)] == known)
                    and assumptions.hold()
                    and (not replay or replay.is_current())
                ):
                    outcome: Any = None if replay is None else replay(arrays)
                    break
            else:
                variants[:] = [variant for variant in variants if variant.assumptions.can_hold()]
                made, outcome = self._trace(arrays, args, kwargs, known)
                if made is None:
                    return outcome  # type: ignore[no-any-return]
                variant = made
            if type(outcome) is not int:
                if not variants or variants[0] is not variant:
                    variants[:] = [variant, *[other for other in variants if other is not variant]][:_MOST_VARIANTS]
                return outcome  # type: ignore[no-any-return]
            variants[:] = [*[other for other in variants if other is not variant][: _MOST_VARIANTS - 1], variant]
            known = [*variant.assumptions.outcomes[:outcome], not variant.assumptions.outcomes[outcome]]
        return None

    def _fall_back(self, need: NeedsValue) -> None:
        if self._fullgraph:
            raise error(TypeError, f"the function {need}; change that, or drop fullgraph=True")
        if (need.reason, need.origin) not in self._warned:
            self._warned.add((need.reason, need.origin))
            warnings.warn_explicit(f"{self._name} runs eagerly, as it {need}", UserWarning, *need.origin)

    def _trace(self, arrays: list[Array], args: Any, kwargs: Any, known: list[bool]) -> tuple[_Variant | None, Any]:
        tracer, start = Tracer(may_give_up=not self._fullgraph, outcomes=tuple(known)), next_order()
        for thing in (
            *_modules_near(self._fun),
            *flatten((args, kwargs))[0],
            getattr(self._fun, "__self__", self._fun),
        ):
            tracer.assumptions.watch(thing)
        run = Run(tracer, arrays)
        try:
            run.call(self._fun, args, kwargs)
            made = None if tracer.gave_up else self._finish(run, start)
        except Untraceable:
            tracer.may_give_up = True
            tracer.give_up("")
            made = None
        except Exception as raised:
            if tracer.gave_up not in (None, raised):
                run.finish_eagerly()
                raise
            if tracer.gave_up is None:
                need = raised if isinstance(raised, NeedsValue) else None
                raised.__traceback__ = (
                    None if need or tracer.assumptions.outcomes or not self._fullgraph else raised.__traceback__
                )
                run.abandon()
                return self._after_failure(tracer, raised, args, kwargs)
            made = None
        except BaseException:
            run.abandon()
            raise
        if made is not None:
            is_first_use = tracer.has_made_state() and self._first_uses < _MOST_VARIANTS
            outcome = made(arrays, list(tracer.reserved.values()))
            if is_first_use and type(outcome) is tuple:  # the next call will find that state, and so go another way
                self._first_uses += 1
                return None, outcome
            return _variant(tracer, made), outcome
        if tracer.gave_up is None:  # a branch was not as it had assumed
            run.abandon()
            return None, None
        result = run.finish_eagerly()
        if tracer.gave_up.reason:
            self._fall_back(tracer.gave_up)
        return _variant(tracer, None), (result,)

    def _after_failure(self, tracer: Tracer, raised: Exception, args: Any, kwargs: Any) -> tuple[_Variant | None, Any]:
        """Call the function as it is. If it raises again, the fault was its own."""
        if isinstance(raised, NeedsValue):
            self._fall_back(raised)
        elif self._fullgraph and not tracer.assumptions.outcomes:
            raise raised
        result = self._fun(*args, **kwargs)
        if not isinstance(raised, NeedsValue):
            if tracer.assumptions.outcomes:
                return None, (result,)
            self._fall_back(NeedsValue(f"raised {raised!r} only while it was traced, when called", caller()))
        return _variant(tracer, None), (result,)

    def _finish(self, run: Run, start: float) -> Replay:
        tracer, is_batch = run.tracer, any(map(is_batched, run.arrays))
        if run.has_changed_tracking():
            if is_batch:
                raise Untraceable
            raise tracer.give_up("changes how an argument is tracked, when called")
        if not tracer.assumptions.have_their_state():
            raise tracer.give_up("assigns an array to an attribute, when called")
        if run.changed_containers():
            raise tracer.give_up("changes a container that it was given, when called")
        if (part := run.opaque_part(run.result)) is not None:
            raise tracer.give_up(f"returns a {type(part).__name__}, when called")
        outputs = [y for y in flatten(run.result)[0] if is_array(y)]
        levels = {type(y._tracker.level) for y in outputs if y._tracker is not None}
        if any(y.device is META for y in outputs) or not (
            run.has_plain_batches(outputs) if is_batch else levels <= {Reverse}
        ):
            raise Untraceable
        leaves, skeleton = run.results()
        backward = Backward(self._name, run, start) if Reverse in levels else None
        del outputs
        run.close()
        try:
            return Replay(self._name, run, leaves, skeleton, backward)
        except Unreplayable as reason:
            raise NeedsValue(f"{reason}, when called", caller()) from None


@overload
def compile(fun: Callable[..., Any], /, *, fullgraph: bool = False) -> Any: ...
@overload
def compile(*, fullgraph: bool = False) -> Callable[[Callable[..., Any]], Any]: ...
def compile(fun: Callable[..., Any] | None = None, /, *, fullgraph: bool = False) -> Any:
    """Return a form of `fun` that traces it once for each kind of arguments, and from then on runs fused loops.

    Where `fun` needs the value of an array it runs eagerly, with one warning, or with `fullgraph` raises `TypeError`.
    Python side effects, and the Python values that `fun` captures, are fixed when it is traced.

    >>> @arrayx.compile
    ... def softplus(x):
    ...     return arrayx.log(1 + arrayx.exp(x))
    >>> softplus(arrayx.zeros(2))
    Array([0.69314718, 0.69314718])
    """
    if fun is None:
        return partial(compile, fullgraph=fullgraph)
    require_callable(fun)
    compiled = _Compiled(fun, bool(fullgraph))
    return fun._with_call(compiled) if is_module(fun) else compiled  # type: ignore[attr-defined]
