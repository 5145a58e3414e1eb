"""An expression through `torch.compile`, whose cache the harness leaves empty."""

from functools import partial
from pathlib import Path

import torch

from bench.networks.expressions import function_at
from bench.runtimes import Run
from bench.runtimes.pytorch.expression import Torch, runner


def describe() -> str:
    return str(torch.__version__)


def load(path: Path, threads: int) -> Run:
    return runner(torch.compile(partial(function_at(path), Torch), fullgraph=True), threads)
