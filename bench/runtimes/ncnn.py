"""ncnn, from the files that pnnx wrote, on a batch of one."""

from pathlib import Path

import ncnn
import numpy as np

from bench.arrays import Array, Inputs
from bench.runtimes import Run


def describe() -> str:
    return str(ncnn.__version__)


def load(path: Path, threads: int) -> Run:
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = False
    # ncnn stores and computes in 16 bits unless each of these is turned off.
    net.opt.use_fp16_packed = False
    net.opt.use_fp16_storage = False
    net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    _check(net.load_param(str(path)), f"load {path}")
    _check(net.load_model(str(path.with_suffix(".bin"))), f"load the weights of {path}")
    input_names, output_name = net.input_names(), net.output_names()[0]

    def run(inputs: Inputs) -> Array:
        with net.create_extractor() as extractor:
            # An ncnn.Mat has no batch axis.
            for name, (array,) in zip(input_names, inputs.values(), strict=True):
                _check(extractor.input(name, ncnn.Mat(array)), f"set {name}")
            status, output = extractor.extract(output_name)
            _check(status, "run")
            return np.array(output)[np.newaxis]

    return run


def _check(status: int, action: str) -> None:
    if status != 0:
        raise RuntimeError(f"ncnn could not {action} (status {status})")
