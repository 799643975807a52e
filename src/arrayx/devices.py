"""Devices by string, the default device, and the check that arrays are on one."""

from __future__ import annotations

import itertools
import os
import threading
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from arrayx._base.environment import count_from
from arrayx._base.errors import error, shown, suggestion
from arrayx._ffi import lib, register_device
from arrayx.backend import BACKENDS, KINDS, Found, driver_of, kind_named

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from arrayx._base.typing import DeviceLike

__all__ = [
    "Device",
    "default_device",
    "device_available",
    "device_count",
    "get_default_device",
    "set_default_device",
    "synchronize",
]

# Other libraries have these. Asking for one is no typo.
_FOREIGN_TYPES = ("hip", "metal", "mps", "npu", "rocm", "tpu", "vulkan", "xla", "xpu")
_BEST = "gpu"  # names the devices of the first kind of accelerator that has any
_HINTS = {
    "cpu": "ARRAYX_CPU_DEVICES sets the number of logical CPUs.",
    **dict.fromkeys(("hip", "rocm", "xpu"), f"A GPU of any maker is reached as '{_BEST}'."),
}
_MAX_CPU_DEVICES = 64

_devices: dict[str, Device] = {}  # by every spelling
_searched: dict[str, tuple[tuple[Device, ...], str]] = {}
_numbers = itertools.count(lib.AX_META - 1, -1)  # of the accelerators
_searching = threading.Lock()
os.register_at_fork(after_in_child=lambda: globals().update(_searching=threading.Lock()))


class Device:
    """A place where arrays live. `Device("cpu:0")`, `Device("cpu")` and the string `"cpu"` all compare equal."""

    __slots__ = ("_found", "_has_float64", "_index", "_is_accelerator", "_number", "_type")
    _type: str
    _index: int
    _number: int  # the core's
    _is_accelerator: bool
    _has_float64: bool
    _found: Any  # what its driver says of an accelerator

    def __new__(cls, device: DeviceLike, /) -> Device:
        if isinstance(device, Device):
            return device
        if not isinstance(device, str):
            raise error(TypeError, f"a device is a string such as 'cpu' or a Device, not {type(device).__name__}")
        if _named(device) is None:
            raise error(ValueError, _explain_missing(device))
        return _devices[device]

    @property
    def type(self) -> str:
        """The kind of device: the part of its name before any colon."""
        return self._type

    @property
    def index(self) -> int:
        """Its place among the devices of its kind."""
        return self._index

    def __str__(self) -> str:
        return f"{self._type}:{self._index}" if self._index or self._is_accelerator else self._type

    def __repr__(self) -> str:
        return f"Device('{self}')"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return (_named(other) if self._is_accelerator and other.startswith(_BEST) else _devices.get(other)) is self
        return self is other if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[object, ...]:
        return Device, (str(self),)


def _add_device(kind: str, index: int, number: int, found: Found | None = None) -> Device:
    device = object.__new__(Device)
    device._type, device._index, device._number, device._found = kind, index, number, found
    device._is_accelerator, device._has_float64 = found is not None, found is None or found.has_float64
    register_device(device, BACKENDS[kind])
    _devices.update(dict.fromkeys((f"{kind}:{index}", *[kind] * (index == 0)), device))
    return device


def accelerators(kind: str) -> tuple[tuple[Device, ...], str]:
    """Return the devices of a kind, and if there are none, the reason. The first call looks for them."""
    with _searching:
        if kind not in _searched:
            found, reason = kind_named(kind).find()
            _searched[kind] = tuple(_add_device(kind, i, next(_numbers), each) for i, each in enumerate(found)), reason
    return _searched[kind]


def _named(name: str) -> Device | None:
    if name not in _devices and (kind := name.partition(":")[0]) in KINDS:
        accelerators(kind)
    elif name not in _devices and kind == _BEST:
        best = next(filter(None, (accelerators(kind)[0] for kind in KINDS)), ())
        _devices.update({f"{_BEST}:{each.index}": each for each in best})
        if best:
            _devices[_BEST] = best[0]
    return _devices.get(name)


