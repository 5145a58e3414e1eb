"""Installs Pippin in each way that a user can, into clean environments outside the checkout.

The builds find the core in ccache, where `make` has left it. The git URL gives the latest commit.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
import venv
from collections.abc import Callable
from functools import cache
from pathlib import Path

import onnx
import onnx.parser

from conformance.shipping.checks import (
    ROOT,
    ShippingError,
    check_installed,
    check_wheel,
    require,
    run,
)

# Pinned, because `ray_jobs` relies on how this release can be kept off the network.
RAY = "ray==2.61.0"

TYPED_PROGRAM = """
import pippin

model = pippin.load("model.onnx", threads="2")
reveal_type(model.inputs[0].shape)
"""


def pip(*arguments: str | Path, cwd: Path) -> None:
    """With the warning flags of the last build, since ccache tells them apart."""
    settings = (Path(os.environ["PIPPIN_BUILD_DIR"]) / "CMakeCache.txt").read_text()
    flags = " ".join(f"-D{line}" for line in re.findall(r"^PIPPIN_WERROR:.*", settings, re.M))
    run(sys.executable, "-m", "pip", *arguments, cwd=cwd, CMAKE_ARGS=flags)


def install(environment: Path, *requirements: str | Path) -> Path:
    venv.create(environment, symlinks=True)
    pip("--python", environment / "bin/python", "install", *requirements, cwd=environment)
    check_installed(environment)
    return environment


@cache
def built_wheel(folder: Path) -> Path:
    pip("wheel", "--no-deps", "--no-build-isolation", ROOT, cwd=folder)
    return next(folder.glob("pippin-*.whl"))


def from_wheel(folder: Path) -> str:
    wheel = built_wheel(folder)
    check_wheel(wheel)
    environment = install(folder / "wheel", wheel)
    python = environment / "bin/python"
    mypy = [sys.executable, "-m", "mypy", f"--python-executable={python}", "--strict"]
    try:
        printed = run(*mypy, "-c", TYPED_PROGRAM, cwd=environment)
    except ShippingError as complaints:
        printed = str(complaints)
    wanted = (
        'Argument "threads" to "load" has incompatible',
        "tuple[int | str, ...]",
        "Found 1 error",
    )
    require(all(words in printed for words in wanted), f"mypy does not see the types:\n{printed}")
    return f"{wheel.name}, {wheel.stat().st_size / 1e6:.1f} MB"


def from_sdist(folder: Path) -> str:
    program = f"import scikit_build_core.build as b; b.build_sdist({str(folder)!r})"
    run(sys.executable, "-c", program, cwd=ROOT)
    sdist = next(folder.glob("pippin-*.tar.gz"))
    install(folder / "sdist", sdist)
    return f"{sdist.name}, {sdist.stat().st_size / 1e6:.1f} MB"


def from_git(folder: Path) -> str:
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    install(folder / "git", f"git+{ROOT.as_uri()}@{commit}")
    return commit[:7]


def on_ray(folder: Path) -> str:
    environment = install(folder / "ray", f"{built_wheel(folder)}[ray]", RAY, "pillow")
    shutil.copy(ROOT / "examples/ray/classify.py", environment)
    header = '<ir_version: 8, opset_import: ["": 17]>'
    graph = "negate (float[rows, length] x) => (float[rows, length] y) { y = Neg(x) }"
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), environment / "negate.onnx")
    jobs = shutil.copy(Path(__file__).with_name("ray_jobs.py"), environment)
    return run(environment / "bin/python", jobs, cwd=environment).splitlines()[-1]


CHECKS: dict[str, Callable[[Path], str]] = {
    "wheel": from_wheel,
    "sdist": from_sdist,
    "git": from_git,
    "ray": on_ray,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    names, failed = parser.parse_args().only, 0
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            try:
                print(f"{name}: {CHECKS[name](Path(folder))}", flush=True)
            except ShippingError as error:
                print(f"{name}: FAILED: {error}", flush=True)
                failed += 1
    print(f"{len(names) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
