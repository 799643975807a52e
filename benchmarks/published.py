"""Time published models beside llama.cpp and ONNX Runtime, and check their outputs.

Each library has a process of its own, which is paused while the other takes its turn. A speed-up is the median, over
the turns, of the peer's time over ours. llama.cpp gets the quicker of its two kinds of attention.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from statistics import fmean, median
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download
from process import HERE, Worker
from tokenizers import Tokenizer
from turns import best_times

import arrayx as xp

LANGUAGE, EMBEDDING = "HuggingFaceTB/SmolLM2-135M-Instruct", "Xenova/all-MiniLM-L6-v2"
TEXT = " ".join(" ".join(topics[name] for name in ("objects", "execmodel", "exceptions", "types")).split())
LAYER_TARGETS = {"bfloat16": 1.6, "float16": 1.6, "q8_0": 2.8, "q4_0": 4.0}
Row = tuple[str, bool]  # its text, and whether it meets its targets


def ask(worker: Worker, do: str, **request: Any) -> Any:
    if "error" in (reply := worker.ask(do=do, **request)):
        raise SystemExit(f"{do}: {reply['error']}")
    return reply["value"]


def started(stack: ExitStack, library: str) -> Worker:
    return stack.enter_context(Worker(library, (), "published_worker.py"))


def in_turns(workers: Sequence[Worker], turns: int, do: str, **request: Any) -> tuple[float, float, float]:
    """Return our seconds, the quickest peer's, and the speed-up. The first turn warms up."""
    ours, *peers = zip(*[[ask(each, do, **request) for each in workers] for _ in range(turns + 1)][1:], strict=True)
    best = min(peers, key=median)
    return median(ours), median(best), median(theirs / own for own, theirs in zip(ours, best, strict=True))


def tokens_of(repository: str) -> list[int]:
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    pieces = (tokenizer.encode(TEXT[start : start + 400]) for start in range(0, len(TEXT), 400))
    return [token for each in pieces for token in each.ids[: sum(each.attention_mask)]]


def language(scratch: Path, turns: int, match: str) -> Iterator[Row]:
    folder, tokens = snapshot_download(LANGUAGE, allow_patterns=["*.json", "model.safetensors"]), tokens_of(LANGUAGE)
    yield f"{'SmolLM2':10}{'decoding, tokens a second':>30}{'a prompt of 128':>30}{'perplexity':>24}", True
    for format in (each for each in ("float16", "bfloat16", "q8_0", "q4_0") if match in each):
        with ExitStack() as stack:
            ours, *peers = workers = [started(stack, name) for name in ("arrayx", "llama.cpp", "llama.cpp")]
            path = ask(peers[0], "convert", folder=folder, format=format, scratch=str(scratch))
            settings = {"format": format, "threads": xp.get_num_threads()}
            ask(ours, "open_language", path=folder, **settings)
            for is_flash, peer in enumerate(peers):
                ask(peer, "open_language", path=path, flash_attn=bool(is_flash), **settings)
            prompt = in_turns(workers, turns, "prompt", tokens=tokens[:128])
            decoding = in_turns(workers, turns, "decode", tokens=tokens[128:192], start=128)
            ask(peers[0], "open_language", path=path, logits_all=True, **settings)
            own, other = (
                math.exp(fmean(ask(each, "surprise", tokens=tokens[at : at + 512]) for at in range(0, 4096, 512)))
                for each in workers[:2]
            )
        cells = "".join(f"{1 / a:14.0f}{1 / b:8.0f}{ratio:7.2f}x" for a, b, ratio in (decoding, prompt))
        is_met = min(decoding[2], prompt[2]) >= 1 and abs(own / other - 1) <= 0.01
        yield f"{format:10}{cells}{own:10.3f}{other:7.3f}{own / other - 1:+7.1%}", is_met


