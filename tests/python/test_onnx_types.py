"""The types of 8 bits or fewer, against ml_dtypes, and sparse constants."""

import ml_dtypes
import numpy as np
import pippin
import pytest
from onnx import helper, numpy_helper

from onnx_builder import (
    DEVICES,
    assert_matches,
    floats,
    ints,
    make_model,
    node,
    one_op,
    random,
    run,
)

FLOATS = [
    ml_dtypes.float4_e2m1fn,
    ml_dtypes.float6_e2m3fn,
    ml_dtypes.float6_e3m2fn,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
INTEGERS = [ml_dtypes.int2, ml_dtypes.uint2, ml_dtypes.int4, ml_dtypes.uint4]
POWERS = ml_dtypes.float8_e8m0fnu


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_value(dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def with_neighbours(x):
    return np.concatenate([x, np.nextafter(x, np.float32(0)), np.nextafter(x, x * 2)])


def assert_same_values(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, POWERS])
def test_every_code_of_a_constant_is_read(dtype):
    values = every_value(dtype)[1:]  # An odd count leaves part of a byte.
    nodes = [node("Identity", "c", "same"), node("Cast", "c", to=code_of(np.float32))]
    same, y = run(make_model(nodes, {}, {"c": values}, outputs="same y"), {})
    assert_same_values(same, values)
    assert_same_values(y, values.astype(np.float32))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_cast_rounds_at_and_around_every_value_and_tie(dtype, device):
    values = every_value(dtype).astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    beyond = np.outer(values[[0, -1]], floats(1 + 1 / 28, 1 + 1 / 14, 1 + 1 / 30, 1.2, 1e9, np.inf))
    x = with_neighbours(np.concatenate([values, (values[1:] + values[:-1]) / 2, beyond.ravel()]))
    for saturate, held in [(0, x), (1, x.clip(values[0], values[-1]))]:
        model = one_op("Cast", [x], to=code_of(dtype), saturate=saturate)
        assert_same_values(run(model, {"x": x}, devices=device)[0], held.astype(dtype))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_a_cast_to_a_power_of_two_rounds_as_asked(mode):
    powers = np.ldexp(np.float32(1), np.arange(-127, 127))
    x = with_neighbours(np.concatenate([powers, powers * np.float32(1.5)]))
    (y,) = run(one_op("Cast", [x], opset=24, to=code_of(POWERS), round_mode=mode), {"x": x})
    assert_same_values(y, numpy_helper.to_float8e8m0(x, round_mode=mode))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn])
def test_small_weights_stay_compressed_in_a_product(dtype):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 8, (256, 96)).astype(np.float32).astype(dtype)
    zeros = rng.integers(0, 8 if dtype in INTEGERS else 1, (8, 96)).astype(np.float32).astype(dtype)
    x, scales = random(3, 256), random(8, 96)
    nodes = [node("DequantizeLinear", "q s z", "w", axis=0, block_size=32), node("MatMul", "x w")]
    model = make_model(nodes, {"x": x}, {"q": codes, "s": scales, "z": zeros})
    loaded = pippin.load(model.SerializeToString(), devices="cpu")
    weights = (codes.astype(np.float32) - zeros.astype(np.float32).repeat(32, 0)) * scales.repeat(
        32, 0
    )
    assert_matches(loaded.run({"x": x})["y"], x @ weights, atol=1e-3)
    assert {row.kernel for row in loaded.plan().placement} <= {"matmul", "matvec", None}


def test_a_small_port_has_its_own_type():
    x = every_value(ml_dtypes.int4).reshape(2, 8)
    model = pippin.load(one_op("Transpose", [x]).SerializeToString())
    assert [spec.dtype for spec in model.inputs + model.outputs] == [x.dtype] * 2
    assert_same_values(model.run({"x": x})["y"], x.T)
    with pytest.raises(pippin.Error, match="takes int4"):
        model.run({"x": x.astype(np.int8)})
    with pytest.raises(pippin.Error, match="cannot be written into a given array"):
        model.run({"x": x}, {"y": np.empty((8, 2), np.int8)})


@pytest.mark.parametrize("indices", [ints(1, 5), ints([0, 1], [1, 2])])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
def test_sparse_constants(indices, dtype):
    values = numpy_helper.from_array(floats(3, 4).astype(dtype), "a")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])
    model = make_model([node("Constant", "", "b", sparse_value=sparse), node("Add", "a b")], {})
    model.graph.sparse_initializer.append(sparse)
    assert_matches(run(model, {})[0], floats([0, 6, 0], [0, 0, 8]).astype(dtype))
