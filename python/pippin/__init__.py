"""Pippin compiles and runs neural networks from Core ML packages and ONNX files."""

from pippin import _core
from pippin._core import Error
from pippin._model import Model, TensorSpec, load

__all__ = ["Error", "Model", "TensorSpec", "isa", "load"]

__version__ = _core.version()


def isa() -> str:
    """The instruction set of the CPU kernels, such as "avx2". `PIPPIN_ISA` caps it."""
    return _core.isa()
