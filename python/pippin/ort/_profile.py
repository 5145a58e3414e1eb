"""The trace that `SessionOptions.enable_profiling` asks for, in ONNX Runtime's form."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pippin import _core
from pippin.ort import _errors

# A session that is never asked for its trace must not fill the memory.
_MAX_EVENTS = 1_000_000


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._origin = time.monotonic_ns()
        self._stem = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"
        self._events: list[dict[str, Any]] = []

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        start = time.monotonic_ns()
        yield
        self._add("Session", name, start, time.monotonic_ns(), {})

    def run(
        self,
        model: _core.Model,
        inputs: dict[str, Any],
        out: dict[str, Any],
        cancel: _core.StopSource | None,
    ) -> dict[str, Any]:
        with self.span("model_run"):
            results, steps = model.run_timed(inputs, out, cancel)
        for kernel, op, name, start, end in steps:
            details = {"op_name": op or kernel, "kernel": kernel, "provider": "Pippin"}
            self._add("Node", f"{name or kernel}_kernel_time", start, end, details)
        return results

    def save(self) -> str:
        """Returns the name of the file, which no other profile has."""
        path = f"{self._stem}_{os.urandom(3).hex()}.json"
        partial = Path(f"{path}.partial")
        try:
            partial.write_text(json.dumps(sorted(self._events, key=lambda event: event["ts"])))
            partial.replace(path)
        except OSError as error:
            if os.path.exists(partial):
                partial.unlink()
            raise _errors.Fail(f"cannot write the profile {path}: {error.strerror}") from None
        return path

    def _add(self, kind: str, name: str, start: int, end: int, details: dict[str, str]) -> None:
        if len(self._events) >= _MAX_EVENTS:
            return
        first, last = ((moment - self._origin) // 1000 for moment in (start, end))
        who = {"pid": os.getpid(), "tid": threading.get_native_id()}
        when = {"ph": "X", "ts": first, "dur": last - first}
        self._events.append({"cat": kind, "name": name, "args": details} | who | when)
