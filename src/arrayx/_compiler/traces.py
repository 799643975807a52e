"""One run of a function under the tracer: the stand-ins for its arguments, and how its results follow from buffers."""

from __future__ import annotations

from enum import Enum
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._compiler import nodes
from arrayx._compiler.signatures import as_array_if_numpys
from arrayx._conversion import is_array, is_numpy
from arrayx._dtypes import DType
from arrayx._ffi import hollow, set_scalar, twin
from arrayx._levels import concrete, differentiably, is_batched
from arrayx._rules import RULES
from arrayx._transforms.reverse import Reverse, op_node
from arrayx._transforms.tape import leaf_of
from arrayx._transforms.trees import child_of, flatten, keys_of, tree_map
from arrayx.devices import Device

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._array import Array
    from arrayx._compiler.nodes import Node, Views
    from arrayx._compiler.tracing import Buffer, Tracer
    from arrayx._transforms.graph import Node as Record

_IMMUTABLE = (Number, str, bytes, range, Enum, DType, Device, type)


class Result(NamedTuple):
    """An array that the function returned: some views of a buffer."""

    buffer: Buffer
    views: Views
    is_tracked: bool
    is_apart: bool  # from the buffer's first array, as a `detach()` of that is
    is_scalar: bool | None  # None if it has axes


def _contents(container: Any) -> dict[Any, Any]:
    return (
        dict(enumerate(container))
        if isinstance(container, list)
        else dict(container if isinstance(container, dict) else vars(container))
    )


def _mutable_pairs(original: Any, copy: Any) -> Iterator[tuple[Any, Any]]:
    keys = keys_of(original)
    if (
        keys is not None
        and not isinstance(original, tuple)
        and (isinstance(copy, list | dict) or hasattr(copy, "__dict__"))
    ):
        yield original, copy
    for key in keys or ():
        yield from _mutable_pairs(child_of(original, key), child_of(copy, key))


