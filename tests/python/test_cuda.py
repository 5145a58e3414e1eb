"""The CUDA device from Python and the command line, on the stand-in for NVIDIA's libraries."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_builder import make_model, node, random


@pytest.fixture
def on_mock(build_dir, tmp_path):
    mock = build_dir / "tests/mock_cuda"
    return os.environ | {"PIPPIN_CUDA_PATH": str(mock), "PIPPIN_CACHE_DIR": str(tmp_path)}


def test_gpu_tensors(on_mock):
    """A process loads one CUDA driver for good, so these cases get a process of their own."""
    cases = Path(__file__).with_name("cuda_tensor_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases]
    result = subprocess.run(command, env=on_mock, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_auto_does_without_a_gpu_that_is_needless_faulty_or_inherited(on_mock):
    script = Path(__file__).with_name("cuda_auto_steps.py")
    result = subprocess.run([sys.executable, script], env=on_mock, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_forked_child_calls_a_function_that_auto_put_on_the_gpu(on_mock):
    script = Path(__file__).with_name("cuda_fork_steps.py")
    slow_cpu = on_mock | {"PIPPIN_ISA": "portable"}
    result = subprocess.run([sys.executable, script], env=slow_cpu, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_second_process_compiles_nothing(cli, on_mock, tmp_path):
    model, x, y = tmp_path / "model.onnx", tmp_path / "x.npy", tmp_path / "y.npy"
    np.save(x, random(3, 5))
    onnx.save(make_model([node("Relu", "x")], {"x": np.load(x)}), model)
    command = [cli.program, "run", model, "-i", x, "-o", y, "--devices", "cuda"]
    environment = on_mock | {"PIPPIN_LOG": "compile"}
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert "pippin: compile: " in first.stderr
    assert "pippin: " not in second.stderr
    np.testing.assert_array_equal(np.load(y), np.maximum(np.load(x), 0))
