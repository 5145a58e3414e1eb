"""Converts each case once, and keeps the package, the inputs and the expected outputs.

Nothing predicts here. `predict` returns stand-ins, which can only be handed to NumPy's assertions.
A test that does anything else with one is noted, and is later run from the start.
"""

import copy
import importlib
import random
import sys
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pytest

from conformance.coreml_tests import harness
from conformance.coreml_tests.corpus import Case, Corpus, Kind, Prediction
from conformance.coreml_tests.isolation import Died, isolated

TORCH_SAMPLE = 1500  # Cases that reach `predict`.
SEED = 0


class NeedsRuntime(Exception):
    """Ends a test that cannot be recorded."""


class NotAProgram(Exception):
    """Ends a test that predicts with the older NeuralNetwork format."""


@dataclass
class Output:
    """Stands in for an array that `predict` would have returned."""

    prediction: Prediction
    name: str

    @property
    def shape(self) -> "Output":
        return self


class Recorder:
    """Takes over prediction and comparison in this process."""

    def __init__(self) -> None:
        self._predictions: list[Prediction] = []
        self._needs_runtime = False
        self._assert_allclose: Any = np.testing.assert_allclose
        self._assert_equal: Any = np.testing.assert_equal
        model = importlib.import_module("coremltools.models").MLModel
        builder_tests = importlib.import_module(f"{harness.PACKAGES['ops']}.testing_utils")
        patch = pytest.MonkeyPatch().setattr
        patch(model, "predict", lambda *args, **kwargs: self.predict(*args, **kwargs))
        patch(model, "make_state", lambda _: self.give_up())
        patch(model, "get_compiled_model_path", lambda _: self.give_up())
        patch(builder_tests, "compare_backend", self.compare_backend)
        patch(np.testing, "assert_allclose", self.assert_allclose)
        patch(np.testing, "assert_equal", self.assert_equal)

    def record(self, test: harness.Test) -> tuple[Case, list[Prediction]]:
        self._predictions, self._needs_runtime = [], False
        kind, note = self._classify(test.run())
        if kind in (Kind.RECORDED, Kind.LIVE) and test.item.get_closest_marker("xfail"):
            note = "marked as failing on a Mac"
        case = Case(test.name, test.parameters, test.precision, kind, note)
        return case, self._predictions if kind is Kind.RECORDED else []

    def _classify(self, raised: BaseException | None) -> tuple[Kind, str]:
        if isinstance(raised, NotAProgram):
            return Kind.SKIPPED, "not an ML Program"
        if self._predictions or self._needs_runtime:
            compared = all(prediction.comparisons for prediction in self._predictions)
            replayable = compared and not raised and not self._needs_runtime
            return (Kind.RECORDED if replayable else Kind.LIVE), ""
        if isinstance(raised, pytest.skip.Exception | pytest.xfail.Exception):
            return Kind.SKIPPED, str(raised.msg)
        return (Kind.UNCONVERTED, harness.describe(raised)) if raised else (Kind.NO_PREDICTION, "")

    def give_up(self) -> NoReturn:
        self._needs_runtime = True
        raise NeedsRuntime

    def _note_prediction(self, model: Any, inputs: dict[str, Any]) -> Prediction:
        if not model.is_package:
            raise NotAProgram
        root = Path(model.package_path)
        files = {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}
        self._predictions.append(Prediction(files, copy.deepcopy(inputs)))
        return self._predictions[-1]

    def compare_backend(
        self, mlmodel: Any, input_key_values: dict[str, Any], state: None, **comparison: Any
    ) -> None:
        prediction = self._note_prediction(mlmodel, input_key_values)
        prediction.comparisons.append(copy.deepcopy(comparison))

    def predict(self, model: Any, data: Any, state: None = None) -> dict[str, Output]:
        if not isinstance(data, dict) or model._is_multifunction():
            self.give_up()
        model._convert_tensor_to_numpy(data)
        prediction = self._note_prediction(model, data)
        return {name: Output(prediction, name) for name in model.output_description}

    def assert_allclose(
        self, actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 0, **others: Any
    ) -> None:
        if isinstance(desired, Output):
            self.give_up()
        if not isinstance(actual, Output):
            return self._assert_allclose(actual, desired, rtol, atol, **others)  # type: ignore[no-any-return]
        expected = {actual.name: np.array(desired)}
        actual.prediction.comparisons.append(
            {"expected_outputs": expected, "atol": atol, "rtol": rtol}
        )

    def assert_equal(self, actual: Any, desired: Any, *others: Any, **keywords: Any) -> None:
        """An output's shape is let through, since replaying a comparison checks the shape too."""
        if not (isinstance(actual, Output) and isinstance(desired, tuple)):
            self._assert_equal(actual, desired, *others, **keywords)


def _in_order(suite: str, tests: list[harness.Test]) -> list[harness.Test]:
    if suite == "torch":
        return random.Random(SEED).sample(tests, len(tests))
    # The functions take turns, with fp32 ahead, so that a partial corpus already has every op.
    order = random.Random(SEED).sample(tests, len(tests))
    seen = Counter[str]()
    rank = {}
    for test in order:
        function = test.name.partition("[")[0]
        rank[test.name] = seen[function] * (1 if test.precision == "fp32" else 2)
        seen[function] += 1
    return sorted(order, key=lambda test: rank[test.name])


def record(suite: str) -> None:
    """Adds the cases that the suite's corpus lacks."""
    harness.open_gate()
    harness.trim_conversion()
    recorder = Recorder()

    def record_missing(tests: list[harness.Test]) -> None:
        with closing(Corpus(suite)) as corpus:
            cases = corpus.cases()
            known = {case.name for case in cases}
            predicting = sum(case.predicts for case in cases)
            missing = [test for test in _in_order(suite, tests) if test.name not in known]
            for done, (test, result) in enumerate(isolated(recorder.record, missing)):
                if suite == "torch" and predicting >= TORCH_SAMPLE:
                    break
                if isinstance(result, Died):
                    kind = Kind.UNCONVERTED
                    result = (
                        Case(test.name, test.parameters, test.precision, kind, result.cause),
                        [],
                    )
                corpus.add(*result)
                predicting += result[0].predicts
                if done % 500 == 0:
                    print(f"{suite}: recorded {len(known) + done} of {len(tests)}", file=sys.stderr)
            corpus.mark_complete()

    harness.with_tests(suite, [], record_missing)
