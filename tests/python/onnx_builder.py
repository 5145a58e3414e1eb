"""Small ONNX models for tests, and what Pippin and ONNX Runtime make of them."""

import re

import numpy as np
import onnx
import onnxruntime
import pippin
from onnx import helper, numpy_helper

DEVICES = ["cpu", "reference"]


def random(*shape, dtype=np.float32):
    """The same values for the same shape, in every run."""
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def node(op, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "-" is an input that is left out."""
    names = ["" if name == "-" else name for name in inputs.split()]
    return helper.make_node(op, names, outputs.split(), **attributes)


def make_model(nodes, inputs, constants=None, *, outputs="y", opset=21, shapes=None):
    """`inputs` maps names to example arrays. `shapes` overrides the shapes that they declare."""
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            (shapes or {}).get(name, array.shape),
        )
        for name, array in inputs.items()
    ]
    initializers = [
        numpy_helper.from_array(np.asarray(array), name)
        for name, array in (constants or {}).items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in outputs.split()]
    graph = helper.make_graph(nodes, "test", declared, results, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def one_op(op, operands, *, opset=21, outputs="y", shapes=None, **attributes):
    """The first operand is fed, and the others are constants. None is one that is left out."""
    names = ["-" if array is None else f"c{i}" for i, array in enumerate(operands[1:])]
    constants = {n: array for n, array in zip(names, operands[1:], strict=True) if n != "-"}
    nodes = [node(op, " ".join(["x", *names]), outputs, **attributes)]
    inputs = {"x": operands[0]}
    return make_model(nodes, inputs, constants, outputs=outputs, opset=opset, shapes=shapes)


def run(model, inputs, **options):
    return list(pippin.load(model.SerializeToString(), **options).run(inputs).values())


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_matches(actual, expected, rtol=1e-4, atol=1e-5):
    """Types and shapes must be equal, and so must integers."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


def load_error(model, **options):
    """The message with which Pippin refuses a path, bytes or a `ModelProto`."""
    if isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    try:
        pippin.load(model, **options)
    except pippin.Error as error:
        return str(error)
    raise AssertionError("the model was loaded")


def supported_ops():
    """Those of the default domain that Pippin doesn't list as unsupported."""
    names = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}
    message = load_error(make_model([node(name, "") for name in [*names, "NoSuchOp"]], {}))
    return names - set(re.findall(r"(\w+) \(1\)", message))


def damaged_copies(data, count):
    """Seeded: `count` copies that are cut off, and as many with one to three bytes changed."""
    rng = np.random.default_rng(len(data))
    for length in rng.permutation(len(data))[:count]:
        yield data[:length]
    for _ in range(count):
        copy = bytearray(data)
        for place in rng.integers(len(data), size=rng.integers(1, 4)):
            copy[place] ^= 1 << int(rng.integers(8)) if rng.random() < 0.7 else 0xFF
        yield bytes(copy)


def survives(model, inputs):
    """Whether a damaged model still loads and runs. Only a `pippin.Error` may stop it."""
    try:
        loaded = pippin.load(model, threads=1)
        # A changed size can ask for a result that is valid, and only takes long to compute.
        sizes = [[n if isinstance(n, int) else 1 for n in spec.shape] for spec in loaded.outputs]
        if all(np.prod(shape, dtype=float) < 1e5 for shape in sizes):
            loaded.run(inputs)
    except pippin.Error:
        return False
    return True
