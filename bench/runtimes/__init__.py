"""One module for each way to run a network, imported only by the worker process that uses it.

Each imports its library at the top, so that importing isn't counted as loading, and offers:

    describe() -> str                       its version, for the report
    load(path: Path, threads: int) -> Run   the model, ready to compute in f32
"""

from collections.abc import Callable

from bench.arrays import Array, Inputs

Run = Callable[[Inputs], Array]
"""Runs a loaded model and returns its first output."""
