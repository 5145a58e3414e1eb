"""Pippin as another project sees it, after `cmake --install`."""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import onnxruntime
import pippin
from onnx import helper

import small_models as models

SYSTEM_LIBRARIES = {"c", "dl", "gcc_s", "m", "pthread", "stdc++", "z"}


def run(*command, **environment) -> str:
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def residual_network() -> bytes:
    """A ResNet in miniature, from [1, 3, 32, 32] to ten scores."""
    random = np.random.default_rng(0)
    shapes = {"stem": (16, 3, 7, 7), "block": (16, 16, 3, 3), "head": (10, 16)}
    nodes = [
        helper.make_node("Conv", ["x", "stem"], ["a"], pads=[3] * 4, strides=[2, 2]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node(
            "MaxPool", ["b"], ["c"], kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]
        ),
        helper.make_node("Conv", ["c", "block"], ["d"], pads=[1] * 4),
        helper.make_node("Add", ["c", "d"], ["e"]),
        helper.make_node("GlobalAveragePool", ["e"], ["f"]),
        helper.make_node("Flatten", ["f"], ["g"]),
        helper.make_node("Gemm", ["g", "head"], ["scores"], transB=1),
    ]
    weights = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return models.serialise(nodes, {"x": [1, 3, 32, 32]}, {"scores": [1, 10]}, constants=weights)


def test_a_project_outside_the_tree_runs_frames_without_allocating(prefix, examples, tmp_path):
    source = shutil.copytree(examples / "frames", tmp_path / "frames")
    run("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", source / "build")
    model = models.saved(tmp_path / "network.onnx", residual_network())
    printed = run(source / "build/frames", model, "100", PIPPIN_THREADS="2")
    numbers = {name: int(value) for name, value in re.findall(r"(.*): (\d+)", printed)}

    assert numbers["allocations in the first frame"] > 0
    assert numbers["allocations after the first frame"] == 0
    panorama = (np.arange(32 * 96 * 3) % 251 / 251).astype(np.float32).reshape(1, 32, 96, 3)
    last_frame = panorama[:, :, 99 % 64 :][:, :, :32].transpose(0, 3, 1, 2)
    (scores,) = onnxruntime.InferenceSession(model).run(None, {"x": last_frame})
    assert numbers["class of the last frame"] == scores.argmax()


def test_the_training_example_learns_and_saves(prefix, examples, tmp_path):
    source = shutil.copytree(examples / "training", tmp_path / "training")
    run("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", source / "build")
    printed = run(source / "build/spirals", tmp_path / "weights.safetensors")
    assert float(re.search(r"([\d.]+)%", printed)[1]) > 98
    assert len(pippin.load_checkpoint(tmp_path / "weights.safetensors")) == 5


def half_precision_block() -> bytes:
    """Two dense layers with a norm between them, and a residual that passes over all."""
    random = np.random.default_rng(0)
    shapes = {"w": (32, 48), "b": (48,), "gain": (48,), "v": (32, 48)}
    weights = {k: (random.standard_normal(s) / 4).astype(np.float16) for k, s in shapes.items()}
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"], "up"),
        helper.make_node("Add", ["a", "b"], ["c"], "up_bias"),
        helper.make_node("Relu", ["c"], ["d"], "up_relu"),
        helper.make_node("LayerNormalization", ["d", "gain"], ["e"], "norm"),
        helper.make_node("Tanh", ["e"], ["f"], "tanh"),
        helper.make_node("Gemm", ["f", "v"], ["g"], "down", transB=1),
        helper.make_node("Add", ["g", "x"], ["y"], "residual"),
    ]
    return models.serialise(
        nodes, {"x": [5, 32]}, {"y": [5, 32], "e": [5, 48]}, np.float16, weights
    )


def test_a_device_from_outside_the_tree_shares_a_model(prefix, examples, tmp_path):
    source = shutil.copytree(examples / "npu", tmp_path / "npu")
    run("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", source / "build", "--parallel", "2")
    npu = [source / "build/npu", models.saved(tmp_path / "block.onnx", half_precision_block())]

    printed = run(*npu, "cpu", "up*", "npu", "down", "npu", "norm", "opencl")
    assert dict(re.findall(r"^(\w+) on (\S+)", printed, re.MULTILINE)) == {
        **dict.fromkeys(["up", "up_bias", "up_relu", "down"], "npu"),
        "norm": "opencl:0",
        "tanh": "cpu",
        "residual": "cpu",
    }
    # Only the NPU rounds between ops, so no error at all would mean that it had not run.
    assert 0 < float(printed.split("relative error: ")[1]) < 2e-3

    for arguments, precision, message in [
        (["npu"], "auto", "npu cannot run the whole model: has no "),
        (["cpu", "up", "npu"], "f32", 'is pinned by "up" to npu: takes only f16'),
    ]:
        environment = os.environ | {"PIPPIN_PRECISION": precision}
        refused = subprocess.run(
            [*npu, *arguments], env=environment, capture_output=True, text=True
        )
        assert message in refused.stderr


def test_pkg_config_finds_it_and_errors_cross_the_library(library, tmp_path):
    source = tmp_path / "main.cpp"
    source.write_text(
        """
        #include <cstdio>
        #include <pippin/pippin.hpp>
        int main() {
          try {
            pippin::load("absent.onnx");
          } catch (const pippin::Error& error) {
            std::puts(error.message().c_str());
          }
        }
        """
    )
    folder = str(library.parent)
    flags = run("pkg-config", "--cflags", "--libs", "pippin", PKG_CONFIG_PATH=f"{folder}/pkgconfig")
    run("c++", "-std=c++20", source, *shlex.split(flags), "-o", tmp_path / "main")
    assert run(tmp_path / "main", LD_LIBRARY_PATH=folder).startswith("absent.onnx: ")


def test_the_library_exports_only_the_public_api(prefix, library):
    symbols = run("nm", "-DC", "--defined-only", "--format=just-symbols", library).splitlines()
    exported = {re.sub(r"^(typeinfo( name)?|vtable) for ", "", symbol) for symbol in symbols}
    names = {
        re.match(r"(?:pippin::)?(?:nn::|losses::|optim::|detail::|experimental::)?(\w+)", symbol)[1]
        for symbol in exported
    }
    headers = "".join(path.read_text() for path in prefix.rglob("*.h"))
    declared = set(
        re.findall(r"(?<!#define )PIPPIN_API [^({\n]*?(\w+)(?:[^\w\s(]*\(| \{| :)", headers)
    )
    assert names == declared


def test_nothing_needs_a_library_beyond_the_systems(prefix, library):
    for binary in prefix / "bin/pippin", library, pippin._core.__file__:
        needed = re.findall(r"\(NEEDED\).*\[lib(.*?)\.so", run("readelf", "--dynamic", binary))
        assert "c" in needed
        assert set(needed) <= SYSTEM_LIBRARIES
