"""Products on 8-bit integers and in bf16, from each kind of model."""

from functools import partial

import coremltools as ct
import numpy as np
import onnx
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from onnxruntime import quantization

from coreml_builder import make_program, save
from onnx_builder import (
    DEVICES,
    assert_matches,
    load_error,
    make_model,
    node,
    one_op,
    random,
    run,
    run_onnxruntime,
)

PAIRS = [(a, b) for a in (np.int8, np.uint8) for b in (np.int8, np.uint8)]


def codes(dtype, *shape):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def kernels_of(model):
    return {row.kernel for row in model.plan().placement}


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_matmul_integer_is_exact(left, right):
    a, b = codes(left, 2, 7, 70), codes(right, 70, 33)
    for a_zero, b_zero in [(None, None), (codes(left), codes(right, 33)), (codes(left, 7), None)]:
        rows = a.astype(np.int32) - (0 if a_zero is None else a_zero[..., np.newaxis])
        expected = rows @ (b.astype(np.int32) - (0 if b_zero is None else b_zero))
        for device in DEVICES:
            model = one_op("MatMulInteger", [a, b, a_zero, b_zero])
            assert_matches(run(model, {"x": a}, devices=device)[0], expected)


@pytest.mark.parametrize(("left", "right"), PAIRS)
@pytest.mark.parametrize("groups", [1, 2, 6])
def test_conv_integer_matches_a_conv_of_floats(left, right, groups):
    x, w = codes(left, 2, 6, 9, 8), codes(right, 12, 6 // groups, 3, 2)
    x_zero, w_zero = codes(left), codes(right, 12)
    geometry = {"group": groups, "pads": [1, 0, 2, 1], "strides": [2, 1]}
    centred = [x.astype(np.float32) - x_zero, w.astype(np.float32) - w_zero.reshape(12, 1, 1, 1)]
    expected = run_onnxruntime(one_op("Conv", centred, **geometry), {"x": centred[0]})[0]
    model = one_op("ConvInteger", [x, w, x_zero, w_zero], **geometry)
    for device in DEVICES:
        assert_matches(run(model, {"x": x}, devices=device)[0], expected.astype(np.int32))


def test_qlinear_ops_match_onnxruntime():
    x, scales = codes(np.uint8, 2, 8, 6, 5), np.abs(random(16)) / 100
    left = [x, np.float32(0.02), np.uint8(99)]
    right = [scales, np.full(16, 131, np.uint8), np.float32(0.11), np.uint8(120)]
    bias = np.arange(-8000, 8000, 1000, dtype=np.int32)
    for model in [
        one_op("QLinearConv", [*left, codes(np.uint8, 16, 8, 3, 3), *right, bias], pads=[1] * 4),
        one_op("QLinearMatMul", [*left, codes(np.uint8, 5, 16), *right]),
    ]:
        expected = run_onnxruntime(model, {"x": x})[0]
        assert len(np.unique(expected)) > 50
        for device in DEVICES:
            assert_matches(run(model, {"x": x}, devices=device)[0], expected)


@pytest.mark.parametrize(
    ("operands", "words"),
    [
        ([random(2, 3), codes(np.int8, 3, 4)], "expected i8 or u8"),
        ([codes(np.int8, 2, 3), codes(np.int8, 3, 4), np.uint8(1)], "differs from its operand"),
        (
            [codes(np.int8, 2, 3), codes(np.int8, 3, 4), None, codes(np.int8, 3)],
            "zero point of [4]",
        ),
        ([codes(np.int8, 2, 3), codes(np.int8, 5, 4)], "the inner sizes differ"),
    ],
)
def test_a_malformed_integer_product_is_refused(operands, words):
    message = load_error(one_op("MatMulInteger", operands))
    assert "MatMulInteger" in message
    assert words in message


def residual_network(x):
    nodes = [
        node("Conv", "x stem bias", "a", pads=[1] * 4),
        node("Relu", "a", "b"),
        node("MaxPool", "b", "c", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "c inner", "d", pads=[1] * 4),
        node("Add", "d c", "e"),
        node("Relu", "e", "f"),
        node("Flatten", "f", "g"),
        node("Gemm", "g head", "y", transB=1),
    ]
    constants = {
        "stem": random(16, 3, 3, 3),
        "bias": random(16),
        "inner": random(16, 16, 3, 3) / 12,
        "head": random(40, 256) / 16,
    }
    model = make_model(nodes, {"x": x}, constants)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [len(x), 40]))
    return model


