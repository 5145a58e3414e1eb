"""Reading ONNX files: the ways to store a tensor, which files a model may read, and bad input."""

import io
import os
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pippin
import pytest
from onnx import TensorProto, helper

from onnx_builder import (
    DEVICES,
    assert_matches,
    damaged_copies,
    floats,
    ints,
    load_error,
    make_model,
    node,
    random,
    run,
    survives,
)

X = random(2, 3)
WEIGHTS = random(3, 40)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
WEB_PAGE = b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"


def product():
    return make_model([node("MatMul", "x w", name="product")], {"x": X}, {"w": WEIGHTS})


def save_with_external_data(folder, location="weights.bin", **entries):
    """The weights lie at an odd offset in weights.bin, whatever the model says."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "weights.bin").write_bytes(b"\0" * 3 + WEIGHTS.tobytes())
    model = product()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": 3, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def assert_is_product(path, device="cpu"):
    assert_matches(pippin.load(path, devices=device).run({"x": X})["y"], X @ WEIGHTS)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "dtype", [*"?bBhHiIlLefd", ml_dtypes.bfloat16], ids=lambda d: np.dtype(d).name
)
def test_tensors_are_read_from_typed_fields_and_raw_bytes(dtype, raw, device):
    values = ints(0, 1, -2, 100).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    model = make_model([node("Identity", "w")], {})
    stored = values.tobytes() if raw else values
    model.graph.initializer.append(helper.make_tensor("w", code, [4], stored, raw=raw))
    assert_matches(run(model, {}, devices=device)[0], values)


def test_an_input_with_an_initializer_is_a_constant():
    model = make_model([node("MatMul", "x w")], {"x": X, "w": WEIGHTS}, {"w": WEIGHTS})
    assert [spec.name for spec in pippin.load(model.SerializeToString()).inputs] == ["x"]


def test_named_sizes_keep_their_names_and_others_get_their_own():
    shapes = {"x": ["batch size", None, "x_1", "?", "?", -1, 0]}
    model = make_model([node("Relu", "x")], {"x": X}, shapes=shapes)
    shape = pippin.load(model.SerializeToString()).inputs[0].shape
    assert shape == ("batch size", "x_1_", "x_1", "x_3", "x_4", "x_5", 0)


def test_a_declared_output_shape_is_only_a_hint():
    model = product()
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [7]))
    assert run(model, {"x": X})[0].shape == (2, 40)


def test_metadata_is_read():
    model = product()
    model.doc_string, model.model_version = "A product", 3
    properties = {"alphabet": "a\nß\n字", "model_license": "MIT"}
    helper.set_model_props(model, properties)
    expected = {"description": "A product", "version": "3", "license": "MIT", **properties}
    assert pippin.load(model.SerializeToString()).metadata == expected


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("entries", [{}, {"length": WEIGHTS.nbytes}])
def test_external_data_is_read(tmp_path, entries, device):
    assert_is_product(save_with_external_data(tmp_path, **entries), device)


def test_external_data_is_found_from_a_bare_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_is_product(save_with_external_data(tmp_path).name)


def test_the_hugging_face_cache_loads(tmp_path):
    snapshot = tmp_path / "snapshots/main/onnx"
    model = save_with_external_data(snapshot)
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(snapshot.iterdir())):
        file.rename(tmp_path / f"blobs/{number}")
        file.symlink_to(f"../../../blobs/{number}")
    assert_is_product(model)


def test_a_link_to_a_model_finds_the_weights_beside_its_target(tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/latest.onnx").symlink_to(save_with_external_data(tmp_path / "v1"))
    assert_is_product(tmp_path / "links/latest.onnx")


@pytest.mark.parametrize(
    "location",
    [
        "../model-other/weights.bin",
        "{other}/weights.bin",
        "link/weights.bin",
        "../absent",
        "absent/../link/weights.bin",
    ],
)
def test_weights_outside_the_folder_are_refused(tmp_path, location):
    other = save_with_external_data(tmp_path / "model-other").parent
    path = save_with_external_data(tmp_path / "model", location.format(other=other))
    (path.parent / "link").symlink_to(other)
    assert "lies outside the model's folder" in load_error(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent.bin"}, 'constant "w": weight file "absent.bin": it is missing'),
        ({"location": ""}, "not a file's name"),
        ({"location": "."}, "is a folder"),
        ({"offset": 4}, "480 bytes are needed at offset 4, but the file has 483"),
        ({"offset": 2**63 - 1}, "cut off"),
        ({"offset": -1}, 'expected a number of bytes, but found "-1"'),
        ({"length": 8}, "f32[3, 40] takes 480 bytes, but 8 are given"),
    ],
)
def test_a_bad_reference_to_weights_is_explained(tmp_path, entries, message):
    assert message in load_error(save_with_external_data(tmp_path, **entries))


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "cut off"), (LFS_POINTER, "Git LFS"), (WEB_PAGE, "HTML page")]
)
def test_a_bad_weight_file_is_called_what_it_is(tmp_path, content, message):
    path = save_with_external_data(tmp_path)
    (tmp_path / "weights.bin").write_bytes(content)
    assert message in load_error(path)


def test_bytes_cannot_have_external_data(tmp_path):
    assert "load the model by its path" in load_error(
        save_with_external_data(tmp_path).read_bytes()
    )


def zipped():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("model.onnx", product().SerializeToString())
    return archive.getvalue()


NOT_MODELS = {
    "the file is empty": b"",
    "a Git LFS pointer": LFS_POINTER,
    "an HTML page": WEB_PAGE,
    "a zip archive": zipped(),
    "a GGUF model": b"GGUF\3\0\0\0",
    "a safetensors file": b'\x08\0\0\0\0\0\0\0{"a":{}}',
    "neither an ONNX nor a Core ML model": b"Entry not found",
    "cut off: it ends within a field, after 300 bytes": product().SerializeToString()[:300],
    "cut off, or is not a model: it has no graph": b"\x08\x0a",
    "damaged: field 7 of a message has the wrong type": b"\x08\x0a\x38\x01\x42\x00",
    "damaged: a field runs past the end": b"\x08\x0a\x3a\x02\x0a\x7f\x42\x00",
    "not valid UTF-8": product().SerializeToString().replace(b"product", b"pro\xffuct"),
}


@pytest.mark.parametrize("message", NOT_MODELS)
def test_what_is_no_model_is_called_what_it_is(tmp_path, message):
    path = tmp_path / "model.onnx"
    path.write_bytes(NOT_MODELS[message])
    error = load_error(path)
    assert error.startswith(str(path)) and message in error and "\nhint: " in error
    assert message in load_error(NOT_MODELS[message])


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.onnx")
    assert "not a regular file" in load_error(tmp_path / "pipe.onnx")
    assert "No such file" in load_error(tmp_path / "absent.onnx")


def test_onnx_has_no_functions_to_choose_from(tmp_path):
    assert "only one graph" in load_error(save_with_external_data(tmp_path), function="main")


def test_all_unsupported_ops_are_listed_at_once():
    body = helper.make_graph([node("Twist", "x"), node("Relu", "x")], "body", [], [])
    nodes = [
        node("Twist", "x", "a"),
        node("Repeat", "a", "b", body=body),
        node("Relu", "b", domain="acme"),
    ]
    assert "unsupported ops: Repeat (1), Twist (2), acme.Relu (1)" in load_error(
        make_model(nodes, {"x": X})
    )


def one_op(op, inputs="x", outputs="y", opset=21, constants=None, **attributes):
    nodes = [node(op, inputs, outputs, name="it", **attributes)]
    return make_model(nodes, {"x": random(1, 2, 4), "n": ints(8)}, constants, opset=opset)


def with_weights(**fields):
    model = make_model([node("Identity", "w")], {})
    model.graph.initializer.add(name="w", **{"data_type": TensorProto.FLOAT, **fields})
    return model


def with_input(info):
    model = make_model([node("Identity", "x")], {})
    model.graph.input.append(info)
    return model


def nested(depth):
    """Built in place, because protobuf refuses to copy a message this deep."""
    model = make_model([], {})
    graph = model.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(type=onnx.AttributeProto.GRAPH).g
    return model


BAD_MODELS = {
    'MatMul "it": matmul: the inner sizes differ, given f32[1, 2, 4] and f32[1, 2, 4]': one_op(
        "MatMul", "x x"
    ),
    'Add "it": input 1 is missing': one_op("Add"),
    'no input, constant or earlier op gives the value "z"': one_op("Relu", "z"),
    'two values are called "x"': one_op("Relu", outputs="x"),
    'Relu "it": the attribute slope is not supported': one_op("Relu", slope=2),
    'output 1 ("z") is not supported': one_op("Relu", outputs="y z"),
    'input 1 ("n") is not supported': one_op("Relu", "x n"),
    "the attribute axis is missing": one_op("Concat"),
    "expected the attribute axis to be an integer": one_op("Softmax", axis=1.0),
    "axis 3 is out of range for the shape [1, 2, 4]": one_op("Softmax", axis=3),
    'expected approximate to be one of none, tanh, but found "fast"': one_op(
        "Gelu", approximate="fast"
    ),
    "expected pads to have 2 entries, but found 1": one_op("MaxPool", kernel_shape=[2], pads=[1]),
    "strides and dilations must be from 1": one_op(
        "MaxPool", kernel_shape=[2], strides=[0], ceil_mode=1
    ),
    "more than 2^48 elements": one_op("ConstantOfShape", "s", constants={"s": ints(2**40, 2**40)}),
    "the step is zero": one_op("Range", "z z z", constants={"z": np.int64(0)}),
    "the element type c64 is not supported": one_op("Cast", to=TensorProto.COMPLEX64),
    "opset 6, but the oldest that is supported is 7": one_op("Relu", opset=6),
    "more than 16384 inputs of one op": one_op("Sum", "x " * 16385),
    "more than 32 levels of nested graphs": nested(33),
    "takes 4398046511104 bytes, but 4 are given": with_weights(dims=[2**40], raw_data=b"1234"),
    "takes 1099511627776 elements, but 1 are given": with_weights(
        dims=[2**40], data_type=TensorProto.INT64, int64_data=[1]
    ),
    "has a negative size": with_weights(dims=[-1]),
    "13 axes, but at most 12": with_weights(dims=[1] * 13),
    "the element type number 99 is unknown": with_weights(data_type=99),
    'input "x" has no element type': with_input(onnx.ValueInfoProto(name="x")),
    'input "x": the element type string': with_input(
        helper.make_tensor_value_info("x", TensorProto.STRING, [1])
    ),
    'input "x": only tensors': with_input(
        helper.make_sparse_tensor_value_info("x", TensorProto.FLOAT, [1])
    ),
    "the model has no outputs": make_model([], {"x": X}, outputs=""),
}


@pytest.mark.parametrize("message", BAD_MODELS)
def test_a_bad_model_is_explained(message):
    assert message in load_error(BAD_MODELS[message])


def test_a_damaged_file_gives_an_error_or_a_result():
    nodes = [
        node("Pad", "x pads", "a", mode="reflect"),
        node("Conv", "a w b", "c", strides=[1, 2], pads=[1, 1, 0, 0], group=2),
        node("AveragePool", "c", "d", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
        node("Shape", "d", "e", end=2),
        node("Concat", "e back", "f", axis=0),
        node("Reshape", "d f", "g"),
        node("Slice", "g back zero back back", "h"),
        node("Split", "h", "i j", axis=1, num_outputs=2),
        node("Transpose", "j", "k", perm=[0, 2, 1]),
        node("MatMul", "i k", "l"),
        node("Gather", "l zero", "m", axis=1),
        node("Softmax", "m"),
    ]
    constants = {
        "pads": ints(0, 0, 1, 0, 0, 0, 1, 2),
        "w": random(2, 1, 2, 2),
        "b": floats(1, 2),
        "back": ints(-1),
        "zero": ints(0),
    }
    inputs = {"x": random(1, 2, 4, 5)}
    # The padded tensor is an output so that `survives` sees when a changed pad makes it huge.
    data = make_model(nodes, inputs, constants, outputs="y a").SerializeToString()
    assert survives(data, inputs)
    outcomes = {survives(copy, inputs) for copy in damaged_copies(data, 3000)}
    assert outcomes == {False, True}
