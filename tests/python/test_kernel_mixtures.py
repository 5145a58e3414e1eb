"""A network that takes every kind of product, under each mixture of the options that choose one."""

import re

import numpy as np
import pippin
import pytest

from onnx_builder import make_model, node, random, run_onnxruntime

SAME = {"pads": [1] * 4}
INPUTS = {"x": random(2, 3, 32, 40), "head": random(32, 10)}


def weights(*shape):
    return random(*shape) / np.sqrt(np.prod(shape[1:]), dtype=np.float32)


def network(sizes):
    nodes = [
        node("Conv", "x stem", "a", **SAME),
        node("Conv", "a widen", "b"),
        node("Conv", "b square", "c", **SAME),
        node("Relu", "c", "d"),
        node("Conv", "d expand", "e"),
        node("Conv", "e depthwise", "f", group=96, **SAME),
        node("Conv", "f project", "g"),
        node("Add", "g b", "h"),
        node("MaxPool", "h", "i", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "i pruned", "features", **SAME),
        node("QuantizeLinear", "features step zero", "j"),
        node("DequantizeLinear", "j step zero", "k"),
        node("DequantizeLinear", "codes step", "l"),
        node("Conv", "k l", "m"),
        node("GlobalAveragePool", "m", "n"),
        node("Flatten", "n", "o"),
        node("MatMul", "o head", "y"),
    ]
    pruned = weights(64, 32, 3, 3)
    constants = {
        "stem": weights(4, 3, 3, 3),
        "widen": weights(32, 4, 1, 1),
        "square": weights(32, 32, 3, 3),
        "expand": weights(96, 32, 1, 1),
        "depthwise": weights(96, 1, 3, 3),
        "project": weights(32, 96, 1, 1),
        "pruned": np.where(np.abs(pruned) > 0.12, pruned, 0),
        "codes": (random(32, 64, 1, 1) * 20).astype(np.int8),
        "step": np.float32(0.05),
        "zero": np.uint8(128),
    }
    return make_model(nodes, INPUTS, constants, outputs="features y", shapes={"x": sizes})


@pytest.mark.parametrize("sizes", [(2, 3, 32, 40), ("n", 3, "h", "w")])
@pytest.mark.parametrize("precision", ["auto", "bf16"])
@pytest.mark.parametrize("borrows", [False, True])
def test_options_change_no_result(monkeypatch, capfd, sizes, precision, borrows):
    model = network(sizes)
    expected = run_onnxruntime(model, INPUTS)
    tolerances = (2e-2, 2e-2) if precision == "bf16" else (1e-5, 1e-3)

    def check(inputs, limit=None):
        """Returns the model, and the bytes that it took."""
        options = {"precision": precision, "borrow_weights": borrows, "memory_limit": limit}
        loaded = pippin.load(model.SerializeToString(), devices="cpu", threads=2, **options)
        for found, wanted, most in zip(
            loaded.run(inputs).values(), expected, tolerances, strict=True
        ):
            assert np.linalg.norm(found - wanted) < most * np.linalg.norm(wanted)
        return loaded, int(re.findall(r"memory: (\d+)", capfd.readouterr().err)[-1])

    monkeypatch.setenv("PIPPIN_LOG", "memory")
    loaded, need = check(INPUTS)
    if precision == "auto" and not borrows:
        kernels = {row.kernel for row in loaded.plan().placement}
        assert kernels >= {"winograd", "bottleneck", "sparse", "conv_int8"}
    if sizes[0] == "n":
        features, y = loaded.run({**INPUTS, "x": INPUTS["x"][:0]}).values()
        assert (features.shape, y.shape) == ((0, 64, 16, 20), (0, 10))
    strided = {name: np.asfortranarray(array[::-1])[::-1] for name, array in INPUTS.items()}
    assert check(strided, need * 2 // 3)[1] <= need * 2 // 3
