"""The ML Program's recurrent layers, against their equations in NumPy."""

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb

from coreml_builder import save_flexible
from onnx_builder import DEVICES, assert_matches, random

FEATURES, UNITS = 3, 5
ACTIVATIONS = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "hard_sigmoid": lambda x: (0.2 * x + 0.5).clip(0, 1),
    "tanh": np.tanh,
    "scaled_tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "linear": lambda x: x,
}


def weights(gates, *vectors, dtype=np.float32, **options):
    """An op's constants: its matrices, the named vectors, and the same for a backward direction."""
    generator = np.random.default_rng(gates)
    shapes = {"weight_ih": (gates * UNITS, FEATURES), "weight_hh": (gates * UNITS, UNITS)}
    shapes |= {name: (3 if name == "peephole" else gates) * UNITS for name in vectors}
    if options.get("direction") == "bidirectional":
        shapes |= {f"{name}_back": shape for name, shape in shapes.items()}
    return options | {k: generator.uniform(-1, 1, v).astype(dtype) for k, v in shapes.items()}


def activation(p, name, default):
    return ACTIVATIONS[p.get(name, default).lower()]


def rnn(p, x, h):
    sums = x @ p["weight_ih"].T + h @ p["weight_hh"].T + p.get("bias", 0)
    return [activation(p, "activation", "tanh")(sums)]


def gru(p, x, h):
    gate = activation(p, "recurrent_activation", "sigmoid")
    xr, xn, xu = np.split(x @ p["weight_ih"].T + p.get("input_bias", 0), 3, 1)
    hr, hn, hu = np.split(h @ p["weight_hh"].T + p.get("bias", 0), 3, 1)
    reset, update = gate(xr + hr), gate(xu + hu)
    if p.get("reset_after"):
        past = reset * hn
    else:
        past = np.split((reset * h) @ p["weight_hh"].T + p.get("bias", 0), 3, 1)[1]
    return [(1 - update) * activation(p, "activation", "tanh")(xn + past) + update * h]


def lstm(p, x, h, c):
    gate = activation(p, "recurrent_activation", "sigmoid")
    i, f, o, z = np.split(x @ p["weight_ih"].T + h @ p["weight_hh"].T + p.get("bias", 0), 4, 1)
    pi, pf, po = np.split(p.get("peephole", np.zeros(3)), 3)
    c = gate(f + pf * c) * c + gate(i + pi * c) * activation(p, "cell_activation", "tanh")(z)
    c = c.clip(-p.get("clip", np.inf), p.get("clip", np.inf))
    return [gate(o + po * c) * activation(p, "activation", "tanh")(c), c]


def unrolled(cell, p, xs, *state):
    if p.get("direction") == "bidirectional":
        halves = list(zip(*(np.split(part, 2, 1) for part in state), strict=True))
        back = {name.removesuffix("_back"): v for name, v in p.items() if name.endswith("_back")}
        ahead = unrolled(cell, p | {"direction": "forward"}, xs, *halves[0])
        behind = unrolled(cell, p | back | {"direction": "reverse"}, xs, *halves[1])
        behind[0] = behind[0][::-1]
        return [np.concatenate(pair, -1) for pair in zip(ahead, behind, strict=True)]
    sequence = []
    for x in xs[::-1] if p.get("direction") == "reverse" else xs:
        state = cell(p, x, *state)
        sequence.append(state[0])
    return [np.stack(sequence if p.get("output_sequence") else sequence[-1:]), *state]


def inputs_for(steps, batch, dtype=np.float32):
    h, c = random(2, batch, 2 * UNITS, dtype=dtype)
    return {"x": random(steps, batch, FEATURES, dtype=dtype), "h": h, "c": c}


def package_of(folder, layers, dtype=np.float32, target=ct.target.iOS18):
    def build(x, h, c):
        results = []
        for cell, p in layers:
            is_both = p.get("direction") == "bidirectional"
            state = [s if is_both else mb.split(x=s, num_splits=2, axis=1)[0] for s in (h, c)]
            if cell is lstm:
                results += mb.lstm(x=x, initial_h=state[0], initial_c=state[1], **p)
            elif cell is gru:
                results += mb.gru(x=x, initial_h=state[0], **p)
            else:
                results += mb.rnn(x=x, initial_h=state[0], **p)
        return results

    return save_flexible(folder, build, inputs_for(4, 2, dtype), target)


