"""Axes that share a name but differ in size, which ONNX forbids and ONNX Runtime lets pass."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pippin._model import TensorSpec


def share_a_name(specs: Iterable[TensorSpec]) -> bool:
    names = [axis for spec in specs for axis in spec.shape if isinstance(axis, str)]
    return len(set(names)) < len(names)


def disagree(specs: Iterable[TensorSpec], arrays: Mapping[str, Any]) -> bool:
    sizes = {
        (axis, size)
        for spec in specs
        if spec.shape
        for axis, size in zip(spec.shape, np.shape(arrays.get(spec.name, 0)), strict=False)
        if isinstance(axis, str)
    }
    return len(dict(sizes)) < len(sizes)
