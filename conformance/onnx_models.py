"""Checks real ONNX models against ONNX Runtime, and with --time, times the two.

The inputs are those that each model's client feeds it while it does a job. They are recorded once.
"""

import argparse
import pickle
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnxruntime
import pippin.ort

from bench.arrays import Array, Inputs
from bench.cache import cached
from bench.table import format_table
from conformance.onnx_distances import distance_for
from conformance.onnx_jobs import JOBS, speech

UNTIMED = {"kokoro-given-stft"}  # Nobody runs it, and it would count Kokoro twice.


@dataclass(frozen=True)
class Case:
    name: str
    path: str
    feeds: list[Inputs]
    callers: int = 1


def recorded(job: str) -> dict[str, list[Inputs]]:
    """The feeds of each model that the job runs, by its path."""

    def write(path: Path) -> None:
        calls: dict[str, list[Inputs]] = {}
        arrays: dict[object, Array] = {}  # A decoder is fed the same large ones again and again.
        run = onnxruntime.InferenceSession.run

        def record(session: Any, names: Any, feed: dict[str, Any], *options: Any) -> Any:
            kept = {}
            for port in session.get_inputs():
                dtype = port.type[len("tensor(") : -1]
                array = np.array(feed[port.name], "float32" if dtype == "float" else dtype)
                kept[port.name] = arrays.setdefault((dtype, array.shape, array.tobytes()), array)
            calls.setdefault(session._model_path, []).append(kept)
            return run(session, names, feed, *options)

        speech()  # Making it runs a model that is no part of the job.
        with mock.patch.object(onnxruntime.InferenceSession, "run", record):
            JOBS[job]()
        # An export that the job has to make first runs drafts, which are gone by now.
        path.write_bytes(pickle.dumps({m: c for m, c in calls.items() if m and Path(m).exists()}))

    return dict(pickle.loads(cached(f"{job}-feeds.pickle", write).read_bytes()))


def cases(job: str) -> Iterator[Case]:
    models = recorded(job)
    for path, feeds in models.items():
        name = job if len(models) == 1 else f"{job}: {Path(path).stem}"
        if not job.startswith("minilm"):
            yield Case(name, path, feeds)
            continue
        alone = [feed for feed in feeds if len(feed["input_ids"]) == 1][:32]
        yield Case(name, path, alone)
        if job == "minilm-f32":
            yield Case(f"{name}, batch 32", path, [batched(alone)])
            yield Case(f"{name}, 4 callers", path, alone, callers=4)


def batched(feeds: list[Inputs]) -> Inputs:
    longest = max(feed["input_ids"].size for feed in feeds)
    return {
        name: np.stack([np.pad(feed[name][0], (0, longest - feed[name].size)) for feed in feeds])
        for name in feeds[0]
    }


def runner(runtime: Any, case: Case, threads: int) -> Callable[[], list[list[Array]]]:
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = runtime.InferenceSession(case.path, options, ["CPUExecutionProvider"])
    spread: Any = ThreadPoolExecutor(case.callers).map if case.callers > 1 else map
    return lambda: list(spread(lambda feed: session.run(None, feed), case.feeds))


def best_seconds(runners: list[Callable[[], object]], rounds: int) -> list[float]:
    """They take turns, each after a pause in which the other's threads stop spinning."""

    def seconds(run: Callable[[], object]) -> float:
        time.sleep(0.1)
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    return list(map(min, zip(*([*map(seconds, runners)] for _ in range(rounds)), strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.onnx_models", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--time", nargs="?", type=int, const=5, metavar="ROUNDS")
    options = parser.parse_args()

    rows, speedups = [], []
    for job in options.models:
        distance = distance_for(job)
        for case in cases(job):
            print(case.name, file=sys.stderr)
            try:
                ours, theirs = (runner(r, case, options.threads) for r in (pippin.ort, onnxruntime))
                apart = np.max(
                    [
                        distance.between(actual, expected)
                        for call in zip(ours(), theirs(), strict=True)
                        for actual, expected in zip(*call, strict=True)
                    ]
                )
            except pippin.Error as error:
                print(error, file=sys.stderr)
                rows.append([case.name, "failed", "an error", str(len(case.feeds)), "", "", ""])
                continue
            verdict = "passed" if apart < distance.tolerance else "failed"
            rows.append([case.name, verdict, f"{distance.name} {apart:.1e}", str(len(case.feeds))])
            if job in UNTIMED:
                rows[-1] += ["", "", ""]
            elif options.time:
                seconds = best_seconds([ours, theirs], options.time)
                speedups.append(seconds[1] / seconds[0])
                rows[-1] += [f"{1000 * s / len(case.feeds):.2f}" for s in seconds]
                rows[-1].append(f"{speedups[-1]:.2f}")

    header = ["Model", "Result", "Worst output", "Calls"]
    header += ["Pippin, ms", "ONNX Runtime, ms", "Speed-up"] if options.time else []
    print(format_table(header, [row[: len(header)] for row in rows], text_columns=3))
    if speedups:
        print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speedups):.2f}")
    return 0 if all(row[1] == "passed" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
