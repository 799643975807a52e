"""The rows behind `arrayx.numpy` and `arrayx.random`, where a composition of the others would be slow."""

from .elementwise import ANY, FLOATING, REAL_FLOATING
from .rows import Category, Rule, deftensor, elementwise

_INTEGERS = Category("iu", "refuse")
_SEED = "`seed` is uniform on `[0, 1)`."

# fmt: off
ROWS = (
    elementwise("fmax(x1, x2)", ANY, "x2 != x2 ? x1 : x1 != x1 ? x2 : ax_maximum(x1, x2)",
                "where(isnan(x1) | isnan(x2), isnan(x2), step(x1, x2)); "
                "where(isnan(x1) | isnan(x2), ~isnan(x2), step(x2, x1))",
                "Return the larger of each pair, or the one that is not NaN.", selects="x1 x2",
                biu="ax_maximum(x1, x2)", f="(x1 >= x2) | (x2 != x2) ? x1 : x2"),
    elementwise("fmin(x1, x2)", ANY, "x2 != x2 ? x1 : x1 != x1 ? x2 : ax_minimum(x1, x2)",
                "where(isnan(x1) | isnan(x2), isnan(x2), step(x2, x1)); "
                "where(isnan(x1) | isnan(x2), ~isnan(x2), step(x1, x2))",
                "Return the smaller of each pair, or the one that is not NaN.", selects="x1 x2",
                biu="ax_minimum(x1, x2)", f="(x1 <= x2) | (x2 != x2) ? x1 : x2"),
    elementwise("exp2(x)", FLOATING, "exp2(x)", "y * 0.6931471805599453",
                "Return `2**x`.", vectorised=True, c="ax_complex_pow(2, x)"),
    elementwise("scale_by_power(x, exponent)", REAL_FLOATING, "ax_scale_by_power(x, exponent)",
                "scale_by_power(t, exponent); 0",
                "Return `x * 2**n`, rounded once, where `n` is `exponent` rounded towards zero.", weight=2),
    elementwise("binary_exponent(x)", REAL_FLOATING, "ax_binary_exponent(x)", "0",
                "Return the least `n` with `abs(x) < 2**n`, or 0 where `x` is 0 or is not finite.", weight=1),
    elementwise("gcd(x1, x2)", _INTEGERS, "ax_gcd(x1 < 0 ? -(uint64_t)x1 : (uint64_t)x1, "
                "x2 < 0 ? -(uint64_t)x2 : (uint64_t)x2)", None,
                "Return the greatest common divisor of the magnitudes.", u="ax_gcd(x1, x2)", weight=64),
    elementwise("count_bits(x)", _INTEGERS, "ax_count_bits(x < 0 ? -(uint64_t)x : (uint64_t)x)", None,
                "Return how many bits of the magnitude are set.", u="ax_count_bits(x)", weight=1),
    elementwise("swap_bytes(x)", Category("u", "refuse"), "ax_swap_bytes(x)", None,
                "Return the elements with their bytes reversed."),

    # Rejection sampling. Each element draws from a short stream of its own, which `seed` starts.
    elementwise("gamma_variate(shape, normal, seed)", REAL_FLOATING, "ax_gamma_variate(shape, normal, seed)", None,
                f"Return gamma variates, given standard normal ones. {_SEED}", weight=32),
    elementwise("poisson_variate(mean, seed)", REAL_FLOATING, "ax_poisson_variate(mean, seed)", None,
                f"Return Poisson variates. {_SEED}", weight=64),
    elementwise("binomial_variate(n, p, seed)", REAL_FLOATING, "ax_binomial_variate(n, p, seed)", None,
                f"Return binomial variates. {_SEED}", weight=64),
    elementwise("zipf_variate(a, seed)", REAL_FLOATING, "ax_zipf_variate(a, seed)", None,
                f"Return Zipf variates below `2**63`. {_SEED}", weight=128),
    elementwise("vonmises_variate(kappa, seed)", REAL_FLOATING, "ax_vonmises_variate(kappa, seed)", None,
                f"Return von Mises variates about 0. {_SEED}", weight=128),
    elementwise("hypergeometric_variate(urn, n, bits)", Category("u", "refuse"),
                "ax_hypergeometric_variate(urn, n, bits)", None,
                "Return how many of `n` items are good, of `urn >> 32` good and `urn % 2**32` bad ones.",
                weight=256),

    deftensor("argpartition", "x: array, first: int, last: int, /", Rule.NONE,
              "Return indices that sort the ranks `first` to `last` of the last axis, and partition the rest.",
              batching="trailing_axes", core="ax_partition(x, first, last, true)"),
    deftensor("partition", "x: array, first: int, last: int, /", Rule.FUSED,
              "Return the elements in the order of `argpartition`.", core="ax_partition(x, first, last, false)"),
    deftensor("pack_bits", "x: array, is_big: bool, /", Rule.NONE,
              "Return each eight truths of the last axis as a uint8, from its top bit if `is_big`.",
              batching="trailing_axes", core="ax_repack_bits(x, is_big, true)"),
    deftensor("unpack_bits", "x: array, is_big: bool, /", Rule.NONE, "Return the inverse of `pack_bits`, as uint8.",
              batching="trailing_axes", core="ax_repack_bits(x, is_big, false)"),
    deftensor("conjugate_dot", "x1: array, x2: array, /", Rule.FUSED, "Return `conj(x1) @ x2`, for complex vectors.",
              flops="8 * x1.size"),
    deftensor("interpolate", "x: array, knots: array, values: array, /", Rule.FUSED,
              "Return the broken line through `values` at the ascending `knots`, which is flat beyond them, at `x`.",
              flops="4 * out.size"),
    deftensor("correlate", "x: array, weights: array, /", Rule.FUSED,
              "Return the product of `weights` with each window of their length in the vector `x`.",
              flops="by_kind(x, weights) * 2 * out.size * weights.size"),
)
# fmt: on
