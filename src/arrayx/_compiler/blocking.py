"""Runs a large matrix product, and the ops that reduce its rows, a block of rows at a time.

The product is then never in memory as a whole, and is read while it is in the cache. Each of its elements keeps its
bits. The blocks have one height, so that a `scan` can take them, and overlap a little if that does not divide the rows.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._graph import control, nodes
from arrayx._graph.graph import Graph
from arrayx._graph.nodes import FILLS, Node
from arrayx._table import ROWS
from arrayx.devices import CPU, META

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Sequence

_Users = defaultdict[Node, list[Node]]
_LEAST_BYTES, _FACTOR_BYTES = 8 << 20, 2 << 20
_BLOCK_BYTES = 1 << 20  # under a huge page, whose first touch can take longer than the product
_LEAST_HEIGHT = 192
_LEAST_WIDTH = 257  # a loop on shorter rows would be put in registers, where products are slower
_FEW_TERMS = 64  # beyond which moving the product matters little beside the arithmetic
_HUGE_BYTES, _MOST_TERMS = 1 << 30, 256  # of a product whose memory is worth a tenth more time


def _least_height(product: Node) -> int:
    """The right factor is packed again for each block, which the cache repays less the more terms there are."""
    return max(_LEAST_HEIGHT, 2 * len(product.args[1]._form))


def _is_large_product(node: Node) -> bool:
    if node.op is not ops.matmul or node.device != CPU or node._form.nbytes < _LEAST_BYTES:
        return False
    a, b = (x._form for x in node.args)
    if a.ndim != 2 or b.ndim != 2:
        return False
    is_quicker = len(b) <= _FEW_TERMS and b.size * node._form.itemsize <= _FACTOR_BYTES  # to pack it is then cheap
    is_huge = len(b) <= _MOST_TERMS and node._form.nbytes >= _HUGE_BYTES
    has_blocks = len(b) > 0 and len(a) >= 2 * _least_height(node) and b.shape[1] >= _LEAST_WIDTH
    return bool(has_blocks and (is_quicker or is_huge))


def _repeated(graph: Sequence[Node], products: Sequence[Node]) -> set[Node]:
    """Return the products that may equal another. Lowering computes those once, if they stay whole."""
    formulas, numbers = dict[Any, int](), dict[Node, Any]()
    for node in graph if len(products) > 1 else ():
        key = (node.op, *[numbers.get(x, x) for x in node.operands]) if node.operands else node
        numbers[node] = formulas.setdefault(key, len(formulas))
    counts = Counter([numbers.get(node) for node in products])
    return {node for node in products if counts[numbers.get(node)] > 1}


def _is_elementwise(node: Node) -> bool:
    return node.op is ops.cast or (node.name in ROWS and bool(ROWS[node.name].formula) and not nodes.can_fail(node))


def _is_cut(node: Node, place: int) -> bool:
    """Return whether a block of a member takes a block of this argument, and not all of it."""
    if node.op is ops.matmul:
        return not place
    form = node.args[place]._form
    return not _is_elementwise(node) or (form.ndim == node._form.ndim and form.shape[0] > 1)


def _keeps_rows(node: Node) -> bool:
    """Return whether each row of its result comes from the same row of its first operand."""
    if not node.shape or not node.args or type(x := node.args[0]) is not Node or not x.shape:
        return False
    if nodes.is_view(node):  # between a vector and a column
        is_same = node.dtype is x.dtype and node._form._strides[0] == x._form._strides[0]
        return is_same and node.shape[0] == x.shape[0] == node._form.size == x._form.size and len(node.shape) <= 2
    is_fold = node.op in (ops.var, ops.std) or (node.name in ROWS and ROWS[node.name].reduction is not None)
    is_fold &= not nodes.can_fail(node)
    return is_fold and len(x.shape) == 2 and (*node.args, *node.kwargs.values())[1] in (1, -1, (1,), (-1,))


def _followers(product: Node, later: Sequence[Node]) -> set[Node]:
    """Return the product and what works on its rows, up to the first op that needs one of those as a whole."""
    members = {product}
    for node in later:
        if members.isdisjoint(node.operands):
            continue
        is_by_row = len(node._form.shape) <= 2 if _is_elementwise(node) else _keeps_rows(node)
        places = [i for i, x in enumerate(node.args) if type(x) is Node and x in members]
        if not (is_by_row and all(_is_cut(node, i) for i in places)):
            break
        members.add(node)
    return members


def _takes_rows(user: Node, x: Node, members: set[Node]) -> bool:
    return user in members and all(_is_cut(user, i) for i, arg in enumerate(user.args) if arg is x)


def _add_terms(members: set[Node], product: Node, users: _Users, kept: Collection[Node]) -> None:
    """Add the operands that are as large as the product, and would otherwise be stored whole."""
    pending = [x for node in members for x in node.operands]
    while pending:
        if (x := pending.pop()) in members or x in kept or x.shape != product.shape:
            continue
        if (_is_elementwise(x) or _is_large_product(x)) and all(_takes_rows(user, x, members) for user in users[x]):
            members.add(x)
            pending += x.operands


def _applied(op: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Node:
    node = Node(op, args, options, None, CPU)
    node._form = op(*nodes.with_values(args, {x: x._form for x in node.operands}), **options)
    return node


class _Blocks:
    def __init__(self, product: Node, members: list[Node], outputs: list[Node]) -> None:
        self._members, self._outputs, self._rows, self.nodes = members, outputs, len(product._form), list[Node]()
        most = max(_least_height(product), _BLOCK_BYTES * self._rows // product._form.nbytes)
        self._step = min(range(most, max(most // 2, most - 512), -1), key=lambda step: (self._rows % step + 8) / step)
        self._count, self._height = self._rows // self._step, self._step + self._rows % self._step

    def _add(self, op: Callable[..., Any], *args: Any, **options: Any) -> Node:
        self.nodes.append(node := _applied(op, args, options))
        return node

    def _stack_of(self, x: Node) -> Node:
        rest = tuple(range(x._form.ndim - 1))
        turned = self._add(ops.permute_dims, x, (*[axis + 1 for axis in rest], 0))
        blocks = self._add(ops.strided, turned, (self._count, self._height), (self._step, 1), 0)
        return self._add(ops.permute_dims, blocks, (len(rest), len(rest) + 1, *rest))

    def _joined(self, stack: Node, like: Node) -> Node:
        tail = like._form.shape[1:]
        if self._height > self._step:
            firsts = self._add(ops.subview, stack, (slice(None), slice(self._step)))
            firsts = self._add(ops.reshape, self._add(ops.cast, firsts, like.dtype, row_major=True), (-1, *tail))
            stack = self._add(
                ops.concat, (firsts, self._add(ops.subview, stack, (-1, slice(self._step, None)))), axis=0
            )
        self.nodes.append(Node(ops.reshape, (stack, like.shape), {"copy": True}, like._form, CPU))
        return self.nodes[-1]

    def loop(self) -> dict[Node, Node]:
        """Make the `nodes` that replace the members, and return the one that stands for each output."""
        inner, stacks, fixed = dict[Node, Node](), dict[Node, Node](), dict[Node, Node]()
        items, body = list[Node](), object.__new__(Graph)
        body.nodes = []
        for node in self._members:
            args = list(node.args)
            for i, x in enumerate(node.args):
                if type(x) is Node and not _is_cut(node, i):
                    args[i] = fixed.setdefault(x, Node(nodes.argument, (), {}, x._form, CPU))
                elif type(x) is Node:
                    if x not in inner:
                        stacks[x] = self._stack_of(x)
                        inner[x] = Node(nodes.argument, (), {}, ops.subview(stacks[x]._form, (0, ...)), CPU)
                        items.append(inner[x])
                    args[i] = inner[x]
            if nodes.is_view(node):
                inner[node] = _applied(ops.reshape, (args[0], (self._height, *node._form.shape[1:])), {})
            else:
                inner[node] = _applied(node.op, tuple(args), node.kwargs)
            body.nodes.append(inner[node])
        body.inputs, body.outputs = [*items, *fixed.values()], [inner[node] for node in self._outputs]
        forms = tuple([ops.empty((self._count, *y._form.shape), dtype=y.dtype, device=META) for y in body.outputs])
        scan = Node(control.scan, (body, self._count, False, (), (*stacks.values(),), (*fixed,)), {}, forms, CPU)
        parts = [Node(operator.getitem, (scan, i), {}, form, CPU) for i, form in enumerate(forms)]
        self.nodes += scan, *parts
        return {node: self._joined(part, node) for node, part in zip(self._outputs, parts, strict=True)}


def _first_in_blocks(graph: Sequence[Node], kept: Sequence[Node]) -> tuple[list[Node], list[Node]] | None:
    places, users, given = [i for i, node in enumerate(graph) if _is_large_product(node)], _Users(list), set(kept)
    for node in graph if places else ():
        for operand in node.operands:
            users[operand].append(node)
    given |= users.keys() - set(graph)
    given |= _repeated(graph, [graph[place] for place in places])
    for place in places:
        product = graph[place]
        _add_terms(members := _followers(product, graph[place + 1 :]), product, users, given)
        outputs = {node for node in members if node in given or not members.issuperset(users[node])}
        has_fill = any(x.name in FILLS and x.shape == product.shape for node in members for x in node.operands)
        if has_fill or 4 * sum(x._form.nbytes for x in outputs) > product._form.nbytes:
            continue
        ordered = [node for node in graph if node in members]
        blocks, end = _Blocks(product, ordered, [x for x in ordered if x in outputs]), graph.index(ordered[-1]) + 1
        names = {x: x for x in (*users, *kept)} | blocks.loop()
        for node in graph[end:]:
            names[node] = Node(node.op, nodes.with_values(node.args, names), node.kwargs, node._form, node.device)
        before, after = [node for node in graph[:end] if node not in members], [names[node] for node in graph[end:]]
        return [*before, *blocks.nodes, *after], [names[node] for node in kept]
    return None


def in_blocks(graph: Sequence[Node], kept: Sequence[Node]) -> tuple[Sequence[Node], Sequence[Node]]:
    """Return the nodes, and those that now stand for the `kept` ones. No node changes."""
    while rewritten := _first_in_blocks(graph, kept):
        graph, kept = rewritten
    return graph, kept
