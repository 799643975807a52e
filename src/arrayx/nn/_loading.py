"""Loading a `state_dict`, with every check before the first write."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import copy_of, detach, holds_anywhere
from arrayx._dispatch.stand_ins import attributes_of
from arrayx._dtypes import HALVES, float32
from arrayx._operands.conversion import adapt, asarray, is_array
from arrayx._transforms.tape import no_grad
from arrayx.devices import CPU, META
from arrayx.nn._parameter import Parameter

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._base.typing import Array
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


def _is_quantized(value: Any) -> bool:
    return hasattr(type(value), "_operand_state")


def _prepared(given: Any, current: Array, assign: bool) -> Array:
    """Return what takes the place of `current`, or is written into it."""
    given = given.dequantize() if _is_quantized(given) else given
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


def _as_held(module: Module, name: str, x: Array) -> Array:
    """Return an array in the precision that the module needs under that name."""
    return ops.cast(x, float32) if name in module._float32_buffers and x.dtype in HALVES else x


def _differ(a: Array, b: Array) -> bool:
    if a is b or META in (a.device, b.device):
        return False
    a, b = detach(a), detach(b).to_device(a.device)
    return holds_anywhere((a != b) & ((a == a) | (b == b)))


class _Plan:
    """The checked values for the own state of some modules, which are given by the prefixes of their keys."""

    def __init__(self, modules: Mapping[str, Module], state: Mapping[str, Any], assign: bool) -> None:
        self.state, self._assign = state, assign
        self.slots = {prefix + name: (m, name, x) for prefix, m in modules.items() for name, x in own_state(m)}
        self.extras = {prefix + EXTRA_STATE: m for prefix, m in modules.items() if overrides(m, "set_extra_state")}
        self.values: dict[str, Array] = {}
        self.missing: list[str] = []
        self.faults: list[str] = []
        for key, (module, name, current) in self.slots.items():
            if key in state:
                try:
                    self.values[key] = _as_held(module, name, _prepared(state[key], current, assign))
                except (TypeError, ValueError, BufferError) as fault:
                    self.faults.append(f"{key!r}: {str(fault).removeprefix('load_state_dict: ')}")
            elif name not in module._optional_state:
                self.missing.append(key)
            elif assign and current.device is META:
                self.values[key] = ops.zeros(current.shape, dtype=current.dtype, device=CPU)
        self.missing += [key for key in self.extras if key not in state]
        self._keep_ties()

    def _keep_ties(self) -> None:
        """With `assign`, the names of one array go on sharing one, unless they are given different values."""
        firsts: dict[int, str] = {}
        for key, value in self.values.items():
            first = firsts.setdefault(id(self.slots[key][2]), key)
            if not _differ(self.values[first], value):
                self.values[key] = self.values[first]
            elif not self._assign:
                self.faults.append(f"{first!r} and {key!r} are tied, and are given different values; drop one of them")
        for key, (_, _, current) in self.slots.items() if self._assign else ():
            if key not in self.values and id(current) in firsts:
                self.values[key] = self.values[firsts[id(current)]]

    def knows(self, key: str) -> bool:
        return key in self.slots or key in self.extras

    def carry_out(self) -> None:
        lost = [k for k, x in self.values.items() if self.slots[k][2].device is META and x.device is not META]
        if lost and not self._assign:
            message = f"{lost[0]!r} is on 'meta', which keeps no values; pass assign=True, or call to_empty() first"
            warnings.warn(message, stacklevel=4)
        with no_grad():
            for key, value in self.values.items():
                module, name, current = self.slots[key]
                if self._assign:
                    attributes_of(module)[name] = value
                    if isinstance(value, Parameter):
                        value.requires_grad_(current.requires_grad)
                else:
                    ops.assign(current, adapt(value, current.dtype, current.device, None))
        for key, module in self.extras.items():
            if key in self.state:
                module.set_extra_state(self.state[key])


def _require_fit(root: Module, keys: IncompatibleKeys, faults: list[str], strict: bool) -> None:
    lists = {"Missing": keys.missing_keys, "Unexpected": keys.unexpected_keys} if strict else {}
    faults = [f"{title} key(s): {', '.join(map(repr, names))}" for title, names in lists.items() if names] + faults
    if faults:
        heading = f"the state does not fit {type(root).__name__}, and nothing was loaded"
        raise error(RuntimeError, "\n  ".join([heading, *faults]))


def load_own(module: Module, state: Mapping[str, Any], prefix: str, assign: bool) -> tuple[list[str], ...]:
    """Load a module without its children. Returns the missing keys, the unexpected ones, and the other faults."""
    plan = _Plan({prefix: module}, state, assign)
    plan.carry_out()
    children = tuple(f"{prefix}{name}." for name, _ in module._own_members("module"))
    unexpected = [key for key in state if key.startswith(prefix) and not (plan.knows(key) or key.startswith(children))]
    return plan.missing, unexpected, plan.faults


def _load_in_turn(
    root: Module, modules: Mapping[str, Module], state: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    """Call each module's `_load_from_state_dict` as PyTorch does. A failure puts the arrays back."""
    keys, faults, metadata = IncompatibleKeys([], []), list[str](), getattr(state, "_metadata", {})

    def visit(module: Module, prefix: str, entries: dict[str, Any]) -> None:
        local = metadata.get(prefix[:-1], {}) | ({"assign_to_params_buffers": True} if assign else {})
        module._load_from_state_dict(entries, prefix, local, True, *keys, faults)
        for name, child in module._own_members("module"):
            inner = f"{prefix}{name}."
            visit(child, inner, {key: value for key, value in entries.items() if key.startswith(inner)})

    slots = [(module, name, x) for module in modules.values() for name, x in own_state(module)]
    backups = [None if assign or x._read_only else copy_of(detach(x)) for _, _, x in slots]
    try:
        with no_grad():
            visit(root, "", dict(state))
        _require_fit(root, keys, faults, strict)
    except BaseException:
        for (module, name, x), backup in zip(slots, backups, strict=True):
            attributes_of(module)[name] = x
            if backup is not None and backup.shape == x.shape:
                ops.assign(detach(x), adapt(backup, x.dtype, x.device, None))
        raise
    ties: dict[int, Array] = {}
    for module, name, old in slots if assign else ():
        if (new := getattr(module, name)) is not old and not _differ(ties.setdefault(id(old), new), new):
            attributes_of(module)[name] = ties[id(old)]
    return keys


