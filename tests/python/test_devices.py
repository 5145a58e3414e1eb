"""Choosing devices, and the plan that explains the choice."""

import dataclasses
import hashlib

import numpy as np
import onnx.parser
import pippin
import pytest

import small_models as models


@pytest.fixture
def layer(tmp_path):
    return models.saved(tmp_path / "layer.onnx", models.dense_layer())


def test_a_plan_has_a_row_for_each_op_with_costs_that_sum_to_one(cli, digits):
    rows = cli.json("plan", digits, "--devices", "cpu")["placement"]
    constants = [row for row in rows if row["operator"] == "const"]
    assert constants
    for row in constants:
        assert (row["preferred"], row["supported"], row["estimated_cost"]) == (None, [], None)
    assert sum(row["estimated_cost"] or 0 for row in rows) == pytest.approx(1)
    convs = [row for row in rows if row["operator"] == "conv"]
    assert [row["preferred"] for row in convs] == ["cpu"] * 3
    profile = cli.json("profile", digits, "--devices", "cpu", "--runs", 1)
    ran = {op["name"]: op["kernel"] for op in profile["ops"]}
    for row in convs:
        # That form of conv is chosen only once the layouts are known.
        assert row["kernel"] == ran[row["name"]].replace("planar", "conv")

    in_python = pippin.load(digits, devices="cpu").plan().placement
    for ours, theirs in zip(in_python, rows, strict=True):
        cost = {"estimated_cost": ours.estimated_cost is None}
        assert dataclasses.asdict(ours) | cost == theirs | {
            "estimated_cost": theirs["estimated_cost"] is None
        }


def test_rates_are_measured_once_and_never_to_load_on_one_device(cli, layer, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("PIPPIN_CACHE_DIR", str(cache))
    np.save(tmp_path / "x.npy", models.sample((2, 48)))
    # A line in the log would fail these calls.
    cli("run", layer, "-i", tmp_path / "x.npy", "--devices", "CPU_AND_NE", PIPPIN_LOG="measure")
    first = cli.json("plan", layer)
    assert cli.json("plan", layer, PIPPIN_LOG="measure") == first
    assert first["estimated_ms"] > 0


def test_the_plan_says_when_there_is_no_neural_accelerator(cli, layer):
    note = "CPU_AND_NE: there is no neural accelerator"
    assert f"note: {note}" in cli("plan", layer, "--devices", "CPU_AND_NE")
    assert pippin.load(layer, devices="CPU_AND_NE").plan().notes == [note]
    assert pippin.load(layer, devices="CPU_ONLY").plan().notes == []


def test_a_loop_goes_by_its_own_name_though_its_results_are_cast():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (int64 n, float16[2] x) => (float16[2] y) {
            y = Loop(n, "", x) <body = b (int64 i, bool c, float16[2] v)
                                     => (bool more, float16[2] w) {
                more = Identity(c)
                w = Mul(v, v)
            }>
        }""")
    plan = pippin.load(model.SerializeToString(), devices="cpu").plan()
    assert [row.kernel for row in plan.placement if row.operator == "Loop"] == ["while"]


def test_a_pin_moves_an_op(cli, layer):
    model = pippin.load(layer, devices="cpu", pins={"Re*": "reference"})
    rows = [(row.operator, row.preferred) for row in model.plan().placement if row.preferred]
    assert rows == [("MatMul", "cpu"), ("Relu", "reference")]
    x = models.sample((3, 48))
    np.testing.assert_allclose(
        model.run({"x": x})["y"], np.maximum(x @ models.WEIGHTS, 0), atol=1e-3
    )
    assert 'pinned by "Relu"' in cli("plan", layer, "--pin", "Relu=reference")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": "cpu,"}, 'no device ""'),
        ({"devices": "cpu,auto"}, 'no device "auto"'),
        ({"pins": {"Relu": "abacus"}}, 'no device "abacus"'),
        ({"pins": {"Conv": "cpu"}}, '"Conv" matches no op'),
        ({"pins": ["Relu=cpu"]}, "pins must map patterns to devices"),
    ],
)
def test_refuses(options, message):
    with pytest.raises(pippin.Error, match=message):
        pippin.load(models.dense_layer(), **options)


def test_a_pin_without_a_device_is_wrong_usage(cli, layer):
    assert "PATTERN=DEVICE" in cli.error("plan", layer, "--pin", "Relu", status=2)


def test_a_traced_function_takes_a_list_of_devices():
    doubled = pippin.compile(lambda x: x + x, devices="reference,cpu")
    x = models.sample((64, 64))
    np.testing.assert_array_equal(doubled(x), 2 * x)
    assert doubled.kernels(x) == ["elementwise: add"]


def test_auto_leaves_out_an_opencl_device_that_is_the_hosts_cpu(cli, layer):
    devices = {device["name"]: device for device in cli.json("devices")["devices"]}
    assert devices["cpu"]["auto"]
    pocl = next(d for d in devices.values() if d["kind"] == "cpu" and "opencl" in d["name"])
    assert not pocl["auto"]
    assert "the host's own CPU" in cli("devices")
    assert all(pocl["name"] not in row.supported for row in pippin.load(layer).plan().placement)


def test_an_absent_device_is_an_error_that_says_why(cli, layer, tmp_path, monkeypatch):
    assert "opencl has only opencl:0" in cli.error("plan", layer, "--devices", "opencl:99")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    absent = next(d for d in cli.json("devices")["devices"] if d["name"] == "opencl")
    assert not absent["present"]
    assert "driver" in absent["remark"]
    assert absent["remark"] in cli.error("plan", layer, "--devices", "cpu,opencl")


@pytest.mark.parametrize(("dialect", "keyword"), [("cuda", "__global__"), ("opencl", "__kernel")])
def test_kernels_prints_each_source_with_its_digest(cli, layer, dialect, keyword):
    sources = cli.json("kernels", layer, "--dialect", dialect)["sources"]
    assert sources
    printed = cli("kernels", layer, "--dialect", dialect)
    for source in sources:
        assert keyword in source["source"]
        assert source["sha256"] == hashlib.sha256(source["source"].encode()).hexdigest()
        assert f"{source['sha256']}\n{source['source']}" in printed
