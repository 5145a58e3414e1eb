"""How many kernels a layer takes, among its neighbours, and that the results stay right."""

import numpy as np
import pippin
import pytest
from pippin import nn

from onnx_builder import assert_matches, ints, make_model, node, random, run

X, W = random(2, 8, 9, 7), random(32, 8, 3, 3)
GAIN, SHIFT, BIAS = random(3, 32)


def kernels(function, *arguments):
    return [kernel.split(":")[0] for kernel in pippin.compile(function).kernels(*arguments)]


def model_kernels(cli, tmp_path, model):
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    profile = cli.json("profile", tmp_path / "model.onnx", "--devices", "cpu", "--runs", 1)
    return {row["kernel"] for row in profile["kernels"]}


def standardised(x, groups):
    rows = x.astype(np.float64).reshape(len(x), groups, -1)
    rows = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5)
    return rows.reshape(x.shape).astype(np.float32)


@pytest.mark.parametrize("groups", [1, 4, 32])
def test_a_group_norm_reads_a_conv_twice_and_takes_in_what_follows(groups):
    def block(x):
        y = nn.conv2d(x, W, BIAS)
        if groups == 32:
            return nn.relu(nn.instance_norm(y, weight=GAIN, bias=SHIFT))
        return nn.relu(nn.group_norm(y, groups, GAIN, SHIFT))

    assert kernels(block, X) == ["conv", "moments", "moments", "elementwise"]
    expected = standardised(nn.conv2d(X, W, BIAS), groups) * GAIN[:, None, None]
    assert_matches(pippin.compile(block)(X), np.maximum(expected + SHIFT[:, None, None], 0))


def test_a_group_norm_as_pytorch_exports_it(cli, tmp_path):
    nodes = [
        node("Conv", "x w", "conv"),
        node("Reshape", "conv groups", "grouped"),
        node("InstanceNormalization", "grouped gain shift", "normal"),
        node("Reshape", "normal image", "back"),
        node("Relu", "back"),
    ]
    shapes = {"groups": ints(0, 4, -1), "image": ints(2, 32, 7, 5)}
    model = make_model(nodes, {"x": X}, {"w": W, "gain": GAIN[:4], "shift": SHIFT[:4], **shapes})
    assert model_kernels(cli, tmp_path, model) == {"conv", "moments", "elementwise"}
    assert_matches(run(model, {"x": X})[0], run(model, {"x": X}, devices="reference")[0])


@pytest.mark.parametrize("layout", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_a_group_norm_of_close_values_far_from_zero(layout):
    x = (1e4 + random(2, 6, 70, 61) / 10).transpose(layout).copy().transpose(np.argsort(layout))
    assert_matches(nn.group_norm(x, 3), standardised(x, 3), 1e-5, 1e-6)


def test_a_batch_norm_is_a_convs_epilogue(cli, tmp_path):
    statistics = {"gain": GAIN, "shift": SHIFT, "mean": BIAS[::-1], "variance": GAIN**2}
    nodes = [
        node("Conv", "x w bias", "conv"),
        node("BatchNormalization", "conv gain shift mean variance", "normal"),
        node("Relu", "normal"),
    ]
    model = make_model(nodes, {"x": X}, {"w": W, "bias": BIAS, **statistics})
    assert model_kernels(cli, tmp_path, model) == {"conv"}

    def block(x):
        return nn.relu(nn.batch_norm(nn.conv2d(x, W, BIAS), BIAS[::-1], GAIN**2, GAIN, SHIFT))

    assert kernels(block, X) == ["conv"]
    assert_matches(run(model, {"x": X})[0], pippin.compile(block)(X))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resizing_takes_a_kernel_for_each_axis(mode):
    assert kernels(lambda x: nn.interpolate(x, (20, 5), mode=mode), X) == ["resample"] * 2


@pytest.mark.parametrize("order", [(2, 3, 1, 0), (0, 2, 3, 1), (1, 0, 2, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_weights_in_any_layout_are_packed_ahead(order, dtype):
    w = random(128, 8, 3, 3, dtype=dtype)  # Too large to be folded.
    stored = w[..., ::-1, ::-1].transpose(order).copy()

    def layer(x):
        return nn.conv2d(x, pippin.flip(pippin.permute_dims(stored, np.argsort(order)), (2, 3)))

    assert kernels(layer, X) == ["conv"]
    assert_matches(pippin.compile(layer)(X), nn.conv2d(X, w))


A, B, C = random(3, 5, 7), random(7, 20), random(3, 5, 20)


def test_a_product_accumulates_in_one_kernel():
    assert kernels(lambda c, a, r: pippin.addmm(c, a, B, beta=r, alpha=2), C, A, 0.5) == ["matmul"]
    assert_matches(pippin.addmm(C[0, 0], A, B, beta=0.5, alpha=2), C[0, 0] / 2 + 2 * A @ B)
    c = C.copy()
    assert pippin.addmm(c, A, B, alpha=-1, out=c) is c
    assert_matches(c, C - A @ B)


@pytest.mark.parametrize("result", ["bik", "kbi"])
def test_an_einsum_accumulates_in_one_kernel(result):
    equation, c = f"bij,jk->{result}", np.einsum(f"bik->{result}", C).copy()
    assert kernels(lambda c, a: pippin.add_einsum(c, equation, a, B, beta=3), c, A) == ["matmul"]
    expected = 3 * c + np.einsum(equation, A, B)
    pippin.add_einsum(c, equation, A, B, beta=3, out=c)
    assert_matches(c, expected)


def test_a_beta_of_zero_ignores_what_was_there():
    assert_matches(pippin.addmm(np.full_like(C, np.nan), A, B, beta=0), A @ B)


def test_what_cannot_be_accumulated_into():
    with pytest.raises(pippin.Error, match="addmm: the shapes do not broadcast"):
        pippin.addmm(C, A[0], B)
    with pytest.raises(pippin.Error, match=r"\[5, 20\]"):
        pippin.addmm(C, A, B, out=C[0].copy())
