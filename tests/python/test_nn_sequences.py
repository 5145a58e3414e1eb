"""Recurrent layers and multi-head attention in `pippin.nn`, against NumPy."""

import numpy as np
import pippin
import pytest
from pippin import nn

from onnx_builder import assert_matches, random

UNITS = 5
GATES = {"rnn": 1, "gru": 3, "lstm": 4}
X = random(4, 3, 6)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def weights_of(kind, layers=1, ways=("",)):
    rng, rows, weights = np.random.default_rng(0), GATES[kind] * UNITS, {}
    for layer in range(layers):
        features = len(ways) * UNITS if layer else X.shape[-1]
        shapes = {"weight_ih": (rows, features), "weight_hh": (rows, UNITS)}
        shapes |= {"bias_ih": rows, "bias_hh": rows}
        shapes |= {"peepholes": 3 * UNITS} if kind == "lstm" else {}
        for way in ways:
            for name, shape in shapes.items():
                weights[f"{name}_l{layer}{way}"] = rng.uniform(-1, 1, shape).astype(np.float32)
    return weights


def step(kind, w, x, h, c):
    fed = np.split(x @ w("weight_ih").T + w("bias_ih"), GATES[kind], -1)
    past = np.split(h @ w("weight_hh").T + w("bias_hh"), GATES[kind], -1)
    both = [a + b for a, b in zip(fed, past, strict=True)]
    if kind == "rnn":
        return np.tanh(both[0]), c
    if kind == "gru":
        new = np.tanh(fed[2] + sigmoid(both[0]) * past[2])
        return new + sigmoid(both[1]) * (h - new), c
    i, f, o = np.split(w("peepholes"), 3)
    c = sigmoid(both[1] + f * c) * c + sigmoid(both[0] + i * c) * np.tanh(both[2])
    return sigmoid(both[3] + o * c) * np.tanh(c), c


def unrolled(kind, weights, x, state):
    """Two layers, in both directions. `state` is [h and c, cells, batch, units]."""
    state = state.copy()
    for layer in range(2):
        outputs = np.zeros((*x.shape[:2], 2, UNITS), np.float32)
        for way, suffix in enumerate([f"_l{layer}", f"_l{layer}_reverse"]):
            own = state[:, 2 * layer + way]
            for t in reversed(range(len(x))) if way else range(len(x)):
                own[:] = step(kind, lambda name, s=suffix: weights[name + s], x[t], *own)
                outputs[t, :, way] = own[0]
        x = outputs.reshape(*x.shape[:2], -1)
    return x, state


@pytest.mark.parametrize("kind", GATES)
def test_stacked_and_bidirectional(kind):
    weights, state = weights_of(kind, 2, ("", "_reverse")), random(2, 4, 3, UNITS)
    output, last = unrolled(kind, weights, X, state)
    layer = getattr(nn, kind)
    first, last = (tuple(state), last) if kind == "lstm" else (state[0], last[0])
    y, h = layer(X, weights, first)
    assert_matches(y, output)
    assert_matches(np.array(h), last)
    y, _ = pippin.compile(lambda x: layer(x, weights, first, batch_first=True))(X.swapaxes(0, 1))
    assert_matches(y, output.swapaxes(0, 1))


def test_the_state_starts_at_zero_and_the_batch_may_be_left_out():
    weights = weights_of("gru")
    y, h = nn.gru(X, weights, np.zeros((1, 3, UNITS), np.float32))
    lone_y, lone_h = nn.gru(X[:, 1], weights)
    assert_matches(lone_y, y[:, 1])
    assert_matches(lone_h, h[:, 1])


def test_a_plain_layer_can_take_relu():
    weights = {"weight_ih_l0": random(UNITS, 6), "weight_hh_l0": random(UNITS, UNITS)}
    y, _ = nn.rnn(X[:1], weights, nonlinearity="relu")
    assert_matches(y, np.maximum(X[:1] @ weights["weight_ih_l0"].T, 0))


MEMORY = random(7, 3, 6)
IN_WEIGHT, IN_BIAS = random(18, 6) / 2, random(18)
OUT_WEIGHT, OUT_BIAS = random(6, 6), random(6)


def attend(query=X, memory=MEMORY, heads=3, weight=IN_WEIGHT, extra=(None, None, False), **options):
    projections = weight, IN_BIAS[: len(weight)], *extra, 0.0, OUT_WEIGHT, OUT_BIAS
    return nn.multi_head_attention_forward(query, memory, memory, 6, heads, *projections, **options)


