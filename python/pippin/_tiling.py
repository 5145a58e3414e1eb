"""The arguments of `Model.run_tiled`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from pippin import _core
from pippin._core import Error

_LARGEST = 2**48


def _number(name: str, value: Any) -> int:
    if isinstance(value, Integral) and abs(int(value)) <= _LARGEST:
        return int(value)
    raise Error(f"{name} must be a whole number, not {value!r}")


def make_tiling(*, axes: Any, tile: Any, overlap: Any, blend: Any, batch: Any) -> _core.Tiling:
    """Checks the arguments' types, and leaves their values to the runtime."""

    def one(name: str, value: Any) -> int | None:
        return None if value is None else _number(name, value)

    def several(name: str, value: Any) -> list[int]:
        items = value if isinstance(value, tuple | list) else [] if value is None else [value]
        return [_number(name, item) for item in items]

    return _core.Tiling(
        several("axes", axes),
        several("tile", tile),
        one("overlap", overlap),
        one("blend", blend),
        one("batch", batch),
    )


@contextmanager
def reporting(progress: object) -> Iterator[Callable[[int, int], object]]:
    """Gives the function to call with the tiles that are done and their total."""
    if callable(progress):
        yield progress
    elif progress is True:
        bar = _core.ProgressBar("tiles")
        try:
            yield lambda *counts: print(bar.update(*counts), end="", file=sys.stderr, flush=True)
        finally:
            print(file=sys.stderr)
    elif progress is False:
        yield lambda done, total: None
    else:
        raise Error(f"progress must be True, False or a function, not {progress!r}")
