"""From the nodes of loops, branches, procedures and callbacks to steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.loading import loaded
from arrayx._compiler.control_steps import Body, Control, Opaque, Passed, Sliced, list_uses, simplified
from arrayx._compiler.fission import with_fission
from arrayx._compiler.machine.lowering import MachineLowering
from arrayx._compiler.machine.regions import SMALL, may_have_regions, with_regions
from arrayx._compiler.machine.routines import current_emitter
from arrayx._compiler.slicing import push_slices
from arrayx._compiler.steps import Ref, Step, Value
from arrayx._ffi import new_form
from arrayx._graph import control, nodes
from arrayx._graph.nodes import Node, needed_for
from arrayx._procedures.interpreter import interpret
from arrayx._procedures.statements import walk
from arrayx._procedures.writer import may_fail
from arrayx.devices import CPU, META

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from arrayx._base.typing import Array
    from arrayx._compiler.machine.routines import Emitter
    from arrayx._compiler.procedures.routines import Code
    from arrayx._graph.graph import Graph
    from arrayx._procedures.statements import Procedure

IN_A_BODY = -1  # the number of a guard whose failure no other trace can mend


class Callback(Opaque):
    __slots__ = ("function",)

    def __init__(self, function: Callable[..., Sequence[Array]], args: Sequence[Ref]) -> None:
        super().__init__("callback", "callback", args, fails=True)
        self.function = function


class Perform(Opaque):
    """A procedure's code. It writes to the arguments at the places in `passed`, which become its first results."""

    __slots__ = ("code", "is_trial", "passed")

    def __init__(self, code: Code, args: Sequence[Ref], passed: Sequence[int]) -> None:
        super().__init__("procedure", "procedure", args, fails=bool(code.failures))
        self.code, self.passed = code, passed
        self.is_trial = False  # see `native/programs/procedures.h`


def _bodies_of(node: Node) -> Sequence[Graph]:
    return node.args[0] if node.op is control.branch else node.args[: node.op in (control.scan, control.repeat)]


def nodes_within(graph: Iterable[Node]) -> Iterator[Node]:
    for node in graph:
        yield node
        for body in _bodies_of(node) if type(node._form) is tuple else ():
            yield from nodes_within(body.nodes)


def checks_in(graph: Sequence[Node]) -> list[Node]:
    """Return the nodes that must run though nothing reads them. A loss's backward row checks its labels."""
    has_backward = any(node.op is ops.cross_entropy_backward for node in graph)
    return [
        node
        for node in graph
        if node.op is nodes.assume
        or node.op is control.callback
        or (node.op is control.perform and any(map(may_fail, walk(node.args[0].block))))
        or (nodes.can_fail(node) and not (has_backward and node.op is ops.cross_entropy))
        or (node.op in control.OPS and any(checks_in(body.nodes) for body in _bodies_of(node)))
    ]


def _agree(shape: Sequence[int], strides: Sequence[int], others: Sequence[int]) -> bool:
    return 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, strides, others, strict=True))


