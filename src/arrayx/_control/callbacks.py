"""`pure_callback`: NumPy and SciPy within any transform."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from types import CellType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._control.bodies import row_major
from arrayx._control.carries import described, fresh, leaves_like
from arrayx._control.flow import recording
from arrayx._control.operations import Operation
from arrayx._control.recorder import Recorder
from arrayx._dispatch.events import listeners
from arrayx._dispatch.modes import apart_from_modes
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._dtypes import as_dtype, supported_on
from arrayx._ffi import set_scalar
from arrayx._graph import control
from arrayx._graph.hosts import Host, Unrolled, current_host
from arrayx._observer import known
from arrayx._observer.frames import users_line
from arrayx._operands.arguments import as_ints
from arrayx._operands.conversion import as_operand, asarray, is_array
from arrayx._transforms.arguments import is_numeric, require_callable
from arrayx._transforms.trees import flatten, parts_of, unflatten
from arrayx.devices import CPU, META, as_device

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from arrayx._base.typing import Array
    from arrayx._control.operations import Arrays, Pullback
    from arrayx._transforms.batch import Batch
    from arrayx._transforms.reverse import Reverse
    from arrayx.devices import Device

    _Flat = Callable[..., Sequence[Any]]

_IN_TURN = (None, "sequential", "sequential_unrolled")
_AT_ONCE = ("expand_dims", "broadcast_all", "legacy_vectorized")


class _OnHost(NamedTuple):
    """Calls a function of NumPy's arrays on ours, and checks what it returns."""

    function: _Flat
    forms: Arrays
    device: Device
    method: str | None

    @property
    def __name__(self) -> str:
        return "pure_callback"

    def on_numpys(self, *given: Any) -> list[Any]:
        numpy = import_module("numpy")
        results = [numpy.asarray(y) for y in self.function(*given)]
        for y, form in zip(results, self.forms, strict=True):
            if y.shape != form.shape or not numpy.can_cast(y.dtype, _numpys(form).dtype, "same_kind"):
                raise error(TypeError, f"the callback returned {described(y)} where {described(form)} was declared")
        return results

    def __call__(self, *operands: Array) -> list[Array]:
        numpy = import_module("numpy")
        results = self.on_numpys(*[numpy.array(x.to_device(CPU)) for x in operands])
        made = [asarray(y, dtype=form.dtype, device=CPU) for y, form in zip(results, self.forms, strict=True)]
        return [fresh(y, False).to_device(self.device) for y in made]


def _numpys(form: Array) -> Any:
    """Return an array of NumPy's that holds the values of one of this dtype."""
    return import_module("numpy").zeros((), "float32" if form.dtype.name == "bfloat16" else form.dtype.name)


def _in_turn(call: _OnHost, marks: list[int], mask: Any, *given: Any) -> list[Any]:
    numpy = import_module("numpy")
    results = [numpy.zeros((len(mask), *form.shape), _numpys(form).dtype) for form in call.forms]
    for member in numpy.flatnonzero(mask):
        own = [numpy.array(x[member] if mark else x) for x, mark in zip(given, marks, strict=True)]
        for stack, y in zip(results, call.on_numpys(*own), strict=True):
            stack[member] = y
    return results


