"""The call that `make_graph` records: on stand-ins for its arrays, in copies of their containers."""

from __future__ import annotations

from enum import Enum
from itertools import zip_longest
from numbers import Number
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import concrete
from arrayx._dtypes import DType
from arrayx._ffi import hollow, set_scalar, twin
from arrayx._graph import nodes
from arrayx._graph.hosts import PLENTY, Host
from arrayx._graph.signatures import as_array_if_numpys
from arrayx._operands.conversion import is_array, is_numpy
from arrayx._transforms.tape import no_grad
from arrayx._transforms.trees import flatten, parts_of, tree_map
from arrayx.devices import Device

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._base.typing import Array
    from arrayx._graph.nodes import Node

_IMMUTABLE = (Number, str, bytes, range, Enum, DType, Device, type)


def _contents(tree: Any) -> Iterator[Any]:
    """Yield the leaves of a tree, and as text, the classes and keys of its containers."""
    yield type(tree).__name__ if parts_of(tree) is not None else tree
    for key, child in (parts_of(tree) or {}).items():
        yield from (str(key), *_contents(child))


def _opaque_part(tree: Any, given: list[Any]) -> Any:
    """Return a part of a result that could not be made again from its arrays, or None."""
    children = parts_of(tree)
    if children is None:
        is_value = tree is None or is_array(tree) or isinstance(tree, _IMMUTABLE) or is_numpy(tree, "generic")
        return None if is_value or any(tree is leaf for leaf in given) else tree
    fields = getattr(tree, "__dataclass_fields__", None)
    attributes = getattr(tree, "__dict__", {}) if fields or isinstance(tree, tuple | list | dict) else {}
    if any(name not in (fields or ()) or (name not in children and is_array(x)) for name, x in attributes.items()):
        return tree
    return next((part for child in children.values() if (part := _opaque_part(child, given)) is not None), None)


class GraphTracer(Host):
    def __init__(self, arrays: list[Array]) -> None:
        super().__init__()
        self.arguments = [self.add(nodes.argument, (i,), {}, hollow(x), x.device) for i, x in enumerate(arrays)]
        self._stand_ins = [set_scalar(twin(x), x) for x in arrays]
        for x, node in zip(self._stand_ins, self.arguments, strict=True):
            self.adopt(x, node, is_outside=True)

    def record(self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return the leaves of the function's result, with a node for each array, and its skeleton."""
        try:
            return self._result_of(fun, args, kwargs)
        finally:
            self.fill_left_behind()
            self.pending.give_back_draws()
            self.pending.close()

    def fill_left_behind(self) -> None:
        self.pending.fill_awaited()

    def _result_of(self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        remaining = iter(self._stand_ins)
        copy = tree_map(lambda x: next(remaining) if is_array(as_array_if_numpys(x)) else x, (args, kwargs))
        before = list(_contents(copy))
        with no_grad(), self:
            result = fun(*copy[0], **copy[1])
            for stream, clock in self.clocks.items():
                if id(stream) not in self._seeded:
                    self.add(nodes.release, self._as_nodes((stream, clock.start, PLENTY, clock.now())), {}, None, None)
        pairs = zip_longest(before, _contents(copy))
        is_same = all(a is b or (type(a) is str is type(b) and a == b) for a, b in pairs)
        if (part := _opaque_part(result, flatten(copy)[0])) is not None or not is_same:
            what = "changes a container that it was given" if part is None else f"returns a {type(part).__name__}"
            raise error(
                TypeError,
                f"the function {what}; return arrays and plain values, in tuples, lists, dicts or dataclasses",
            )
        leaves, skeleton = flatten(result)
        return [self._output(leaf) if is_array(leaf) else leaf for leaf in leaves], skeleton

    def _output(self, y: Array) -> Node:
        with self:  # the members of a view are found by ops
            place = self.place_of(concrete(y))
        node = self.node_at(self.root_of(place.buffer))
        if node.op is nodes.constant:  # which a caller must not be able to change
            node = self.add(ops.cast, (node, node.dtype), {"row_major": False}, node._form, node.device)
        for op, args, kwargs in place.views:
            node = self.add(op, (node, *args), kwargs, op(node._form, *args, **kwargs), node.device)
        return node
