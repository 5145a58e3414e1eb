"""Times a workload's contenders in alternating rounds, each in its own process."""

import contextlib
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bench import peak
from bench.arrays import Array, Inputs, relative_error
from bench.worker import Session, Worker, WorkerError
from bench.workloads import Contender, Workload

# A contender's turn in a round. It holds dozens of runs of a small network, so the first few, on
# caches that another process has just used, don't move the median.
TURN_SECONDS = 0.5

# Where compilers keep their work between processes. MLX uses the folder for temporary files.
_CACHE_VARIABLES = ("PIPPIN_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR")


@dataclass
class Trial:
    """What was measured of one contender. Times are in seconds."""

    version: str
    load: float
    first_run: float
    error: float
    kernels: int | None
    samples: list[float] = field(default_factory=list)
    peak_resident_bytes: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def start_up(self) -> float:
        """What the first result costs beyond a later one, wherever the runtime does that work."""
        return self.load + self.first_run - self.median


@dataclass
class Comparison:
    workload: Workload
    threads: int
    peaks: list[peak.Peak] = field(default_factory=list)  # one for each round
    trials: dict[Contender, Trial] = field(default_factory=dict)
    failures: dict[Contender, str] = field(default_factory=dict)


def compare(workload: Workload, threads: int) -> Comparison:
    """A contender that fails is recorded as a failure, and the others carry on."""
    comparison = Comparison(workload, threads)
    inputs = workload.inputs()
    stream = workload.stream() if workload.stream else [inputs]
    files = {contender: contender.file() for contender in workload.contenders}

    @contextlib.contextmanager
    def step(contender: Contender, stage: str) -> Iterator[None]:
        print(f"{workload.name}: {stage}: {contender.name}", file=sys.stderr)
        try:
            yield
        except WorkerError as error:
            comparison.trials.pop(contender, None)
            comparison.failures[contender] = str(error)

    with contextlib.ExitStack() as stack:
        workers = {}
        for contender, path in files.items():
            empty_cache = stack.enter_context(tempfile.TemporaryDirectory())
            worker = Worker(contender.runtime, dict.fromkeys(_CACHE_VARIABLES, empty_cache))
            workers[contender] = stack.enter_context(worker)
            expected = (contender.own_expected or workload.expected)()
            with step(contender, "loading"):
                comparison.trials[contender] = _start(worker, path, threads, inputs, expected)
                if workload.stream:
                    comparison.trials[contender].first_run = worker.call(Session.sample, stream, 0)[
                        0
                    ]

        for index in range(workload.rounds):
            comparison.peaks.append(peak.measure(threads))
            # Every other round runs backwards, so that a drift in speed favours nobody.
            for contender, trial in list(comparison.trials.items())[:: -1 if index % 2 else 1]:
                with step(contender, f"round {index + 1} of {workload.rounds}"):
                    worker = workers[contender]
                    trial.samples += worker.call(Session.sample, stream, TURN_SECONDS)
                    trial.peak_resident_bytes = worker.call(Session.peak_resident_bytes)
    return comparison


def _start(worker: Worker, path: Path, threads: int, inputs: Inputs, expected: Array) -> Trial:
    version = worker.call(Session.describe)
    _read_into_page_cache(path)
    load = worker.call(Session.load, path, threads)
    output, first_run = worker.call(Session.run, inputs)
    kernels = worker.call(Session.count_kernels, path, inputs)
    return Trial(version, load, first_run, relative_error(output, expected), kernels)


def _read_into_page_cache(model: Path) -> None:
    """Keeps the disk out of load times, where it would count against whoever read a file first.

    A model is a folder, or a file together with its namesakes, which hold its weights.
    """
    for path in model.rglob("*") if model.is_dir() else model.parent.glob(f"{model.stem}.*"):
        if path.is_file():
            with path.open("rb") as file:
                while file.read(1 << 24):
                    pass
