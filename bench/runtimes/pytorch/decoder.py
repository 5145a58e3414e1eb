"""The tile decoder, from the module that `bench.networks.decoder` saved."""

from pathlib import Path

import torch

from bench.runtimes import Run
from bench.runtimes.pytorch import describe, eager

__all__ = ["describe", "load"]


def load(path: Path, threads: int) -> Run:
    return eager(torch.load(path, weights_only=False), threads)
