"""A step of training as one compiled function, which updates its parameters in place."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pippin

from bench.arrays import Array, Inputs
from bench.networks.training import MOMENTUM, RATE, step_at
from bench.runtimes import Run
from bench.runtimes.pippin import describe

__all__ = ["FUNCTIONS", "describe", "load"]

FUNCTIONS = SimpleNamespace(
    **vars(pippin.nn), cross_entropy=pippin.losses.cross_entropy, moveaxis=pippin.moveaxis
)


def load(path: Path, threads: int) -> Run:
    step = step_at(path)
    params, optimiser = step.parameters(), pippin.optim.SGD(RATE, momentum=MOMENTUM)
    state = optimiser.init(params)

    @pippin.compile(threads=threads, in_place=2)
    def train(params: Any, state: Any, *batch: Any) -> Any:
        grads = pippin.grad(lambda p: step.loss(FUNCTIONS, p, *batch))(params)
        return optimiser.update(params, grads, state)

    def run(inputs: Inputs) -> Array:
        train(params, state, *inputs.values())
        first: Array = next(iter(state["momentum_buffer"].values()))
        return first

    return run
