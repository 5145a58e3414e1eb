"""timm's ResNet-18, from a safetensors file."""

from pathlib import Path

import timm
import torch
from safetensors.torch import load_file

from bench.runtimes import Run
from bench.runtimes.pytorch import describe, eager

__all__ = ["build", "describe", "load"]


def build(path: Path) -> torch.nn.Module:
    with torch.device("meta"):
        module: torch.nn.Module = timm.create_model("resnet18")
    module.load_state_dict(load_file(path), assign=True)
    return module.eval().requires_grad_(False)


def load(path: Path, threads: int) -> Run:
    return eager(build(path), threads)