class Callback(Operation):
    __name__ = "callback"
    can_fail, summed = True, 0

    def __init__(self, function: _OnHost, forms: Arrays, device: Device) -> None:
        self._function, self.forms, self.devices, self.sources = function, forms, [device] * len(forms), []

    def call(self, operands: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return control.callback, (self._function, _Forms(self.forms), operands)

    def flow(self, marks: Sequence[int], is_batch: bool) -> list[int]:
        return [max(marks, default=0) * (is_batch or form.dtype.kind in "fc") for form in self.forms]

    def batched(self, level: Batch, operands: Arrays, marks: list[int]) -> Arrays:
        call, mask = self._function, level.mask
        forms = [apart_from_modes(row_major, form, level.size) for form in self.forms]
        if call.method in _IN_TURN:
            mask = ops.ones(level.size, dtype="bool", device=call.device) if mask is None else mask
            call, operands = call._replace(function=partial(_in_turn, call, marks), forms=forms), [mask, *operands]
            return Callback(call, forms, call.device)(operands)
        if mask is not None:  # the others take the operands of a member that runs
            members = ops.where(mask, ops.arange(level.size, device=mask.device), ops.argmax(mask))
            operands = [ops.gather(x, (members,), 0) if mark else x for x, mark in zip(operands, marks, strict=True)]
        if call.method != "legacy_vectorized":
            size = level.size if call.method == "broadcast_all" else 1
            operands = [x if m else ops.broadcast_to(x, (size, *x.shape)) for x, m in zip(operands, marks, strict=True)]
        return Callback(call._replace(forms=forms), forms, call.device)(operands)

    def pushed(self, operands: Arrays, tangents: Sequence[Array | None]) -> tuple[Arrays, Arrays]:
        raise _no_derivative()

    def linearized(self, level: Reverse, operands: Arrays, marks: list[int]) -> tuple[Arrays, Arrays, Pullback]:
        def pullback(residuals: Arrays, cotangents: Arrays, starts: Mapping[int, Array]) -> Arrays:
            raise _no_derivative()

        return self(operands), (), pullback


class _Forms(tuple):  # type: ignore[type-arg]
    """Plans that a tracer does not take for operands."""

    __slots__ = ()


def _no_derivative() -> Exception:
    return error(
        NotImplementedError,
        "pure_callback has no derivative; give it one with custom_jvp or custom_vjp, or detach() its arguments",
    )


def _lasting(host: Host, thing: Any, copies: dict[int, Any]) -> Any:
    """Return what a program can call in later calls: outside objects as they are, and copies of the function's own."""
    kind, nature = type(thing), known.nature_of(type(thing))
    if nature == known.ARRAY:
        raise Unrolled("closes over an array; pass that as an argument", users_line())
    host.pin(thing)
    if id(thing) in copies:
        return copies[id(thing)]
    if nature in (known.VALUE, known.FIXED) or thing is ABSENT or (host.is_outside(thing) and kind is not tuple):
        return thing
    within = partial(_lasting, host, copies=copies)
    if kind is FunctionType:
        cells = tuple([CellType() for _ in thing.__closure__ or ()])
        made = copies[id(thing)] = FunctionType(thing.__code__, thing.__globals__, thing.__name__, None, cells)
        made.__defaults__, made.__kwdefaults__ = within(thing.__defaults__), within(thing.__kwdefaults__)
        for cell, old in zip(cells, thing.__closure__ or (), strict=True):
            if (held := host.read_cell(old)) is not ABSENT:
                cell.cell_contents = within(held)
        return made
    if kind in (tuple, list):
        return kind(map(within, thing))
    if kind is dict:
        return {key: within(value) for key, value in thing.items()}
    if kind is partial:
        return partial(within(thing.func), *within(thing.args), **within(thing.keywords))
    if kind is MethodType:
        return MethodType(within(thing.__func__), within(thing.__self__))
    if nature == known.NDARRAY:
        return thing.copy()
    if not host.observes or nature == known.BOUND:
        return thing
    raise Unrolled(f"closes over a new {kind.__name__}", users_line())


def _call(callback: Any, skeleton: Any, others: list[Any], results: Any, *given: Any) -> list[Any]:
    remaining = iter(given)
    args, kwargs = unflatten(skeleton, [next(remaining) if leaf is None else leaf for leaf in others])
    return leaves_like(results, callback(*args, **kwargs), "what the callback returns", "result_shape_dtypes")


def _form(leaf: Any, device: Device) -> Array:
    if not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
        raise error(
            TypeError,
            f"result_shape_dtypes must hold things with a shape and a dtype, as arrays are, not {shown(leaf)}",
        )
    return ops.empty(as_ints(tuple(leaf.shape)), dtype=supported_on(as_dtype(leaf.dtype), device), device=META)


class _Declared:
    __slots__ = ("thing",)

    def __init__(self, thing: Any) -> None:
        self.thing = thing


def _declared(tree: Any) -> Any:
    """Hide each thing with a shape, as it may be a tuple or a dataclass itself."""
    if hasattr(tree, "shape") and hasattr(tree, "dtype"):
        return _Declared(tree)
    if not isinstance(tree, tuple | list | dict):
        return tree
    children = {key: _declared(child) for key, child in (parts_of(tree) or {}).items()}
    if isinstance(tree, dict):
        return children
    return type(tree)(*children.values()) if hasattr(tree, "_fields") else type(tree)(children.values())


def pure_callback(
    callback: Callable[..., Any], result_shape_dtypes: Any, *args: Any, vmap_method: str | None = None, **kwargs: Any
) -> Any:
    """Return `callback(*args, **kwargs)`, which takes and returns NumPy's arrays, from within any transform.

    `result_shape_dtypes` is a tree of things with the `shape` and `dtype` of each result, such as arrays. The callback
    must depend on its arguments alone and have no effects, as it may be called more often than the code says. Under
    `vmap` it is called for each member, unless `vmap_method` is "expand_dims" or "broadcast_all", which give it whole
    batches, with a leading axis of length 1 or of full length on the arguments that are not mapped.

    >>> import numpy
    >>> x = arrayx.asarray([[3.0, 1.0], [0.0, 4.0]])
    >>> arrayx.vmap(lambda row: arrayx.pure_callback(numpy.cumsum, row, row))(x)
    Array([[3., 4.],
           [0., 4.]])
    """
    require_callable(callback)
    if vmap_method not in (*_IN_TURN, *_AT_ONCE):
        raise error(ValueError, f"vmap_method must be one of {(*_IN_TURN, *_AT_ONCE)}, not {shown(vmap_method)}")
    leaves, skeleton = flatten((args, kwargs))
    declared, results = flatten(_declared(result_shape_dtypes))
    declared = [leaf.thing if type(leaf) is _Declared else leaf for leaf in declared]
    device = next((x.device for x in (*leaves, *declared) if is_array(x) and x.device is not META), as_device(None))
    host, others = current_host(), [None if is_numeric(leaf) else leaf for leaf in leaves]
    for length in [length for leaf in declared for length in getattr(leaf, "shape", ())] if host else ():
        host.pin(length)  # type: ignore[union-attr]
    operands = [as_operand(leaf, device) for leaf in leaves if is_numeric(leaf)]
    forms = [apart_from_modes(_form, leaf, device) for leaf in declared]

    def apply(function: Any, others: list[Any]) -> Arrays:
        call = _OnHost(partial(_call, function, skeleton, others, results), forms, device, vmap_method)
        return Callback(call, forms, device)(operands)

    found = None
    if host is None:
        listeners.on_effect("has a callback")
    else:
        root = host.root if isinstance(host, Recorder) else host
        try:
            with root.quietly(), recording(host):
                found = apply(*_lasting(root, (callback, others), {}))
        except Unrolled as why:
            found = None
            raised = host.gave_up or host.give_up(f"has a callback that {why.reason}", why.origin)
            if raised is not host.gave_up:
                raise raised from None
    return unflatten(
        results, [set_scalar(y, not y.ndim) for y in (apply(callback, others) if found is None else found)]
    )
