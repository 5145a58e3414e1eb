"""`python -m pippin.ort SCRIPT.py`: runs a script that imports onnxruntime, unchanged."""

from pippin._launch import run_script
from pippin.ort import enable

if __name__ == "__main__":
    run_script("pippin.ort", "ONNX Runtime", "providers", enable)
