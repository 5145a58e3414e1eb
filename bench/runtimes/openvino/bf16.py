"""OpenVINO with its hint to compute in bf16."""

from functools import partial

from bench.runtimes import openvino

describe = openvino.describe
load = partial(openvino.load, precision="bf16")
