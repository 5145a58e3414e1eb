"""Devices and compute plans, as coremltools' own objects."""

from typing import Any


class CpuProxy:
    pass


class GpuProxy:
    pass


class NeuralEngineProxy:
    """coremltools imports the class. There is never an instance."""


def devices() -> list[Any]:
    from coremltools.models.compute_device import MLCPUComputeDevice

    return [MLCPUComputeDevice(CpuProxy())]


class PlanProxy:
    pass