def _swaps(modules: Mapping[str, Module], state: Mapping[str, Any]) -> dict[str, tuple[Module, str, Any]]:
    """Return where a quantized matrix takes the place of a weight, or of one that is tied to that."""
    weights = {
        prefix + name: (module, name, x)
        for prefix, module in modules.items()
        for kind in ("parameter", "module")
        for name, x in module._own_members(kind)
        if kind == "parameter" or _is_quantized(x)
    }
    given = {
        key: state[key]
        for key, (_, _, x) in weights.items()
        if _is_quantized(state.get(key)) and state[key].shape == x.shape
    }
    tied = {id(weights[key][2]): matrix for key, matrix in given.items()}
    return {
        key: (module, name, given.get(key, tied[id(x)]))
        for key, (module, name, x) in weights.items()
        if key in given or (key not in state and id(x) in tied)
    }


def _with_blocks(
    modules: Mapping[str, Module], state: Mapping[str, Any], swaps: Mapping[str, Any]
) -> Mapping[str, Any]:
    """Replace each quantized matrix that is given for another by a state for that one."""
    if not any(map(_is_quantized, state.values())):
        return state
    plain = {}
    for key, given in state.items():
        current: Any = modules.get(f"{key}.")
        if key in swaps:
            continue
        if not (_is_quantized(given) and _is_quantized(current)):
            plain[key] = given
        elif given.shape == current.shape:
            plain |= {f"{key}.{name}": x for name, x in current._state_for(given).items()}
        else:
            raise error(
                RuntimeError, f"{key!r}: size mismatch: {given.shape} is given, and the module has {current.shape}"
            )
    return plain


def load(root: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise error(TypeError, f"expected a mapping from names to arrays, not {type(state).__name__}")
    modules = {f"{path}." if path else "": module for path, module in root.named_modules(remove_duplicate=False)}
    if any(overrides(module, "_load_from_state_dict") for module in modules.values()):
        return _load_in_turn(root, modules, state, strict, assign)
    swaps = _swaps(modules, state) if assign else {}
    plan = _Plan(modules, _with_blocks(modules, state, swaps), assign)
    missing = [key for key in plan.missing if key not in swaps and key.rpartition(".")[0] not in swaps]
    keys = IncompatibleKeys(missing, [key for key in plan.state if not plan.knows(key)])
    _require_fit(root, keys, plan.faults, strict)
    plan.carry_out()
    copies = {id(matrix): matrix._with() for _, _, matrix in swaps.values()}  # which `to` may change
    for module, name, matrix in swaps.values():
        module._register_member("module", name, copies[id(matrix)], replace=True)
    return keys
