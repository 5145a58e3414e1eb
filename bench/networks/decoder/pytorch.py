"""The tile decoder as a PyTorch module in f32, and its export to ONNX."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.arrays import Array
from bench.networks.decoder.config import EPSILON, Config
from bench.networks.decoder.weights import Affine, Block, Weights


class Decoder(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.config = weights.config
        self.latent_mix = _Linear(weights.latent_mix)
        self.embed = _Linear(weights.embed)
        self.extra_tokens = _parameter(weights.extra_tokens)
        self.cos = _parameter(weights.cos)
        self.sin = _parameter(weights.sin)
        self.blocks = nn.ModuleList(_Block(block, weights.config) for block in weights.blocks)
        self.head_gain = _parameter(weights.head_norm.weight)
        self.head_offset = _parameter(weights.head_norm.bias)
        self.head = _Linear(weights.head)

    def forward(self, latent: Tensor) -> Tensor:
        config = self.config
        x = self.embed(self.latent_mix(latent.flatten(2).transpose(1, 2)))
        x = torch.cat([x, self.extra_tokens], dim=1)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        x = F.layer_norm(x, [config.width], self.head_gain, self.head_offset, EPSILON)
        patches: Tensor = self.head(x)[:, : config.patches].reshape(config.patches_shape)
        return patches.permute(0, 3, 1, 4, 2, 5).reshape(config.picture_shape)


def write_onnx(weights: Weights, path: Path) -> None:
    """Writes the network in f32, with its weights in a `.data` file beside it.

    Opset 23 has RMSNormalization and Attention, so the peers needn't recognise either.
    """
    torch.onnx.export(
        Decoder(weights).eval(),
        (torch.zeros(weights.config.latent_shape),),
        path,
        input_names=["latent"],
        output_names=["picture"],
        opset_version=23,
        external_data=True,
    )


class _Block(nn.Module):
    def __init__(self, block: Block, config: Config) -> None:
        super().__init__()
        self.config = config
        self.attention_norm = _parameter(block.attention_norm)
        self.qkv = _Linear(block.qkv)
        self.attention_out = _Linear(block.attention_out)
        self.attention_scale = _parameter(block.attention_scale)
        self.feed_norm = _parameter(block.feed_norm)
        self.feed_in = _Linear(block.feed_in)
        self.feed_out = _Linear(block.feed_out)
        self.feed_scale = _parameter(block.feed_scale)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = x + self._attend(_rms_norm(x, self.attention_norm), cos, sin) * self.attention_scale
        return x + self._feed_forward(_rms_norm(x, self.feed_norm)) * self.feed_scale

    def _attend(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (self.config.heads, -1)).chunk(3, dim=-1)
        q, k = _rope(_rms_norm(q), cos, sin), _rope(_rms_norm(k), cos, sin)
        q, k, v = (part.transpose(1, 2) for part in (q, k, v))
        attended = F.scaled_dot_product_attention(q, k, v)
        return self.attention_out.forward(attended.transpose(1, 2).flatten(2))

    def _feed_forward(self, x: Tensor) -> Tensor:
        gate, value = self.feed_in(x).chunk(2, dim=-1)
        return self.feed_out.forward(F.silu(gate) * value)


class _Linear(nn.Module):
    def __init__(self, layer: Affine) -> None:
        super().__init__()
        self.weight = _parameter(layer.weight)
        self.bias = _parameter(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


def _rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    size = cos.shape[-1]
    turning, still = x[..., :size], x[..., size:]
    first, second = turning.chunk(2, dim=-1)
    return torch.cat([turning * cos + torch.cat([-second, first], dim=-1) * sin, still], dim=-1)


def _rms_norm(x: Tensor, weight: Tensor | None = None) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], weight, EPSILON)


def _parameter(values: Array) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(values).float(), requires_grad=False)