@pytest.mark.parametrize("form", ["QInt8", "QUInt8", "dynamic"])
def test_a_network_that_onnxruntime_quantised_runs_on_integers(tmp_path, form):
    inputs = {"x": random(4, 3, 8, 8)}
    path = tmp_path / "quantised.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(
            residual_network(inputs["x"]), path, weight_type=quantization.QuantType.QUInt8
        )
    else:
        batches = iter([inputs])

        class Reader(quantization.CalibrationDataReader):
            def get_next(self):
                return next(batches, None)

        quantization.quantize_static(
            residual_network(inputs["x"]),
            path,
            Reader(),
            per_channel=True,
            activation_type=quantization.QuantType[form],
        )
    expected = run_onnxruntime(onnx.load(path), inputs)[0]
    model = pippin.load(path, devices="cpu")
    assert {"conv_int8", "matmul_int8"} <= kernels_of(model)
    assert not {"conv", "matmul", "reference"} & kernels_of(model)
    # A value near a tie may round the other way, which moves a few results by a step.
    errors = np.abs(model.run(inputs)["y"] - expected) / np.ptp(expected)
    assert errors.max() < 1.5 / 255
    assert errors.mean() < 0.1 / 255


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_core_ml_layers_between_quantize_and_dequantize_run_on_integers(tmp_path, dtype):
    x = (codes(np.int8, 2, 8, 4, 4) / 16).astype(dtype)
    filters, matrix = codes(np.int8, 16, 8, 1, 1), codes(np.uint8, 5, 4)
    scales = (2.0 ** -np.arange(6, 10).repeat(4)).astype(dtype)

    def through_bytes(x, scale):
        common = {"scale": dtype(scale), "zero_point": np.int8(0)}
        return mb.dequantize(input=mb.quantize(input=x, output_dtype="int8", **common), **common)

    def build(x):
        x = through_bytes(x, 1 / 16)
        first = mb.constexpr_affine_dequantize(
            quantized_data=filters, zero_point=np.int8(0), scale=scales, axis=0
        )
        second = mb.constexpr_blockwise_shift_scale(
            data=matrix, scale=np.full((1, 1), 1 / 64, dtype), offset=np.full((1, 1), 99, np.uint8)
        )
        return mb.conv(x=x, weight=first), mb.linear(x=x, weight=second)

    program = make_program(build, {"x": x})
    model = pippin.load(save(tmp_path, program, minimum_deployment_target=ct.target.iOS18))
    assert {"conv_int8", "matmul_int8"} <= kernels_of(model)
    convolved, multiplied = model.run({"x": x}).values()
    weights = filters[..., 0, 0] * scales[:, np.newaxis].astype(float)
    assert_matches(convolved, np.einsum("nchw,oc->nohw", x, weights).astype(dtype), 0, 0)
    assert_matches(multiplied, (x @ (matrix.T - 99.0) / 64).astype(dtype), 0, 0)


def test_a_traced_matmul_of_bytes_runs_on_integers():
    a, b = codes(np.uint8, 5, 40), codes(np.int8, 40, 7)
    product = pippin.compile(lambda a, b: a.astype(pippin.int32) @ b.astype(pippin.int32))
    assert_matches(product(a, b), a.astype(np.int32) @ b.astype(np.int32))
    assert [kernel.split(":")[0] for kernel in product.kernels(a, b)][-1] == "matmul_int8"
    layer = pippin.compile(lambda a: pippin.nn.linear(a.astype(np.int32), b.T), devices="cpu")
    assert_matches(layer(a), a.astype(np.int32) @ b.astype(np.int32))
    assert layer.kernels(a)[-1].startswith("matmul_int8")


