"""NumPy's ufuncs, called on arrayx arrays. Its operators come this way too."""

from __future__ import annotations

from typing import Any

from arrayx import ops
from arrayx._conversion import is_array, is_numpy
from arrayx._table import ROWS

# NumPy's spellings, where they are not the standard's.
_SPELLINGS = {
    "absolute": "abs",
    "conjugate": "conj",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    **{f"arc{name}": f"a{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
}


def _for_numpy(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_for_numpy, value))
    return value.__array__() if is_array(value) else value


def call(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Run a plain call in arrayx. Any other, such as `ndarray += x`, is NumPy's own work on the exported arrays."""
    for value in (*inputs, *options.get("out", ())):
        if hasattr(value, "__array_ufunc__") and not (is_array(value) or is_numpy(value, "ndarray")):
            return NotImplemented
    name = _SPELLINGS.get(ufunc.__name__, ufunc.__name__)
    if method == "__call__" and not options and name in ROWS:
        return getattr(ops, name)(*inputs)
    return getattr(ufunc, method)(*_for_numpy(inputs), **{key: _for_numpy(value) for key, value in options.items()})
