"""The steps of a program, and the memory that they read and write."""

from __future__ import annotations

import math
import struct
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._loops.nest import strides_over
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._loops.nest import Shape
    from arrayx._loops.rows import Loop
    from arrayx.devices import Device


class Value:
    """Some memory, with the layout of `form`."""

    __slots__ = ("device", "form", "is_kept", "number", "same", "slot", "step", "uniform", "uses", "whole")

    def __init__(self, form: Array, device: Device, step: Step | None = None) -> None:
        self.form, self.device, self.step = form, device, step
        self.uses: list[tuple[Step, Ref]] = []
        self.is_kept, self.slot = False, -1  # whether it is a result
        self.number: tuple[complex, DType] | None = None  # a Python number that was an operand, and how it is rounded
        self.uniform: Any = None  # in machine code, the one element of a constant
        self.same: Ref | None = None  # a broadcast of less memory that it equals
        self.whole = Ref(self, 0, form.shape, form._strides, form.dtype)


class Ref(NamedTuple):
    value: Value
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType

    def steps_over(self, domain: Shape) -> Shape:
        """Return the stride along each axis of a broadcast shape whose length is not 1."""
        return _steps_over(self.shape, self.strides, domain)

    @property
    def is_small_part(self) -> bool:
        return 4 * math.prod(self.shape) < self.value.form.size

    def is_like(self, other: Ref) -> bool:
        """Return whether it has the same elements as a view of the same memory, where that is iterated over."""
        alike = (self.offset, self.dtype, lengths(self.shape)) == (other.offset, other.dtype, lengths(other.shape))
        return alike and self.steps_over(other.shape) == other.steps_over(other.shape)


@lru_cache(256)
def _steps_over(shape: Shape, strides: Shape, domain: Shape) -> Shape:
    steps = strides_over(shape, strides, len(domain))
    return tuple([step for step, length in zip(steps, domain, strict=True) if length != 1])


@lru_cache(256)
def lengths(shape: Shape) -> Shape:
    return tuple([length for length in shape if length != 1])


def bits_of(number: complex) -> Any:
    """Return a key that tells apart the zeros and the NaNs, whatever a subclass prints or compares."""
    if isinstance(number, int):
        return int.__index__(number)
    return struct.pack("d", number) if isinstance(number, float) else struct.pack("dd", number.real, number.imag)


class Step:
    """One op. Its `kind` is one of these, of which the first four can fuse:

    - "map": elementwise, by `loop`, or without one a cast of its argument. A "gather" instead has the `detail`
      of each indexed axis, a length and a stride, and a "concat" that of its axis and where each argument starts on it;
    - "fold": the `fold` of the last axis; "total": that of any `axes`, which ends its kernel;
    - "assign": its result is `base` with its argument stored in `view`; "commit": the same, into an input;
    - "mutate": the same, by another writing row; "call": any other row; "guard": a check of its argument.
    """

    __slots__ = (
        "args",
        "axes",
        "base",
        "by_row",
        "detail",
        "domain",
        "fold",
        "group",
        "kind",
        "loop",
        "name",
        "results",
        "row_args",
        "view",
    )

    def __init__(self, kind: str, name: str, args: Sequence[Any], domain: Shape = ()) -> None:
        self.kind, self.name, self.args, self.domain = kind, name, args, domain
        self.row_args = args  # for calling the row when it fuses with nothing
        self.results: list[Value] = []
        self.loop: Loop | None = None
        self.base: Value | None = None
        self.view: Ref | None = None
        self.group: Any = None
        self.by_row = False
        self.detail: Any = None
        self.fold = ""
        self.axes: Shape = ()  # among the `lengths` of its domain

    @property
    def can_fail(self) -> bool:
        """Whether the values can stop a program here. Until the last such step, no input is written."""
        return self.kind in ("guard", "mutate") or (self.kind == "call" and bool(ROWS[self.name].fails_by))

    def refs(self) -> Sequence[Ref]:
        if self.kind == "map":
            return self.args
        return [ref for arg in self.args for ref in (arg if type(arg) is list else [arg]) if type(ref) is Ref]


class Number(NamedTuple):
    """An integer that is known only when the program runs."""

    place: int
    added: int
