"""The op table: the one source of each op's wrapper, entry point and loops, and of what the layers know of it.

The build reads this package before the core exists, so it imports nothing else from arrayx.
"""

from . import chain, elementwise, inference, layers, matrices, numerics, reductions, special, structural
from .rows import Row

ROWS: dict[str, Row] = {
    row.name: row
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
