"""The rows behind `arrayx.nn` and `arrayx.optim`. All are provisional.

Images have shape `(batch, channels, *space)`, with one to three spatial axes, and results keep their channels adjacent
in memory. Tap `t` of window `i` is at `i * stride - padding + t * dilation`, and `size` is the result's spatial shape.
A weight or a bias is a vector, or one number for all.
"""

from .elementwise import REAL_ARITHMETIC, REAL_FLOATING
from .rows import Row, Rule, deftensor, elementwise

FUSED, LINEAR, NONLINEAR = Rule.FUSED, Rule.LINEAR, Rule.NONLINEAR

_WINDOWS = "stride: ints, padding: ints, dilation: ints"
_CONVOLVE = f"x: array, weight: array, bias: operand, size: ints, {_WINDOWS}, groups: int, /"
_POOL = "x: array, size: ints, window: ints = None, stride: ints = None, padding: ints = None"
_ATTEND = "query: array, key: array, value: array, mask: operand, scale: float, causal: bool, /"

# The approximate GELU is `x * sigmoid(u)`. These are u, and its first and second derivatives.
_U = "x * (1.5957691216057308 + 0.07135481627260025 * x * x)"
_DU, _DDU = "(1.5957691216057308 + 0.21406444881780073 * x * x)", "0.42812889763560147 * x"


def _gated(name: str, curvature: str, doc: str) -> tuple[Row, Row]:
    """Declare an activation and its backward pass, given its second derivative."""
    backward = f"{name}_backward"
    return (
        elementwise(f"{name}(x)", REAL_FLOATING, f"ax_{name}(x)", f"{backward}(t, x)", doc, vectorised=True),
        elementwise(
            f"{backward}(g, x)",
            REAL_FLOATING,
            f"ax_chain_product(g, ax_{name}_slope(x))",
            f"{backward}(t, x); chain_multiply(g, {curvature})",
            f"Return `g` times the derivative of `{name}`.",
            vectorised=True,
        ),
    )


