"""`vmap`, and the Jacobians that are built on it."""

from __future__ import annotations

import itertools
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, reporting_as
from arrayx._base.reaching import reached
from arrayx._dispatch.levels import copy_of, differentiably
from arrayx._ffi import separate, set_scalar
from arrayx._operands.arguments import as_int
from arrayx._operands.conversion import as_operand
from arrayx._rules.rule import conj
from arrayx._standard.manipulation import moveaxis
from arrayx._transforms.arguments import as_leaves, choose, is_numeric, leave, require_callable, require_floating
from arrayx._transforms.batch import Batch
from arrayx._transforms.gradients import Recording, jvp
from arrayx._transforms.trees import flatten, flatten_like, unflatten

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array


def _members(leaf: Any, axis: Any) -> Array:
    if not is_numeric(leaf):
        raise error(TypeError, f"cannot map over {type(leaf).__name__}; give it None in in_axes")
    x = as_operand(leaf, None)
    if not -x.ndim <= as_int(axis) < x.ndim:
        raise error(
            ValueError, f"an argument of shape {x.shape} has no axis {axis} to map over; give it None in in_axes"
        )
    return differentiably(moveaxis, separate(x, False), axis, 0)


def _batch_size(members: Sequence[Array], axis_size: int | None) -> int:
    sizes = [x.shape[0] for x in members] + ([] if axis_size is None else [as_int(axis_size)])
    if not sizes:
        raise error(ValueError, "there is no axis to map over; name one in in_axes, or give axis_size")
    if len(set(sizes)) > 1 or sizes[0] < 0:
        raise error(ValueError, f"the mapped axes must have one length, not {', '.join(map(str, sizes))}")
    return sizes[0]


def _result(level: Batch, leaf: Any, axis: Any) -> Any:
    if axis is None:
        if level.owns(leaf):
            raise error(ValueError, "a result with None in out_axes varies over the mapped axis")
        return leave(level, leaf)
    (y,), _ = as_leaves(leaf, "a mapped result")
    is_own = level.owns(y) and y._is_root and y._tracker.members.owned
    members = level.members_of(y if level.owns(y) else leave(level, y))
    return moveaxis(members if is_own else copy_of(members), 0, axis)


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """Return a function that applies `fun` to every slice of its arguments at once, and stacks the results.

    `in_axes` is an axis, None for no mapping, or a tuple with one such (or a tree of them) for each argument. Keyword
    arguments are mapped over axis 0. `out_axes` says the same of the results. `axis_size` is the number of slices, for
    when nothing is mapped.

    >>> arrayx.vmap(arrayx.vecdot, in_axes=(0, None))(arrayx.eye(2), arrayx.asarray([3.0, 4.0]))
    Array([3., 4.])
    """
    return _vectorised(fun, in_axes, out_axes, axis_size, draws_apart=True)


def _vectorised(
    fun: Callable[..., Any], in_axes: Any, out_axes: Any, axis_size: int | None, *, draws_apart: bool
) -> Callable[..., Any]:
    require_callable(fun)

    @wraps(fun, updated=())
    @reporting_as("vmap")
    def mapped(*args: Any, **kwargs: Any) -> Any:
        if isinstance(in_axes, tuple | list) and len(in_axes) != len(args):
            raise error(ValueError, f"in_axes has {len(in_axes)} items for {len(args)} positional arguments")
        # An argument that is not mapped at all is passed as it is, and not rebuilt.
        whole = (
            [axes is None for axes in in_axes] if isinstance(in_axes, tuple | list) else [in_axes is None] * len(args)
        )
        leaves, tree = flatten(
            (tuple(None if is_whole else arg for arg, is_whole in zip(args, whole, strict=True)), kwargs)
        )
        axes = flatten_like(tree, (in_axes, 0), "in_axes", spread=True)
        members = {i: _members(leaves[i], axis) for i, axis in enumerate(axes) if axis is not None}
        level = Batch(_batch_size(list(members.values()), axis_size), draws_apart)
        tracked = {i: level.track_argument(x) for i, x in members.items()}
        arguments = [x._tracker.members for x in tracked.values()]
        given, named = unflatten(tree, [tracked.get(i, x) for i, x in enumerate(leaves)])
        with level:
            outputs, tree = flatten(
                reached(fun)(
                    *[a if is_whole else g for a, g, is_whole in zip(args, given, whole, strict=True)], **named
                )
            )
        axes = flatten_like(tree, out_axes, "out_axes", spread=True)
        results = [_result(level, y, axis) for y, axis in zip(outputs, axes, strict=True)]
        for argument in arguments:
            argument.hand_back()
        return unflatten(tree, results)

    return mapped


