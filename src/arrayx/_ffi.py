"""Loads the core, and declares the bridge that owns its handles and turns its failures into exceptions.

`lib` holds the C functions of `native/arrayx.h`. The other names are written in `native/python/`.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, TypeVar

from arrayx._errors import core_error

try:
    from arrayx._core import lib
except ImportError as cause:
    raise ImportError(
        f"The C core of arrayx is not built for this Python ({cause}). In a checkout, run `make build` and use "
        "`.venv/bin/python`, or run `pip install .` and import arrayx from outside `src`."
    ) from cause

__all__ = [
    "Base",
    "Handle",
    "Saved",
    "Scope",
    "active",
    "backend_among",
    "backend_for_arithmetic",
    "backend_for_arrays",
    "backend_for_elementwise",
    "backend_for_operator",
    "backend_for_write",
    "backend_for_writes",
    "backend_on",
    "close_watch",
    "delete",
    "dressed_as",
    "exchange",
    "extent",
    "from_buffer",
    "from_capsule",
    "from_nested",
    "hollow",
    "instance_over",
    "key_kind",
    "lib",
    "list_saved",
    "make_root",
    "new_wrapper",
    "open_watch",
    "placeholder",
    "plan_loop",
    "read_watch",
    "register_device",
    "run_program",
    "save",
    "separate",
    "set_hook",
    "set_tracker",
    "to_buffer",
    "to_capsule",
    "to_nested",
    "twin",
    "view_as",
    "view_within",
    "wrap",
    "wrap_batch",
]

if TYPE_CHECKING:
    from arrayx._array import Array
    from arrayx._dtypes import DType
    from arrayx._levels import Tracker
    from arrayx._modes import Mode
    from arrayx._primitives import Primitives
    from arrayx._typing import Changes, DTypeLike
    from arrayx.devices import Device

    _Instance = TypeVar("_Instance")

    class Base: ...

    class Active:
        modes: tuple[Mode, ...]
        membership: tuple[Mode, bool]

    active = Active()

    class Saved:
        value: Array

    class Scope:
        _entries: list[tuple[int, Changes]]

        def _changes(self) -> Changes | None: ...
        def __enter__(self) -> None: ...
        def __exit__(self, *exception: object) -> None: ...

    class Handle:
        @property
        def shape(self) -> tuple[int, ...]: ...
        @property
        def dtype(self) -> DType: ...
        @property
        def ndim(self) -> int: ...
        @property
        def size(self) -> int: ...
        @property
        def device(self) -> Device: ...
        @property
        def _base(self) -> Base: ...
        @property
        def _tracker(self) -> Any: ...
        @property
        def _is_root(self) -> bool: ...
        @property
        def _is_hooked(self) -> bool: ...
        @property
        def _is_wrapper(self) -> bool: ...
        @property
        def _deleted(self) -> bool: ...
        @property
        def _offset(self) -> int: ...
        @property
        def _version(self) -> int: ...
        @property
        def _strides(self) -> tuple[int, ...]: ...
        @property
        def _storage(self) -> int: ...
        @property
        def _is_foreign(self) -> bool: ...
        @property
        def _sharers(self) -> int: ...
        @property
        def _read_only(self) -> bool: ...

    def set_hook(name: str, value: object, /) -> None: ...
    def register_device(device: Device, backend: Primitives, /) -> None: ...
    def backend_for_arrays(*arrays: object) -> Primitives: ...
    def backend_for_operator(*operands: object) -> Primitives: ...
    def backend_for_elementwise(*operands: object) -> Primitives: ...
    def backend_for_arithmetic(*operands: object) -> Primitives: ...
    def backend_for_write(target: object, *operands: object) -> Primitives: ...
    def backend_for_writes(targets: int, /, *operands: object) -> Primitives: ...
    def backend_among(args: tuple[object, ...], /) -> Primitives: ...
    def set_tracker(x: Handle, tracker: Tracker | None, /) -> None: ...
    def wrap(x: Handle, tracker: Tracker, /) -> Array: ...
    def wrap_batch(x: Handle, tracker: Tracker, /) -> Array: ...
    def view_within(view: Handle, inner: Handle, /) -> Array: ...
    def separate(x: Handle, whole: bool, /) -> Array: ...
    def make_root(x: Handle, /) -> None: ...
    def delete(x: Handle, /) -> None: ...
    def hollow(x: Handle, /) -> Array: ...
    def instance_over(x: Handle, subclass: type[_Instance], /) -> _Instance: ...
    def view_as(x: Handle, subclass: type[_Instance], /) -> _Instance: ...
    def new_wrapper(plan: Handle, subclass: type[_Instance], device: Device, /) -> _Instance: ...
    def dressed_as(x: Handle, like: Handle, /) -> Array: ...
    def open_watch() -> int: ...
    def read_watch(watch: int, /) -> tuple[int, int, int]: ...
    def close_watch(watch: int, /) -> None: ...
    def exchange(x: Handle, y: Handle, /) -> None: ...
    def save(x: Handle, /) -> Saved: ...
    def list_saved(x: Handle, /) -> list[Saved]: ...
    def backend_on(device: Device, /) -> Primitives: ...
    def twin(x: Handle, /) -> Array: ...
    def placeholder(plan: Handle, device: Device, /) -> Array: ...
    def extent(x: Handle, /) -> tuple[int, int]: ...
    def plan_loop(name: str, /, *operands: object) -> tuple[Any, ...] | None: ...
    def run_program(code: bytes, arrays: tuple[Array, ...], numbers: bytes, /) -> tuple[Array, ...] | int: ...
    def key_kind(x: Handle, key: object, /) -> int: ...
    def from_nested(obj: object, dtype: DTypeLike | None, device: Device, /) -> Array | None: ...
    def to_nested(x: Handle, /) -> Any: ...
    def from_buffer(obj: object, device: Device, /) -> tuple[Array, bool] | None: ...
    def to_buffer(x: Handle, /) -> memoryview: ...
    def from_capsule(capsule: object, device: Device, /) -> tuple[Array, bool]: ...
    def to_capsule(x: Handle, versioned: bool, copied: bool, /) -> Any: ...

else:
    _bridge = lib.bridge()
    globals().update(
        ((name, value) for name, value in vars(_bridge).items() if name in __all__), active=_bridge.Active()
    )


def _blas_files() -> list[str]:
    """Import nothing if possible, as a child forked during an import would wait for it for ever."""
    folder = os.path.join(os.path.dirname(__file__), "_openblas")
    if os.path.isdir(folder):
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    from importlib.resources import files  # for an editable install

    return [str(file) for file in (files("arrayx") / "_openblas").iterdir()]


def _blas_path() -> bytes:
    for path in _blas_files():
        if os.path.basename(path).startswith(("libarrayx_openblas", "libscipy_openblas")):
            return os.fsencode(path)
    raise ImportError("The OpenBLAS library that arrayx bundles is missing. Reinstall arrayx.")


set_hook("make_error", core_error)
set_hook("blas_path", _blas_path)

if not lib.ax_select_isa(os.environ.get("ARRAYX_SIMD", "")):
    _choices = ", ".join(lib.ax_available_isas().split())
    raise ValueError(f"ARRAYX_SIMD={os.environ['ARRAYX_SIMD']!r} is not available on this CPU. Use one of: {_choices}.")
