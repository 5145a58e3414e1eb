"""Stands in for `coremltools.libcoremlpython`, the native module that only Apple's systems have."""

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from pippin.coreml import _plan, _proxy

_NATIVE = "coremltools.libcoremlpython"
_CLASSES = {
    "_MLModelProxy": _proxy.ModelProxy,
    "_MLModelAssetProxy": _proxy.AssetProxy,
    "_MLComputePlanProxy": _plan.PlanProxy,
    "_MLCPUComputeDeviceProxy": _plan.CpuProxy,
    "_MLGPUComputeDeviceProxy": _plan.GpuProxy,
    "_MLNeuralEngineComputeDeviceProxy": _plan.NeuralEngineProxy,
}
# The first macOS that has every feature of coremltools 9.
_GUARDS = {"_macos_version": lambda: (26, 0), "_is_macos": lambda: True}
# Each of these has its own copies of the names that it uses.
_USERS = "utils", "model", "_compiled_model", "compute_plan", "compute_device"


def install() -> None:
    """Leaves the import of coremltools to the program, which may have things to set up first."""
    if _NATIVE not in sys.modules or not hasattr(sys.modules[_NATIVE], "is_pippin"):
        sys.modules[_NATIVE] = ModuleType(_NATIVE)
        vars(sys.modules[_NATIVE]).update(_CLASSES, is_pippin=True)
        if "coremltools" in sys.modules:
            _patch()
        else:
            sys.meta_path.insert(0, _PatchAfterImport())


def _patch() -> None:
    vars(sys.modules["coremltools"])["libcoremlpython"] = sys.modules[_NATIVE]
    for user in _USERS:
        names = vars(importlib.import_module(f"coremltools.models.{user}"))
        names.update({name: new for name, new in (_CLASSES | _GUARDS).items() if name in names})


class _PatchAfterImport:
    """An import hook. It stays in place, since a search for a module need not end in an import."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "coremltools" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _patch()

            loader.exec_module = execute_and_patch
        return spec
