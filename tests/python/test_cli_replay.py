"""`PIPPIN_LOG=layers`, and `pippin replay` on what it prints."""

import numpy as np
import pippin
import pytest

from onnx_builder import make_model, node, one_op, random

PREFIX = "pippin: layers: "
LINE = (
    "matmul: %0 = input(type=f32[8, 64], strides=[2, 16]); "
    "%1 = weights(type=f32[64, 32], low=-0.2, high=0.2); %2 = matmul(%0, %1); %3 = output(%2)"
)


@pytest.fixture
def logged(monkeypatch, capfd):
    """Calls a function, and returns the layers that it logs and the warnings."""

    def call(function):
        with monkeypatch.context() as patch:
            patch.setenv("PIPPIN_LOG", "layers")
            function()
        lines = capfd.readouterr().err.splitlines()
        assert all(line.startswith(PREFIX) for line in lines)
        warnings = [line for line in lines if line.startswith(f"{PREFIX}warning: ")]
        return [line for line in lines if line not in warnings], "\n".join(warnings)

    return call


def running(model, **inputs):
    return lambda: pippin.load(model.SerializeToString(), devices="cpu").run(inputs)


def assert_replays(cli, line):
    report = cli.json("replay", line, "--runs", 2)
    assert report["passed"] and report["error"] <= report["tolerance"] <= 0.01
    assert report["kernels"] == [report["logged_kernel"]] == [line[len(PREFIX) :].split(":")[0]]
    assert len(report["samples_ms"]) == 2


def test_every_layer_of_a_package_replays(cli, logged, digits):
    model = pippin.load(digits, devices="cpu")
    inputs = {spec.name: np.ones(spec.shape, spec.dtype) for spec in model.inputs}
    lines, _ = logged(lambda: model.run(inputs))
    assert len(lines) > 3
    for line in lines:
        assert_replays(cli, line)
    assert logged(lambda: model.run(inputs)) == ([], "")  # It is bound already.


def test_every_layer_of_a_backward_pass_replays(cli, logged):
    def loss(w, x):
        y = pippin.nn.conv2d(x, w[0], padding=1)
        y = pippin.nn.conv2d(pippin.nn.max_pool2d(y, 2), w[1], stride=2)
        y = pippin.nn.batch_norm(y, None, None, training=True).reshape(2, 4, 4)
        y = pippin.nn.scaled_dot_product_attention(y, y, y, is_causal=True)
        return pippin.nn.rnn(y, {"weight_ih_l0": y[0], "weight_hh_l0": y[1]})[0].sum()

    gradient = pippin.compile(pippin.grad(loss), devices="cpu")
    lines, _ = logged(
        lambda: gradient([random(32, 32, 3, 3), random(4, 32, 2, 2)], random(2, 32, 8, 8))
    )
    backward = [line for line in lines if "_backward" in line]
    kernels = {"conv", "to_peaks", "winograd_gradient", "channel_sums", "attention_gradient"}
    assert kernels | {"recurrent_gradient"} <= {line.split(": ")[2] for line in backward}
    for line in backward:
        assert_replays(cli, line)


def test_a_line_has_shapes_types_options_and_the_source_op(logged):
    x, w = random(1, 2, 9), np.linspace(-1, 1, 18, dtype=np.float32).reshape(3, 2, 3)
    nodes = [node("Conv", "x w", "c", name="it's\nmine", strides=[2]), node("Relu", "c")]
    lines, warnings = logged(running(make_model(nodes, {"x": x}, {"w": w}), x=x))
    assert lines == [
        f"{PREFIX}conv: %0 = input(type=f32[1, 2, 9]); "
        "%1 = weights(type=f32[3, 2, 3], low=-1, high=1); "
        "%2 = conv(%0, %1, groups=1, strides=[2], dilations=[1], before=[0], after=[0])"
        " : f32[1, 3, 4]; %3 = constant(value=f32[]{0}); %4 = max(%2, %3); %5 = output(%4)"
        '  # Conv "it?s?mine"'
    ]
    assert warnings == ""


def test_a_line_says_which_form_of_its_kernel_ran(cli, logged):
    (line,), _ = logged(lambda: pippin.compile(pippin.matmul, devices="cpu")(*[random(8, 8)] * 2))
    assert line.startswith(f"{PREFIX}matmul:") and line.endswith(", as matvec")
    assert cli.json("replay", line, "--runs", 1)["steps"] == ["matvec"]


