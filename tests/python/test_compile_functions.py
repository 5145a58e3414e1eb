"""The array functions and the layers, against NumPy."""

import math

import numpy as np
import pippin
import pytest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices
from numpy.testing import assert_allclose, assert_array_equal
from pippin import bfloat16, float16, float32, float64, int8, int16, int32, int64, nn, uint8

UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor isfinite isinf isnan
    log log10 log1p log2 logical_not negative positive reciprocal round sign signbit sin sinh sqrt
    square tan tanh trunc"""
BINARY = """add atan2 copysign divide equal floor_divide greater greater_equal hypot less less_equal
    logaddexp logical_and logical_or logical_xor maximum minimum multiply not_equal pow remainder
    subtract"""
ON_INTEGERS = """add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    floor_divide maximum multiply pow remainder subtract"""
VALUES = np.array([-np.inf, -2.5, -1, -0.3, -0.0, 0, 0.5, 1, 1.7, 9, np.inf, np.nan], float32)


def normal(*shape, dtype=float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-5, atol=2e-6, strict=True)


@pytest.mark.parametrize("name", UNARY.split() + BINARY.split())
def test_elementwise_on_floats(name):
    operands = [VALUES] if name in UNARY.split() else [VALUES[:, None], VALUES]
    if name == "floor_divide":  # The standard lets libraries differ at infinities.
        operands = [VALUES[1:-2, None], VALUES[1:-2]]
    with np.errstate(all="ignore"):
        assert_close(getattr(pippin, name)(*operands), getattr(np, name)(*operands))


@pytest.mark.parametrize("name", ON_INTEGERS.split())
def test_elementwise_on_integers(name):
    a, b = np.arange(-128, 128, 15, dtype=int8)[:, None], np.arange(1, 7, dtype=int8)
    assert_array_equal(getattr(pippin, name)(a, b), getattr(np, name)(a, b), strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: (2 - x) / (3 + abs(-x)) * 2**x + 7 // (x * x + 1) + 5 % (x * x + 1),
        lambda xp, x: (x > 0) & ~(x >= 1) | (x < -1) ^ (x != 0),
        lambda xp, x: (3 << (x > 0).astype(uint8)) + (~(x > 1).astype(uint8) >> 2),
        lambda xp, x: normal(4) - x * np.float32(2),
        lambda xp, x: xp.where(x > 0, x, 0.5),
        lambda xp, x: xp.clip(x, -0.5, x[0]) + xp.clip(x, None, 0),
        lambda xp, x: xp.sum(x) + xp.prod(x, axis=(0, 2), keepdims=True),
        lambda xp, x: xp.max(x, axis=1) - xp.min(x, axis=-2) + xp.mean(x, axis=(0, 1)),
        lambda xp, x: xp.var(x, axis=0) + xp.std(x, axis=-1, correction=1, keepdims=True),
        lambda xp, x: xp.any(x > 1, axis=0) ^ xp.all(x > -1, axis=0),
        lambda xp, x: xp.stack([xp.any(x[:0]), xp.all(x[:0]), xp.max(x > 0)]),
        lambda xp, x: xp.sum(x > 0, axis=1) + xp.sum(x > 1, dtype=int8),
        lambda xp, x: x @ x.mT + x[0] @ x[0, 0] + x[0, 0] @ x[0, 1],
        lambda xp, x: xp.matmul(x, normal(4, 5)),
        lambda xp, x: xp.reshape(x.T, (-1, 2)),
        lambda xp, x: xp.permute_dims(x, (1, -1, 0)),
        lambda xp, x: xp.moveaxis(x, (0, 1), (-1, 0)),
        lambda xp, x: xp.squeeze(xp.expand_dims(x[:1], axis=-1), axis=0),
        lambda xp, x: xp.broadcast_to(x[:, :1], (5, *x.shape)),
        lambda xp, x: xp.concat([x, x[..., :1] * 2], axis=-1),
        lambda xp, x: xp.concat([x, x[0]], axis=None),
        lambda xp, x: xp.stack(xp.unstack(x, axis=1)[::-1], axis=-1),
        lambda xp, x: xp.flip(x) + xp.flip(x, axis=1),
        lambda xp, x: xp.take(x, np.array([2, -1, 0]), axis=2) + x[:, [0, 0, 1], 1:],
        lambda xp, x: x[1:] - x[:-1] + x[:, x.shape[1] - 1, None],
        lambda xp, x: xp.zeros_like(x) + xp.ones_like(x, dtype=float16),
        lambda xp, x: xp.full(x.shape[1:], 3) + xp.arange(x.shape[2], 0, -1),
        lambda xp, x: xp.arange(0.5, 2, 0.25, dtype=float32),
        lambda xp, x: xp.asarray([x[0, 0, 0], x[1, 1, 1]]),
    ],
)
def test_expressions(function):
    x = normal(2, 3, 4)
    assert_close(pippin.compile(lambda x: function(pippin, x))(x), function(np, x))


@given(basic_indices((3, 1, 5), allow_newaxis=True))
def test_basic_indexing(key):
    x = normal(3, 1, 5)
    assert_array_equal(pippin.compile(lambda x: x[key])(x), x[key], strict=True)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (int8, uint8, int16),
        (np.uint32, int32, int64),
        (uint8, int32, int32),
        (bool, uint8, uint8),
        (int64, float16, float16),
        (bfloat16, float16, float32),
        (bfloat16, float32, float32),
        (float32, float64, float64),
        (bfloat16, 1.0, bfloat16),
        (uint8, 1, uint8),
        (int32, 1.0, float32),
        (bool, 1, int64),
        (float16, np.float64(1), float64),
    ],
)
def test_promotion(a, b, expected):
    operands = np.ones(2, a), b if isinstance(b, int | float) else np.ones(2, b)
    for pair in operands, operands[::-1]:
        assert_array_equal(pippin.add(*pair), np.full(2, 2, expected), strict=True)


@pytest.mark.parametrize("dtype", [float16, bfloat16, float32, float64])
def test_each_op_rounds_once_to_its_own_type(dtype):
    a, b = normal(2, 1000, dtype=dtype)
    fused = pippin.compile(lambda a, b, c: (a * b + a) / (b * b + 0.1) - c)
    tenth, third = np.asarray([0.1, 1 / 3], dtype)
    assert_array_equal(fused(a, b, 1 / 3), (a * b + a) / (b * b + tenth) - third, strict=True)


def test_a_cast_rounds_once_and_is_never_dropped():
    just_above_a_tie = np.array([1 + 2.0**-11 + 2.0**-40])
    there_and_back = pippin.compile(lambda x: x.astype(float16).astype(x.dtype))
    assert there_and_back(just_above_a_tie) == 1 + 2.0**-10
    assert there_and_back(np.array([1e5], float32)) == np.inf


def test_constants_are_exact():
    assert pippin.compile(lambda x: x + (2**53 + 1))(np.array(0)) == 2**53 + 1
    assert pippin.compile(lambda x: x ^ (2**64 - 1))(np.uint64(1)) == 2**64 - 2
    assert pippin.compile(lambda x: x * math.pi)(np.array(1.0)) == math.pi


def test_narrow_sums_and_products_accumulate_in_float32():
    ones = np.ones(4096, bfloat16)
    for total in pippin.sum(ones), pippin.matmul(ones, ones):
        assert_array_equal(total, np.asarray(4096, bfloat16), strict=True)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def test_activations_and_linear():
    x, weight, bias = normal(3, 8), normal(5, 8), normal(5)
    erf = np.vectorize(math.erf, [float32])
    assert_close(nn.relu(x), np.maximum(x, 0))
    assert_close(pippin.erf(x), erf(x))
    assert_close(pippin.rsqrt(x * x), 1 / abs(x))
    assert_close(pippin.sigmoid(x), 1 / (1 + np.exp(-x)))
    assert_close(nn.silu(x), x / (1 + np.exp(-x)))
    assert_close(nn.gelu(x), x * (1 + erf(x / math.sqrt(2))) / 2)
    curve = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    assert_close(nn.gelu(x, approximate="tanh"), x * (1 + curve) / 2)
    assert_close(nn.softmax(x, dim=0), softmax(x, 0))
    assert_close(nn.linear(x, weight, bias), x @ weight.T + bias)
    assert_close(nn.linear(x[0], weight), weight @ x[0])


def test_norms_are_one_kernel_at_any_width():
    rms = pippin.compile(lambda x, w: nn.rms_norm(x, x.shape[-1:], w, eps=0.1))
    layer = pippin.compile(lambda x, w: nn.layer_norm(x, w.shape, w, bias=w, eps=0.1))
    for width in 6, 33:
        x, w = normal(2, 3, width), normal(width)
        assert_close(rms(x, w), x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1) * w)
        centred = x - x.mean(-1, keepdims=True)
        assert_close(layer(x, w), centred / np.sqrt(x.var(-1, keepdims=True) + 0.1) * w + w)
        assert len(rms.kernels(x, w)) == len(layer.kernels(x, w)) == 1
    assert_close(nn.layer_norm(x[:1], (3, 33), eps=0), (x[:1] - x[0].mean()) / x[0].std())


def test_attention():
    q, k, v = normal(2, 4, 5, 8), normal(2, 4, 7, 8), normal(2, 4, 7, 3)
    attend = nn.scaled_dot_product_attention
    scores, bias, causal = q @ k.mT / math.sqrt(8), normal(5, 7), np.tri(5, 7, dtype=bool)
    assert_close(attend(q, k, v), softmax(scores) @ v)
    assert_close(attend(q, k, v, bias, scale=0.1), softmax(q @ k.mT * 0.1 + bias) @ v)
    for masked in attend(q, k, v, is_causal=True), attend(q, k, v, attn_mask=causal):
        assert_close(masked, softmax(np.where(causal, scores, -np.inf)) @ v)
    repeated = [x[:, :2].repeat(2, axis=1) for x in (k, v)]
    assert_close(attend(q, k[:, :2], v[:, :2], enable_gqa=True), attend(q, *repeated))
