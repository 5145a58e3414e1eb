"""Convolution, pooling, norms and images in `pippin.nn`, against ONNX Runtime and NumPy."""

import numpy as np
import pippin
import pytest
from pippin import nn

from onnx_builder import assert_matches, floats, ints, one_op, random, run_onnxruntime

X = random(2, 4, 5, 6)
INPUTS = {1: random(2, 4, 9), 2: X, 3: random(2, 4, 5, 6, 7)}
each_rank = pytest.mark.parametrize("rank", INPUTS)


def expected(op, *operands, **attributes):
    return run_onnxruntime(one_op(op, operands, **attributes), {"x": operands[0]})[0]


@each_rank
def test_conv(rank):
    conv, x = getattr(nn, f"conv{rank}d"), INPUTS[rank]
    w, b = random(6, 2, *[2] * rank), random(6)
    sliding = {"strides": [2] * rank, "pads": [1] * 2 * rank, "dilations": [3] * rank}
    assert_matches(
        conv(x, w, b, 2, (1,) * rank, 3, 2), expected("Conv", x, w, b, group=2, **sliding)
    )
    same = expected("Conv", x, w, group=2, auto_pad="SAME_UPPER")
    assert_matches(conv(x[0], w, padding="same", groups=2), same[0])


def test_conv_with_uneven_padding():
    w = random(3, 4, 2, 3)
    assert_matches(nn.conv2d(X, w, padding=[(0, 3), 1]), expected("Conv", X, w, pads=[0, 1, 3, 1]))


@each_rank
def test_conv_transpose(rank):
    x, w, b = INPUTS[rank], random(4, 3, *[3] * rank), random(6)
    strides = [2, 3, 2][:rank]
    sliding = {"strides": strides, "pads": [2] * 2 * rank, "output_padding": [1] * rank}
    wanted = expected("ConvTranspose", x, w, b, group=2, **sliding)
    assert_matches(getattr(nn, f"conv_transpose{rank}d")(x, w, b, strides, 2, 1, 2), wanted)


@each_rank
def test_pooling(rank):
    x = INPUTS[rank]
    window = {"kernel_shape": [3] * rank, "strides": [2] * rank}
    padded = {"pads": [1] * 2 * rank, "ceil_mode": 1, **window}
    max_pool, avg_pool, lp_pool = (getattr(nn, f"{k}_pool{rank}d") for k in ("max", "avg", "lp"))
    assert_matches(
        max_pool(x, 3, 2, 1, 2, True), expected("MaxPool", x, dilations=[2] * rank, **padded)
    )
    for counts in (False, True):
        wanted = expected("AveragePool", x, count_include_pad=counts, **padded)
        assert_matches(avg_pool(x, 3, 2, 1, True, counts), wanted)
    assert_matches(lp_pool(abs(x), 3, 3, 2), expected("LpPool", x, p=3, **window))
    assert_matches(max_pool(x[0], 2), max_pool(x, 2, 2)[0])


@each_rank
def test_max_pooling_can_be_undone(rank):
    x = INPUTS[rank].round()  # With ties, of which the first wins.
    window = {"kernel_shape": [3] * rank, "strides": [2] * rank, "pads": [1] * 2 * rank}
    peaks, places = run_onnxruntime(one_op("MaxPool", [x], outputs="y i", **window), {"x": x})
    pool, unpool = (getattr(nn, f"max_{kind}{rank}d") for kind in ("pool", "unpool"))
    values, indices = pool(x, 3, 2, 1, return_indices=True)
    assert_matches(values, peaks)
    assert_matches(indices, places % x[0, 0].size)
    assert_matches(pool(x[1], 3, 2, 1, return_indices=True)[1], indices[1])
    wanted = np.zeros_like(x)
    wanted.flat[places] = peaks
    assert_matches(unpool(values, indices, 3, 2, 1, x.shape), wanted)
    assert unpool(values[0], indices[0] * 0, 2).shape == (4, *(2 * n for n in values.shape[2:]))


def test_norms():
    weight, bias, mean, variance = np.abs(random(4, 4))
    wanted = expected("BatchNormalization", X, weight, bias, mean, variance, epsilon=0.1)
    assert_matches(nn.batch_norm(X, mean, variance, weight, bias, eps=0.1), wanted)
    assert_matches(nn.instance_norm(X, mean, variance, weight, bias, False, eps=0.1), wanted)
    wanted = expected("InstanceNormalization", X, weight, bias)
    assert_matches(nn.instance_norm(X, weight=weight, bias=bias), wanted)
    wanted = expected("GroupNormalization", X, weight, bias, num_groups=2)
    assert_matches(nn.group_norm(X, 2, weight, bias), wanted)


def test_embedding():
    table, indices = random(5, 3, dtype=np.float16), ints(4, 0, 2, 2).reshape(2, 2)
    assert_matches(nn.embedding(indices, table), table[indices], 0, 0)


