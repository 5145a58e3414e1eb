"""The counts for each precision, and the failures by cause."""

import re
from collections import Counter, defaultdict

from bench.table import format_table
from conformance.coreml_tests.check import TIGHT, Verdict
from conformance.coreml_tests.corpus import Case, Kind

EXAMPLES = 3  # For each cause, unless all are asked for.


def print_failures(verdicts: dict[Case, Verdict], *, in_full: bool) -> None:
    groups = defaultdict(list)
    for case, verdict in verdicts.items():
        if verdict.failure:
            groups[_cause(case, verdict)].append(case)
    for cause, cases in sorted(groups.items(), key=lambda group: -len(group[1])):
        precisions = Counter(case.precision for case in cases)
        print(f"{', '.join(f'{n} {name}' for name, n in sorted(precisions.items()))}: {cause}")
        for case in cases if in_full else cases[:EXAMPLES]:
            print(f"    {case.name} {case.parameters}{f' ({case.note})' if case.note else ''}")
        print(f"    > {verdicts[cases[0]].failure}\n")


def _cause(case: Case, verdict: Verdict) -> str:
    """The message without its particulars. A wrong result goes by the test that it is in."""
    failure = verdict.failure
    if verdict.is_tight:
        return f"fp16 data are held to fp32's tolerance, and are within {TIGHT}"
    if failure.startswith(("AssertionError", "Failed", "crashed", "hung")):
        return f"{failure.partition(':')[0]} in {case.function}"
    return re.sub(r'"[^"]*"|\[[^]]*\]|-?\b\d+\b', "_", failure.partition(" hint:")[0])[:200]


def print_reasons(cases: list[Case]) -> None:
    """Why cases never reached `predict`."""
    for kind in Kind.SKIPPED, Kind.UNCONVERTED:
        reasons = Counter(
            re.sub(r"\b\d{1,4}\b", "_", c.note)[:100] for c in cases if c.kind is kind
        )
        for reason, count in reasons.most_common():
            print(f"{count} {kind.value}: {reason}")
    print()


def print_counts(cases: list[Case], verdicts: dict[Case, Verdict]) -> None:
    columns = {}
    for precision in sorted(
        {case.precision for case in cases}, key=["fp32", "fp16", "other"].index
    ):
        own = [case for case in cases if case.precision == precision]
        judged = {case: verdicts[case] for case in own if case in verdicts}
        column = {"cases": str(len(own))}
        column |= {kind.value: str(sum(case.kind is kind for case in own)) for kind in Kind}
        column["need TensorFlow (among the skipped)"] = str(
            sum(case.kind is Kind.SKIPPED and "tensorflow" in case.note.lower() for case in own)
        )
        column["pass"] = _share([not v.failure for v in judged.values()])
        column["pass, of those without fp16 data"] = _share(
            [not v.failure for case, v in judged.items() if not case.has_fp16_data]
        )
        column[f"within {TIGHT}, of those replayed with fp16 data"] = _share(
            [v.is_tight for v in judged.values() if v.is_tight is not None]
        )
        columns[precision] = column
    rows = [[row, *(column[row] for column in columns.values())] for row in column]
    print(format_table(["", *columns], rows, text_columns=1))


def _share(outcomes: list[bool]) -> str:
    if not outcomes:
        return ""
    return f"{sum(outcomes)} of {len(outcomes)} ({sum(outcomes) / len(outcomes):.2%})"
