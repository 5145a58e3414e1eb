"""`SessionOptions` and `RunOptions`. A member without a comment changes nothing in Pippin."""

from dataclasses import dataclass, field
from enum import IntEnum

from pippin._model import CancelToken
from pippin.ort._binding import OrtValue
from pippin.ort._errors import InvalidArgument


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0  # Pippin's `threads`.
    optimized_model_filepath: str = ""  # A session refuses one.
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False  # Times each kernel of each run, until `end_profiling`.
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)
    profile_file_prefix: str = "onnxruntime_profile_"  # How the name of that trace starts.
    _initializers: dict[str, OrtValue] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_initializer(self, name: str, ort_value: OrtValue) -> None:
        """A session copies these elements, in place of those of the initializer of this name."""
        if not isinstance(ort_value, OrtValue):
            raise TypeError(f"an initializer must be an OrtValue, not {type(ort_value).__name__}")
        if name in self._initializers:
            raise InvalidArgument(f'an initializer "{name}" has already been added')
        self._initializers[name] = ort_value

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Pippin specialises for each size that it meets."""


class RunOptions:
    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._token = CancelToken()

    @property
    def terminate(self) -> bool:
        """While it is set, every run with these options fails, even one that has begun."""
        return self._token.cancelled

    @terminate.setter
    def terminate(self, wanted: bool) -> None:
        if wanted:
            self._token.cancel()
        elif self._token.cancelled:
            self._token = CancelToken()

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Only "memory.enable_memory_arena_shrinkage" counts: a run then releases its memory."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgument(f'there is no config entry "{key}"')
    return entries[key]
