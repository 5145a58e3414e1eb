"""Losses, optimisers, the layers of training, updates in place and checkpoints, against NumPy."""

import importlib.util
import re

import numpy as np
import pippin
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from pippin import losses, nn, optim
from scipy.special import expit, log_softmax

rng = np.random.default_rng(0)


def random(*shape):
    return rng.standard_normal(shape, np.float32)


X, Y, LABELS = random(4, 3), random(4, 3), np.array([2, 0, 1, 1])
P, Q = expit(X), expit(Y)
PICKED = np.arange(4), LABELS
SMOOTH = Q * 0.8 + 0.1


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "expected"),
    [
        ("mse_loss", (X, Y), {}, (X - Y) ** 2),
        ("l1_loss", (X, Y), {}, abs(X - Y)),
        ("huber_loss", ([0.5, -4], [0, 0]), {"delta": 2}, [0.125, 6]),
        ("hinge_loss", ([0.5, 2, 0.5, 0.5], [1, 1, 0, -1]), {}, [0.5, 0, 1.5, 1.5]),
        ("cosine_loss", (X, Y), {}, 1 - (unit(X) * unit(Y)).sum(1)),
        ("cosine_loss", (X * 0, Y), {}, [1] * 4),
        ("binary_cross_entropy", (P, Q), {}, -Q * np.log(P) - (1 - Q) * np.log1p(-P)),
        ("binary_cross_entropy", ([0.0, 1, 0], [0, 1, 1]), {}, [0, 0, -np.log(1e-12)]),
        (
            "binary_cross_entropy_with_logits",
            (X, Q),
            {"label_smoothing": 0.2},
            -SMOOTH * np.log(P) - (1 - SMOOTH) * np.log1p(-P),
        ),
        ("binary_cross_entropy_with_logits", ([1e4, -1e4], [1, 1]), {}, [0, 1e4]),
        ("cross_entropy", (X, LABELS), {}, -log_softmax(X, 1)[PICKED]),
        ("cross_entropy", (X, Q), {}, -(Q * log_softmax(X, 1)).sum(1)),
        ("cross_entropy", ([[1e4, -np.inf], [0, 1]], [0, -100]), {}, [0, 0]),
        (
            "categorical_cross_entropy",
            (P, LABELS),
            {"label_smoothing": 0.3},
            -0.7 * np.log(P)[PICKED] - 0.1 * np.log(P).sum(1),
        ),
    ],
)
def test_a_loss_has_its_formula(name, arguments, options, expected):
    actual = getattr(losses, name)(*map(np.array, arguments), reduction="none", **options)
    assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def test_the_yolo_loss_of_a_known_grid():
    """Three cells of one anchor: an object, a box that covers it from next door, and nothing."""
    found, target = np.zeros((2, 1, 1, 3, 1, 7))
    target[0, 0, 0, 0] = [0.75, 0.5, 8 * np.e, 2, 1, 0, 1]
    found[0, 0, 1, 0, 2] = 1
    loss = losses.yolo_loss(found, target, [[8.0, 2.0]], scale_xy=2, scale_no_object=3)
    assert_allclose(loss, 2 * 0.25**2 + 1 + 5 * 0.25 + np.log(2) + 3 * 0.25)
    rescored = losses.yolo_loss(found, target, [[8.0, 2.0]], rescore=True, ignore_iou=0.3)
    assert_allclose(rescored, 0.25**2 + 1 + 5 * (0.5 - 1 / np.e) ** 2 + np.log(2))


@pytest.mark.parametrize("weights", [2.0, abs(random(4)), abs(random(4, 3))])
def test_weights_line_up_with_the_first_axes(weights):
    spread = np.broadcast_to(np.transpose(weights), (3, 4)).T
    each = (X - Y) ** 2 * spread
    expected = {"none": each, "sum": each.sum(), "mean": each.mean()}
    for reduction, value in (expected | {"weighted_mean": each.sum() / spread.sum()}).items():
        actual = losses.mse_loss(X, Y, sample_weight=weights, reduction=reduction)
        assert_allclose(actual, value, rtol=1e-5)


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: losses.l1_loss(x, Y, sample_weight=[1.0, -1, 0, 0], reduction="weighted_mean"),
        lambda x: losses.cross_entropy(x, np.full(4, -100)),
        lambda x: losses.mse_loss(x[:0], Y[:0]),
    ],
)
def test_a_mean_of_no_weight_is_zero(loss):
    value, gradient = pippin.value_and_grad(loss)(X)
    assert value == 0 and not gradient.any()


