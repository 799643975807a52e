"""Hearing of each frame that starts on this thread, and of each instruction in the chosen ones.

A debugger, a profiler or a coverage tool goes on hearing what it did. CPython 3.11 has one trace function, which
`native/python/frames.c` shares with them, and later versions give each tool its own events.
"""

from __future__ import annotations

import sys
import threading
from typing import TYPE_CHECKING, Any

from arrayx._ffi import is_in_callback, listen

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType

    # The first is told of a frame, and says whether the second is to be told of its instructions.
    Listener = tuple[Callable[[FrameType], bool], Callable[[FrameType, int], None], set[int]]

_ignored: set[int] = set()
_kept: list[object] = []


def ignore(*code_or_globals: object) -> None:
    """Never report some code again, or a module's."""
    _kept.extend(code_or_globals)
    _ignored.update(map(id, code_or_globals))


if sys.version_info >= (3, 12):
    _monitoring, _EVENTS = sys.monitoring, sys.monitoring.events
    _listeners: dict[int, Listener] = {}  # by thread, unless it is suspended
    _threads: set[int] = set()
    _followed: dict[int, CodeType] = {}
    _tools: list[int] = []

    def _on_start(code: CodeType, offset: int, *thrown: object) -> Any:
        if id(code) in _ignored:
            return None if thrown else _monitoring.DISABLE
        listener = _listeners.get(threading.get_ident())
        if listener is not None and listener[0](sys._getframe(1)) and id(code) not in _followed:
            _followed[id(code)] = code
            _monitoring.set_local_events(_tools[0], code, _EVENTS.INSTRUCTION)
        return None

    def _on_step(code: CodeType, offset: int) -> None:
        if (listener := _listeners.get(threading.get_ident())) is not None:
            listener[1](sys._getframe(1), offset)

    _STARTS = _EVENTS.PY_START, _EVENTS.PY_RESUME, _EVENTS.PY_THROW
    _lock = threading.RLock()

    def _has_tool() -> bool:
        """The other numbers are meant for debuggers, coverage, profilers and optimisers."""
        with _lock:
            for tool in (4, 3):
                if not _tools and _monitoring.get_tool(tool) is None:
                    _monitoring.use_tool_id(tool, "arrayx")
                    for event in _STARTS:
                        _monitoring.register_callback(tool, event, _on_start)
                    _monitoring.register_callback(tool, _EVENTS.INSTRUCTION, _on_step)
                    _tools.append(tool)
        return bool(_tools)

    def _listen(listener: Listener | None, is_over: bool, /) -> None:
        thread = threading.get_ident()
        if listener is None:
            _listeners.pop(thread, None)
        if is_over or thread not in _threads:
            with _lock:
                (_threads.discard if listener is None else _threads.add)(thread)
                _monitoring.set_events(_tools[0], sum(_STARTS) if _threads else 0)
                while _followed and not _threads:
                    _monitoring.set_local_events(_tools[0], _followed.popitem()[1], 0)
        if listener is not None:
            _listeners[thread] = listener

else:
    _listen = listen

    def _has_tool() -> bool:
        return True


def can_listen() -> bool:
    return not is_in_callback() and _has_tool()


class Events:
    def __init__(self, on_start: Callable[[FrameType], bool], on_step: Callable[[FrameType, int], None]) -> None:
        self._listener: Listener | None = on_start, on_step, _ignored
        self._is_on = False

    def resume(self) -> None:
        if self._listener is not None:
            self._is_on = True
            _listen(self._listener, False)

    def suspend(self) -> bool:
        """Return whether it was on."""
        was_on, self._is_on = self._is_on, False
        if was_on:
            _listen(None, False)
        return was_on

    def close(self) -> None:
        if self._listener is not None:
            self._listener, self._is_on = None, False
            _listen(None, True)
