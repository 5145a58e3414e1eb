"""`python -m pippin.coreml SCRIPT.py`: runs a script that predicts with coremltools, unchanged."""

from pippin._launch import run_script
from pippin.coreml import enable

if __name__ == "__main__":
    run_script("pippin.coreml", "Apple's Core ML runtime", "compute units", enable)
