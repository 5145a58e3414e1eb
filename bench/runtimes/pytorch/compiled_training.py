"""A step of training whose loss and gradients go through `torch.compile`."""

from pathlib import Path

import torch

from bench.runtimes import Run
from bench.runtimes.pytorch.compiled import describe
from bench.runtimes.pytorch.training import trainer

__all__ = ["describe", "load"]


def load(path: Path, threads: int) -> Run:
    return trainer(path, threads, torch.compile)
