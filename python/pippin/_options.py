"""The options that every way of compiling a model takes."""

from collections.abc import Mapping, Sequence
from numbers import Integral

from pippin import _core
from pippin._core import Error

_LARGEST_INT = 2**31 - 1


def make_options(
    *,
    devices: str | None,
    precision: str | None,
    threads: int | None,
    function: str | None,
    pins: Mapping[str, str] | None = None,
    memory_limit: int | str | None = None,
    borrow_weights: bool = False,
    fetch: Sequence[str] = (),
) -> _core.Options:
    """Checks the options' types, and leaves their values to the runtime. `None` is the default."""
    for name, value in ("devices", devices), ("precision", precision), ("function", function):
        if not isinstance(value, str | None):
            raise Error(f"{name} must be a str, not {value!r}")
    if threads is not None and not (isinstance(threads, Integral) and 0 <= threads <= _LARGEST_INT):
        raise Error(f"threads must be a count, not {threads!r}")
    pins = {} if pins is None else pins
    if not (isinstance(pins, Mapping) and all(isinstance(s, str) for s in (*pins, *pins.values()))):
        raise Error(f"pins must map patterns to devices, not {pins!r}")
    if not isinstance(borrow_weights, bool):
        raise Error(f"borrow_weights must be True or False, not {borrow_weights!r}")
    if not (isinstance(fetch, list | tuple) and all(isinstance(name, str) for name in fetch)):
        raise Error(f"fetch must be a list of names, not {fetch!r}")
    return _core.Options(
        devices or "",
        precision or "",
        int(threads or 0),
        function or "",
        list(pins.items()),
        "0" if memory_limit is None else str(memory_limit),
        borrow_weights,
        list(fetch),
    )
