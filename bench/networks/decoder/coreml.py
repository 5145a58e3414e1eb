"""The tile decoder as a Core ML package, written with coremltools' MIL builder.

RMS norm and RoPE are spelled out op by op, in the order that coremltools gives them when it
converts such a network from PyTorch: recognising them is part of a runtime's job.
"""

from pathlib import Path

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import Var, types

from bench.networks.decoder.config import EPSILON
from bench.networks.decoder.weights import Affine, Block, Weights


def write_package(weights: Weights, path: Path) -> None:
    """Writes an iOS 18 ML Program from `latent` to `picture`, all in fp16, to a `.mlpackage`."""
    spec = mb.TensorSpec(weights.config.latent_shape, dtype=types.fp16)
    build = mb.program(input_specs=[spec], opset_version=ct.target.iOS18)
    program = build(lambda latent: _decode(latent, weights))
    model = ct.convert(program, minimum_deployment_target=ct.target.iOS18, skip_model_load=True)
    model.short_description = "The transformer decoder of an image VAE, with random weights"
    model.save(str(path))


def _decode(latent: Var, weights: Weights) -> Var:
    config = weights.config
    x = mb.transpose(x=latent, perm=[0, 2, 3, 1])
    x = _linear(_linear(x, weights.latent_mix), weights.embed)
    x = mb.reshape(x=x, shape=[config.batch, config.patches, config.width])
    x = mb.concat(values=[x, weights.extra_tokens], axis=1)

    for block in weights.blocks:
        update = _attend(mb.mul(x=_rms_norm(x), y=block.attention_norm), block, weights)
        x = mb.add(x=x, y=mb.mul(x=update, y=block.attention_scale))
        update = _feed_forward(mb.mul(x=_rms_norm(x), y=block.feed_norm), block)
        x = mb.add(x=x, y=mb.mul(x=update, y=block.feed_scale))

    norm = weights.head_norm
    x = mb.layer_norm(
        x=x, axes=[-1], gamma=norm.weight, beta=norm.bias, epsilon=np.float16(EPSILON)
    )
    x = _slice(_linear(x, weights.head), 0, config.patches, axis=1)
    # Core ML stops at rank 5, so the converter turns this into a chain of six transposes.
    x = mb.transpose(x=mb.reshape(x=x, shape=config.patches_shape), perm=[0, 3, 1, 4, 2, 5])
    return mb.reshape(x=x, shape=config.picture_shape, name="picture")


def _attend(x: Var, block: Block, weights: Weights) -> Var:
    config = weights.config
    size = config.head_size
    qkv = mb.reshape(x=_linear(x, block.qkv), shape=[config.batch, config.tokens, config.heads, -1])
    q, k, v = (_slice(qkv, start, start + size) for start in (0, size, 2 * size))
    q, k = _rope(_rms_norm(q), weights), _rope(_rms_norm(k), weights)
    q, k, v = (mb.transpose(x=part, perm=[0, 2, 1, 3]) for part in (q, k, v))
    attended = mb.scaled_dot_product_attention(query=q, key=k, value=v)
    attended = mb.transpose(x=attended, perm=[0, 2, 1, 3])
    return _linear(mb.reshape(x=attended, shape=x.shape), block.attention_out)


def _feed_forward(x: Var, block: Block) -> Var:
    gate, value = mb.split(x=_linear(x, block.feed_in), num_splits=2, axis=-1)
    return _linear(mb.mul(x=mb.silu(x=gate), y=value), block.feed_out)


def _rope(x: Var, weights: Weights) -> Var:
    config = weights.config
    turning = _slice(x, 0, config.rotary_size)
    still = _slice(x, config.rotary_size, config.head_size)
    first, second = mb.split(x=turning, num_splits=2, axis=-1)
    straight = mb.mul(x=turning, y=weights.cos[np.newaxis])
    across = mb.concat(values=[mb.mul(x=second, y=np.float16(-1)), first], axis=-1)
    turned = mb.add(x=straight, y=mb.mul(x=across, y=weights.sin[np.newaxis]))
    return mb.concat(values=[turned, still], axis=-1)


def _linear(x: Var, layer: Affine) -> Var:
    weight = layer.weight
    if palette := layer.palette:
        weight = mb.constexpr_lut_to_dense(
            indices=palette.indices.astype(types.np_uint4_dtype),
            lut=palette.tables[:, np.newaxis, :, np.newaxis],
        )
    return mb.linear(x=x, weight=weight, bias=layer.bias)


def _rms_norm(x: Var) -> Var:
    mean_square = mb.reduce_mean(x=mb.mul(x=x, y=x), axes=[-1], keep_dims=True)
    return mb.mul(x=x, y=mb.rsqrt(x=mb.add(x=mean_square, y=np.float16(EPSILON))))


def _slice(x: Var, start: int, stop: int, axis: int = -1) -> Var:
    begin, end, to_the_end = [0] * x.rank, list(x.shape), [True] * x.rank
    begin[axis], end[axis], to_the_end[axis] = start, stop, stop == x.shape[axis]
    return mb.slice_by_index(x=x, begin=begin, end=end, end_mask=to_the_end)
