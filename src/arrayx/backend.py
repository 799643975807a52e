"""What a device must provide, and the backend for each kind of device. This interface is provisional.

A backend has one method for each row of the op table. It is given arrays that are all on its own devices, and Python
scalars. It may override the methods one by one, or answer them all in `run`.
"""

from typing import Any

from arrayx._ffi import lib
from arrayx._primitives import Primitives
from arrayx._table import ROWS

__all__ = ["BACKENDS", "Backend"]


class Backend(Primitives):
    """The storage and kernels of one kind of device."""


class _Core(Backend):
    """The C core. On `meta` its entry points plan their results and run nothing."""

    def __init__(self) -> None:
        # The entry points shadow the methods, so that no Python frame lies between a wrapper and the core.
        for name in ROWS:
            setattr(self, name, getattr(lib, f"arrayx_{name}"))

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        return getattr(self, name)(*args)


BACKENDS: dict[str, Backend] = dict.fromkeys(("cpu", "meta"), _Core())
