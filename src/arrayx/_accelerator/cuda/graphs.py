"""The launches of a compiled function as CUDA graphs. A graph holds addresses, so there is one for each set of them."""

from __future__ import annotations

import struct
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver as cu

from arrayx._accelerator.cuda.context import LEGACY, target
from arrayx._accelerator.driver import start_steps

if TYPE_CHECKING:
    from arrayx._accelerator.cuda.context import Context
    from arrayx._accelerator.cuda.pool import Pool
    from arrayx._accelerator.driver import Step

_Start = Callable[[Sequence[Any]], None]
_FEWEST_STEPS = 3
_MOST_SETS = 8
_MOST_LITTER = 64


class Recorder:
    """The legacy stream cannot be captured, so graphs are made on another."""

    def __init__(self, context: Context, pool: Pool) -> None:
        self.context, self.pool = context, pool
        self._stream = context.call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING.value)

    def sequence(self, steps: Sequence[Step]) -> _Start:
        return _Graphs(self, steps) if len(steps) >= _FEWEST_STEPS else partial(start_steps, steps)

    def capture(self, steps: Sequence[Step], buffers: Sequence[Any]) -> _Start:
        """Another thread can spoil a capture by waiting for the device. The steps are then started one by one."""
        context = self.context
        with context.lock:
            if len(context.litter) > _MOST_LITTER:
                context.wait_for_all()
            try:
                instance = self._instance(steps, buffers)
            except (RuntimeError, MemoryError):
                return partial(start_steps, steps)

        def start(buffers: Sequence[Any]) -> None:
            context.call(cu.cuGraphLaunch, instance, LEGACY)

        weakref.finalize(start, context.litter.append, (cu.cuGraphExecDestroy, instance))
        return start

    def _instance(self, steps: Sequence[Step], buffers: Sequence[Any]) -> Any:
        call = self.context.call
        call(cu.cuStreamBeginCapture, self._stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            target.stream = self._stream
            start_steps(steps, buffers)
        finally:
            target.stream = LEGACY
            graph = call(cu.cuStreamEndCapture, self._stream)
        try:
            return call(cu.cuGraphInstantiate, graph, 0)
        finally:
            call(cu.cuGraphDestroy, graph)


class _Graphs:
    """A set of addresses gets its graph when it comes a second time. If new sets keep coming, the steps whose addresses
    change most are started by themselves, and those between them become shorter graphs."""

    def __init__(self, recorder: Recorder, steps: Sequence[Step]) -> None:
        self._recorder, self._steps, self._generation = recorder, steps, recorder.pool.generation
        self._places = sorted({place for step in steps for place in step.places})
        self._addresses = struct.Struct(f"{len(self._places)}Q")
        self._known: dict[bytes, _Start | None] = {}
        self._parts: list[_Start] = []

    def __call__(self, buffers: Sequence[Any]) -> None:
        if self._parts:
            for part in self._parts:
                part(buffers)
            return
        if self._generation != self._recorder.pool.generation:  # a library's nodes may know the old allocations
            self._generation, self._known = self._recorder.pool.generation, {}
        key, known = self._addresses.pack(*[buffers[place] for place in self._places]), self._known
        if key in known:
            start = known[key] = known[key] or self._recorder.capture(self._steps, buffers)
            start(buffers)
            return
        start_steps(self._steps, buffers)
        known[key] = None
        if len(known) > _MOST_SETS:
            self._parts, self._known = self._split(list(known)), {}

    def _split(self, keys: Sequence[bytes]) -> list[_Start]:
        counts = [len(set(each)) for each in zip(*map(self._addresses.unpack, keys), strict=True)]
        least = min(max(counts), _MOST_SETS // 2)
        restless = {place for place, count in zip(self._places, counts, strict=True) if count >= least}
        return [
            self._recorder.sequence(list(steps)) if is_settled else partial(start_steps, list(steps))
            for is_settled, steps in groupby(self._steps, lambda step: restless.isdisjoint(step.places))
        ]
