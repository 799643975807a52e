"""llama.cpp's side of `published.py`: the model as GGUF files, and a session on one of them."""

import ctypes
import json
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import ml_dtypes
import numpy as np
from llama_cpp._logger import set_verbose
from safetensors import deserialize

set_verbose(False)

KINDS = {"float16": "F16", "bfloat16": "BF16", "q8_0": "Q8_0", "q4_0": "Q4_0", "q4_k_m": "Q4_K_M"}


def _describe(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges(tokenizer["merges"])


def _write_unrounded(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer, names = gguf.GGUFWriter(path, "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1000)
    _describe(writer, config, json.loads((folder / "tokenizer.json").read_text())["model"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in deserialize((folder / "model.safetensors").read_bytes()):  # type: ignore[no-untyped-call]
        values = np.frombuffer(tensor["data"], ml_dtypes.bfloat16).reshape(tensor["shape"]).astype(np.float32)
        if ".q_proj." in name or ".k_proj." in name:  # it rotates neighbours, and not the halves of a head
            values = values.reshape(-1, 2, half, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, (".weight",)), values)
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        step()


def converted(folder: Path, format: str, scratch: Path) -> Path:
    """Return the file that llama.cpp's own tool makes, with its default settings."""
    whole, path = scratch / "float32.gguf", scratch / f"{format}.gguf"
    if not whole.exists():
        _write_unrounded(folder, whole)
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{KINDS[format]}")
    if not path.exists() and llama_cpp.llama_model_quantize(bytes(whole), bytes(path), ctypes.byref(settings)):
        raise RuntimeError(f"llama.cpp cannot write {path}")
    return path


class Session:
    def __init__(self, path: Path, threads: int, context: int, **settings: Any) -> None:
        sizes = {"n_ctx": context, "n_batch": context, "n_threads": threads, "n_threads_batch": threads}
        self._model = llama_cpp.Llama(str(path), verbose=False, **sizes, **settings)

    def logits(self, tokens: list[int], start: int) -> Any:
        """Return those of the last token."""
        self._model.n_tokens = start
        self._model.eval(tokens)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self._model.ctx, -1), (self._model.n_vocab(),))

    def all_logits(self, tokens: list[int]) -> Any:
        """It needs `logits_all=True`."""
        self._model.reset()
        self._model.eval(tokens)
        return self._model.scores[: len(tokens)]
