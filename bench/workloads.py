"""What is timed, and who runs it. A new workload or contender is an entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.arrays import Array, Inputs
from bench.networks import decoder, expressions, minilm, resnet


@dataclass(frozen=True)
class Contender:
    runtime: str  # a module of `bench.runtimes`
    file: Callable[[], Path]
    variant: str = ""  # what sets this entry apart, for the report
    # Set if it runs another form of the network, which the others' speed is measured against.
    own_expected: Callable[[], Array] | None = None

    @property
    def library(self) -> str:
        return self.runtime.partition(".")[0]

    @property
    def name(self) -> str:
        return f"{self.library} ({self.variant})" if self.variant else self.library

    @property
    def is_peer(self) -> bool:
        return self.library != "pippin" or self.own_expected is not None


@dataclass(frozen=True)
class Workload:
    name: str
    flops: int  # 0 for work that is not measured by its arithmetic
    inputs: Callable[[], Inputs]
    expected: Callable[[], Array]
    rounds: int
    contenders: tuple[Contender, ...]
    # If set, a sample is one pass over these, and `inputs` serves only to measure the error.
    stream: Callable[[], list[Inputs]] | None = None


def _fused(expression: expressions.Expression) -> Workload:
    contenders = [
        Contender("pippin.expression", expression.file),
        Contender("pytorch.expression", expression.file),
        Contender("pytorch.compiled", expression.file, "torch.compile"),
    ]
    if expression.function is expressions.gate:
        contenders += [
            Contender("mlx", expression.file, "eager"),
            Contender("mlx.compiled", expression.file, "compiled"),
        ]
    return Workload(
        expression.name, 0, expression.inputs, expression.expected, 4, tuple(contenders)
    )


WORKLOADS = (
    Workload(
        "decoder",
        decoder.FLOPS,
        decoder.inputs,
        decoder.expected,
        rounds=3,
        contenders=(
            Contender("pippin", decoder.coreml_file),
            Contender("onnxruntime", decoder.onnx_file),
            Contender("openvino", decoder.onnx_file),
            Contender("pytorch.decoder", decoder.pytorch_file),
        ),
    ),
    Workload(
        "decoder-4bit",
        decoder.FLOPS,
        decoder.inputs,
        decoder.palettised_expected,
        rounds=3,
        contenders=(
            Contender("pippin", decoder.palettised_file, "4-bit"),
            Contender("pippin", decoder.coreml_file, "fp16", own_expected=decoder.expected),
        ),
    ),
    Workload(
        "minilm",
        minilm.flops(minilm.TOKENS),
        minilm.inputs,
        minilm.expected,
        rounds=8,
        contenders=(
            Contender("pippin", minilm.onnx_file),
            Contender("onnxruntime", minilm.onnx_file),
            Contender("openvino", minilm.fixed_onnx_file, "fixed shapes"),
            Contender("pytorch.minilm", minilm.pytorch_file),
        ),
    ),
    Workload(
        "minilm-stream",
        sum(map(minilm.flops, minilm.STREAM_LENGTHS)),
        minilm.inputs,
        minilm.expected,
        rounds=4,
        contenders=(
            Contender("pippin", minilm.onnx_file),
            Contender("onnxruntime", minilm.onnx_file),
            Contender("openvino", minilm.onnx_file),
            Contender("pytorch.minilm", minilm.pytorch_file),
        ),
        stream=minilm.stream,
    ),
    Workload(
        "resnet18",
        resnet.FLOPS,
        resnet.inputs,
        resnet.expected,
        rounds=8,
        contenders=(
            Contender("pippin", resnet.onnx_file, "ONNX"),
            Contender("pippin", resnet.coreml_file, "Core ML"),
            Contender("onnxruntime", resnet.onnx_file),
            Contender("openvino", resnet.onnx_file),
            Contender("pytorch.resnet", resnet.pytorch_file),
            Contender("ncnn", resnet.ncnn_file),
        ),
    ),
    *map(_fused, expressions.EXPRESSIONS),
)
