"""A mode that checks each op against NumPy's function of the same name, where it has one."""

from collections.abc import Callable
from typing import Any

import numpy as np

import arrayx as xp

# NumPy's functions of these names take other arguments, or promise no values.
UNLIKE = {"empty", "eye", "compress", "place", "diagonal", "sort", "argsort"}


def for_numpy(arg: Any) -> Any:
    if isinstance(arg, xp.Array):
        return np.asarray(arg)
    if isinstance(arg, xp.DType):
        return arg.name
    return tuple(map(for_numpy, arg)) if type(arg) is tuple else arg


class Verifying(xp.modes.Mode):
    def __init__(self) -> None:
        self.checked: list[str] = []

    def dispatch(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, result = op.__name__, op(*args, **kwargs)
        if hasattr(np, name) and name not in UNLIKE:
            options = {key: for_numpy(value) for key, value in kwargs.items() if key != "device"}
            with np.errstate(all="ignore"):
                expected = getattr(np, name)(*for_numpy(args), **options)
            tolerance = float(xp.finfo(result.dtype).eps) ** 0.5 if result.dtype.kind in "fc" else 0
            np.testing.assert_allclose(np.asarray(result), expected, rtol=tolerance, atol=tolerance, err_msg=name)
            self.checked.append(name)
        return result


if __name__ == "__main__":
    with Verifying() as mode:
        x = xp.reshape(xp.linspace(0, 1, 6), (2, 3))
        xp.grad(lambda x: xp.var(xp.tanh(x @ x.T)))(x)
    print("These agree with NumPy:", *sorted(set(mode.checked)))
