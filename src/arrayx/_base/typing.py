"""The types of annotations, which any layer may name. Import this only under `TYPE_CHECKING`."""

from types import EllipsisType
from typing import TYPE_CHECKING, Protocol, SupportsIndex, TypeAlias

if TYPE_CHECKING:
    from arrayx._array import Array as Array
    from arrayx._dtypes import DType
    from arrayx.devices import Device


class _NumPyDType(Protocol):
    @property
    def name(self) -> str: ...


DTypeLike: TypeAlias = "DType | str | type | _NumPyDType"
DeviceLike: TypeAlias = "Device | str"
ViewPart: TypeAlias = SupportsIndex | slice | EllipsisType | None
ViewKey: TypeAlias = ViewPart | tuple[ViewPart, ...]

# For a `Scope`: an object, the name of its attribute, and the values to give that on entry and on exit.
Changes: TypeAlias = "tuple[tuple[object, str, object, object], ...]"
