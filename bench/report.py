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
    start_up_ms: float
    peak_resident_mb: float
    samples_ms: list[float]


@dataclass(frozen=True)
class Report:
    workload: str
    gflop: float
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
            start_up_ms=1e3 * trial.start_up,
            peak_resident_mb=trial.peak_resident_bytes / 1e6,
            samples_ms=[1e3 * sample for sample in trial.samples],
        )
        for contender, trial in trials.items()
    ]
    return Report(
        workload=comparison.workload.name,
        gflop=gflop,
        threads=comparison.threads,
        peak=peak,
        median_peak_gflops=statistics.median(each.gflops for each in peaks),
        rows=rows,
        failures={contender.name: why for contender, why in comparison.failures.items()},
    )


def format_report(report: Report) -> str:
    peak = report.peak
    title = (
        f"{report.workload}: {report.gflop:,.1f} GFLOP in f32, threads: {report.threads}\n"
        f"peak: {peak.gflops:.0f} GFLOP/s with {peak.isa} ({report.median_peak_gflops:.0f} in the "
        f"median round), {peak.gigabytes_per_second:.0f} GB/s from memory"
    )
    header = ["Contender", "Median", "Speed", "Error", "Of peak", "Load", "Start-up", "Peak RSS"]
    table = format_table(header, [_cells(row) for row in report.rows], text_columns=1)
    failures = [f"{name} failed: {why}" for name, why in report.failures.items()]
    return "\n\n".join([title, table, *failures]) + "\n"


def _cells(row: Row) -> list[str]:
    return [
        f"{row.contender} {row.version}",
        _duration(row.median_ms),
        "-" if row.speed is None else f"{row.speed:.2f}x",
        "not finite" if row.relative_error is None else f"{row.relative_error:.1e}",
        f"{row.share_of_peak:.0%}",
        _duration(row.load_ms),
        _duration(row.start_up_ms),
        f"{row.peak_resident_mb:,.0f} MB",
    ]


def _duration(milliseconds: float) -> str:
    return f"{milliseconds / 1e3:.2f} s" if abs(milliseconds) >= 1e3 else f"{milliseconds:.1f} ms"
