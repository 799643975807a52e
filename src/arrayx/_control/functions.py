"""`scan`, `fori_loop`, `while_loop`, `cond` and `switch`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._control import flow
from arrayx._control.carries import Carry, Results, described, fresh
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import is_batched
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import int64, uint64
from arrayx._ffi import set_scalar
from arrayx._graph.hosts import current_host
from arrayx._operands.arguments import as_int
from arrayx._operands.conversion import as_operand, is_array, is_weak
from arrayx._standard.data_types import result_type
from arrayx._transforms.arguments import as_leaves, is_numeric, require_callable
from arrayx._transforms.trees import flatten, tree_map, unflatten
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx.devices import Device

_NO_OPERAND: Any = object()


def pinned(setting: Any) -> Any:
    """Return a setting, for whose value alone a running trace holds."""
    if (host := current_host()) is not None:
        host.pin(setting)
    return setting


def _check_unroll(unroll: Any) -> None:
    if unroll is not None and type(unroll) is not bool and as_int(pinned(unroll)) < 0:
        raise error(ValueError, f"unroll must be a boolean or a number of turns, not {unroll}")


def _single(value: Any, what: str, kinds: str, device: Device | None) -> Array:
    x = as_operand(value, device) if is_numeric(value) else None
    if x is None or x.ndim or x.dtype.kind not in kinds:
        wanted = {"b": "boolean", "iu": "integer", "biu": "integer", "biuf": "boolean or real number"}[kinds]
        raise error(TypeError, f"{what} must be a single {wanted}, not {shown(value) if x is None else described(x)}")
    return x


def _device_in(*trees: Any) -> Device | None:
    return next((leaf.device for leaf in flatten(trees)[0] if is_array(leaf)), None)


def _length(arrays: Sequence[Array], length: Any) -> int:
    if any(not x.ndim for x in arrays):
        raise error(ValueError, "xs holds a single number, which has no axis to scan along")
    lengths = [x.shape[0] for x in arrays] + ([] if length is None else [as_int(pinned(length))])
    if not lengths:
        raise error(ValueError, "there is nothing to scan along; give xs or length")
    if len(set(lengths)) > 1 or lengths[0] < 0:
        raise error(ValueError, f"xs and length must give one number of turns, not {', '.join(map(str, lengths))}")
    return int(lengths[0])


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Return the last carry and the stacked `y`s of `carry, y = f(carry, x)`, for each `x` in `xs`.

    The carry, `xs` and `y` may be trees. With `reverse` the turns run from the last item to the first. `unroll` changes
    nothing. Under `compile` the loop is traced once, whatever its length.

    >>> arrayx.scan(lambda total, x: (total + x, total), 0.0, arrayx.asarray([1.0, 2.0, 3.0]))
    (Array(6.), Array([0., 1., 3.]))
    """
    require_callable(f)
    _check_unroll(unroll)
    sliced, skeleton = as_leaves(xs, "xs")
    turns, carry, ys = _length(sliced, length), Carry(init, sliced), Results("y", "that of the first turn")
    count = len(carry.first)

    def step(*arrays: Array) -> list[Array]:
        result = flow.body(f)(carry.tree(arrays[:count]), unflatten(skeleton, arrays[count:]))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise error(TypeError, f"f must return a pair, the carry and y (which may be None), not {shown(result)}")
        return [*carry.checked(result[0], arrays[:count]), *ys.leaves(result[1], carry.device)]

    results = flow.scan(step, turns, bool(pinned(reverse)), carry.first, sliced, [f])
    return carry.tree(results[:count]), unflatten(ys.skeleton, results[count:]) if results[count:] or turns else None


