"""From nodes to steps on memory: views become strides, repeated and dead work goes, and steps say if they fuse."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._array import Array
from arrayx._compiler.steps import Number, Ref, Step, Value, bits_of, lengths
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import float32, float64, uint16
from arrayx._ffi import hollow
from arrayx._graph import nodes
from arrayx._graph.nodes import FILLS, Node
from arrayx._loops.nest import strides_over
from arrayx._loops.rows import loop_for, looped_as, looped_dtype
from arrayx._table import PLAIN_FOLDS, ROWS
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._dtypes import DType
    from arrayx._loops.nest import Shape
    from arrayx._loops.target import Target
    from arrayx._table.rows import Reduction
    from arrayx.devices import Device

_MOST_EARLY = 4096  # elements
_NUMBERS = int, float, complex


def _hashable(arg: Any) -> Any:
    """Tell apart numbers that are equal, as 0.0, -0.0 and False are."""
    kind = type(arg)
    if kind is Ref:
        return arg.value if arg is arg.value.whole or arg == arg.value.whole else arg
    if kind is tuple or kind is list:
        return tuple(map(_hashable, arg))
    return (kind, bits_of(arg)) if isinstance(arg, _NUMBERS) else arg


class Lowering:
    def __init__(
        self, graph: Sequence[Node], inputs: Sequence[Node], reservations: Sequence[Node], target: Target
    ) -> None:
        self._target = target
        self.steps: list[Step] = []
        self.inputs = [Value(node._form, node.device) for node in inputs if node.device]
        self.constants: dict[Value, Array] = {}
        self.refs: dict[Node, Any] = {node: value.whole for node, value in zip(inputs, self.inputs, strict=True)}
        self.refs |= {node: 2 * i for i, node in enumerate(reservations)}
        self._seen: dict[Any, Any] = {}
        self._loops: dict[Any, Any] = {}
        self._guards = 0
        self._early: dict[Step | None, None] = {None: None}  # small steps that run first, so as to part no kernels
        for node in graph:
            self.refs[node] = self._lower(node)

    def _resolved(self, arg: Any) -> Any:
        if type(arg) is tuple and arg and type(arg[0]) is Node:
            return [self.refs[node] for node in arg]
        return arg

    def _constant(self, x: Array, form: Array | None = None) -> Ref:
        self.constants[value := Value(hollow(x) if form is None else form, x.device)] = x
        if self._target.is_generated and x.size == 1:
            value.uniform = ops.item(x if looped_as(x.dtype) is x.dtype else ops.bitcast(x, uint16))
        return value.whole

    def _number(self, number: Any, dtype: DType, looped: DType | None, device: Device) -> Ref:
        """Only the operand of a loop stays known as a number. A cheaper loop for a fill would change the bits."""
        key = _hashable(number), dtype.name, looped and looped.name, device._number
        if key not in self._seen:
            self._seen[key] = self._constant(
                ops.cast(ops.full((), number, dtype=dtype, device=device), looped or dtype)
            )
            self._seen[key].value.number = looped and (number, dtype)
        ref: Ref = self._seen[key]
        return ref

    def _add(self, step: Step, node: Node) -> Any:
        assert node.device is not None
        self.steps.append(step)
        if type(node._form) is tuple:
            step.results = [Value(form, node.device, step) for form in node._form]
            return [value.whole for value in step.results]
        step.results.append(value := Value(node._form, node.device, step))
        return value.whole

    def _lower(self, node: Node) -> Any:
        op, name, form = node.op, node.name, node._form
        if op is nodes.constant:
            return self._constant(node.args[0], form)
        refs = self.refs
        args = [refs[arg] if type(arg) is Node else self._resolved(arg) for arg in (*node.args, *node.kwargs.values())]
        if op is operator.getitem:
            return args[0][args[1]]
        if nodes.is_view(node):
            offset = args[0].offset + form._offset - node.args[0]._form._offset
            return Ref(args[0].value, offset, form.shape, form._strides, form.dtype)
        if op is nodes.written:
            return self._written(node, args[0], args[3].__name__, args[4:])
        if op is nodes.assume:
            self.steps.append(Step("guard", name, (*args, self._guards)))
            self._guards += 1
            return None
        if op is nodes.draw:
            numbers = Number(args[1], 0), Number(args[1] + 1, args[2])
            return self._add(Step("call", "philox", (args[0], *numbers, *args[3:])), node)
        if op is nodes.position:
            numbers = Number(args[0], 0), Number(args[0] + 1, 0)
            return self._add(Step("call", "philox_position", (*numbers, None, args[1])), node)
        key = name, _hashable(args), getattr(form, "_strides", None)
        if (found := self._seen.get(key)) is None:
            found = self._seen[key] = self._row(node, args)
        return found

    def _row(self, node: Node, args: list[Any]) -> Any:
        name, form, device = node.name, node._form, node.device
        assert device is not None
        if type(form) is not tuple and form.size:
            if name == "cast":
                return self._copy(node, args[0])
            if name in ("concat", "stack") and (joined := self._joined(node, *args)):
                return joined
            if name in FILLS:
                number = args[1] if name == "full" else int(name == "ones")
                return self._copy(node, self._number(number, form.dtype, None, device))
            row = ROWS[name]
            if (
                fused := self._map(node, args)
                if row.formula
                else row.reduction and self._reduced(node, args, row.reduction)
            ):
                return fused
        return self._add(Step("call", name, args), node)

    def _copy(self, node: Node, source: Ref) -> Ref:
        """Values never change, so a copy with the same layout is the value itself."""
        form, value = node._form, source.value
        own = Ref(value, 0, form.shape, form._strides, form.dtype)
        if source == value.whole == own:
            return source
        return self._mapped(Step("map", "cast", (cheapest(source),), form.shape), node)

    def _mapped(self, step: Step, node: Node) -> Ref:
        """Add an elementwise step. Along axes where all its operands are broadcast, it is computed only once."""
        form, same = node._form, None
        shape = _varying(step.args, form.shape)
        if shape != form.shape:
            args = [_narrowed(ref, shape) for ref in step.args]
            if step.loop is not None or args[0].dtype is not form.dtype:
                small = Step("map", step.name, args, shape)
                small.loop, stand_in = step.loop, ops.empty(shape, dtype=form.dtype, device=META)
                args = [self._add(small, Node(node.op, (), {}, stand_in, node.device))]
                if stand_in.size <= _MOST_EARLY and all(ref.value.step in self._early for ref in small.args):
                    self._early[self.steps.pop()] = None
            same = _narrowed(args[0], form.shape)
            step = Step("map", "cast", (same,), form.shape)
        ref: Ref = self._add(step, node)
        ref.value.same = same
        return ref

    def _map(self, node: Node, args: list[Any]) -> Ref | None:
        given, device = [arg._form if type(arg) is Node else arg for arg in node.args], node.device
        assert device is not None
        key = node.op, *[arg.dtype.name if type(arg) is Array else _hashable(arg) for arg in given]
        if key not in self._loops:
            loop = loop_for(node.name, given, device)
            self._loops[key] = loop if loop and self._target.has_loop(loop.row, loop.common) else None
        if (loop := self._loops[key]) is None:
            return None
        operands = list[Ref]()
        for arg in args[: loop.inputs]:
            if type(arg) is Ref:
                operands.append(cheapest(arg))
            else:
                dtype = bool_ if node.op is ops.where and not operands else loop.common
                operands.append(self._number(arg, dtype, looped_dtype(loop.row, dtype), device))
        step = Step("map", node.name, operands, node._form.shape)
        step.loop, step.row_args = loop, args
        return self._mapped(step, node)

    def _apply(self, op: Callable[..., Array], x: Node, *rest: Any, **options: Any) -> Node:
        """Lower a row on nodes and numbers. Any options must be all that the row has, in order."""
        form = op(x._form, *[arg._form if type(arg) is Node else arg for arg in rest], **options)
        node = Node(op, (x, *rest), options, form, x.device)
        self.refs[node] = self._lower(node)
        return node

    def _through(self, rows: tuple[str, ...], node: Node, count: int) -> Node:
        """Lower elementwise rows on a node, in turn. A binary one takes `count` as well."""
        for name in rows:
            node = self._apply(getattr(ops, name), node, *[count] * (len(ROWS[name].params) - 1))
        return node

    @staticmethod
    def _folded_axes(x: Ref, axis: Any) -> Shape:
        """Return their places among the `lengths`."""
        ndim = len(x.shape)
        given = {i % ndim for i in (range(ndim) if axis is None else axis if type(axis) is tuple else [axis])}
        return tuple([len(lengths(x.shape[:i])) for i in sorted(given) if x.shape[i] != 1])

    def _kind_of_fold(self, fold: str, x: Ref, axes: Shape) -> str | None:
        steps = [abs(step) for step in x.steps_over(x.shape)]
        is_across = len(axes) < len(steps) and any(0 < step < steps[-1] for step in steps)
        return self._target.kind_of_fold(fold, lengths(x.shape), axes, is_across)

    def _can_read(self, x: DType, result: DType, stated: Reduction) -> bool:
        if stated.of_truths:
            return x is bool_
        if x is float32 or x is float64:
            widens = self._target.is_generated and stated.fold == "sum" and result is float64
            return result is x or stated.locates or bool(stated.after_fold) or widens
        if not self._target.is_generated or x.kind not in "biu" or stated.terms or stated.after_fold:
            return False
        return stated.fold != "sum" or (result.kind in "iu" and result.itemsize >= 4)

    def _reduced(self, node: Node, args: list[Any], stated: Reduction) -> Ref | None:
        """Lower a reduction as its terms, a fold and its finish, if a kernel can fold them."""
        terms = self._through(stated.terms, node.args[0], 0)
        x, form = self.refs[terms], node._form
        axes = self._folded_axes(x, args[1])
        if not (axes and self._can_read(x.dtype, form.dtype, stated)) or 0 in x.shape or stated.fold == "prod":
            return None
        kind = self._kind_of_fold(stated.fold, x, axes)
        if stated.fold == stated.combine:
            loop = loop_for(stated.combine, [terms._form] * 2, x.value.device)
            if loop is None or loop.common is not x.dtype or not self._target.has_loop(loop.row, x.dtype):
                return None
        if kind is None or (kind == "total" and stated.fold not in PLAIN_FOLDS):  # which would join its parts
            return None
        step = Step(kind, node.name, (cheapest(x),), x.shape)
        step.fold, step.axes = stated.fold, axes
        step.row_args = step.args if stated.terms or stated.after_fold else args
        total = Node(node.op, (), {}, ops.cast(form, x.dtype) if stated.after_fold else form, node.device)
        self.refs[total] = self._add(step, total)
        finished = self.refs[self._through(stated.after_fold, total, math.prod(x.shape) // form.size)]
        return self._copy(node, finished)

    def _joined(self, node: Node, parts: list[Ref], axis: int | None) -> Ref | None:
        """Return a concatenation as writes to its result, if that lets elementwise steps store their results there."""
        form = node._form
        is_computed = any((step := part.value.step) and step.kind == "map" for part in parts)
        if (
            axis is None
            or not is_computed
            or form.size < len(parts) * self._target.least_part
            or not ops.is_contiguous(form)
        ):
            return None
        whole: Ref = self._add(Step("call", "empty", (form.shape, form.dtype, node.device)), node)
        offset, axis = 0, axis % form.ndim
        if node.name == "stack":
            parts = [_expanded(part, axis) for part in map(cheapest, parts)]
        for part in (part for part in parts if part.shape[axis]):
            step = Step("assign", "assign", (cheapest(part),), part.shape)
            step.base, step.view = whole.value, whole._replace(offset=offset, shape=part.shape)
            whole, offset = self._add(step, node), offset + part.shape[axis] * whole.strides[axis]
        return whole

    def _written(self, node: Node, base: Ref, name: str, args: list[Any]) -> Ref:
        form = node._form
        target = nodes.viewed(form, node.args[2])
        if not target.size:
            return base
        view = Ref(base.value, target._offset - form._offset, target.shape, target._strides, target.dtype)
        if name == "assign" and view.is_like(base) and view.shape == base.shape:
            return self._copy(node, args[0])
        if name == "assign" and args[0].value is base.value and args[0].is_small_part:  # or all of it would be copied
            part = ops.empty(args[0].shape, dtype=args[0].dtype, device=META)
            args = [self._add(Step("map", "cast", args, part.shape), Node(ops.cast, (), {}, part, node.device))]
        step = (
            Step("assign", name, (cheapest(args[0]),), view.shape) if name == "assign" else Step("mutate", name, args)
        )
        step.base, step.view = base.value, view
        ref: Ref = self._add(step, node)
        return ref

    def finish(self, results: Sequence[Node], writes: Sequence[tuple[Node, Node]]) -> list[Step]:
        """Return the steps that are needed, with each value's uses listed."""
        for target, source in writes:
            value, ref = self.refs[target].value, self.refs[source]
            if value.form.size:
                step = Step("commit", "assign", (ref,), value.form.shape)
                step.base, step.view = value, value.whole
                self.steps.append(step)
        for node in results:
            self.refs[node].value.is_kept = True
        live = []
        for step in reversed([*filter(None, self._early), *self.steps]):
            if step.kind == "commit" or step.can_fail or any(value.uses or value.is_kept for value in step.results):
                live.append(step)
                for ref in step.refs():
                    ref.value.uses.append((step, ref))
                if step.base is not None and step.kind != "commit":
                    step.base.uses.append((step, step.base.whole._replace(offset=-1)))  # which no step can fuse into
        return live[::-1]


def _varying(refs: Sequence[Ref], shape: Shape) -> Shape:
    """Return the shape, with 1 for each axis along which all the operands are broadcast."""
    for ref in refs:
        if ref.shape == shape and 0 not in ref.strides:
            return shape
    strides = [strides_over(ref.shape, ref.strides, len(shape)) for ref in refs]
    return tuple([length if any(steps) else 1 for length, *steps in zip(shape, *strides, strict=True)])


def _narrowed(ref: Ref, shape: Shape) -> Ref:
    """Return a view with other lengths along the axes where it is broadcast."""
    return ref._replace(shape=shape, strides=strides_over(ref.shape, ref.strides, len(shape)))


def _expanded(ref: Ref, axis: int) -> Ref:
    shape, strides = ((*each[:axis], added, *each[axis:]) for each, added in ((ref.shape, 1), (ref.strides, 0)))
    return ref._replace(shape=shape, strides=strides)


def cheapest(ref: Ref) -> Ref:
    same = ref.value.same
    if same is None or ref.dtype is not same.dtype:
        return ref
    if not any(same.strides):
        return same._replace(shape=ref.shape, strides=(0,) * len(ref.shape))
    return same if ref == ref.value.whole else ref
