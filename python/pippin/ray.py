"""Batch inference on Ray Data. It needs Pippin's `ray` extra. See docs/ray.md."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from pippin._core import Error
from pippin._model import TensorSpec, load
from pippin._options import make_options

if TYPE_CHECKING:
    from ray.data import Dataset

__all__ = ["Predictor", "predict"]

_Batch: TypeAlias = dict[str, NDArray[Any]]


def predict(
    dataset: "Dataset",
    model: str | os.PathLike[str] | bytes,
    *,
    columns: Mapping[str, str] | None = None,
    keep: Sequence[str] | None = None,
    batch_size: int = 64,
    workers: int | None = None,
    threads: int = 1,
    gpus: float = 0,
    **options: Any,
) -> "Dataset":
    """Returns a lazy dataset that has a column for each of the model's outputs.

    Args:
        model: a path that every machine can read, or ONNX bytes, which Ray sends to them.
        columns, keep: as for `Predictor`.
        batch_size: the rows that a worker takes at once.
        workers: how many processes load the model. By default, Ray adds them while there is room.
        threads, gpus: the cores and GPUs that Ray sets aside for each worker.
        options: the other options of `pippin.load`.
    """
    counts = {"batch_size": batch_size, "threads": threads, "workers": workers}
    for name, count in counts.items():
        if not ((isinstance(count, int) and count > 0) or (name, count) == ("workers", None)):
            raise Error(f"{name} must be a positive count, not {count!r}")
    defaults: dict[str, Any] = dict.fromkeys(["devices", "precision", "function"])
    make_options(**defaults | options, threads=threads)  # Sooner than on a worker.

    import ray.data

    return dataset.map_batches(
        Predictor,
        fn_constructor_args=[model if isinstance(model, bytes) else os.path.abspath(model)],
        fn_constructor_kwargs={"columns": columns, "keep": keep, "threads": threads, **options},
        batch_size=batch_size,
        batch_format="numpy",
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=threads,
        num_gpus=gpus,
    )


class Predictor:
    """Runs a model on batches of columns. It is the class that `Dataset.map_batches` takes.

    The first axis of every input and output must count rows. If its size is fixed, a batch is cut
    into runs of that size, and the last is padded. Rows that differ in shape are run one by one.

    Args:
        columns: the column for each input whose name it doesn't share.
        keep: the columns to pass on beside the outputs. By default, those that the model doesn't
            read.
        options: those of `pippin.load`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        *,
        columns: Mapping[str, str] | None = None,
        keep: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        if isinstance(keep, str):
            raise Error(f"keep must be a list of columns, not {keep!r}")
        self._model = load(model, **options)
        self._keep = keep
        inputs = self._model.inputs
        self._columns = {spec.name: spec.name for spec in inputs} | dict(columns or {})
        for name in self._columns.keys() - {spec.name for spec in inputs}:
            raise Error(f'the model has no input "{name}"\nhint: it has {[s.name for s in inputs]}')
        if self._model.states:
            raise Error("the model keeps state between runs, so its rows are not independent")
        for spec in *inputs, *self._model.outputs:
            if not spec.shape:
                raise Error(f'"{spec.name}" has no axis that could count rows')
        self._fixed_rows = next((s.shape[0] for s in inputs if isinstance(s.shape[0], int)), 0)

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> _Batch:
        inputs = self._inputs_of(batch)
        read = {self._columns[name] for name in inputs}
        kept = [name for name in batch if name not in read] if self._keep is None else self._keep
        result = {name: _column(batch, name, "keep") for name in kept}
        for name in result.keys() & {spec.name for spec in self._model.outputs}:
            raise Error(f'output "{name}" would replace a column\nhint: leave that out of keep')

        count = len(next(iter(inputs.values())))
        is_ragged = any(column.dtype == object for column in inputs.values())
        step = 1 if is_ragged else self._fixed_rows or max(count, 1)
        runs = [
            self._run({name: column[start : start + step] for name, column in inputs.items()})
            for start in range(0, count, step)
        ]
        return result | {
            s.name: _joined([run[s.name] for run in runs]) for s in self._model.outputs
        }

    def _inputs_of(self, batch: Mapping[str, NDArray[Any]]) -> _Batch:
        inputs = {
            spec.name: _column(batch, self._columns[spec.name], f'input "{spec.name}"')
            for spec in self._model.inputs
            if self._columns[spec.name] in batch or not spec.is_optional
        }
        if not inputs:
            raise Error(f"the model reads none of the columns {list(batch)}")
        return inputs

    def _run(self, columns: _Batch) -> _Batch:
        count = len(next(iter(columns.values())))
        rows = self._fixed_rows or count
        inputs = {
            spec.name: _padded(_as_input(columns[spec.name], spec), rows)
            for spec in self._model.inputs
            if spec.name in columns
        }
        outputs = self._model.run(inputs)
        for name, output in outputs.items():
            if np.shape(output)[:1] != (rows,):
                raise Error(
                    f'output "{name}" has shape {list(np.shape(output))}, so its first axis does '
                    f"not count the {rows} rows"
                )
        return {name: _storable(output[:count]) for name, output in outputs.items()}


def _column(batch: Mapping[str, NDArray[Any]], name: str, reader: str) -> NDArray[Any]:
    if name not in batch:
        raise Error(f'there is no column "{name}" for {reader}\nhint: there are {list(batch)}')
    return batch[name]


def _as_input(column: NDArray[Any], spec: TensorSpec) -> NDArray[Any]:
    """Tables hold numbers in the widest types. Floats may be rounded, but nothing else changes."""
    array = np.array(column.tolist()) if column.dtype == object else column
    if array.dtype == spec.dtype:
        return array
    if array.dtype.kind in "biuf":
        with np.errstate(invalid="ignore", over="ignore"):
            converted = array.astype(spec.dtype)
            back = converted.astype(array.dtype)
        if "float" in spec.dtype.name:
            if np.array_equal(np.isfinite(converted), np.isfinite(array)):
                return converted
        elif np.array_equal(back, array) and np.array_equal(converted < 0, array < 0):
            return converted
    raise Error(f'input "{spec.name}" takes {spec.dtype}, which cannot hold these {array.dtype}')


def _padded(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """With copies of the last row, since a model may refuse zeros."""
    return array if len(array) == rows else array[np.minimum(np.arange(rows), len(array) - 1)]


def _storable(array: NDArray[Any]) -> NDArray[Any]:
    """Arrow has none of the types of ml_dtypes, and f32 holds them all."""
    return array.astype(np.float32) if array.dtype.type.__module__ == ml_dtypes.__name__ else array


def _joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    if len({part.shape[1:] for part in parts}) == 1:
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    return np.fromiter((row for part in parts for row in part), object)
