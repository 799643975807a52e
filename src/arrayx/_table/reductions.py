"""The reductions and the scans. A reduction that names no `core` gets all its code from its row."""

from math import inf

from .rows import OVER_AXES, Row, Rule, deftensor, reduction

LINEAR, NONLINEAR, NONE = Rule.LINEAR, Rule.NONLINEAR, Rule.NONE

_ACCUMULATE = "x: array, /, *, axis: ints = None, dtype: dtype = None, keepdims: bool = False"
_DEVIATE = "x: array, /, *, axis: ints = None, correction: float = 0.0, keepdims: bool = False"
_LOCATE = "x: array, /, *, axis: int = None, keepdims: bool = False"


def _scan(name: str, combine: str, rule: Rule, doc: str, *, widens: bool = False) -> Row:
    signature = "x: array, /, *, axis: int = None" + ", dtype: dtype = None, include_initial: bool = False" * widens
    core = f"ax_scan(AX_OP_{combine}, x, axis, {'dtype, include_initial' if widens else '&x->dtype, false'})"
    return deftensor(name, signature, rule, doc, public=True, batching="along_an_axis", flops="x.size", core=core)


# fmt: off
ROWS = (
    reduction("sum", "add", 0, LINEAR,
              "Return the sum over the given axes. Booleans and small integers widen to 64 bits.", public=True,
              signature=_ACCUMULATE, core="ax_accumulate(AX_FOLD_SUM, x, axis, dtype, keepdims)"),
    reduction("prod", "multiply", 1, NONLINEAR,
              "Return the product over the given axes. Booleans and small integers widen to 64 bits.", public=True,
              signature=_ACCUMULATE, core="ax_accumulate(AX_FOLD_PROD, x, axis, dtype, keepdims)"),
    reduction("mean", "add", 0, LINEAR,
              "Return the arithmetic mean over the given axes.", public=True,
              finish="divide", core="ax_mean(x, axis, keepdims)"),
    reduction("max", "maximum", None, NONLINEAR,
              "Return the largest element over the given axes, or NaN if there is one.", public=True,
              core="ax_extreme(AX_FOLD_MAX, x, axis, keepdims)"),
    reduction("min", "minimum", None, NONLINEAR,
              "Return the smallest element over the given axes, or NaN if there is one.", public=True,
              core="ax_extreme(AX_FOLD_MIN, x, axis, keepdims)"),
    reduction("all", "minimum", 1, NONE,
              "Return whether every element over the given axes is nonzero.",
              of_truths=True, core="ax_truth(AX_FOLD_MIN, x, axis, keepdims)"),
    reduction("any", "maximum", 0, NONE,
              "Return whether some element over the given axes is nonzero.",
              of_truths=True, core="ax_truth(AX_FOLD_MAX, x, axis, keepdims)"),
    reduction("count_nonzero", "add", 0, NONE,
              "Return the number of nonzero elements over the given axes.", public=True,
              of_truths=True, core="ax_truth(AX_FOLD_SUM, x, axis, keepdims)"),
    reduction("argmax", "maximum", None, NONE,
              "Return the index of the first largest element or NaN, along an axis or in the flattened array.",
              public=True, locates=True, signature=_LOCATE, batching="along_an_axis",
              core="ax_locate(AX_FOLD_ARGMAX, x, axis, keepdims)"),
    reduction("argmin", "minimum", None, NONE,
              "Return the index of the first smallest element or NaN, along an axis or in the flattened array.",
              public=True, locates=True, signature=_LOCATE, batching="along_an_axis",
              core="ax_locate(AX_FOLD_ARGMIN, x, axis, keepdims)"),
    # The shares are summed again, as a large y is rounded coarsely. Each inf has one, and no -inf has any.
    reduction("logsumexp", "logaddexp", -inf,
              "(share := exp(where(isinf(y), log(isinf(x) & (x > 0)), x - y))) / maximum(sum(share), 1e-9)",
              "Return `log(sum(exp(x)))` over the given axes, without overflow."),

    # These take several folds
    deftensor("var", _DEVIATE, NONLINEAR,
              "Return the sum of squared deviations over the given axes, divided by `N - correction`.",
              batching="reduction", flops="4 * x.size", core="ax_variance(x, axis, correction, keepdims, false)"),
    deftensor("std", _DEVIATE, Rule.FUSED,
              "Return the square root of `var`, which may fit where `var` does not.",
              flops="4 * x.size", core="ax_variance(x, axis, correction, keepdims, true)"),
    deftensor("euclidean_norm", OVER_AXES, NONLINEAR,
              "Return the root of the sum of squared magnitudes, without needless overflow or underflow.",
              batching="reduction", flops="2 * x.size"),

    _scan("cumulative_sum", "add", LINEAR,
          "Return the running sums along an axis, which a vector may omit.", widens=True),
    _scan("cumulative_prod", "multiply", NONLINEAR,
          "Return the running products along an axis, which a vector may omit.", widens=True),
    _scan("cumulative_max", "maximum", NONLINEAR,
          "Return the running maxima along an axis, which a vector may omit. NaN spreads."),
    _scan("cumulative_min", "minimum", NONLINEAR,
          "Return the running minima along an axis, which a vector may omit. NaN spreads."),
)
# fmt: on
