"""The ops of the domain com.microsoft, against ONNX Runtime."""

import numpy as np
import pippin
import pytest
from onnx import helper

from onnx_builder import (
    DEVICES,
    assert_matches,
    ints,
    load_error,
    make_model,
    node,
    random,
    run,
    run_onnxruntime,
)

HALF = np.float16


def int32(*values):
    return np.array(values, np.int32)


def codes(*shape, dtype=np.uint8, low=0, high=256):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def build(op, operands, fed=(0,), outputs="y", shapes=None, domain="com.microsoft", **attributes):
    """A model and its inputs, the operands at the places `fed`. None is one that is left out."""
    arrays = {f"x{i}": np.asarray(x) for i, x in enumerate(operands) if x is not None}
    names = " ".join("-" if x is None else f"x{i}" for i, x in enumerate(operands))
    inputs = {name: x for name, x in arrays.items() if int(name[1:]) in fed}
    constants = {name: x for name, x in arrays.items() if name not in inputs}
    one = node(op, names, outputs, domain=domain, **attributes)
    one.output[:] = [name.strip("-") for name in one.output]
    model = make_model([one], inputs, constants, outputs=outputs.replace("-", ""), shapes=shapes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, inputs


def check(op, operands, atol=2e-5, **options):
    model, inputs = build(op, operands, **options)
    expected = run_onnxruntime(model, inputs)
    for device in DEVICES:
        for actual, wanted in zip(run(model, inputs, devices=device), expected, strict=True):
            assert_matches(actual, wanted, atol=atol)


X, SKIP, ROW = random(2, 5, 16), random(3, 5, 16)[:2], random(4, 16)


@pytest.mark.parametrize(
    "op, operands, options",
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, ROW[0]], {}),
        ("FastGelu", [X], {}),
        ("FastGelu", [X, ROW[0]], {}),
        ("QuickGelu", [X], {}),
        ("QuickGelu", [X], {"alpha": 1.0}),
        ("FusedMatMul", [X, SKIP], {"transB": 1, "alpha": 0.5}),
        ("FusedMatMul", [X, random(5, 3)], {"transA": 1}),
        ("FusedMatMul", [random(4, 2, 3, 5), random(2, 3, 5, 6)], {"transBatchA": 1}),
        ("FusedMatMul", [X, random(7, 2, 16)], {"transBatchB": 1, "transB": 1}),
        ("SimplifiedLayerNormalization", [X, ROW[0]], {"domain": "", "outputs": "y inverse"}),
        ("SkipLayerNormalization", [X, SKIP[0], ROW[0]], {"epsilon": 0.1}),
        ("SkipLayerNormalization", [X, SKIP, *ROW[:3]], {"outputs": "y - - sum"}),
        ("SkipSimplifiedLayerNormalization", [X, SKIP, ROW[0]], {}),
        ("SkipSimplifiedLayerNormalization", [X, SKIP, *ROW[:2]], {"outputs": "y - - sum"}),
    ],
)
def test_layers(op, operands, options):
    check(op, operands, **options)


def test_embedding():
    ids, segments = codes(2, 5, dtype=np.int32, high=9), codes(2, 5, dtype=np.int32, high=2)
    words, places, kinds = random(9, 16), random(8, 16), random(2, 16)
    mask = int32([1, 1, 1, 0, 0], [1, 1, 1, 1, 1])
    op = "EmbedLayerNormalization"
    check(op, [ids, segments, words, places, kinds, *ROW[:2], mask], outputs="y count sum")
    check(
        op, [ids, None, words, places, None, *ROW[:2], None, int32([7, 0, 2, 2, 1])], outputs="y n"
    )


PADDING = int32([1, 1, 1, 0, 0], [0, 1, 1, 1, 1])


@pytest.mark.parametrize(
    "rest, options",
    [
        ([], {"scale": 0.3}),
        ([], {"qkv_hidden_sizes": [12, 12, 24], "unidirectional": 1}),
        ([int32(3, 5)], {}),
        ([int32(3, 5, 0, 2)], {"mask_filter_value": -3.0}),
        ([PADDING, None, random(1, 4, 5, 5)], {}),
        ([codes(2, 5, 5, dtype=np.int32, high=2) | np.eye(5, dtype=np.int32)], {}),
        ([None, random(2, 2, 4, 3, 4)], {"unidirectional": 1, "outputs": "y present"}),
    ],
)
def test_attention(rest, options):
    operands = [X, random(16, 48) / 4, random(48), *rest]
    shapes = {"x0": ["batch", "length", 16]}
    check("Attention", operands, fed=range(7), num_heads=4, shapes=shapes, **options)


