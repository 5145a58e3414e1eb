"""Pippin, from an ONNX file or a Core ML package."""

from pathlib import Path

import pippin

from bench.arrays import Array, Inputs
from bench.runtimes import Run


def describe() -> str:
    """The instruction set in use, which `PIPPIN_ISA` caps."""
    return str(pippin.isa())


def load(path: Path, threads: int, precision: str = "f32") -> Run:
    model = pippin.load(path, threads=threads, precision=precision)
    dtypes = {declared.name: declared.dtype for declared in model.inputs}

    def run(inputs: Inputs) -> Array:
        # An fp16 package takes fp16, which holds the networks' inputs exactly.
        typed = {name: array.astype(dtypes[name], copy=False) for name, array in inputs.items()}
        output: Array = next(iter(model.run(typed).values()))
        return output

    return run
