"""The layers that only training needs."""

from collections.abc import Sequence
from typing import TypeAlias

from pippin._array import Array, ArrayLike, Axes, axis_list, lift, lift_optional, whole, wrap
from pippin._core import ops
from pippin._function import array_function

Seed: TypeAlias = ArrayLike | Sequence[ArrayLike] | None
"""Whole numbers, such as `(step, layer)`, that decide what is dropped. With `None`, runs differ."""


def dropout_options(p: float, seed: Seed) -> object:
    parts = [] if seed is None else seed if isinstance(seed, tuple | list) else [seed]
    return ops.Dropout(lift(p), [lift(part) for part in parts])


@array_function
def dropout(
    input: ArrayLike,
    p: float = 0.5,
    training: bool = True,
    *,
    seed: Seed = None,
    shared_axes: Axes = (),
) -> Array:
    """Makes each element zero with the chance `p`, and divides the rest by `1 - p`.

    One `seed` drops the same elements on every device, so each step and each layer needs its own:
    `seed=(step, layer)`. Elements that differ only along `shared_axes` are dropped together, so
    `(2, 3)` drops whole channels of images.
    """
    options = dropout_options(p if training else 0.0, seed)
    return wrap(ops.dropout(lift(input), options, axis_list(shared_axes)))


@array_function
def batch_norm_training(
    input: ArrayLike,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> tuple[Array, Array, Array]:
    """Normalises by the batch's own statistics. Also returns the next running mean and variance."""
    options = ops.NormOptions(lift_optional(weight), lift_optional(bias), float(eps))
    running = [lift(running_mean), lift(running_var)]
    output, mean, var = ops.batch_norm_training(lift(input), running, options, lift(momentum))
    return wrap(output), wrap(mean), wrap(var)


@array_function
def fake_quantize(
    input: ArrayLike, scale: ArrayLike, zero_point: ArrayLike, quant_min: int, quant_max: int
) -> Array:
    """Rounds to `(code - zero_point) * scale`, for a whole code from `quant_min` to `quant_max`.

    `scale` and `zero_point` broadcast to the input, and get no gradient. The input's goes straight
    through wherever it is in range.
    """
    operands = lift(input), lift(scale), lift(zero_point)
    return wrap(ops.fake_quantize(*operands, whole(quant_min), whole(quant_max)))
