"""Pippin through its command, and PyTorch in this process.

Both are timed from an input in the host's memory to a new output there.
"""

import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.arrays import Array
from bench.gpu.case import Instance

WARM_UP_RUNS = 3


@dataclass(frozen=True)
class Pippin:
    binary: Path
    device: str
    sanitizer: str | None  # which of compute-sanitizer's tools watches `run`

    def run(self, model: Path, inputs: Path) -> list[Array]:
        watcher = ["compute-sanitizer", f"--tool={self.sanitizer}", "--error-exitcode=1"]
        saved = model.with_name("outputs.npz")
        self._call("run", model, inputs, ["-o", str(saved)], watcher if self.sanitizer else [])
        with np.load(saved) as outputs:
            return list(outputs.values())

    def repeats(self, model: Path, inputs: Path) -> bool:
        """Whether a replayed run gives the bits of a first one, which is all that `run` makes."""
        return bool(self._trial(model, inputs, 2)["repeatable"])

    def median_ms(self, model: Path, inputs: Path, runs: int) -> float:
        trial = self._trial(model, inputs, WARM_UP_RUNS + runs)
        return float(statistics.median(trial["samples_ms"][WARM_UP_RUNS:]))

    def _trial(self, model: Path, inputs: Path, runs: int) -> Any:
        options = ["--json", "--runs", str(runs)]
        return json.loads(self._call("bench", model, inputs, options, []))["trials"][0]

    def _call(
        self, verb: str, model: Path, inputs: Path, options: list[str], watcher: list[str]
    ) -> str:
        command = [str(self.binary), verb, str(model), "-i", str(inputs), "--devices", self.device]
        done = subprocess.run(watcher + command + options, capture_output=True, text=True)
        if done.returncode != 0:
            said = (done.stdout + done.stderr).strip()
            raise RuntimeError(f"pippin {verb} ended with status {done.returncode}: {said}")
        print(done.stderr, end="", file=sys.stderr)
        return done.stdout


def pytorch_ms(instance: Instance, device: str, runs: int, *, compiled: bool) -> float:
    """PyTorch without TF32, but with tuned channels-last convs and, if compiled, CUDA graphs."""
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    module, _ = instance.converted(None, device)
    for layer in module.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data = layer.weight.contiguous(memory_format=torch.channels_last)
    torch.compiler.reset()
    run = torch.compile(module, mode="reduce-overhead") if compiled else module

    samples = []
    with torch.no_grad():
        for _ in range(WARM_UP_RUNS + runs):
            start = time.perf_counter()
            run(*(x.to(device) for x in instance.inputs)).cpu()
            samples.append(1000 * (time.perf_counter() - start))
    return statistics.median(samples[WARM_UP_RUNS:])
