"""Many parameters as one vector."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import detach
from arrayx._operands.conversion import is_array
from arrayx.devices import common_device

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._base.typing import Array


def parameters_to_vector(parameters: Iterable[Array]) -> Array:
    """Return the elements of all the parameters in one vector, through which gradients flow."""
    return ops.concat(tuple(parameters), axis=None)


def vector_to_parameters(vec: Array, parameters: Iterable[Array]) -> None:
    """Copy the elements of a vector into the parameters, without recording the writes."""
    if not is_array(vec):
        raise error(TypeError, f"expected an array, not {type(vec).__name__}")
    targets, start = [parameter.detach() for parameter in parameters], 0
    common_device([vec, *targets])
    if vec.shape != (needed := (sum(target.size for target in targets),)):
        raise error(ValueError, f"the parameters need a vector of shape {needed}, not {vec.shape}")
    for target in targets:
        ops.assign(target, ops.reshape(detach(vec)[start : start + target.size], target.shape))
        start += target.size