def fori_loop(
    lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any, *, unroll: int | bool | None = None
) -> Any:
    """Return the last `val = body_fun(i, val)`, for `i` from `lower` up to `upper`.

    The bounds may be arrays, and `i` is an integer scalar. `unroll` changes nothing.

    >>> arrayx.fori_loop(1, 6, lambda i, product: product * i, 1)
    Array(120)
    """
    require_callable(body_fun)
    _check_unroll(unroll)
    carry, device = Carry(init_val), _device_in(lower, upper, init_val)
    start, stop = (_single(end, "a bound", "iu", device) for end in (lower, upper))
    dtype = result_type(*[end for end in (lower, upper) if not is_weak(end)] or [int64])
    if dtype.kind not in "iu":
        raise error(TypeError, f"no integer dtype holds bounds of {start.dtype} and {stop.dtype}")
    start, stop = (
        set_scalar(as_operand(end, device, dtype) if is_weak(end) else ops.cast(x, dtype), True)
        for end, x in ((lower, start), (upper, stop))
    )

    def step(i: Array, *arrays: Array) -> list[Array]:
        return [i + 1, *carry.checked(flow.body(body_fun)(i, carry.tree(arrays)), arrays)]

    def between(first: int, last: int, values: Sequence[Array] = carry.first) -> Sequence[Array]:
        carried = [set_scalar(as_operand(first, device, dtype), True), *values]
        return (
            flow.scan(step, last - first, False, carried, [], [body_fun])
            if last > first
            else [fresh(x, x) for x in carried]
        )

    if start.device is META and type(lower) is int and type(upper) is int:
        return carry.tree(between(lower, upper)[1:])
    if not any(is_batched(end) or listeners.on_is_traced(end) for end in (start, stop)):
        return carry.tree(between(int(start), int(stop))[1:])

    def rest(turns: int, carried: Sequence[Array]) -> Sequence[Array]:
        return between(min(pinned(lower) + turns, pinned(upper)), upper, carried[1:])

    # Numbers that vary between calls are inputs of the program, unless the body needs a fixed length.
    instead = rest if type(lower) is type(upper) is int else None
    return carry.tree(flow.repeat(lambda i, *_: i < stop, step, [start, *carry.first], [body_fun], instead)[1:])


def while_loop(cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any) -> Any:
    """Return the first `val` for which `cond_fun(val)` is false, going on with `val = body_fun(val)`.

    Both modes differentiate it, through the turns that it took. Under `vmap` each member takes its own number.

    >>> root = lambda a: arrayx.while_loop(lambda x: abs(x * x - a) > 1e-12, lambda x: (x + a / x) / 2, a)
    >>> root(4.0), arrayx.grad(root)(4.0)
    (Array(2.), Array(0.25))
    """
    require_callable(cond_fun)
    require_callable(body_fun)
    carry = Carry(init_val)

    def test(*arrays: Array) -> Array:
        return _single(flow.body(cond_fun)(carry.tree(arrays)), "the result of cond_fun", "b", carry.device)

    def step(*arrays: Array) -> list[Array]:
        return carry.checked(flow.body(body_fun)(carry.tree(arrays)), arrays)

    return carry.tree(flow.repeat(test, step, carry.first, [cond_fun, body_fun]))


def _choose(index: Array, branches: Sequence[Callable[..., Any]], operands: tuple[Any, ...]) -> Any:
    for function in branches:
        require_callable(function)
    device, results = _device_in(operands, index), Results("the result of one branch", "that of another")
    given = tree_map(lambda leaf: set_scalar(as_operand(leaf, device), True) if is_weak(leaf) else leaf, operands)

    def run(function: Callable[..., Any]) -> list[Array]:
        return results.leaves(flow.body(function)(*tree_map(lambda leaf: leaf, given)), device)

    found = flow.branch(index, [partial(run, function) for function in branches], results, [*branches, given])
    return unflatten(results.skeleton, found)


def _operands(operands: tuple[Any, ...], operand: Any) -> tuple[Any, ...]:
    if operand is not _NO_OPERAND and operands:
        raise error(TypeError, "give either operands or the keyword operand, not both")
    return operands if operand is _NO_OPERAND else (operand,)


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any, operand: Any = _NO_OPERAND
) -> Any:
    """Return `true_fun(*operands)` if `pred` is true, and otherwise `false_fun(*operands)`.

    Only that one has effects, also under `compile` and for each member under `vmap`.

    >>> arrayx.vmap(lambda x: arrayx.cond(x > 0, arrayx.log, arrayx.negative, x))(arrayx.asarray([1.0, -2.0]))
    Array([0., 2.])
    """
    operands = _operands(operands, operand)
    flag = _single(pred, "pred", "biuf", _device_in(operands))
    return _choose(ops.cast(flag if flag.dtype is bool_ else flag != 0, int64), (false_fun, true_fun), operands)


def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any, operand: Any = _NO_OPERAND) -> Any:
    """Return `branches[index](*operands)`. An index that is out of range stands for the nearest one.

    >>> arrayx.switch(5, [arrayx.sin, arrayx.cos], 0.0)
    Array(1.)
    """
    operands, branches = _operands(operands, operand), tuple(branches)
    if not branches:
        raise error(ValueError, "there must be at least one branch")
    place = _single(index, "the index", "biu", _device_in(operands))
    place = ops.minimum(place, len(branches)) if place.dtype is uint64 else place
    return _choose(ops.cast(place, int64), branches, operands)