@pytest.mark.parametrize(
    "rest, options",
    [
        ([SKIP, random(2, 5, 24), random(56), PADDING, random(2, 1, 5, 5)], {}),
        ([random(2, 7, 16), -random(2, 7, 16), None, int32(7, 2)], {"scale": 0.2}),
        ([random(2, 4, 7, 4), -random(2, 4, 7, 4), random(48)], {}),
        (
            [SKIP, -SKIP, None, None, None, random(2, 4, 3, 4), -random(2, 4, 3, 4)],
            {"unidirectional": 1, "outputs": "y keys values"},
        ),
    ],
)
def test_multi_head_attention(rest, options):
    check("MultiHeadAttention", [X, *rest], fed=range(8), num_heads=4, **options)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    op, tables = "RotaryEmbedding", [random(12, 2), random(13, 2)[:12]]
    positions = codes(2, 5, dtype=np.int64, high=12)
    check(op, [X, positions, *tables], fed=range(2), interleaved=interleaved)
    check(op, [random(2, 3, 5, 4), ints(6), *tables], fed=range(2), interleaved=interleaved)
    partly = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
    check(op, [X, positions, *tables], fed=range(2), **partly)


HEADS = {"num_heads": 4, "kv_num_heads": 2, "outputs": "y keys values", "fed": range(7)}
ANGLES = [np.cos(random(16, 8)), np.sin(random(16, 8))]


def step(length, capacity, ends):
    """The operands of GroupQueryAttention, for sequences that reach `ends` with the new tokens."""
    batch = len(ends)
    new = np.split(random(batch, length, 128), [64, 96], axis=2)
    past = random(2, batch, 2, capacity, 16)
    return [*new, *past, int32(*ends) - 1, np.int32(max(ends))]


@pytest.mark.parametrize(
    "operands, options",
    [
        (step(5, 0, [5, 5]), {}),
        (step(3, 4, [7]), {"scale": 0.1, "local_window_size": 2}),
        (step(1, 6, [7, 7]), {"softcap": 1.5, "smooth_softmax": 1}),
        ([*step(3, 4, [7]), *ANGLES], {"do_rotary": 1}),
        ([*step(1, 4, [5, 5]), *ANGLES, ints([9], [2])], {"do_rotary": 1, "rotary_interleaved": 1}),
        ([*step(5, 0, [5]), *ANGLES, ints([3, 4, 5, 6, 7])], {"do_rotary": 1}),
        ([*step(3, 4, [7]), None, None, None, random(1, 4, 3, 7), random(4)], {}),
        ([random(2, 5, 128), *[None] * 4, *step(5, 0, [5, 5])[5:], *ANGLES], {"do_rotary": 1}),
    ],
)
def test_group_query_attention(operands, options):
    check("GroupQueryAttention", operands, **HEADS, **options)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype, atol", [(np.float32, 2e-5), (HALF, 1e-2)])
def test_a_cache_with_room_holds_sequences_of_several_lengths(device, dtype, atol):
    operands = [x.astype(dtype) if x.dtype == np.float32 else x for x in step(1, 10, [3, 7])]
    model, inputs = build("GroupQueryAttention", operands, **HEADS)
    expected = run_onnxruntime(model, inputs)
    for cache in inputs["x3"], inputs["x4"]:
        cache[0, :, 2:] = cache[1, :, 6:] = np.nan
    out = {"y": np.empty_like(expected[0]), "keys": inputs["x3"], "values": inputs["x4"]}
    pippin.load(model.SerializeToString(), devices=device).run(inputs, out)
    assert_matches(out["y"], expected[0], atol=atol)
    for cache, wanted in zip([out["keys"], out["values"]], expected[1:], strict=True):
        assert_matches(cache[0, :, :3], wanted[0, :, :3])
        assert_matches(cache[1, :, :7], wanted[1, :, :7])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("last_key, total", [(9, 7), (8, 9), (3, 0), (-1, 7), (-5, 7), (-1, 1)])
def test_lengths_that_miss_the_cache_are_refused(device, last_key, total):
    operands = [*step(1, 6, [7])[:5], int32(last_key), np.int32(total)]
    with pytest.raises(pippin.Error, match="GroupQueryAttention"):
        run(*build("GroupQueryAttention", operands, **HEADS), devices=device)


