"""Convolution and pooling, of [batch, channels, spatial axes...] with or without its batch."""

from typing import TypeAlias

from pippin._array import Array, ArrayLike, ShapeLike, axis_list, lift, lift_optional, whole, wrap
from pippin._core import Error, ops
from pippin._function import array_function

# One number for each spatial axis, or one for them all.
PerAxis: TypeAlias = ShapeLike


def _conv_options(
    stride: PerAxis, padding: PerAxis | str, dilation: PerAxis, groups: int
) -> object:
    if isinstance(padding, str) and padding not in ("valid", "same"):
        raise Error(f'padding is {padding!r}\nhint: give numbers, "valid" or "same"')
    amounts, same = (0, padding == "same") if isinstance(padding, str) else (padding, False)
    return ops.ConvOptions(*map(axis_list, (stride, amounts, dilation)), whole(groups), same)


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


@array_function
def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    options = _conv_options(stride, padding, dilation, groups)
    return wrap(ops.conv1d(lift(input), lift(weight), lift_optional(bias), options))


@array_function
def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    options = _conv_options(stride, padding, dilation, groups)
    return wrap(ops.conv2d(lift(input), lift(weight), lift_optional(bias), options))


@array_function
def conv3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    options = _conv_options(stride, padding, dilation, groups)
    return wrap(ops.conv3d(lift(input), lift(weight), lift_optional(bias), options))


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
) -> Array:
    options = _pool_options(kernel_size, stride, padding, ceil_mode)
    return wrap(ops.max_pool1d(lift(input), options, axis_list(dilation)))


@array_function
def max_pool2d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> Array:
    options = _pool_options(kernel_size, stride, padding, ceil_mode)
    return wrap(ops.max_pool2d(lift(input), options, axis_list(dilation)))


@array_function
def max_pool3d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> Array:
    options = _pool_options(kernel_size, stride, padding, ceil_mode)
    return wrap(ops.max_pool3d(lift(input), options, axis_list(dilation)))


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
