"""From nodes to steps on memory: views become strides, repeated and dead work goes, and steps say if they fuse."""

from __future__ import annotations

import math
import operator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._array import Array
from arrayx._dtypes import ALL, float32, float64
from arrayx._dtypes import bool as bool_
from arrayx._ffi import hollow, plan_loop
from arrayx._graph import nodes
from arrayx._graph.nodes import CHECKED, FILLS, Node
from arrayx._table import ROWS
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._dtypes import DType
    from arrayx.devices import Device

Shape = tuple[int, ...]
LONGEST_ROW = 8192  # that a tile holds whole
_LEAST_BLOCK = 256  # of elements, for a sum that is taken a tile at a time
_LEAST_DEPTH, _WIDEST_COLUMNS = 32, 128  # the same, for sums down the columns of a tile
_MOST_EARLY = _LEAST_PART = 4096  # elements
_FOLDED: dict[str, tuple[DType, ...]] = dict.fromkeys(
    ("sum", "mean", "max", "min", "argmax", "argmin"), (float32, float64)
)
_FOLDED |= dict.fromkeys(("count_nonzero", "any", "all"), (bool_,))


class Value:
    """Some memory, with the layout of `form`."""

    __slots__ = ("device", "form", "is_kept", "number", "same", "slot", "step", "uses", "whole")

    def __init__(self, form: Array, device: Device, step: Step | None = None) -> None:
        self.form, self.device, self.step = form, device, step
        self.uses: list[tuple[Step, Ref]] = []
        self.is_kept, self.slot = False, -1  # whether it is a result
        self.number: complex | None = None  # of a constant that was a Python number
        self.same: Ref | None = None  # a broadcast of less memory that it equals
        self.whole = Ref(self, 0, form.shape, form._strides, form.dtype)


class Ref(NamedTuple):
    value: Value
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType

    def steps_over(self, domain: Shape) -> Shape:
        """Return the stride along each axis of a broadcast shape whose length is not 1."""
        return _steps_over(self.shape, self.strides, domain)

    @property
    def is_small_part(self) -> bool:
        return 4 * math.prod(self.shape) < self.value.form.size

    def is_like(self, other: Ref) -> bool:
        """Return whether it has the same elements as a view of the same memory, where that is iterated over."""
        alike = (self.offset, self.dtype, lengths(self.shape)) == (other.offset, other.dtype, lengths(other.shape))
        return alike and self.steps_over(other.shape) == other.steps_over(other.shape)


@lru_cache(256)
def _steps_over(shape: Shape, strides: Shape, domain: Shape) -> Shape:
    steps = _strides_over(shape, strides, len(domain))
    return tuple([step for step, length in zip(steps, domain, strict=True) if length != 1])


def _strides_over(shape: Shape, strides: Shape, ndim: int) -> Shape:
    own = [stride * (length != 1) for stride, length in zip(strides, shape, strict=True)]
    return tuple([0] * (ndim - len(own)) + own)[max(0, len(own) - ndim) :]


@lru_cache(256)
def lengths(shape: Shape) -> Shape:
    return tuple([length for length in shape if length != 1])


class Loop(NamedTuple):
    addresses: tuple[int, int, int]  # of the loop, and of those that take one element of the first or second input
    inputs: int
    dtypes: tuple[int, ...]  # as the loop sees its output and its inputs
    cost: int
    result: int
    common: int
    link: int  # by which it can be part of a chain, or -1


