"""Products with constant weights: the core keeps those packed, and does the elementwise rows that follow, such as a
batch norm, a residual and an activation, in the product's last pass. Those rows keep their bits."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import HALVES, float32
from arrayx._graph import nodes
from arrayx._graph.nodes import Node, with_values
from arrayx._graph.shapes import is_laid_out_alike
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

# For each product, its row with a finish, and the arguments that this takes after the product's own.
KEEPING: dict[Any, tuple[Callable[..., Any], tuple[Any, ...]]] = {
    ops.linear: (ops.finished_linear, ("",)),
    ops.quantized_linear: (ops.finished_linear, ()),
    ops.convolve: (ops.finished_convolve, ()),
}
_STAGES = {*("add", "subtract", "multiply", "divide", "maximum", "minimum", "multiply_add", "clamp")}
_STAGES |= {"relu", "leaky_relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"}
_MOST_STAGES = 10
_LEAST_WEIGHTS = 1 << 13  # a smaller matrix may stay in registers, or fuse with more


class Constancy:
    """Knows which weights a program leaves as they are."""

    def __init__(self, graph: Sequence[Node], written: Sequence[Node]) -> None:
        self._written, self._trains_images = set(written), any(node.op is ops.convolve_weights for node in graph)

    def keeps_weight(self, node: Node) -> bool:
        if node.op not in (*KEEPING, ops.matmul, ops.integer_linear) or not node._form.size:
            return False
        weight = root = node.args[1]
        while nodes.is_view(root):
            root = root.args[0]
        if root.op not in (nodes.argument, nodes.captured, nodes.constant) or root in self._written:
            return False
        is_single = node.dtype is float32 or node.dtype in HALVES
        if node.op is ops.convolve:
            return is_single and not self._trains_images
        if node.op is ops.matmul:
            is_single &= weight._form.ndim == 2 and weight.dtype is node.dtype is node.args[0].dtype
        return (is_single or node.op is ops.integer_linear) and bool(weight._form.size >= _LEAST_WEIGHTS)


def _view(op: Callable[..., Any], x: Node, *args: Any, **kwargs: Any) -> Node:
    return Node(op, (x, *args), kwargs, op(x._form, *args, **kwargs), x.device)


class _Chain:
    """A product, and the nodes after it that nothing else reads."""

    def __init__(self, product: Node, users: dict[Node, list[Node]], taken: set[Node]) -> None:
        self.members, self._stages, self._operands = [product], list[str](), list[Any]()
        self._axis = 1 if product.op is ops.convolve else product._form.ndim - 1
        while len(following := users[self.members[-1]]) == 1 and following[0] not in taken and self._takes(*following):
            self.members += following

    def _suits(self, operand: Any) -> bool:
        if type(operand) is not Node:
            return type(operand) in (int, float)
        form, own = self.members[0]._form, operand._form
        lengths = [1] * (form.ndim - own.ndim) + list(own.shape)
        is_vector = all(n == 1 for axis, n in enumerate(lengths) if axis != self._axis)
        return own.dtype is float32 and (is_vector or is_laid_out_alike(form, own))

    def _takes(self, node: Node) -> bool:
        last = self.members[-1]
        if node.dtype is not float32 or node.shape != last.shape or len(self._stages) + 2 > _MOST_STAGES:
            return False
        if last.dtype is not float32:
            return last.op is ops.integer_linear and node.op is ops.cast
        if node.name not in _STAGES or node.op is not getattr(ops, node.name):
            return False
        commutes = node.op is ops.add or node.op is ops.multiply
        first, *rest = node.args[::-1] if commutes and node.args[1] is last else node.args
        if first is not last or not all(map(self._suits, rest)):
            return False
        self._stages += ["multiply", "add"] if node.op is ops.multiply_add else [node.name]
        self._operands += rest
        return True

    def _operand(self, given: Any, graph: list[Node]) -> Node:
        product = self.members[0]
        shape = (product._form.shape[self._axis],)
        if type(given) is not Node:
            options = {"dtype": float32, "device": product.device}
            graph.append(
                Node(ops.full, (shape, given), options, ops.empty(shape, dtype=float32, device=META), product.device)
            )
        elif given.shape in (shape, product.shape):
            return given
        else:
            graph.append(_view(ops.reshape, given, (given._form.size,), copy=False))
            graph.append(_view(ops.broadcast_to, graph[-1], shape))
        return graph[-1]

    def add_to(self, graph: list[Node], copies: dict[Node, Node]) -> None:
        product, last = self.members[0], self.members[-1]
        args = with_values(product.args, copies)
        if product.op is ops.matmul:
            graph.append(_view(ops.permute_dims, args[1], (1, 0)))
            op, args = ops.finished_linear, (args[0], graph[-1], 0, "")
        else:
            op, more = KEEPING.get(product.op, (ops.finished_integer_linear, ()))
            args += more
        operands = tuple([self._operand(with_values(each, copies), graph) for each in self._operands])
        graph.append(Node(op, (*args, " ".join(self._stages), operands), {}, last._form, last.device))


def _gives_only_values(users: list[Node]) -> bool:
    return len(users) == 1 and users[0].args[1] == 0


class _Copies(dict[Node, Node]):
    def __missing__(self, node: Node) -> Node:
        return node


def finished(graph: Sequence[Node], kept: Sequence[Node], written: Sequence[Node]) -> tuple[Sequence[Node], list[Node]]:
    """Return a graph with the same results, and those. The given nodes are left as they are."""
    products = list(filter(Constancy(graph, written).keeps_weight, graph))
    if not products:
        return graph, list(kept)
    users, taken, chains = defaultdict[Node, list[Node]](list), set[Node](), dict[Node, _Chain]()
    for node in graph:
        for operand in node.operands:
            users[operand].append(node)
    users.update((node, []) for node in kept)
    for product in products:
        chain = _Chain(product, users, taken)
        if len(chain.members) > 1 or product.op is not ops.integer_linear:
            taken.update(chain.members)
            chains[chain.members[-1]] = chain
    pools = {users[node][0]: node for node in graph if node.op is ops.max_pool and _gives_only_values(users[node])}
    taken.update(pools.values())
    made, copies = list[Node](), _Copies()
    for node in graph:
        if node in chains:
            chains[node].add_to(made, copies)
            copies[node] = made[-1]
        elif node in pools:
            made.append(Node(ops.window_maxima, with_values(pools[node].args, copies), {}, node._form, node.device))
            copies[node] = made[-1]
        elif node not in taken:
            if any(operand in copies for operand in node.operands):
                copies[node] = Node(node.op, with_values(node.args, copies), node.kwargs, node._form, node.device)
            made.append(copies[node])
    return made, [copies[node] for node in kept]
