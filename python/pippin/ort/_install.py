"""Stands in for the `onnxruntime` package. It changes only this process, and writes no file."""

import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from pippin.ort._types import TypeHelper

_PACKAGE = "onnxruntime"
# Where clients find the exceptions, and now and then the classes.
_NATIVE = "onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection"


def install(names: Mapping[str, object], version: str) -> None:
    """An installed ONNX Runtime still supplies its tools that are pure Python."""
    spec = importlib.util.find_spec(_PACKAGE)
    folders = list(spec.submodule_search_locations or []) if spec else []
    _provide(_PACKAGE, {**names, "__version__": version}, folders)
    _provide(f"{_PACKAGE}.capi", {})
    for module in _NATIVE:
        _provide(f"{_PACKAGE}.capi.{module}", names)
    if spec is None:
        _provide(f"{_PACKAGE}.transformers", {})
        _provide(f"{_PACKAGE}.transformers.io_binding_helper", {"TypeHelper": TypeHelper})
        sys.meta_path.append(_Distribution(version))


def _provide(name: str, names: Mapping[str, object], folders: list[str] | None = None) -> None:
    """A module that is already imported is changed, since others may be holding it."""
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = folders or []
        sys.modules[name] = importlib.util.module_from_spec(spec)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, sys.modules[name])
    vars(sys.modules[name]).update(names)


class _Distribution(importlib.metadata.Distribution):
    """Answers clients that ask `importlib.metadata` whether ONNX Runtime is installed."""

    def __init__(self, version: str) -> None:
        self._text = f"Name: {_PACKAGE}\nVersion: {version}\n"

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(path)

    # It is also its own finder.

    def find_spec(self, name: str, path: object, target: ModuleType | None = None) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator["_Distribution"]:
        if getattr(context, "name", None) == _PACKAGE:
            yield self
