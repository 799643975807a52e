"""The stretches of a program on an accelerator that always make the same launches, and so can be replayed whole."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakSet

from arrayx._accelerator.recordings import Recording, Replayed, noting
from arrayx.backend import kind_named

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from arrayx._accelerator.memory import Block

Slots = Any  # a list of arrays, or what stands for one
Action = Callable[[Slots], Any]  # only a guard that fails returns anything but None
DRAWS = -1  # the slot that has the words of the reserved draws


class Controlling(partial[Any]):
    """An action in which the host decides what runs."""


class _Watched:
    """Slots that note which of them an action reads, before it writes them, and which it writes."""

    def __init__(self, slots: Slots) -> None:
        self._slots, self.read, self.written = slots, dict[int, Any](), dict[int, Any]()

    def __getitem__(self, slot: int) -> Any:
        if slot not in self.written:
            self.read[slot] = self._slots[slot]
        return self._slots[slot]

    def __setitem__(self, slot: int, x: Any) -> None:
        self._slots[slot] = self.written[slot] = x


class _Seen(NamedTuple):
    action: Action
    is_steady: bool
    launches: int = 0
    read: tuple[int, ...] = ()
    written: tuple[int, ...] = ()
    kind: str = ""  # of its device


def _blocks(values: Iterable[Any]) -> Iterator[Block]:
    return filter(None, (getattr(x, "_block", None) for x in values))


def _replayed(stretch: Sequence[_Seen]) -> Action:
    read, written = dict[int, None](), dict[int, None]()
    for seen in stretch:
        read |= dict.fromkeys(slot for slot in seen.read if slot not in written)
        written |= dict.fromkeys(seen.written)

    def whole(*arrays: Any) -> tuple[Any, ...]:
        slots = dict(zip(read, arrays, strict=True))
        for seen in stretch:
            seen.action(slots)
        return tuple([slots[slot] for slot in written])

    has_addresses = kind_named(max(seen.kind for seen in stretch)).HAS_ADDRESSES
    call = Replayed("a compiled function", whole, has_addresses, is_compiled=True).call

    def action(slots: Slots) -> None:
        for slot, x in zip(written, call(*[slots[slot] for slot in read]), strict=True):
            slots[slot] = x

    return action


class Stretches:
    """Runs actions in turn. Their first whole run shows which are steady.

    One is not if it reads values or draws, or integers whose bounds come from outside, as those change between calls.
    """

    def __init__(self, actions: Sequence[Action]) -> None:
        self._given, self._actions = actions, list[Action]()

    def __call__(self, slots: Slots) -> Any:
        if not self._actions:
            return self._watch(slots)
        for action in self._actions:
            if (failed := action(slots)) is not None:
                return failed
        return None

    def _watch(self, slots: Slots) -> Any:
        all_seen, steady_blocks = list[_Seen](), WeakSet["Block"]()
        for action in self._given:
            if type(action) is Controlling:
                action(slots)
                all_seen.append(_Seen(action, False))
                continue
            with noting(Recording()) as recording:
                if (failed := action(watched := _Watched(slots))) is not None:
                    return failed
            read, written = list(_blocks(watched.read.values())), list(_blocks(watched.written.values()))
            has_bounds = any(block.bounds and block not in steady_blocks for block in read)
            is_steady = not (recording.is_spoiled or has_bounds or DRAWS in watched.read)
            steady_blocks.update(block for block in written if is_steady and block not in read)
            kind = next((block.driver.device.type for block in (*read, *written)), "")
            all_seen.append(_Seen(action, is_steady, len(recording.steps), (*watched.read,), (*watched.written,), kind))
            del watched, read, written
        actions = list[Action]()
        for is_steady, each in groupby(all_seen, lambda seen: seen.is_steady):
            stretch = list(each)
            is_worthy = is_steady and any(seen.launches for seen in stretch)
            actions += [_replayed(stretch)] if is_worthy else [seen.action for seen in stretch]
        self._actions = actions
        return None
