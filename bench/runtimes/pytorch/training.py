"""A step of training in eager PyTorch."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from bench.arrays import Array, Inputs
from bench.networks.training import MOMENTUM, RATE, step_at
from bench.runtimes import Run, converted_once
from bench.runtimes.pytorch import describe

__all__ = ["FUNCTIONS", "describe", "load", "trainer"]

FUNCTIONS = SimpleNamespace(**vars(torch.nn.functional), moveaxis=torch.moveaxis)


def trainer(path: Path, threads: int, transform: Callable[[Any], Any]) -> Run:
    torch.set_num_threads(threads)
    step = step_at(path)
    params = {name: torch.from_numpy(x).requires_grad_() for name, x in step.parameters().items()}
    optimiser = torch.optim.SGD(params.values(), RATE, MOMENTUM)
    loss = transform(partial(step.loss, FUNCTIONS))
    tensors = converted_once(torch.from_numpy)

    def run(inputs: Inputs) -> Array:
        optimiser.zero_grad()
        loss(params, *tensors(inputs)).backward()
        optimiser.step()
        return optimiser.state[next(iter(params.values()))]["momentum_buffer"].numpy()

    return run


def load(path: Path, threads: int) -> Run:
    return trainer(path, threads, lambda loss: loss)
