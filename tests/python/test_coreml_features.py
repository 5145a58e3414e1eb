"""What a Core ML model describes around its programs: pipelines, optional inputs and pictures."""

import json
import subprocess

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.proto import FeatureTypes_pb2, Model_pb2
from PIL import Image

from coreml_builder import convert, editing, make_program, operations, save
from onnx_builder import DEVICES, assert_matches, load_error, random

X = random(2, 3)


def test_an_optional_input_may_be_left_out(tmp_path):
    program = make_program(lambda x, y: mb.add(x=x, y=y), {"x": X, "y": X})
    inputs = [
        ct.TensorType("x", X.shape),
        ct.TensorType("y", X.shape, default_value=np.full((2, 3), 2.5, np.float32)),
    ]
    model = pippin.load(save(tmp_path, program, inputs=inputs))
    assert [spec.is_optional for spec in model.inputs] == [False, True]
    assert_matches(model.run({"x": X})["y0"], X + 2.5)
    assert_matches(model.run({"x": X, "y": X})["y0"], 2 * X)
    with pytest.raises(pippin.Error, match='input "x" is missing'):
        model.run({"y": X})


def test_a_custom_layer_is_named(tmp_path):
    package = save(tmp_path, make_program(lambda x: mb.relu(x=x), {"x": X}))
    with editing(package) as spec:
        op = operations(spec, "relu")[0]
        op.type = "custom_layer"
        op.attributes["class_name"].immediateValue.tensor.strings.values.append("Twist")
    error = load_error(package)
    assert "is a custom layer (Twist)" in error and "ML Program" in error


def test_a_pipeline_chains_its_programs(tmp_path):
    a, b = random(5, 3), random(4, 5)
    first = make_program(lambda x: mb.linear(x=x, weight=a), {"x": X})
    second = make_program(
        lambda y0, x: [mb.relu(x=x), mb.linear(x=y0, weight=b)][::-1], {"y0": X @ a.T, "x": X}
    )
    for number, output in enumerate(second.functions["main"].outputs):
        output.set_name(f"z{number}")
    package = tmp_path / "pipeline.mlpackage"
    ct.utils.make_pipeline(convert(first), convert(second)).save(str(package))
    results = pippin.load(package).run({"x": X})
    assert list(results) == ["z0", "z1"]
    assert_matches(results["z0"], X @ a.T @ b.T)
    assert_matches(results["z1"], np.maximum(X, 0))

    with editing(package) as spec:
        spec.pipeline.models[1].neuralNetwork.SetInParent()
    assert "stage 1 of the pipeline: this is a Core ML NeuralNetwork" in load_error(package)
    with editing(package) as spec:
        del spec.pipeline.models[1]
    assert 'no input or earlier stage gives a tensor "z0"' in load_error(package)


# As centre, width and height. The second overlaps the first by 0.6, and the third by 0.82.
BOXES = np.float32([[5, 5, 4, 4], [6, 5, 4, 4], [5.4, 5, 4, 4], [20, 20, 2, 2], [40, 40, 2, 2]])
SCORES = np.float32([[0.9, 0], [0.8, 0], [0, 0.7], [0.95, 0], [0, 0.1]])


def detector(folder, per_class=False, rows=None):
    """Laid out as YOLO's exports are: a program, and then a model of suppression."""
    examples = {"scores": SCORES, "boxes": BOXES}
    package = save(
        folder, make_program(lambda scores, boxes: [mb.abs(x=scores), mb.abs(x=boxes)], examples)
    )
    with editing(package) as spec:
        program = Model_pb2.Model.FromString(spec.SerializeToString())
        spec.pipeline.models.append(program)
        stage = spec.pipeline.models.add(specificationVersion=spec.specificationVersion)
        stage.description.input.extend(program.description.output)
        for name in ("iou", "least"):
            feature = stage.description.input.add(name=name)
            feature.type.doubleType.SetInParent()
            spec.description.input.append(feature)
        for name, columns in [("confidence", 2), ("coordinates", 4)]:
            array = stage.description.output.add(name=name).type.multiArrayType
            array.dataType = FeatureTypes_pb2.ArrayFeatureType.FLOAT32
            for least, most in [rows or (0, -1), (columns, columns)]:
                array.shapeRange.sizeRanges.add(lowerBound=least, upperBound=most)
        del spec.description.output[:]
        spec.description.output.extend(stage.description.output)

        nms = stage.nonMaximumSuppression
        nms.pickTop.perClass = per_class
        nms.iouThreshold, nms.confidenceThreshold = 0.5, 0.25
        nms.confidenceInputFeatureName, nms.coordinatesInputFeatureName = "y0", "y1"
        nms.iouThresholdInputFeatureName, nms.confidenceThresholdInputFeatureName = "iou", "least"
        nms.confidenceOutputFeatureName = "confidence"
        nms.coordinatesOutputFeatureName = "coordinates"
    return package


