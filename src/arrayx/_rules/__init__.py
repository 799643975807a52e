"""The derivative rule of each row that has one, written in arrayx ops so that higher orders and `vmap` follow."""

from . import determinants, elementwise, factorizations, layers, linear, reductions, spectra
from .rule import Derivative

RULES: dict[str, Derivative] = {
    rule.name: rule
    for module in (elementwise, linear, reductions, determinants, factorizations, spectra, layers)
    for rule in module.RULES
}

__all__ = ["RULES", "Derivative"]