def test_bf16_is_within_its_rounding_of_f32(monkeypatch):
    inputs = {"x": random(4, 3, 8, 8)}
    model = residual_network(inputs["x"])
    expected = run_onnxruntime(model, inputs)[0]
    result = run(model, inputs, devices="cpu", precision="bf16")[0]
    assert np.linalg.norm(result - expected) < 1e-2 * np.linalg.norm(expected)
    monkeypatch.setenv("PIPPIN_PRECISION", "bf16")
    assert_matches(run(model, inputs, devices="cpu")[0], result, 0, 0)


def test_a_compiled_function_takes_bf16_and_keeps_its_own_roundings():
    x, w = random(40, 64), random(30, 64)

    def layer(x):
        coarse = (x * 3).astype(pippin.float16).astype(pippin.float32)
        return pippin.nn.linear(x, w), coarse

    product, coarse = pippin.compile(layer, devices="cpu", precision="bf16")(x)
    assert_matches(coarse, (x * 3).astype(np.float16).astype(np.float32), 0, 0)
    # It rounds where a model does, which depends on the processor.
    model = one_op("Gemm", [x, w], transB=1)
    assert_matches(product, run(model, {"x": x}, devices="cpu", precision="bf16")[0], 0, 0)
    assert np.linalg.norm(product - x @ w.T) < 1e-2 * np.linalg.norm(product)
    with pytest.raises(pippin.Error, match="declared or bf16"):
        pippin.compile(layer, precision="f32")


@pytest.mark.parametrize(
    ("zero", "scale", "is_raised"),
    [(99, 0.25, True), (255.0, None, True), (None, None, True), (99.5, 1, False), (-1, 1, False)],
)
def test_traced_layers_of_dequantised_bytes_run_on_integers(zero, scale, is_raised):
    x = codes(np.uint8, 2, 8, 6, 5)
    filters, matrix = codes(np.int8, 16, 8, 3, 3), codes(np.int8, 9, 5)
    scales = 2.0 ** -np.arange(16, dtype=np.float32).reshape(16, 1, 1, 1)

    def dequantised(x):
        x = x.astype(np.float32) if zero is None else x.astype(np.float32) - zero
        return x if scale is None else x * scale

    def layers(x):
        convolved = pippin.nn.conv2d(dequantised(x), pippin.asarray(filters) * scales, padding=1)
        return convolved, pippin.nn.linear(dequantised(x), matrix)

    function = pippin.compile(layers, devices="cpu")
    kernels = [kernel.split(":")[0] for kernel in function.kernels(x)]
    assert (kernels == ["conv_int8", "matmul_int8"]) == is_raised
    convolved, multiplied = function(x)
    real = dequantised(x)
    model = one_op("Conv", [real, filters * scales], pads=[1] * 4)
    assert_matches(convolved, run_onnxruntime(model, {"x": real})[0], 0, 0)
    assert_matches(multiplied, real @ matrix.T, 0, 0)


@pytest.mark.parametrize(
    ("layer", "x", "shape"),
    [
        (partial(pippin.nn.conv2d, padding=1), codes(np.uint8, 1, 8, 200, 40), (8, 3, 3)),
        (partial(pippin.nn.conv1d, padding=1), codes(np.uint8, 900, 8, 4), (8, 3)),
        (pippin.nn.linear, codes(np.uint8, 8000, 8), (8,)),
    ],
)
def test_integer_products_run_in_bands_under_a_memory_limit(layer, x, shape):
    weights = codes(np.int8, 256, *shape), codes(np.int8, 4, 256, *shape[1:])

    def network(x):
        for weight in weights:
            y = layer((x.astype(np.float32) - 7) * 0.5, weight)
            x = pippin.round(y / 999 + 128).astype(np.uint8)
        return y

    limit = x.size // 8 * 256 * 2 // 3  # Less than the bytes between the layers.
    limited = pippin.compile(network, devices="cpu", threads=1, memory_limit=limit)
    assert_matches(limited(x), pippin.compile(network, devices="cpu")(x), 0, 0)
    assert any("_int8" in kernel for kernel in limited.kernels(x))
