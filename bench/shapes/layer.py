"""One conv or pool: its geometry, its input and its ONNX model."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from bench.arrays import Array, Inputs

Sizes = tuple[int, ...]
Layout = Literal["dense", "cropped", "stepped", "channels-last"]


@dataclass(frozen=True)
class Layer:
    op: str  # as ONNX names it
    batch: int
    channels: int
    outputs: int
    groups: int  # a pool has one for each channel
    size: Sizes
    window: Sizes  # ones for a global pool
    strides: Sizes
    dilations: Sizes
    pads: Sizes  # on both sides
    layout: Layout

    @property
    def is_conv(self) -> bool:
        return self.op.startswith("Conv")

    @property
    def is_global(self) -> bool:
        return self.op.startswith("Global")

    @property
    def spans(self) -> Sizes:
        return tuple((k - 1) * d + 1 for k, d in zip(self.window, self.dilations, strict=True))

    @property
    def output_size(self) -> Sizes:
        axes = zip(self.size, self.spans, self.strides, self.pads, strict=True)
        if self.op == "ConvTranspose":
            return tuple((n - 1) * stride + span - 2 * pad for n, span, stride, pad in axes)
        if self.is_global:
            return self.window
        return tuple((n + 2 * pad - span) // stride + 1 for n, span, stride, pad in axes)

    @property
    def weight_shape(self) -> Sizes:
        if self.op == "ConvTranspose":
            return (self.channels, self.outputs // self.groups, *self.window)
        return (self.outputs, self.channels // self.groups, *self.window)

    @property
    def taps(self) -> int:
        """The multiply-adds of a conv, or the values that a pool looks at."""
        pixels = self.size if self.op == "ConvTranspose" or self.is_global else self.output_size
        return self.batch * math.prod(pixels) * math.prod(self.weight_shape)

    @property
    def elements(self) -> int:
        """Of the input and the output."""
        inputs = self.channels * math.prod(self.size)
        return self.batch * (inputs + self.outputs * math.prod(self.output_size))

    def dense_inputs(self) -> Inputs:
        shape = (self.batch, self.channels, *self.size)
        return {"x": np.random.default_rng(0).random(shape, np.float32) - np.float32(0.5)}

    def inputs(self) -> Inputs:
        """The same values as `dense_inputs`, in this layer's layout."""
        return {"x": _laid_out(self.dense_inputs()["x"], self.layout)}

    def write_onnx(self, path: Path) -> None:
        from onnx import TensorProto, helper, numpy_helper, save

        random = np.random.default_rng(1)
        constants = [
            numpy_helper.from_array(random.random(shape, np.float32) - np.float32(0.5), name)
            for name, shape in {"w": self.weight_shape, "b": (self.outputs,)}.items()
            if self.is_conv
        ]
        node = helper.make_node(self.op, ["x", *(each.name for each in constants)], ["y"])
        node.attribute.extend(helper.make_attribute(*item) for item in self._attributes().items())
        x, y = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, (self.batch, *shape))
            for name, shape in (
                ("x", (self.channels, *self.size)),
                ("y", (self.outputs, *self.output_size)),
            )
        )
        graph = helper.make_graph([node], self.op, [x], [y], constants)
        save(
            helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path
        )

    def __str__(self) -> str:
        """Such as `Conv 1x32x56x56 to 64 g4 k3x3 s2x2 p1x1`, without whatever is the default."""

        def joined(sizes: Sizes) -> str:
            return "x".join(map(str, sizes))

        words = {
            f"{self.op} {joined((self.batch, self.channels, *self.size))}": True,
            f"to {self.outputs}": self.is_conv,
            f"g{self.groups}": self.is_conv and self.groups > 1,
            f"k{joined(self.window)}": not self.is_global,
            f"s{joined(self.strides)}": max(self.strides) > 1,
            f"d{joined(self.dilations)}": max(self.dilations) > 1,
            f"p{joined(self.pads)}": max(self.pads) > 0,
            self.layout: self.layout != "dense",
        }
        return " ".join(word for word, is_shown in words.items() if is_shown)

    def _attributes(self) -> dict[str, int | Sizes]:
        if self.is_global:
            return {}
        attributes: dict[str, int | Sizes] = {
            "kernel_shape": self.window,
            "strides": self.strides,
            "pads": 2 * self.pads,
        }
        if max(self.dilations) > 1:
            attributes["dilations"] = self.dilations
        if self.is_conv:
            attributes["group"] = self.groups
        return attributes


def _laid_out(x: Array, layout: Layout) -> Array:
    match layout:
        case "dense":
            return x
        case "cropped":
            return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(3, 2)])[..., 3:-2]
        case "stepped":
            return np.repeat(x, 2, axis=-1)[..., ::2]
        case "channels-last":
            return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)