def test_copying_a_first_state_is_no_cause_for_a_warning(logged):
    weights = {"weight_ih_l0": random(8, 4), "weight_hh_l0": random(8, 8)}
    layer = pippin.compile(lambda x: pippin.nn.rnn(x, weights)[0], devices="cpu")
    lines, warnings = logged(lambda: layer(random(3, 2, 4)))
    assert any(line.startswith(f"{PREFIX}recurrent:") for line in lines)
    assert warnings == ""


def test_a_gather_gets_indices_in_range(cli, logged):
    function = pippin.compile(lambda i: pippin.nn.embedding(i, random(1, 40)), devices="cpu")
    lines, _ = logged(lambda: function(np.zeros(50, np.int64)))
    assert any(line.startswith(f"{PREFIX}gather:") for line in lines)
    for line in lines:
        assert_replays(cli, line)


def test_a_kernel_that_depends_on_dynamic_sizes_replays(cli, logged):
    x = random(1, 64, 32, 32)
    model = one_op("Conv", [x, random(64, 64, 3, 3)], shapes={"x": [1, 64, "h", "w"]})
    (line,), _ = logged(running(model, x=x))
    assert_replays(cli, line)


@pytest.mark.parametrize(
    ("function", "arguments", "warning"),
    [
        (lambda a: a @ a, [np.ones((4, 4), np.int32)], "reference kernel"),
        (lambda a, b: a @ b, [random(40, 40)] * 2, "packed in each run"),
        (lambda a: a[:, ::2] @ random(40, 40), [random(40, 80)], "6400 bytes are copied"),
        (
            lambda a: a + pippin.multiply(random(99, 1), random(99)),
            [random(2, 99, 99)],
            "weights are expanded",
        ),
        (lambda a: pippin.nn.layer_norm(a, [9], eps=0), [random(4, 9)], "epsilon is zero"),
        (
            lambda a: pippin.nn.conv1d(a, random(2, 2, 3), padding=3),
            [random(1, 2, 9)],
            "some windows see nothing else",
        ),
    ],
)
def test_warns(logged, function, arguments, warning):
    _, warnings = logged(lambda: pippin.compile(function, devices="cpu")(*arguments))
    assert warning in warnings


def test_the_report_as_text(cli):
    rows = dict(row.split(maxsplit=1) for row in cli("replay", LINE, "--runs", 3).splitlines())
    assert list(rows) == ["kernel", "steps", "error", "time", "rate"]
    assert rows["steps"] == "copy, matmul"
    assert "within the tolerance" in rows["error"] and "3 runs" in rows["time"]
    assert "though the line has conv" in cli("replay", "conv" + LINE[6:], "--runs", 1)


def test_a_mismatch_is_a_failure(cli):
    """A sum of products near the largest f32 overflows on its way, but not in the reference."""
    line = LINE.replace("-0.2", "-3e38").replace("0.2", "3e38")
    result = cli._run(["replay", line, "--runs", 1], {})
    assert result.returncode == 1
    assert "beyond the tolerance" in result.stdout and "differs" in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (LINE, "", "may have been cut off"),
        ("; %3 = output(%2)", "", "may have been cut off"),
        ("matmul:", "warning: a:", "it is a warning"),
        ("matmul:", "what is this:", "expected a kernel's name"),
        ("matmul(", "matmal(", 'part 3: there is no op "matmal"'),
        ("[64, 32]", "[63, 32]", "part 3: matmul: the inner sizes differ"),
        ("low=-0.2", "low=1", "part 2: there is no range from 1 to 0.2"),
        ("low=", "zeros=9, block=[3, 1], low=", "the block [3, 1] does not divide"),
        ("strides=[2, 16]", "strides=[1]", "the strides [1] do not suit f32[8, 64]"),
        ("output(%2)", "output(%2, strides=[1, 1])", "overlap"),
        ("[8, 64]", "[n, 64]", "n"),
    ],
)
def test_a_malformed_line_is_an_error(cli, old, new, problem):
    assert problem in cli.error("replay", LINE.replace(old, new))
