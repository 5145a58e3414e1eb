"""Collects coremltools' tests with their macOS gate open, and runs them one at a time."""

import contextlib
import gc
import importlib
import logging
import os
import re
import sys
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest

from conformance import torchscript

PACKAGES = {
    "ops": "coremltools.converters.mil.mil.ops.tests",
    "torch": "coremltools.converters.mil.frontend.torch.test",
}


def open_gate() -> None:
    """Without this, the tests convert their models and pass without predicting."""
    os.environ.update(PYMIL_TEST_TARGETS="mlprogram", INCLUDE_MIL_FP32_UNIT_TESTS="1")
    logging.disable()
    warnings.simplefilter("ignore")
    ct: Any = importlib.import_module("coremltools")
    ct._deps._IS_MACOS = True
    ct.utils._is_macos = lambda: True
    ct.utils._macos_version = lambda: (26, 0)


def trim_conversion() -> None:
    """Drops the steps of a conversion that leave its ops as they are: most of its time."""
    converters: Any = importlib.import_module("coremltools.converters")
    converters._converters_entry.gc = SimpleNamespace(collect=lambda: None)
    pipeline = converters.mil.mil.passes.pass_pipeline
    # These build their patterns anew on each call, even for a program that cannot hold one.
    needed_op = {"common::fuse_gelu_tanh_approximation": "tanh", "common::fuse_prelu": "relu"}

    def apply_passes(program: Any, passes: Any) -> None:
        """Theirs also validates the program after every pass, and prints it for a log."""
        passes.validate()
        for name in passes.passes:
            if name in needed_op and not program.find_ops(op_type=needed_op[name]):
                continue
            graph_pass = pipeline.PASS_REGISTRY[name]
            graph_pass.set_options(passes.get_options(name))
            graph_pass(program)
        program.validate()

    pipeline.PassPipelineManager.apply_pipeline = staticmethod(apply_passes)
    if torch := sys.modules.get("torch"):
        converters.mil.frontend.torch.ops._tqdm = lambda nodes, **_: nodes
        torch.set_num_threads(1)


@dataclass(frozen=True)
class Test:
    name: str
    item: pytest.Function

    @property
    def parameters(self) -> str:
        text = self.item.name.partition("[")[2].removesuffix("]")
        text = re.sub(r"BackendConfig\(.*?'(fp\d+)'.*?(iOS\d+).*?\)", r"\2,\1", text)
        return re.sub(r"compute_unit=[\w.]+-?| at 0x\w+|<class 'numpy\.|'>", "", text)

    @property
    def precision(self) -> str:
        """That of its `backend` parameter, which a few tests lack."""
        found = re.search(r"backend=.*?(fp16|fp32)", self.parameters)
        return found[1] if found else "other"

    def run(self) -> BaseException | None:
        """Returns what it raised. Its random data depend only on its name."""
        seed = zlib.crc32(self.name.encode())
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(seed)
        with contextlib.redirect_stdout(None):
            self.item.ihook.pytest_runtest_protocol(item=self.item, nextitem=None)
        return self.item.stash.get(_RAISED, None)


_RAISED = pytest.StashKey[BaseException]()


@dataclass(eq=False)
class _Plugin:
    root: Path
    body: Callable[[list[Test]], None]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            sys.exit(f"error: cannot collect {report.nodeid}\n{report.longrepr}")
        if report.skipped:
            print(f"note: coremltools skips all of {report.nodeid}", file=sys.stderr)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        # Parameters may print as addresses or random numbers, so a case goes by its position.
        seen = Counter[str]()
        tests = []
        for item in session.items:
            assert isinstance(item, pytest.Function)
            owner = f"{item.cls.__name__}::" if item.cls else ""
            function = f"{item.path.relative_to(self.root)}::{owner}{item.originalname}"
            tests.append(Test(f"{function}[{seen[function]}]", item))
            seen[function] += 1
        gc.freeze()
        gc.enable()
        self.body(tests)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if call.excinfo:
            item.stash.setdefault(_RAISED, call.excinfo.value.with_traceback(None))
            call.excinfo = None  # Formatting a traceback takes longer than most tests do.
        return (yield)


def with_tests(suite: str, selected: Sequence[str], body: Callable[[list[Test]], None]) -> None:
    """Calls `body`, within a pytest session, on the selected functions' tests, or else on all."""
    root = Path(importlib.import_module(PACKAGES[suite]).__path__[0])
    unused = (
        "terminal",
        "cacheprovider",
        "warnings",
        "logging",
        "faulthandler",
        "unraisableexception",
    )
    options = ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root.parents[2]}"]
    options += ["--assert=plain", "--capture=no", *(f"-pno:{plugin}" for plugin in unused)]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    if sys.modules.get("torch"):
        torchscript.restore()
    gc.disable()
    status = pytest.main(
        options + [f"{root}/{part}" for part in selected or [""]], [_Plugin(root, body)]
    )
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"pytest stopped: {status!r}")


def describe(error: BaseException) -> str:
    """One line, without the paths of temporary packages."""
    message = re.sub(r"\S+\.mlpackage: ", "", " ".join(str(error).split()))
    return f"{type(error).__name__}: {message}"[:600]
