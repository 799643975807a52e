"""Multi-head attention as a layer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._base.errors import error
from arrayx.nn import init
from arrayx.nn._linear import Linear
from arrayx.nn._module import Module, new_parameter
from arrayx.nn.functional._dropout import require_probability
from arrayx.nn.functional._linear import linear
from arrayx.nn.functional._multi_head import attend_heads, project_heads

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DeviceLike, DTypeLike
    from arrayx.nn._parameter import Parameter


class NonDynamicallyQuantizableLinear(Linear):
    """A `Linear` that prints as PyTorch's `out_proj` does."""


NonDynamicallyQuantizableLinear.__module__ = __name__  # it is not public, so pickles name it here, and it must stay


class MultiheadAttention(Module):
    """Projects a query, a key and a value, attends in `num_heads` heads, and projects the joined results.

    The inputs are `(steps, batch, features)`, with `batch_first` `(batch, steps, features)`, or `(steps, features)`.
    `add_bias_kv` appends a learnt step to the projected key and value, and `add_zero_attn` a step of zeros.

    >>> x = arrayx.ones((5, 3, 8))
    >>> output, weights = arrayx.nn.MultiheadAttention(8, 2)(x, x, x)
    >>> output.shape, weights.shape
    ((5, 3, 8), (3, 5, 5))
    """

    in_proj_weight: Parameter | None
    q_proj_weight: Parameter | None
    k_proj_weight: Parameter | None
    v_proj_weight: Parameter | None
    in_proj_bias: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1:
            raise error(ValueError, f"embed_dim and num_heads must be at least 1, not {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise error(AssertionError, f"embed_dim={embed_dim} does not divide into {num_heads} heads")
        require_probability(dropout)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = embed_dim if kdim is None else kdim, embed_dim if vdim is None else vdim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        self._qkv_same_embed_dim = is_stacked = embed_dim == self.kdim == self.vdim
        for name, shape, is_present in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), is_stacked),
            ("q_proj_weight", (embed_dim, embed_dim), not is_stacked),
            ("k_proj_weight", (embed_dim, self.kdim), not is_stacked),
            ("v_proj_weight", (embed_dim, self.vdim), not is_stacked),
            ("in_proj_bias", (3 * embed_dim,), bias),
        ):
            self.register_parameter(name, new_parameter(shape, device, dtype) if is_present else None)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self.bias_k = new_parameter((1, 1, embed_dim), device, dtype) if add_bias_kv else None
        self.bias_v = new_parameter((1, 1, embed_dim), device, dtype) if add_bias_kv else None
        self._reset_parameters()

    def _projections(self) -> tuple[Parameter | None, ...]:
        if self._qkv_same_embed_dim:
            return (self.in_proj_weight,)
        return self.q_proj_weight, self.k_proj_weight, self.v_proj_weight

    def _reset_parameters(self) -> None:
        for fill, parameters in (
            (init.xavier_uniform_, self._projections()),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def _quantizable_weights(self) -> dict[str, bool]:
        return {f"{each}_proj_weight": False for each in ("in", "q", "k", "v")}

    def forward(
        self,
        query: Array,
        key: Array,
        value: Array,
        key_padding_mask: Array | None = None,
        need_weights: bool = True,
        attn_mask: Array | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Array, Array | None]:
        """Return the output, and the weights or None. Without `need_weights` it is faster, and takes less memory.

        `key_padding_mask` is `(batch, keys)`, and `attn_mask` is `(queries, keys)` or `(batch * num_heads, queries,
        keys)`. A boolean mask hides where it is True, and a floating one is added to the scores. `is_causal` promises
        that `attn_mask` is the causal mask.
        """
        heads = project_heads(
            query, key, value, self._projections(), self.in_proj_bias, self.num_heads, self.batch_first
        )
        joined, weights = attend_heads(
            heads, (self.bias_k, self.bias_v, self.add_zero_attn), key_padding_mask, attn_mask, is_causal,
            self.dropout if self.training else 0.0, need_weights, average_attn_weights, self.batch_first,
        )  # fmt: skip
        return linear(joined, self.out_proj.weight, self.out_proj.bias), weights
