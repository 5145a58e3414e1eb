"""One fully connected layer whose weight is mostly zeros, in each pattern that pruning leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.arrays import Array, Inputs
from bench.cache import cached

SIZE = 4096


def _scattered(random: np.random.Generator) -> Array:
    return random.random((SIZE, SIZE)) < 1 / 8


def _blocks(random: np.random.Generator) -> Array:
    return (random.random((SIZE // 4, SIZE // 4)) < 1 / 8).repeat(4, 0).repeat(4, 1)


def _two_in_sixteen(random: np.random.Generator) -> Array:
    return (random.random((SIZE, SIZE // 16, 16)).argsort() < 2).reshape(SIZE, SIZE)


@dataclass(frozen=True)
class Layer:
    name: str
    keeps: Callable[[np.random.Generator], Array | bool]

    def weight(self) -> Array:
        random = np.random.default_rng(0)
        weight = random.standard_normal((SIZE, SIZE), np.float32) / 64
        return np.where(self.keeps(random), weight, np.float32(0))

    def expected(self, rows: int) -> Array:
        return inputs(rows)["x"].astype(np.float64) @ self.weight().T

    def onnx_file(self) -> Path:
        return cached(f"layer-{self.name}.onnx", self._write)

    def _write(self, path: Path) -> None:
        import onnx
        from onnx import helper, numpy_helper

        x, y = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ("rows", SIZE))
            for name in "xy"
        )
        node = helper.make_node("Gemm", ["x", "weight"], ["y"], transB=1)
        weight = numpy_helper.from_array(self.weight(), "weight")
        graph = helper.make_graph([node], self.name, [x], [y], [weight])
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


def inputs(rows: int) -> Inputs:
    return {"x": np.random.default_rng(1).standard_normal((rows, SIZE), np.float32)}


DENSE = Layer("dense", lambda _: True)
LAYERS = (
    Layer("sparse", _scattered),
    Layer("sparse-4x4", _blocks),
    Layer("sparse-14of16", _two_in_sixteen),
)