class Run:
    """Calls a function on stand-ins for its arrays, each untracked or tracked by one level: reverse mode, or `vmap`."""

    def __init__(self, tracer: Tracer, arrays: list[Array]) -> None:
        self.tracer, self.arrays = tracer, arrays
        self.arguments: list[Node] = []
        self.entries: dict[Record, int] = {}  # where the level's graph passes to each tracked argument
        self._stand_ins = [self._stand_in(place, x) for place, x in enumerate(arrays)]
        self._states = [self._state_of(x) for x in self._stand_ins]
        self._containers: list[tuple[Any, Any, dict[Any, Any]]] = []  # each original, its copy, and what that held
        self._given: list[Any] = []
        self.result: Any = None

    def _stand_in(self, place: int, x: Array) -> Array:
        inner = twin(concrete(x))
        self.arguments.append(node := self.tracer.add(nodes.argument, (place,), {}, hollow(inner), x.device))
        self.tracer.adopt(inner, node, is_outside=True)
        if is_batched(x):
            inner = x._tracker.level.track_argument(inner, x)
        elif x._tracker is not None:
            level: Reverse = x._tracker.level
            entry = op_node(RULES["cast"], inner, [level.node_of(x)], [None] * 4, [])
            self.entries[entry], inner = place, level.track(inner, entry)
        self.tracer.originals[id(inner)] = x
        return set_scalar(inner, x)

    @staticmethod
    def _state_of(x: Array) -> object:
        """Return something that changes if a level records a write to `x`, or starts to track it."""
        if (tracker := x._tracker) is None:
            return None
        return (tracker.members.owned or tracker) if tracker.level.batches else getattr(tracker, "node", tracker)

    def call(self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        remaining = iter(self._stand_ins)
        copy = tree_map(lambda x: next(remaining) if is_array(as_array_if_numpys(x)) else x, (args, kwargs))
        self._containers = [(a, b, _contents(b)) for a, b in _mutable_pairs((args, kwargs), copy)]
        self._given = flatten(copy)[0]
        with self.tracer:
            self.result = fun(*copy[0], **copy[1])

    def changed_containers(self) -> list[tuple[Any, Any]]:
        def differs(now: dict[Any, Any], before: dict[Any, Any]) -> bool:
            return now.keys() != before.keys() or any(value is not before[key] for key, value in now.items())

        return [(original, copy) for original, copy, before in self._containers if differs(_contents(copy), before)]

    def has_changed_tracking(self) -> bool:
        is_changed = any(self._state_of(x) is not state for x, state in zip(self._stand_ins, self._states, strict=True))
        return is_changed or any(entry.hooks for entry in self.entries)

    def has_plain_batches(self, outputs: list[Array]) -> bool:
        """Return whether each output that is tracked is a batch of the arguments' level, and shares it with nothing."""
        levels = {x._tracker.level for x in self.arrays if is_batched(x)}
        trackers = [x._tracker for x in (*outputs, *self._stand_ins) if x._tracker is not None]
        is_plain = all(t.level in levels and t.members.value._tracker is None for t in trackers)
        return is_plain and len(set(map(id, trackers))) == len(trackers)

    def opaque_part(self, tree: Any) -> Any:
        """Return a part of a result that could not be made again from its arrays, or None."""
        keys = keys_of(tree)
        if keys is None:
            is_value = tree is None or is_array(tree) or isinstance(tree, _IMMUTABLE) or is_numpy(tree, "generic")
            return None if is_value or any(tree is given for given in self._given) else tree
        fields = getattr(tree, "__dataclass_fields__", ())
        if any(
            name not in fields or (name not in keys and is_array(x))
            for name, x in getattr(tree, "__dict__", {}).items()
        ):
            return tree
        return next((part for key in keys if (part := self.opaque_part(child_of(tree, key))) is not None), None)

    def finish_eagerly(self) -> Any:
        """Return the result of a run that the tracer gave up on, and pass on what it did to the stand-ins."""
        for x, stand_in, state in zip(self.arrays, self._stand_ins, self._states, strict=True):
            if self._state_of(stand_in) is not state:
                x.requires_grad_() if leaf_of(stand_in) else differentiably(ops.assign, x, stand_in)
        originals = self.tracer.originals | {id(copy): original for original, copy, _ in self._containers}
        for original, copy in self.changed_containers():
            contents = {key: originals.get(id(value), value) for key, value in _contents(copy).items()}
            target = original if isinstance(original, list | dict) else vars(original)
            target.clear()
            target.extend(contents.values()) if isinstance(target, list) else target.update(contents)
        if id(self.result) in originals or not any(id(leaf) in originals for leaf in flatten(self.result)[0]):
            return originals.get(id(self.result), self.result)
        return tree_map(lambda leaf: originals.get(id(leaf), leaf), self.result)

    def results(self) -> tuple[list[Any], Any]:
        """Return the leaves of the result, with a `Result` for each array, and its skeleton."""
        leaves, skeleton = flatten(self.result)
        bases = {buffer: x._base for buffer, x in zip(self.tracer.outside, self._stand_ins, strict=False)}
        for i, y in enumerate(leaves):
            if is_array(y):
                with self.tracer:  # the members of a view are found by ops
                    values = concrete(y)
                place = self.tracer.place_of(values)
                self.tracer.node_at(self.tracer.root_of(place.buffer))
                is_apart = bases.setdefault(place.buffer, y._base) is not y._base
                leaves[i] = Result(
                    place.buffer, place.views, y._tracker is not None, is_apart, None if y.ndim else y._is_scalar
                )
        return leaves, skeleton

    def close(self) -> None:
        """Drop the result, and give their values to whichever of the trace's arrays are still held."""
        self.result = None
        if self.tracer.gave_up is None:
            self.tracer.fill_escaped()

    def abandon(self) -> None:
        """Undo a run that will be repeated eagerly. Its writes to arrays from outside were never made."""
        self.close()
        self.tracer.give_back_draws()