class ControlLowering(MachineLowering):
    def _lower(self, node: Node) -> Any:
        if node.op is control.callback:
            function, _, operands = node.args
            return self._add(Callback(function, [self.refs[x] for x in operands]), node)
        if node.op is control.perform:
            return self._perform(node, *node.args)
        if node.op is control.scan:
            return self._loop(node, *node.args)
        if node.op is control.repeat:
            return self._loop(node, node.args[0], 0, False, node.args[1], (), node.args[2])
        return self._branch(node, *node.args) if node.op is control.branch else super()._lower(node)

    def _row(self, node: Node, args: list[Any]) -> Any:
        """In a body, even a short join costs less within a kernel than as a call."""
        is_join = node.op is ops.concat and self._guards == IN_A_BODY and self._target.is_generated
        return (is_join and node._form.size > SMALL and self._pieced(node, *args)) or super()._row(node, args)

    def _as(self, ref: Ref, form: Array) -> Value:
        """Return a value of its own with a view's elements, in a layout."""
        whole = ref.value.whole
        if ref == whole and _agree(ref.shape, ref.strides, form._strides):
            return ref.value
        node = Node(ops.cast, (), {}, form, ref.value.device)
        copy: Ref = self._copy(node, ref) if form.size else self._empty(node)
        return copy.value

    def _empty(self, node: Node) -> Any:
        return self._add(Step("call", "empty", (node._form.shape, node._form.dtype, node.device)), node)

    def _laid_out(self, ref: Ref, form: Array) -> Ref:
        return ref if _agree(ref.shape, ref.strides, form._strides) else self._as(ref, form).whole

    def _written(self, node: Node, base: Ref, name: str, args: list[Any]) -> Ref:
        """What a body is given may be a part of some value."""
        return super()._written(node, self._as(base, node._form).whole, name, args)

    def _body(self, graph: Graph, inputs: Sequence[Ref], outputs: Sequence[tuple[Node, Array]]) -> Body:
        """Lowering changes nodes, and a graph may be used again, so it is given copies."""
        copies = {node: Node(node.op, (), {}, node._form, node.device) for node in graph.inputs}
        self.refs.update(zip(copies.values(), inputs, strict=True))
        wanted = [*[node for node, _ in outputs], *checks_in(graph.nodes)]
        for node in (needed := needed_for(graph.nodes, wanted, graph.inputs)):
            copies[node] = Node(node.op, nodes.with_values(node.args, copies), node.kwargs, node._form, node.device)
        around, known, guards, self.steps = self.steps, len(self._seen), self._guards, []
        for node in push_slices([copies[node] for node in needed], [copies[node] for node in wanted]):
            self._guards = IN_A_BODY
            self.refs[node] = self._lower(node)
        results = [self._as(self.refs[copies[node]], form) for node, form in outputs]
        body, self.steps, self._guards = Body([], self.steps, results), around, guards
        while len(self._seen) > known:
            self._seen.popitem()
        return body

    def _finished(self, step: Control) -> None:
        step.fails = any(each.can_fail for body in step.bodies for each in body.steps)
        self.steps.append(step)

    def _slices(self, step: Control, ref: Ref, item: Array) -> Ref:
        if not _agree(item.shape, ref.strides[1:], item._strides):
            pitch = item.size * item.dtype.itemsize
            ref = self._as(ref, new_form(item.dtype, ref.shape, (pitch, *item._strides))).whole
        step.sliced.append(Sliced(ref, value := Value(item, ref.value.device, step)))
        return value.whole

    def _loop(self, node: Node, graph: Graph, length: int, reverse: bool, *operands: Sequence[Node]) -> list[Ref]:
        step, forms = Control(node.name), iter([each._form for each in graph.inputs])
        step.length, step.reverse = length, reverse
        carried, sliced, fixed = ([(self.refs[x], next(forms)) for x in each] for each in operands)
        inputs, finals, passed, outputs = list[Ref](), list[Ref](), list[Passed](), list[tuple[Node, "Array"]]()
        for place, ((ref, form), given, output) in enumerate(zip(carried, graph.inputs, graph.outputs, strict=False)):
            if output is given and (place or node.op is control.scan):  # it never changes
                inputs.append(self._laid_out(ref, form))
                finals.append(inputs[-1])
                continue
            passed.append(Passed(self._as(ref, form), Value(form, ref.value.device, step)))
            step.results.append(Value(form, ref.value.device, step))
            inputs.append(passed[-1].inner.whole)
            finals.append(step.results[-1].whole)
            outputs.append((output, form))
        inputs += [*[self._slices(step, *each) for each in sliced], *[self._laid_out(*each) for each in fixed]]
        for output, form in list(zip(graph.outputs, node._form, strict=True))[len(carried) :]:
            assert output.device is not None
            step.results.append(Value(form, output.device, step))
            finals.append(step.results[-1].whole)
            outputs.append((output, ops.empty(form.shape[1:], dtype=form.dtype, device=META)))
        step.bodies.append(self._body(graph, inputs, outputs))
        step.bodies[0].passed = passed
        self._finished(step)
        return [self._as(ref, form).whole for ref, form in zip(finals, node._form, strict=True)]

    def _branch(self, node: Node, graphs: Sequence[Graph], index: Node, operands: Sequence[Node]) -> list[Ref]:
        """A body may take the memory of an operand that is like one of its results."""
        step, refs = Control(node.name), [self.refs[x] for x in operands]
        step.index, kinds = self.refs[index], {(form.shape, form.dtype.name) for form in node._form}
        whole = [ref.value for ref in refs if ref == ref.value.whole and (ref.shape, ref.dtype.name) in kinds]
        outers = [value for value in dict.fromkeys(whole) if value not in self.constants and not value.same]
        for graph in graphs:
            inners, around, self.steps = {x: Value(x.form, x.device, step) for x in outers}, self.steps, []
            given = [ref._replace(value=inners.get(ref.value, ref.value)) for ref in refs]
            inputs = [self._laid_out(ref, x._form) for ref, x in zip(given, graph.inputs, strict=True)]
            copying, self.steps = self.steps, around
            body = self._body(graph, inputs, list(zip(graph.outputs, node._form, strict=True)))
            step.bodies.append(Body([Passed(*each) for each in inners.items()], copying + body.steps, body.results))
        step.results = [Value(form, y.device, step) for form, y in zip(node._form, step.bodies[0].results, strict=True)]
        self._finished(step)
        return [value.whole for value in step.results]

    def _perform(self, node: Node, procedure: Procedure, operands: Sequence[Node]) -> list[Ref]:
        device = node.device or CPU
        refs = [self.refs[x] for x in operands]
        step: Opaque
        if self._target.is_generated and (emitter := current_emitter()) is not None:
            for place, form in zip(procedure.written, node._form, strict=False):
                refs[place] = self._as(refs[place], form).whole
            code = loaded("building").build(procedure, [ref.strides for ref in refs], emitter, device)
            step = Perform(code, refs, procedure.written)
        else:
            step = Callback(lambda *arrays: interpret(procedure, arrays, device), refs)
        step.results = [Value(form, device, step) for form in node._form]
        self.steps.append(step)
        return [value.whole for value in step.results]

    def rearrange(self, wanted: Sequence[Node], emitter: Emitter | None) -> None:
        """Simplify the loops and branches. With an emitter, let routines do what they can."""
        values, steps = [self.refs[node].value for node in wanted], [*filter(None, self._early), *self.steps]
        if not (any(type(step) is Control for step in steps) or (emitter and may_have_regions(emitter, steps))):
            return
        steps = simplified(steps, values)
        if emitter is not None:
            steps = with_regions(emitter, with_fission(steps), values, self.constants)
        for step in steps:
            if type(step) is Control:
                list_uses(step)
        self.steps, self._early = steps, {None: None}
