"""The order in which a trace whose lengths vary runs, and which of its nodes share a fused program."""

from __future__ import annotations

import operator
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._compiler.control_lowering import checks_in
from arrayx._graph import nodes
from arrayx._graph.nodes import Node, ancestors
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence


class Varied(NamedTuple):
    """A graph, with what `lengths.py` and `Symbols` know of it."""

    graph: Sequence[Node]
    inputs: Sequence[Node]
    numbers: Sequence[Node]  # the inputs that are not arrays
    results: Sequence[Node]
    writes: Sequence[tuple[Node, Node]]
    moving: Collection[Node]
    varying: Mapping[Node, Any]  # each with its lengths
    values: Mapping[Node, Any]  # of the nodes that are not arrays
    checks: Mapping[Node, Any]


def is_row(op: Any) -> bool:
    name = getattr(op, "__name__", "")
    return name in ROWS and getattr(ops, name) is op


def in_order(varied: Varied) -> list[Node]:
    """Return the nodes that must run. A number comes as soon as it can, and so does its check."""
    risky = [node for node in varied.graph if node in varied.moving or nodes.can_fail(node)]
    wanted = [*varied.results, *[last for _, last in varied.writes], *varied.checks, *risky]
    wanted += checks_in(varied.graph)
    needed = set(ancestors(wanted, (dict.fromkeys((*varied.inputs, *varied.numbers)),))[0])
    arrays = [node for node in varied.graph if node in needed]
    positions, following = {node: i for i, node in enumerate(arrays)}, defaultdict[int, list[Node]](list)
    items = [node for node in arrays if node.op is operator.getitem and node not in varied.moving]
    ends = {node.args[0]: positions[node] for node in items}  # a program gives all the results of an op at once
    positions |= {node: ends[node.args[0]] for node in items}
    for node in filter(needed.__contains__, varied.values):
        positions[node] = max([positions.get(operand, -1) for operand in node.operands], default=-1)
        following[positions[node]].append(node)
    return [*following[-1], *[each for i, node in enumerate(arrays) for each in (node, *following.get(i, ()))]]


class Schedule:
    """`items` are the nodes that are plain calls, and lists of those that make a program."""

    def __init__(self, varied: Varied) -> None:
        self._varied, self.order = varied, in_order(varied)
        self.reservations = [node for node in varied.graph if node.op is nodes.reserve]
        self.items: list[Node | list[Node]] = []
        self._positions = {node: i for i, node in enumerate(self.order)}
        self._last_reads = dict.fromkeys(map(self._whole, varied.results), len(self.order))
        self._readers = defaultdict[Node, list[Node]](list)
        for node in reversed(self.order):
            for operand in node.operands:
                if not self._is_loose(node):
                    self._readers[self._source(operand)].append(node)
                if node not in varied.values and not nodes.is_view(node):
                    self._last_reads.setdefault(self._whole(operand), self._positions[node])
        self._homes = {first: first for first, _ in varied.writes}  # the input whose memory each value is in
        self._viewed = {self._first(node) for node in varied.moving if nodes.is_view(node)}
        self._waiting: dict[Node, None] = {}
        self._partition()

    def _is_plain(self, node: Node) -> bool:
        return node in self._varied.values or node in self._varied.moving

    def _is_loose(self, node: Node) -> bool:
        """Return whether it costs nothing, and so is repeated wherever it is needed."""
        if node not in self._positions or self._is_plain(node):
            return False
        return node.op is nodes.constant or node.op is nodes.reserve or nodes.is_view(node)

    def _source(self, node: Node) -> Node:
        while self._is_loose(node) and nodes.is_view(node):
            node = node.args[0]
        return node

    def _whole(self, node: Node) -> Node:
        while node not in self._varied.values and nodes.is_view(node):
            node = node.args[0]
        return node

    def _first(self, node: Node) -> Node:
        while (node := self._whole(node)).op is nodes.written:
            node = node.args[0]
        return node

    def can_overwrite(self, write: Node) -> bool:
        before = write.args[0]
        return before.op is not nodes.constant and self._last_reads[before] == self._positions[write]

    def _would_copy(self, write: Node, is_in_tail: bool) -> bool:
        """Return whether a program would copy an array from before it, only to change a part."""
        before, is_part = write.args[0], write.args[2] or write.args[3] is not ops.assign
        if not is_part or before in self._waiting or before.op is nodes.constant:
            return False
        return not (is_in_tail and before in self._homes and self._homes[before] not in self._viewed)

    def _partition(self) -> None:
        tail = max([i for i, node in enumerate(self.order) if self._is_plain(node)], default=-1)
        read, has_branch = set[Node](), False  # by the waiting nodes
        for i, node in enumerate(self.order):
            if self._is_loose(node):
                continue
            is_write = node.op is nodes.written
            if not (self._is_plain(node) or (is_write and self._would_copy(node, i > tail))):
                self._waiting[node] = None
                read.update(map(self._whole, node.operands))
                has_branch |= node.op is nodes.assume
                continue
            is_awaited = any(self._source(operand) in self._waiting for operand in node.operands)
            if is_awaited or has_branch or (is_write and node.args[0] in read):
                self._flush()
                read, has_branch = set(), False
            self.items.append(node)
            if is_write and node.args[0] in self._homes and self.can_overwrite(node):
                self._homes[node] = self._homes[node.args[0]]
        self._flush()

    def _flush(self) -> None:
        part, self._waiting = list(self._waiting), {}
        work = [node for node in part if node.op is not operator.getitem]
        if len(work) == 1 and is_row(work[0].op):
            self.items += part
        elif part:
            self.items.append(part)

    def writes_of(self, part: list[Node]) -> list[tuple[Node, Node]]:
        """Return the writes to inputs that the last program can make itself. No other of its inputs is such memory."""
        members, writes = set(part), []
        for first, last in self._varied.writes:
            if last in members and first not in self._viewed:
                home = last
                while home not in self._homes:
                    home = home.args[0]
                writes.append((home, last))
        return writes

    def copy_of(
        self, part: list[Node], writes: list[tuple[Node, Node]]
    ) -> tuple[list[Node], dict[Node, Node], list[Node], list[Node]]:
        """Return a program's graph, which assembling may change; the copy of each node; its inputs and its results."""
        members, copies = set(part), {node: node for node in self.reservations}
        graph, inputs = self.reservations.copy(), list[Node]()

        def add(node: Node) -> None:
            if node in copies:
                return
            if node in members or self._is_loose(node):
                for operand in node.operands:
                    add(operand)
                args = nodes.with_values(node.args, copies)
                graph.append(copy := Node(node.op, args, node.kwargs, node._form, node.device))
            else:
                inputs.append(node)
                copy = Node(nodes.argument, (0,), {}, node._form, node.device)
            copies[node] = copy

        for node in (*part, *[home for home, _ in writes]):
            add(node)
        own = {last for _, last in writes}
        kept = {*self._varied.results, *[last for _, last in self._varied.writes if last not in own]}
        results = [node for node in part if node in kept or not members.issuperset(self._readers[node])]
        return graph, copies, inputs, results
