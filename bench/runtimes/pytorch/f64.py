"""A saved module in f64, as an oracle."""

from pathlib import Path

from bench.runtimes import Run
from bench.runtimes.pytorch import describe, eager
from bench.runtimes.pytorch.saved import build

__all__ = ["describe", "load"]


def load(path: Path, threads: int) -> Run:
    module = build(path).double()
    return eager(lambda x: module(x.double()), threads)
