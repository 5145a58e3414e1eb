"""Gradients, against finite differences and at the points where those say nothing."""

from functools import partial

import numpy as np
import pippin
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pippin import nn
from pippin._nests import named_leaves, nested_like

from gradient_cases import CASES

rng = np.random.default_rng(1)


def random(*shape):
    return rng.standard_normal(shape, np.float32)


def leaves(nest):
    return list(named_leaves(nest).values())


def mapped(function, nest):
    return nested_like(nest, [function(leaf) for leaf in leaves(nest)])


@pytest.mark.parametrize("name", CASES)
def test_a_gradient_agrees_with_finite_differences(name):
    function, arguments = CASES[name]
    forward = pippin.compile(function, devices="reference")
    weights = mapped(lambda y: rng.standard_normal(y.shape), forward(*arguments))

    def pull_back(arguments, weights):
        return pippin.vjp(function, arguments, weights)[1]

    def loss(place, step):
        moved = leaves(arguments)
        moved[place] = moved[place] + step
        results = leaves(forward(*nested_like(arguments, moved)))
        return sum(np.vdot(y, w) for y, w in zip(results, leaves(weights), strict=True))

    exact = leaves(pippin.compile(pull_back, devices="reference")(arguments, weights))
    for place, gradient in enumerate(exact):
        assert gradient.shape == leaves(arguments)[place].shape
        for step in 1e-6 * rng.standard_normal((2, *gradient.shape)):
            difference = (loss(place, step) - loss(place, -step)) / 2
            assert_allclose(np.vdot(gradient, step), difference, rtol=1e-6, atol=1e-13)

    narrowed = mapped(np.float32, (arguments, weights))
    fast = leaves(pippin.compile(pull_back, devices="cpu")(*narrowed))
    for actual, expected in zip(fast, exact, strict=True):
        assert actual.dtype == np.float32
        assert_allclose(actual, expected, atol=2e-5 * max(abs(expected).max(), 1))


def test_gradients_have_the_form_of_their_nest():
    def loss(params, x, *, scale):
        return (params["w"][0] * x).sum() * params["b"] * scale

    params = {"w": [random(3), random(2)], "b": np.float32(2), "frozen": None}
    x = random(3)
    value, grads = pippin.compile(pippin.value_and_grad(loss))(params, x, scale=0.5)
    assert_allclose(value, params["w"][0] @ x, rtol=1e-5)
    assert list(grads) == ["w", "b", "frozen"] and grads["frozen"] is None
    assert_array_equal(grads["w"][0], x)
    assert_array_equal(grads["w"][1], [0, 0])
    assert_allclose(grads["b"], value / 2, rtol=1e-5)


def test_several_arguments_and_other_results():
    def loss(a, n, b):
        return a * b * n, {"larger": a > b}

    (da, db), aux = pippin.grad(loss, (0, 2), has_aux=True)(2.0, 5, 3.0)
    assert (da, db, aux["larger"]) == (15, 10, False)


def test_a_captured_copy_of_the_argument_is_a_constant():
    x = random(4)
    assert_array_equal(pippin.compile(lambda x: pippin.grad(lambda y: (x * y).sum())(x))(x), x)


def test_stop_gradient_stops_it_and_costs_no_kernel():
    x = random(4)
    gradient = pippin.compile(pippin.grad(lambda x: (x * pippin.stop_gradient(x * 3)).sum()))
    assert_array_equal(gradient(x), x * 3)
    assert len(gradient.kernels(x)) == 1


def test_one_function_serves_every_way_to_broadcast():
    traced = []

    def loss(a, b):
        traced.append(a)
        return (a * b).sum()

    gradient = pippin.grad(loss)
    for rows, others, traces in [(3, 3, 1), (5, 5, 1), (1, 4, 2), (4, 1, 2), (1, 1, 2), (1, 7, 2)]:
        b = random(others, 2)
        expected = b.sum(0, keepdims=True) if rows == 1 else np.broadcast_to(b, (rows, 2))
        assert_allclose(gradient(random(rows, 2), b), expected, rtol=1e-5)
        assert len(traced) == traces


