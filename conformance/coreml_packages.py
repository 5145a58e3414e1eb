"""Pretrained networks in PyTorch, and converted by coremltools with its default fp16 precision."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import coremltools as ct
import coremltools.optimize.coreml as cto
import numpy as np
import timm
import torch
import transformers

from bench.cache import cached
from conformance import torchscript

DISTILBERT = "distilbert/distilbert-base-uncased"
WHISPER = "openai/whisper-tiny"
GPT2 = "openai-community/gpt2"
GPT2_CONTEXT = 64
MASKED = -1e4  # Added to the scores of what must not be attended to. It fits in fp16.

# The modes that need no clustering, which would take many minutes.
COMPRESSIONS = {
    "palettised": (
        cto.palettize_weights,
        cto.OpPalettizerConfig("uniform", nbits=8, granularity="per_grouped_channel", group_size=8),
    ),
    "pruned": (cto.prune_weights, cto.OpMagnitudePrunerConfig(target_sparsity=0.5)),
    "quantised": (cto.linear_quantize_weights, cto.OpLinearQuantizerConfig(mode="linear")),
}


def _package(name: str, make: Callable[[], Any]) -> Path:
    return cached(f"{name}.mlpackage", lambda path: make().save(str(path)))


def _convert(module: torch.nn.Module, example: tuple[torch.Tensor, ...], **options: Any) -> Any:
    torchscript.restore()
    traced = torch.jit.trace(module.eval(), example, check_trace=False)
    target = ct.target.iOS18
    return ct.convert(traced, minimum_deployment_target=target, skip_model_load=True, **options)


class ResNet50(torch.nn.Module):
    """From levels between 0 and 1 to the probabilities of ImageNet's classes."""

    def __init__(self) -> None:
        super().__init__()
        self.network = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True).eval()
        self.mean, self.deviation = (
            torch.tensor(self.network.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std")
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.network((image - self.mean) / self.deviation).softmax(-1)


@cache
def imagenet_labels() -> list[str]:
    """Each begins with its synset, since some classes share a description."""
    info = timm.data.ImageNetInfo()
    return [f"{name} {info.label_name_to_description(name)}" for name in info.label_names()]


def resnet50() -> Path:
    def make() -> Any:
        example = torch.zeros(1, 3, 224, 224)
        return _convert(
            ResNet50(),
            (example,),
            inputs=[ct.ImageType("image", example.shape, scale=1 / 255)],
            classifier_config=ct.ClassifierConfig(imagenet_labels()),
        )

    return _package("resnet50", make)


def compressed_resnet50(compression: str) -> tuple[Path, Path]:
    """The package, and coremltools' own decompressed copy of it."""

    def read(path: Path) -> Any:
        return ct.models.MLModel(str(path), skip_model_load=True)

    compress, config = COMPRESSIONS[compression]
    name = f"resnet50-{compression}"
    small = _package(name, lambda: compress(read(resnet50()), cto.OptimizationConfig(config)))
    return small, _package(f"{name}-decompressed", lambda: cto.decompress_weights(read(small)))


def distilbert_module() -> Any:
    return transformers.AutoModel.from_pretrained(DISTILBERT).eval()


def distilbert() -> Path:
    class Encoder(torch.nn.Module):
        """transformers' own way of widening a mask cannot be traced."""

        def __init__(self) -> None:
            super().__init__()
            self.network = distilbert_module()

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            return self.network(ids, (1 - mask[:, None, None, :].float()) * MASKED)[0]

    def make() -> Any:
        example = torch.ones(1, 8, dtype=torch.int32)
        shape = (1, ct.RangeDim(1, 512, default=8))
        inputs = [ct.TensorType(name, shape, np.int32) for name in ("input_ids", "attention_mask")]
        return _convert(
            Encoder(), (example, example), inputs=inputs, outputs=[ct.TensorType("hidden")]
        )

    return _package("distilbert", make)


class WhisperEncoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = transformers.WhisperModel.from_pretrained(WHISPER).encoder.eval()

    def forward(self, mel: torch.Tensor) -> torch.Tensor:
        return self.network(mel)[0]


def whisper_encoder() -> Path:
    def make() -> Any:
        example = torch.zeros(1, 80, 3000)
        inputs, outputs = [ct.TensorType("mel", example.shape)], [ct.TensorType("hidden")]
        return _convert(WhisperEncoder(), (example,), inputs=inputs, outputs=outputs)

    return _package("whisper-tiny-encoder", make)


def gpt2_module() -> Any:
    return transformers.GPT2LMHeadModel.from_pretrained(GPT2).eval()


class CachingGpt2(torch.nn.Module):
    """Takes new tokens, and a mask of them against all so far, whose width says where they go."""

    def __init__(self) -> None:
        super().__init__()
        self.network = gpt2_module().transformer
        config = self.network.config
        self.heads, self.width = config.n_head, config.n_embd // config.n_head
        for name in "keys", "values":
            shape = config.n_layer, 1, self.heads, GPT2_CONTEXT, self.width
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        network, end = self.network, mask.shape[-1]
        start = end - ids.shape[-1]
        x = network.wte(ids) + network.wpe.weight[start:end]
        for layer, block in enumerate(network.h):
            projected = block.attn.c_attn(block.ln_1(x)).view(1, -1, 3 * self.heads, self.width)
            query, key, value = projected.transpose(1, 2).chunk(3, dim=1)
            self.keys[layer, :, :, start:end] = key
            self.values[layer, :, :, start:end] = value
            attended = torch.nn.functional.scaled_dot_product_attention(
                query, self.keys[layer, :, :, :end], self.values[layer, :, :, :end], mask
            )
            x = x + block.attn.c_proj(
                attended.transpose(1, 2).reshape(1, -1, self.heads * self.width)
            )
            x = x + block.mlp(block.ln_2(x))
        return torch.nn.functional.linear(network.ln_f(x[:, -1]), network.wte.weight)


def gpt2() -> Path:
    def make() -> Any:
        module = CachingGpt2()
        new, so_far = ct.RangeDim(1, GPT2_CONTEXT), ct.RangeDim(1, GPT2_CONTEXT)
        cache = ct.TensorType(shape=module.keys.shape, dtype=np.float16)
        return _convert(
            module,
            (torch.zeros(1, 2, dtype=torch.int32), torch.zeros(1, 1, 2, 5)),
            inputs=[
                ct.TensorType("input_ids", (1, new), np.int32),
                ct.TensorType("mask", (1, 1, new, so_far), np.float16),
            ],
            outputs=[ct.TensorType("logits", dtype=np.float32)],
            states=[ct.StateType(cache, name) for name in ("keys", "values")],
        )

    return _package("gpt2-stateful", make)
