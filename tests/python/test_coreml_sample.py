"""A fixed sample of coremltools' own op tests, with their macOS gate open.

The other `test_coreml_` files have cases for the ops whose tests need PyTorch or TensorFlow.
"""

import json
import subprocess
import sys
from pathlib import Path

# docs/coreml.md says why these fail.
DISPUTED = {
    "iOS14/test_normalization.py::TestNormalizationLocalResponseNorm",
    "iOS15/test_image_resizing.py::TestCropResize",
    "iOS15/test_image_resizing.py::TestResample",
    "iOS16/test_image_resizing.py::TestCropResize",
}
NOT_RUN = ("Skipped", "XFailed", "NameError: name 'torch'", "it never predicted")


def test_coremltools_own_cases_pass():
    command = [sys.executable, "-m", "conformance.coreml_tests.sample"]
    outcomes = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    ran = {name: why for name, why in outcomes.items() if not why.startswith(NOT_RUN)}
    failures = {name: why for name, why in ran.items() if why}
    assert {name.rpartition("::")[0] for name in failures} == DISPUTED, failures
    assert len(ran) >= 122
