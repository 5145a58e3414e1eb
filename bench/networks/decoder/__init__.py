"""The tile decoder: an image VAE's transformer decoder, with seeded random weights.

`reference`, `coreml` and `pytorch` are the same network on the same weights. The first two need
no PyTorch, so a test can do this:

    weights, latent = random_weights(SMALL), random_latent(SMALL)
    coreml.write_package(weights, folder / "decoder.mlpackage")
    picture = reference.forward(weights, latent)
"""

from pathlib import Path

import numpy as np

from bench.arrays import Array, Inputs
from bench.cache import cached
from bench.networks.decoder import reference
from bench.networks.decoder.config import FULL, SMALL
from bench.networks.decoder.palettes import palettised
from bench.networks.decoder.weights import random_latent, random_weights

__all__ = ["FULL", "SMALL", "palettised", "random_latent", "random_weights"]

FLOPS = FULL.flops


def inputs() -> Inputs:
    return {"latent": random_latent(FULL).astype(np.float32)}


def expected() -> Array:
    """The picture for `inputs()` in f64, which is kept because it takes a minute to compute."""

    def write(path: Path) -> None:
        np.save(path, reference.forward(random_weights(FULL), random_latent(FULL)))

    return np.asarray(np.load(cached("decoder-expected.npy", write)))


def coreml_file(*, small: bool = False) -> Path:
    def write(path: Path) -> None:
        from bench.networks.decoder.coreml import write_package

        write_package(random_weights(SMALL if small else FULL), path)

    return cached("decoder-small.mlpackage" if small else "decoder.mlpackage", write)


def palettised_expected() -> Array:
    def write(path: Path) -> None:
        np.save(path, reference.forward(palettised(random_weights(FULL)), random_latent(FULL)))

    return np.asarray(np.load(cached("decoder-4bit-expected.npy", write)))


def palettised_file() -> Path:
    def write(path: Path) -> None:
        from bench.networks.decoder.coreml import write_package

        write_package(palettised(random_weights(FULL)), path)

    return cached("decoder-4bit.mlpackage", write)


def onnx_file() -> Path:
    def write(folder: Path) -> None:
        from bench.networks.decoder.pytorch import write_onnx

        folder.mkdir()
        write_onnx(random_weights(FULL), folder / "decoder.onnx")

    return cached("decoder-onnx", write) / "decoder.onnx"


def pytorch_file() -> Path:
    def write(path: Path) -> None:
        import torch

        from bench.networks.decoder.pytorch import Decoder

        torch.save(Decoder(random_weights(FULL)), path)

    return cached("decoder.pt", write)
