"""Nests of arrays in safetensors files."""

import os
from typing import Any

import numpy as np

from pippin import _core
from pippin._core import Error
from pippin._nests import Nest, leaves_like, named_leaves, named_settings, nested_like


def encoded_path(path: str | os.PathLike[str]) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected a path, but found a value of type {type(path).__name__}")
    if b"\0" in os.fsencode(path):
        raise Error(f"a path cannot hold a null character, as {os.fspath(path)!r} does")
    return os.fsencode(path)


def save_checkpoint(path: str | os.PathLike[str], nest: Nest) -> None:
    """Writes the arrays and numbers of a nest to a safetensors file, whole or not at all.

    Each is called by its keys and places, joined by dots: "layers.0.weight".
    """
    for name, value in named_settings(nest).items():
        if value is not None:
            raise Error(f'a checkpoint holds only arrays and numbers, but "{name}" is {value!r}')
    _core.save_checkpoint(encoded_path(path), named_leaves(nest))


def load_checkpoint(path: str | os.PathLike[str], like: Nest = None) -> Any:
    """Reads a safetensors file into new arrays: a dict by name, or a nest of the form of `like`.

    The file must then have just the leaves of `like`, with their shapes and types.
    """
    arrays = _core.load_checkpoint(encoded_path(path))
    if like is None:
        return arrays
    leaves = []
    found = leaves_like(like, arrays, f"{os.fspath(path)}: the file and `like`")
    for (name, wanted), array in zip(named_leaves(like).items(), found, strict=True):
        model = np.asarray(wanted)
        if (array.dtype, array.shape) != (model.dtype, model.shape):
            raise Error(
                f'{os.fspath(path)}: "{name}" is {array.dtype}{list(array.shape)}, '
                f"but `like` has {model.dtype}{list(model.shape)}"
            )
        leaves.append(array.item() if type(wanted) in (int, float) else array)
    return nested_like(like, leaves)
