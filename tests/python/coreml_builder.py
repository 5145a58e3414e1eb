"""Small Core ML packages for tests, written by coremltools."""

import contextlib
import io
from pathlib import Path

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import Function, Program, get_new_symbol, types
from coremltools.proto import Model_pb2

MODEL = "Data/com.apple.CoreML/model.mlmodel"
WEIGHTS = "Data/com.apple.CoreML/weights/weight.bin"


def placeholder(example, dynamic=False):
    shape = [get_new_symbol() if dynamic and size > 1 else size for size in example.shape]
    return mb.placeholder(shape, types.numpy_type_to_builtin_type(example.dtype.type))


def make_program(build, examples, target=ct.target.iOS18, dynamic=False):
    """`build` takes a variable for each example. Its results are called y0, y1 and so on."""
    inputs = {name: placeholder(np.asarray(array), dynamic) for name, array in examples.items()}
    with Function(inputs, opset_version=target) as function:
        results = build(**function.inputs)
        results = list(results) if isinstance(results, tuple | list) else [results]
        for number, result in enumerate(results):
            result.set_name(f"y{number}")
        function.set_outputs(results)
    program = Program()
    program.add_function("main", function)
    return program


def convert(program, **options):
    """With no optimisation, so that the package holds the ops that were built."""
    defaults = {
        "minimum_deployment_target": program.functions["main"].opset_version,
        "compute_precision": ct.precision.FLOAT32,
        "pass_pipeline": ct.PassPipeline.EMPTY,
        "skip_model_load": True,
    }
    with contextlib.redirect_stderr(io.StringIO()):  # Progress bars.
        return ct.convert(program, **(defaults | options))


def save(folder, program, **options):
    package = Path(folder) / "model.mlpackage"
    convert(program, **options).save(str(package))
    return package


def save_flexible(folder, build, examples, target=ct.target.iOS18):
    """Each size but 1 may be anything from 1 to 64."""

    def sizes(example):
        return [ct.RangeDim(1, 64, default=size) if size > 1 else 1 for size in example.shape]

    inputs = [ct.TensorType(name, sizes(x), x.dtype.type) for name, x in examples.items()]
    return save(folder, make_program(build, examples, target, dynamic=True), inputs=inputs)


def read_spec(package):
    return Model_pb2.Model.FromString((package / MODEL).read_bytes())


@contextlib.contextmanager
def editing(package):
    """Yields the package's `Model` message, and writes it back."""
    spec = read_spec(package)
    yield spec
    (package / MODEL).write_bytes(spec.SerializeToString())


def operations(spec, op_type=None):
    function = spec.mlProgram.functions["main"]
    ops = function.block_specializations[function.opset].operations
    return [op for op in ops if op_type in (None, op.type)]
