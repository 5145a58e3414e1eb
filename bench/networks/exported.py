"""Networks of one input that are PyTorch modules, from which every other file is exported."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from bench.arrays import Array, Inputs
from bench.cache import cached

if TYPE_CHECKING:
    import torch

_CALIBRATION_SEEDS = range(1, 5)


@dataclass(frozen=True)
class Network:
    name: str
    module: str  # a function of `bench.networks.modules`
    shape: tuple[int, ...]
    # Of convs, linear layers and attention, done directly. A Winograd kernel does fewer, so it can
    # show more than 100% of the peak.
    multiply_adds: int
    input_name: str = "image"
    output_name: str = "logits"

    @property
    def flops(self) -> int:
        return 2 * self.multiply_adds

    def inputs(self, seed: int = 0) -> Inputs:
        """Seeded values that fp16 holds exactly, so that every file gets the same ones."""
        values = np.random.default_rng(seed).standard_normal(self.shape)
        return {self.input_name: values.astype(np.float16).astype(np.float32)}

    def expected(self) -> Array:
        """The output for `inputs()`, computed by PyTorch in f64."""

        def write(path: Path) -> None:
            np.save(path, self._load().double()(self._example().double()).numpy())

        return np.asarray(np.load(cached(f"{self.name}-expected.npy", write)))

    def pytorch_file(self) -> Path:
        def write(path: Path) -> None:
            import torch

            from bench.networks import modules

            torch.manual_seed(0)
            torch.save(getattr(modules, self.module)().eval().requires_grad_(False), path)

        return cached(f"{self.module}.pt", write)

    def onnx_file(self) -> Path:
        def write(path: Path) -> None:
            import torch

            torch.onnx.export(
                self._load(),
                (self._example(),),
                path,
                input_names=[self.input_name],
                output_names=[self.output_name],
                opset_version=20,  # the first with GELU as one op
                external_data=False,
            )

        return cached(f"{self.name}.onnx", write)

    def int8_onnx_file(self) -> Path:
        """A quantise-dequantise graph: u8 activations, and s8 weights with a scale a channel."""

        def write(path: Path) -> None:
            from onnxruntime import quantization

            batches = map(self.inputs, _CALIBRATION_SEEDS)

            class Reader(quantization.CalibrationDataReader):
                def get_next(self) -> Inputs | None:
                    return next(batches, None)

            quantization.quantize_static(
                self.onnx_file(),
                path,
                Reader(),
                quant_format=quantization.QuantFormat.QDQ,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )

        return cached(f"{self.name}-int8.onnx", write)

    def coreml_file(self, precision: Literal["f32", "f16"] = "f32") -> Path:
        """A package whose weights, values, input and output all have the given precision."""

        def write(path: Path) -> None:
            import coremltools as ct
            import torch

            dtype = {"f32": np.float32, "f16": np.float16}[precision]
            ct.convert(
                torch.export.export(self._load(), (self._example(),)).run_decompositions({}),
                inputs=[ct.TensorType(self.input_name, self.shape, dtype=dtype)],
                outputs=[ct.TensorType(self.output_name, dtype=dtype)],
                compute_precision=ct.precision(np.dtype(dtype).name),
                minimum_deployment_target=ct.target.iOS18,
                skip_model_load=True,
            ).save(str(path))

        return cached(f"{self.name}-{precision}.mlpackage", write)

    def ncnn_file(self) -> Path:
        """The `.param` file; its f32 weights lie beside it, in a `.bin` file of the same name."""

        def write(folder: Path) -> None:
            import pnnx
            from torch.jit._trace import trace  # which PyTorch 2.16 no longer exports

            # From TorchScript, pnnx finds whole layers, such as attention, that ONNX spells out.
            folder.mkdir()
            trace(self._load(), self._example(), check_trace=False).save(
                folder / f"{self.module}.pt"
            )
            shape = ",".join(map(str, self.shape))
            command = [pnnx.EXEC_PATH, f"{self.module}.pt", f"inputshape=[{shape}]", "fp16=0"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            for file in list(folder.iterdir()):
                if ".ncnn." not in file.name:
                    file.unlink()

        return cached(f"{self.name}-ncnn", write) / f"{self.module}.ncnn.param"

    def _load(self) -> torch.nn.Module:
        from bench.runtimes.pytorch.saved import build

        return build(self.pytorch_file())

    def _example(self) -> torch.Tensor:
        import torch

        return torch.from_numpy(self.inputs()[self.input_name])


_PICTURE = (1, 3, 224, 224)
_LSTM_STEP = 4 * 512 * (256 + 512) + 4 * 512 * (512 + 512)

RESNET18 = Network("resnet18", "resnet18", _PICTURE, 1_814_073_344)
RESNET50 = Network("resnet50", "resnet50", _PICTURE, 4_089_184_256)
MOBILENET = Network("mobilenetv2", "mobilenetv2", _PICTURE, 300_774_272)
UNET = Network("unet", "unet", (1, 3, 256, 256), 12_073_304_064)
VIT = Network("vit", "vit", _PICTURE, 17_563_828_224)
LSTM = Network("lstm", "lstm", (1, 100, 256), 100 * _LSTM_STEP, "sequence", "states")
LSTM_16 = Network("lstm-16", "lstm", (16, 100, 256), 1600 * _LSTM_STEP, "sequence", "states")