def _spans(arrays: Sequence[Array]) -> list[slice]:
    """Return where each array's elements are among all of them."""
    ends = [0, *itertools.accumulate(x.size for x in arrays)]
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def _basis(arrays: Sequence[Array]) -> list[Array]:
    """Return a batch with one member for each element of the arrays, which is 1 there and 0 elsewhere."""
    count = sum(x.size for x in arrays)
    return [
        ops.reshape(ops.eye(count, x.size, k=-span.start, dtype=x.dtype, device=x.device), (count, *x.shape))
        for x, span in zip(arrays, _spans(arrays), strict=True)
    ]


def _block(derivatives: Array, output_shape: tuple[int, ...], x: Array) -> Array:
    """Return the part of a Jacobian for one output and one input. It is a scalar only if that input is."""
    return set_scalar(ops.reshape(derivatives, output_shape + x.shape), x)


def _jacobian(
    transform: str, fun: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, blocks: Callable[..., Any]
) -> Callable[..., Any]:
    require_callable(fun)

    @wraps(fun, updated=())
    @reporting_as(transform)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        rows, output_tree, input_tree, aux = blocks(*choose(fun, argnums, args, kwargs))
        tree = unflatten(output_tree, [unflatten(input_tree, row) for row in rows])
        return (tree, aux) if has_aux else tree

    return jacobian


def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian of `fun` by reverse mode, which suits few outputs.

    It has the structure of the result, with that of the argument at each leaf. Each block has the output's axes and
    then the input's. The other arguments are those of `grad`.
    """

    def blocks(function: Callable[[Any], Any], primal: Any) -> tuple[Any, ...]:
        run = Recording("jacrev", function, primal, has_aux, allow_int)
        require_floating(run.outputs, "the function's result", "c" if holomorphic else "f")
        if holomorphic:
            require_floating(run.inputs, "an input", "c")
        pull = _vectorised(partial(run.pull, retain=False), 0, 0, sum(y.size for y in run.outputs), draws_apart=False)
        pulled = [conj(g) if holomorphic else g for g in pull(_basis(run.outputs))]
        pairs = zip(run.outputs, _spans(run.outputs), strict=True)
        rows = [[_block(g[span], y.shape, x) for g, x in zip(pulled, run.inputs, strict=True)] for y, span in pairs]
        return rows, run.output_tree, run.input_tree, run.aux

    return _jacobian("jacrev", fun, argnums, has_aux, blocks)


def jacfwd(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """Like `jacrev`, but by forward mode, which suits few inputs. The inputs are real unless `holomorphic`."""

    def blocks(function: Callable[[Any], Any], primal: Any) -> tuple[Any, ...]:
        inputs, input_tree = as_leaves(primal, "an input")
        require_floating(inputs, "an input", "c" if holomorphic else "f")

        def push(tangents: list[Array]) -> tuple[Any, Any]:
            _, changes, *aux = jvp(
                function, [unflatten(input_tree, inputs)], [unflatten(input_tree, tangents)], has_aux
            )
            return changes, aux

        changes, aux = _vectorised(push, 0, (-1, None), sum(x.size for x in inputs), draws_apart=False)(_basis(inputs))
        pushed, output_tree = flatten(changes)
        require_floating(pushed, "the function's result", "c" if holomorphic else "fc")
        pairs = list(zip(inputs, _spans(inputs), strict=True))
        rows = [[_block(t[..., span], t.shape[:-1], x) for x, span in pairs] for t in pushed]
        return rows, output_tree, input_tree, aux[0] if has_aux else None

    return _jacobian("jacfwd", fun, argnums, has_aux, blocks)


def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the second derivatives of `fun`: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
