"""What the back end keeps between graphs must never show, whatever the host does meanwhile.

Two programs print named results, which must be those that they print on ggml's CPU.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from .architectures import FLOAT_LIMIT, HIDDEN, WIDTH, Architecture, weights, write_model
from .host import Host

RANK = 4
LAYER = weights(
    attn_norm=(WIDTH,),
    **dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_output"], (WIDTH, WIDTH)),
    ffn_norm=(WIDTH,),
    ffn_gate=(HIDDEN, WIDTH),
    ffn_up=(HIDDEN, WIDTH),
    ffn_down=(WIDTH, HIDDEN),
)
# llama.cpp itself crashes if it shifts a quantised cache whose heads are narrower than 64.
HEADS = {"attention.head_count": 1, "attention.head_count_kv": 1}
LLAMA = Architecture(
    "llama", {"expert_count": 0, "expert_used_count": 0, **HEADS}, [LAYER] * 2, [], "F32"
)
# The kind of attention, the cache's type, and the greatest squared error as a share of the squares.
# ggml's CPU rounds the queries to the cache's type.
SETTINGS = [("plain", "f32", FLOAT_LIMIT), ("flash", "f16", 1e-4), ("flash", "q8_0", 5e-4)]


def write_lora(host: Host, path: Path) -> None:
    sys.path.insert(0, str(host.tree / "gguf-py"))
    import gguf

    writer = gguf.GGUFWriter(path, LLAMA.name)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", RANK)
    random = np.random.default_rng(0)
    for name in ("attn_q.weight", "attn_v.weight", "ffn_down.weight"):
        rows, columns = LAYER[name]
        for part, shape in (("a", (RANK, columns)), ("b", (rows, RANK))):
            values = random.normal(0, 0.2, shape).astype(np.float32)
            writer.add_tensor(f"blk.0.{name}.lora_{part}", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def agree(host: Host, title: str, limit: float, program: str, *arguments: str | Path) -> bool:
    def results(device: str, **environment: str) -> dict[str, np.ndarray]:
        lines = host.program(program, device, *arguments, **environment).splitlines()
        parts = (line.partition(":") for line in lines)
        return {name: np.array(values.split(), float) for name, _, values in parts}

    ours, theirs = results("Pippin"), results("CPU", GGML_BACKEND_PATH="")
    errors = {
        name: np.square(ours[name] - values).sum() / np.square(values).sum()
        for name, values in theirs.items()
    }
    worst = np.max(list(errors.values()))
    print(f"{title}: an error of {worst:.1e} in the worst of {len(errors)} results", flush=True)
    for name, error in errors.items():
        if not error <= limit:
            print(f"  {name}: {error:.1e}", flush=True)
    return bool(worst <= limit)


def check_lifetimes(host: Host) -> bool:
    verdicts = [agree(host, "graphs that share memory", FLOAT_LIMIT, "graphs")]
    with tempfile.TemporaryDirectory() as folder:
        model, other, lora = (Path(folder, f"{name}.gguf") for name in ("model", "other", "lora"))
        write_model(host, LLAMA, "F32", model)
        write_model(host, LLAMA, "F32", other, seed=1)
        write_lora(host, lora)
        for attention, cache, limit in SETTINGS:
            title = f"sessions with {attention} attention, {cache} cache"
            verdicts.append(
                agree(host, title, limit, "sessions", model, other, lora, attention, cache)
            )
    return all(verdicts)
