"""Losses, with the argument names and layouts of `torch.nn.functional` where it has the same.

Each is computed and returned in float32, or in float64 for such an input, and takes

- `sample_weight`, which multiplies the unreduced losses and has their first axes: so it is one
  number, one for each sample, or one for each loss;
- `reduction`: "none", "sum", "mean", or "weighted_mean", which divides by the sum of the weights.
  A mean over nothing, or over weights that sum to zero, is zero.
"""

from pippin._array import Array, ArrayLike, choice, lift, lift_optional, whole, wrap
from pippin._core import ops
from pippin._function import array_function

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "categorical_cross_entropy",
    "cosine_loss",
    "cross_entropy",
    "hinge_loss",
    "huber_loss",
    "l1_loss",
    "mse_loss",
    "yolo_loss",
]


def _loss(
    name: str,
    arrays: tuple[ArrayLike, ...],
    sample_weight: ArrayLike | None,
    reduction: str,
    *more: object,
) -> Array:
    place = choice(f"{name}: reduction", reduction, ("none", "sum", "mean", "weighted_mean"))
    options = ops.LossOptions(lift_optional(sample_weight), place)
    return wrap(getattr(ops, name)(*map(lift, arrays), options, *more))


@array_function
def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    sample_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """Of the softmax of `input`, which is [batch, classes, ...] or [classes].

    `target` has integer labels, without the axis of the classes, or probabilities. A label that is
    out of range is an error, unless it is `ignore_index`. `weight` has one entry for each class,
    and a mean counts each label as its weight.
    """
    classes = ops.ClassOptions(lift_optional(weight), whole(ignore_index), lift(label_smoothing))
    return _loss("cross_entropy", (input, target), sample_weight, reduction, classes)


@array_function
def categorical_cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    sample_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """As `cross_entropy`, for an input that is already probabilities."""
    classes = ops.ClassOptions(lift_optional(weight), whole(ignore_index), lift(label_smoothing))
    return _loss("categorical_cross_entropy", (input, target), sample_weight, reduction, classes)


@array_function
def binary_cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    *,
    label_smoothing: float = 0.0,
    sample_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """The log loss of probabilities. Smoothing moves the targets towards a half."""
    return _loss(
        "binary_cross_entropy", (input, target), sample_weight, reduction, lift(label_smoothing)
    )


@array_function
def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    *,
    label_smoothing: float = 0.0,
    sample_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """`binary_cross_entropy` of `sigmoid(input)`, without overflow."""
    return _loss(
        "binary_cross_entropy_with_logits",
        (input, target),
        sample_weight,
        reduction,
        lift(label_smoothing),
    )


@array_function
def mse_loss(
    input: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """The squared error."""
    return _loss("mse_loss", (input, target), sample_weight, reduction)


@array_function
def l1_loss(
    input: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """The absolute error."""
    return _loss("l1_loss", (input, target), sample_weight, reduction)


@array_function
def huber_loss(
    input: ArrayLike,
    target: ArrayLike,
    *,
    delta: float = 1.0,
    sample_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """Half the squared error up to `delta`, and a straight line beyond."""
    return _loss("huber_loss", (input, target), sample_weight, reduction, lift(delta))


@array_function
def hinge_loss(
    input: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """`max(0, 1 - input)` where the target is positive, and `max(0, 1 + input)` elsewhere."""
    return _loss("hinge_loss", (input, target), sample_weight, reduction)


@array_function
def cosine_loss(
    input: ArrayLike,
    target: ArrayLike,
    *,
    dim: int = -1,
    sample_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """One less the cosine of the angle between the vectors along `dim`."""
    return _loss("cosine_loss", (input, target), sample_weight, reduction, whole(dim))


@array_function
def yolo_loss(
    input: ArrayLike,
    target: ArrayLike,
    anchors: ArrayLike,
    *,
    scale_xy: float = 1.0,
    scale_wh: float = 1.0,
    scale_object: float = 5.0,
    scale_no_object: float = 1.0,
    scale_class: float = 1.0,
    ignore_iou: float = 0.6,
    rescore: bool = False,
    sample_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """YOLOv2's loss for each sample, on arrays of [batch, rows, columns, anchors, 5 + classes].

    `input` has raw x, y, width, height, confidence and class scores. `target` has a box's centre
    within its cell, its size in cells, 1 or 0 for whether there is one, and its classes'
    probabilities. `anchors` is [anchors, 2]: widths and heights, in cells. A box without an object
    is forgiven if its IoU with any true box is above `ignore_iou`. With `rescore`, an object's
    confidence should be its box's IoU, rather than 1.
    """
    numbers = scale_xy, scale_wh, scale_object, scale_no_object, scale_class, ignore_iou
    yolo = ops.YoloOptions(*map(lift, numbers), bool(rescore))
    return _loss("yolo_loss", (input, target, anchors), sample_weight, reduction, yolo)
