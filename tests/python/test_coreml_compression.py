"""Compressed weights and quantised activations, against coremltools' own decompression."""

import inspect
import shutil

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from coremltools.optimize import coreml as optimize

from bench.arrays import relative_error
from bench.networks import decoder
from bench.networks.decoder.coreml import write_package
from coreml_builder import MODEL, convert, editing, make_program, operations, read_spec, save
from onnx_builder import DEVICES, assert_matches, damaged_copies, load_error, survives

SHAPE = (96, 88)  # Too large to be folded.
rng = np.random.default_rng(0)
X = rng.standard_normal((3, SHAPE[1]), np.float32)
ROWS = np.int32([95, 0, 17])
ONE = {"x": np.float32([1])}


def numbers(dtype, *shape):
    """Of a type by its name in MIL."""
    builtin = types.string_to_builtin(dtype)
    if types.is_float(builtin):
        values = rng.standard_normal(shape)
    else:
        limits = types.type_mapping.builtin_to_range(builtin)
        values = rng.integers(limits.low, limits.high + 1, shape)
    return np.asarray(values).astype(types.nptype_from_builtin(builtin))


def affine(dtype, scale, zero_point, axis):
    return mb.constexpr_affine_dequantize(
        quantized_data=numbers(dtype, *SHAPE), scale=scale, zero_point=zero_point, axis=axis
    )


