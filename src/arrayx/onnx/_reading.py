"""ONNX's nodes as steps. An operator that has no function here is replaced by the body that its standard gives it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import onnx

from arrayx import ops
from arrayx._dispatch.modes import apart_from_modes
from arrayx._operands.conversion import asarray, is_array
from arrayx.devices import CPU
from arrayx.onnx import (  # noqa: F401
    _arithmetic,
    _arrangement,
    _control,
    _images,
    _indexing,
    _layers,
    _quantized,
    _recurrent,
    _reductions,
    _sampling,
    _signals,
)
from arrayx.onnx._fusing import fused
from arrayx.onnx._graphs import Fixed, Graph, Scope, Step
from arrayx.onnx._operators import NEWEST_OPSET, OPERATORS, operator
from arrayx.onnx._tensors import CODES, array_of, dtype_of

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence, Set

    from arrayx._base.typing import Array

_DTYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "output_datatype", "precision"}
_NUMBERS = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}
_NOT_STANDARD = "Attending", "Function"
_MOST_BODIES = 64  # of one node


def opsets_of(imports: Iterable[Any]) -> dict[str, int]:
    return {"" if each.domain == "ai.onnx" else each.domain: each.version for each in imports}


def reads_by_columns(operator: str, place: int, is_transposed: object) -> bool | None:
    """Return whether an input is a product's weight with a column for each output, or None if it is no such weight."""
    return not is_transposed if place == 1 and operator in ("MatMul", "MatMulInteger", "Gemm") else None


def _graphs_in(step: Step) -> list[Graph]:
    return [value for value in step.options.values() if type(value) is Graph]


def _with_deaths(steps: Sequence[Step], outputs: Sequence[str]) -> tuple[Step, ...]:
    """Leave out the steps that no output needs, and say where each value is used last."""
    needed, kept = set(outputs), list[Step]()
    for step in reversed(steps):
        if not needed.isdisjoint(filter(None, step.outputs)):
            used = {*step.inputs, *[name for graph in _graphs_in(step) for name in graph.borrowed]} - {""}
            kept.append(step._replace(dying=tuple(used - needed)))
            needed |= used
    return tuple(reversed(kept))


class Reader:
    """It collects what is `unsupported`, so that one error can name it all."""

    def __init__(self, opsets: dict[str, int], path: str | None = None, given: dict[str, Any] | None = None) -> None:
        self._opsets, self._path, self._given = opsets, path, given or {}  # the attributes of a function's caller
        self.unsupported: dict[str, None] = {}

    def _attributes(self, node: Any) -> dict[str, Any]:
        found = {
            each.name: self._given.get(each.ref_attr_name) if each.ref_attr_name else each for each in node.attribute
        }
        return {name: each for name, each in found.items() if each is not None}

    def _value(self, name: str, attribute: Any, known: Set[str]) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return self.graph(value, known)
        if isinstance(value, onnx.TensorProto):
            return array_of(value, self._path)
        if name in _DTYPE_ATTRIBUTES and type(value) is int:
            return dtype_of(value) if value else None
        if type(value) is list:
            return [item.decode() if type(item) is bytes else item for item in value]
        return value.decode() if type(value) is bytes else value

    def _constant(self, node: Any) -> Array:
        for name, attribute in self._attributes(node).items():
            if is_array(value := self._value(name, attribute, set())):
                return value
            if name in _NUMBERS:
                return asarray(value, dtype=_NUMBERS[name], device=CPU)
        raise ValueError("it has a constant that is sparse or a string")

    def _step(self, node: Any, known: Set[str]) -> Step:
        domain, kind, attributes = "" if node.domain == "ai.onnx" else node.domain, node.op_type, self._attributes(node)
        step = Step(kind, node.name or next(iter(node.output), ""), tuple(node.input), tuple(node.output), {})
        opset = self._opsets.get(domain, 0)
        is_ours = not domain and kind in OPERATORS and kind not in _NOT_STANDARD
        is_known = is_ours and 0 < opset <= NEWEST_OPSET  # which spares the memory of all the standard's schemas
        schema = (
            onnx.defs.get_schema(kind, opset, domain) if not is_known and _has_schema(kind, opset, domain) else None
        )
        if is_known or (is_ours and schema and schema.since_version <= NEWEST_OPSET):
            signature, options = OPERATORS[kind].signature, {}
            for name, attribute in attributes.items():
                options[name] = self._value(name, attribute, known)
            context = {"opset": opset, "outputs": len(node.output), "scope": None}
            options |= {name: value for name, value in context.items() if name in signature.parameters}
            try:
                signature.bind(*node.input, **options)
            except TypeError as cause:
                self.unsupported[f"{kind} of opset {opset} ({cause})"] = None
            return step._replace(options=options)
        if schema and (schema.has_function or schema.has_context_dependent_function):
            whole = onnx.helper.make_node(kind, node.input, node.output, domain=domain)
            for name, attribute in attributes.items():
                whole.attribute.add().CopyFrom(attribute)
                whole.attribute[-1].name = name
            return step._replace(operator="Function", options={"body": Body(whole, self._opsets), "scope": None})
        self.unsupported[f"{domain}.{kind}".lstrip(".")] = None
        return step

    def steps(
        self,
        nodes: Iterable[Any],
        inputs: Sequence[str],
        outputs: Sequence[str],
        around: Set[str],
        stored: dict[str, Fixed] | None = None,
    ) -> Graph:
        known, constants, steps = {*around, *inputs}, dict[str, Fixed](), list[Step]()
        for node in nodes:
            if missing := [name for name in node.input if name and name not in known]:
                raise ValueError(
                    f"it is corrupt: a node of type {node.op_type!r} reads {missing[0]!r} before any makes it"
                )
            if node.op_type == "Constant" and len(node.output) == 1:
                constants[node.output[0]] = Fixed(self._constant(node))
            else:
                steps.append(self._step(node, known))
            known.update(node.output)
        if missing := [name for name in outputs if name not in known]:
            raise ValueError(f"it is corrupt: nothing makes its output {missing[0]!r}")
        kept = _with_deaths(fused(steps, (stored or {}) | constants), outputs)
        used = {*outputs, *[name for step in kept for name in step.dying]}
        own = {*inputs, *constants, *[name for step in kept for name in step.outputs]}
        return Graph(tuple(inputs), constants, kept, tuple(outputs), frozenset(used - own))

    def graph(self, proto: Any, around: Set[str]) -> Graph:
        """Its initializers are among its constants, and not its inputs."""
        if proto.sparse_initializer:
            raise ValueError("it has sparse initializers")
        by_columns = {
            name
            for node in proto.node
            for place, name in enumerate(node.input)
            if reads_by_columns(node.op_type, place, any(a.name == "transB" and a.i for a in node.attribute))
        }
        stored = {each.name: Fixed(array_of(each, self._path, each.name in by_columns)) for each in proto.initializer}
        inputs = [each.name for each in proto.input if each.name not in stored]
        graph = self.steps(proto.node, inputs, [each.name for each in proto.output], {*around, *stored}, stored)
        return graph._replace(constants=stored | graph.constants, borrowed=graph.borrowed - stored.keys())

    def require_support(self) -> None:
        if self.unsupported:
            raise ValueError(f"it has operators that arrayx lacks: {', '.join(self.unsupported)}")