class Step:
    """One op. Its `kind` is one of these, of which the first four can fuse:

    - "map": elementwise, by `loop`, or without one a cast of its argument;
    - "fold": a reduction along the last axis; "total": one over the axes that are `folded`, a tile at a time;
    - "assign": its result is `base` with its argument stored in `view`; "commit": the same, into an input;
    - "mutate": the same, by another writing row; "call": any other row; "guard": a check of its argument.
    """

    __slots__ = (
        "args",
        "base",
        "by_row",
        "domain",
        "folded",
        "group",
        "kind",
        "loop",
        "name",
        "results",
        "row_args",
        "view",
    )

    def __init__(self, kind: str, name: str, args: Sequence[Any], domain: Shape = ()) -> None:
        self.kind, self.name, self.args, self.domain = kind, name, args, domain
        self.row_args = args  # for calling the row when it fuses with nothing
        self.results: list[Value] = []
        self.loop: Loop | None = None
        self.base: Value | None = None
        self.view: Ref | None = None
        self.group: Any = None
        self.by_row = False
        self.folded: tuple[bool, ...] = ()

    @property
    def can_fail(self) -> bool:
        """Whether the values can stop a program here. Until the last such step, no input is written."""
        return self.kind in ("guard", "mutate") or (self.kind == "call" and self.name in CHECKED)

    def refs(self) -> Sequence[Ref]:
        if self.kind == "map":
            return self.args
        return [ref for arg in self.args for ref in (arg if type(arg) is list else [arg]) if type(ref) is Ref]


class Number(NamedTuple):
    """An integer that is known only when the program runs."""

    place: int
    added: int


def _hashable(arg: Any) -> Any:
    """Tell apart numbers that are equal, as 0.0, -0.0 and False are, whatever a subclass prints or compares."""
    kind = type(arg)
    if kind is Ref:
        return arg.value if arg is arg.value.whole or arg == arg.value.whole else arg
    if kind is tuple or kind is list:
        return tuple(map(_hashable, arg))
    if isinstance(arg, int):
        return kind, int.__index__(arg)
    if isinstance(arg, float):
        return kind, float.hex(arg)
    return (kind, complex.__repr__(arg)) if isinstance(arg, complex) else arg


def _kind_of_reduction(name: str, shape: Shape, folded: tuple[bool, ...]) -> str | None:
    """Return the kind of step that does it, if one can. The folded axes must be neighbours."""
    first, count = folded.index(True), folded.count(True)
    if not all(folded[first : first + count]):
        return None
    block, width = math.prod(shape[first : first + count]), math.prod(shape[first + count :])
    if count == width == 1 and block <= LONGEST_ROW:
        return "fold"
    if name in ("argmax", "argmin"):
        return None
    if width == 1:
        return "total" if block >= _LEAST_BLOCK or not first else None
    is_deep = shape[first + count - 1] >= _LEAST_DEPTH
    return "total" if name in ("sum", "mean") and is_deep and width <= _WIDEST_COLUMNS else None


def _is_plain_factor(arg: Any) -> bool:
    """Return whether it is one number, which is not zero in any precision."""
    return type(arg) in (int, float) and abs(arg) >= 2**-14