def packed_lut(bits, dtype):
    indices = numbers("uint8", np.prod(SHAPE) * bits // 8)
    return mb.constexpr_lut_to_dense(
        indices=indices, lut=numbers(dtype, 2**bits), shape=np.uint32(SHAPE)
    )


def packed_sparse(dtype):
    mask = numbers("uint8", np.prod(SHAPE) // 8)
    nonzero = numbers(dtype, int(np.unpackbits(mask).sum()))
    return mb.constexpr_sparse_to_dense(nonzero_data=nonzero, mask=mask, shape=np.uint32(SHAPE))


def ios16_weights():
    return [
        affine("int8", numbers("fp16", 96), numbers("int8", 96), 0),
        affine("uint8", numbers("fp32", 88), np.uint8(128), -1),
        affine("int8", np.float16(0.3), numbers("fp32", 88), 1),
        *(packed_lut(bits, "fp16") for bits in (1, 2, 4, 6)),
        packed_lut(8, "fp32"),
        packed_sparse("fp16"),
        packed_sparse("fp32"),
        mb.constexpr_cast(source_val=numbers("fp16", *SHAPE), output_dtype="fp32"),
    ]


def blockwise(data, scale, offset=None):
    offset = None if offset is None else numbers(offset, *scale.shape)
    return mb.constexpr_blockwise_shift_scale(data=data, scale=scale, offset=offset)


def lut(bits, table, vector_axis=None, shape=SHAPE):
    indices = numbers(f"uint{bits}", *shape)
    return mb.constexpr_lut_to_dense(indices=indices, lut=table, vector_axis=vector_axis)


def pruned(dtype, shape=SHAPE):
    mask = numbers("uint1", *shape)
    return mask, numbers(dtype, int(mask.sum()))


def sparse_lut(bits, table, vector_axis=None, shape=SHAPE):
    mask, indices = pruned(f"uint{bits}", shape)
    return mb.constexpr_lut_to_sparse(
        indices_mask=mask, indices_nonzero_data=indices, lut=table, vector_axis=vector_axis
    )


def sparse_blockwise(mask, nonzero, scale, offset=None):
    offset = None if offset is None else numbers(offset, *scale.shape)
    return mb.constexpr_sparse_blockwise_shift_scale(
        data_mask=mask, nonzero_data=nonzero, scale=scale, offset=offset
    )


def dense(mask, nonzero):
    return mb.constexpr_sparse_to_dense(nonzero_data=nonzero, mask=mask)


def ios18_weights():
    quantised_table = blockwise(numbers("int8", 6, 1, 16, 1), numbers("fp16", 1, 1, 1, 1), "int8")
    quantised_scale = blockwise(numbers("uint8", *SHAPE), numbers("fp16", 1, 1) / 256)
    return [
        blockwise(numbers("int4", *SHAPE), numbers("fp16", 96, 11), "int4"),
        blockwise(numbers("uint4", *SHAPE), numbers("fp16", 3, 2), "fp16"),
        blockwise(numbers("uint8", *SHAPE), numbers("fp16", 1, 88), "fp32"),
        blockwise(numbers("fp32", *SHAPE), numbers("fp16", 2, 1), "fp16"),
        blockwise(numbers("int8", *SHAPE), quantised_scale),
        *(lut(bits, numbers("fp16", 12, 1, 2**bits, 1)) for bits in (1, 2, 3, 4, 6, 8)),
        lut(3, numbers("fp32", 2, 4, 8, 4), 0, (24, 88)),
        lut(2, numbers("int8", 1, 1, 4, 2), -1, (96, 44)),
        lut(4, quantised_table),
        blockwise(lut(4, numbers("fp16", 3, 1, 16, 1)), numbers("fp16", 96, 1)),
        dense(*pruned("fp16")),
        blockwise(dense(*pruned("int4")), numbers("fp32", 96, 1), "int4"),
        dense(*sparse_blockwise(*pruned("int4"), numbers("fp16", 96, 4), "int4")),
        dense(*sparse_lut(4, quantised_table)),
        dense(*sparse_lut(3, numbers("fp16", 1, 2, 8, 2), 0, (48, 88))),
        dense(
            *sparse_blockwise(*sparse_lut(2, numbers("fp16", 1, 1, 4, 1)), numbers("fp16", 96, 1))
        ),
        mb.constexpr_cast(source_val=numbers("fp16", *SHAPE), output_dtype="fp32"),
    ]


def decompressed(variable):
    if variable is None or variable.val is not None:
        return None if variable is None else variable.val
    op = variable.op
    if not hasattr(op, "decompress"):
        return op.materialized_val_inference()
    names = inspect.signature(op.decompress).parameters
    results = op.decompress(*(decompressed(op.inputs.get(name)) for name in names))
    result = results[op.outputs.index(variable)] if len(op.outputs) > 1 else results
    return result.astype(types.nptype_from_builtin(variable.dtype))


def to_f32(variable):
    return mb.cast(x=variable, dtype="fp32")


@pytest.fixture(scope="module", params=[("iOS16", ios16_weights), ("iOS18", ios18_weights)])
def compressed(request, tmp_path_factory):
    """A package that gives each weight whole, multiplied and gathered from; and the weights."""
    target, make_weights = request.param
    expected = []

    def build(x, rows):
        results = []
        for weight in make_weights():
            expected.append(decompressed(weight).astype(np.float32))
            wide = to_f32(weight) if weight.dtype != types.fp32 else mb.identity(x=weight)
            product = mb.matmul(x=x, y=wide, transpose_y=True)
            results += [wide, product, mb.gather(x=wide, indices=rows)]
        return results

    program = make_program(build, {"x": X, "rows": ROWS}, getattr(ct.target, target))
    return save(tmp_path_factory.mktemp(target), program), expected


@pytest.mark.parametrize("precision", ["auto", "declared"])
@pytest.mark.parametrize("device", DEVICES)
def test_weights_equal_those_that_coremltools_decompresses(compressed, device, precision):
    package, weights = compressed
    model = pippin.load(package, devices=device, precision=precision)
    results = list(model.run({"x": X, "rows": ROWS}).values())
    assert len(results) == 3 * len(weights)
    for number, weight in enumerate(weights):
        whole, product, rows = results[3 * number : 3 * number + 3]
        np.testing.assert_array_equal(whole, weight, f"weight {number}")
        np.testing.assert_array_equal(rows, weight[ROWS], f"weight {number}")
        assert_matches(product, X @ weight.T, atol=1e-4 * np.abs(weight).max())


def prune(model):
    config = optimize.OpMagnitudePrunerConfig(target_sparsity=0.6)
    return optimize.prune_weights(model, optimize.OptimizationConfig(config))


def palettise(model, joint=False, **options):
    config = optimize.OpPalettizerConfig(mode="uniform", nbits=4, **options)
    return optimize.palettize_weights(model, optimize.OptimizationConfig(config), joint)


def quantise(model, joint=False, **options):
    config = optimize.OpLinearQuantizerConfig(mode="linear", **options)
    return optimize.linear_quantize_weights(model, optimize.OptimizationConfig(config), joint)


@pytest.mark.parametrize(
    "compress",
    [
        lambda model: quantise(model, dtype="int4", granularity="per_block", block_size=16),
        lambda model: palettise(model, enable_per_channel_scale=True),
        lambda model: quantise(prune(model), joint=True),
        lambda model: palettise(prune(model), joint=True),
    ],
)
def test_a_compressed_network_matches_its_decompressed_copy(tmp_path, compress):
    inputs = {"tokens": rng.integers(320, size=(1, 4, 4), dtype=np.int32)}

    def build(tokens):
        x = mb.gather(x=numbers("fp16", 320, 32), indices=tokens)
        x = mb.conv(x=mb.transpose(x=x, perm=[0, 3, 1, 2]), weight=numbers("fp16", 48, 32, 3, 3))
        return to_f32(mb.linear(x=mb.reshape(x=x, shape=[1, 192]), weight=numbers("fp16", 64, 192)))

    model = compress(convert(make_program(build, inputs)))
    model.save(str(tmp_path / "small.mlpackage"))
    optimize.decompress_weights(model).save(str(tmp_path / "large.mlpackage"))
    small, large = (pippin.load(tmp_path / f"{name}.mlpackage") for name in ("small", "large"))
    assert relative_error(small.run(inputs)["y0"], large.run(inputs)["y0"]) < 1e-6


def test_the_palettised_decoder_matches_numpy(tmp_path):
    weights = decoder.palettised(decoder.random_weights(decoder.SMALL))
    latent = decoder.random_latent(decoder.SMALL)
    write_package(weights, tmp_path / "decoder.mlpackage")
    assert len(operations(read_spec(tmp_path / "decoder.mlpackage"), "constexpr_lut_to_dense")) == 8
    picture = pippin.load(tmp_path / "decoder.mlpackage").run({"latent": latent})["picture"]
    assert relative_error(picture, decoder.reference.forward(weights, latent)) < 2e-3


def small_weights():
    """Few enough elements to be written inline, and the parts of sparse ones on their own."""
    empty_mask = np.zeros((2, 3), types.np_uint1_dtype)
    return [
        blockwise(numbers("int4", 3, 3), numbers("fp16", 3, 1), "int4"),
        lut(3, numbers("fp32", 1, 8, 1), shape=(7,)),
        lut(6, numbers("fp32", 1, 1, 64, 2), 1, (1, 5)),
        blockwise(dense(*pruned("uint4", (3, 3))), numbers("fp32", 1, 3)),
        dense(empty_mask, numbers("fp16", 0)),
        sparse_lut(2, numbers("fp32", 1, 1, 4, 2), 0, (3, 3))[1],
        sparse_blockwise(*pruned("int8", (4, 6)), numbers("fp32", 2, 3), "int8")[1],
    ]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    expected = []

    def build(x):
        weights = small_weights()
        expected.extend(decompressed(weight).astype(np.float32) for weight in weights)
        return [mb.mul(x=x, y=to_f32(weight)) for weight in weights]

    return save(tmp_path_factory.mktemp("small"), make_program(build, ONE)), expected


@pytest.mark.parametrize("device", DEVICES)
def test_inline_constants_and_the_nonzero_elements_alone(small, device):
    package, expected = small
    results = pippin.load(package, devices=device).run(ONE).values()
    for actual, weight in zip(results, expected, strict=True):
        np.testing.assert_array_equal(actual, weight)


def constant(spec, op_type, name):
    return operations(spec, op_type)[0].inputs[name].arguments[0].value


def resize(value, axis, size):
    value.type.tensorType.dimensions[axis].constant.size = size


def set_bytes(value, data):
    value.immediateValue.tensor.bytes.values = data


def set_type(value, name):
    value.type.tensorType.dataType = ct.proto.MIL_pb2.DataType.Value(name)


def swap_axes(value):
    sizes = [dimension.constant.size for dimension in value.type.tensorType.dimensions]
    for axis, size in enumerate(reversed(sizes)):
        resize(value, axis, size)


@pytest.mark.parametrize(
    ("op", "name", "damage", "message"),
    [
        ("blockwise_shift_scale", "data", lambda v: resize(v, 0, 300), "takes 450 bytes"),
        ("blockwise_shift_scale", "offset", swap_axes, "differ in shape"),
        ("lut_to_dense", "indices", lambda v: set_type(v, "INT4"), "takes 4 bytes"),
        ("sparse_to_dense", "mask", lambda v: set_bytes(v, b"\0\0"), "keeps 0 elements"),
        ("sparse_to_dense", "mask", lambda v: set_type(v, "UINT2"), "takes 3 bytes"),
        ("lut_to_sparse", "lut", swap_axes, "table"),
        ("sparse_blockwise_shift_scale", "data_mask", lambda v: set_type(v, "UINT4"), "found u1"),
        ("sparse_blockwise_shift_scale", "scale", swap_axes, "equal blocks"),
    ],
)
def test_constants_that_disagree_are_refused(small, tmp_path, op, name, damage, message):
    package = shutil.copytree(small[0], tmp_path / "model.mlpackage")
    with editing(package) as spec:
        damage(constant(spec, f"constexpr_{op}", name))
    error = load_error(package)
    assert f"constexpr_{op}" in error
    assert message in error


def test_damaged_programs_never_crash(small, tmp_path):
    package = shutil.copytree(small[0], tmp_path / "model.mlpackage")
    outcomes = set()
    for data in damaged_copies((package / MODEL).read_bytes(), 150):
        (package / MODEL).write_bytes(data)
        outcomes.add(survives(package, ONE))
    assert outcomes == {False, True}


def test_activations_round_ties_to_even_and_saturate(tmp_path):
    x = np.float32([[0.25, 0.75, 1.25, 1.75], [-0.25, -100, 300, 7.1]])
    scales, zeros = np.float32([0.5, 0.25]), np.uint8([3, 128])
    codes = numbers("int8", 2, 4)

    def build(x):
        signed = mb.quantize(input=x, scale=np.float32(0.5), output_dtype="int8")
        by_row = {"scale": scales, "zero_point": zeros, "axis": 0}
        unsigned = mb.quantize(input=x, output_dtype="uint8", **by_row)
        weight = mb.dequantize(input=codes, scale=np.float16(0.1), zero_point=np.int8(-3))
        return (
            mb.dequantize(input=signed, scale=np.float32(1)),
            mb.dequantize(input=unsigned, **by_row),
            to_f32(weight),
        )

    package = save(tmp_path, make_program(build, {"x": x}, ct.target.iOS17))
    assert len(operations(read_spec(package), "dequantize")) == 3
    for device in DEVICES:
        signed, unsigned, weight = pippin.load(package, devices=device).run({"x": x}).values()
        assert signed.tolist() == [[0, 2, 2, 4], [0, -128, 127, 14]]
        assert unsigned.tolist() == [[0, 1, 1, 2], [-0.25, -32, 31.75, 7]]
        np.testing.assert_array_equal(weight, (codes.astype(np.float16) + 3) * np.float16(0.1))
