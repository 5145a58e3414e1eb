"""The element types, which are NumPy's own."""

import builtins
from typing import Any

import ml_dtypes
import numpy as np

from pippin._core import Error

bool = np.dtype(np.bool_)
int8 = np.dtype(np.int8)
int16 = np.dtype(np.int16)
int32 = np.dtype(np.int32)
int64 = np.dtype(np.int64)
uint8 = np.dtype(np.uint8)
uint16 = np.dtype(np.uint16)
uint32 = np.dtype(np.uint32)
uint64 = np.dtype(np.uint64)
float16 = np.dtype(np.float16)
bfloat16 = np.dtype(ml_dtypes.bfloat16)
float32 = np.dtype(np.float32)
float64 = np.dtype(np.float64)

DTypeLike = np.dtype[Any] | type | str


def as_dtype(spelling: DTypeLike) -> np.dtype[Any]:
    try:
        dtype = np.dtype(spelling)
    except TypeError:
        dtype = np.dtype(object)
    if spelling is None or not _is_supported(dtype):
        raise Error(
            f"{spelling!r} is not a supported element type\n"
            "hint: use pippin.bool, an integer type, or float16, bfloat16, float32 or float64"
        )
    return dtype


def _is_supported(dtype: np.dtype[Any]) -> builtins.bool:
    return dtype.kind in "biu" or dtype in (float16, bfloat16, float32, float64)
