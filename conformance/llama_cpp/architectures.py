"""Tiny random models with experts and gated delta nets, run whole on the back end.

Their logits must be those of ggml's CPU, and ggml must keep nothing of their layers for itself.
"""

import math
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .host import Host

Shapes = dict[str, tuple[int, ...]]
Settings = dict[str, bool | int | float | list[int]]

WORDS, WIDTH, HEADS, KEY_HEADS, HEAD, EXPERTS, HIDDEN = 100, 64, 4, 2, 16, 8, 96
KEYS = KEY_HEADS * HEAD
# A token's squared error, as a share of its squared logits. With blocks, each side may round the
# experts' rows to 8 bits in its own way.
FLOAT_LIMIT, BLOCK_LIMIT = 1e-9, 5e-4

SETTINGS: Settings = {
    "context_length": 512,
    "vocab_size": WORDS,
    "embedding_length": WIDTH,
    "feed_forward_length": HIDDEN,
    "attention.head_count": HEADS,
    "attention.head_count_kv": KEY_HEADS,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "expert_count": EXPERTS,
    "expert_used_count": 3,
    "expert_feed_forward_length": HIDDEN,
}
DELTA_SETTINGS: Settings = {
    "full_attention_interval": 2,
    "ssm.conv_kernel": 4,
    "ssm.inner_size": WIDTH,
    "ssm.state_size": HEAD,
    "ssm.time_step_rank": HEADS,
    "ssm.group_count": KEY_HEADS,
}


def weights(**shapes: tuple[int, ...]) -> Shapes:
    return {f"{name}.weight": shape for name, shape in shapes.items()}


MIXTURE = weights(
    attn_norm=(WIDTH,),
    ffn_gate_inp=(EXPERTS, WIDTH),
    ffn_gate_exps=(EXPERTS, HIDDEN, WIDTH),
    ffn_up_exps=(EXPERTS, HIDDEN, WIDTH),
    ffn_down_exps=(EXPERTS, WIDTH, HIDDEN),
)
SHARED_EXPERT = weights(
    ffn_gate_shexp=(HIDDEN, WIDTH), ffn_up_shexp=(HIDDEN, WIDTH), ffn_down_shexp=(WIDTH, HIDDEN)
)
ATTENTION = weights(attn_k=(KEYS, WIDTH), attn_v=(KEYS, WIDTH), attn_output=(WIDTH, WIDTH))
HEAD_NORMS = weights(attn_q_norm=(HEAD,), attn_k_norm=(HEAD,))

GPT_OSS = MIXTURE | ATTENTION
GPT_OSS |= weights(attn_q=(WIDTH, WIDTH), attn_sinks=(HEADS,), post_attention_norm=(WIDTH,))
GPT_OSS |= {
    f"{name}.bias": GPT_OSS[f"{name}.weight"][:-1]
    for name in ["attn_output", "ffn_gate_inp", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"]
}
BAILING = MIXTURE | SHARED_EXPERT | HEAD_NORMS | {"exp_probs_b.bias": (EXPERTS,)}
BAILING |= weights(
    attn_qkv=(WIDTH + 2 * KEYS, WIDTH), attn_output=(WIDTH, WIDTH), ffn_norm=(WIDTH,)
)
QWEN = MIXTURE | SHARED_EXPERT | weights(post_attention_norm=(WIDTH,), ffn_gate_inp_shexp=(WIDTH,))
QWEN_ATTENTION = QWEN | ATTENTION | HEAD_NORMS | weights(attn_q=(2 * WIDTH, WIDTH))
QWEN_DELTA = QWEN | {"ssm_dt.bias": (HEADS,), "ssm_a": (HEADS,)}
QWEN_DELTA |= weights(
    attn_qkv=(WIDTH + 2 * KEYS, WIDTH),
    attn_gate=(WIDTH, WIDTH),
    ssm_conv1d=(WIDTH + 2 * KEYS, 4),
    ssm_norm=(HEAD,),
    ssm_out=(WIDTH, WIDTH),
)


@dataclass
class Architecture:
    name: str
    settings: Settings
    layers: list[Shapes]
    ops: list[str]  # That it is here for.
    blocks: str


def hybrid(name: str, settings: Settings, gates: Shapes, blocks: str) -> Architecture:
    layers = [QWEN_DELTA | gates, QWEN_ATTENTION, QWEN_DELTA | gates]
    ops = ["GATED_DELTA_NET", "SSM_CONV", "L2_NORM", "MUL_MAT_ID"]
    return Architecture(name, DELTA_SETTINGS | settings, layers, ops, blocks)


ARCHITECTURES = [
    Architecture(
        "gpt-oss",
        {"attention.sliding_window": 16},
        [GPT_OSS] * 2,
        ["MUL_MAT_ID", "ADD_ID"],
        "MXFP4",
    ),
    Architecture(
        "bailingmoe2",
        {
            "expert_shared_count": 1,
            "expert_gating_func": 2,  # A sigmoid.
            "expert_weights_norm": True,
            "expert_group_count": 4,
            "expert_group_used_count": 2,
        },
        [BAILING] * 2,
        ["MUL_MAT_ID", "ARGSORT", "SUM_ROWS", "FILL"],
        "Q4_0",
    ),
    hybrid("qwen3next", {}, weights(ssm_ba=(2 * HEADS, WIDTH)), "Q8_0"),
    hybrid(
        "qwen35moe",
        {"rope.dimension_sections": [3, 3, 2, 0]},
        weights(ssm_alpha=(HEADS, WIDTH), ssm_beta=(HEADS, WIDTH)),
        "Q5_1",
    ),
]


def write_model(
    host: Host, architecture: Architecture, experts: str, path: Path, seed: int = 0
) -> None:
    """Only the last layer's experts get that type, so that no rounding can change a routing."""
    sys.path.insert(0, str(host.tree / "gguf-py"))
    import gguf

    writer = gguf.GGUFWriter(path, architecture.name)
    writer.add_tokenizer_model("none")
    writer.add_block_count(len(architecture.layers))
    adders: dict[type, Callable[..., None]] = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        list: writer.add_array,
    }
    for key, value in (SETTINGS | architecture.settings).items():
        adders[type(value)](f"{architecture.name}.{key}", value)

    shapes = weights(token_embd=(WORDS, WIDTH), output_norm=(WIDTH,), output=(WORDS, WIDTH))
    for i, layer in enumerate(architecture.layers):
        shapes |= {f"blk.{i}.{name}": shape for name, shape in layer.items()}
    last = f"blk.{len(architecture.layers) - 1}."
    random = np.random.default_rng(seed)
    for name, shape in shapes.items():
        values = random.normal("norm" in name, 1 / math.sqrt(shape[-1]), shape).astype(np.float32)
        if name.endswith("ssm_a"):  # It scales the logarithm of a decay.
            values = -np.abs(values) / 4
        is_chosen = name.startswith(last) and name.endswith("exps.weight")
        kind = gguf.GGMLQuantizationType[experts if is_chosen else "F32"]
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@dataclass
class Outcome:
    error: float  # Of the worst token.
    placement: set[tuple[str, str, bool]]  # Each node's op, its name, and whether Pippin has it.
    splits: int  # The most parts that a graph was cut into.


