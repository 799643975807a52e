"""Kernels that write to one array in turn, as the gradients of slices do, as the words of `native/programs/bands.c`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._compiler.nests import Fused
    from arrayx._compiler.steps import Ref, Value
    from arrayx._compiler.tiles.kernels import Kernel

_BAND_BYTES, _LEAST_BANDS = 1 << 16, 8


class Bands:
    """The kernels so far that write to the array in `slot`, which is laid out as `form`."""

    def __init__(self, slot: int, form: Array) -> None:
        self.slot, self.kernels = slot, list[list[int]]()
        self._members, self._stored, self._cost = list[list[int]](), set["Value"](), 0
        *inner, (self._pitch, self._length) = sorted(
            [(step, length) for step, length in zip(form._strides, form.shape, strict=True) if length > 1]
        ) or [(0, 0)]
        span = sum(step * (length - 1) for step, length in inner) + form.dtype.itemsize
        is_nested = span <= self._pitch and all(step > 0 for step, _ in inner)
        self._band = max(1, _BAND_BYTES // self._pitch) if is_nested else 0
        self._is_open = is_nested and self._length >= _LEAST_BANDS * self._band

    def _place(self, kernel: Kernel, view: Ref) -> list[int] | None:
        """Return where the kernel lies along the array's outermost axis, if it can be cut there."""
        if not self._is_open or (cut := kernel.cut()) is None:
            return None
        lengths, steps = [n for n in view.shape if n != 1], view.steps_over(view.shape)
        reaches = [step * (n - 1) for i, (step, n) in enumerate(zip(steps, lengths, strict=True)) if i != cut.axis]
        start = (view.offset + sum(reach for reach in reaches if reach < 0)) // self._pitch
        end = view.offset + sum(reach for reach in reaches if reach > 0) + view.dtype.itemsize
        if steps[cut.axis] != self._pitch or end > (start + 1) * self._pitch or cut.block > self._band * cut.scale:
            return None
        return [start, lengths[cut.axis], cut.dimension, cut.scale]

    def take(self, fused: Fused, kernel: Kernel, view: Ref, words: list[int]) -> bool:
        """Add a kernel that writes `view`, and reads no other elements of the array. The first is always taken."""
        place = None if fused.read & self._stored else self._place(kernel, view)
        if place is None and self.kernels:
            return False
        self._is_open = place is not None
        self.kernels.append(words)
        self._members.append([*(place or ()), len(words), *words])
        self._stored |= {value for value in fused.stored if value.slot != self.slot}
        self._cost += kernel.cost
        return True

    def words(self) -> list[int]:
        header = [len(self._members), self._length, self._band, self._cost * self._band // self._length]
        return header + [word for member in self._members for word in member]
