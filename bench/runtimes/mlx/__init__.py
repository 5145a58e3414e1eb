"""An expression in eager MLX, on the CPU. MLX has no setting for the number of threads."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mlx.core as mx
import numpy as np

from bench.arrays import Array, Inputs
from bench.networks.expressions import first, function_at
from bench.runtimes import Run, converted_once


def describe() -> str:
    return str(mx.__version__)


def load(path: Path, threads: int) -> Run:
    return runner(expression_at(path))


def expression_at(path: Path) -> Callable[..., Any]:
    return partial(function_at(path), SimpleNamespace(**{**vars(mx), "astype": mx.array.astype}))


def runner(function: Callable[..., Any]) -> Run:
    arrays = converted_once(_to_mlx)

    def run(inputs: Inputs) -> Array:
        results = function(*arrays(inputs))
        mx.eval(results)
        return np.asarray(first(results))

    return run


def _to_mlx(array: Array) -> Any:
    return mx.array(array.astype(np.float32)).astype(getattr(mx, array.dtype.name))
