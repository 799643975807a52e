"""The base of all optimisers: parameter groups, state and hooks."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._array import Array
from arrayx._base.afresh import Stepped
from arrayx._base.errors import error, reporting_as, shown
from arrayx._base.overrides import refuse_uncalled_overrides
from arrayx._dispatch.levels import detach
from arrayx._transforms.tape import RemovableHandle, leaf_of
from arrayx.optim._states import State, StateByParameter, copied, copy_for

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx.optim._resuming import Resumption

    Hook = Callable[..., Any]

Group = dict[str, Any]
Parameters = Iterable[Array] | Iterable[tuple[str, Array]] | Iterable[Group]


def settings_of(group: Group) -> Group:
    return {key: value for key, value in group.items() if key != "params"}


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(step)
    @reporting_as("step")
    def hooked(self: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
        if not self._optimizer_hooks or self._is_stepping:  # `super().step()` does not run the hooks again
            return step(self, *args, **kwargs)
        args = (self, *args)
        for hook in self._hooks_for("before step"):
            if (changed := hook(self, args, kwargs)) is not None:
                if not isinstance(changed, tuple) or len(changed) != 2:
                    raise error(RuntimeError, f"a pre-hook must return None or (args, kwargs), not {shown(changed)}")
                args, kwargs = changed
        try:
            self._is_stepping = True
            result = step(*args, **kwargs)
        finally:
            self._is_stepping = False
        for hook in self._hooks_for("after step"):
            hook(self, args, kwargs)
        return result

    hooked._runs_hooks = hooked  # type: ignore[attr-defined]
    return hooked


class Optimizer(Stepped):
    """The base of all optimisers. A subclass passes its `defaults`, and defines `step`.

    `params` yields arrays, (name, array) pairs, or groups: dicts with those under "params", and settings of their own.
    `state[parameter]` is a dict, which starts empty.

    >>> class SignDescent(arrayx.optim.Optimizer):
    ...     def __init__(self, params, lr):
    ...         super().__init__(params, {"lr": lr})
    ...
    ...     @arrayx.no_grad()
    ...     def step(self):
    ...         for group in self.param_groups:
    ...             for p in group["params"]:
    ...                 p -= group["lr"] * arrayx.sign(p.grad)
    >>> w = arrayx.asarray([3.0, -3.0]).requires_grad_()
    >>> (w * w).sum().backward()
    >>> SignDescent([w], lr=0.5).step()
    >>> w.tolist()
    [2.5, -2.5]
    """

    __module__ = "arrayx.optim"

    _optimizer_hooks: dict[str, OrderedDict[object, Hook]] | None = None
    _is_stepping = False
    # Building a scheduler overwrites the rates. If they were just loaded they wait here, for when it is loaded too.
    # Pickles hold these two, so their names must stay.
    _is_just_loaded = False
    _displaced: list[Group] | None = None
    _was_loaded = False
    _resumption: Resumption | None = None  # of the schedulers that were built with a `last_epoch` since the last step

    def __init__(self, params: Parameters, defaults: Group) -> None:
        if isinstance(params, Array):
            raise error(TypeError, "params must be an iterable of arrays or of dicts; put a single array in a list")
        given: list[Any] = list(params)
        if not given:
            raise error(ValueError, "there are no parameters to optimise; was their iterator already used?")
        self.defaults = defaults
        self.state = StateByParameter()
        self.param_groups: list[Group] = []
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        refuse_uncalled_overrides(cls)
        if getattr(cls.step, "_runs_hooks", None) is not cls.step:
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    @property
    def state(self) -> StateByParameter:
        """What is remembered between steps, as a dict for each parameter. Assigning an empty mapping forgets it."""
        return self._parameter_states

    @state.setter
    def state(self, state: Mapping[Any, Any]) -> None:
        self._parameter_states = state if isinstance(state, StateByParameter) else StateByParameter()
        if self._parameter_states is not state:
            self._parameter_states.update(state)

    def add_param_group(self, param_group: Group) -> None:
        """Add a dict of parameters, under "params", and their settings. Those that it lacks come from `defaults`."""
        if not isinstance(param_group, dict):
            raise error(TypeError, f"a parameter group must be a dict, not {type(param_group).__name__}")
        if "params" not in param_group:
            raise error(KeyError, f"a parameter group needs the key 'params', and this has {list(param_group)}")
        given = param_group["params"]
        if isinstance(given, set):
            raise error(TypeError, "parameters must keep their order from run to run; use a list in place of a set")
        items = [given] if isinstance(given, Array) else list(given)
        names = [item[0] for item in items if isinstance(item, tuple)]
        parameters = [item[1] if isinstance(item, tuple) else item for item in items]
        self._check_parameters(parameters)
        is_named = bool(names) or "param_names" in param_group
        others_differ = parameters and any(
            ("param_names" in group) != is_named for group in self.param_groups if group["params"]
        )
        if 0 < len(names) < len(parameters) or others_differ:
            raise error(ValueError, "only some of the parameters have names; name all of them or none")
        group = param_group | {"params": parameters} | ({"param_names": names} if names else {})
        group |= {key: value for key, value in self.defaults.items() if key not in group}
        self._check_group(group)
        param_group.update(group)
        self.param_groups.append(param_group)

    def _check_parameters(self, parameters: list[Any]) -> None:
        for parameter in parameters:
            if not isinstance(parameter, Array):
                raise error(TypeError, f"only arrayx arrays can be optimised, not {type(parameter).__name__}")
            if parameter._tracker is not None and leaf_of(parameter) is None:
                raise error(
                    ValueError, "a computed array is not a leaf and gets no gradient; use detach().requires_grad_()"
                )
        distinct = set(map(id, parameters))
        if not distinct.isdisjoint(map(id, self._grouped_parameters())):
            raise error(ValueError, "a parameter can be in one group only")
        if len(distinct) < len(parameters):
            warnings.warn("a group has duplicate parameters, which each step will update repeatedly", stacklevel=3)

    def _check_group(self, group: Group) -> None:
        """Refuse a new or loaded group that `step` could not use."""

    def _changing_numbers(self) -> list[tuple[object, str]]:
        groups = vars(self).get("param_groups")  # and not a subclass's property, which is the user's code
        return [(group, "lr") for group in groups] if type(groups) is list else []

    def _grouped_parameters(self) -> list[Array]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, so that a step skips each parameter until it has a new one. Or else fill them with 0."""
        for parameter in self._grouped_parameters():
            if set_to_none:
                parameter._grad = None
            elif (grad := parameter.grad) is not None:
                if grad._tracker is not None or grad._read_only:
                    grad = parameter.grad = ops.cast(detach(grad), grad.dtype)
                ops.assign(grad, 0)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. A `closure` is called first, to compute the gradients, and its result is returned."""
        raise error(NotImplementedError, f"{type(self).__name__} must define step()")

    def state_dict(self) -> dict[str, Any]:
        """Return the state and the groups, with parameters replaced by their positions. The arrays are not copies."""
        for hook in self._hooks_for("before saving"):
            hook(self)
        positions = {id(parameter): i for i, parameter in enumerate(self._grouped_parameters())}
        states = {}
        for key, state in self.state.items():
            if isinstance(key, Array) and id(key) not in positions:
                raise error(KeyError, f"`state` has an entry for an array of shape {key.shape} that is in no group")
            states[positions.get(id(key), key)] = dict(state) if type(state) is dict else state
        groups = [settings_of(g) | {"params": [positions[id(p)] for p in g["params"]]} for g in self.param_groups]
        return self._filtered("after saving", {"state": states, "param_groups": groups})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a `state_dict`, matching parameters by position.

        Arrays take their parameter's device and dtype, but are never narrowed to half precision.
        """
        saved = self._filtered("before loading", dict(state_dict))
        if missing := [key for key in ("state", "param_groups") if key not in saved]:
            raise error(KeyError, f"this is not an optimiser's state_dict: it lacks {missing}")
        sizes, saved_sizes = ([len(g["params"]) for g in gs] for gs in (self.param_groups, saved["param_groups"]))
        if sizes != saved_sizes:
            raise error(ValueError, f"the saved parameter groups have sizes {saved_sizes}, and these have {sizes}")
        groups = []
        owners: dict[int, Array] = {}
        for group, saved_group in zip(self.param_groups, saved["param_groups"], strict=True):
            owners.update(zip(saved_group["params"], group["params"], strict=True))
            names = {"param_names": group["param_names"]} if "param_names" in group else {}
            groups.append(self._loaded_group(names | copied(settings_of(saved_group)) | {"params": group["params"]}))
        states = StateByParameter()
        for key, state in saved["state"].items():
            states[owners.get(key, key)] = self._loaded_state(owners[key], state) if key in owners else copied(state)
        self.__setstate__({"state": states, "param_groups": groups})  # which subclasses extend to upgrade old states
        self._is_just_loaded, self._was_loaded, self._displaced, self._resumption = True, True, None, None
        for hook in self._hooks_for("after loading"):
            hook(self)

    def _loaded_group(self, group: Group) -> Group:
        self._check_group(group)
        return group

    def _loaded_state(self, parameter: Array, saved: State) -> State:
        return {
            key: copied(value) if key == "step" else copied(value, lambda x: copy_for(parameter, x))
            for key, value in saved.items()
        }

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return new `(args, kwargs)`."""
        return self._add_optimizer_hook("before step", hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return self._add_optimizer_hook("after step", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return self._add_optimizer_hook("before saving", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` after `state_dict`. It may return another in its place."""
        return self._add_optimizer_hook("after saving", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` before `load_state_dict`. It may return another to load."""
        return self._add_optimizer_hook("before loading", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` after `load_state_dict`."""
        return self._add_optimizer_hook("after loading", hook, prepend)

    def _add_optimizer_hook(self, event: str, hook: Hook, prepend: bool = False) -> RemovableHandle:
        if not callable(hook):
            raise error(TypeError, f"a hook must be a function, not {type(hook).__name__}")
        self._optimizer_hooks = self._optimizer_hooks or {}
        hooks = self._optimizer_hooks.setdefault(event, OrderedDict())
        handle = RemovableHandle(hooks, hook)
        hooks.move_to_end(next(reversed(hooks)), last=not prepend)
        return handle

    def _hooks_for(self, event: str) -> list[Hook]:
        return (
            list(self._optimizer_hooks[event].values())
            if self._optimizer_hooks and event in self._optimizer_hooks
            else []
        )

    def _filtered(self, event: str, state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in self._hooks_for(event):
            if (changed := hook(self, state_dict)) is not None:
                state_dict = changed
        return state_dict

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles have no hooks."""
        kept = {
            key: value
            for key, value in vars(self).items()
            if key not in ("_optimizer_hooks", "_is_stepping", "_parameter_states", "_resumption")
        }
        return kept | {"state": self.state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for key, value in state.items():
            setattr(self, key, value)

    def __repr__(self) -> str:
        sections = (
            f"\nParameter Group {i}\n" + "".join(f"    {key}: {group[key]}\n" for key in sorted(settings_of(group)))
            for i, group in enumerate(self.param_groups)
        )
        return f"{type(self).__name__} ({''.join(sections)})"
