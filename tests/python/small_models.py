"""Serialised ONNX models for testing the front ends."""

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper

DTYPES = [
    np.dtype(scalar)
    for scalar in (
        *(np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32),
        *(np.int64, np.uint64, np.float16, ml_dtypes.bfloat16, np.float32, np.float64),
    )
]

WEIGHTS = np.random.default_rng(0).standard_normal((48, 48), dtype=np.float32)


def serialise(nodes, inputs, outputs, dtype=np.float32, constants=None, metadata=None) -> bytes:
    """`inputs` and `outputs` map names to shapes."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def declare(shapes):
        return [helper.make_tensor_value_info(name, element, s) for name, s in shapes.items()]

    weights = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", declare(inputs), declare(outputs), weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    return model.SerializeToString()


def identity(dtype=np.float32, rank=2) -> bytes:
    """y = x, in any shape."""
    shape = [f"axis{i}" for i in range(rank)]
    return serialise(
        [helper.make_node("Identity", ["x"], ["y"])], {"x": shape}, {"y": shape}, dtype
    )


def sum_and_difference() -> bytes:
    """Two inputs and two outputs of [rows, 3], neither pair in alphabetical order."""
    shape = ["rows", 3]
    return serialise(
        [
            helper.make_node("Add", ["b", "a"], ["sum"]),
            helper.make_node("Sub", ["b", "a"], ["difference"]),
        ],
        {"b": shape, "a": shape},
        {"sum": shape, "difference": shape},
        metadata={"purpose": "testing"},
    )


def dense_layer() -> bytes:
    """y = relu(x @ WEIGHTS), for x of [batch, 48]."""
    return serialise(
        [
            helper.make_node("MatMul", ["x", "w"], ["product"]),
            helper.make_node("Relu", ["product"], ["y"]),
        ],
        {"x": ["batch", 48]},
        {"y": ["batch", 48]},
        constants={"w": WEIGHTS},
    )


def unsupported() -> bytes:
    return serialise([helper.make_node("NoSuchOp", ["x"], ["y"])], {"x": [2]}, {"y": [2]})


def sample(shape, dtype=np.float32, seed=0) -> np.ndarray:
    """Small whole numbers, which every type holds exactly."""
    high = 2 if dtype == np.bool_ else 100
    return np.asarray(np.random.default_rng(seed).integers(0, high, shape)).astype(dtype)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def saved(path, content: bytes):
    path.write_bytes(content)
    return path
