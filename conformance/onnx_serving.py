"""Checks that a served model's memory levels off, and that it takes no time while it is idle.

MiniLM is given 1,000 batches, each of a shape that it has not seen.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np
import pippin

from bench.table import format_table
from conformance import onnx_files

MAX_BATCH, MAX_TOKENS = 8, 125
RUNS, STRIDE = MAX_BATCH * MAX_TOKENS, 200
MAX_GROWTH = 0.02  # Over the last three fifths of the runs.
MAX_IDLE_SHARE = 0.01


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def memory_over_shapes(model: pippin.Model) -> dict[int, float]:
    """By the number of runs so far. The largest is first, so no growth is a real need."""
    rng, sizes = np.random.default_rng(0), {}
    for done, number in enumerate([RUNS - 1, *rng.permutation(RUNS - 1)], 1):
        ids = rng.integers(1000, 30000, np.add(divmod(number, MAX_TOKENS), 1))
        ones = np.ones_like(ids)
        model.run({"input_ids": ids, "attention_mask": ones, "token_type_ids": 0 * ones})
        if done % STRIDE == 0:
            sizes[done] = resident_megabytes()
    return sizes


def idle_share(seconds: float = 5) -> float:
    before = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - before) / seconds


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.onnx_serving", description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    threads = parser.parse_args().threads
    model = pippin.load(onnx_files.minilm() / "f32.onnx", devices="cpu", threads=threads)
    sizes, idle = memory_over_shapes(model), idle_share()
    rows = [[str(runs), f"{size:.1f}"] for runs, size in sizes.items()]
    print(format_table(["Runs", "Resident, MB"], rows, text_columns=0))
    print(f"\nIdle: {idle:.3%} of a core")
    is_level = sizes[RUNS] < sizes[2 * STRIDE] * (1 + MAX_GROWTH)
    return 0 if is_level and idle < MAX_IDLE_SHARE else 1


if __name__ == "__main__":
    sys.exit(main())
