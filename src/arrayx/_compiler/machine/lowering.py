"""The ops that machine code fuses in ways of its own: variances, `logsumexp`, gathers, and joins of a few views."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler.lowering import Lowering, cheapest
from arrayx._compiler.steps import Ref, Step, lengths
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import float32, float64, int64
from arrayx._graph import nodes
from arrayx._graph.nodes import Node
from arrayx._loops.nest import strides_over

if TYPE_CHECKING:
    pass

_OWN = frozenset((ops.var, ops.std, ops.logsumexp, ops.gather, ops.concat))
_LEAST_SIZE, _MOST_PARTS = 1024, 3


class MachineLowering(Lowering):
    def _row(self, node: Node, args: list[Any]) -> Any:
        found = None
        if node.op in _OWN and self._target.is_generated:
            if node.op is ops.var or node.op is ops.std:
                found = self._variance(node, *args[1:])
            elif node.op is ops.logsumexp:
                found = self._log_of_sum(node, args[1])
            elif node.op is ops.gather and node._form.size >= 4 * _LEAST_SIZE:
                found = self._gathered(node, *args)
            elif node.op is ops.concat and node._form.size >= _LEAST_SIZE:
                found = self._pieced(node, *args)
        return found or super()._row(node, args)

    def _map(self, node: Node, args: list[Any]) -> Ref | None:
        """An op on broadcasts of constants, as of the seed of a gradient, is done now."""
        operands = []
        for arg in args:
            if type(arg) is Ref:
                value = (cheapest(arg) if arg.value.same else arg).value
                if value.uniform is None or arg.dtype is not value.form.dtype or nodes.can_fail(node):
                    return super()._map(node, args)
                arg = ops.reshape(self.constants[value], ())
            operands.append(arg)
        shape = node._form.shape
        return self._copy(node, self._constant(node.op(*operands))._replace(shape=shape, strides=(0,) * len(shape)))

    def _variance(self, node: Node, axis: Any, correction: float, keepdims: bool) -> Ref | None:
        """Two passes in double precision, as in the core. Doubles are first scaled if their squares might not fit."""
        x, apply = node.args[0], self._apply
        form, count = x._form, x._form.size // max(1, node._form.size)
        axes = self._folded_axes(self.refs[x], axis)
        is_row = bool(axes) and self._kind_of_fold("sum", self.refs[x], axes) == "fold"
        if form.size < _LEAST_SIZE or not axes or not count - correction > 0:
            return None
        if not (form.dtype is float32 or (form.dtype is float64 and is_row)):
            return None
        if form.dtype is float64:
            low, high = (apply(extreme, x, axis=axis, keepdims=True) for extreme in (ops.min, ops.max))
            top = apply(ops.maximum, high, apply(ops.negative, low))
            scale = apply(ops.where, apply(ops.less, top, 2.0**-400), 2.0**600, 1.0)
            scale = apply(ops.where, apply(ops.greater, top, 2.0**400), 2.0**-600, scale)
            x = apply(ops.multiply, x, scale)
        mean = apply(ops.divide, apply(ops.sum, x, axis=axis, dtype=float64, keepdims=True), count)
        if form.dtype is float64:  # so that equal numbers have no variance
            mean = apply(ops.clamp, mean, apply(ops.multiply, low, scale), apply(ops.multiply, high, scale))
        squares = apply(ops.square, apply(ops.subtract, x, mean))
        y = apply(ops.divide, apply(ops.sum, squares, axis=axis, dtype=None, keepdims=True), count - correction)
        y = apply(ops.sqrt, y) if node.op is ops.std else y
        for _ in range((form.dtype is float64) * (1 + (node.op is ops.var))):
            y = apply(ops.divide, y, scale)
        return self._copy(node, self.refs[apply(ops.reshape, y, node._form.shape)])

    def _log_of_sum(self, node: Node, axis: Any) -> Ref | None:
        """In double precision. The largest terms are counted apart, which keeps small results and infinities right."""
        x, apply = node.args[0], self._apply
        axes = self._folded_axes(self.refs[x], axis)
        if x._form.size < _LEAST_SIZE or x.dtype not in (float32, float64) or not axes:
            return None
        if self._kind_of_fold("sum", self.refs[x], axes) != "fold":
            return None
        top = apply(ops.max, x, axis=axis, keepdims=True)
        is_top, top = apply(ops.equal, x, top), apply(ops.cast, top, float64, row_major=False)
        terms = apply(ops.where, is_top, 0.0, apply(ops.exp, apply(ops.subtract, x, top)))
        ties = apply(ops.subtract, apply(ops.count_nonzero, is_top, axis=axis, keepdims=True), 1)
        rest = apply(ops.add, apply(ops.sum, terms, axis=axis, dtype=None, keepdims=True), ties)
        y = apply(ops.add, top, apply(ops.log1p, rest))
        return self._copy(node, self.refs[apply(ops.reshape, y, node._form.shape)])

    def _gathered(self, node: Node, x: Ref, indices: list[Ref], axis: int) -> Ref | None:
        """Only the least and the greatest of each index are checked, by the row itself.

        That takes passes of its own, so the row is quicker at single elements by indices that it need not convert.
        """
        form, first = node._form, axis % len(x.shape)
        last = first + len(indices)
        before, after = len(x.shape[:first]), len(x.shape[last:])
        is_one_lane = form.dtype.itemsize in (4, 8) and form.dtype.kind != "c"
        if not is_one_lane or 0 in x.shape or any(index.dtype.name == "uint64" for index in indices):
            return None
        if math.prod(x.shape[last:]) < 16 and all(index.dtype is int64 for index in indices):
            return None
        assert node.device is not None
        for index, length in zip(node.args[1], x.shape[first:last], strict=True):
            line = self._number(False, bool_, None, node.device)._replace(shape=(length,), strides=(0,))
            for extreme in (ops.min, ops.max):
                found = self._apply(extreme, index, axis=None, keepdims=False)
                check = Node(ops.gather, (), {}, ops.cast(found._form, bool_), node.device)
                self._add(Step("call", "gather", (line, [self.refs[found]], 0)), check)
        spread = form.ndim - before - after
        views = [x._replace(shape=form.shape, strides=(*x.strides[:first], *[0] * spread, *x.strides[last:]))]
        for index in map(cheapest, indices):
            strides = (0,) * before + strides_over(index.shape, index.strides, spread) + (0,) * after
            views.append(index._replace(shape=form.shape, strides=strides))
        step = Step("map", "gather", views, form.shape)
        step.detail = list(zip(x.shape[first:last], x.strides[first:last], strict=True))
        ref: Ref = self._add(step, node)
        return ref

    def _pieced(self, node: Node, parts: list[Ref], axis: int | None) -> Ref | None:
        """Each part is stretched over the whole result, and is read only where it lies."""
        form = node._form
        is_computed = any((step := p.value.step) and step.kind == "map" and p == p.value.whole for p in parts)
        if axis is None or is_computed or not 1 < len(parts) <= _MOST_PARTS or any(0 in part.shape for part in parts):
            return None
        axis %= form.ndim
        starts = (0, *itertools.accumulate(part.shape[axis] for part in parts[:-1]))
        views = []
        for part, start in zip(parts, starts, strict=True):
            strides = strides_over(part.shape, part.strides, form.ndim)
            views.append(Ref(part.value, part.offset - start * strides[axis], form.shape, strides, part.dtype))
        step = Step("map", "concat", views, form.shape)
        step.detail, step.row_args = (len(lengths(form.shape[:axis])), starts), (parts, axis)
        ref: Ref = self._add(step, node)
        return ref
