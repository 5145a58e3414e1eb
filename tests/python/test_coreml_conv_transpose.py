"""Transposed convolution, against scattering each tap with NumPy."""

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import get_new_symbol

from coreml_builder import make_program, save
from onnx_builder import DEVICES, assert_matches, random


def scattered(x, weight, bias, strides, dilations, groups, pad):
    """A negative amount in `pad` extends the result."""
    sizes = np.array(x.shape[2:])
    full = (sizes - 1) * strides + (np.array(weight.shape[2:]) - 1) * dilations + 1
    y = np.zeros((len(x), len(bias), *full + 8))
    parts = x.reshape(len(x), groups, -1, *sizes)
    for tap in np.ndindex(weight.shape[2:]):
        matrices = weight[(..., *tap)].reshape(groups, -1, weight.shape[1])
        product = np.einsum("ngc...,gco->ngo...", parts, matrices).reshape(len(x), -1, *sizes)
        starts = np.multiply(tap, dilations)
        y[(..., *map(slice, starts, starts + sizes * strides, strides))] += product
    y = y[(..., *map(slice, pad[::2], full - pad[1::2]))]
    return np.float32(y + bias.reshape(-1, *[1] * len(sizes)))


def random_layers(channels, axes, count):
    rng = np.random.default_rng(axes)
    for _ in range(count):
        groups = int(rng.choice([1, 1, 2, channels]))
        outputs = int(rng.choice([1, 3, 16]))
        strides = rng.integers(1, 4, axes)
        is_even = rng.random() < 0.4
        window = strides * rng.integers(1, 3, axes) if is_even else rng.integers(1, 5, axes)
        yield {
            "weight": random(channels, outputs, *window),
            "bias": random(outputs * groups),
            "strides": strides,
            "dilations": np.ones(axes, int) if is_even else rng.integers(1, 4, axes),
            "groups": groups,
            "pad": rng.integers(0, 2, 2 * axes),
        }


def assert_all_match(package, x, expected):
    for device in DEVICES:
        results = pippin.load(package, devices=device).run({"x": x}).values()
        for actual, array in zip(results, expected, strict=True):
            assert_matches(actual, array, atol=1e-4)


@pytest.mark.parametrize(("axes", "count"), [(1, 24), (2, 16), (3, 4)])
def test_any_stride_dilation_and_grouping_at_any_size(tmp_path, axes, count):
    layers = list(random_layers(4, axes, count))
    shape = [2, 4, *(get_new_symbol() for _ in range(axes))]

    @mb.program([mb.TensorSpec(shape)], opset_version=ct.target.iOS18)
    def program(x):
        return [mb.conv_transpose(x=x, pad_type="custom", **layer) for layer in layers]

    ranges = [2, 4, *(ct.RangeDim(3, 9) for _ in range(axes))]
    package = save(tmp_path, program, inputs=[ct.TensorType("x", ranges)])
    for sizes in ([3, 4, 3], [6, 3, 4]):
        x = random(2, 4, *sizes[:axes])
        assert_all_match(package, x, [scattered(x, **layer) for layer in layers])


@pytest.mark.parametrize("outputs", [2, 16])
def test_padding_follows_from_the_output_shape(tmp_path, outputs):
    x = random(1, 3, 4, 5)
    layer = {"weight": random(3, outputs, 4, 6), "bias": random(outputs), "strides": [2, 3]}
    pads = [
        ({"pad_type": "same"}, [1, 1, 1, 2]),
        ({"pad_type": "same", "output_shape": [1, outputs, 7, 13]}, [1, 2, 2, 3]),
        ({"pad_type": "valid"}, [0, 0, 0, 0]),
        ({"pad_type": "valid", "output_shape": [1, outputs, 11, 20]}, [0, -1, 0, -2]),
        # Whole phases then read nothing but padding.
        ({"pad_type": "custom", "pad": [9, 0, 0, 17]}, [9, 0, 0, 17]),
    ]

    def build(x):
        return [mb.conv_transpose(x=x, **layer, **how) for how, _ in pads]

    expected = [scattered(x, **layer, dilations=1, groups=1, pad=pad) for _, pad in pads]
    assert_all_match(save(tmp_path, make_program(build, {"x": x})), x, expected)


@pytest.mark.parametrize(("dtype", "window"), [(np.float32, 6), (np.float16, 3)])
def test_large_weights_are_read_through_views(tmp_path, dtype, window):
    x = random(1, 48, 14, 14) / 8
    layer = {
        "weight": random(48, 96, window, window, dtype=dtype),
        "bias": random(96, dtype=dtype),
        "strides": [2, 2],
        "pad": [1, 1, 1, 1],
    }
    program = make_program(lambda x: mb.conv_transpose(x=x, pad_type="custom", **layer), {"x": x})
    actual = pippin.load(save(tmp_path, program)).run({"x": x})["y0"]
    assert_matches(actual, scattered(x, **layer, dilations=1, groups=1), atol=1e-3)


def test_an_infinity_reaches_only_the_outputs_under_its_window(tmp_path):
    x = np.float32([[[1, np.inf, 1]]])
    weight = np.ones((1, 1, 3), np.float32)
    program = make_program(lambda x: mb.conv_transpose(x=x, weight=weight, strides=[2]), {"x": x})
    assert_all_match(save(tmp_path, program), x, [np.float32([[[1, 1, *[np.inf] * 3, 1, 1]]])])
