"""Multi-head attention in stages. Between them, arrays are views of shape `([batch,] heads, steps, depth)`.

Errors have PyTorch's types, most of which are `AssertionError` here.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx.nn.functional._attention import additive, attend
from arrayx.nn.functional._linear import linear
from arrayx.nn.functional._padding import pad

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


def _check_inputs(query: Array, key: Array, value: Array, widths: Sequence[int], batch_first: bool) -> None:
    shapes, axis = (query.shape, key.shape, value.shape), 0 if batch_first else 1
    if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
        raise error(AssertionError, f"query, key and value must all have 2 axes, or all 3, not shapes {shapes}")
    if [shape[-1] for shape in shapes] != widths:
        raise error(AssertionError, f"query, key and value must have {tuple(widths)} features, not shapes {shapes}")
    if key.shape[:-1] != value.shape[:-1]:
        raise error(AssertionError, f"a key of shape {key.shape} and a value of {value.shape} do not pair up")
    if query.ndim == 3 and query.shape[axis] != key.shape[axis]:
        raise error(RuntimeError, f"query, key and value must have one batch size, on axis {axis} of shapes {shapes}")


def _some_rows(weight: Any, rows: slice) -> Any:
    """A quantized matrix stays one."""
    return weight._some_rows(rows) if hasattr(weight, "_some_rows") else weight[rows]


def project_heads(
    query: Array,
    key: Array,
    value: Array,
    weights: Sequence[Array | None],
    bias: Array | None,
    heads: int,
    batch_first: bool,
) -> list[Array]:
    """Project by three weights, or by one that stacks them. Then inputs that are one array share one product."""
    matrices = [weight for weight in weights if weight is not None]
    if len(matrices) < len(weights):
        raise error(AssertionError, "needs in_proj_weight, or with use_separate_proj_weight all three other weights")
    width, is_stacked = query.shape[-1] if query.ndim else 0, len(matrices) == 1
    _check_inputs(query, key, value, [weight.shape[-1] for weight in matrices] * (3 if is_stacked else 1), batch_first)
    rows = [len(array) for array in (*matrices, *([] if bias is None else [bias]))]
    if rows != ([3 * width] if is_stacked else [width] * 3) + [3 * width] * (bias is not None):
        raise error(AssertionError, f"projections with {rows} rows do not give query, key and value {width} features")
    if is_stacked and key is value:
        shares = [(query, 0, 3)] if query is key else [(query, 0, 1), (key, 1, 2)]
    else:
        shares = [(query, 0, 1), (key, 1, 1), (value, 2, 1)]
    axes = (1, 2, 0, 3) if query.ndim == 2 else (2, 0, 3, 1, 4) if batch_first else (2, 1, 3, 0, 4)
    projections: list[Array] = []
    for x, first, count in shares:
        if count == 3:
            product = linear(x, matrices[0], bias)
        else:
            part = slice(first * width, (first + count) * width)
            weight = _some_rows(matrices[0], part) if is_stacked else matrices[first]
            product = linear(x, weight, None if bias is None else bias[part])
        projections.extend(ops.permute_dims(ops.reshape(product, (*x.shape[:-1], count, heads, width // heads)), axes))
    return projections


def _merged_mask(query: Array, keys: int, key_padding_mask: Array | None, attn_mask: Array | None) -> Array | None:
    """Return the sum of the masks, no larger than they need."""
    *batch, heads, queries, _ = query.shape
    if attn_mask is not None and attn_mask.shape != (queries, keys):
        if attn_mask.shape != (each := (math.prod(batch) * heads, queries, keys)):
            kind = RuntimeError if attn_mask.ndim == 2 or (attn_mask.ndim == 3 and batch) else AssertionError
            raise error(kind, f"attn_mask must have shape {each[1:]} or {each}, not {attn_mask.shape}")
        attn_mask = ops.reshape(attn_mask, (*batch, heads, queries, keys))
    mask, padding = additive("attn_mask", attn_mask, query), additive("key_padding_mask", key_padding_mask, query)
    if padding is None:
        return mask
    if padding.shape != (*batch, keys):
        raise error(AssertionError, f"key_padding_mask must have shape {(*batch, keys)}, not {padding.shape}")
    padding = padding[..., None, None, :]
    return padding if mask is None else mask + padding


def _extended(x: Array, bias: Array | None, add_zero: bool) -> Array:
    """Append the learnt step and the step of zeros."""
    *_, heads, _, depth = x.shape
    steps = [] if bias is None else [ops.reshape(bias, (heads, 1, depth))]
    if add_zero:
        steps.append(ops.zeros((), dtype=x.dtype, device=x.device))
    return ops.concat([x, *(ops.broadcast_to(step, (*x.shape[:-2], 1, depth)) for step in steps)], axis=-2)


def attend_heads(
    projections: Sequence[Array],
    extras: tuple[Array | None, Array | None, bool],
    key_padding_mask: Array | None,
    attn_mask: Array | None,
    is_causal: bool,
    dropout_p: float,
    need_weights: bool,
    average_weights: bool,
    batch_first: bool,
) -> tuple[Array, Array | None]:
    """Return the joined heads, and the weights. `extras` are `bias_k`, `bias_v` and `add_zero_attn`."""
    (query, key, value), (bias_k, bias_v, add_zero) = projections, extras
    if (bias_k is None) != (bias_v is None):
        raise error(AssertionError, "bias_k and bias_v must be given together")
    if is_causal and attn_mask is None:
        raise error(
            RuntimeError, "is_causal only describes a mask; also pass Transformer.generate_square_subsequent_mask(n)"
        )
    # PyTorch takes the hint in place of the mask in just this case, which shows when the hint is wrong.
    is_causal = is_causal and key_padding_mask is None and not need_weights
    mask = None if is_causal else _merged_mask(query, key.shape[-2], key_padding_mask, attn_mask)
    if added := (bias_k is not None) + bool(add_zero):
        key, value = _extended(key, bias_k, add_zero), _extended(value, bias_v, add_zero)
        mask = None if mask is None else pad(mask, (0, added))
    result, weights = attend(query, key, value, mask, dropout_p, is_causal, need_weights=need_weights)
    result = ops.permute_dims(result, (1, 0, 2) if result.ndim == 3 else (0, 2, 1, 3) if batch_first else (2, 0, 1, 3))
    *lead, heads, depth = result.shape
    if weights is not None and average_weights:
        weights = ops.mean(weights, axis=-3)
    return ops.reshape(result, (*lead, heads * depth)), weights


def _static(name: str, given: Array, query: Array, bias: Array | None) -> Array:
    *lead, _, depth = query.shape
    if bias is not None:
        raise error(AssertionError, f"{name} cannot be combined with bias_k and bias_v")
    if given.ndim != 3 or given.shape[::2] != (math.prod(lead), depth):
        raise error(AssertionError, f"{name} must have shape ({math.prod(lead)}, S, {depth}), not {given.shape}")
    return ops.reshape(given, (*lead, *given.shape[1:]))


def multi_head_attention_forward(
    query: Array,
    key: Array,
    value: Array,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Array | None,
    in_proj_bias: Array | None,
    bias_k: Array | None,
    bias_v: Array | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Array,
    out_proj_bias: Array | None,
    training: bool = True,
    key_padding_mask: Array | None = None,
    need_weights: bool = True,
    attn_mask: Array | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Array | None = None,
    k_proj_weight: Array | None = None,
    v_proj_weight: Array | None = None,
    static_k: Array | None = None,
    static_v: Array | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Array, Array | None]:
    """Return what `MultiheadAttention` does, for inputs of `(steps, batch, features)` or `(steps, features)`.

    `static_k` and `static_v`, of `(batch * num_heads, steps, depth)`, stand in for the projected key and value.
    """
    if query.shape[-1:] != (embed_dim_to_check,):
        raise error(AssertionError, f"the query must have {embed_dim_to_check} features, not shape {query.shape}")
    if num_heads < 1 or embed_dim_to_check % num_heads:
        raise error(AssertionError, f"{embed_dim_to_check} features do not divide into {num_heads} heads")
    matrices = (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else (in_proj_weight,)
    query, key, value = project_heads(query, key, value, matrices, in_proj_bias, num_heads, False)
    key = key if static_k is None else _static("static_k", static_k, query, bias_k)
    value = value if static_v is None else _static("static_v", static_v, query, bias_v)
    joined, weights = attend_heads(
        (query, key, value), (bias_k, bias_v, add_zero_attn), key_padding_mask, attn_mask, is_causal,
        dropout_p if training else 0.0, need_weights, average_attn_weights, False,
    )  # fmt: skip
    return linear(joined, out_proj_weight, out_proj_bias), weights