def adam_moves(gradients, rate, first=0.9, second=0.999):
    mean = squares = 0
    for step, g in enumerate(gradients, 1):
        mean, squares = first * mean + (1 - first) * g, second * squares + (1 - second) * g * g
        yield rate * mean / (1 - first**step) / (np.sqrt(squares / (1 - second**step)) + 1e-8)


G = [random(5), random(5)]
MOVES = list(adam_moves(G, 0.1))
ROOTS = abs(G[0]) * 0.1, np.sqrt(0.0099 * G[0] ** 2 + 0.01 * G[1] ** 2)


@pytest.mark.parametrize(
    ("optimiser", "expected"),
    [
        (optim.SGD(0.1, weight_decay=2), (0.8 - 0.1 * G[0]) * 0.8 - 0.1 * G[1]),
        (optim.SGD(0.1, momentum=0.5), 1 - 0.15 * G[0] - 0.1 * G[1]),
        (optim.SGD(0.1, momentum=0.5, nesterov=True), 1 - 0.175 * G[0] - 0.15 * G[1]),
        (optim.Adam(0.1), 1 - MOVES[0] - MOVES[1]),
        (optim.AdamW(0.1, weight_decay=2), (0.8 - MOVES[0]) * 0.8 - MOVES[1]),
        (optim.RMSprop(momentum=0.5), 1 - 0.015 * G[0] / ROOTS[0] - 0.01 * G[1] / ROOTS[1]),
    ],
)
def test_two_steps_of_an_optimiser(optimiser, expected):
    params = {"w": np.ones(5, np.float32), "b": [np.ones((), np.float16)]}
    state = optimiser.init(params)
    for gradient in G:
        params, state = optimiser.update(params, {"b": [gradient[0]], "w": gradient}, state)
    assert state["step"] == 2 and params["b"][0].dtype == np.float16
    assert_allclose(params["w"], expected, atol=1e-5)
    assert_allclose(params["b"][0], expected[0], atol=2e-3)


def test_clipping_and_accumulating():
    grads = {"a": np.float32([[3], [0]]), "b": np.float32(-4)}
    clipped, norm = optim.clip_grad_norm(grads, 1)
    assert_allclose([norm, clipped["a"][0, 0], clipped["b"]], [5, 0.6, -0.8], rtol=1e-5)
    assert optim.clip_grad_norm(grads, 6)[0]["b"] == -4
    assert optim.clip_grad_value(grads, 3.5)["b"] == -3.5
    assert optim.accumulate(optim.accumulate(None, grads, 0.5), grads, 0.25)["b"] == -3
    assert optim.clip_grad_value(grads, np.float32(3.5))["b"] == -3.5
    assert pippin.compile(optim.clip_grad_value)(grads, 3.5)["b"] == -3.5


@pytest.mark.parametrize("dtype", [pippin.float16, pippin.bfloat16])
def test_narrow_gradients_are_summed_in_f32(dtype):
    total, gradient = None, np.full(1, 0.75, dtype)
    for _ in range(4096):
        total = optim.accumulate(total, gradient, 1 / 4096)
    assert total == 0.75


def test_a_setting_may_be_a_numpy_number():
    optimiser = optim.SGD(np.array(0.5), momentum=np.float32(0.5))
    assert_array_equal(optimiser.update(X, X, optimiser.init(X))[0], X / 2)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_dropout_follows_its_seed(device):
    x, dropout = random(4, 6, 50), pippin.compile(nn.dropout, devices=device)
    draws = np.random.Generator(np.random.Philox(key=7)).random(x.shape, np.float32)
    assert_allclose(dropout(x, 0.25, seed=7), np.where(draws < 0.25, 0, x / 0.75), rtol=1e-6)
    masks = [dropout(x, seed=seed) == 0 for seed in [(0, 1), (1, 0), (0, 0), 0, None, None]]
    assert len({mask.tobytes() for mask in masks}) == len(masks)
    rows = (dropout(x, seed=1, shared_axes=2) == 0).mean(2)
    assert set(rows.flat) == {0, 1}
    assert_array_equal(dropout(x, training=False), x)
    assert not dropout(x, 1.0).any()


