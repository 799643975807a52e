"""The modules that load on first use, which keeps `import arrayx` quick. Only these are imported from below."""

from functools import cache
from importlib import import_module
from typing import Any

SUBPACKAGES = [
    *("amp", "autograd", "data", "distributed", "lib", "modes", "nn", "numpy", "onnx", "optim", "profiler"),
    *("quantization", "random", "special", "testing"),
]
# The public names that are not modules, each with the module that has it.
MEMBERS = {
    **dict.fromkeys(("autocast", "GradScaler"), "amp"),
    "compile": "_compiler.compiled",
    **dict.fromkeys(("load", "save"), "_files"),
    **dict.fromkeys(("make_graph", "Graph"), "_graph.graph"),
    **dict.fromkeys(("cond", "fori_loop", "scan", "switch", "while_loop"), "_control.functions"),
    "associative_scan": "_control.associative",
    "custom_vmap": "_control.custom_vmap",
    "pure_callback": "_control.callbacks",
    "Node": "_graph.nodes",
    "gradient": "numpy",  # which xarray looks for
}

ON_FIRST_USE = {
    **{name: name for name in SUBPACKAGES},
    **MEMBERS,
    **{name: f"_files.{name}" for name in ("npy", "npz", "pt", "safetensors")},
    "gguf": "quantization._gguf",
    "exporting": "onnx._writing.exporting",
    "casting": "_dispatch.casting",
    "accelerator": "_accelerator.services",
    "cuda_interface": "_accelerator.cuda.array_interface",
    "graph_loops": "_control.graph_loops",
    "regions": "_staging.regions",
    "Run": "_derivatives.operation",
    "building": "_compiler.procedures.building",
    "routines": "_compiler.machine.routines",
    "performing": "_compiler.procedures.performing",
    "launches": "_compiler.launches",
    "walks": "_compiler.walks",
    "protocols": "numpy._protocols",
}


@cache
def loaded(name: str) -> Any:
    return import_module(f"arrayx.{ON_FIRST_USE[name]}")
