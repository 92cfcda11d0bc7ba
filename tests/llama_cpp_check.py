"""Judge rows with a real llama.cpp server: `python -m tests.llama_cpp_check [LLAMA_SERVER]`.

It needs the packages gguf, safetensors, torch and huggingface_hub, and downloads a 135M-parameter
chat model. So small a model proves the protocol, not the judging.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from tests.support.commands import TRACEGRADE

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT_TOKENS = 2048
METRICS = [
    "faithfulness",
    "answer_relevancy",
    "maliciousness",
    "answer_accuracy",
    "context_precision",
    "context_recall",
    {"rubric": {"criterion": "The output is polite."}},
]
DOGS = {
    "testCaseId": "dogs",
    "input": "What do dogs descend from?",
    "output": "Dogs descend from wolves.",
    "context": ["Dogs descend from an extinct wolf."],
    "reference": "From wolves.",
}
TOO_LONG = {"testCaseId": "long", "input": "Hello?", "output": "Wolves howl. " * CONTEXT_TOKENS}


def convert(folder, target):
    """Write a Llama-shaped model as GGUF."""
    config, tokenizer, chat = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[token in special] for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in load_file(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs of a head, and transformers its two halves.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).flatten(0, 2)
        values = (tensor.half() if tensor.ndim > 1 else tensor.float()).numpy()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(program, model, log):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -t 1 -np 1 -c {CONTEXT_TOKENS}".split()
    with log.open("w") as output:
        server = subprocess.Popen([program, "-m", model, *options], stdout=output, stderr=output)
    try:
        while True:
            assert server.poll() is None, log.read_text()
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        server.wait()


def check(scratch, url):
    # Without a penalty this model repeats one claim until it is cut short.
    config = {"maxOutputTokens": 300, "repeat_penalty": 1.3}
    judge = {"model": "openai/smol", "concurrency": 1, "config": config}
    (scratch / "evals.yaml").write_text(json.dumps({"judge": judge, "metrics": METRICS}))
    (scratch / "rows.json").write_text(json.dumps([DOGS, TOO_LONG]))
    command = [*TRACEGRADE, "eval:run", "rows.json", "-o", "out.json"]
    env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "TRACEGRADE_STORE": "store"}
    # It exits with 1 if the model rambles on the only row that some metric can score.
    subprocess.run(command, cwd=scratch, env={**os.environ, **env})

    dogs, too_long = (row["metrics"] for row in json.loads((scratch / "out.json").read_bytes()))
    errors = [result["error"] for result in dogs if result.get("error")]
    assert len(dogs) == len(METRICS) and len(errors) < len(METRICS) / 2, dogs
    assert all("cut short" in error or "verdicts on passages" in error for error in errors), errors
    refused = [result["error"] for result in too_long if result.get("error")]
    assert refused and all("too long" in error for error in refused), too_long
    print(f"llama.cpp scored {len(dogs) - len(errors)} of {len(dogs)} metrics.")


if __name__ == "__main__":
    program = sys.argv[1] if sys.argv[1:] else "llama-server"
    folder = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        convert(folder, scratch / "model.gguf")
        with serving(program, scratch / "model.gguf", scratch / "server.log") as url:
            check(scratch, url)
