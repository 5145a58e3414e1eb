"""Tensors within a model, fetched by their source names."""

import pickle

import coremltools as ct
import numpy as np
import onnx.parser
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types

from coreml_builder import save
from onnx_builder import DEVICES, assert_matches, ints, make_model, node, random, run_onnxruntime

X = {"x": random(3, 8)}


def layers(outputs="y"):
    nodes = [
        node("MatMul", "x w", "product", name="dense/MatMul"),
        node("Add", "product b", "sum", name="dense/Add"),
        node("Relu", "sum", "active"),
        node("Split", "active", "left right", axis=1, num_outputs=2, name="halves"),
        node("Mul", "left right"),
    ]
    return make_model(nodes, X, {"w": random(8, 6), "b": random(6)}, outputs=outputs)


def names(fetch):
    return [spec.name for spec in pippin.load(layers().SerializeToString(), fetch=fetch).outputs]


@pytest.mark.parametrize("device", DEVICES)
def test_fetched_tensors_are_those_of_onnx_runtime(device):
    model = pippin.load(layers().SerializeToString(), devices=device, fetch=["*"])
    outputs = pickle.loads(pickle.dumps(model)).run(X)
    assert list(outputs) == ["y", "product", "sum", "active", "left", "right"]
    expected = run_onnxruntime(layers(" ".join(outputs)), X)
    for found, wanted in zip(outputs.values(), expected, strict=True):
        assert_matches(found, wanted)


def test_a_name_is_a_tensors_an_ops_or_a_pattern():
    assert names(["sum", "w", "y", "sum"]) == ["y", "sum", "w"]
    assert names(["halves"]) == ["y", "left", "right"]
    assert names(["dense/*"]) == ["y", "product", "sum"]
    with pytest.raises(pippin.Error, match=r'no tensor "prod" to fetch\n.*are "product"'):
        names(["prod"])
    with pytest.raises(pippin.Error, match="fetch must be a list of names"):
        names("sum")


def test_a_model_that_its_inputs_decide_can_be_fetched_from():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[3, 8] x, int64[1] axes) => (float[?] y) {
            total = ReduceSum<keepdims = 0>(x, axes)
            y = Neg(total)
        }""")
    loaded = pippin.load(model.SerializeToString(), fetch=["tot*"])
    for axis in 0, 1:
        assert_matches(loaded.run(X | {"axes": ints(axis)})["total"], X["x"].sum(axis))


def test_core_ml_tensors_have_their_declared_types_and_leave_states_alone(cli, tmp_path):
    specs = [mb.TensorSpec((4,), types.fp16), mb.StateTensorSpec((4,), types.fp16)]

    @mb.program(input_specs=specs, opset_version=ct.target.iOS18)
    def program(x, total):
        more = mb.add(x=mb.read_state(input=total), y=mb.square(x=x, name="squared"))
        return mb.sqrt(x=mb.coreml_update_state(state=total, value=more), name="y")

    package, x = save(tmp_path, program), np.float16([1, 2, 3, 4])
    model = pippin.load(package, fetch=["squared"])
    state = model.new_state()
    for _ in range(2):
        assert_matches(model.run({"x": x}, state=state)["squared"], x * x)
    assert_matches(state["total"], 2 * x * x)

    np.save(tmp_path / "x.npy", x)
    cli("run", package, "-i", tmp_path / "x.npy", "--fetch", "squared", "-o", tmp_path / "y.npz")
    assert_matches(np.load(tmp_path / "y.npz")["squared"], x * x)
    assert cli.json("compare", package)["passed"]
