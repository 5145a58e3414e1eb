"""Where each fuzz target starts: the files, models and lines of the other tests."""

import codecs
import io
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from coremltools.converters.mil import Builder as mb
from PIL import Image

import small_models
import test_cli_ops
import test_coreml_compression
import test_coreml_ops
import test_onnx_files
import test_onnx_ops
from conformance import onnx_nodes
from conftest import ROOT
from coreml_builder import MODEL, WEIGHTS, make_program, save
from onnx_builder import make_model

CLASSIFIER = ROOT / "examples/classifier"
DIGITS = CLASSIFIER / "digits.mlpackage"
ARRAYS = [small_models.sample((2, 3), dtype) for dtype in small_models.DTYPES]


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def pippin(*arguments, **environment):
    command = [Path(os.environ["PIPPIN_BUILD_DIR"], "bin/pippin"), *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)


def cpp_strings():
    """Those of the C++ tests, with adjacent ones joined."""
    literal = r'"((?:[^"\\\n]|\\.)*)"'
    for source in sorted(ROOT.glob("tests/**/*_test.cpp")):
        for run in re.finditer(rf"(?:{literal}\s*)+", source.read_text()):
            yield codecs.escape_decode("".join(re.findall(literal, run[0])))[0]


def onnx():
    for nodes, x, constants, outputs, opset in (case.values for case in test_onnx_ops.CASES):
        shapes = {"x": [None] * x.ndim}
        model = make_model(nodes, {"x": x}, constants, outputs=outputs, opset=opset, shapes=shapes)
        yield model.SerializeToString()
    yield from (model.SerializeToString() for model in test_onnx_files.BAD_MODELS.values())
    yield from (case.model.SerializeToString() for case in onnx_nodes.all_cases())


def compressed_weights(x):
    weights = test_coreml_compression.small_weights()
    return [mb.mul(x=x, y=mb.cast(x=weight, dtype="fp32")) for weight in weights]


def control_flow(x):
    def append(i, items):
        item = mb.cond(pred=mb.less(x=i, y=1), _true_fn=lambda: mb.exp(x=x), _false_fn=lambda: x)
        return mb.add(x=i, y=1), mb.list_write(ls=items, index=i, value=item)

    first = (0, mb.make_list(init_length=1, elem_shape=x.shape))
    _, items = mb.while_loop(_cond=lambda i, _: mb.less(x=i, y=3), _body=append, loop_vars=first)
    return mb.list_read(ls=items, index=2)


def coreml():
    def flattened(package):
        weights = (package / WEIGHTS).read_bytes() if (package / WEIGHTS).exists() else b""
        return (package / MODEL).read_bytes() + b"<weights>" + weights

    yield flattened(DIGITS)
    one_for_each_op = {case.id: case.values[1:3] for case in test_coreml_ops.CASES}
    further = [(build, {"x": np.float32([1])}) for build in (compressed_weights, control_flow)]
    for build, inputs in [*one_for_each_op.values(), *further]:
        with tempfile.TemporaryDirectory() as folder:
            yield flattened(save(folder, make_program(build, inputs)))


def manifest():
    yield (DIGITS / "Manifest.json").read_bytes()


def npy():
    yield from (written(np.save, array) for array in ARRAYS)
    yield written(np.lib.format.write_array, ARRAYS[-1].astype(">f4", order="F"), version=(2, 0))


def npz():
    for write in (np.savez, np.savez_compressed):
        yield written(write, a=ARRAYS[0], b=ARRAYS[-1])
    with tempfile.TemporaryDirectory() as folder:  # Pippin writes the zip64 form.
        pippin("run", DIGITS, "-i", CLASSIFIER / "seven.png", "-o", f"{folder}/y.npz")
        yield Path(folder, "y.npz").read_bytes()


def safetensors_files():
    for array in ARRAYS:
        yield safetensors.numpy.save({"a": array, "b": array[0]}, metadata={"key": "value"})


def picture():
    seven = Image.open(CLASSIFIER / "seven.png").resize((9, 10))
    exif = Image.Exif()
    exif[0x112] = 6
    for mode in ("1", "L", "LA", "P", "RGBA", "I;16"):
        yield written(seven.convert(mode).save, "PNG", exif=exif)
    for mode, progressive in (("L", False), ("RGB", False), ("RGB", True), ("CMYK", False)):
        yield written(seven.convert(mode).save, "JPEG", exif=exif, progressive=progressive)


def case_table():
    yield test_cli_ops.table(delimiter=";").encode()
    header, *rows = pippin("ops", "support", "--output", "csv").stdout.splitlines(keepends=True)
    yield from (header + row for row in rows)


def log_line():
    log = pippin("bench", DIGITS, "--runs", "1", "--devices", "cpu", PIPPIN_LOG="layers").stderr
    yield from (line.removeprefix(b"pippin: layers: ") for line in log.splitlines())
    yield from (line for line in cpp_strings() if b"output(" in line)


def graph_text():
    yield from (text.replace(b";", b"\n") for text in cpp_strings() if b"input(name=" in text)


SEEDS = {
    "onnx": onnx,
    "coreml": coreml,
    "manifest": manifest,
    "npy": npy,
    "npz": npz,
    "safetensors": safetensors_files,
    "picture": picture,
    "case_table": case_table,
    "log_line": log_line,
    "graph_text": graph_text,
}
