"""Padding, resizing and warping."""

from collections.abc import Sequence

from pippin._array import Array, ArrayLike, ShapeLike, choice, lift, lift_shape, wrap
from pippin._core import Error, ops
from pippin._function import array_function

# Each list of modes is in the order of its enum in pippin/nn.h.
_PAD_MODES = ("constant", "reflect", "replicate", "circular")
_INTERPOLATE_MODES = ("nearest", "nearest-exact", "linear", "bicubic")
_GRID_MODES = ("nearest", "bilinear", "bicubic")
_GRID_PADDINGS = ("zeros", "border", "reflection")

_SPATIAL_RANKS = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}


@array_function
def pad(
    input: ArrayLike, pad: ShapeLike, mode: str = "constant", value: float | None = None
) -> Array:
    """`pad` has an amount before and one after each of the last axes, from the very last on."""
    place = choice("pad: mode", mode, _PAD_MODES)
    if mode != "constant" and value:
        raise Error(f"pad: the mode {mode!r} takes no value")
    return wrap(ops.pad(lift(input), lift_shape(pad), place, lift(0 if value is None else value)))


@array_function
def interpolate(
    input: ArrayLike,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    x = lift(input)
    choice("interpolate: mode", mode, ("nearest", "nearest-exact", *_SPATIAL_RANKS))
    if mode in _SPATIAL_RANKS and x.ndim != (rank := _SPATIAL_RANKS[mode] + 2):
        raise Error(f"interpolate: the mode {mode!r} takes {rank} axes, but the input has {x.ndim}")
    place = _INTERPOLATE_MODES.index("linear" if mode.endswith("linear") else mode)
    sizes = [] if size is None else lift_shape(size)
    given = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor]
    factors = [float(factor) for factor in given if factor is not None]
    flags = map(bool, (align_corners, recompute_scale_factor, antialias))
    return wrap(ops.interpolate(x, sizes, factors, place, *flags))


@array_function
def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Array:
    place = choice("grid_sample: mode", mode, _GRID_MODES)
    padding = choice("grid_sample: padding_mode", padding_mode, _GRID_PADDINGS)
    return wrap(ops.grid_sample(lift(input), lift(grid), place, padding, bool(align_corners)))


@array_function
def affine_grid(theta: ArrayLike, size: ShapeLike, align_corners: bool | None = None) -> Array:
    return wrap(ops.affine_grid(lift(theta), lift_shape(size), bool(align_corners)))
