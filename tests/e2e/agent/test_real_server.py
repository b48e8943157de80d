"""The client against llama.cpp's server, which speaks both APIs, with a model that is too small to be of use.

It needs `llama-server` on the PATH, and `pip install gguf huggingface_hub safetensors`.
"""

import json
from pathlib import Path

import pytest
from fleet_services import Service, free_port

pytestmark = [pytest.mark.real_model, pytest.mark.usefixtures("without_python")]
KEY = "sk-real-0123456789abcdef"


def write_gguf(folder, path):
    """The model is published as safetensors, and llama.cpp's packages leave their converter out."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    numbers = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    is_special = [token.startswith("<|") for token in tokens]
    writer.add_token_types([gguf.TokenType.CONTROL if one else gguf.TokenType.NORMAL for one in is_special])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in load_file(folder / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves.
            tensor = tensor.reshape(-1, 2, head // 2, tensor.shape[1]).transpose(1, 2).reshape(tensor.shape)
        stored = tensor.half() if tensor.dim() > 1 else tensor.float()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    from huggingface_hub import snapshot_download

    folder, port = tmp_path_factory.mktemp("llama"), free_port()
    files = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    write_gguf(Path(files), folder / "model.gguf")
    options = (
        f"--host 127.0.0.1 --port {port} --api-key {KEY} --ctx-size 1024 --parallel 1 --threads 1 --temp 0"
    )
    server = Service(
        ["llama-server", "--model", folder / "model.gguf", *options.split()], folder / "log", "is listening"
    )
    yield f"http://127.0.0.1:{port}"
    server.kill()


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_conversation(fusewright, server_url, api):
    settings = {"URL": server_url, "API": api, "KEY": KEY, "MAX_TOKENS": "40"}
    fusewright.environment |= {f"FUSEWRIGHT_LLM_{name}": value for name, value in settings.items()}
    (fusewright.folder / "chat.md").write_text("---\ntools: none\n---\n{{prompt}}")
    first = fusewright.json("agent", "-t", "chat.md", "What is the capital of France?")
    assert "Paris" in first["answer"] and min(first["tokens"].values()) > 0
    second = fusewright.json("agent", "--resume", first["conversation"], "And of Italy?")
    assert "Rome" in second["answer"] and second["tokens"]["input"] > 2 * first["tokens"]["input"]

    too_long = fusewright("agent", "-t", "chat.md", "Say hello. " * 400)
    assert "context size" in too_long.stderr and too_long.stdout
    assert (
        "answered 401" in fusewright("agent", "hi", status=3, environment={"FUSEWRIGHT_LLM_KEY": "x"}).stderr
    )
