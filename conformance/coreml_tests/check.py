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

# For fp16 data, ten times their spacing. coremltools allows them 0.5 plus 5%, which hides most
# mistakes, or in an fp32 case 1e-4, which is less than their rounding error.
TIGHT = 1e-2


@dataclass(frozen=True)
class Verdict:
    failure: str = ""
    is_tight: bool | None = None  # Known only for a replayed case with fp16 data.


def load(prediction: Prediction) -> Any:
    ct = importlib.import_module("coremltools")
    package = Path(tempfile.mkdtemp()) / "case.mlpackage"
    prediction.write_package(package)
    return ct.models.MLModel(str(package), compute_units=ct.ComputeUnit.CPU_ONLY)


def replay(suite: str, cases: list[Case]) -> Iterator[tuple[Case, Verdict]]:
    compare = importlib.import_module("coremltools.converters.mil.testing_utils").compare_backend
    corpus = functools.cache(lambda: Corpus(suite))

    def failure_of(runs: list[tuple[Any, Prediction]], **overrides: Any) -> str:
        try:
            for model, prediction in runs:
                for comparison in prediction.comparisons:
                    compare(model, dict(prediction.inputs), **comparison | overrides)
        except Exception as error:  # noqa: BLE001
            return harness.describe(error)
        return ""

    def judge(case: Case) -> Verdict:
        runs = [(load(prediction), prediction) for prediction in corpus().predictions(case)]
        if not case.has_fp16_data:
            return Verdict(failure_of(runs))
        # For the dtype "fp32", coremltools takes the tolerances as they are given.
        return Verdict(failure_of(runs), not failure_of(runs, dtype="fp32", atol=TIGHT, rtol=TIGHT))

    for case, result in isolated(judge, cases):
        yield case, Verdict(result.cause) if isinstance(result, Died) else result


NEVER_PREDICTED = "it never predicted"


def judge_live(tests: list[harness.Test]) -> Iterator[tuple[harness.Test, Verdict]]:
    """Runs the tests themselves, conversion and all."""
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
        return Verdict("" if calls > before else NEVER_PREDICTED)

    harness.trim_conversion()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "predict", counted)
        for test, result in isolated(judge, tests):
            yield test, Verdict(result.cause) if isinstance(result, Died) else result


def run_live(suite: str, cases: list[Case]) -> list[tuple[Case, Verdict]]:
    verdicts = {case.name: Verdict("it was not collected") for case in cases}

    def run(tests: list[harness.Test]) -> None:
        chosen = [test for test in tests if test.name in verdicts]
        verdicts.update((test.name, verdict) for test, verdict in judge_live(chosen))

    harness.with_tests(suite, sorted({case.function for case in cases}), run)
    return [(case, verdicts[case.name]) for case in cases]
