"""What a Ray worker does with a batch. `make conformance-shipping` runs it on a cluster."""

import ml_dtypes
import numpy as np
import onnxruntime
import pippin
import pytest
from pippin.ray import Predictor, predict

import small_models as models
from onnx_builder import assert_matches, make_model, node, random
from small_models import assert_same, sample

X = random(7, 48)


def one_op(op, example, shape, **attributes) -> bytes:
    model = make_model([node(op, "x", **attributes)], {"x": example}, opset=17, shapes={"x": shape})
    return model.SerializeToString()


def test_columns_are_read_by_name_and_the_others_kept():
    batch = {"id": np.arange(7), "features": X.astype(np.float64)}
    result = Predictor(models.dense_layer(), columns={"x": "features"})(batch)
    assert list(result) == ["id", "y"]
    assert_same(result["id"], batch["id"])
    assert_matches(
        result["y"], *onnxruntime.InferenceSession(models.dense_layer()).run(None, {"x": X})
    )
    assert list(Predictor(models.dense_layer(), keep=["x"])({"x": X, "id": X})) == ["x", "y"]


@pytest.mark.parametrize("fixed", [1, 3, 7, 10])
def test_a_batch_is_cut_and_padded_to_a_fixed_size(fixed):
    assert_same(Predictor(one_op("Neg", X, [fixed, 48]))({"x": X})["y"], -X)


def test_rows_of_different_shapes_are_run_one_by_one():
    rows = np.fromiter((X[0, :length] for length in (3, 5, 3)), object)
    for actual, row in zip(Predictor(models.identity())({"x": rows})["y"], rows, strict=True):
        assert_same(actual, row)
    largest = Predictor(one_op("ReduceMax", X, ["rows", "length"], axes=[1], keepdims=0))
    assert_same(largest({"x": rows})["y"], np.float32([row.max() for row in rows]))


def test_types_are_those_that_a_table_can_hold():
    whole = sample((4, 2), np.int64)
    for dtype, stored in (np.uint8, np.uint8), (ml_dtypes.bfloat16, np.float32):
        assert_same(Predictor(models.identity(dtype))({"x": whole})["y"], whole.astype(stored))


@pytest.mark.parametrize(
    "model, options, batch, message",
    [
        (models.dense_layer(), {}, {"z": X}, r"no column \"x\" for input \"x\"\n.*\['z'\]"),
        (models.dense_layer(), {"columns": {"z": "x"}}, {"x": X}, 'no input "z"'),
        (models.dense_layer(), {"keep": ["id"]}, {"x": X}, 'no column "id" for keep'),
        (models.dense_layer(), {"keep": "id"}, {"x": X}, "a list of columns"),
        (models.dense_layer(), {}, {"x": X, "y": X}, 'output "y" would replace a column'),
        (models.dense_layer(), {}, {"x": X[:, :5]}, r"has shape \[7, 5\]"),
        (models.dense_layer(), {}, {"x": np.array(["a", "b"], object)}, "cannot hold these"),
        (models.identity(np.int32), {}, {"x": np.array([[2**40]])}, "cannot hold these int64"),
        (models.identity(np.int32), {}, {"x": np.array([[0.5]])}, "cannot hold these float64"),
        (models.identity(np.uint64), {}, {"x": np.array([[-1]])}, "cannot hold these int64"),
        (models.identity(np.float16), {}, {"x": np.array([[1e6]])}, "cannot hold these float64"),
        (models.identity(rank=0), {}, {"x": X}, "no axis that could count rows"),
        (one_op("Transpose", X, ["rows", 48]), {}, {"x": X}, "does not count the 7 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(model, options, batch, message):
    with pytest.raises(pippin.Error, match=message):
        Predictor(model, **options)(batch)


@pytest.mark.parametrize("option", [{"workers": 0}, {"batch_size": None}, {"precision": "f8"}])
def test_options_are_checked_before_anything_starts(option):
    with pytest.raises(pippin.Error, match=next(iter(option))):
        predict(None, "model.onnx", **option)
