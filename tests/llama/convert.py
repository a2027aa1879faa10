"""Download a small Llama-shaped model, and write it as GGUF: `convert.py MODEL OUTPUT`.

llama.cpp's own converter needs PyTorch and is in no package of its binaries. This one needs only
the packages in `PACKAGES`, and runs in a virtual environment of its own.
"""

import json
import sys
from pathlib import Path

PACKAGES = ("gguf", "huggingface_hub", "ml_dtypes", "safetensors")


def convert(model, output):
    import gguf
    from huggingface_hub import hf_hub_download

    def document(name):
        return json.loads(Path(hf_hub_download(model, f"{name}.json")).read_text("utf-8"))

    config, writer = document("config"), gguf.GGUFWriter(output, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config, document("tokenizer"))
    writer.add_chat_template(document("tokenizer_config")["chat_template"])
    add_weights(writer, config, hf_hub_download(model, "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, config, tokenizer):
    from gguf import TokenType

    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [TokenType.CONTROL if t in special else TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, path):
    import gguf
    import ml_dtypes  # noqa: F401 - it teaches NumPy to read bfloat16
    from safetensors.numpy import load_file

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in load_file(path).items():
        if heads := rotated.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not halves.
            paired = weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2)
            weights = paired.reshape(weights.shape)
        narrowed = weights.astype("float32").astype("float16" if weights.ndim > 1 else "float32")
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), narrowed)


if __name__ == "__main__":
    convert(*sys.argv[1:])
