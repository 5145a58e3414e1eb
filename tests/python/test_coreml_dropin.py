"""`pippin.coreml`: coremltools' own API, with Pippin in the place of Apple's runtime."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import coremltools as ct
import numpy as np
import pippin
import pippin.coreml
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from coremltools.models.compute_device import (
    MLComputeDevice,
    MLCPUComputeDevice,
    MLGPUComputeDevice,
)
from coremltools.models.compute_plan import MLComputePlan, MLModelStructure
from coremltools.models.model import MLModelAsset
from PIL import Image

from coreml_builder import MODEL, WEIGHTS, convert, editing, make_program, save
from onnx_builder import assert_matches, random

X = random(2, 3)
W = random(50, 3)
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
PREDICT = """
import coremltools as ct, numpy as np
def test_predict():
    y = ct.models.CompiledMLModel({!r}).predict({{"x": np.eye(2, 3)}})["y0"]
    assert y.shape == (2, 50) and y.any()
"""


@pytest.fixture(scope="module", autouse=True)
def enabled():
    """Other files' tests get coremltools back as it was."""
    modules = [m for name, m in sys.modules.items() if name.startswith("coremltools.models.")]
    before = [dict(vars(module)) for module in modules]
    pippin.coreml.enable()
    yield
    del sys.modules["coremltools.libcoremlpython"]
    for module, names in zip(modules, before, strict=True):
        vars(module).update(names)


def loaded(build, examples, **options):
    return convert(make_program(build, examples), skip_model_load=False, **options)


def layer(x):
    return mb.relu(x=mb.linear(x=x, weight=W, name="product"))


def assert_is_layer(model):
    assert_matches(model.predict({"x": X})["y0"], np.maximum(X @ W.T, 0))


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return save(tmp_path_factory.mktemp("layer"), make_program(layer, {"x": X}))


@pytest.fixture
def model(package):
    return ct.models.MLModel(str(package))


def test_one_prediction_and_a_batch(model):
    assert model.load_duration_in_nano_seconds > 0
    assert model.last_predict_duration_in_nano_seconds is None
    assert_is_layer(model)
    assert model.last_predict_duration_in_nano_seconds > 0
    given = [X.tolist(), X.astype(np.float64), np.asfortranarray(X), -X]
    for x, result in zip(given, model.predict([{"x": x} for x in given]), strict=True):
        assert_matches(result["y0"], np.maximum(np.float32(x) @ W.T, 0))


def test_values_have_the_types_that_a_mac_gives():
    def build(half, whole, scalar):
        return (
            mb.abs(x=half),
            mb.add(x=whole, y=1),
            mb.reduce_sum_square(x=scalar),
            mb.greater(x=whole, y=1),
        )

    examples = {"half": np.zeros(2, np.float16), "whole": np.zeros(2, np.int32)}
    model = loaded(build, examples | {"scalar": np.zeros(1, np.float32)})
    inputs = {"half": np.float16([-1.5, 2]), "whole": np.float32([1, 2]), "scalar": 4}
    assert [(y.dtype, y.tolist()) for y in model.predict(inputs).values()] == [
        (np.float32, [1.5, 2]),
        (np.int32, [2, 3]),
        (np.float32, [16]),
        (np.float32, [0, 1]),
    ]
    for values in [1, 2**31], [1, np.nan]:
        with pytest.raises(pippin.Error, match='input "whole" has values that don\'t fit in int32'):
            model.predict(inputs | {"whole": values})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, '"x"'),
        ({"x": X.T}, r"Unable to compute the prediction.*\[3, 2\]"),
        ({"x": X.astype(str)}, 'input "x" must hold real numbers'),
    ],
)
def test_bad_inputs_are_named(model, inputs, message):
    with pytest.raises(RuntimeError, match=message):
        model.predict(inputs)


def test_an_optional_input_has_its_default():
    default = ct.TensorType("b", X.shape, default_value=np.full_like(X, 7))
    inputs = [ct.TensorType("a", X.shape), default]
    model = loaded(lambda a, b: mb.add(x=a, y=b), {"a": X, "b": X}, inputs=inputs)
    assert_matches(model.predict({"a": X})["y0"], X + 7)
    assert_matches(model.predict({"a": X, "b": X})["y0"], X + X)


