"""ONNX's own node tests, on Pippin and on ONNX Runtime, judged as ONNX's runner judges them.

Every case counts: one that a runtime skips or refuses has failed. It exits with 1 unless Pippin
passes 90% of them and more than ONNX Runtime does, and gives no wrong value.

    make conformance DRIVER=onnx_nodes ARGS="--device opencl --list"
"""

import argparse
import json
import multiprocessing
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import onnx
import pippin
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.runner import Runner
from pippin import onnx_backend

# Their expected values are NumPy's own random draws, which no runtime is asked to match.
RANDOM = re.compile(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)")

# Their expected values are at fault, so a device may miss them. The tests have other witnesses.
DISPUTED = dict.fromkeys(
    ["test_dft_inverse", "test_dft_inverse_opset19"],
    "it expects NumPy's rounding error in f32, where the exact result is 0",
)
VERDICTS = ("passed", "refused", "random", "disputed", "wrong")

Run = Callable[[onnx.ModelProto, list[Any]], Sequence[Any]]


class Outcome(NamedTuple):
    verdict: str
    detail: str = ""


def all_cases() -> list[TestCase]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases()


def as_value(item: Any) -> Any:
    if isinstance(item, onnx.TensorProto):
        return numpy_helper.to_array(item)
    return np.asarray(item) if isinstance(item, np.generic) else item


def assert_similar(actual: Any, expected: Any, case: TestCase) -> None:
    """ONNX's runner doesn't notice a sequence that is too short."""
    if isinstance(expected, list):
        assert len(actual) == len(expected), "the lengths differ"
        for one, wanted in zip(actual, expected, strict=True):
            assert_similar(one, wanted, case)
    else:
        Runner.assert_similar_outputs([as_value(expected)], [actual], case.rtol, case.atol)


def forms(tensors: Sequence[Any]) -> list[object]:
    """What must be right even where the values are excused."""
    return [(array.dtype, array.shape) for array in map(as_value, tensors)]


def judge(case: TestCase, run: Run, refusal: type[Exception]) -> Outcome:
    assert case.model is not None and case.data_sets is not None
    for inputs, expected in case.data_sets:
        try:
            outputs = run(case.model, [as_value(item) for item in inputs])
        except refusal as error:
            return Outcome("refused", str(error).splitlines()[0])
        try:
            assert_similar(outputs, list(expected), case)
        except AssertionError as error:
            is_excused = case.name in DISPUTED or RANDOM.fullmatch(case.name)
            if not is_excused or forms(outputs) != forms(expected):
                return Outcome("wrong", " ".join(str(error).split()))
            if case.name in DISPUTED:
                return Outcome("disputed", DISPUTED[case.name])
            return Outcome("random", "it expects NumPy's own draws")
    return Outcome("passed")


def on_pippin(cases: list[TestCase], device: str = "cpu") -> dict[str, Outcome]:
    def run(model: onnx.ModelProto, inputs: list[Any]) -> Sequence[Any]:
        return onnx_backend.prepare(model, devices=device).run(inputs)

    return {case.name: judge(case, run, pippin.Error) for case in cases}


def _judge_onnxruntime(cases: list[TestCase]) -> dict[str, Outcome]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["ALLOW_RELEASED_ONNX_OPSET_ONLY"] = "0"  # It may try opsets newer than its own.
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def run(model: onnx.ModelProto, inputs: list[Any]) -> Sequence[Any]:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        names = [port.name for port in model.graph.input]
        return list(session.run(None, dict(zip(names, inputs, strict=True))))

    return {case.name: judge(case, run, Exception) for case in cases}


def on_onnxruntime(cases: list[TestCase]) -> dict[str, Outcome]:
    """In a process of its own, which has its settings from the start and which it may crash."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_judge_onnxruntime, cases).result()


def verdicts(outcomes: dict[str, Outcome]) -> Counter[str]:
    return Counter(outcome.verdict for outcome in outcomes.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", help="Pippin's device")
    parser.add_argument("--match", default="", help="only the cases whose names have this pattern")
    parser.add_argument("--list", action="store_true", help="say why each of Pippin's cases failed")
    parser.add_argument("--json", action="store_true", help="print every outcome")
    arguments = parser.parse_args()

    cases = [case for case in all_cases() if re.search(arguments.match, case.name)]
    results = {"pippin": on_pippin(cases, arguments.device), "onnxruntime": on_onnxruntime(cases)}
    ours, theirs = map(verdicts, results.values())
    if arguments.json:
        print(json.dumps(results))
    else:
        for name, (verdict, detail) in results["pippin"].items():
            if verdict == "wrong" or (arguments.list and verdict != "passed"):
                print(f"{verdict:9}{name}: {detail[:200]}")
        print(f"onnx {onnx.__version__}: {len(cases)} cases")
        for runtime, counts in zip(results, (ours, theirs), strict=True):
            listed = (f"{counts[v]} {v}" for v in VERDICTS)
            print(f"{runtime:12}{', '.join(listed)}")
    is_enough = ours["passed"] >= 0.9 * len(cases) and ours["passed"] > theirs["passed"]
    return 0 if is_enough and not ours["wrong"] else 1


if __name__ == "__main__":
    sys.exit(main())