def _has_schema(kind: str, opset: int, domain: str) -> bool:
    return 0 < opset < 2**31 and bool(onnx.defs.has(kind, opset, domain))


class Body:
    """The standard's own definition of a node, which may depend on the dtypes and the shapes of its inputs."""

    def __init__(self, node: Any, opsets: dict[str, int]) -> None:
        self._node, self._opsets, self._graphs = node, opsets, dict[tuple[Any, ...], Graph]()

    def _function(self, schema: Any, forms: tuple[Any, ...]) -> Any:
        opset = self._opsets[self._node.domain]
        if schema.has_context_dependent_function:
            types = [onnx.helper.make_tensor_type_proto(*form) if form else onnx.TypeProto() for form in forms]
            versions = schema.context_dependent_function_opset_versions
            version = max((each for each in versions if each <= opset), default=min(versions))
            texts = [each.SerializeToString() for each in types]
            text = schema.get_context_dependent_function_with_opset_version(
                version, self._node.SerializeToString(), texts
            )
        else:
            versions = schema.function_opset_versions
            text = schema.get_function_with_opset_version(
                max((v for v in versions if v <= opset), default=min(versions))
            )
        if not text:
            raise ValueError(f"these inputs and attributes do not suit {self._node.op_type}")
        return onnx.FunctionProto.FromString(text)

    def _graph(self, forms: tuple[Any, ...]) -> Graph:
        node = self._node
        schema = onnx.defs.get_schema(node.op_type, self._opsets[node.domain], node.domain)
        function = self._function(schema, forms)
        given = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.name}
        reader = Reader(
            self._opsets | opsets_of(function.opset_import), None, given | {a.name: a for a in node.attribute}
        )
        made = {name for each in function.node for name in each.output}
        graph = reader.steps(function.node, function.input, [y for y in function.output if y in made], set())
        reader.require_support()
        constants = graph.constants | {"": Fixed(ops.zeros(0, device=CPU))}  # for the outputs that are not asked for
        return graph._replace(constants=constants, outputs=tuple(y if y in made else "" for y in function.output))

    def __call__(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        arrays = [x.array if type(x) is Fixed else x for x in inputs]
        forms = tuple((CODES[x.dtype.name], tuple(map(int, x.shape))) if is_array(x) else None for x in arrays)
        if forms not in self._graphs:
            if len(self._graphs) == _MOST_BODIES:
                self._graphs.clear()
            self._graphs[forms] = apart_from_modes(self._graph, forms)  # as its constants outlive a trace
        graph = self._graphs[forms]
        return tuple(graph.run([*inputs, *[None] * (len(graph.inputs) - len(inputs))], {}))


@operator("Function")
def _call(*inputs: Any, body: Body, scope: Scope) -> tuple[Any, ...]:
    return body(inputs)
