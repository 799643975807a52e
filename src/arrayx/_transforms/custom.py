"""Functions with derivative rules of their own."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from copy import copy
from functools import partial, update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.reaching import reached
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import Level, copy_of, local
from arrayx._dispatch.subclasses import refuse_tracking_inside
from arrayx._ffi import Saved, backend_among, save
from arrayx._operands.arguments import as_ints
from arrayx._operands.conversion import is_array, is_weak
from arrayx._rules.rule import Form, form_of, zeros_for
from arrayx._rules.zeros import is_computed_zero
from arrayx._transforms.arguments import as_directions, as_leaves, require_callable
from arrayx._transforms.batch import Batch
from arrayx._transforms.differentiating import is_floating
from arrayx._transforms.sparing import spared_input
from arrayx._transforms.transposition import Transposed, transposed_rule
from arrayx._transforms.trees import flatten, flatten_like, tree_map, unflatten

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

    _Arrays = Sequence[Array]


class _Call(ABC):
    """One call of a custom function, on flat lists of arrays. The highest level among them picks the method."""

    name: str
    transposed: Transposed | None = None  # a rule's graph, with which `backward` runs no code of the user's
    reads_marks = False  # its `backward` wants those of `_rules/zeros.py`

    def apply(self, inputs: _Arrays) -> _Arrays:
        if (fence := local.state.fence) is not None:
            inputs = list(map(fence.local, inputs))
            listeners.on_custom_rules(self.name)
        level = backend_among(tuple(inputs))
        if not isinstance(level, Level):
            return self.primal(inputs)
        if not level.alive:
            raise level.escaped()
        if not level.batches and level.rank < local.state.cutoff:
            return self.apply(level.unwrap(tuple(inputs)))
        if fence is not None and fence.is_mask and not level.batches:  # `backward` may run after the mask has ended
            inputs = list(map(spared_input, inputs))
        return level.call(self, tuple(inputs))

    def held(self) -> list[Any]:
        """Return what the call keeps for its backward pass, beside its residuals and its transposed rule."""
        return [self]

    def sources(self) -> list[Any]:
        """Return the user's objects through which the function and its rules may come to other arrays."""
        return []

    def batched(self, level: Batch, flags: list[bool]) -> _Call:
        return _BatchedCall(self, level, flags)

    @abstractmethod
    def primal(self, inputs: _Arrays) -> _Arrays:
        """Return the outputs."""

    @abstractmethod
    def jvp(self, inputs: _Arrays, tangents: _Arrays) -> tuple[_Arrays, _Arrays]:
        """Return the outputs and their tangents."""

    @abstractmethod
    def forward(self, inputs: _Arrays) -> tuple[_Arrays, _Arrays]:
        """Return the outputs, and the residuals that `backward` needs."""

    @abstractmethod
    def backward(self, residuals: _Arrays, cotangents: _Arrays) -> _Arrays:
        """Return the cotangents of the inputs."""


