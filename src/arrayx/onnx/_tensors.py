"""The dtypes and the stored tensors of a model."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import onnx

from arrayx import ops
from arrayx._dtypes import DType, as_dtype
from arrayx._files.elements import read_array
from arrayx._files.streams import Reader
from arrayx._operands.conversion import asarray
from arrayx.devices import CPU

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_NAMES = {1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool"}
_NAMES |= {10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 14: "complex64", 15: "complex128", 16: "bfloat16"}
DTYPES = {code: as_dtype(name) for code, name in _NAMES.items()}
CODES = {dtype.name: code for code, dtype in DTYPES.items()}


def dtype_of(code: int) -> DType:
    if code not in DTYPES:
        kinds = onnx.TensorProto.DataType
        raise ValueError(f"it uses the type {kinds.Name(code) if code in kinds.values() else code}, which arrayx lacks")
    return DTYPES[code]


def _external_path(model: str | None, location: str) -> str:
    """A link may also lead to the folder of the model's real file, as in the hub's cache."""
    if model is None:
        raise ValueError(f"its data is in the file {location!r}; load the model by its path")
    path, folder = os.path.realpath(os.path.join(os.path.dirname(model), location)), os.path.dirname(model)
    is_plain = not os.path.isabs(location) and os.pardir not in location.split(os.sep)
    is_within = path.startswith(os.path.join(os.path.realpath(folder), ""))
    if not (is_plain and (is_within or os.path.dirname(path) == os.path.dirname(os.path.realpath(model)))):
        raise ValueError(f"its data is in {location!r}, which is outside the model's folder")
    if not os.path.isfile(path):
        raise ValueError(f"its data is in the file {location!r}, which is missing")
    return path


def _external(tensor: Any, model: str | None) -> Array:
    place = {entry.key: entry.value for entry in tensor.external_data}
    location, offset = place.get("location"), int(place.get("offset", 0))
    path = model if location is None and model else _external_path(model, location or "")
    if not 0 <= offset <= (size := os.path.getsize(path)):
        raise ValueError(f"its data starts at byte {offset}, in a file of {size}")
    with open(path, "rb") as file:
        file.seek(offset)
        reader = Reader(file, min(size - offset, int(place.get("length", size))))
        x = read_array(reader, dtype_of(tensor.data_type), tuple(tensor.dims), CPU)
    if location is None and reader.left:
        raise ValueError(f"there is more data than its shape, {x.shape}, holds")
    return x


def array_of(tensor: Any, model: str | None, by_columns: bool = False) -> Array:
    """Return a `TensorProto` on the CPU. `model` is the path of the file that it is from.

    A matrix may lie `by_columns` in memory, which the products read without packing it.
    """
    if by_columns and len(tensor.dims) == 2:
        x = array_of(tensor, model)
        return ops.cast(x.T, x.dtype, row_major=True).T
    try:
        dtype = dtype_of(tensor.data_type)
        if min(tensor.dims, default=0) < 0:
            raise ValueError(f"its shape is {tuple(tensor.dims)}")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            return _external(tensor, model)
        return ops.cast(asarray(onnx.numpy_helper.to_array(tensor), device=CPU), dtype)
    except (ValueError, OverflowError) as cause:
        raise ValueError(f"in tensor {tensor.name!r}, {cause}") from None
