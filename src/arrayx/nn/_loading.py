"""Loading a `state_dict`, with every check before the first write."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._conversion import adapt, asarray, is_array
from arrayx._errors import error
from arrayx._transforms.tape import no_grad
from arrayx.devices import CPU, META
from arrayx.nn._parameter import Parameter

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._array import Array
    from arrayx.nn._module import Module

EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):  # pickles name it here, so it must stay
    """The keys that only the module has, and those that only the `state_dict` has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def own_state(module: Module) -> Iterator[tuple[str, Array]]:
    """Yield what a module itself puts in a `state_dict`."""
    for kind in ("parameter", "buffer"):
        yield from ((name, value) for name, value in module._own_members(kind) if module._member_names[kind][name])


def overrides(module: Module, method: str) -> bool:
    """Return whether a subclass has replaced a method of `Module`."""
    return sum(method in vars(kind) for kind in type(module).__mro__) > 1


def _prepared(given: Any, current: Array, assign: bool) -> Array:
    """Return what takes the place of `current`, or is written into it."""
    if not (assign and isinstance(given, Parameter) and isinstance(current, Parameter)):
        given = given.detach() if hasattr(given, "detach") else given
    value = given if is_array(given) else asarray(given, device=CPU)
    if current.shape == () and value.shape == (1,):  # how old checkpoints hold a scalar
        value = ops.reshape(value, ())
    if value.shape != current.shape:
        raise ValueError(f"size mismatch: shape {value.shape} is given, and the module has {current.shape}")
    if assign and isinstance(current, Parameter):
        parameter = Parameter(value, current.requires_grad)
        return value if isinstance(value, Parameter) else parameter
    if assign:
        return ops.cast(value, value.dtype) if value._read_only else value
    if value.device is META and current.device is not META:
        raise ValueError("an array on 'meta' has no values to copy")
    if value.dtype.kind == "c" and current.dtype.kind != "c":
        raise ValueError(f"{value.dtype} cannot be stored as {current.dtype}")
    if current._read_only:
        raise ValueError("the module's array is read-only; pass assign=True")
    return value


def load(root: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise error(TypeError, f"expected a mapping from names to arrays, not {type(state).__name__}")
    modules = {f"{path}." if path else "": module for path, module in root.named_modules(remove_duplicate=False)}
    slots = {prefix + name: (m, name, current) for prefix, m in modules.items() for name, current in own_state(m)}
    extras = {prefix + EXTRA_STATE: m for prefix, m in modules.items() if overrides(m, "set_extra_state")}
    values, missing, faults = {}, [], []
    for key, (module, name, current) in slots.items():
        if key in state:
            try:
                values[key] = _prepared(state[key], current, assign)
            except (TypeError, ValueError, BufferError) as fault:
                faults.append(f"{key!r}: {str(fault).removeprefix('load_state_dict: ')}")
        elif name not in module._optional_state:
            missing.append(key)
        elif assign and current.device is META:
            values[key] = ops.zeros(current.shape, dtype=current.dtype, device=CPU)
    missing += [key for key in extras if key not in state]
    unexpected = [key for key in state if key not in slots and key not in extras]
    lists = {"Missing": missing, "Unexpected": unexpected} if strict else {}
    faults[:0] = [f"{title} key(s): {', '.join(map(repr, keys))}" for title, keys in lists.items() if keys]
    if faults:
        heading = f"the state does not fit {type(root).__name__}, and nothing was loaded"
        raise error(RuntimeError, "\n  ".join([heading, *faults]))
    if not assign and (lost := [k for k, x in values.items() if slots[k][2].device is META and x.device is not META]):
        message = f"{lost[0]!r} is on 'meta', which keeps no values; pass assign=True, or call to_empty() first"
        warnings.warn(message, stacklevel=3)
    with no_grad():
        for key, value in values.items():
            module, name, current = slots[key]
            if assign:
                vars(module)[name] = value
                if isinstance(value, Parameter):
                    value.requires_grad_(current.requires_grad)
            else:
                ops.assign(current, adapt(value, current.dtype, current.device, None))
    for key, module in extras.items():
        if key in state:
            module.set_extra_state(state[key])
    return IncompatibleKeys(missing, unexpected)