def test_images_go_in_and_come_out():
    layouts = ct.colorlayout
    colour, gray = np.zeros((1, 3, 4, 5), np.float32), np.zeros((1, 1, 4, 5), np.float32)

    def build(bgr, gray):
        brighter = mb.add(x=gray, y=100.25)
        return mb.identity(x=bgr), mb.identity(x=bgr), brighter, mb.mul(x=gray, y=-0.5)

    model = loaded(
        build,
        {"bgr": colour, "gray": gray},
        inputs=[
            ct.ImageType("bgr", colour.shape, color_layout=layouts.BGR),
            ct.ImageType("gray", gray.shape, color_layout=layouts.GRAYSCALE),
        ],
    )
    spec = model.get_spec()
    spaces = "BGR", "RGB", "GRAYSCALE", "GRAYSCALE_FLOAT16"
    for output, space in zip(spec.description.output, spaces, strict=True):
        image = output.type.imageType
        image.height, image.width, image.colorSpace = 4, 5, space
    model = ct.models.MLModel(spec, weights_dir=model.weights_dir)

    levels = PIXELS[..., 0]
    images = model.predict({"bgr": Image.fromarray(PIXELS), "gray": Image.fromarray(levels)})
    assert [image.mode for image in images.values()] == ["RGBA", "RGBA", "L", "F"]
    opaque = np.full_like(levels, 255)
    np.testing.assert_array_equal(images["y0"], np.dstack([PIXELS, opaque]))
    np.testing.assert_array_equal(images["y1"], np.dstack([PIXELS[..., ::-1], opaque]))
    np.testing.assert_array_equal(images["y2"], np.minimum(levels + 100.0, 255))
    np.testing.assert_array_equal(images["y3"], levels * -0.5)


@pytest.mark.parametrize("labels", [["ash", "elm", "oak"], [30, -1, 2**40]])
def test_a_classifier_gives_a_label_and_a_dictionary(labels):
    x = np.float32([[1, -4, 2]])
    model = loaded(lambda x: mb.abs(x=x), {"x": x}, classifier_config=ct.ClassifierConfig(labels))
    result = model.predict({"x": x})
    scores = dict(zip(labels, [1.0, 4.0, 2.0], strict=True))
    assert result == {"classLabel": labels[1], "classLabel_probs": scores}
    assert type(result["classLabel"]) is type(labels[1])
    assert {type(score) for score in result["classLabel_probs"].values()} == {float}


def test_each_state_accumulates_by_itself():
    specs = [mb.TensorSpec((2,), types.fp16), mb.StateTensorSpec((2,), types.fp16)]

    @mb.program(specs, opset_version=ct.target.iOS18)
    def program(x, total):
        new = mb.add(x=mb.read_state(input=total), y=x)
        return mb.coreml_update_state(state=total, value=new, name="y")

    model = convert(program, skip_model_load=False)
    first, second = model.make_state(), model.make_state()
    second.write_state("total", np.float32([10, 20]))
    x = {"x": np.float32([1, 2])}
    totals = [model.predict(x, state)["y"].tolist() for state in (first, second, first)]
    assert totals == [[1, 2], [11, 22], [2, 4]]

    kept = first.read_state("total")
    model.predict(x, first)
    assert (kept.dtype, kept.tolist()) == (np.float32, [2, 4])
    with pytest.raises(pippin.Error, match=r"has shape \[2\], not \[1\]"):
        first.write_state("total", np.zeros(1))
    with pytest.raises(pippin.Error, match='no state "sum"'):
        first.read_state("sum")
    with pytest.raises(pippin.Error, match="state"):
        model.predict(x)