def assert_unrolls(package, layers, inputs, **tolerance):
    x, h, c = (array.astype(float) for array in inputs.values())
    expected = []
    for cell, p in layers:
        width = 2 * UNITS if p.get("direction") == "bidirectional" else UNITS
        state = [part[:, :width] for part in ([h, c] if cell is lstm else [h])]
        expected += unrolled(cell, p, x, *state)
    for device in DEVICES:
        results = pippin.load(package, devices=device).run(inputs).values()
        for actual, array in zip(results, expected, strict=True):
            assert_matches(actual, array.astype(inputs["x"].dtype), **tolerance)


SEQUENCE = {"output_sequence": True}
LAYERS = [
    (rnn, weights(1)),
    (rnn, weights(1, "bias", direction="reverse", activation="RELU", **SEQUENCE)),
    (gru, weights(3, direction="reverse")),
    (gru, weights(3, "bias", activation="sigmoid", recurrent_activation="tanh", **SEQUENCE)),
    (gru, weights(3, "bias", "input_bias", **SEQUENCE)),
    (gru, weights(3, "bias", "input_bias", reset_after=True, **SEQUENCE)),
    (lstm, weights(4, direction="reverse", **SEQUENCE)),
    (lstm, weights(4, "bias", "peephole", clip=0.4, activation="linear", **SEQUENCE)),
    (lstm, weights(4, recurrent_activation="hard_sigmoid", cell_activation="scaled_tanh")),
    (lstm, weights(4, "bias", "peephole", direction="bidirectional", **SEQUENCE)),
    (lstm, weights(4, "bias", direction="bidirectional")),
]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return package_of(tmp_path_factory.mktemp("layers"), LAYERS)


@pytest.mark.parametrize(("steps", "batch"), [(4, 2), (1, 1), (9, 7)])
def test_layers_follow_their_equations_at_any_size(package, steps, batch):
    assert_unrolls(package, LAYERS, inputs_for(steps, batch))


def test_a_state_for_another_batch_is_refused(package):
    with pytest.raises(pippin.Error, match="the first state does not fit the input"):
        pippin.load(package).run(inputs_for(4, 2) | {"x": random(4, 3, FEATURES)})


def test_a_state_that_is_filled_with_zeros_fits_any_batch(tmp_path):
    p = weights(4, "bias")

    def build(x):
        shape = mb.concat(values=[mb.gather(x=mb.shape(x=x), indices=0), UNITS], axis=0)
        zeros = mb.fill(shape=shape)
        return mb.lstm(x=x, initial_h=zeros, initial_c=zeros, **p)

    inputs = {"x": random(4, 2, FEATURES)}
    results = pippin.load(save_flexible(tmp_path, build, inputs)).run(inputs).values()
    expected = unrolled(lstm, p, inputs["x"], *np.zeros((2, 2, UNITS)))
    for actual, array in zip(results, expected, strict=True):
        assert_matches(actual, np.float32(array))


def test_layers_take_f16(tmp_path):
    cells = [(rnn, 1), (gru, 3), (lstm, 4)]
    layers = [(cell, weights(gates, "bias", dtype=np.float16)) for cell, gates in cells]
    package = package_of(tmp_path, layers, np.float16, ct.target.iOS17)
    assert_unrolls(package, layers, inputs_for(4, 2, np.float16), atol=1e-3)


def test_a_layer_takes_quantised_weights(tmp_path):
    p = weights(4, "bias")
    codes = {name: np.int8(p[name] * 127) for name in ("weight_ih", "weight_hh")}

    def build(x, h, c):
        stored = {
            name: mb.constexpr_blockwise_shift_scale(data=data, scale=np.float32([[1 / 128]]))
            for name, data in codes.items()
        }
        h, c = (mb.split(x=state, num_splits=2, axis=1)[0] for state in (h, c))
        return mb.lstm(x=x, initial_h=h, initial_c=c, **(p | stored))

    expanded = p | {name: data / 128 for name, data in codes.items()}
    inputs = inputs_for(4, 2)
    assert_unrolls(save_flexible(tmp_path, build, inputs), [(lstm, expanded)], inputs)
