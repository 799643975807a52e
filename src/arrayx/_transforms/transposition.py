"""Deriving the rule that the user did not give from the one that they did."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._rules.rule import RESULT, Form, zeros_for
from arrayx._transforms.differentiating import Differentiating
from arrayx._transforms.graph import Leaf, Node
from arrayx._transforms.reverse import Reverse

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._rules import Derivative

    _Linear = Callable[[Sequence[Array]], Sequence[Array]]


class _Linearity(Reverse):
    """Records a rule, and refuses whatever would make its derivative at zero differ from the rule itself."""

    run = Differentiating.run  # so that every row comes to `differentiate`
    add, subtract = Differentiating.add, Differentiating.subtract
    multiply, divide, stack = Differentiating.multiply, Differentiating.divide, Differentiating.stack

    def refusal(self, cause: str) -> Exception:
        return error(
            TypeError,
            f"this mode needs the rule of {self.transform} to be linear in its tangents or cotangents, and written in "
            f"arrayx ops, but it {cause}",
        )

    def differentiate(self, rule: Derivative, args: tuple[Any, ...]) -> Any:
        tracked = {i + 1 for i, arg in enumerate(args) if self.owns(arg)}
        if any(place == RESULT or place in tracked for i in tracked for place in rule.needs.get(i - 1, ())):
            raise self.refusal(f"applies {rule.name} to one")
        return super().differentiate(rule, args)

    def run_untracked(self, name: str, args: tuple[Any, ...]) -> Any:
        if name != "is_contiguous":
            raise self.refusal(f"takes one as a constant, in {name}")
        return super().run_untracked(name, args)

    def detach(self, x: Array) -> Array:
        raise self.refusal("detaches one")


class Transposed(NamedTuple):
    level: Reverse
    ends: list[Node | None]
    leaves: list[Leaf]

    def __call__(self, directions: Sequence[Array]) -> list[Array]:
        return self.level.pull(self.ends, directions, self.leaves, True)


def transposed_rule(name: str, linear: _Linear, forms: Sequence[Form]) -> Transposed:
    """Run a linear rule now, on zeros of the given forms, and return its transpose. Integers stay at zero."""
    level, leaves = _Linearity(name), [Leaf(form) for form in forms]
    with level:
        outputs = linear([level.track(zeros_for(x), x) if x.dtype.kind in "fc" else zeros_for(x) for x in leaves])
    if any(holds_anywhere(ops.abs(level.unwrap(y)) > 0) for y in outputs):
        raise level.refusal("is not zero where they are")
    return Transposed(level, [level.node_of(y) if level.owns(y) else None for y in outputs], leaves)
