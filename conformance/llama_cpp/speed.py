"""Times the back end in llama-bench, beside ggml's CPU in the same native build.

The two take turns, and each figure is the median of all of its rounds' samples.
"""

import argparse
import json
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np

from .host import Host

WEIGHTS = ["f16", "q8_0", "q4_k_m"]
LEAST_PROMPT_RATIO = 1.3
LEAST_GENERATION_RATIO = 1.0
# TinyLlama's sizes, which make 1.1 billion parameters.
LAYERS, WIDTH, HIDDEN, HEADS, KEY_HEADS, WORDS = 22, 2048, 5632, 32, 4, 32000


def write_large_model(host: Host, path: Path) -> None:
    sys.path.insert(0, str(host.tree / "gguf-py"))
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(WORDS)
    writer.add_tokenizer_model("none")

    noise = np.random.default_rng(0).normal(0, 0.02, (WORDS, WIDTH)).astype(np.float16).ravel()
    keys = WIDTH // HEADS * KEY_HEADS
    layer: dict[str, tuple[int, ...]] = {
        "attn_norm": (WIDTH,),
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (keys, WIDTH),
        "attn_v": (keys, WIDTH),
        "attn_output": (WIDTH, WIDTH),
        "ffn_norm": (WIDTH,),
        "ffn_gate": (HIDDEN, WIDTH),
        "ffn_up": (HIDDEN, WIDTH),
        "ffn_down": (WIDTH, HIDDEN),
    }
    shapes = {f"blk.{i}.{name}": shape for i in range(LAYERS) for name, shape in layer.items()}
    shapes |= {"token_embd": (WORDS, WIDTH), "output_norm": (WIDTH,), "output": (WORDS, WIDTH)}
    for i, (name, shape) in enumerate(shapes.items()):
        start = i * 1009 if shape[0] < WORDS else 0
        values = noise[start : start + np.prod(shape)].reshape(shape)
        writer.add_tensor(f"{name}.weight", values if len(shape) > 1 else np.ones(shape, "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def speeds(host: Host, model: Path, device: str, options: list[str]) -> list[list[float]]:
    """Tokens a second: the samples of the prompt, and those of generation."""
    arguments = ["-m", str(model), "-o", "json", *options]
    plug_in = {} if device == "Pippin" else {"GGML_BACKEND_PATH": ""}
    tests = json.loads(host.program("llama-bench", *arguments, **plug_in))
    if any(test["backends"] != device for test in tests):
        sys.exit(f"llama-bench did not run on {device}")
    return [test["samples_ts"] for test in tests]


def compare(host: Host, model: Path, rounds: int, options: list[str]) -> bool:
    turns = [[speeds(host, model, on, options) for on in ("Pippin", "CPU")] for _ in range(rounds)]
    cells, verdicts = [], []
    for test, least in enumerate([LEAST_PROMPT_RATIO, LEAST_GENERATION_RATIO]):
        ours, theirs = (
            statistics.median(speed for turn in turns for speed in turn[side][test])
            for side in (0, 1)
        )
        cells += [f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]
        verdicts.append(ours >= least * theirs)
    print(f"| {' | '.join([model.stem, *cells])} |", flush=True)
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/llama-cpp"))
    parser.add_argument("--models", nargs="+", choices=["small", "large"])
    parser.add_argument("--weights", nargs="+", default=WEIGHTS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", default="2")
    arguments = parser.parse_args()
    host = Host(arguments.folder)
    host.build()
    print("| Model | Prompt | On ggml's CPU | Ratio | Generation | On ggml's CPU | Ratio |")
    verdicts = []
    for size in arguments.models or ["small", "large"]:
        source = () if size == "small" else ("large", partial(write_large_model, host))
        lengths = ["-n", "128", "-r", "3"] if size == "small" else ["-n", "32", "-r", "1"]
        options = ["-t", arguments.threads, "-p", "512", *lengths]
        for weights in arguments.weights:
            verdicts.append(compare(host, host.model(weights, *source), arguments.rounds, options))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
