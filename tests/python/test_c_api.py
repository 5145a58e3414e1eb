"""The C API, from programs outside the tree."""

import re
import shlex
import shutil
from pathlib import Path

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types

import small_models as models
from coreml_builder import make_program, save
from test_install import run

CLIENT = Path(__file__).parents[1] / "c"
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


@pytest.fixture(scope="module")
def client_models(tmp_path_factory):
    specs = [mb.TensorSpec((1, 3)), mb.StateTensorSpec((1, 3), types.fp16)]

    @mb.program(input_specs=specs, opset_version=ct.target.iOS18)
    def stateful(x, total):
        added = mb.add(x=mb.read_state(input=total), y=mb.cast(x=x, dtype="fp16"))
        return mb.cast(x=mb.coreml_update_state(state=total, value=added), dtype="fp32", name="y")

    half = np.full((1, 3), 0.5, np.float32)
    biased = make_program(lambda x, bias: mb.add(x=x, y=bias), {"x": half, "bias": half})
    inputs = [ct.TensorType("x", (1, 3)), ct.TensorType("bias", (1, 3), default_value=half)]
    return [
        models.saved(tmp_path_factory.mktemp("plain") / "model.onnx", models.sum_and_difference()),
        save(tmp_path_factory.mktemp("stateful"), stateful),
        save(tmp_path_factory.mktemp("biased"), biased, inputs=inputs),
    ]


@pytest.mark.parametrize("header", ["as released", "as installed"])
def test_a_program_from_the_first_release_still_works(library, client_models, header, tmp_path):
    folder = str(library.parent)
    flags = run("pkg-config", "--cflags", "--libs", "pippin", PKG_CONFIG_PATH=f"{folder}/pkgconfig")
    first = [f"-I{CLIENT}"] if header == "as released" else []
    run("cc", *STRICT, CLIENT / "client.c", *first, *shlex.split(flags), "-o", tmp_path / "client")
    printed = run(tmp_path / "client", *client_models, LD_LIBRARY_PATH=folder)
    assert printed == f"{pippin.__version__}\n"


def test_that_program_calls_every_function_of_its_header():
    declared = re.findall(r"(pippin_\w+)\(", (CLIENT / "pippin/pippin.h").read_text())
    assert set(declared) == set(re.findall(r"(pippin_\w+)\(", (CLIENT / "client.c").read_text()))


def test_the_example_builds_in_a_c_project_and_agrees_with_python(
    prefix, examples, digits, tmp_path
):
    source = shutil.copytree(examples / "c", tmp_path / "c")
    run("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", source / "build")

    drawing = re.findall(r'"([.#]{8})"', (source / "classify.c").read_text())
    cells = np.float32([[255 * (cell == "#") for cell in row] for row in drawing])
    image = cells.repeat(4, axis=0).repeat(4, axis=1)[None, None]
    (scores,) = pippin.load(digits).run({"image": image})["classLabel_probs"]
    assert run(source / "build/classify", digits) == f"three ({scores[3]:.1%})\n"
