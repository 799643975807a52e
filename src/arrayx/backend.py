"""What a device must provide, and the backend for each kind of device. This interface is provisional.

A backend has one method for each row of the op table. It is given arrays that are all on its own devices, and Python
scalars. It may override the methods one by one, or answer them all in `run`.
"""

from __future__ import annotations

import os
import threading
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from arrayx._base.errors import error
from arrayx._base.loading import loaded
from arrayx._ffi import lib
from arrayx._generated.primitives import Primitives
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._accelerator.driver import Driver
    from arrayx._base.typing import Array
    from arrayx.devices import Device

__all__ = ["BACKENDS", "Backend"]

# The kinds of accelerator, the best first, each with its package.
KINDS = {"cuda": "arrayx._accelerator.cuda", "opencl": "arrayx._accelerator.opencl"}


class Backend(Primitives):
    """The storage and kernels of one kind of device."""


class _Core(Backend):
    """The C core. On `meta` its entry points plan their results and run nothing."""

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        return getattr(self, name)(*args)

    def transfer(self, x: Any, device: Device, /) -> Array:
        return BACKENDS[device.type].transfer(x, device) if device._is_accelerator else lib.arrayx_transfer(x, device)


# The entry points take the methods' place, so that no Python frame lies between a wrapper and the core.
for _name in ROWS.keys() - {"transfer"}:
    setattr(_Core, _name, getattr(lib, f"arrayx_{_name}"))


class _Accelerated(Backend):
    """Kernels that are generated from the op table. Their code loads with the first op."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        if name not in vars(self):
            vars(self).update(loaded("accelerator").rows(kind_named(self._kind).HAS_ADDRESSES))
        return vars(self)[name](*args)


class Found(NamedTuple):
    """An accelerator, as its kind describes it."""

    native: Any
    name: str
    has_float64: bool
    process: int  # that loaded its driver


class Kind(Protocol):
    """The package of a kind of accelerator. Importing it loads no driver; its module `driver` has `open_driver`."""

    TITLE: str
    DLPACK_TYPE: int
    DLPACK_STREAM: int | None  # on which arrayx works
    HAS_ADDRESSES: bool  # whether a buffer is a number, to which an offset can be added

    def find(self) -> tuple[list[Found], str]:
        """Return the devices, the best first, and if there are none, what to do about that."""


def kind_named(name: str) -> Kind:
    return import_module(KINDS[name])


CORE: Backend = _Core()
BACKENDS: dict[str, Backend] = dict.fromkeys(("cpu", "meta"), CORE) | {kind: _Accelerated(kind) for kind in KINDS}
DRIVERS: dict[int, Driver] = {}  # of the accelerators that this process has used, by the core's number
memory_watches: list[Callable[[int], None]] = []  # each is told the size of every new buffer of theirs
_opening = threading.Lock()


def _after_fork() -> None:
    global _opening
    for driver in DRIVERS.values():
        driver.abandon()
    DRIVERS.clear()
    _opening = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


def forked(device: Device) -> Exception:
    return error(
        RuntimeError,
        f"'{device}' cannot be used after a fork, as its driver was loaded before; start processes with 'spawn', or "
        "keep the child's arrays on the CPU",
    )


def driver_of(device: Device) -> Driver:
    if device._number not in DRIVERS:
        if device._found.process != os.getpid():
            raise forked(device)
        module = import_module(f"{KINDS[device.type]}.driver")
        with _opening:
            if device._number not in DRIVERS:
                DRIVERS[device._number] = module.open_driver(device)
    return DRIVERS[device._number]
