"""Copies and work that pass between an accelerator and the host. Profiles record them, and the second kind warns."""

from __future__ import annotations

import sys
import threading
import warnings
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from arrayx._base.callers import package_of, walk_out

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx.devices import Device


class HostFallbackWarning(UserWarning):
    """An op has no kernel on its arrays' device, so they are copied to the CPU and the result is copied back."""

    __module__ = "arrayx"


class _Watchers(threading.local):
    def __init__(self) -> None:
        self.profiles: list[Any] = []


# A backend runs below the modes, so it cannot find the profiles among them.
watchers = _Watchers()
_warned: set[str] = set()


@contextmanager
def crossing(name: str, nbytes: int = 0) -> Iterator[None]:
    with ExitStack() as stack:
        for profile in watchers.profiles:
            stack.enter_context(profile._spanning(name, nbytes))
        yield


@contextmanager
def on_the_host(name: str, device: Device, warns: bool = True) -> Iterator[None]:
    if warns and name not in _warned:
        level = len(walk_out(lambda frame: package_of(frame) in ("arrayx", "contextlib"), sys._getframe()))
        message = f"{name} has no kernel on '{device}', so it runs on the CPU, with copies both ways"
        warnings.warn(message, HostFallbackWarning, stacklevel=level)
        _warned.add(name)
    with crossing(f"{name} on the host"):
        yield
