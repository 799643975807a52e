"""The op table: the one source of each op's wrapper, entry point and loops, and of what the layers know of it.

The build reads this package before the core exists, so it imports nothing else from arrayx.
"""

from . import chain, elementwise, inference, layers, matrices, numerics, reductions, special, structural
from .rows import Row

# PyTorch's lists for `autocast`, as far as they name rows.
_CASTINGS = {
    "half": "matmul linear convolve convolve_transposed attention lstm rnn",
    "half on GPUs": "gru",
    "float32": "prod",
    "float32 on CPUs": "cholesky det eig eigh eigvals eigvalsh inv qr slogdet solve svd svdvals "
    "fft_c2c fft_c2r fft_r2c",
    "float32 on GPUs": "acos asin cosh cumulative_prod cumulative_sum euclidean_norm exp expm1 log log10 "
    "log1p log2 logsumexp pow reciprocal rsqrt sinh softmax sum tan",
}
_CASTING = {name: rule for rule, names in _CASTINGS.items() for name in names.split()}

ROWS: dict[str, Row] = {
    row.name: row._replace(casting=_CASTING[row.name]) if row.name in _CASTING else row
    for module in (elementwise, chain, special, structural, reductions, matrices, layers, inference, numerics)
    for row in module.ROWS
}

# For each fold, a row that is that fold and no more.
PLAIN_FOLDS = {
    stated.fold: name
    for name, row in ROWS.items()
    if (stated := row.reduction) and not (stated.terms or stated.after_fold or stated.of_truths)
}

__all__ = ["PLAIN_FOLDS", "ROWS", "Row"]