@pytest.mark.parametrize(
    ("mode", "name"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_pad(mode, name):
    assert_matches(nn.pad(X, (1, 2, 3, 0), mode), np.pad(X, [(0, 0), (0, 0), (3, 0), (1, 2)], name))


def test_pad_fills_and_crops():
    assert nn.pad(ints(1, 2, 3), (2, -1), value=7).tolist() == [7, 7, 1, 2]


@pytest.mark.parametrize(
    ("options", "mode", "mapping", "more"),
    [
        ({}, "nearest", "asymmetric", {"nearest_mode": "floor"}),
        ({"mode": "nearest-exact"}, "nearest", "half_pixel", {"nearest_mode": "round_prefer_ceil"}),
        ({"mode": "bilinear"}, "linear", "half_pixel", {}),
        ({"mode": "bilinear", "align_corners": True}, "linear", "align_corners", {}),
        ({"mode": "bicubic"}, "cubic", "half_pixel", {}),
        (
            {"mode": "bicubic", "antialias": True},
            "cubic",
            "half_pixel",
            {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5},
        ),
    ],
)
def test_interpolate(options, mode, mapping, more):
    attributes = {"mode": mode, "coordinate_transformation_mode": mapping, **more}
    wanted = expected("Resize", X, None, None, ints(2, 4, 8, 3), **attributes)
    assert_matches(nn.interpolate(X, (8, 3), **options), wanted)
    factors = {"scale_factor": (1.7, 0.55), "recompute_scale_factor": True}
    assert_matches(nn.interpolate(X, **factors, **options), wanted)
    wanted = expected("Resize", X, None, floats(1, 1, 2.5, 2.5), **attributes)
    assert_matches(nn.interpolate(X, scale_factor=2.5, **options), wanted)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligns", [False, True])
def test_grid_sample(mode, padding, aligns):
    grid = np.tanh(random(2, 3, 7, 2)) * 0.8 if mode == "bicubic" else random(2, 3, 7, 2)
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": aligns}
    wanted = expected("GridSample", X, grid, opset=16, **attributes)
    assert_matches(nn.grid_sample(X, grid, **attributes), wanted)


@pytest.mark.parametrize("size", [(2, 1, 3, 4), (2, 1, 3, 4, 5)])
@pytest.mark.parametrize("aligns", [False, True])
def test_affine_grid(size, aligns):
    theta = random(2, len(size) - 2, len(size) - 1)
    wanted = expected("AffineGrid", theta, ints(*size), align_corners=aligns)
    assert_matches(nn.affine_grid(theta, size, aligns), wanted)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,bjk->bki", [(2, 3, 4), (2, 4, 5)]),
        ("ii", [(3, 3)]),
        ("...i,ij,j", [(2, 3), (3, 4), (4,)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [random(*shape) for shape in shapes]
    assert_matches(pippin.einsum(equation, *operands), np.einsum(equation, *operands))


def test_one_trace_serves_every_size_of_image():
    down, up, traces = random(8, 4, 3, 3), random(8, 4, 2, 2), []

    def network(x):
        y = nn.max_pool2d(nn.group_norm(nn.conv2d(x, down, padding=1), 2), 2)
        y = nn.interpolate(nn.conv_transpose2d(y, up, stride=2), scale_factor=2)
        return x + nn.interpolate(y, x.shape[2:], mode="bilinear")

    compiled = pippin.compile(lambda x: traces.append(x.ndim) or network(x))
    for x in (X, random(3, 4, 9, 8)):
        assert_matches(compiled(x), network(x))
    assert len(traces) == 1


def test_narrow_floats_round_once():
    x, w = X.astype(np.float16), random(3, 4, 2, 2, dtype=np.float16)
    wanted = expected("Conv", x.astype(np.float32), w.astype(np.float32)).astype(np.float16)
    assert_matches(nn.conv2d(x, w), wanted, 1e-3)


W = random(4, 4, 3, 3)
V = W[0, :, 0, 0]


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: nn.conv2d(x, W, V, padding="same"),
        lambda x: nn.conv2d(x, W[:, :1], stride=2, groups=4),
        lambda x: nn.conv_transpose2d(x, W, V, stride=2),
        lambda x: nn.conv_transpose2d(x, W, V, stride=3),
        lambda x: nn.linear(x, random(3, 6)),
        lambda x: nn.max_pool2d(x, 2),
        lambda x: nn.max_unpool2d(*nn.max_pool2d(x, 2, return_indices=True), 2),
        lambda x: nn.avg_pool2d(x, 2, ceil_mode=True),
        lambda x: nn.lp_pool2d(x, 2, 3),
        lambda x: nn.batch_norm(x, V, V * V),
        lambda x: nn.instance_norm(x),
        lambda x: nn.group_norm(x, 2, V, V),
        lambda x: nn.layer_norm(x, 6),
        lambda x: nn.rms_norm(x, (5, 6)),
        lambda x: nn.softmax(x, 1),
        lambda x: nn.scaled_dot_product_attention(x, x[:, :2], x[:, :2], enable_gqa=True),
        lambda x: nn.embedding((x > 0).astype(np.int32), W[0, 0]),
        lambda x: nn.pad(x, (1, 2)),
        lambda x: nn.pad(x, (1, 2), "reflect"),
        lambda x: nn.interpolate(x, 7),
        lambda x: nn.interpolate(x, 7, mode="bicubic"),
        lambda x: nn.grid_sample(x, x[..., :2]),
        lambda x: nn.affine_grid(x[:, 0, :2, :3], x.shape),
        lambda x: pippin.addmm(x, x, random(6, 6)),
        lambda x: pippin.einsum("bchw,cd->bdhw", x, W[..., 0, 0]),
        lambda x: pippin.argmax(x, 1),
    ],
)
def test_an_empty_batch(layer):
    assert layer(X[:0]).shape == (0, *layer(X).shape[1:])


def test_arithmetic_that_avoids_nan():
    a, b = floats(np.inf, np.nan, 3, 0), floats(0, 0, 2, -0.0)
    assert pippin.multiply_no_nan(a, b).tolist() == [0, 0, 6, 0]
    assert pippin.divide_no_nan(a, b).tolist() == [0, 0, 1.5, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_arithmetic_that_truncates(dtype):
    a, b = np.array([[7, -7, 7, -7, 2**24], [2, 2, -2, -2, 3]], dtype)
    assert_matches(pippin.trunc_divide(a, b), np.trunc(a / b).astype(dtype), 0, 0)
    assert_matches(pippin.fmod(a, b), np.fmod(a, b), 0, 0)


def test_an_epsilon_below_float16_still_counts():
    x = np.array([0, 4], np.float16)
    assert_matches(pippin.log_with_eps(x, 1e-20), np.log([1e-20, 4]).astype(np.float16))
    assert pippin.rsqrt_with_eps(x, 2.0**-30).tolist() == [2**15, 0.5]
    assert pippin.reciprocal_with_eps(x, 4).tolist() == [0.25, 0.125]


@pytest.mark.parametrize("name", ["argmin", "argmax"])
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (None, True), (1, False)])
def test_the_place_of_an_extreme(name, axis, keepdims):
    wanted = np.asarray(getattr(np, name)(X.round(), axis, keepdims=keepdims))
    assert_matches(getattr(pippin, name)(X.round(), axis, keepdims=keepdims), wanted)


PEAKS = random(1, 2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.conv1d(X, W), "conv1d: expected an input of 2 or 3 axes"),
        (lambda: nn.conv2d(X, W[:, :3]), "another number of channels"),
        (lambda: nn.conv2d(X, W, stride=(1, 1, 1)), "one stride for all axes"),
        (lambda: nn.conv2d(X, W, stride=2, padding="same"), "a stride of 1"),
        (lambda: nn.conv2d(X, W, stride=0), "conv2d: strides and dilations .*, not 0"),
        (lambda: nn.conv_transpose2d(X, W, output_padding=1), "output_padding"),
        (lambda: nn.max_pool2d(X, 7), r"max_pool2d: .* padded input \(7 against 5\)"),
        (lambda: nn.max_pool2d(X, 0), "max_pool2d: expected kernel_size .* found 0"),
        (lambda: nn.conv2d(X, W, padding=[(0, -2)]), r"conv2d: the padding is negative \(-2\)"),
        (lambda: nn.conv2d(X, W, padding=[(1, 2, 3)]), "a number or a pair"),
        (lambda: nn.conv2d(X, W[:3, :2], groups=2), r"conv2d: the groups .* \(2 into 3\)"),
        (lambda: nn.max_unpool1d(PEAKS, np.full((1, 2, 3), 6), 2), "max_unpool1d.* 6 is out of"),
        (lambda: nn.max_unpool1d(PEAKS, ints(0), 2), r"indices to be \[1, 2, 3\]"),
        (lambda: nn.max_unpool1d(PEAKS, PEAKS, 2), "not integers"),
        (lambda: nn.layer_norm(X[:1], 6, X), "layer_norm: the weight does not broadcast"),
        (lambda: nn.linear(X[0, 0, 0], X[0, 0], X[0, :, :, 0]), "linear: the bias does not"),
        (lambda: nn.instance_norm(V), "instance_norm: expected a batch and channels"),
        (lambda: nn.embedding(ints(3), random(3, 2)), "embedding.*index 3 is out of range"),
        (lambda: pippin.argmax(X[:0]), "argmax: there are no elements"),
        (lambda: nn.avg_pool2d(X, 2, padding=2), "more than half"),
        (lambda: nn.group_norm(X, 3), "3 groups do not divide"),
        (lambda: nn.batch_norm(X, random(4), random(4), training=True), "training"),
        (lambda: nn.embedding(ints(-1), random(3, 2)), "-1 is out of range"),
        (lambda: nn.pad(X, (1, 2, 3)), "two amounts"),
        (lambda: nn.interpolate(X), "either size or scale_factor"),
        (lambda: nn.interpolate(X, 0), "must be positive"),
        (lambda: nn.interpolate(X, 3, mode="linear"), "takes 3 axes"),
        (lambda: nn.interpolate(X, 3, mode="area"), "choose one of"),
        (lambda: nn.grid_sample(X, random(1, 2, 2, 2)), "batch"),
        (lambda: nn.affine_grid(random(2, 2, 2), X.shape), "theta"),
        (lambda: pippin.einsum("ij"), "expected 1 operands"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pippin.Error, match=message):
        call()
