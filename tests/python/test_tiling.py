"""Running in tiles, from Python and the command line, against ONNX Runtime on the whole input."""

import os
import pty
import subprocess

import coremltools as ct
import numpy as np
import onnx
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto
from PIL import Image

import coreml_builder
from onnx_builder import assert_matches, floats, make_model, node, random, run_onnxruntime

WEIGHTS = {"w1": random(4, 2, 3, 3), "w2": random(3, 4, 3, 3) / 4}
RADIUS = 2
CONVS = [
    node("Conv", "x w1", "a", pads=[1] * 4),
    node("Relu", "a", "b"),
    node("Conv", "b w2", "y", pads=[1] * 4),
]


def model_of(nodes, shape, constants=WEIGHTS, outputs="y", dtype=np.float32, **other_shapes):
    shapes = {"x": shape} | other_shapes
    inputs = dict.fromkeys(shapes, np.zeros((), dtype))
    return make_model(nodes, inputs, constants, outputs=outputs, shapes=shapes)


def load(*arguments, **options):
    return pippin.load(model_of(*arguments, **options).SerializeToString(), threads=1)


def whole(nodes, inputs, constants=WEIGHTS, outputs="y"):
    return run_onnxruntime(make_model(nodes, inputs, constants, outputs=outputs), inputs)


@pytest.fixture(scope="module")
def convs():
    return load(CONVS, (3, 2, 16, 12))


@settings(max_examples=40)
@given(
    items=st.integers(1, 3),
    height=st.integers(16, 50),
    width=st.integers(12, 40),
    overlap=st.integers(2 * RADIUS, 11),
    data=st.data(),
)
def test_a_local_model_gives_the_whole_result(convs, items, height, width, overlap, data):
    x = random(items, 2, height, width)
    blend = data.draw(st.integers(0, overlap - 2 * RADIUS))
    (expected,) = whole(CONVS, {"x": x})
    assert_matches(convs.run_tiled({"x": x}, overlap=overlap, blend=blend)["y"], expected)


def test_too_little_overlap_shows_at_the_seams_alone(convs):
    x = random(1, 2, 16, 24)
    (expected,) = whole(CONVS, {"x": x})
    errors = abs(convs.run_tiled({"x": x}, overlap=0)["y"] - expected).max(axis=(0, 1, 2))
    assert list(np.flatnonzero(errors > 1e-4)) == [10, 11, 12, 13]


@pytest.mark.parametrize(
    ("blend", "seam"),
    [(0, [0, 0, 8, 8]), (None, [0, 2, 6, 8]), (4, [1, 3, 5, 7])],
)
def test_neighbours_cross_fade_in_the_middle_of_their_overlap(blend, seam):
    """Each tile's result is its first element throughout."""
    nodes = [node("ReduceMin", "x axes", "least"), node("Min", "x least")]
    model = load(nodes, (1, 1, 12), {"axes": np.array([2])})
    x = np.arange(20, dtype=np.float32).reshape(1, 1, 20)
    y = model.run_tiled({"x": x}, overlap=4, blend=blend)["y"]
    assert list(y.ravel()) == [0] * 8 + seam + [8] * 8


def test_what_has_no_weight_may_be_nan():
    pads = {"cut": np.array([0, 0, -1, 0, 0, -1]), "back": np.array([0, 0, 1, 0, 0, 1])}
    nodes = [node("Pad", "x cut", "inner"), node("Pad", "inner back nan")]
    model = load(nodes, (1, 1, 8), pads | {"nan": np.float32("nan")})
    y = model.run_tiled({"x": np.ones((1, 1, 30), np.float32)}, overlap=4)["y"]
    np.testing.assert_array_equal(y.ravel(), [np.nan, *[1] * 28, np.nan])


def test_each_output_has_its_own_scale_and_type():
    nodes = [
        *CONVS,
        node("Resize", "y - scales", "large"),
        node("MaxPool", "y", "small", kernel_shape=[4, 2], strides=[4, 2]),
        node("ArgMax", "y", "labels", axis=1, keepdims=0),
        node("Cast", "y", "narrow", to=TensorProto.FLOAT16),
        node("Cast", "y", "wide", to=TensorProto.DOUBLE),
    ]
    constants = WEIGHTS | {"scales": floats(1, 1, 2, 3)}
    names = "large small labels narrow wide"
    x = random(2, 2, 60, 34)
    model = load(nodes, (4, 2, 24, 16), constants, names)
    found = model.run_tiled({"x": x}, overlap=12, blend=4)
    assert list(found) == names.split()
    for y, expected in zip(found.values(), whole(nodes, {"x": x}, constants, names), strict=True):
        assert_matches(y, expected, rtol=1e-3)
    with pytest.raises(pippin.Error, match="overlap must be a multiple of 4"):
        model.run_tiled({"x": x}, overlap=6)


