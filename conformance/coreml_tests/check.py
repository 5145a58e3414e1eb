"""Puts the recorded cases through `MLModel.predict`, and judges them as coremltools does."""

import functools
import importlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from conformance.coreml_tests import harness
from conformance.coreml_tests.corpus import Case, Corpus, Prediction
from conformance.coreml_tests.isolation import Died, isolated

# coremltools lets an fp16 result be off by 0.5 plus 5%, which hides most mistakes. This is ten
# times fp16's rounding error.
TIGHT = 1e-2


@dataclass(frozen=True)
class Verdict:
    failure: str = ""
    is_tight: bool | None = None  # Known only for an fp16 case that was replayed and passed.


def load(prediction: Prediction) -> Any:
    ct = importlib.import_module("coremltools")
    package = Path(tempfile.mkdtemp()) / "case.mlpackage"
    prediction.write_package(package)
    return ct.models.MLModel(str(package), compute_units=ct.ComputeUnit.CPU_ONLY)


def replay(suite: str, cases: list[Case]) -> Iterator[tuple[Case, Verdict]]:
    compare = importlib.import_module("coremltools.converters.mil.testing_utils").compare_backend
    corpus = functools.cache(lambda: Corpus(suite))

    def passes_tightly(model: Any, inputs: dict[str, Any], comparison: dict[str, Any]) -> bool:
        try:
            compare(model, inputs, **{**comparison, "dtype": "fp32", "atol": TIGHT, "rtol": TIGHT})
        except AssertionError:
            return False
        return True

    def judge(case: Case) -> Verdict:
        is_tight = True if case.precision == "fp16" else None
        try:
            for prediction in corpus().predictions(case):
                model = load(prediction)
                for comparison in prediction.comparisons:
                    compare(model, dict(prediction.inputs), **comparison)
                    is_tight = is_tight and passes_tightly(model, prediction.inputs, comparison)
        except Exception as error:  # noqa: BLE001
            return Verdict(harness.describe(error))
        return Verdict(is_tight=is_tight)

    for case, result in isolated(judge, cases):
        yield case, Verdict(result.cause) if isinstance(result, Died) else result


def run_live(suite: str, cases: list[Case]) -> list[tuple[Case, Verdict]]:
    """Runs the tests themselves, conversion and all."""
    harness.trim_conversion()
    model = importlib.import_module("coremltools.models").MLModel
    predict = model.predict
    calls = 0

    def counted(self: Any, *args: Any, **keywords: Any) -> Any:
        nonlocal calls
        calls += 1
        return predict(self, *args, **keywords)

    def judge(test: harness.Test) -> Verdict:
        before = calls
        if raised := test.run():
            return Verdict(harness.describe(raised))
        return Verdict("" if calls > before else "it never predicted")

    verdicts = {case.name: Verdict("it was not collected") for case in cases}

    def run(tests: list[harness.Test]) -> None:
        for test, result in isolated(judge, [test for test in tests if test.name in verdicts]):
            verdicts[test.name] = Verdict(result.cause) if isinstance(result, Died) else result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "predict", counted)
        harness.with_tests(suite, sorted({case.function for case in cases}), run)
    return [(case, verdicts[case.name]) for case in cases]
