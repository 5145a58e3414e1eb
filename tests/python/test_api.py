"""Loading a model in Python, what it says of itself, and its errors."""

import gc
import os
import pickle
import re
import subprocess
import sys
from types import MappingProxyType

import numpy as np
import pippin
import pytest
from PIL import Image

import small_models as models
from small_models import assert_same, sample, saved


@pytest.fixture(scope="module")
def model():
    return pippin.load(models.sum_and_difference())


@pytest.mark.parametrize("as_path", [str, lambda path: path])
def test_loads_from_a_path(tmp_path, as_path):
    path = saved(tmp_path / os.fsdecode(b"mod\xe8le.onnx"), models.identity())
    x = sample((2, 3))
    assert_same(pippin.load(as_path(path)).run({"x": x})["y"], x)


def test_does_not_depend_on_the_bytes_that_it_was_loaded_from():
    content = bytearray(models.dense_layer())
    model = pippin.load(content)
    content[:] = bytes(len(content))
    y = model.run({"x": np.eye(48, dtype=np.float32)})["y"]
    np.testing.assert_array_equal(y, np.maximum(models.WEIGHTS, 0))


def test_describes_itself(model):
    f32 = np.dtype(np.float32)
    assert model.inputs == [pippin.TensorSpec(name, f32, ("rows", 3)) for name in "ba"]
    assert [spec.name for spec in model.outputs] == ["sum", "difference"]
    assert model.metadata["purpose"] == "testing"
    assert model.labels is None
    assert "b: float32[rows, 3]" in repr(model)


@pytest.mark.parametrize("devices", [None, "cpu", "reference", "CPU_ONLY"])
def test_returns_outputs_in_the_models_order(devices):
    model = pippin.load(models.sum_and_difference(), devices=devices, precision="f32", threads=2)
    a, b = sample((4, 3)), sample((4, 3), seed=1)
    outputs = model.run(MappingProxyType({"a": a, "b": b}))
    assert list(outputs) == ["sum", "difference"]
    assert_same(outputs["sum"], b + a)
    assert_same(outputs["difference"], b - a)


def test_outputs_belong_to_the_caller():
    model = pippin.load(models.identity())
    x = sample((8, 8))
    first = model.run({"x": x})["y"]
    assert not np.shares_memory(first, x)
    model.run({"x": x + 1})
    del model
    gc.collect()
    assert_same(first, x)
    assert first.flags.writeable


def test_classifies_the_example_picture(digits, seven):
    model = pippin.load(digits)
    (picture,) = model.inputs
    pixels = np.asarray(Image.open(seven).convert("L"), picture.dtype).reshape(picture.shape)
    (scores,) = model.run({picture.name: pixels}).values()
    assert model.labels[scores.argmax()] == "seven"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("absent.onnx", {}, "absent.onnx"),
        (os.fsdecode(b"absent\xff.onnx"), {}, "absent"),
        ("a\0b", {}, "null byte"),
        (models.dense_layer()[:100], {}, "cut"),
        (models.unsupported(), {}, "NoSuchOp"),
        (7, {}, "a path or ONNX bytes"),
        (models.identity(), {"devices": "abacus"}, "abacus"),
        (models.identity(), {"devices": 0}, "devices must be a str"),
        (models.identity(), {"precision": "f8"}, "f8"),
        (models.identity(), {"threads": -1}, "threads"),
        (models.identity(), {"threads": 1.5}, "threads"),
        (models.identity(), {"threads": 2**40}, "threads"),
        (models.identity(), {"function": "other"}, "function"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refuses_to_load(source, options, message):
    with pytest.raises(pippin.Error, match=message):
        pippin.load(source, **options)


GOOD = sample((2, 3))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"b": GOOD}, 'input "a" is missing'),
        ({"b": GOOD, "a": GOOD, "c": GOOD}, 'no input "c"'),
        ({"b": GOOD, "a": GOOD.T}, "shape [3, 2]"),
        ({"b": GOOD, "a": GOOD[:1]}, "rows"),
        ({"b": GOOD, "a": GOOD.astype(np.float64)}, "type f64"),
        ({"b": GOOD, "a": GOOD.astype(np.complex64)}, 'input "a": has the element type complex64'),
        ({"b": GOOD, "a": None}, "element type object"),
        ({"b": GOOD, "a": [[1], [2, 3]]}, 'input "a": is not an array'),
        ({"b": GOOD, "a": np.zeros((1,) * 13, np.float32)}, "13 axes"),
        ({0: GOOD}, "0 is not a name"),
        (GOOD, 'pass {"b": ..., "a": ...}'),
    ],
)
def test_refuses_wrong_inputs(model, inputs, message):
    with pytest.raises(pippin.Error, match=re.escape(message)):
        model.run(inputs)


def test_an_error_is_a_runtime_error_that_can_cross_processes():
    error = pickle.loads(pickle.dumps(pippin.Error("message")))
    assert isinstance(error, pippin.Error) and isinstance(error, RuntimeError)
    assert str(error) == "message"


def test_the_environment_caps_the_instruction_set():
    result = subprocess.run(
        [sys.executable, "-c", "import pippin; print(pippin.isa())"],
        env=os.environ | {"PIPPIN_ISA": "portable"},
        capture_output=True,
        text=True,
    )
    assert (result.stdout, result.stderr) == ("portable\n", "")
