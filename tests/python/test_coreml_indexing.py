"""The ML Program ops that take indices or find them, against NumPy."""

import itertools

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb

from coreml_builder import make_program, save, save_flexible
from onnx_builder import DEVICES, assert_matches, random

X = random(3, 4, 5)
TIED = np.round(X)
MODES = {
    "add": np.add.at,
    "sub": np.subtract.at,
    "mul": np.multiply.at,
    "div": np.divide.at,
    "min": np.minimum.at,
    "max": np.maximum.at,
    "update": np.ndarray.__setitem__,
}


def indices(length, *shape):
    """Some are negative, and some repeat."""
    return np.random.default_rng(shape).integers(-length, length, shape, np.int32)


def assert_gives(package, inputs, expected):
    for device in DEVICES:
        results = pippin.load(package, devices=device).run(inputs).values()
        for actual, array in zip(results, expected, strict=True):
            assert_matches(actual, array.astype(np.int32) if array.dtype == np.int64 else array)


def test_gathers_match_numpy(tmp_path):
    inputs = {"x": X, "along": indices(4, 3, 7, 5), "pairs": indices(3, 3, 6, 2)}
    _, along, pairs = inputs.values()

    def build(x, along, pairs):
        return (
            mb.gather_along_axis(x=x, indices=along, axis=-2),
            mb.gather_nd(x=x, indices=pairs),
            mb.gather_nd(x=x, indices=pairs, batch_dims=1),
            mb.gather(x=x, indices=pairs, axis=2, batch_dims=1),
        )

    first, second = np.moveaxis(pairs, -1, 0)
    expected = [
        np.take_along_axis(X, along, 1),
        X[first, second],
        X[np.arange(3)[:, None], first, second],
        np.stack([x.take(picks, 1) for x, picks in zip(X, pairs, strict=True)]),
    ]
    assert_gives(save(tmp_path, make_program(build, inputs, ct.target.iOS16)), inputs, expected)


def test_scatters_match_numpy_in_every_mode(tmp_path):
    inputs = {
        "x": X,
        "rows": indices(4, 6),
        "along": indices(4, 3, 6, 5),
        "pairs": indices(3, 9, 2),
    }
    _, rows, along, pairs = inputs.values()
    blocks, lines = random(3, 6, 5), random(9, 5)

    def build(x, rows, along, pairs):
        results = []
        for mode in MODES:
            results += [
                mb.scatter(data=x, indices=rows, updates=blocks, axis=1, mode=mode),
                mb.scatter_along_axis(data=x, indices=along, updates=blocks, axis=1, mode=mode),
                mb.scatter_nd(data=x, indices=pairs, updates=lines, mode=mode),
            ]
        return results

    forms = [
        ((slice(None), rows), blocks),
        ((np.arange(3)[:, None, None], along, np.arange(5)), blocks),
        (tuple(pairs.T), lines),
    ]
    expected = []
    for update, (index, values) in itertools.product(MODES.values(), forms):
        expected.append(X.copy())
        update(expected[-1], index, values)
    assert_gives(save(tmp_path, make_program(build, inputs, ct.target.iOS15)), inputs, expected)


@pytest.mark.parametrize("validate", [False, True])
def test_an_index_out_of_range_is_an_error(tmp_path, validate):
    ones = np.ones((1, 1), np.float32)
    inputs = {"x": X[0, :, :1]} | {name: np.int32([[0]]) for name in "abcdef"}

    def build(x, a, b, c, d, e, f):
        check = {"validate_indices": validate}
        return (
            mb.gather(x=x, indices=a, **check),
            mb.gather_along_axis(x=x, indices=b, **check),
            mb.gather_nd(x=x, indices=c, **check),
            mb.scatter(data=x, indices=mb.squeeze(x=d, axes=[0]), updates=ones, **check),
            mb.scatter_along_axis(data=x, indices=e, updates=ones, **check),
            mb.scatter_nd(data=x, indices=f, updates=ones, **check),
        )

    package = save(tmp_path, make_program(build, inputs))
    for device, name in itertools.product(DEVICES, "abcdef"):
        model = pippin.load(package, devices=device)
        model.run(inputs | {name: np.int32([[3]])})
        for index in (4, -1 if validate else -5, 2**31 - 1):
            with pytest.raises(pippin.Error, match=f"index {index} is out of range .* size 4"):
                model.run(inputs | {name: np.int32([[index]])})