@pytest.mark.parametrize(
    ("options", "thresholds", "kept"),
    [
        ({}, {}, [3, 0]),
        ({}, {"iou": 0.7, "least": 0.05}, [3, 0, 1, 4]),
        ({}, {"least": 0.99}, []),
        ({"per_class": True}, {}, [3, 0, 2]),
        ({"rows": (0, 1)}, {}, [3]),
        ({"rows": (3, 3)}, {}, [3, 0, None]),
    ],
)
def test_a_detector_is_followed_by_suppression(tmp_path, options, thresholds, kept):
    package = detector(tmp_path, **options)
    inputs = {"scores": SCORES, "boxes": BOXES} | {k: np.array([v]) for k, v in thresholds.items()}
    for device in DEVICES:
        results = pippin.load(package, devices=device).run(inputs)
        for name, source in [("confidence", SCORES), ("coordinates", BOXES)]:
            rows = [0 * source[0] if row is None else source[row] for row in kept]
            assert_matches(results[name], np.float32(rows).reshape(-1, source.shape[1]))


@pytest.mark.parametrize(
    ("shape", "size", "box", "note"),
    [
        ((1, 3, 8, 8), (40, 24), (8, 0, 32, 24), "to 13 x 8, and cropped to the central 8 x 8"),
        ((1, 3, 8, 12), (6, 4), (0, 0, 6, 4), "resized from 6 x 4 to 12 x 8"),
        (ct.EnumeratedShapes([(1, 3, 8, 8), (1, 3, 16, 16)]), (16, 16), None, None),
        (ct.EnumeratedShapes([(1, 3, 8, 8), (1, 3, 16, 16)]), (12, 12), (0, 0, 12, 12), "to 8 x 8"),
    ],
)
def test_a_photo_is_fitted_to_the_model(tmp_path, cli, shape, size, box, note):
    usual = getattr(shape, "default", shape)
    example = {"x": np.zeros(usual, np.float32)}
    program = make_program(lambda x: mb.abs(x=x), example, dynamic=usual is not shape)
    package = save(tmp_path, program, inputs=[ct.ImageType("x", shape)])
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8))
    photo.save(tmp_path / "photo.png")

    command = ["run", package, "-i", tmp_path / "photo.png", "-o", tmp_path / "y.npy", "--json"]
    result = subprocess.run([cli.program, *command], capture_output=True, text=True, check=True)
    notes = json.loads(result.stdout)["notes"]
    assert result.stderr == "".join(f"note: {line}\n" for line in notes)
    assert note in "".join(notes) if note else notes == []
    planes = [plane.convert("F") for plane in photo.split()]
    if box:
        planes = [plane.resize((usual[3], usual[2]), Image.BILINEAR, box) for plane in planes]
    assert_matches(np.load(tmp_path / "y.npy"), np.stack(planes)[None], 1e-4, 1e-3)


def test_an_output_that_is_listed_twice_is_given_once(tmp_path):
    package = save(tmp_path, make_program(lambda x: mb.abs(x=x), {"x": X}))
    with editing(package) as spec:
        spec.mlProgram.functions["main"].block_specializations["CoreML8"].outputs.append("y0")
    assert list(pippin.load(package).run({"x": X})) == ["y0"]


def test_a_symbolic_constant_that_has_a_value_is_a_constant(tmp_path):
    package = save(tmp_path, make_program(lambda x: mb.add(x=x, y=2.0), {"x": X}))
    with editing(package) as spec:
        operations(spec, "const")[0].type = "_const_symbolic"
    assert_matches(pippin.load(package).run({"x": X})["y0"], X + 2)
