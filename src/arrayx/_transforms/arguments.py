"""The inputs and outputs of the functions that transforms are given."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._base.reaching import reached
from arrayx._dispatch.subclasses import refuse_tracking_inside
from arrayx._ffi import set_scalar
from arrayx._operands.arguments import as_ints
from arrayx._operands.conversion import as_operand, is_array, is_numpy, is_weak
from arrayx._rules.rule import Shaped, as_dtype_of, zeros_for
from arrayx._transforms.trees import flatten, flatten_like
from arrayx.devices import common_device

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._dispatch.levels import Level
    from arrayx.devices import Device


def is_numeric(leaf: Any) -> bool:
    return is_array(leaf) or is_weak(leaf) or hasattr(leaf, "__array__") or hasattr(leaf, "__dlpack__")


def _as_array(leaf: Any, device: Device | None) -> Array:
    """A number becomes a scalar, which augmented assignment rebinds as it does the number."""
    return leaf if is_array(leaf) else set_scalar(as_operand(leaf, device), is_weak(leaf) or is_numpy(leaf, "generic"))


def as_leaves(tree: Any, what: str) -> tuple[list[Array], Any]:
    """Return a tree's leaves as arrays, and its skeleton."""
    leaves, skeleton = flatten(tree)
    for leaf in leaves:
        if not is_numeric(leaf):
            raise error(
                TypeError,
                f"{what} must be arrays or numbers, in tuples, lists, dicts or dataclasses, not {type(leaf).__name__}",
            )
    device = next((leaf.device for leaf in leaves if is_array(leaf)), None)
    return [_as_array(leaf, device) for leaf in leaves], skeleton


def require_floating(arrays: Sequence[Array], what: str, kinds: str = "fc") -> None:
    for x in arrays:
        if x.dtype.kind not in kinds:
            wanted = {"fc": "floating", "f": "real floating", "c": "complex"}[kinds]
            fix = "convert with astype()" if x.dtype.kind in "biu" else "see the holomorphic argument"
            raise error(TypeError, f"{what} must be {wanted}, not {x.dtype}; {fix}")


def as_directions(tree: Any, skeleton: Any, forms: Sequence[Shaped], what: str) -> list[Array]:
    """Return tangents or cotangents in the shapes and dtypes of their arrays. None stands for zeros."""
    directions = []
    for leaf, form in zip(flatten_like(skeleton, tree, what), forms, strict=True):
        x = zeros_for(form) if leaf is None else as_operand(leaf, form.device)
        if x.shape != form.shape:
            raise error(ValueError, f"{what} has shape {x.shape} where shape {form.shape} is needed")
        if x.dtype.kind == "c" and form.dtype.kind != "c":
            raise error(TypeError, f"{what} is {x.dtype} where {form.dtype} is needed")
        common_device((x, form))
        directions.append(as_dtype_of(x, form.dtype))
    return directions


def leave(level: Level, x: Any) -> Any:
    """Return a function's result as it is outside the level."""
    if not is_array(x):
        return x
    if x._tracker is None:
        refuse_tracking_inside(x, level.rank, "a result cannot carry out")
        return x
    if x._tracker.level is not level and not x._tracker.level.alive:
        raise x._tracker.level.escaped()
    return level.unwrap(x)


def split_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise error(TypeError, f"with has_aux=True the function must return a pair, not {type(result).__name__}")
    return (result[0], result[1]) if has_aux else (result, None)


def choose(
    fun: Callable[..., Any], argnums: int | Sequence[int], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[[Any], Any], Any]:
    """Return a function of the chosen argument alone, or of the tuple of those chosen, and that argument."""
    is_single = not isinstance(argnums, tuple | list | range)
    places = as_ints(argnums)
    if not all(-len(args) <= place < len(args) for place in places):
        raise error(TypeError, f"argnums={argnums} needs more than the {len(args)} positional arguments given")
    if len({place % len(args) for place in places}) < len(places):
        raise error(ValueError, f"argnums={argnums} names an argument twice")

    def of_chosen(chosen: Any) -> Any:
        given = list(args)
        for place, value in zip(places, (chosen,) if is_single else chosen, strict=True):
            given[place] = value
        return reached(fun)(*given, **kwargs)

    return of_chosen, args[places[0]] if is_single else tuple(args[place] for place in places)


def require_callable(fun: object) -> None:
    if not callable(fun):
        raise error(TypeError, f"expected a function, not {type(fun).__name__}")
