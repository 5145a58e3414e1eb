"""A pretrained ResNet-18 on one 224 x 224 picture."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from bench.arrays import Array, Inputs
from bench.cache import cached

if TYPE_CHECKING:
    import torch

SHAPE = (1, 3, 224, 224)

# Two for each multiply-add of direct convolution. A Winograd kernel does fewer, so it can show
# more than 100% of the peak.
FLOPS = 2 * 1_814_073_344


def inputs() -> Inputs:
    """A seeded picture that fp16 holds exactly, so that every file gets the same values."""
    image = np.random.default_rng(0).standard_normal(SHAPE)
    return {"image": image.astype(np.float16).astype(np.float32)}


def expected() -> Array:
    """The logits for `inputs()`, computed by PyTorch in f64."""
    logits: Array = _module().double()(_example().double()).numpy()
    return logits


def pytorch_file() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def onnx_file() -> Path:
    def write(path: Path) -> None:
        import torch

        torch.onnx.export(
            _module(),
            (_example(),),
            path,
            input_names=["image"],
            output_names=["logits"],
            opset_version=18,
            external_data=False,
        )

    return cached("resnet18.onnx", write)


def coreml_file(precision: Literal["f32", "f16"] = "f32") -> Path:
    """A package whose weights, values, input and output all have the given precision."""

    def write(path: Path) -> None:
        import coremltools as ct
        import torch

        dtype = {"f32": np.float32, "f16": np.float16}[precision]
        ct.convert(
            torch.export.export(_module(), (_example(),)).run_decompositions({}),
            inputs=[ct.TensorType("image", SHAPE, dtype=dtype)],
            outputs=[ct.TensorType("logits", dtype=dtype)],
            compute_precision=ct.precision(np.dtype(dtype).name),
            minimum_deployment_target=ct.target.iOS18,
            skip_model_load=True,
        ).save(str(path))

    return cached(f"resnet18-{precision}.mlpackage", write)


def ncnn_file() -> Path:
    """The `.param` file; its f32 weights lie beside it, in a `.bin` file of the same name."""

    def write(folder: Path) -> None:
        import pnnx

        folder.mkdir()
        # pnnx writes its files beside the model that it is given.
        (folder / "resnet18.onnx").symlink_to(onnx_file())
        command = [pnnx.EXEC_PATH, "resnet18.onnx", "fp16=0"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    return cached("resnet18-ncnn", write) / "resnet18.ncnn.param"


def _module() -> torch.nn.Module:
    from bench.runtimes.pytorch.resnet import build

    return build(pytorch_file())


def _example() -> torch.Tensor:
    import torch

    return torch.from_numpy(inputs()["image"])
