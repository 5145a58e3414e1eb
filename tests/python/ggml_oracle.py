"""What ggml's ops mean, in NumPy and the `gguf` package. Arrays have the outermost axis first."""

import itertools
import re

import gguf
import ml_dtypes
import numpy as np
from gguf.quants import IQ4_NL, NVFP4
from scipy.special import erf, expit

PLAIN = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
PLAIN |= {"i16": np.int16, "i32": np.int32}


def parse(parameters):
    """From "type=f16,ne=[1,2],split" to {"type": "f16", "ne": [1, 2], "split": ""}."""

    def value(word):
        if word.startswith("["):
            return [int(item) for item in word[1:-1].split(",")]
        if re.fullmatch(r"-?[\d.]+", word):
            return float(word) if "." in word else int(word)
        return word

    return {k: value(v) for k, v in re.findall(r"(\w+)=?(\[.*?\]|[^,]*)", parameters)}


def decode(stored, name):
    if name in PLAIN:
        return stored.view(PLAIN[name]).astype(np.float64)
    if name in ("q1_0", "q2_0"):  # gguf has neither.
        bits = np.unpackbits(stored[..., 2:], axis=-1, bitorder="little").astype(np.float32)
        levels = 2 * bits - 1 if name == "q1_0" else bits[..., ::2] + 2 * bits[..., 1::2] - 1
        values = stored[..., :2].copy().view(np.float16) * levels
    else:
        values = gguf.dequantize(stored, gguf.GGMLQuantizationType[name.upper()])
    return values.reshape(*stored.shape[:-2], -1).astype(np.float64)


def nearest(x, levels):
    errors = np.abs(x[..., None] - levels)
    return np.take_along_axis(
        np.broadcast_to(levels, errors.shape), errors.argmin(-1)[..., None], -1
    )[..., 0]


def half(x):
    return x.astype(np.float16).astype(np.float32)


def rounded(x, name):
    """The values that `x` has once it is stored as that type."""
    if name in PLAIN:
        return x.astype(PLAIN[name]).astype(np.float64)
    groups = {"q1_0": 128, "q2_0": 64, "iq4_nl": 32, "nvfp4": 16}
    if name not in groups:
        kind = gguf.GGMLQuantizationType[name.upper()]
        return gguf.dequantize(gguf.quantize(x.astype(np.float32), kind), kind)

    # gguf can't quantise to these.
    group = x.astype(np.float32).reshape(-1, groups[name])
    largest = np.abs(group).max(1, keepdims=True)
    if name == "q1_0":
        values = np.where(group >= 0, 1, -1) * half(np.abs(group).mean(1, keepdims=True))
    elif name == "q2_0":
        values = nearest(group / largest, np.float32([-1, 0, 1])) * half(largest)
    elif name == "nvfp4":
        scale = NVFP4.ue4m3_to_fp32(NVFP4.fp32_to_ue4m3(largest / 6))
        values = nearest(group, scale[..., None] * np.float32(NVFP4.kvalues))
    else:
        extreme = np.take_along_axis(group, np.abs(group).argmax(1)[:, None], 1)
        level = nearest(group * (1 / (extreme / -127)), np.float32(IQ4_NL.kvalues))
        fit = (group**3 * level).sum(1) / (group**2 * level**2).sum(1)
        values = level * half(fit)[:, None]
    return values.reshape(x.shape)


