"""Reading Core ML packages: what they describe, which files they may read, and bad input."""

import json
import shutil
import struct

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb

from coreml_builder import MODEL, WEIGHTS, editing, make_program, operations, save
from onnx_builder import DEVICES, assert_matches, damaged_copies, load_error, random, survives

X = random(2, 3)
W = random(5, 3)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def product(weight=W):
    return make_program(lambda x: mb.linear(x=x, weight=weight, name="product"), {"x": X})


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save(tmp_path_factory.mktemp("original"), product())


@pytest.fixture
def package(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model.mlpackage")


def assert_is_product(path, weight=W, **options):
    assert_matches(pippin.load(path, **options).run({"x": X})["y0"], X @ weight.T)


def weight_value(spec):
    values = [op.attributes["val"] for op in operations(spec, "const")]
    return next(value for value in values if value.HasField("blobFileValue"))


@pytest.mark.parametrize("size", [4, 40], ids=["inline", "blob"])
@pytest.mark.parametrize("dtype", "?bBhHief", ids=lambda dtype: np.dtype(dtype).name)
def test_constants_of_each_type_are_read(tmp_path, dtype, size):
    values = np.arange(-2, size - 2).astype(dtype)
    zero = {"x": np.zeros(1, np.float32)}
    program = make_program(lambda x: mb.add(x=x, y=mb.cast(x=values, dtype="fp32")), zero)
    result = pippin.load(save(tmp_path, program)).run(zero)["y0"]
    assert_matches(result, values.astype(np.float32))


def test_metadata_is_read(package):
    with editing(package) as spec:
        metadata = spec.description.metadata
        metadata.Clear()
        metadata.author, metadata.license = "Åsa", "MIT"
        metadata.shortDescription, metadata.versionString = "A product", "2.1"
        metadata.userDefined["key"] = "value"
    assert pippin.load(package).metadata == {
        "author": "Åsa",
        "license": "MIT",
        "description": "A product",
        "version": "2.1",
        "key": "value",
    }


@pytest.mark.parametrize(
    "shape",
    [(ct.RangeDim(2, 4), 3), ct.EnumeratedShapes([(2, 3), (4, 3)])],
    ids=["range", "enumerated"],
)
def test_a_flexible_size_is_held_to_its_range(tmp_path, shape):
    program = make_program(lambda x: mb.relu(x=x), {"x": X}, dynamic=True)
    model = pippin.load(save(tmp_path, program, inputs=[ct.TensorType("x", shape)]))
    for rows in (2, 4):
        assert_matches(model.run({"x": random(rows, 3)})["y0"], np.maximum(random(rows, 3), 0))
    for rows in (1, 5):
        with pytest.raises(pippin.Error, match='axis 0 of input "x" is out of range'):
            model.run({"x": random(rows, 3)})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("labels", [["red", "green", "blue"], [7, 0, -2]])
def test_a_classifier_gives_its_probabilities_and_labels(tmp_path, labels, device):
    picture = np.arange(24, dtype=np.float32).reshape(1, 3, 2, 4)
    program = make_program(lambda x: mb.reduce_mean(x=x, axes=[2, 3]), {"x": picture})
    inputs = [ct.ImageType("x", picture.shape, scale=0.5)]
    config = ct.ClassifierConfig(labels)
    model = pippin.load(
        save(tmp_path, program, inputs=inputs, classifier_config=config), devices=device
    )
    assert model.labels == tuple(map(str, labels))
    results = model.run({"x": picture})
    assert list(results) == ["classLabel_probs"]
    assert_matches(results["classLabel_probs"], picture.mean((2, 3)) / 2)


def test_a_function_is_chosen_by_name_or_by_default(original, tmp_path):
    descriptor = ct.utils.MultiFunctionDescriptor()
    descriptor.add_function(str(original), "main", "plain")
    descriptor.add_function(str(save(tmp_path, product(-W))), "main", "negated")
    descriptor.default_function_name = "plain"
    both = tmp_path / "both.mlpackage"
    ct.utils.save_multifunction(descriptor, str(both))
    assert_is_product(both)
    assert_is_product(both, -W, function="negated")
    assert 'no function "main"\nhint: its functions are: negated, plain' in load_error(
        both, function="main"
    )


def test_the_model_file_loads_by_itself(package):
    assert_is_product(package / MODEL)
    assert "a Core ML model, not an ONNX one" in load_error((package / MODEL).read_bytes())


def test_the_manifest_says_where_the_model_is(package):
    (package / "Data/com.apple.CoreML").rename(package / "Data/org.example")
    manifest = package / "Manifest.json"
    manifest.write_text(manifest.read_text().replace("com.apple.CoreML", "org.example"))
    assert_is_product(f"{package}/")


def test_the_hugging_face_cache_loads(original, tmp_path):
    package = shutil.copytree(original, tmp_path / "snapshots/main/model.mlpackage")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate([path for path in package.rglob("*") if path.is_file()]):
        file.symlink_to(file.rename(tmp_path / f"blobs/{number}"))
    assert_is_product(package)


@pytest.mark.parametrize(
    "name", ["@model_path/../../../outside.bin", "{outside}", "@model_path/link"]
)
def test_weights_outside_the_package_are_refused(package, name):
    outside = shutil.copy(package / WEIGHTS, package.parent / "outside.bin")
    (package / MODEL).with_name("link").symlink_to(outside)
    with editing(package) as spec:
        weight_value(spec).blobFileValue.fileName = name.format(outside=outside)
    assert "lies outside the model's folder" in load_error(package)


def manifest(path, version="1.0.0"):
    items = {"root": {"path": path}}
    fields = {"fileFormatVersion": version, "rootModelIdentifier": "root", "itemInfoEntries": items}
    return json.dumps(fields).encode()


def patched(offset, layout, value):
    """Changes a field of the first blob's record."""
    field = struct.pack(layout, value)
    return lambda data: data[: 64 + offset] + field + data[64 + offset + len(field) :]


# A file's new bytes, a function of its old ones, or None to remove it.
BAD_FILES = [
    ("Manifest.json", None, "the package has no Manifest.json"),
    ("Manifest.json", LFS_POINTER, "Manifest.json: the file is a Git LFS pointer"),
    ("Manifest.json", lambda data: data[:50], "it is cut off, or is not JSON"),
    ("Manifest.json", b"[" * 200_000 + b"]" * 200_000, '"fileFormatVersion" is missing'),
    ("Manifest.json", manifest(7), '"path" is not a string'),
    ("Manifest.json", manifest("model", "2.0.0"), "expected version 1 of the format"),
    ("Manifest.json", manifest("../../model.mlmodel"), "lies outside the package"),
    ("Manifest.json", manifest("/model.mlmodel"), "lies outside the package"),
    (MODEL, None, "model.mlmodel is missing"),
    (MODEL, b"", "model.mlmodel: the file is empty"),
    (MODEL, LFS_POINTER, "model.mlmodel: the file is a Git LFS pointer"),
    (MODEL, lambda data: data[:-10], "model.mlmodel: the file is cut off"),
    (MODEL, b"\x08\x09", "holds no Core ML model"),
    (WEIGHTS, None, 'weight file "weights/weight.bin": it is missing'),
    (WEIGHTS, LFS_POINTER, 'weight.bin": the file is a Git LFS pointer'),
    (WEIGHTS, b"<html></html>", 'weight.bin": the file is an HTML page'),
    (WEIGHTS, lambda data: data[:-1], "60 bytes are needed at offset 128, but the file has 187"),
    (WEIGHTS, patched(0, "<I", 0), "there is no blob at offset 64"),
    (WEIGHTS, patched(4, "<I", 1), "expected f32 at offset 64, but found f16"),
    (WEIGHTS, patched(8, "<Q", 56), "f32[5, 3] takes 60 bytes, but 56 are given"),
    (WEIGHTS, patched(16, "<Q", 2**64 - 8), "cut off, or the model is damaged"),
]


@pytest.mark.parametrize(
    ("name", "change", "message"), BAD_FILES, ids=[row[2] for row in BAD_FILES]
)
def test_a_bad_file_is_called_what_it_is(package, name, change, message):
    file = package / name
    if change is None:
        file.unlink()
    else:
        file.write_bytes(change(file.read_bytes()) if callable(change) else change)
    error = load_error(package)
    assert error.startswith(str(package)) and message in error


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("neuralNetwork", "NeuralNetwork, the older format"),
        ("neuralNetworkClassifier", 'convert_to="mlprogram"'),
        ("treeEnsembleRegressor", "a Core ML tree ensemble"),
        ("wordTagger", "a Core ML model of kind 2001"),
    ],
)
def test_another_kind_of_model_is_named(package, kind, message):
    with editing(package) as spec:
        getattr(spec, kind).SetInParent()
    assert message in load_error(package)
    assert message in load_error(package / MODEL)


