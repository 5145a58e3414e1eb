"""Fixtures for the tests of the Python package and the command. `make test` builds both."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Before any test imports ONNX Runtime.

ROOT = Path(__file__).resolve().parents[2]

settings.register_profile("repeatable", deadline=None, derandomize=True, database=None)
settings.load_profile("repeatable")


@dataclass(frozen=True)
class Command:
    """The `pippin` command. Calling it returns what it prints, and expects success."""

    program: Path

    def __call__(self, *arguments, **environment) -> str:
        result = self._run(arguments, environment)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def json(self, *arguments, **environment):
        return json.loads(self(*arguments, "--json", **environment))

    def error(self, *arguments, status=1) -> str:
        """Expects one error, perhaps with a hint, and nothing else."""
        result = self._run(arguments, {})
        assert (result.returncode, result.stdout) == (status, "")
        assert result.stderr.startswith("error: ")
        assert result.stderr.count("error: ") == 1
        return result.stderr

    def mismatch(self, *arguments, **environment) -> str:
        """Returns what a comparison that fails prints."""
        result = self._run(arguments, environment)
        assert (result.returncode, result.stderr) == (1, "error: the comparison failed\n")
        return result.stdout

    def _run(self, arguments, environment):
        result = subprocess.run(
            [self.program, *map(str, arguments)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            errors="replace",
        )
        # The mock of CUDA runs a kernel's threads as fibres, of which AddressSanitizer warns.
        result.stderr = re.sub(r"==\d+==WARNING: .* makecontext/.*\n", "", result.stderr)
        return result


@pytest.fixture(scope="session")
def build_dir() -> Path:
    return Path(os.environ.get("PIPPIN_BUILD_DIR", ROOT / "build/release"))


@pytest.fixture(scope="session")
def cli(build_dir) -> Command:
    return Command(build_dir / "bin/pippin")


@pytest.fixture(scope="session")
def examples() -> Path:
    return ROOT / "examples"


@pytest.fixture(scope="session")
def digits(examples) -> Path:
    return examples / "classifier/digits.mlpackage"


@pytest.fixture(scope="session")
def seven(examples) -> Path:
    return examples / "classifier/seven.png"


@pytest.fixture(scope="session")
def prefix(build_dir, tmp_path_factory) -> Path:
    """Where `cmake --install` has put Pippin, and from where it has then been moved."""
    first = tmp_path_factory.mktemp("installed") / "first"
    subprocess.run(["cmake", "--install", build_dir, "--prefix", first], check=True)
    return first.rename(first.with_name("prefix"))


@pytest.fixture(scope="session")
def library(prefix) -> Path:
    return next(prefix.rglob("libpippin.so"))