UNARY = {
    "ABS": np.abs,
    "CEIL": np.ceil,
    "COS": np.cos,
    "ELU": lambda x: np.where(x > 0, x, np.expm1(x)),
    "EXP": np.exp,
    "EXPM1": np.expm1,
    "FLOOR": np.floor,
    "GELU": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "GELU_ERF": lambda x: x / 2 * (1 + erf(x / np.sqrt(2))),
    "GELU_QUICK": lambda x: x * expit(1.702 * x),
    "HARDSIGMOID": lambda x: np.clip((x + 3) / 6, 0, 1),
    "HARDSWISH": lambda x: x * np.clip((x + 3) / 6, 0, 1),
    "LOG": np.log,
    "NEG": np.negative,
    "RELU": lambda x: np.maximum(x, 0),
    "ROUND": lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5),
    "SGN": np.sign,
    "SIGMOID": expit,
    "SILU": lambda x: x * expit(x),
    "SIN": np.sin,
    "SOFTPLUS": lambda x: np.logaddexp(x, 0),
    "SQR": np.square,
    "SQRT": np.sqrt,
    "STEP": lambda x: (x > 0) * 1.0,
    "TANH": np.tanh,
    "TRUNC": np.trunc,
}
GATED = {"GEGLU": "GELU", "GEGLU_ERF": "GELU_ERF", "GEGLU_QUICK": "GELU_QUICK"}
GATED |= {"REGLU": "RELU", "SWIGLU": "SILU"}
SLIDING = ("stride", "padding", "dilation")
BINARY = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "DIV": np.divide}


def elementwise(op, p, x, other=None):
    if op in UNARY:
        return UNARY[op](x)
    if op in BINARY:
        return BINARY[op](x, np.tile(other, np.array(x.shape) // other.shape))
    if op in GATED:
        if other is None:
            width = x.shape[-1] // 2
            x, other = (x[..., :width], x[..., width : 2 * width])[:: -1 if p["swapped"] else 1]
        return UNARY[GATED[op]](x) * other
    if op == "SWIGLU_OAI":
        x = np.minimum(x, p["limit"])
        return x * expit(p["alpha"] * x) * (np.clip(other, -p["limit"], p["limit"]) + 1)
    if op in ("NORM", "RMS_NORM"):
        x = x - x.mean(-1, keepdims=True) if op == "NORM" else x
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + p["eps"])
    if op == "L2_NORM":
        return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), p.get("eps", 1e-12))
    return {
        "CLAMP": lambda: np.clip(x, p["min"], p["max"]),
        "CONT": lambda: x,
        "DUP": lambda: x,
        "FILL": lambda: np.full_like(x, p["c"]),
        "LEAKY_RELU": lambda: np.where(x > 0, x, x * p["negative_slope"]),
        "REPEAT": lambda: np.tile(x, p["nr"][::-1]),
        "SCALE": lambda: x * p["scale"] + p["bias"],
        "SUM_ROWS": lambda: x.sum(-1, keepdims=True),
    }[op]()


def windows(x, p, window, fill):
    """[..., places..., window...] over as many last axes as `window` has, the innermost first."""
    axes = range(len(window))[::-1]
    padded = np.pad(
        x, [(0, 0)] * (x.ndim - len(axes)) + [(p[f"p{a}"],) * 2 for a in axes], constant_values=fill
    )
    extents = [(window[a] - 1) * p.get(f"d{a}", 1) + 1 for a in axes]
    missing = np.maximum(np.subtract(extents, padded.shape[-len(axes) :]), 0)
    padded = np.pad(padded, [(0, 0)] * (x.ndim - len(axes)) + [(0, each) for each in missing])
    view = np.lib.stride_tricks.sliding_window_view(padded, extents, [-1 - a for a in axes])
    steps = [p[f"s{a}"] for a in axes] + [p.get(f"d{a}", 1) for a in axes]
    return view[(..., *(slice(None, None, step) for step in steps))]


def pool(x, p, rank):
    window = [p[f"k{a}"] for a in range(rank)]
    within = tuple(range(-rank, 0))
    if p["pool_type"] == "max":
        return windows(x, p, window, np.finfo(np.float32).min).max(within)
    counts = windows(np.ones_like(x), p, window, 1 if rank == 2 else 0).sum(within)
    return windows(x, p, window, 0).sum(within) / np.maximum(counts, 1)


