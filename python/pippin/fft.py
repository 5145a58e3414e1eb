"""Fourier transforms, with the names and arguments of the array API standard.

There is no complex type. A complex array is a real one with one more axis, the last, which holds
the real and the imaginary part, as `torch.view_as_real` gives it. `axis` does not count that one.
"""

from pippin._array import Array, ArrayLike, choice, lift, whole, wrap
from pippin._core import ops
from pippin._function import array_function

__all__ = ["fft", "ifft", "irfft", "rfft"]

_NORMS = ("backward", "ortho", "forward")  # In the order of the enum in pippin/fft.h.


def _transform(name: str, x: ArrayLike, n: int | None, axis: int, norm: str) -> Array:
    options = None if n is None else whole(n), whole(axis), choice(f"{name}: norm", norm, _NORMS)
    return wrap(getattr(ops, name)(lift(x), *options))


@array_function
def fft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """From complex to complex. The input is cut, or extended with zeros, to `n` points."""
    return _transform("fft", x, n, axis, norm)


@array_function
def ifft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The inverse of `fft`."""
    return _transform("ifft", x, n, axis, norm)


@array_function
def rfft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """From `n` real samples to the first `n // 2 + 1` complex points of their spectrum."""
    return _transform("rfft", x, n, axis, norm)


@array_function
def irfft(
    x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: str = "backward"
) -> Array:
    """The inverse of `rfft`, which gives `n` real samples: by default, an even number."""
    return _transform("irfft", x, n, axis, norm)
