"""`pippin profile`."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

ROWS, DEPTH, COLUMNS = 5, 48, 80


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """softmax(relu(x @ w + b))"""
    random = np.random.default_rng(0)
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["x", "w"], ["product"], name="project"),
            helper.make_node("Add", ["product", "b"], ["sum"], name="bias"),
            helper.make_node("Relu", ["sum"], ["active"], name="relu"),
            helper.make_node("Softmax", ["active"], ["y"], name="softmax"),
        ],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", DEPTH])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", COLUMNS])],
        [
            numpy_helper.from_array(random.normal(size=(DEPTH, COLUMNS)).astype("f"), "w"),
            numpy_helper.from_array(random.normal(size=COLUMNS).astype("f"), "b"),
        ],
    )
    path = tmp_path_factory.mktemp("profile") / "layer.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


@pytest.fixture(scope="module")
def profile(cli, layer):
    return cli.json("profile", layer, "--shape", f"{ROWS}x{DEPTH}", "--runs", 3)


def test_steps_name_the_source_ops_that_were_fused(profile):
    assert [(step["kernel"], step["ops"]) for step in profile["steps"]] == [
        ("matmul", ["project", "bias", "relu"]),
        ("rows", ["softmax"]),
    ]
    assert [
        (op["name"], op["steps"], op["fused_into"]) for op in profile["ops"] if op["kernel"]
    ] == [
        ("project", 1, None),
        ("bias", 0, "project"),
        ("relu", 0, "project"),
        ("softmax", 1, None),
    ]


@pytest.mark.parametrize("rows", ["kernels", "steps", "ops"])
def test_each_breakdown_adds_up_to_the_total(profile, rows):
    assert sum(row["ms"] for row in profile[rows]) == pytest.approx(profile["total_ms"])


def test_rates_follow_from_the_shapes(profile):
    matmul = profile["steps"][0]
    floats = ROWS * DEPTH + DEPTH * COLUMNS + COLUMNS + 1 + ROWS * COLUMNS  # The 1 is relu's zero.
    assert matmul["gflops_per_s"] * matmul["ms"] * 1e6 == pytest.approx(2 * ROWS * DEPTH * COLUMNS)
    assert matmul["gb_per_s"] * matmul["ms"] * 1e6 == pytest.approx(4 * floats)


def test_trace_has_a_complete_event_for_each_step_in_order(cli, layer, tmp_path):
    text = cli("profile", layer, "--runs", 1, "--trace", tmp_path / "trace.json")
    first, second = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (first["name"], second["name"]) == ("matmul project", "rows softmax")
    assert first["ph"] == second["ph"] == "X"
    assert first["ts"] + first["dur"] <= second["ts"] + 1e-6
    assert "GFLOP/s" in text
    assert "project" in text


def test_a_trace_that_cannot_be_saved_is_an_error(cli, layer, tmp_path):
    trace = tmp_path / "absent" / "trace.json"
    assert str(trace) in cli.error("profile", layer, "--runs", 1, "--trace", trace)
