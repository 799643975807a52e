# Generated from the op table by `make generate`. Do not edit.
"""The partial derivatives that the elementwise rows state."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops

if TYPE_CHECKING:
    from collections.abc import Callable


# For each operand: the places, in `(result, *operands)`, of the values that its formula takes;
# and that formula, or None if it is just the one value. An operand with neither has no rule.
# A formula whose first place is -1 takes the tangent there, and gives its whole product with the partial.
PARTIALS: dict[str, tuple[tuple[tuple[int, ...], Callable[..., Any] | None], ...]] = {
    "add": (
        ((), lambda: 1),
        ((), lambda: 1),
    ),
    "subtract": (
        ((), lambda: 1),
        ((), lambda: -1),
    ),
    "multiply": (
        ((2,), None),
        ((1,), None),
    ),
    "divide": (
        ((2,), lambda x2: 1 / x2),
        ((0, 2), lambda y, x2: y / -x2),
    ),
    "floor_divide": (
        ((), lambda: 0),
        ((), lambda: 0),
    ),
    "remainder": (
        ((), lambda: 1),
        ((1, 2), lambda x1, x2: -ops.floor_divide(x1, x2)),
    ),
    "trunc_divide": (
        ((), lambda: 0),
        ((), lambda: 0),
    ),
    "fmod": (
        ((), lambda: 1),
        ((0, 1, 2), lambda y, x1, x2: ops.round((y - x1) / x2)),
    ),
    "pow": (
        ((1, 2), lambda x1, x2: ops.chain_multiply(x2, x1 ** (x2 - 1))),
        ((0, 1), lambda y, x1: y * ops.log(ops.where(x1 == 0, 1, x1))),
    ),
    "negative": (((), lambda: -1),),
    "positive": (((), lambda: 1),),
    "abs": (((1,), lambda x: ops.sign(x)),),
    "sign": (((), lambda: 0),),
    "square": (((1,), lambda x: 2 * x),),
    "reciprocal": (((0,), lambda y: -y * y),),
    "conj": (((), lambda: 1),),
    "sqrt": (((0,), lambda y: 0.5 / y),),
    "rsqrt": (((0,), lambda y: -0.5 * y * y * y),),
    "cbrt": (((0,), lambda y: 1 / (3 * y * y)),),
    "hypot": (
        ((0, 1), lambda y, x1: x1 / ops.where(y == 0, 1, y)),
        ((0, 2), lambda y, x2: x2 / ops.where(y == 0, 1, y)),
    ),
    "maximum": (
        ((1, 2), lambda x1, x2: ops.step(x1, x2)),
        ((1, 2), lambda x1, x2: ops.step(x2, x1)),
    ),
    "minimum": (
        ((1, 2), lambda x1, x2: ops.step(x2, x1)),
        ((1, 2), lambda x1, x2: ops.step(x1, x2)),
    ),
    "clamp": (
        ((1, 2, 3), lambda x, low, high: (x >= low) & (x <= high)),
        ((1, 2, 3), lambda x, low, high: (x < low) & (low <= high)),
        ((1, 2, 3), lambda x, low, high: (x > high) | (low > high)),
    ),
    "where": (
        ((), lambda: 0),
        ((1,), None),
        ((1,), lambda condition: ~condition),
    ),
    "ceil": (((), lambda: 0),),
    "floor": (((), lambda: 0),),
    "trunc": (((), lambda: 0),),
    "round": (((), lambda: 0),),
    "copysign": (
        ((1, 2), lambda x1, x2: ops.sign(x1) * ops.copysign(1, x2)),
        ((), lambda: 0),
    ),
    "nextafter": (
        ((), lambda: 1),
        ((), lambda: 0),
    ),
    "exp": (((0,), None),),
    "expm1": (((1,), lambda x: ops.exp(x)),),
    "log": (((1,), lambda x: 1 / x),),
    "log1p": (((1,), lambda x: 1 / (1 + x)),),
    "log2": (((1,), lambda x: 1.4426950408889634 / x),),
    "log10": (((1,), lambda x: 0.4342944819032518 / x),),
    "logaddexp": (
        ((1, 2), lambda x1, x2: 1 / (1 + ops.exp(ops.where(ops.isinf(x1) & (x1 == x2), 0, x2 - x1)))),
        ((1, 2), lambda x1, x2: 1 / (1 + ops.exp(ops.where(ops.isinf(x1) & (x1 == x2), 0, x1 - x2)))),
    ),
    "sin": (((1,), lambda x: ops.cos(x)),),
    "cos": (((1,), lambda x: -ops.sin(x)),),
    "tan": (((0,), lambda y: 1 + y * y),),
    "asin": (
        (
            (1,),
            lambda x: (
                1 / (ops.sqrt(-(x - 1)) * ops.sqrt(x - -1) if x.dtype.kind == "c" else ops.sqrt((1 - x) * (1 + x)))
            ),
        ),
    ),
    "acos": (
        (
            (1,),
            lambda x: (
                -1 / (ops.sqrt(-(x - 1)) * ops.sqrt(x - -1) if x.dtype.kind == "c" else ops.sqrt((1 - x) * (1 + x)))
            ),
        ),
    ),
    "atan": (((1,), lambda x: 1 / (1 + x * x)),),
    "atan2": (
        ((1, 2), lambda x1, x2: x2 / ops.hypot(x1, x2) / ops.hypot(x1, x2)),
        ((1, 2), lambda x1, x2: -x1 / ops.hypot(x1, x2) / ops.hypot(x1, x2)),
    ),
    "sinh": (((1,), lambda x: ops.cosh(x)),),
    "cosh": (((1,), lambda x: ops.sinh(x)),),
    "tanh": (((0,), lambda y: 1 - y * y),),
    "asinh": (((1,), lambda x: 1 / (ops.sqrt(x * x - -1) if x.dtype.kind == "c" else ops.hypot(x, 1))),),
    "acosh": (((1,), lambda x: 1 / (ops.sqrt(x - 1) * ops.sqrt(x - -1))),),
    "atanh": (((1,), lambda x: 1 / ((1 - x) * (1 + x))),),
    "chain_multiply": (
        ((2,), None),
        ((1,), None),
    ),
    "chain_multiply_scaled": (
        ((2, 3), lambda p, scale: ops.chain_multiply(p, scale)),
        ((1, 3), lambda d, scale: ops.chain_multiply(d, scale)),
        ((1, 2), lambda d, p: ops.chain_multiply(d, p)),
    ),
    "chain_carry": (
        ((-1, 2), lambda t, p: ops.chain_mask(t, p)),
        ((-1, 1), lambda t, d: ops.chain_used(t, d)),
    ),
    "chain_mask": (
        ((-1, 2), lambda t, p: ops.chain_mask(t, p)),
        ((-1, 1), lambda t, d: ops.chain_used(t, d)),
    ),
    "chain_used": (
        ((-1, 2), lambda t, p: ops.chain_used(t, p)),
        ((-1, 1), lambda t, d: ops.chain_used(t, d)),
    ),
    "chain_steep": (
        ((-1, 2), lambda t, p: ops.chain_mask(t, p)),
        ((-1, 1), lambda t, d: ops.chain_used(t, d)),
    ),
    "chain_forward": (
        ((2,), None),
        ((1,), None),
    ),
    "chain_power": (
        ((-1, 2, 3), lambda t, p, scale: ops.chain_power(t, p, scale)),
        (
            (-1, 1, 3),
            lambda t, d, scale: ops.chain_mask(
                ops.where(ops.isfinite(d), ops.chain_used(t, d), ops.chain_forward(t, d)), scale
            ),
        ),
        ((-1, 1, 2), lambda t, d, p: ops.chain_mask(ops.chain_used(t, d), p)),
    ),
    "marked": (
        ((), lambda: 1),
        ((), lambda: 0),
    ),
    "step": (
        ((), lambda: 0),
        ((), lambda: 0),
    ),
    "expit": (((0, 1), lambda y, x: y * ops.expit(-x)),),
    "log_expit": (((1,), lambda x: ops.expit(-x)),),
    "logit": (((1,), lambda x: 1 / (x * (1 - x))),),
    "xlogy": (
        ((2,), lambda x2: ops.log(x2)),
        ((1, 2), lambda x1, x2: ops.chain_multiply(x1, 1 / x2)),
    ),
    "entr": (((1,), lambda x: -1 - ops.log(x)),),
    "rel_entr": (
        ((1, 2), lambda x1, x2: 1 + (ops.log(x1) - ops.log(x2))),
        ((1, 2), lambda x1, x2: ops.chain_multiply(x1, -1 / x2)),
    ),
    "erf": (((1,), lambda x: 1.1283791670955126 * ops.exp(-x * x)),),
    "erfc": (((1,), lambda x: -1.1283791670955126 * ops.exp(-x * x)),),
    "erfinv": (((0,), lambda y: 0.886226925452758 * ops.exp(y * y)),),
    "ndtr": (((1,), lambda x: 0.3989422804014327 * ops.exp(-0.5 * x * x)),),
    "log_ndtr": (((1,), lambda x: ops.inverse_mills(x)),),
    "inverse_mills": (((0, 1), lambda y, x: -ops.chain_multiply(y, x + y)),),
    "ndtri": (((0,), lambda y: 2.5066282746310007 * ops.exp(0.5 * y * y)),),
    "gamma": (((0, 1), lambda y, x: y * ops.psi(x)),),
    "gammaln": (((1,), lambda x: ops.psi(x)),),
    "psi": (((1,), lambda x: ops.polygamma(1, x)),),
    "polygamma": (
        ((), None),
        ((1, 2), lambda order, x: ops.polygamma(order + 1, x)),
    ),
    "riemann_zeta": (
        ((), None),
        ((1, 2), lambda order, x: ops.riemann_zeta(order + 1, x)),
    ),
    "hurwitz_zeta": (
        ((), None),
        ((1, 2, 3), lambda order, x, q: ops.hurwitz_zeta(order + 1, x, q)),
        (
            (1, 2, 3),
            lambda order, x, q: (
                -x * ops.hurwitz_zeta(order, x + 1, q)
                - ops.chain_multiply(order, ops.hurwitz_zeta(order - 1, x + 1, q))
            ),
        ),
    ),
    "bessel_i": (
        ((), None),
        ((1, 2), lambda order, x: 0.5 * ops.bessel_i(order - 1, x) + 0.5 * ops.bessel_i(order + 1, x)),
    ),
    "bessel_ie": (
        ((), None),
        (
            (0, 1, 2),
            lambda y, order, x: 0.5 * (ops.bessel_ie(order - 1, x) + ops.bessel_ie(order + 1, x)) - ops.sign(x) * y,
        ),
    ),
    "gammainc": (
        ((), None),
        ((1, 2), lambda a, x: ops.gamma_density(a, x)),
    ),
    "gammaincc": (
        ((), None),
        ((1, 2), lambda a, x: -ops.gamma_density(a, x)),
    ),
    "gamma_density": (
        ((), None),
        ((0, 1, 2), lambda y, a, x: y * (ops.chain_multiply(a - 1, 1 / x) - 1)),
    ),
    "betainc": (
        ((), None),
        ((), None),
        ((1, 2, 3), lambda a, b, x: ops.beta_density(a, b, x)),
    ),
    "beta_density": (
        ((), None),
        ((), None),
        (
            (0, 1, 2, 3),
            lambda y, a, b, x: y * (ops.chain_multiply(a - 1, 1 / x) - ops.chain_multiply(b - 1, 1 / (1 - x))),
        ),
    ),
    "relu": (((-1, 0), lambda t, y: ops.where_positive(t, y)),),
    "where_positive": (
        ((-1, 2), lambda t, x2: ops.where_positive(t, x2)),
        ((), lambda: 0),
    ),
    "leaky_relu": (
        ((-1, 1, 2), lambda t, x, slope: ops.leaky_relu_backward(t, x, slope)),
        ((1,), lambda x: ops.minimum(x, 0)),
    ),
    "leaky_relu_backward": (
        ((-1, 2, 3), lambda t, x, slope: ops.leaky_relu_backward(t, x, slope)),
        ((), lambda: 0),
        ((1, 2), lambda g, x: ops.where(x > 0, 0, g)),
    ),
    "sigmoid": (((-1, 0), lambda t, y: ops.chain_multiply_scaled(t, y, 1 - y)),),
    "silu": (((-1, 1), lambda t, x: ops.silu_backward(t, x)),),
    "silu_backward": (
        ((-1, 2), lambda t, x: ops.silu_backward(t, x)),
        (
            (1, 2),
            lambda g, x: ops.chain_multiply(
                g, ops.chain_multiply(ops.sigmoid(x) * ops.sigmoid(-x), 2 - x * ops.tanh(x / 2))
            ),
        ),
    ),
    "gelu": (((-1, 1), lambda t, x: ops.gelu_backward(t, x)),),
    "gelu_backward": (
        ((-1, 2), lambda t, x: ops.gelu_backward(t, x)),
        (
            (1, 2),
            lambda g, x: ops.chain_multiply(
                g, ops.chain_multiply(0.3989422804014327 * ops.exp(-0.5 * x * x), 2 - x * x)
            ),
        ),
    ),
    "gelu_tanh": (((-1, 1), lambda t, x: ops.gelu_tanh_backward(t, x)),),
    "gelu_tanh_backward": (
        ((-1, 2), lambda t, x: ops.gelu_tanh_backward(t, x)),
        (
            (1, 2),
            lambda g, x: ops.chain_multiply(
                g,
                ops.chain_multiply(
                    ops.sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))
                    * ops.sigmoid(-x * (1.5957691216057308 + 0.07135481627260025 * x * x)),
                    2 * (1.5957691216057308 + 0.21406444881780073 * x * x)
                    + x
                    * (
                        0.42812889763560147 * x
                        - (1.5957691216057308 + 0.21406444881780073 * x * x) ** 2
                        * ops.tanh(x * (1.5957691216057308 + 0.07135481627260025 * x * x) / 2)
                    ),
                ),
            ),
        ),
    ),
    "multiply_add": (
        ((2,), None),
        ((1,), None),
        ((), lambda: 1),
    ),
    "fmax": (
        ((1, 2), lambda x1, x2: ops.where(ops.isnan(x1) | ops.isnan(x2), ops.isnan(x2), ops.step(x1, x2))),
        ((1, 2), lambda x1, x2: ops.where(ops.isnan(x1) | ops.isnan(x2), ~ops.isnan(x2), ops.step(x2, x1))),
    ),
    "fmin": (
        ((1, 2), lambda x1, x2: ops.where(ops.isnan(x1) | ops.isnan(x2), ops.isnan(x2), ops.step(x2, x1))),
        ((1, 2), lambda x1, x2: ops.where(ops.isnan(x1) | ops.isnan(x2), ~ops.isnan(x2), ops.step(x1, x2))),
    ),
    "exp2": (((0,), lambda y: y * 0.6931471805599453),),
    "scale_by_power": (
        ((-1, 2), lambda t, exponent: ops.scale_by_power(t, exponent)),
        ((), lambda: 0),
    ),
    "binary_exponent": (((), lambda: 0),),
}
# For a reduction: its formula, and whether that can be infinite.
REDUCTION_PARTIALS: dict[str, tuple[Callable[..., Any], bool]] = {
    "logsumexp": (
        lambda y, x, n, sum: (
            (share := ops.exp(ops.where(ops.isinf(y), ops.log(ops.isinf(x) & (x > 0)), x - y)))
            / ops.maximum(sum(share), 1e-09)
        ),
        False,
    ),
}
