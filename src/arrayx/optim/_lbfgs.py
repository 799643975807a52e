"""Limited-memory BFGS, on all the parameters as one real vector."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dispatch.levels import copy_of, detach
from arrayx._dtypes import HALVES
from arrayx._operands.conversion import adapt
from arrayx._standard.creation import zeros_like
from arrayx._transforms.tape import enable_grad
from arrayx.optim._line_search import Point, strong_wolfe
from arrayx.optim._optimizer import Group, Optimizer, Parameters
from arrayx.optim._precision import MASTER, master_of, working_dtype
from arrayx.optim._settings import as_number, require, require_count, value_of
from arrayx.optim._states import State, copied, copy_for, imported

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

# A pair that shows less curvature is not remembered, which keeps the estimated Hessian positive definite.
_LEAST_CURVATURE = 1e-10


def _dot(a: Array, b: Array) -> float:
    return float(ops.matmul(a, b))


def _largest(x: Array) -> float:
    return float(ops.max(ops.abs(x))) if x.size else 0.0


def _as_real(x: Array) -> Array:
    return ops.view_as_real(detach(x)) if x.dtype.kind == "c" else detach(x)


def _flat_gradient(parameters: list[Array]) -> Array:
    grads = [zeros_like(detach(p)) if p.grad is None else p.grad for p in parameters]
    return ops.concat([_as_real(adapt(detach(grad), working_dtype(grad), None, None)) for grad in grads], axis=None)


def _conform(state: State, vector: Array) -> None:
    """Give the remembered vectors the dtype and the device of the gradient, as the model may have been converted."""
    for key in ("d", "prev_flat_grad", "old_dirs", "old_stps"):
        state[key] = copied(state[key], lambda x: copy_for(vector, x))


def _remember(state: State, grad: Array, history_size: int) -> None:
    """Record how the gradient changed over the last move. The lists are replaced, as a `state_dict` may hold them."""
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    if (curvature := _dot(change, move)) > _LEAST_CURVATURE:
        for key, item in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[key] = [*state[key], item][-history_size:]
        state["H_diag"] = float(curvature / ops.matmul(change, change))


def _direction(state: State, grad: Array, history_size: int) -> Array:
    """Return minus the gradient times the estimated inverse Hessian, by the two-loop recursion."""
    history = list(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True))
    direction, weights = -grad, []
    for change, move, inverse in reversed(history):
        weights.append(_dot(move, direction) * inverse)
        direction -= change * weights[-1]
    direction *= state["H_diag"]
    weights.reverse()
    for (change, move, inverse), weight in zip(history, weights, strict=True):
        direction += move * (weight - _dot(change, direction) * inverse)
    state["al"] = weights + [None] * (history_size - len(weights))  # never read here, but part of PyTorch's state
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth losses without noise. It takes one group, and each step needs a closure.

    A step makes up to `max_iter` iterations. `line_search_fn="strong_wolfe"` searches for the length of each, which is
    otherwise `lr`. The state holds `2 * history_size` copies of the parameters.

    >>> w = arrayx.zeros(2).requires_grad_()
    >>> optimizer = arrayx.optim.LBFGS([w], line_search_fn="strong_wolfe")
    >>> def closure():
    ...     optimizer.zero_grad()
    ...     loss = ((w - 3) ** 2).sum()
    ...     loss.backward()
    ...     return loss
    >>> first_loss = optimizer.step(closure)
    >>> [round(value, 6) for value in w.tolist()]
    [3.0, 3.0]
    """

    __module__ = "arrayx.optim"
    _uncalled_in_arrayx = dict.fromkeys(
        ("_gather_flat_grad", "_add_grad", "_set_param", "_directional_evaluate"), "step"
    )

    def __init__(
        self, params: Parameters, lr: float | Array = 1, max_iter: int = 20, max_eval: int | None = None,
        tolerance_grad: float = 1e-7, tolerance_change: float = 1e-9, history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:  # fmt: skip
        require(as_number("lr", lr) >= 0, "lr", lr, "at least 0")
        defaults = {
            "lr": lr, "max_iter": max_iter, "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change, "history_size": history_size,
            "line_search_fn": line_search_fn,
        }  # fmt: skip
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        if self.param_groups:
            raise error(ValueError, "LBFGS moves all its parameters as one vector, so it takes only one group")
        super().add_param_group(param_group)

    def _check_group(self, group: Group) -> None:
        if missing := [key for key in self.defaults if key not in group]:
            raise error(ValueError, f"a saved group lacks {missing}; is it from LBFGS?")
        require(group["params"], "params", group["params"], "at least one array")
        require_count("history_size", group["history_size"])
        for name in ("lr", "tolerance_grad", "tolerance_change"):
            as_number(name, group[name])

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Iterate, and return the first loss. `closure` must clear the gradients, compute them, and return the loss."""
        (group,) = self.param_groups
        parameters, lr, tolerance = group["params"], as_number("lr", group["lr"]), group["tolerance_change"]
        if (search := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise error(RuntimeError, f"line_search_fn must be None or 'strong_wolfe', not {shown(search)}")
        if not callable(closure):
            raise error(TypeError, f"LBFGS needs a function that computes the loss again, not {shown(closure)}")
        state = self.state[parameters[0]]
        if "n_iter" not in state:
            state.update(func_evals=0, n_iter=0)
        last_evaluation = state["func_evals"] + group["max_eval"]

        def evaluate() -> tuple[Any, float, Array]:
            with enable_grad():
                result = closure()
            state["func_evals"] += 1
            return result, value_of("the closure's result", result), _flat_gradient(parameters)

        first, loss, grad = evaluate()
        if state["n_iter"] and (state["d"].dtype, state["d"].device) != (grad.dtype, grad.device):
            _conform(state, grad)
        for remaining in reversed(range(int(group["max_iter"]))):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            if state["n_iter"]:
                _remember(state, grad, group["history_size"])
                direction, t = _direction(state, grad, group["history_size"]), lr
                state["d"], state["t"] = direction, t
            else:
                direction, t = -grad, lr / max(1.0, float(ops.sum(ops.abs(grad))))
                state.update(d=direction, t=t, old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
            state.update(n_iter=state["n_iter"] + 1, prev_flat_grad=grad, prev_loss=loss)
            start = Point(0.0, loss, _dot(grad, direction), grad)
            if start.slope > -tolerance:
                break
            reach = _largest(direction)
            if search:
                probe = self._probe(evaluate, direction)
                t, loss, _, grad = strong_wolfe(probe, start, t, reach, last_evaluation - state["func_evals"])
                state["t"] = t
            self._move(direction * t)
            if remaining and not search:
                _, loss, grad = evaluate()
            if state["func_evals"] >= last_evaluation or reach * t <= tolerance or abs(loss - start.loss) < tolerance:
                break
        return first

    def _move(self, change: Array) -> None:
        start = 0
        for parameter in self._grouped_parameters():
            x = _as_real(parameter)
            moved = master_of(self.state[parameter], x) if x.dtype in HALVES else x
            ops.update(moved, "add", ops.reshape(change[start : start + x.size], x.shape))
            if moved is not x:
                ops.assign(x, moved)
            start += x.size

    def _probe(self, evaluate: Callable[[], tuple[Any, float, Array]], direction: Array) -> Callable[[float], Point]:
        """Return a function that evaluates at a distance along `direction`, and puts the parameters back."""
        parameters = self._grouped_parameters()
        moved = [
            *map(detach, parameters),
            *(master_of(self.state[p], detach(p)) for p in parameters if p.dtype in HALVES),
        ]
        origins = list(map(copy_of, moved))

        def probe(t: float) -> Point:
            try:
                self._move(direction * t)
                _, loss, grad = evaluate()
            finally:
                for x, origin in zip(moved, origins, strict=True):
                    ops.assign(x, origin)
            return Point(t, loss, _dot(grad, direction), grad)

        return probe

    def _loaded_state(self, parameter: Array, saved: State) -> State:
        rest = imported(saved)
        master = super()._loaded_state(parameter, {MASTER: rest.pop(MASTER)} if MASTER in rest else {})
        if not rest:
            return master
        vector = _flat_gradient(self._grouped_parameters())
        state: State = copied(rest, lambda x: copy_for(vector, x) if x.ndim else x.item())
        needed = ["func_evals", "n_iter"]
        if state.get("n_iter"):
            needed += ["d", "t", "old_dirs", "old_stps", "ro", "H_diag", "prev_flat_grad"]
        if missing := [key for key in needed if key not in state]:
            raise error(ValueError, f"the saved state lacks {missing}; is it from LBFGS?")
        if state.get("n_iter"):
            for x in (state["d"], state["prev_flat_grad"], *state["old_dirs"], *state["old_stps"]):
                if x.shape != vector.shape:
                    raise error(ValueError, f"a saved vector has shape {x.shape}, for {vector.size} real parameters")
        return state | master
