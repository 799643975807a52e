"""A call of a whole graph: checking its inputs, and giving its results memory of their own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._ffi import set_scalar
from arrayx._operands.conversion import asarray, is_array
from arrayx.devices import as_device, common_device, default_device
from arrayx.onnx._graphs import Fixed, as_operand

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._dtypes import DType
    from arrayx.onnx._graphs import Graph


class Declared(NamedTuple):
    name: str
    dtype: DType | None  # None for a sequence or an optional
    shape: tuple[int | str, ...] | None  # a string stands for any length

    def checked(self, value: Any) -> Any:
        if self.dtype is None:
            return (
                list(map(asarray, value))
                if isinstance(value, list | tuple)
                else value
                if value is None
                else asarray(value)
            )
        x = asarray(value) if hasattr(value, "dtype") else asarray(value, dtype=self.dtype)
        if x.dtype is not self.dtype:
            raise error(
                TypeError, f"the input {self.name!r} must be {self.dtype}, not {x.dtype}; convert it with astype"
            )
        if self.shape is not None and not (
            x.ndim == len(self.shape)
            and all(type(n) is str or n == m for n, m in zip(self.shape, x.shape, strict=True))
        ):
            raise error(ValueError, f"the input {self.name!r} must have shape {self.shape}, not {x.shape}")
        return x


class Program:
    def __init__(self, graph: Graph, inputs: Sequence[Declared]) -> None:
        self._graph, self._inputs = graph, inputs

    def __deepcopy__(self, memo: object) -> Program:
        return self

    def run(self, args: Sequence[Any], weights: Sequence[Any]) -> Any:
        def result(value: Any) -> Any:
            if type(value) is list:
                return list(map(result, value))
            if (y := as_operand(value)) is None:
                return None
            is_own = type(value) is not Fixed and y._is_root and id(y) not in taken
            taken.add(id(y))
            return set_scalar(y if is_own else ops.cast(y, y.dtype), False)

        device = common_device(filter(is_array, (*args, *weights[:1]))) or as_device(None)
        with default_device(device):
            given = [*[each.checked(x) for each, x in zip(self._inputs, args, strict=True)], *weights]
            taken = set(map(id, given))
            results = tuple(map(result, self._graph.run(given, {})))
        return results[0] if len(results) == 1 else results
