"""`quantize` and `fake_quantize`: finding a model's weights, and copying it with others in their place."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from arrayx._base.errors import error, shown, suggestion
from arrayx._operands.conversion import is_array
from arrayx.nn import Module, Parameter
from arrayx.quantization._matrices import FakeQuantizedMatrix, Matrix, QuantizedMatrix
from arrayx.quantization._rounding import encoded, require_writable, rounded

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

_Model = TypeVar("_Model", bound=Module)


def _quantized(x: Array, format: str, name: str) -> QuantizedMatrix:
    if x.ndim != 2 or x.dtype.kind != "f":
        raise error(ValueError, f"{name} must be a matrix of real floats, not {x.dtype} of shape {x.shape}")
    return QuantizedMatrix(encoded(x, format, name), format, columns=x.shape[1], dtype=x.dtype)


def _chosen(model: Module, skip: str | Iterable[str]) -> dict[int, tuple[str, Any, bool]]:
    """Return each weight with its path, and whether it is used transposed. One that is tied comes once."""
    if not isinstance(model, Module):
        raise error(TypeError, f"expected a module or an array, not {type(model).__name__}")
    modules, found = dict(model.named_modules(remove_duplicate=False)), dict[int, tuple[str, Any, bool]]()
    members = modules | dict(model.named_parameters(remove_duplicate=False))
    skipped = [skip] if isinstance(skip, str) or not isinstance(skip, Iterable) else list(skip)
    if not all(isinstance(path, str) for path in skipped):
        raise error(TypeError, f"skip must be a path such as 'layers.0', or several, not {shown(skip)}")
    for path, module in modules.items():
        for name, is_transposed in module._quantizable_weights().items():
            whole = f"{path}.{name}".lstrip(".")
            if is_transposed is None:
                skipped.append(whole)
            elif isinstance(weight := members.get(whole), Parameter | FakeQuantizedMatrix) and weight.dtype.kind == "f":
                found.setdefault(id(weight), (whole, weight, is_transposed))
    for path in skipped:
        if path not in members:
            raise error(ValueError, f"the model has no {path!r} to skip.{suggestion(path, members)}")
        for name, member in members.items():
            if f"{name}.".startswith(f"{path}.".lstrip(".")) or f"{name}.original" == path:
                found.pop(id(member), None)
    return found


def _replaced(model: _Model, skip: str | Iterable[str], make: Callable[[Any, bool, str], Matrix]) -> _Model:
    made = {
        key: make(weight, is_transposed, path) for key, (path, weight, is_transposed) in _chosen(model, skip).items()
    }
    result = copy.deepcopy(model, dict(made))
    for module in list(result.modules()):
        for name, member in module._own_members("parameter"):
            if isinstance(member, Matrix):
                module._register_member("module", name, member, replace=True)
    return result


def _floats(weight: Any) -> Any:
    return weight.original if isinstance(weight, FakeQuantizedMatrix) else weight


@overload
def quantize(model: _Model, format: str, *, skip: str | Iterable[str] = ()) -> _Model: ...
@overload
def quantize(model: Array, format: str) -> QuantizedMatrix: ...
def quantize(model: Any, format: str, *, skip: str | Iterable[str] = ()) -> Any:
    """Return a copy of a model whose linear and embedding weights are "int8", "q8_0" or "q4_0", or one such matrix.

    `skip` has the paths of modules or weights to leave. Those that are quantized already are left too.

    >>> model = arrayx.quantization.quantize(arrayx.nn.Linear(64, 2), "q4_0")
    >>> model.weight
    QuantizedMatrix(q4_0, shape=(2, 64), dtype=float32)
    >>> {name: x.nbytes for name, x in model.state_dict().items()}
    {'bias': 8, 'weight.q4_0': 72}
    """
    require_writable(format)

    def make(weight: Any, is_transposed: bool, path: str) -> Matrix:
        values = _floats(weight).detach()
        matrix = _quantized(values.T if is_transposed else values, format, repr(path))
        matrix.is_transposed = is_transposed
        return matrix

    return _quantized(model.detach(), format, "the array") if is_array(model) else _replaced(model, skip, make)


@overload
def fake_quantize(model: _Model, format: str, *, skip: str | Iterable[str] = ()) -> _Model: ...
@overload
def fake_quantize(model: Array, format: str) -> Array: ...
def fake_quantize(model: Any, format: str, *, skip: str | Iterable[str] = ()) -> Any:
    """Return a copy of a model that computes what `quantize` would, and can be trained. `quantize` it afterwards.

    An array gives the values that the format would hold along its last axis. Gradients pass the rounding unchanged.

    >>> arrayx.quantization.fake_quantize(arrayx.asarray([-8.0, 0.4, 2.6]), "q4_0")
    Array([-8.,  0.,  3.])
    """
    require_writable(format)

    def make(weight: Any, is_transposed: bool, path: str) -> Matrix:
        matrix = FakeQuantizedMatrix(copy.deepcopy(_floats(weight)), format)
        matrix.is_transposed = matrix._is_stored_transposed = is_transposed
        return matrix

    if not is_array(model):
        return _replaced(model, skip, make)
    if not model.ndim or model.dtype.kind != "f":
        raise error(ValueError, f"expected real floats with an axis, not {model.dtype} of shape {model.shape}")
    return rounded(model, format)
