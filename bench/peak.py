"""What this machine can do at best, as measured by `peak.cpp`."""

import hashlib
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.cache import cached

SOURCE = Path(__file__).with_suffix(".cpp")


@dataclass(frozen=True)
class Peak:
    isa: str
    gflops: float  # f32 multiply-adds, counted as two each
    gigabytes_per_second: float  # read from main memory


def measure(threads: int) -> Peak:
    """Takes about a second, during which nothing else should run."""
    output = subprocess.check_output([_program(), str(threads)])
    return Peak(**json.loads(output))


def _program() -> Path:
    def compile_to(path: Path) -> None:
        subprocess.check_call(["c++", "-std=c++20", "-O2", "-pthread", SOURCE, "-o", path])

    return cached(f"peak-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:8]}", compile_to)