def test_a_gradient_has_the_mask_of_its_own_run():
    step = pippin.value_and_grad(lambda x: ((y := nn.dropout(x)).sum(), y), has_aux=True)
    (_, y), gradient = step(np.ones(99, np.float32))
    assert_array_equal(gradient, y)


def test_batch_norm_follows_the_batch():
    x, weight, old = random(5, 3, 7) + 100, random(3), abs(random(3))
    y, mean, var = nn.batch_norm_training(x, old, old, weight, momentum=0.25)
    x = x.astype(float)
    centred = x - x.mean((0, 2), keepdims=True)
    assert_allclose(y, centred * (weight / np.sqrt(x.var((0, 2)) + 1e-5))[:, None], atol=1e-4)
    assert_allclose(mean, 0.75 * old + 0.25 * x.mean((0, 2)), rtol=1e-5)
    assert_allclose(var, 0.75 * old + 0.25 * x.var((0, 2), ddof=1), rtol=1e-5)


def test_results_replace_the_arguments_in_place():
    def swap(pair, by):
        return {"b": pair["a"] + by, "a": pair["b"]}, pair["a"].sum()

    pair = {"a": X.copy(), "b": Y.copy()}
    returned, total = pippin.compile(swap, in_place=1)(pair, 1)
    assert returned["a"] is pair["a"] and total == pytest.approx(X.sum(), abs=1e-5)
    assert_array_equal([pair["a"], pair["b"]], [Y, X + 1])


def test_a_checkpoint_is_a_safetensors_file(tmp_path):
    path = tmp_path / "run.safetensors"
    nest = {"layers": [{"w": X.T}, np.int8([1, 2, 3])], "step": 7, "rate": 0.5, "none": X[:0]}
    pippin.save_checkpoint(path, nest)
    for loaded in (safetensors.numpy.load_file(path), pippin.load_checkpoint(path)):
        assert set(loaded) == {"layers.0.w", "layers.1", "step", "rate", "none"}
        assert_array_equal(loaded["layers.0.w"], X.T)
    again = pippin.load_checkpoint(path, like=nest)
    assert (again["step"], again["rate"]) == (7, 0.5) and again["layers"][1].flags.writeable

    before = path.read_bytes()
    for bad, words in [({"a.b": X, "a": {"b": X}}, "both called"), ({"__metadata__": X}, "cannot")]:
        with pytest.raises(pippin.Error, match=words):
            pippin.save_checkpoint(path, bad)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
    for like, words in [(nest | {"step": 7.0}, '"step" is int64'), ({"step": 7}, "nested diff")]:
        with pytest.raises(pippin.Error, match=words):
            pippin.load_checkpoint(path, like)


