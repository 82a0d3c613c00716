"""Convert SmolLM2's safetensors to an 8-bit GGUF, without PyTorch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from assay.errors import UsageError

_QUANTISATION = gguf.GGMLQuantizationType.Q8_0
_SMOLLM_VOCABULARY = 49152


def convert(folder: Path, destination: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    if (config.get("model_type"), config.get("vocab_size")) != ("llama", _SMOLLM_VOCABULARY):
        raise UsageError("Only SmolLM2 is converted from safetensors. Name a GGUF file or a repository of them.")
    writer = gguf.GGUFWriter(destination, "llama")
    _describe_architecture(writer, config)
    _describe_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_bytes()))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in _read_tensors(folder / "model.safetensors"):
        tensor = values
        if name.endswith("q_proj.weight"):
            tensor = _interleave_rotary_halves(values, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            tensor = _interleave_rotary_halves(values, config["num_key_value_heads"])
        new_name = names.get_name(name, try_suffixes=(".weight",)) or name
        if tensor.ndim == 1:
            writer.add_tensor(new_name, tensor)
        else:
            writer.add_tensor(new_name, gguf.quantize(tensor, _QUANTISATION), raw_dtype=_QUANTISATION)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()  # type: ignore[no-untyped-call, unused-ignore]


def _describe_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    writer.add_chat_template(Path(__file__).with_name("chatml.jinja").read_text(encoding="utf-8"))


def _read_tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    # The safetensors library cannot hand bfloat16 to NumPy; it is the upper half of a float32.
    data = np.memmap(path, dtype=np.uint8, mode="r")
    header_end = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:header_end].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise UsageError(f"{path} holds {entry['dtype']} weights, and only BF16 is converted.")
        start, end = (header_end + offset for offset in entry["data_offsets"])
        widened = data[start:end].view(np.uint16).astype(np.uint32) << 16
        yield name, widened.view(np.float32).reshape(entry["shape"])


def _interleave_rotary_halves(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Transformers keeps each head's two rotary halves apart, and llama.cpp alternates them."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