def test_each_function_of_a_package_predicts_and_has_a_plan(package, tmp_path):
    other = save(tmp_path, make_program(lambda z: mb.square(x=z), {"z": X}))
    functions = ct.utils.MultiFunctionDescriptor()
    functions.add_function(str(package), "main", "layer")
    functions.add_function(str(other), "main", "square")
    functions.default_function_name = "layer"
    both = str(tmp_path / "both.mlpackage")
    ct.utils.save_multifunction(functions, both)

    assert_is_layer(ct.models.MLModel(both))
    square = ct.models.MLModel(both, function_name="square")
    assert_matches(square.predict({"z": X})["y0"], X * X)
    plan = MLComputePlan.load_from_path(square.get_compiled_model_path(), ct.ComputeUnit.CPU_ONLY)
    for function in plan.model_structure.program.functions.values():
        assert sum(costs_of(plan, function).values()) == pytest.approx(1)


def test_a_pipeline_predicts_and_has_a_structure(model):
    program = make_program(lambda y0: mb.reduce_sum(x=y0, axes=[1]), {"y0": X @ W.T})
    program.functions["main"].outputs[0].set_name("total")
    pipeline = ct.utils.make_pipeline(model, convert(program))
    expected = np.maximum(X @ W.T, 0).sum(axis=1)
    assert_matches(pipeline.predict({"x": X})["total"], expected)
    compiled = pipeline.get_compiled_model_path()
    assert_matches(ct.models.CompiledMLModel(compiled).predict({"x": X})["total"], expected)
    stages = MLModelStructure.load_from_path(compiled).pipeline.sub_models
    assert [stage.program.functions["main"].inputs[0].name for _, stage in stages] == ["x", "y0"]


def test_a_compiled_model_needs_nothing_else(package, tmp_path):
    source = shutil.copytree(package, tmp_path / "source.mlpackage")
    compiled = ct.utils.compile_model(str(source), str(tmp_path / "layer.mlmodelc"))
    model = ct.models.MLModel(str(source))
    shutil.rmtree(source)
    assert_is_layer(model)
    assert_is_layer(ct.models.CompiledMLModel(compiled, ct.ComputeUnit.CPU_AND_NE))
    assert_is_layer(ct.models.CompiledMLModel.from_asset(MLModelAsset.from_path(compiled)))
    assert_matches(pippin.load(compiled).run({"x": X})["y0"], np.maximum(X @ W.T, 0))
    with pytest.raises(pippin.Error, match="has changed since it was loaded"):
        model.get_compiled_model_path()


def test_a_models_own_compiled_copy_goes_with_it(package):
    model = ct.models.MLModel(str(package))
    compiled = model.get_compiled_model_path()
    assert_is_layer(ct.models.CompiledMLModel(compiled))
    del model
    gc.collect()
    assert not os.path.exists(compiled)


def test_an_asset_is_made_from_memory(package):
    spec, weights = ((package / name).read_bytes() for name in (MODEL, WEIGHTS))
    asset = MLModelAsset.from_memory(spec, {"weights/weight.bin": weights})
    assert_is_layer(ct.models.CompiledMLModel.from_asset(asset))
    with pytest.raises(pippin.Error, match="outside the model's folder"):
        MLModelAsset.from_memory(spec, {"../weight.bin": weights})


def test_compiling_copies_no_file_from_outside(package, tmp_path):
    """Not even one that only a function other than the default names."""
    source = shutil.copytree(package, tmp_path / "source.mlpackage")
    (source / WEIGHTS).with_name("link.bin").symlink_to(package / WEIGHTS)
    with editing(source) as spec:
        value = spec.mlProgram.functions["other"].attributes["unread"]
        value.blobFileValue.fileName = "@model_path/weights/link.bin"
    with pytest.raises(pippin.Error, match=r'link\.bin" lies outside'):
        ct.utils.compile_model(str(source))


def test_what_cannot_run_is_named(tmp_path):
    apples = tmp_path / "apple.mlmodelc"
    apples.mkdir()
    (apples / "coremldata.bin").touch()
    for read in ct.models.CompiledMLModel, MLModelStructure.load_from_path:
        with pytest.raises(pippin.Error, match="only Apple's runtime reads"):
            read(str(apples))

    older = ct.target.iOS14
    with pytest.warns(RuntimeWarning, match="NeuralNetwork"):
        model = ct.convert(make_program(layer, {"x": X}, None), minimum_deployment_target=older)
    with pytest.raises(pippin.Error, match='convert_to="mlprogram"'):
        model.predict({"x": X})


