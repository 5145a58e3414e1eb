"""The networks that are timed, with random weights."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.gpu.case import Case, Parts
from bench.networks.decoder import FULL, SMALL, random_latent, random_weights
from bench.networks.decoder.pytorch import Decoder


def _conv(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    """With a bias, which is what is left of a batch norm at inference."""
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="linear")
    return conv


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = _conv(inputs, outputs, 3, stride)
        self.second = _conv(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else _conv(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


def _resnet(small: bool) -> Parts:
    """ResNet-18 on 32 pictures."""
    batch, side, width = (1, 32, 4) if small else (32, 224, 64)
    widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    module = nn.Sequential(
        _conv(3, width, 7, 2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        *map(_Residual, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], 1000),
    )
    return module, [torch.randn(batch, 3, side, side)]


class _EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.attention_norm = nn.LayerNorm(width)
        self.feed_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(x).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = self.attention_norm(x + self.out(attended))
        return self.feed_norm.forward(x + self.feed(x))


def _encoder(small: bool) -> Parts:
    """An encoder of BERT-base's sizes, on 8 sentences of 256 tokens."""
    batch, tokens, layers, heads, width = (1, 9, 2, 2, 16) if small else (8, 256, 12, 12, 768)
    stack = (_EncoderLayer(width, heads) for _ in range(layers))
    return nn.Sequential(nn.Embedding(1000, width), *stack), [torch.randint(1000, (batch, tokens))]


def _decoder(small: bool) -> Parts:
    """The tile decoder at batch 8."""
    config = SMALL if small else FULL
    return Decoder(random_weights(config)), [torch.from_numpy(random_latent(config))]


CASES = [
    Case("resnet", "f32", _resnet, is_timed=True),
    Case("resnet", "f16", _resnet, is_timed=True),
    Case("encoder", "f32", _encoder, is_timed=True),
    Case("encoder", "f16", _encoder, is_timed=True),
    Case("decoder", "f16", _decoder, is_timed=True),
]