def test_other_inputs_are_cut_dealt_out_or_shared():
    nodes = [
        node("Resize", "mask - scales", "fine"),
        node("Mul", "x fine", "masked"),
        node("Mul", "masked gain", "scaled"),
        node("Add", "scaled bias"),
    ]
    constants = {"scales": floats(1, 1, 2, 2)}
    shapes = {"mask": (4, 1, 4, 4), "gain": (4, 3, 1, 1), "bias": ()}
    model = load(nodes, (4, 3, 8, 8), constants, **shapes)
    inputs = {
        "x": random(2, 3, 20, 14),
        "mask": random(2, 1, 10, 7),
        "gain": random(2, 3, 1, 1),
        "bias": floats(5).reshape(()),
    }
    assert_matches(model.run_tiled(inputs)["y"], *whole(nodes, inputs, constants))
    with pytest.raises(pippin.Error, match=r'"mask" has shape \[2, 1, 9, 7\], so its tiles'):
        model.run_tiled(inputs | {"mask": random(2, 1, 9, 7)})


def test_an_axis_of_another_name_is_not_taken_for_the_batch():
    nodes = [node("ReduceSum", "terms", "sum"), node("Mul", "x sum")]
    model = load(nodes, ("n", 1, 8, 8), {}, terms=("k",))
    x = random(2, 1, 20, 20)
    assert_matches(model.run_tiled({"x": x[:1], "terms": floats(2)}, batch=4)["y"], 2 * x[:1])
    assert_matches(model.run_tiled({"x": x, "terms": floats(1, 2, 3)})["y"], 6 * x)
    with pytest.raises(pippin.Error, match='"terms" may or may not have an item for each'):
        model.run_tiled({"x": x, "terms": floats(1, 2)})


def test_an_output_may_lack_channels_that_come_last():
    x = random(1, 30, 21, 3)
    model = load([node("ArgMax", "x", axis=3, keepdims=0)], (1, 16, 16, 3), {})
    assert_matches(model.run_tiled({"x": x}, axes=(1, 2))["y"], x.argmax(3))


def test_a_picture_of_1024_by_1024_is_decoded_in_tiles():
    """With the shapes of the benchmarks' decoder, and only local ops."""
    constants = {"w1": random(8, 24, 3, 3) / 8, "w2": random(768, 8, 1, 1)}
    nodes = [*CONVS[:2], node("Conv", "b w2", "c"), node("DepthToSpace", "c", blocksize=16)]
    latent = {"x": random(1, 24, 64, 64)}
    picture = load(nodes, (8, 24, 16, 16), constants).run_tiled(latent)["y"]
    assert picture.shape == (1, 3, 1024, 1024)
    assert_matches(picture, *whole(nodes, latent, constants))


def test_the_edge_is_repeated_to_fill_a_tile(convs):
    x = random(1, 2, 5, 7)
    (expected,) = whole(CONVS, {"x": np.pad(x, [(0, 0), (0, 0), (0, 11), (0, 5)], "edge")})
    assert_matches(convs.run_tiled({"x": x})["y"], expected[..., :5, :7])


def test_a_size_that_the_scale_does_not_divide_is_rounded_up():
    nodes = [node("AveragePool", "x", kernel_shape=[4], strides=[4])]
    x = random(1, 2, 41)
    (expected,) = whole(nodes, {"x": np.pad(x, [(0, 0), (0, 0), (0, 3)], "edge")}, {})
    assert_matches(load(nodes, (1, 2, 16), {}).run_tiled({"x": x})["y"], expected)


def test_channels_may_be_last_and_strided():
    nodes = [
        node("Transpose", "x", "first", perm=[0, 3, 1, 2]),
        node("Conv", "first w1", "a", pads=[1] * 4),
        node("Transpose", "a", perm=[0, 2, 3, 1]),
    ]
    model = load(nodes, (1, 16, 16, 2))
    x = random(1, 2, 30, 40).transpose(0, 2, 3, 1)[:, ::-1]
    expected = whole(nodes, {"x": x.copy()})
    assert_matches(model.run_tiled({"x": x}, axes=(1, -2))["y"], *expected)
    with pytest.raises(pippin.Error, match="axis 1 is not cut, and must have size 16"):
        model.run_tiled({"x": x})


