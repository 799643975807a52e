"""Compare `examples/generate_text.py` with transformers on PyTorch: logits, greedy text, and tokens a second."""

import argparse
import runpy
import sys
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
import torch
from transformers import AutoModelForCausalLM

import arrayx

EXAMPLE = runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples" / "generate_text.py"))
PROMPTS = (
    "The best way to learn a language is",
    "Numbers that are added in another order can round differently. " * 16,
)


def rate(generate: Callable[[], list[int]]) -> float:
    time.sleep(0.3)  # until the other library's threads have stopped spinning
    start = time.perf_counter()
    return len(generate()) / (time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--runs", type=int, default=5, help="judge by the median of so many turns each")
    options = parser.parse_args()
    model, tokenizer = EXAMPLE["load"](options.model)
    peer, met = AutoModelForCausalLM.from_pretrained(options.model).eval(), True
    print(
        f"{'prompt tokens':>14}{'logits differ':>15}{'same text':>11}{'arrayx':>9}{'transformers':>14}  tokens a second"
    )
    for prompt in (tokenizer.encode(text).ids for text in PROMPTS):

        def ours(prompt: list[int] = prompt) -> list[int]:
            return list(islice(EXAMPLE["generate"](model, prompt), options.tokens))

        def theirs(prompt: list[int] = prompt) -> list[int]:
            given = torch.tensor([prompt])
            settings = {"max_new_tokens": options.tokens, "do_sample": False, "pad_token_id": model.end_token}
            tokens = peer.generate(given, attention_mask=torch.ones_like(given), **settings)[0, len(prompt) :]
            return [token for token in tokens.tolist() if token != model.end_token]

        # The text comes first, as PyTorch's first `tanh` in a process is now and then off by 5e-5.
        added, cache = ours(), model.new_cache()
        is_same = added == theirs()
        # Ours come as they do while generating: the prompt's at once, and then one at a time from the cache.
        steps = [(prompt, 0), *(([token], len(prompt) + i) for i, token in enumerate(added))]
        logits = arrayx.concat([model.logits(model(arrayx.asarray(tokens), cache, start)) for tokens, start in steps])
        with torch.no_grad():
            gap = np.abs(np.asarray(logits) - peer(torch.tensor([prompt + added])).logits[0].numpy()).max()
        own, other = map(median, zip(*[(rate(ours), rate(theirs)) for _ in range(options.runs)], strict=True))
        print(f"{len(prompt):14}{gap:15.1e}{is_same!s:>11}{own:9.1f}{other:14.1f}", flush=True)
        met &= bool(gap <= 1e-3) and is_same and own >= other
    return not met


if __name__ == "__main__":
    sys.exit(main())