def test_sizes_may_change_from_call_to_call():
    def loss(w, x):
        features = nn.max_pool2d(nn.conv2d(x, w["conv"], stride=2, padding=1), 2).mean(3)
        return pippin.square(nn.gru(features.mT, w["gru"], batch_first=True)[0]).mean()

    w = {"conv": random(2, 3, 3, 3), "gru": {f"weight_{k}h_l0": random(6, 2) for k in "ih"}}
    gradient = pippin.grad(loss)
    for shape in [(2, 3, 8, 8), (3, 3, 8, 11), (1, 3, 13, 4)]:
        x = random(*shape)
        afresh = pippin.compile(pippin.grad(loss), devices="reference")(w, x)
        for actual, expected in zip(leaves(gradient(w, x)), leaves(afresh), strict=True):
            assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_one_trace_of_a_recurrent_layer_serves_every_length(device):
    traced = []

    def loss(w, x):
        traced.append(x)
        return pippin.square(nn.lstm(x, w)[0]).sum()

    w = {f"weight_{k}h_l0": random(12, 3) / 2 for k in "ih"}
    gradient = pippin.compile(pippin.grad(loss), devices=device)
    inputs = [random(length, 2, 3) for length in (9, 20, 0, 2)]
    found = [gradient(w, x) for x in inputs]
    assert len(traced) == 1
    if device == "cpu":
        assert "recurrent_gradient: lstm_backward" in gradient.kernels(w, inputs[0])
    for x, actual in zip(inputs, found, strict=True):
        exact = pippin.compile(pippin.grad(loss), devices="reference")(*mapped(np.float64, (w, x)))
        for name in w:
            assert_allclose(actual[name], exact[name], atol=1e-5)


KEYS = np.arange(300)
MASKS = {
    "causal": {"is_causal": True},
    "window": {"attn_mask": abs(KEYS[:80, None] * 3 - KEYS + 10) < 30},
    "padding": {"attn_mask": np.array([KEYS < 41, KEYS > 199])[:, None, None]},
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention_passes_over_only_the_keys_that_are_hidden(mask):
    def pull_back(arguments, dy):
        attend = partial(nn.scaled_dot_product_attention, enable_gqa=True, **MASKS[mask])
        return pippin.vjp(attend, arguments, dy)[1]

    given = (random(2, 2, 80, 3), random(2, 1, 300, 3), random(2, 1, 300, 2)), random(2, 2, 80, 2)
    fast, exact = (pippin.compile(pull_back, devices=d)(*given) for d in ("cpu", "reference"))
    for actual, expected in zip(fast, exact, strict=True):
        assert_allclose(actual, expected, atol=2e-5)


def test_the_memory_of_attention_is_linear_in_the_length():
    def loss(x):
        return pippin.square(nn.scaled_dot_product_attention(x, x, x, is_causal=True)).sum()

    x = random(1, 1500, 4)  # Its scores take 9 MB.
    limited = pippin.compile(pippin.grad(loss), devices="cpu", threads=2, memory_limit="3M")
    assert sum("attention" in kernel for kernel in limited.kernels(x)) < 10  # It is not in bands.
    assert_array_equal(limited(x), pippin.compile(pippin.grad(loss), devices="cpu")(x))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("groups", [None, 3])
def test_a_norm_of_channels_keeps_its_digits_far_from_zero(groups, channels_last):
    def norm(x, w):
        if groups:
            return nn.group_norm(x, groups, w)
        return nn.batch_norm(x, None, None, w, training=True)

    def pull_back(arguments, dy):
        return pippin.vjp(norm, arguments, dy)[1]

    x = random(3, 9, 11, 18).transpose(0, 3, 1, 2) + 1000
    given = (x if channels_last else x.copy(), random(18)), random(*x.shape)
    fast = pippin.compile(pull_back, devices="cpu")
    exact = pippin.compile(pull_back, devices="reference")(*mapped(np.float64, given))
    for actual, expected in zip(fast(*given), exact, strict=True):
        assert_allclose(actual, expected, atol=2e-4 * abs(expected).max())
    assert any("channel_sums" in kernel for kernel in fast.kernels(*given))


def test_an_empty_batch_gives_zeros():
    def loss(w, x):
        return (nn.conv2d(x, w[0], padding=1) @ w[1]).sum()

    for gradient in pippin.grad(loss)([random(2, 3, 3, 3), random(4, 5)], random(0, 3, 4, 4)):
        assert gradient.size > 0 and not gradient.any()


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (nn.relu, [-1, 0, 2], [0, 0, 1]),
        (abs, [-1, 0, 2], [-1, 0, 1]),
        (pippin.max, [3, 1, 3], [0.5, 0, 0.5]),
        (lambda x: pippin.maximum(x[0], x[1]), [2, 2], [0.5, 0.5]),
        (lambda x: nn.max_pool2d(x, 2), [[[0, 5], [5, 5]]], [[[0, 1], [0, 0]]]),
        (lambda x: x**0 + x**2 + 0.0 ** (x + 1), [0], [0]),
        (lambda x: pippin.divide_no_nan(x[0], x[1]), [2, 0], [0, 0]),
        (lambda x: pippin.logaddexp(x, 0), [-np.inf, 0, 1e30], [0, 0.5, 1]),
        (pippin.std, [3, 3], [0, 0]),
        (lambda x: nn.lp_pool2d(x, 2, 2), [[[0, 0], [0, 0]]], [[[0, 0], [0, 0]]]),
        (lambda x: nn.lp_pool2d(x, 3, 2), [[[0, 0], [0, 0]]], [[[0, 0], [0, 0]]]),
        (lambda x: x.astype(pippin.int32) * x, [2.5], [2]),
        (lambda x: nn.fake_quantize(x, 0.5, 1, 0, 3), [-0.8, -0.7, 0.3, 1.2, 1.3], [0, 1, 1, 1, 0]),
    ],
)
def test_gradients_at_kinks(function, x, expected):
    assert_array_equal(pippin.grad(lambda x: function(x).sum())(np.float32(x)), expected)


