"""`pippin run` on folders of inputs."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import small_models as models
from small_models import assert_same, sample, saved

NAMES = ["one", "two.v2", "été"]


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "pair.onnx", models.sum_and_difference())
    saved(tmp_path / "same.onnx", models.identity())
    for seed, folder in enumerate(["a", "b"]):
        Path(folder).mkdir()
        for rows, name in enumerate(NAMES, 1):
            np.save(f"{folder}/{name}.npy", sample((rows, 3), seed=seed))


def attempt(cli, *arguments):
    return subprocess.run([cli.program, "run", *arguments], capture_output=True, text=True)


def test_each_input_gets_a_run_and_a_file(cli):
    lines = cli("run", "same.onnx", "-i", "a/", "-o", "new/out").splitlines()
    assert [line.split()[:2] for line in lines] == [["input", "output"], *([n, "y"] for n in NAMES)]
    for name in NAMES:
        assert_same(np.load(f"new/out/{name}.npz")["y"], np.load(f"a/{name}.npy"))


def test_folders_are_paired_by_name(cli):
    np.savez("b/one.npz", np.load("b/one.npy"))
    Path("b/one.npy").rename("b-one.npy")
    report = cli.json("run", "pair.onnx", "-i", "a=a", "-i", "b=b", "-o", "out")
    assert [(run["name"], run["error"]) for run in report["runs"]] == [(n, None) for n in NAMES]
    assert_same(np.load("out/one.npz")["sum"], np.load("a/one.npy") + np.load("b-one.npy"))
    Path("b/one.npz").unlink()
    assert "a/one.npy has no partner in b" in cli.error(
        "run", "pair.onnx", "-i", "a=a", "-i", "b=b"
    )


def test_a_file_is_shared_and_a_failure_stops_no_other_run(cli):
    result = attempt(cli, "pair.onnx", "-i", "a=a", "-i", "b=b/two.v2.npy", "-o", "out", "--json")
    assert result.returncode == 1
    assert [run["error"] is None for run in json.loads(result.stdout)["runs"]] == [
        False,
        True,
        False,
    ]
    assert result.stderr.startswith("error: one: ")
    assert result.stderr.endswith("error: 2 of 3 inputs failed\n")
    assert [path.name for path in Path("out").iterdir()] == ["two.v2.npz"]


def test_says_what_it_leaves_out(cli):
    Path("a/more").mkdir()
    for name in "README.txt", "._one.npy":
        Path("a", name).write_text("no array")
    result = attempt(cli, "same.onnx", "-i", "a")
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 4)
    assert result.stderr == 'note: a: left out "README.txt" and 1 more that are not input files\n'


def test_a_classifier_prints_a_line_for_each_picture(cli, digits, seven):
    Path("pictures").mkdir()
    for name in "x.png", "x.PNG", "y.png":
        shutil.copy(seven, Path("pictures", name))
    best = cli("run", digits, "-i", seven, "--top", 2).split()
    lines = cli("run", digits, "-i", "pictures", "--top", 2).splitlines()
    assert [line.split() for line in lines] == [[name, *best] for name in ("x.PNG", "x.png", "y")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-i", "."], ".: holds no inputs"),
        (["-i", "a", "-o", "./a/"], "holds the inputs"),
        (["-i", "a", "-o", "out.npz"], "gives a folder of outputs"),
        (["-i", "a", "-o", "pair.onnx"], "pair.onnx: cannot be made a folder"),
    ],
)
def test_refuses_before_it_runs(cli, arguments, message):
    assert message in cli.error("run", "same.onnx", *arguments)
