"""Takes the benchmarked networks apart, and holds the U-Net to a memory limit.

No layer may fall on the reference kernel, and every distinct line that PIPPIN_LOG=layers prints
must replay on the same kernel and agree with the reference device. The U-Net must give the same
bits in two thirds of the memory that it takes without a limit.
"""

import argparse
import contextlib
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pippin

from bench.networks import exported
from bench.table import format_table
from bench.workloads import WORKLOADS, Contender, Workload

THREADS = 2
PROGRAM = Path(os.environ.get("PIPPIN_BUILD_DIR", "build/release")) / "bin/pippin"


@contextlib.contextmanager
def logging(topic: str) -> Iterator[list[str]]:
    """The list gets the topic's lines, without their prefix, when the block ends."""
    lines: list[str] = []
    with tempfile.TemporaryFile("w+") as log, mock.patch.dict(os.environ, PIPPIN_LOG=topic):
        usual = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield lines
        finally:
            os.dup2(usual, 2)
            os.close(usual)
        log.seek(0)
        lines += re.findall(rf"^pippin: {topic}: (.*)", log.read(), re.MULTILINE)


class Layer(NamedTuple):
    line: str  # without its comment
    form: str  # such as "planar", or else the kernel's name

    @staticmethod
    def of(logged: str) -> "Layer":
        line, _, comment = logged.partition("  # ")
        form = re.search(r", as (\w+)$", comment)
        return Layer(line, form[1] if form else line.partition(":")[0].removesuffix(" in bf16"))


def problem_with(layer: Layer) -> str | None:
    if layer.form == "reference":
        return "it runs on the reference kernel"
    command = [
        str(PROGRAM),
        "replay",
        layer.line,
        "--runs",
        "1",
        "--threads",
        str(THREADS),
        "--json",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    if not result.stdout:
        return result.stderr.strip() or f"replay ended with status {result.returncode}"
    report = json.loads(result.stdout)
    if report["kernels"] != [report["logged_kernel"]]:
        return f"it replays on {report['kernels']}"
    if layer.form not in report["kernels"] + report["steps"]:
        return f"it replays as {report['steps']}, not as {layer.form}"
    return None if report["passed"] else f"its error is {report['error']}"


def check_layers(workload: Workload, contender: Contender, known: dict[Layer, str | None]) -> bool:
    """`known` has the problems of the layers that have been replayed already."""
    runtime = importlib.import_module(f"bench.runtimes.{contender.runtime}")
    path, inputs = contender.file(), workload.inputs()
    with logging("layers") as lines:
        runtime.load(path, THREADS)(inputs)
    layers = [Layer.of(line) for line in lines if not line.startswith("warning: ")]
    for layer in dict.fromkeys(layers):
        if layer not in known:
            known[layer] = problem_with(layer)
    failed = [layer for layer in dict.fromkeys(layers) if known[layer]]
    kernels = Counter(layer.form for layer in layers)
    print(
        f"{workload.name}, {contender.name}: {len(set(layers))} distinct layers,",
        f"{len(failed)} failed, {len(lines) - len(layers)} warnings;",
        ", ".join(f"{count} {kernel}" for kernel, count in kernels.most_common()),
        flush=True,
    )
    for layer in failed:
        print(f"  {known[layer]}:\n    {layer.line}")
    return bool(layers) and not failed


def check_memory_limit() -> bool:
    path, inputs = exported.UNET.onnx_file(), exported.UNET.inputs()

    def run(limit: int) -> tuple[bytes, int]:
        with logging("memory") as lines:
            model = pippin.load(path, devices="cpu", threads=THREADS, memory_limit=limit)
            (output,) = model.run(inputs).values()
        return np.asarray(output).tobytes(), max(int(line.split()[0]) for line in lines)

    expected, need = run(0)
    limit = need * 2 // 3
    actual, taken = run(limit)
    row = [str(need), str(limit), str(taken), "the same" if actual == expected else "different"]
    print(format_table(["U-Net's need", "limit", "taken", "bits"], [row], 0))
    return taken <= limit and actual == expected


def main() -> int:
    workloads = {w.name: w for w in WORKLOADS if w.stream is None}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=workloads, default=list(workloads))
    names = parser.parse_args().networks
    os.environ["PIPPIN_DEVICES"] = "cpu"

    known: dict[Layer, str | None] = {}
    failed = [
        name
        for name in names
        for contender in workloads[name].contenders
        if not contender.is_peer and not check_layers(workloads[name], contender, known)
    ]
    if exported.UNET.name in names and not check_memory_limit():
        failed.append("the memory limit")
    print(f"failed: {', '.join(failed)}" if failed else "passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
