"""Checks of Pippin against other runtimes and against other projects' test suites."""

import os

# ONNX Runtime reads this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
