"""An array that wraps another, and carries the names of the inputs that it was computed from."""

from collections.abc import Callable
from typing import Any

import arrayx as xp


class Traced(xp.Array):
    inner: xp.Array
    sources: frozenset[str]

    def __new__(cls, inner: xp.Array, *sources: str) -> "Traced":
        self = xp.modes.wrapper_like(cls, inner)
        self.inner, self.sources = inner, frozenset(sources)
        return self

    def __arrayx_dispatch__(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        sources: set[str] = set()

        def unwrap(arg: Any) -> Any:
            if isinstance(arg, Traced):
                sources.update(arg.sources)
                return arg.inner
            return tuple(map(unwrap, arg)) if type(arg) is tuple else arg

        def wrap(result: Any) -> Any:
            if type(result) is tuple:
                return tuple(map(wrap, result))
            return Traced(result, *sources) if isinstance(result, xp.Array) else result

        return wrap(op(*unwrap(args), **kwargs))


if __name__ == "__main__":
    # Autograd outside: the tape records ops on the wrapper, and the hook runs the backward pass too.
    price, amount = Traced(xp.asarray([2.0, 3.0]), "price").requires_grad_(), Traced(xp.asarray([5.0, 7.0]), "amount")
    xp.sum(price * amount).backward()
    assert isinstance(price.grad, Traced)
    print(price.grad.tolist(), sorted(price.grad.sources))

    # Autograd inside: the wrapper holds a tracked array, and the tape records the ops of the hook.
    leaf = xp.asarray([2.0, 3.0]).requires_grad_()
    total = xp.sum(Traced(leaf, "price") * amount)
    assert isinstance(total, Traced)
    total.inner.backward()
    print(leaf.grad, sorted(total.sources))
