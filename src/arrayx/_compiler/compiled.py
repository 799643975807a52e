"""`compile`: finding a trace that is still right for a call, making one, or calling the function as it is."""

from __future__ import annotations

import warnings
from contextlib import suppress
from functools import partial, update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any, overload

from arrayx._base.errors import error, reporting_as
from arrayx._base.reaching import reached
from arrayx._compiler.explaining import explanation
from arrayx._compiler.replays import Replay
from arrayx._compiler.stages import MISS
from arrayx._compiler.traces import CallTracer, Refusal
from arrayx._compiler.variants import Cause, Variant, Variants
from arrayx._dispatch.levels import local
from arrayx._dispatch.stand_ins import stand_ins_in_force
from arrayx._dispatch.twins import Twinned, twin_of
from arrayx._ffi import active, lib
from arrayx._graph.tracing import NeedsValue, Tracer
from arrayx._observer.events import can_listen
from arrayx._observer.frames import users_line
from arrayx._observer.instructions import IS_SUPPORTED
from arrayx._observer.known import Doubt
from arrayx._rewriting.calls import Call, TracedCall
from arrayx._rewriting.records import Record
from arrayx._transforms.arguments import require_callable
from arrayx.devices import as_device

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable


def _context() -> Hashable:
    """Return the settings of the thread that trusted code reads."""
    state = local.state
    grad_mode = (state.cutoff > 0) + (state.innermost < state.cutoff)
    batches = state.batches and tuple([level.size for level in state.batches])
    is_watched, has_stand_ins = bool(active.modes), stand_ins_in_force() is not None
    defaults = lib.ax_default_float(), as_device(None)._number
    return grad_mode, batches, *defaults, is_watched, has_stand_ins, active.casting


def _obstacle() -> str | None:
    """Return what on this thread must see each op."""
    state = local.state
    if state.checkpoint or state.anomaly:
        return "is called within checkpoint()" if state.checkpoint else "is called within detect_anomaly()"
    mode = next((mode for mode in active.modes if not mode._sees_programs), None)
    return None if mode is None else f"is called within the mode {type(mode).__name__}"


