"""The wheel, made of this build's binaries, and the checks on what a build downloads.

`make conformance-shipping` makes wheels from the sources.
"""

import ast
import hashlib
import re
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pippin
import pytest
from scikit_build_core.build import build_wheel

from conformance.shipping import checks
from test_install import run

ROOT = Path(__file__).parents[2]


def test_the_wheel_works_in_a_clean_environment(build_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    settings = {
        "build-dir": str(tmp_path / "build"),
        "cmake.source-dir": "tests/wheel",
        "cmake.args": f"-DPIPPIN_BUILD_DIR={build_dir}",
    }
    wheel = tmp_path / build_wheel(str(tmp_path), settings)
    checks.check_wheel(wheel)

    # The environment borrows the dependencies, and nothing else, so that none is downloaded.
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    for dependency in map(metadata.distribution, ["numpy", "ml_dtypes"]):
        for part in {file.parts[0] for file in dependency.files} - {".."}:
            (packages / part).symlink_to(dependency.locate_file(part))
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"]
    run(*pip, "install", "--no-index", "--no-compile", wheel)
    checks.check_installed(tmp_path / "env")


def test_the_stub_names_what_the_module_has():
    def names(body):
        return {item.name for item in body if isinstance(item, ast.FunctionDef | ast.ClassDef)}

    def public(names):
        return {name for name in names if not name.startswith("_")}

    stub = ast.parse((ROOT / "python/pippin/_core.pyi").read_text())
    assert names(stub.body) | {"ops"} == public(vars(pippin._core))
    for item in stub.body:
        if isinstance(item, ast.ClassDef):
            assert public(names(item.body)) == public(vars(getattr(pippin._core, item.name)))


def test_the_module_exports_only_its_entry_point():
    symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", pippin._core.__file__)
    assert symbols.split() == ["PyInit__core"]


@pytest.mark.parametrize("is_pinned", [True, False])
def test_a_download_must_have_its_hash(tmp_path, is_pinned):
    pins = (ROOT / "cmake/fetch.cmake").read_text()
    pinned = re.findall(r"set\(pippin_pin_(\w+) \S+ \S+\s+[0-9a-f]{64}\)", pins)
    users = (ROOT / "cmake/dependencies.cmake").read_text()
    assert set(pinned) == set(re.findall(r" *pippin_(?:fetch|use_headers)\((\w+)", users))

    (tmp_path / "zlib").mkdir()
    (tmp_path / "zlib/zlib.h").write_text("// Not the release.\n")
    base = tmp_path / "mirror/madler/zlib/archive/v1.3.1"
    archive = Path(shutil.make_archive(str(base), "gztar", tmp_path, "zlib"))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    (tmp_path / "CMakeLists.txt").write_text(
        f"""
        cmake_minimum_required(VERSION 3.22...3.31)
        project(fetching NONE)
        include("{ROOT}/cmake/fetch.cmake")
        {f"set(pippin_pin_zlib madler/zlib v1.3.1 {digest})" if is_pinned else ""}
        pippin_fetch(zlib)
        """
    )
    mirror = f"-DPIPPIN_GITHUB_URL=file://{tmp_path}/mirror"
    command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", mirror]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0) == is_pinned
    assert (tmp_path / "build/_deps/zlib-src/zlib.h").exists() == is_pinned
    assert ("does not match expected value" in result.stdout + result.stderr) != is_pinned
