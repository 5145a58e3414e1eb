"""What recording keeps of each test case, in one SQLite file for each suite."""

import pickle
import re
import sqlite3
import zlib
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from bench.cache import FOLDER


class Kind(Enum):
    RECORDED = "replayed"
    LIVE = "run live"  # It does more with a prediction than compare it.
    NO_PREDICTION = "never predict"
    SKIPPED = "skipped by coremltools"
    UNCONVERTED = "fail before they predict"


@dataclass(frozen=True)
class Case:
    name: str  # "iOS14/test_conv.py::TestConv::test_stress[12]" is that function's 13th case.
    parameters: str
    precision: str
    kind: Kind
    note: str  # Why it is not of the first kind, or that Apple expects it to fail.

    @property
    def function(self) -> str:
        return self.name.partition("[")[0]

    @property
    def has_fp16_data(self) -> bool:
        """A case that is converted in fp32 may still have fp16 inputs, weights or results."""
        return self.precision == "fp16" or bool(re.search("float16|fp16", self.parameters))

    @property
    def predicts(self) -> bool:
        return self.kind in (Kind.RECORDED, Kind.LIVE)


@dataclass
class Prediction:
    """One call of `predict`, and what its results were to be compared with."""

    package: dict[str, bytes]  # The files, by relative path.
    inputs: dict[str, Any]
    # Each holds keyword arguments for coremltools' `compare_backend`.
    comparisons: list[dict[str, Any]] = field(default_factory=list)

    def write_package(self, path: Path) -> None:
        (path / "Data" / "com.apple.CoreML" / "weights").mkdir(parents=True, exist_ok=True)
        for name, contents in self.package.items():
            (path / name).write_bytes(contents)


class Corpus:
    """One process may add cases while others read. A forked process must open its own."""

    def __init__(self, suite: str) -> None:
        FOLDER.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(
            FOLDER / f"coreml-{suite}.sqlite", timeout=600, isolation_level=None
        )
        self._db.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS cases (name PRIMARY KEY, parameters, precision, kind, note);
            CREATE TABLE IF NOT EXISTS predictions (name PRIMARY KEY, pickled);
        """)

    def cases(self) -> list[Case]:
        rows = self._db.execute("SELECT * FROM cases ORDER BY rowid")
        return [
            Case(name, p, precision, Kind[kind], note) for name, p, precision, kind, note in rows
        ]

    def predictions(self, case: Case) -> list[Prediction]:
        query = "SELECT pickled FROM predictions WHERE name = ?"
        (pickled,) = self._db.execute(query, [case.name]).fetchone()
        return [Prediction(**fields) for fields in pickle.loads(zlib.decompress(pickled))]

    def unpack(self, case: Case, folder: Path) -> None:
        """Writes its packages, inputs and expected outputs as files that `pippin run` takes."""
        for index, prediction in enumerate(self.predictions(case)):
            stem = re.sub(r"\W+", "_", case.name) + str(index)
            prediction.write_package(folder / f"{stem}.mlpackage")
            expected: dict[str, Any] = {}
            for comparison in prediction.comparisons:
                expected |= comparison["expected_outputs"]
            np.savez(folder / f"{stem}.inputs.npz", **prediction.inputs)
            np.savez(folder / f"{stem}.expected.npz", **expected)

    def add(self, case: Case, predictions: list[Prediction]) -> None:
        if case.kind is Kind.RECORDED:
            pickled = zlib.compress(pickle.dumps([vars(p) for p in predictions]), 1)
            self._db.execute("REPLACE INTO predictions VALUES (?, ?)", [case.name, pickled])
        row = [case.name, case.parameters, case.precision, case.kind.name, case.note]
        self._db.execute("REPLACE INTO cases VALUES (?, ?, ?, ?, ?)", row)

    def mark_complete(self) -> None:
        self._db.execute("PRAGMA user_version = 1")

    def is_complete(self) -> bool:
        return bool(self._db.execute("PRAGMA user_version").fetchone()[0])

    def close(self) -> None:
        self._db.close()