def costs_of(plan, function):
    costs = {}
    for op in function.block.operations:
        usage = plan.get_compute_device_usage_for_mlprogram_operation(op)
        cost = plan.get_estimated_cost_for_mlprogram_operation(op)
        if op.operator_name == "const":
            assert (usage, cost) == (None, None)
        else:
            assert type(usage.preferred_compute_device) is MLCPUComputeDevice
            assert usage.preferred_compute_device in usage.supported_compute_devices
            costs[op.outputs[0].name] = cost.weight
    return costs


def test_a_plan_shares_out_the_cost_by_work():
    def build(x):
        small = mb.linear(x=x, weight=random(64, 256), name="small")
        return mb.relu(x=small), mb.relu(x=mb.linear(x=x, weight=random(256, 256), name="large"))

    model = loaded(build, {"x": random(256, 256)})
    plan = MLComputePlan.load_from_path(model.get_compiled_model_path(), ct.ComputeUnit.CPU_AND_NE)
    main = plan.model_structure.program.functions["main"]
    costs = costs_of(plan, main)
    assert sum(costs.values()) == pytest.approx(1)
    assert costs["large"] > 2 * costs["small"] > 0

    assert main.block.output_names == ["y0", "y1"]
    relu = main.block.operations[-1]
    assert (relu.operator_name, relu.inputs["x"].bindings[0].name) == ("relu", "large")


def test_the_devices_are_cpus_and_gpus():
    for devices in (
        MLComputeDevice.get_all_compute_devices(),
        ct.models.MLModel.get_available_compute_devices(),
    ):
        assert {type(device) for device in devices} - {MLGPUComputeDevice} == {MLCPUComputeDevice}


def test_options_hold_for_later_models():
    def result(**options):
        pippin.coreml.enable(**options)
        return ct.models.MLModel(model.package_path).predict({"x": x})["y0"].item()

    x, big = np.ones(1, np.float16), np.float16(4096)
    model = loaded(lambda x: mb.sub(x=mb.add(x=x, y=big), y=big), {"x": x})
    assert (result(precision="declared", devices="reference"), result()) == (0, 1)
    with pytest.raises(pippin.Error, match="no precision"):
        pippin.coreml.enable(precision="f8")


def python(*arguments, cwd):
    path = str(Path(pippin.__file__).parents[1])
    environment = os.environ | {"PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_a_script_runs_unchanged(package, tmp_path):
    """It is the script that imports coremltools, and it finds its neighbours and arguments."""
    (tmp_path / "app").mkdir()
    (tmp_path / "app/neighbour.py").write_text(PREDICT.format(str(package)))
    (tmp_path / "app/main.py").write_text(
        "import sys\n"
        "assert __name__ == '__main__' and 'coremltools' not in sys.modules\n"
        "import neighbour\n"
        "neighbour.test_predict()\n"
        "sys.exit(' '.join(sys.argv))\n"
    )
    command = "-m", "pippin.coreml", "--threads", "1", "app/main.py", "--threads", "-h"
    result = python(*command, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (1, "app/main.py --threads -h\n")


def test_a_suite_runs_unchanged_with_the_plugin(package, tmp_path):
    (tmp_path / "test_app.py").write_text(PREDICT.format(str(package)))
    result = python(
        "-m", "pytest", "-p", "pippin.coreml.pytest_plugin", "--assert=plain", cwd=tmp_path
    )
    assert "1 passed" in result.stdout


def test_only_the_enumerated_shapes_are_taken():
    program = make_program(lambda x: mb.abs(x=x), {"x": X}, dynamic=True)
    inputs = [ct.TensorType("x", ct.EnumeratedShapes([(2, 3), (8, 3)]))]
    model = convert(program, inputs=inputs, skip_model_load=False)
    assert_matches(model.predict({"x": random(8, 3)})["y0"], np.abs(random(8, 3)))
    with pytest.raises(pippin.Error, match="the model lists only"):
        model.predict({"x": random(5, 3)})
