# mypy: allow-untyped-calls
"""MiniLM in Transformers, from a folder of configuration and weights."""

from pathlib import Path

import torch
from transformers import BertModel
from transformers.utils import logging

from bench.runtimes import Run
from bench.runtimes.pytorch import describe, eager

__all__ = ["build", "describe", "load"]


def build(path: Path) -> torch.nn.Module:
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    # The ONNX file has no pooler, so PyTorch isn't made to run one.
    module: torch.nn.Module = BertModel.from_pretrained(path, add_pooling_layer=False)
    return module.eval().requires_grad_(False)


def load(path: Path, threads: int) -> Run:
    module = build(path)
    return eager(lambda ids, mask, types: module(ids, mask, types).last_hidden_state, threads)
