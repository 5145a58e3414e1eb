"""Runs one fp32 case of each of coremltools' op test classes, and prints the outcomes as JSON.

It needs no PyTorch, and leaves out the files and the cases that do.
"""

import importlib
import json
import re
from pathlib import Path

import pippin.coreml

from conformance.coreml_tests import check, harness


def can_import(module: str) -> bool:
    try:
        importlib.import_module(module)
    except (ModuleNotFoundError, NameError) as error:
        if error.name != "torch":
            raise
        return False
    return True


def is_candidate(test: harness.Test) -> bool:
    is_skipped = any(mark.args[0] for mark in test.item.iter_markers("skipif") if mark.args)
    has_fp16_data = re.search(r"float16|dtype=fp16", test.parameters)
    return test.precision == "fp32" and "backend" in test.name and not (is_skipped or has_fp16_data)


def run(tests: list[harness.Test]) -> None:
    first = {test.name.rpartition("::")[0]: test for test in tests[::-1] if is_candidate(test)}
    outcomes = check.judge_live(list(first.values()))
    print(json.dumps({test.name: verdict.failure for test, verdict in outcomes}))


def main() -> None:
    pippin.coreml.enable()
    harness.open_gate()
    package = harness.PACKAGES["ops"]
    root = Path(importlib.import_module(package).__path__[0])
    files = [
        f"{path.parent.name}/{path.name}"
        for path in sorted(root.glob("iOS*/test_*.py"))
        if can_import(f"{package}.{path.parent.name}.{path.stem}")
    ]
    harness.with_tests("ops", files, run)


if __name__ == "__main__":
    main()
