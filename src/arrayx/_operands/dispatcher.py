"""The slow path of every op: foreign operands, hooks, mixed devices, and writes over saved values."""

from __future__ import annotations

from collections.abc import MutableSequence
from contextlib import suppress
from functools import reduce
from numbers import Number
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.foreign_callers import NUMPY_THROUGHOUT, are_shareable, is_within
from arrayx._base.sizes import is_symbol, with_examples, with_pinned
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import protect_saved
from arrayx._dispatch.subclasses import HOOKS, has_hook
from arrayx._dtypes import promote
from arrayx._ffi import active, backend_among, set_hook, set_scalar
from arrayx._generated.primitives import Primitives
from arrayx._operands.conversion import NUMPY_SCALARS, SCALAR_TYPES, as_operand, asarray, is_array, is_numpy, is_weak
from arrayx._operands.foreign import has_own_arithmetic
from arrayx._table import ROWS, Row
from arrayx.backend import BACKENDS
from arrayx.devices import CPU, as_device, common_device

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._base.typing import Array

_WEAK = frozenset(SCALAR_TYPES)


def _operands(row: Row, args: tuple[Any, ...]) -> Iterator[Any]:
    for param, arg in zip(row.params, args, strict=True):
        if param.role == "arrays":
            yield from arg
        elif param.role in ("array", "operand"):
            yield arg


def _arrays(row: Row, args: tuple[Any, ...]) -> list[Array]:
    return [operand for operand in _operands(row, args) if is_array(operand)]


def _converted(row: Row, args: tuple[Any, ...]) -> Iterator[Any]:
    device = common_device(_arrays(row, args))
    all_weak = all(map(is_weak, _operands(row, args)))
    for param, arg in zip(row.params, args, strict=True):
        if param.role == "arrays":
            yield tuple(as_operand(item, device) for item in arg)
        elif param.role == "array" or (param.role == "operand" and (all_weak or not is_weak(arg))):
            yield as_operand(arg, device)
        else:
            yield arg


def _with_numbers_as_arrays(args: tuple[Any, ...]) -> list[Any] | None:
    """Return the operands of an elementwise row, if only NumPy's scalars or the lack of any array led here."""
    kinds = [type(arg) for arg in args if not is_array(arg)]
    is_weak_alone = len(kinds) == len(args) and _WEAK.issuperset(kinds)
    if not (
        is_weak_alone or (any(map(NUMPY_SCALARS.get, kinds)) and _WEAK.issuperset(set(kinds) - NUMPY_SCALARS.keys()))
    ):
        return None
    if as_device(None) is not CPU or any(is_array(arg) and arg.device is not CPU for arg in args):
        return None
    return [asarray(arg) if is_weak_alone or type(arg) in NUMPY_SCALARS else arg for arg in args]


def _without_symbols(row: Row, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """A symbol that is an operand becomes a 0-d array, of the dtype that the number would take, or is pinned.

    A power has quicker loops for some exponents, which an array does not get.
    """
    operands = with_examples(list(_operands(row, args))[row.name == "where" :])
    if row.targets:
        operands = [operands[0], operands[-1]] if row.name == "update" else operands[:1]
    arrays, rest = list(filter(is_array, operands)), [x for x in operands if not is_array(x)]
    is_power = (args[1] if row.name == "update" else row.name) == "pow" and is_symbol(args[-1])
    if arrays and (row.formula or row.targets == 1) and _WEAK.issuperset(map(type, rest)) and not is_power:
        with suppress(OverflowError, TypeError, ValueError):
            dtype, device = reduce(promote, [*[x.dtype for x in arrays], *rest]), arrays[0].device
            if len(arrays) == 1 or all(x.dtype is dtype for x in arrays):
                return tuple(
                    set_scalar(ops.full((), arg, dtype=dtype, device=device), True)
                    if is_symbol(arg) and param.role == "operand" and param.name != "condition"
                    else with_pinned(arg)
                    for param, arg in zip(row.params, args, strict=True)
                )
    return with_pinned(args)  # type: ignore[no-any-return]


class _Dispatcher(Primitives):
    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        row = ROWS[name]
        if any(map(is_symbol, args)):
            args = (active.modes and listeners.on_symbols(name, args)) or _without_symbols(row, args)
        if row.formula and (operands := _with_numbers_as_arrays(args)):
            return getattr(ops, name)(*operands)
        for param, target in zip(row.params, args[: row.targets], strict=False):
            if not (is_array(target) or has_hook(target) or (param.role == "operand" and is_weak(target))):
                raise error(TypeError, f"the target of a write must be an arrayx array, not {type(target).__name__}")
        args = tuple(_converted(row, args))
        common_device(_arrays(row, args))
        for target in filter(is_array, args[: row.targets]):
            protect_saved(target)
        given = tuple(_operands(row, args))
        backend = HOOKS if any(map(has_hook, given)) else backend_among(given) or BACKENDS["cpu"]
        return getattr(backend, name)(*args)


class _OperatorDispatcher(_Dispatcher):
    """Leaves an operand of an unknown type to answer with its own reflected operator."""

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        kinds = [arg.dtype.kind if is_array(arg) and arg._is_scalar else type(arg) for arg in args]
        if name == "multiply" and {"i", "u"} & {*kinds} and {list, tuple} & {*kinds}:
            return NotImplemented  # the sequence repeats itself, as it does for NumPy's scalars
        for arg in args:
            known = type(arg) in NUMPY_SCALARS or is_array(arg) or is_weak(arg) or isinstance(arg, list | tuple | range)
            # Python would answer `==` by identity for these, where their elements are meant.
            known |= name in ("equal", "not_equal") and isinstance(arg, Number | MutableSequence | memoryview)
            if known or has_hook(arg):
                continue
            if not is_numpy(arg, "ndarray", "generic") or has_own_arithmetic(arg):
                return NotImplemented
            if name == "multiply" and is_numpy(arg, "matrix"):
                raise error(
                    TypeError,
                    "* is a matrix product for numpy.matrix, and elementwise for arrays; "
                    "use @, or convert the matrix with asarray()",
                )
            if arg.ndim and is_within(NUMPY_THROUGHOUT) and are_shareable(list(filter(is_array, args))):
                return super().run(name, args).to_numpy()
        return super().run(name, args)


set_hook("dispatcher", _Dispatcher())
set_hook("operator_dispatcher", _OperatorDispatcher())
