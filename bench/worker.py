"""A runtime in a process of its own.

The process imports only that runtime, so its peak memory is the runtime's own. Between requests it
is stopped with SIGSTOP, so its idle threads can't spin while another process is being timed.
"""

from __future__ import annotations

import importlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from bench.arrays import Array, Inputs
from bench.runtimes import Run

_P = ParamSpec("_P")
_T = TypeVar("_T")

_ENVIRONMENT = {
    # NumPy does no linear algebra in a worker, and would start a pool of threads for it.
    "OPENBLAS_NUM_THREADS": "1",
    # The peers' switches for turning usage reports off.
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
}


class WorkerError(Exception):
    """The runtime raised an error, or its process died."""


class Session:
    """The worker's side: a runtime from `bench.runtimes`, and the model that it last loaded."""

    _run: Run
    _held: Inputs

    def __init__(self, runtime: str) -> None:
        self._module = f"bench.runtimes.{runtime}"

    def describe(self) -> str:
        return str(importlib.import_module(self._module).describe())

    def load(self, path: Path, threads: int) -> float:
        """Returns the seconds that loading took, without those of importing the runtime."""
        runtime = importlib.import_module(self._module)
        if hasattr(runtime, "import_for"):
            runtime.import_for(path)
        start = time.perf_counter()
        self._run = runtime.load(path, threads)
        return time.perf_counter() - start

    def run(self, inputs: Inputs) -> tuple[Array, float]:
        """Returns the output, and the seconds that it took."""
        start = time.perf_counter()
        output = self._run(inputs)
        return output, time.perf_counter() - start

    def count_kernels(self, path: Path, inputs: Inputs) -> int | None:
        count = getattr(importlib.import_module(self._module), "count_kernels", None)
        return int(count(path, inputs)) if count else None

    def sample(self, stream: Sequence[Inputs], seconds: float) -> list[float]:
        """Times passes over the stream, back to back, until they add up to `seconds`."""
        samples: list[float] = []
        deadline = time.perf_counter() + seconds
        while not samples or time.perf_counter() < deadline:
            samples.append(sum(self.run(inputs)[1] for inputs in stream))
        return samples

    def hold(self, make: Callable[[], Inputs]) -> Array:
        """Makes inputs here, since a pipe would lose their strides, and returns their output."""
        self._held = make()
        return self._run(self._held)

    def sample_held(self, seconds: float) -> list[float]:
        """Times runs on the held inputs, after one that wakes the threads and fills the caches."""
        self._run(self._held)
        return self.sample([self._held], seconds)

    def peak_resident_bytes(self) -> int:
        # Not getrusage: its ru_maxrss starts from what the parent had resident at the fork.
        lines = Path("/proc/self/status").read_text().splitlines()
        return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))


class Worker:
    """The parent's side: `worker.call(Session.load, path, 2)`. Use it in a `with` statement."""

    def __init__(self, runtime: str, environment: Mapping[str, str] | None = None) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, runtime, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdout=sys.stderr,
                env={**os.environ, **_ENVIRONMENT, **(environment or {})},
            )
        self._process.send_signal(signal.SIGSTOP)

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def call(
        self, method: Callable[Concatenate[Session, _P], _T], *args: _P.args, **kwargs: _P.kwargs
    ) -> _T:
        """Calls a method of the worker's `Session`, and lets the process run only meanwhile."""
        self._process.send_signal(signal.SIGCONT)
        try:
            self._connection.send((method.__name__, args, kwargs))
            error, result = self._connection.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            reason = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise WorkerError(f"the process died: {reason}") from None
        self._process.send_signal(signal.SIGSTOP)
        if error:
            raise WorkerError(error)
        return cast(_T, result)


def _serve(session: Session, connection: Connection[Any, Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and ends this process
    while True:
        try:
            method, args, kwargs = connection.recv()
        except EOFError:
            return
        try:
            connection.send((None, getattr(session, method)(*args, **kwargs)))
        except Exception as error:  # noqa: BLE001 - the parent reports it, whatever it is
            connection.send((f"{type(error).__name__}: {error}", None))


if __name__ == "__main__":
    _serve(Session(sys.argv[1]), Connection(int(sys.argv[2])))