@pytest.mark.parametrize("dropout_p", [0, 1e-9])
def test_a_query_without_keys_leaves_the_other_gradients_alone(dropout_p):
    """As left padding does under a causal mask."""

    def loss(x, mask):
        return nn.scaled_dot_product_attention(x, x, x, mask, dropout_p, True, seed=1).sum()

    x, is_word = random(4, 8), np.array([False, True, True, True])
    gradient = pippin.grad(loss)(x, is_word)
    assert not gradient[0].any()
    np.testing.assert_allclose(gradient[1:], pippin.grad(loss)(x[1:], None), atol=1e-5)


@pytest.mark.parametrize("dtype", [pippin.float16, pippin.bfloat16])
def test_a_narrow_gradient_is_rounded_only_at_the_end(dtype):
    x = np.ones(3, dtype)  # On the way back, the gradient is 2^-28, which f16 lacks.
    gradient = pippin.grad(lambda x: (x * 2.0**14 * 2.0**-14 * 2.0**-14).sum())(x)
    assert gradient.dtype == dtype
    assert_array_equal(gradient.astype(np.float32), [2**-14] * 3)


def test_backward_kernels_are_named_after_their_layers():
    gradient = pippin.compile(pippin.grad(lambda w, x: nn.linear(x, w).sum()))
    assert any(
        "linear_backward" in kernel for kernel in gradient.kernels(random(3, 4), random(2, 4))
    )


X = random(3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: pippin.grad(pippin.exp)(X), r"must return one float, but returns f32\[3\]"),
        (lambda: pippin.grad(pippin.argmax)(X), "must return one float, but returns i64"),
        (lambda: pippin.grad(lambda x: (x.sum(), x))(X), "has_aux=True"),
        (lambda: pippin.grad(pippin.sum, has_aux=True)(X), "a loss and one more"),
        (lambda: pippin.grad(pippin.sum)(np.arange(3)), "only floats have gradients"),
        (lambda: pippin.grad(pippin.sum, 1)(X), "argnums is 1, but 1 arguments"),
        (lambda: pippin.grad(pippin.add, (0, 0)), "different places"),
        (lambda: pippin.grad(3), "takes a function"),
        (lambda: pippin.vjp(pippin.exp, (X,), X[:2]), r"expected the cotangent to be \[3\]"),
        (lambda: pippin.vjp(pippin.exp, (X,), [X, X]), "nested differently"),
        (lambda: pippin.vjp(pippin.exp, X, X), "a tuple of its arguments"),
    ],
)
def test_misuse_is_explained(call, words):
    with pytest.raises(pippin.Error, match=words):
        call()
