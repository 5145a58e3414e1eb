"""Checks and times seeded random convs and pools beside ONNX Runtime, in f32.

Each runtime's time is the median of its best turn, since for a whole turn a host may put two
virtual cores on one real core. Speed is ONNX Runtime's time over Pippin's, so more is better. Error
is the relative L2 distance between their outputs.
"""

import argparse
import dataclasses
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.arguments import count
from bench.arrays import relative_error
from bench.shapes.families import FAMILIES, draw
from bench.shapes.layer import Layer
from bench.table import format_table
from bench.worker import Session, Worker, WorkerError

LAYERS = 200
TOLERANCE = 1e-4
TURN_SECONDS = 0.005


@dataclass(frozen=True)
class Row:
    number: int
    family: str
    layer: str
    pippin_ms: float
    onnxruntime_ms: float
    speed: float
    relative_error: float


@dataclass(frozen=True)
class Race:
    ours: Worker
    theirs: Worker
    threads: int
    rounds: int

    def run(self, layer: Layer, path: Path) -> tuple[float, float, float]:
        """Pippin's and ONNX Runtime's times in milliseconds, and the error."""
        layer.write_onnx(path)
        medians: dict[Worker, list[float]] = {self.ours: [], self.theirs: []}
        for worker in medians:
            worker.call(Session.load, path, self.threads)
        # ONNX Runtime would copy a strided input in each run, so it gets the copy for nothing.
        expected = self.theirs.call(Session.hold, layer.dense_inputs)
        error = relative_error(self.ours.call(Session.hold, layer.inputs), expected)
        if not error < TOLERANCE:  # written so that NaN fails
            raise ValueError(f"the error is {error:.1e}, and must be under {TOLERANCE:.0e}")

        for index in range(self.rounds):
            for worker in list(medians)[:: -1 if index % 2 else 1]:
                turn = worker.call(Session.sample_held, TURN_SECONDS)
                medians[worker].append(statistics.median(turn))
        ours, theirs = (1e3 * min(each) for each in medians.values())
        return ours, theirs, error


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    known = {family.name for family in FAMILIES} | set(map(str, range(LAYERS)))
    if unknown := set(options.only or ()) - known:
        parser.error(f"no layer has the number or family {min(unknown)!r}")

    rows, failures = _measure(options)
    summary = _summarise(rows) if rows else {}
    shown = sorted(rows, key=lambda row: row.speed)[: options.worst] if options.worst else rows
    if options.json:
        layers = [dataclasses.asdict(row) for row in shown]
        print(json.dumps({"layers": layers, "families": summary, "failures": failures}))
    else:
        print(*([_format(shown, summary)] if rows else []), *failures, sep="\n")
    return 1 if failures else 0


def _parser() -> argparse.ArgumentParser:
    families = ", ".join(family.name for family in FAMILIES)
    parser = argparse.ArgumentParser(prog="python -m bench.shapes", description=__doc__)
    parser.add_argument("--only", nargs="+", help=f"layers' numbers, or families: {families}")
    parser.add_argument("--worst", type=count, metavar="N", help="list only the N slowest")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--threads", type=count, default=2, help="default: %(default)s")
    parser.add_argument("--rounds", type=count, default=8, help="default: %(default)s")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the models there")
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _measure(options: argparse.Namespace) -> tuple[list[Row], list[str]]:
    rows, failures = [], []
    with (
        Worker("pippin") as pippin,
        Worker("onnxruntime") as onnxruntime,
        tempfile.TemporaryDirectory() as scratch,
    ):
        race = Race(pippin, onnxruntime, options.threads, options.rounds)
        folder = options.save or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for number, (family, layer) in enumerate(draw(LAYERS, options.seed)):
            if options.only and {str(number), family.name}.isdisjoint(options.only):
                continue
            try:
                ours, theirs, error = race.run(layer, folder / f"{number}.onnx")
            except (WorkerError, ValueError) as why:
                failures.append(f"{number} ({layer}) failed: {why}")
            else:
                rows.append(
                    Row(number, family.name, str(layer), ours, theirs, theirs / ours, error)
                )
    return rows, failures


def _summarise(rows: list[Row]) -> dict[str, dict[str, float]]:
    speeds = {
        row.family: [each.speed for each in rows if each.family == row.family] for row in rows
    }
    speeds["all"] = [row.speed for row in rows]
    return {
        name: {
            "layers": len(each),
            "geometric_mean": statistics.geometric_mean(each),
            "worst": min(each),
        }
        for name, each in speeds.items()
    }


def _format(rows: list[Row], summary: dict[str, dict[str, float]]) -> str:
    layers = [
        [
            str(row.number),
            row.family,
            row.layer,
            f"{row.pippin_ms:.3f} ms",
            f"{row.onnxruntime_ms:.3f} ms",
            f"{row.speed:.2f}x",
            f"{row.relative_error:.1e}",
        ]
        for row in rows
    ]
    families = [
        [name, str(each["layers"]), f"{each['geometric_mean']:.2f}x", f"{each['worst']:.2f}x"]
        for name, each in summary.items()
    ]
    header = ["No.", "Family", "Layer", "Pippin", "ONNX Runtime", "Speed", "Error"]
    totals = ["Family", "Layers", "Geometric mean", "Worst"]
    return f"{format_table(header, layers, 3)}\n\n{format_table(totals, families, 1)}"


if __name__ == "__main__":
    sys.exit(main())
