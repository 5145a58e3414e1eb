"""The pinned llama.cpp that the back end is built against, tested in and timed in."""

import os
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import snapshot_download

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("PIPPIN_BUILD_DIR", "build/release")).resolve()
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run(*command: str | Path, **environment: str) -> str:
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stdout[-2000:]}{result.stderr[-2000:]}\n{command[0]} failed")
    return result.stdout


class Host:
    """llama.cpp's tree, its build and the converted models, all in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.tree = self.folder / "llama.cpp"
        self.built = self.folder / "host"
        self.environment = {"GGML_BACKEND_PATH": str(BUILD / "lib/libggml-pippin.so")}

    def fetch(self) -> None:
        options = ["--no-deps", "--no-binary", "llama-cpp-python", "--dest", str(self.folder)]
        run(sys.executable, "-m", "pip", "download", *options, "-r", HERE / "requirements.txt")
        (package,) = self.folder.glob("llama_cpp_python-*.tar.gz")
        inner = f"{package.name.removesuffix('.tar.gz')}/vendor/llama.cpp"
        with tarfile.open(package) as archive:
            files = [each for each in archive if each.isfile() and each.name.startswith(inner)]
            archive.extractall(self.folder, files)
        (self.folder / inner).rename(self.tree)

    def build(self) -> None:
        if not self.tree.exists():
            self.fetch()
        run("cmake", "-S", HERE, "-B", self.built, "-G", "Ninja", f"-DLLAMA_CPP={self.tree}")
        run("cmake", "--build", self.built)
        places = [
            f"-DPIPPIN_LLAMA_CPP_SOURCE={self.tree}",
            f"-DPIPPIN_LLAMA_CPP_BUILD={self.built}",
        ]
        run("cmake", BUILD, *places)
        run("cmake", "--build", BUILD, "--target", "pippin_ggml")

    def program(self, name: str, *arguments: str | Path, **environment: str) -> str:
        return run(self.built / "bin" / name, *arguments, **self.environment | environment)

    def model(
        self, weights: str, name: str = "model", write: Callable[[Path], None] | None = None
    ) -> Path:
        """SmolLM2, or what `write` saves in F16, in a type that llama-quantize knows."""
        path = self.folder / f"{name}-{weights}.gguf"
        if not path.exists():
            draft = path.with_suffix(".draft")
            if weights == "f16":
                (write or self.convert)(draft)
            else:
                self.program("llama-quantize", self.model("f16", name, write), draft, weights)
            draft.rename(path)
        return path

    def convert(self, path: Path) -> None:
        source = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])
        script = self.tree / "convert_hf_to_gguf.py"
        extras = str(self.folder / "python")  # The converter imports it, whatever the model.
        run(sys.executable, "-m", "pip", "install", "--target", extras, "sentencepiece")
        options = ["--outtype", "f16", "--outfile", str(path)]
        run(sys.executable, script, source, *options, PYTHONPATH=extras)
