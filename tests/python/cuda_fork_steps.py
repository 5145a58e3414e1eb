"""A compiled function that `auto` put on the mock's GPU, and then a fork."""

import ctypes
import multiprocessing
import os
from pathlib import Path

import numpy as np
import pippin

cuda = ctypes.CDLL(str(Path(os.environ["PIPPIN_CUDA_PATH"], "libcuda.so.1")))
# The GPU then does nothing, and so is much faster than the CPU and never right.
cuda.mock_set(b"idle", ctypes.c_int64(1))

X = np.random.default_rng(0).integers(-2, 3, (1024, 1024)).astype(np.float32)
squared = pippin.compile(lambda x: x @ x, threads=1)


def in_child():
    calls = cuda.mock_count(b"cuCtxPushCurrent_v2")
    np.testing.assert_array_equal(squared(X), X @ X)
    assert "upload" not in squared.kernels(X)
    new_trace = X[None, :600, :600]
    np.testing.assert_array_equal(squared(new_trace), new_trace @ new_trace)
    assert cuda.mock_count(b"cuCtxPushCurrent_v2") == calls


squared(X)
assert "upload" in squared.kernels(X)

child = multiprocessing.get_context("fork").Process(target=in_child)
child.start()
child.join()
assert child.exitcode == 0

products = cuda.mock_count(b"cublasLtMatmul")
squared(X[:900, :900])
assert cuda.mock_count(b"cublasLtMatmul") > products
