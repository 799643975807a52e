"""What a module holds: parameters, buffers and children.

Each is an ordinary instance attribute, so that reading one costs nothing extra. The module only lists their names.
Private names here are long, as they share a namespace with those of every model.
"""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import TYPE_CHECKING, Any, Self

from arrayx import ops
from arrayx._array import Array
from arrayx._base.errors import error, shown, suggestion
from arrayx._dispatch.stand_ins import attributes_of, has_stand_in, redirects
from arrayx._dtypes import float32
from arrayx._ffi import instance_over, set_scalar
from arrayx._operands.conversion import is_array
from arrayx.nn._parameter import Parameter, _values

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx.nn._module import Module

_KINDS = ("parameter", "buffer", "module")


class Buffer(Array):
    """An array that a `Module` registers as state, but does not learn, when it is assigned to an attribute."""

    __module__ = "arrayx.nn"
    persistent: bool

    def __new__(cls, data: Any = None, *, persistent: bool = True) -> Self:
        buffer: Self = instance_over(ops.empty(0, dtype=float32) if data is None else _values(data), cls)
        buffer.persistent = persistent
        return buffer.requires_grad_(is_array(data) and data.requires_grad)


class _Slots(MutableMapping[str, Any]):
    """A live view of one kind of member. It checks nothing, so a plain array can stand in for a parameter."""

    def __init__(self, names: dict[str, bool], attributes: MutableMapping[str, Any]) -> None:
        self._names, self._attributes = names, attributes

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._attributes[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._names.setdefault(name, True)
        self._attributes[name] = value

    def __delitem__(self, name: str) -> None:
        if name not in self._names:
            raise KeyError(name)
        del self._attributes[name], self._names[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _has_setter(owner: type, name: str) -> bool:
    return isinstance(found := getattr(owner, name, None), property) and found.fset is not None


class Members:
    """The part of `Module` that registers members and finds them."""

    # For each kind, the names in order, and whether `state_dict` has each. Pickles hold this, so it must stay.
    _member_names: dict[str, dict[str, bool]]

    def __init__(self) -> None:
        vars(self)["_member_names"] = {kind: {} for kind in _KINDS}

    @property
    def _parameters(self) -> MutableMapping[str, Any]:
        return _Slots(self._member_names["parameter"], attributes_of(self))

    @property
    def _buffers(self) -> MutableMapping[str, Any]:
        return _Slots(self._member_names["buffer"], attributes_of(self))

    @property
    def _modules(self) -> MutableMapping[str, Any]:
        return _Slots(self._member_names["module"], vars(self))

    def _member_kind(self, name: str) -> str | None:
        for kind, names in vars(self).get("_member_names", {}).items():
            if name in names:
                return kind  # type: ignore[no-any-return]
        return None

    def _register_member(
        self, kind: str, name: str, value: Any, persistent: bool = True, *, replace: bool = False
    ) -> None:
        """With `replace`, the name may be taken from a plain attribute or from a member of another kind."""
        if "_member_names" not in vars(self):
            raise error(AttributeError, f"call super().__init__() before assigning the {kind} {shown(name)}")
        if not isinstance(name, str):
            raise error(TypeError, f"the name of a {kind} must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise error(KeyError, f"the name of a {kind} must not be empty or contain a dot, and is {name!r}")
        if redirects and has_stand_in(self, name):
            attributes_of(self)[name] = value
            return
        former = self._member_kind(name)
        is_of_class = getattr(type(self), name, None) is not None  # None is only a default, as in `head = None`
        if former != kind and (is_of_class or (name in vars(self) and not replace)):
            raise error(KeyError, f"{type(self).__name__} already has an attribute {name!r}; choose another name")
        wanted = {"parameter": Parameter, "buffer": Array, "module": Members}[kind]
        if value is not None and not isinstance(value, wanted):
            needed = "an array" if kind == "buffer" else f"an nn.{kind.title()}"
            raise error(TypeError, f"the {kind} {name!r} must be {needed} or None, not {type(value).__name__}")
        if former is not None and former != kind:
            del self._member_names[former][name]
        self._member_names[kind][name], vars(self)[name] = bool(persistent), set_scalar(value, False)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None keeps its place, and is left out of `parameters` and `state_dict`."""
        self._register_member("parameter", name, param)

    def register_buffer(self, name: str, tensor: Array | None, persistent: bool = True) -> None:
        """Add an array that moves with the module and is not learnt. `state_dict` has it if it is `persistent`."""
        self._register_member("buffer", name, tensor, persistent)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        self._register_member("module", name, module)

    register_module = add_module

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._member_kind(name)
        if isinstance(value, Parameter | Members | Buffer) and _has_setter(type(self), name):
            object.__setattr__(self, name, value)
        elif isinstance(value, Parameter):
            self._register_member("parameter", name, value, replace=True)
        elif isinstance(value, Members) and (kind != "parameter" or hasattr(value, "_operand_state")):
            self._register_member("module", name, value, replace=True)
        elif isinstance(value, Buffer) and kind in (None, "buffer"):
            self._register_member("buffer", name, value, value.persistent, replace=True)
        elif kind is None:
            object.__setattr__(self, name, value)
        elif value is not attributes_of(self)[name]:  # `self.weight *= 2` stores what is there
            self._register_member(kind, name, value, self._member_names[kind][name])

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        if kind := self._member_kind(name):
            del self._member_names[kind][name]

    def _own_members(self, kind: str) -> list[tuple[str, Any]]:
        attributes = attributes_of(self)
        return [(name, attributes[name]) for name in self._member_names[kind] if attributes[name] is not None]

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yield this module and all below it, each with its dotted path, except those in `memo`."""
        memo = set() if memo is None else memo
        if self not in memo:
            if remove_duplicate:
                memo.add(self)
            yield prefix, self  # type: ignore[misc]
            for name, child in self._own_members("module"):
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def _walk_members(self, kind: str, prefix: str, recurse: bool, remove_duplicate: bool) -> Iterator[tuple[str, Any]]:
        seen: dict[int, object] = {}  # with each member, so that its id is not reused
        for path, module in self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
            for name, member in module._own_members(kind):
                if not remove_duplicate or id(member) not in seen:
                    seen[id(member)] = member
                    yield _joined(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield each parameter with its dotted path. A tied one comes once, under its first path."""
        return self._walk_members("parameter", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Array]]:
        """Yield each buffer with its dotted path. A tied one comes once, under its first path."""
        return self._walk_members("buffer", prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield each child once, with its name."""
        return self._walk_members("module", "", False, True)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """Yield this module and all below it."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield each parameter once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Array]:
        """Yield each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        """Yield each child once."""
        return (child for _, child in self.named_children())

    def _find_member(self, kind: str, target: str) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        found = getattr(owner, name, None)
        if kind == "module" and isinstance(found, Members):  # which a property may give
            return found
        if name not in owner._member_names[kind] or (found is None and kind != "buffer"):
            hint = suggestion(name, dict(owner._own_members(kind)))
            raise error(AttributeError, f"{type(self).__name__} has no {kind} {target!r}.{hint}")
        return found

    def get_submodule(self, target: str) -> Module:
        """Return the module at a dotted path, or this one for the empty path."""
        return self._find_member("module", target) if target else self  # type: ignore[return-value]

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter at a dotted path."""
        return self._find_member("parameter", target)  # type: ignore[no-any-return]

    def get_buffer(self, target: str) -> Array:
        """Return the buffer at a dotted path."""
        return self._find_member("buffer", target)  # type: ignore[no-any-return]

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module at a dotted path, whose parent must exist. With `strict`, it must replace one."""
        if not target or not isinstance(module, Members):
            raise error(ValueError, f"expected a path and a module, not {target!r} and {type(module).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            self.get_submodule(target)
        setattr(parent, name, module)
