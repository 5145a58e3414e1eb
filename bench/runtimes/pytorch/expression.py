"""An expression in eager PyTorch."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ml_dtypes import bfloat16

from bench.arrays import Array, Inputs
from bench.networks.expressions import first, function_at
from bench.runtimes import Run, converted_once
from bench.runtimes.pytorch import describe

__all__ = ["Torch", "describe", "load", "runner"]

_ZERO = torch.zeros((), dtype=torch.bfloat16)


class Torch:
    """PyTorch's functions, under NumPy's names."""

    float32 = torch.float32
    exp, sqrt, tanh = torch.exp, torch.sqrt, torch.tanh
    max, mean, sum = torch.amax, torch.mean, torch.sum
    astype = torch.Tensor.to

    @staticmethod
    def logaddexp(x: torch.Tensor, number: float) -> torch.Tensor:
        """PyTorch's takes only tensors, and making one in each call would count against it."""
        return torch.logaddexp(x, _ZERO if number == 0 else x.new_tensor(number))


def runner(function: Callable[..., Any], threads: int) -> Run:
    torch.set_num_threads(threads)
    tensors = converted_once(_to_tensor)

    def run(inputs: Inputs) -> Array:
        return first(function(*tensors(inputs))).numpy()

    return run


def load(path: Path, threads: int) -> Run:
    return runner(partial(function_at(path), Torch), threads)


def _to_tensor(array: Array) -> torch.Tensor:
    if array.dtype == bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
