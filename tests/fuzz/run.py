"""Runs each fuzz target, from its seeds. Other arguments, such as -seed=7, go to libFuzzer."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TARGETS = [
    *("onnx", "coreml", "manifest", "npy", "npz", "safetensors", "picture"),
    *("case_table", "log_line", "graph_text"),
]
LARGEST_SEED = 16 << 10

# A file may rightly ask for a large tensor, which is then refused as if the machine were small.
# Any other large allocation is a finding.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "max_allocation_size_mb=32:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
}


def write_seeds(target, folder):
    from seeds import SEEDS  # It takes seconds to import.

    seeds = [seed for seed in SEEDS[target]() if len(seed) <= LARGEST_SEED]
    assert seeds, f"{target} has no seeds"
    folder.mkdir(parents=True)
    for number, seed in enumerate(seeds):
        (folder / str(number)).write_bytes(seed)


def fuzz(target, options, further):
    """Returns whether nothing was found."""
    home = options.build / "fuzz" / target
    with tempfile.TemporaryDirectory() as corpus:
        if options.runs:
            # Nothing that differs from run to run, such as an address, may steer the mutations.
            runs = len(list((home / "seeds").iterdir())) + options.runs
            arguments = [corpus, f"-runs={runs}", "-seed=1", "-use_cmp=0", "-reload=0"]
        else:
            (home / "corpus").mkdir(exist_ok=True)
            arguments = [home / "corpus", f"-max_total_time={options.seconds}"]
        arguments += [home / "seeds", "-timeout=60", f"-artifact_prefix={home}/", *further]
        environment = SANITIZER_OPTIONS | os.environ | {"PIPPIN_FUZZ_TARGET": target}
        with open(home / "log", "w") as log:
            command = [options.build / "bin/pippin_fuzz", *arguments]
            status = subprocess.run(command, env=environment, stdout=log, stderr=log).returncode

    log = (home / "log").read_text(errors="replace")
    steps = list(re.finditer(r"^#(\d+)\s.* cov: (\d+).*\n", log, re.MULTILINE))
    if status == 0 and steps:
        print(f"{target}: nothing found in {steps[-1][1]} inputs, over {steps[-1][2]} edges")
        return True
    print(f"{target}: FAILED\n{log[steps[-1].end() if steps else 0 :]}")
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--build", type=Path, required=True, help="the build with pippin_fuzz")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--runs", type=int, help="instead, try this many seeded mutations")
    parser.add_argument("--jobs", type=int, default=1)
    options, further = parser.parse_known_args()

    with ThreadPoolExecutor(options.jobs) as pool:
        results = []
        for target in options.targets:
            if not (seeds := options.build / "fuzz" / target / "seeds").exists():
                write_seeds(target, seeds)
            results.append(pool.submit(fuzz, target, options, further))
    return 0 if all(result.result() for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
