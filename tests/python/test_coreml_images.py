"""Core ML's image ops, against NumPy that follows their definitions."""

import itertools
from fractions import Fraction

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb

from coreml_builder import make_program, save
from onnx_builder import DEVICES, assert_matches, floats, random

X = random(2, 3, 5, 10)
MODES = ["STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "DEFAULT", "OFFSET_CORNERS", "UNALIGN_CORNERS"]
SIZES = [(1, 1), (5, 20), (3, 7), (12, 10)]
SCALES = [(2, 3), (1, 1), (0.5, 2.5), (1.3, 0.7)]
HALF = Fraction(1, 2)


def grid(mode, size, count):
    i = np.arange(count)
    if mode == "ALIGN_CORNERS" and count == 1:
        return np.array([(size - 1) / 2])
    points = {
        "DEFAULT": i * size / count,
        "OFFSET_CORNERS": (i + 0.5) * max(1, size - 1) / count,
        "UNALIGN_CORNERS": (i + 0.5) * size / count - 0.5,
    }.get(mode, np.linspace(0, size - 1, count))
    return points.clip(0, size - 1)


def interpolated(x, rows, columns):
    for axis, at in ((-2, rows), (-1, columns)):
        x = np.apply_along_axis(lambda v, at=at: np.interp(at, range(len(v)), v), axis, x)
    return x


def bilinear(x, mode, size):
    return interpolated(x, *map(grid, [mode] * 2, x.shape[-2:], size))


def nearest(x, size, shift):
    for axis, count in zip((-2, -1), size, strict=True):
        step = Fraction(x.shape[axis], count)
        x = x.take([int((i + shift) * step) for i in range(count)], axis)
    return x


def scaled(x, scales):
    return [int(np.float32(n) * np.float32(s)) for n, s in zip(x.shape[-2:], scales, strict=True)]


def sampled(x, down, across, sampling, padding):
    """By padding the image further than any point reaches."""
    margin = 40
    options = {
        "constant": {"constant_values": 7},
        "border": {"mode": "edge"},
        "reflection": {"mode": "reflect"},
        "symmetric": {"mode": "symmetric"},
    }
    x = np.pad(x, [(0, 0)] * 2 + [(margin, margin)] * 2, **options[padding])
    if sampling == "nearest":
        down, across = np.round(down), np.round(across)
    rows, columns = (
        np.maximum(1 - np.abs(at[..., None] + margin - np.arange(size)), 0)
        for at, size in zip((down, across), x.shape[2:], strict=True)
    )
    return np.einsum("nchw,nijh,nijw->ncij", x, rows, columns, optimize=True)


def in_pixels(share, size, align):
    return share * (size - 1) if align else share * size - 0.5


def assert_all_match(package, inputs, expected):
    for device in DEVICES:
        results = pippin.load(package, devices=device).run(inputs)
        for (name, actual), array in zip(results.items(), expected, strict=True):
            assert actual.shape == array.shape, name
            assert_matches(actual, np.float32(array), atol=5e-5)


def resizings(x):
    """An op, its parameters and its result."""
    yield mb.crop, {"crop_height": [1, 2], "crop_width": [0, 3]}, x[..., 1:-2, :-3]
    for size in SIZES:
        target = {"target_size_height": size[0], "target_size_width": size[1]}
        shape = {"shape": [9, *size], "resized_dims": np.uint32(2)}
        yield mb.resize_nearest_neighbor, target, nearest(x, size, HALF)
        yield mb.resize, shape | {"interpolation_mode": "NEAREST_NEIGHBOR"}, nearest(x, size, HALF)
        yield mb.resize, shape, bilinear(x, "DEFAULT", size)
        for mode in MODES:
            yield mb.resize_bilinear, target | {"sampling_mode": mode}, bilinear(x, mode, size)
    kept = {"shape": [0, 0, 4], "resized_dims": np.uint32(3), "sampling_mode": "UNALIGN_CORNERS"}
    yield mb.resize, kept, bilinear(x, "UNALIGN_CORNERS", (x.shape[-2], 4))
    for scales in SCALES:
        factors = {"scale_factor_height": scales[0], "scale_factor_width": scales[1]}
        size = scaled(x, scales)
        yield mb.upsample_nearest_neighbor, factors, nearest(x, size, 0)
        for mode, options in {
            "STRICT_ALIGN_CORNERS": {},
            "UNALIGN_CORNERS": {"align_corners": False},
            "DEFAULT": {"align_corners": False, "half_pixel_centers": False},
        }.items():
            yield mb.upsample_bilinear, factors | options, bilinear(x, mode, size)


@pytest.mark.parametrize(
    ("examples", "dynamic"), [([X], False), ([X[0]], False), ([X, random(1, 2, 7, 4)], True)]
)
def test_resizing_in_every_mode(tmp_path, examples, dynamic):
    def build(x):
        return [op(x=x, **how) for op, how, _ in resizings(examples[0])]

    ranges = [ct.TensorType("x", [ct.RangeDim(1, 16, default=5) for _ in range(4)])]
    program = make_program(build, {"x": examples[0]}, dynamic=dynamic)
    package = save(tmp_path, program, inputs=ranges if dynamic else None)
    for x in examples:
        assert_all_match(package, {"x": x}, [result for _, _, result in resizings(x)])


def test_resampling_in_every_mode(tmp_path):
    points = random(2, 4, 6, 2)
    cases = list(
        itertools.product(
            ["bilinear", "nearest"],
            ["constant", "border", "reflection", "symmetric"],
            [
                ("unnormalized", True),
                ("normalized_minus_one_to_one", True),
                ("normalized_minus_one_to_one", False),
                ("normalized_zero_to_one", False),
            ],
        )
    )

    def build(x, points):
        return [
            mb.resample(
                x=x,
                coordinates=points,
                sampling_mode=sampling,
                padding_mode=padding,
                padding_value=7.0,
                coordinates_mode=coordinates,
                align_corners=align,
            )
            for sampling, padding, (coordinates, align) in cases
        ]

    expected = []
    for sampling, padding, (coordinates, align) in cases:
        at = (points + 1.0) / 2 if "minus" in coordinates else points
        if coordinates != "unnormalized":
            at = in_pixels(at, np.array([10, 5]), align)
        expected.append(sampled(X, at[..., 1], at[..., 0], sampling, padding))
    inputs = {"x": X, "points": points}
    package = save(tmp_path, make_program(build, inputs))
    assert_all_match(package, inputs, expected)

    # Wild coordinates read nothing outside the image.
    points = np.resize(floats(np.inf, -np.inf, np.nan, 1e30, -1e30), points.shape)
    results = list(pippin.load(package).run({"x": X, "points": points}).values())
    assert results[0][0, 0, 0, 0] == 7
    assert results[4][0, 0, 0, 0] == X[0, 0, 0, -1]


@pytest.mark.parametrize("batch", [1, 2])
def test_affine_maps_the_result_onto_the_input(tmp_path, batch):
    matrices = random(batch, 6)

    def build(x, matrices):
        return [
            mb.affine(
                x=x,
                transform_matrix=matrices,
                output_height=4,
                output_width=7,
                sampling_mode="bilinear",
                padding_mode="constant",
                padding_value=0.0,
                coordinates_mode="normalized_minus_one_to_one",
                align_corners=align,
            )
            for align in (True, False)
        ]

    expected = []
    for align in (True, False):
        centres = [np.linspace(-1, 1, n) * (1 if align else (n - 1) / n) for n in (7, 4)]
        points = np.stack([*np.meshgrid(*centres), np.ones((4, 7))])
        shares = (np.einsum("nrk,kij->rnij", matrices.reshape(-1, 2, 3), points) + 1) / 2
        at = in_pixels(shares[1], 5, align), in_pixels(shares[0], 10, align)
        expected.append(sampled(X + 7, *at, "bilinear", "constant") - 7)
    inputs = {"x": X, "matrices": matrices}
    assert_all_match(save(tmp_path, make_program(build, inputs)), inputs, expected)


BOXES = floats([1, 2, 3, 8], [4, 5, 0, 4], [2, 0, 2, 9])  # Top, left, bottom and right.
PICKS = np.int32([1, 0, 1])
TARGET = {"target_height": 4, "target_width": 3}


def cropped(x, box, mode, size=(4, 3)):
    for axis, first, last in ((-2, box[0], box[2]), (-1, box[1], box[3])):
        x = x.take(np.linspace(first, last, int(abs(last - first)) + 1, dtype=int), axis)
    return bilinear(x, mode, size)


def test_a_box_is_resized_like_an_image(tmp_path):
    centred = np.hstack([(BOXES[:, :2] + BOXES[:, 2:]) / 2, BOXES[:, 2:] - BOXES[:, :2]])
    spellings = [
        (BOXES * 4, {"spatial_scale": 0.25}),
        (BOXES / floats(4, 9, 4, 9), {"normalized_coordinates": True}),
        (np.uint16(BOXES[:, [1, 0, 3, 2]]), {"box_coordinate_mode": "CORNERS_WIDTH_FIRST"}),
        (centred, {"box_coordinate_mode": "CENTER_SIZE_HEIGHT_FIRST"}),
        (centred[:, [1, 0, 3, 2]], {"box_coordinate_mode": "CENTER_SIZE_WIDTH_FIRST"}),
    ]
    modes = list(itertools.product(MODES, [(4, 3), (1, 1)]))

    def build(x, boxes, picks):
        def crop(boxes, size=(4, 3), **how):
            target = dict(zip(TARGET, size, strict=True))
            return mb.crop_resize(x=x, boxes=boxes, box_indices=picks, **target, **how)

        return [crop(boxes, size, sampling_mode=mode) for mode, size in modes] + [
            crop(spelled, **how) for spelled, how in spellings
        ]

    expected = [
        np.stack([cropped(X[pick], box, *how) for pick, box in zip(PICKS, BOXES, strict=True)])
        for how in modes + [("DEFAULT", (4, 3))] * len(spellings)
    ]
    inputs = {"x": X, "boxes": BOXES, "picks": PICKS}
    package = save(tmp_path, make_program(build, inputs))
    assert_all_match(package, inputs, expected)
    for pick in (-1, 2):
        with pytest.raises(pippin.Error, match=r"crop_resize.*out of range"):
            pippin.load(package).run(inputs | {"picks": np.int32([0, pick, 0])})


def test_regions_before_ios_17_and_beyond_the_image(tmp_path):
    def build(x):
        def crop(rows, **how):
            return mb.crop_resize(
                x=x, roi=np.float32(rows)[:, None, :, None, None], **TARGET, **how
            )

        beyond = crop([[1, -1, 7, 2, 11]], sampling_mode="ALIGN_CORNERS", pad_value=7.0)
        return crop(BOXES), crop(np.c_[PICKS, BOXES]), beyond

    everywhere = np.stack([cropped(X, box, "DEFAULT") for box in BOXES])
    padded = np.pad(X[1, :, :3, 7::2], [(0, 0), (1, 0), (0, 1)], constant_values=7)
    expected = [everywhere, everywhere[range(3), PICKS][:, None], padded[None, None]]
    package = save(tmp_path, make_program(build, {"x": X}, ct.target.iOS16))
    assert_all_match(package, {"x": X}, expected)
