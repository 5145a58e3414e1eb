"""`python -m conformance.coreml_tests`"""

import argparse
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pippin.coreml

from conformance.coreml_tests import check, harness, record, report
from conformance.coreml_tests.corpus import Case, Corpus, Kind

# The share of the cases that predict which must pass, or have fp16 data and be within
# `check.TIGHT`, at each precision.
REQUIRED = {"ops": 0.99, "torch": 0.97}
# coremltools imports these if it can. That takes seconds, and replaying needs none of them.
FRAMEWORKS = "torch", "torchvision", "transformers", "sklearn", "scipy"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m conformance.coreml_tests",
        description="Runs coremltools' own tests through Pippin.",
    )
    add = parser.add_argument
    add("stage", nargs="?", choices=["record", "check"], help="by default, whichever are needed")
    add("--suite", choices=harness.PACKAGES, default="ops")
    add("-k", default="", metavar="REGEX", help="only cases whose name or parameters match")
    add("--every", type=int, default=1, metavar="N", help="only every Nth of those")
    add("--no-live", action="store_true", help="leave out the cases that cannot be replayed")
    add("--devices", help="as for pippin.load")
    add("--precision", help="as for pippin.load")
    add("--save", type=Path, metavar="FOLDER", help="write out the failures' packages and data")
    add("-v", "--verbose", action="store_true", help="list every failure, and why cases didn't run")
    return parser.parse_args()


def check_cases(args: argparse.Namespace, cases: list[Case]) -> dict[Case, check.Verdict]:
    live = [case for case in cases if case.kind is Kind.LIVE and not args.no_live]
    if not live:
        sys.modules.update(dict.fromkeys(FRAMEWORKS))  # type: ignore[arg-type]
    pippin.coreml.enable(devices=args.devices, precision=args.precision)
    harness.open_gate()
    verdicts = dict(check.replay(args.suite, [c for c in cases if c.kind is Kind.RECORDED]))
    return verdicts | dict(check.run_live(args.suite, live) if live else [])


def main() -> int:
    args = parse_arguments()
    if args.stage == "record":
        record.record(args.suite)
        return 0
    with closing(Corpus(args.suite)) as corpus:
        if not args.stage and not corpus.is_complete():
            # In another process, since recording takes `predict` over.
            command = [sys.executable, "-m", __package__, "record", "--suite", args.suite]
            subprocess.run(command, check=True)
        if not corpus.is_complete():
            print("note: the recording is not complete", file=sys.stderr)
        cases = [c for c in corpus.cases() if re.search(args.k, f"{c.name} {c.parameters}")]
    cases = cases[:: args.every]
    if not cases:
        sys.exit("no recorded case matches")

    verdicts = check_cases(args, cases)
    report.print_failures(verdicts, in_full=args.verbose)
    if args.verbose:
        report.print_reasons(cases)
    report.print_counts(cases, verdicts)
    if args.save:
        with closing(Corpus(args.suite)) as corpus:
            for case, verdict in verdicts.items():
                if verdict.failure and case.kind is Kind.RECORDED:
                    corpus.unpack(case, args.save)

    def is_enough(precision: str) -> bool:
        own = [verdict for case, verdict in verdicts.items() if case.precision == precision]
        passes = [not verdict.failure or bool(verdict.is_tight) for verdict in own]
        return sum(passes) >= REQUIRED[args.suite] * len(passes)

    return 0 if verdicts and is_enough("fp32") and is_enough("fp16") else 1


if __name__ == "__main__":
    sys.exit(main())
