"""Runs the Ray example, and `pippin.ray.predict`, on a cluster that stays on this machine.

It works in a folder that has copies of `classify.py` and `classifier/`.
"""

import os
import runpy
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pippin
import pippin.ray
from PIL import Image

DIGITS = Path("classifier/digits.mlpackage").absolute()
SCORES = "classLabel_probs"


@contextmanager
def local_cluster() -> Iterator[Any]:
    """It listens on 127.0.0.1, and calls nothing else."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file, Ray asks three clouds' metadata servers where it is, even when usage
        # statistics are off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ.update(
            HOME=home,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this means loopback only.
            AWS_EC2_METADATA_DISABLED="true",
        )
        import ray.data

        ray.init(
            address="local",
            num_cpus=3,  # Two workers, and one that reads and writes.
            num_gpus=0,
            resources={"TPU": 0},  # Or it looks for one, and asks a metadata server about it.
            object_store_memory=200 << 20,
            include_dashboard=False,
            _temp_dir=home,
        )
        try:
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            yield ray.data
        finally:
            ray.shutdown()


def check_example(data: Any) -> None:
    """Each picture must get what one process gives it."""
    model, seven = pippin.load(DIGITS), Image.open("classifier/seven.png").convert("L")
    Path("pictures").mkdir()
    labels, expected = model.labels or (), {}
    for angle in range(0, 360, 3):
        path, picture = Path(f"pictures/{angle}.png").absolute(), seven.rotate(angle)
        picture.save(path)
        (scores,) = model.run({"image": np.asarray(picture, np.float32)[None, None]})[SCORES]
        expected[str(path)] = labels[scores.argmax()], scores.max()
    assert len({label for label, _ in expected.values()}) > 2

    sys.argv = ["classify.py", str(DIGITS), "pictures", "results", "--workers", "2"]
    runpy.run_path("classify.py", run_name="__main__")
    rows = data.read_parquet(os.path.abspath("results")).take_all()
    assert len(rows) == len(expected)
    assert {row["path"]: (row["label"], row["confidence"]) for row in rows} == expected


def check_bytes_and_ragged_rows(data: Any) -> None:
    """The model negates f32 [rows, length], and the rows are lists of Python's floats."""
    items = [{"id": i, "values": [i + j / 4 for j in range(1 + i // 7)]} for i in range(30)]
    dataset = data.from_items(items, override_num_blocks=3)
    model = Path("negate.onnx").read_bytes()
    rows = pippin.ray.predict(dataset, model, columns={"x": "values"}, batch_size=4).take_all()
    assert sorted(row["id"] for row in rows) == list(range(30))
    for row in rows:
        assert list(row) == ["id", "y"]
        assert np.array_equal(row["y"], np.negative(items[row["id"]]["values"]))


def check_errors_reach_the_caller(data: Any) -> None:
    for model, words in ("absent.onnx", "absent.onnx: "), (str(DIGITS), 'no column "image"'):
        try:
            pippin.ray.predict(data.range(4), model, workers=1).take_all()
        except Exception as error:  # noqa: BLE001 (Ray wraps it in one of several kinds.)
            assert words in f"{error} {error.__cause__}", error
        else:
            raise AssertionError(f"{model} gave no error")


def main() -> None:
    checks = [check_example, check_bytes_and_ragged_rows, check_errors_reach_the_caller]
    with local_cluster() as data:
        for check in checks:
            check(data)
    print("the example, ONNX bytes with ragged rows, and errors")


if __name__ == "__main__":
    main()
