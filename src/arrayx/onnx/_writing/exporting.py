"""From a function and its arguments to a file."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import onnx
from onnx import helper

from arrayx._base.errors import error
from arrayx._dispatch.levels import concrete, detach
from arrayx._files.atomic import write_atomically
from arrayx._files.streams import write_all
from arrayx._graph.buffers import key_of
from arrayx._graph.signatures import as_array_if_numpys
from arrayx._operands.conversion import is_array
from arrayx._transforms.trees import flatten, tree_map
from arrayx.nn import Module
from arrayx.onnx._loading import PARAMETERS_KEY
from arrayx.onnx._model import Model
from arrayx.onnx._tensors import CODES
from arrayx.onnx._writing import control, elementwise, images, layers, reductions, structure  # noqa: F401
from arrayx.onnx._writing.builder import OPSET, Unexportable
from arrayx.onnx._writing.merging import Merger, bytes_of
from arrayx.onnx._writing.probing import Axes, probed
from arrayx.onnx._writing.tracing import of_leaves

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import IO

    from arrayx._base.typing import Array

_IR_VERSION = 9  # the first that has the opset
MOST_INLINE = 2**31 - 2**26  # bytes of weights: protobuf holds 2 GiB
_LEAST_EXTERNAL = 1024  # bytes
_ALIGNMENT = 4096  # of external data, for runtimes that map it


def _input_names(f: Callable[..., Any], args: tuple[Any, ...]) -> list[str]:
    """An array has the name of its parameter, with a number if that holds several."""
    if isinstance(f, Model):
        return list(f.input_names[: len(args)])
    try:
        given = inspect.signature(f.forward if isinstance(f, Module) else f).bind_partial(*args).arguments
    except (TypeError, ValueError):
        given = {"input": args}
    counts = {name: sum(map(is_array, flatten(arg)[0])) for name, arg in given.items()}
    return [f"{name}_{i}" if count > 1 else name for name, count in counts.items() for i in range(count)]


def _named(what: str, given: Any, defaults: list[str]) -> list[str]:
    if given is None:
        return defaults
    if isinstance(given, str) or not all(isinstance(name, str) and name for name in given):
        raise error(TypeError, f"{what}_names must be a list of names, not {given!r}")
    if len(given) > len(defaults):
        raise error(ValueError, f"{len(given)} names were given for {len(defaults)} {what}s")
    return [*given, *defaults[len(given) :]]


def _dynamic(dynamic_axes: Any, names: list[str], arrays: list[Array]) -> tuple[Axes, dict[str, int]]:
    """Also return each name's length in the example."""
    if not isinstance(dynamic_axes, Mapping):
        raise error(TypeError, "dynamic_axes must be a dict, such as {'x': {0: 'batch'}}")
    axes, example = Axes(), dict[str, int]()
    for place, (name, x) in enumerate(zip(names, arrays, strict=True)):
        given = dynamic_axes.get(name, ())
        for axis, label in (given if isinstance(given, Mapping) else {i: f"{name}_{i}" for i in given}).items():
            if not (isinstance(axis, int) and -x.ndim <= axis < x.ndim and isinstance(label, str)):
                raise error(ValueError, f"the input {name!r} of shape {x.shape} has no axis {axis!r} to name {label!r}")
            if example.setdefault(label, x.shape[axis]) != x.shape[axis]:
                raise error(
                    ValueError, f"the axes named {label!r} have the lengths {example[label]} and {x.shape[axis]}"
                )
            axes[place, axis % x.ndim] = list(example).index(label)
    return axes, example


def _write(model: Any, weights: dict[str, Array], file: Any) -> None:
    is_path = isinstance(file, str | os.PathLike)
    is_large = sum(x.nbytes for x in weights.values()) > MOST_INLINE
    if is_large and not is_path:
        raise error(ValueError, "a model of 2 GB or more keeps its weights in a second file; export it to a path")
    external = []
    for name, x in weights.items():
        tensor = model.graph.initializer.add(name=name, data_type=CODES[x.dtype.name], dims=x.shape)
        if is_large and x.nbytes >= _LEAST_EXTERNAL:
            external.append((tensor, x))
        else:
            tensor.raw_data = bytes(bytes_of(x))

    def write_data(stream: IO[bytes]) -> None:
        offset = 0
        for tensor, x in external:
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (
                ("location", f"{os.path.basename(file)}.data"),
                ("offset", offset),
                ("length", x.nbytes),
            ):
                tensor.external_data.add(key=key, value=str(value))
            write_all(stream, bytes_of(x))
            write_all(stream, bytes(gap := -x.nbytes % _ALIGNMENT))
            offset += x.nbytes + gap

    if external:
        write_atomically(f"{os.fspath(file)}.data", write_data)
    if is_path:
        write_atomically(os.fspath(file), lambda stream: write_all(stream, model.SerializeToString()))
    else:
        write_all(file, model.SerializeToString())


def export(
    f: Callable[..., Any],
    args: tuple[Any, ...],
    file: Any,
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    dynamic_axes: Any,
) -> None:
    args = tree_map(as_array_if_numpys, args)
    call, arrays = of_leaves(f, args, is_array)
    inputs = _named("input", input_names, _input_names(f, args))
    axes, example = _dynamic(dynamic_axes, inputs, arrays)
    state = f.state_dict() if isinstance(f, Module) else {}
    try:
        probes = probed(call, arrays, axes, example)
        count = len((builders := list(probes.values()))[0].outputs)
        usual = (
            f.output_names if isinstance(f, Model) else [f"output_{i}" if count > 1 else "output" for i in range(count)]
        )
        names = inputs + _named("output", output_names, list(usual)[:count])
        if len(set(names)) < len(names) or not set(dynamic_axes) <= set(names):
            raise error(
                ValueError, f"the names of inputs and outputs, {names}, must differ and include those in dynamic_axes"
            )
        merger = Merger({key_of(concrete(detach(x))): name for name, x in state.items() if is_array(x)}, names)
        graph = merger.graph(builders, names, dict(zip(zip(*probes, strict=True), example, strict=True)))
    except Unexportable as cause:
        raise error(ValueError, f"the function {cause}") from None
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, producer_name="arrayx", ir_version=_IR_VERSION, opset_imports=opsets)
    if isinstance(f, Module):
        learnt = {key_of(concrete(detach(x))) for x in f.parameters()}
        parameters = [name for name, x in merger.weights.items() if key_of(x) in learnt]
        helper.set_model_props(model, {PARAMETERS_KEY: json.dumps(parameters)})
    _write(model, merger.weights, file)
