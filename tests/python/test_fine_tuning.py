"""Training the weights of a loaded model, and saving a copy."""

import resource
import shutil
import signal

import coremltools as ct
import numpy as np
import onnx
import onnxruntime
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper
from pippin import losses, nn, optim

from coreml_builder import make_program, save
from onnx_builder import make_model, node, random

X = random(5, 2, 4, 4)
WEIGHTS = {"conv.w": random(3, 2, 3, 3), "fc.w": random(4, 12) / 4, "fc.b": random(4)}
NODES = [
    node("Conv", "x conv.w", "a"),
    node("Relu", "a", "b"),
    node("Flatten", "b", "c"),
    node("Gemm", "c fc.w fc.b", transB=1),
]


def saved(path, nodes=NODES, constants=WEIGHTS, **options):
    model = make_model(nodes, {"x": X}, constants, shapes={"x": ["n", 2, 4, 4]})
    onnx.save(model, path, **options)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def network(tmp_path):
    return saved(tmp_path / "network.onnx")


@pytest.fixture
def package(digits, tmp_path):
    return shutil.copytree(digits, tmp_path / "digits.mlpackage")


def test_gradients_are_those_of_the_same_layers_traced(network):
    model = pippin.TrainableModel(network)
    assert [spec.name for spec in model.weights] == list(WEIGHTS)

    def spelled_out(w, x):
        features = nn.relu(nn.conv2d(x, w["conv.w"])).reshape(-1, 12)
        return pippin.tanh(nn.linear(features, w["fc.w"], w["fc.b"])).sum()

    gradient = pippin.grad(lambda w, x: pippin.tanh(model({"x": x}, w)["y"]).sum())
    for x in (X, X[:2]):
        actual = gradient(model.read_weights("*"), x)
        for name, expected in pippin.grad(spelled_out)(WEIGHTS, x).items():
            assert_allclose(actual[name], expected, atol=1e-5)


@pytest.mark.parametrize("external", [False, True])
def test_onnx_runtime_runs_the_tuned_copy(tmp_path, external):
    source = saved(tmp_path / "a.onnx", save_as_external_data=external, size_threshold=0)
    before = contents(tmp_path)
    model, labels = pippin.TrainableModel(source), np.array([0, 1, 2, 3, 1])
    head, optimiser = model.read_weights("fc.*"), optim.Adam(0.05)

    @pippin.compile(in_place=2)
    def step(head, state):
        grads = pippin.grad(lambda w: losses.cross_entropy(model({"x": X}, w)["y"], labels))(head)
        return optimiser.update(head, grads, state)

    state = optimiser.init(head)
    for _ in range(60):
        step(head, state)
    model.save(tmp_path / "b.onnx", head)

    copy = (tmp_path / "b.onnx").read_bytes()
    (scores,) = onnxruntime.InferenceSession(copy).run(None, {"x": X})
    assert_array_equal(scores.argmax(1), labels)
    assert_allclose(scores, model({"x": X}, head)["y"], atol=1e-4)
    stored = {
        t.name: numpy_helper.to_array(t) for t in onnx.load_from_string(copy).graph.initializer
    }
    np.testing.assert_equal(stored, WEIGHTS | head)
    for path in before:
        with pytest.raises(pippin.Error, match="overwrite a part of the source"):
            model.save(path, head)
    assert contents(tmp_path) == before | {tmp_path / "b.onnx": copy}


def test_a_package_keeps_all_but_the_trained_weights(package, tmp_path):
    model, copy = pippin.TrainableModel(package), tmp_path / "copy.mlpackage"
    before = contents(package)
    for weights in ({}, {k: w * 1.001 + 0.01 for k, w in model.read_weights("*").items()}):
        model.save(copy, weights)
        assert (sorted(contents(copy).values()) == sorted(before.values())) == (not weights)
    assert contents(package) == before and len(list(tmp_path.iterdir())) == 2
    assert ct.models.MLModel(str(copy), skip_model_load=True).author == "The Pippin authors"

    (image,) = model.inputs
    inputs = {image.name: (abs(random(*image.shape)) * 20).astype(image.dtype)}
    ((name, tuned),) = model(inputs, weights).items()
    assert_allclose(pippin.load(copy).run(inputs)[name], tuned, atol=2e-3)
    assert abs(model(inputs)[name] - tuned).max() > 0.01


