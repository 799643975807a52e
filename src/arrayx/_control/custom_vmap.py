"""`custom_vmap`."""

from __future__ import annotations

from functools import update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error, reporting_as
from arrayx._control.carries import Results
from arrayx._control.closures import call_within
from arrayx._control.flow import body
from arrayx._control.recorder import Recorder
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import local, unmasked
from arrayx._ffi import backend_among
from arrayx._operands.conversion import is_array
from arrayx._transforms.arguments import as_leaves, require_callable
from arrayx._transforms.batch import Batch
from arrayx._transforms.custom import positional
from arrayx._transforms.trees import flatten, flatten_like, unflatten

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array


class custom_vmap:
    """Give a function its own rule for `vmap`. Derivatives go through the function, or around `vmap`, through the rule.

    >>> @arrayx.custom_vmap
    ... def apply(matrix, x):
    ...     return matrix @ x
    >>> @apply.def_vmap
    ... def _(axis_size, in_batched, matrix, x):
    ...     return x @ matrix.mT, True
    >>> arrayx.vmap(apply, in_axes=(None, 0))(2 * arrayx.eye(2), arrayx.eye(2))
    Array([[2., 0.],
           [0., 2.]])
    """

    __module__ = "arrayx"

    def __init__(self, fun: Callable[..., Any]) -> None:
        require_callable(fun)
        update_wrapper(self, fun, updated=())
        self.fun = fun
        self.vmap_rule: Callable[..., Any] | None = None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def def_vmap(self, vmap_rule: Callable[..., Any]) -> Callable[..., Any]:
        """Set the rule: `vmap_rule(axis_size, in_batched, *args)` returns the result and `out_batched`.

        Those two are trees of booleans, which say which arrays have the batch as their first axis.
        """
        require_callable(vmap_rule)
        self.vmap_rule = vmap_rule
        return vmap_rule

    @reporting_as("custom_vmap")
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, skeleton = flatten(positional(self.fun, args, kwargs))
        if (fence := local.state.fence) is not None:
            listeners.on_custom_rules("custom_vmap")
        arrays = [x if fence is None else fence.local(x) for x in leaves if is_array(x)]
        others = [None if is_array(leaf) else leaf for leaf in leaves]

        def arguments(arrays: Sequence[Any], fill: Callable[[Any], Any] = lambda leaf: leaf) -> Any:
            remaining = iter(arrays)
            return unflatten(skeleton, [next(remaining) if leaf is None else fill(leaf) for leaf in others])

        level = backend_among(tuple(arrays))
        if isinstance(level, Batch) and level.alive:
            flags = list(arguments(list(map(level.owns, arrays)), lambda leaf: False))
            return self._batched(level, flags, arguments(level.unwrap(tuple(arrays))))
        if not isinstance(fence, Recorder) or any(x._tracker and x._tracker.level is not fence.level for x in arrays):
            return body(self.fun)(*args, **kwargs)
        results = Results("the result of the rule", "that of the function")
        found = call_within(
            lambda arrays: results.leaves(body(self.fun)(*arguments(arrays)), None),
            lambda arrays: results.leaves(self(*arguments(arrays)), None),
            arrays,
            [self.fun, self.vmap_rule, others],
            True,
        )
        return unflatten(results.skeleton, found)

    def _batched(self, level: Batch, in_batched: list[Any], args: Sequence[Any]) -> Any:
        name = getattr(self.fun, "__name__", "the function")
        if self.vmap_rule is None:
            raise error(NotImplementedError, f"{name} has no rule for vmap; give it one with def_vmap()")
        state = local.state
        running, state.batches = state.batches, tuple(each for each in state.batches if each.rank < level.rank)
        try:
            pair = unmasked(self.vmap_rule, level.size, in_batched, *args)
        finally:
            state.batches = running
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise error(TypeError, f"the rule of {name} must return a pair: its result, and which parts are batched")
        outputs, skeleton = as_leaves(pair[0], f"the result of the rule of {name}")
        flags = flatten_like(skeleton, pair[1], f"out_batched from the rule of {name}", spread=True)
        results: list[Array] = []
        for y, is_batched in zip(outputs, flags, strict=True):
            if level.owns(y):
                raise error(TypeError, f"the rule of {name} closes over a mapped array; pass that as an argument")
            if is_batched and y.shape[:1] != (level.size,):
                raise error(ValueError, f"the rule of {name} gives a batch of shape {y.shape} for {level.size} members")
            results.append(level.track(y, owned=False) if is_batched else y)
        return unflatten(skeleton, results)
