"""How the cost of loading grows with a graph's size, for several shapes of graph in both formats.

Each model is loaded in a process of its own. Time is that process's CPU time, and memory is the
growth of its peak resident set. It fails if ten times the ops cost over 15 times as much of either.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from coremltools.proto import FeatureTypes_pb2, MIL_pb2, Model_pb2
from numpy.typing import NDArray

from bench.arguments import count
from bench.table import format_table

MOST_GROWTH = 15
SHAPE = (1, 4, 4, 4)

LOAD = """
import re, sys, time, pippin
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
before, start = peak(), time.process_time()
pippin.load(sys.argv[1], devices="cpu", threads=1)
print(time.process_time() - start, peak() - before)
"""


class Op(NamedTuple):
    """Its result has the input's shape. An operand is a constant, or the place of an earlier op."""

    kind: str
    operands: tuple[int | NDArray[Any], ...]


INPUT = -1


def distinct(index: int, shape: tuple[int, ...] = (4,)) -> NDArray[Any]:
    """So that no two ops can be merged."""
    return np.full(shape, 2 + index, np.float32)


def chain(size: int) -> Iterator[Op]:
    """Elementwise ops, which all fuse into one kernel."""
    for i in range(size):
        yield Op("tanh", (i - 1,)) if i % 2 else Op("add", (i - 1, distinct(i)))


def wide(size: int) -> Iterator[Op]:
    """Half of the ops read the input, and the others are a tree that adds their results."""
    leaves = size // 2
    for i in range(leaves):
        yield Op("matmul", (INPUT, distinct(i, (4, 4))))
    for i in range(leaves - 1):
        yield Op("add", (2 * i, 2 * i + 1))


def residual(size: int) -> Iterator[Op]:
    """Blocks of a conv, a matmul and a softmax, each with a path around it."""
    for i in range(0, size, 5):
        yield Op("conv", (i - 1, distinct(i, (4, 4, 1, 1))))
        yield Op("relu", (i,))
        yield Op("matmul", (i + 1, distinct(i, (4, 4))))
        yield Op("softmax", (i + 2,))
        yield Op("add", (i - 1, i + 3))


def redundant(size: int) -> Iterator[Op]:
    """Copies of one op, which merge, in a chain of sums."""
    for i in range(0, size, 2):
        yield Op("relu", (INPUT,))
        yield Op("add", (i - 1, i))


def write_onnx(ops: list[Op], path: Path) -> Path:
    model = onnx.ModelProto(ir_version=10, opset_import=[onnx.helper.make_opsetid("", 21)])
    graph = model.graph
    graph.input.append(onnx.helper.make_tensor_value_info(f"v{INPUT}", 1, SHAPE))
    for i, (kind, operands) in enumerate(ops):
        node = graph.node.add(op_type=kind.title().replace("mul", "Mul"), output=[f"v{i}"])
        for operand in operands:
            if isinstance(operand, int):
                node.input.append(f"v{operand}")
                continue
            node.input.append(f"w{i}")
            graph.initializer.add(
                name=f"w{i}", data_type=1, dims=operand.shape, raw_data=operand.tobytes()
            )
    graph.output.add(name=f"v{len(ops) - 1}")
    path.with_suffix(".onnx").write_bytes(model.SerializeToString())
    return path.with_suffix(".onnx")


def mil_type(shape: tuple[int, ...]) -> Any:
    sizes = [{"constant": {"size": size}} for size in shape]
    tensor = {"dataType": MIL_pb2.FLOAT32, "rank": len(shape), "dimensions": sizes}
    return MIL_pb2.ValueType(tensorType=tensor)


def write_coreml(ops: list[Op], path: Path) -> Path:
    """Constants are written into the ops that use them, so the file has just those ops."""
    model = Model_pb2.Model(specificationVersion=8)
    first, last = f"v{INPUT}", f"v{len(ops) - 1}"
    array = {"shape": SHAPE, "dataType": FeatureTypes_pb2.ArrayFeatureType.FLOAT32}
    model.description.input.add(name=first, type={"multiArrayType": array})
    model.description.output.add(name=last, type={"multiArrayType": array})
    function = model.mlProgram.functions["main"]
    function.opset = "CoreML7"
    result_type = mil_type(SHAPE)
    function.inputs.add(name=first, type=result_type)
    block = function.block_specializations["CoreML7"]
    for i, (kind, operands) in enumerate(ops):
        op = block.operations.add(type=kind)
        op.outputs.add(name=f"v{i}", type=result_type)
        for name, operand in zip(
            ["x", "weight" if kind == "conv" else "y"], operands, strict=False
        ):
            argument = op.inputs[name].arguments.add()
            if isinstance(operand, int):
                argument.name = f"v{operand}"
            else:
                argument.value.type.CopyFrom(mil_type(operand.shape))
                argument.value.immediateValue.tensor.floats.values.extend(operand.ravel().tolist())
    block.outputs.append(last)
    path.with_suffix(".mlmodel").write_bytes(model.SerializeToString())
    return path.with_suffix(".mlmodel")


GRAPHS = {graph.__name__: graph for graph in (chain, wide, residual, redundant)}
FORMATS: dict[str, Callable[[list[Op], Path], Path]] = {"onnx": write_onnx, "coreml": write_coreml}


def cost_of_loading(model: Path, rounds: int) -> NDArray[Any]:
    """The least seconds, and the least megabytes."""
    command = [sys.executable, "-c", LOAD, str(model)]
    costs = [subprocess.check_output(command, text=True).split() for _ in range(rounds)]
    least: NDArray[Any] = np.array(costs, float).min(axis=0)
    return least


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.loading", description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--ops", type=count, default=100_000, help="default: %(default)s")
    parser.add_argument("--rounds", type=count, default=3, help="default: %(default)s")
    options = parser.parse_args()

    sizes = (options.ops // 10, options.ops)
    header = ["Graph", "Format", *(f"{size:,} ops" for size in sizes), "Time", "Memory"]
    rows = []
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for graph in options.graphs:
            for name in options.formats:
                models = (FORMATS[name](list(GRAPHS[graph](n)), Path(folder, "m")) for n in sizes)
                small, large = (cost_of_loading(model, options.rounds) for model in models)
                costs = [f"{seconds:.2f} s, {memory:.0f} MB" for seconds, memory in (small, large)]
                rows.append([graph, name, *costs, *(f"x {ratio:.1f}" for ratio in large / small)])
                worst = max(worst, *(large / small))
    print(format_table(header, rows, text_columns=2))
    return 0 if worst <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