def low_bit_product(bits, depth, zero_points=None, dtype=np.float32):
    blocks = -(-depth // 32)
    zeros = {
        None: None,
        "packed": codes(200, -(-blocks * bits // 8)),
        "float": (random(blocks, 200).T + 5).astype(dtype),
    }
    scales = (random(200 * blocks) / 2**bits).astype(dtype)
    weights = [codes(200, blocks, 4 * bits), scales, zeros[zero_points], None]
    operands = [random(2, 3, depth, dtype=dtype), *weights, random(200, dtype=dtype)]
    return operands, {"K": depth, "N": 200, "bits": bits, "block_size": 32}


@pytest.mark.parametrize(
    "case",
    [(4, 64), (4, 96, "packed"), (4, 70, "float"), (8, 64), (8, 96, "packed"), (2, 160, "packed")],
)
def test_low_bit_weights_stay_packed(case):
    operands, attributes = low_bit_product(*case)
    check("MatMulNBits", operands, **attributes)
    model, _ = build("MatMulNBits", operands, **attributes)
    plan = pippin.load(model.SerializeToString(), devices="cpu").plan()
    assert not any(slow in plan.placement[0].kernel for slow in ("dequantize", "reference"))


def test_low_bit_weights_with_half_scales():
    operands, attributes = low_bit_product(4, 96, "packed", HALF)
    check("MatMulNBits", operands, atol=2e-2, **attributes)


INDICES = ints([3, 0, -1], [9, 40, 2])


@pytest.mark.parametrize("bits, width", [(8, 32), (4, 48), (4, 40), (2, 64)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_from_packed_bytes(bits, width, has_zero_points):
    blocks = -(-width // 16)
    zeros = codes(10, -(-blocks * bits // 8)) if has_zero_points else None
    operands = [codes(10, width * bits // 8), INDICES, random(10, blocks), zeros]
    check("GatherBlockQuantized", operands, fed=[1], bits=bits, block_size=16, atol=1e-4)


def coded(*shape, dtype=np.uint8, scale=0.03):
    """Codes, their scale and their zero point."""
    least = np.iinfo(dtype).min
    values = codes(*shape, dtype=dtype, low=least, high=least + 256)
    return [values, np.float32(scale), dtype(least + 120)]


def check_codes(op, operands, **options):
    """Where a result lies all but halfway between two codes, either will do."""
    model, inputs = build(op, operands, **options)
    (expected,) = run_onnxruntime(model, inputs)
    for device in DEVICES:
        (actual,) = run(model, inputs, devices=device)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        steps = np.abs(actual.astype(int) - expected)
        assert steps.max() <= 1 and steps.mean() < 0.05


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_ops_on_codes(dtype):
    x, other = coded(2, 6, 7, 8, dtype=dtype), coded(6, 1, 8, dtype=dtype, scale=0.0171)
    y, fine = coded(dtype=dtype, scale=0.0413)[1:], coded(dtype=dtype, scale=0.0113)[1:]
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 0]}
    check_codes("QLinearAdd", [*x, *other, *y])
    check_codes("QLinearMul", [*x, *other, *y])
    check_codes("QLinearSigmoid", [*x, *fine])
    check_codes("QLinearLeakyRelu", [*x, *y], alpha=0.3)
    check_codes("QLinearConcat", [*y, *x, *coded(2, 3, 7, 8, dtype=dtype)], fed=[2], axis=1)
    check_codes("QLinearWhere", [x[0] % 2 == 0, *x, *other, *y])
    shares = np.float32(1 / 256), dtype(np.iinfo(dtype).min)
    for opset in 11, 13:
        check_codes("QLinearSoftmax", [*x, *shares], axis=2, opset=opset)
    for last in 0, 1:
        check_codes("QLinearGlobalAveragePool", [*x, *fine], channels_last=last)
        check_codes("QLinearAveragePool", [*x, *y], channels_last=last, **window)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_zero_point_that_is_left_out_is_zero(dtype):
    """ONNX Runtime's schema allows this, but its type inference doesn't."""
    x, other, scale = coded(6, 8, dtype=dtype)[:2], coded(8, dtype=dtype), np.float32(0.0413)
    (expected,) = run_onnxruntime(*build("QLinearMul", [*x, dtype(0), *other, scale, dtype(0)]))
    (actual,) = run(*build("QLinearMul", [*x, None, *other, scale]))
    assert_matches(actual, expected)


def test_gemm_on_codes():
    a, bias = coded(9, 64), codes(200, dtype=np.int32, low=-9000, high=9000)
    weights = codes(200, 64, dtype=np.int8, low=-64, high=64)  # No sum of two saturates.
    by_column = [weights, np.abs(random(200)) / 100, np.zeros(200, np.int8)]
    check_codes("QGemm", [*a, *by_column, bias, *coded(scale=0.1)[1:]], transB=1)
    check("QGemm", [*coded(64, 9), *coded(64, 200), bias], transA=1, alpha=0.5, atol=1e-4)
    plan = pippin.load(build("QGemm", [*a, *by_column], transB=1)[0].SerializeToString()).plan()
    print(plan)


@pytest.mark.parametrize(
    "op, operands, attributes, words",
    [
        ("Attention", [X, random(16, 48)], {"num_heads": 0}, "num_heads to be positive"),
        ("Attention", [X, random(16, 48)], {"num_heads": 5}, "reshape"),
        ("Attention", [X[0], random(16, 48)], {"num_heads": 4}, "to have rank 3"),
        ("Attention", [X, random(16, 48), None, int32(1, 2, 3)], {"num_heads": 4}, "one or two"),
        ("GroupQueryAttention", step(1, 2, [3]), HEADS | {"kv_num_heads": 3}, "does not divide"),
        ("GroupQueryAttention", step(1, 2, [3]), HEADS | {"qk_output": 1}, "only qk_output = 0"),
        ("MatMulNBits", low_bit_product(4, 64)[0], low_bit_product(8, 64)[1], "codes of 8 bits"),
        ("MatMulNBits", low_bit_product(4, 64)[0], low_bit_product(4, 96)[1], "scales"),
        ("GatherBlockQuantized", [codes(4, 32), INDICES, random(4, 2)], {"fed": [1]}, "each block"),
    ],
)
def test_what_has_no_meaning_is_refused(op, operands, attributes, words):
    assert words in load_error(build(op, operands, **attributes)[0])
