"""The driver of coremltools' tests must not count as a pass what isn't one."""

import os
import signal

from conformance.coreml_tests import isolation
from conformance.coreml_tests.isolation import Died, isolated


def test_a_crash_or_a_hang_costs_one_item(monkeypatch):
    def work(item):
        if item == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        while item == "spin":
            pass
        return item.upper()

    monkeypatch.setattr(isolation, "CPU_SECONDS", 0.2)
    assert dict(isolated(work, ["a", "crash", "b", "spin", "c"])) == {
        "a": "A",
        "crash": Died("crashed with SIGKILL"),
        "b": "B",
        "spin": Died("hung"),
        "c": "C",
    }
