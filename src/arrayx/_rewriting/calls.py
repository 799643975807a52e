"""One call of a compiled function that runs its Python, and the callees that it exchanges for twins."""

from __future__ import annotations

import dis
import inspect
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Self

from arrayx._base.identity_cache import cached_by_identity
from arrayx._base.reaching import ORIGINAL, running
from arrayx._dispatch.stand_ins import class_attribute
from arrayx._observer import known
from arrayx._observer.state import field_of
from arrayx._rewriting.eager import EagerLoops
from arrayx._rewriting.policy import Policy
from arrayx._rewriting.twins import rewritten
from arrayx._staging.flows import Exit

if TYPE_CHECKING:
    from arrayx._graph.hosts import Host
    from arrayx._rewriting.records import Record
    from arrayx._rewriting.sites import Site


def _opcodes(*parts: str) -> frozenset[int]:
    return frozenset(code for name, code in dis.opmap.items() if any(part in name for part in parts))


_LOOPS, _BRANCHES = _opcodes("JUMP_BACKWARD", "FOR_ITER"), _opcodes("IF_TRUE", "IF_FALSE")
_PLAIN, _FILLERS = _opcodes("IS_OP", "CONTAINS_OP", "CHECK_EXC_MATCH"), _opcodes("CACHE", "EXTENDED_ARG", "TO_BOOL")
_CALLS = _opcodes("CALL") - _opcodes("PRECALL", "INTRINSIC")
_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_COMPREHENSIONS = "<listcomp>", "<dictcomp>", "<genexpr>"
_MOST_PLAIN = 256
_DEEPEST = 3  # calls through which a loop is looked for


def _loads_extreme(code: CodeType) -> bool:
    """Return whether it may use the built-in `min` or `max`."""
    places = {place % 128 for place, name in enumerate(code.co_names) if name in ("min", "max")}
    raw = code.co_code
    return bool(places) and any(
        op == _GLOBAL and arg >> 1 in places for op, arg in zip(raw[::2], raw[1::2], strict=True)
    )


class _Facts:
    """What the bytecode tells of a function, which spares most of them the search for their source."""

    def __init__(self, code: CodeType) -> None:
        is_plain = not code.co_flags & _SUSPENDS and (code.co_name[0] != "<" or code.co_name == "<lambda>")
        opcodes = [op for op in code.co_code[::2] if op not in _FILLERS] if is_plain else []
        self.has_loop = not _LOOPS.isdisjoint(opcodes)
        self.calls = sum(op in _CALLS for op in opcodes)
        has_branch = any(op in _BRANCHES and last not in _PLAIN for last, op in zip(opcodes, opcodes[1:], strict=False))  # noqa: RUF007
        has_inner = any(type(each) is CodeType and each.co_name in _COMPREHENSIONS for each in code.co_consts)
        has_fold = is_plain and (has_inner or _loads_extreme(code))
        self.has_choice = self.has_loop or has_branch or has_fold
        self.is_installed = "-packages" in code.co_filename
        self.twins: dict[bool, CodeType | None] = {}  # by whether the call is traced


_facts_of = cached_by_identity(_Facts)


def _is_users(function: Any) -> bool:
    is_observed = type(function) is FunctionType and known.function_standing(function) == known.OBSERVED
    return is_observed and not known.is_our_scope(function.__globals__)


def _leads_to_loop(function: FunctionType, depth: int = _DEEPEST) -> bool:
    """Return whether it names a function that has one. It must find that itself, if the trace is given up."""
    code, names = function.__code__, function.__globals__
    owner = names.get(code.co_qualname.partition(".")[0])
    named: list[Any] = list(map(names.get, code.co_names))
    named += [field_of(cell, "cell_contents") for cell in function.__closure__ or ()]
    named += [class_attribute(owner, name) for name in code.co_names] if isinstance(owner, type) else []
    callees = [each for each in named if _is_users(each) and not _facts_of(each.__code__).is_installed]
    return any(_facts_of(f.__code__).has_loop or (depth > 1 and _leads_to_loop(f, depth - 1)) for f in callees)