class _BatchedCall(_Call):
    """A call whose every method runs under `vmap`. Its outputs are all batched.

    Where only some members run it, their mask follows the inputs that have flags, and the residuals.
    """

    def __init__(self, call: _Call, level: Batch, flags: list[bool]) -> None:
        self.name, self._call, self._flags = call.name, call, flags
        self.reads_marks = call.reads_marks
        self._level = level  # `backward` enters it again, as a rule may keep its arrays
        self._residual_flags: list[bool] = []

    def __copy__(self) -> _BatchedCall:
        return _BatchedCall(copy(self._call), self._level, self._flags)

    def sources(self) -> list[Any]:
        return self._call.sources()

    def _enter(self, *groups: tuple[_Arrays, list[bool]], is_again: bool = False) -> tuple[Batch, list[list[Array]]]:
        """The level must be above those that track the members, and above any fence."""
        fence = local.state.fence
        if not is_again or (fence is not None and self._level.rank < fence.rank):
            self._level = self._level.anew()
        level, (arrays, flags) = self._level, groups[0]
        level.mask = arrays[-1] if len(arrays) > len(flags) else None
        return level, [
            [level.track(x, owned=False) if flag else x for x, flag in zip(*group, strict=False)] for group in groups
        ]

    def _members(self, level: Batch, arrays: _Arrays) -> list[Array]:
        return [level.members_of(x) for x in arrays]

    def primal(self, inputs: _Arrays) -> _Arrays:
        level, args = self._enter((inputs, self._flags))
        with level:
            return self._members(level, self._call.primal(*args))

    def jvp(self, inputs: _Arrays, tangents: _Arrays) -> tuple[_Arrays, _Arrays]:
        level, args = self._enter((inputs, self._flags), (tangents, self._flags))
        with level:
            outputs, changes = self._call.jvp(*args)
        return self._members(level, outputs), self._members(level, changes)

    def forward(self, inputs: _Arrays) -> tuple[_Arrays, _Arrays]:
        # The level's own arrays do not learn of later writes to the members.
        copies = [copy_of(x) if flag else x for x, flag in zip(inputs, self._flags, strict=False)]
        masks = inputs[len(copies) :]
        level, args = self._enter(([*copies, *masks], self._flags))
        with level:
            outputs, residuals = self._call.forward(*args)
        self._residual_flags = [level.owns(x) for x in residuals]
        return self._members(level, outputs), [*level.unwrap(tuple(residuals)), *masks]

    def backward(self, residuals: _Arrays, cotangents: _Arrays) -> _Arrays:
        level, args = self._enter(
            (residuals, self._residual_flags), (cotangents, [True] * len(cotangents)), is_again=True
        )
        with level:
            members = self._members(level, self._call.backward(*args))
        if masks := residuals[len(self._residual_flags) :]:  # the others may have had values that the rule cannot take
            members = [ops.where(ops.reshape(masks[0], (-1, *[1] * (g.ndim - 1))), g, zeros_for(g)) for g in members]
        pairs = zip(members, self._flags, strict=True)
        return [*[g if flag else ops.sum(g, axis=0, dtype=g.dtype) for g, flag in pairs], *masks]


class _Template:
    """A tree with its arrays taken out. Its other leaves stay as they are."""

    def __init__(self, tree: Any) -> None:
        leaves, self.skeleton = flatten(tree)
        self.others = [None if is_array(leaf) else leaf for leaf in leaves]
        self.forms = [form_of(leaf) for leaf in leaves if is_array(leaf)]

    def fill(self, arrays: _Arrays, other: Callable[[Any], Any] = lambda leaf: leaf) -> Any:
        remaining = iter(arrays)
        return unflatten(self.skeleton, [next(remaining) if leaf is None else other(leaf) for leaf in self.others])


def _arrays_in(tree: Any) -> list[Array]:
    return [leaf for leaf in flatten(tree)[0] if is_array(leaf)]


def _saved(leaf: Any) -> Any:
    return save(leaf) if is_array(leaf) else leaf


def _restored(leaf: Any) -> Any:
    return leaf.value if isinstance(leaf, Saved) else leaf


