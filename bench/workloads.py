"""What is timed, and who runs it. A new workload or contender is an entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.arrays import Array, Inputs
from bench.networks import decoder, exported, expressions, minilm, pruned, training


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
    precision: str = "f32"  # of the products, for the report


def _exported(network: exported.Network, *, coreml: bool = False) -> Workload:
    contenders = [Contender("pippin", network.onnx_file, "ONNX" if coreml else "")]
    if coreml:
        contenders.append(Contender("pippin", network.coreml_file, "Core ML"))
    contenders += [
        Contender("onnxruntime", network.onnx_file),
        Contender("openvino", network.onnx_file),
        Contender("pytorch.saved", network.pytorch_file),
    ]
    if network.shape[0] == 1:  # ncnn has no batches
        contenders.append(Contender("ncnn", network.ncnn_file))
    return Workload(
        network.name, network.flops, network.inputs, network.expected, 8, tuple(contenders)
    )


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


def _pruned(layer: pruned.Layer, rows: int) -> Workload:
    dense = pruned.DENSE
    contenders = (
        Contender("pippin", layer.onnx_file, "87.5% zeros"),
        Contender("pippin", dense.onnx_file, "dense", partial(dense.expected, rows)),
    )
    inputs, expected = partial(pruned.inputs, rows), partial(layer.expected, rows)
    return Workload(
        f"{layer.name}-{rows}", 2 * rows * pruned.SIZE**2, inputs, expected, 3, contenders
    )


def _trained(step: training.Step) -> Workload:
    contenders = (
        Contender("pippin.training", step.file),
        Contender("pytorch.training", step.file),
        Contender("pytorch.compiled_training", step.file, "torch.compile"),
    )
    return Workload(step.name, step.flops, step.inputs, step.expected, 4, contenders)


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
            Contender("pytorch.saved", decoder.pytorch_file),
        ),
    ),
    Workload(
        "decoder-bf16",
        decoder.FLOPS,
        decoder.inputs,
        decoder.expected,
        rounds=3,
        contenders=(
            Contender("pippin.bf16", decoder.coreml_file),
            Contender("openvino.bf16", decoder.onnx_file),
        ),
        precision="bf16",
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
    _exported(exported.RESNET18, coreml=True),
    _exported(exported.RESNET50),
    Workload(
        "resnet50-int8",
        exported.RESNET50.flops,
        exported.RESNET50.inputs,
        exported.RESNET50.expected,
        rounds=8,
        contenders=(
            Contender("pippin", exported.RESNET50.int8_onnx_file),
            Contender("onnxruntime", exported.RESNET50.int8_onnx_file),
        ),
        precision="int8",
    ),
    _exported(exported.MOBILENET),
    _exported(exported.UNET),
    _exported(exported.VIT),
    _exported(exported.LSTM),
    _exported(exported.LSTM_16),
    *(_pruned(layer, rows) for layer in pruned.LAYERS for rows in (1, 64)),
    *map(_fused, expressions.EXPRESSIONS),
    *map(_trained, training.STEPS),
)
