"""`load`: from a file to a `Model`."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import onnx
import onnx.inliner

from arrayx._base.errors import error
from arrayx._files import shards
from arrayx.devices import as_device
from arrayx.onnx._calling import Declared
from arrayx.onnx._model import Model
from arrayx.onnx._operators import OPERATORS
from arrayx.onnx._parsing import parsed
from arrayx.onnx._reading import Reader, opsets_of, reads_by_columns
from arrayx.onnx._tensors import dtype_of

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DeviceLike
    from arrayx.onnx._graphs import Graph

PARAMETERS_KEY = "arrayx.parameters"  # in the metadata of an exported module: their names, in JSON
_MOST_FIXED = 64  # elements of a constant that may hold sizes
# The inputs that are floats, and yet are not learnt.
_UNLEARNT = {"BatchNormalization": (3, 4), "QuantizeLinear": (1,), "DequantizeLinear": (1,)}


def _declared(value: Any) -> Declared:
    if not value.type.HasField("tensor_type"):
        return Declared(value.name, None, None)
    tensor = value.type.tensor_type
    lengths = [each.dim_value if each.dim_value > 0 else each.dim_param or "?" for each in tensor.shape.dim]
    dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    return Declared(value.name, dtype, tuple(lengths) if tensor.HasField("shape") else None)


def _weights(
    graph: Graph, initializers: set[str], stated: list[Any] | None
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return the constants that become parameters, and those that become buffers. The others stay fixed."""
    read, unlearnt, used = set[str](), set[str](), set(graph.outputs)
    for step in graph.steps:
        used.update(step.dying)
        read.update(name for place, name in enumerate(step.inputs) if place in OPERATORS[step.operator].read)
        unlearnt.update(name for place, name in enumerate(step.inputs) if place in _UNLEARNT.get(step.operator, ()))
    parameters, buffers, learnt = dict[str, "Array"](), dict[str, "Array"](), set(stated or ())
    for name, constant in graph.constants.items():
        x = constant.array
        is_weight = name in initializers and x.dtype.kind == "f" and x.ndim > 0
        if name in used and name not in read and (is_weight or x.size > _MOST_FIXED):
            (parameters if is_weight and name not in unlearnt and (stated is None or name in learnt) else buffers)[
                name
            ] = x
    return parameters, buffers


def _matrices(graph: Graph, parameters: dict[str, Array]) -> dict[str, bool]:
    """Return the weights that only products and embeddings read, and whether each has a column for each output."""
    uses = defaultdict[str, set[bool | None]](set)
    for step in graph.steps:
        for place, name in enumerate(step.inputs):
            is_table = (step.operator, place, step.options.get("axis", 0)) == ("Gather", 0, 0)
            uses[name].add(False if is_table else reads_by_columns(step.operator, place, step.options.get("transB", 0)))
    matrices = {name: uses[name] for name, x in parameters.items() if x.ndim == 2 and name not in graph.outputs}
    return {name: True in kinds for name, kinds in matrices.items() if kinds in ({False}, {True})}


def _model(proto: Any, path: str | None) -> Model:
    if not (proto.graph.output and proto.opset_import):
        raise ValueError("it is truncated, or is not an ONNX file: it lacks outputs or an opset")
    try:
        proto = onnx.inliner.inline_local_functions(proto) if proto.functions else proto
    except (RuntimeError, onnx.checker.ValidationError) as cause:
        raise ValueError(f"its functions are corrupt ({cause})") from None
    reader = Reader(opsets_of(proto.opset_import), path)
    graph = reader.graph(proto.graph, set())
    reader.require_support()
    stated = next((json.loads(each.value) for each in proto.metadata_props if each.key == PARAMETERS_KEY), None)
    parameters, buffers = _weights(graph, {tensor.name for tensor in proto.graph.initializer}, stated)
    constants = {name: x for name, x in graph.constants.items() if name not in parameters and name not in buffers}
    inputs = [_declared(each) for each in proto.graph.input if each.name in graph.inputs]
    graph = graph._replace(inputs=(*graph.inputs, *parameters, *buffers), constants=constants)
    return Model(graph, inputs, parameters, buffers, _matrices(graph, parameters))


def load(model: str | os.PathLike[str] | onnx.ModelProto, /, *, device: DeviceLike | None = None) -> Model:
    """Return an ONNX model, given its path, an `hf://` address or a `ModelProto`, as a module.

    The module takes the graph's inputs in order or by name, and returns one array or a tuple. A file that is damaged,
    or has an operator or a type that arrayx lacks, raises `ValueError` with the cause.
    """
    if not isinstance(model, str | os.PathLike | onnx.ModelProto):
        raise error(TypeError, f"expected a path or a ModelProto, not {type(model).__name__}")
    name = None if isinstance(model, onnx.ModelProto) else os.fspath(model)
    path = shards.downloaded(name) if name and name.startswith(shards.HUB) else name
    try:
        loaded = _model(model if path is None else parsed(path), path)
    except (
        ValueError,
        TypeError,
        RecursionError,
    ) as cause:  # damage gives a field another type, such as bytes for a string
        described = "the model" if name is None else repr(name)
        reason = str(cause).replace("load: ", "") if isinstance(cause, ValueError) else f"it is corrupt ({cause!s:.80})"
        raise error(ValueError, f"cannot read {described}: {reason}") from None
    return loaded.to(as_device(device))
