"""The base of every layer and model."""

from __future__ import annotations

import copy
import textwrap
import warnings
from collections import OrderedDict
from typing import TYPE_CHECKING, Any, ClassVar, Self

from arrayx import _dtypes, ops
from arrayx._base.errors import error, reporting_as, shown
from arrayx._base.overrides import refuse_uncalled_overrides
from arrayx._dispatch.levels import detach
from arrayx._dispatch.stand_ins import attributes_of, has_stand_in
from arrayx._dispatch.twins import Twinned
from arrayx._operands.conversion import adapt, is_array
from arrayx._transforms.tape import RemovableHandle
from arrayx.devices import CPU
from arrayx.nn._loading import EXTRA_STATE, IncompatibleKeys, load, load_own, overrides, own_state
from arrayx.nn._members import Members
from arrayx.nn._parameter import Parameter
from arrayx.nn._targets import device_and_dtype

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from arrayx._base.typing import Array, DeviceLike, DTypeLike

Shown = tuple[str | tuple[str, object], ...]


def new_parameter(
    shape: int | tuple[int, ...], device: DeviceLike | None = None, dtype: DTypeLike | None = None
) -> Parameter:
    """Return a parameter for `reset_parameters` to fill: float32 and on the default device, unless told otherwise."""
    return Parameter(ops.empty(shape, dtype=_dtypes.float32 if dtype is None else dtype, device=device))


def _add_hook(hooks: Any, hook: Callable[..., Any], prepend: bool, *options: bool) -> RemovableHandle:
    if not callable(hook):
        raise error(TypeError, f"expected a function, not {type(hook).__name__}")
    entry: Any = (hook, *options)
    handle = RemovableHandle(hooks, entry)
    hooks.move_to_end(handle._key, last=not prepend)
    return handle


