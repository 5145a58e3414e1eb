"""What ONNX's node tests leave out: older opsets, dynamic sizes, f16, and other runtimes' slips."""

import itertools

import ml_dtypes
import numpy as np
import pippin
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from onnx_builder import (
    DEVICES,
    assert_matches,
    floats,
    ints,
    make_model,
    node,
    random,
    run,
    run_onnxruntime,
)

pytestmark = pytest.mark.parametrize("device", DEVICES)

X = random(2, 4, 5, 6)
CHANNELS = [random(4), random(1, 4)[0], random(2, 4)[0], np.abs(random(3, 4)[0])]
INT64 = np.iinfo(np.int64)


def case(op, opset, *constants, x=X, outputs="y", **attributes):
    """One op, on a fed `x` and on constants."""
    named = {f"c{i}": array for i, array in enumerate(constants)}
    nodes = [node(op, " ".join(["x", *named]), outputs, **attributes)]
    label = "-".join([op, str(opset), *(f"{key}={value}" for key, value in attributes.items())])
    return pytest.param(nodes, x, named, outputs, opset, id=label)


CASES = [
    case("Clip", 7, min=-0.5, max=0.25),
    case("Clip", 10, max=0.25),
    case("Slice", 9, starts=[1, -4], ends=[3, 100], axes=[1, 3]),
    case("Slice", 9, starts=[1], ends=[2]),
    case("Slice", 13, ints(-100), ints(-200), ints(3), ints(-1)),
    case("Slice", 13, ints(-2, 0), ints(INT64.min, INT64.max), ints(-1, 2), ints(-2, 3)),
    case("Split", 11, outputs="a b", axis=-1, split=[2, 4]),
    case("Split", 11, outputs="a b c", axis=3),
    case("Split", 18, outputs="a b c", axis=2, num_outputs=3),
    case("Squeeze", 11, x=random(1, 3, 1), axes=[-1]),
    case("Unsqueeze", 11, axes=[-1, 1]),
    case("Reshape", 7, ints(0, -1, 3)),
    case("Flatten", 9, axis=4),
    case("Pad", 10, pads=[0, 0, 1, 2, 0, 1, 3, 0], value=1.5),
    case("Pad", 10, pads=[0, 0, 1, 2, 0, 0, 3, 0], mode="reflect"),
    case("Pad", 13, ints(0, -1, 1, -2, 0, 0, -1, 3)),
    *[case("Pad", 19, ints(0, 0, 2, -1, 0, 0, 1, 3), mode=m) for m in ("edge", "reflect", "wrap")],
    case("Tile", 13, ints(2, 1, 0, 3)),
    case("Expand", 13, ints(3, 1, 1, 1, 6)),
    case("Gather", 11, ints(-1, 0, 2, 2).reshape(2, 2), axis=-2),
    case("Softmax", 11),
    case("Softmax", 11, axis=2),
    case("LogSoftmax", 11, axis=-3),
    case("Dropout", 7, ratio=0.3),
    case("Pow", 15, np.int64(3)),
    case("ReduceSum", 11, axes=[1, -1], keepdims=0),
    case("ReduceMean", 13, axes=[2, 3]),
    case("ReduceMean", 13, x=ints(1, 2, 4, -9, -1, 0).reshape(2, 3).astype(np.int32), axes=[1]),
    case("ReduceLogSumExp", 13, x=X * 100, axes=[1]),
    case("ReduceMax", 13, keepdims=0),
    case("BatchNormalization", 7, *CHANNELS, epsilon=0.1, spatial=1),
    case("BatchNormalization", 7, *[np.abs(random(n, 4, 5, 6)[0]) for n in range(1, 5)], spatial=0),
    case("BatchNormalization", 15, *CHANNELS, x=random(3, 4)),
    case("GroupNormalization", 21, *CHANNELS[:2], num_groups=2),
    case("Gemm", 7, random(3, 4), random(3), x=random(4, 2), transA=1, transB=1, alpha=0.5),
    case("Conv", 11, random(6, 2, 3), random(6), x=random(2, 4, 9), group=2, dilations=[2]),
    case("Conv", 11, random(4, 1, 3, 3), group=4, pads=[1, 0, 2, 1], strides=[2, 1]),
    case("Conv", 11, random(3, 2, 2, 1, 3), x=random(1, 2, 3, 4, 5), pads=[1, 0, 1, 0, 0, 2]),
    *[
        case("Conv", 11, random(3, 4, 2, 3), random(3), auto_pad=padding, strides=strides)
        for padding in ("VALID", "SAME_UPPER", "SAME_LOWER")
        for strides in ([1, 1], [2, 2])
    ],
    *[
        case(op, 19, kernel_shape=[3, 2], strides=[stride, 2], pads=pads, ceil_mode=ceil, **more)
        for op, more in [
            ("MaxPool", {}),
            ("AveragePool", {}),
            ("AveragePool", {"count_include_pad": 1}),
        ]
        for stride, pads, ceil in itertools.product(
            [2, 3], [[0] * 4, [1] * 4, [0, 1, 2, 0]], [0, 1]
        )
    ],
]