def compare(host: Host, architecture: Architecture, experts: str, layers: int = 999) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        model, saved = Path(folder, "model.gguf"), Path(folder, "logits")
        write_model(host, architecture, experts, model)
        host.program("logits", model, "CPU", "0", saved, GGML_BACKEND_PATH="")
        theirs = np.fromfile(saved, np.float32).reshape(-1, WORDS)
        log = host.program("logits", model, "Pippin", str(layers), saved, GGML_SCHED_DEBUG="2")
        ours = np.fromfile(saved, np.float32).reshape(theirs.shape)
    nodes = re.findall(r"node # *\d+ \( *(\w+)\): +(.*?) \(.*?\) \[ *(\w+)", log)
    return Outcome(
        float(np.max(np.square(ours - theirs).sum(1) / np.square(theirs).sum(1))),
        {(op, name, device != "CPU") for op, name, device in nodes},
        max(map(int, re.findall(r"## SPLIT #(\d+)", log))) + 1,
    )


def check_whole(host: Host, architecture: Architecture, experts: str) -> bool:
    """ggml's scheduler must give Pippin all of each graph, but perhaps for the embeddings."""
    outcome = compare(host, architecture, experts)
    taken = {op for op, _, is_ours in outcome.placement if is_ours}
    left = {name for _, name, is_ours in outcome.placement if not is_ours}
    wanted = {op[:10] for op in architecture.ops}  # The log cuts them short.
    is_whole = taken >= wanted and left <= {"embd"} and outcome.splits == 1 + len(left)
    print(
        f"{architecture.name} with {experts} experts: an error of {outcome.error:.1e},",
        f"with its layers {'in one graph' if is_whole else 'cut up'}",
        flush=True,
    )
    return is_whole and outcome.error <= (FLOAT_LIMIT if experts == "F32" else BLOCK_LIMIT)


def check_shared(host: Host, architecture: Architecture) -> bool:
    """Of the layers that stay with ggml's CPU, Pippin must leave the experts alone."""
    outcome = compare(host, architecture, "F32", layers=2)
    ours = {name for op, name, is_ours in outcome.placement if op == "MUL_MAT_ID" and is_ours}
    layers = sorted({int(name.rpartition("-")[2]) for name in ours})
    print(
        f"{architecture.name} with one layer offloaded: an error of {outcome.error:.1e},",
        f"with the experts of layers {layers} on Pippin",
        flush=True,
    )
    return layers == [len(architecture.layers) - 1] and outcome.error <= FLOAT_LIMIT


def check_architectures(host: Host) -> bool:
    verdicts = []
    for each in ARCHITECTURES:
        verdicts += [check_whole(host, each, experts) for experts in ("F32", each.blocks)]
        verdicts.append(check_shared(host, each))
    return all(verdicts)
