"""Axes that share a name but differ in size, which ONNX forbids and ONNX Runtime lets pass."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from pippin import _core
from pippin._model import Model, TensorSpec
from pippin._options import make_options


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


def load_loosely(source: str | bytes, given: dict[str, Any]) -> Model:
    """It only opens the path or the bytes. A run compiles it, for the axes that agree then."""
    options = make_options(**given, function=None)
    if isinstance(source, bytes):
        compiled = _core.load_onnx_loosely(source, options)
    else:
        compiled = _core.load_file_loosely(os.fsencode(source), options)
        source = os.path.join(os.getcwd(), source)
    return Model(compiled, partial(load_loosely, source, given))