@pytest.mark.parametrize(("nodes", "x", "constants", "outputs", "opset"), CASES)
def test_op_matches_onnxruntime(nodes, x, constants, outputs, opset, device):
    fixed = make_model(nodes, {"x": x}, constants, outputs=outputs, opset=opset)
    shapes = {"x": [None if size > 1 else 1 for size in x.shape]}
    dynamic = make_model(nodes, {"x": x}, constants, outputs=outputs, opset=opset, shapes=shapes)
    expected = run_onnxruntime(fixed, {"x": x})
    for model in (fixed, dynamic):
        for actual, wanted in zip(run(model, {"x": x}, devices=device), expected, strict=True):
            assert_matches(actual, wanted)


def test_group_normalization_weighs_groups_before_opset_21(device):
    scale, bias = floats(2, 3), floats(-1, 1)
    nodes = [node("GroupNormalization", "x scale bias", num_groups=2)]
    model = make_model(nodes, {"x": X}, {"scale": scale, "bias": bias}, opset=18)
    groups = X.reshape(2, 2, -1)
    normal = (groups - groups.mean(-1, keepdims=True)) / groups.std(-1, keepdims=True)
    expected = (normal * scale[:, None] + bias[:, None]).reshape(X.shape)
    assert_matches(run(model, {"x": X}, devices=device)[0], expected, atol=1e-4)


def test_constant_takes_plain_numbers(device):
    values = {
        "value_float": 1.5,
        "value_int": 2**60 + 1,
        "value_floats": [0.0, 2.0],
        "value_ints": [-3],
    }
    nodes = [node("Constant", "", name, **{name: value}) for name, value in values.items()]
    results = run(make_model(nodes, {}, outputs=" ".join(values)), {}, devices=device)
    assert [result.tolist() for result in results] == list(values.values())
    assert [result.dtype for result in results] == [np.float32, np.int64] * 2


def test_shapes_that_a_model_computes_follow_its_input(device):
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape one", "length"),
        node("Range", "zero length one", "positions"),
        node("Cast", "length", "real_length", to=TensorProto.FLOAT),
        node("Range", "real_length real_zero minus_two", "countdown"),
        node("Unsqueeze", "length first", "lengths"),
        node("Concat", "lengths open", "target", axis=0),
        node("Reshape", "x target", "reshaped"),
        node("Slice", "table first lengths", "rows"),
        node("Concat", "lengths lengths", "square", axis=0),
        node("ConstantOfShape", "square", "ones", value=numpy_helper.from_array(floats(1))),
        node("Trilu", "ones", "mask", upper=0),
    ]
    constants = {
        "zero": np.int64(0),
        "one": np.int64(1),
        "real_zero": np.float32(0),
        "minus_two": np.float32(-2),
        "first": ints(0),
        "open": ints(-1),
        "table": random(8, 3),
    }
    outputs = "positions countdown reshaped rows mask"
    shapes = {"x": ["batch", "length", 3]}
    model = make_model(nodes, {"x": random(1, 1, 3)}, constants, outputs=outputs, shapes=shapes)
    loaded = pippin.load(model.SerializeToString(), devices=device)
    for x in (random(2, 5, 3), random(1, 1, 3), random(3, 10, 3)):
        expected = run_onnxruntime(model, {"x": x})
        for actual, wanted in zip(loaded.run({"x": x}).values(), expected, strict=True):
            assert_matches(actual, wanted)


