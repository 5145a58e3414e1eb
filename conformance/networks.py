"""Checks whole networks in Pippin against PyTorch or ONNX Runtime, at each instruction set.

A check passes when the relative L2 error in f32 is under its tolerance, and 1 and 2 threads give
the same bits. With --device, the networks run wholly on that device, and must also be within that
tolerance of Pippin's CPU.
"""

import argparse
import platform
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from bench.arrays import Array, Inputs, relative_error
from bench.networks import decoder, exported, minilm
from bench.table import format_table
from bench.worker import Session, Worker, WorkerError
from bench.workloads import Contender

F32_TOLERANCE = 1e-4
F16_TOLERANCE = 2e-3  # for a package that holds any fp16 value
INT8_TOLERANCE = 4e-2  # from the unquantised network, which ONNX Runtime misses by 3e-2

# Each instruction set, and the flags in /proc/cpuinfo that say a processor has it.
ISAS: dict[str, set[str]] = {
    "portable": set(),
    "avx2": {"avx2", "fma", "f16c"},
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
}
if platform.machine() == "aarch64":
    ISAS = {"portable": set(), "neon": {"asimd"}}

Files = dict[str, tuple[Callable[[], Path], float]]  # each with its tolerance


@dataclass(frozen=True)
class Network:
    name: str
    oracle: Contender
    # Run in turn on one loaded model, so that each shape meets what earlier ones left cached.
    cases: dict[str, Callable[[], Inputs]]
    files: Files


def _exported(network: exported.Network, other_files: Files | None = None) -> Network:
    return Network(
        network.name,
        oracle=Contender("pytorch.f64", network.pytorch_file),
        cases={"x".join(map(str, network.shape)): network.inputs},
        files={"ONNX": (network.onnx_file, F32_TOLERANCE), **(other_files or {})},
    )


NETWORKS = (
    _exported(
        exported.RESNET18,
        {
            "Core ML f32": (partial(exported.RESNET18.coreml_file, "f32"), F32_TOLERANCE),
            "Core ML f16": (partial(exported.RESNET18.coreml_file, "f16"), F16_TOLERANCE),
        },
    ),
    _exported(exported.RESNET50, {"ONNX int8": (exported.RESNET50.int8_onnx_file, INT8_TOLERANCE)}),
    _exported(exported.MOBILENET),
    _exported(exported.UNET),
    _exported(exported.VIT),
    _exported(exported.LSTM),
    _exported(exported.LSTM_16),
    Network(
        "minilm",
        oracle=Contender("onnxruntime", minilm.onnx_file),
        cases={
            "1x128": partial(minilm.inputs, [128]),
            "1x1": partial(minilm.inputs, [1]),
            "3x17 padded": partial(minilm.inputs, [17, 2, 9]),
            "8x64 padded": partial(minilm.inputs, range(64, 0, -9)),
            "2x512 padded": partial(minilm.inputs, [300, 512]),
        },
        files={"ONNX": (minilm.onnx_file, F32_TOLERANCE)},
    ),
    Network(
        "decoder",
        oracle=Contender("pytorch.saved", decoder.pytorch_file),
        cases={"8x24x16x16": decoder.inputs},
        files={"Core ML f16": (decoder.coreml_file, F16_TOLERANCE)},
    ),
)


@dataclass(frozen=True)
class Outcome:
    status: Literal["passed", "failed", "not run"]
    reason: str = ""
    error: float | None = None
    error_from_cpu: float | None = None


Checker = Callable[[Path, str, list[Inputs], list[Array], float], list[Outcome]]


def check(
    network: Network, targets: list[str], checker: Checker
) -> Iterator[tuple[list[str], Outcome]]:
    """Yields the network, file, case and target of each check, and how it went."""
    cases = [make() for make in network.cases.values()]
    oracle_file = network.oracle.file()
    with Worker(network.oracle.runtime) as oracle:
        expected = _outputs(oracle, oracle_file, 2, cases)

    for label, (file, tolerance) in network.files.items():
        for target in targets:
            print(f"{network.name}: {label}: {target}", file=sys.stderr)
            outcomes = checker(file(), target, cases, expected, tolerance)
            for case, outcome in zip(network.cases, outcomes, strict=True):
                yield [network.name, label, case, target], outcome


