"""Has ONNX Runtime's clients do their jobs, with and without `python -m pippin.ort`.

Text must come out the same, and arrays nearly so.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.table import format_table
from conformance import onnx_jobs
from conformance.onnx_distances import distance_for

CLIENTS = {
    "piper-tts": ["piper"],
    "rapidocr": ["rapidocr"],
    "silero-vad": ["silero-vad"],
    "magika": ["magika"],
    "fastembed": ["minilm-f32"],
    "optimum": ["gpt2", "whisper"],
}


def results_of(job: str, *launcher: str) -> onnx_jobs.Results:
    paths = os.pathsep.join([str(onnx_jobs.ROOT), *filter(None, [os.getenv("PYTHONPATH")])])
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.pickle"
        subprocess.run(
            [sys.executable, *launcher, onnx_jobs.__file__, job, results],
            env=os.environ | {"PYTHONPATH": paths},
            stdout=sys.stderr,
            check=True,
        )
        return dict(pickle.loads(results.read_bytes()))


def check(job: str) -> Iterator[tuple[str, bool, str]]:
    """The name of each result, whether it passes, and a detail."""
    expected = results_of(job)
    try:
        actual = results_of(job, "-m", "pippin.ort")
    except subprocess.CalledProcessError as error:
        yield job, False, f"exit status {error.returncode}"
        return
    distance = distance_for(job)
    for name, wanted in expected.items():
        if isinstance(wanted, np.ndarray):
            apart = distance.between(actual[name], wanted)
            yield name, apart < distance.tolerance, f"{distance.name} {apart:.1e}"
        else:
            yield name, actual[name] == wanted, f"{actual[name]!r:.100}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.onnx_clients", description=__doc__)
    parser.add_argument("--clients", nargs="+", choices=list(CLIENTS), default=list(CLIENTS))
    rows = [
        [client, name, "passed" if passed else "failed", detail]
        for client in parser.parse_args().clients
        for job in CLIENTS[client]
        for name, passed, detail in check(job)
    ]
    print(format_table(["Client", "Case", "Result", "Detail"], rows, text_columns=4))
    return 0 if all(row[2] == "passed" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
