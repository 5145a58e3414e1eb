"""`memory_limit` and `borrow_weights`, through each door."""

import gc
import pickle
import re
import weakref

import numpy as np
import pippin
import pytest

from onnx_builder import assert_matches, make_model, node, random

X = {"x": random(2000, 64)}
W = {"up": random(64, 512), "down": random(512, 64) / 100}
EXPECTED = np.maximum(X["x"] @ W["up"], 0) @ W["down"]


@pytest.fixture(scope="module")
def layer():
    nodes = [node("MatMul", "x up", "h"), node("Relu", "h", "r"), node("MatMul", "r down")]
    return make_model(nodes, X, W).SerializeToString()


@pytest.fixture
def layer_file(layer, tmp_path):
    (tmp_path / "layer.onnx").write_bytes(layer)
    return tmp_path / "layer.onnx"


def feed_forward(x):
    return pippin.maximum(x @ W["up"], 0) @ W["down"]


class TestMemoryLimit:
    @pytest.mark.parametrize("limit", [1 << 20, np.int64(1 << 20), "1M", "1024K", "1.0M"])
    def test_keeps_the_bits_and_logs_the_need(self, layer, limit, monkeypatch, capfd):
        monkeypatch.setenv("PIPPIN_LOG", "memory")
        unlimited = pippin.load(layer, devices="cpu").run(X)["y"]
        limited = pippin.load(layer, devices="cpu", memory_limit=limit).run(X)["y"]
        np.testing.assert_array_equal(limited, unlimited)
        before, after = map(int, re.findall(r"memory: (\d+) bytes", capfd.readouterr().err))
        assert after <= 1 << 20 < 2000 * 512 * 4 <= before

    def test_holds_for_a_compiled_function(self):
        function = pippin.compile(feed_forward, devices="cpu", memory_limit="1M")
        assert_matches(function(X["x"]), EXPECTED, atol=1e-4)
        assert len(function.kernels(X["x"])) > 8
        with pytest.raises(pippin.Error, match=r"memory_limit is 100 bytes, but .* at least \d+"):
            pippin.compile(feed_forward, devices="cpu", memory_limit=100)(X["x"])

    def test_does_not_reach_the_measuring_of_rates(self, cli, layer_file, tmp_path):
        plan = cli.json("plan", layer_file, "--memory-limit", 1, PIPPIN_CACHE_DIR=str(tmp_path))
        assert plan["estimated_ms"] > 0

    def test_bench_reports_the_need(self, cli, layer_file):
        def need(*options):
            report = cli.json("bench", layer_file, "--devices", "cpu", "--runs", 1, *options)
            return report["trials"][0]["memory_bytes"]

        assert 0 < need("--memory-limit", "1M") <= 1 << 20 < need()
        refusal = cli.error("bench", layer_file, "--devices", "cpu", "--memory-limit", "1K")
        assert f"with no limit they take {need()}" in refusal

    @pytest.mark.parametrize("limit", [-1, 0.5, True, "", "M", "12 MB", "1e3", "inf", "9" * 30])
    def test_a_bad_size_is_refused(self, layer, cli, limit):
        with pytest.raises(pippin.Error, match="memory_limit: expected a count of bytes"):
            pippin.load(layer, memory_limit=limit)
        assert "--memory-limit" in cli.error("bench", "m", f"--memory-limit={limit} ", status=2)


class TestBorrowedWeights:
    """Changing the weights breaks the contract, but shows that no copy of them was made."""

    @pytest.mark.parametrize("borrows", [False, True])
    def test_onnx_bytes(self, layer, borrows):
        content = bytearray(layer)
        model = pippin.load(content, devices="cpu", borrow_weights=borrows)
        assert_matches(model.run(X)["y"], EXPECTED, atol=1e-4)
        assert_matches(pickle.loads(pickle.dumps(model)).run(X)["y"], EXPECTED, atol=1e-4)
        start = content.find(W["down"].tobytes())
        content[start : start + W["down"].nbytes] = (-W["down"]).tobytes()
        del content
        assert_matches(model.run(X)["y"], -EXPECTED if borrows else EXPECTED, atol=1e-4)

    def test_a_mapped_file_under_a_limit(self, layer, layer_file):
        model = pippin.load(layer_file, devices="cpu", borrow_weights=True, memory_limit="1M")
        assert_matches(model.run(X)["y"], EXPECTED, atol=1e-4)
        assert {row.kernel for row in model.plan().placement} == {"matmul"}
        with layer_file.open("r+b") as file:
            file.seek(layer.find(W["down"].tobytes()))
            file.write((-W["down"]).tobytes())
        assert_matches(model.run(X)["y"], -EXPECTED, atol=1e-4)

    @pytest.mark.parametrize("borrows", [False, True])
    @pytest.mark.parametrize("dtype", [np.float32, np.float16])
    def test_captured_arrays_of_any_strides(self, borrows, dtype):
        x, stored = random(3, 64), random(512, 128, dtype=dtype)
        function = pippin.compile(
            lambda x: x @ stored[::-1, ::2].T, devices="cpu", borrow_weights=borrows
        )
        expected = x @ stored[::-1, ::2].T
        assert_matches(function(x), expected, atol=1e-4)
        stored *= -1
        assert_matches(function(x), -expected if borrows else expected, atol=1e-4)

    def test_a_function_keeps_its_arrays_alive_and_no_longer(self):
        made = []

        def with_a_temporary(x):
            weights = W["up"] * 2
            made.append(weakref.ref(weights))
            return x @ weights

        function = pippin.compile(with_a_temporary, borrow_weights=True)
        assert_matches(function(X["x"]), X["x"] @ W["up"] * 2, atol=1e-4)
        assert made[0]() is not None
        del function
        gc.collect()
        assert made[0]() is None
