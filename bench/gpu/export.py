"""PyTorch's tracing exporter, which unlike its default one needs no package but onnx.

It stops at opset 20. The two ops below give what the default one does for opset 23, and none of
the others that the cases use has changed its meaning since.
"""

import io
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.onnx.symbolic_helper import parse_args

TRACED_OPSET = 20
OPSET = 23


def _rms_norm(graph: Any, x: Any, shape: Any, gain: Any, epsilon: float) -> Any:
    """Over the last axis."""
    if gain.node().mustBeNone():
        ones = torch.ones(x.type().sizes()[-1], dtype=x.type().dtype())
        gain = graph.op("Constant", value_t=ones)
    return graph.op("RMSNormalization", x, gain, epsilon_f=epsilon).setType(x.type())


def _attention(
    graph: Any, q: Any, k: Any, v: Any, bias: Any, dropout: Any, is_causal: bool, *defaults: Any
) -> Any:
    """With the default scale, and values as wide as the queries."""
    operands = [q, k, v] if bias.node().mustBeNone() else [q, k, v, bias]
    return graph.op("Attention", *operands, is_causal_i=is_causal).setType(q.type())


def write_onnx(module: nn.Module, inputs: dict[str, Tensor], path: Path) -> None:
    symbolics = {
        "aten::rms_norm": parse_args("v", "v", "v", "f")(_rms_norm),
        "aten::scaled_dot_product_attention": parse_args(*"vvvvvbvv")(_attention),
    }
    traced: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of each size that it takes as fixed.
        for name, symbolic in symbolics.items():
            torch.onnx.register_custom_op_symbolic(name, symbolic, TRACED_OPSET)
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            traced,
            input_names=list(inputs),
            opset_version=TRACED_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(traced.getvalue())
    model.opset_import[0].version = OPSET
    onnx.save(model, path)
