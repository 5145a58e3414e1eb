"""`InferenceSession`."""

import mmap
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pippin._core import Cancelled, Error, StopSource
from pippin._model import Model, TensorSpec
from pippin.ort import _errors, _loose_axes, _providers
from pippin.ort._binding import IOBinding, OrtValue
from pippin.ort._header import Header, ModelMetadata, NodeArg
from pippin.ort._loading import load_amended
from pippin.ort._options import RunOptions, SessionOptions
from pippin.ort._profile import Profile
from pippin.ort._providers import ProviderOptions, Providers

_SHRINK_ARENA = "memory.enable_memory_arena_shrinkage"


class InferenceSession:
    """Many threads may run it at once. Unlike ONNX Runtime's, it can be pickled."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **ignored: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"cannot load a model from a {type(path_or_bytes).__name__}")
        self._source = os.fspath(path_or_bytes)
        self._model_path = None if isinstance(self._source, bytes) else self._source
        self._sess_options = sess_options or SessionOptions()
        if self._sess_options.optimized_model_filepath:
            raise _errors.NotImplemented(
                "Pippin cannot save an optimised ONNX model\n"
                "hint: leave optimized_model_filepath empty"
            )
        is_profiled = self._sess_options.enable_profiling
        self._profile = Profile(self._sess_options.profile_file_prefix) if is_profiled else None
        self._profiling_start_ns = self._profile.start_ns if self._profile else 0
        with self._profile.span("session_initialization") if self._profile else nullcontext():
            self._load(providers, provider_options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        self._load(providers, provider_options)

    def get_providers(self) -> list[str]:
        return list(self._choice.providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._choice.providers.items()}

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_inputs(self) -> list[NodeArg]:
        return [self._header.describe(spec) for spec in self._inputs.values()]

    def get_outputs(self) -> list[NodeArg]:
        return [self._header.describe(spec) for spec in self._outputs.values()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Pippin takes every initializer for a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._header.metadata

    def disable_fallback(self) -> None:
        """Pippin never tries a failed run again on another device."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """Writes the trace and returns its path, which is empty if there is no profiling to end."""
        if self._profile is None:
            return ""
        path = self._profile.save()
        self._profile = None
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_ns

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """An input is an array, an `OrtValue` or nested lists. No names means all the outputs.

        A sequence is a list of arrays, and an empty optional is `None`.
        """
        self._check_outputs(output_names or ())
        results = self._run(input_feed, {}, run_options)
        return [results[name] for name in output_names or results]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        self._check_tensors(output_names or list(self._outputs))
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        bound = iobinding._outputs
        self._check_tensors(list(bound))
        out = {name: array for name, array in bound.items() if array is not None}
        results = self._run(iobinding._inputs, out, run_options)
        iobinding._results = {name: results[name] for name in bound}

    def _load(self, providers: Providers | None, options: ProviderOptions | None) -> None:
        choice, settings = _providers.choose(providers, options), _providers.settings
        given: dict[str, Any] = {
            "devices": choice.devices,
            "precision": settings.precision,
            "memory_limit": settings.memory_limit,
            "borrow_weights": settings.borrow_weights,
            "threads": settings.threads or max(self._sess_options.intra_op_num_threads, 0),
        }
        arrays = {name: value.numpy() for name, value in self._sess_options._initializers.items()}
        try:
            model = load_amended(self._source, given, arrays, is_loose=False)
            is_named = _loose_axes.share_a_name(model.inputs)
            loose = load_amended(self._source, given, arrays, is_loose=True) if is_named else model
        except Error as error:
            raise self._kind_of_failure()(str(error)) from None
        self._header = self._read_header()
        self._choice = choice
        self._model: Model = model
        self._loose = loose  # It takes over once axes that share a name have differed.
        self._ports = model._ports
        self._inputs = {spec.name: spec for spec in model.inputs}
        self._outputs = {spec.name: spec for spec in model.outputs}

    def _read_header(self) -> Header:
        if isinstance(self._source, bytes):
            return Header(self._source)
        if not os.path.isfile(self._source) or os.path.getsize(self._source) == 0:
            raise _errors.InvalidProtobuf(f"{self._model_path} is not an ONNX file")
        with (
            open(self._source, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return Header(content)

    def _kind_of_failure(self) -> type[Error]:
        if self._model_path is not None and not os.path.exists(self._model_path):
            return _errors.NoSuchFile
        try:
            self._read_header()
        except (_errors.InvalidProtobuf, OSError):
            return _errors.InvalidProtobuf
        return _errors.Fail

    def _check_outputs(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self._outputs:
                raise _errors.InvalidArgument(
                    f'the model has no output "{name}"\nhint: it has {list(self._outputs)}'
                )

    def _check_tensors(self, names: Sequence[str]) -> None:
        self._check_outputs(names)
        for name in names:
            if self._outputs[name].is_sequence or self._outputs[name].is_optional:
                raise _errors.NotImplemented(
                    f'output "{name}" is a sequence or an optional, which an OrtValue cannot hold\n'
                    "hint: call run"
                )

    def _run(
        self, feed: Mapping[str, Any], out: dict[str, Any], options: RunOptions | None
    ) -> dict[str, Any]:
        inputs = {
            name: value if type(value) is np.ndarray else self._converted(name, value)
            for name, value in feed.items()
        }
        try:
            results = self._run_either(inputs, out, options)
        except Cancelled:
            # Programs tell this failure from the others by ONNX Runtime's words.
            raise _errors.Fail("Exiting due to terminate flag being set to true.") from None
        except Error as error:
            if missing := [n for n, s in self._inputs.items() if not (n in feed or s.is_optional)]:
                raise ValueError(f"the required inputs {missing} are missing") from None
            fits = all(_fits(value, self._inputs.get(name)) for name, value in inputs.items())
            raise (_errors.Fail if fits else _errors.InvalidArgument)(str(error)) from None
        if options is not None and options._entries.get(_SHRINK_ARENA):
            self._model.release_memory()
        return results

    def _run_either(
        self, inputs: dict[str, Any], out: dict[str, Any], options: RunOptions | None
    ) -> dict[str, Any]:
        if out:
            self._ports.check_writable(out)
        model, tensors = self._model, self._ports.to_tensors(inputs)
        cancel = None if options is None else options._token._source
        try:
            results = self._run_model(model, tensors, out, cancel)
        except Error:
            if model is self._loose or not _loose_axes.disagree(self._inputs.values(), tensors):
                raise
            results = self._run_model(self._loose, tensors, out, cancel)
            self._model = self._loose
        return self._ports.from_tensors(results)

    def _run_model(
        self, model: Model, tensors: dict[str, Any], out: dict[str, Any], cancel: StopSource | None
    ) -> dict[str, Any]:
        if profile := self._profile:
            return profile.run(model._compiled, tensors, out, cancel)
        return model._compiled.run(tensors, out, {}, cancel, None)

    def _converted(self, name: str, value: object) -> Any:
        """Lists take the declared type."""
        spec = self._inputs.get(name)
        if spec and spec.is_optional and value is None:
            return None
        try:
            if spec and spec.is_sequence and isinstance(value, list | tuple):
                return [_as_array(item, spec) for item in value]
            return _as_array(value, spec)
        except (OverflowError, TypeError, ValueError) as error:
            raise _errors.InvalidArgument(f'input "{name}" is not an array: {error}') from None


def _as_array(value: object, spec: TensorSpec | None) -> NDArray[Any]:
    return np.asarray(value, spec.dtype if spec and isinstance(value, list) else None)


def _fits(value: Any, spec: TensorSpec | None) -> bool:
    if spec is None or value is None:
        return spec is not None
    if spec.is_sequence:
        return isinstance(value, list) and all(item.dtype == spec.dtype for item in value)
    if (value.dtype, value.ndim) != (spec.dtype, len(spec.shape)):
        return False
    return all(isinstance(n, str) or n == m for n, m in zip(spec.shape, value.shape, strict=True))