def test_a_flexible_model_takes_any_tile_and_batch():
    model = load(CONVS, ("n", 2, "h", "w"))
    x = random(1, 2, 50, 41)
    seen = []
    found = model.run_tiled(
        {"x": x}, tile=(32, 20), overlap=8, batch=4, progress=lambda *counts: seen.append(counts)
    )
    assert_matches(found["y"], *whole(CONVS, {"x": x}))
    assert seen == [(0, 6), (4, 6), (6, 6)]
    with pytest.raises(pippin.Error, match="has no fixed size"):
        model.run_tiled({"x": x})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overlap": 12}, "overlap must be from 0 to 11, not 12"),
        ({"overlap": -1}, "overlap must be from 0"),
        ({"overlap": 0.25}, "overlap must be a whole number"),
        ({"overlap": 4, "blend": 5}, "blend must be from 0 to the overlap of 4"),
        ({"tile": 8}, "tile size is 8, but axis 2 .* is fixed at 16"),
        ({"tile": (16, 12, 1)}, "3 sizes, but 2 axes"),
        ({"batch": 0}, "batch size must be 1 or more"),
        ({"axes": 0}, "cannot cut axis 0"),
        ({"axes": (2, 4)}, "cannot cut axis 4"),
        ({"axes": (2, -2)}, "axis 2 is named twice"),
        ({"progress": "yes"}, "progress must be"),
    ],
)
def test_says_what_is_wrong_with_an_option(convs, options, message):
    with pytest.raises(pippin.Error, match=message):
        convs.run_tiled({"x": random(1, 2, 40, 40)}, **options)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, '"x"'),
        ({"x": random(2, 40, 40)}, "takes 4 axes"),
        ({"x": random(1, 2, 0, 40)}, "is empty"),
        ({"x": random(1, 2, 40, 40, dtype=np.float64)}, "has type f64"),
    ],
)
def test_says_what_is_wrong_with_an_input(convs, inputs, message):
    with pytest.raises(pippin.Error, match=message):
        convs.run_tiled(inputs)


@pytest.mark.parametrize("last", [node("Flatten", "x"), node("Conv", "x w1")])
def test_refuses_an_output_that_is_no_tile(last):
    with pytest.raises(pippin.Error, match=r'output "y" .* cannot be pieced together'):
        load([last], (1, 2, 16, 16)).run_tiled({"x": random(1, 2, 40, 40)})


def test_can_be_ended_between_runs(convs):
    x = {"x": random(1, 2, 40, 40)}
    token = pippin.CancelToken()
    with pytest.raises(pippin.Cancelled):
        convs.run_tiled(x, progress=lambda done, _: done and token.cancel(), cancel=token)
    with pytest.raises(ZeroDivisionError):
        convs.run_tiled(x, progress=lambda done, total: 1 / (total - done))


def test_draws_a_bar_when_asked(convs, capsys):
    convs.run_tiled({"x": random(1, 2, 40, 12)})
    assert capsys.readouterr().err == ""
    convs.run_tiled({"x": random(1, 2, 40, 12)}, progress=True)
    _, first, last = capsys.readouterr().err.split("\r")
    assert first == f"[{' ' * 30}] 0/3 tiles"
    assert last.startswith(f"[{'#' * 30}] 3/3 tiles in ") and last.endswith("\n")


class TestCommand:
    @pytest.fixture(autouse=True)
    def files(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        onnx.save(model_of(CONVS, ("n", 2, "h", "w")), "convs.onnx")
        np.save("x.npy", random(1, 2, 50, 41))

    def test_gives_the_whole_result(self, cli):
        tiling = ["--tile=32x20", "--tile-axes=2,3", "--tile-batch=4", "--overlap=6", "--blend=2"]
        cli("run", "convs.onnx", "-i", "x.npy", "-o", "y.npy", *tiling)
        assert_matches(np.load("y.npy"), *whole(CONVS, {"x": np.load("x.npy")}))

    def test_a_picture_keeps_its_size(self, cli, tmp_path):
        program = coreml_builder.make_program(
            lambda x: mb.mul(x=x, y=2.0), {"x": np.zeros((1, 3, 8, 8), np.float32)}
        )
        package = coreml_builder.save(tmp_path, program, inputs=[ct.ImageType("x", (1, 3, 8, 8))])
        pixels = np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8)
        Image.fromarray(pixels).save("large.png")
        cli("run", package, "-i", "large.png", "--tiled", "-o", "y.npy")
        assert_matches(np.load("y.npy"), np.float32(2) * pixels.transpose(2, 0, 1)[None])

    def test_a_terminal_gets_a_bar_that_is_erased(self, cli):
        terminal, screen = pty.openpty()
        command = [cli.program, "run", "convs.onnx", "-i", "x.npy", "--tile", "32"]
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=screen, check=True)
        os.close(screen)
        with open(terminal, "rb", buffering=0) as shown:
            *_, last, blank, after = shown.read(4096).decode().split("\r")
        assert "] 4/4 tiles" in last
        assert (blank, after) == (" " * len(last.rstrip()), "")

    @pytest.mark.parametrize(
        "option", ["--tile=8by8", "--tile=8x", "--overlap=-1", "--tile-axes=0"]
    )
    def test_wrong_usage(self, cli, option):
        assert option.split("=")[0] in cli.error("run", "convs.onnx", option, status=2)
