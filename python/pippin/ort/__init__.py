"""ONNX Runtime's Python interface, on Pippin. See docs/onnxruntime.md."""

from pippin._options import make_options
from pippin.ort import _install, _providers
from pippin.ort._binding import IOBinding, OrtValue
from pippin.ort._errors import (
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoaded,
    NoModel,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)
from pippin.ort._header import ModelMetadata, NodeArg
from pippin.ort._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from pippin.ort._providers import get_all_providers, get_available_providers, get_device
from pippin.ort._session import InferenceSession

__all__ = [
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "ModelMetadata",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "disable_telemetry_events",
    "enable",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
]

# The release whose interface this follows. Clients compare it with the oldest that they accept.
__version__ = "1.32.0"


def enable(
    *,
    devices: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    borrow_weights: bool = False,
) -> None:
    """Makes `import onnxruntime` give these names, in this process, whether or not it is installed.

    The options are those of `pippin.load`, and hold for the sessions that are made from now on.
    `devices` overrides a session's providers, and `threads` its `intra_op_num_threads`.
    """
    make_options(
        devices=devices,
        precision=precision,
        threads=threads,
        function=None,
        memory_limit=memory_limit,
        borrow_weights=borrow_weights,
    )
    _providers.settings = _providers.Settings(
        devices, precision, threads, memory_limit, borrow_weights
    )
    names = {name: globals()[name] for name in __all__ if name != "enable"}
    _install.install(names, __version__)


def disable_telemetry_events() -> None:
    """Pippin has no telemetry."""


def preload_dlls(*args: object, **kwargs: object) -> None:
    """Pippin finds the CUDA libraries by itself."""


def set_default_logger_severity(severity: int) -> None:
    """Pippin logs only what `PIPPIN_LOG` asks for."""
