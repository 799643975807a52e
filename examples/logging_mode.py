"""A mode that prints each op, those of the backward pass included."""

from collections.abc import Callable
from typing import Any

import arrayx as xp


def brief(value: Any) -> str:
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, xp.Array) else repr(value)


class Logging(xp.modes.Mode):
    def dispatch(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = op(*args, **kwargs)
        print(f"{op.__name__}({', '.join(map(brief, args))}) -> {brief(result)}")
        return result


if __name__ == "__main__":
    x = xp.ones(3).requires_grad_()
    with Logging():
        xp.sum(xp.sin(x)).backward()
