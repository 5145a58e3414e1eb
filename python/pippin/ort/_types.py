"""Element types, as ONNX Runtime names them and as ONNX numbers them."""

import importlib
from typing import Any

import ml_dtypes
import numpy as np

from pippin.ort._errors import InvalidArgument

# NumPy's name, ONNX's name, and ONNX's number.
_TYPES = (
    ("float32", "float", 1),
    ("uint8", "uint8", 2),
    ("int8", "int8", 3),
    ("uint16", "uint16", 4),
    ("int16", "int16", 5),
    ("int32", "int32", 6),
    ("int64", "int64", 7),
    ("bool", "bool", 9),
    ("float16", "float16", 10),
    ("float64", "double", 11),
    ("uint32", "uint32", 12),
    ("uint64", "uint64", 13),
    ("bfloat16", "bfloat16", 16),
    ("float8_e4m3fn", "float8e4m3fn", 17),
    ("float8_e4m3fnuz", "float8e4m3fnuz", 18),
    ("float8_e5m2", "float8e5m2", 19),
    ("float8_e5m2fnuz", "float8e5m2fnuz", 20),
    ("uint4", "uint4", 21),
    ("int4", "int4", 22),
    ("float4_e2m1fn", "float4e2m1", 23),
    ("float8_e8m0fnu", "float8e8m0", 24),
    ("uint2", "uint2", 25),
    ("int2", "int2", 26),
    ("float6_e2m3fn", "float6e2m3", 27),
    ("float6_e3m2fn", "float6e3m2", 28),
)


def _row(key: object) -> tuple[str, str, int]:
    for numpy_name, name, number in _TYPES:
        if key in (numpy_name, f"tensor({name})", number):
            return numpy_name, f"tensor({name})", number
    raise InvalidArgument(f"the element type {key} is not supported")


def type_name(dtype: np.dtype[Any]) -> str:
    """Such as "tensor(float)"."""
    return _row(dtype.name)[1]


def type_number(dtype: np.dtype[Any]) -> int:
    return _row(dtype.name)[2]


def as_dtype(element_type: Any) -> np.dtype[Any]:
    """From ONNX's number for a type, or from anything that NumPy takes for one."""
    key = element_type if isinstance(element_type, int) else np.dtype(element_type).name
    name = _row(key)[0]
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name, name))
    return dtype


class TypeHelper:
    """What optimum uses of `onnxruntime.transformers.io_binding_helper`."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return as_dtype(_row(ort_type)[2]).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(importlib.import_module("torch"), _row(ort_type)[0])