class _TreeCall(_Call):
    """A call of the user's functions, which take and give trees."""

    def __init__(self, owner: _Custom, args: tuple[Any, ...]) -> None:
        self.name, self._owner = getattr(owner.fun, "__name__", "the function"), owner
        places = sorted(place % len(args) for place in owner.nondiff_argnums if -len(args) <= place < len(args))
        if len(places) < len(owner.nondiff_argnums):
            raise error(TypeError, f"nondiff_argnums={owner.nondiff_argnums} does not fit {len(args)} arguments")
        self._fixed = {
            place: tree_map(_saved, args[place]) if _arrays_in(args[place]) else args[place] for place in places
        }
        self._has_arrays = {place for place in places if _arrays_in(args[place])}
        self._inputs = _Template(varying := tuple(arg for place, arg in enumerate(args) if place not in places))
        self.arrays = _arrays_in(varying)
        self.output_tree: Any = None
        self._output_forms: list[Form] = []

    def held(self) -> list[Any]:
        return [self._owner, *flatten([*self._fixed.values(), *self._inputs.others])[0]]

    def sources(self) -> list[Any]:
        return [self._owner.fun, self._owner.rules, self._fixed_arguments(), self._inputs.others]

    def _fixed_arguments(self) -> list[Any]:
        return [tree_map(_restored, arg) if place in self._has_arrays else arg for place, arg in self._fixed.items()]

    def _all_arguments(self, inputs: _Arrays) -> list[Any]:
        args = list(self._inputs.fill(inputs))
        for place, arg in zip(self._fixed, self._fixed_arguments(), strict=True):
            args.insert(place, arg)
        return args

    def _outputs(self, result: Any) -> list[Array]:
        what = f"the result of {self.name}"
        if self._output_forms:  # a later run may order a dict's keys otherwise
            result = unflatten(self.output_tree, flatten_like(self.output_tree, result, what))
        outputs, self.output_tree = as_leaves(result, what)
        self._output_forms = list(map(form_of, outputs))
        return outputs

    def _pair(self, result: Any, what: str) -> tuple[Any, Any]:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise error(TypeError, f"the rule of {self.name} must return a pair: its result, and {what}")
        return result[0], result[1]

    def _rule(self, place: int) -> Callable[..., Any]:
        if not self._owner.rules:
            raise error(
                NotImplementedError, f"{self.name} has no derivative rule; give it one with {self._owner._definer}()"
            )
        return self._owner.rules[place]

    def primal(self, inputs: _Arrays) -> _Arrays:
        return self._outputs(reached(self._owner.fun)(*self._all_arguments(inputs)))


class _JvpCall(_TreeCall):
    reads_marks = True

    def jvp(self, inputs: _Arrays, tangents: _Arrays) -> tuple[_Arrays, _Arrays]:
        directions = self._inputs.fill(tangents, lambda leaf: 0.0 if is_weak(leaf) else None)
        result, change = self._pair(
            self._rule(0)(*self._fixed_arguments(), self._inputs.fill(inputs), directions), "that result's tangent"
        )
        outputs = self._outputs(result)
        return outputs, as_directions(change, self.output_tree, outputs, f"the tangent from the rule of {self.name}")

    def forward(self, inputs: _Arrays) -> tuple[_Arrays, _Arrays]:
        """The residuals say where the slope is not finite, which the rule shows by giving NaN for zeros."""
        outputs: list[Array] = []
        is_steep: list[Array] = []

        def linear(tangents: _Arrays) -> _Arrays:
            outputs[:], changes = self.jvp(inputs, tangents)
            level = backend_among(tuple(tangents))
            is_steep[:] = map(ops.isnan, level.unwrap(tuple(changes)) if isinstance(level, Level) else changes)
            return changes

        self.transposed = transposed_rule(self.name, linear, self._inputs.forms)
        return outputs, is_steep

    def backward(self, residuals: _Arrays, cotangents: _Arrays) -> _Arrays:
        pairs = zip(cotangents, residuals, strict=True)
        assert self.transposed is not None
        return self.transposed(
            [ops.where(is_steep & is_computed_zero(g), math.nan, g) if is_floating(g) else g for g, is_steep in pairs]
        )


class _VjpCall(_TreeCall):
    def held(self) -> list[Any]:
        return [*super().held(), *self._residuals.others]

    def forward(self, inputs: _Arrays) -> tuple[_Arrays, _Arrays]:
        result, residuals = self._pair(self._rule(0)(*self._all_arguments(inputs)), "the residuals")
        self._residuals = _Template(residuals)
        return self._outputs(result), _arrays_in(residuals)

    def backward(self, residuals: _Arrays, cotangents: _Arrays) -> _Arrays:
        given = self._rule(1)(
            *self._fixed_arguments(), self._residuals.fill(residuals), unflatten(self.output_tree, cotangents)
        )
        what, inputs = f"the result of the backward rule of {self.name}", self._inputs
        if not isinstance(given, tuple | list):
            raise error(TypeError, f"{what} must be a tuple with an item for each argument, not {type(given).__name__}")
        leaves = [
            g
            for g, other in zip(flatten_like(inputs.skeleton, given, what), inputs.others, strict=True)
            if other is None
        ]
        leaves = [g if form.dtype.kind in "fc" else None for g, form in zip(leaves, inputs.forms, strict=True)]
        return as_directions(leaves, flatten([0] * len(leaves))[1], inputs.forms, what)

    def jvp(self, inputs: _Arrays, tangents: _Arrays) -> tuple[_Arrays, _Arrays]:
        outputs, residuals = self.forward(inputs)
        changes = transposed_rule(self.name, partial(self.backward, residuals), self._output_forms)(tangents)
        if len(changes) == len(tangents) == 1 and form_of(changes[0]) == form_of(tangents[0]):
            # The transpose is a backward pass, in which a zero slope stops an infinity. Here it must not.
            return outputs, [ops.where(ops.isinf(tangents[0]) & (changes[0] == 0), math.nan, changes[0])]
        return outputs, changes