def test_sorting_keeps_ties_in_order(tmp_path):
    def build(x):
        return (
            mb.argsort(x=x),
            mb.argsort(x=mb.cast(x=x, dtype="int32"), axis=0, ascending=True),
            mb.reduce_argmax(x=x, axis=1),
            mb.reduce_argmin(x=x, keep_dims=True),
            mb.cast(x=mb.reduce_argmax(x=x, output_dtype="uint16"), dtype="int32"),
            *mb.topk(x=x, k=2, axis=1),
            mb.topk(x=x, k=3, ascending=True, return_indices=False),
        )

    package = save_flexible(tmp_path, build, {"x": TIED})
    for x in (TIED, TIED[:2, :2, :3]):
        expected = [
            np.argsort(-x, kind="stable"),
            np.argsort(x, 0, kind="stable"),
            x.argmax(1),
            x.argmin(-1, keepdims=True),
            x.argmax(-1),
            -np.sort(-x, 1)[:, :2],
            np.argsort(-x, 1, kind="stable")[:, :2],
            np.sort(x)[..., :3],
        ]
        assert_gives(package, {"x": x}, expected)
    with pytest.raises(pippin.Error, match="more elements are asked for than the axis has"):
        pippin.load(package).run({"x": TIED[:, :1]})


def test_a_nan_is_both_the_greatest_and_the_least_element(tmp_path):
    inputs = {"x": np.float32([[1, np.inf, np.nan, -np.inf, np.nan], [0, -0.0, 0, 0, 0]])}
    program = make_program(lambda x: (mb.reduce_argmax(x=x), mb.reduce_argmin(x=x)), inputs)
    assert_gives(save(tmp_path, program), inputs, [np.int32([2, 0])] * 2)


def test_cumsum_matches_numpy(tmp_path):
    def build(x):
        return (
            mb.cumsum(x=x),
            mb.cumsum(x=x, axis=-1, exclusive=True),
            mb.cumsum(x=x, axis=1, reverse=True),
            mb.cumsum(x=mb.cast(x=x, dtype="int32"), axis=1, exclusive=True, reverse=True),
        )

    backwards = TIED[:, ::-1].cumsum(1)[:, ::-1]
    expected = [TIED.cumsum(0), TIED.cumsum(2) - TIED, backwards, np.int32(backwards - TIED)]
    assert_gives(save_flexible(tmp_path, build, {"x": X}), {"x": TIED}, expected)


def test_non_zero_has_as_many_rows_as_the_data_says(tmp_path):
    def build(x):
        return mb.non_zero(x=x), mb.non_zero(x=mb.greater(x=x, y=0.0))

    package = save(tmp_path, make_program(build, {"x": X}))
    for x in (TIED, np.zeros_like(X), np.full_like(X, np.nan)):
        assert_gives(package, {"x": x}, [np.argwhere(x), np.argwhere(x > 0)])


def overlap(a, b):
    low = np.maximum(a[:2] - a[2:] / 2, b[:2] - b[2:] / 2)
    high = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2)
    shared = np.maximum(high - low, 0).prod()
    return shared / (a[2:].prod() + b[2:].prod() - shared)


def suppressed(boxes, scores, count, per_class, least=-np.inf):
    """The boxes, scores and indices that one image keeps."""
    best, labels = scores.max(1), scores.argmax(1) * per_class
    kept = []
    for i in np.argsort(-best):
        rivals = [j for j in kept if labels[j] == labels[i]]
        if (best[i] >= least or not kept) and all(
            overlap(boxes[i], boxes[j]) <= 0.3 for j in rivals
        ):
            kept.append(i)
    padding = [(0, count - len(kept[:count])), (0, 0)]
    rows = [np.pad(array[kept[:count]], padding) for array in (boxes, scores)]
    return [*rows, np.int32([*kept, *[-1] * count][:count])]


@pytest.mark.parametrize("target", ["iOS15", "iOS17"])
def test_non_maximum_suppression_keeps_the_best_of_overlapping_boxes(tmp_path, target):
    boxes = np.abs(random(2, 30, 4)) + np.float32([0, 0, 1, 1])
    boxes[:, ::7, 2] *= -1  # These overlap nothing.
    scores = random(2, 30, 3) - np.float32([0, 9])[:, None, None]  # None passes in the second.
    is_old = target == "iOS15"
    threshold = [0.5] if is_old else []
    settings = [(40, False), (40, True), (3, True)]

    def turned(array):
        return array if is_old or array.ndim == 2 else array.swapaxes(1, 2)

    def build(boxes, scores):
        results = []
        for count, per_class in settings:
            results += mb.non_maximum_suppression(
                boxes=boxes,
                scores=scores,
                iou_threshold=0.3,
                max_boxes=count,
                per_class_suppression=per_class,
                **({"score_threshold": 0.5} if is_old else {}),
            )
        return results

    expected = []
    for setting in settings:
        images = [suppressed(boxes[i], scores[i], *setting, *threshold) for i in range(2)]
        expected += [turned(np.stack(parts)) for parts in zip(*images, strict=True)]
        if is_old:
            expected.append((expected[-1] >= 0).sum(1))
    inputs = {"boxes": turned(boxes), "scores": turned(scores)}
    package = save(tmp_path, make_program(build, inputs, getattr(ct.target, target)))
    assert_gives(package, inputs, expected)
