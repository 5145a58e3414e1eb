"""Steps of training by SGD with momentum, each written once for PyTorch and for Pippin.

A loss takes `torch.nn.functional` or its like, the parameters by name, and a batch. A step's output
is the momentum of the first parameter, whose gradient has come through every layer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Array, Inputs
from bench.cache import cached

RATE, MOMENTUM = 1e-3, 0.9
LAYERS, WIDTH, HEADS, TOKENS, VOCABULARY = 6, 384, 6, 128, 1000

Shapes = dict[str, tuple[int, ...]]

_BLOCKS = [
    (64, 64),
    (64, 64),
    (64, 128),
    (128, 128),
    (128, 256),
    (256, 256),
    (256, 512),
    (512, 512),
]


def _resnet_shapes() -> Shapes:
    convs: Shapes = {"stem": (64, 3, 7, 7)}
    for i, (inputs, outputs) in enumerate(_BLOCKS):
        convs |= {f"{i}.a": (outputs, inputs, 3, 3), f"{i}.b": (outputs, outputs, 3, 3)}
        convs |= {f"{i}.skip": (outputs, inputs, 1, 1)} if inputs != outputs else {}
    norms = {f"{name}.{k}": shape[:1] for name, shape in convs.items() for k in ("gain", "bias")}
    return convs | norms | {"head": (1000, 512), "head.bias": (1000,)}


def _resnet_loss(nn: Any, p: dict[str, Any], images: Any, labels: Any) -> Any:
    def conv(x: Any, name: str, stride: int, padding: int) -> Any:
        y = nn.conv2d(x, p[name], stride=stride, padding=padding)
        return nn.batch_norm(y, None, None, p[f"{name}.gain"], p[f"{name}.bias"], training=True)

    x = nn.max_pool2d(nn.relu(conv(images, "stem", 2, 3)), 3, 2, 1)
    for i, (inputs, outputs) in enumerate(_BLOCKS):
        skip = x if inputs == outputs else conv(x, f"{i}.skip", 2, 0)
        x = nn.relu(conv(nn.relu(conv(x, f"{i}.a", outputs // inputs, 1)), f"{i}.b", 1, 1) + skip)
    return nn.cross_entropy(nn.linear(x.mean((2, 3)), p["head"], p["head.bias"]), labels)


def _transformer_shapes() -> Shapes:
    shapes: Shapes = {"embedding": (VOCABULARY, WIDTH), "places": (TOKENS, WIDTH)}
    sizes = dict.fromkeys(("q", "k", "v", "out"), (WIDTH, WIDTH))
    sizes |= {"up": (4 * WIDTH, WIDTH), "down": (WIDTH, 4 * WIDTH)}
    for i in range(LAYERS):
        shapes |= {f"{i}.{name}": shape for name, shape in sizes.items()}
        shapes |= {f"{i}.{name}.bias": shape[:1] for name, shape in sizes.items()}
        shapes |= {f"{i}.norm{n}.{k}": (WIDTH,) for n in (1, 2) for k in ("gain", "bias")}
    return shapes | {"head": (VOCABULARY, WIDTH), "head.bias": (VOCABULARY,)}


def _transformer_loss(nn: Any, p: dict[str, Any], tokens: Any, labels: Any) -> Any:
    def linear(x: Any, name: str) -> Any:
        return nn.linear(x, p[name], p[f"{name}.bias"])

    def norm(x: Any, name: str) -> Any:
        return nn.layer_norm(x, (WIDTH,), p[f"{name}.gain"], p[f"{name}.bias"])

    x = nn.embedding(tokens, p["embedding"]) + p["places"]
    for i in range(LAYERS):
        y = norm(x, f"{i}.norm1")
        heads = (linear(y, f"{i}.{k}").reshape(-1, TOKENS, HEADS, WIDTH // HEADS) for k in "qkv")
        y = nn.scaled_dot_product_attention(*(nn.moveaxis(h, 1, 2) for h in heads), is_causal=True)
        x = x + linear(nn.moveaxis(y, 1, 2).reshape(x.shape), f"{i}.out")
        x = x + linear(nn.gelu(linear(norm(x, f"{i}.norm2"), f"{i}.up")), f"{i}.down")
    return nn.cross_entropy(linear(x, "head").reshape(-1, VOCABULARY), labels.reshape(-1))


@dataclass(frozen=True)
class Step:
    name: str
    loss: Callable[..., Any]
    shapes: Shapes
    batch: Callable[[np.random.Generator], Inputs]
    forward_multiply_adds: int

    @property
    def flops(self) -> int:
        """The backward pass has two products for each of the forward one's."""
        return 6 * self.forward_multiply_adds

    def parameters(self) -> Inputs:
        random = np.random.default_rng(0)
        return {
            name: random.standard_normal(shape, np.float32) / math.prod(shape[1:]) ** 0.5
            if len(shape) > 1
            else np.full(shape, name.endswith("gain"), np.float32)
            for name, shape in self.shapes.items()
        }

    def inputs(self) -> Inputs:
        return self.batch(np.random.default_rng(1))

    def expected(self) -> Array:
        """The output of the first step, computed by PyTorch in f64."""

        def write(path: Path) -> None:
            import torch

            from bench.runtimes.pytorch.training import FUNCTIONS

            def exact(x: Array) -> Any:
                return torch.tensor(x.astype(np.float64) if x.dtype.kind == "f" else x)

            params = {name: exact(x) for name, x in self.parameters().items()}
            first = next(iter(params.values())).requires_grad_()
            loss = self.loss(FUNCTIONS, params, *map(exact, self.inputs().values()))
            np.save(path, torch.autograd.grad(loss, first)[0].numpy())

        return np.asarray(np.load(cached(f"{self.name}-expected.npy", write)))

    def file(self) -> Path:
        """A step has no file. This stands in for one, and `step_at` reads it."""
        return Path(__file__).with_name(self.name)


STEPS = (
    Step(
        "train-resnet18",
        _resnet_loss,
        _resnet_shapes(),
        lambda random: {
            "images": random.standard_normal((16, 3, 224, 224), np.float32),
            "labels": random.integers(1000, size=16),
        },
        16 * 1_814_073_344,
    ),
    Step(
        "train-transformer",
        _transformer_loss,
        _transformer_shapes(),
        lambda random: {
            k: random.integers(VOCABULARY, size=(8, TOKENS)) for k in ("tokens", "labels")
        },
        8 * TOKENS * WIDTH * (LAYERS * (12 * WIDTH + 2 * TOKENS) + VOCABULARY),
    ),
)


def step_at(path: Path) -> Step:
    return next(step for step in STEPS if step.name == path.name)
