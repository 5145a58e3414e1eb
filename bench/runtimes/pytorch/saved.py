"""A whole module, as `torch.save` wrote it."""

import pkgutil
from pathlib import Path

import torch

from bench.runtimes import Run
from bench.runtimes.pytorch import describe, eager

__all__ = ["build", "describe", "import_for", "load"]


def import_for(path: Path) -> None:
    for name in torch.serialization.get_unsafe_globals_in_checkpoint(path):
        pkgutil.resolve_name(name)


def build(path: Path) -> torch.nn.Module:
    return torch.load(path, weights_only=False)


def load(path: Path, threads: int) -> Run:
    return eager(build(path), threads)