def _twin_code(function: FunctionType, facts: _Facts, is_traced: bool) -> CodeType | None:
    if not _is_users(function):
        is_container = function.__code__.co_qualname in ("Module.__call__", "Sequential.forward")
        is_ours = is_container and known.is_our_scope(function.__globals__)
        return rewritten(function, False, False) if is_ours and not is_traced else None
    if is_traced:
        is_wanted = facts.has_choice or (facts.calls > 1 and _leads_to_loop(function))
    else:
        is_wanted = facts.has_loop or facts.calls > 0
    return rewritten(function, True, is_traced) if is_wanted else None


def _package_of(callee: Any) -> str:
    named = callee if type(callee) in (FunctionType, MethodType) else type(callee)
    return str(named.__module__).partition(".")[0]


class Call:
    """One that runs eagerly."""

    is_traced = False
    policy: Policy | None = None

    def __init__(self, function: Any, record: Record) -> None:
        self._function = function
        self.loops: Any = EagerLoops(record)  # which the hooks of loops ask
        self.kept: list[Any] = []  # for `take`
        self.exit = Exit.NEXT  # of the latest statement that was staged
        self.staged: Site | None = None  # a `while` that has just been
        self.plain: dict[int, FunctionType] = {}  # functions that have no twins, and hold no variables

    def __enter__(self) -> Self:
        self._outer, running.call = running.call, self
        return self

    def __exit__(self, *raised: object) -> None:
        running.call = self._outer

    def _quietly(self) -> AbstractContextManager[None]:
        return nullcontext()

    def twin_of(self, callee: Any) -> Any:
        kind = type(callee)
        if kind is FunctionType:
            return self._twin_of_function(callee)
        if kind is MethodType:
            twin = self.twin_of(callee.__func__)
            return callee if twin is callee.__func__ else MethodType(twin, callee.__self__)
        if kind is partial:
            twin = self.twin_of(callee.func)
            return callee if twin is callee.func else partial(twin, *callee.args, **callee.keywords)
        if known.is_immutable(kind) or type(method := class_attribute(kind, "__call__")) is not FunctionType:
            return callee
        twin = self._twin_of_function(method)
        return callee if twin is method else MethodType(twin, callee)

    def _twin_of_function(self, function: FunctionType) -> FunctionType:
        """An eager call leaves other people's libraries alone."""
        facts, is_traced = _facts_of(function.__code__), self.is_traced
        is_foreign = facts.is_installed and not is_traced
        if is_foreign and _package_of(function) not in ("arrayx", _package_of(self._function)):
            return function
        if is_traced not in facts.twins:
            with self._quietly():
                facts.twins[is_traced] = None if hasattr(function, ORIGINAL) else _twin_code(function, facts, is_traced)
        if (code := facts.twins[is_traced]) is None:
            if not is_traced and function.__closure__ is None and len(self.plain) < _MOST_PLAIN:
                self.plain[id(function)] = function
            return function
        twin = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
        twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
        setattr(twin, ORIGINAL, function)
        return twin


class TracedCall(Call):
    """One that is traced, until its tracer gives up."""

    def __init__(self, function: Any, record: Record, tracer: Host) -> None:
        super().__init__(function, record)
        self._tracer, self._policy = tracer, Policy(record, tracer)

    @property
    def is_traced(self) -> bool:  # type: ignore[override]
        return self._tracer.gave_up is None

    @property
    def policy(self) -> Policy | None:  # type: ignore[override]
        return self._policy if self._tracer.gave_up is None else None

    @property
    def loops(self) -> Any:
        return self.policy or self._eager

    @loops.setter
    def loops(self, eager: EagerLoops) -> None:
        self._eager = eager

    def _quietly(self) -> AbstractContextManager[None]:
        return self._tracer.quietly()
