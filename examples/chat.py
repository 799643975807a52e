"""Chat with a published Llama model, by default HuggingFaceTB/SmolLM2-135M-Instruct, at a chosen precision."""

import argparse
import json
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import arrayx as xp
from arrayx import nn
from arrayx.nn import functional as F
from arrayx.quantization import quantize

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
PRECISIONS = "float32", "bfloat16", "float16", "int8", "q8_0", "q4_0"
SYSTEM = "You are a helpful assistant."


class Dense(nn.Linear):
    """The states between the layers stay float32, whatever the weights are."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)

    def forward(self, input: xp.Array) -> xp.Array:
        is_brain = self.weight.dtype == xp.bfloat16 and len(input) > 1  # some CPUs multiply two of those quickly
        return F.linear(input.astype(xp.bfloat16) if is_brain else input, self.weight).astype(xp.float32, copy=False)


class Block(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, inner, eps = config["hidden_size"], config["intermediate_size"], config["rms_norm_eps"]
        self.heads, self.groups = config["num_attention_heads"], config["num_key_value_heads"]
        self.input_layernorm, self.post_attention_layernorm = nn.RMSNorm(width, eps), nn.RMSNorm(width, eps)
        self.qkv_proj, self.o_proj = Dense(width, width + 2 * width // self.heads * self.groups), Dense(width, width)
        self.gate_up_proj, self.down_proj = Dense(width, 2 * inner), Dense(inner, width)

    def attend(self, x: xp.Array, cache: xp.Array, start: int, turns: xp.Array, mask: xp.Array | None) -> xp.Array:
        """`cache` holds the keys and the values of the `start` earlier tokens, and gains those of `x`."""
        length, heads, groups = x.shape[0], self.heads, self.groups
        parts, end = self.qkv_proj(x).reshape(length, heads + 2 * groups, 2, -1), start + length
        turned = parts[:, : heads + groups] * turns[0] + xp.flip(parts[:, : heads + groups], axis=2) * turns[1]
        new = xp.stack([turned[:, heads:], parts[:, heads + groups :]])
        cache[:, :, start:end] = new.reshape(2, length, groups, -1).transpose(0, 2, 1, 3)
        queries = turned[:, :heads].reshape(length, heads, -1).transpose(1, 0, 2)
        mixed = F.scaled_dot_product_attention(queries, cache[0, :, :end], cache[1, :, :end], mask, enable_gqa=True)
        return self.o_proj(mixed.transpose(1, 0, 2).reshape(length, -1))  # type: ignore[no-any-return]

    def forward(self, x: xp.Array, *context: Any) -> Any:
        x = x + self.attend(self.input_layernorm(x), *context)
        both = self.gate_up_proj(self.post_attention_layernorm(x))
        inner = both.shape[1] // 2
        return x + self.down_proj(F.silu(both[:, :inner]) * both[:, inner:])


class Llama(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, self.config = config["hidden_size"], config
        self.embed_tokens = nn.Embedding(config["vocab_size"], width)
        self.layers = nn.ModuleList(Block(config) for _ in range(config["num_hidden_layers"]))
        self.norm, self.lm_head = nn.RMSNorm(width, config["rms_norm_eps"]), Dense(width, config["vocab_size"])
        self.depth, self.theta = width // config["num_attention_heads"], float(config["rope_theta"])
        if config["tie_word_embeddings"]:
            self.lm_head.weight = self.embed_tokens.weight

    def new_cache(self, length: int) -> list[xp.Array]:
        shape = 2, self.config["num_key_value_heads"], length, self.depth
        return [xp.empty(shape, dtype=xp.float32) for _ in self.layers]

    def features(self, tokens: xp.Array, cache: list[xp.Array], start: int) -> Any:
        """Return those of each token, given that `start` came before."""
        positions = xp.arange(tokens.shape[0]) + start
        rates = self.theta ** (-xp.arange(0, self.depth, 2, dtype=xp.float32) / self.depth)
        angles = positions.astype(xp.float32)[:, None, None, None] * rates
        signs = xp.asarray([[-1], [1]], dtype=xp.float32)
        turns = xp.cos(angles), xp.sin(angles) * signs
        is_later = xp.arange(start + tokens.shape[0]) > positions[:, None]
        mask = xp.where(is_later, -xp.inf, xp.zeros((), dtype=xp.float32)) if tokens.shape[0] > 1 else None
        x = self.embed_tokens(tokens).astype(xp.float32)
        for block, own in zip(self.layers, cache, strict=True):
            x = block(x, own, start, turns, mask)
        return self.norm(x)

    def forward(self, tokens: xp.Array, cache: list[xp.Array], start: int) -> Any:
        """Return the logits of the token that comes next."""
        return self.lm_head(self.features(tokens, cache, start)[-1:])[0]


def joined(state: dict[str, xp.Array]) -> dict[str, xp.Array]:
    """Layers that take the same input become one."""
    state = {key.removeprefix("model.").replace("self_attn.", "").replace("mlp.", ""): x for key, x in state.items()}
    for parts in (("q", "k", "v"), ("gate", "up")):
        for key in [key for key in state if f".{parts[0]}_proj." in key]:
            names = [key.replace(f".{parts[0]}_proj.", f".{part}_proj.") for part in parts]
            whole = ("" if len(parts[0]) == 1 else "_").join(parts)
            state[key.replace(f".{parts[0]}_proj.", f".{whole}_proj.")] = xp.concat([state.pop(each) for each in names])
    return state


def converted(state: dict[str, xp.Array], dtype: str) -> dict[str, xp.Array]:
    """The matrices share one block of memory, which is large enough for huge pages. The norms are float32."""
    result = {key: x.astype(xp.float32) for key, x in state.items() if x.ndim == 1}
    room = xp.empty(sum(x.size for x in state.values() if x.ndim > 1), dtype=dtype)
    for key, x in state.items():
        if x.ndim > 1:
            result[key], room = room[: x.size].reshape(x.shape), room[x.size :]
            result[key][...] = x
    return result


def folder_of(name: str) -> Path:
    if name.startswith((".", "/")) and not Path(name).is_dir():
        raise SystemExit(f"there is no folder {name}")
    return Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))


def load(folder: Path, precision: str) -> Llama:
    config = json.loads((folder / "config.json").read_text("utf-8"))
    if config["model_type"] != "llama" or config.get("rope_scaling"):
        raise SystemExit("only a Llama model with no rope_scaling is understood")
    with xp.default_device("meta"):  # so that no weights are drawn only to be replaced
        model = Llama(config)
    state = joined(xp.load(folder / "model.safetensors", mmap=True))
    is_quantized = precision in ("int8", "q8_0", "q4_0")
    state = state if is_quantized else converted(state, precision)
    state.setdefault("lm_head.weight", state["embed_tokens.weight"])
    model.load_state_dict(state, assign=True)
    model.requires_grad_(False).eval()
    if not is_quantized:
        return model
    model = quantize(model, precision, skip=["lm_head"] if precision == "q4_0" else [])  # llama.cpp gives it 8 bits too
    return quantize(model, "q8_0").float()


class Session:
    """A model, and the tokens that it has seen."""

    def __init__(self, model: Llama, context: int) -> None:
        self.model, self.cache, self.context, self.length = model, model.new_cache(context), context, 0
        self._step = xp.compile(model, fullgraph=True)

    def logits(self, tokens: list[int], start: int) -> Any:
        self.length = start + len(tokens)
        return (self._step if len(tokens) == 1 else self.model)(xp.asarray(tokens), self.cache, start)

    def reply(self, prompt: list[int], temperature: float, rng: Any) -> Iterator[int]:
        """Yield tokens until the model ends its turn or its context is full. The last is not in the cache yet."""
        while self.length + len(prompt) <= self.context:
            logits = self.logits(prompt, self.length)
            if temperature:  # the largest of the logits plus Gumbel noise is a draw from their softmax
                logits = logits / temperature - xp.log(rng.exponential(size=logits.shape))
            prompt = [int(xp.argmax(logits))]
            if prompt[0] == self.model.config["eos_token_id"]:
                return
            yield prompt[0]


def shown(tokens: Iterable[int], tokenizer: Any) -> list[int]:
    """Print text as it comes. A character may take several tokens."""
    said, printed = list[int](), 0
    for token in tokens:
        said.append(token)
        if not (text := tokenizer.decode(said)).endswith("\N{REPLACEMENT CHARACTER}"):
            print(text[printed:], end="", flush=True)
            printed = len(text)
    print()
    return said


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", help="without one, each line of the input is a turn")
    parser.add_argument("--model", default=MODEL, help=f"a name on the hub, or a folder with {FILES}")
    parser.add_argument("--precision", choices=PRECISIONS, default="q8_0")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one reply")
    parser.add_argument("--context", type=int, default=4096, help="the most in all")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 takes the likeliest token each time")
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    if min(options.tokens, options.context) < 1 or options.temperature < 0:
        parser.error("--tokens and --context must be positive, and --temperature must not be negative")
    folder, rng = folder_of(options.model), xp.random.default_rng(options.seed)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from tokenizers 1.0
    session, unseen = Session(load(folder, options.precision), options.context), list[int]()
    before = f"<|im_start|>system\n{SYSTEM}"
    for line in filter(str.strip, sys.stdin) if options.prompt is None else [options.prompt]:
        turn = f"{before}<|im_end|>\n<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
        prompt, began, start = unseen + tokenizer.encode(turn).ids, time.perf_counter(), session.length
        if start + len(prompt) > options.context:
            raise SystemExit(f"the conversation has passed {options.context} tokens; raise --context")
        said = shown(islice(session.reply(prompt, options.temperature, rng), options.tokens), tokenizer)
        before, unseen = "", said[session.length - start - len(prompt) :]
        print(f"[{len(said)} tokens in {time.perf_counter() - began:.2f} s]", file=sys.stderr)


if __name__ == "__main__":
    main()