@pytest.fixture(scope="module")
def sequences(examples):
    spec = importlib.util.spec_from_file_location("sequences", examples / "training/sequences.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_a_network_learns_its_task(sequences, name):
    network = sequences.NETWORKS[name]
    assert sequences.accuracy(network, network.init()) < 0.3
    assert sequences.accuracy(network, sequences.train(network)) > 0.95


def test_a_resumed_run_has_the_bits_of_an_unbroken_one(sequences, tmp_path):
    network, path = sequences.NETWORKS["transformer"], tmp_path / "run.safetensors"
    sequences.train(network, steps=5, checkpoint=path)
    halfway = path.read_bytes()
    sequences.train(network, steps=10, checkpoint=path)
    sequences.train(network, steps=10, checkpoint=tmp_path / "unbroken")
    assert halfway != path.read_bytes() == (tmp_path / "unbroken").read_bytes()


def test_recomputation_halves_the_memory_and_keeps_the_gradients(sequences, monkeypatch, capfd):
    network = sequences.Transformer(layers=6)
    tokens, labels = sequences.make_batch(0, 96)

    def loss(params):
        return losses.cross_entropy(network(params, tokens, 0), labels)

    def gradients_within(limit):
        found = pippin.compile(pippin.grad(loss), devices="cpu", memory_limit=limit)(network.init())
        return found, int(re.findall(r"memory: (\d+) bytes", capfd.readouterr().err)[-1])

    monkeypatch.setenv("PIPPIN_LOG", "memory")
    expected, need = gradients_within(None)
    actual, taken = gradients_within(need // 2)
    assert taken <= need // 2
    np.testing.assert_equal(actual, expected)


SGD = optim.SGD(0.1, momentum=0.9)
READ_ONLY = np.broadcast_to(X, X.shape)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: losses.cross_entropy(X, LABELS + 1), "cross_entropy.*index 3 is out of range"),
        (lambda: pippin.grad(losses.cross_entropy)(X, -LABELS), "index -2 is out of range"),
        (lambda: losses.cross_entropy(X, LABELS[:3]), r"the labels to be \[4\]"),
        (lambda: losses.cross_entropy(X, LABELS, random(4)), r"weight to be \[3\]"),
        (lambda: losses.cross_entropy(X, LABELS, label_smoothing=2), "from 0 to 1"),
        (lambda: losses.binary_cross_entropy(X, X * 0 + 1.5), "index 2 is out of range"),
        (lambda: pippin.grad(losses.binary_cross_entropy_with_logits)(X, X * 0 - 0.1), "index -1"),
        (lambda: pippin.save_checkpoint("", {"is_best": True}), '"is_best" is True'),
        (lambda: pippin.save_checkpoint("", {"run": ["first"]}), "\"run.0\" is 'first'"),
        (lambda: pippin.save_checkpoint("a\0b", X), "null character"),
        (lambda: losses.mse_loss(X, Y[:, :1]), r"the target to be \[4, 3\]"),
        (lambda: losses.mse_loss(X, Y, sample_weight=X[0]), r"sample_weight to be \[4\]"),
        (lambda: losses.cosine_loss(X, Y, sample_weight=X), "more axes"),
        (lambda: losses.mse_loss(X, Y, reduction="max"), "choose one of"),
        (lambda: losses.huber_loss(X, Y, delta=0), "positive"),
        (lambda: losses.yolo_loss(X, Y, X), "5 . classes"),
        (lambda: nn.dropout(X, 1.5), "from 0 to 1"),
        (lambda: nn.dropout(X, seed=0.5), "whole numbers"),
        (lambda: nn.batch_norm(X[:1], None, None, training=True), "more than one element"),
        (lambda: optim.Adam(-1), "lr to be a number that is not negative"),
        (lambda: optim.Adam(betas=(0.9, 1)), "below 1"),
        (lambda: SGD.update([X], [X[0]], SGD.init([X])), r"the gradient to be \[4, 3\]"),
        (lambda: SGD.update({"a": X}, {"b": X}, SGD.init({"a": X})), 'only one has "a"'),
        (lambda: SGD.update(X, X, optim.Adam().init(X)), "not one that its init made"),
        (lambda: SGD.update(LABELS, LABELS, SGD.init(LABELS)), "array of floats"),
        (lambda: optim.accumulate(X, X[0]), "has a total of"),
        (lambda: pippin.compile(pippin.exp, in_place=1)(X), "return a tuple"),
        (lambda: pippin.compile(lambda n: (n,), in_place=1)(3), "is a number"),
        (lambda: pippin.compile(lambda x: (x > 0,), in_place=1)(X), "its result is a"),
        (lambda: pippin.compile(lambda x: (x[1:],), in_place=1)(X), r"\[3, 3\]"),
        (lambda: pippin.compile(lambda x: (x,), in_place=1)(READ_ONLY), "in_place"),
        (lambda: pippin.compile(lambda a, b: (a + 1, b), in_place=2)(X, X), "overlap"),
    ],
)
def test_misuse_is_explained(call, words):
    with pytest.raises(pippin.Error, match=words):
        call()
