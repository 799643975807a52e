"""One layer of a transformer's encoder, and one of its decoder."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from arrayx._base.errors import error, shown
from arrayx.nn._attention import MultiheadAttention
from arrayx.nn._dropout import Dropout
from arrayx.nn._linear import Linear
from arrayx.nn._module import Module
from arrayx.nn._normalization import LayerNorm
from arrayx.nn.functional._activations import gelu, relu

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, DeviceLike, DTypeLike

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"relu": relu, "gelu": gelu}


class _TransformerLayer(Module):
    """Residual blocks: one for each attention, then a feed-forward one. Subclasses of PyTorch's override the blocks."""

    _attentions: ClassVar[tuple[str, ...]]

    self_attn: MultiheadAttention
    norm1: LayerNorm
    norm2: LayerNorm
    dropout1: Dropout
    dropout2: Dropout

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Array], Array] = relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        function = _ACTIVATIONS.get(activation) if isinstance(activation, str) else activation
        if not callable(function):
            raise error(RuntimeError, f"activation must be 'relu', 'gelu' or a function, not {shown(activation)}")
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            self.add_module(name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common))
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        blocks = range(1, len(self._attentions) + 2)
        for block in blocks:
            self.add_module(f"norm{block}", LayerNorm(d_model, layer_norm_eps, **common))
        for block in blocks:
            self.add_module(f"dropout{block}", Dropout(dropout))
        self.norm_first, self.activation = norm_first, function

    def _residual(self, x: Array, norm: Callable[[Array], Array], block: Callable[..., Array], *args: Any) -> Array:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    def _sa_block(
        self, x: Array, attn_mask: Array | None, key_padding_mask: Array | None, is_causal: bool = False
    ) -> Any:
        return self.dropout1(_attended(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _feed_forward(self, x: Array) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _attended(attention: Module, x: Array, seen: Array, mask: Array | None, padding: Array | None, causal: bool) -> Any:
    return attention(x, seen, seen, attn_mask=mask, key_padding_mask=padding, need_weights=False, is_causal=causal)[0]


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention, then a feed-forward network. Each is added to its input, and normalised after or `norm_first`.

    Shapes and masks are those of `MultiheadAttention`.
    """

    _attentions = ("self_attn",)

    def _ff_block(self, x: Array) -> Any:
        return self.dropout2(self._feed_forward(x))

    def forward(
        self,
        src: Array,
        src_mask: Array | None = None,
        src_key_padding_mask: Array | None = None,
        is_causal: bool = False,
    ) -> Array:
        x = self._residual(src, self.norm1, self._sa_block, src_mask, src_key_padding_mask, is_causal)
        return self._residual(x, self.norm2, self._ff_block)


class TransformerDecoderLayer(_TransformerLayer):
    """As `TransformerEncoderLayer`, with attention to the encoder's `memory` between its two blocks."""

    _attentions = ("self_attn", "multihead_attn")

    multihead_attn: MultiheadAttention
    norm3: LayerNorm
    dropout3: Dropout

    def _mha_block(
        self, x: Array, mem: Array, attn_mask: Array | None, key_padding_mask: Array | None, is_causal: bool = False
    ) -> Any:
        return self.dropout2(_attended(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Array) -> Any:
        return self.dropout3(self._feed_forward(x))

    def forward(
        self,
        tgt: Array,
        memory: Array,
        tgt_mask: Array | None = None,
        memory_mask: Array | None = None,
        tgt_key_padding_mask: Array | None = None,
        memory_key_padding_mask: Array | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Array:
        x = self._residual(tgt, self.norm1, self._sa_block, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        x = self._residual(
            x, self.norm2, self._mha_block, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        return self._residual(x, self.norm3, self._ff_block)
