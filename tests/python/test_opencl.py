"""ONNX models on OpenCL, for the ops that only an importer makes."""

import os

import numpy as np
import onnx.parser
import pytest
from onnx import TensorProto

from onnx_builder import assert_matches, make_model, node, one_op, random, run_onnxruntime


@pytest.fixture
def on_opencl(cli, tmp_path):
    """In a process of its own, since one that has opened a GPU denies it to its forks."""
    if "PIPPIN_TEST_OPENCL" not in os.environ and "opencl:0" not in cli("devices"):
        pytest.skip("there is no OpenCL device")
    path, fed, saved = tmp_path / "model.onnx", tmp_path / "x.npy", tmp_path / "outputs.npz"
    quickly = {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable", "POCL_WORK_GROUP_METHOD": "loops"}

    def run(model, x):
        onnx.save(model, path)
        np.save(fed, x)
        cli("run", path, "-i", fed, "-o", saved, "--devices", "opencl", **quickly)
        with np.load(saved) as outputs:
            return list(outputs.values())

    return run


def test_a_loop_carries_and_stacks(on_opencl):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[2] x) => (float[2] last, float[?, 2] all) {
            n = Constant<value = int64 {3}>()
            last, all = Loop(n, "", x) <body = b (int64 i, bool c, float[2] v)
                                             => (bool more, float[2] w, float[2] old) {
                more = Identity(c)
                w = Mul(v, x)
                old = Identity(v)
            }>
        }""")
    x = random(2)
    for pair in zip(on_opencl(model, x), run_onnxruntime(model, {"x": x}), strict=True):
        assert_matches(*pair)


def test_a_transform_of_an_open_length(on_opencl):
    x = random(2, 50, 1)
    (y,) = on_opencl(one_op("DFT", [x], opset=20, shapes={"x": [2, "n", 1]}), x)
    np.testing.assert_allclose(y.view(np.complex64), np.fft.fft(x, axis=1), atol=1e-4)


def test_the_bits_of_a_view_are_reinterpreted(on_opencl):
    x = random(3, 5)
    nodes = [node("Transpose", "x", "t"), node("BitCast", "t", to=TensorProto.INT32)]
    (y,) = on_opencl(make_model(nodes, {"x": x}, opset=26), x)
    assert_matches(y, x.view(np.int32).T)