def test_a_folder_that_is_no_package_is_named(tmp_path):
    assert "not a Core ML package" in load_error(tmp_path)
    (tmp_path / "model.mlmodelc").mkdir()
    assert "compiled Core ML model (.mlmodelc)" in load_error(tmp_path / "model.mlmodelc")


def test_all_unsupported_ops_are_listed_at_once(package):
    with editing(package) as spec:
        op = operations(spec, "linear")[0]
        op.type = "twist"
        op.blocks.add().operations.add(type="twist").blocks.add().operations.add(type="bend")
    assert "unsupported ops: bend (1), twist (2)" in load_error(package)


def test_deep_nesting_is_refused(package):
    with editing(package) as spec:
        op = operations(spec)[0]
        for _ in range(33):
            op = op.blocks.add().operations.add(type="cond")
    assert "more than 32 levels of nested blocks" in load_error(package)


def test_an_ops_error_names_it(package):
    with editing(package) as spec:
        shape = weight_value(spec).type.tensorType.dimensions
        shape[0].constant.size, shape[1].constant.size = 3, 5
    expected = 'linear "product": matmul: the inner sizes differ, given f32[2, 3] and f32[5, 3]'
    assert expected in load_error(package)


@pytest.mark.parametrize(("name", "count"), [(MODEL, 1000), (WEIGHTS, 100), ("Manifest.json", 100)])
def test_a_damaged_package_gives_an_error_or_a_result(tmp_path, name, count):
    def build(x):
        x = mb.conv(x=x, weight=random(4, 2, 2), pad_type="same", strides=[2])
        x = mb.max_pool(x=x, kernel_sizes=[2], pad_type="custom", pad=[1, 1], ceil_mode=True)
        x = mb.slice_by_index(x=x, begin=[0, 0, 1], end=[1, 4, 4])
        x = mb.concat(values=mb.split(x=x, num_splits=2, axis=1), axis=2, interleave=True)
        return mb.layer_norm(x=mb.reshape(x=x, shape=[1, -1]), axes=[1])

    inputs = {"x": random(1, 2, 6)}
    config = ct.ClassifierConfig(list(range(12)))
    package = save(tmp_path, make_program(build, inputs), classifier_config=config)
    assert survives(package, inputs)
    file = package / name
    outcomes = set()
    for copy in damaged_copies(file.read_bytes(), count):
        file.unlink()  # An earlier model may still have it mapped.
        file.write_bytes(copy)
        outcomes.add(survives(package, inputs))
    assert outcomes == {False, True}