def test_a_package_is_never_saved_over_its_source_or_another_folder(package, tmp_path):
    model = pippin.TrainableModel(package)
    (tmp_path / "link").symlink_to(package)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/todo").write_text("keep")
    before = contents(tmp_path)
    for path in (package, package / "Data/new", tmp_path / "link", tmp_path):
        with pytest.raises(pippin.Error, match="overwrite a part of the source"):
            model.save(path, {})
    with pytest.raises(pippin.Error, match="is not a Core ML package"):
        model.save(tmp_path / "notes", {})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", ["network", "package", "checkpoint"])
def test_a_save_that_fails_midway_leaves_the_earlier_one(kind, request, tmp_path):
    if kind == "checkpoint":
        save, weights = pippin.save_checkpoint, WEIGHTS
    else:
        model = pippin.TrainableModel(request.getfixturevalue(kind))
        save, weights = model.save, model.read_weights("*")
    save(tmp_path / "copy", weights)
    before = contents(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        with pytest.raises(pippin.Error, match="cannot be written"):
            save(tmp_path / "copy", {name: w + 1 for name, w in weights.items()})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert contents(tmp_path) == before and not list(tmp_path.glob(".pippin*"))


def assert_same_values_and_gradients(loaded, traced, *arguments):
    def both(function):
        loss = pippin.value_and_grad(lambda *a: pippin.sin(function(*a)).sum(), (0, 1))
        value, (weights, x) = loss(*arguments)
        return value, x, *weights.values()

    for actual, expected in zip(both(loaded), both(traced), strict=True):
        assert expected.any()
        assert_allclose(actual, expected, rtol=1e-5, atol=1e-4)


CODES = np.int8(WEIGHTS["fc.w"].T[:3] * 100)
STEPS = {"fine": np.float32(2**-6), "coarse": np.float32(2**-5), "middle": np.uint8(100)}
STEPS |= {"none": np.int8(0), "codes": CODES, "rows": np.int64([5, 3])}
QUANTISED_HEADS = {
    "pairs": [
        node("DequantizeLinear", "d coarse middle", "e"),
        node("DequantizeLinear", "codes fine", "f"),
        node("MatMul", "e f", "g"),
        node("QuantizeLinear", "g coarse middle", "h"),
    ],
    "integers": [node("QLinearMatMul", "d coarse middle codes fine none coarse middle", "h")],
}


@pytest.mark.parametrize("head", QUANTISED_HEADS)
def test_gradients_go_straight_through_quantising(tmp_path, head):
    nodes = [
        node("QuantizeLinear", "conv.w fine none", "w8"),
        node("DequantizeLinear", "w8 fine none", "w"),
        node("Conv", "x w", "a"),
        node("QuantizeLinear", "a coarse middle", "b"),
        node("MaxPool", "b", "c", kernel_shape=[2, 2]),
        node("Reshape", "c rows", "d"),
        *QUANTISED_HEADS[head],
        node("DequantizeLinear", "h coarse middle"),
    ]
    path = saved(tmp_path / "a.onnx", nodes, WEIGHTS | STEPS)
    model = pippin.TrainableModel(path)

    def traced(w, x):
        features = nn.conv2d(x, nn.fake_quantize(w["conv.w"], 2**-6, 0, -128, 127))
        peaks = nn.max_pool2d(nn.fake_quantize(features, 2**-5, 100, 0, 255), 2)
        scores = peaks.reshape(5, 3) @ (CODES * STEPS["fine"])
        return nn.fake_quantize(scores, 2**-5, 100, 0, 255)

    weights = model.read_weights("conv.w")
    assert_same_values_and_gradients(lambda w, x: model({"x": x}, w)["y"], traced, weights, X)
    inference = pippin.compile(lambda x: model({"x": x})["y"], devices="cpu")
    assert any("int8" in kernel for kernel in inference.kernels(X))


def test_gradients_go_straight_through_a_package(tmp_path):
    def build(x):
        y = mb.conv(x=x, weight=mb.const(val=WEIGHTS["conv.w"], name="w"))
        step = {"scale": STEPS["coarse"], "zero_point": STEPS["middle"]}
        return mb.dequantize(input=mb.quantize(input=y, output_dtype="uint8", **step), **step)

    model = pippin.TrainableModel(save(tmp_path, make_program(build, {"x": X})))
    assert_same_values_and_gradients(
        lambda w, x: model({"x": x}, w)["y0"],
        lambda w, x: nn.fake_quantize(nn.conv2d(x, *w.values()), 2**-5, 100, 0, 255),
        model.read_weights("*"),
        X,
    )


@pytest.mark.parametrize("op", ["Elu", "Selu", "Celu"])
def test_an_exponential_unit_has_a_gradient_where_its_exponential_overflows(tmp_path, op):
    model = pippin.TrainableModel(saved(tmp_path / "a.onnx", [node(op, "x")], {}))
    gradient = pippin.grad(lambda x: model({"x": x})["y"].sum())(abs(X) + 200)
    assert_allclose(gradient, 1.0507 if op == "Selu" else 1, rtol=1e-5)


@pytest.mark.parametrize("op", ["ReduceL2", "LpNormalization"])
def test_a_norm_of_zeros_has_a_finite_gradient(tmp_path, op):
    model = pippin.TrainableModel(saved(tmp_path / "a.onnx", [node(op, "x")], {}))
    assert np.isfinite(pippin.grad(lambda x: model({"x": x})["y"].sum())(X * 0)).all()


def test_a_weight_that_overflows_its_type_is_not_saved(package, tmp_path):
    model = pippin.TrainableModel(package)
    huge = {name: w + 1e5 for name, w in model.read_weights("*").items()}
    with pytest.raises(pippin.Error, match="overflows the model's f16"):
        model.save(tmp_path / "copy.mlpackage", huge)
    assert not (tmp_path / "copy.mlpackage").exists()


def test_an_op_without_a_gradient_is_named(tmp_path):
    nodes = [
        node("Conv", "x conv.w", "a"),
        node("QuantizeLinear", "a step", "b"),
        node("BitwiseNot", "b", "inverse", name="flip"),
        node("DequantizeLinear", "inverse step", "c"),
        node("DequantizeLinear", "codes scales", "d", axis=0, name="expand"),
        node("Mul", "c d"),
    ]
    constants = {"step": np.float32(0.1), "codes": np.int8([1, 2]), "scales": random(2)}
    model = pippin.TrainableModel(saved(tmp_path / "a.onnx", nodes, WEIGHTS | constants))
    gradient = pippin.grad(lambda w: model({"x": X}, w)["y"].sum())
    with pytest.raises(pippin.Error, match=r'BitwiseNot "flip".*has no gradient'):
        gradient(model.read_weights("conv.w"))
    with pytest.raises(pippin.Error, match=r'DequantizeLinear "expand".*has no gradient'):
        gradient(model.read_weights("scales"))
    with pytest.raises(pippin.Error, match=r'NonZero "y".*has no gradient'):
        pippin.TrainableModel(saved(tmp_path / "b.onnx", [node("NonZero", "x")]))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, _: m.read_weights("head.*"), "no weight is called 'head"),
        (lambda m, _: m({}), 'input "x" is missing'),
        (lambda m, _: m({"x": X, "z": X}), 'has no input "z"'),
        (lambda m, _: m({"x": X[:, :1]}), r"shape \[5, 1, 4, 4\], but the model takes \[n, 2"),
        (lambda m, _: m({"x": X > 0}), "has type bool"),
        (lambda m, _: m({"x": X}, {"fc.b": X}), 'weight "fc.b": it has shape'),
        (lambda m, _: m(X), "must map names"),
        (lambda m, path: m.save(path, {"fc.c": X}), 'no weight called "fc.c"'),
        (lambda m, path: m.save(path, {"fc.b": random(5)}), r"is f32\[5\], but the model has"),
    ],
)
def test_misuse_is_explained(network, tmp_path, call, words):
    with pytest.raises(pippin.Error, match=words):
        call(pippin.TrainableModel(network), tmp_path / "copy.onnx")
    assert list(tmp_path.iterdir()) == [network]
