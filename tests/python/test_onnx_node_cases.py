"""ONNX's own node tests: every case whose ops and element types Pippin has."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from onnx_builder import DEVICES, assert_matches, load_error, run, run_onnxruntime, supported_ops

OPS = supported_ops()
# Up to bfloat16, the types are numbered without gaps.
TYPES = set(range(1, TensorProto.BFLOAT16 + 1)) - {
    TensorProto.STRING,
    TensorProto.COMPLEX64,
    TensorProto.COMPLEX128,
}

# The inputs that decide a rank or an op, which Pippin must know before a run. The cases feed them.
STRUCTURAL = {
    "Dropout": [1, 2],
    "Pad": [3],
    "Resize": [2, 3],
    "Slice": [3, 4],
    **{op: [1] for op in ["CumSum", "Squeeze", "Unsqueeze", "Upsample"]},
    **{op: [1] for op in OPS if op.startswith("Reduce")},
}

# Its branches differ in rank, so it loads only once its sizes are constants.
NEVER_FED = "test_affine_grid_3d_align_corners_expanded"

REFUSED = {
    r"test_scatter(_elements|nd)_mean": 'but found "mean"',
    r"test_resize_tf_crop_and_resize": 'but found "tf_crop_and_resize"',
    r"test_training_dropout(_default)?(_mask)?$": "training mode is not supported",
}

# This case counts what ceil mode adds as padding, though ONNX's other cases and ONNX Runtime don't.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def is_in_scope(case):
    graph = case.model.graph
    ops_exist = all(node.domain == "" and node.op_type in OPS for node in all_nodes(graph))
    ports = [*graph.input, *graph.output]
    return ops_exist and all(port.type.tensor_type.elem_type in TYPES for port in ports)


with warnings.catch_warnings(), np.errstate(all="ignore"):
    warnings.simplefilter("ignore")
    CASES = [case for case in collect_testcases() if is_in_scope(case)]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def structural_values(graph):
    names = set()
    for node in reversed(graph.node):
        names.update(
            name for i, name in enumerate(node.input) if i in STRUCTURAL.get(node.op_type, [])
        )
        if node.op_type not in ("Shape", "Size") and names.intersection(node.output):
            names.update(node.input)
    return names


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_case(case):
    graph = case.model.graph
    given, expected = case.data_sets[0]
    arrays = {port.name: as_array(value) for port, value in zip(graph.input, given, strict=True)}
    if case.name == DISPUTED:
        expected = run_onnxruntime(case.model, arrays)
    refusal = next((why for name, why in REFUSED.items() if re.match(name, case.name)), None)

    # First with all that can be fed, then with nothing fed.
    needed = arrays.keys() if case.name == NEVER_FED else structural_values(graph) & arrays.keys()
    for constant in (needed, arrays.keys()):
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        for opset in model.opset_import:  # A case has the opset in which its op last changed.
            opset.version = max(opset.version, 7)
        model.graph.initializer.extend(numpy_helper.from_array(arrays[n], n) for n in constant)
        if refusal:
            assert refusal in load_error(model)
            continue
        inputs = {name: array for name, array in arrays.items() if name not in constant}
        for device in DEVICES:
            results = run(model, inputs, devices=device)
            for actual, wanted in zip(results, map(as_array, expected), strict=True):
                # The expected values of narrow types are rounded at each step, and Pippin's once.
                step = {"float16": 2e-3, "bfloat16": 2e-2}.get(wanted.dtype.name, 0)
                assert_matches(actual, wanted, max(case.rtol, step), max(case.atol, step, 1e-6))


def test_every_op_has_a_case():
    covered = {node.op_type for case in CASES for node in case.model.graph.node}
    assert covered | {"GlobalLpPool"} == OPS  # ONNX has none for it, so test_onnx_layers.py does.


def test_the_manual_lists_the_ops():
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    table = manual.split("### ONNX ops")[1].split("\n\n")[1]
    assert set(re.findall(r"`(\w+)`", table)) == OPS
