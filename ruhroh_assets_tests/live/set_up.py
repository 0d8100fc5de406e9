"""A real llama.cpp server and a small model, cached outside the checkout.

`make test-live` runs this first, so that the downloads show their progress.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SERVER = "llama.cpp=9222=cpu*"  # its counters are what the test compares with
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ruhroh-assets/live"


class Unavailable(Exception):
    """Why the live test can't run here."""


def llama_server():
    if found := shutil.which("llama-server"):
        return Path(found)
    prefix = CACHE / "llama"
    installed = prefix / "installed"  # written last, since an install may be cut off
    if not installed.exists():
        if not shutil.which("micromamba"):
            raise Unavailable("Put llama-server on PATH, or micromamba, which can install it.")
        create = ["micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge"]
        shutil.rmtree(prefix, ignore_errors=True)
        if subprocess.run([*create, SERVER], check=False).returncode:
            raise Unavailable(f"micromamba could not install {SERVER}. Put llama-server on PATH.")
        installed.touch()
    return prefix / "bin/llama-server"


def model_file():
    from huggingface_hub import hf_hub_download

    converted = CACHE / "smollm2-135m-instruct-f16.gguf"
    if not converted.exists():
        names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
        try:
            *documents, weights = [Path(hf_hub_download(MODEL, name)) for name in names]
        except OSError as error:
            raise Unavailable(f"{MODEL} can't be downloaded: {error}") from None
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = converted.with_suffix(".part")
        _convert(*(json.loads(path.read_bytes()) for path in documents), weights, unfinished)
        unfinished.replace(converted)
    return converted


def _tensors(weights):
    """A safetensors file of bfloat16, which is the upper half of a float32."""
    import numpy as np

    content = weights.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    for name, tensor in json.loads(content[8:start]).items():
        if name != "__metadata__":
            assert tensor["dtype"] == "BF16"
            first, last = tensor["data_offsets"]
            halves = np.frombuffer(content[start + first : start + last], "<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(tensor["shape"])


def _convert(config, tokenizer, chat, weights, path):
    """llama.cpp's packages have no converter."""
    import gguf

    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    out = gguf.GGUFWriter(path, "llama")
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads["q_proj"])
    out.add_head_count_kv(heads["k_proj"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([kinds.CONTROL if token in special else kinds.NORMAL for token in tokens])
    out.add_token_merges(tokenizer["model"]["merges"])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in _tensors(weights):
        if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves a head's two halves
            halves = values.reshape(count, 2, -1, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        stored = values.astype("float16") if values.ndim > 1 else values
        out.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    try:
        print(model_file(), llama_server(), sep="\n")
    except Unavailable as reason:
        print(reason)
