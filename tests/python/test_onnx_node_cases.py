"""ONNX's own node tests, all of them, through `pippin.onnx_backend`."""

import itertools
import re
from pathlib import Path

import numpy as np
import onnx
import pippin
import pytest
from onnx import numpy_helper
from pippin import onnx_backend

from conformance import onnx_nodes
from onnx_builder import (
    DEVICES,
    assert_matches,
    floats,
    make_model,
    node,
    supported_ops,
)

CASES = onnx_nodes.all_cases()
OPS = supported_ops()

# The start of a case's name, and why Pippin refuses it.
REFUSED = {
    "ai_onnx_ml|adagrad|adam|(nesterov_)?momentum|flexattention": "unsupported ops: ai.onnx.",
    "image_decoder|regex_full_match|string_|strnorm": "unsupported ops: ",
    "equal_string": "the element type string is not supported",
    "averagepool_3d_dilations_large": "ONNX and ONNX Runtime disagree",
    "not_.d": "the oldest that is supported is 7",
    "dequantizepacked_empty": 'but found "gguf:q2_k"',
}


@pytest.fixture(scope="module")
def outcomes():
    return onnx_nodes.on_pippin(CASES)


def test_each_case_passes_or_is_refused_for_a_known_reason(outcomes):
    def is_expected(name, verdict, detail):
        if verdict != "refused":
            return verdict != "wrong"
        return any(re.match(f"test_({n})", name) and why in detail for n, why in REFUSED.items())

    assert {n: outcome for n, outcome in outcomes.items() if not is_expected(n, *outcome)} == {}


def test_nine_in_ten_pass_and_more_than_on_onnxruntime(outcomes):
    passed = onnx_nodes.verdicts(outcomes)["passed"]
    assert passed >= 0.9 * len(CASES)
    assert passed > onnx_nodes.verdicts(onnx_nodes.on_onnxruntime(CASES))["passed"]


def test_the_disputed_cases_have_other_witnesses():
    transforms = [case for case in CASES if case.name in onnx_nodes.DISPUTED]
    for case, device in itertools.product(transforms, DEVICES):
        (x, *rest), _ = case.data_sets[0]
        exact = np.fft.ifft(x.astype(float).view(complex), axis=1)
        (y,) = onnx_backend.run_model(case.model, [x, *rest], devices=device)
        np.testing.assert_allclose(y.view(np.complex64), exact, rtol=1e-6)


@pytest.mark.parametrize("name", ["test_bernoulli", *onnx_nodes.DISPUTED])
def test_only_the_values_of_a_case_are_excused(name):
    case = next(case for case in CASES if case.name == name)
    _, (expected,) = case.data_sets[0]

    def verdict(y):
        return onnx_nodes.judge(case, lambda *_: [y], pippin.Error).verdict

    assert verdict(expected + 1) in ("random", "disputed")
    assert verdict(expected[None]) == verdict(expected.astype(np.float16)) == "wrong"


def on_the_reference_device(model, inputs):
    return onnx_backend.run_model(model, inputs, devices="reference")


def with_constant_inputs(model, inputs):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    fed = []
    for port, value in zip(model.graph.input, inputs, strict=True):
        if port.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(value, port.name))
        else:
            fed.append(value)
    return onnx_backend.run_model(model, fed)


@pytest.mark.parametrize("run", [on_the_reference_device, with_constant_inputs])
def test_the_cases_pass_in_other_ways_too(outcomes, run):
    passed = [case for case in CASES if outcomes[case.name].verdict == "passed"]
    again = {case.name: onnx_nodes.judge(case, run, pippin.Error) for case in passed}
    assert {n: o for n, o in again.items() if o.verdict not in ("passed", "disputed")} == {}


def test_every_op_has_a_case():
    def ops_in(graph):
        for op in graph.node:
            yield op.op_type
            for attribute in op.attribute:
                yield from ops_in(attribute.g)

    # ONNX has none for these, so the other test_onnx files do.
    assert OPS - {op for case in CASES for op in ops_in(case.model.graph)} == {
        "ConcatFromSequence",
        "MaxRoiPool",
        "Multinomial",
        "RandomNormal",
        "RandomNormalLike",
        "RandomUniform",
        "SequenceErase",
    }


def test_the_manual_lists_the_ops():
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    table = manual.split("### ONNX ops")[1].split("\n\n")[1]
    assert set(re.findall(r"`(\w+)`", table)) == OPS


def test_the_backend_runs_a_model_or_a_node():
    x = floats(1, -2)
    prepared = onnx_backend.prepare(make_model([node("Neg", "x", "0/y")], {"x": x}, outputs="0/y"))
    for inputs in (x, [x], {"x": x}):
        outputs = prepared.run(inputs)
        assert outputs[0] is outputs["0/y"]
        assert_matches(outputs[0], -x)
    with pytest.raises(pippin.Error, match="takes 1 inputs, but was given 2"):
        prepared.run([x, x])
    (y,) = onnx_backend.run_node(node("Clip", "x - top"), [x, np.float32(0)])
    assert_matches(y, floats(0, -2))
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("TPU")
