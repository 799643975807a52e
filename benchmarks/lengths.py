"""Times compiled calls whose lengths are new in every call, beside eager ones: decoding, and training on sequences."""

import re
import statistics
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import arrayx as xp
from arrayx import nn
from arrayx.nn import functional as F

WIDTH, HEADS, LAYERS, WORDS, TOKENS, ROUNDS = 64, 4, 4, 500, 250, 5

Wrap = Callable[[Any], Any]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.project, self.join = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.dense = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: xp.Array, cache: xp.Array, start: int | None) -> tuple[xp.Array, xp.Array]:
        """Without a `start`, the cache grows."""
        parts = self.project(self.norm(x)).reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
        if start is None:
            seen = cache = xp.concat([cache, parts[1:]], axis=2)
        else:
            cache[:, :, start : start + len(x)] = parts[1:]
            seen = cache[:, :, : start + len(x)]
        mixed = F.scaled_dot_product_attention(parts[0], seen[0], seen[1])
        x = x + self.join(mixed.transpose(1, 0, 2).reshape(len(x), -1))
        return x + self.dense(x), cache


def decoding(grows: bool) -> Callable[[Wrap], tuple[Any, Callable[[], Iterator[None]]]]:
    embed, blocks = nn.Embedding(WORDS, WIDTH), [Block() for _ in range(LAYERS)]

    def step(token: xp.Array, caches: list[xp.Array], start: int | None) -> tuple[xp.Array, list[xp.Array]]:
        x, kept = embed(token), []
        for block, cache in zip(blocks, caches, strict=True):
            x, cache = block(x, cache, start)
            kept.append(cache)
        return xp.argmax(F.linear(x, embed.weight), axis=1), kept

    def build(wrap: Wrap) -> tuple[Any, Callable[[], Iterator[None]]]:
        def run() -> Iterator[None]:
            shape = 2, HEADS, 0 if grows else TOKENS, WIDTH // HEADS
            token, caches = xp.asarray([1]), [xp.zeros(shape, dtype=xp.float32) for _ in blocks]
            for start in range(TOKENS):
                with xp.no_grad():
                    token, caches = wrapped(token, caches, None if grows else start)
                yield

        return (wrapped := wrap(step)), run

    return build


def training(is_whole: bool) -> Callable[[Wrap], tuple[Any, Callable[[], Iterator[None]]]]:
    batches = [xp.random.normal(size=(4, length, 32), dtype=xp.float32) for length in range(5, 65)]

    def build(wrap: Wrap) -> tuple[Any, Callable[[], Iterator[None]]]:
        layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
        model, optimizer = layer if is_whole else wrap(layer), xp.optim.Adam(layer.parameters())

        def step(x: xp.Array) -> None:
            optimizer.zero_grad()
            xp.mean(model(x) ** 2).backward()
            optimizer.step()

        whole = wrap(step) if is_whole else step
        return whole if is_whole else model, lambda: map(whole, batches)

    return build


def times_of(calls: Iterator[None]) -> list[float]:
    ends = [time.perf_counter(), *[time.perf_counter() for _ in calls]]
    return [(end - start) * 1e6 for start, end in pairwise(ends)]


def main() -> None:
    cases = {
        "decoding, a cache written in place": decoding(False),
        "decoding, a cache grown by concat": decoding(True),
        "a whole training step": training(True),
        "a compiled layer, then backward": training(False),
    }
    print("| | Eager, us | Compiled, us | Least gain at one length | Traces |\n|---|--:|--:|--:|--:|")
    for name, build in cases.items():
        (_, eagerly), (compiled, quickly) = build(lambda f: f), build(xp.compile(fullgraph=True))
        rounds = [(times_of(eagerly()), times_of(quickly())) for _ in range(1 + ROUNDS)][1:]
        eager, fast = ([statistics.median(at) for at in zip(*side, strict=True)] for side in zip(*rounds, strict=True))
        least, traces = (
            min(a / b for a, b in zip(eager, fast, strict=True)),
            re.findall(r"has (\d+)", compiled.explain()),
        )
        print(
            f"| {name} | {statistics.median(eager):.0f} | {statistics.median(fast):.0f} | {least:.2f} | {traces[0]} |"
        )


if __name__ == "__main__":
    main()
