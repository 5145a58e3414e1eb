"""Times Pippin side by side with other runtimes.

Speed is the fastest peer's median over the contender's, so more is better. Error is the relative
L2 distance from an f64 reference. Start-up is load plus first run, less a median run.
"""

import argparse
import dataclasses
import json
import sys
from collections.abc import Iterator

from bench.arguments import count
from bench.harness import compare
from bench.report import format_report, summarise
from bench.workloads import WORKLOADS, Workload


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    workloads = list(_select(options))
    if not workloads:
        parser.error("none of these contenders runs any of these workloads")

    reports = []
    for workload in workloads:
        reports.append(summarise(compare(workload, options.threads)))
        if not options.json:
            print(format_report(reports[-1]), flush=True)
    if options.json:
        print(json.dumps({"workloads": [dataclasses.asdict(report) for report in reports]}))
    return 1 if any(report.failures for report in reports) else 0


def _parser() -> argparse.ArgumentParser:
    workloads = [workload.name for workload in WORKLOADS]
    libraries = sorted({each.library for workload in WORKLOADS for each in workload.contenders})
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--contenders", nargs="+", choices=libraries, default=libraries)
    parser.add_argument("--threads", type=count, default=2, help="default: %(default)s")
    parser.add_argument("--rounds", type=count, help="default: each workload's own")
    parser.add_argument("--json", action="store_true", help="print JSON, with every sample")
    return parser


def _select(options: argparse.Namespace) -> Iterator[Workload]:
    for workload in WORKLOADS:
        contenders = tuple(c for c in workload.contenders if c.library in options.contenders)
        if contenders and workload.name in options.workloads:
            rounds = options.rounds or workload.rounds
            yield dataclasses.replace(workload, contenders=contenders, rounds=rounds)


if __name__ == "__main__":
    sys.exit(main())
