"""The tile decoder's seeded weights, and a seeded latent to feed it."""

from dataclasses import dataclass

import numpy as np

from bench.arrays import Array
from bench.networks.decoder.config import Config


@dataclass(frozen=True)
class Palette:
    indices: Array  # of the weight's shape
    tables: Array  # [groups of outputs, entries]


@dataclass(frozen=True)
class Affine:
    """A linear layer, whose weight is [outputs, inputs], or a layer norm's gain and offset."""

    weight: Array
    bias: Array
    palette: Palette | None = None  # the same weight, compressed


@dataclass(frozen=True)
class Block:
    attention_norm: Array
    qkv: Affine
    attention_out: Affine
    attention_scale: Array
    feed_norm: Array
    feed_in: Affine
    feed_out: Affine
    feed_scale: Array


@dataclass(frozen=True)
class Weights:
    """Every constant of the network, in fp16."""

    config: Config
    latent_mix: Affine
    embed: Affine
    extra_tokens: Array  # [batch, extra tokens, width], the same for each picture
    cos: Array  # [tokens, 1, rotary size], as is sin
    sin: Array
    blocks: tuple[Block, ...]
    head_norm: Affine
    head: Affine


def random_weights(config: Config, seed: int = 0) -> Weights:
    """Weights under which values stay near 1, far from fp16's limits, through all blocks.

    Trained layer scales are often tiny. These are near 0.5, so that a mistake in any block shows
    in the picture.
    """
    rng = np.random.default_rng(seed)
    width = config.width

    def normal(*shape: int, mean: float = 0, deviation: float = 0.1) -> Array:
        values = mean + deviation * rng.standard_normal(shape, dtype=np.float32)
        return _round_to_bf16(values).astype(np.float16)

    def linear(inputs: int, outputs: int) -> Affine:
        return Affine(normal(outputs, inputs, deviation=inputs**-0.5), normal(outputs))

    def block() -> Block:
        return Block(
            attention_norm=normal(width, mean=1),
            qkv=linear(width, 3 * width),
            attention_out=linear(width, width),
            attention_scale=normal(width, mean=0.5),
            feed_norm=normal(width, mean=1),
            feed_in=linear(width, 2 * config.hidden),
            feed_out=linear(config.hidden, width),
            feed_scale=normal(width, mean=0.5),
        )

    angles = _rotary_angles(config)
    return Weights(
        config=config,
        latent_mix=linear(config.latent_channels, config.latent_channels),
        embed=linear(config.latent_channels, width),
        extra_tokens=normal(1, config.extra_tokens, width, deviation=1).repeat(config.batch, 0),
        cos=np.cos(angles).astype(np.float16),
        sin=np.sin(angles).astype(np.float16),
        blocks=tuple(block() for _ in range(config.blocks)),
        head_norm=Affine(normal(width, mean=1), normal(width)),
        head=linear(width, config.patch_values),
    )


def random_latent(config: Config, seed: int = 1) -> Array:
    """An input for the network, in fp16."""
    return np.random.default_rng(seed).standard_normal(config.latent_shape).astype(np.float16)


def _round_to_bf16(values: Array) -> Array:
    """Rounds finite f32 values to their upper 16 bits, with ties to even."""
    bits = values.view(np.uint32)
    rounded: Array = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
    return rounded.view(np.float32)


def _rotary_angles(config: Config) -> Array:
    """Half of the pairs turn with a patch's row and half with its column; extra tokens don't."""
    frequencies = 100.0 ** -np.linspace(0, 1, config.rotary_size // 4, endpoint=False)
    row, column = np.divmod(np.arange(config.patches), config.grid)
    angles = np.hstack([np.outer(row, frequencies), np.outer(column, frequencies)])
    angles = np.pad(angles, [(0, config.extra_tokens), (0, 0)])
    return np.hstack([angles, angles])[:, np.newaxis, :]
