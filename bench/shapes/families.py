"""The families of layers, and how one of each is drawn. No timing has a say in it."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

from bench.shapes.layer import Layer, Layout, Sizes

_SHORTEST_MS, _LONGEST_MS = 0.07, 3.0
_WIDTHS = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 13, 19, 37, 50, 67, 100, 131, 250)
_POOLS = ("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool")


@dataclass(frozen=True)
class Family:
    """What each part of a layer is drawn from. A choice that is listed twice is twice as likely."""

    name: str
    share: int  # of every 50 layers
    ops: Sequence[str] = ("Conv",)
    channels: Sequence[int] = _WIDTHS  # in a group, as are the outputs
    outputs: Sequence[int] = _WIDTHS
    groups: Sequence[int] = (1,)
    windows: Sequence[int] = (2, 3, 3, 3, 3, 5, 7)
    strides: Sequence[int] = (1, 1, 2)
    dilations: Sequence[int] = (1,)
    layouts: Sequence[Layout] = ("dense",)
    unequal: float = 0.15  # the chance that each axis draws its own window, stride or dilation


_DEPTHWISE = Family("depthwise", 5, channels=(1,), outputs=(1, 1, 1, 1, 2), groups=_WIDTHS)
_POOL = Family("pool", 5, _POOLS, (1,), (1,), groups=(3, *_WIDTHS), windows=(2, 3, 3, 5))
_TRANSPOSED = Family("transposed", 4, ("ConvTranspose",), windows=(2, 3, 4, 4, 5, 8))
_VIEWS: Sequence[Layout] = ("cropped", "stepped", "channels-last")

FAMILIES = (
    Family("conv", 6),
    Family("pointwise", 2, windows=(1,)),
    Family("few-inputs", 2, channels=(1, 2, 3, 4)),
    Family("few-outputs", 2, outputs=(1, 2, 3, 4)),
    Family(
        "grouped",
        4,
        channels=(2, 4, 5, 8, 16, 32),
        outputs=(2, 4, 7, 8, 16, 32),
        groups=(2, 3, 4, 8, 32),
        windows=(1, 3, 3, 3, 5),
    ),
    _DEPTHWISE,
    Family("dilated", 2, strides=(1,), dilations=(2, 3, 4, 8)),
    Family("dilated-strided", 2, strides=(2, 2, 3), dilations=(2, 3, 4)),
    Family("long-strides", 2, windows=(3, 4, 5, 7, 11), strides=(3, 4, 5)),
    Family("unequal-strides", 2, strides=(1, 2, 3, 4), unequal=1),
    Family("wide", 2, channels=(1, 3, 8, 16, 19, 32), windows=(17, 21, 31, 64)),
    replace(_DEPTHWISE, name="wide-depthwise", share=1, windows=(17, 21, 31)),
    replace(_TRANSPOSED, outputs=(1, 3, *_WIDTHS), strides=(1, 2, 2, 2, 3, 4)),
    replace(
        _TRANSPOSED,
        name="transposed-grouped",
        share=1,
        channels=(1, 1, 4, 16),
        outputs=(1, 1, 4, 16),
        groups=(4, 19, 32),
        strides=(2, 2, 3),
        dilations=(1, 1, 2),
    ),
    Family("conv-of-view", 2, layouts=_VIEWS),
    replace(_POOL, strides=(1, 2, 2, 3)),
    replace(_POOL, name="large-pool", share=3, windows=(8, 13, 17, 32), strides=(1, 2, 4, 8)),
    replace(_POOL, name="pool-of-view", share=1, layouts=_VIEWS),
    replace(
        _POOL,
        name="global-pool",
        share=2,
        ops=("GlobalAveragePool", "GlobalMaxPool"),
        groups=(*_WIDTHS, 1280, 2048),
        windows=(1,),
        strides=(1,),
    ),
)


def draw(count: int, seed: int) -> Iterator[tuple[Family, Layer]]:
    families = cycle(family for family in FAMILIES for _ in range(family.share))
    for index, family in enumerate(islice(families, count)):
        yield family, _draw_layer(family, random.Random(f"{seed}:{index}"))


def _draw_layer(family: Family, rng: random.Random) -> Layer:
    """Draws a geometry and a time, and grows the input until it should take about that long."""
    rank = rng.choice((1, 2, 2, 2, 3))
    while True:
        layer = _draw_smallest(family, rank, rng)
        if _estimated_ms(layer) < _LONGEST_MS:
            break
    target = _SHORTEST_MS * (_LONGEST_MS / _SHORTEST_MS) ** rng.random()
    while _estimated_ms(layer) < target:
        layer = replace(layer, size=tuple(n + rng.randint(1, 1 + n // 8) for n in layer.size))
    return layer


def _draw_smallest(family: Family, rank: int, rng: random.Random) -> Layer:
    def per_axis(choices: Sequence[int]) -> Sizes:
        if rng.random() < family.unequal:
            return tuple(rng.choices(choices, k=rank))
        return (rng.choice(choices),) * rank

    groups = rng.choice(family.groups)
    layer = Layer(
        op=rng.choice(family.ops),
        batch=rng.choice((1, 1, 1, 1, 2, 8)),
        channels=groups * rng.choice(family.channels),
        outputs=groups * rng.choice(family.outputs),
        groups=groups,
        size=(),
        window=per_axis(family.windows),
        strides=per_axis(family.strides),
        dilations=per_axis(family.dilations),
        pads=(),
        layout=rng.choice(family.layouts),
    )
    is_padded = rng.random() < 0.7
    return replace(
        layer,
        size=tuple(span + 3 for span in layer.spans),
        pads=tuple((span - 1) // 2 if is_padded else 0 for span in layer.spans),
    )


def _estimated_ms(layer: Layer) -> float:
    """Roughly, on two cores. Few outputs in a group fill a vector poorly."""
    taps_per_ms = 7e6 * math.sqrt(min(layer.outputs // layer.groups, 64)) if layer.is_conv else 3e6
    return layer.taps / taps_per_ms + layer.elements / 2e6
