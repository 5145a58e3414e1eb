"""Fine-tuning a model that was loaded from a file."""

import fnmatch
import os
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from pippin import _core
from pippin._array import Array, ArrayLike, lift, wrap
from pippin._checkpoints import encoded_path
from pippin._core import Error
from pippin._function import _DEFAULTS, Function
from pippin._ports import TensorSpec


def _by_name(what: str, arrays: object) -> dict[str, Any]:
    if not isinstance(arrays, Mapping) or not all(isinstance(name, str) for name in arrays):
        raise Error(f"{what} must map names to arrays")
    return dict(arrays)


class TrainableModel:
    """A Core ML package or an ONNX file, as a function in which any of its weights can be replaced.

    The model must have no states, branches or loops, and no size that depends on elements. Its
    files must not be changed in place while it lives.
    """

    def __init__(self, path: str | os.PathLike[str], *, function: str | None = None) -> None:
        self._source = _core.TrainableModel(encoded_path(path), function or "")
        self._compiled = Function(self._trace, _DEFAULTS)

    @property
    def inputs(self) -> list[TensorSpec]:
        return [TensorSpec(*spec) for spec in self._source.inputs()]

    @property
    def outputs(self) -> list[TensorSpec]:
        return [TensorSpec(*spec) for spec in self._source.outputs()]

    @property
    def weights(self) -> list[TensorSpec]:
        """Its named arrays of floats. Of any that share their bytes, the first stands for all."""
        return [TensorSpec(*spec) for spec in self._source.weights()]

    def read_weights(self, *patterns: str) -> dict[str, NDArray[Any]]:
        """Copies to train, of the weights with these names, in which `*` stands for any text.

        float16 and bfloat16 come as float32.
        """
        names = [spec.name for spec in self.weights]
        chosen: set[str] = set()
        for pattern in patterns:
            only_stars = str(pattern).replace("[", "[[]").replace("?", "[?]")
            found = [name for name in names if fnmatch.fnmatchcase(name, only_stars)]
            if not found:
                last = ", ".join(names[-4:])
                raise Error(
                    f"no weight is called {pattern!r}\n"
                    f"hint: `weights` lists them; the last are {last}"
                )
            chosen.update(found)
        return {name: self._source.read_weight(name) for name in names if name in chosen}

    def __call__(
        self, inputs: Mapping[str, ArrayLike], weights: Mapping[str, ArrayLike] | None = None
    ) -> dict[str, Array]:
        """The outputs by name. `weights` replace some of its own, rounded as `save` stores them.

        Inside a compiled function the model becomes a part of it. Outside, it is compiled alone.
        """
        arguments = (
            _by_name("inputs", inputs),
            _by_name("weights", {} if weights is None else weights),
        )
        return dict(self._compiled(*arguments))

    def save(self, path: str | os.PathLike[str], weights: Mapping[str, ArrayLike]) -> None:
        """Writes a copy in the model's own format, with some weights replaced.

        It is written whole or not at all, and never over the source. An ONNX model becomes one
        file, of up to 2 GB.
        """
        self._source.save(encoded_path(path), _by_name("weights", weights))

    def _trace(self, *arguments: dict[str, ArrayLike]) -> dict[str, Array]:
        outputs = self._source.call(
            *({k: lift(x) for k, x in named.items()} for named in arguments)
        )
        return {spec.name: wrap(y) for spec, y in zip(self.outputs, outputs, strict=True)}