class _Compiled:
    def __init__(self, fun: Callable[..., Any], fullgraph: bool, loops: Record | None = None) -> None:
        update_wrapper(self, fun, updated=())
        self._fun, self._fullgraph = fun, fullgraph
        self._name = f"compiled {getattr(fun, '__name__', type(fun).__name__)}"
        self._variants, self._loops = Variants(), loops or Record(_Alone)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None or not hasattr(self._fun, "__get__") else MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = vars(self).get("__qualname__", "")
        is_decorator = getattr(self._fun, "__globals__", {}).get(name) is self
        return name if is_decorator else (partial(compile, fullgraph=self._fullgraph), (self._fun,))

    def __repr__(self) -> str:
        return f"compile({self._fun!r})"

    def explain(self) -> str:
        """Return what was fused, what is guarded, what became of each loop, and why it was traced again or eager."""
        return "\n".join([explanation(self._name, self._variants), *self._loops.lines()])

    @reporting_as("compile")
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state, variants = local.state, self._variants
        if (active.modes or state.checkpoint or state.anomaly) and (obstacle := _obstacle()):
            return self._within(obstacle, args, kwargs)
        found = variants.run(_context(), self._fun, args, kwargs)
        if type(found) is tuple:
            return found[0]
        if type(found) is Cause and self._may_trace(found) and (traced := self._trace(found, args, kwargs)):
            return traced[0]
        with Call(self._fun, self._loops):
            return reached(self._fun)(*args, **kwargs)

    def _within(self, obstacle: str, args: Any, kwargs: Any) -> Any:
        """Become part of a trace that is running, or else run eagerly."""
        tracer = next((mode for mode in active.modes if isinstance(mode, Tracer) and mode.gave_up is None), None)
        if tracer is None and local.state.fence is None:  # a masked loop under `vmap` is nothing to warn of
            self._fall_back(NeedsValue(obstacle, users_line()))
        if not (isinstance(tracer, CallTracer) and self._fullgraph and not tracer.is_strict):
            return reached(self._fun)(*args, **kwargs)
        try:
            tracer.is_strict = True
            return reached(self._fun)(*args, **kwargs)
        finally:
            tracer.is_strict = False

    def _may_trace(self, cause: Cause) -> bool:
        if not IS_SUPPORTED:
            self._fall_back(NeedsValue("runs on a newer Python than arrayx knows", users_line()))
        elif not can_listen():
            self._fall_back(NeedsValue("is called from a debugger, where it cannot be observed", users_line()))
        elif self._variants.can_afford(cause):
            return not self._variants.rests()
        elif not self._variants.was_eager:  # which has been said
            need = NeedsValue(f"keeps being traced again, as {cause.text},", cause.origin or users_line(), "")
            self._fall_back(need, "retracing")
        return False

    def _fall_back(self, need: NeedsValue, kind: object = None) -> None:
        if self._fullgraph:
            raise self._refusal(need)
        if (key := kind or (need.reason, need.origin)) not in self._variants.warned:
            self._variants.warned.add(key)
            self._variants.note(f"It ran eagerly, as it {need}.")
            warnings.warn_explicit(f"{self._name} runs eagerly, as it {need}", UserWarning, *need.origin)

    def _refusal(self, need: NeedsValue) -> Exception:
        self._variants.note(f"It was refused, as it {need}.")
        return error(TypeError, f"the function {need}; change that, or drop fullgraph=True")

    def _trace(self, cause: Cause, args: Any, kwargs: Any) -> tuple[Any, ...]:
        """Make the call under the tracer, and return its result in a tuple."""
        context, variants = _context(), self._variants
        tracer = CallTracer([self._fun, args, kwargs], variants.history, self._fullgraph, self._loops)
        try:
            results, replay = self._record(tracer, context)
            need = tracer.gave_up
            variant = Variant(context, tracer.state.guards, replay, need)
            variants.history.late_pins += tracer.symbols.has_late_pins
            variants.history.wrong_guesses += cause.text == MISS and bool(tracer.symbols.taken)
            variants.charge(cause, is_eager=need is not None and bool(need.reason))
            if replay is not None:
                results.clear()
                return self._replay_first(tracer, variant, [self._fun, args, kwargs])
            if tracer.is_repeatable and not any(tracer.outcomes):
                variants.put_first(variant)
        finally:
            variants.count_failure(tracer.has_failed)
            tracer.close()
        if need is not None and need.reason:
            self._fall_back(need)
        return tuple(results)

    def _record(self, tracer: CallTracer, context: Hashable) -> tuple[list[Any], Replay | None]:
        """Return the result in a list, and the trace's program unless its work is done already."""
        results = []
        try:
            with TracedCall(self._fun, self._loops, tracer) as call:
                results.append(tracer.run())
            if call.policy is not None and not tracer.refused:
                return results, self._finish(tracer, tracer.with_flags(results[0], call.policy.flags), context)
        except BaseException as raised:
            if not tracer.refused or not isinstance(raised, Refusal | Exception):
                tracer.finish_eagerly()
                raise
        if tracer.refused:
            results.clear()
            tracer.undo()
            tracer.pending.give_back_draws()
            raise self._refusal(tracer.refused[0])
        return results, None

    def _finish(self, tracer: CallTracer, result: Any, context: Hashable) -> Replay | None:
        try:
            tracer.frames.finish()
            if tracer.failure is not None:
                tracer.doubt("goes on after an error that the values of arrays cause", tracer.failure)
            elif _context() != context:
                raise Doubt("leaves grad mode or a default changed")
            elif tracer.is_repeatable:
                return Replay(self._name, tracer, result)
        except RecursionError:
            tracer.doubt("nests its results too deeply, when called")
        except (Doubt, NeedsValue) as doubt:
            tracer.doubt(f"{doubt.reason if isinstance(doubt, NeedsValue) else doubt}, when called")
        tracer.finish_eagerly()
        return None

    def _replay_first(self, tracer: CallTracer, variant: Variant, given: list[Any]) -> tuple[Any, ...]:
        """The traced call has computed nothing. Its changes are undone, and made again with arrays that have values.

        If the order of a fused sum tips a branch the other way, the result is empty, and all is as before the call.
        """
        assert variant.replay is not None
        tracer.undo()
        with suppress(Exception):
            if variant.holds(given):  # unless another thread has changed what the function read meanwhile
                self._variants.put_first(variant)
        outcome = variant.replay(tracer.state.guards.values, list(tracer.pending.reserved.values()))
        return outcome if type(outcome) is tuple else ()


class _Alone(_Compiled):
    """A loop of a function that runs eagerly. It does nothing unless it is traced, and then Python runs the loop."""

    def __init__(self, loop: Callable[..., Any], varying: frozenset[str], loops: Record) -> None:
        super().__init__(loop, False, loops)
        self._variants.history.varied |= varying
        self._is_spent = False

    def _fall_back(self, need: NeedsValue, kind: object = None) -> None: ...

    def _may_trace(self, cause: Cause) -> bool:
        self._is_spent = not self._variants.can_afford(cause := cause._replace(is_layout=False))
        return super()._may_trace(cause)

    def forgive(self) -> bool:
        """Allow more traces if the latest call was denied one, and return whether it was."""
        was_spent, self._is_spent = self._is_spent, False
        if was_spent:
            self._variants.forgive()
        return was_spent


@overload
def compile(fun: Callable[..., Any], /, *, fullgraph: bool = False) -> Any: ...
@overload
def compile(*, fullgraph: bool = False) -> Callable[[Callable[..., Any]], Any]: ...
def compile(fun: Callable[..., Any] | None = None, /, *, fullgraph: bool = False) -> Any:
    """Return a form of `fun` that traces it, and runs fused loops for as long as what it read stays the same.

    A call has the results, writes, Python side effects and exceptions of a call of `fun`, each once. Where it cannot
    have those and compile, it runs eagerly, with one warning, or with `fullgraph` raises `TypeError`. The form's
    `explain()` says what it did.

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
    return twin_of(fun, compiled) if isinstance(fun, Twinned) else compiled
