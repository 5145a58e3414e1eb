"""Pippin as an `onnx.backend`, the interface through which ONNX's own tests run a runtime.

Keyword arguments are those of `pippin.load`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

import pippin

_DEVICES = {"CPU": "cpu", "CUDA": "cuda"}


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, model: pippin.Model) -> None:
        self.model = model
        self._outputs = base.namedtupledict("Outputs", [spec.name for spec in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name or in order, or one array. Outputs go by place or by name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [spec.name for spec in self.model.inputs]
            if len(values) != len(names):
                raise pippin.Error(
                    f"the model takes {len(names)} inputs, but was given {len(values)}"
                )
            inputs = dict(zip(names, values, strict=True))
        return tuple.__new__(self._outputs, self.model.run(inputs, **kwargs).values())


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        kind, colon, number = device.partition(":")
        if kind not in _DEVICES:
            raise pippin.Error(f'expected the device "CPU" or "CUDA", but found "{device}"')
        devices = "cpu" if kind == "CPU" else _DEVICES[kind] + colon + number
        options: dict[str, Any] = {"devices": devices}
        # ONNX's test runner passes its tolerances along.
        given = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return BackendRep(pippin.load(model.SerializeToString(), **(options | given)))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one op on arrays, in `opset_version` or else in the newest opset."""
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(
            arrays
        )

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            cls.run_node(helper.make_node("Neg", ["x"], ["y"]), [np.float32(0)], device)
        except pippin.Error:
            return False
        return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
