"""The rows for quantized weights, and those that `compile` makes of a product and what follows it. All are provisional.

A quantized weight is a matrix of uint8, in one of the formats of `formats.py`.

A `finish` names elementwise rows, separated by spaces. Each takes the result so far, and then as many of the `operands`
as it needs. Those are float32, with the result's shape or with one element for each channel.
"""

from .rows import Rule, deftensor

_INTEGERS = "x: array, weight: array, x_zero: operand, weight_zero: operand"
_FINISH = "finish: str, operands: arrays, /"
_PRODUCT = "2 * out.size * x.shape[-1]"

# fmt: off
ROWS = (
    deftensor("dequantize", "weight: array, format: str, /", Rule.FUSED,
              "Return the float32 values of each quantized row.", flops="out.size"),
    deftensor("quantized_linear", "x: array, weight: array, bias: operand, format: str, /", Rule.FUSED,
              "Return `linear` with a quantized weight, in the dtype of `x`.", flops=f"{_PRODUCT} + added(out, bias)",
              core="ax_linear(x, weight, bias, format, NULL)"),
    deftensor("integer_linear", f"{_INTEGERS}, /", Rule.FUSED,
              "Return `(x - x_zero) @ (weight - weight_zero[:, None]).T` as int32, for bytes and one `x_zero`.",
              flops=_PRODUCT, core="ax_integer_linear(x, weight, x_zero, weight_zero, NULL)"),

    deftensor("window_maxima", "x: array, size: ints, window: ints = None, stride: ints = None, padding: ints = None, "
              "dilation: ints = None, /", Rule.FUSED,
              "Return the first result of `max_pool` alone.", flops="pooling(out, x, window)",
              core="ax_pool(AX_MAXIMA, x, (ax_windows){size, window, stride, padding, dilation})"),

    # These may keep a weight's packed form, until that is written to.
    deftensor("finished_linear", f"x: array, weight: array, bias: operand, format: str, {_FINISH}", Rule.FUSED,
              "Return `quantized_linear`, or `linear` if the format is empty, after a finish.",
              flops=f"{_PRODUCT} + added(out, bias) + finishing(out, finish)",
              core="ax_linear(x, weight, bias, format, &(ax_sequel){finish, operands})"),
    deftensor("finished_integer_linear", f"{_INTEGERS}, {_FINISH}", Rule.FUSED,
              "Return `integer_linear` as float32, after a finish.",
              flops=f"{_PRODUCT} + finishing(out, finish)",
              core="ax_integer_linear(x, weight, x_zero, weight_zero, &(ax_sequel){finish, operands})"),
    deftensor("finished_convolve",
              "x: array, weight: array, bias: operand, size: ints, stride: ints, padding: ints, dilation: ints, "
              f"groups: int, {_FINISH}", Rule.FUSED,
              "Return `convolve` after a finish.",
              flops="convolving(out, weight) + added(out, bias) + finishing(out, finish)",
              core="ax_convolve(x, weight, bias, (ax_windows){size, NULL, stride, padding, dilation}, groups, false, "
                   "&(ax_sequel){finish, operands})"),
)
# fmt: on