def positional(fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    from inspect import signature  # slow to import

    try:
        bound = signature(fun).bind(*args, **kwargs)
    except ValueError:  # a built-in function without a signature
        bound = signature(lambda *args: None).bind(*args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise error(TypeError, f"a custom rule cannot take the keyword-only arguments {list(bound.kwargs)}")
    return bound.args


class _Custom:
    _definer: str
    _call: type[_TreeCall]

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        require_callable(fun)
        update_wrapper(self, fun, updated=())
        self.fun, self.nondiff_argnums = fun, as_ints(nondiff_argnums)
        self.rules: tuple[Callable[..., Any], ...] = ()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arrays = tuple(_arrays_in((args, kwargs)))
        for x in arrays:
            refuse_tracking_inside(x, local.state.cutoff, "a custom rule would not reach")
        if local.state.fence is not None:
            listeners.on_custom_rules("custom")
        if not isinstance(backend_among(arrays), Level):
            return reached(self.fun)(*args, **kwargs)
        call = self._call(self, positional(self.fun, args, kwargs))
        inputs, call.arrays = call.arrays, []
        outputs = call.apply(inputs)
        return unflatten(call.output_tree, outputs)


class custom_jvp(_Custom):
    """Give a function its own forward rule. Reverse mode transposes that rule, which must be linear in the tangents.

    >>> @arrayx.custom_jvp
    ... def softplus(x):
    ...     return arrayx.logaddexp(x, 0.0)
    >>> @softplus.defjvp
    ... def _(primals, tangents):
    ...     return softplus(primals[0]), tangents[0] / (1 + arrayx.exp(-primals[0]))
    >>> arrayx.grad(softplus)(0.0)
    Array(0.5)
    """

    _definer, _call = "defjvp", _JvpCall

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """Set the rule: `jvp(*nondiff_args, primals, tangents)` returns the result and its tangent."""
        require_callable(jvp)
        self.rules = (jvp,)
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """Set the rule by argument: `jvp(tangent, result, *primals)` is one argument's share, and None is zero."""
        if self.nondiff_argnums:
            raise error(TypeError, "cannot be used with nondiff_argnums; use defjvp()")

        def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            result = self(*primals)
            skeleton = flatten(result)[1]
            shares = [
                flatten_like(skeleton, jvp(t, result, *primals), "a share")
                for jvp, t in zip(jvps, tangents, strict=True)
                if jvp
            ]
            return result, unflatten(skeleton, map(sum, zip(*shares, strict=True))) if shares else None

        self.rules = (rule,)


class custom_vjp(_Custom):
    """Give a function its own backward rule. Forward mode transposes that rule, if it is written in arrayx ops.

    >>> @arrayx.custom_vjp
    ... def clip_gradient(x):
    ...     return x
    >>> clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (arrayx.clip(g, -1, 1),))
    >>> arrayx.grad(lambda x: 5 * clip_gradient(x))(2.0)
    Array(1.)
    """

    _definer, _call = "defvjp", _VjpCall

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Set the rules: `fwd(*args)` returns the result and residuals, and `bwd(*nondiff_args, residuals, cotangent)`
        a tuple with the cotangent of each other argument, or None for zero."""
        require_callable(fwd)
        require_callable(bwd)
        self.rules = (fwd, bwd)
