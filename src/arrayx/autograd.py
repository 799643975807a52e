"""Tools for checking derivatives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import copy_of
from arrayx._dtypes import float64, promote
from arrayx._operands.conversion import as_operand, is_array
from arrayx._rules.rule import zeros_for
from arrayx._transforms.anomaly import detect_anomaly
from arrayx._transforms.arguments import as_leaves, is_numeric
from arrayx._transforms.gradients import jvp, vjp
from arrayx._transforms.tape import no_grad
from arrayx._transforms.trees import flatten, unflatten

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

__all__ = ["GradcheckError", "detect_anomaly", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


def _as_reals(arrays: Sequence[Array]) -> Array:
    """Return all elements in one vector. A complex array gives its real parts, then its imaginary parts."""
    parts = [part for x in arrays for part in ((ops.real(x), ops.imag(x)) if x.dtype.kind == "c" else (x,))]
    return ops.concat([ops.cast(part, float64).to_device("cpu") for part in parts], axis=None)


def _from_reals(vector: Array, like: Sequence[Array]) -> list[Array]:
    arrays = []
    for x in like:
        parts = ops.reshape(vector[: x.size * (1 + (x.dtype.kind == "c"))], (1 + (x.dtype.kind == "c"), *x.shape))
        vector = vector[parts.size :]
        arrays.append(copy_of(parts[0] + 1j * parts[1] if x.dtype.kind == "c" else parts[0]).to_device(x.device))
    return arrays


def _element_name(position: int, arrays: Sequence[Array], places: Sequence[int]) -> str:
    for x, place in zip(arrays, places, strict=True):
        for part in (" (real part)", " (imaginary part)") if x.dtype.kind == "c" else ("",):
            if position < x.size:
                return f"{place}, element {position}{part}"
            position -= x.size
    raise AssertionError


def _checked_function(
    func: Callable[..., Any], inputs: Any
) -> tuple[Callable[..., list[Array]], list[Array], list[int]]:
    """Return a function from the inputs to be checked to the floating outputs, those inputs, and their places."""
    leaves, tree = flatten(inputs if isinstance(inputs, tuple) else (inputs,))
    leaves = [as_operand(x, None) if is_numeric(x) and hasattr(x, "shape") else x for x in leaves]
    floating = [i for i, x in enumerate(leaves) if is_array(x) and x.dtype.kind in "fc"]
    places = [i for i in floating if leaves[i].requires_grad] or floating
    if not places:
        raise error(ValueError, "there is no floating array among the inputs")

    def function(*arrays: Array) -> list[Array]:
        given = dict(zip(places, arrays, strict=True))
        args = unflatten(
            tree, [given.get(i, x) if i in given or not is_array(x) else copy_of(x) for i, x in enumerate(leaves)]
        )
        outputs = [y for y in as_leaves(func(*args), "the function's result")[0] if y.dtype.kind in "fc"]
        if not outputs:
            raise error(ValueError, "the function has no floating result")
        return outputs

    return function, [ops.cast(leaves[i].detach(), promote(leaves[i].dtype, float64)) for i in places], places


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    check_forward_ad: bool = False,
) -> bool:
    """Compare the whole Jacobian of `func(*inputs)` from reverse mode with central differences of step `eps`.

    The inputs that require a gradient are checked, or all floating ones if none does, in double precision.
    `check_forward_ad` checks forward mode too. Returns True, or raises `GradcheckError` naming the worst entry; with
    `raise_exception=False` it returns False instead.

    >>> arrayx.autograd.gradcheck(arrayx.sin, (arrayx.asarray([0.5, 2.0]),))
    True
    """
    function, arrays, places = _checked_function(func, inputs)

    def on_reals(vector: Array) -> Array:
        return _as_reals(function(*_from_reals(vector, arrays)))

    with no_grad():
        point, outputs = _as_reals(arrays), function(*map(copy_of, arrays))
        value, pull = vjp(on_reals, point)
        if point.size == 0 or value.size == 0:
            return True
        steps = ops.eye(point.size, dtype=float64, device="cpu")
        numerical = ops.stack(
            [(on_reals(point + eps * e) - on_reals(point - eps * e)) / (2 * eps) for e in steps], axis=1
        )
        jacobians = {"reverse": ops.stack([pull(e)[0] for e in ops.eye(value.size, dtype=float64, device="cpu")])}
        if check_forward_ad:
            jacobians["forward"] = ops.stack([jvp(on_reals, (point,), (e,))[1] for e in steps], axis=1)
    for mode, analytic in jacobians.items():
        excess = ops.abs(analytic - numerical) - (atol + rtol * ops.abs(numerical))
        if ops.all(excess <= 0):
            continue
        if not raise_exception:
            return False
        row, col = divmod(int(ops.argmax(excess)), point.size)
        raise GradcheckError(
            f"the derivative of output {_element_name(row, outputs, range(len(outputs)))} by input "
            f"{_element_name(col, arrays, places)} is {analytic[row, col]} in {mode} mode, but {numerical[row, col]} "
            "by finite differences"
        )
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    check_fwd_over_rev: bool = False,
) -> bool:
    """Apply `gradcheck` to the gradients of `func`, as functions of its inputs and of the outputs' cotangents.

    `grad_outputs` are those cotangents. By default they are fixed values with no pattern.
    """
    function, arrays, _ = _checked_function(func, inputs)
    if grad_outputs is None:
        outputs = [zeros_for(y) for y in function(*map(copy_of, arrays))]
        cotangents = _from_reals(
            ops.sin(ops.arange(1, _as_reals(outputs).size + 1, dtype=float64, device="cpu") ** 2), outputs
        )
    else:
        cotangents = [g.detach() for g in as_leaves(grad_outputs, "grad_outputs")[0]]

    def gradients(points: list[Array], seeds: list[Array]) -> Any:
        return vjp(function, *points)[1](seeds)

    return gradcheck(
        gradients,
        (arrays, cotangents),
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
        check_forward_ad=check_fwd_over_rev,
    )
