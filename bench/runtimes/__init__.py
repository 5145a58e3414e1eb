"""One module for each way to run a network, imported only by the worker process that uses it.

Each imports its library at the top, so that importing isn't counted as loading, and offers:

    describe() -> str                       its version, for the report
    load(path: Path, threads: int) -> Run   the model, ready to compute, by default in f32
    import_for(path)                        optional: imports the code that the model needs
    count_kernels(path, inputs) -> int      optional: how many kernels a run takes
"""

from collections.abc import Callable
from typing import TypeVar

from bench.arrays import Array, Inputs

_T = TypeVar("_T")

Run = Callable[[Inputs], Array]
"""Runs a loaded model and returns its first output."""


def converted_once(convert: Callable[[Array], _T]) -> Callable[[Inputs], list[_T]]:
    """Keeps the conversion of inputs, which a library's own users don't pay, out of later runs."""
    latest: tuple[Inputs, list[_T]] = {}, []

    def converted(inputs: Inputs) -> list[_T]:
        nonlocal latest
        if inputs is not latest[0]:
            latest = inputs, [convert(array) for array in inputs.values()]
        return latest[1]

    return converted
