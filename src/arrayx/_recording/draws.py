"""Recording random draws. An array holds each stream's position, and each draw moves it on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._control.recorder import Recorder
from arrayx._dispatch.levels import local
from arrayx._dtypes import int64
from arrayx._graph.hosts import position_form
from arrayx._operands.conversion import asarray
from arrayx._procedures.statements import Value
from arrayx._recording.rows import Rows
from arrayx.random._stream import signed

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._graph.hosts import Host
    from arrayx._procedures.writer import Writer
    from arrayx._recording.outside import Inputs
    from arrayx.devices import Device
    from arrayx.random._stream import Stream


def _of_members(position: Array) -> Array:
    """Give each member of the `vmap`s that run within the body a position of its own."""
    for level in local.state.batches:
        last = asarray([0, 0, 1], device=position.device)
        places = level.track(ops.arange(level.size, device=position.device)[:, None] * last, owned=True)
        position = position * (last * (level.size - 1) + 1) + places
    return position


class Draws(Rows):
    inputs: Inputs
    is_batched: bool  # a `vmap` whose members draw apart runs around it
    parent: Host | None

    def __init__(self, writer: Writer | None, device: Device, rank: int) -> None:
        super().__init__(writer, device, rank)
        self._clocks: dict[Stream | None, Value] = {}
        self._draws: list[tuple[range, Value]] = []  # the numbers that stand for some draws, and the first one's own

    def _clock(self, stream: Stream | None) -> Value:
        if stream not in self._clocks:
            self._clocks[stream] = self.inputs.add(stream, Value(int64, (3,)))
        return self._clocks[stream]

    def on_seed(self, stream: Stream) -> None:
        clock = self._clocks[stream] = self.writer.new("zeros", (3,), int64, self.device)
        for place, number in enumerate((stream.key, stream.reserve(0))):
            self.writer.store(clock, (place,), self.writer.number(signed(number), int64))

    def on_take(self, stream: Stream, count: int) -> int:
        if type(count) is not int:
            raise self.refuse("reserves a number of draws that differs between turns")
        writer, clock = self.writer, self._clock(stream)
        writer.store(clock, (1,), writer.compute("add", first := writer.load(clock, (1,)), count))
        start = self._draws[-1][0].stop if self._draws else 0
        self._draws.append((range(start, start + count), first))
        return start

    def on_position(self, stream: Stream, number: int, device: Device) -> Array:
        found = next((each for each in reversed(self._draws) if number in each[0]), None)
        if found is None or device is not self.device:
            raise self.refuse("makes a draw that it did not reserve")
        writer, clock = self.writer, self._clock(stream)
        member = writer.load(clock, (2,))
        if self.is_batched or isinstance(self.parent, Recorder):
            member = writer.compute("add", member, writer.load(self._clock(None), (2,)))
        own = writer.compute("add", found[1], number - found[0].start) if number > found[0].start else found[1]
        position = writer.new("empty", (3,), int64, device)
        for place, word in enumerate((writer.load(clock, (0,)), own, member)):
            writer.store(position, (place,), word)
        return self._as_body(_of_members, self.stand_in(position, position_form(), (3,)))  # type: ignore[no-any-return]

    def on_generator_state(self, stream: Stream) -> None:
        raise self.refuse("uses the state of a random generator")
