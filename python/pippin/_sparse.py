"""Constant weights that are given by their entries."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pippin import _core
from pippin._core import Error


@dataclass(frozen=True, eq=False, repr=False)
class SparseMatrix:
    """A sparse weight for `linear` or a convolution, made by one of the `from_` methods.

    A row is an index along the first axis of `shape`, and a column counts through all the others.
    Entries may come in any order, and those at one place add up. float16 values stay float16, and
    any others become float32. The arrays are copied, and checked by the layer that takes them.
    """

    shape: tuple[int, ...]
    _is_csr: bool
    _arrays: tuple[NDArray[Any], ...]

    @staticmethod
    def from_coo(
        shape: Sequence[int], rows: ArrayLike, columns: ArrayLike, values: ArrayLike
    ) -> SparseMatrix:
        """From each entry's row, column and value."""
        return _copied(shape, False, rows, columns, values)

    @staticmethod
    def from_csr(
        shape: Sequence[int], row_starts: ArrayLike, columns: ArrayLike, values: ArrayLike
    ) -> SparseMatrix:
        """Row i has the entries from `row_starts[i]` up to `row_starts[i + 1]`."""
        return _copied(shape, True, row_starts, columns, values)

    @staticmethod
    def from_scipy(matrix: Any, shape: Sequence[int] | None = None) -> SparseMatrix:
        """From a `scipy.sparse` array or matrix. A `shape` divides its columns among more axes."""
        if not hasattr(matrix, "tocoo") or len(matrix.shape) != 2:
            raise Error(f"expected a scipy.sparse matrix of two axes, but found {matrix!r}")
        shape = matrix.shape if shape is None else shape
        # SciPy's own conversion trusts the indices.
        if matrix.format == "csr":
            return _copied(shape, True, matrix.indptr, matrix.indices, matrix.data)
        entries = matrix.tocoo()
        return _copied(shape, False, entries.row, entries.col, entries.data)

    def __repr__(self) -> str:
        return f"<pippin.nn.SparseMatrix of shape {self.shape}, {self._arrays[-1].size} entries>"


def _copied(shape: Sequence[int], is_csr: bool, *arrays: ArrayLike) -> SparseMatrix:
    try:
        sizes = tuple(int(np.int64(operator.index(size))) for size in shape)
        return SparseMatrix(sizes, is_csr, tuple(map(np.array, arrays)))
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"a sparse matrix takes a shape and three arrays: {error}") from None


def is_sparse(value: object) -> bool:
    return isinstance(value, SparseMatrix) or hasattr(value, "tocoo")


def lift_sparse(layer: str, value: object) -> _core.Traced:
    """Brings a value that `is_sparse` into the running trace, for the `layer` that errors name."""
    matrix = value if isinstance(value, SparseMatrix) else SparseMatrix.from_scipy(value)
    return _core.lift_sparse(layer, matrix._is_csr, list(matrix.shape), *matrix._arrays)
