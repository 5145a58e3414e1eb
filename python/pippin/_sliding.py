"""Convolution and pooling, of [batch, channels, spatial axes...] with or without its batch."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from pippin._array import (
    Array,
    ArrayLike,
    ShapeLike,
    axis_list,
    lift,
    lift_optional,
    lift_shape,
    whole,
    wrap,
)
from pippin._core import Error, ops
from pippin._function import array_function

# One number for each spatial axis, or one for them all.
PerAxis: TypeAlias = ShapeLike
# The same at both ends; or a pair for each axis, of its start and its end; or "valid" or "same".
Padding: TypeAlias = PerAxis | Sequence[PerAxis] | str


def _conv_options(stride: PerAxis, padding: Padding, dilation: PerAxis, groups: int) -> object:
    if isinstance(padding, str) and padding not in ("valid", "same"):
        raise Error(f'padding is {padding!r}\nhint: give numbers, "valid" or "same"')
    amounts: Any = 0 if isinstance(padding, str) else padding
    ends = (
        [axis_list(a) for a in amounts]
        if isinstance(amounts, Sequence)
        else [[n] for n in axis_list(amounts)]
    )
    if not all(len(pair) in (1, 2) for pair in ends):
        raise Error(f"padding is {ends}\nhint: give a number or a pair for each axis")
    before, after = ([pair[end] for pair in ends] for end in (0, -1))
    same = isinstance(padding, str) and padding == "same"
    return ops.ConvOptions(
        axis_list(stride), before, axis_list(dilation), whole(groups), same, after
    )


def _transpose_options(
    stride: PerAxis, padding: PerAxis, output_padding: PerAxis, groups: int, dilation: PerAxis
) -> object:
    lists = map(axis_list, (stride, padding, output_padding))
    return ops.ConvTransposeOptions(*lists, whole(groups), axis_list(dilation))


def _pool_options(
    kernel_size: PerAxis, stride: PerAxis | None, padding: PerAxis, ceil_mode: bool
) -> object:
    steps = [] if stride is None else axis_list(stride)
    return ops.PoolOptions(axis_list(kernel_size), steps, axis_list(padding), bool(ceil_mode))


def _max_pool(
    name: str, input: ArrayLike, options: object, dilation: PerAxis, return_indices: bool
) -> Array | tuple[Array, ...]:
    arguments = lift(input), options, axis_list(dilation)
    if return_indices:
        return tuple(map(wrap, getattr(ops, f"{name}_with_indices")(*arguments)))
    return wrap(getattr(ops, name)(*arguments))


def _max_unpool(
    name: str, input: ArrayLike, indices: ArrayLike, options: object, output_size: ShapeLike | None
) -> Array:
    peaks = ops.Peaks(lift(input), lift(indices))
    sizes = [] if output_size is None else lift_shape(output_size)
    return wrap(getattr(ops, name)(peaks, options, sizes))


@array_function
def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    options = _conv_options(stride, padding, dilation, groups)
    return wrap(ops.conv1d(lift(input), lift(weight, "conv1d"), lift_optional(bias), options))


@array_function
def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    options = _conv_options(stride, padding, dilation, groups)
    return wrap(ops.conv2d(lift(input), lift(weight, "conv2d"), lift_optional(bias), options))


@array_function
def conv3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    options = _conv_options(stride, padding, dilation, groups)
    return wrap(ops.conv3d(lift(input), lift(weight, "conv3d"), lift_optional(bias), options))


@array_function
def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Array:
    options = _transpose_options(stride, padding, output_padding, groups, dilation)
    return wrap(ops.conv_transpose1d(lift(input), lift(weight), lift_optional(bias), options))


@array_function
def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Array:
    options = _transpose_options(stride, padding, output_padding, groups, dilation)
    return wrap(ops.conv_transpose2d(lift(input), lift(weight), lift_optional(bias), options))


@array_function
def conv_transpose3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Array:
    options = _transpose_options(stride, padding, output_padding, groups, dilation)
    return wrap(ops.conv_transpose3d(lift(input), lift(weight), lift_optional(bias), options))


@array_function
def max_pool1d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    options = _pool_options(kernel_size, stride, padding, ceil_mode)
    return _max_pool("max_pool1d", input, options, dilation, return_indices)


@array_function
def max_pool2d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    options = _pool_options(kernel_size, stride, padding, ceil_mode)
    return _max_pool("max_pool2d", input, options, dilation, return_indices)


@array_function
def max_pool3d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    options = _pool_options(kernel_size, stride, padding, ceil_mode)
    return _max_pool("max_pool3d", input, options, dilation, return_indices)


@array_function
def max_unpool1d(
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: ShapeLike | None = None,
) -> Array:
    options = _pool_options(kernel_size, stride, padding, False)
    return _max_unpool("max_unpool1d", input, indices, options, output_size)


@array_function
def max_unpool2d(
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: ShapeLike | None = None,
) -> Array:
    options = _pool_options(kernel_size, stride, padding, False)
    return _max_unpool("max_unpool2d", input, indices, options, output_size)


@array_function
def max_unpool3d(
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: ShapeLike | None = None,
) -> Array:
    options = _pool_options(kernel_size, stride, padding, False)
    return _max_unpool("max_unpool3d", input, indices, options, output_size)


@array_function
def avg_pool1d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    options = _pool_options(kernel_size, stride, padding, ceil_mode)
    return wrap(ops.avg_pool1d(lift(input), options, bool(count_include_pad)))


@array_function
def avg_pool2d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    options = _pool_options(kernel_size, stride, padding, ceil_mode)
    return wrap(ops.avg_pool2d(lift(input), options, bool(count_include_pad)))


@array_function
def avg_pool3d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    options = _pool_options(kernel_size, stride, padding, ceil_mode)
    return wrap(ops.avg_pool3d(lift(input), options, bool(count_include_pad)))


@array_function
def lp_pool1d(
    input: ArrayLike,
    norm_type: float,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    ceil_mode: bool = False,
) -> Array:
    options = _pool_options(kernel_size, stride, 0, ceil_mode)
    return wrap(ops.lp_pool1d(lift(input), float(norm_type), options))


@array_function
def lp_pool2d(
    input: ArrayLike,
    norm_type: float,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    ceil_mode: bool = False,
) -> Array:
    options = _pool_options(kernel_size, stride, 0, ceil_mode)
    return wrap(ops.lp_pool2d(lift(input), float(norm_type), options))


@array_function
def lp_pool3d(
    input: ArrayLike,
    norm_type: float,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    ceil_mode: bool = False,
) -> Array:
    options = _pool_options(kernel_size, stride, 0, ceil_mode)
    return wrap(ops.lp_pool3d(lift(input), float(norm_type), options))
