"""Trains the demo's classifier afresh, which must get 98% of the held-out digits right."""

import runpy
import sys
import tempfile
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/classifier/train.py"
LEAST_ACCURACY = 0.98


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        accuracy: float = runpy.run_path(str(EXAMPLE))["make_classifier"](Path(folder))
    return 0 if accuracy >= LEAST_ACCURACY else 1


if __name__ == "__main__":
    sys.exit(main())