def _check_isa(
    path: Path, isa: str, cases: list[Inputs], expected: list[Array], tolerance: float
) -> list[Outcome]:
    if not ISAS[isa] <= set(Path("/proc/cpuinfo").read_text().split()):
        return [Outcome("not run", f"this {platform.machine()} processor lacks it")] * len(cases)
    try:
        with Worker("pippin", {"PIPPIN_ISA": isa}) as worker:
            if (in_use := worker.call(Session.describe)) != isa:
                return [Outcome("failed", f"Pippin chose {in_use}")] * len(cases)
            one, two = (_outputs(worker, path, threads, cases) for threads in (1, 2))
    except WorkerError as error:
        return [Outcome("failed", str(error))] * len(cases)
    return [_judge(*outputs, tolerance) for outputs in zip(one, two, expected, strict=True)]


def _check_device(
    path: Path, device: str, cases: list[Inputs], expected: list[Array], tolerance: float
) -> list[Outcome]:
    def outputs_on(name: str) -> list[Array]:
        with Worker("pippin", {"PIPPIN_DEVICES": name}) as worker:
            return _outputs(worker, path, 2, cases)

    try:
        results = zip(outputs_on(device), outputs_on("cpu"), expected, strict=True)
    except WorkerError as error:
        return [Outcome("failed", str(error))] * len(cases)
    return [_judge_device(*outputs, tolerance) for outputs in results]


def _outputs(worker: Worker, path: Path, threads: int, cases: list[Inputs]) -> list[Array]:
    worker.call(Session.load, path, threads)
    return [worker.call(Session.run, inputs)[0] for inputs in cases]


def _compare(output: Array, expected: Array, tolerance: float) -> Outcome:
    if output.shape != expected.shape:
        return Outcome("failed", f"shape {output.shape}, expected {expected.shape}")
    error = relative_error(output, expected)
    if not error < tolerance:  # written so that NaN fails
        return Outcome("failed", f"the error must be under {tolerance:.0e}", error)
    return Outcome("passed", error=error)


def _judge(one_thread: Array, two_threads: Array, expected: Array, tolerance: float) -> Outcome:
    outcome = _compare(one_thread, expected, tolerance)
    if outcome.status == "passed" and one_thread.tobytes() != two_threads.tobytes():
        return Outcome("failed", "1 and 2 threads give different bits", outcome.error)
    return outcome


def _judge_device(output: Array, on_cpu: Array, expected: Array, tolerance: float) -> Outcome:
    oracle, cpu = (_compare(output, other, tolerance) for other in (expected, on_cpu))
    verdict = oracle if oracle.status == "failed" else cpu
    return Outcome(verdict.status, verdict.reason, oracle.error, cpu.error)


def _cells(outcome: Outcome) -> list[str]:
    summary = outcome.reason.partition("\n")[0]
    result = f"{outcome.status}: {summary}" if summary else outcome.status
    errors = (outcome.error, outcome.error_from_cpu)
    return [result, *("-" if error is None else f"{error:.1e}" for error in errors)]


def main() -> int:
    names = [network.name for network in NETWORKS]
    parser = argparse.ArgumentParser(prog="python -m conformance.networks", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=names, default=names)
    parser.add_argument("--isas", nargs="+", choices=list(ISAS), default=list(ISAS))
    parser.add_argument("--device", help="such as opencl, in place of the instruction sets")
    options = parser.parse_args()

    chosen = [network for network in NETWORKS if network.name in options.networks]
    targets = [options.device] if options.device else options.isas
    checker = _check_device if options.device else _check_isa
    try:
        results = [result for network in chosen for result in check(network, targets, checker)]
    except WorkerError as error:
        sys.exit(f"error: could not compute the expected outputs: {error}")

    header = ["Network", "File", "Input", "Target", "Result", "Error", "From the CPU"]
    rows = [[*labels, *_cells(outcome)] for labels, outcome in results]
    print(format_table(header, rows, text_columns=5))
    count = [outcome.status for _, outcome in results].count
    not_run = f", {count('not run')} not run" if count("not run") else ""
    print(f"\n{count('passed')} passed, {count('failed')} failed{not_run}")
    return 1 if count("failed") else 0


if __name__ == "__main__":
    sys.exit(main())
