"""Reductions and matrix products. float16 and bfloat16 accumulate in float32, and round once."""

from pippin._array import Array, ArrayLike, Axes, apply, lift, reduce, whole, wrap
from pippin._core import Error, ops
from pippin._dtypes import DTypeLike
from pippin._elementwise import astype
from pippin._function import array_function


@array_function
def sum(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Array:
    """Integers and bools give 64 bits, unless `dtype` says otherwise."""
    return _accumulate("sum", x, axis, dtype, keepdims)


@array_function
def prod(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Array:
    """Integers and bools give 64 bits, unless `dtype` says otherwise."""
    return _accumulate("prod", x, axis, dtype, keepdims)


@array_function
def min(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    return reduce("min", x, axis, keepdims)


@array_function
def max(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    return reduce("max", x, axis, keepdims)


@array_function
def argmin(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The first of equal elements wins, and so does a NaN."""
    return wrap(ops.argmin(lift(x), None if axis is None else whole(axis), bool(keepdims)))


@array_function
def argmax(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The first of equal elements wins, and so does a NaN."""
    return wrap(ops.argmax(lift(x), None if axis is None else whole(axis), bool(keepdims)))


@array_function
def mean(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    return reduce("mean", x, axis, keepdims)


@array_function
def any(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    return reduce("any", x, axis, keepdims)


@array_function
def all(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    return reduce("all", x, axis, keepdims)


@array_function
def var(
    x: ArrayLike, /, axis: Axes | None = None, *, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The squared deviations are divided by their count less `correction`."""
    return reduce("var", x, axis, keepdims, correction)


@array_function
def std(
    x: ArrayLike, /, axis: Axes | None = None, *, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The squared deviations are divided by their count less `correction`."""
    return reduce("std", x, axis, keepdims, correction)


@array_function
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return apply("matmul", x1, x2)


@array_function
def einsum(subscripts: str, /, *operands: ArrayLike) -> Array:
    """NumPy's. The operands are contracted from left to right."""
    if not isinstance(subscripts, str):
        raise Error('einsum: the first argument is not an equation, such as "ij,jk->ik"')
    return wrap(ops.einsum(subscripts, [lift(operand) for operand in operands]))


def _accumulate(
    name: str, x: ArrayLike, axis: Axes | None, dtype: DTypeLike | None, keepdims: bool
) -> Array:
    if dtype is None:
        return reduce(name, x, axis, keepdims)
    return reduce(name, astype(x, dtype), axis, keepdims).astype(dtype)
