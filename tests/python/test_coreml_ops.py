"""Each ML Program op, as coremltools writes it, against NumPy."""

import math
import re
from pathlib import Path

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry

from coreml_builder import editing, make_program, operations, read_spec, save
from onnx_builder import DEVICES, assert_matches, floats, load_error, random

X = random(2, 4, 5, 6)
Y = X[0, :, :1] * floats(1, -1, 1, 1, 2, 1)  # It broadcasts to X, and equals it in places.
POSITIVE = np.abs(X) + 0.1
A, B, C = random(3, 4)[:, :, None, None]  # One value for each channel.
erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def normalized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def windows(x, size, strides, pads, dilations=None, fill=0):
    """[batch, channels, positions..., window...]"""
    dilations = dilations or [1] * len(size)
    x = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=fill)
    extents = [(n - 1) * d + 1 for n, d in zip(size, dilations, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, extents, range(2, x.ndim))
    return view[(..., *(slice(None, None, step) for step in [*strides, *dilations]))]


def conv(x, weight, strides, pads, dilations=None, groups=1):
    parts = np.split(windows(x, weight.shape[2:], strides, pads, dilations), groups, 1)
    axes = list(range(1, weight.ndim))
    products = [
        np.tensordot(part, w, ([1, *range(x.ndim, part.ndim)], axes))
        for part, w in zip(parts, np.split(weight, groups), strict=True)
    ]
    return np.moveaxis(np.concatenate(products, -1), -1, 1)


def pooled(fold, pads, fill=0):
    return fold(windows(X, [3, 3], [2, 2], pads, fill=fill), axis=(-2, -1))


def attend(bias=0):
    return softmax(X @ KEYS.swapaxes(-1, -2) / math.sqrt(6) + bias) @ VALUES


def local_response(before, after, alpha, beta, k):
    sums = [(X[:, max(c - before, 0) : c + after + 1] ** 2).sum(1) for c in range(X.shape[1])]
    return X / (k + alpha * np.stack(sums, 1) / (before + 1 + after)) ** beta


def reversed_starts(lengths):
    """Along axis 1, for the batch along axis 2."""
    y = X.copy()
    for i, length in enumerate(lengths):
        y[:, :length, i] = X[:, :length, i][:, ::-1]
    return y


def case(op, expected, x=X, **parameters):
    """`x` is fed and the parameters are constants."""
    return fed(op, expected, lambda x: getattr(mb, op)(x=x, **parameters), x=x)


def fed(op, expected, build, **inputs):
    return pytest.param(op, build, inputs, expected, id=op)


def binary(op, function, x=X):
    return fed(op, function(x, Y), lambda x, y: getattr(mb, op)(x=x, y=y), x=x, y=Y)


def logical(op, function):
    def build(x, y):
        return getattr(mb, op)(x=mb.greater(x=x, y=0.0), y=mb.less(x=y, y=0.5))

    return fed(op, function(X > 0, Y < 0.5), build, x=X, y=Y)


def joining(op, expected, **parameters):
    return fed(
        op, expected, lambda x, y: getattr(mb, op)(values=[x, y, x], **parameters), x=X, y=-X
    )


def einsum(equation, x, y):
    def build(x, y):
        return mb.einsum(values=(x, y), equation=equation)

    return fed("einsum", np.einsum(equation, x, y), build, x=x, y=y)


def attention(expected, **mask):
    def build(q, k, v):
        return mb.scaled_dot_product_attention(query=q, key=k, value=v, **mask)

    return fed("scaled_dot_product_attention", expected, build, q=X, k=KEYS, v=VALUES)


ELEMENTWISE = [
    case("abs", np.abs(X)),
    *[
        case(op, getattr(np, op)(X))
        for op in ("ceil", "floor", "cos", "cosh", "sin", "sinh", "tan")
    ],
    *[
        case(f"a{op}", getattr(np, f"arc{op}")(X / 9), X / 9)
        for op in ("cos", "sin", "tan", "tanh")
    ],
    case("round", floats(-2, 0, 2, 2, 3), floats(-1.5, 0.5, 1.5, 2.5, 2.6)),
    case("exp2", np.int32([1, 8]), np.int32([0, 3])),
    case("floor_div", np.int32([-4, 3]), np.int32([7, -7]), y=-2),
    case("mod", np.int32([-1, -1]), np.int32([7, -7]), y=-2),
    case("cast", (X * 5).astype(np.int32), X * 5, dtype="int32"),
    case("cast", X.astype(np.float16), dtype="fp16"),
    case("clamped_relu", np.minimum(np.where(X < 0, X * 0.1, X), 0.5), alpha=0.1, beta=0.5),
    case("clip", X.clip(-0.5, 0.25), alpha=-0.5, beta=0.25),
    case("elu", np.where(X > 0, X, 0.5 * np.expm1(X)), alpha=0.5),
    case("erf", erf(X)),
    case("exp", np.exp(X)),
    case("exp2", np.exp2(X)),
    case("gelu", X * (1 + erf(X / math.sqrt(2))) / 2),
    case(
        "gelu", X * (1 + np.tanh(0.7978846 * (X + 0.044715 * X**3))) / 2, mode="TANH_APPROXIMATION"
    ),
    case("gelu", X * sigmoid(1.702 * X), mode="SIGMOID_APPROXIMATION"),
    case("inverse", 1 / (POSITIVE + 1e-4), POSITIVE),
    case("leaky_relu", np.where(X < 0, X * 0.2, X), alpha=0.2),
    case("linear_activation", X * 2 + 3, alpha=2.0, beta=3.0),
    case("log", np.log(POSITIVE + 0.5), POSITIVE, epsilon=0.5),
    case("prelu", np.where(X < 0, X * A, X), alpha=A.ravel()),
    case("relu", np.maximum(X, 0)),
    case("relu6", (X * 5).clip(0, 6), X * 5),
    case("rsqrt", floats(1e6, 0.5), floats(0, 4)),
    case("scaled_tanh", 2 * np.tanh(3 * X), alpha=2.0, beta=3.0),
    case("sigmoid", sigmoid(X)),
    case("sigmoid_hard", (X * 0.4 + 0.3).clip(0, 1), alpha=0.4, beta=0.3),
    case("sign", floats(-1, 0, 1), floats(-3, 0, 0.1)),
    case("silu", X * sigmoid(X)),
    case("softplus", np.logaddexp(X * 50, 0), X * 50),
    case("softplus_parametric", A * np.logaddexp(B * X, 0), alpha=A.ravel(), beta=B.ravel()),
    case("softsign", X / (1 + np.abs(X))),
    case("sqrt", np.sqrt(POSITIVE), POSITIVE),
    case("square", X * X),
    case("tanh", np.tanh(X)),
    case("threshold", np.maximum(X, 0.3), alpha=0.3),
    case("thresholded_relu", floats(0, 0.5, 2), floats(0.25, 0.5, 2), alpha=0.5),
    binary("add", np.add),
    binary("sub", np.subtract),
    binary("mul", np.multiply),
    binary("real_div", np.divide),
    binary("floor_div", np.floor_divide),
    binary("mod", np.mod),
    binary("pow", np.power, POSITIVE),
    *[binary(op, getattr(np, op)) for op in ("maximum", "minimum", "equal", "not_equal")],
    *[binary(op, getattr(np, op)) for op in ("less", "less_equal", "greater", "greater_equal")],
    *[logical(op, getattr(np, op)) for op in ("logical_and", "logical_or", "logical_xor")],
    fed("logical_not", X >= 0, lambda x: mb.logical_not(x=mb.less(x=x, y=0.0)), x=X),
    fed(
        "select",
        np.where(X < 0, Y, X),
        lambda x: mb.select(cond=mb.less(x=x, y=0.0), a=Y, b=x),
        x=X,
    ),
]

KEYS, VALUES = random(2, 4, 7, 6), random(2, 4, 7, 3)
MASK = np.tri(5, 7, dtype=bool)
KERNEL = random(3, 4, 2, 3)
CODES = np.uint8(np.abs(KERNEL) * 50)
COUNTS = np.arange(-6, 6, dtype=np.int32).reshape(2, 6)
POOL = {"kernel_sizes": [3, 3], "strides": [2, 2]}
REDUCTIONS = {
    "reduce_l1_norm": lambda x, **how: np.abs(x).sum(**how),
    "reduce_l2_norm": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "reduce_log_sum": lambda x, **how: np.log(x.sum(**how)),
    "reduce_log_sum_exp": lambda x, **how: np.log(np.exp(x).sum(**how)),
    "reduce_max": np.max,
    "reduce_mean": np.mean,
    "reduce_min": np.min,
    "reduce_prod": np.prod,
    "reduce_sum": np.sum,
    "reduce_sum_square": lambda x, **how: (x * x).sum(**how),
}

LAYERS = [
    case("linear", X @ random(7, 6).T + random(7), weight=random(7, 6), bias=random(7)),
    case("linear", random(7, 6) @ random(6), random(6), weight=random(7, 6)),
    case("matmul", X @ KEYS.swapaxes(2, 3), y=KEYS, transpose_y=True),
    case("matmul", X.swapaxes(2, 3) @ random(5, 2), y=random(5, 2), transpose_x=True),
    case("linear", X @ COUNTS.T + COUNTS[:, 0], weight=COUNTS, bias=COUNTS[:, 0]),
    case("matmul", X @ COUNTS.T, y=COUNTS, transpose_y=True),
    fed("matmul", COUNTS @ COUNTS.T, lambda y: mb.matmul(x=np.float16(COUNTS), y=y), y=COUNTS.T),
    einsum("nchw,nwhu->nchu", X, random(1, 6, 5, 3)),
    einsum("chw,whr->chr", X[0], random(6, 1, 3)),
    attention(attend()),
    attention(attend(np.where(MASK, 0, -np.inf)), attn_mask=MASK),
    attention(attend(random(4, 5, 7)), attn_mask=random(4, 5, 7)),
    case("softmax", softmax(X)),
    case("softmax", softmax(X, 1), axis=1),
    case("conv", conv(X, KERNEL, [1, 1], [(0, 0)] * 2) + A[:3], weight=KERNEL, bias=A.ravel()[:3]),
    case(
        "conv",
        conv(X, KERNEL, [2, 2], [(0, 1)] * 2),
        weight=KERNEL,
        strides=[2, 2],
        pad_type="same",
    ),
    case(
        "conv",
        conv(X, KERNEL, [2, 2], [(1, 0)] * 2),
        weight=KERNEL,
        strides=[2, 2],
        pad_type="same_lower",
    ),
    case(
        "conv",
        conv(X, KERNEL, [1, 1], [(1, 2), (2, 2)], [3, 2]),
        weight=KERNEL,
        dilations=[3, 2],
        pad_type="same",
    ),
    case(
        "conv",
        conv(X, random(6, 2, 3, 3), [1, 2], [(1, 0), (2, 3)], groups=2),
        weight=random(6, 2, 3, 3),
        strides=[1, 2],
        groups=2,
        pad_type="custom",
        pad=[1, 0, 2, 3],
    ),
    case("conv", conv(X[0], random(2, 5, 3), [1], [(0, 0)]), X[0], weight=random(2, 5, 3)),
    case(
        "conv",
        conv(X[None], random(3, 2, 2, 2, 2), [1] * 3, [(0, 0)] * 3),
        X[None],
        weight=random(3, 2, 2, 2, 2),
    ),
    case(
        "conv_quantized",
        conv(X, CODES * A[:3, None] / 64 - 1, [1, 1], [(0, 0)] * 2),
        weight=CODES,
        quantization_type="linear",
        quant_scale=A.ravel()[:3] / 64,
        quant_bias=-1.0,
    ),
    case("max_pool", pooled(np.max, [(0, 0)] * 2), **POOL, pad_type="valid"),
    case("max_pool", pooled(np.max, [(1, 1), (0, 1)], -np.inf), **POOL, pad_type="same"),
    case(
        "max_pool",
        pooled(np.max, [(1, 1), (1, 2)], -np.inf),
        **POOL,
        pad_type="custom",
        pad=[1] * 4,
        ceil_mode=True,
    ),
    # Rounding up would add a window that starts in the padding.
    case(
        "max_pool",
        floats([[0, 2, 4]]),
        floats([range(5)]),
        kernel_sizes=[2],
        strides=[2],
        pad_type="custom",
        pad=[1, 1],
        ceil_mode=True,
    ),
    case("avg_pool", pooled(np.mean, [(1, 1), (1, 0)]), **POOL, pad_type="same_lower"),
    case(
        "avg_pool",
        pooled(np.nanmean, [(2, 0), (1, 2)], np.nan),
        **POOL,
        pad_type="custom",
        pad=[2, 0, 1, 2],
        exclude_padding_from_average=True,
    ),
    # ONNX gives [[2, 3.5], [6.5, 8]].
    case(
        "avg_pool",
        floats([[[2, 1.75], [3.25, 2]]]),
        floats(*range(9)).reshape(1, 1, 3, 3),
        kernel_sizes=[2, 2],
        strides=[2, 2],
        pad_type="valid",
        ceil_mode=True,
    ),
    case("l2_pool", pooled(np.linalg.norm, [(1, 1), (0, 1)]), **POOL, pad_type="same"),
    case("batch_norm", (X - A) / np.sqrt(B * B + 1e-5), mean=A.ravel(), variance=(B * B).ravel()),
    case(
        "batch_norm",
        (X - A) / np.sqrt(B * B + 0.5) * C + B,
        mean=A.ravel(),
        variance=(B * B).ravel(),
        gamma=C.ravel(),
        beta=B.ravel(),
        epsilon=0.5,
    ),
    case(
        "instance_norm",
        normalized(X, (2, 3), 0.5) * A + B,
        gamma=A.ravel(),
        beta=B.ravel(),
        epsilon=0.5,
    ),
    case("layer_norm", normalized(X, None), axes=[0, 1, 2, 3]),
    case("layer_norm", normalized(X, -1, 0.5) * random(6), axes=[-1], gamma=random(6), epsilon=0.5),
    case("layer_norm", normalized(X, (1, 3)) * Y + Y, axes=[1, 3], gamma=Y[:, 0], beta=Y[:, 0]),
    case("local_response_norm", local_response(1, 1, 1e-4, 0.75, 1), size=3),
    case("local_response_norm", local_response(2, 1, 3, 2, 5), size=4, alpha=3.0, beta=2.0, k=5.0),
    case("l2_norm", X / np.sqrt((X * X).sum((1, 2, 3), keepdims=True) + 9), epsilon=9.0),
    *[
        case(op, fold(POSITIVE, axis=(1, -1)), POSITIVE, axes=[1, -1])
        for op, fold in REDUCTIONS.items()
    ],
    case("reduce_mean", X.mean(keepdims=True), keep_dims=True),
]

PICKS = np.int32([[4, 0, 1], [2, 2, 3]])
BLOCKS = random(1, 8, 2, 4)
WIDE = random(1, 2, 8, 16)
FRAMED = np.pad(X, [(0, 0), (0, 0), (1, 0), (1, 2)])
BATCHED = np.concatenate([FRAMED[:, :, i::2, j::3] for i in range(2) for j in range(3)])

TENSORS = [
    case("identity", X),
    case("shape", np.int32(X.shape)),
    case("reshape", X.reshape(8, 5, 6), shape=[-1, 0, 0]),
    case("reshape", X[0].reshape(1, 2, 10, 6), X[0], shape=[0, 2, -1, 0]),
    case("transpose", X.transpose(0, 3, 1, 2), perm=[0, -1, 1, 2]),
    case("expand_dims", Y[None, ..., None], Y, axes=[0, -1]),
    case("squeeze", Y[:, 0], Y),
    case("squeeze", Y[None, :, 0], Y[None], axes=[1, -2]),
    case("flatten2d", X.reshape(40, 6), axis=-1),
    case("reverse", X[:, ::-1, :, ::-1], axes=[1, 3]),
    case("tile", np.tile(X, [1, 2, 1, 3]), reps=[1, 2, 1, 3]),
    case("split", np.split(X, 3, -1), num_splits=3, axis=-1),
    case("split", np.split(X, [1], 2), split_sizes=[1, 4], axis=2),
    joining("concat", np.concatenate([X, -X, X], -2), axis=-2),
    joining("concat", np.stack([X, -X, X], 2).reshape(2, 12, 5, 6), axis=1, interleave=True),
    joining("stack", np.stack([X, -X, X], -1), axis=-1),
    case("slice_by_index", X[1:, -3:-1, :, 1:5], begin=[1, -3, 0, 1], end=[2, -1, 9, 5]),
    case(
        "slice_by_index",
        WIDE[:, :, ::2, :12:2],
        WIDE,
        begin=[0] * 4,
        end=[1, 2, 8, 12],
        stride=[1, 1, 2, 2],
    ),
    case(
        "slice_by_index",
        X[-1, :2, 3::-1, ::-2],
        begin=[-1, 1, 3, 1],
        end=[0, 2, 2, 2],
        stride=[1, 1, -1, -2],
        begin_mask=[False, True, False, True],
        end_mask=[False, False, True, True],
        squeeze_mask=[True, False, False, False],
    ),
    case("slice_by_size", X[1:, 1:3, -2:, :4], begin=[1, 1, -2, 0], size=[-1, 2, 2, 4]),
    case("gather", X.take(PICKS, 2), indices=PICKS, axis=2),
    case(
        "gather",
        np.stack([X[i].take(PICKS[i], 1) for i in range(2)]),
        indices=PICKS,
        axis=2,
        batch_dims=1,
    ),
    case(
        "pad",
        np.pad(X, [(0, 0), (0, 0), (1, 2), (0, 3)], constant_values=7),
        pad=[1, 2, 0, 3],
        constant_val=7.0,
    ),
    case("pad", np.pad(Y, [(0, 0), (0, 0), (5, 2)], "reflect"), Y, pad=[5, 2], mode="reflect"),
    case("pad", np.pad(Y, [(0, 0), (1, 0), (2, 3)], "edge"), Y, pad=[1, 0, 2, 3], mode="replicate"),
    case(
        "depth_to_space",
        BLOCKS.reshape(2, 2, 2, 2, 4).transpose(2, 3, 0, 4, 1).reshape(1, 2, 4, 8),
        BLOCKS,
        block_size=2,
    ),
    case(
        "pixel_shuffle",
        BLOCKS.reshape(2, 2, 2, 2, 4).transpose(0, 3, 1, 4, 2).reshape(1, 2, 4, 8),
        BLOCKS,
        upscale_factor=2,
    ),
    case(
        "space_to_depth",
        WIDE.reshape(2, 4, 2, 8, 2).transpose(2, 4, 0, 1, 3).reshape(1, 8, 4, 8),
        WIDE,
        block_size=2,
    ),
    case(
        "pixel_unshuffle",
        WIDE.reshape(2, 4, 2, 8, 2).transpose(0, 2, 4, 1, 3).reshape(1, 8, 4, 8),
        WIDE,
        downscale_factor=np.uint32(2),
    ),
    case("space_to_batch", BATCHED, block_shape=[2, 3], paddings=[[1, 0], [1, 2]]),
    case("batch_to_space", X, BATCHED, block_shape=[2, 3], crops=[[1, 0], [1, 2]]),
    case("sliding_windows", np.stack([X[:, :, :3], X[:, :, 2:]], 2), axis=-2, size=3, stride=2),
    case(
        "reverse_sequence",
        reversed_starts([4, 0, 1, 3, 2]),
        lengths=[4, 0, 1, 3, 2],
        seq_axis=1,
        batch_axis=2,
    ),
    case("band_part", np.triu(np.tril(X, 2), -1), lower=1, upper=2),
    case("band_part", np.tril(COUNTS), COUNTS, upper=0),
    fed(
        "one_hot",
        np.eye(5, dtype=np.int32)[PICKS],
        lambda x: mb.one_hot(indices=x, one_hot_vector_size=5),
        x=PICKS,
    ),
    fed(
        "one_hot",
        np.where(PICKS[:, None] == np.arange(3)[:, None], 2.0, -1.0),
        lambda x: mb.one_hot(
            indices=x, one_hot_vector_size=3, axis=1, on_value=2.0, off_value=-1.0
        ),
        x=PICKS,
    ),
    fed(
        "reshape_like",
        X.reshape(5, 6, 2, 4),
        lambda x: mb.reshape_like(
            x=x, ref_tensors=(x, x), begins=(2, 0), ends=(0, -2), end_masks=(True, False)
        ),
        x=X,
    ),
    fed("fill", np.full_like(X, 1.5), lambda x: mb.fill(shape=mb.shape(x=x), value=1.5), x=X),
    fed(
        "fill_like",
        np.full(X.shape, 3, np.int32),
        lambda x: mb.fill_like(ref_tensor=x, value=3),
        x=X,
    ),
    fed(
        "range_1d",
        np.int32([1, 3, 5]),
        lambda x: mb.range_1d(start=1, end=last_size(x), step=2),
        x=X,
    ),
]

CASES = ELEMENTWISE + LAYERS + TENSORS


def last_size(x):
    return mb.gather(x=mb.shape(x=x), indices=x.rank - 1)


def assert_gives(package, inputs, expected, **options):
    """A float is expected in f32 unless it is in f16. So is a bool, which no output can be."""
    for device in DEVICES:
        results = pippin.load(package, devices=device, **options).run(inputs).values()
        wanted = expected if isinstance(expected, list) else [expected]
        for actual, array in zip(results, wanted, strict=True):
            assert_matches(
                actual, array.astype(np.float32) if array.dtype in (bool, float) else array
            )


@pytest.mark.parametrize(("op", "build", "inputs", "expected"), CASES)
def test_op_matches_numpy(tmp_path, op, build, inputs, expected):
    package = save(tmp_path, make_program(build, inputs))
    assert operations(read_spec(package), op)
    assert_gives(package, inputs, expected)


def test_every_op_has_a_case_and_is_in_the_manual(tmp_path):
    package = save(tmp_path, make_program(lambda x: mb.relu(x=x), {"x": X}))
    with editing(package) as spec:
        block = spec.mlProgram.functions["main"].block_specializations["CoreML8"]
        for name in [*SSAOpRegistry.core_ops, "no_such_op"]:
            block.operations.add(type=name)
    supported = set(SSAOpRegistry.core_ops) - set(re.findall(r"(\w+) \(1\)", load_error(package)))
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_coreml_*.py"))
    tested = {param.id for param in CASES} | set(re.findall(r"\bmb\.(\w+)[(,]", tests))
    assert supported - tested <= {"const", "_const_symbolic", "classify"}

    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    table = manual.split("### Core ML ops")[1].split("\n\n")[1]
    assert set(re.findall(r"`(\w+)`", table)) == supported | {"write_state"}  # Only in files.


@pytest.mark.parametrize("length", [-1, 5])
def test_a_sequence_length_out_of_range_is_an_error(tmp_path, length):
    def build(x, lengths):
        return mb.reverse_sequence(x=x, lengths=lengths, seq_axis=1, batch_axis=0)

    inputs = {"x": X, "lengths": np.int32([2, length])}
    model = pippin.load(save(tmp_path, make_program(build, inputs)))
    with pytest.raises(pippin.Error, match=r"reverse_sequence.*out of range"):
        model.run(inputs)


@pytest.mark.parametrize("target", ["iOS15", "iOS16", "iOS17", "iOS26"])
def test_each_opset_is_read(tmp_path, target):
    def build(x):
        rows = mb.reshape(x=mb.conv(x=x, weight=KERNEL), shape=[0, 0, 2, -1])
        return mb.gather(x=mb.cast(x=mb.cast(x=rows, dtype="int32"), dtype="fp32"), indices=[1])

    package = save(tmp_path, make_program(build, {"x": X}, getattr(ct.target, target)))
    expected = np.trunc(conv(X, KERNEL, [1, 1], [(0, 0)] * 2)).reshape(2, 3, 2, -1)[1:]
    assert_gives(package, {"x": X}, expected)


def test_sizes_that_a_program_computes_follow_its_input(tmp_path):
    def build(x):
        width = last_size(x)
        rows = mb.reshape(x=x, shape=mb.concat(values=[-1, width], axis=0))
        end = mb.concat(values=[1, mb.sub(x=width, y=1)], axis=0)
        return (
            mb.slice_by_index(x=rows, begin=[0, 1], end=end),
            mb.range_1d(start=0, end=width, step=1),
            mb.scaled_dot_product_attention(query=x, key=x, value=x),
            mb.max_pool(x=x, kernel_sizes=[1], strides=[2], pad_type="same"),
        )

    inputs = [ct.TensorType("x", [ct.RangeDim(1, 16, default=3) for _ in range(3)])]
    package = save(tmp_path, make_program(build, {"x": X[0]}, dynamic=True), inputs=inputs)
    for x in (X[0], random(1, 2, 9)):
        width = x.shape[-1]
        attended = softmax(x @ x.swapaxes(1, 2) / math.sqrt(width)) @ x
        expected = [x[0, :1, 1:-1], np.arange(width, dtype=np.int32), attended, x[..., ::2]]
        assert_gives(package, {"x": x}, expected)


@pytest.mark.parametrize(("precision", "expected"), [("declared", 0), ("f32", 1)])
def test_each_f16_result_is_rounded_only_at_declared_precision(tmp_path, precision, expected):
    inputs = {"x": np.float16([2048])}
    program = make_program(lambda x: mb.sub(x=mb.add(x=x, y=np.float16(1)), y=x), inputs)
    assert_gives(save(tmp_path, program), inputs, np.float16([expected]), precision=precision)
