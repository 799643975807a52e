"""Rank sentences by how near their meaning is to a query's, with the ONNX file of Xenova/all-MiniLM-L6-v2."""

import argparse
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import arrayx as xp
import arrayx.onnx

MODEL = "Xenova/all-MiniLM-L6-v2"
FILES = {"float32": "model.onnx", "int8": "model_quantized.onnx"}
BATCH = 32
SENTENCES = [
    "Knead the dough until it is smooth, and leave it to rise.",
    "The train to the coast leaves from platform four.",
    "Interest rates fell for the third month in a row.",
    "A comet's tail always points away from the sun.",
    "She tuned the violin before the concert began.",
]


def embedded(model: Any, tokenizer: Any, texts: list[str]) -> xp.Array:
    """Return the unit vector of each text, which is along the mean of its tokens' states."""
    encodings = [tokenizer.encode(text) for text in texts]
    rows = [each.ids[: sum(each.attention_mask)] for each in encodings]  # without the tokenizer's own padding
    width = max(map(len, rows))
    ids = xp.asarray([[*row, *[0] * (width - len(row))] for row in rows])
    mask = xp.astype(xp.arange(width) < xp.asarray([[len(row)] for row in rows]), xp.int64)
    states = model(input_ids=ids, attention_mask=mask, token_type_ids=xp.zeros_like(ids))
    return xp.nn.functional.normalize(xp.sum(xp.where(mask[..., None] == 1, states, 0), axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="How do I bake bread?")
    parser.add_argument("--sentences", type=Path, help="a file in UTF-8, with one on each line")
    parser.add_argument("--precision", choices=FILES, default="float32")
    parser.add_argument("--best", type=int, default=3, help="how many to show")
    options = parser.parse_args()
    lines = options.sentences.read_text("utf-8-sig").splitlines() if options.sentences else SENTENCES
    texts = [options.query, *filter(str.strip, lines)]
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))  # which cuts long texts short
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from tokenizers 1.0
    model = arrayx.onnx.load(f"hf://{MODEL}/onnx/{FILES[options.precision]}")
    with xp.no_grad():
        vectors = xp.concat([embedded(model, tokenizer, texts[i : i + BATCH]) for i in range(0, len(texts), BATCH)])
    scores = vectors[1:] @ vectors[0]
    for place in xp.argsort(scores, descending=True)[: options.best].tolist():
        print(f"{float(scores[place]):6.3f}  {texts[place + 1]}")


if __name__ == "__main__":
    main()
