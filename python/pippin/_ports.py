"""A model's inputs and outputs, of which some are more than the tensors that the runtime has.

Those are ONNX's sequences, its optionals, and its types of 8 bits or fewer. `docs/onnx.md` says how
tensors hold them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from pippin import _core
from pippin._core import Error

_MAX_RANK = 12

_SMALL_TYPES = {
    "i2": "int2",
    "u2": "uint2",
    "i4": "int4",
    "u4": "uint4",
    "f4e2m1": "float4_e2m1fn",
    "f6e2m3": "float6_e2m3fn",
    "f6e3m2": "float6_e3m2fn",
    "f8e4m3fn": "float8_e4m3fn",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2": "float8_e5m2",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f8e8m0": "float8_e8m0fnu",
}


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a model. An axis whose size varies has a symbol's name in `shape`.

    A sequence is a list of arrays of `dtype`, and its `shape` is empty.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    is_optional: bool = field(default=False, repr=False)
    is_sequence: bool = field(default=False, repr=False)


class _Special(NamedTuple):
    """A port as the caller sees it, and the first of the tensors that hold it."""

    spec: TensorSpec
    held: TensorSpec

    @property
    def shapes(self) -> str:
        return f"{self.spec.name}.shapes"

    @property
    def present(self) -> str:
        return f"{self.spec.name}.present"

    def further_names(self) -> list[str]:
        return [self.shapes] * self.spec.is_sequence + [self.present] * self.spec.is_optional

    def to_tensors(self, value: Any) -> dict[str, Any]:
        name = self.spec.name
        tensors: dict[str, Any] = {}
        if self.spec.is_optional:
            tensors[self.present] = np.array(value is not None)
            if value is None:
                shape = [size if isinstance(size, int) else 1 for size in self.spec.shape]
                value = [] if self.spec.is_sequence else np.zeros(shape, self.spec.dtype)
        if not self.spec.is_sequence:
            return tensors | {name: self._widened(value)}

        if not isinstance(value, list | tuple):
            raise Error(f'input "{name}" must be a list of arrays, not {type(value).__name__}')
        arrays = [self._widened(item) for item in value]
        shapes = np.full((len(arrays), _MAX_RANK), -1, np.int64)
        for row, array in zip(shapes, arrays, strict=True):
            row[: array.ndim] = array.shape
        elements = np.concatenate([np.empty(0, self.held.dtype), *arrays], axis=None)
        return tensors | {name: elements, self.shapes: shapes}

    def from_tensors(self, tensors: dict[str, Any]) -> Any:
        if self.spec.is_optional and not tensors[self.present]:
            return None
        elements = tensors[self.spec.name].astype(self.spec.dtype, copy=False)
        if not self.spec.is_sequence:
            return elements
        shapes = tensors[self.shapes]
        pieces = np.split(elements, np.cumsum(np.abs(shapes).prod(axis=1)))[:-1]
        return [piece.reshape(row[row >= 0]) for piece, row in zip(pieces, shapes, strict=True)]

    def _widened(self, value: Any) -> NDArray[Any]:
        array = np.asarray(value)
        if array.dtype != self.spec.dtype or array.ndim > _MAX_RANK:
            raise Error(
                f'input "{self.spec.name}" has {array.dtype}{list(array.shape)}, but the model '
                f"takes {self.spec.dtype}, with up to {_MAX_RANK} axes"
            )
        return array.astype(self.held.dtype, copy=False)


def _gather(
    tensors: Iterable[TensorSpec], forms: dict[str, tuple[str, bool, bool]]
) -> tuple[tuple[TensorSpec, ...], dict[str, _Special]]:
    specs = {spec.name: spec for spec in tensors}
    specials = {}
    for name, (small_type, is_sequence, is_optional) in forms.items():
        held = specs[name]
        specs[name] = replace(
            held,
            dtype=np.dtype(getattr(ml_dtypes, _SMALL_TYPES[small_type]))
            if small_type
            else held.dtype,
            shape=() if is_sequence else held.shape,
            is_optional=is_optional,
            is_sequence=is_sequence,
        )
        specials[name] = _Special(specs[name], held)
        for further in specials[name].further_names():
            del specs[further]
    return tuple(specs.values()), specials


class Ports:
    """Converts between what a caller has and what the compiled model takes and gives."""

    def __init__(self, compiled: _core.Model) -> None:
        input_forms, output_forms = _core.special_ports(compiled)
        self.inputs, self._special_inputs = _gather(
            (TensorSpec(*spec) for spec in compiled.inputs()), input_forms
        )
        self.outputs, self._special_outputs = _gather(
            (TensorSpec(*spec) for spec in compiled.outputs()), output_forms
        )

    def to_tensors(self, inputs: dict[str, Any]) -> dict[str, Any]:
        for name, special in self._special_inputs.items():
            if name in inputs or special.spec.is_optional:
                inputs = inputs | special.to_tensors(inputs.get(name))
        return inputs

    def from_tensors(self, tensors: dict[str, Any]) -> dict[str, Any]:
        if not self._special_outputs:
            return tensors
        converted = {name: s.from_tensors(tensors) for name, s in self._special_outputs.items()}
        return {spec.name: converted.get(spec.name, tensors[spec.name]) for spec in self.outputs}

    def check_writable(self, out: dict[str, Any]) -> None:
        for name in self._special_outputs.keys() & out.keys():
            raise Error(
                f'output "{name}" is a sequence, an optional or of a small type, so it cannot be '
                "written into a given array"
            )
