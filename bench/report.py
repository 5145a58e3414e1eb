"""A comparison's figures, as data for JSON and as a table."""

import math
import statistics
from dataclasses import dataclass

from bench.harness import Comparison
from bench.peak import Peak
from bench.table import format_table


@dataclass(frozen=True)
class Row:
    contender: str
    version: str
    median_ms: float
    speed: float | None  # the fastest peer's median over this one; None if no peer ran
    relative_error: float | None  # None if the output isn't finite
    share_of_peak: float
    load_ms: float
    first_run_ms: float
    start_up_ms: float
    kernels: int | None
    peak_resident_mb: float
    samples_ms: list[float]


@dataclass(frozen=True)
class Report:
    workload: str
    gflop: float
    precision: str
    threads: int
    peak: Peak  # the best of any round, which keeps shares of it from flattering
    median_peak_gflops: float  # well below the best on a busy machine
    rows: list[Row]
    failures: dict[str, str]


def summarise(comparison: Comparison) -> Report:
    peaks, trials = comparison.peaks, comparison.trials
    peak = Peak(
        isa=peaks[0].isa,
        gflops=max(each.gflops for each in peaks),
        gigabytes_per_second=max(each.gigabytes_per_second for each in peaks),
    )
    gflop = comparison.workload.flops / 1e9
    peers = [trial.median for contender, trial in trials.items() if contender.is_peer]
    rows = [
        Row(
            contender=contender.name,
            version=trial.version,
            median_ms=1e3 * trial.median,
            speed=min(peers) / trial.median if peers else None,
            relative_error=trial.error if math.isfinite(trial.error) else None,
            share_of_peak=gflop / trial.median / peak.gflops,
            load_ms=1e3 * trial.load,
            first_run_ms=1e3 * trial.first_run,
            start_up_ms=1e3 * trial.start_up,
            kernels=trial.kernels,
            peak_resident_mb=trial.peak_resident_bytes / 1e6,
            samples_ms=[1e3 * sample for sample in trial.samples],
        )
        for contender, trial in trials.items()
    ]
    return Report(
        workload=comparison.workload.name,
        gflop=gflop,
        precision=comparison.workload.precision,
        threads=comparison.threads,
        peak=peak,
        median_peak_gflops=statistics.median(each.gflops for each in peaks),
        rows=rows,
        failures={contender.name: why for contender, why in comparison.failures.items()},
    )


def format_report(report: Report) -> str:
    peak = report.peak
    work = f"{report.gflop:,.1f} GFLOP in {report.precision}, " if report.gflop else ""
    title = (
        f"{report.workload}: {work}threads: {report.threads}\n"
        f"peak: {peak.gflops:.0f} GFLOP/s in f32 with {peak.isa} ({report.median_peak_gflops:.0f} "
        f"in the median round), {peak.gigabytes_per_second:.0f} GB/s from memory"
    )
    header = ["Contender", "Median", "Speed", "Error"]
    header += ["Of peak", "Load", "Start-up"] if report.gflop else ["Kernels", "First call"]
    header += ["Peak RSS"]
    rows = [[_cells(row)[column] for column in header] for row in report.rows]
    failures = [f"{name} failed: {why}" for name, why in report.failures.items()]
    return "\n\n".join([title, format_table(header, rows, text_columns=1), *failures]) + "\n"


def _cells(row: Row) -> dict[str, str]:
    return {
        "Contender": f"{row.contender} {row.version}",
        "Median": _duration(row.median_ms),
        "Speed": "-" if row.speed is None else f"{row.speed:.2f}x",
        "Error": "not finite" if row.relative_error is None else f"{row.relative_error:.1e}",
        "Of peak": f"{row.share_of_peak:.0%}",
        "Load": _duration(row.load_ms),
        "Start-up": _duration(row.start_up_ms),
        "Kernels": "-" if row.kernels is None else str(row.kernels),
        "First call": _duration(row.first_run_ms),
        "Peak RSS": f"{row.peak_resident_mb:,.0f} MB",
    }


def _duration(milliseconds: float) -> str:
    if abs(milliseconds) >= 1e3:
        return f"{milliseconds / 1e3:.2f} s"
    return f"{milliseconds:.2f} ms" if abs(milliseconds) >= 0.1 else f"{1e3 * milliseconds:.1f} us"
