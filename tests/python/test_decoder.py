"""The benchmark's tile decoder, in its small configuration, against its NumPy definition."""

import os

import numpy as np
import pytest

from bench.arrays import relative_error
from bench.networks.decoder import SMALL, coreml, random_latent, random_weights, reference
from small_models import assert_same

# The package's input and output are fp16.
TOLERANCE = 2e-3


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    coreml.write_package(random_weights(SMALL), folder / "decoder.mlpackage")
    np.save(folder / "latent.npy", random_latent(SMALL).astype(np.float16))
    return folder


@pytest.fixture(scope="module")
def expected():
    return reference.forward(random_weights(SMALL), random_latent(SMALL))


@pytest.fixture
def decode(cli, folder):
    def run(*options, **environment):
        files = [folder / "decoder.mlpackage", "-i", folder / "latent.npy", "-o", folder / "y.npy"]
        cli("run", *files, *options, **environment)
        return np.load(folder / "y.npy")

    return run


@pytest.mark.parametrize("isa", ["portable", "avx2", "avx512"])
def test_matches_numpy_with_the_same_bits_on_any_thread_count(cli, digits, decode, expected, isa):
    if cli.json("bench", digits, "--runs", 1, PIPPIN_ISA=isa)["isa"] != isa:
        pytest.skip(f"this processor has no {isa}")
    picture = decode("--threads", 1, PIPPIN_ISA=isa)
    assert relative_error(picture, expected) < TOLERANCE
    assert_same(decode("--threads", 2, PIPPIN_ISA=isa), picture)


def test_matches_numpy_on_the_reference_device(decode, expected):
    assert relative_error(decode("--devices", "reference"), expected) < TOLERANCE


def test_runs_wholly_on_opencl_and_matches_the_cpu(cli, decode, expected):
    if "PIPPIN_TEST_OPENCL" not in os.environ and "opencl:0" not in cli("devices"):
        pytest.skip("there is no OpenCL device")
    picture = decode("--devices", "opencl", POCL_WORK_GROUP_SPECIALIZATION="0")
    assert relative_error(picture, expected) < TOLERANCE
    assert relative_error(picture, decode("--devices", "cpu")) < TOLERANCE / 10


def test_declared_precision_shows_the_rounding_of_fp16(decode, expected):
    wide = relative_error(decode("--precision", "f32"), expected)
    declared = relative_error(decode("--precision", "declared"), expected)
    assert wide < declared < 10 * TOLERANCE
