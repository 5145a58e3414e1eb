"""The tile decoder in plain NumPy and f64: the definition that its other forms must match."""

import numpy as np

from bench.arrays import Array
from bench.networks.decoder.config import EPSILON
from bench.networks.decoder.weights import Affine, Block, Weights


def forward(weights: Weights, latent: Array) -> Array:
    """The picture for `latent`, in f64."""
    config = weights.config
    x = latent.astype(np.float64).transpose(0, 2, 3, 1).reshape(config.batch, config.patches, -1)
    x = _linear(_linear(x, weights.latent_mix), weights.embed)
    x = np.concatenate([x, weights.extra_tokens], axis=1)

    for block in weights.blocks:
        x += _attend(_rms_norm(x) * block.attention_norm, block, weights) * block.attention_scale
        x += _feed_forward(_rms_norm(x) * block.feed_norm, block) * block.feed_scale

    x = _rms_norm(x - x.mean(-1, keepdims=True)) * weights.head_norm.weight + weights.head_norm.bias
    patches = _linear(x, weights.head)[:, : config.patches].reshape(config.patches_shape)
    return patches.transpose(0, 3, 1, 4, 2, 5).reshape(config.picture_shape)


def _attend(x: Array, block: Block, weights: Weights) -> Array:
    config = weights.config
    qkv = _linear(x, block.qkv).reshape(config.batch, config.tokens, config.heads, -1)
    q, k, v = np.split(qkv, 3, axis=-1)
    q, k = _rope(_rms_norm(q), weights), _rope(_rms_norm(k), weights)
    q, k, v = (part.swapaxes(1, 2) for part in (q, k, v))
    attended = _softmax(q @ k.swapaxes(2, 3) / np.sqrt(config.head_size)) @ v
    return _linear(attended.swapaxes(1, 2).reshape(x.shape), block.attention_out)


def _feed_forward(x: Array, block: Block) -> Array:
    gate, value = np.split(_linear(x, block.feed_in), 2, axis=-1)
    return _linear(gate / (1 + np.exp(-gate)) * value, block.feed_out)


def _rope(x: Array, weights: Weights) -> Array:
    turning, still = np.split(x, [weights.config.rotary_size], axis=-1)
    first, second = np.split(turning, 2, axis=-1)
    turned = turning * weights.cos + np.concatenate([-second, first], axis=-1) * weights.sin
    return np.concatenate([turned, still], axis=-1)


def _linear(x: Array, layer: Affine) -> Array:
    return np.asarray(np.tensordot(x, layer.weight.astype(x.dtype), (-1, -1)) + layer.bias)


def _rms_norm(x: Array) -> Array:
    return np.asarray(x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + EPSILON))


def _softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))
