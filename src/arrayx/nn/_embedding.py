"""A table of learnt vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self

from arrayx._base.errors import error
from arrayx.nn import init
from arrayx.nn._module import Module, new_parameter
from arrayx.nn._parameter import Parameter
from arrayx.nn.functional._embedding import embedding, padding_row, require_dense

if TYPE_CHECKING:
    from collections.abc import Mapping

    from arrayx._base.typing import Array, DeviceLike, DTypeLike


class Embedding(Module):
    """Looks up a learnt vector for each integer in its input. The options are those of `functional.embedding`."""

    _shown = (
        "{num_embeddings}, {embedding_dim}",
        ("padding_idx", None),
        ("max_norm", None),
        ("norm_type", 2),
        ("scale_grad_by_freq", False),
    )
    _uncalled_in_arrayx: ClassVar = {"_fill_padding_idx_with_zero": "reset_parameters"}

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Array | None = None,
        _freeze: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        require_dense(sparse)
        self.num_embeddings, self.embedding_dim = shape = num_embeddings, embedding_dim
        self.padding_idx, self.max_norm, self.norm_type = padding_row(padding_idx, num_embeddings), max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        if _weight is not None and _weight.shape != shape:
            raise error(AssertionError, f"the weight must have shape {shape}, not {_weight.shape}")
        self.weight = Parameter(new_parameter(shape, device, dtype) if _weight is None else _weight, not _freeze)
        if _weight is None:
            self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw standard normal vectors, and zeros for `padding_idx`."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def forward(self, input: Array) -> Array:
        return embedding(
            input, self.weight, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        )

    def _quantizable_weights(self) -> Mapping[str, bool | None]:
        return {"weight": False if self.max_norm is None else None}

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Array,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """Return a layer over the memory of a matrix, which is not learnt if `freeze`."""
        if embeddings.ndim != 2:
            raise error(AssertionError, f"the embeddings must be a matrix, not of shape {embeddings.shape}")
        count, width = embeddings.shape
        return cls(count, width, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, embeddings, freeze)
