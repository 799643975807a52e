"""Running the merged graph beside the function, at lengths where their ops cannot be compared."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from onnx import helper

from arrayx import ops
from arrayx._dtypes import float32
from arrayx._operands.conversion import is_array
from arrayx._standard.data_types import finfo
from arrayx._transforms.tape import no_grad
from arrayx._transforms.trees import flatten
from arrayx.onnx._loading import load
from arrayx.onnx._tensors import CODES
from arrayx.onnx._writing.builder import OPSET, Builder
from arrayx.onnx._writing.merging import Merger

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array


def _sample(like: Array, shape: tuple[int, ...], phase: int) -> Array:
    """Floats are all different, as an example's may be zeros. Others are the example's, as they may be indices."""
    turns = ops.reshape(ops.arange(math.prod(shape), device=like.device), shape)
    if like.dtype.kind == "f" or not like.size:
        return ops.cast(0.5 + 0.4 * ops.sin(1.7 * turns + phase), like.dtype)
    return ops.gather(ops.reshape(like, -1), (turns % like.size,), 0)


def _are_close(got: Array, want: Array) -> bool:
    if got.shape != want.shape:
        return False
    is_same = (got == want) | (ops.isnan(got) & ops.isnan(want))
    if want.dtype.kind == "f" and want.size:
        largest = ops.max(ops.where(ops.isfinite(want), abs(want), 0))
        is_same |= abs(got - want) <= largest * math.sqrt(max(finfo(want.dtype).eps, finfo(float32).eps))
    return bool(ops.all(is_same))


def agrees(
    f: Callable[..., Any], examples: Sequence[Array], shapes: Sequence[tuple[int, ...]], builders: Sequence[Builder]
) -> bool:
    """The weights are passed as inputs, which spares a copy of them."""
    merger = Merger({}, ())
    graph = merger.graph(builders)
    for name, x in merger.weights.items():
        graph.input.append(helper.make_tensor_value_info(name, CODES[x.dtype.name], x.shape))
    model = load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)]), device=builders[0].device)
    weights = [x.to_device(builders[0].device) for x in merger.weights.values()]
    inputs = [_sample(x, shape, place) for place, (x, shape) in enumerate(zip(examples, shapes, strict=True))]
    try:
        with no_grad():
            got, want = (list(filter(is_array, flatten(y)[0])) for y in (model(*inputs, *weights), f(*inputs)))
    except (ValueError, IndexError):
        return False
    return len(got) == len(want) and all(map(_are_close, got, want))
