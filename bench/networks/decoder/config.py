"""The sizes of the tile decoder."""

from dataclasses import dataclass

import numpy as np

# 1e-5 as an fp16 package holds it, so that every form of the network adds the same number.
EPSILON = float(np.float16(1e-5))

COLOURS = 3


@dataclass(frozen=True)
class Config:
    batch: int
    latent_channels: int
    grid: int  # the side of a latent, in patches
    patch: int  # the side of a patch, in pixels
    extra_tokens: int  # constant tokens that follow the patches, and are dropped at the end
    blocks: int
    heads: int
    head_size: int
    rotary_size: int  # how many of a head's first values RoPE turns; a multiple of 4
    hidden: int  # the width of the gated feed-forward layer

    @property
    def width(self) -> int:
        return self.heads * self.head_size

    @property
    def patches(self) -> int:
        return self.grid**2

    @property
    def tokens(self) -> int:
        return self.patches + self.extra_tokens

    @property
    def patch_values(self) -> int:
        return COLOURS * self.patch**2

    @property
    def latent_shape(self) -> tuple[int, ...]:
        return (self.batch, self.latent_channels, self.grid, self.grid)

    @property
    def patches_shape(self) -> tuple[int, ...]:
        """The head's output as batch, row, column, colour, and row and column in the patch."""
        return (self.batch, self.grid, self.grid, COLOURS, self.patch, self.patch)

    @property
    def picture_shape(self) -> tuple[int, ...]:
        return (self.batch, COLOURS, self.grid * self.patch, self.grid * self.patch)

    @property
    def flops(self) -> int:
        """Two for each multiply-add of the linear layers and of attention, over a batch."""
        stem = self.latent_channels * (self.latent_channels + self.width)
        block = self.width * (4 * self.width + 3 * self.hidden + 2 * self.tokens)
        head = self.width * self.patch_values
        return 2 * self.batch * (self.patches * stem + self.tokens * (self.blocks * block + head))


# 404 M parameters and 1.74 TFLOP a batch.
FULL = Config(
    batch=8,
    latent_channels=24,
    grid=16,
    patch=16,
    extra_tokens=5,
    blocks=24,
    heads=16,
    head_size=64,
    rotary_size=32,
    hidden=4096,
)

# For tests. It has 21 tokens, and few of its sizes fill a whole tile of a kernel.
SMALL = Config(
    batch=2,
    latent_channels=6,
    grid=4,
    patch=5,
    extra_tokens=5,
    blocks=2,
    heads=3,
    head_size=24,
    rotary_size=12,
    hidden=104,
)
