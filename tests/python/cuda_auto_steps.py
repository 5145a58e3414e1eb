"""What `auto` does with the mock's GPU. The steps need a fresh process, and this order."""

import ctypes
import multiprocessing
import os
from pathlib import Path

import numpy as np
import pippin
import pytest

import small_models as models

cuda = ctypes.CDLL(str(Path(os.environ["PIPPIN_CUDA_PATH"], "libcuda.so.1")))
LAYER = models.dense_layer()
LARGE = models.serialise(
    [models.helper.make_node("Relu", ["x"], ["y"])], {"x": [4096, 1024]}, {"y": [4096, 1024]}
)


def note_on(model, **options):
    plan = pippin.load(model, **options).plan()
    assert {row.preferred for row in plan.placement} <= {"cpu", None}
    (note,) = plan.notes
    return note


def in_child():
    assert "a fork of the one that opened cuda:0" in note_on(LARGE)
    with pytest.raises(pippin.Error, match="cannot be used after a fork"):
        pippin.load(LAYER, devices="cuda")


assert "too small" in note_on(LAYER)
assert pippin.compile(lambda x: x + x)(np.ones(3)).sum() == 6
assert cuda.mock_count(b"cuInit") == 0

for devices in ("auto", "CPU_AND_GPU"):
    cuda.mock_fail(b"nvrtcCreateProgram", 1, 0)
    assert note_on(LARGE, devices=devices).startswith("cuda:0 is left out: measuring cuda:0")
cuda.mock_fail(b"nvrtcCreateProgram", 1, 0)
with pytest.raises(pippin.Error, match="nvrtcCreateProgram"):
    pippin.load(LARGE, devices="cuda,cpu")

child = multiprocessing.get_context("fork").Process(target=in_child)
child.start()
child.join()
assert child.exitcode == 0
