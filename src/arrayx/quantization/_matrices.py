"""What takes the place of a weight. Each is an operand of any op, and a module, which its owner saves and moves."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Self

from arrayx import ops
from arrayx._array import Array
from arrayx._base.errors import error, shown
from arrayx._dispatch.casting import cast_for
from arrayx._dispatch.stand_ins import attributes_of
from arrayx._dtypes import HALVES, as_dtype, float32, promote
from arrayx._ffi import active, hollow
from arrayx._operands.conversion import adapt, is_array
from arrayx._rules.inference import rounded_tokens
from arrayx._table import ROWS
from arrayx._table.formats import FORMATS
from arrayx.nn._module import Module
from arrayx.quantization._rounding import encoded, padded, require_writable, rounded, stored_columns

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import DTypeLike
    from arrayx._dtypes import DType
    from arrayx.devices import Device
    from arrayx.nn._parameter import Parameter


def _through(op: Callable[..., Array], is_reflected: bool = False) -> Callable[[Any, Any], Array]:
    return (lambda self, other: op(other, self)) if is_reflected else (lambda self, other: op(self, other))


class Matrix(Module):
    """Its rows are rounded, and if it `is_transposed` they are its columns."""

    ndim, _tracker, _is_traceable = 2, None, True
    __array_ufunc__ = None  # so that NumPy's arrays leave their operators to those here

    def __init__(self, format: str) -> None:
        super().__init__()
        self.format, self.is_transposed = format, False

    def _operand_state(self) -> tuple[str, ...]:
        """Return the attributes that an op reads, for a trace to guard."""
        raise NotImplementedError

    def _stored_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _like(self) -> Array:
        raise NotImplementedError

    def _rows(self, select: Callable[[Array], Array]) -> Array:
        """Return the values of some of the stored rows."""
        raise NotImplementedError

    def _times(self, x: Array, bias: Any) -> Array:
        """Return `linear` with the stored rows."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of its values."""
        return self._stored_shape()[:: -1 if self.is_transposed else 1]

    @property
    def dtype(self) -> DType:
        """The floating dtype of its values, which `to` changes."""
        return self._like().dtype

    @property
    def device(self) -> Device:
        """The device that holds it."""
        return self._like().device

    def _with(self, **changes: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(attributes_of(self), **changes)
        return other

    @property
    def T(self) -> Self:
        """The transpose, which shares its memory."""
        return self._with(is_transposed=not self.is_transposed)

    mT = T

    def dequantize(self) -> Array:
        """Return its values, in a new array."""
        values = self._rows(lambda rows: rows)
        return values.T if self.is_transposed else values

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        if self.is_transposed or isinstance(key, tuple) or getattr(key, "dtype", None) == "bool":
            return self.dequantize()[key]
        return self._rows(lambda rows: rows[key])

    def __dlpack__(self, **options: Any) -> Any:
        if options.get("copy") is False:
            raise error(BufferError, "its values are computed, and cannot be shared")
        return self.dequantize().detach().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._like().__dlpack_device__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise error(ValueError, "its values are computed, and cannot be shared")
        return self.dequantize().__array__(dtype)

    __matmul__, __rmatmul__ = _through(ops.matmul), _through(ops.matmul, True)
    __add__, __radd__ = _through(ops.add), _through(ops.add, True)
    __sub__, __rsub__ = _through(ops.subtract), _through(ops.subtract, True)
    __mul__, __rmul__ = _through(ops.multiply), _through(ops.multiply, True)
    __truediv__, __rtruediv__ = _through(ops.divide), _through(ops.divide, True)
    __pow__, __rpow__ = _through(ops.pow), _through(ops.pow, True)
    __lt__, __le__ = _through(ops.less), _through(ops.less_equal)
    __gt__, __ge__ = _through(ops.greater), _through(ops.greater_equal)
    __eq__, __ne__, __hash__ = _through(ops.equal), _through(ops.not_equal), object.__hash__  # type: ignore[assignment]

    def __neg__(self) -> Array:
        return -self.dequantize()

    def __abs__(self) -> Array:
        return abs(self.dequantize())

    def __getattr__(self, name: str) -> Any:
        """An array's other attributes are those of its values, which cannot be written to."""
        if name.startswith("_") or not hasattr(Array, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        if name in ("grad", "requires_grad"):
            return getattr(self._like(), name)
        return getattr(ops.broadcast_to(self.dequantize(), self.shape), name)

    @property
    def size(self) -> int:
        """The number of its values."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return sum(x.nbytes for x in self.state_dict().values())

    def _state_for(self, other: Matrix) -> dict[str, Array]:
        """Return the state that gives this the values of another of its shape."""
        raise NotImplementedError

    def _product(self, op: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """Return the result of an op that can read the rows as they are, or else None."""
        x, weight, *rest = args
        if op is ops.linear and weight is self and not self.is_transposed and is_array(x):
            return self._times(x, *rest)
        if op is ops.matmul and weight is self and self.is_transposed and is_array(x):
            return self._times(x, 0)
        if op is ops.matmul and x is self and not self.is_transposed and is_array(weight):
            return self._times(weight, 0) if weight.ndim < 2 else self._times(weight.mT, 0).mT
        if x is not self or self.is_transposed:
            return None
        if op is ops.embedding or (op is ops.gather and len(weight) == 1 and rest == [0]):
            return self._rows(lambda rows: op(rows, weight, *rest))
        return None

    def __arrayx_dispatch__(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def values(arg: Any) -> Any:
            return tuple(map(values, arg)) if type(arg) is tuple else arg.dequantize() if arg is self else arg

        if any(target is self for target in args[: ROWS[op.__name__].targets]):
            raise error(TypeError, "a quantized matrix cannot be written to; change the model, and quantize it again")
        found = self._product(op, args) if len(args) > 1 else None
        return op(*values(args), **kwargs) if found is None else found

    def extra_repr(self) -> str:
        return f"{self.format}, shape={self.shape}, dtype={self.dtype}"


class QuantizedMatrix(Matrix):
    """A matrix in a quantized format, from `quantize` or from a GGUF file. `blocks` has a row of uint8 for each row.

    Products and embeddings read it as it is. Any other op gets its values, and a write raises. Its one entry in a
    `state_dict` is named after the format. `columns` leaves out the zeros that fill each row's last block.
    """

    def __init__(self, blocks: Array, format: str, *, columns: int | None = None, dtype: DTypeLike = float32) -> None:
        super().__init__(format)
        if not is_array(blocks) or not isinstance(format, str) or format not in FORMATS or as_dtype(dtype).kind != "f":
            raise error(ValueError, f"expected an array, a floating dtype, and one of the formats {', '.join(FORMATS)}")
        *lead, stored = ops.dequantize(hollow(blocks), format).shape
        self.columns = stored if columns is None else columns
        if len(lead) != 1 or stored_columns(self.columns, format) != stored or self.columns < 0:
            raise error(ValueError, f"blocks of shape {blocks.shape} are no matrix with {shown(self.columns)} columns")
        self.register_buffer(format, blocks)
        self.register_buffer("_kind", ops.empty(0, dtype=dtype, device=blocks.device), persistent=False)

    @property
    def blocks(self) -> Array:
        """Its bytes."""
        return getattr(self, self.format)  # type: ignore[no-any-return]

    def _operand_state(self) -> tuple[str, ...]:
        return self.format, "is_transposed", "columns", "_kind"

    def _some_rows(self, rows: slice) -> Any:
        return self._with(**{self.format: self.blocks[rows]})

    def _state_for(self, other: Matrix) -> dict[str, Array]:
        rows = other.T if self.is_transposed else other
        if isinstance(rows, QuantizedMatrix) and rows.format == self.format and not rows.is_transposed:
            return {self.format: rows.blocks}
        require_writable(self.format)
        return {self.format: encoded(rows.dequantize().detach(), self.format, "the matrix")}

    def _stored_shape(self) -> tuple[int, ...]:
        return self.blocks.shape[0], self.columns

    def _like(self) -> Array:
        return self._kind  # type: ignore[no-any-return]

    def _rows(self, select: Callable[[Array], Array]) -> Array:
        values = ops.dequantize(select(self.blocks), self.format)
        return adapt(values[..., : self.columns] if values.shape[-1] > self.columns else values, self.dtype, None, None)

    def _times(self, x: Array, bias: Any) -> Array:
        dtype = promote(promote(x.dtype, self.dtype), bias.dtype if is_array(bias) else self.dtype)
        if active.casting and dtype is float32:
            dtype = cast_for("linear", x.device) or dtype
        if (dtype is not float32 and dtype not in HALVES) or x.shape[-1:] != (self.columns,):
            return ops.linear(x, self._rows(lambda rows: rows), bias)
        x = padded(adapt(x, dtype, None, None), stored_columns(self.columns, self.format))
        return ops.quantized_linear(x, self.blocks, bias, self.format)


class FakeQuantizedMatrix(Matrix):
    """A parameter that is used as if it were quantized, and learns as if it were not. It comes from `fake_quantize`."""

    def __init__(self, original: Parameter, format: str) -> None:
        super().__init__(format)
        require_writable(format)
        self.original, self._is_stored_transposed = original, False

    def _operand_state(self) -> tuple[str, ...]:
        return "format", "is_transposed", "original", "_is_stored_transposed"

    def _some_rows(self, rows: slice) -> Any:
        return self._with(original=self.original[rows])

    def _state_for(self, other: Matrix) -> dict[str, Array]:
        return {"original": other.dequantize()}

    def _stored(self) -> Array:
        return self.original.T if self._is_stored_transposed else self.original

    def _stored_shape(self) -> tuple[int, ...]:
        return self._stored().shape

    def _like(self) -> Array:
        return self.original

    def _rows(self, select: Callable[[Array], Array]) -> Array:
        return rounded(select(self._stored()), self.format)

    def _times(self, x: Array, bias: Any) -> Array:
        if self.format == "int8" and x.dtype.kind == "f" and x.ndim:
            x = adapt(rounded_tokens(adapt(x, float32, None, None)), x.dtype, None, None)
        return ops.linear(x, self._rows(lambda rows: rows), bias)
