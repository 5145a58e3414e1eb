"""The `pippin` command: its usage, and what `run`, `inspect` and `bench` print."""

import statistics

import numpy as np
import pippin
import pytest

import small_models as models
from small_models import assert_same, sample, saved


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Works in a folder with two models, and arrays for the one with two inputs."""
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "pair.onnx", models.sum_and_difference())
    saved(tmp_path / "layer.onnx", models.dense_layer())
    np.save("a.npy", np.ones((2, 3), np.float32))
    np.save("b.npy", np.arange(6, dtype=np.float32).reshape(2, 3))
    return tmp_path


BOTH = ("-i", "a=a.npy", "-i", "b=b.npy")


def test_prints_its_version(cli):
    assert cli("--version") == f"pippin {pippin.__version__}\n"


@pytest.mark.parametrize("command", ["run", "inspect", "bench"])
def test_explains_a_command(cli, command):
    assert command in cli("--help")
    assert "--json" in cli(command, "--help")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required"),
        (["walk"], 'expected a command, but found "walk"'),
        (["run"], "MODEL"),
        (["run", "pair.onnx", "--colour"], "--colour"),
        (["run", "pair.onnx", "--threads", "many"], "--threads"),
        (["run", "pair.onnx", "--threads", "-1"], "--threads"),
        (["run", "pair.onnx", "--precision", "f8"], "f8"),
        (["bench", "pair.onnx", "--runs", "0"], "--runs"),
        (["bench", "pair.onnx", "--shape", "a=2by3"], "such as 1x128"),
    ],
)
def test_wrong_usage_is_status_2(cli, arguments, message):
    error = cli.error(*arguments, status=2)
    assert message in error
    assert "\nhint: " in error


class TestRun:
    def test_the_demo_sees_a_seven(self, cli, digits, seven):
        lines = cli("run", digits, "-i", seven).splitlines()
        label, score = lines[0].split()
        assert (label, len(lines)) == ("seven", 5)
        assert float(score) > 0.5

    def test_lists_a_classifiers_best_labels_first(self, cli, digits, seven):
        (best,) = cli.json("run", digits, "-i", seven, "--top", 99)["predictions"]
        scores = [prediction["score"] for prediction in best]
        assert (best[0]["label"], len(best)) == ("seven", 10)
        assert scores == sorted(scores, reverse=True)

    def test_summarises_the_outputs(self, cli):
        assert cli("run", *BOTH, "pair.onnx") == (
            "output      type  shape   min  mean  max\n"
            "sum         f32   [2, 3]    1   3.5    6\n"
            "difference  f32   [2, 3]   -1   1.5    4\n"
        )

    def test_points_out_values_that_are_not_finite(self, cli):
        np.save("b.npy", np.float32([[np.nan, np.inf, 1], [1, 1, 1]]))
        assert "2 not finite" in cli("run", "pair.onnx", *BOTH)
        assert cli.json("run", "pair.onnx", *BOTH)["outputs"][0] == {
            "name": "sum",
            "dtype": "f32",
            "shape": [2, 3],
            "min": 2,
            "mean": 2,
            "max": 2,
            "finite": False,
        }

    def test_saves_the_outputs_in_order(self, cli):
        cli("run", "pair.onnx", *BOTH, "-o", "out.npz", "--devices", "reference", "--threads", 1)
        with np.load("out.npz") as outputs:
            assert list(outputs) == ["sum", "difference"]
            assert_same(outputs["sum"], np.load("a.npy") + np.load("b.npy"))

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["-i", "a=a.npy"], 'pair.onnx: input "b" is missing'),
            ([*BOTH, "-i", "c=a.npy"], 'pair.onnx: the model has no input "c"'),
            (["-i", "a.npy"], 'its inputs are "b", "a"'),
            ([*BOTH, "-i", "a=b.npy"], 'input "a" a second time'),
            (["-i", "a=absent.npy"], "absent.npy: cannot be opened"),
            ([*BOTH, "--devices", "abacus"], "abacus"),
            ([*BOTH, "-o", "out.npy"], "2 outputs"),
            ([*BOTH, "-o", "absent/out.npz"], "absent/out.npz: cannot be written"),
        ],
    )
    def test_refuses(self, cli, arguments, message):
        assert message in cli.error("run", "pair.onnx", *arguments)

    @pytest.mark.parametrize(
        ("x", "message"),
        [(sample((2, 47)), "has shape [2, 47]"), (sample((2, 48), np.float64), "has type f64")],
    )
    def test_converts_no_input(self, cli, folder, x, message):
        np.save("x.npy", x)
        error = cli.error("run", "layer.onnx", "-i", "x.npy", "-o", "out.npz")
        assert f'layer.onnx: input "x" {message}' in error
        assert not (folder / "out.npz").exists()


@pytest.mark.parametrize("command", ["run", "inspect", "bench"])
def test_names_a_model_that_cannot_be_read(cli, folder, command):
    saved(folder / "cut.onnx", models.dense_layer()[:1000])
    assert cli.error(command, "cut.onnx").startswith("error: cut.onnx: ")
    assert cli.error(command, "absent.onnx").startswith("error: absent.onnx: ")


class TestInspect:
    def test_describes_a_model(self, cli):
        report = cli.json("inspect", "layer.onnx")
        assert report["inputs"] == [
            {"name": "x", "dtype": "f32", "shape": ["batch", 48], "pixels": None}
        ]
        assert report["op_counts"] == {"MatMul": 1, "Relu": 1}
        assert report["weight_bytes"] == {"f32": models.WEIGHTS.nbytes}
        assert report["unsupported_op_counts"] == {}

    def test_describes_it_to_a_person(self, cli, digits):
        text = cli("inspect", "layer.onnx")
        assert "Inputs\n  x  f32  [batch, 48]\n" in text
        assert "Weights (9.2 kB)" in text
        assert "gray picture" in cli("inspect", digits)

    def test_lists_unsupported_ops_without_failing(self, cli, folder):
        saved(folder / "odd.onnx", models.unsupported())
        assert "Unsupported ops (1)\n  NoSuchOp" in cli("inspect", "odd.onnx")


class TestBench:
    def test_reports_a_trial_for_each_device(self, cli):
        devices = ["--devices", "CPU_ONLY", "--devices", "reference"]
        report = cli.json("bench", *devices, "layer.onnx", "--runs", 4)
        assert report["package"] == "layer.onnx"
        assert [trial["compute_units"] for trial in report["trials"]] == ["CPU_ONLY", "reference"]
        for trial, device in zip(report["trials"], ["cpu", "reference"], strict=True):
            assert list(trial) == [
                *("compute_units", "load_compile_s", "placement", "first_predict_ms"),
                *("samples_ms", "median_ms", "finite", "repeatable", "memory_bytes"),
            ]
            assert len(trial["samples_ms"]) == 4
            assert trial["median_ms"] == statistics.median(trial["samples_ms"])
            assert trial["finite"] is True
            assert trial["repeatable"] is True
            rows = [
                (row["operator"], row["preferred"], row["supported"]) for row in trial["placement"]
            ]
            assert rows == [("MatMul", device, [device]), ("Relu", device, [device])]

    def test_names_the_device_that_the_environment_chose(self, cli):
        (trial,) = cli.json("bench", "layer.onnx", PIPPIN_DEVICES="reference")["trials"]
        assert trial["compute_units"] == "reference"
        assert len(trial["samples_ms"]) >= 3

    @pytest.mark.parametrize(
        ("arguments", "rows"), [([], 1), (["--shape", "a=7x3"], 7), (["-i", "b=b.npy"], 2)]
    )
    def test_inputs_that_share_a_symbol_share_its_size(self, cli, arguments, rows):
        report = cli.json("bench", "pair.onnx", "--runs", 1, *arguments)
        assert report["input_shapes"] == {"a": [rows, 3], "b": [rows, 3]}

    def test_says_when_outputs_are_not_finite(self, cli):
        np.save("b.npy", np.full((2, 3), np.inf, np.float32))
        assert "not finite" in cli("bench", "pair.onnx", *BOTH, "--runs", 1)

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["--shape", "c=2x3"], 'no input "c"'),
            (["--shape", "a=2x4"], "shape [2, 4]"),
            (["--shape", "a=9999999999999x3"], "out of memory"),
            (["--shape", "a=5x3", *BOTH], "--shape asks for [5, 3]"),
        ],
    )
    def test_refuses(self, cli, arguments, message):
        assert message in cli.error("bench", "pair.onnx", *arguments)
