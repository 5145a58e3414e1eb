"""Holds every layer of `pippin.nn`, the transforms and the scaled products to PyTorch."""

import argparse
import itertools
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pippin
import torch
import torch.nn.functional as F

from bench.table import format_table

TOLERANCE = 2e-5  # Of the largest expected element.

rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    layer: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: dict[str, Any]


def random(*shape: int) -> Any:
    return rng.standard_normal(shape, np.float32)


def functional(name: str, *arguments: Any, **options: Any) -> Case:
    return Case(name, getattr(pippin.nn, name), getattr(F, name), arguments, options)


def each(**choices: tuple[Any, ...]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*choices.values()):
        yield dict(zip(choices, values, strict=True))


BOTH = False, True


def sliding_layers() -> Iterator[Case]:
    for rank in (1, 2, 3):
        x, window = random(2, 4, *(9, 8, 7)[:rank]), (3, 2, 3)[:rank]
        for groups in (1, 2, 4):
            w, b = random(8, 4 // groups, *window), random(8)
            for options in each(stride=(1, 3), padding=(0, 2), dilation=(1, 2), groups=(groups,)):
                yield functional(f"conv{rank}d", x, w, b, **options)
                extra = {"output_padding": options["stride"] - 1}
                back = random(4, 8 // groups, *window)
                yield functional(f"conv_transpose{rank}d", x, back, b, **options, **extra)
            yield functional(f"conv{rank}d", x[0], w, padding="same", groups=groups)
        for options in each(kernel_size=(2, 3), stride=(None, 2), ceil_mode=BOTH):
            for more in each(padding=(0, 1), dilation=(1, 2), return_indices=(True,)):
                yield functional(f"max_pool{rank}d", x.round(), **options, **more)
            for more in each(padding=(0, 1), count_include_pad=BOTH):
                yield functional(f"avg_pool{rank}d", x, **options, **more)
            for power in (1, 2, 3.5):
                yield functional(f"lp_pool{rank}d", abs(x), power, **options)
        pool = getattr(F, f"max_pool{rank}d")
        for image in (x, x[0]):
            peaks, indices = (y.numpy() for y in pool(torch.tensor(image), 2, return_indices=True))
            yield functional(f"max_unpool{rank}d", peaks, indices, 2, output_size=x.shape[2:])
        peaks, indices = (y.numpy() for y in pool(torch.tensor(x), 3, 1, 1, return_indices=True))
        yield functional(f"max_unpool{rank}d", peaks, indices, 3, 1, 1)


def row_layers() -> Iterator[Case]:
    x = random(2, 6, 5, 20)
    for name in ("relu", "silu", "gelu"):
        yield functional(name, x)
    yield functional("gelu", x, approximate="tanh")
    yield functional("softmax", x, dim=1)
    yield functional("linear", x, random(7, 20), random(7))
    yield functional("linear", x[0, 0, 0], random(20))
    yield functional("embedding", rng.integers(9, size=(3, 4)), random(9, 5))
    for shape in ((20,), (5, 20), (6, 5, 20)):
        yield functional("layer_norm", x, shape, random(*shape), random(*shape))
        yield functional("rms_norm", x, shape, random(*shape))
    for image in (x[..., 0], x, x.reshape(2, 6, 5, 4, 5), random(1, 6, 70, 70)):
        affine = {"weight": random(6), "bias": random(6)}
        yield functional("batch_norm", image, random(6), abs(random(6)), **affine)
        yield functional("instance_norm", image, **affine)
        for groups in (1, 3, 6):
            yield functional("group_norm", image, groups, **affine)
    yield functional("group_norm", x[..., 0, 0], 2)


def image_layers() -> Iterator[Case]:
    x = random(2, 3, 7, 10)
    for mode in ("constant", "reflect", "replicate", "circular"):
        for amounts in ((1, 2, 3, 0), (2, -1, -2, 1)):
            yield functional("pad", x, amounts, mode)
    yield functional("pad", x, (1, 1), value=2.5)
    for target in ({"size": (16, 3)}, {"scale_factor": 2.0}, {"scale_factor": (0.6, 1.7)}):
        for mode in ("nearest", "nearest-exact"):
            yield functional("interpolate", x, mode=mode, **target)
        for mode in ("bilinear", "bicubic"):
            for flag in ({}, {"align_corners": True}, {"antialias": True}):
                yield functional("interpolate", x, mode=mode, **target, **flag)
    yield functional("interpolate", x[0], 23, mode="linear")
    yield functional("interpolate", x[None], (5, 4, 13), mode="trilinear")
    for options in each(padding_mode=("zeros", "border", "reflection"), align_corners=BOTH):
        for mode in ("nearest", "bilinear", "bicubic"):
            yield functional("grid_sample", x, random(2, 4, 5, 2), mode, **options)
        yield functional("grid_sample", x[None], random(1, 2, 4, 5, 3), **options)
    for aligns in BOTH:
        yield functional("affine_grid", random(2, 2, 3), (2, 1, 4, 5), aligns)
        yield functional("affine_grid", random(2, 3, 4), (2, 1, 3, 4, 5), aligns)


def recurrent_layers() -> Iterator[Case]:
    for name, extra in (("rnn", {}), ("rnn", {"nonlinearity": "relu"}), ("gru", {}), ("lstm", {})):
        for options in each(num_layers=(1, 3), bidirectional=BOTH, batch_first=BOTH):
            module = getattr(torch.nn, name.upper())(6, 20, **options, **extra)
            weights = {key: value.numpy() for key, value in module.state_dict().items()}
            layer = partial(getattr(pippin.nn, name), batch_first=options["batch_first"], **extra)

            def ours(x: Any, hx: Any, layer: Any = layer, weights: Any = weights) -> Any:
                return layer(x, weights, hx)

            cells = options["num_layers"] * (1 + options["bidirectional"])
            state = random(2, cells, 4, 20)
            first = tuple(state) if name == "lstm" else state[0]
            yield Case(name, ours, module, (random(4, 4, 6), first), {})
            yield Case(name, ours, module, (random(5, 6), None), {})


def attention_layers() -> Iterator[Case]:
    q, k, v = random(2, 6, 5, 8), random(2, 6, 7, 8), random(2, 6, 7, 4)
    visible = (random(5, 7) > 0) | np.eye(5, 7, dtype=bool)
    sdpa = partial(functional, "scaled_dot_product_attention")
    for mask in (None, visible, random(2, 1, 5, 7)):
        yield sdpa(q, k, v, mask, scale=0.3)
        yield sdpa(q, k[:, :2], v[:, :2], mask, enable_gqa=True)
    yield sdpa(q, k, v, is_causal=True)

    query, key, value = random(5, 2, 12), random(7, 2, 12), random(7, 2, 12)
    packed, output = (random(36, 12) / 4, random(36)), (random(12, 12), random(12))
    padding = np.arange(7) >= [[7], [5]]
    masks: tuple[dict[str, Any], ...] = (
        {},
        {"attn_mask": ~visible, "key_padding_mask": padding},
        {"attn_mask": random(6, 5, 7), "key_padding_mask": random(2, 7)},
    )
    mha = partial(functional, "multi_head_attention_forward")
    for learned, zeros, mask in itertools.product(((None, None), random(2, 1, 1, 12)), BOTH, masks):
        rest = 12, 3, *packed, *learned, zeros, 0.0, *output
        for flags in ({"need_weights": False}, {}, {"average_attn_weights": False}):
            yield mha(query, key, value, *rest, **mask, **flags)
    apart = {"q_proj_weight": random(12, 12) / 4, "use_separate_proj_weight": True}
    apart |= {"k_proj_weight": random(12, 9) / 4, "v_proj_weight": random(12, 4)}
    plain = 12, 3, None, packed[1], None, None, False, 0.0, *output
    yield mha(query[:, 0], key[:, 0, :9], value[:, 0, :4], *plain, **apart)


def training_layers() -> Iterator[Case]:
    def batch_norm_training(x: Any, mean: Any, var: Any, **options: Any) -> Any:
        return F.batch_norm(x, mean, var, training=True, **options), mean, var

    def dropout(x: Any, p: float, seed: int) -> Any:
        """PyTorch has other random numbers, so the mask is NumPy's."""
        draws = np.random.Generator(np.random.Philox(key=seed)).random(x.shape, np.float32)
        return x * torch.tensor(draws >= p) / (1 - p)

    def fake_quantize(x: Any, scale: Any, zero_point: Any, low: int, high: int) -> Any:
        return torch.fake_quantize_per_channel_affine(x, scale, zero_point, 1, low, high)

    def beside(theirs: Any, *arguments: Any, **options: Any) -> Case:
        return Case(
            theirs.__name__, getattr(pippin.nn, theirs.__name__), theirs, arguments, options
        )

    for x in (random(9, 6), random(4, 6, 15, 20) + 3):
        affine = {"weight": random(6), "bias": random(6)}
        yield functional("batch_norm", x, None, None, training=True, **affine)
        yield beside(batch_norm_training, x, random(6), abs(random(6)), momentum=0.3, **affine)
        yield beside(dropout, x, p=0.25, seed=5)
    scales, zero_points = np.array([0.1, 0.2, 1], np.float32), np.array([0, 3, -2], np.int32)
    yield beside(fake_quantize, random(50, 3), scales, zero_points, -8, 7)


def transforms() -> Iterator[Case]:
    def with_pairs(name: str, x: Any, axis: int = -1, **options: Any) -> Any:
        given = x if name == "rfft" else torch.view_as_complex(x)
        y = getattr(torch.fft, name)(given, dim=axis, **options)
        return y if name == "irfft" else torch.view_as_real(y)

    for name in ("fft", "ifft", "rfft", "irfft"):
        case = partial(Case, name, getattr(pippin.fft, name), partial(with_pairs, name))
        pairs = () if name == "rfft" else (2,)
        for rows, length in itertools.product((1, 20), (2, 30, 127, 400, 1024, 4099, 48_000)):
            yield case((random(rows, length, *pairs),), {})
        for options in each(n=(5, 16), axis=(0, 1), norm=("ortho", "forward")):
            yield case((random(6, 9, 3, *pairs),), options)


def arithmetic() -> Iterator[Case]:
    c, a, b = random(3, 5, 20), random(3, 5, 7), random(3, 7, 20)
    for options in each(beta=(0, 1, -0.5), alpha=(1, 2.5)):
        yield Case("addmm", pippin.addmm, torch.addmm, (c[0, 0], a[0], b[0]), options)
        yield Case("addmm", pippin.addmm, torch.baddbmm, (c, a, b), options)

        def summed(c: Any, a: Any, b: Any, **options: Any) -> Any:
            return pippin.add_einsum(c, "bij,bjk->ik", a, b, **options)

        yield Case("add_einsum", summed, torch.addbmm, (c[0], a, b), options)
    truncating = partial(torch.div, rounding_mode="trunc")
    for operands in ((c * 9, c[0]), (rng.integers(-99, 99, (5, 4)), np.array([-7, -1, 2, 9]))):
        yield Case("trunc_divide", pippin.trunc_divide, truncating, operands, {})
        yield Case("fmod", pippin.fmod, torch.fmod, operands, {})


def to_torch(nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: to_torch(value) for key, value in nest.items()}
    if isinstance(nest, tuple):
        return tuple(map(to_torch, nest))
    return torch.tensor(nest) if isinstance(nest, np.ndarray) else nest


def error_of(actual: Any, expected: Any) -> float:
    """The largest, in a nest of results. A wrong type or shape is an infinite one."""
    if isinstance(expected, tuple):
        return max(error_of(*pair) for pair in zip(actual, expected, strict=True))
    if expected is None:
        return 0 if actual is None else np.inf
    wanted = expected.numpy()
    if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
        return np.inf
    gaps = np.where(actual == wanted, 0, np.nan_to_num(np.abs(actual - wanted), nan=np.inf))
    return float(gaps.max() / np.abs(np.nan_to_num(wanted, neginf=0)).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    warnings.filterwarnings("ignore", "Using padding=.same.")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)

    errors: dict[str, list[float]] = defaultdict(list)
    families = sliding_layers, row_layers, image_layers, recurrent_layers, attention_layers
    for family in (*families, training_layers, transforms, arithmetic):
        for case in family():
            expected = case.theirs(*to_torch(case.arguments), **to_torch(case.options))
            actual = pippin.compile(case.ours, devices=device)(*case.arguments, **case.options)
            errors[case.layer].append(error := error_of(actual, expected))
            if error > TOLERANCE:
                plain = [getattr(x, "shape", x) for x in (*case.arguments, case.options)]
                print(f"{case.layer}: an error of {error:.1e} for {plain}", file=sys.stderr)

    rows = [
        [layer, str(len(found)), str(sum(e > TOLERANCE for e in found)), f"{max(found):.1e}"]
        for layer, found in sorted(errors.items())
    ]
    print(format_table(["layer", "cases", "failed", "largest error"], rows, 1))
    missing = {name for name in pippin.nn.__all__ if name.islower()} - errors.keys()
    if missing:
        print(f"there are no cases for {', '.join(sorted(missing))}", file=sys.stderr)
    return int(bool(missing) or any(max(found) > TOLERANCE for found in errors.values()))


if __name__ == "__main__":
    sys.exit(main())
