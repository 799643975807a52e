"""The elementwise rows in which derivative rules are written.

Most multiply a tangent or a cotangent `d` by a partial derivative `p`, and differ only where one of those is zero.
`-0.0` in `d` marks an element that is unused, and `+0.0` a zero that was computed; see `_rules/zeros.py`.
"""

from .elementwise import FLOATING
from .rows import Category, Row, elementwise

_MARK = {"f": "-0.0f", "c": "CMPLX(-0.0, -0.0)"}
_IS_MARK = {"f": "({0} == 0) & ax_signbit({0})", "c": "({0} == 0) & (copysign(1.0, creal({0})) < 0)"}
# Adding zero clears the sign of a computed one.
_TIMES = {"f": "{0} * {1} + 0", "c": "ax_complex_multiply({0}, {1}) + CMPLX(0.0, 0.0)"}


def _in_both_kinds(expression: str) -> tuple[str, str]:
    """Spell out the fields of an expression, for real and for complex operands."""
    real, both = (
        expression.format(
            mark=_MARK[kind],
            product=_TIMES[kind].format("d", "p"),
            scaled=_TIMES[kind].format("d", "(p * scale)"),
            **{f"{name}_unused": _IS_MARK[kind].format(name) for name in "dp"},
        )
        for kind in "fc"
    )
    return real, both


def _row(
    call: str, expression: str, partials: str | None, doc: str, category: Category = FLOATING, steep: str = ""
) -> Row:
    real, both = _in_both_kinds(expression)
    return elementwise(call, category, real, partials, doc, c=both, steep=steep)


# The derivatives of a product: `d` may be infinite at a point that the whole function passes smoothly.
_BILINEAR = "chain_mask(t, p); chain_used(t, d)"

# fmt: off
ROWS = (
    elementwise("chain_multiply(d, p)", FLOATING, "(d != 0) & (p != 0) ? d * p : 0", "p; d",
                "Return `d * p`, where zero times anything is zero.",
                c="(d == 0) | (p == 0) ? 0 : ax_complex_multiply(d, p)", selects="d p"),
    elementwise("chain_multiply_scaled(d, p, scale)", FLOATING,
                "(d != 0) & (p != 0) & (scale != 0) ? d * (p * scale) : 0",
                "chain_multiply(p, scale); chain_multiply(d, scale); chain_multiply(d, p)",
                "Return `chain_multiply` of three operands, in one pass.",
                c="(d == 0) | (p == 0) | (scale == 0) ? 0 : ax_complex_multiply(d, ax_complex_multiply(p, scale))",
                selects="d p scale", flops="2 * out.size"),
    _row("chain_carry(d, p)", "d == 0 ? d : p == 0 ? 0 : {product}", _BILINEAR,
         "Like `chain_multiply`, but a zero in `d` keeps its sign."),
    _row("chain_mask(d, p)", "p == 0 ? {mark} : d == 0 ? d : {product}", _BILINEAR,
         "Like `chain_carry`, but a zero in `p` marks the element as unused."),
    _row("chain_used(d, p)", "{p_unused} ? {mark} : d == 0 ? d : {product}", "chain_used(t, p); chain_used(t, d)",
         "Return `d * p`, but `d` where that is zero, and unused where `p` is."),
    _row("chain_steep(d, p)", "{d_unused} ? d : p == 0 ? 0 : {product}", _BILINEAR,
         "Like `chain_carry`, but a computed zero in `d` does not stop an infinity."),
    _row("chain_forward(d, p)", "({d_unused}) | ((p == 0) & (fabs(d) < INFINITY)) ? {mark} : {product}", "p; d",
         "Return `d * p`, but unused where `d` is, or is finite and meets a zero.", steep="d"),
    _row("chain_power(d, p, scale)", "{d_unused} ? d : {scaled}",
         "chain_power(t, p, scale); chain_mask(where(isfinite(d), chain_used(t, d), chain_forward(t, d)), scale); "
         "chain_mask(chain_used(t, d), p)",
         "Return `d * p * scale`, but unused where `d` is."),
    _row("marked(d, unused)", "d != 0 ? d : unused != 0 ? {mark} : 0", "1; 0",
         "Return `d`, with each zero marked as unused or as computed."),
    _row("is_unused(d)", "{d_unused}", None,
         "Return whether each element is the mark of an unused one.", Category("fc", "float", "bool")),
    elementwise("step(x1, x2)", FLOATING, "x1 == x2 ? 0.5f : ax_less(x2, x1)", "0; 0",
                "Return 1 where `x1 > x2`, a half where they are equal, and 0 elsewhere."),
)
# fmt: on
