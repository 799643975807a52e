"""`grad`, `vjp`, `jvp` and their kin."""

from __future__ import annotations

from functools import wraps
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, reporting_as
from arrayx._base.reaching import reached
from arrayx._dispatch.levels import copy_of
from arrayx._dtypes import floating_or_default
from arrayx._ffi import set_scalar
from arrayx._rules.rule import conj
from arrayx._transforms.arguments import (
    as_directions,
    as_leaves,
    choose,
    leave,
    require_callable,
    require_floating,
    split_aux,
)
from arrayx._transforms.forward import Forward
from arrayx._transforms.graph import Leaf
from arrayx._transforms.reverse import Reverse
from arrayx._transforms.trees import tree_map, unflatten

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

_INPUT = "an input to be differentiated"


class Recording:
    """One run of a function of a tree in reverse mode. The function gets copies, so it may write to them."""

    def __init__(
        self, transform: str, fun: Callable[[Any], Any], primal: Any, has_aux: bool, allow_int: bool = False
    ) -> None:
        self.inputs, self.input_tree = as_leaves(primal, _INPUT)
        if not allow_int:
            require_floating(self.inputs, _INPUT)
        self._level = level = Reverse(transform)
        self._leaves = [
            Leaf(x if x.dtype.kind in "fc" else ops.cast(x, floating_or_default(x.dtype, x.device)))
            for x in self.inputs
        ]
        pairs = zip(self.inputs, self._leaves, strict=True)
        tracked = [level.track(copy_of(x), leaf) if x.dtype is leaf.dtype else copy_of(x) for x, leaf in pairs]
        with level:
            result, aux = split_aux(level.call_within(fun, unflatten(self.input_tree, tracked)), has_aux)
            outputs, self.output_tree = as_leaves(result, "the function's result")
        self._ends = [level.node_of(y) if level.owns(y) else None for y in outputs]
        self.outputs: list[Array] = [leave(level, y) for y in outputs]
        self.aux = tree_map(lambda x: leave(level, x), aux)

    def pull(self, cotangents: Sequence[Array | None], *, retain: bool = True) -> list[Array]:
        """A gradient is a scalar only if its input is, so that `g *= c` reaches that of a 0-d parameter."""
        return list(map(set_scalar, self._level.pull(self._ends, cotangents, self._leaves, retain), self.inputs))


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `fun(*primals)`, and a function from a cotangent of that result to a tuple of the primals' cotangents.

    With `has_aux`, `fun` returns a pair, whose second item is not differentiated and is returned third.

    >>> y, pull = arrayx.vjp(arrayx.square, arrayx.asarray([1.0, 3.0]))
    >>> pull(arrayx.ones(2))
    (Array([2., 6.]),)
    """
    require_callable(fun)
    run = Recording("vjp", lambda args: reached(fun)(*args), primals, has_aux)

    @reporting_as("vjp")
    def pullback(cotangent: Any) -> Any:
        return unflatten(
            run.input_tree, run.pull(as_directions(cotangent, run.output_tree, run.outputs, "the cotangent"))
        )

    return (unflatten(run.output_tree, run.outputs), pullback, *[run.aux] * has_aux)


def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Like `grad`, but the function returns `(value, gradient)`, or with `has_aux`, `((value, aux), gradient)`."""
    require_callable(fun)

    @wraps(fun, updated=())
    @reporting_as("grad")
    def with_gradient(*args: Any, **kwargs: Any) -> Any:
        run = Recording("grad", *choose(fun, argnums, args, kwargs), has_aux, allow_int)
        y = unflatten(run.output_tree, run.outputs)
        if getattr(y, "shape", None) != ():
            given = f"an array of shape {y.shape}" if hasattr(y, "shape") else type(y).__name__
            raise error(
                TypeError, f"the function must return a scalar, not {given}; sum it, or use jacrev() or has_aux"
            )
        require_floating([y], "the function's result", "c" if holomorphic else "f")
        if holomorphic:
            require_floating(run.inputs, _INPUT, "c")
        gradients = run.pull([ops.ones((), dtype=y.dtype, device=y.device)], retain=False)
        return (y, run.aux) if has_aux else y, unflatten(
            run.input_tree, map(conj, gradients) if holomorphic else gradients
        )

    return with_gradient


def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Return a function that gives the gradient of the real scalar `fun`, in the structure of argument `argnums`.

    With `has_aux`, `fun` returns `(scalar, aux)` and this `(gradient, aux)`. With `holomorphic`, the input and result
    are complex, and this gives the complex derivative. With `allow_int`, integer inputs get zeros and not an error.

    >>> arrayx.grad(lambda x: arrayx.sum(x**3))(arrayx.asarray([1.0, 2.0]))
    Array([ 3., 12.])
    """
    both = value_and_grad(fun, argnums, has_aux, holomorphic, allow_int)

    @wraps(fun, updated=())
    @reporting_as("grad")
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Return `fun(*primals)`, and its derivative in the direction `tangents`, by forward mode.

    With `has_aux`, `fun` returns a pair, whose second item is not differentiated and is returned third.

    >>> arrayx.jvp(arrayx.square, (3.0,), (1.0,))
    (Array(9.), Array(6.))
    """
    require_callable(fun)
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise error(TypeError, "primals and tangents must be tuples or lists, with an item for each argument")
    inputs, input_tree = as_leaves(primals, _INPUT)
    require_floating(inputs, _INPUT)
    directions = as_directions(tangents, input_tree, inputs, "tangents")
    level = Forward("jvp")
    tracked = [level.track(copy_of(x), ops.marked(t, True)) for x, t in zip(inputs, directions, strict=True)]
    with level:
        result, aux = split_aux(level.call_within(reached(fun), *unflatten(input_tree, tracked)), has_aux)
        outputs, tree = as_leaves(result, "the function's result")
    changes = [set_scalar(level.result_tangent(y), y) for y in outputs]
    values = unflatten(tree, [leave(level, y) for y in outputs])
    return (values, unflatten(tree, changes), *[tree_map(lambda x: leave(level, x), aux)] * has_aux)


def hvp(f: Callable[[Any], Any], x: Any, v: Any) -> Any:
    """Return the Hessian of the real scalar `f` at `x`, times `v`, without forming the Hessian."""
    return jvp(grad(f), (x,), (v,))[1]
