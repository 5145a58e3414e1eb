"""Op checks, one model for each family. Sizes are odd, so that no kernel's tile divides them."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.gpu.case import DTYPES, Case, Parts

Results = dict[str, Tensor]


class _Family(nn.Module):
    """A function of some inputs and then some constant weights."""

    def __init__(self, function: Callable[..., Results], weights: list[Tensor]) -> None:
        super().__init__()
        self.function = function
        self.weights = nn.ParameterList(weights)

    def forward(self, *inputs: Tensor) -> Results:
        return self.function(*inputs, *self.weights)


def _elementwise(small: bool) -> Parts:
    def function(x: Tensor, y: Tensor, row: Tensor) -> Results:
        return {
            "gate": F.silu(x) * y + row,
            "gelu": F.gelu(x),
            "select": torch.where(x > y, torch.tanh(x), torch.exp(y)),
            "transposed": x.transpose(0, 2) + 1,
            "strided": x[:, 1::2, 3:] * y[:, 1::2, :-3],
            "joined": torch.cat([x, y], dim=1).relu(),
        }

    shape = (3, 5, 37) if small else (3, 70_001, 37)
    return _Family(function, [torch.randn(37)]), [torch.randn(shape), torch.randn(shape)]


def _rows(small: bool) -> Parts:
    def function(x: Tensor, gain: Tensor, offset: Tensor) -> Results:
        return {
            "softmax": x.softmax(-1),
            "layer norm": F.layer_norm(x, gain.shape, gain, offset),
            "rms norm": F.rms_norm(x, gain.shape, gain, 1e-5),
            "row maximum": x.amax(-1),
            "column mean": x.mean(1),
        }

    rows, columns = (7, 43) if small else (301, 4099)
    weights = [torch.randn(columns), torch.randn(columns)]
    return _Family(function, weights), [torch.randn(2, rows, columns)]


def _products(small: bool) -> Parts:
    def function(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor) -> Results:
        return {
            "linear": F.linear(x, weight, bias),
            "linear with gelu": F.gelu(F.linear(y, weight)),
            "one row": F.linear(x[0, :1], weight, bias),
            "batched": x @ y.transpose(1, 2),
            "transposed left": x.transpose(1, 2) @ y,
            "unaligned": x[..., 1:] @ y[..., :-1].transpose(1, 2),
        }

    m, k, n = (9, 24, 16) if small else (261, 520, 1032)
    weights = [torch.randn(n, k) / k**0.5, torch.randn(n)]
    return _Family(function, weights), [torch.randn(3, m, k), torch.randn(3, m, k)]


def _windows(small: bool) -> Parts:
    def function(x: Tensor, dense: Tensor, grouped: Tensor, each: Tensor, bias: Tensor) -> Results:
        y = F.conv2d(x, dense, bias, padding=1).relu()
        return {
            "conv": y,
            "strided conv": F.conv2d(y, dense, stride=2),
            "dilated conv": F.conv2d(y, dense, padding=(2, 1), dilation=2),
            "grouped conv": F.conv2d(y, grouped, groups=2),
            "depthwise conv": F.conv2d(y, each, bias, padding=2, groups=channels),
            "conv along one axis": F.conv1d(y.flatten(2), dense[:, :, 0]),
            "max pool": F.max_pool2d(y, 3, 2, 1),
            "average pool": F.avg_pool2d(y, 2),
            "group norm": F.group_norm(y, 4),
            "resized": F.interpolate(y, scale_factor=2, mode="bilinear"),
        }

    channels, side = (8, 7) if small else (64, 57)
    shapes = [(channels, 3, 3), (channels // 2, 1, 1), (1, 5, 5), ()]
    weights = [torch.randn(channels, *shape) / channels**0.5 for shape in shapes]
    return _Family(function, weights), [torch.randn(2, channels, side, side + 2)]


def _attention(small: bool) -> Parts:
    def function(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Results:
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        return {
            "attention": F.scaled_dot_product_attention(q, k, v),
            "causal": F.scaled_dot_product_attention(q, k, v, is_causal=True),
            "biased": F.scaled_dot_product_attention(q, k, v, bias),
            "one query": F.scaled_dot_product_attention(q[:, :, :1], k, v),
        }

    tokens, size = (33, 8) if small else (261, 64)
    inputs = [torch.randn(2, tokens, 3, size) for _ in "qkv"]
    return _Family(function, []), [*inputs, torch.randn(2, 1, tokens, tokens)]


def _movement(small: bool) -> Parts:
    def function(x: Tensor, indices: Tensor, table: Tensor) -> Results:
        return {
            "embedding": F.embedding(indices, table),
            "padded": F.pad(x, (1, 2, 3, 0)),
            "reflected": F.pad(x, (2, 1, 1, 2), mode="reflect"),
            "shuffled": F.pixel_shuffle(x, 2),
        }

    side = 5 if small else 131
    inputs = [torch.randn(2, 12, side, side), torch.randint(100, (3, side))]
    return _Family(function, [torch.randn(100, 51)]), inputs


CASES = [
    Case(family.__name__.lstrip("_"), precision, family)
    for family in (_elementwise, _rows, _products, _windows, _attention, _movement)
    for precision in DTYPES
]