def test_attention_takes_a_past_of_any_length(device):
    nodes = [node("Attention", "q k k mask past past", "y keys values", is_causal=1)]
    shapes = {
        "q": ["b", 4, "n", 8],
        "k": ["b", 2, "n", 8],
        "past": ["b", 2, "p", 8],
        "mask": ["b", 1, "n", "t"],
    }
    for new, old in [(3, 0), (1, 5)]:
        inputs = {
            "q": random(2, 4, new, 8),
            "k": random(2, 2, new, 8),
            "past": random(2, 2, old, 8),
            "mask": random(2, 1, new, old + new),
        }
        model = make_model(nodes, inputs, outputs="y keys values", opset=24, shapes=shapes)
        expected = ReferenceEvaluator(model).run(None, inputs)
        for actual, wanted in zip(run(model, inputs, devices=device), expected, strict=True):
            assert_matches(actual, wanted)


def test_squeeze_without_axes_drops_the_sizes_that_turn_out_to_be_one(device):
    model = make_model([node("Squeeze", "x")], {"x": random(2, 1, 3)}, shapes={"x": ["m", 1, "n"]})
    loaded = pippin.load(model.SerializeToString(), devices=device)
    for m, n in (2, 3), (1, 3), (4, 1), (1, 1), (0, 1), (5, 2):
        x = random(m, 1, n)
        assert_matches(loaded.run({"x": x})["y"], x.squeeze())


def test_squeeze_without_axes_refuses_a_one_that_follows_from_elements(device):
    model = make_model([node("NonZero", "x", "at"), node("Squeeze", "at")], {"x": random(3)})
    assert_matches(run(model, {"x": floats(1, 0, 1)}, devices=device)[0], ints(0, 2))
    with pytest.raises(pippin.Error, match="must not be 1"):
        run(model, {"x": floats(1, 0, 0)}, devices=device)


@pytest.mark.parametrize(("dtype", "big"), [(np.float16, 2048), (ml_dtypes.bfloat16, 256)])
def test_each_narrow_result_is_rounded_only_at_declared_precision(dtype, big, device):
    inputs = {"x": np.array([big], dtype)}
    nodes = [node("Add", "x one", "sum"), node("Sub", "sum x")]
    model = make_model(nodes, inputs, {"one": np.array(1, dtype)})
    for precision, expected in [("declared", 0), ("f32", 1)]:
        result = run(model, inputs, devices=device, precision=precision)[0]
        assert_matches(result, np.array([expected], dtype))


def test_a_models_own_cast_rounds(device):
    nodes = [
        node("Cast", "x", "half", to=TensorProto.FLOAT16),
        node("Cast", "half", to=TensorProto.FLOAT),
    ]
    inputs = {"x": floats(2049)}
    assert_matches(run(make_model(nodes, inputs), inputs, devices=device)[0], floats(2048))


def test_a_cast_to_the_declared_type_is_no_cast(device):
    nodes = [
        node("Add", "x one", "sum"),
        node("Cast", "sum", "same", to=TensorProto.FLOAT16),
        node("Sub", "same x"),
    ]
    inputs = {"x": np.float16([2048])}
    model = make_model(nodes, inputs, {"one": np.float16(1)})
    for precision, expected in ("auto", 1), ("declared", 0):
        assert run(model, inputs, devices=device, precision=precision) == [expected]


