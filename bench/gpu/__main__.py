"""Checks a device against PyTorch in f64, and times it beside PyTorch, eager and compiled.

Error is the relative L2 distance of a case's worst output. Times are medians, in milliseconds.
"""

import argparse
import dataclasses
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import torch

from bench.arrays import relative_error
from bench.gpu import networks, ops
from bench.gpu.case import TOLERANCES, Case, Instance
from bench.gpu.contenders import Pippin, pytorch_ms
from bench.table import format_table

CASES = ops.CASES + networks.CASES
CONTENDERS = ("pippin", "eager", "compiled")


@dataclasses.dataclass
class Outcome:
    name: str
    precision: str
    errors: dict[str, float] = dataclasses.field(default_factory=dict)
    median_ms: dict[str, float] = dataclasses.field(default_factory=dict)
    failures: list[str] = dataclasses.field(default_factory=list)

    def cells(self) -> list[str]:
        verdict = "FAILED" if self.failures else "ok"
        error = f"{max(self.errors.values()):.1e}" if self.errors else ""
        times = (f"{self.median_ms[c]:.3f}" if c in self.median_ms else "" for c in CONTENDERS)
        return [self.name, self.precision, verdict, error, *times]


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if not options.pippin.is_file():
        parser.error(f"{options.pippin} is not there: build it, or give --pippin")
    if options.sanitize and not shutil.which("compute-sanitizer"):
        parser.error("compute-sanitizer is not on the PATH")
    torch_device = options.device if options.device.startswith("cuda") else "cpu"
    if torch_device != "cpu" and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device: try --device cpu --small")
    hardware = "the CPU" if torch_device == "cpu" else torch.cuda.get_device_name(torch_device)
    _share_nvidia_packages()

    outcomes = []
    for case in CASES:
        if case.name in options.cases and case.precision in options.precisions:
            outcome = Outcome(case.name, case.precision)
            try:
                _measure(case, options, torch_device, outcome)
            except RuntimeError as error:
                outcome.failures.append(str(error))
            print(*outcome.cells(), *outcome.failures, file=sys.stderr)
            outcomes.append(outcome)

    if options.json:
        cases = [dataclasses.asdict(outcome) for outcome in outcomes]
        print(json.dumps({"device": options.device, "hardware": hardware, "cases": cases}))
    else:
        print(f"Pippin on {options.device}; PyTorch {torch.__version__} on {hardware}\n")
        header = ["Case", "Type", "Check", "Error", "Pippin", "Eager", "torch.compile"]
        print(format_table(header, [outcome.cells() for outcome in outcomes], text_columns=3))
    return 1 if not outcomes or any(outcome.failures for outcome in outcomes) else 0


def _measure(case: Case, options: argparse.Namespace, torch_device: str, outcome: Outcome) -> None:
    pippin = Pippin(options.pippin, options.device, options.sanitize)
    instance = Instance(case, options.small)
    expected = instance.expected(torch_device)
    with tempfile.TemporaryDirectory() as folder:
        model, inputs = Path(folder, "model.onnx"), Path(folder, "inputs.npz")
        instance.save(model, inputs, torch_device)
        for name, actual in zip(expected, pippin.run(model, inputs), strict=True):
            error = outcome.errors[name] = relative_error(actual, expected[name])
            if not error <= TOLERANCES[case.precision]:
                outcome.failures.append(f"{name} has an error of {error:.1e}")
        if not pippin.repeats(model, inputs):
            outcome.failures.append("a later run differs from the first")
        if not case.is_timed or options.sanitize:
            return
        outcome.median_ms["pippin"] = pippin.median_ms(model, inputs, options.runs)
    for peer in options.peers:
        is_compiled = peer == "compiled"
        outcome.median_ms[peer] = pytorch_ms(
            instance, torch_device, options.runs, compiled=is_compiled
        )


def _share_nvidia_packages() -> None:
    """Lets Pippin use the very libraries that PyTorch does."""
    folders = sorted((Path(torch.__file__).parent.parent / "nvidia").glob("*/lib"))
    os.environ.setdefault("PIPPIN_CUDA_PATH", os.pathsep.join(map(str, folders)))


def _parser() -> argparse.ArgumentParser:
    names = list(dict.fromkeys(case.name for case in CASES))
    peers = CONTENDERS[1:]
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--pippin", type=Path, default=Path("build/release/bin/pippin"))
    parser.add_argument("--device", default="cuda", help="PyTorch takes the CPU for any but CUDA")
    parser.add_argument("--cases", nargs="+", choices=names, default=names)
    parser.add_argument("--precisions", nargs="+", choices=TOLERANCES, default=TOLERANCES)
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--runs", type=int, default=50, help="default: %(default)s")
    parser.add_argument("--small", action="store_true", help="tiny sizes, for a slow device")
    parser.add_argument(
        "--sanitize",
        nargs="?",
        const="memcheck",
        choices=["memcheck", "racecheck", "initcheck", "synccheck"],
        help="check under compute-sanitizer, and time nothing",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with each output's error")
    return parser


if __name__ == "__main__":
    sys.exit(main())