class Module(Members, Twinned):
    """A layer or a model. A subclass assigns its parameters and children to attributes, and defines `forward`.

    >>> class Scale(arrayx.nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.weight = arrayx.nn.Parameter(arrayx.full(2, 3.0))
    ...     def forward(self, x):
    ...         return x * self.weight
    >>> Scale().state_dict()["weight"]
    Array([3., 3.])
    """

    __module__ = "arrayx.nn"

    # What `extra_repr` shows. "p" gives `p=0.5`, or for a parameter whether it is there, as in `bias=True`.
    # ("inplace", False) does so unless the value is that default. Text with braces is formatted from the attributes.
    _shown: ClassVar[Shown] = ()
    # The names that `load_state_dict` does not report when they are missing.
    _optional_state: ClassVar[tuple[str, ...]] = ()
    # The buffers that stay float32 in a module of half precision.
    _float32_buffers: ClassVar[tuple[str, ...]] = ()
    _uncalled_in_arrayx: ClassVar[dict[str, str]] = {"_call_impl": "__call__", "_named_members": "named_parameters"}

    training = True
    # Pickles hold these, so their names must stay.
    _forward_pre_hooks: OrderedDict[object, tuple[Callable[..., Any], bool]]
    _forward_hooks: OrderedDict[object, tuple[Callable[..., Any], bool, bool]]

    def __init__(self) -> None:
        vars(self).update(training=True, _forward_pre_hooks=OrderedDict(), _forward_hooks=OrderedDict())
        super().__init__()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Pickles name a class by its module, so ours go by the public one."""
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("arrayx.nn._") and not cls.__name__.startswith("_"):
            cls.__module__ = "arrayx.nn"
        refuse_uncalled_overrides(cls)

    def __getstate__(self) -> Any:
        """A copy that is made within `functional_call` has the given arrays."""
        state: Any = super().__getstate__()
        if not (given := {name: x for name, x in attributes_of(self).items() if has_stand_in(self, name)}):
            return state
        return (state[0] | given, state[1]) if isinstance(state, tuple) else state | given

    def __setstate__(self, state: Any) -> None:
        """Subclasses extend this. It also keeps a copy, while still empty, from reaching their `__getattr__`."""
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(attributes)
        for name in self._float32_buffers:  # a pickle of the first release may hold them in half precision
            if (x := vars(self).get(name)) is not None and x.dtype in _dtypes.HALVES:
                vars(self)[name] = adapt(x, _dtypes.float32, None, None)
        for name, value in slots.items():
            object.__setattr__(self, name, value)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        hooks = {name: vars(self)[name].copy() for name in ("_forward_pre_hooks", "_forward_hooks")}
        vars(duplicate).update(attributes_of(self), _member_names=copy.deepcopy(self._member_names), **hooks)
        return duplicate

    # Calling

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the result. Call the module itself, so that its hooks run too."""
        raise error(NotImplementedError, f"{type(self).__name__} does not define forward()")

    @reporting_as("forward")
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._forward_hooks or self._forward_pre_hooks:
            return self._call_with_hooks(args, kwargs)
        return self.forward(*args, **kwargs)

    def _call_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        output, pending = None, None
        try:
            for hook, with_kwargs in list(self._forward_pre_hooks.values()):
                changed = hook(self, args, kwargs) if with_kwargs else hook(self, args)
                if changed is None:
                    continue
                if not with_kwargs:
                    args = changed if isinstance(changed, tuple) else (changed,)
                elif isinstance(changed, tuple) and len(changed) == 2:
                    args, kwargs = changed
                else:
                    raise error(RuntimeError, f"the pre-hook must return None or (args, kwargs), not {shown(changed)}")
            output = self.forward(*args, **kwargs)
            pending = iter(list(self._forward_hooks.values()))
            for hook, with_kwargs, _ in pending:
                changed = hook(self, args, kwargs, output) if with_kwargs else hook(self, args, output)
                output = output if changed is None else changed
        except Exception:
            for hook, with_kwargs, always_call in pending or list(self._forward_hooks.values()):
                try:
                    if always_call:
                        hook(self, args, kwargs, output) if with_kwargs else hook(self, args, output)
                except Exception as later:
                    warnings.warn(f"a hook raised {later!r} while another error was on its way", stacklevel=3)
            raise
        return output

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. What it returns, if anything, replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and returns None or both.
        """
        return _add_hook(self._forward_pre_hooks, hook, prepend, with_kwargs)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. What it returns, if anything, replaces the output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it runs after an error too.
        """
        return _add_hook(self._forward_hooks, hook, prepend, with_kwargs, always_call)

    # State

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Return the parameters and persistent buffers by dotted path. They share the module's memory.

        They are detached unless `keep_vars`.
        """
        state = OrderedDict() if destination is None else destination
        if hasattr(type(self), "_version") and hasattr(state, "__dict__"):  # for `_load_from_state_dict`
            vars(state).setdefault("_metadata", {})[prefix[:-1]] = {"version": self._version}  # type: ignore[attr-defined]
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._own_members("module"):
            child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Add this module's own entries. Subclasses written for PyTorch extend this."""
        for name, value in own_state(self):
            destination[prefix + name] = value if keep_vars else value.detach()
        if overrides(self, "get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], strict: bool,
        missing_keys: list[str], unexpected_keys: list[str], error_msgs: list[str],
    ) -> None:  # fmt: skip
        """Load this module's own entries. Subclasses written for PyTorch extend this, as to rename old keys."""
        assign = local_metadata.get("assign_to_params_buffers", False)
        missing, unexpected, faults = load_own(self, state_dict, prefix, assign)
        error_msgs += faults
        if strict:
            missing_keys += missing
            unexpected_keys += unexpected

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy in the arrays of any library, cast to the module's dtypes. Returns the missing and unexpected keys.

        A wrong shape, or with `strict` any such key, raises `RuntimeError` before anything is written. With `assign`
        the module takes the arrays themselves, with their dtypes and devices, as new parameters, and it takes
        quantized matrices as they are.
        """
        return load(self, state_dict, strict, assign)

    def get_extra_state(self) -> Any:
        """Define this to add a value of any kind to `state_dict`, under "_extra_state"."""
        raise error(RuntimeError, f"{type(self).__name__} does not define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        """Define this to be given that value by `load_state_dict`, once the arrays are loaded."""
        raise error(RuntimeError, f"{type(self).__name__} does not define set_extra_state()")

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and below. Dropout and batch normalisation read it."""
        if not isinstance(mode, bool):
            raise error(ValueError, f"mode must be True or False, not {shown(mode)}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or fill it with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter._grad = None
            elif (gradient := parameter.grad) is not None:
                parameter.grad = gradient if gradient._tracker is None else detach(gradient)
                ops.assign(parameter.grad, 0)

    def _quantizable_weights(self) -> Mapping[str, bool | None]:
        """Return the paths of the matrices that `quantize` may replace, and whether their columns are the outputs.

        None keeps one as it is, also for the modules that share it.
        """
        return {}

    # Devices and dtypes

    def _apply(self, convert: Callable[[Array], Array], recurse: bool = True) -> Self:
        """Convert every array before replacing any, so that a failure changes nothing."""
        delegates = [m for m in self.modules() if m is not self and overrides(m, "_apply")] if recurse else []
        modules = [module for _, module in self.named_modules(set(delegates))] if recurse else [self]
        slots = [(m, name, x) for m in modules for kind in ("parameter", "buffer") for name, x in m._own_members(kind)]
        arrays = {id(x): x for _, _, x in slots}
        converted = {key: (convert(x), None if x.grad is None else convert(x.grad)) for key, x in arrays.items()}
        for module, name, x in slots:
            values = converted[id(x)][0]
            if name in module._float32_buffers and values.dtype in _dtypes.HALVES and values.dtype is not x.dtype:
                converted[id(x)] = adapt(x, _dtypes.float32, values.device, None), None
        for child in dict.fromkeys(child for m in modules for child in m.children() if child in delegates):
            child._apply(convert)  # which a subclass written for PyTorch extends, and which covers those below it
        for key, (values, gradient) in converted.items():
            if isinstance(x := arrays[key], Parameter) and values is not x:
                x.data = values
                x.grad = gradient
        for module, name, x in slots:
            if not isinstance(x, Parameter):
                attributes_of(module)[name] = converted[id(x)][0]
        return self

    def to(
        self,
        device: Any = None,
        dtype: DTypeLike | None = None,
        non_blocking: bool = False,
        *,
        tensor: Array | None = None,
    ) -> Self:
        """Move the module to a device, a floating dtype, both, or those of an array. Integer arrays keep their dtype.

        Parameters keep their identity, so ties hold and an optimiser still sees them.

        >>> arrayx.nn.Linear(2, 3).to(arrayx.float64).weight.dtype == arrayx.float64
        True
        """
        if tensor is not None and device is not None:
            raise error(TypeError, f"`tensor` already gives the device; leave out {shown(device)}")
        place, wanted = device_and_dtype(device if tensor is None else tensor, dtype)
        if wanted is not None and wanted.kind not in "fc":
            raise error(TypeError, f"a module converts only to a floating dtype, not {wanted}")
        kinds = "" if wanted is None else f"f{wanted.kind}"
        return self._apply(lambda x: adapt(x, wanted if x.dtype.kind in kinds else None, place, None))

    def to_empty(self, *, device: DeviceLike | None, recurse: bool = True) -> Self:
        """Give every array uninitialised memory on a device. This is the way off `meta`."""
        return self._apply(lambda x: ops.empty(x.shape, dtype=x.dtype, device=device or x.device), recurse)

    def type(self, dst_type: DTypeLike) -> Self:
        """Convert every parameter and buffer to a dtype. Unlike `to`, this includes those of integers."""
        wanted = _dtypes.as_dtype(dst_type)
        if wanted.kind not in "fc" and any(x.requires_grad or x.grad is not None for x in self.parameters()):
            raise error(RuntimeError, f"parameters of {wanted} cannot have gradients; freeze them and call zero_grad()")
        return self._apply(lambda x: adapt(x, wanted, None, None))

    def cpu(self) -> Self:
        """The same as `to("cpu")`."""
        return self.to(CPU)

    def float(self) -> Self:
        """The same as `to(float32)`."""
        return self.to(_dtypes.float32)

    def double(self) -> Self:
        """The same as `to(float64)`."""
        return self.to(_dtypes.float64)

    def half(self) -> Self:
        """The same as `to(float16)`."""
        return self.to(_dtypes.float16)

    def bfloat16(self) -> Self:
        """The same as `to(bfloat16)`."""
        return self.to(_dtypes.bfloat16)

    # Printing

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows."""
        parts = []
        for entry in self._shown:
            name, *default = (entry,) if isinstance(entry, str) else entry
            if "{" in name:
                parts.append(name.format_map(attributes_of(self)))
                continue
            value = getattr(self, name)
            value = value is not None if name == "bias" and name in self._member_names["parameter"] else value
            if is_array(value):
                parts.append(f"{name}={detach(value)}")
            elif value not in default:
                parts.append(f"{name}={value}")
        return ", ".join(parts)

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), self._child_reprs()
        if not children and "\n" not in extra:
            return f"{type(self).__name__}({extra})"
        body = textwrap.indent("\n".join(filter(None, [extra, *children])), "  ")
        return f"{type(self).__name__}(\n{body}\n)"
