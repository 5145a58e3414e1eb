"""CUDA tensors in and out by DLPack. test_cuda.py runs these against the mock driver."""

import ctypes
import gc
import os
from ctypes import byref, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pippin
import pytest

from onnx_builder import make_model, node, random

cuda = ctypes.CDLL(str(Path(os.environ["PIPPIN_CUDA_PATH"], "libcuda.so.1")))
cuda.mock_count.restype = c_int64
DLPACK_CUDA, DLPACK_ROCM = 2, 10


class DLTensor(ctypes.Structure):
    _fields_ = (("data", c_uint64), ("device_type", ctypes.c_int), ("device_id", ctypes.c_int))


def tensor_in(capsule):
    get = ctypes.pythonapi.PyCapsule_GetPointer
    get.restype, get.argtypes = c_void_p, (ctypes.py_object, ctypes.c_char_p)
    return DLTensor.from_address(get(capsule, b"dltensor"))


def call(device, function, *arguments):
    context = c_void_p()
    cuda.cuDevicePrimaryCtxRetain(byref(context), device)
    cuda.cuCtxPushCurrent_v2(context)
    assert getattr(cuda, function)(*arguments) == 0
    cuda.cuCtxPopCurrent_v2(byref(context))
    cuda.cuDevicePrimaryCtxRelease_v2(device)


def download(address, like, device):
    values = np.empty_like(like, order="C")
    to, size = c_void_p(values.ctypes.data), c_size_t(values.nbytes)
    call(device, "cuMemcpyDtoHAsync_v2", to, c_uint64(address), size, None)
    call(device, "cuStreamSynchronize", None)
    return values


def read(result, like, device=0):
    assert result.__dlpack_device__() == (DLPACK_CUDA, device)
    capsule = result.__dlpack__()
    return download(tensor_in(capsule).data, like, device)


class GpuArray:
    """Another library's array, which is filled only once a consumer has named its stream."""

    def __init__(self, values, device=0, view=lambda x: x, kind=DLPACK_CUDA):
        self.values, self.device, self.view, self.kind = values.copy(), device, view, kind
        self.address, self.is_filled = c_uint64(), False
        call(device, "cuMemAlloc_v2", byref(self.address), c_size_t(values.nbytes))

    def __dlpack__(self, stream=None, **options):
        if stream == 1 and not self.is_filled:
            source, size = c_void_p(self.values.ctypes.data), c_size_t(self.values.nbytes)
            call(self.device, "cuMemcpyHtoDAsync_v2", self.address, source, size, None)
            self.is_filled = True
        capsule = self.view(self.values).__dlpack__()
        tensor = tensor_in(capsule)
        tensor.data += self.address.value - self.values.ctypes.data
        tensor.device_type, tensor.device_id = self.kind, self.device
        return capsule

    def __del__(self):
        call(self.device, "cuMemFree_v2", self.address)

    def numpy(self):
        return download(self.address.value, self.values, self.device)


X, W = random(4, 8), random(8, 8)
Y = np.maximum(X @ W, 0)
LAYER = make_model([node("MatMul", "x w", "h"), node("Relu", "h")], {"x": X}, {"w": W})


@pytest.fixture
def model():
    return pippin.load(LAYER.SerializeToString(), devices="cuda:0")


@pytest.fixture(autouse=True)
def _breaks_no_rule():
    cuda.mock_reset()
    yield
    assert cuda.mock_count(b"misuses") == 0


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def test_host_arrays_give_host_arrays(model):
    assert_close(model.run({"x": X})["y"], Y)


def test_gpu_arrays_give_gpu_arrays_without_a_transfer(model):
    x = GpuArray(X)
    x.__dlpack__(stream=1)
    cuda.mock_reset()
    y = model.run({"x": x})["y"]
    assert cuda.mock_count(b"cuMemcpyHtoDAsync_v2") + cuda.mock_count(b"cuMemcpyDtoHAsync_v2") == 0
    assert_close(read(y, Y), Y)


