"""Making arrays, and arranging their elements."""

from collections.abc import Sequence

from pippin import _core
from pippin._array import (
    Array,
    ArrayLike,
    Axes,
    ShapeLike,
    axis_list,
    axis_set,
    from_list,
    lift,
    lift_shape,
    whole,
    wrap,
)
from pippin._core import Error, ops
from pippin._dtypes import DTypeLike, as_dtype
from pippin._function import array_function


def asarray(obj: ArrayLike, /, *, dtype: DTypeLike | None = None) -> Array:
    """Python's floats become float32 and its ints int64, unless `dtype` says otherwise."""
    is_list = isinstance(obj, list | tuple)
    if is_list and not any(isinstance(leaf, _core.Traced) for leaf in _core.flatten(obj)[0]):
        obj = from_list(obj, None if dtype is None else as_dtype(dtype))
    return _converted(obj, dtype)


@array_function
def _converted(obj: ArrayLike, dtype: DTypeLike | None) -> Array:
    x = lift(obj)
    if dtype is not None:
        return wrap(ops.astype(x, as_dtype(dtype)))
    return wrap(ops.reshape(x, []) if x._is_number() else x)


@array_function
def full(shape: ShapeLike, fill_value: ArrayLike, *, dtype: DTypeLike | None = None) -> Array:
    return wrap(ops.full(lift_shape(shape), asarray(fill_value, dtype=dtype)))


def zeros(shape: ShapeLike, *, dtype: DTypeLike | None = None) -> Array:
    return full(shape, 0.0, dtype=dtype)


def ones(shape: ShapeLike, *, dtype: DTypeLike | None = None) -> Array:
    return full(shape, 1.0, dtype=dtype)


@array_function
def full_like(x: ArrayLike, /, fill_value: ArrayLike, *, dtype: DTypeLike | None = None) -> Array:
    like = asarray(x)
    return full(like.shape, fill_value, dtype=like.dtype if dtype is None else dtype)


def zeros_like(x: ArrayLike, /, *, dtype: DTypeLike | None = None) -> Array:
    return full_like(x, 0, dtype=dtype)


def ones_like(x: ArrayLike, /, *, dtype: DTypeLike | None = None) -> Array:
    return full_like(x, 1, dtype=dtype)


@array_function
def arange(
    start: float, /, stop: float | None = None, step: float = 1, *, dtype: DTypeLike | None = None
) -> Array:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    return wrap(ops.arange(*map(lift, bounds), None if dtype is None else as_dtype(dtype)))


@array_function
def reshape(x: ArrayLike, /, shape: ShapeLike) -> Array:
    return wrap(ops.reshape(lift(x), lift_shape(shape)))


@array_function
def broadcast_to(x: ArrayLike, /, shape: ShapeLike) -> Array:
    return wrap(ops.broadcast_to(lift(x), lift_shape(shape)))


@array_function
def permute_dims(x: ArrayLike, /, axes: Axes) -> Array:
    return wrap(ops.permute_dims(lift(x), axis_list(axes)))


@array_function
def moveaxis(x: ArrayLike, source: Axes, destination: Axes, /) -> Array:
    return wrap(ops.moveaxis(lift(x), axis_list(source), axis_list(destination)))


def matrix_transpose(x: ArrayLike, /) -> Array:
    return moveaxis(x, -1, -2)


@array_function
def expand_dims(x: ArrayLike, /, axis: Axes = 0) -> Array:
    return wrap(ops.expand_dims(lift(x), axis_list(axis)))


@array_function
def squeeze(x: ArrayLike, /, axis: Axes) -> Array:
    return wrap(ops.squeeze(lift(x), axis_list(axis)))


@array_function
def flip(x: ArrayLike, /, axis: Axes | None = None) -> Array:
    return wrap(ops.flip(lift(x), axis_set(axis)))


@array_function
def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    """The axes of `indices`, of which there may be any number, replace `axis`."""
    source = lift(x)
    if axis is None and source.ndim != 1:
        raise Error(f"take: an array of rank {source.ndim} needs an axis")
    return wrap(ops.take(source, lift(indices), 0 if axis is None else whole(axis)))


@array_function
def concat(arrays: Sequence[ArrayLike], /, axis: int | None = 0) -> Array:
    """With `axis=None`, the arrays are flattened first."""
    if axis is None:
        return concat([reshape(x, -1) for x in arrays])
    return wrap(ops.concat([lift(x) for x in arrays], whole(axis)))


@array_function
def stack(arrays: Sequence[ArrayLike], /, axis: int = 0) -> Array:
    return wrap(ops.stack([lift(x) for x in arrays], whole(axis)))


@array_function
def unstack(x: ArrayLike, /, axis: int = 0) -> tuple[Array, ...]:
    return tuple(map(wrap, ops.unstack(lift(x), whole(axis))))
