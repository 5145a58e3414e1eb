"""Past each limit of docs/limits.md, the refusal names it, and takes little time and memory."""

import io
import os
import struct
import subprocess
import zlib

import numpy as np
import onnx
import pippin
import pytest
from onnx import helper

import small_models
from onnx_builder import assert_matches, floats, ints, make_model, node, run
from small_models import saved

# The kernel ends a process that takes more. AddressSanitizer reserves terabytes.
CAPS = "-t 20" if "LD_PRELOAD" in os.environ else "-t 5 -d 65536"
X = {"x": floats(1, 2)}


def refusal(cli, *arguments):
    script = f'ulimit {CAPS} && exec "$@" --devices cpu --threads 1'
    command = ["bash", "-c", script, "bash", cli.program, "run", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    assert len(result.stderr) < 4096
    return result.stderr


def field(number, content):
    """A protobuf field of bytes, for messages that would be slow to build as objects."""
    wrapper = onnx.TensorProto(raw_data=content).SerializeToString()
    return bytes([number << 3 | 2]) + wrapper[1:]


def too_many_ops():
    return b"\x08\x0a\x42\x02\x10\x15" + field(7, field(1, field(4, b"Relu")) * (2**21 + 1))


def long_loop():
    body = field(1, field(4, b"Sin")) * (2**20 + 8)
    loop = field(4, b"Loop") + field(5, field(1, b"body") + b"\xa0\x01\x05" + field(6, body))
    return b"\x08\x0a\x42\x02\x10\x15" + field(7, field(1, loop))


def too_many_coreml_ops():
    def entry(key, value):
        return field(1, key) + field(2, value)

    block = field(3, field(1, b"relu")) * (2**21 + 1)
    function = field(2, b"CoreML8") + field(3, entry(b"CoreML8", block))
    program = field(2, entry(b"main", function))
    return b"\x08\x09\xb2\x1f" + field(1, program)[1:]  # The field is number 502.


def calls(depth, width):
    """Each function calls the next `width` times."""
    model = make_model([node("f0", "x", domain="own")], X)
    for level in range(depth + 1):
        op, domain = (f"f{level + 1}", "own") if level < depth else ("Relu", "")
        body = [node(op, f"v{i}", f"v{i + 1}", domain=domain) for i in range(width)]
        model.functions.append(
            helper.make_function("own", f"f{level}", ["v0"], [f"v{width}"], body, [])
        )
    return model


def growing_loops(depth):
    """Each loop's value grows, so its body is translated twice, and with it the loops within."""
    model = make_model([], X, {"turns": np.int64(2)}, outputs=f"y{depth}")
    graph = model.graph
    for level in range(depth, 0, -1):
        loop = graph.node.add(op_type="Loop", input=["turns", "", "x"], output=[f"y{level}"])
        graph = loop.attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
        graph.node.append(node("Concat", "carried x", "grown", axis=0))
        graph.input.extend(onnx.ValueInfoProto(name=name) for name in ("i", "on", "carried"))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in ("on", "grown"))
    return model


def nested_branches():
    graph = b""
    for _ in range(1000):
        branch = field(1, b"then_branch") + b"\xa0\x01\x05" + field(6, graph)
        graph = field(1, field(4, b"If") + field(5, branch))
    return b"\x08\x0a\x42\x02\x10\x15" + field(7, graph)


def doubling_formula():
    """The size becomes a polynomial of ever more terms."""
    nodes = [node("Shape", "x", "v0")]
    for i in range(40):
        nodes += [node("Add", f"v{i} one", f"u{i}"), node("Mul", f"u{i} u{i}", f"v{i + 1}")]
    nodes.append(node("ConstantOfShape", "v40"))
    return make_model(nodes, X, {"one": ints(1)}, shapes={"x": ["n"]})


def filled(*shape):
    return make_model([node("ConstantOfShape", "s")], {}, {"s": ints(*shape)})


MODELS = [
    ("more than 2097152 entries in one list", too_many_ops),
    ("more than 2097152 entries in one list", too_many_coreml_ops),
    ("more than 2097152 ops and values in the calls of functions", lambda: calls(30, 2)),
    ("more than 32 levels of nested functions", lambda: calls(1000, 1)),
    ("more than 2097152 ops to translate", lambda: growing_loops(30)),
    ("more than 2097152 ops to translate", long_loop),
    ("more than 32 levels of nested graphs", nested_branches),
    ("more than 16384 inputs of one op", lambda: make_model([node("Sum", "x " * 16385)], X)),
    ("more than 16384 outputs", lambda: make_model([], X, outputs="x " * 16385)),
    ("formula is too complex", doubling_formula),
    ("13 axes, but at most 12", lambda: filled(*[1] * 13)),
    ("more than 2^48 elements", lambda: filled(2**24, 2**24, 2)),
    ("out of memory: 1125899906842624 bytes are needed", lambda: filled(2**24, 2**24)),
]


@pytest.mark.parametrize(("message", "build"), MODELS, ids=[row[0] for row in MODELS])
def test_a_model_past_a_limit(cli, tmp_path, message, build):
    model = build()
    content = model if isinstance(model, bytes) else model.SerializeToString()
    assert message in refusal(cli, saved(tmp_path / "model", content))


def npy_header(*shape):
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def png_header(width, height):
    def chunk(content):
        return struct.pack(f">I{len(content)}sI", len(content) - 4, content, zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT") + chunk(b"IEND")


INPUTS = {
    "13 axes, but at most 12": npy_header(*[1] * 13),
    "more than 2^48 elements": npy_header(2**24, 2**24, 2),
    "is cut off: f32[65536, 65536] takes 17179869184 bytes": npy_header(2**16, 2**16),
    "16385 x 16384 pixels, but at most 268435456": png_header(16385, 16384),
}


@pytest.mark.parametrize("message", INPUTS)
def test_an_input_past_a_limit(cli, tmp_path, digits, message):
    assert message in refusal(cli, digits, "-i", saved(tmp_path / "x", INPUTS[message]))


def test_a_safetensors_header_past_the_limit(cli, tmp_path, digits):
    path = saved(tmp_path / "x", struct.pack("<Q", 100_000_001) + b"{")
    os.truncate(path, 100_000_009)
    assert "header of more than 100000000 bytes" in refusal(cli, digits, "-i", path)


def test_a_nest_may_have_a_hundred_levels():
    nest, first = np.ones(1), pippin.compile(lambda nest: pippin.zeros(1))
    for _ in range(100):
        nest = [nest]
    assert first(nest) == 0
    with pytest.raises(pippin.Error, match="more than 100 levels"):
        first([nest])


def test_what_is_just_within_the_limits_runs():
    x = np.ones([1] * 12, np.float32)
    assert_matches(pippin.load(small_models.identity(rank=12)).run({"x": x})["y"], x)
    assert_matches(run(calls(31, 1), X)[0], X["x"])
    assert_matches(run(calls(6, 2), X)[0], X["x"])
    assert_matches(run(growing_loops(4), X)[0], np.tile(X["x"], 3))


def test_a_plan_lists_every_op_though_too_many_merged_to_follow():
    copies = [node("Exp", "x", f"v{i}") for i in range(300)]
    model = make_model([*copies, node("Sum", " ".join(f"v{i}" for i in range(300)))], X)
    assert_matches(run(model, X)[0], 300 * np.exp(X["x"]))
    rows = pippin.load(model.SerializeToString(), devices="cpu").plan().placement
    assert [row.preferred for row in rows] == ["cpu"] * 256 + [None] * 44 + ["cpu"]