def test_a_result_is_an_input_too_and_is_freed_with_its_last_user(model):
    y = model.run({"x": GpuArray(X)})["y"]
    again = model.run({"x": y})["y"]
    del model
    gc.collect()
    assert_close(read(again, Y), np.maximum(Y @ W, 0))
    cuda.mock_reset()
    del y, again
    assert cuda.mock_count(b"cuMemFree_v2") == 2


@pytest.mark.parametrize("view", [lambda x: x[:4, 1:9], lambda x: x.T[1:9:2, ::-1][:, :8]])
def test_strided_inputs(model, view):
    whole = random(9, 9)
    y = model.run({"x": GpuArray(whole, view=view)})["y"]
    assert_close(read(y, Y), np.maximum(view(whole) @ W, 0))


def test_the_same_buffers_replay_a_graph_and_others_do_not(model):
    x, y = GpuArray(X), GpuArray(0 * Y)
    for _ in range(4):
        model.run({"x": x}, out={"y": y})
    assert cuda.mock_count(b"cuGraphLaunch") == 3
    assert_close(y.numpy(), Y)
    model.run({"x": GpuArray(2 * X)}, out={"y": y})
    assert_close(y.numpy(), 2 * Y)


def test_either_side_may_be_the_hosts_and_an_output_may_be_the_input(model):
    x, y = GpuArray(X), GpuArray(0 * Y)
    assert_close(model.run({"x": x}, out={"y": 0 * Y})["y"], Y)
    assert_close(model.run({"x": X}, out={"y": y})["y"].numpy(), Y)
    assert_close(model.run({"x": x}, out={"y": x})["y"].numpy(), Y)


@pytest.mark.parametrize("devices", ["cpu", "reference", "cuda:1"])
def test_another_device_refuses_them(devices):
    model = pippin.load(LAYER.SerializeToString(), devices=devices)
    with pytest.raises(pippin.Error, match=r'input "x" is in the memory of cuda:0'):
        model.run({"x": GpuArray(X)})
    with pytest.raises(pippin.Error, match=r'output "y" is in the memory of cuda:0'):
        model.run({"x": X}, out={"y": GpuArray(Y)})
    assert_close(model.run({"x": X})["y"], Y)


def test_a_model_in_stages_refuses_them():
    shape = np.array([8, 4])
    staged = make_model([node("Reshape", "x shape")], {"x": X, "shape": shape})
    model = pippin.load(staged.SerializeToString(), devices="cuda:0")
    with pytest.raises(pippin.Error, match=r'input "shape" is in the memory of cuda:0'):
        model.run({"x": X, "shape": GpuArray(shape)})
    with pytest.raises(pippin.Error, match=r'output "y" is in the memory of cuda:0'):
        model.run({"x": X, "shape": shape}, out={"y": GpuArray(X.reshape(shape))})


def test_other_kinds_of_memory_are_refused(model):
    with pytest.raises(pippin.Error, match="neither the CPU nor a CUDA GPU"):
        model.run({"x": GpuArray(X, kind=DLPACK_ROCM)})


def test_running_out_of_memory_is_an_error_and_no_more(model):
    x = GpuArray(X)
    for skipped in range(2):  # The output, and then the arena.
        cuda.mock_fail(b"cuMemAlloc_v2", 2, skipped)
        with pytest.raises(pippin.Error, match="cuda:0 is out of memory"):
            model.run({"x": x})
    assert_close(read(model.run({"x": x})["y"], Y), Y)


def test_a_compiled_function_runs_where_its_arguments_are():
    scaled = pippin.compile(lambda x, factor: (x * factor, factor + 1))
    y, number = scaled(GpuArray(X, device=1), 3)
    assert number == 4
    assert_close(read(y, X, device=1), 3 * X)
    assert_close(scaled(X, 2)[0], 2 * X)


def test_a_compiled_function_refuses_what_it_cannot_reach():
    x = GpuArray(X)
    with pytest.raises(pippin.Error, match="is in the memory of cuda:0"):
        pippin.compile(lambda a: a + 1, devices="cpu")(x)
    with pytest.raises(pippin.Error, match="a constant is in a GPU's memory"):
        pippin.compile(lambda a: a + x)(X)
