"""Holds the planner's estimates to the clock. Run it on a quiet machine.

On the CPU, the estimated share of each kind of kernel must be within 10 points of its measured
share. And `auto` must be within 10% of the best single device.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.networks import decoder, exported
from bench.table import format_table

SHARE_TOLERANCE = 0.10
TIME_TOLERANCE = 0.10
# Each trial has a process of its own, and its best median counts.
ROUNDS = 5
HOPELESS = 4  # A device this many times slower than the best is timed only once.


def pippin(*arguments: object) -> Any:
    program = Path(os.environ.get("PIPPIN_BUILD_DIR", "build/release")) / "bin/pippin"
    return json.loads(subprocess.check_output([program, *map(str, arguments), "--json"]))


def check_shares(model: Path, runs: int) -> bool:
    plan = pippin("plan", model, "--devices", "cpu")
    profile = pippin("profile", model, "--devices", "cpu", "--runs", runs)
    estimated: dict[str, float] = defaultdict(float)
    for row in plan["placement"]:
        if row["kernel"]:
            estimated[row["kernel"]] += row["estimated_cost"]
    measured = {row["kernel"]: row["ms"] / profile["total_ms"] for row in profile["kernels"]}
    shares = {k: (estimated[k], measured.get(k, 0)) for k in {**measured, **estimated}}
    rows = [[kernel, f"{guess:.1%}", f"{truth:.1%}"] for kernel, (guess, truth) in shares.items()]
    rows.append(["all", f"{plan['estimated_ms']:.1f} ms", f"{profile['total_ms']:.1f} ms"])
    print(format_table(["kernel", "estimated", "measured"], rows, 1))
    return all(abs(guess - truth) <= SHARE_TOLERANCE for guess, truth in shares.values())


def check_choice(model: Path, runs: int) -> bool:
    """With several devices, the planner also gets to choose among all of them."""
    found = pippin("devices")["devices"]
    singles = [d["name"] for d in found if d["present"] and d["name"] != "reference"]
    choices = ["auto", ",".join(singles)] if len(singles) > 1 else ["auto"]
    times: dict[str, float] = {}
    for devices in (singles + choices) * ROUNDS:
        if times.get(devices, 0) > HOPELESS * min(times.values(), default=0):
            continue
        (trial,) = pippin("bench", model, "--runs", runs, "--devices", devices)["trials"]
        times[devices] = min(trial["median_ms"], times.get(devices, trial["median_ms"]))
    print(format_table(["devices", "median"], [[k, f"{ms:.2f} ms"] for k, ms in times.items()], 1))
    best = min(times[name] for name in singles)
    return all(times[choice] <= best * (1 + TIME_TOLERANCE) for choice in choices)


def main() -> int:
    checks = {"shares": check_shares, "choice": check_choice}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        type=Path,
        nargs="?",
        help="one whose shapes are fixed; by default the decoder, and ResNet-18 for the choice",
    )
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--only", choices=checks)
    args = parser.parse_args()
    names = [args.only] if args.only else list(checks)
    usual: dict[str, Callable[[], Path]] = {
        "shares": decoder.coreml_file,
        "choice": exported.RESNET18.onnx_file,
    }
    failed = [name for name in names if not checks[name](args.model or usual[name](), args.runs)]
    print(f"failed: {', '.join(failed)}" if failed else "passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