def _cases(scratch: Path) -> Iterator[tuple[str, str, dict[str, Any]]]:
    words = np.array(tokens_of(EMBEDDING))
    for precision, file in (("float32", "model.onnx"), ("int8", "model_quantized.onnx")):
        for shape in ((1, 16), (16, 128)):
            ids = words[: math.prod(shape)].reshape(shape)
            given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            yield f"MiniLM {precision} {shape[0]}x{shape[1]}", hf_hub_download(EMBEDDING, f"onnx/{file}"), given
    subprocess.run([sys.executable, HERE / "resnet_file.py", path := scratch / "resnet.onnx"], check=True)
    for batch in (1, 8):
        images = np.random.default_rng(0).normal(size=(batch, 3, 224, 224)).astype(np.float32)
        yield f"ResNet-18 batch {batch}", str(path), {"images": images}


def graphs(scratch: Path, turns: int, match: str) -> Iterator[Row]:
    """In int8, a last bit can tip a rounding. So there the outputs need only be as near as either is to float32's."""
    yield f"{'ONNX':24}{'milliseconds':>26}{'peak MiB':>18}{'outputs differ':>18}", True
    unrounded: dict[str, Any] = {}
    for name, path, given in (case for case in _cases(scratch) if match in case[0]):
        np.savez(inputs := scratch / "inputs.npz", **given)
        with ExitStack() as stack:
            workers, outputs = [started(stack, each) for each in ("arrayx", "onnxruntime")], []
            for worker in workers:
                files = {"path": path, "inputs": str(inputs), "output": str(scratch / "output.npy")}
                ask(worker, "open_graph", threads=xp.get_num_threads(), **files)
                outputs.append(np.load(files["output"]))
            own, other, ratio = in_turns(workers, turns, "infer")
            peaks = [ask(worker, "peak_bytes") >> 20 for worker in workers]
        exact = unrounded.setdefault(name.replace("int8", "float32"), outputs[1])
        gap, allowed = (float(np.linalg.norm(x - outputs[1]) / np.linalg.norm(exact)) for x in (outputs[0], exact))
        cells = f"{own * 1e3:10.2f}{other * 1e3:8.2f}{ratio:7.2f}x{peaks[0]:12}{peaks[1]:6}{gap:18.1e}"
        yield f"{name:24}{cells}", ratio >= 1 and peaks[0] < peaks[1] and gap <= max(allowed, 1e-5)


def layer(scratch: Path, turns: int, match: str) -> Iterator[Row]:
    yield f"{'32768 x 2048, one vector':24}{'milliseconds':>14}{'over float32':>14}{'target':>8}{'error':>10}", True
    whole, x = xp.nn.Linear(2048, 32768).requires_grad_(False), xp.random.normal(size=2048, dtype=xp.float32)
    for format, target in (pair for pair in LAYER_TARGETS.items() if match in pair[0]):
        if format.startswith("q"):
            call = partial(xp.quantization.quantize(whole, format), x)
        else:
            given = (each.astype(format) for each in (x, *whole.parameters()))
            call = partial(xp.nn.functional.linear, *given)
        own, plain = best_times([lambda call=call: call, lambda: partial(whole, x)], turns)  # type: ignore[misc]
        error = float(xp.linalg.vector_norm(call() - whole(x)) / xp.linalg.vector_norm(whole(x)))
        is_met = plain / own >= target and error < (0.1 if format == "q4_0" else 0.01)
        yield f"{format:24}{own * 1e3:14.2f}{plain / own:13.2f}x{target:8}{error:10.1e}", is_met


def main() -> int:
    suites = {each.__name__: each for each in (language, graphs, layer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(suites)}; by default all")
    parser.add_argument("--match", default="", help="run only the rows whose names have this")
    parser.add_argument("--turns", type=int, default=7)
    options, missed = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.suites or suites:
            for text, is_met in suites[name](Path(scratch), options.turns, options.match):
                print(text + "  missed" * (not is_met), flush=True)
                missed += not is_met
            print()
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
