"""Layers as functions of arrays, with the argument names and layouts of `torch.nn.functional`.

Each computes float16 and bfloat16 in float32, and rounds once.
"""

from pippin._array import (
    Array,
    ArrayLike,
    ShapeLike,
    apply,
    lift,
    lift_optional,
    lift_shape,
    whole,
    wrap,
)
from pippin._core import Error, ops
from pippin._dtypes import DTypeLike, float64
from pippin._elementwise import astype
from pippin._function import array_function
from pippin._images import affine_grid, grid_sample, interpolate, pad
from pippin._sequences import gru, lstm, multi_head_attention_forward, rnn
from pippin._sliding import (
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    lp_pool1d,
    lp_pool2d,
    lp_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from pippin._sparse import SparseMatrix
from pippin._training import Seed, batch_norm_training, dropout, dropout_options, fake_quantize

__all__ = [
    "SparseMatrix",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "batch_norm_training",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "dropout",
    "embedding",
    "fake_quantize",
    "gelu",
    "grid_sample",
    "group_norm",
    "gru",
    "instance_norm",
    "interpolate",
    "layer_norm",
    "linear",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "lstm",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "multi_head_attention_forward",
    "pad",
    "relu",
    "rms_norm",
    "rnn",
    "scaled_dot_product_attention",
    "silu",
    "softmax",
]


@array_function
def relu(input: ArrayLike) -> Array:
    return apply("relu", input)


@array_function
def silu(input: ArrayLike) -> Array:
    return apply("silu", input)


@array_function
def gelu(input: ArrayLike, approximate: str = "none") -> Array:
    if approximate not in ("none", "tanh"):
        raise Error(f'gelu: approximate is {approximate!r}\nhint: choose "none" or "tanh"')
    return apply("gelu" if approximate == "none" else "gelu_tanh", input)


@array_function
def softmax(input: ArrayLike, dim: int = -1, *, dtype: DTypeLike | None = None) -> Array:
    return wrap(ops.softmax(lift(input) if dtype is None else astype(input, dtype), whole(dim)))


@array_function
def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`input @ weight.T + bias`."""
    return wrap(ops.linear(lift(input), lift(weight, "linear"), lift_optional(bias)))


@array_function
def embedding(input: ArrayLike, weight: ArrayLike) -> Array:
    """The rows of `weight` at the indices `input`, of which none may be negative."""
    return apply("embedding", input, weight)


def _norm_options(weight: ArrayLike | None, bias: ArrayLike | None, eps: float) -> object:
    return ops.NormOptions(lift_optional(weight), lift_optional(bias), float(eps))


@array_function
def rms_norm(
    input: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    eps: float | None = None,
) -> Array:
    """By default, `eps` is the machine epsilon of the type that is computed in."""
    x = lift(input)
    if eps is None:
        eps = 2.0**-52 if x.dtype == float64 else 2.0**-23
    return wrap(ops.rms_norm(x, lift_shape(normalized_shape), _norm_options(weight, None, eps)))


@array_function
def layer_norm(
    input: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    options = _norm_options(weight, bias, eps)
    return wrap(ops.layer_norm(lift(input), lift_shape(normalized_shape), options))


@array_function
def batch_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None,
    running_var: ArrayLike | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Arrays never change here, so running statistics go only with `training=False`.

    `batch_norm_training` returns their next values.
    """
    options = _norm_options(weight, bias, eps)
    if not training:
        return wrap(ops.batch_norm(lift(input), lift(running_mean), lift(running_var), options))
    if running_mean is not None or running_var is not None:
        raise Error(
            "batch_norm: training cannot update the running statistics in place\n"
            "hint: use batch_norm_training, which returns them, or give None for both"
        )
    return wrap(ops.batch_norm_training(lift(input), [], options, lift(momentum))[0])


@array_function
def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    return wrap(ops.group_norm(lift(input), whole(num_groups), _norm_options(weight, bias, eps)))


@array_function
def instance_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Running statistics are never updated, so they go only with `use_input_stats=False`."""
    if use_input_stats and running_mean is None and running_var is None:
        return wrap(ops.instance_norm(lift(input), _norm_options(weight, bias, eps)))
    if use_input_stats or running_mean is None or running_var is None:
        raise Error(
            "instance_norm: give both running statistics and use_input_stats=False, or none"
        )
    return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)


@array_function
def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    seed: Seed = None,
) -> Array:
    """A bool mask is true where a key is attended to. A query that has no such key gives 0."""
    operands = lift(query), lift(key), lift(value), lift_optional(attn_mask)
    options = (
        bool(is_causal),
        lift_optional(scale),
        bool(enable_gqa),
        dropout_options(dropout_p, seed),
    )
    return wrap(ops.scaled_dot_product_attention(*operands, *options))
