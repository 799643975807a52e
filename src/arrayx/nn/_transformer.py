"""Stacks of transformer layers, and the whole encoder-decoder model."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dispatch.modes import is_exporting
from arrayx._dtypes import float32
from arrayx._standard.creation import triu
from arrayx.nn import init
from arrayx.nn._containers import ModuleList
from arrayx.nn._module import Module
from arrayx.nn._normalization import LayerNorm
from arrayx.nn._transformer_layers import TransformerDecoderLayer, TransformerEncoderLayer
from arrayx.nn.functional._activations import relu
from arrayx.nn.functional._attention import additive

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, DeviceLike, DTypeLike


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList([copy.deepcopy(layer) for _ in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm

    def _is_causal(self, x: Array, mask: Array | None, hint: bool | None) -> bool:
        """Without a hint, look at the mask: causal attention skips half of the work. A tracked mask must be used."""
        if hint is not None or mask is None or mask._tracker is not None or not self.layers or is_exporting():
            return bool(hint)
        batch_first = getattr(getattr(self.layers[0], "self_attn", None), "batch_first", False)
        if x.ndim < 2 or mask.shape != (x.shape[-2 if batch_first else 0],) * 2 or mask.dtype.kind not in "bf":
            return False
        return not holds_anywhere(
            mask != Transformer.generate_square_subsequent_mask(len(mask), mask.device, mask.dtype)
        )

    def _through_layers(self, x: Any, *args: Array, **options: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args, **options)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Runs `num_layers` copies of a layer, which all start with its values, and then `norm`.

    `enable_nested_tensor` and `mask_check` change nothing: padded positions are computed like any others.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check

    def forward(
        self,
        src: Array,
        mask: Array | None = None,
        src_key_padding_mask: Array | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        return self._through_layers(
            src,
            src_mask=additive("mask", mask, src),
            src_key_padding_mask=additive("src_key_padding_mask", src_key_padding_mask, src),
            is_causal=self._is_causal(src, mask, is_causal),
        )


class TransformerDecoder(_Stack):
    """Runs `num_layers` copies of a layer, which all start with its values, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Array,
        memory: Array,
        tgt_mask: Array | None = None,
        memory_mask: Array | None = None,
        tgt_key_padding_mask: Array | None = None,
        memory_key_padding_mask: Array | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        return self._through_layers(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=self._is_causal(tgt, tgt_mask, tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """An encoder and a decoder, each with a final `LayerNorm`. Every matrix, a custom one's too, is drawn afresh.

    >>> model = arrayx.nn.Transformer(8, 2, 1, 1, dim_feedforward=16)
    >>> mask = model.generate_square_subsequent_mask(4)
    >>> model(arrayx.ones((6, 3, 8)), arrayx.ones((4, 3, 8)), tgt_mask=mask).shape
    (4, 3, 8)
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Array], Array] = relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()

        def stack(kind: Callable[..., Module], layer: Callable[..., Module], count: int) -> Module:
            options = dropout, activation, layer_norm_eps, batch_first, norm_first, bias, device, dtype
            norm = LayerNorm(d_model, layer_norm_eps, bias=bias, device=device, dtype=dtype)
            return kind(layer(d_model, nhead, dim_feedforward, *options), count, norm)

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Array,
        tgt: Array,
        src_mask: Array | None = None,
        tgt_mask: Array | None = None,
        memory_mask: Array | None = None,
        src_key_padding_mask: Array | None = None,
        tgt_key_padding_mask: Array | None = None,
        memory_key_padding_mask: Array | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        axis = 0 if self.batch_first else 1
        if src.ndim == 3 and src.shape[axis : axis + 1] != tgt.shape[axis : axis + 1]:
            raise error(
                RuntimeError, f"src and tgt must have one batch size, on axis {axis} of {src.shape}, {tgt.shape}"
            )
        if not src.shape[-1:] == tgt.shape[-1:] == (self.d_model,):
            raise error(RuntimeError, f"src and tgt must have {self.d_model} features, not {src.shape} and {tgt.shape}")
        return self.decoder(
            tgt,
            self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal),
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: DeviceLike | None = None, dtype: DTypeLike | None = None
    ) -> Array:
        """Return the causal mask: minus infinity above the diagonal and 0 elsewhere, in float32 by default."""
        hidden = ops.full((sz, sz), -math.inf, dtype=float32 if dtype is None else dtype, device=device)
        return triu(hidden, k=1)
