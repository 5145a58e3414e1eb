"""An expression through `mx.compile`, which runs a C++ compiler."""

from pathlib import Path

import mlx.core as mx

from bench.runtimes import Run
from bench.runtimes.mlx import describe, expression_at, runner

__all__ = ["describe", "load"]


def load(path: Path, threads: int) -> Run:
    return runner(mx.compile(expression_at(path)))