def exported_atan2(source, x, turn):
    """Of the pairs along the last axis of what the op `source` makes of `x`."""
    nodes = [
        node(source, "x", "z"),
        node("Gather", "z first", "a", axis=-1),
        node("Gather", "z second", "b", axis=-1),
        node("Div", "b a", "slope"),
        node("Atan", "slope", "angle"),
        node("Add", "angle turn", "forward"),
        node("Sub", "angle turn", "back"),
        node("Greater", "b zero", "is_above"),
        node("Where", "is_above forward back", "turned"),
        node("Less", "a zero", "is_left"),
        node("Where", "is_left turned angle"),
    ]
    constants = {"first": 0, "second": 1, "zero": np.float32(0), "turn": np.float32(turn)}
    return make_model(nodes, {"x": x}, constants)


def test_the_phase_of_a_spectrum_is_as_in_pytorch(device):
    x = floats([-1, -1, -1, -1], [0, 0, 0, 0], [1, 3, -2, 5], [-4, 1, 2, -3])[..., None]
    (y,) = run(exported_atan2("DFT", x, np.pi), {"x": x}, devices=device)
    assert_matches(y, np.angle(np.fft.fft(x[..., 0]) + 0j))


@pytest.mark.parametrize(("source", "turn"), [("Identity", np.pi), ("DFT", 3)])
def test_what_is_no_such_phase_keeps_its_meaning(source, turn, device):
    x = floats([[0, 0]], [[-1, 0]], [[-1, 1]])
    (y,) = run(exported_atan2(source, x, turn), {"x": x}, devices=device)
    assert_matches(y, floats([np.nan], [-turn], [turn - np.pi / 4]))


def edge(name, nodes, operands, expected, **structural):
    return pytest.param(nodes, operands, structural, np.asarray(expected), id=name)


SQUARE = floats(1, 2, 3, 4).reshape(2, 2)
WITH_NAN = np.where(np.eye(19, dtype=bool), np.float32("nan"), random(19, 19))

