"""Builds the ggml back end against a pinned llama.cpp, and holds it to ggml's own CPU.

test-backend-ops must pass on it, a real model must have the same perplexity and completions on it,
random ones the same logits, whatever their architecture and whatever is done between batches, and
it must refuse a host of another revision.
"""

import argparse
import csv
import io
import json
import math
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

from .architectures import check_architectures
from .host import HERE, Host
from .lifetimes import check_lifetimes
from .server import check_server

# Rounding activations moves the perplexity of one text by chance, with a standard error of about
# 0.25%. So quantised models also read these, from llama.cpp's tree.
MORE_TEXTS = ["CONTRIBUTING.md", "SECURITY.md", "AGENTS.md", "docs/build.md"]
MOST_CHARACTERS = 12000
LEAST_SHARE = 0.8
TABLE_CASES = 1199
LEAST_PASSES = {"cpu": 950, "opencl": 850}
PERPLEXITY_TOLERANCE = 0.005
# The weights' type, the kind of attention and the KV cache's type.
SETTINGS = [
    ("f16", "flash", "f16"),
    ("f16", "plain", "f16"),
    ("q8_0", "flash", "f16"),
    ("q8_0", "flash", "q8_0"),
    ("q4_k_m", "flash", "f16"),
]


def supported_cases(host: Host, device: str, *options: str, **environment: str) -> set[str]:
    arguments = ["support", "--output", "csv", "-b", device, *options]
    rows = csv.DictReader(io.StringIO(host.program("test-backend-ops", *arguments, **environment)))
    return {f"{row['op_name']}({row['op_params']})" for row in rows if row["supported"] == "1"}


def check_support(host: Host) -> bool:
    theirs = supported_cases(host, "CPU")
    ours = supported_cases(host, "Pippin") & theirs
    print(f"support: {len(ours)} of the {len(theirs)} cases that ggml's CPU takes", flush=True)
    return len(ours) >= LEAST_SHARE * len(theirs) > 0


def check_ops(host: Host, options: list[str]) -> bool:
    """The tester succeeds even if it tests nothing, so its count is checked."""
    log = host.program("test-backend-ops", "-b", "Pippin", *options)
    counts = re.search(r"(\d+)/(\d+) tests passed\s+Backend Pippin", log)
    passed, tested = map(int, counts.groups()) if counts else (0, 0)
    print(f"test-backend-ops: {passed} of {tested} passed", flush=True)
    least = 1 if options else LEAST_SHARE * len(supported_cases(host, "CPU"))
    return passed == tested >= least > 0


def check_table(host: Host, device: str, least: int) -> bool:
    """`pippin ops test`, on the start of a table that llama.cpp publishes."""
    lines = (host.tree / "docs/ops/ET.csv").read_text().splitlines(keepends=True)
    table = host.built / "cases.csv"
    table.write_text("".join(lines[: 1 + TABLE_CASES]))
    pippin = Path(os.environ["PIPPIN_BUILD_DIR"], "bin/pippin")
    command = [
        str(pippin),
        "ops",
        "test",
        "--cases",
        str(table),
        "--device",
        device,
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    passed = sum(
        case["status"] == "passed" for case in json.loads(done.stdout)["devices"][0]["cases"]
    )
    failures = "" if done.returncode == 0 else ", and some failed"
    print(f"pippin ops on {device}: {passed} of {TABLE_CASES} passed{failures}", flush=True)
    return done.returncode == 0 and passed >= least


def check_refusal(host: Host) -> bool:
    other = str(host.built / "bin/libother-revision.so")
    refuses = not supported_cases(host, "Pippin", "-o", "ABS", LD_PRELOAD=other)
    print(f"a host of another revision is {'refused' if refuses else 'accepted'}", flush=True)
    return refuses


def check_perplexity(host: Host, weights: str, attention: str, cache: str) -> bool:
    files = [HERE.parents[1] / "LICENSE"]
    if weights != "f16":
        files += [host.tree / name for name in MORE_TEXTS]
    texts = [" ".join(file.read_text().split())[:MOST_CHARACTERS] for file in files]

    def perplexity(device: str) -> float:
        model = host.model(weights)
        runs = [host.program("score", model, text, device, attention, cache) for text in texts]
        return math.exp(-statistics.mean(map(float, "".join(runs).split())))

    ours, theirs = perplexity("Pippin"), perplexity("CPU")
    setting = f"{weights} weights, {attention} attention, {cache} cache"
    print(f"perplexity with {setting}: {ours:.4f}, and {theirs:.4f} on ggml's CPU", flush=True)
    return abs(ours / theirs - 1) <= PERPLEXITY_TOLERANCE


def check_unrounded(host: Host) -> bool:
    """Products in integers must stay about as near to those in f32 as ggml's CPU does."""
    text = " ".join((HERE.parents[1] / "LICENSE").read_text().split())[:2000]

    def scores(device: str, **environment: str) -> list[float]:
        arguments = [str(host.model("f16")), text, device, "plain", "f16"]
        return list(map(float, host.program("score", *arguments, **environment).split()))

    exact = scores("Pippin", PIPPIN_PRECISION="f32")
    ours, theirs = (math.dist(scores(on), exact) / len(exact) ** 0.5 for on in ("Pippin", "CPU"))
    print(
        f"log-probabilities are {ours:.1e} from f32's, and {theirs:.1e} on ggml's CPU", flush=True
    )
    return ours <= 2 * theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/llama-cpp"))
    parser.add_argument("--ops", help="only these in test-backend-ops, with commas")
    arguments = parser.parse_args()
    host = Host(arguments.folder)
    host.build()
    verdicts = [check_support(host), check_refusal(host), check_architectures(host)]
    verdicts.append(check_lifetimes(host))
    verdicts += [check_table(host, *target) for target in LEAST_PASSES.items()]
    verdicts += [check_perplexity(host, *setting) for setting in SETTINGS]
    verdicts.append(check_unrounded(host))
    verdicts.append(check_server(host))
    verdicts.append(check_ops(host, ["-o", arguments.ops] if arguments.ops else []))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
