"""One library's process for `published.py`. It imports only what a request needs, as its memory is measured."""

import importlib
import json
import re
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

CONTEXT = 512


def timed(call: Callable[[], Any], seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds or len(times) < 2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


class Side:
    call: Callable[[], Any]

    def __init__(self, library: str) -> None:
        self.is_ours = library == "arrayx"

    # Language models

    def convert(self, folder: str, format: str, scratch: str) -> str:
        return str(importlib.import_module("llama_cpp_side").converted(Path(folder), format, Path(scratch)))

    def open_language(self, path: str, format: str, threads: int, **settings: Any) -> None:
        if self.is_ours:
            chat = runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples" / "chat.py"))
            self.session = chat["Session"](chat["load"](Path(path), format), CONTEXT)
        else:
            self.session = importlib.import_module("llama_cpp_side").Session(path, threads, CONTEXT, **settings)

    def prompt(self, tokens: list[int]) -> float:
        return timed(lambda: self.session.logits(tokens, 0), 0.2) / len(tokens)

    def decode(self, tokens: list[int], start: int) -> float:
        began = time.perf_counter()
        for place, token in enumerate(tokens, start):
            int(self.session.logits([token], place).argmax())
        return (time.perf_counter() - began) / len(tokens)

    def surprise(self, tokens: list[int]) -> float:
        """Return the mean loss over the second half, as llama.cpp's own tool does."""
        if self.is_ours:
            model, xp = self.session.model, sys.modules["arrayx"]
            logits = model.lm_head(model.features(xp.asarray(tokens), self.session.cache, 0))
        else:
            logits = self.session.all_logits(tokens)
        half = len(tokens) // 2
        rows = np.asarray(logits)[half:-1].astype(np.float64)
        return float(np.mean(np.logaddexp.reduce(rows, axis=1) - rows[np.arange(len(rows)), tokens[half + 1 :]]))

    # ONNX models

    def open_graph(self, path: str, inputs: str, output: str, threads: int) -> None:
        given = dict(np.load(inputs))
        if self.is_ours:
            xp = importlib.import_module("arrayx")
            model = xp.compile(xp.onnx.load(path).requires_grad_(False), fullgraph=True)
            self.call = lambda: np.asarray(model(**given))
        else:
            runtime = importlib.import_module("onnxruntime")
            options = runtime.SessionOptions()
            options.intra_op_num_threads = threads
            session = runtime.InferenceSession(path, options)
            self.call = lambda: session.run(None, given)[0]
        np.save(output, self.call())

    def infer(self) -> float:
        return timed(self.call, 0.3)

    def peak_bytes(self) -> int:
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kibibytes) << 10


if __name__ == "__main__":
    side = Side(sys.argv[1])
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps({"value": getattr(side, request.pop("do"))(**request)}), flush=True)
