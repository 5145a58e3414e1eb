"""What a wheel must hold, and what must work once it is installed. The tests use these too."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MAX_WHEEL_BYTES = 15_000_000

PROGRAM = """
import sys

import numpy as np
import pippin
import pippin.ort
import pippin.ray

assert pippin.__file__.startswith(sys.prefix), pippin.__file__
model = pippin.load("classifier/digits.mlpackage", threads=2)
scores = model.run({"image": np.zeros((1, 1, 32, 32), np.float32)})["classLabel_probs"]
assert abs(scores.sum() - 1) < 1e-3, scores
assert pippin.compile(pippin.grad(lambda x: pippin.sum(x * x)))(np.ones(1, np.float32)) == 2
print(pippin.__version__)
"""


class ShippingError(Exception):
    pass


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise ShippingError(complaint)


def run(*command: str | Path, cwd: Path, **variables: str) -> str:
    """As someone who has no Pippin on their paths. Returns what it prints."""
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "MYPYPATH")}
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    require(done.returncode == 0, f"{' '.join(map(str, command))}:\n{done.stdout}{done.stderr}")
    return done.stdout


def check_wheel(wheel: Path) -> None:
    size = wheel.stat().st_size
    require(size < MAX_WHEEL_BYTES, f"the wheel has {size:,} bytes")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/")}
    package = ROOT / "python"
    sources = {
        str(path.relative_to(package))
        for pattern in ("*.py", "*.pyi", "py.typed")
        for path in (package / "pippin").rglob(pattern)
    }
    require(sources <= names, f"the wheel lacks {sources - names}")
    rest = {name for name in names - sources if ".dist-info/" not in name}
    binaries = sorted(Path(name).name.partition(".")[0] for name in rest)
    require(binaries == ["_core", "pippin"], f"beside the sources, the wheel has {rest}")
    for notice in "LICENSE", "NOTICE.md", "nanobind.txt", "robin-map.txt":
        require(any(name.endswith(f"/{notice}") for name in names), f"the wheel lacks {notice}")


def check_installed(environment: Path) -> None:
    """It leaves a copy of the example model in the environment, and works from there."""
    shutil.copytree(ROOT / "examples/classifier", environment / "classifier", dirs_exist_ok=True)
    command, python = environment / "bin/pippin", environment / "bin/python"
    arguments = "classifier/digits.mlpackage", "-i", "classifier/seven.png"
    printed = run(command, "run", *arguments, cwd=environment)
    require(printed.split()[0] == "seven", f"the command printed:\n{printed}")
    version = run(python, "-I", "-c", PROGRAM, cwd=environment).strip()
    require(version in run(command, "--version", cwd=environment), "the versions differ")
