"""Generate text with a published GPT-2 model, from huggingface.co or from a folder, with a key-value cache."""

import argparse
import json
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import arrayx as xp
from arrayx import nn
from arrayx.nn import functional as F

FILES = ["config.json", "model.safetensors", "tokenizer.json"]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: xp.Array, cache: xp.Array, mask: xp.Array | None, start: int) -> Any:
        """`cache` holds the keys and the values of the `start` earlier tokens, and gains those of `x`."""
        length, end = len(x), start + len(x)
        parts = self.c_attn(x).reshape(length, 3, self.heads, -1).transpose(1, 2, 0, 3)
        cache[:, :, start:end] = parts[1:]
        mixed = F.scaled_dot_product_attention(parts[0], cache[0, :, :end], cache[1, :, :end], mask)
        return self.c_proj(mixed.transpose(1, 0, 2).reshape(length, -1))


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.c_fc, self.c_proj = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: xp.Array) -> Any:
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, eps: float) -> None:
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm(width, eps), Attention(width, heads)
        self.ln_2, self.mlp = nn.LayerNorm(width, eps), FeedForward(width)

    def forward(self, x: xp.Array, *context: Any) -> Any:
        x = x + self.attn(self.ln_1(x), *context)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, heads, eps = config["n_embd"], config["n_head"], config["layer_norm_epsilon"]
        self.context, self.end_token = config["n_positions"], config["eos_token_id"]
        self.cache_shape = config["n_layer"], 2, heads, self.context, width // heads
        self.wte, self.wpe = nn.Embedding(config["vocab_size"], width), nn.Embedding(self.context, width)
        self.h = nn.ModuleList(Block(width, heads, eps) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width, eps)

    def new_cache(self) -> xp.Array:
        return xp.empty(self.cache_shape, dtype=self.wte.weight.dtype)

    def forward(self, tokens: xp.Array, cache: xp.Array, start: int = 0) -> Any:
        """Return the features of each token, given that `start` came before."""
        positions = xp.arange(start, start + len(tokens))
        mask = xp.arange(start + len(tokens)) <= positions[:, None] if len(tokens) > 1 else None
        x = self.wte(tokens) + self.wpe(positions)
        for block, own in zip(self.h, cache, strict=True):
            x = block(x, own, mask, start)
        return self.ln_f(x)

    def logits(self, features: xp.Array) -> xp.Array:
        return F.linear(features, self.wte.weight)


def load(name: str) -> tuple[GPT2, Any]:
    """Return the model, and what encodes and decodes its text."""
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))
    with xp.default_device("meta"):  # so that no weights are drawn only to be replaced
        model = GPT2(json.loads((folder / "config.json").read_text()))
    state = {}
    for key, values in xp.load(folder / "model.safetensors").items():
        # GPT-2 stores its dense layers transposed, and each block's causal mask beside them.
        if not key.endswith((".attn.bias", ".masked_bias", "lm_head.weight")):
            state[key.removeprefix("transformer.")] = values.T if ".c_" in key and values.ndim == 2 else values
    model.load_state_dict(state, assign=True)
    model.requires_grad_(False).eval()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return model, tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from tokenizers 1.0


def generate(model: GPT2, prompt: list[int], temperature: float = 0.0, seed: int | None = None) -> Iterator[int]:
    """Yield tokens until the model ends the text or its context is full. At temperature 0, each is the likeliest."""
    cache, start, tokens, rng = model.new_cache(), 0, prompt, xp.random.default_rng(seed)
    while start + len(tokens) <= model.context:
        logits = model.logits(model(xp.asarray(tokens), cache, start)[-1])
        if temperature:  # the largest of the logits plus Gumbel noise is a draw from their softmax
            logits = logits / temperature - xp.log(rng.exponential(size=logits.shape))
        start, tokens = start + len(tokens), [int(xp.argmax(logits))]
        if tokens[0] == model.end_token:
            return
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help=f"a name on the hub, or a folder with {FILES}")
    parser.add_argument("--tokens", type=int, default=40, help="the most to add")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 takes the likeliest token each time")
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    if options.tokens < 0 or options.temperature < 0:
        parser.error("--tokens and --temperature must not be negative")
    model, tokenizer = load(options.model)
    prompt = tokenizer.encode(options.prompt).ids or [model.end_token]
    if len(prompt) > model.context:
        parser.error(f"the prompt has {len(prompt)} tokens, and the model takes {model.context}")
    began = time.perf_counter()
    added = list(islice(generate(model, prompt, options.temperature, options.seed), options.tokens))
    seconds = time.perf_counter() - began
    print(f"{tokenizer.decode(prompt + added)}\n\ntokens a second: {len(added) / seconds:.1f}")


if __name__ == "__main__":
    main()