class Lowering:
    def __init__(self, graph: Sequence[Node], inputs: Sequence[Node], reservations: Sequence[Node]) -> None:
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
        return value.whole

    def _number(self, number: Any, dtype: DType, held_as: DType, device: Device) -> Ref:
        key = _hashable(number), dtype.name, held_as.name, device._number
        if key not in self._seen:
            self._seen[key] = self._constant(ops.cast(ops.full((), number, dtype=dtype, device=device), held_as))
            self._seen[key].value.number = number
        ref: Ref = self._seen[key]
        return ref

    def _operand(self, arg: Any, dtype: DType, held_as: DType, device: Device) -> Ref:
        return _cheapest(arg) if type(arg) is Ref else self._number(arg, dtype, held_as, device)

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
                return self._copy(node, self._number(number, form.dtype, form.dtype, device))
            step = self._map(node, args) if ROWS[name].formula else self._reduction(node, args)
            if step is not None:
                step.row_args = args if step.name == name else step.args
                return self._mapped(step, node) if step.kind == "map" else self._add(step, node)
        return self._add(Step("call", name, args), node)

    def _copy(self, node: Node, source: Ref) -> Ref:
        """Values never change, so a copy with the same layout is the value itself."""
        form, value = node._form, source.value
        own = Ref(value, 0, form.shape, form._strides, form.dtype)
        if source == value.whole == own:
            return source
        return self._mapped(Step("map", "cast", (_cheapest(source),), form.shape), node)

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

    def _map(self, node: Node, args: list[Any]) -> Step | None:
        given = [arg._form if type(arg) is Node else arg for arg in node.args]
        key = node.op, *[(arg.dtype.name, arg.size == 1) if type(arg) is Array else _hashable(arg) for arg in given]
        if key not in self._loops:
            planned = plan_loop(node.name, *given)
            self._loops[key] = planned and Loop(*planned)
        if (loop := self._loops[key]) is None or node.device is None:
            return None
        operands = list[Ref]()
        for arg, code in zip(args[: loop.inputs], loop.dtypes[1:], strict=False):
            dtype = ALL[code if node.op is ops.where and not operands else loop.common]
            operands.append(self._operand(arg, dtype, ALL[code], node.device))
        if loop.inputs == 3 and loop.link >= 0 and not _is_plain_factor(args[2]):
            loop = loop._replace(link=-1)
        step = Step("map", node.name, operands, node._form.shape)
        step.loop = loop
        return step

    def _reduction(self, node: Node, args: list[Any]) -> Step | None:
        if node.name not in _FOLDED or args[0].dtype not in _FOLDED[node.name] or 0 in args[0].shape:
            return None
        x, axis = args[:2]
        axes = {
            i % len(x.shape) for i in (range(len(x.shape)) if axis is None else axis if type(axis) is tuple else [axis])
        }
        folded = tuple([i in axes for i, length in enumerate(x.shape) if length != 1])
        steps = [abs(step) for step in x.steps_over(x.shape)]
        if (node.name == "sum" and node._form.dtype is not x.dtype) or not any(folded):
            return None
        if not all(folded) and any(0 < step < steps[-1] for step in steps):  # its rows are not where the memory runs
            return None
        if (kind := _kind_of_reduction(node.name, lengths(x.shape), folded)) is None:
            return None
        step = Step(kind, node.name, (_cheapest(x),), x.shape)
        step.folded = folded
        return step

    def _joined(self, node: Node, parts: list[Ref], axis: int | None) -> Ref | None:
        """Return a concatenation as writes to its result, if that lets elementwise steps store their results there."""
        form = node._form
        is_computed = any((step := part.value.step) and step.kind == "map" for part in parts)
        if axis is None or not is_computed or form.size < len(parts) * _LEAST_PART or not ops.is_contiguous(form):
            return None
        whole: Ref = self._add(Step("call", "empty", (form.shape, form.dtype, node.device)), node)
        offset, axis = 0, axis % form.ndim
        if node.name == "stack":
            parts = [_expanded(part, axis) for part in map(_cheapest, parts)]
        for part in (part for part in parts if part.shape[axis]):
            step = Step("assign", "assign", (_cheapest(part),), part.shape)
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
            Step("assign", name, (_cheapest(args[0]),), view.shape) if name == "assign" else Step("mutate", name, args)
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
    strides = [_strides_over(ref.shape, ref.strides, len(shape)) for ref in refs]
    return tuple([length if any(steps) else 1 for length, *steps in zip(shape, *strides, strict=True)])


def _narrowed(ref: Ref, shape: Shape) -> Ref:
    """Return a view with other lengths along the axes where it is broadcast."""
    return ref._replace(shape=shape, strides=_strides_over(ref.shape, ref.strides, len(shape)))


def _expanded(ref: Ref, axis: int) -> Ref:
    shape, strides = ((*each[:axis], added, *each[axis:]) for each, added in ((ref.shape, 1), (ref.strides, 0)))
    return ref._replace(shape=shape, strides=strides)


def _cheapest(ref: Ref) -> Ref:
    same = ref.value.same
    if same is None or ref.dtype is not same.dtype:
        return ref
    if not any(same.strides):
        return same._replace(shape=ref.shape, strides=(0,) * len(ref.shape))
    return same if ref == ref.value.whole else ref
