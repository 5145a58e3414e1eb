"""A PyTorch module and its inputs, from which both sides start."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bench.arrays import Array
from bench.gpu.export import write_onnx

Parts = tuple[nn.Module, list[Tensor]]

DTYPES = {"f32": torch.float32, "f16": torch.float16}
# On the relative L2 distance from PyTorch in f64. TF32 would miss the first.
TOLERANCES = {"f32": 5e-5, "f16": 1e-2}


@dataclass(frozen=True)
class Case:
    """`build` takes whether to be small. Its module returns a dict of tensors, or one tensor."""

    name: str
    precision: str
    build: Callable[[bool], Parts]
    is_timed: bool = False


class Instance:
    """A case with its seeded weights and inputs, rounded to its precision."""

    def __init__(self, case: Case, small: bool) -> None:
        torch.manual_seed(0)
        module, inputs = case.build(small)
        self.module, self.inputs = module.eval().requires_grad_(False), inputs
        self.module, self.inputs = self.converted(DTYPES[case.precision], "cpu")

    def converted(self, dtype: torch.dtype | None, device: str) -> Parts:
        module = copy.deepcopy(self.module).to(device, dtype)
        return module, [x.to(device, dtype if x.is_floating_point() else None) for x in self.inputs]

    def expected(self, device: str) -> dict[str, Array]:
        module, inputs = self.converted(torch.float64, device)
        results = module(*inputs)
        named = results if isinstance(results, dict) else {"output": results}
        return {name: result.cpu().numpy() for name, result in named.items()}

    def save(self, model: Path, inputs: Path, device: str) -> None:
        """Exporting runs the module, which in f16 is slow on most CPUs."""
        names = [f"input_{i}" for i in range(len(self.inputs))]
        np.savez(inputs, **{name: x.numpy() for name, x in zip(names, self.inputs, strict=True)})
        module, examples = self.converted(None, device)
        write_onnx(module, dict(zip(names, examples, strict=True)), model)
