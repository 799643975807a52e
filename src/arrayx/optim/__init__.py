"""Optimisers, with PyTorch's names, arguments and defaults."""
