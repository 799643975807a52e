"""Data sets, samplers and the loader, with PyTorch's names, arguments and defaults."""