# fmt: off
ROWS = (
    # Activations
    elementwise("relu(x)", REAL_ARITHMETIC, "x <= 0 ? 0 : x", "where_positive(t, y)",
                "Return `maximum(x, 0)`, with the derivative 0 at 0.", selects="x"),
    elementwise("where_positive(x1, x2)", REAL_FLOATING, "x2 <= 0 ? 0 : x1", "where_positive(t, x2); 0",
                "Return `x1` where `x2` is positive or NaN, and 0 elsewhere.", selects="x1"),
    elementwise("leaky_relu(x, slope)", REAL_FLOATING, "x > 0 ? x : x * slope",
                "leaky_relu_backward(t, x, slope); minimum(x, 0)",
                "Return `x` where it is positive, and `x * slope` elsewhere.", selects="x slope"),
    elementwise("leaky_relu_backward(g, x, slope)", REAL_FLOATING,
                "x > 0 ? g : (g == 0) | (slope == 0) ? 0 : g * slope",
                "leaky_relu_backward(t, x, slope); 0; where(x > 0, 0, g)",
                "Return `g` times the derivative of `leaky_relu`.", selects="g slope"),
    elementwise("sigmoid(x)", REAL_FLOATING, "ax_expit(x)", "chain_multiply_scaled(t, y, 1 - y)",
                "Return `expit(x)`, computed in its own precision.", vectorised=True),
    *_gated("silu", "chain_multiply(sigmoid(x) * sigmoid(-x), 2 - x * tanh(x / 2))",
            "Return `x * sigmoid(x)`."),
    *_gated("gelu", "chain_multiply(0.3989422804014327 * exp(-0.5 * x * x), 2 - x * x)",
            "Return `x * ndtr(x)`."),
    *_gated("gelu_tanh",
            f"chain_multiply(sigmoid({_U}) * sigmoid(-{_U}), 2 * {_DU} + x * ({_DDU} - {_DU} ** 2 * tanh({_U} / 2)))",
            "Return the usual approximation of `gelu` by `tanh`."),
    elementwise("multiply_add(x1, x2, x3)", REAL_FLOATING, "x1 * x2 + x3", "x2; x1; 1",
                "Return `x1 * x2 + x3`, in one pass.", flops="2 * out.size"),

    # Dense layers and losses
    deftensor("linear", "x: array, weight: array, bias: operand, /", FUSED,
              "Return `x @ weight.T + bias`.",
              flops="by_kind(x, weight, bias) * (2 * out.size * x.shape[-1] + added(out, bias))",
              core="ax_linear(x, weight, bias, NULL, NULL)"),
    deftensor("embedding", "weight: array, indices: array, /", FUSED,
              "Return the rows of a matrix at indices that are not negative.", fails_by="indices"),
    deftensor("softmax", "x: array, axis: int, log: bool, /", FUSED,
              "Return the softmax along an axis, or its logarithm.", flops="5 * x.size",
              core="ax_softmax(NULL, x, axis, log)"),
    deftensor("softmax_backward", "g: array, y: array, axis: int, log: bool, /", FUSED,
              "Return the cotangent of the input of `softmax`, given its result `y`.", flops="5 * g.size",
              core="ax_softmax(g, y, axis, log)"),
    deftensor("cross_entropy", "x: array, targets: array, ignored: int, /", FUSED,
              "Return minus the log-softmax along the last axis at each target, and 0 where that is `ignored`.",
              fails_by="indices", flops="5 * x.size", core="ax_cross_entropy(NULL, x, targets, ignored)"),
    deftensor("cross_entropy_backward", "g: array, x: array, targets: array, ignored: int, /", FUSED,
              "Return the cotangent of the input of `cross_entropy`.", fails_by="indices", flops="5 * x.size",
              core="ax_cross_entropy(g, x, targets, ignored)"),

    # Normalisation
    deftensor("layer_norm", "x: array, weight: operand, bias: operand, eps: float, centred: bool, /", FUSED,
              "Scale the last axis to a mean square of 1, after taking away its mean if `centred`.",
              flops="8 * x.size", core="ax_layer_norm(NULL, x, weight, bias, eps, centred)"),
    deftensor("layer_norm_backward", "g: array, x: array, weight: operand, eps: float, centred: bool, /", FUSED,
              "Return the cotangents of the input, the weight and the bias of `layer_norm`.", returns="arrays",
              flops="16 * g.size", core="ax_layer_norm(g, x, weight, &zero, eps, centred)"),
    deftensor("channel_norm", "x: array, weight: operand, bias: operand, groups: int, eps: float, /", FUSED,
              "Standardise each sample's groups of channels, or if 0, each channel. Return means and variances too.",
              returns="arrays", flops="8 * x.size", core="ax_channel_norm(NULL, x, weight, bias, groups, eps)"),
    deftensor("channel_norm_backward", "g: array, x: array, weight: operand, groups: int, eps: float, /", FUSED,
              "Return the cotangents of the input, the weight and the bias of `channel_norm`.", returns="arrays",
              flops="16 * g.size", core="ax_channel_norm(g, x, weight, &zero, groups, eps)"),

    # Sequences
    deftensor("attention", _ATTEND, FUSED,
              "Return `softmax(query @ key.mT * scale + mask) @ value`, and zeros for a query that sees no key.",
              flops="attending(out, query, key, 1, 1, 5)",
              core="ax_attention(NULL, query, key, value, mask, scale, causal)"),
    deftensor("attention_backward", f"g: array, {_ATTEND}", FUSED,
              "Return the cotangents of the query, the key and the value of `attention`.", returns="arrays",
              flops="attending(g, query, key, 3, 2, 10)",
              core="ax_attention(g, query, key, value, mask, scale, causal)"),
    deftensor("rnn", "inputs: array, hidden: array, weight: array, rectified: bool, /", FUSED,
              "Return each step's hidden state, by `relu` or `tanh`, from projected inputs of `(steps, batch, n)`.",
              flops="recurring(inputs, weight, 2)"),
    deftensor("rnn_backward", "g: array, states: array, weight: array, rectified: bool, /", FUSED,
              "Return the cotangents of the inputs and the hidden state of `rnn`.", returns="arrays",
              flops="recurring(g, weight, 2)"),
    deftensor("lstm", "inputs: array, hidden: array, cell: array, weight: array, /", FUSED,
              "Return each step's hidden state, cell and gates, from projected inputs of `(steps, batch, 4 * n)`.",
              returns="arrays", flops="recurring(inputs, weight, 13)"),
    deftensor("lstm_backward",
              "g_hidden: array, g_cells: array, gates: array, cells: array, cell: array, weight: array, /", FUSED,
              "Return the cotangents of the inputs, the hidden state and the cell of `lstm`.", returns="arrays",
              flops="recurring(g_hidden, weight, 13)"),
    deftensor("gru", "inputs: array, hidden: array, weight: array, bias: operand, /", FUSED,
              "Return each step's hidden state and gates, from projected inputs of `(steps, batch, 3 * n)`.",
              returns="arrays", flops="recurring(inputs, weight, 13)"),
    deftensor("gru_backward", "g: array, gates: array, before: array, weight: array, /", FUSED,
              "Return the cotangents of the inputs, the hidden state and the products with the weight of `gru`.",
              returns="arrays", flops="recurring(g, weight, 13)"),

    # Images. A pool with no `window` fits its windows to the sizes.
    deftensor("convolve", _CONVOLVE, LINEAR,
              "Return the correlation of images with a weight of shape `(outputs, channels / groups, *window)`.",
              batching="convolution", flops="convolving(out, weight) + added(out, bias)",
              core="ax_convolve(x, weight, bias, (ax_windows){size, NULL, stride, padding, dilation}, groups, false, "
                   "NULL)"),
    deftensor("convolve_transposed", _CONVOLVE, LINEAR,
              "Return the transpose of `convolve` in its images, plus a bias.", batching="convolution",
              flops="convolving(x, weight) + added(out, bias)",
              core="ax_convolve(x, weight, bias, (ax_windows){size, NULL, stride, padding, dilation}, groups, true, "
                   "NULL)"),
    deftensor("convolve_weights", f"x: array, g: array, window: ints, {_WINDOWS}, groups: int, /", LINEAR,
              "Return the transpose of `convolve` in its weight.", batching="convolution_weights",
              flops="convolving(g, out)",
              core="ax_convolve_weights(x, g, (ax_windows){NULL, window, stride, padding, dilation}, groups)"),
    deftensor("max_pool", f"{_POOL}, dilation: ints = None, /", NONLINEAR,
              "Return the maximum of each window, and its place in the flattened space.", returns="arrays",
              batching="images", flops="pooling(out, x, window)",
              core="ax_pool(AX_MAX_POOL, x, (ax_windows){size, window, stride, padding, dilation})"),
    deftensor("unpool", "x: array, places: array, size: ints, /", LINEAR,
              "Return images of zeros, with each element of `x` added at its place.", batching="images",
              fails_by="indices", flops="x.size"),
    deftensor("sum_pool", f"{_POOL}, /", LINEAR,
              "Return the sum of each window.", batching="images", flops="pooling(out, x, window)",
              core="ax_pool(AX_SUM_POOL, x, (ax_windows){size, window, stride, padding, NULL})"),
    deftensor("sum_unpool", f"{_POOL}, /", LINEAR,
              "Return the transpose of `sum_pool`.", batching="images", flops="pooling(x, out, window)",
              core="ax_pool(AX_SUM_UNPOOL, x, (ax_windows){size, window, stride, padding, NULL})"),

    # Optimisers
    deftensor("adam_step",
              "param: array, exp_avg: array, exp_avg_sq: array, peak: operand, grad: array, "
              "beta1: float, beta2: float, step_size: float, root_correction: float, eps: float, l2: float, "
              "shrink: float, maximize: bool, /", FUSED,
              "Update a parameter and its two averages, and for AMSGrad their `peak`, unless that is a number.",
              returns="none", targets=4, flops="14 * param.size",
              core="ax_adam_step((const ax_array *[]){param, exp_avg, exp_avg_sq, peak->array, grad}, "
                   "&(ax_adam){beta1, beta2, step_size, root_correction, eps, l2, shrink, maximize})"),
)
# fmt: on
