"""`IOBinding` and `OrtValue`, over the host's memory."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pippin.ort import _errors
from pippin.ort._types import as_dtype, type_name, type_number

if TYPE_CHECKING:
    from pippin.ort._session import InferenceSession


class OrtValue:
    """A tensor. It shares its memory with the array that it is made from, and with `numpy()`."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _check_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _check_host(device_type)
        return cls(np.zeros(shape, as_dtype(element_type)))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        new = np.asarray(data)
        if (new.dtype, new.size) != (self._array.dtype, self._array.size):
            raise _errors.InvalidArgument(
                f"cannot put {new.dtype}{list(new.shape)} into {self._array.dtype}{self.shape()}"
            )
        self._array[...] = new.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def element_type(self) -> int:
        return type_number(self._array.dtype)

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True


class IOBinding:
    """The arrays of a run. An output may share its memory with an input, as a KV cache does."""

    def __init__(self, session: "InferenceSession") -> None:
        self._inputs: dict[str, NDArray[Any]] = {}
        self._outputs: dict[str, NDArray[Any] | None] = {}  # None is for each run to allocate.
        self._results: dict[str, NDArray[Any]] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_host(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_host(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError("an output's buffer needs an element_type and a shape")
        else:
            self._outputs[name] = _array_at(buffer_ptr, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        arrays = [
            self._results.get(name) if array is None else array
            for name, array in self._outputs.items()
        ]
        if any(array is None for array in arrays):
            raise _errors.Fail("an output has no value yet\nhint: call run_with_iobinding first")
        return [OrtValue(array) for array in arrays if array is not None]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._outputs, self._results = {}, {}

    def synchronize_inputs(self) -> None:
        """The host's memory needs no waiting for."""

    synchronize_outputs = synchronize_inputs


def _check_host(device_type: str) -> None:
    if device_type != "cpu":
        raise _errors.NotImplemented(
            f'only memory on the "cpu" can be bound, not on "{device_type}"\n'
            "hint: pippin.Model.run takes tensors on a CUDA GPU"
        )


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> NDArray[Any]:
    dtype, sizes = as_dtype(element_type), [int(size) for size in shape]
    if min(sizes, default=0) < 0:
        raise _errors.InvalidArgument(f"the shape {sizes} has a negative size")
    if 0 in sizes:
        return np.empty(sizes, dtype)
    if not address:
        raise _errors.InvalidArgument("the buffer is a null pointer")
    count = math.prod(sizes) * dtype.itemsize
    memory = {"version": 3, "data": (address, False), "typestr": "|u1", "shape": (count,)}
    return np.asarray(SimpleNamespace(__array_interface__=memory)).view(dtype).reshape(sizes)
