"""The all-MiniLM-L6-v2 sentence encoder, as it lies in the Hugging Face cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.arrays import Array, Inputs
from bench.cache import cached

TOKENS = 128
LAYERS, WIDTH, HIDDEN = 6, 384, 1536

STREAM_LENGTHS: list[int] = np.random.default_rng(0).integers(8, 257, 100).tolist()

# BERT's vocabulary: special and unused tokens come first, and padding is 0.
_WORDS = range(1000, 30522)


def flops(tokens: int) -> int:
    """Two for each multiply-add of the linear layers and of attention."""
    return 2 * LAYERS * tokens * WIDTH * (4 * WIDTH + 2 * HIDDEN + 2 * tokens)


def inputs(lengths: Sequence[int] = (TOKENS,)) -> Inputs:
    """A batch of seeded sentences of these lengths, padded to the longest."""
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, np.newaxis]).astype(np.int64)
    words = np.random.default_rng(0).integers(_WORDS.start, _WORDS.stop, mask.shape)
    return {"input_ids": words * mask, "attention_mask": mask, "token_type_ids": 0 * mask}


def stream() -> list[Inputs]:
    """Sentences one at a time, with more lengths than a runtime is likely to keep plans for."""
    return [inputs([length]) for length in STREAM_LENGTHS]


def expected() -> Array:
    """The last hidden state for `inputs()`, computed by PyTorch in f64."""
    import torch

    from bench.runtimes.pytorch.minilm import build

    tensors = {name: torch.from_numpy(array) for name, array in inputs().items()}
    return np.asarray(build(pytorch_file()).double()(**tensors).last_hidden_state)


def onnx_file() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def fixed_onnx_file() -> Path:
    """The same file with the shapes of `inputs()` declared, which OpenVINO runs a little faster."""

    def write(path: Path) -> None:
        import onnx

        model = onnx.load(onnx_file())
        for declared in model.graph.input:
            batch, length = declared.type.tensor_type.shape.dim
            batch.dim_value, length.dim_value = 1, TOKENS
        onnx.save(model, path)

    return cached("minilm-fixed.onnx", write)


def pytorch_file() -> Path:
    """The folder that holds the configuration and the weights."""
    from huggingface_hub import hf_hub_download

    repository = "sentence-transformers/all-MiniLM-L6-v2"
    hf_hub_download(repository, "config.json")
    return Path(hf_hub_download(repository, "model.safetensors")).parent
