"""PyTorch in eager mode. Its models are code, so each network has a module of its own here."""

from collections.abc import Callable

import torch

from bench.arrays import Array, Inputs
from bench.runtimes import Run


def describe() -> str:
    return f"{torch.__version__} eager"


def eager(forward: Callable[..., torch.Tensor], threads: int) -> Run:
    """Calls `forward` with the inputs as positional arguments, in their order."""
    torch.set_num_threads(threads)

    def run(inputs: Inputs) -> Array:
        with torch.inference_mode():
            return forward(*map(torch.from_numpy, inputs.values())).numpy()

    return run
