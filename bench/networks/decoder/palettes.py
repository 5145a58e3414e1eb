"""The tile decoder with the weights of its blocks palettised to 4 bits."""

from dataclasses import replace

import numpy as np

from bench.networks.decoder.weights import Affine, Block, Palette, Weights

ENTRIES = 16
# Outputs that share a table, as in coremltools' `per_grouped_channel` granularity.
GROUP = 8
# In standard deviations: the even spacing of 16 levels that fits normal values best.
STEP = 0.335


def palettised(weights: Weights) -> Weights:
    """Tables are evenly spaced, since k-means over 400 M weights would take hours."""
    return replace(weights, blocks=tuple(map(_palettised_block, weights.blocks)))


def _palettised_block(block: Block) -> Block:
    return replace(
        block,
        qkv=_palettised_layer(block.qkv),
        attention_out=_palettised_layer(block.attention_out),
        feed_in=_palettised_layer(block.feed_in),
        feed_out=_palettised_layer(block.feed_out),
    )


def _palettised_layer(layer: Affine) -> Affine:
    shape = layer.weight.shape
    groups = layer.weight.astype(np.float32).reshape(shape[0] // GROUP, -1)
    steps = STEP * groups.std(axis=1, keepdims=True)
    tables = (steps * (np.arange(ENTRIES) - (ENTRIES - 1) / 2)).astype(np.float16)
    indices = np.clip(groups / steps + ENTRIES // 2, 0, ENTRIES - 1).astype(np.uint8)
    weight = np.take_along_axis(tables, indices, axis=1).reshape(shape)
    return Affine(weight, layer.bias, Palette(indices.reshape(shape), tables))
