"""The objects through which coremltools loads and runs a model. It fixes their methods' names."""

import os
import shutil
import time
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pippin._core import Error
from pippin._model import Model, load
from pippin.coreml import _files, _plan
from pippin.coreml._features import Features, converted

# How a Mac begins the same error. Programs, and coremltools' own tests, look for it.
_PREDICTION_FAILED = "Unable to compute the prediction using ML Program"


@dataclass(frozen=True)
class Settings:
    devices: str | None = None
    precision: str | None = None
    threads: int | None = None
    memory_limit: int | str | None = None
    borrow_weights: bool = False

    def load(self, path: str | Path, compute_units: str = "ALL", function: str = "") -> Model:
        return load(
            path,
            devices=self.devices or os.environ.get("PIPPIN_DEVICES") or compute_units,
            precision=self.precision,
            threads=self.threads,
            function=function,
            memory_limit=self.memory_limit,
            borrow_weights=self.borrow_weights,
        )


@dataclass(frozen=True, eq=False)
class AssetProxy:
    path: Path


@dataclass(frozen=True, eq=False)
class StateProxy:
    arrays: dict[str, NDArray[Any]]

    def read_state(self, name: str) -> NDArray[np.float32]:
        return self._array(name).astype(np.float32)

    def write_state(self, name: str, value: Any) -> None:
        array = self._array(name)
        new = converted(f'state "{name}"', value, array.dtype)
        if new.shape != array.shape:
            raise Error(f'state "{name}" has shape {list(array.shape)}, not {list(new.shape)}')
        array[...] = new

    def _array(self, name: str) -> NDArray[Any]:
        if name not in self.arrays:
            raise Error(f'there is no state "{name}"\nhint: the model has {list(self.arrays)}')
        return self.arrays[name]


class ModelProxy:
    """coremltools turns an `Error` from the constructor into a warning, and `predict` raises it."""

    settings = Settings()

    def __init__(
        self,
        path: str,
        compute_units: str,
        function: str,
        optimization_hints: Mapping[str, str],
        asset: AssetProxy | None,
    ) -> None:
        start = time.perf_counter_ns()
        self._asset = asset  # Its files last only as long as it does.
        self._path = asset.path if asset else Path(path).expanduser().absolute()
        self._model = self.settings.load(self._path, compute_units, function)
        self._features = Features(self._model, _files.read_spec(self._path).description, function)
        self._written_at = _files.spec_file(self._path).stat().st_mtime_ns
        self._compiled = self._path if self._path.suffix == ".mlmodelc" else None
        self._predict_ns: int | None = None
        self._load_ns = time.perf_counter_ns() - start

    def predict(self, data: Mapping[str, Any], state: StateProxy | None = None) -> dict[str, Any]:
        if state is None and self._model.states:
            raise Error("the model needs a state\nhint: pass predict one from make_state()")
        inputs = self._features.to_arrays(data)
        start = time.perf_counter_ns()
        try:
            outputs = self._model.run(inputs, state=state.arrays if state else None)
        except Error as error:
            raise Error(f"{_PREDICTION_FAILED}: {error}") from None
        self._predict_ns = time.perf_counter_ns() - start
        return self._features.from_arrays(outputs)

    def batchPredict(self, batch: list[Mapping[str, Any]]) -> list[dict[str, Any]]:
        start = time.perf_counter_ns()
        results = [self.predict(data) for data in batch]
        self._predict_ns = time.perf_counter_ns() - start
        return results

    def newState(self) -> StateProxy:
        return StateProxy(self._model.new_state())

    def get_compiled_model_path(self) -> str:
        """It is written on first use, since few programs want it and it copies the weights."""
        if self._compiled is None:
            if (
                not self._path.exists()
                or _files.spec_file(self._path).stat().st_mtime_ns != self._written_at
            ):
                raise Error(f"{self._path} has changed since it was loaded\nhint: load it again")
            self._compiled = _files.compile_from_files(self._path)
            weakref.finalize(self, shutil.rmtree, self._compiled, ignore_errors=True)
        return str(self._compiled)

    def get_load_duration_in_nano_seconds(self) -> int:
        return self._load_ns

    def get_last_predict_duration_in_nano_seconds(self) -> int | None:
        return self._predict_ns

    @staticmethod
    def maximum_supported_specification_version() -> int:
        return 10  # iOS 26

    @staticmethod
    def auto_set_specification_version(spec: Any) -> Any:
        """The version could only be lowered, and an ML Program's follows from its opset."""
        return spec

    @classmethod
    def compileModel(cls, path: str) -> str:
        cls.settings.load(path)
        return str(_files.compile_from_files(Path(path)))

    @staticmethod
    def create_model_asset_from_path(path: str) -> Any:
        from coremltools.models.model import MLModelAsset

        if not os.path.exists(path):
            raise Error(f"{path} does not exist")
        return MLModelAsset(AssetProxy(Path(path).absolute()))

    @staticmethod
    def create_model_asset_from_memory(spec: bytes, blobs: Mapping[str, bytes]) -> Any:
        from coremltools.models.model import MLModelAsset

        asset = AssetProxy(_files.write_compiled(spec, blobs))
        weakref.finalize(asset, shutil.rmtree, asset.path, ignore_errors=True)
        return MLModelAsset(asset)

    @classmethod
    def get_model_structure(cls, path: str) -> Any:
        return cls.get_compute_plan(path, "ALL").model_structure

    @classmethod
    def get_compute_plan(cls, path: str, compute_units: str) -> Any:
        from coremltools.models.compute_plan import MLComputePlan

        default = cls.settings.load(path, compute_units)

        def load_function(name: str) -> Model:
            return cls.settings.load(path, compute_units, name) if name else default

        return MLComputePlan(_plan.PlanProxy(_files.read_spec(Path(path)), load_function))

    get_all_compute_devices = get_available_compute_devices = staticmethod(_plan.devices)
