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

__all__ = [
    "gelu",
    "layer_norm",
    "linear",
    "relu",
    "rms_norm",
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
    return wrap(ops.linear(lift(input), lift(weight), lift_optional(bias)))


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
    shape = lift_shape(normalized_shape)
    return wrap(ops.rms_norm(x, shape, lift_optional(weight), None, float(eps)))


@array_function
def layer_norm(
    input: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    affine = lift_optional(weight), lift_optional(bias)
    return wrap(ops.layer_norm(lift(input), lift_shape(normalized_shape), *affine, float(eps)))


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
) -> Array:
    """A bool mask is true where a key is attended to. A query that has no such key gives NaN."""
    if dropout_p:
        raise Error("scaled_dot_product_attention: dropout_p must be 0")
    operands = lift(query), lift(key), lift(value), lift_optional(attn_mask)
    options = bool(is_causal), lift_optional(scale), bool(enable_gqa)
    return wrap(ops.scaled_dot_product_attention(*operands, *options))