def _explain_missing(name: str) -> str:
    names = [str(device) for device in dict.fromkeys(_devices.values())]
    # A typo should not load their drivers.
    others = " and ".join(f"{kind_named(kind).TITLE}'s" for kind in KINDS if kind not in _searched)
    available = f"The available devices are {', '.join(map(repr, names))}{others and f', and any of {others}'}."
    kind, colon, index = name.partition(":")
    if kind in (*BACKENDS, _BEST, *_FOREIGN_TYPES) and (index.isdecimal() or not colon):
        asked = [each for each in KINDS if kind == each or (kind == _BEST and _BEST not in _devices)]
        hint = " ".join(accelerators(each)[1] for each in asked) or _HINTS.get(kind, "")
        return f"device {name!r} is not available. {available} {hint}".rstrip()
    return f"unknown device {name!r}.{suggestion(name, [*names, *BACKENDS]) or suggestion(kind, BACKENDS)} {available}"


CPUS = tuple(_add_device("cpu", i, i) for i in range(count_from("ARRAYX_CPU_DEVICES", _MAX_CPU_DEVICES) or 1))
CPU = CPUS[0]
META = _add_device("meta", 0, lib.AX_META)

_scoped: ContextVar[Device | None] = ContextVar("arrayx_default_device", default=None)
try:
    _default = Device(os.environ.get("ARRAYX_DEVICE") or CPU)
except ValueError as cause:
    raise ValueError(f"ARRAYX_DEVICE: {cause}") from None


def as_device(device: DeviceLike | None) -> Device:
    """Return the device that a `device=` argument stands for."""
    if device is None:
        return _scoped.get() or _default
    return device if type(device) is Device else Device(device)


def common_device(arrays: Iterable[Any]) -> Device | None:
    """Return the one device of the arrays, or None if there are no arrays."""
    device = None
    for x in arrays:
        if device is not None and x.device is not device:
            raise error(
                ValueError,
                f"the arrays are on different devices, '{device}' and '{x.device}'; move one with to_device()",
            )
        device = x.device
    return device


def device_available(device: DeviceLike, /) -> bool:
    """Return whether arrays can be created on a device."""
    if isinstance(device, str):
        return _named(device) is not None
    return Device(device) in _devices.values()


def device_count(type: str = "cpu", /) -> int:
    """Return the number of available devices of a kind, such as `"cpu"`."""
    if not isinstance(type, str):
        raise error(TypeError, f"expected a kind of device such as 'cpu', not {shown(type)}")
    if (first := _named(type)) and type == _BEST:
        type = first.type
    return len({device for device in _devices.values() if device.type == type})


def synchronize(device: DeviceLike | None = None, /) -> None:
    """Wait until a device, or the default one, has done all its work. Reading a value waits by itself."""
    device = as_device(device)
    if device._is_accelerator:
        driver_of(device).synchronize()


def get_default_device() -> Device:
    """Return the device on which arrays are created when none is given."""
    return as_device(None)


def set_default_device(device: DeviceLike, /) -> None:
    """Set the default device for all threads. Within a `default_device` block, the block's device still applies."""
    global _default
    _default = Device(device)


@contextmanager
def default_device(device: DeviceLike, /) -> Iterator[Device]:
    """Set the default device within a `with` block, for this thread or asyncio task alone.

    >>> with arrayx.default_device("meta"):
    ...     arrayx.ones(3).device
    Device('meta')
    """
    device = Device(device)
    token = _scoped.set(device)
    try:
        yield device
    finally:
        _scoped.reset(token)


def _replace_default_device(device: DeviceLike) -> None:
    """Set the default in a forked worker, which never leaves the blocks that its parent was in."""
    set_default_device(device)
    _scoped.set(None)
