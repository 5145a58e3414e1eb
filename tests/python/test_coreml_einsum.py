"""Einsum against NumPy's, with equations beyond the two that coremltools writes."""

import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.proto import MIL_pb2

from coreml_builder import editing, make_program, operations, save
from onnx_builder import DEVICES, assert_matches, load_error, random

INPUTS = {
    "v": random(3),
    "m": random(3, 4),
    "row": random(1, 4),
    "t": random(2, 4, 3),
    "cube": random(3, 3, 3),
}


def einsums(folder, equations):
    """Each equation comes with the names of its operands."""

    def build(v, **_):
        return [mb.relu(x=v) for _ in equations]

    package = save(folder, make_program(build, INPUTS))
    with editing(package) as spec:
        for op, (equation, names) in zip(operations(spec, "relu"), equations, strict=True):
            op.type = "einsum"
            del op.inputs["x"]
            for name in names.split():
                op.inputs["values"].arguments.add(name=name)
            word = op.inputs["equation"].arguments.add().value
            word.type.tensorType.dataType = MIL_pb2.STRING
            word.immediateValue.tensor.strings.values.append(equation)
    return package


def test_equations_match_numpy(tmp_path):
    equations = [
        ("i,i", "v v"),
        ("i,j", "v v"),
        ("ba", "m"),
        ("aB", "m"),
        ("ij->", "m"),
        ("ij, ij -> ji", "m row"),
        ("ji,ki->k", "m row"),
        ("ij,ij->j", "m row"),
        ("iii->i", "cube"),
        ("iji", "cube"),
        ("iij,jk->ki", "cube m"),
        ("bij,ji->b", "t m"),
        ("bij,bik->kbj", "t t"),
        ("...ij,jk", "t m"),
        ("...i,...i->...", "t v"),
        ("a...,...->...a", "cube v"),
        ("bij,jk,lk,j->lib", "t m row v"),
    ]
    package = einsums(tmp_path, equations)
    for device in DEVICES:
        results = pippin.load(package, devices=device).run(INPUTS).values()
        for actual, (equation, names) in zip(results, equations, strict=True):
            expected = np.einsum(equation, *map(INPUTS.get, names.split()))
            assert_matches(actual, np.asarray(expected))


@pytest.mark.parametrize(
    ("equation", "names", "problem"),
    [
        ("i,i", "v", "expected 2 operands"),
        ("ijk", "m", "does not fit"),
        ("i...j...", "t", "at most one ellipsis"),
        ("ii", "m", "differ in size"),
        ("ij->k", "m", "in no operand"),
        ("ij->ii", "m", "repeated"),
        ("ij,j", "m v", "broadcast"),
    ],
)
def test_a_bad_equation_is_refused(tmp_path, equation, names, problem):
    message = load_error(einsums(tmp_path, [(equation, names)]))
    assert equation in message
    assert problem in message
