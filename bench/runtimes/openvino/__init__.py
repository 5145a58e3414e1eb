"""OpenVINO on the CPU, tuned for latency, from an ONNX file."""

from pathlib import Path

import openvino

from bench.runtimes import Run


def describe() -> str:
    return str(openvino.__version__).partition("-")[0]


def load(path: Path, threads: int, precision: str = "f32") -> Run:
    options = {
        # Left alone, OpenVINO computes in bf16 wherever the processor can.
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(path, "CPU", options).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]
