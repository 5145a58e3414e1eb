"""Random ops, by their statistics. Each bound is over five standard errors wide."""

import numpy as np
import pippin
import pytest
from onnx import TensorProto

from onnx_builder import floats, make_model, node, one_op, run

COUNT = 40_000
LIKE = np.zeros((200, 200), np.float32)


@pytest.mark.parametrize(
    ("op", "attributes", "mean", "deviation"),
    [
        ("RandomNormal", {"mean": 3.0, "scale": 2.0}, 3, 2),
        ("RandomUniform", {"low": -1.0, "high": 5.0}, 2, 3**0.5),
    ],
)
def test_distributions(op, attributes, mean, deviation):
    nodes = [
        node(op, "", "a", shape=[COUNT], dtype=TensorProto.DOUBLE, **attributes),
        node(op + "Like", "x", "b", **attributes),
    ]
    a, b = run(make_model(nodes, {"x": LIKE}, outputs="a b"), {"x": LIKE})
    assert (a.dtype, a.shape, b.dtype, b.shape) == (np.float64, (COUNT,), np.float32, LIKE.shape)
    for draws in (a, b):
        assert (draws.mean(), draws.std()) == pytest.approx((mean, deviation), abs=0.06)
    assert abs(np.corrcoef(a, b.ravel())[0, 1]) < 0.03


@pytest.mark.parametrize("attributes", [{}, {"seed": 1.5}])
def test_only_a_seed_makes_runs_repeat(attributes):
    model = pippin.load(one_op("RandomNormalLike", [LIKE], **attributes).SerializeToString())
    first, second = (model.run({"x": LIKE})["y"] for _ in range(2))
    assert np.array_equal(first, second) == bool(attributes)


def test_bernoulli():
    x = np.tile(floats(0, 0.2, 1), (COUNT, 1))
    (y,) = run(one_op("Bernoulli", [x], dtype=TensorProto.BOOL), {"x": x})
    assert y.mean(0) == pytest.approx([0, 0.2, 1], abs=0.012)


def test_multinomial():
    chances = floats([0.1, 0.6, 0.3], [0.5, 0.25, 0.25])
    x = np.log(chances) + 5
    (y,) = run(one_op("Multinomial", [x], sample_size=COUNT), {"x": x})
    assert y.dtype == np.int32
    np.testing.assert_allclose([np.bincount(row) / COUNT for row in y], chances, atol=0.015)


def test_dropout_in_training():
    model = one_op("Dropout", [LIKE + 3, np.float32(0.25), np.True_], outputs="y mask")
    y, mask = run(model, {"x": LIKE + 3})
    assert mask.mean() == pytest.approx(0.75, abs=0.012)
    np.testing.assert_allclose(y, mask * 4)
