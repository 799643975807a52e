"""PyTorch, as the oracle of the tests of `nn`, `optim` and `data`."""

import os

import pytest

if "libasan" in os.environ.get("LD_PRELOAD", ""):
    pytest.skip("the records take the same kernels through the sanitizers", allow_module_level=True)

import torch

torch.set_num_threads(1)  # its threads would spin against the other test processes