EDGES = [
    edge(
        "a transpose that changes nothing",
        [node("Transpose", "a", "t", perm=[0, 1]), node("MatMul", "t b", "p"), node("Add", "p c")],
        {"a": SQUARE, "b": SQUARE + 4, "c": floats(1)},
        floats([20, 23], [44, 51]),
    ),
    edge(
        "almost an RMS norm",
        [
            node("Mul", "x x", "squares"),
            node("ReduceMean", "squares axes", "mean", keepdims=0),
            node("Add", "mean epsilon", "sum"),
            node("Sqrt", "sum", "root"),
            node("Div", "x root"),
        ],
        {"x": SQUARE},
        floats([0.6325, 0.5657], [1.8974, 1.1314]),
        axes=ints(-1),
        epsilon=np.float32(1e-5),
    ),
    edge(
        "zeros before a max pool",
        [node("Pad", "x pads", "padded"), node("MaxPool", "padded", kernel_shape=[3])],
        {"x": floats([[-1, -2, -3]])},
        floats([[0, -1, 0]]),
        pads=ints(0, 0, 1, 0, 0, 1),
    ),
    edge(
        "a tie between pixels",
        [node("Resize", "x - - sizes", nearest_mode="round_prefer_ceil")],
        {"x": np.arange(20, dtype=np.float32), "sizes": ints(6)},
        floats(1, 5, 8, 11, 15, 18),
    ),
    edge(
        "ties in quantising",
        [node("QuantizeLinear", "x scale")],
        {"x": floats(0.25, 0.75, 1.25, 1.75), "scale": np.float32(0.5)},
        np.uint8([0, 2, 2, 4]),
    ),
    edge(
        "an average beyond the padding",
        [
            node(
                "AveragePool",
                "x",
                kernel_shape=[7],
                strides=[3],
                pads=[3, 3],
                ceil_mode=1,
                count_include_pad=1,
            )
        ],
        {"x": np.ones((1, 1, 9), np.float32)},
        floats([[0.5714, 1, 0.8571, 0.5]]),
    ),
    edge(
        "ceil mode adds no padding",
        [
            node(
                "AveragePool",
                "x",
                kernel_shape=[2, 2],
                strides=[2, 2],
                ceil_mode=1,
                count_include_pad=1,
            )
        ],
        {"x": np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)},
        floats([[[2, 3.5], [6.5, 8]]]),
    ),
    *[
        edge(
            f"slicing backwards to {end}",
            [node("Slice", "x back end - back")],
            {"x": floats(1, 2, 3, 4)},
            expected,
            back=ints(-1),
            end=ints(end),
        )
        for end, expected in [(INT64.min, floats(4, 3, 2, 1)), (INT64.max, floats())]
    ],
    edge(
        "integer division truncates",
        [node("Div", "a b")],
        {"a": ints(8, -8, 7, -7, 5, INT64.min), "b": ints(-3, 3, -2, 2, 0, -1)},
        ints(-2, -2, -3, -3, 0, INT64.min),
    ),
    edge(
        "integer division is exact",
        [node("Div", "a b")],
        {"a": np.int32([1111111111]), "b": np.int32([11])},
        np.int32([101010101]),
    ),
    edge(
        "a product over nothing",
        [node("MatMul", "a b")],
        {"a": random(16, 0), "b": random(0, 16)},
        np.zeros((16, 16), np.float32),
    ),
    edge("a sum of nothing", [node("ReduceSum", "x")], {"x": floats()}, floats(0)),
    edge("NaN in Relu", [node("Relu", "x")], {"x": WITH_NAN}, np.maximum(WITH_NAN, 0)),
    *[
        edge(
            f"NaN in {op}({order})",
            [node(op, order)],
            {"a": WITH_NAN, "b": floats(0)},
            f(WITH_NAN, 0),
        )
        for op, f in [("Min", np.minimum), ("Max", np.maximum)]
        for order in ("a b", "b a")
    ],
    *[
        edge(
            f"NaN in {op} over {axis}",
            [node(op, "x axes", keepdims=0)],
            {"x": WITH_NAN},
            WITH_NAN.max(axis),
            axes=ints(axis),
        )
        for op in ("ReduceMin", "ReduceMax")
        for axis in (0, 1)
    ],
    edge(
        "a masked row",
        [node("Attention", "q q v mask")],
        {"q": SQUARE[None, None] * 0, "v": SQUARE[None, None], "mask": SQUARE < 3},
        floats([[[2, 3], [0, 0]]]),
    ),
    edge(
        "a norm far from zero",
        [node("LayerNormalization", "x scale", epsilon=0.0)],
        {"x": np.tile(floats(1e6 - 0.25, 1e6 + 0.25), 50)[None], "scale": np.ones(100, np.float32)},
        np.tile(floats(-1, 1), 50)[None],
    ),
    edge(
        "a reduction over a permuted view",
        [node("Transpose", "x", "t", perm=[3, 0, 2, 1]), node("ReduceSum", "t axes", keepdims=0)],
        {"x": X},
        X.transpose(3, 0, 2, 1).sum((0, 2)),
        axes=ints(0, 2),
    ),
]


@pytest.mark.parametrize(("nodes", "operands", "structural", "expected"), EDGES)
def test_edge_case(nodes, operands, structural, expected, device):
    everything = operands | structural
    for fed, constant in [(everything, {}), (operands, structural), ({}, everything)]:
        model = make_model(nodes, fed, constant, opset=23)
        loaded = pippin.load(model.SerializeToString(), devices=device)
        dirty = np.full_like(expected, 7)
        loaded.run(fed, out={"y": dirty})
        assert_matches(dirty, expected, atol=1e-4)
