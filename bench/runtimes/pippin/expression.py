"""An expression through `pippin.compile`."""

from functools import partial
from pathlib import Path

import pippin

from bench.arrays import Inputs
from bench.networks.expressions import first, function_at
from bench.runtimes import Run
from bench.runtimes.pippin import describe

__all__ = ["count_kernels", "describe", "load"]


def load(path: Path, threads: int) -> Run:
    compiled = pippin.compile(partial(function_at(path), pippin), threads=threads)
    return lambda inputs: first(compiled(*inputs.values()))


def count_kernels(path: Path, inputs: Inputs) -> int:
    return len(pippin.compile(partial(function_at(path), pippin)).kernels(*inputs.values()))
