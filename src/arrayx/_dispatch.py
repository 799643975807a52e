"""The slow path of every op. It converts foreign operands, reports mixed devices, and runs the interpreters.

A wrapper comes here in place of a backend unless its operands are untracked arrays on one device and Python scalars,
and no thread has an interpreter active.
"""

from __future__ import annotations

import threading
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from arrayx._conversion import as_operand, is_array, is_numpy, is_weak
from arrayx._errors import error
from arrayx._ffi import count_interpreters, set_hook
from arrayx._primitives import Primitives
from arrayx._table import ROWS, Row
from arrayx.backend import BACKENDS
from arrayx.devices import Device, common_device

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._array import Array


class Interpreter(Protocol):
    """Sees ops before a backend does: all of a thread's while it is active, or those on a base that it tracks."""

    def process(self, row: Row, args: tuple[Any, ...]) -> Any:
        """Return the result of a row, given checked arguments."""


class _Stack(threading.local):
    def __init__(self) -> None:
        self.interpreters: list[Interpreter] = []


_stack = _Stack()


@contextmanager
def interpreting(interpreter: Interpreter) -> Iterator[None]:
    """Send this thread's ops to an interpreter. The ops that it makes in turn go to the one below it."""
    _stack.interpreters.append(interpreter)
    count_interpreters(1)
    try:
        yield
    finally:
        count_interpreters(-1)
        _stack.interpreters.pop()


def _operands(row: Row, args: tuple[Any, ...]) -> Iterator[Any]:
    for param, arg in zip(row.params, args, strict=True):
        if param.role == "arrays":
            yield from arg
        elif param.role in ("array", "operand"):
            yield arg


def _arrays(row: Row, args: tuple[Any, ...]) -> list[Array]:
    return [operand for operand in _operands(row, args) if is_array(operand)]


def _converted(row: Row, args: tuple[Any, ...]) -> Iterator[Any]:
    device = common_device(_arrays(row, args))
    all_weak = all(map(is_weak, _operands(row, args)))
    for param, arg in zip(row.params, args, strict=True):
        if param.role == "arrays":
            yield tuple(as_operand(item, device) for item in arg)
        elif param.role == "array" or (param.role == "operand" and (all_weak or not is_weak(arg))):
            yield as_operand(arg, device)
        else:
            yield arg


def run_on_backend(row: Row, args: tuple[Any, ...]) -> Any:
    """Run a row past all interpreters."""
    device: Device = common_device(_arrays(row, args)) or next(
        (arg for arg in args if isinstance(arg, Device)), Device("cpu")
    )
    return BACKENDS[device.type].run(row.name, args)


class _Dispatcher(Primitives):
    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        row = ROWS[name]
        if row.returns == "none" and not is_array(args[0]):
            raise error(TypeError, f"the target of a write must be an arrayx array, not {type(args[0]).__name__}")
        args = tuple(_converted(row, args))
        arrays = _arrays(row, args)
        common_device(arrays)
        if _stack.interpreters:
            top = _stack.interpreters.pop()
            try:
                return top.process(row, args)
            finally:
                _stack.interpreters.append(top)
        tracker = next((x._tracker for x in arrays if x._tracker is not None), None)
        return run_on_backend(row, args) if tracker is None else tracker.process(row, args)


class _OperatorDispatcher(_Dispatcher):
    """Leaves an operand of an unknown type to answer with its own reflected operator."""

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        for arg in args:
            known = is_array(arg) or is_weak(arg) or isinstance(arg, list | tuple | range)
            if not (known or is_numpy(arg, "ndarray", "generic")):
                return NotImplemented
        return super().run(name, args)


set_hook("dispatcher", _Dispatcher())
set_hook("operator_dispatcher", _OperatorDispatcher())
