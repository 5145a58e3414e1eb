"""ONNX Runtime on its CPU provider, with all graph optimisations (the default)."""

from pathlib import Path

import onnxruntime

from bench.runtimes import Run


def describe() -> str:
    return str(onnxruntime.__version__)


def load(path: Path, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]
