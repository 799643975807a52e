"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import float32
from arrayx._operands.arguments import with_length
from arrayx._operands.constant_settings import constant
from arrayx._operands.conversion import adapt, is_array
from arrayx._rules.compositions import attention_weights
from arrayx._standard.data_types import result_type
from arrayx._standard.manipulation import broadcast_shapes
from arrayx.nn.functional._dropout import dropout
from arrayx.nn.functional._precision import narrowed, widened
from arrayx.nn.functional._settings import setting

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def additive(name: str, mask: Array | None, like: Array, true_hides: bool = True) -> Array | None:
    """Return a mask as a term of the scores: a floating one as it is, and a boolean one as 0 and minus infinity."""
    if mask is None or mask.dtype.kind == "f":
        return mask
    if mask.dtype.kind != "b":
        # PyTorch's layers, where True hides, assert this.
        raise error(AssertionError if true_hides else TypeError, f"{name} must be bool or floating, not {mask.dtype}")
    zero = ops.zeros((), dtype=like.dtype if like.dtype.kind == "f" else float32, device=mask.device)
    return ops.where(mask, -math.inf, zero) if true_hides else ops.where(mask, zero, -math.inf)


def attend(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | Array | None = None,
    need_weights: bool = False,
) -> tuple[Array, Array | None]:
    """Return the result, and the weights if they are needed. The leading axes are equal, and the mask is additive."""
    if is_array(scale) and scale._tracker is not None:  # the row takes a number, so the query carries the scale
        x = widened(query)
        result, weights = attend(
            x * setting("scale", scale, x), key, value, mask, dropout_p, is_causal, 1.0, need_weights
        )
        return narrowed(result, query, key, value), None if weights is None else narrowed(weights, query, key, value)
    factor = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else float(scale.item() if is_array(scale) else scale)
    if not (constant("dropout_p", dropout_p) or need_weights):
        return ops.attention(query, key, value, 0 if mask is None else mask, factor, bool(is_causal)), None
    term = 0 if mask is None else adapt(mask, result_type(query, key, float32), None, None)
    weights = dropout(attention_weights(widened(query), widened(key), term, factor, is_causal), dropout_p)
    result = narrowed(weights @ widened(value), query, key, value)
    return result, narrowed(weights, query, key, value) if need_weights else None


def _split_heads(x: Array, groups: int) -> Array:
    """View the heads as `(groups, heads in each)`. A single head, or none, is left to broadcast."""
    if x.ndim < 3:
        return x
    heads = x.shape[-3]
    return ops.reshape(x, with_length(x.shape, x.ndim - 3, *((1, 1) if heads == 1 else (groups, heads // groups))))


def _repeat_heads(x: Array, count: int) -> Array:
    if x.shape[-3] in (1, count):
        return x
    return ops.gather(x, (ops.arange(count, device=x.device) // (count // x.shape[-3]),), x.ndim - 3)


def _attend_by_groups(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | Array | None,
) -> Array:
    """Let each head of the key and value serve several of the query, without copying it."""
    heads, groups = query.shape[-3], math.lcm(key.shape[-3], value.shape[-3])
    if not groups or heads % groups:
        raise error(
            ValueError, f"{key.shape[-3]} key and {value.shape[-3]} value heads must divide the query's {heads}"
        )
    if mask is not None and mask.shape[-3:-2] not in ((), (1,), (heads,)):
        raise error(ValueError, f"a mask of shape {mask.shape} does not broadcast to {heads} heads")
    query, key, value = (_split_heads(x, groups) for x in (query, *(_repeat_heads(x, groups) for x in (key, value))))
    mask = None if mask is None else _split_heads(mask, groups)
    result = scaled_dot_product_attention(query, key, value, mask, dropout_p, is_causal, scale)
    return ops.reshape(result, (*result.shape[:-4], heads, *result.shape[-2:]))


def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | Array | None = None,
    enable_gqa: bool = False,
) -> Array:
    """Return `softmax(query @ key.mT * scale + attn_mask) @ value`, and zeros for a query that sees no key.

    The leading axes broadcast, and `scale` defaults to one over the root of the query's last axis. A boolean mask is
    True where a query may look, which is the opposite of `MultiheadAttention`. `is_causal` also hides key `j` from
    query `i < j`. With `enable_gqa`, the key and value may have fewer heads, on axis -3, than the query.

    >>> x, value = arrayx.zeros((2, 4)), arrayx.asarray([[1.0], [3.0]])
    >>> arrayx.nn.functional.scaled_dot_product_attention(x, x, value, is_causal=True)
    Array([[1.],
           [2.]])
    """
    shapes, least = (query.shape, key.shape, value.shape), 3 if enable_gqa else 2
    if min(map(len, shapes)) < least or query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        lead = "..., heads" if enable_gqa else "..."
        raise error(ValueError, f"expected shapes ({lead}, L, E), ({lead}, S, E) and ({lead}, S, V), not {shapes}")
    mask = additive("attn_mask", attn_mask, query, true_hides=False)
    if enable_gqa and not query.shape[-3] == key.shape[-3] == value.shape[-3]:
        return _attend_by_groups(query, key, value, mask, dropout_p, is_causal, scale)
    if not query.shape[:-2] == key.shape[:-2] == value.shape[:-2]:
        batch = broadcast_shapes(*(shape[:-2] for shape in shapes))
        query, key, value = (ops.broadcast_to(x, batch + x.shape[-2:]) for x in (query, key, value))
    if dropout_p and mask is not None:  # the row checks this itself
        scores = (*query.shape[:-1], key.shape[-2])
        if broadcast_shapes(mask.shape, scores) != scores:
            raise error(ValueError, f"a mask of shape {mask.shape} does not broadcast to the scores, of shape {scores}")
    return attend(query, key, value, mask, dropout_p, is_causal, scale)[0]
