"""Devices, model structures and compute plans, as coremltools' own objects."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pippin import _core
from pippin._model import Model, Placement


@dataclass
class CpuProxy:
    name: str = "cpu"


@dataclass
class GpuProxy:
    name: str = ""


class NeuralEngineProxy:
    """coremltools imports the class, but no device of Pippin's is one."""


def devices_by_name() -> dict[str, Any]:
    from coremltools.models.compute_device import MLCPUComputeDevice, MLGPUComputeDevice

    return {
        name: MLCPUComputeDevice(CpuProxy(name))
        if kind == "cpu"
        else MLGPUComputeDevice(GpuProxy(name))
        for name, kind in _core.device_kinds().items()
    }


def devices() -> list[Any]:
    return list(devices_by_name().values())


def _is_constant(op_type: str) -> bool:
    return op_type == "const" or op_type.startswith("constexpr_")


class _FunctionPlan:
    """Hands out the rows of Pippin's plan to the operations, as they are met in order."""

    def __init__(self, model: Model) -> None:
        rows = [row for row in model.plan().placement if not _is_constant(row.operator)]
        total = sum(row.estimated_cost or 0 for row in rows) or 1
        # Each stage of a pipeline has its own names, so a name may come up again.
        self._rows: dict[tuple[str, str], deque[Placement]] = defaultdict(deque)
        for row in rows:
            share = (row.estimated_cost or 0) / total
            self._rows[row.operator, row.name].append(replace(row, estimated_cost=share))

    def place(self, op: Any) -> Placement | None:
        """As on a Mac, only a constant has none. An op that needs no kernel costs nothing."""
        if _is_constant(op.type):
            return None
        names = [output.name for output in op.outputs] or [""]
        if "name" in op.attributes:
            names = op.attributes["name"].immediateValue.tensor.strings.values
        rows = self._rows[op.type, names[0]]
        return rows.popleft() if rows else Placement(op.type, names[0], None, [], 0.0, None, None)


class PlanProxy:
    def __init__(self, spec: Any, load_function: Callable[[str], Model]) -> None:
        """Each function of a multifunction model has a plan of its own."""
        names = [function.name for function in spec.description.functions]
        plans = {name: _FunctionPlan(load_function(name)) for name in names or [""]}
        self.model_structure = _structure(spec, plans)
        self._devices = devices_by_name()

    def _device(self, name: str | None) -> Any:
        """The reference device, and an op without a kernel, count as the CPU."""
        return self._devices.get(name or "cpu", self._devices["cpu"])

    def get_compute_device_usage_for_mlprogram_operation(self, operation: Any) -> Any:
        from coremltools.models.compute_plan import MLComputePlanDeviceUsage

        if (row := operation.__proxy__) is None:
            return None
        supported = dict.fromkeys(map(self._device, row.supported or [row.preferred]))
        return MLComputePlanDeviceUsage(self._device(row.preferred), list(supported))

    def get_estimated_cost_for_mlprogram_operation(self, operation: Any) -> Any:
        from coremltools.models.compute_plan import MLComputePlanCost

        return operation.__proxy__ and MLComputePlanCost(operation.__proxy__.estimated_cost)

    def get_compute_device_usage_for_neuralnetwork_layer(self, layer: Any) -> None:
        """No model that loads has such a layer."""


def _structure(spec: Any, plans: dict[str, _FunctionPlan]) -> Any:
    from coremltools.models import compute_plan as api

    def named(variables: Any) -> list[Any]:
        value_type = api.MLModelStructureProgramValueType()
        return [api.MLModelStructureProgramNamedValueType(v.name, value_type) for v in variables]

    def binding(message: Any) -> Any:
        if message.HasField("value"):
            return api.MLModelStructureProgramBinding(None, api.MLModelStructureProgramValue())
        return api.MLModelStructureProgramBinding(message.name, None)

    def operation(op: Any, plan: _FunctionPlan | None) -> Any:
        inputs = {
            name: api.MLModelStructureProgramArgument([binding(b) for b in argument.arguments])
            for name, argument in sorted(op.inputs.items())
        }
        placement = plan.place(op) if plan else None
        blocks = [block(inner, plan) for inner in op.blocks]
        return api.MLModelStructureProgramOperation(
            inputs, op.type, named(op.outputs), blocks, placement
        )

    def block(message: Any, plan: _FunctionPlan | None) -> Any:
        operations = [operation(op, plan) for op in message.operations]
        return api.MLModelStructureProgramBlock(
            named(message.inputs), operations, list(message.outputs)
        )

    kind = spec.WhichOneof("Type")
    program = pipeline = None
    if kind == "mlProgram":
        functions = {}
        for name, function in sorted(spec.mlProgram.functions.items()):
            plan = plans.get(name, plans.get("") if name == "main" else None)
            body = block(function.block_specializations[function.opset], plan)
            functions[name] = api.MLModelStructureProgramFunction(named(function.inputs), body)
        program = api.MLModelStructureProgram(functions)
    elif kind.startswith("pipeline"):
        stages = spec.pipeline if kind == "pipeline" else getattr(spec, kind).pipeline
        names = stages.names or [f"model{index}" for index in range(len(stages.models))]
        sub_models = zip(names, (_structure(model, plans) for model in stages.models), strict=False)
        pipeline = api.MLModelStructurePipeline(list(sub_models))
    return api.MLModelStructure(neuralnetwork=None, program=program, pipeline=pipeline)
