"""Images, recurrent layers, quantisation and branches, where ONNX's node tests stop."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnx_builder import (
    DEVICES,
    assert_matches,
    floats,
    ints,
    load_error,
    make_model,
    node,
    one_op,
    random,
    run,
    run_onnxruntime,
)

X = random(2, 4, 5, 6)
OPEN = {"x": ["n", 4, "h", "w"]}


def assert_like_onnxruntime(model, inputs):
    expected = run_onnxruntime(model, inputs)
    for device in DEVICES:
        for actual, wanted in zip(run(model, inputs, devices=device), expected, strict=True):
            assert_matches(actual, wanted)


def check(op, *operands, **options):
    assert_like_onnxruntime(one_op(op, operands, **options), {"x": operands[0]})


MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
METHODS = [
    *({"mode": "nearest", "nearest_mode": rounding} for rounding in ROUNDINGS),
    {"mode": "linear"},
    {"mode": "cubic"},
]


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("method", METHODS, ids=lambda method: "-".join(method.values()))
def test_resize_of_open_sizes(mapping, method):
    options = {"shapes": OPEN, "coordinate_transformation_mode": mapping, **method}
    check("Resize", X, None, floats(1, 1, 2, 0.5), **options)
    check("Resize", X, None, None, ints(2, 4, 1, 16), **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_forms_of_resize(mode):
    check("Upsample", X, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
    check("Upsample", X, floats(1, 1, 3, 2), opset=9, mode=mode, shapes=OPEN)
    check("Resize", X, floats(1, 1, 0.75, 2.5), opset=10, mode=mode)
    check("Resize", X, floats(), floats(), ints(2, 4, 8, 8), opset=11, mode=mode)


def test_a_scale_is_the_fraction_that_was_meant():
    x = random(1, 1, 10, 10)
    assert run(one_op("Resize", [x, None, floats(1, 1, 0.7, 0.3)]), {"x": x})[0].shape[2:] == (7, 3)


def test_resize_decides_ties_exactly():
    x = np.arange(20, dtype=np.float32)
    model = one_op("Resize", [x, None, None, ints(6)], nearest_mode="round_prefer_ceil")
    assert run(model, {"x": x})[0].tolist() == [1, 5, 8, 11, 15, 18]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_to_sizes_that_are_fed(mode):
    inputs = {"x": X, "sizes": ints(2, 4, 8, 4)}
    assert_like_onnxruntime(make_model([node("Resize", "x - - sizes", mode=mode)], inputs), inputs)


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2]},
        {"strides": [2, 2], "dilations": [2, 1], "group": 2},
        {"strides": [2, 1], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 1], "auto_pad": "SAME_LOWER"},
        {"strides": [2, 2], "auto_pad": "VALID"},
    ],
)
def test_conv_transpose(attributes):
    bias = random(3 * attributes.get("group", 1))
    check("ConvTranspose", X, random(4, 3, 3, 2), bias, shapes=OPEN, **attributes)


def test_conv_transpose_to_a_stated_shape():
    check("ConvTranspose", X, random(4, 3, 3, 3), strides=[2, 2], output_shape=[10, 12])


@pytest.mark.parametrize("p", [1, 2, 3])
def test_lp_pools(p):
    check("GlobalLpPool", X, p=p)
    check("LpPool", X, p=p, kernel_shape=[2, 3], strides=[2, 2], pads=[0, 1, 0, 1], ceil_mode=1)


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_finds_the_first_of_equal_peaks(order):
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 1, 1, 0], "dilations": [1, 2]}
    check("MaxPool", X.round(), outputs="y i", storage_order=order, shapes=OPEN, **window)


def test_older_forms_of_indexing():
    check("TopK", X, opset=9, outputs="y i", k=2, axis=1)
    check("Hardmax", X, opset=11, axis=2)


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LAYERS = [
    ("RNN", {}),
    ("GRU", {}),
    ("GRU", {"linear_before_reset": 1}),
    ("LSTM", {}),
]


def recurrent_operands(op, directions, lengths=None):
    rows = GATES[op] * 5
    weights = [random(directions, rows, 4), random(directions, rows, 5) / 2]
    operands = [random(6, 3, 4), *weights, random(directions, 2 * rows), lengths]
    operands.append(random(directions, 3, 5))
    return [*operands, -operands[-1] / 2, random(directions, 15)] if op == "LSTM" else operands


@pytest.mark.parametrize(("op", "attributes"), LAYERS)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_layers(op, attributes, direction):
    options = {"outputs": "y h c" if op == "LSTM" else "y h", "shapes": {"x": ["steps", 3, 4]}}
    for lengths in (None, np.array([6, 1, 4], np.int32)):
        operands = recurrent_operands(op, 2 if direction == "bidirectional" else 1, lengths)
        check(op, *operands, hidden_size=5, direction=direction, **options, **attributes)


def test_each_direction_has_its_own_activations():
    names = ["HardSigmoid", "Tanh", "Relu", "Sigmoid", "Relu", "Tanh"]
    options = {"activation_alpha": [0.2], "activation_beta": [0.5], "direction": "bidirectional"}
    check("LSTM", *recurrent_operands("LSTM", 2), hidden_size=5, activations=names, **options)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"clip": 0.5}),
        ("RNN", {"activations": ["Softsign", "Softplus"]}),
        ("GRU", {"clip": 0.5}),
        ("GRU", {"clip": 0.5, "linear_before_reset": 1}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": [
                    "HardSigmoid",
                    "Elu",
                    "Affine",
                    "Sigmoid",
                    "ScaledTanh",
                    "LeakyRelu",
                ],
                "activation_alpha": [0.3, 0.5, 0.7, 1.5, 0.1],
                "activation_beta": [0.4, 0.1, 0.6],
            },
        ),
    ],
)
def test_unusual_cells(op, attributes):
    operands = recurrent_operands(op, 2, np.array([6, 1, 4], np.int32))
    check(op, *operands, hidden_size=5, direction="bidirectional", outputs="y h", **attributes)


BOXES = floats([0, 0.4, 1, 4.5, 3], [1, 2, 2, 2, 2], [1, -3, -1, 9, 2.5], [0, 30, 30, 40, 40])


@pytest.mark.parametrize("length", [1, 2, 7, 8, 34])
def test_the_whole_spectrum_of_a_real_signal(length):
    x = random(3, length, 1)
    for shapes, device in itertools.product([None, {"x": [3, "n", 1]}], DEVICES):
        (y,) = run(one_op("DFT", [x], shapes=shapes), {"x": x}, devices=device)
        np.testing.assert_allclose(y.view(np.complex64), np.fft.fft(x, axis=1), atol=1e-5)


def test_max_roi_pool():
    check("MaxRoiPool", X, BOXES, pooled_shape=[2, 3], spatial_scale=0.75)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mapping", ["half_pixel", "output_half_pixel"])
def test_roi_align(mode, ratio, mapping):
    sizes = {"output_height": 2, "output_width": 3, "sampling_ratio": ratio, "spatial_scale": 0.75}
    operands = [X, BOXES[:, 1:].copy(), BOXES[:, 0].astype(np.int64)]
    check("RoiAlign", *operands, mode=mode, coordinate_transformation_mode=mapping, **sizes)


def test_suppression_of_many_boxes():
    operands = [random(2, 300, 4), random(2, 3, 300), ints(2**63 - 1), floats(0.2), floats(-0.5)]
    check("NonMaxSuppression", *operands)


def test_ops_that_loop_take_open_sizes():
    check("Det", random(3, 7, 7), shapes={"x": ["batch", "n", "n"]})
    rows = (random(40, 3) > 0).astype(np.float32)
    check("Unique", rows, axis=0, sorted=0, outputs="y a b c", shapes={"x": ["n", "k"]})
    model = one_op("LogCumSumExp", [rows], opset=29, shapes={"x": ["n", "k"]})
    for length in (0, 1, 32, 33):
        (y,) = run(model, {"x": rows[:length]})
        assert_matches(y, np.logaddexp.accumulate(rows[:length]))


def test_quantising_takes_ties_to_even():
    x = floats(0.25, 0.75, 1.25, 1.75, -9, 999)
    model = one_op("QuantizeLinear", [x, np.float32(0.5)])
    for device in DEVICES:
        assert run(model, {"x": x}, devices=device)[0].tolist() == [0, 2, 2, 4, 0, 255]


def test_dynamic_quantising_of_zeros():
    check("DynamicQuantizeLinear", np.zeros(5, np.float32), outputs="y scale zero")


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((96,), {}),
        ((128,), {"axis": 0}),
        ((4, 96), {"axis": 0, "block_size": 32}),
        ((3, 96), {"axis": 0, "block_size": 48}),
    ],
)
def test_quantised_weights(dtype, shape, attributes):
    rng = np.random.default_rng(0)
    constants = {
        "codes": rng.integers(256, size=(128, 96)).astype(dtype),
        "scale": np.asarray(rng.uniform(0.001, 0.002, shape), np.float32),
        "zero": np.asarray(rng.integers(256, size=shape)).astype(dtype),
    }
    nodes = [node("DequantizeLinear", "codes scale zero", "w", **attributes), node("MatMul", "x w")]
    inputs = {"x": random(3, 128)}
    assert_like_onnxruntime(make_model(nodes, inputs, constants), inputs)


def branch(*nodes, **constants):
    result = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    return helper.make_graph(nodes, "branch", [], [result], initializers)


def test_nested_branches_see_the_values_around_them():
    inner = node(
        "If",
        "q",
        "inner",
        then_branch=branch(node("Mul", "t x", "product")),
        else_branch=branch(node("Concat", "t x", "both", axis=0)),
    )
    then = branch(node("Add", "x k", "t"), inner, k=floats(3))
    nodes = [node("If", "p", then_branch=then, else_branch=branch(node("Neg", "x", "t")))]
    for p, q in itertools.product([False, True], repeat=2):
        inputs = {"x": X, "p": np.array(p), "q": np.array(q)}
        assert_like_onnxruntime(make_model(nodes, inputs, shapes=OPEN), inputs)


@pytest.mark.parametrize("size", [1, 3])
def test_branches_that_sizes_settle_may_differ_in_rank_and_share_names(size):
    bodies = {
        "then_branch": branch(node("Squeeze", "x axes", "t"), axes=ints(0)),
        "else_branch": branch(node("Identity", "x", "t")),
    }
    nodes = [
        node("Shape", "x", "size", end=1),
        node("Equal", "size one", "is_single"),
        node("If", "is_single", "a", **bodies),
        node("If", "is_single", "b", **bodies),
        node("Add", "a b"),
    ]
    x = random(size, 2)
    (y,) = run(make_model(nodes, {"x": x}, {"one": ints(1)}), {"x": x})
    assert_matches(y, 2 * x.squeeze())


LSTM = recurrent_operands("LSTM", 1)
CODES = np.zeros((4, 6), np.int8)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("LSTM", LSTM, {"clip": -1.0}, "expected clip to be positive"),
        ("LSTM", LSTM, {"activations": ["Gelu", "Tanh", "Tanh"]}, 'but found "gelu"'),
        ("LSTM", LSTM, {"activations": ["Tanh"]}, "activations to have 3 entries"),
        ("LSTM", LSTM, {"hidden_size": 4}, "hidden_size does not match"),
        ("LSTM", LSTM, {"direction": "bidirectional"}, "W: "),
        ("Resize", [X], {}, "either scales or sizes"),
        ("Resize", [X, None, floats(1, 1, 0, np.nan)], {}, "out of range"),
        ("Resize", [X, None, floats(2, 2)], {}, "scales to have 4 entries"),
        ("Resize", [X, None, None, ints(2, 4, -1, 3)], {}, "a size is negative"),
        ("Resize", [CODES, None, floats(2, 2)], {"mode": "linear"}, "only the mode nearest"),
        ("GridSample", [X, random(2, 3, 3, 3)], {}, "2 coordinates"),
        ("ConvTranspose", [X, random(4, 1, 2, 2)], {"output_padding": [1, 0]}, "output_padding"),
        ("ConvTranspose", [X, random(4, 1, 2, 2)], {"pads": [-1, 0, 0, 0]}, "negative"),
        ("DequantizeLinear", [CODES, floats(1, 2)], {}, "a scale and a zero point of [6]"),
        ("LpPool", [X], {"kernel_shape": [2, 2], "p": 0}, "the power"),
        ("If", [np.array(True)], {}, "then_branch is missing"),
    ],
)
def test_refusals(op, operands, attributes, message):
    assert message in load_error(one_op(op, operands, **attributes))