def im2col(x, p):
    rank = 3 if "IC" in p else 1 + p["is_2D"]
    if rank == 3:
        x = x[: len(x) // p["IC"] * p["IC"]].reshape(-1, p["IC"], *x.shape[1:])
    taps = windows(x[0] if rank == 1 else x, p, p["ne_kernel"][:rank], 0)
    columns = np.moveaxis(taps, 1, 1 + rank)
    columns = columns.reshape(*columns.shape[: 1 + rank], -1)
    return columns.reshape(-1, *columns.shape[-3:])


def conv(x, kernel, p):
    rank = x.ndim - 2
    p = p | {f"{key[0]}{key[-1]}": p[key] for key in p if key[:-1] in SLIDING}
    taps = np.moveaxis(windows(x, p, kernel.shape[:1:-1], 0), 1, 1 + rank)
    within = range(-1 - rank, 0)
    y = np.moveaxis(np.tensordot(taps, kernel, (within, within)), -1, 1)
    return y.reshape(-1, *y.shape[-3:])


def shares(scores, mask, sinks, p):
    heads = scores.shape[1]
    if mask is not None:
        first = 2 ** int(np.log2(heads))
        low, high = 2 ** (-p["max_bias"] / first), 2 ** (-p["max_bias"] / 2 / first)
        slopes = [
            low ** (h + 1) if h < first else high ** (2 * (h - first) + 1) for h in range(heads)
        ]
        mask = np.tile(mask, np.array(scores.shape) // mask.shape)
        scores = scores + mask * np.reshape(slopes, (-1, 1, 1))
    sunk = 0 if sinks is None else np.exp(sinks.reshape(-1, 1, 1))
    return np.exp(scores) / (np.exp(scores).sum(-1, keepdims=True) + sunk)


def attention(p, q, k, v, mask=None, sinks=None):
    k = decode(k, p.get("type_K", p.get("type_KV"))).repeat(p["nr23"][0], 1)
    v = decode(v, p.get("type_V", p.get("type_KV"))).repeat(p["nr23"][0], 1)
    scores = q @ k.swapaxes(2, 3) / np.sqrt(p["hsk"])
    if cap := p["logit_softcap"]:
        scores = cap * np.tanh(scores / cap)
    return (shares(scores, mask, sinks, p) @ v).swapaxes(1, 2)


def rope(direction, p, x, positions, divisors=None):
    """For the sections and the YaRN settings that the cases imply."""
    mode, pairs = p["mode"], p["n_dims"] // 2
    pair = np.arange(pairs)
    section = {8: pair // (p["n_dims"] // 3), 24: pair // (pairs // 2), 40: pair % 3}.get(
        mode, 0 * pair
    )
    exponents = 2 * (pair % (pairs // 2)) if mode == 24 else pair
    rates = 10000.0 ** (-exponents / pairs) / (1 if divisors is None else divisors.ravel())
    kept = p["ef"] * (pair == 0)
    angles = positions.reshape(-1, x.shape[1])[section].T * rates * (p["fs"] * (1 - kept) + kept)
    turn = np.exp(1j * direction * angles)[:, None] * p["af"]
    turn *= 1 + 0.1 * np.log(1 / p["fs"]) if p["ef"] else 1
    real, imaginary = (2 * pair, 2 * pair + 1) if mode == 0 else (pair, pair + pairs)
    turned = (x[..., real] + 1j * x[..., imaginary]) * turn
    x[..., real], x[..., imaginary] = turned.real, turned.imag
    return x


def set_rows(whole, rows, lists):
    for outer, inner in itertools.product(*map(range, whole.shape[:2])):
        places = lists[0, outer % lists.shape[1], inner % lists.shape[2]]
        whole[outer, inner, places] = rows[outer, inner]
    return whole


def gated_delta_net(p, q, k, v, log_decay, beta, state):
    """With a state that maps keys to values, S = (I - β k kᵀ) diag(decay) S + β k vᵀ."""
    q, k = (np.tile(each, (1, 1, p["v_repeat"], 1)) for each in (q, k))
    size, count = p["head_size"], p.get("K", 1)
    states, outputs = [state.swapaxes(2, 3)], np.empty_like(v)
    for t in range(p["n_seq_tokens"]):
        key = k[:, t, :, :, None]
        written = beta[:, t, :, :, None] * key
        decayed = np.exp(log_decay[:, t, :, :, None]) * states[0]
        erased = (np.eye(size) - written * key.swapaxes(2, 3)) @ decayed
        states.insert(0, erased + written * v[:, t, :, None])
        outputs[:, t] = np.einsum("shk,shkv->shv", q[:, t], states[0]) / np.sqrt(size)
    kept = np.swapaxes((states + [0 * state] * count)[:count], 3, 4)
    return np.append(outputs, kept).reshape(1, 1, -1, v.shape[2] * size)


def evaluate(op, p, src):
    """A case's result and its type, given the stored form of each source."""
    if op == "GET_ROWS":
        picked = np.take_along_axis(decode(src[0], p["type"]), src[1][0, ..., None], 2)
        return picked, "i32" if p["type"] == "i32" else "f32"
    if op == "GET_ROWS_BACK":
        result, rows = np.zeros((1, 1, p["m"], p["n"])), src[1].ravel()
        np.add.at(result[0, 0], rows, decode(src[0], p["type"])[0, 0, : len(rows)])
        return result, "f32"
    if op == "SET_ROWS":
        name = p.get("type_dst", p.get("type"))
        rows = rounded(decode(src[0], p.get("type_src", "f32")), name)
        return set_rows(decode(src[2], name), rows, src[1]), name
    if op == "CPY":
        values = rounded(decode(src[0], p["type_src"]), p["type_dst"])
        return values.reshape(*src[1].shape[:3], -1), p["type_dst"]
    if op in ("MUL_MAT", "OUT_PROD"):
        a = decode(src[0], p["type_a"]).repeat(p["nr"][1], 0).repeat(p["nr"][0], 1)
        b = decode(src[1], p["type_b"])
        return b @ a.swapaxes(2, 3) * p["o"] if op == "MUL_MAT" else b.swapaxes(2, 3) @ a, "f32"
    if op == "MUL_MAT_ID":
        matrices = decode(src[0], p["type_a"])[0, src[2][0, 0]]
        return (matrices @ decode(src[1], p["type_b"])[..., None])[..., 0], "f32"
    if op == "ADD_ID":
        return src[0] + src[1][0, 0, src[2][0, 0]], "f32"
    if op in ("ARGSORT", "TOP_K"):
        keys = -src[0] if p.get("order", 1) else src[0]
        return keys.argsort(kind="stable")[..., : p.get("k")], "i32"
    if op == "GATED_DELTA_NET":
        return gated_delta_net(p, *(decode(each, "f32") for each in src)), "f32"
    if op == "SSM_CONV":
        taps = np.lib.stride_tricks.sliding_window_view(src[0], p["ne_b"][0], -1)
        return np.einsum("bsctw,cw->bstc", taps, src[1][0, 0]), "f32"
    if op == "CONCAT":
        return np.concatenate([decode(each, p["type"]) for each in src], 3 - p["dim"]), p["type"]
    if op.startswith("CONV"):
        kernel, x = decode(src[0], p["type_kernel"]), decode(src[1], "f32")
        if op == "CONV_3D":
            kernel, x = (each.reshape(-1, p["IC"], *each.shape[1:]) for each in (kernel, x))
        return conv(x, kernel, p), "f32"
    if op == "SOFT_MAX":
        mask, sinks = src[1:] or (None, None)
        return shares(decode(src[0], "f32") * p["scale"], mask, sinks, p), "f32"
    if op == "FLASH_ATTN_EXT":
        return attention(p, *src), "f32"
    if op.startswith("ROPE"):
        turned = rope(1 if op == "ROPE" else -1, p, decode(src[0], p["type"]), *src[1:])
        return rounded(turned, p["type"]), p["type"]
    if op.startswith("POOL"):
        return pool(decode(src[0], p["type_input"]), p, int(op[5])), "f32"
    if op.startswith("IM2COL"):
        return rounded(im2col(decode(src[1], p["type_input"]), p), p["dst_type"]), p["dst_type"]
    result = elementwise(op, p, *(decode(each, p["type"]) for each in src))
    return rounded(result, p["type"]), p["type"]