def spelled_out(weight=IN_WEIGHT, bias=0.0, extra_keys=(), extra_values=()):
    cuts = [6, (len(weight) + 6) // 2]
    parts = zip(np.split(weight, cuts), np.split(IN_BIAS[: len(weight)], cuts), strict=True)
    q, k, v = (x @ w.T + b for x, (w, b) in zip((X, MEMORY, MEMORY), parts, strict=True))
    k, v = (
        np.concatenate([x, *(np.broadcast_to(row, x[:1].shape) for row in rows)])
        for x, rows in ((k, extra_keys), (v, extra_values))
    )
    q, k, v = (x.reshape(*x.shape[:2], -1, 2).transpose(1, 2, 0, 3) for x in (q, k, v))
    k, v = (x.repeat(3 // x.shape[1], 1) for x in (k, v))
    shares = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(2) + bias)
    shares /= shares.sum(-1, keepdims=True)
    y = (shares @ v).transpose(2, 0, 1, 3).reshape(X.shape) @ OUT_WEIGHT.T + OUT_BIAS
    return y.astype(np.float32), shares.astype(np.float32)


def test_attention_and_its_weights():
    y, shares = spelled_out()
    assert_matches(attend()[0], y)
    assert_matches(attend()[1], shares.mean(1))
    lone_y, lone_shares = attend(X[:, 1], MEMORY[:, 1], average_attn_weights=False)
    assert_matches(lone_y, y[:, 1])
    assert_matches(lone_shares, shares[1])


@pytest.mark.parametrize("need_weights", [False, True])
def test_attention_masks_only_the_given_keys(need_weights):
    padding, mask = random(3, 7) > 0, random(9, 4, 7)
    bias = mask.reshape(3, 3, 4, 7) + np.where(padding, -np.inf, 0)[:, None, None]
    bias_k, bias_v = random(2, 1, 1, 6)
    y, _ = spelled_out(IN_WEIGHT, np.pad(bias, [(0, 0)] * 3 + [(0, 2)]), (bias_k, 0), (bias_v, 0))
    options = {"key_padding_mask": padding, "attn_mask": mask, "need_weights": need_weights}
    assert_matches(attend(extra=(bias_k, bias_v, True), **options)[0], y)


def test_causal_attention_with_grouped_heads():
    y, _ = spelled_out(IN_WEIGHT[:10], np.triu(np.full((4, 7), -np.inf), 1))
    actual, shares = attend(weight=IN_WEIGHT[:10], is_causal=True, need_weights=False)
    assert_matches(actual, y)
    assert shares is None


def test_an_empty_batch():
    for kind in GATES:
        y, _ = getattr(nn, kind)(X[:, :0], weights_of(kind, 2, ("", "_reverse")))
        assert y.shape == (4, 0, 2 * UNITS)
    assert [x.shape for x in attend(X[:, :0], MEMORY[:, :0])] == [(4, 0, 6), (0, 4, 7)]
    assert attend(X[:, :0], MEMORY[:, :0], need_weights=False)[0].shape == (4, 0, 6)


def test_no_steps_leave_the_state_as_it_is():
    state = random(1, 3, UNITS)
    assert_matches(nn.gru(X[:0], weights_of("gru"), state)[1], state)


GRU = weights_of("gru")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.lstm(X, GRU), r"lstm: expected weight_ih to be \[20, 6\], but found \[15, 6\]"),
        (lambda: nn.gru(X[..., :4], GRU), r"gru: expected weight_ih to be \[15, 4\]"),
        (lambda: nn.gru(X, GRU, random(1, 2, 5)), r"gru: expected the state to be \[1, 3, 5\]"),
        (lambda: nn.gru(X, {}), "gru: the weights lack weight_ih_l0"),
        (lambda: nn.gru(X, GRU | {"weight_hr_l0": X}), "no use for the weights weight_hr_l0"),
        (lambda: nn.gru(X, GRU | {"peepholes_l0": random(15)}), "only an LSTM has peepholes"),
        (lambda: nn.gru(X[0, 0], GRU), "gru: expected an input of 2 or 3 axes"),
        (lambda: nn.lstm(X, weights_of("lstm"), X), "lstm: expected a state of 2 arrays"),
        (lambda: attend(heads=4), "multi_head_attention: 4 heads do not divide a projection to 6"),
        (lambda: attend(heads=0), "0 heads do not divide"),
        (lambda: attend(weight=IN_WEIGHT[:14]), "the keys' 2 heads do not divide the queries' 3"),
        (lambda: attend(memory=MEMORY[:, :2]), r"expected the key to be \[7, 3, 6\]"),
        (lambda: attend(attn_mask=random(7, 4)), r"expected attn_mask to be \[4, 7\]"),
        (lambda: attend(extra=(random(6), None, False)), "bias_k and bias_v go together"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pippin.Error, match=message):
        call()
