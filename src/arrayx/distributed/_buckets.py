"""Gradients that are averaged together, in one flat array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import detach
from arrayx._dtypes import computed_as
from arrayx._operands.conversion import adapt
from arrayx.devices import CPU
from arrayx.distributed._joining import WORLD
from arrayx.distributed._messages import message

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType


class Bucket:
    """After the gradients comes a flag for each, whose sum says whether any rank has that gradient."""

    def __init__(self, dtype: DType, most_bytes: int) -> None:
        self.dtype, self.capacity = dtype, max(1, most_bytes // dtype.itemsize)
        self.parameters: list[Array] = []
        self.awaited = 0  # gradients that the backward pass has still to give
        self._starts: dict[int, int] = {}  # by the identity of a parameter
        self._length = 0
        self._filled: set[int] = set()
        self._flat: Array | None = None

    def has_room_for(self, parameter: Array) -> bool:
        return self._length + parameter.size + len(self.parameters) + 1 <= self.capacity

    def include(self, parameter: Array) -> None:
        self.parameters.append(parameter)
        self._starts[id(parameter)] = self._length
        self._length += parameter.size

    @property
    def flat(self) -> Array:
        if self._flat is None:
            self._flat = ops.empty(self._length + len(self.parameters), dtype=self.dtype, device=CPU)
        return self._flat

    def _slot(self, parameter: Array) -> Array:
        start = self._starts[id(parameter)]
        return ops.reshape(self.flat[start : start + parameter.size], parameter.shape)

    def add(self, parameter: Array, gradient: Array) -> None:
        slot, values = self._slot(parameter), detach(gradient).to_device(CPU)
        if id(parameter) in self._filled:
            ops.update(slot, "add", values)
        else:
            slot[...] = values
        self._filled.add(id(parameter))

    def send(self) -> list[Any]:
        """Start to sum the gradients, with those that the parameters hold already. A large one goes in parts."""
        for parameter in self.parameters:
            if parameter.grad is not None:
                self.add(parameter, parameter.grad)
            elif id(parameter) not in self._filled:
                ops.assign(self._slot(parameter), 0)
        self.flat[self._length :] = [id(parameter) in self._filled for parameter in self.parameters]
        parts = (self.flat[start : start + self.capacity] for start in range(0, self.flat.size, self.capacity))
        return [WORLD.gradients.Iallreduce(WORLD.mpi.IN_PLACE, message(part)) for part in parts]

    def deliver(self) -> None:
        """Each parameter's gradient is a view of the bucket, where their dtypes and devices allow."""
        flat, flags = self.flat, self.flat[self._length :].tolist()
        flat /= WORLD.size
        for parameter, is_used in zip(self.parameters, flags, strict=True):
            if is_used:
                narrowed = adapt(detach(self._slot(parameter)), parameter.dtype, None, None)
                parameter.grad = narrowed.to_device(parameter.device)


def in_buckets(parameters: Iterable[tuple[Array, int]]) -> list[Bucket]:
    """Pack parameters, each given with the most bytes for its bucket. The buckets come in the order that they fill."""
    buckets: dict[Bucket, None] = {}
    filling: dict[tuple[DType, int], Bucket] = {}
    for parameter, most_bytes in parameters:
        kind = computed_as(parameter.dtype), most_bytes
        if kind not in filling or not filling[kind].has_room_for(parameter):
            filling[kind] = Bucket(*kind)
        filling[kind].include(parameter)
        buckets[filling[kind]] = buckets.pop(filling[kind], None)
    return list(buckets)
